"""Limits by profile likelihood, for constants in which a fit is far from linear (Bates and Watts 1988, chapter 6).

A constant is held ever further from its best value, the others are fitted again, and its limit is where the loss has
risen by as much as it would at the ordinary limit of a linear fit.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from pymoo_trees.statistics import fitting
from pymoo_trees.statistics.fitting import Function, LeastSquares
from pymoo_trees.statistics.noise import Observations

NEARLY_LINEAR = 0.1  # a limit that would move by less than this share of its distance stays symmetric
_PRECISION = 2e-4  # of a limit's distance
_MOST_TRIALS = 25  # on one side of a constant
_FURTHEST = 1e4  # times the ordinary distance; a profile that is still low there has no limit
_FURTHEST_LOGARITHM = 50.0  # the same for a constant that is open, in factors of e
_IN_LOGARITHMS = 0.5  # a factor of an exponential is followed by its logarithm, once its reach is this share of it


@dataclass
class Profile:
    """Column j of `moves` leads to constant j's ordinary upper limit, where a linear fit's total would gain `rises[j]`.

    For a constant that `is_open`, since its best value has run off towards infinity, it leads along that valley.
    """

    function: Function
    values: np.ndarray
    observations: Observations
    bounds: tuple[np.ndarray, np.ndarray]
    shrinkage: Any
    moves: np.ndarray
    rises: np.ndarray
    is_open: np.ndarray

    def __post_init__(self) -> None:
        self._squares = LeastSquares(self.function, self.observations, len(self.values), self.bounds, self.shrinkage)
        self._least = self._squares.at(self.values).total
        is_factor = np.zeros(len(self.values), bool)
        for factor, _ in getattr(self.function, "couplings", ()):
            is_factor[factor] = True
        is_wide = self.moves.diagonal() > _IN_LOGARITHMS * abs(self.values)
        self._in_logs = ((is_factor & is_wide) | self.is_open) & (self.values != 0)

    def limits(self, at: int) -> tuple[float, float] | None:
        """None if the ordinary limits will do."""
        sides = -1, 1
        if self.is_open[at]:  # it can only have a limit on the side of 0
            side = -1 if self.values[at] > 0 else 1
            limit = self._limit(at, side, *self._held(at, side, self._moved(self.values, side * self.moves[:, at])))
            return None if limit == self.bounds[side > 0][at] else (limit, np.inf) if side < 0 else (-np.inf, limit)
        if not self._in_logs[at]:
            ends = (self._moved(self.values, side * self.moves[:, at]) for side in sides)
            if all(abs(self._height(at, end) - 1) < NEARLY_LINEAR / 2 for end in ends):
                return None
        firsts = [self._held(at, side, self._moved(self.values, side * self.moves[:, at])) for side in sides]
        if not self._in_logs[at] and all(abs(height - 1) < NEARLY_LINEAR for height, _ in firsts):
            return None
        low, high = (self._limit(at, side, *first) for side, first in zip(sides, firsts, strict=True))
        return low, high

    def _limit(self, at: int, side: int, height: float, values: np.ndarray) -> float:
        """Distances are in units of the ordinary limit's. The height is 1 at the limit."""
        distance, bound = 1.0, self.bounds[side > 0][at]
        inner = before = (0.0, 0.0, self.values)
        outer = None
        for _ in range(_MOST_TRIALS):
            if abs(height - 1) < _PRECISION:
                return values[at]
            if height < 1 and values[at] == bound:
                return bound
            if height < 1:
                before, inner = inner, (distance, height, values)
            else:
                outer = (distance, height, values)
            if outer is not None and outer[0] - inner[0] < _PRECISION * outer[0]:  # the profile jumps here
                break
            if outer is None and distance > (_FURTHEST_LOGARITHM if self.is_open[at] else _FURTHEST):
                break
            distance = _next_distance(before[:2], inner[:2], outer and outer[:2], distance, height)
            heading = (
                self._difference(before[2], inner[2]) / (inner[0] - before[0]) if inner[0] else side * self.moves[:, at]
            )
            height, values = self._held(
                at, side * distance, self._moved(inner[2], (distance - inner[0]) * heading), inner[2]
            )
        if outer is not None:
            return values[at]
        # A factor that may vanish may as well change its sign.
        is_vanishing = self._in_logs[at] and not self.is_open[at] and side * self.values[at] < 0
        return self.values[at] + side * max(self.moves[at, at], abs(self.values[at])) if is_vanishing else bound

    def _held(self, at: int, distance: float, *starts: np.ndarray) -> tuple[float, np.ndarray]:
        """The height of the profile there, and the constants that give it."""
        low, high = self.bounds[0].copy(), self.bounds[1].copy()
        low[at] = high[at] = self._moved(self.values, distance * self.moves[:, at])[at]
        held = (each.clip(low, high) for each in (*starts, self.values))
        start = min(held, key=lambda each: self._squares.at(each).total)
        tolerance = min(_PRECISION * self.rises[at] / self._least, _PRECISION)
        values = fitting.fit(self.function, start, self.observations, (low, high), self.shrinkage, 30, tolerance).values
        return self._height(at, values), values

    def _height(self, at: int, values: np.ndarray) -> float:
        return math.sqrt(max(self._squares.at(values).total - self._least, 0.0) / self.rises[at])

    def _moved(self, values: np.ndarray, move: np.ndarray) -> np.ndarray:
        moved = np.where(self._in_logs, values * np.exp(move / self.values), values + move)
        return moved.clip(*self.bounds)

    def _difference(self, start: np.ndarray, end: np.ndarray) -> np.ndarray:
        return np.nan_to_num(np.where(self._in_logs, self.values * np.log(end / start), end - start))


def _next_distance(
    before: tuple[float, float],
    inner: tuple[float, float],
    outer: tuple[float, float] | None,
    last: float,
    height: float,
) -> float:
    """By a secant: outwards through the two last points within the limit, or between the points around it."""
    slope = (inner[1] - before[1]) / (inner[0] - before[0]) if inner[0] else 0.0
    outwards = inner[0] + (1 - inner[1]) / slope if slope > 0 else math.inf
    if outer is None:
        return min(inner[0] + 1.1 * (outwards - inner[0]), 4 * last)
    if height < 1 and outwards < outer[0]:
        return outwards
    share = (1 - inner[1]) / (outer[1] - inner[1])
    return inner[0] + (max(share, 0.3) if outer[1] > 2 else share) * (outer[0] - inner[0])
