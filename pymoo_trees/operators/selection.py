"""Choosing parents."""

from typing import Any

import numpy as np
from pymoo.core.selection import Selection

from pymoo_trees.kernels.papers.selection import STATE, lexicase
from pymoo_trees.kernels.runtime.workspace import ROW_MULTIPLE
from pymoo_trees.operators.base import Generator
from pymoo_trees.operators.population import PerPopulation, eligible, values_of


class EpsilonLexicase(Selection):
    """Goes through the cases in random order, keeping who is within a median absolute deviation of the pool's best."""

    def __init__(self) -> None:
        super().__init__()
        self._cases = PerPopulation()

    def _do(
        self, problem: Any, pop: Any, n_select: int, n_parents: int, *, random_state: Generator, **kwargs: Any
    ) -> Any:
        members, errors, thresholds = self._cases.get(pop, lambda: self._by_case(problem, pop))
        chosen = np.empty(n_select * n_parents, np.int64)
        (n_cases, size) = errors.shape
        floats = np.zeros((3, size + ROW_MULTIPLE))
        scratch = np.arange(n_cases), np.empty(size, np.uint32), floats, thresholds
        lexicase(random_state.bit_generator.random_raw(1).view(STATE), errors, chosen, *scratch)
        return members[chosen].reshape(n_select, n_parents)

    def _by_case(self, problem: Any, pop: Any) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        members = eligible(problem, pop)
        errors = values_of(pop[members], "cases", self).T.astype(np.float32, order="C")
        return members, errors, np.full(len(errors), np.nan)


class UniformSelection(Selection):
    """Draws parents uniformly, with replacement, so that all pressure comes from survival."""

    def _do(
        self, problem: Any, pop: Any, n_select: int, n_parents: int, *, random_state: Generator, **kwargs: Any
    ) -> Any:
        return random_state.integers(len(pop), size=(n_select, n_parents))
