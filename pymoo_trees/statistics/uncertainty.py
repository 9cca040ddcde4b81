"""How sure a fit is: the noise, the constants' covariance, and the error to expect on new rows."""

from __future__ import annotations

import math
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
from scipy.special import ndtr, ndtri, stdtrit

from pymoo_trees.statistics import correction, fitting
from pymoo_trees.statistics.correction import Correction, Polynomials
from pymoo_trees.statistics.correlation import Correlation, Shared
from pymoo_trees.statistics.covariance import Covariance, decomposed
from pymoo_trees.statistics.fitting import Function
from pymoo_trees.statistics.likelihood import Counts, Custom, Huber, Likelihood, Quantile, Relative, Squared, spreads_of
from pymoo_trees.statistics.noise import Observations
from pymoo_trees.statistics.noise_choice import is_overdispersed
from pymoo_trees.statistics.profiling import Profile

TAIL_SCORES = np.array([-3.3, -2.6, -1.96, -1.3, -0.7, 0.7, 1.3, 1.96, 2.6, 3.3])  # in standard normal deviations
LEAST_DOF = 0.5  # with fewer degrees of freedom left, the residuals say nothing of the noise
LEVEL = 0.95  # of the constants' limits
N_QUANTILES = 41  # that are kept of a column with gaps
_MOST_PROFILED = 40  # values
_UNEVEN = 100.0  # a ratio of variances past which least squares' own errors would swamp the quiet rows' noise


class Dependence(NamedTuple):
    """What a model keeps of a `Correlation`. `column` orders serial noise, or None for time. Others have `n_groups`."""

    kind: str
    strength: float
    effective_rows: float
    column: int | None = 0
    n_groups: int = 0


@dataclass(frozen=True, eq=False)
class Uncertainty:
    """`noise`, `dof`, `rmse` and `r_squared` have an entry for each target.

    `noise` is the variance of a typical row, over its `shape`. With weights, that row has the `mean_weight`. `dof` is
    what the constants leave of `n_rows`. Only where the noise's size is known beforehand is there a `chi_squared`. Only
    a robust loss has `tails`: the residuals' median, then the standard deviation of the normal curve that matches them
    at each of `TAIL_SCORES`. Only the quantile loss has a `quantile`.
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
    power: float = math.nan  # of `floor` plus the value, if the rows showed such a variance
    floor: float = 0.0  # under the loss "mixed" of 0.2.0, the scale of its asinh transform
    is_skewed: bool = False  # whether noise of that power is more like a gamma's than normal
    is_overdispersed: bool = False  # whether the residuals gave the noise's size in spite of `chi_squared`
    is_approximation: bool = False  # whether a search for the law missed it, and left a pattern in the residuals
    trials: float = 1.0  # for counts: the exposure, or the number of trials, of a typical row
    dependence: Dependence | None = None
    effective_dof: float = math.nan  # what the constants leave of correlated rows' `effective_rows`
    profiled: dict[int, tuple[float, float]] = field(default_factory=dict)  # limits, by a value's place
    correction: Correction | None = None
    gaps: dict[int, np.ndarray] = field(default_factory=dict)  # evenly spaced quantiles of each column that is filled

    @property
    def has_known_scale(self) -> bool:
        return self.loss == "log_loss" or not (math.isnan(self.chi_squared) or self.is_overdispersed)

    @property
    def is_weighting_chosen(self) -> bool:
        """Whether the rows decided the `loss`, and not the user."""
        return self.loss in ("mixed", "power") or (self.loss == "relative" and not math.isnan(self.power))

    def shape(self, predictions: np.ndarray) -> np.ndarray:
        """How the noise's variance depends on the prediction."""
        if self.loss == "mixed":
            return np.hypot(self.floor, predictions) ** 2
        if self.loss == "binomial":
            return abs(predictions * (1 - predictions))
        power = {"poisson": 1, "relative": 2}.get(self.loss, 0) if math.isnan(self.power) else self.power
        return (self.floor + abs(predictions)) ** power

    def free_dof(self, target: int | None = None) -> float:
        """The degrees of freedom of Student's t: of one target, or the fewest."""
        return np.fmin(self.dof.min() if target is None else self.dof[target], self.effective_dof)

    def multiple(self, level: float = LEVEL, dof: float | None = None) -> float:
        """How many standard errors reach a limit."""
        share = (1 + level) / 2
        if self.has_known_scale:
            return ndtri(share)
        return stdtrit(max(self.free_dof() if dof is None else dof, 0.5), share)


