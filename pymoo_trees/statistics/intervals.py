"""Limits for a fit's constants, for its mean, and for new rows."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import special

from pymoo_trees.statistics.uncertainty import TAIL_SCORES, Uncertainty

Limits = tuple[np.ndarray, np.ndarray]


def constant_limits(fit: Uncertainty, values: np.ndarray) -> Limits:
    margins = fit.multiple() * fit.covariance.stderr
    low, high = values - margins, values + margins
    for at, ends in fit.profiled.items():
        low[at], high[at] = ends
    return low, high


def limits(
    fit: Uncertainty,
    target: int,
    predictions: np.ndarray,
    variances: np.ndarray,
    level: float,
    noise: Any = None,
    corrected: tuple[np.ndarray, np.ndarray] | None = None,
) -> Limits:
    """Of the mean or, given their `noise` in the units of ``fit.noise``, of new rows.

    `variances` are those of the predictions, with the form taken as given. `corrected` has the predictions and the
    variances by the fit's correction.
    """
    search_dof, dof = fit.search_dof / len(fit.dof), fit.free_dof(target)
    left = max(dof - search_dof, min(dof, 1.0))
    multiple = fit.multiple(level, left)
    with np.errstate(all="ignore"):
        # A search makes the residuals too small, and has fitted some noise by its choice of form.
        inflation = 1.0 if fit.has_known_scale else dof / left
        shape = fit.shape(predictions)
        variances = inflation * (variances + fit.noise[target] * shape * min(search_dof, dof) / max(left - 1, 1))
        if noise is None:
            low, high = _of_mean(fit, predictions, multiple * np.sqrt(variances))
        elif len(fit.tails):
            low, high = _as_residuals(fit, predictions, multiple**2 * variances, inflation, level)
        else:
            trials = fit.trials * fit.noise[target] / noise
            low, high = _of_rows(fit, predictions, variances + inflation * noise * shape, multiple, trials)
        if corrected is not None and noise is None:
            centres, margins = corrected[0], fit.multiple(level, dof) * np.sqrt(corrected[1])
            lower, upper = _of_mean(fit, predictions, abs(centres - predictions) + margins)
            nearer = _of_mean(fit, predictions, np.fmax(margins - abs(centres - predictions), 0.0))
            low = np.fmin(low, np.where(centres < predictions, lower, nearer[0]))
            high = np.fmax(high, np.where(centres > predictions, upper, nearer[1]))
    is_open = ~np.isfinite(variances) & np.isfinite(predictions)
    return within_range(fit, np.where(is_open, -np.inf, low), np.where(is_open, np.inf, high))


def within_range(fit: Uncertainty, low: np.ndarray, high: np.ndarray) -> Limits:
    """Counts are not negative, and shares not above 1."""
    least, most = {"poisson": (0.0, np.inf), "binomial": (0.0, 1.0)}.get(fit.loss, (-np.inf, np.inf))
    return low.clip(least, most), high.clip(least, most)


def _of_mean(fit: Uncertainty, predictions: np.ndarray, margins: np.ndarray) -> Limits:
    if fit.loss == "binomial":
        steps = np.where(margins > 0, margins / fit.shape(predictions), 0.0)
        return special.expit(special.logit(predictions) - steps), special.expit(special.logit(predictions) + steps)
    if fit.loss not in ("relative", "poisson"):
        return predictions - margins, predictions + margins
    factors = np.exp(np.where(margins > 0, margins / predictions, 0.0))  # on a logarithmic scale, to keep the sign
    return predictions / factors, predictions * factors


def _of_rows(fit: Uncertainty, means: np.ndarray, variances: np.ndarray, multiple: float, trials: Any) -> Limits:
    if fit.loss == "poisson":
        low, high = _counts(means * trials, variances * trials**2, multiple)
        return low / trials, high / trials
    if fit.loss == "binomial":
        return _shares(means, variances, multiple, trials)
    if fit.loss == "mixed":  # it is normal on the scale of asinh
        low, high = _normal(np.arcsinh(means / fit.floor), variances / fit.shape(means), multiple)
        return fit.floor * np.sinh(low), fit.floor * np.sinh(high)
    if fit.loss == "relative" and np.isnan(fit.power):
        return _gamma(means, variances, multiple)
    normal = _normal(means, variances, multiple)
    if not fit.is_skewed:
        return normal
    low, high = np.where(means > np.sqrt(variances) / 2, _gamma(means, variances, multiple), normal)
    return low, high


def _normal(means: np.ndarray, variances: np.ndarray, multiple: float) -> Limits:
    return means - multiple * np.sqrt(variances), means + multiple * np.sqrt(variances)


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


def _shares(means: np.ndarray, variances: np.ndarray, multiple: float, trials: Any) -> Limits:
    """Each number of successes gets an equal stretch between 0 and 1, over which a beta has the same two moments."""
    trials = np.maximum(np.round(trials), 1.0)
    centres = (means * trials + 0.5) / (trials + 1)
    spreads = (variances * trials**2 + 1 / 12) / (trials + 1) ** 2
    sizes, tail = np.maximum(centres * (1 - centres) / spreads - 1, 1e-3), special.ndtr(-multiple)
    low, high = (special.betaincinv(centres * sizes, (1 - centres) * sizes, share) for share in (tail, 1 - tail))
    return np.floor(low * (trials + 1)) / trials, np.minimum(np.floor(high * (trials + 1)) / trials, 1.0)


def _as_residuals(
    fit: Uncertainty, predictions: np.ndarray, squared_margins: np.ndarray, inflation: float, level: float
) -> Limits:
    score, centres = special.ndtri((1 + level) / 2), predictions + fit.tails[0]
    below, above = inflation * (score * np.interp([-score, score], TAIL_SCORES, fit.tails[1:])) ** 2
    return centres - np.sqrt(below + squared_margins), centres + np.sqrt(above + squared_margins)
