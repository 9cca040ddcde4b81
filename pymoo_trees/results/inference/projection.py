"""Variable projection: the constants that enter linearly are solved for, so that only the others need a start."""

from __future__ import annotations

import math
from collections.abc import Iterable
from typing import Any

import numpy as np

from pymoo_trees.formula.formula import Formula
from pymoo_trees.formula.program import Program
from pymoo_trees.formula.sample import Sample
from pymoo_trees.statistics import fitting
from pymoo_trees.statistics.likelihood import Squared
from pymoo_trees.statistics.noise import Noise, Observations


def linear_constants(formula: Formula, among: Iterable[int]) -> list[int]:
    """Constants in which, taken together, the form is linear."""
    found: list[int] = []
    for constant in among:
        linear = {*found, constant}
        degrees: dict[int, int] = {}
        for at in formula.expression.order:
            kind, children, value = formula.expression.nodes[at]
            below = [degrees[child] for child in children]
            if kind == "parameter":
                degrees[at] = int(value in linear)
            elif kind == "where":
                degrees[at] = max(2 * below[0], *below[1:])
            else:
                degrees[at] = max(below) if kind == "add" else sum(below) if kind == "mul" else 2 * any(below)
        if max(degrees[root] for root in formula.expression.roots) <= 1:
            found.append(constant)
    return found


class Projection:
    """A form as a function of its `free` constants, with the `linear` ones at their best and the rest as they are.

    A free or linear constant has one value for all its levels. The loss is a weighted sum of squares that is near the
    sample's own. `constants` holds all the form's values at the last point asked for.
    """

    def __init__(self, formula: Formula, sample: Sample, free: list[int], linear: list[int]) -> None:
        self.formula, self.free, self.linear = formula, free, linear
        self.program, self.constants = Program(formula, sample.matrix), formula.parameters.values.copy()
        spans, low, high = formula.parameters.spans, formula.parameters.each("low"), formula.parameters.each("high")
        self.bounds, self._linear_bounds = (
            (np.array([low[spans[at]].min() for at in some]), np.array([high[spans[at]].max() for at in some]))
            for some in (free, linear)
        )
        self.y, weights = sample.observations.stacked.y, sample.observations.stacked.unit_weights
        weights = weights / sample.observations.likelihood.variances(sample.observations.rough_means)
        self._observations = Observations(self.y, Noise(Squared(), weights))
        self._root_weights = self._observations.root_weights
        self._last = b"none"
        self.total = float(np.sum((self._root_weights * self.y) ** 2))

    def loss(self, point: np.ndarray) -> float:
        misses = self._root_weights * (self.values(point) - self.y)
        loss = float(misses @ misses)
        return math.inf if math.isnan(loss) else loss

    def improved(self, point: np.ndarray, max_steps: int) -> np.ndarray:
        return fitting.fit(self, point, self._observations, self.bounds, 0.0, max_steps, 1e-9).values

    def at(self, point: np.ndarray) -> Formula:
        self.values(point)
        return self.formula.at(self.constants.copy())

    def values(self, constants: np.ndarray) -> np.ndarray:
        if constants.tobytes() != self._last:
            self._last = constants.tobytes()
            self._set(self.free, constants)
            self._set(self.linear, np.zeros(len(self.linear)))
            self._values = self.program.values(self.constants)
            if self.linear:
                self._basis = self.program.partials(self.constants)[:, self.linear]
                best = self._solved((self.y - self._values)[:, None])[:, 0].clip(*self._linear_bounds)
                self._set(self.linear, best)
                self._values = self._values + self._basis @ best
        return self._values

    def jacobian(self, constants: np.ndarray, factors: Any = 1.0) -> np.ndarray:
        """Kaufman's: the part of each derivative that the linear constants cannot make up for."""
        self.values(constants)
        partials = self.program.partials(self.constants)[:, self.free]
        if self.linear:
            partials = partials - self._basis @ self._solved(partials)
        return np.nan_to_num(partials * np.reshape(factors, (-1, 1)), posinf=0.0, neginf=0.0)

    def _set(self, some: list[int], values: np.ndarray) -> None:
        for at, value in zip(some, values.tolist(), strict=True):
            self.constants[self.formula.parameters.spans[at]] = value

    def _solved(self, targets: np.ndarray) -> np.ndarray:
        design, targets = self._basis * self._root_weights[:, None], targets * self._root_weights[:, None]
        scales = abs(design).max(axis=0)
        if not math.isfinite(scales.sum() + targets.sum()):
            return np.ones((len(scales), targets.shape[1]))
        scales[scales < 1e-200] = np.inf
        return np.linalg.lstsq(design / scales, targets, rcond=1e-12)[0] / scales[:, None]