def estimate(
    function: Function,
    values: np.ndarray,
    observations: Observations,
    shrinkage: np.ndarray,
    *,
    search_dof: float = 0.0,
    n_rows: int | None = None,
    converged: bool = True,
    bounds: tuple[np.ndarray, np.ndarray] | None = None,
    is_filled: np.ndarray | None = None,
    corrected_along: tuple[np.ndarray, list[int]] | None = None,
    least_correlation: float = 0.0,
) -> tuple[Uncertainty, float]:
    """The uncertainty of a fit at these `values`, and the mean squared error to expect on new rows.

    The observations may stand for a table of `n_rows` rows, whose mean weight is theirs. With the constants' `bounds`,
    their limits are profiled where that matters. Rows that `is_filled` marks had a gap, so they have a noise of their
    own. A searched form's band is `corrected_along` some columns of a matrix. A formula may have absorbed the rows'
    correlation, so its own residuals cannot bring that below the strength `least_correlation`.
    """
    with np.errstate(all="ignore"):
        sandwich = _Sandwich(function, values, observations, shrinkage, n_rows, is_filled, least_correlation)
        fit = sandwich.uncertainty(search_dof, converged)
        is_smooth = fit.covariance.root is not None and not observations.likelihood.is_robust
        if bounds is not None and is_smooth and converged and len(values) <= _MOST_PROFILED:
            fit = replace(fit, profiled=sandwich.profiled(fit, bounds))
        is_small = len(values) <= correction.MOST_CONSTANTS and observations.y.ndim == 1
        if corrected_along is not None and is_smooth and is_small:
            fit = replace(fit, correction=sandwich.corrected(fit, *corrected_along))
        expected = sandwich.expected_error(search_dof)
    return fit, math.inf if math.isnan(expected) else expected


