"""Crossovers and mutations that hand the work on: to the one that suits the problem, or to one of a user's list."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from pymoo.core.crossover import Crossover
from pymoo.core.mutation import Mutation
from pymoo.core.population import Population
from pymoo.core.variable import get
from pymoo.util import default_random_state

from pymoo_trees.errors import InputError
from pymoo_trees.formula.columns import distinct
from pymoo_trees.operators.base import (
    Generator,
    GenomeCrossover,
    GenomeMutation,
    credit,
    engine_of,
    has_constants,
    is_tunable,
)
from pymoo_trees.operators.crossover import MacroCrossover, SubtreeCrossover, TermCrossover
from pymoo_trees.operators.mutation import (
    GateMutation,
    NeuronMutation,
    ScreenedMutation,
    SubtreeMutation,
)
from pymoo_trees.operators.population import column, genomes_of, population_of
from pymoo_trees.operators.simulation import ConstantSearch, LocalMutation
from pymoo_trees.trees.genome import Genome
from pymoo_trees.trees.modular import ModularTrees


def crossover_share(problem: Any) -> float:
    return problem.search_settings.crossover_share if is_tunable(problem) or problem.tree_engine.table is None else 0.5


class TreeCrossover(GenomeCrossover):
    """Where constants are tuned: `TermCrossover`, or `MacroCrossover` for neural trees. Else `SubtreeCrossover`.

    With `prob` None, the share of the pairs that are crossed suits the problem.
    """

    def __init__(self, prob: float | None = None) -> None:
        super().__init__(1.0 if prob is None else prob)
        self._has_own_share = prob is None

    def share(self, problem: Any) -> Any:
        engine_of(problem, self)
        return get(self.prob) * (crossover_share(problem) if self._has_own_share else 1)

    def cross(self, problem: Any, pairs: Sequence[Genome], random_state: Generator) -> list[Genome]:
        tuned = TermCrossover if isinstance(problem.space, ModularTrees) else MacroCrossover
        return (tuned if is_tunable(problem) else SubtreeCrossover)().cross(problem, pairs, random_state)


class TreeMutation(GenomeMutation):
    """`ScreenedMutation` where constants are tuned. Elsewhere, one of the blind mutations that the space allows."""

    def mutate(self, problem: Any, genomes: Sequence[Genome], random_state: Generator, algorithm: Any) -> list[Genome]:
        engine = engine_of(problem, self)
        if is_tunable(problem):
            return ScreenedMutation().mutate(problem, genomes, random_state, algorithm)
        choices: list[GenomeMutation] = [NeuronMutation()]
        if isinstance(problem.space, ModularTrees) and engine.table is None:
            choices = [LocalMutation()]
        elif isinstance(problem.space, ModularTrees):
            choices = [SubtreeMutation(max(0.1, 1 / engine.n_trees)), *[GateMutation()] * problem.space.gates]
        if has_constants(problem):
            choices.append(ConstantSearch())
            picks = (random_state.random(len(genomes)) < problem.search_settings.constant_share).astype(int)
        else:
            picks = random_state.integers(len(choices), size=len(genomes))
        mutants = column(genomes)
        for pick in np.unique(picks):
            chosen = mutants[picks == pick, 0].tolist()
            mutants[picks == pick] = column(choices[pick].mutate(problem, chosen, random_state, algorithm))
        return mutants[:, 0].tolist()


class MixedCrossover(Crossover):
    """Draws one of the `operators` for each mating."""

    def __init__(self, operators: Sequence[Any]) -> None:
        self.operators = _checked(operators, Crossover)
        counts = {(one.n_parents, one.n_offsprings) for one in operators}
        if len(counts) > 1:
            raise InputError(
                "Crossovers in a list must take as many parents, and make as many children, as each other."
            )
        super().__init__(*counts.pop(), prob=1.0)

    @default_random_state
    def do(
        self, problem: Any, pop: Any, parents: Any = None, *args: Any, random_state: Generator, **kwargs: Any
    ) -> Any:
        matings = np.asarray(pop if parents is None else pop[np.asarray(parents)])
        children = np.empty((self.n_offsprings, len(matings)), object)
        for operator, name, chosen in _drawn(self.operators, len(matings), random_state):
            made = operator(problem, matings[chosen], random_state=random_state, **kwargs)
            _credit_changed(made, set(map(id, genomes_of(matings[chosen]))), "crossover", name)
            children[:, chosen] = np.asarray(made).reshape(self.n_offsprings, -1)
        return children.ravel().view(Population)


class MixedMutation(Mutation):
    """Draws one of the `operators` for each child."""

    def __init__(self, operators: Sequence[Any]) -> None:
        super().__init__()
        self.operators = _checked(operators, Mutation)

    @default_random_state
    def do(
        self, problem: Any, pop: Any, inplace: bool = True, *args: Any, random_state: Generator, **kwargs: Any
    ) -> Any:
        pop = pop if inplace else population_of(genomes_of(pop))
        for operator, name, chosen in _drawn(self.operators, len(pop), random_state):
            before = genomes_of(pop[chosen])
            pop[chosen] = operator(problem, pop[chosen], random_state=random_state, **kwargs)
            _credit_changed(pop[chosen], set(map(id, before)), "mutation", name)
        return pop


def with_mixtures(operators: dict[str, Any]) -> dict[str, Any]:
    """With one operator in the place of a list of crossovers or of mutations."""
    kinds = {"crossover": MixedCrossover, "mutation": MixedMutation}
    lists = [name for name in kinds if isinstance(operators.get(name), list | tuple)]
    return operators | {name: kinds[name](operators[name]) for name in lists}


def _checked(operators: Sequence[Any], kind: type) -> list[Any]:
    if not operators or not all(isinstance(one, kind) for one in operators):
        raise InputError(f"A list of operators must hold one or more of pymoo's {kind.__name__}, not {operators!r}.")
    return list(operators)


def _drawn(operators: list[Any], count: int, random_state: Generator) -> Iterator[tuple[Any, str, np.ndarray]]:
    picks = random_state.integers(len(operators), size=count)
    names = distinct((one.name for one in operators), " #")
    return ((operators[pick], names[pick], picks == pick) for pick in np.unique(picks))


def _credit_changed(children: Any, parents: set[int], role: str, name: str) -> None:
    """A child that the operator passed over still holds its parent's very genome."""
    credit(children[[role in child.data or id(child.X[0]) not in parents for child in children.tolist()]], role, name)
