"""Fitting a formula whose form is known: one that a person wrote, or that of a model."""

from __future__ import annotations

import math
import warnings
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from pymoo_trees.errors import InputError, unknown
from pymoo_trees.formula.columns import Table, meaning_of
from pymoo_trees.formula.description import description_length
from pymoo_trees.formula.expression.dag import Expression
from pymoo_trees.formula.expression.literal import LiteralWriter
from pymoo_trees.formula.formula import Formula
from pymoo_trees.formula.inputs import Inputs
from pymoo_trees.formula.parameters import Parameter, Parameters
from pymoo_trees.formula.program import columns_of, couplings
from pymoo_trees.formula.sample import Fitted, Sample
from pymoo_trees.results.base import ModelBase
from pymoo_trees.results.inference import formula_text, summary
from pymoo_trees.results.inference.assessment import assess, measure_errors
from pymoo_trees.results.inference.errors_in_inputs import OrthogonalDistances
from pymoo_trees.results.inference.measurements import Measurements, checked_measurements, checked_x_sigma
from pymoo_trees.results.inference.solving import solve
from pymoo_trees.statistics import fitting
from pymoo_trees.statistics.likelihood import LossChoice

_MOST_OTHERS = 20  # columns that the formula does not read
_TINIEST = 1e-280  # a constant this near the end of the floats' range has been stopped by it


def fit_text(
    text: str, X: Any, y: Any, guess: Any, bounds: Any, x_sigma: Any = None, primitives: Any = (), **noise: Any
) -> ModelBase:
    """`noise` has the keywords of `checked_measurements`."""
    table = _table(X)
    measured = checked_measurements(y, table.n_rows, **noise)
    guess, bounds = formula_text.checked_mapping(guess, "guess"), formula_text.checked_mapping(bounds, "bounds")
    declared = {str(name).partition("[")[0] for name in (*guess, *bounds)} | {*guess, *bounds}
    formula = formula_text.written_form(text, table, measured.targets, declared, primitives)
    formula, is_guessed = formula_text.with_settings(formula, guess, bounds)
    return _fitted(formula, is_guessed, table, measured, measured.targets, x_sigma)


def refit(
    model: ModelBase, X: Any, y: Any, loss: LossChoice | None, quantile: float | None, x_sigma: Any, **noise: Any
) -> ModelBase:
    if model.classes is not None:
        raise InputError("Only a regression model can be refitted. Fit the classifier again.")
    before = model.uncertainty
    # Where the rows chose to be weighted, the new rows choose afresh.
    may_weight = loss is None and before is not None and before.is_weighting_chosen
    if loss is None:
        loss = before.loss if before and not may_weight else "squared"
    if loss == "custom":
        raise InputError("A model does not hold a loss of your own. Pass it again, as loss=.")
    if quantile is None:
        quantile = before.quantile if before and before.loss == "quantile" else 0.5
    table = _table(X)
    measured = checked_measurements(y, table.n_rows, loss=loss, quantile=quantile, **noise)
    formula, targets = _with_levels_of(model.formula, table), tuple(model.result_names)
    if len(targets) > 1 and measured.targets != targets and set(measured.targets) == set(targets):
        measured = checked_measurements(y[list(targets)], table.n_rows, loss=loss, quantile=quantile, **noise)
    is_guessed = np.ones(len(formula.parameters.values), bool)
    return _fitted(formula, is_guessed, table, measured, targets, x_sigma, may_weight)


def sample_for(formula: Formula, table: Table, measured: Measurements) -> Sample:
    if len(measured.targets) != len(formula.expression.roots):
        raise InputError(
            f"y has {len(measured.targets)} columns, but the formula predicts {len(formula.expression.roots)}."
        )
    return Sample(formula.inputs, np.asfortranarray(_matrix(formula, table)[measured.is_kept]), measured.observations)


def _table(X: Any) -> Table:
    table = Table(X)
    if not table.n_rows or not table.n_columns:
        raise InputError(f"X is empty: its shape is {table.data.shape}.")
    return table


