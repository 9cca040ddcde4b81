"""Fitting any function of some constants by any likelihood, with SciPy's `least_squares`."""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from typing import Any, NamedTuple, Protocol

import numpy as np

from pymoo_trees.statistics.likelihood import Custom, Huber, Likelihood, Quantile, Squared, typical_deviation

_WORST = 1e100  # stands for a residual that is not finite, so that the step is refused
_SMOOTHINGS = (1e-1, 1e-2, 1e-4, 1e-6)  # of the kink in a quantile's loss, as shares of a typical residual


class Function(Protocol):
    def values(self, constants: np.ndarray) -> np.ndarray: ...
    def jacobian(self, constants: np.ndarray, factors: Any = 1.0) -> Any: ...


@dataclass(frozen=True, eq=False)
class Observations:
    """Targets, and how they scatter. If the noise `is_known`, each row's weight is one over its variance."""

    y: np.ndarray
    likelihood: Likelihood
    weights: np.ndarray | None = None
    is_known: bool = False

    @cached_property
    def stacked(self) -> Observations:
        """Several targets as one, each after the other."""
        if not isinstance(self.likelihood, Squared) or self.y.ndim == 1:
            return self
        shares = np.array(self.likelihood.shares) * self.y.shape[1]
        weights = np.outer(shares, np.ones(len(self.y)) if self.weights is None else self.weights).ravel()
        return replace(self, y=self.y.T.ravel(), likelihood=Squared(), weights=weights)

    @cached_property
    def unit_weights(self) -> np.ndarray:
        """The weights, with a mean of 1."""
        return np.ones(len(self.y)) if self.weights is None else self.weights / self.weights.mean()

    def take(self, rows: np.ndarray | slice) -> Observations:
        return replace(self, y=self.y[rows], weights=None if self.weights is None else self.weights[rows])

    def loss(self, predictions: np.ndarray) -> float:
        """The mean loss of predictions that are stacked as a `Function` gives them. Infinite if one is not finite."""
        if not np.isfinite(predictions).all():
            return math.inf
        with np.errstate(all="ignore"):
            loss = self.likelihood.mean(self.y, predictions.reshape(self.y.T.shape).T, self.weights)
        return math.inf if math.isnan(loss) else loss


class Solution(NamedTuple):
    values: np.ndarray
    loss: float
    converged: bool


def fit(
    function: Function,
    start: np.ndarray,
    observations: Observations,
    bounds: tuple[Any, Any] = (-np.inf, np.inf),
    shrinkage: Any = 0.0,
    max_steps: int = 200,
    tolerance: float = 1e-14,
) -> Solution:
    """The constants with the least loss near `start`. Each has a ridge of `shrinkage`, counted in mean rows."""
    values, converged = np.clip(np.asarray(start, float), *bounds), True
    if not np.isfinite(function.values(values)).all():
        return Solution(values, math.inf, False)
    for stage in _stages(function, values, observations.stacked) if len(values) else ():
        values, converged = _least_squares(function, values, stage, bounds, shrinkage, max_steps, tolerance)
    return Solution(values, observations.loss(function.values(values)), converged)


def fit_directly(
    function: Function, start: np.ndarray, observations: Observations, bounds: tuple[Any, Any]
) -> Solution:
    """The same for a loss whose derivatives are not known, by the simplex method. It needs a good `start`."""
    from scipy.optimize import Bounds, minimize

    def loss(steps: np.ndarray) -> float:
        return observations.loss(function.values(start + units * steps))

    # A step of 1 in any constant moves the predictions about as far as they are from the targets.
    slopes = np.sqrt((function.jacobian(start) ** 2).sum(axis=0))
    units = np.linalg.norm(function.values(start) - observations.stacked.y) / np.where(slopes > 0, slopes, np.inf)
    units, steps, converged = np.where(units > 0, units, 1e-9), np.zeros(len(start)), True
    limits = Bounds(*((end - start) / units for end in bounds))
    for size in (1.0, -0.1, 0.01) if len(start) else ():  # a simplex may collapse early, so it is set up again
        simplex = steps + size * np.eye(len(start) + 1, len(start), -1)
        options = {"initial_simplex": simplex, "xatol": 1e-8, "fatol": np.inf, "adaptive": len(start) > 2}
        result = minimize(loss, steps, method="Nelder-Mead", bounds=limits, options=options)
        steps, converged = result.x, result.success
    return Solution(np.clip(start + units * steps, *bounds), loss(steps), converged)


def normal_equations(
    function: Function, values: np.ndarray, observations: Observations, mean_weight: float
) -> tuple[Any, np.ndarray]:
    """These rows' part of the curvature and of the downhill gradient, each halved."""
    stacked, predictions = observations.stacked, function.values(values)
    with np.errstate(all="ignore"):
        weights = stacked.likelihood.curvatures(stacked.y, predictions) / mean_weight
        roots = np.sqrt(weights if stacked.weights is None else weights * stacked.weights)
        misses = -stacked.likelihood.gradients(stacked.y, predictions) / (2 * weights * mean_weight)
        jacobian = function.jacobian(values, roots)
        return jacobian.T @ jacobian, jacobian.T @ (roots * misses)


