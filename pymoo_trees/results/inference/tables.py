"""A model's constants, their covariance and its intervals, as DataFrames."""

from __future__ import annotations

from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from pymoo_trees.errors import InputError, unknown
from pymoo_trees.formula.columns import Table
from pymoo_trees.formula.formula import Formula
from pymoo_trees.formula.program import Program, columns_of
from pymoo_trees.formula.units.balance import Balance
from pymoo_trees.results.base import ModelBase
from pymoo_trees.results.inference.measurements import checked_sigma, checked_weights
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


def predict_interval(model: ModelBase, X: Any, level: float, kind: str, sigma: Any, sample_weight: Any) -> pd.DataFrame:
    fit, table = uncertainty_of(model), Table(X)
    if kind not in ("prediction", "confidence"):
        raise unknown("kind of interval", kind, ("prediction", "confidence"))
    if not (isinstance(level, Real) and 0 < level < 1):
        raise InputError(f"level must lie between 0 and 1, such as 0.95, not {level!r}.")
    if kind == "confidence" and len(fit.covariance.stderr) > MOST_CORRELATED:
        raise InputError(
            f"A model with more than {MOST_CORRELATED} constants keeps no covariances, which limits for the mean need."
            " Use kind='prediction'."
        )
    noise = _noise_of_rows(fit, table.n_rows, sigma, sample_weight)
    matrix = model.inputs.compact(X, columns_of(model.formula))
    ends = limits(model, matrix, level, noise if kind == "prediction" else None)
    index, names = table.data.index if table.is_frame else None, model.result_names
    columns = ["low", "high"] if len(names) == 1 else pd.MultiIndex.from_product([["low", "high"], names])
    return pd.DataFrame(np.vstack(ends).T, index, columns)


def limits(model: ModelBase, matrix: np.ndarray, level: float, noise: np.ndarray | None = None) -> np.ndarray:
    """By end, target and row of a compact matrix: for the mean or, given each target's `noise`, for new rows."""
    fit, formula = uncertainty_of(model), model.formula
    ends = np.empty((2, len(fit.noise), len(matrix)))
    step = max(_BLOCK_CELLS // (len(formula.expression.order) + len(fit.noise) * MOST_CORRELATED), 100)
    for start in range(0, len(matrix), step):
        rows = slice(start, start + step)
        for target, moments in enumerate(zip(*_moments(fit, formula, matrix[rows]), strict=True)):
            ends[:, target, rows] = intervals.limits(
                fit, target, *moments, level=level, noise=None if noise is None else noise[target, rows]
            )
    return ends


def uncertainty_of(model: ModelBase) -> Uncertainty:
    if (reason := why_no_uncertainty(model)) is not None:
        raise InputError(reason)
    assert model.uncertainty is not None
    return model.uncertainty


def why_no_uncertainty(model: ModelBase) -> str | None:
    if model.classes is not None:
        return "A classifier has no standard errors or intervals. predict_proba(X) says how sure it is."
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


def _moments(fit: Uncertainty, formula: Formula, matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The predictions and their variances, with a row for each target."""
    program, values, noise = Program(formula, matrix), formula.parameters.values, fit.noise[:, None]
    predictions = program.values(values).reshape(len(noise), -1)
    with np.errstate(all="ignore"):
        if fit.covariance.root is None:  # that of an average row
            variances = noise * intervals.noise_shape(fit, predictions) * (fit.n_rows / fit.dof[:, None] - 1)
        else:
            variances = fit.covariance.variances(program.jacobian(values)).reshape(predictions.shape)
        for at, constant in enumerate(formula.parameters.constants):
            if constant.column is not None and (is_unseen := matrix[:, constant.column] < 0).any():
                # A shrunken constant's new level scatters as the ridge assumes. Of another's, nothing is known.
                slopes = program.partials(values)[:, at].reshape(predictions.shape)
                variances += np.where(is_unseen & (slopes != 0), slopes**2 * noise / constant.shrinkage, 0.0)
    return predictions, variances


def _noise_of_rows(fit: Uncertainty, n_rows: int, sigma: Any, sample_weight: Any) -> np.ndarray:
    """The noise of each target in each new row."""
    shape, name = (len(fit.noise), n_rows), "sigma" if sample_weight is None else "sample_weight"
    if sigma is None and sample_weight is None:
        return np.broadcast_to(fit.noise[:, None], shape)
    if sigma is not None and sample_weight is not None:
        raise InputError("Give the new rows' sigma or their sample_weight, not both.")
    if fit.loss not in (("squared",) if name == "sigma" else ("squared", "relative", "mixed")):
        raise InputError(f"Under the loss {fit.loss!r}, the intervals cannot take a {name}.")
    if sigma is not None:
        return np.broadcast_to(checked_sigma(sigma, n_rows) ** 2, shape)
    with np.errstate(divide="ignore"):
        inverses = np.broadcast_to(1 / checked_weights(sample_weight, n_rows), shape)
    return inverses if fit.has_known_scale else fit.noise[:, None] * fit.mean_weight * inverses
