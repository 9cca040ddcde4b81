"""Orthogonal distance regression (Boggs, Byrd and Schnabel 1987), as a function for the ordinary fitter."""

from __future__ import annotations

from typing import Any

import numpy as np

from pymoo_trees.formula.formula import Formula
from pymoo_trees.formula.program import Program, couplings
from pymoo_trees.formula.sample import Sample

_STEP = 1e-4  # of an input's sigma, for its derivative
_SETTLED = 1e-7  # of the same
_MOST_ROUNDS = 50


class OrthogonalDistances:
    """Each row's inputs move to the nearest point of the curve, with each distance counted in its own sigma.

    The `values` miss the targets by that distance, times the target's sigma. `x_sigma` is by a column's position.
    """

    def __init__(self, formula: Formula, sample: Sample, x_sigma: dict[int, np.ndarray]) -> None:
        assert sample.observations.weights is not None
        self.formula, self.matrix, self.y = formula, sample.matrix, sample.observations.y
        self.sigma = sample.observations.weights**-0.5
        self.columns, self.x_sigma = list(x_sigma), np.array(list(x_sigma.values()))
        self.couplings = couplings(formula)
        self._last = b"none"

    def values(self, constants: np.ndarray) -> np.ndarray:
        self._project(constants)
        return self.y - self.sigma * self._distances

    def jacobian(self, constants: np.ndarray, factors: Any = 1.0) -> Any:
        self._project(constants)
        return self._program(self._moves).jacobian(constants, factors / np.sqrt(1 + np.sum(self._slopes**2, axis=0)))

    def _project(self, constants: np.ndarray) -> None:
        """Gauss-Newton steps in every row at once, each halved while it leads further from the curve."""
        if constants.tobytes() == self._last:
            return
        self._last = constants.tobytes()
        moves, lengths = np.zeros(self.x_sigma.shape), np.ones(len(self.y))
        misses = self._misses(constants, moves)
        for _ in range(_MOST_ROUNDS):
            slopes = self._slopes_at(constants, moves)
            along = (misses + np.sum(slopes * moves, axis=0)) / (1 + np.sum(slopes**2, axis=0))
            steps = lengths * (slopes * along - moves)
            if not (abs(steps) > _SETTLED).any():
                break
            trials = self._misses(constants, moves + steps)
            is_nearer = trials**2 + np.sum((moves + steps) ** 2, axis=0) < misses**2 + np.sum(moves**2, axis=0)
            moves, misses = moves + np.where(is_nearer, steps, 0.0), np.where(is_nearer, trials, misses)
            lengths = np.where(is_nearer, np.minimum(2 * lengths, 1.0), lengths / 4)
        self._moves, self._slopes = moves, slopes
        self._distances = np.copysign(np.sqrt(misses**2 + np.sum(moves**2, axis=0)), along)

    def _slopes_at(self, constants: np.ndarray, moves: np.ndarray) -> np.ndarray:
        steps = _STEP * np.eye(len(moves))[:, :, None]
        falls = [self._misses(constants, moves - step) - self._misses(constants, moves + step) for step in steps]
        return np.nan_to_num(np.array(falls) / (2 * _STEP), posinf=0.0, neginf=0.0)

    def _misses(self, constants: np.ndarray, moves: np.ndarray) -> np.ndarray:
        return (self.y - self._program(moves).values(constants)) / self.sigma

    def _program(self, moves: np.ndarray) -> Program:
        matrix = self.matrix.copy(order="F")
        matrix[:, self.columns] += (moves * self.x_sigma).T
        return Program(self.formula, matrix)
