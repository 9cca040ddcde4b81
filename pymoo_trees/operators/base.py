"""pymoo's crossover and mutation contracts, on lists of genomes. Only those drawn to change are worked on."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from pymoo.core.crossover import Crossover
from pymoo.core.mutation import Mutation
from pymoo.core.variable import get
from pymoo.util import default_random_state

from pymoo_trees.errors import InputError, check_share
from pymoo_trees.kernels.runtime.engine import Engine
from pymoo_trees.operators.population import column, genomes_of, population_of, set_genomes
from pymoo_trees.problems.base import TreeProblem
from pymoo_trees.trees.genome import Genome
from pymoo_trees.trees.modular import ModularTrees

Generator = np.random.Generator


def engine_of(problem: Any, operator: object, space: type | None = None, fitted: bool = False) -> Engine:
    """The problem's engine, if the operator can work on it."""
    name = type(operator).__name__
    if not isinstance(problem, TreeProblem):
        raise InputError(f"{name} needs a TreeProblem, not a {type(problem).__name__}.")
    if space is not None and not isinstance(problem.space, space):
        raise InputError(f"{name} works on {space.__name__}, but this problem has {type(problem.space).__name__}.")
    if fitted and not is_tunable(problem):
        raise InputError(f"{name} needs a problem with a table, and a space whose constants or weights are fitted.")
    return problem.tree_engine


def has_constants(problem: Any) -> bool:
    return problem.space.fit_constants if isinstance(problem.space, ModularTrees) else problem.space.fit_weights


def is_tunable(problem: Any) -> bool:
    return problem.tree_engine.table is not None and has_constants(problem)


class GenomeCrossover(Crossover):
    def __init__(self, prob: float) -> None:
        check_share("prob", prob)
        super().__init__(2, 2, prob=prob)

    def cross(self, problem: Any, pairs: Sequence[Genome], random_state: Generator) -> list[Genome]:
        """Two children for each two parents in a row."""
        raise NotImplementedError

    def share(self, problem: Any) -> Any:
        return get(self.prob)

    def _do(self, problem: Any, X: np.ndarray, *args: Any, random_state: Generator, **kwargs: Any) -> np.ndarray:
        children = self.cross(problem, X[:, :, 0].T.ravel().tolist(), random_state)
        return column(children).reshape(-1, 2, 1).swapaxes(0, 1)

    @default_random_state
    def do(
        self, problem: Any, pop: Any, parents: Any = None, *args: Any, random_state: Generator, **kwargs: Any
    ) -> Any:
        pairs = column(genomes_of(pop if parents is None else pop[np.asarray(parents)])).reshape(-1, 2)
        crossed = random_state.random(len(pairs)) < self.share(problem)
        if crossed.any():
            pairs[crossed] = self._do(problem, pairs[crossed].T[:, :, None], random_state=random_state, **kwargs)[
                :, :, 0
            ].T
        children = population_of(pairs.T.ravel())
        credit(children[np.tile(crossed, 2)], "crossover", self.name)
        return children


class GenomeMutation(Mutation):
    def __init__(self, prob: float = 1.0) -> None:
        check_share("prob", prob)
        super().__init__(prob=prob)

    def mutate(self, problem: Any, genomes: Sequence[Genome], random_state: Generator, algorithm: Any) -> list[Genome]:
        raise NotImplementedError

    def _do(self, problem: Any, X: np.ndarray, *args: Any, random_state: Generator, **kwargs: Any) -> np.ndarray:
        return column(self.mutate(problem, X[:, 0].tolist(), random_state, kwargs.get("algorithm")))

    @default_random_state
    def do(
        self, problem: Any, pop: Any, inplace: bool = True, *args: Any, random_state: Generator, **kwargs: Any
    ) -> Any:
        pop = pop if inplace else population_of(genomes_of(pop))
        chosen = pop[random_state.random(len(pop)) < get(self.prob)]
        if len(chosen):
            set_genomes(chosen, self._do(problem, column(genomes_of(chosen)), random_state=random_state, **kwargs))
            credit(chosen, "mutation", self.name)
        return pop


def credit(children: Any, role: str, name: str) -> None:
    """Note which "crossover" or "mutation" made these children, for `History` to count."""
    for child in children.tolist():
        child.data[role] = name