class _Sandwich:
    """The covariance of constants that were fitted under one noise, when the rows have another (Huber 1967).

    Arrays have a row for each target.
    """

    def __init__(
        self,
        function: Function,
        values: np.ndarray,
        observations: Observations,
        shrinkage: np.ndarray,
        n_rows: int | None,
        is_filled: np.ndarray | None,
        least_correlation: float,
    ) -> None:
        self.function, self.values, self.observations, self.shrinkage = function, values, observations, shrinkage
        likelihood, noise, weights = observations.likelihood, observations.noise, observations.unit_weights
        count = len(observations.y)
        self.n = n = float(n_rows or count)
        self.y = y = observations.y.reshape(count, -1).T
        self.shares = np.array(likelihood.shares) if isinstance(likelihood, Squared) else np.full(len(y), 1 / len(y))
        self.predictions = function.values(values).reshape(y.shape)
        self.residuals = y - self.predictions
        self.squares = self.residuals**2 @ weights / count
        self.spreads = np.where(np.ptp(y, axis=1) > 0, spreads_of(observations.y, weights) ** 2, np.nan)

        assumed = likelihood.variances(self.predictions).clip(1e-300)
        growth, means = noise.growth or likelihood, self._means()
        shape = growth.variances(means).clip(1e-300)
        self.standardised = noise.whiten(((y - means) * np.sqrt(weights / shape)).T).T
        if isinstance(likelihood, Counts):  # a fit may press a mean to 0, which its row fixes only to about one count
            least = np.array(noise.count_unit / observations.mean_weight)
            is_pressed = assumed < 1e-8 * least
            assumed, shape = np.where(is_pressed, least, assumed), np.where(is_pressed, growth.variances(least), shape)
        curvatures, scores = _robust_rows(likelihood, self.residuals[0]) or (1 / assumed, None)
        information = len(y) * self.shares[:, None] * weights * curvatures * n / count
        self.factors = np.sqrt(np.nan_to_num(information)).ravel()
        self.jacobian = noise.whiten(function.jacobian(values, self.factors))
        entries = self.jacobian if isinstance(self.jacobian, np.ndarray) else self.jacobian.data
        np.clip(np.nan_to_num(entries, copy=False), -1e300, 1e300, out=entries)
        self.parts = decomposed(self.jacobian, shrinkage)
        spent = self.parts.leverages.reshape(y.shape).sum(axis=1).round(9)
        self.dof = np.maximum(n - spent, 0.0)

        self.correlation = self._correlation(float(spent.mean()))
        if self.correlation is not None and self.correlation.strength < least_correlation:
            self.correlation = self.correlation.with_strength(least_correlation)
        # Correlated rows lose more of their scatter to the constants, and are worth fewer rows.
        self.share = 1.0 if self.correlation is None else self.correlation.effective_rows / y.size
        self.spent = spent if self.correlation is None else spent * self.parts.design_effect(self.correlation)
        left = np.maximum(n - self.spent, 0.0 if self.correlation is None else 1.0)
        self.pearson = n * np.mean(self.standardised**2, axis=1)
        self.noise = np.where(left < LEAST_DOF, np.nan, self.pearson / left)
        self.is_overdispersed = self._is_overdispersed()
        if (noise.is_known or isinstance(likelihood, Counts)) and not self.is_overdispersed:
            self.noise = np.full(len(y), 1 / observations.mean_weight)
        elif is_filled is not None:
            complete = np.mean(self.standardised[:, ~is_filled] ** 2, axis=1) * n / self.pearson
            filled = np.mean(self.standardised[:, is_filled] ** 2, axis=1) * n / self.pearson
            self.noise = self.noise * np.fmin(complete, 1.0)
            shape = shape * np.where(is_filled, np.fmax(filled / complete, 1.0)[:, None], 1.0)
        if scores is None:
            self.row_variances = ((self.noise * self.shares * len(y))[:, None] * (shape / assumed)).ravel()
        else:
            self.row_variances = weights * scores**2 / curvatures * n / left
        self.row_variances = np.nan_to_num(self.row_variances, posinf=0.0)

    def uncertainty(self, search_dof: float, converged: bool) -> Uncertainty:
        observations, noise = self.observations, self.noise
        likelihood, weights = observations.likelihood, observations.unit_weights
        covariance = self.parts.covariance(self.row_variances, self.correlation)
        if isinstance(likelihood, Custom) or not np.isfinite([*noise, *self.squares]).all():
            covariance, noise = covariance.without_errors(), np.full(len(noise), np.nan)
        elif observations.is_known:
            noise = noise * np.mean(1 / weights[weights > 0])
        has_chi_squared = observations.is_known or isinstance(likelihood, Counts)
        scatter = self.standardised
        if isinstance(likelihood, Counts) and observations.noise.growth is not None:
            scatter = self.residuals * np.sqrt(weights / self.predictions.clip(1e-300))
        chi_squared = self.n * np.mean(scatter**2, axis=1).sum() * observations.mean_weight
        return Uncertainty(
            likelihood.name,
            covariance,
            noise,
            self.dof,
            rmse=np.sqrt(self.squares),
            r_squared=1 - self.squares / self.spreads,
            tails=_tails(self.residuals[0], weights, self.dof[0]) if likelihood.is_robust else np.empty(0),
            n_rows=self.n,
            search_dof=float(search_dof),
            mean_weight=observations.mean_weight,
            chi_squared=float(chi_squared) if has_chi_squared else math.nan,
            quantile=getattr(likelihood, "level", math.nan) if likelihood.name == "quantile" else math.nan,
            converged=bool(converged),
            is_overdispersed=self.is_overdispersed,
            trials=observations.mean_weight / observations.noise.count_unit if isinstance(likelihood, Counts) else 1.0,
            **self._growth_fields(),
            **self._dependence_fields(),
        )

    def expected_error(self, search_dof: float) -> float:
        # A formula that passes through every row has shown nothing, so it counts as no better than the mean.
        unexplained = np.where(self.dof < LEAST_DOF, np.fmax(self.squares, self.spreads / self.n), self.squares)
        optimism = _optimism(self.share * self.n, self.share * self.spent + search_dof / len(self.y))
        return float(self.shares @ (unexplained * optimism))

    def profiled(self, fit: Uncertainty, bounds: tuple[np.ndarray, np.ndarray]) -> dict[int, tuple[float, float]]:
        """The loss must rise by more where the sandwich's errors are larger than those that the fit assumed."""
        assumed = self.parts.covariance(np.ones(self.y.size))
        assert assumed.root is not None
        reaches = fit.multiple() * fit.covariance.stderr
        directions = assumed.root / assumed.stderr[:, None]
        moves = np.nan_to_num(assumed.root @ directions.T * (reaches / assumed.stderr))
        rises = (reaches / assumed.stderr) ** 2 * self.y.shape[1] / self.n
        is_open = np.isinf(reaches)
        is_usable = ~is_open
        if assumed.blind is not None and assumed.blind.shape[1] == 1:
            valley = np.where(is_open, assumed.blind[:, 0], 0.0)
            moves[:, is_open] = np.nan_to_num(np.outer(valley, abs(self.values) / valley)[:, is_open])
            rises[is_open] = fit.multiple() ** 2 * self.row_variances.mean() * self.y.shape[1] / self.n
            is_usable |= self.values != 0
        stacked = self.observations.stacked
        profile = Profile(self.function, self.values, stacked, bounds, self.shrinkage, moves, rises, is_open)
        places = np.flatnonzero(is_usable & (rises > 1e6 * self.observations.least_loss)).tolist()
        found = {at: profile.limits(at) for at in places}
        return {at: (float(ends[0]), float(ends[1])) for at, ends in found.items() if ends is not None}

    def corrected(self, fit: Uncertainty, matrix: np.ndarray, columns: list[int]) -> Correction:
        predictions = self.predictions[0]
        polynomials = Polynomials.over(predictions, matrix, columns[: correction.MOST_INPUTS])
        basis = polynomials.at(predictions, matrix) * (np.sqrt(fit.shape(predictions)) * self.factors)[:, None]
        ridge = np.r_[self.shrinkage, np.full(len(polynomials), np.mean(basis[:, 0] ** 2) / correction.PRIOR**2)]
        ridge[len(self.values) :] *= len(predictions) / self.n / self.share
        parts = decomposed(np.hstack([self.jacobian, basis]), ridge)
        shifts = parts.solved(self.factors * self.residuals[0])  # type: ignore[union-attr]
        return Correction(polynomials, shifts, parts.covariance(self.row_variances, self.correlation))

    def _means(self) -> np.ndarray:
        """The predictions about which the noise is measured."""
        growth = self.observations.noise.growth
        if growth is None or growth is self.observations.likelihood:
            return self.predictions
        variances = growth.variances(self.predictions) / self.observations.likelihood.variances(self.predictions)
        if variances.max() < _UNEVEN * variances.min():
            return self.predictions
        weighted = self.observations.under(likelihood=growth)
        found = fitting.fit(
            self.function, self.values, weighted, shrinkage=self.shrinkage, max_steps=30, tolerance=1e-6
        )
        return self.function.values(found.values).reshape(self.y.shape)

    def _correlation(self, n_constants: float) -> Correlation | None:
        correlation = self.observations.noise.found_correlation
        residuals = (self.standardised * np.sqrt(self.shares)[:, None]).ravel()
        if correlation is None or not 0 < residuals @ residuals < math.inf:
            return None
        if not self.observations.likelihood.is_robust:  # for which it is that of the residuals' signs
            correlation = correlation.refitted(residuals, 1e-18 * float(np.mean(residuals**2)))
        # Only the constants whose effect is as smooth as the noise's take correlation out of the residuals.
        smoothness = self.parts.design_effect(correlation) * correlation.effective_rows / self.y.size
        return correlation.unbiased(n_constants * min(smoothness, 1.0))

    def _is_overdispersed(self) -> bool:
        observations = self.observations
        noise, chi_squared = observations.noise, float(self.pearson[0]) * observations.mean_weight
        if not (observations.is_known or isinstance(noise.likelihood, Counts)) or self.dof[0] < 1:
            return False
        if noise.growth is not None or (self.correlation is not None and chi_squared > self.dof[0]):
            return True
        if observations.is_known or not noise.is_open:
            return False
        is_single_trials = noise.likelihood.name == "binomial" and np.isin(self.y, (0, 1)).all()
        is_beyond = not is_single_trials and is_overdispersed(chi_squared, self.dof[0])
        return bool(noise.count_unit != 1 or is_beyond)

    def _growth_fields(self) -> dict[str, Any]:
        growth = self.observations.noise.growth
        if growth is None:
            return {}
        power, floor = (2.0, 0.0) if isinstance(growth, Relative) else (growth.power, growth.floor)  # type: ignore[attr-defined]
        # A gamma's skewness is twice its coefficient of variation.
        skewness = np.mean(self.standardised**3) / np.mean(self.standardised**2) ** 1.5
        variation = np.median(np.sqrt(self.noise[0] * growth.variances(self.predictions)) / abs(self.predictions))
        return {"power": power, "floor": floor, "is_skewed": bool(self.y.min() >= 0 and skewness > variation)}

    def _dependence_fields(self) -> dict[str, Any]:
        found = self.correlation
        if found is None:
            return {}
        count = (int(found.effects.groups.max()) + 1) // len(self.y) if isinstance(found, Shared) else 0
        dependence = Dependence(found.kind, found.strength, self.share * self.n, getattr(found, "column", 0), count)
        return {"dependence": dependence, "effective_dof": max(self.share * float(self.n - self.spent.max()), 1.0)}


