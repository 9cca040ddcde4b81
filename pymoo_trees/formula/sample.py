"""Rows that a form is fitted to."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from pymoo_trees.formula.formula import Formula
from pymoo_trees.formula.inputs import Inputs
from pymoo_trees.formula.program import MANY_ROWS, LongProgram, Program, columns_of
from pymoo_trees.formula.thresholds import scanned
from pymoo_trees.statistics import fitting
from pymoo_trees.statistics.correlation import Given
from pymoo_trees.statistics.domain import Domain
from pymoo_trees.statistics.likelihood import Likelihood
from pymoo_trees.statistics.noise import NOISE, Observations
from pymoo_trees.statistics.noise_choice import Design, choose_noise, row_codes
from pymoo_trees.statistics.pattern import has_pattern

_N_PROBES = 512
_MOST_SCANS = 4
_FEWEST_IN_SERIES = 4  # constants; with fewer, nothing but the law comes within eight digits of it
_ROUNDING = 1e-13  # of the target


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

    def merged(self) -> Sample:
        """With one row for each set of identical inputs, which holds their mean target and all their weight."""
        codes, observations = row_codes(self.matrix), self.observations
        firsts = np.unique(codes, return_index=True)[1]
        weights = np.bincount(codes, observations.unit_weights * observations.mean_weight)
        means = np.bincount(codes, observations.unit_weights * observations.mean_weight * observations.y) / weights
        noise = replace(observations.noise, weights=weights, correlation=None, is_known=False)
        return Sample(self.inputs, np.asfortranarray(self.matrix[firsts]), Observations(means, noise))

    def take(self, rows: np.ndarray | slice) -> Sample:
        return Sample(self.inputs, np.asfortranarray(self.matrix[rows]), self.observations.take(rows))

    def under(self, likelihood: Likelihood) -> Sample:
        if likelihood is self.observations.likelihood:
            return self
        return replace(self, observations=self.observations.under(likelihood=likelihood))

    def choose_noise(self, formula: Formula) -> Sample:
        """The same rows, under the noise that a fitted formula's residuals show. This is where the rows decide it."""

        def refit(likelihood: Likelihood) -> np.ndarray:
            some = self.take(np.random.default_rng(0).permutation(len(self))[: NOISE.most_rows])
            return self.predictions(some.under(likelihood).fit(formula, 10, 1e-5).formula)

        n_constants = len(formula.parameters.values) // len(formula.expression.roots)
        design = design_of(self.inputs, self.matrix)
        design = design._replace(used=columns_of(formula), n_constants=n_constants, is_given=formula.is_given)
        chosen = choose_noise(self.observations, self.predictions(formula), design, refit)
        return self if chosen is self.observations else replace(self, observations=chosen)

    def only_approximates(self, formula: Formula) -> bool:
        """Whether a formula that is all but exact leaves a pattern, as a long series does and rounding does not."""
        y = self.observations.y
        if y.ndim > 1 or len(formula.parameters.values) < _FEWEST_IN_SERIES:
            return False
        with np.errstate(all="ignore"):
            formula = self.fit(formula, 20).formula
            if not np.linalg.norm(y - self.predictions(formula)) > _ROUNDING * np.linalg.norm(y):
                return False
            misses = y - self.predictions(self.choose_noise(formula).fit(formula, 20).formula)
        return has_pattern(self.matrix[:, columns_of(formula) or [0]], misses)

    def predictions(self, formula: Formula) -> np.ndarray:
        """With several targets, those of one follow those of the other."""
        return self.program(formula).values(formula.parameters.values)

    def program(self, formula: Formula) -> Program | LongProgram:
        is_long = len(self) > MANY_ROWS and not isinstance(self.observations.noise.correlation, Given)
        return LongProgram(formula, self.matrix) if is_long else Program(formula, self.matrix)

    def fit(self, formula: Formula, max_steps: int = 200, tolerance: float = 1e-14) -> Fitted:
        """The formula with the best constants near those that it has. Its thresholds are scanned between descents."""
        fit = self.descend(formula, max_steps, tolerance)
        for _ in range(_MOST_SCANS):
            moved = scanned(fit.formula, self.matrix, partial(self._held, fit.formula))
            if moved is None:
                break
            fit = self.descend(moved, max_steps, tolerance)
        return fit

    def descend(self, formula: Formula, max_steps: int, tolerance: float, held: int | None = None) -> Fitted:
        """By the gradient alone, and without moving the value in the place `held`."""
        parameters = formula.parameters
        low, high = parameters.each("low"), parameters.each("high")
        if held is not None:
            low[held] = high[held] = parameters.values[held]
        settings = (low, high), parameters.each("shrinkage"), max_steps, tolerance
        found = fitting.fit(self.program(formula), parameters.values, self.observations, *settings)
        return Fitted(formula.at(found.values), found.loss, found.converged)

    def _held(self, formula: Formula, values: np.ndarray, _: int) -> tuple[float, np.ndarray]:
        return self.observations.loss(self.predictions(formula.at(values))), values


def design_of(inputs: Inputs, matrix: np.ndarray) -> Design:
    """As it is for a search, before any formula is known."""
    categories = [at for at, column in enumerate(inputs.schema) if column.categories]
    return Design(matrix, categories, range(matrix.shape[1]), 0, is_given=False)
