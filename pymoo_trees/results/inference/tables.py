"""A model's constants, their covariance and its intervals, as DataFrames."""

from __future__ import annotations

from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from pymoo_trees.errors import InputError, unknown
from pymoo_trees.formula.columns import Table
from pymoo_trees.formula.gaps import with_new_levels
from pymoo_trees.formula.program import Program, columns_of
from pymoo_trees.formula.units.balance import Balance
from pymoo_trees.results.base import ModelBase
from pymoo_trees.results.inference import ranges
from pymoo_trees.results.inference.measurements import checked_exposure, checked_sigma, checked_weights
from pymoo_trees.statistics import intervals
from pymoo_trees.statistics.covariance import MOST_CORRELATED
from pymoo_trees.statistics.uncertainty import Uncertainty

_BLOCK_CELLS = 2**21  # values of nodes that are held at once


def constants(model: ModelBase) -> pd.DataFrame:
    parameters, fit = model.formula.parameters, model.uncertainty
    table = pd.DataFrame({"value": parameters.values, "stderr": np.nan, "low": np.nan, "high": np.nan})
    if fit is not None:
        ends = np.clip(
            intervals.constant_limits(fit, parameters.values), parameters.each("low"), parameters.each("high")
        )
        table["stderr"], table["low"], table["high"] = fit.covariance.stderr, *ends
    if model.inputs.units is not None:
        units = zip(Balance(model.formula).constant_units, parameters.constants, strict=True)
        table["units"] = [unit for unit, constant in units for _ in constant.labels]
    return table.set_axis(parameters.labels)


def covariance(model: ModelBase) -> pd.DataFrame:
    labels = model.formula.parameters.labels
    return pd.DataFrame(uncertainty_of(model).covariance.matrix, labels, labels)


def predict_interval(
    model: ModelBase, X: Any, level: float, kind: str, sigma: Any, sample_weight: Any, exposure: Any = None
) -> pd.DataFrame:
    if model.classes is not None:
        raise InputError("A classifier has no intervals. predict_proba(X) says how sure it is.")
    fit, table = uncertainty_of(model), Table(X)
    if kind not in ("prediction", "confidence"):
        raise unknown("kind of interval", kind, ("prediction", "confidence"))
    check_level(level)
    if kind == "confidence" and len(fit.covariance.stderr) > MOST_CORRELATED:
        raise InputError(
            f"A model with more than {MOST_CORRELATED} constants keeps no covariances, which limits for the mean need."
            " Use kind='prediction'."
        )
    sizes = exposures(model, exposure, table.n_rows)
    if exposure is not None:
        if sample_weight is not None:
            raise InputError("Give the new rows' exposure or their sample_weight, not both.")
        sample_weight = np.where(sizes > 0, sizes, 1.0)
    noise = _noise_of_rows(fit, table.n_rows, sigma, sample_weight)
    matrix = model.inputs.compact(X, columns_of(model.formula))
    if sigma is not None and not np.isnan(fit.power):  # it replaces the growth with the value too
        noise = noise / fit.shape(Program(model.formula, matrix).values(model.formula.parameters.values))
    ends = limits(model, matrix, level, noise if kind == "prediction" else None)
    ends = _widened(model, table, matrix, level, ends) * sizes
    if exposure is not None:
        ends = np.where(abs(ends - ends.round()) < 1e-9 * ends, ends.round(), ends)
    index, names = table.data.index if table.is_frame else None, model.result_names
    columns = ["low", "high"] if len(names) == 1 else pd.MultiIndex.from_product([["low", "high"], names])
    return pd.DataFrame(np.vstack(list(ends)).T, index, columns)


def check_level(level: float) -> None:
    if not (isinstance(level, Real) and 0 < level < 1):
        raise InputError(f"level must lie between 0 and 1, such as 0.95, not {level!r}.")


def exposures(model: ModelBase, exposure: Any, n_rows: int) -> np.ndarray:
    """What multiplies a rate in each row."""
    if exposure is None:
        return np.ones(n_rows)
    if model.classes is not None or (model.uncertainty is not None and model.uncertainty.loss != "poisson"):
        raise InputError("exposure is for a model of counts, fitted with loss='poisson'.")
    return checked_exposure(exposure, n_rows)


