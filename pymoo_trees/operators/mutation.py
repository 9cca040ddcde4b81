"""Mutations. `prob` is the chance that an individual is mutated at all."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from pymoo_trees.errors import InputError, check_integer, unknown
from pymoo_trees.kernels.genomes.variation import mutate_constants, mutate_subtrees
from pymoo_trees.kernels.papers.modular_mating import weigh_terminals
from pymoo_trees.kernels.papers.neural_variation import MUTATIONS, mutate_neurons
from pymoo_trees.kernels.search.neural_screening import mutate_screened_neural
from pymoo_trees.operators.base import Generator, GenomeMutation, engine_of, has_constants
from pymoo_trees.operators.crossover import Rate, check_rates, rates_for
from pymoo_trees.operators.population import PerPopulation, best_first, genomes_of, values_of
from pymoo_trees.operators.sampling import NO_GUIDE
from pymoo_trees.scoring.kernel_calls import breed
from pymoo_trees.scoring.search_settings import DEFAULT
from pymoo_trees.trees.genome import Genome
from pymoo_trees.trees.modular import ModularTrees
from pymoo_trees.trees.neural import NeuralTrees


class SubtreeMutation(GenomeMutation):
    """Puts a random full tree of depth 0 to 2 in place of a subtree, in rounds as for `SubtreeCrossover`.

    In a neural tree, one leaf or neuron gives way to a random subtree, or one neuron to a leaf.
    """

    def __init__(self, rate: Rate = 0.1, prob: float = 1.0) -> None:
        super().__init__(prob)
        self.rate = check_rates(rate)

    def guide(self, problem: Any, algorithm: Any) -> np.ndarray:
        return NO_GUIDE

    def mutate(self, problem: Any, genomes: Sequence[Genome], random_state: Generator, algorithm: Any) -> list[Genome]:
        engine = engine_of(problem, self)
        guide = self.guide(problem, algorithm)
        if isinstance(problem.space, NeuralTrees):
            regrowth = NeuronMutation(("leaf_to_subtree", "replace_neuron", "neuron_to_leaf"))
            return regrowth.mutate(problem, genomes, random_state, algorithm)
        return engine.vary(
            mutate_subtrees, genomes, len(genomes), random_state, rates_for(self.rate, engine.n_trees), guide
        )


class GuidedMutation(SubtreeMutation):
    """MMTGP's index-aware guided mutation: new leaves follow those in important trees of the population's better half.

    MOEA/D shows operators no population, so there the leaves are uniform.
    """

    def __init__(self, rate: Rate = 0.1, prob: float = 1.0) -> None:
        super().__init__(rate, prob)
        self._tables = PerPopulation()

    def guide(self, problem: Any, algorithm: Any) -> np.ndarray:
        if engine_of(problem, self, ModularTrees).table is None:
            raise InputError("GuidedMutation needs modular trees on a table.")
        if algorithm is None:
            return NO_GUIDE
        return self._tables.get(algorithm.pop, lambda: self._count(problem, algorithm.pop[-algorithm.pop_size :]))

    def _count(self, problem: Any, pop: Any) -> np.ndarray:
        """For each index, the running total of the importance of each terminal."""
        better = pop[best_first(problem, pop)[: max(1, len(pop) // 2)]]
        n_inputs = problem.tree_engine.settings["n_inputs"]
        n_trees = problem.space.n_trees
        importances = values_of(better, "importances", self)
        totals = np.zeros((n_trees, n_inputs + 1 + n_trees))
        problem.tree_engine.run(weigh_terminals, genomes_of(better), len(better), importances, totals, shared=False)
        return totals.cumsum(axis=1)


class GateMutation(GenomeMutation):
    """Closes one open gate or opens one closed gate, with equal chances. One gate always stays open."""

    def mutate(self, problem: Any, genomes: Sequence[Genome], random_state: Generator, algorithm: Any) -> list[Genome]:
        if engine_of(problem, self, ModularTrees).table is None or not problem.space.gates:
            raise InputError("GateMutation needs a problem with a table, and a space with gates.")
        mutants = []
        for genome, coin, pick in zip(genomes, *random_state.random((2, len(genomes))), strict=True):
            gates = np.array(genome.gates)
            opens = gates.sum() <= 1 or (coin < 0.5 and not gates.all())
            choices = np.flatnonzero(gates != opens)
            mutants.append(genome.with_gate(choices[int(pick * len(choices))], opens) if len(choices) else genome)
        return mutants


class ConstantMutation(GenomeMutation):
    """Nudges a few weights and offsets. It is how constants evolve where there is no table to tune them on."""

    def mutate(self, problem: Any, genomes: Sequence[Genome], random_state: Generator, algorithm: Any) -> list[Genome]:
        engine = engine_of(problem, self)
        if not has_constants(problem):
            raise InputError("ConstantMutation needs a space whose constants or weights are fitted.")
        return engine.vary(mutate_constants, genomes, len(genomes), random_state)


class NeuronMutation(GenomeMutation):
    """One of MONT's mutations, drawn from `kinds`.

    The default four are those of the authors' code. The paper's are "delete_leaf", "change_input", "neuron_to_leaf"
    and "replace_neuron".
    """

    def __init__(self, kinds: Sequence[str] = MUTATIONS[:4], prob: float = 1.0) -> None:
        super().__init__(prob)
        self.kinds = (kinds,) if isinstance(kinds, str) else tuple(kinds)
        for kind in self.kinds or (None,):
            if kind not in MUTATIONS:
                raise unknown("kind of mutation", kind, MUTATIONS)

    def mutate(self, problem: Any, genomes: Sequence[Genome], random_state: Generator, algorithm: Any) -> list[Genome]:
        kinds = np.array([MUTATIONS.index(kind) for kind in self.kinds])
        return engine_of(problem, self, NeuralTrees).vary(mutate_neurons, genomes, len(genomes), random_state, kinds)


class ScreenedMutation(GenomeMutation):
    """Scores `n_trials` random edits on the parent's residuals and makes the best, or removes what matters least."""

    def __init__(self, n_trials: int = DEFAULT.n_trials, prob: float = 1.0) -> None:
        super().__init__(prob)
        check_integer("n_trials", n_trials, 1)
        self.n_trials = n_trials

    def mutate(self, problem: Any, genomes: Sequence[Genome], random_state: Generator, algorithm: Any) -> list[Genome]:
        engine = engine_of(problem, self, fitted=True)
        if isinstance(problem.space, ModularTrees):
            return breed(engine, genomes, random_state, n_trials=self.n_trials)
        return engine.vary(mutate_screened_neural, genomes, len(genomes), random_state, int(self.n_trials), shared=True)
