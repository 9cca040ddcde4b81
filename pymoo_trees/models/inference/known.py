"""Fitting a formula whose form is known: one that a person wrote, or that of a model."""

from __future__ import annotations

import math
import warnings
from dataclasses import replace
from typing import Any

import numpy as np

from pymoo_trees.errors import InputError
from pymoo_trees.models.columns import Table, meaning_of
from pymoo_trees.models.expression.dag import Expression
from pymoo_trees.models.expression.literal import LiteralWriter
from pymoo_trees.models.forms.derivatives import columns_of
from pymoo_trees.models.forms.description import description_length
from pymoo_trees.models.forms.form import Form
from pymoo_trees.models.forms.parameters import Constant, Parameters
from pymoo_trees.models.forms.sample import Sample
from pymoo_trees.models.formula import Formula
from pymoo_trees.models.inference import formula_text, summary
from pymoo_trees.models.inference.assessment import assess, measure_errors
from pymoo_trees.models.inference.measurements import Measurements, checked_measurements
from pymoo_trees.models.inference.solving import solve
from pymoo_trees.models.inputs import Inputs
from pymoo_trees.statistics.likelihood import LossChoice, Mixed


def fit_text(text: str, X: Any, y: Any, guess: Any, bounds: Any, **noise: Any) -> Formula:
    table = _table(X)
    measured = checked_measurements(y, table.n_rows, **noise)
    guess, bounds = formula_text.checked_mapping(guess, "guess"), formula_text.checked_mapping(bounds, "bounds")
    declared = {str(name).partition("[")[0] for name in (*guess, *bounds)} | {*guess, *bounds}
    form, is_guessed = formula_text.with_settings(
        formula_text.written_form(text, table, measured.targets, declared), guess, bounds
    )
    return _fitted(form, is_guessed, table, measured, measured.targets)


def refit(model: Formula, X: Any, y: Any, loss: LossChoice | None, quantile: float | None, **noise: Any) -> Formula:
    if model.classes is not None:
        raise InputError("Only a regression model can be refitted. Fit the classifier again.")
    before = model._uncertainty
    if loss is None:
        loss = before.loss if before else "squared"
    if loss == "custom":
        raise InputError("A model does not hold a loss of your own. Pass it again, as loss=.")
    if quantile is None:
        quantile = before.quantile if before and before.loss == "quantile" else 0.5
    table, knee = _table(X), before.knee if before and loss == before.loss == "mixed" else None
    measured = checked_measurements(y, table.n_rows, loss="squared" if knee else loss, quantile=quantile, **noise)
    if knee and not measured.observations.is_known:
        measured = measured._replace(observations=replace(measured.observations, likelihood=Mixed(knee)))
    form, targets = _with_levels_of(model._named_form, table), tuple(model._result_names)
    if len(targets) > 1 and measured.targets != targets and set(measured.targets) == set(targets):
        measured = checked_measurements(y[list(targets)], table.n_rows, loss=loss, quantile=quantile, **noise)
    return _fitted(form, np.ones(len(form.parameters.values), bool), table, measured, targets)


def _table(X: Any) -> Table:
    table = Table(X)
    if not table.n_rows or not table.n_columns:
        raise InputError(f"X is empty: its shape is {table.data.shape}.")
    return table


def _fitted(form: Form, is_guessed: np.ndarray, table: Table, measured: Measurements, targets: tuple) -> Formula:
    if len(measured.targets) != len(form.expression.roots):
        raise InputError(
            f"y has {len(measured.targets)} columns, but the formula predicts {len(form.expression.roots)}."
        )
    matrix = _matrix(form, table)[measured.is_kept]
    form = replace(form, inputs=_with_ranges(form.inputs, matrix))
    sample = Sample(form.inputs, np.asfortranarray(matrix), measured.observations)
    fit = solve(form, sample, is_guessed)
    if fit.loss == math.inf:
        is_bad = np.zeros(table.n_rows, bool)
        is_bad[measured.is_kept] = ~np.isfinite(sample.predictions(fit.form).reshape(-1, len(sample))).all(axis=0)
        what = f"The formula is not finite in {table.row(is_bad)}" if is_bad.any() else "The loss is not finite"
        raise InputError(f"{what} for any constants that were tried. Check the formula and the rows, or give a guess.")
    model = Formula._from_form(fit.form, targets)
    assess(model, sample, converged=fit.converged)
    _measure(model, sample)
    for note in summary.alarms(model):
        warnings.warn(note, RuntimeWarning, stacklevel=4)
    return model


def _matrix(form: Form, table: Table) -> np.ndarray:
    """The columns that the form reads. A gap is refused, unless the model has learnt what to put there."""
    inputs = form.inputs
    positions = inputs._locate(table, columns_of(form))
    strict = {constant.column for constant in form.parameters.constants if not constant.shrinkage}
    for at, position in positions.items():
        if inputs.schema[at].categories:
            codes, labels = table.labels(position)
            gaps = np.array([label is None for label in labels])[codes] & (at in strict)
        else:
            gaps = np.isnan(table.numbers(position)) & (inputs.schema[at].fill is None)
        if gaps.any():
            raise InputError(f"Column {inputs.columns[at]!r} has a gap in {table.row(gaps)}. Fill it or drop the row.")
    return inputs.compact(table.data, columns_of(form))


def _with_ranges(inputs: Inputs, matrix: np.ndarray) -> Inputs:
    ranges = np.column_stack([matrix.min(axis=0), matrix.max(axis=0)])[list(inputs.column_of)]
    ranges[[category is not None for category in inputs.category_of]] = 0.0, 1.0
    return Inputs(inputs.schema, ranges, inputs.by_name, inputs.units)


def _with_levels_of(form: Form, table: Table) -> Form:
    """The form over another table's categories. Those that the formula singles out stay, whether it has them or not."""
    old, schema = form.inputs, list(form.inputs.schema)
    named = [(old.column_of[index], old.category_of[index]) for index in form.expression.inputs if index < len(old)]
    for at, position in old._locate(table, columns_of(form)).items():
        if schema[at].categories:
            spelling = {meaning_of(level): level for level in schema[at].categories}
            found = formula_text.as_categories(table, position).categories
            levels = {
                level if level in schema[at].categories else spelling.get(meaning_of(level), level) for level in found
            }
            levels |= {level for column, level in named if column == at and level is not None}
            schema[at] = replace(schema[at], categories=tuple(sorted(levels)) or schema[at].categories)
    inputs, writer = Inputs(schema, None, old.by_name, old.units), LiteralWriter()
    places = {key: index for index, key in enumerate(zip(inputs.column_of, inputs.category_of, strict=True))}

    def moved(at: int) -> int | None:
        kind, _, value = form.expression.nodes[at]
        if kind != "input":
            return None
        index = int(value)
        new = (
            places[old.column_of[index], old.category_of[index]] if index < len(old) else index - len(old) + len(inputs)
        )
        return writer.node("input", (), new)

    pairs = [_over_levels(constant, values, inputs) for constant, values in form.parameters.items()]
    return Form(Expression(writer, writer.copy(form.expression, moved)), inputs, Parameters.of(pairs))


def _over_levels(constant: Constant, values: np.ndarray, inputs: Inputs) -> tuple[Constant, np.ndarray]:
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


def _measure(model: Formula, sample: Sample) -> None:
    """The measures that a search gives its models."""
    measure_errors(model, sample)
    model.description_length = description_length(model._named_form, sample)
    model.objectives = {"error": model.error, "formula_size": float(model.formula_size)}
