"""MMTGP's macro parent repair."""

from typing import Any

import numpy as np
from pymoo.core.selection import Selection

from pymoo_trees.kernels.genomes.variation import take_trees
from pymoo_trees.operators.base import Generator, engine_of
from pymoo_trees.operators.population import PerPopulation, genomes_of, population_of, values_of
from pymoo_trees.operators.selection import EpsilonLexicase

LEAST_IMPORTANCE = 0.01


class MacroParentRepair(Selection):
    """Picks each parent and a donor with `selection`, and gives the parent the donor's trees in place of poor ones.

    A `redundant` tree repeats an earlier tree's output. An `irrelevant` one has under 1% of the importance, and is
    replaced if the donor's has more. The parents are new individuals, which are not evaluated.
    """

    def __init__(self, selection: Selection | None = None, redundant: bool = True, irrelevant: bool = True) -> None:
        super().__init__()
        self.selection = EpsilonLexicase() if selection is None else selection
        self.redundant = redundant
        self.irrelevant = irrelevant
        self._trees = PerPopulation()

    def _do(
        self, problem: Any, pop: Any, n_select: int, n_parents: int, *, random_state: Generator, **kwargs: Any
    ) -> Any:
        pairs, taken = self.plan(problem, pop, n_select * n_parents, random_state=random_state, **kwargs)
        repaired = engine_of(problem, self).run(take_trees, genomes_of(pop[pairs]), len(pairs), taken, shared=False)
        return population_of(repaired).reshape(n_select, n_parents)

    def plan(self, problem: Any, pop: Any, count: int, **kwargs: Any) -> tuple[np.ndarray, np.ndarray]:
        """The places of each parent and its donor, and the trees that it takes."""
        importances, is_redundant = self._trees.get(pop, lambda: judge_trees(pop, self))
        pairs = self.selection.do(problem, pop, count, 2, to_pop=False, **kwargs)
        own = importances[pairs[:, 0]]
        donated = importances[pairs[:, 1]]
        taken = is_redundant[pairs[:, 0]] & bool(self.redundant)
        taken |= (own < LEAST_IMPORTANCE) & (donated > own) & bool(self.irrelevant)
        return pairs, taken


def judge_trees(pop: Any, reader: object) -> tuple[np.ndarray, np.ndarray]:
    """For each individual's trees: their importance, and whether an earlier tree has the same output."""
    signatures = values_of(pop, "signatures", reader)
    is_redundant = np.zeros(signatures.shape, bool)
    for gap in range(1, signatures.shape[1]):
        is_redundant[:, gap:] |= signatures[:, gap:] == signatures[:, :-gap]
    return values_of(pop, "importances", reader), is_redundant
