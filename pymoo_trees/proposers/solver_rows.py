"""The rows and columns that the solvers read, and the scales on which their noise may be even."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
from scipy.linalg.lapack import dtrtri

from pymoo_trees.proposers.terms import Factor, Group, Monomial, Sum

TINY = 1e-300
ABSOLUTE = math.inf
_ROUNDING = 1e-11  # a relative miss that counts as none


class Meter:
    """Counts work, so that no result depends on the clock. A unit is a product and its derivatives on a few rows."""

    def __init__(self) -> None:
        self.spent = 0.0

    def spend(self, work: float) -> None:
        self.spent += work


class Rows:
    """`columns` has a row for each column. `roots` are the square roots of the weights.

    Noise is taken to be in proportion to ``hypot(y, knee)``, for one of the `knees`: it is relative where the target
    is far above the knee, and absolute where it is far below.
    """

    def __init__(self, columns: np.ndarray, y: np.ndarray, roots: np.ndarray, knees: tuple[float, ...]) -> None:
        self.columns, self.y, self.roots, self.knees = np.ascontiguousarray(columns), y, roots, knees
        self.logs = logarithm(self.columns)
        self.signed = frozenset(np.flatnonzero((self.columns < 0).any(axis=1)).tolist())
        self.nonzero = np.flatnonzero(self.columns.all(axis=1)).tolist()
        self.targets = {knee: self.evened(y, knee) for knee in knees}
        self._floors = {knee: _ROUNDING**2 * np.mean((y * self.slopes(y, knee)) ** 2) + TINY for knee in knees}
        self._stretches = {knee: -float(np.log(self.slopes(y, knee)).sum()) for knee in knees}
        self.meter = Meter()
        self.surcharge: Callable[[Sum], float] = lambda terms: 0.0  # what the columns' units add to a formula's cost
        self.discounts: dict[str, float] = {}  # by shape, the share of its cost that a familiar curve pays
        self._known: dict[Factor, np.ndarray] = {}

    def __len__(self) -> int:
        return len(self.y)

    @property
    def width(self) -> int:
        return len(self.columns)

    @cached_property
    def ones(self) -> np.ndarray:
        return np.ones(len(self))

    @cached_property
    def column_facts(self) -> list[tuple[int, float]]:
        """Each column's sign, and its median logarithm."""
        return list(zip(map(sign_of, self.columns), np.median(self.logs, axis=1).tolist(), strict=True))

    def head(self, n_rows: int) -> Rows:
        if len(self) <= n_rows:
            return self
        head = Rows(self.columns[:, :n_rows], self.y[:n_rows], self.roots[:n_rows], self.knees)
        head.meter, head.surcharge, head.discounts = self.meter, self.surcharge, self.discounts
        return head

    def evened(self, values: np.ndarray, knee: float) -> np.ndarray:
        """Values on the scale on which the noise is the same in every row."""
        return self.roots * (values if knee == ABSOLUTE else np.arcsinh(values / knee))

    def slopes(self, values: np.ndarray, knee: float) -> np.ndarray:
        """The derivative of `evened`."""
        return self.roots if knee == ABSOLUTE else self.roots / np.hypot(values, knee)

    def variance(self, residuals: np.ndarray, knee: float) -> float:
        variance = float(residuals @ residuals / len(self) + self._floors[knee])
        return variance if variance < math.inf else math.inf

    def misfit(self, predictions: np.ndarray, knee: float) -> float:
        """The negative log-likelihood, up to a constant that all knees share."""
        variance = self.variance(self.targets[knee] - self.evened(predictions, knee), knee)
        return 0.5 * len(self) * math.log(variance) + self._stretches[knee] + self._cost_of(knee)

    def is_exact(self, predictions: np.ndarray) -> bool:
        """A few rows may miss by more, since a law's own arithmetic loses digits where its terms cancel."""
        misses, sizes = abs(predictions - self.y), abs(self.y)
        return bool(np.mean(misses <= 10 * _ROUNDING * sizes) > 0.9 and (misses <= 1e-6 * sizes.max()).all())

    def factor(self, factor: Factor) -> np.ndarray:
        if (values := self._known.get(factor)) is None:
            values = signed_power(self.base(factor.base), factor.power, factor.is_odd)
            if len(self._known) < 5000:
                self._known[factor] = values
        return values

    def base(self, base: int | Group) -> np.ndarray:
        if not isinstance(base, Group):
            return self.columns[base]
        return self.total(base.terms) if base.function == "sum" else getattr(np, base.function)(self.total(base.terms))

    def product(self, factors: Monomial) -> np.ndarray:
        values = self.ones
        for factor in factors:
            values = values * self.factor(factor)
        return values

    def total(self, terms: Sum) -> np.ndarray:
        return sum((term.coefficient * self.product(term.factors) for term in terms), np.zeros(len(self)))

    def _cost_of(self, knee: float) -> float:
        """Absolute noise is presumed, and a knee among the rows is one more number to fit."""
        return 0.0 if knee == self.knees[-1] else 2.0 if knee == self.knees[0] else 4.0


