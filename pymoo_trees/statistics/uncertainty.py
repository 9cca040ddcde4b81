"""How sure a fit is: the noise, the constants' covariance, and the error to expect on new rows."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from pymoo_trees.statistics.covariance import Covariance, decomposed
from pymoo_trees.statistics.fitting import Function
from pymoo_trees.statistics.likelihood import Custom, Huber, Likelihood, Quantile, Squared, spreads_of
from pymoo_trees.statistics.noise import Observations

TAIL_SCORES = np.array([-3.3, -2.6, -1.96, -1.3, -0.7, 0.7, 1.3, 1.96, 2.6, 3.3])  # in standard normal deviations
LEAST_DOF = 0.5  # with fewer degrees of freedom left, the residuals say nothing of the noise


@dataclass(frozen=True, eq=False)
class Uncertainty:
    """`noise`, `dof`, `rmse` and `r_squared` have an entry for each target.

    `noise` is the variance of a typical row, over the likelihood's `variances`. With weights, that row has the
    `mean_weight`. `dof` is what the constants leave of `n_rows`. Only where the noise's size is known beforehand is
    there a `chi_squared`. Only a robust loss has `tails`: the residuals' median, then the standard deviation of the
    normal curve that matches them at each of `TAIL_SCORES`. Only the quantile loss has a `quantile`, and only mixed
    noise a `knee`. `is_noise_chosen` says that the rows decided the kind of noise, and not the user.
    """

    loss: str
    covariance: Covariance
    noise: np.ndarray
    dof: np.ndarray
    rmse: np.ndarray
    r_squared: np.ndarray
    tails: np.ndarray
    n_rows: float
    search_dof: float
    mean_weight: float
    chi_squared: float
    quantile: float
    converged: bool
    knee: float = math.nan
    is_noise_chosen: bool = False

    @property
    def has_known_scale(self) -> bool:
        return not math.isnan(self.chi_squared)


def estimate(
    function: Function,
    values: np.ndarray,
    observations: Observations,
    shrinkage: np.ndarray,
    *,
    search_dof: float = 0.0,
    n_rows: int | None = None,
    converged: bool = True,
) -> tuple[Uncertainty, float]:
    """The uncertainty of a fit at these `values`, and the mean squared error to expect on new rows.

    The observations may stand for a table of `n_rows` rows, whose mean weight is theirs.
    """
    likelihood, weights, count = observations.likelihood, observations.unit_weights, len(observations.y)
    n, y = float(n_rows or count), observations.y.reshape(count, -1).T
    mean_weight = 1.0 if observations.weights is None else float(observations.weights.mean())
    shares = np.array(likelihood.shares) if isinstance(likelihood, Squared) else np.full(len(y), 1 / len(y))
    with np.errstate(all="ignore"):
        predictions = function.values(values).reshape(y.shape)
        residuals, variances = y - predictions, likelihood.variances(predictions).clip(1e-300)
        squares = residuals**2 @ weights / count
        pearson = n * (residuals**2 / variances) @ weights / count

        if likelihood.name == "poisson":  # a fit may press a mean to 0, which its row fixes only to about one count
            variances = np.where(variances < 1e-8, 1.0, variances)
        curvatures, scores = _robust_rows(likelihood, residuals[0]) or (1 / variances, None)
        information = len(y) * shares[:, None] * weights * curvatures * n / count
        jacobian = function.jacobian(values, np.sqrt(np.nan_to_num(information)).ravel())
        entries = jacobian if isinstance(jacobian, np.ndarray) else jacobian.data
        np.clip(np.nan_to_num(entries, copy=False), -1e300, 1e300, out=entries)
        parts = decomposed(jacobian, shrinkage)
        spent = parts.leverages.reshape(y.shape).sum(axis=1).round(9)
        dof = np.maximum(n - spent, 0.0)

        is_known = observations.is_known or likelihood.has_known_scale
        noise = np.full(len(y), 1 / mean_weight) if is_known else np.where(dof < LEAST_DOF, np.nan, pearson / dof)
        if scores is None:
            row_variances = np.repeat(noise * shares * len(y), count)
        else:
            row_variances = weights * scores**2 / curvatures * n / dof
        covariance = parts.covariance(np.nan_to_num(row_variances, posinf=0.0))
        if isinstance(likelihood, Custom) or not np.isfinite([*noise, *squares]).all():
            covariance, noise = covariance.without_errors(), np.full(len(y), np.nan)
        elif observations.is_known:
            noise = noise * np.mean(1 / weights[weights > 0])

        spreads = np.where(np.ptp(y, axis=1) > 0, spreads_of(observations.y, weights) ** 2, np.nan)
        # A formula that passes through every row has shown nothing, so it counts as no better than the mean.
        unexplained = np.where(dof < LEAST_DOF, np.fmax(squares, spreads / n), squares)
        expected = float(shares @ (unexplained * _optimism(n, spent + search_dof / len(y))))
        uncertainty = Uncertainty(
            likelihood.name,
            covariance,
            noise,
            dof,
            rmse=np.sqrt(squares),
            r_squared=1 - squares / spreads,
            tails=_tails(residuals[0], weights, dof[0]) if likelihood.is_robust else np.empty(0),
            n_rows=n,
            search_dof=float(search_dof),
            mean_weight=mean_weight,
            chi_squared=float(pearson.sum() * mean_weight) if is_known else math.nan,
            quantile=getattr(likelihood, "level", math.nan) if likelihood.name == "quantile" else math.nan,
            converged=bool(converged),
            knee=getattr(likelihood, "knee", math.nan),
        )
    return uncertainty, math.inf if math.isnan(expected) else expected


def _optimism(n: float, spent: np.ndarray) -> np.ndarray:
    """The error on new rows over that on the training rows. It is exact for a linear fit to normal inputs."""
    spent = np.minimum(spent, n)
    slopes = np.maximum(spent - 1, 0)
    return n / np.maximum(n - spent, 1) * (1 + (spent - slopes) / n) * (1 + slopes / np.maximum(n - spent - 1, 1))


def _robust_rows(likelihood: Likelihood, residuals: np.ndarray) -> tuple[np.ndarray, Any] | None:
    """Each row's second and first derivative of a robust loss, with the former's mean as their unit.

    The second is 0 in most rows or all, so a normal kernel smooths it, as in Powell's sandwich for quantiles.
    """
    from scipy.special import ndtr

    if not likelihood.is_robust:
        return None
    quartiles = np.quantile(residuals, [0.25, 0.75])
    width = (min(residuals.std(), np.ptp(quartiles) / 1.34) or residuals.std()) * len(residuals) ** -0.2
    if not width > 0:
        return None
    if isinstance(likelihood, Huber):
        curvatures = ndtr((likelihood.delta - abs(residuals)) / width) - ndtr(
            (-likelihood.delta - abs(residuals)) / width
        )
        scores = residuals.clip(-likelihood.delta, likelihood.delta)
    else:
        assert isinstance(likelihood, Quantile)
        curvatures = np.exp(-0.5 * (residuals / width) ** 2) / (width * math.sqrt(2 * math.pi))
        scores = np.full(len(residuals), math.sqrt(likelihood.level * (1 - likelihood.level)))
    unit = curvatures.mean()
    return (np.maximum(curvatures / unit, 1e-6), scores / unit) if unit > 0 else None


def _tails(residuals: np.ndarray, weights: np.ndarray, dof: float) -> np.ndarray:
    """Beyond the outermost residuals, the tails go on as Student's t does."""
    from scipy.special import ndtr, stdtrit

    order, count, dof = np.argsort(residuals), len(residuals), max(dof, 1.0)
    positions = (np.cumsum(weights[order]) - weights[order] / 2 + 0.5) / (count + 1)
    wanted = ndtr(TAIL_SCORES)
    seen = wanted.clip(min(positions[0], 0.4), max(positions[-1], 0.6))
    median = np.interp(0.5, positions, residuals[order])
    misses = (np.interp(seen, positions, residuals[order]) - median) * stdtrit(dof, wanted) / stdtrit(dof, seen)
    return np.array([median, *(misses / TAIL_SCORES * math.sqrt(count / dof))])