def _fitted(
    formula: Formula,
    is_guessed: np.ndarray,
    table: Table,
    measured: Measurements,
    targets: tuple,
    x_sigma: Any,
    may_weight: bool = False,
) -> ModelBase:
    sample = sample_for(formula, table, measured)
    formula = replace(formula, inputs=_with_ranges(formula.inputs, sample.matrix))
    sample = replace(sample, inputs=formula.inputs)
    x_sigmas = _x_sigmas(x_sigma, formula, sample)
    fit = solve(formula, sample, is_guessed)
    if fit.loss == math.inf:
        is_bad = np.zeros(table.n_rows, bool)
        is_bad[measured.is_kept] = ~np.isfinite(sample.predictions(fit.formula).reshape(-1, len(sample))).all(axis=0)
        what = f"The formula is not finite in {table.row(is_bad)}" if is_bad.any() else "The loss is not finite"
        raise InputError(f"{what} for any constants that were tried. Check the formula and the rows, or give a guess.")
    _refuse_overflow(fit.formula, sample)
    distances = OrthogonalDistances(formula, sample, x_sigmas) if x_sigmas else None
    chosen = sample if distances else with_times(sample, table, measured.is_kept).choose_noise(fit.formula)
    if distances:
        parameters = fit.formula.parameters
        bounds = parameters.each("low"), parameters.each("high")
        found = fitting.fit(distances, parameters.values, sample.observations, bounds, tolerance=1e-12)
        fit = Fitted(formula.at(found.values), found.loss, found.converged)
    elif may_weight:
        fit = chosen.fit(fit.formula)
    model = ModelBase.from_formula(fit.formula, targets)
    fitted_under = chosen if may_weight else chosen.under(sample.observations.likelihood)
    assess(model, fitted_under, converged=fit.converged, function=distances)
    measure_errors(model, sample)
    if distances and model.uncertainty is not None:  # these are of the predictions, and not of the distances
        growth = model.train_error / model.uncertainty.rmse**2
        unexplained = (1 - model.uncertainty.r_squared) * growth
        model.uncertainty = replace(model.uncertainty, rmse=np.sqrt([model.train_error]), r_squared=1 - unexplained)
        model.expected_error *= float(growth[0])
    model.description_length = min(description_length(model.formula, each) for each in {sample, chosen})
    model.objectives = {"error": model.error, "formula_size": float(model.formula_size)}
    for note in summary.alarms(model):
        warnings.warn(note, RuntimeWarning, stacklevel=4)
    return model


def _x_sigmas(given: Any, formula: Formula, sample: Sample) -> dict[int, np.ndarray]:
    """By a column's position."""
    if given is None:
        return {}
    if not hasattr(given, "items"):
        raise InputError("x_sigma must be a dict by the columns' names, such as {'x': 0.1}.")
    noise, schema = sample.observations.noise, formula.inputs.schema
    if not noise.is_known or noise.correlation is not None or noise.groups is not None:
        raise InputError("x_sigma needs sigma, each row's standard deviation in y, to weigh it against, and no groups.")
    places = {schema[at].name: at for at in columns_of(formula) if not schema[at].categories}
    for name in given:
        if name not in places:
            raise InputError(f"In x_sigma: {unknown('numeric column of the formula', name, places)}")
    return {places[name]: checked_x_sigma(values, len(sample), name) for name, values in given.items()}


def with_times(sample: Sample, table: Table, is_kept: np.ndarray) -> Sample:
    """With the table's other columns of numbers, since the noise may run in series along one that is not in use."""
    inputs, matrix = sample.inputs, sample.matrix.copy(order="F")
    others = [at for at in range(len(inputs.given)) if not matrix[:, at].any() and not inputs.schema[at].categories]
    for at in others[:_MOST_OTHERS]:
        with suppress(InputError):
            values = inputs.schema[at].numbers(table, inputs.locate(table, [at])[at])[is_kept]
            matrix[:, at] = values if np.isfinite(values).all() else 0.0
    return replace(sample, matrix=matrix)


