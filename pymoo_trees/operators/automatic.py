"""The crossover and the mutation that suit whichever problem they meet."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from pymoo.core.variable import get

from pymoo_trees.operators.base import Generator, GenomeCrossover, GenomeMutation, engine_of, has_constants, is_tunable
from pymoo_trees.operators.crossover import MacroCrossover, SubtreeCrossover, TermCrossover
from pymoo_trees.operators.mutation import (
    ConstantMutation,
    GateMutation,
    NeuronMutation,
    ScreenedMutation,
    SubtreeMutation,
)
from pymoo_trees.operators.population import column
from pymoo_trees.trees.genome import Genome
from pymoo_trees.trees.modular import ModularTrees


def crossover_share(problem: Any) -> float:
    return problem._settings.crossover_share if is_tunable(problem) else 0.5


class TreeCrossover(GenomeCrossover):
    """Where constants are tuned: `TermCrossover`, or `MacroCrossover` for neural trees. Else `SubtreeCrossover`.

    With `prob` None, a fifth of the pairs are crossed where constants are tuned, and half of them elsewhere.
    """

    def __init__(self, prob: float | None = None) -> None:
        super().__init__(1.0 if prob is None else prob)
        self._has_own_share = prob is None

    def _share(self, problem: Any) -> Any:
        engine_of(problem, self)
        return get(self.prob) * (crossover_share(problem) if self._has_own_share else 1)

    def _cross(self, problem: Any, pairs: Sequence[Genome], random_state: Generator) -> list[Genome]:
        tuned = TermCrossover if isinstance(problem.space, ModularTrees) else MacroCrossover
        return (tuned if is_tunable(problem) else SubtreeCrossover)()._cross(problem, pairs, random_state)


class TreeMutation(GenomeMutation):
    """`ScreenedMutation` where constants are tuned. Elsewhere, one of the blind mutations that the space allows."""

    def _mutate(self, problem: Any, genomes: Sequence[Genome], random_state: Generator, algorithm: Any) -> list[Genome]:
        engine = engine_of(problem, self)
        choices: list[GenomeMutation] = []
        if is_tunable(problem):
            return ScreenedMutation()._mutate(problem, genomes, random_state, algorithm)
        if isinstance(problem.space, ModularTrees):
            choices.append(SubtreeMutation(max(0.1, 1 / engine.n_trees)))
            choices += [GateMutation()] if problem.space.gates and engine.table is not None else []
        else:
            choices.append(NeuronMutation())
        choices += [ConstantMutation()] if has_constants(problem) else []
        mutants, picks = column(genomes), random_state.integers(len(choices), size=len(genomes))
        for pick in np.unique(picks):
            mutants[picks == pick] = choices[pick]._do(problem, mutants[picks == pick], random_state=random_state)
        return mutants[:, 0].tolist()
