"""Rows that a form is fitted to."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from pymoo_trees.formula.formula import Formula
from pymoo_trees.formula.inputs import Inputs
from pymoo_trees.formula.program import Program
from pymoo_trees.statistics import fitting
from pymoo_trees.statistics.domain import Domain
from pymoo_trees.statistics.fitting import Observations
from pymoo_trees.statistics.likelihood import Custom, Likelihood, Quantile

MANY_ROWS = 2**15  # a longer table is worked on in parts of this length
_N_PROBES = 512
_MOST_PASSES = 4
_DAMPINGS = (1e-12, 1e-7, 1e-4, 1e-2)  # of the curvature's diagonal, tried in turn
_SETTLED = 0.05  # in mean rows' losses: a step whose gain is foreseen this well has reached the bottom


class Fit(NamedTuple):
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
    def two_valued(self) -> set[int]:
        """The positions of the columns that hold at most two values."""
        is_end = (self.matrix == self.matrix.min(axis=0)) | (self.matrix == self.matrix.max(axis=0))
        return set(np.flatnonzero(is_end.all(axis=0)).tolist())

    @cached_property
    def probes(self) -> np.ndarray:
        """Points within the rows' ranges: each is a row in which some columns have moved part of the way to another."""
        random, count = np.random.default_rng(0), _N_PROBES
        start, goal = (self.matrix[random.integers(len(self), size=count)] for _ in range(2))
        shares = random.random(start.shape) * (random.random(start.shape) < 0.5)
        shares[:, [bool(column.categories) for column in self.inputs.schema]] = 0.0
        return np.asfortranarray(start + shares * (goal - start))

    @cached_property
    def far_probes(self) -> np.ndarray:
        """Some rows, the extreme ones among them, each moved twice as far from the mean. Signs are kept."""
        matrix, means = self.matrix, self.matrix.mean(axis=0)
        rows = matrix[np.r_[matrix.argmin(axis=0), matrix.argmax(axis=0), : min(len(self), _N_PROBES // 4)][:_N_PROBES]]
        far = Domain(matrix.min(axis=0), matrix.max(axis=0)).far(means)
        is_category = [bool(column.categories) for column in self.inputs.schema]
        return np.asfortranarray(np.where(is_category, rows, np.clip(2 * rows - means, far.low, far.high)))

    def take(self, rows: np.ndarray | slice) -> Sample:
        return Sample(self.inputs, np.asfortranarray(self.matrix[rows]), self.observations.take(rows))

    def under(self, likelihood: Likelihood) -> Sample:
        if likelihood is self.observations.likelihood:
            return self
        return replace(self, observations=replace(self.observations, likelihood=likelihood))

    def predictions(self, formula: Formula) -> np.ndarray:
        """With several targets, those of one follow those of the other."""
        if len(self) <= MANY_ROWS:
            return Program(formula, self.matrix).values(formula.parameters.values)
        parts = [part.predictions(formula).reshape(-1, len(part)) for part in self._parts()]
        return np.hstack(parts).ravel()

    def fit(self, formula: Formula, max_steps: int = 200, tolerance: float = 1e-14) -> Fit:
        """The form with the best constants near those that it has."""
        parameters = formula.parameters
        bounds, shrinkage = (parameters.each("low"), parameters.each("high")), parameters.each("shrinkage")
        is_smooth = not isinstance(self.observations.likelihood, Custom | Quantile)
        is_in_parts = len(self) > MANY_ROWS and is_smooth and np.isinf(bounds).all()
        if is_in_parts and ((fit := self._fit_in_parts(formula)).converged or max_steps <= _MOST_PASSES):
            return fit
        program = Program(formula, self.matrix)
        found = fitting.fit(program, parameters.values, self.observations, bounds, shrinkage, max_steps, tolerance)
        return Fit(formula.at(found.values), found.loss, found.converged)

    def _fit_in_parts(self, formula: Formula) -> Fit:
        """A few Levenberg-Marquardt steps that hold only a part of the rows at a time."""
        weights, shrinkage = self.observations.stacked.weights, formula.parameters.each("shrinkage")
        loss, mean = (
            self.observations.loss(self.predictions(formula)),
            1.0 if weights is None else float(weights.mean()),
        )
        for _ in range(_MOST_PASSES if len(formula.parameters.values) else 0):
            values = formula.parameters.values
            system = fitting.summed(
                fitting.normal_equations(Program(formula, part.matrix), values, part.observations, mean)
                for part in self._parts()
            )
            for damping in _DAMPINGS:
                step, promise = fitting.newton_step(*system, values, shrinkage, damping)
                found = self.observations.loss(self.predictions(trial := formula.at(values + step)))
                gain = self.observations.y.size * (loss - found) + shrinkage @ (values**2 - (values + step) ** 2)
                if gain > 0 or promise <= _SETTLED * loss:
                    break
            is_full = damping == _DAMPINGS[0]
            if not gain > 0:
                return Fit(formula, loss, is_full)
            if abs(gain - promise) <= _SETTLED * found:
                return Fit(trial, found, is_full)
            formula, loss = trial, found
        return Fit(formula, loss, not len(formula.parameters.values))

    def _parts(self) -> Iterator[Sample]:
        spans = (slice(start, start + MANY_ROWS) for start in range(0, len(self), MANY_ROWS))
        return (Sample(self.inputs, self.matrix[span], self.observations.take(span)) for span in spans)
