"""Rows that a form is fitted to."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from pymoo_trees.formula.formula import Formula
from pymoo_trees.formula.inputs import Inputs
from pymoo_trees.formula.program import MANY_ROWS, LongProgram, Program
from pymoo_trees.statistics import fitting
from pymoo_trees.statistics.domain import Domain
from pymoo_trees.statistics.likelihood import Likelihood
from pymoo_trees.statistics.noise import Observations

_N_PROBES = 512


class Fitted(NamedTuple):
    formula: Formula
    loss: float
    converged: bool


@dataclass(frozen=True, eq=False)
class Sample:
    """`matrix` is from `Inputs.compact`."""

    inputs: Inputs
    matrix: np.ndarray
    observations: Observations

    def __len__(self) -> int:
        return len(self.matrix)

    @cached_property
    def probes(self) -> np.ndarray:
        """Points near the rows, at which a formula should stay calm. Categories stay as in a row.

        In some, part of a row's columns have moved towards another row's. The others are rows, the extreme ones among
        them, moved twice as far from the mean with their signs kept.
        """
        matrix, means, random = self.matrix, self.matrix.mean(axis=0), np.random.default_rng(0)
        start, goal = matrix[random.integers(len(self), size=(2, _N_PROBES))]
        between = start + random.random(start.shape) * (random.random(start.shape) < 0.5) * (goal - start)
        extremes = np.r_[matrix.argmin(axis=0), matrix.argmax(axis=0), : min(len(self), _N_PROBES // 4)]
        rows = matrix[extremes[:_N_PROBES]]
        far = Domain(matrix.min(axis=0), matrix.max(axis=0)).far(means)
        moved = np.vstack([between, np.clip(2 * rows - means, far.low, far.high)])
        is_category = [bool(column.categories) for column in self.inputs.schema]
        return np.asfortranarray(np.where(is_category, np.vstack([start, rows]), moved))

    def take(self, rows: np.ndarray | slice) -> Sample:
        return Sample(self.inputs, np.asfortranarray(self.matrix[rows]), self.observations.take(rows))

    def under(self, likelihood: Likelihood) -> Sample:
        if likelihood is self.observations.likelihood:
            return self
        return replace(self, observations=self.observations.under(likelihood=likelihood))

    def predictions(self, formula: Formula) -> np.ndarray:
        """With several targets, those of one follow those of the other."""
        return self.program(formula).values(formula.parameters.values)

    def program(self, formula: Formula) -> Program | LongProgram:
        is_long = len(self) > MANY_ROWS and self.observations.noise.correlation is None
        return LongProgram(formula, self.matrix) if is_long else Program(formula, self.matrix)

    def fit(self, formula: Formula, max_steps: int = 200, tolerance: float = 1e-14) -> Fitted:
        """The formula with the best constants near those that it has."""
        parameters = formula.parameters
        bounds = parameters.each("low"), parameters.each("high")
        settings = bounds, parameters.each("shrinkage"), max_steps, tolerance
        found = fitting.fit(self.program(formula), parameters.values, self.observations, *settings)
        return Fitted(formula.at(found.values), found.loss, found.converged)
