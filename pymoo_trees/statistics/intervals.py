"""Limits for a fit's constants, for its mean, and for new rows."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np
from scipy import special

from pymoo_trees.statistics.uncertainty import TAIL_SCORES, Uncertainty

Limits = tuple[np.ndarray, np.ndarray]


def constant_limits(fit: Uncertainty, values: np.ndarray, level: float = 0.95) -> Limits:
    margins = _multiple(fit, fit.dof.min(), level) * fit.covariance.stderr
    return values - margins, values + margins


def limits(
    fit: Uncertainty,
    target: int,
    predictions: np.ndarray,
    variances: np.ndarray,
    level: float,
    noise: Any = None,
) -> Limits:
    """Of the mean or, given their `noise` in the units of ``fit.noise``, of new rows.

    `variances` are those of the predictions, with the form taken as given.
    """
    search_dof, dof = fit.search_dof / len(fit.dof), fit.dof[target]
    left = max(dof - search_dof, min(dof, 1.0))
    multiple = _multiple(fit, left, level)
    with np.errstate(all="ignore"):
        # A search makes the residuals too small, and has fitted some noise by its choice of form.
        inflation = 1.0 if fit.has_known_scale else dof / left
        shape = noise_shape(fit, predictions)
        variances = inflation * (variances + fit.noise[target] * shape * min(search_dof, dof) / max(left - 1, 1))
        if noise is None:
            low, high = _of_mean(fit, predictions, multiple * np.sqrt(variances))
        elif len(fit.tails):
            low, high = _as_residuals(fit, predictions, multiple**2 * variances, inflation, level)
        else:
            total = variances + inflation * noise * shape
            shaped = partial(_between, fit.knee) if fit.loss == "mixed" else _SHAPES.get(fit.loss, _normal)
            low, high = shaped(predictions, total, multiple)
    is_open = ~np.isfinite(variances) & np.isfinite(predictions)
    return np.where(is_open, 0.0 if fit.loss == "poisson" else -np.inf, low), np.where(is_open, np.inf, high)


def noise_shape(fit: Uncertainty, predictions: np.ndarray) -> np.ndarray:
    """How the noise's variance depends on the prediction."""
    if fit.loss == "mixed":
        return np.hypot(fit.knee, predictions) ** 2
    return abs(predictions) ** {"poisson": 1, "relative": 2}.get(fit.loss, 0)


def _multiple(fit: Uncertainty, dof: float, level: float) -> float:
    """How many standard errors reach a limit."""
    share = (1 + level) / 2
    return special.ndtri(share) if fit.has_known_scale else special.stdtrit(max(dof, 0.5), share)


def _of_mean(fit: Uncertainty, predictions: np.ndarray, margins: np.ndarray) -> Limits:
    if fit.loss not in _SHAPES:
        return predictions - margins, predictions + margins
    factors = np.exp(np.where(margins > 0, margins / predictions, 0.0))  # on a logarithmic scale, to keep the sign
    return predictions / factors, predictions * factors


def _normal(means: np.ndarray, variances: np.ndarray, multiple: float) -> Limits:
    return means - multiple * np.sqrt(variances), means + multiple * np.sqrt(variances)


def _between(knee: float, means: np.ndarray, variances: np.ndarray, multiple: float) -> Limits:
    """Mixed noise is normal on the scale of asinh."""
    low, high = _normal(np.arcsinh(means / knee), variances / np.hypot(knee, means) ** 2, multiple)
    return knee * np.sinh(low), knee * np.sinh(high)


def _gamma(means: np.ndarray, variances: np.ndarray, multiple: float) -> Limits:
    shapes, tail = np.fmin(means**2 / variances, 1e30), max(special.ndtr(-multiple), 1e-300)
    ends = [means * inverse(shapes, tail) / shapes for inverse in (special.gammaincinv, special.gammainccinv)]
    return np.minimum(*ends), np.maximum(*ends)


def _counts(means: np.ndarray, variances: np.ndarray, multiple: float) -> Limits:
    """A Poisson count whose mean is itself uncertain is negative binomial."""
    from scipy.stats import nbinom

    means, tail = means.clip(1e-12), special.ndtr(-multiple)
    chances = np.fmin(means / variances, 1 - 1e-9)
    is_plain = (means < 1e9) & (chances > 1e-9)  # elsewhere the search for a quantile is slow
    low, high = _gamma(means, variances, multiple)
    sizes, chances = (means * chances / (1 - chances))[is_plain], chances[is_plain]
    low[is_plain], high[is_plain] = nbinom.ppf(tail, sizes, chances), nbinom.ppf(1 - tail, sizes, chances)
    return np.floor(low), np.ceil(high)


def _as_residuals(
    fit: Uncertainty, predictions: np.ndarray, squared_margins: np.ndarray, inflation: float, level: float
) -> Limits:
    score, centres = special.ndtri((1 + level) / 2), predictions + fit.tails[0]
    below, above = inflation * (score * np.interp([-score, score], TAIL_SCORES, fit.tails[1:])) ** 2
    return centres - np.sqrt(below + squared_margins), centres + np.sqrt(above + squared_margins)


_SHAPES = {"relative": _gamma, "poisson": _counts}