def limits(model: ModelBase, matrix: np.ndarray, level: float, noise: np.ndarray | None = None) -> np.ndarray:
    """By end, target and row of a compact matrix: for the mean or, given each target's `noise`, for new rows."""
    fit, formula = uncertainty_of(model), model.formula
    ends = np.empty((2, len(fit.noise), len(matrix)))
    step = max(_BLOCK_CELLS // (len(formula.expression.order) + len(fit.noise) * MOST_CORRELATED), 100)
    for start in range(0, len(matrix), step):
        rows = slice(start, start + step)
        program = Program(formula, matrix[rows])
        predictions, variances = _moments(fit, program, matrix[rows])
        corrected = None
        if fit.correction is not None and noise is None:
            jacobian = program.jacobian(formula.parameters.values)
            with np.errstate(all="ignore"):
                corrected = fit.correction.moments(predictions[0], jacobian, matrix[rows], fit.shape(predictions[0]))
        for target, moments in enumerate(zip(predictions, variances, strict=True)):
            own = None if noise is None else noise[target, rows]
            ends[:, target, rows] = intervals.limits(fit, target, *moments, level, own, corrected)
    return ends


def _widened(model: ModelBase, table: Table, matrix: np.ndarray, level: float, ends: np.ndarray) -> np.ndarray:
    """Where a cell is not known, the limits also span what the formula gives over that column's usual values."""
    fit, formula = uncertainty_of(model), model.formula

    def predicted(rows: np.ndarray, column: int | None = None, value: float = 0.0) -> np.ndarray:
        changed = matrix[rows]
        if column is not None:
            changed[:, column] = value
        return Program(formula, changed).values(formula.parameters.values).reshape(len(fit.noise), -1)

    by_level = {constant.column for constant in formula.parameters.constants}  # `_moments` allows for these
    for at, is_unknown in ranges.unknown_cells(model, table).items():
        n_levels, rows = len(model.inputs.schema[at].categories), np.flatnonzero(is_unknown)
        if not len(rows) or at in by_level or not (n_levels or at in fit.gaps):
            continue
        centres = predicted(rows)
        others = np.array([predicted(rows, at, value) for value in fit.gaps.get(at, range(n_levels))])
        with np.errstate(all="ignore"):
            if n_levels > 1:  # as one more level would scatter
                reach = stdtrit(max(n_levels - 1, 2), (1 + level) / 2) * np.sqrt(1 + 1 / n_levels)
                span = others.mean(axis=0) + np.multiply.outer([-reach, reach], others.std(axis=0, ddof=1))
            else:
                span = np.quantile(others, [(1 - level) / 2, (1 + level) / 2], axis=0)
            signs = np.array([-1.0, 1.0])[:, None, None]
            ends[:, :, rows] = centres + signs * np.hypot(
                ends[:, :, rows] - centres, (signs * (span - centres)).clip(0)
            )
    return np.array(intervals.within_range(fit, *ends))


def uncertainty_of(model: ModelBase) -> Uncertainty:
    if (reason := why_no_uncertainty(model)) is not None:
        raise InputError(reason)
    assert model.uncertainty is not None
    return model.uncertainty


def why_no_uncertainty(model: ModelBase) -> str | None:
    if model.classes is not None and model.uncertainty is None:
        return (
            "Only a small classifier from a default search has standard errors. predict_proba(X) says how sure it is."
        )
    if model.uncertainty is None:
        return (
            "This model holds no standard errors or intervals: it was not fitted to a table, or an earlier release"
            " saved it. refit(X, y) gives a model that does."
        )
    if model.uncertainty.loss == "custom":
        return (
            "A loss of your own has no theory of errors, so this model has no standard errors or intervals."
            " refit(X, y, loss=...) with a built-in loss gives a model that does."
        )
    return None


def _moments(fit: Uncertainty, program: Program, matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The predictions and their variances, with a row for each target."""
    formula, noise = with_new_levels(program.formula), fit.noise[:, None]
    program = program if formula is program.formula else Program(formula, matrix)
    values = formula.parameters.values
    predictions = program.values(values).reshape(len(noise), -1)
    with np.errstate(all="ignore"):
        if fit.covariance.root is None:  # that of an average row
            variances = noise * fit.shape(predictions) * (fit.n_rows / fit.dof[:, None] - 1)
        else:
            variances = fit.covariance.variances(program.jacobian(values)).reshape(predictions.shape)
        for at, (constant, own) in enumerate(formula.parameters.items()):
            if constant.column is not None and (is_unseen := matrix[:, constant.column] < 0).any():
                # A shrunken constant's new level scatters as the ridge assumes, and another's as its few values do.
                scatter = noise / constant.shrinkage if constant.shrinkage else _scatter_of_next(own)
                partials = program.partials(values)[:, at].reshape(predictions.shape)
                variances += np.where(is_unseen & (partials != 0), partials**2 * scatter, 0.0)
                if formula.is_given and not constant.shrinkage:
                    predictions[:, is_unseen] = np.nan
    return predictions, variances


def _scatter_of_next(values: np.ndarray) -> float:
    """The normal variance that gives one more value the 95% limits that Student's t does."""
    count = len(values)
    widening = stdtrit(count - 1, 0.975) / stdtrit(np.inf, 0.975)
    return np.var(values, ddof=1) * (1 + 1 / count) * widening**2 if count > 1 else np.inf


def _noise_of_rows(fit: Uncertainty, n_rows: int, sigma: Any, sample_weight: Any) -> np.ndarray:
    """The noise of each target in each new row."""
    shape, name = (len(fit.noise), n_rows), "sigma" if sample_weight is None else "sample_weight"
    if sigma is None and sample_weight is None:
        return np.broadcast_to(fit.noise[:, None], shape)
    if sigma is not None and sample_weight is not None:
        raise InputError("Give the new rows' sigma or their sample_weight, not both.")
    if len(fit.tails) or (name == "sigma" and fit.loss != "squared"):
        raise InputError(f"Under the loss {fit.loss!r}, the intervals cannot take a {name}.")
    if sigma is not None:
        return np.broadcast_to(checked_sigma(sigma, n_rows) ** 2, shape)
    with np.errstate(divide="ignore"):
        inverses = np.broadcast_to(1 / checked_weights(sample_weight, n_rows), shape)
    return inverses if fit.has_known_scale else fit.noise[:, None] * fit.mean_weight * inverses