def _optimism(n: float, spent: np.ndarray) -> np.ndarray:
    """The error on new rows over that on the training rows. It is exact for a linear fit to normal inputs."""
    spent = np.minimum(spent, n)
    n_slopes = np.maximum(spent - 1, 0)
    return n / np.maximum(n - spent, 1) * (1 + (spent - n_slopes) / n) * (1 + n_slopes / np.maximum(n - spent - 1, 1))


def _robust_rows(likelihood: Likelihood, residuals: np.ndarray) -> tuple[np.ndarray, Any] | None:
    """Each row's second and first derivative of a robust loss, with the former's mean as their unit.

    The second is 0 in most rows or all, so a normal kernel smooths it, as in Powell's sandwich for quantiles.
    """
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
    order, count, dof = np.argsort(residuals), len(residuals), max(dof, 1.0)
    positions = (np.cumsum(weights[order]) - weights[order] / 2 + 0.5) / (count + 1)
    wanted = ndtr(TAIL_SCORES)
    seen = wanted.clip(min(positions[0], 0.4), max(positions[-1], 0.6))
    median = np.interp(0.5, positions, residuals[order])
    misses = (np.interp(seen, positions, residuals[order]) - median) * stdtrit(dof, wanted) / stdtrit(dof, seen)
    return np.array([median, *(misses / TAIL_SCORES * math.sqrt(count / dof))])