def _refuse_overflow(formula: Formula, sample: Sample) -> None:
    """On a column far from 0, the best factor of an exponential may lie beyond the range of floats."""
    parameters = formula.parameters
    for factor, _ in couplings(formula):
        sizes = abs(parameters.values[factor])
        is_extreme = (sizes > 1 / _TINIEST) | ((sizes > 0) & (sizes < _TINIEST))
        if is_extreme.any():
            columns = sample.matrix[:, columns_of(formula)]
            at = columns_of(formula)[np.argmax(abs(columns).min(axis=0) / (np.ptp(columns, axis=0) + _TINIEST))]
            name, origin = formula.inputs.columns[at], sample.matrix[:, at].min()
            raise InputError(
                f"No float can hold the constant {parameters.labels[factor][is_extreme.argmax()]}, since the rows lie"
                f" far from 0. Count from a nearer origin, as in ({name} - {origin:.12g})."
            )


def _matrix(formula: Formula, table: Table) -> np.ndarray:
    """The columns that the form reads. A gap is refused, unless the model has learnt what to put there."""
    inputs = formula.inputs
    positions = inputs.locate(table, columns_of(formula))
    strict = {constant.column for constant in formula.parameters.constants if not constant.shrinkage}
    for at, position in positions.items():
        if inputs.schema[at].categories:
            codes, labels = inputs.schema[at].labels(table, position)
            gaps = np.array([label is None for label in labels])[codes] & (at in strict)
        else:
            gaps = np.isnan(inputs.schema[at].numbers(table, position)) & (inputs.schema[at].fill is None)
        if gaps.any():
            raise InputError(f"Column {inputs.columns[at]!r} has a gap in {table.row(gaps)}. Fill it or drop the row.")
    return inputs.compact(table.data, columns_of(formula))


def _with_ranges(inputs: Inputs, matrix: np.ndarray) -> Inputs:
    ranges = np.column_stack([matrix.min(axis=0), matrix.max(axis=0)])[list(inputs.column_of)]
    ranges[[category is not None for category in inputs.category_of]] = 0.0, 1.0
    return Inputs(inputs.schema, ranges, inputs.by_name, inputs.units)


def _with_levels_of(formula: Formula, table: Table) -> Formula:
    """The form over another table's categories. Those that the formula singles out stay, whether it has them or not."""
    old, schema = formula.inputs, list(formula.inputs.schema)
    named = [(old.column_of[index], old.category_of[index]) for index in formula.expression.inputs]
    for at, position in old.locate(table, columns_of(formula)).items():
        if schema[at].categories:
            spelling = {meaning_of(level): level for level in schema[at].categories}
            found = filter(None, schema[at].labels(table, position)[1])
            levels = {
                level if level in schema[at].categories else spelling.get(meaning_of(level), level) for level in found
            }
            levels |= {level for column, level in named if column == at and level is not None}
            ordered = tuple(sorted(levels, key=formula_text.counting_order))
            schema[at] = replace(schema[at], categories=ordered or schema[at].categories)
    inputs, writer = Inputs(schema, None, old.by_name, old.units), LiteralWriter()
    places = {key: index for index, key in enumerate(zip(inputs.column_of, inputs.category_of, strict=True))}

    def moved(at: int) -> int | None:
        kind, _, value = formula.expression.nodes[at]
        if kind != "input":
            return None
        index = int(value)
        return writer.node("input", (), places[old.column_of[index], old.category_of[index]])

    pairs = [_over_levels(constant, values, inputs) for constant, values in formula.parameters.items()]
    expression = Expression(writer, writer.copy(formula.expression, moved))
    return Formula(expression, inputs, Parameters.of(pairs), is_given=formula.is_given, texts=formula.texts)


def _over_levels(constant: Parameter, values: np.ndarray, inputs: Inputs) -> tuple[Parameter, np.ndarray]:
    if constant.column is None:
        return constant, values
    levels = inputs.schema[constant.column].categories

    def carried(old: Any, default: float) -> tuple[float, ...]:
        known = dict(zip(constant.levels, old, strict=True))
        return tuple(known.get(level, default) for level in levels)

    low = carried(constant.low, min(constant.low)) if isinstance(constant.low, tuple) else constant.low
    high = carried(constant.high, max(constant.high)) if isinstance(constant.high, tuple) else constant.high
    start = carried(values, 0.0 if constant.shrinkage else float(np.median(values)))
    return replace(constant, levels=levels, low=low, high=high), np.array(start)