def summed(parts: Iterable[tuple[Any, np.ndarray]]) -> tuple[np.ndarray, np.ndarray]:
    curvature, pull = reduce(lambda sofar, part: (sofar[0] + part[0], sofar[1] + part[1]), parts)
    return curvature if isinstance(curvature, np.ndarray) else curvature.toarray(), pull


def newton_step(
    curvature: np.ndarray, pull: np.ndarray, values: np.ndarray, shrinkage: np.ndarray, damping: float
) -> tuple[np.ndarray, float]:
    """From the normal equations: the step, and the fall in the total loss that it promises."""
    curvature = curvature + np.diag(shrinkage)
    pull, scales = pull - shrinkage * values, np.sqrt(curvature.diagonal()) + 1e-150
    if not np.isfinite(curvature).all():
        return np.zeros(len(values)), math.inf
    curvature /= np.outer(scales, scales)
    curvature[np.diag_indices(len(values))] += damping
    step = np.linalg.solve(curvature, pull / scales) / scales
    return step, float(step @ pull)


@dataclass(frozen=True)
class _SmoothQuantile(Huber):
    level: float

    def losses(self, y: np.ndarray, predictions: np.ndarray) -> Any:
        return super().losses(y, predictions) * np.where(y > predictions, self.level, 1 - self.level)

    def curvatures(self, y: np.ndarray, predictions: np.ndarray) -> np.ndarray:
        return super().curvatures(y, predictions) * np.where(y > predictions, self.level, 1 - self.level)


def _stages(function: Function, start: np.ndarray, observations: Observations) -> list[Observations]:
    """Smooth problems that lead to the one wanted. A user's loss has no derivatives, so squares stand in for it."""
    likelihood = observations.likelihood
    if isinstance(likelihood, Custom):
        return [replace(observations, likelihood=Squared((1.0,) * observations.y[0].size)).stacked]
    if not isinstance(likelihood, Quantile):
        return [observations]
    typical = typical_deviation(observations.y - function.values(start), None)
    smoothed = (_SmoothQuantile(typical * share, likelihood.level) for share in _SMOOTHINGS)
    return [replace(observations, likelihood=each) for each in smoothed]


def _least_squares(
    function: Function,
    start: np.ndarray,
    observations: Observations,
    bounds: tuple[Any, Any],
    shrinkage: Any,
    max_steps: int,
    tolerance: float,
) -> tuple[np.ndarray, bool]:
    """Each residual is the signed root of its row's loss."""
    from scipy import sparse
    from scipy.optimize import least_squares

    y, likelihood, roots = observations.y, observations.likelihood, np.sqrt(observations.unit_weights)
    shrunk = np.flatnonzero(np.broadcast_to(shrinkage, len(start)))
    ridge, is_plain = np.sqrt(np.broadcast_to(shrinkage, len(start))[shrunk]), isinstance(likelihood, Squared)

    def misses(predictions: np.ndarray) -> np.ndarray:
        return predictions - y if is_plain else np.copysign(np.sqrt(likelihood.losses(y, predictions)), predictions - y)

    def residuals(values: np.ndarray) -> np.ndarray:
        found = roots * misses(function.values(values))
        found[~(abs(found) < _WORST)] = _WORST
        return np.concatenate([found, ridge * values[shrunk]])

    def jacobian(values: np.ndarray) -> Any:
        factors = roots
        if not is_plain:
            predictions = function.values(values)
            exact = likelihood.gradients(y, predictions) / (2 * misses(predictions))
            is_close = abs(predictions - y) <= 1e-6 * abs(y)
            factors = roots * np.nan_to_num(np.where(is_close, np.sqrt(likelihood.curvatures(y, predictions)), exact))
        matrix = function.jacobian(values, factors)
        if not len(shrunk):
            return matrix
        below = sparse.csr_array((ridge, (np.arange(len(shrunk)), shrunk)), (len(shrunk), len(values)))
        return sparse.vstack([matrix, below]) if sparse.issparse(matrix) else np.vstack([matrix, below.toarray()])

    is_free = np.isinf(bounds).all() and len(start) <= min(len(y), 200)
    options = {"method": "lm"} if is_free else {"method": "trf", "bounds": bounds}
    tolerances = {"ftol": tolerance, "xtol": 1e-14, "gtol": 1e-15 if is_free else None}
    with np.errstate(all="ignore"):
        result = least_squares(residuals, start, jacobian, x_scale="jac", max_nfev=max_steps, **options, **tolerances)
    return result.x, result.status > 0