def logarithm(values: np.ndarray) -> np.ndarray:
    return np.log(abs(values) + TINY)


def regress(vectors: np.ndarray, target: np.ndarray) -> np.ndarray:
    """The coefficients of least squares, however unlike the vectors' sizes are."""
    vectors = np.where(np.isfinite(vectors), vectors, 0.0)
    sizes = abs(vectors).max(axis=1) + TINY
    return np.linalg.lstsq(vectors.T / sizes, np.where(np.isfinite(target), target, 0.0), rcond=1e-13)[0] / sizes


def sign_of(values: np.ndarray) -> int:
    """0 if the values have both signs."""
    return 1 if values.min() >= 0 else -1 if values.max() <= 0 else 0


def signed_power(base: np.ndarray, power: float, is_odd: bool) -> Any:
    if power == 1 and is_odd:
        return base
    size = abs(base) ** power
    return np.copysign(size, base) if is_odd else size


def knees_for(y: np.ndarray) -> tuple[float, ...]:
    """From relative noise to absolute. Knees in between are told apart only on many rows."""
    sizes = abs(y[y != 0])
    if not len(sizes):
        return (ABSOLUTE,)
    between = np.quantile(sizes, [0.02, 0.15, 0.5]).tolist() if len(y) >= 100 else []
    return tuple(dict.fromkeys([max(0.1 * float(sizes.min()), 1e-100 * float(sizes.max()), TINY), *between, ABSOLUTE]))


def telling_columns(columns: np.ndarray, y: np.ndarray, most: int) -> list[int]:
    """The positions of the columns that say most of the target's rank, or of its size's, each given those before it."""
    if len(columns) <= most:
        return list(range(len(columns)))
    level = _ranks(columns)
    curves = np.stack([level, level**2, level**3, _ranks(abs(columns))], axis=1)
    curves -= curves.mean(axis=2, keepdims=True)
    left = _ranks(np.array([y, abs(y)]))
    chosen: list[int] = []
    for _ in range(most):
        gains = ((curves @ left.T) ** 2 / ((curves**2).sum(axis=2, keepdims=True) + 1e-9)).max(axis=1).sum(axis=1)
        gains[chosen] = -1
        chosen.append(int(gains.argmax()))
        axes = np.linalg.qr(curves[chosen[-1], :2].T)[0]
        left, curves = left - left @ axes @ axes.T, curves - curves @ axes @ axes.T
    return sorted(chosen)


def roughness(rows: Rows) -> float:
    """The share of the variance of the target's rank that a smoother misses in rows that it leaves out.

    It is a Gaussian process on the columns' ranks. A second pass stretches the columns along which the first was steep.
    The median miss counts, scaled as for normal noise, so that a pole or a kink does not.
    """
    ranks, target, least = _ranks(rows.columns).T, _ranks(rows.y[None])[0], 1.0
    stretches = np.ones(rows.width)
    for _ in range(2):
        points = ranks * stretches * math.sqrt(6 / (stretches @ stretches))
        squares = (points * points).sum(axis=1)
        kernel = np.exp(points @ points.T - (squares[:, None] + squares) / 2)
        root = dtrtri(np.linalg.cholesky(kernel + 1e-3 * np.eye(len(rows))), lower=1)[0]
        weights = root @ target @ root
        least = min(least, float(np.median((weights / (root * root).sum(axis=0)) ** 2) / (0.455 * target.var())))
        slopes = kernel @ (weights[:, None] * points) - (kernel @ weights)[:, None] * points
        stretches = stretches * np.sqrt((slopes * slopes).mean(axis=0)) + 1e-100
    return least


def _ranks(values: np.ndarray) -> np.ndarray:
    """Along each row, between -1/2 and 1/2. Equal values share a rank."""
    ordered = np.sort(values, axis=1)
    ranks = [np.searchsorted(o, v) + np.searchsorted(o, v, "right") for o, v in zip(ordered, values, strict=True)]
    return np.array(ranks) / (2 * values.shape[1]) - 0.5
