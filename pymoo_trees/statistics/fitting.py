"""Fitting any function of some constants by any likelihood, with Levenberg and Marquardt's method.

The residuals are the signed roots of the rows' losses. Each step is solved on a Jacobian whose columns have length 1
(Marquardt 1963), so no unit matters. The test of convergence is the relative offset of Bates and Watts (1981): the
fall in the loss that the gradient and the curvature still promise.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np

from pymoo_trees.statistics.likelihood import Custom, Huber, Quantile, Squared, typical_deviation
from pymoo_trees.statistics.noise import Observations

_EPSILON = 2.3e-16
_LEAST_SINGULAR = 1e-13  # a direction that moves the predictions less than this is not followed
_SMOOTHINGS = (1e-1, 1e-2, 1e-4, 1e-6)  # of the kink in a quantile's loss, as shares of a typical residual
_SETTLED = 1e-4  # in mean rows' losses: with no more to gain, the constants are within 1% of their errors
_AT_KINK = 0.1  # the same where every step fails, as at the corner of a `max`, where the gradient is not 0
_MOST_REMEMBERED = 1e3  # times its length now, a column's earlier length still damps its constant


class Function(Protocol):
    """It may also have `couplings` as `Program` has and, for a long table, `blocks` of the Jacobian with their rows."""

    def values(self, constants: np.ndarray) -> np.ndarray: ...
    def jacobian(self, constants: np.ndarray, factors: Any = 1.0) -> Any: ...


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
    bar: float = math.inf,
) -> Solution:
    """The constants with the least loss near `start`. Each has a ridge of `shrinkage`, counted in mean rows.

    One whose bounds are equal is held. The fit gives up, unconverged, once its loss promises to stay above `bar`.
    """
    values = np.minimum(np.maximum(np.asarray(start, float), bounds[0]), bounds[1])
    with np.errstate(all="ignore"):
        predictions = function.values(values)
        if not np.isfinite(predictions).all():
            return Solution(values, math.inf, False)
        if not len(values):
            return Solution(values, observations.loss(predictions), True)
        for stage in _stages(predictions, observations.stacked):
            problem = LeastSquares(function, stage, len(values), bounds, shrinkage)
            point, converged = _descend(problem, problem.at(values), max_steps, tolerance, bar * len(predictions))
            values = point.values
    return Solution(values, observations.loss(point.predictions), converged)


def fit_directly(
    function: Function, start: np.ndarray, observations: Observations, bounds: tuple[Any, Any]
) -> Solution:
    """The same for a loss whose derivatives are not known, by the simplex method. It needs a good `start`."""
    from scipy.optimize import Bounds, minimize

    def loss(steps: np.ndarray) -> float:
        return observations.loss(function.values(start + units * steps))

    # A step of 1 in any constant moves the predictions about as far as they are from the targets.
    lengths = column_lengths(function.jacobian(start))
    units = np.linalg.norm(function.values(start) - observations.stacked.y) / np.where(lengths > 0, lengths, np.inf)
    units = np.where(units > 0, units, 1e-9)
    limits = Bounds(*((end - start) / units for end in bounds))
    steps = np.zeros(len(start))
    if not len(start):
        return Solution(start, loss(steps), True)
    for size in 1.0, -0.1, 0.01:  # a simplex may collapse early, so it is set up again
        simplex = steps + size * np.eye(len(start) + 1, len(start), -1)
        options = {"initial_simplex": simplex, "xatol": 1e-8, "fatol": np.inf, "adaptive": len(start) > 2}
        result = minimize(loss, steps, method="Nelder-Mead", bounds=limits, options=options)
        steps = result.x
    return Solution(np.clip(start + units * steps, *bounds), loss(steps), result.success)


def column_lengths(matrix: Any) -> np.ndarray:
    """Of a dense or a sparse matrix, whose squares may overflow."""
    peaks = abs(matrix).max(axis=0)
    peaks = peaks if isinstance(peaks, np.ndarray) else peaks.toarray().ravel()
    peaks[peaks < 1e-300] = 0.0
    return peaks * np.sqrt(((matrix * (1 / np.where(peaks > 0, peaks, 1.0))) ** 2).sum(axis=0))


class Point(NamedTuple):
    """`total` is the sum of the squares of the weighted and whitened `residuals`, and of the ridge."""

    values: np.ndarray
    predictions: np.ndarray
    residuals: np.ndarray
    total: float


class LeastSquares:
    """The sum of squares that stands for the loss of one target."""

    def __init__(
        self, function: Function, observations: Observations, count: int, bounds: tuple[Any, Any], shrinkage: Any
    ) -> None:
        self.function, self.observations = function, observations
        self.low, self.high = bounds
        self.is_bounded = bool(np.isfinite(bounds[0]).any() or np.isfinite(bounds[1]).any())
        self.ridge = np.sqrt(np.broadcast_to(shrinkage, count)) if np.any(shrinkage) else None

    def at(self, values: np.ndarray) -> Point:
        predictions = self.function.values(values)
        residuals = self.observations.noise.whiten(self.observations.residuals(predictions))
        total = float(residuals @ residuals)
        if self.ridge is not None:
            total += float(np.sum((self.ridge * values) ** 2))
        return Point(values, predictions, residuals, total if total < math.inf else math.inf)

    def linearised(self, point: Point) -> Linearised:
        observations = self.observations
        factors = observations.root_weights * observations.likelihood.residual_slopes(observations.y, point.predictions)
        if hasattr(self.function, "blocks"):
            blocks = self.function.blocks(point.values, factors)
        else:
            blocks = [(slice(None), observations.noise.whiten(self.function.jacobian(point.values, factors)))]
        parts = [_compressed(block, point.residuals[rows]) for rows, block in blocks]
        if self.ridge is not None:
            parts.append((_diagonal(self.ridge, like=parts[0][0]), -self.ridge * point.values))
        matrix, target = parts[0]
        if len(parts) > 1:
            matrix, target = _stacked([part[0] for part in parts]), np.concatenate([part[1] for part in parts])
        sizes = factors * point.predictions
        return Linearised(self, point.values, matrix, target, float(sizes @ sizes))


class Linearised:
    """Near `values`, the residuals are ``target - matrix @ step``, for a step in units of 1 over each `scales`."""

    def __init__(self, problem: LeastSquares, values: np.ndarray, matrix: Any, target: np.ndarray, size: float) -> None:
        self.problem, self.values, self.target = problem, values, target
        lengths = column_lengths(matrix)
        self.is_finite = bool(np.isfinite(lengths).all())
        self.scales = np.where(lengths > 0, lengths, np.inf)
        self.matrix = matrix * (1 / self.scales)
        if not isinstance(matrix, np.ndarray):
            self.matrix = self.matrix.tocsc()
        self._sizes = values * lengths
        # What rounding alone leaves of the total, though the formula be exact.
        self.rounding = _EPSILON**2 * (size + float(self._sizes @ self._sizes))

    def step(self, dampings: np.ndarray) -> tuple[np.ndarray, float, float]:
        """The step within the bounds, the fall in the total that it promises, and the curvature along it."""
        step = _solved(self.matrix, self.target, dampings)
        if self.problem.is_bounded:
            step = self._within_bounds(step, dampings)
        change = self.matrix @ step
        curvature = float(change @ change) / max(float(step @ step), 1e-300)
        return step, float(change @ (2 * self.target - change)), curvature

    def moved(self, step: np.ndarray) -> np.ndarray:
        """The values after a step. A factor of a power or an exponential moves as if their argument were centred.

        So ``A*exp(k*year)`` is fitted as ``B*exp(k*(year - 2017))`` would be, where the valley is straight.
        """
        values = self.values + step / self.scales
        for factor, exponents in getattr(self.problem.function, "couplings", ()):
            gram = self.matrix[:, factor].T @ self.matrix[:, exponents]
            shift = np.nan_to_num(gram @ step[exponents] / self._sizes[factor], posinf=0.0, neginf=0.0)
            values[factor] = (values[factor] + self.values[factor] * shift) * np.exp(-shift)
        if not self.problem.is_bounded:
            return values
        for end in self.problem.low, self.problem.high:  # a step onto a bound ends exactly there
            values = np.where(step == (end - self.values) * self.scales, end, values)
        return np.clip(values, self.problem.low, self.problem.high)

    def _within_bounds(self, goal: np.ndarray, dampings: np.ndarray) -> np.ndarray:
        """An active set: go towards the goal, hold the constants that reach a bound first, and aim again."""
        low = np.fmin((self.problem.low - self.values) * self.scales, 0.0)
        high = np.fmax((self.problem.high - self.values) * self.scales, 0.0)
        gradient = self.matrix.T @ self.target
        is_held = ((low == 0) & (gradient <= 0)) | ((high == 0) & (gradient >= 0))
        step = np.zeros(len(goal))
        while not is_held.all():
            if is_held.any():
                free, goal = np.flatnonzero(~is_held), np.where(is_held, step, 0.0)
                goal[free] = _solved(self.matrix[:, free], self.target - self.matrix @ goal, dampings[free])
            inside = goal.clip(low, high)
            beyond = np.flatnonzero((goal < low) | (goal > high))
            if not len(beyond):
                return goal
            shares = (inside - step)[beyond] / (goal - step)[beyond]
            share = np.sort(shares)[len(shares) // 8]  # of hundreds of levels, several at a time
            reached = beyond[~(shares > share)]
            step = (step + share * (goal - step)).clip(low, high)
            step[reached], is_held[reached] = inside[reached], True
        return step


def _descend(problem: LeastSquares, point: Point, max_steps: int, tolerance: float, bar: float) -> tuple[Point, bool]:
    if point.total == math.inf:
        return point, False
    near = problem.linearised(point)
    undamped = np.zeros(len(point.values))
    longest = np.zeros(len(point.values))
    damping, n_failures, is_stuck = 0.0, 0, False
    for count in range(max_steps):
        if not near.is_finite:
            break
        # A constant whose effect is fading would otherwise be sent ever further (Moré 1978).
        memory = np.minimum(np.maximum(longest / near.scales, 1.0), _MOST_REMEMBERED)
        step, promise, curvature = near.step(math.sqrt(damping) * memory)
        if promise <= tolerance * point.total + near.rounding:
            if not damping:
                return point, True
            is_stuck = n_failures > 0
            if is_stuck:
                break
            damping = 0.0
            continue
        if count and point.total - 2 * promise > bar and promise < 0.3 * point.total and damping < curvature:
            return point, False
        trial = problem.at(near.moved(step))
        gain = point.total - trial.total
        if not gain > 0:
            is_stuck = promise <= 2 * math.sqrt(near.rounding * point.total)  # the totals cannot show such a gain
            if is_stuck:
                break
            # A damping equal to the curvature along a step about halves it.
            n_failures += 1
            damping = max(2.0**n_failures * damping, curvature)
            continue
        if not damping and abs(gain - promise) <= tolerance * trial.total:  # the constants enter linearly
            return trial, True
        if gain < 0.25 * promise:
            damping = max(2 * damping, curvature)
        elif gain > 0.75 * promise:
            damping /= 6
        longest = np.where(near.scales < np.inf, near.scales * memory, longest)
        point, near, n_failures = trial, problem.linearised(trial), 0
    if not near.is_finite:
        return point, False
    left = max((_AT_KINK if is_stuck else _SETTLED) / len(point.residuals), tolerance)
    return point, near.step(undamped)[1] <= left * point.total + 1e4 * near.rounding


def _compressed(jacobian: Any, residuals: np.ndarray) -> tuple[Any, np.ndarray]:
    """A square matrix and a target with the same least squares, by QR. A sparse Jacobian is small as it is."""
    from scipy.linalg.lapack import dgeqrf

    n_rows, count = jacobian.shape
    if not isinstance(jacobian, np.ndarray) or n_rows <= count:
        return jacobian, residuals
    joined = np.empty((n_rows, count + 1), order="F")
    joined[:, :count], joined[:, count] = jacobian, residuals
    factor = dgeqrf(joined, lwork=32 * (count + 1), overwrite_a=True)[0][:count]
    places = np.arange(count)
    return np.where(places[:, None] <= places, factor[:, :count], 0.0), factor[:, count].copy()


def _solved(matrix: Any, target: np.ndarray, dampings: np.ndarray) -> np.ndarray:
    """Damped least squares. Constants that do one job share the step."""
    from scipy.linalg.lapack import dgelsy

    count = len(dampings)
    if not isinstance(matrix, np.ndarray):
        from scipy.sparse.linalg import spsolve

        normal = matrix.T @ matrix + _diagonal(dampings**2 + _LEAST_SINGULAR, like=matrix)
        return np.atleast_1d(spsolve(normal.tocsc(), matrix.T @ target))
    matrix, target = np.concatenate([matrix, np.diag(dampings)]), np.concatenate([target, np.zeros(count)])
    return dgelsy(matrix, target, np.zeros(count, np.int32), _LEAST_SINGULAR, 64 * (count + 1))[1][:count]


def _diagonal(entries: np.ndarray, like: Any) -> Any:
    if isinstance(like, np.ndarray):
        return np.diag(entries)
    from scipy import sparse

    return sparse.dia_array((entries[None], [0]), (len(entries), len(entries)))


def _stacked(matrices: list[Any]) -> Any:
    if isinstance(matrices[0], np.ndarray):
        return np.concatenate(matrices)
    from scipy import sparse

    return sparse.vstack(matrices, "csr")


@dataclass(frozen=True)
class _SmoothQuantile(Huber):
    level: float

    def losses(self, y: np.ndarray, predictions: np.ndarray) -> Any:
        return super().losses(y, predictions) * np.where(y > predictions, self.level, 1 - self.level)

    def curvatures(self, y: np.ndarray, predictions: np.ndarray) -> np.ndarray:
        return super().curvatures(y, predictions) * np.where(y > predictions, self.level, 1 - self.level)


def _stages(predictions: np.ndarray, observations: Observations) -> list[Observations]:
    """Smooth problems that lead to the one wanted. A user's loss has no derivatives, so squares stand in for it."""
    likelihood = observations.likelihood
    if isinstance(likelihood, Custom):
        return [observations.under(likelihood=Squared((1.0,) * observations.y[0].size)).stacked]
    if not isinstance(likelihood, Quantile):
        return [observations]
    typical = typical_deviation(observations.y - predictions, None)
    return [observations.under(likelihood=_SmoothQuantile(typical * share, likelihood.level)) for share in _SMOOTHINGS]
