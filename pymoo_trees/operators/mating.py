"""Ways to put selection, crossover and mutation together. An algorithm takes one as `mating`."""

from typing import Any

import numpy as np
from pymoo.core.mating import Mating
from pymoo.core.population import Population

from pymoo_trees.errors import InputError, check_share
from pymoo_trees.kernels.genomes.limits import restore_deep_trees
from pymoo_trees.operators import broods
from pymoo_trees.operators.automatic import with_mixtures
from pymoo_trees.operators.base import Generator
from pymoo_trees.operators.crossover import MacroCrossover, SubtreeCrossover
from pymoo_trees.operators.duplicates import TreeDuplicateElimination
from pymoo_trees.operators.mutation import NeuronMutation, SubtreeMutation
from pymoo_trees.operators.population import column, genomes_of, population_of, set_genomes, values_of
from pymoo_trees.operators.repair import TreeRepair
from pymoo_trees.operators.selection import EpsilonLexicase, UniformSelection
from pymoo_trees.problems.pymoo_internals import inherits, note_fallback

_MOST_ROUNDS = 20  # of breeding to replace duplicates


class TreeMating(Mating):
    """MMTGP's mating. An operator left None is the paper's.

    A `macro_rate` share of the pairs have macro crossover and nothing else; the others have crossover and mutation.
    A tree that has grown too deep gives way to one of its parents' trees. If too few new genomes can be found,
    duplicates fill the generation.
    """

    def __init__(
        self,
        selection: Any = None,
        crossover: Any = None,
        mutation: Any = None,
        repair: Any = None,
        eliminate_duplicates: Any = None,
        macro_rate: float = 0.0,
    ) -> None:
        check_share("macro_rate", macro_rate)
        given = with_mixtures({"crossover": crossover, "mutation": mutation})
        super().__init__(
            selection or EpsilonLexicase(),
            given["crossover"] or SubtreeCrossover(),
            given["mutation"] or SubtreeMutation(),
            repair=repair or TreeRepair(),
            eliminate_duplicates=eliminate_duplicates or TreeDuplicateElimination(),
            n_max_iterations=_MOST_ROUNDS,
        )
        self.macro_rate = macro_rate

    def do(self, problem: Any, pop: Any, n_offsprings: int, random_state: Any = None, **kwargs: Any) -> Any:
        kwargs["random_state"] = np.random.default_rng(random_state)
        breeder = self._breeder(problem)
        if breeder and n_offsprings and kwargs.keys() <= {"random_state", "algorithm"}:
            return broods.offspring(self, breeder, problem, pop, n_offsprings, **kwargs)
        note_fallback("No one compiled call does this mating's work, so it calls each of its operators in turn.")
        offspring = super().do(problem, pop, n_offsprings, **kwargs)
        if missing := n_offsprings - len(offspring):
            duplicates = self.repair(problem, self._do(problem, pop, missing, **kwargs)[:missing], **kwargs)
            offspring = Population.merge(offspring, duplicates)
        return offspring

    def _breeder(self, problem: Any) -> broods.Breeder | None:
        """What does the work of `_do` and the repair in one call, if nothing of the user's would be passed over."""
        if inherits(self, EitherMating, "_do", "_breed"):
            return broods.screened_breeder(self, problem)
        return broods.paper_breeder(self, problem) if inherits(self, TreeMating, "_do", "_breed") else None

    def _do(self, problem: Any, pop: Any, n_offsprings: int, parents: Any = None, **kwargs: Any) -> Any:
        if parents is None:
            n_matings = -(-n_offsprings // self.crossover.n_offsprings)
            parents = self.selection(problem, pop, n_matings, n_parents=self.crossover.n_parents, **kwargs)
        parents = np.asarray(parents)
        is_macro = kwargs["random_state"].random(len(parents)) < self.macro_rate
        if is_macro.all():
            return MacroCrossover()(problem, parents[:, [0, -1]], **kwargs)
        children = self._breed(problem, parents[~is_macro], **kwargs)
        if is_macro.any():
            children = Population.merge(MacroCrossover()(problem, parents[is_macro][:, [0, -1]], **kwargs), children)
        return children

    def _breed(self, problem: Any, parents: np.ndarray, **kwargs: Any) -> Any:
        children = self.mutation(problem, self.crossover(problem, parents, **kwargs), **kwargs)
        return restore_depth(problem, children, parents, kwargs["random_state"])


class AdaptiveRates(TreeMating):
    """`TreeMating` with MMTGP's adaptive rates, for a crossover and a mutation that have a `rate`.

    Indices whose trees are alike across the population are varied most, until three quarters of the run is over.
    After that, the most diverse ones are.
    """

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        operators = [one for part in (self.crossover, self.mutation) for one in getattr(part, "operators", [part])]
        self._full_rates = [(one, one.rate) for one in operators if hasattr(one, "rate")]
        if not self._full_rates:
            raise InputError("AdaptiveRates needs a crossover or a mutation with a rate, such as SubtreeCrossover.")

    def do(self, problem: Any, pop: Any, n_offsprings: int, random_state: Any = None, **kwargs: Any) -> Any:
        algorithm = kwargs.get("algorithm")
        counts = diversity(pop[-algorithm.pop_size :] if algorithm else pop, self)
        is_late = algorithm is not None and algorithm.termination.perc > 0.75
        shares = (counts / counts.max() if is_late else counts.min() / counts) ** 2
        for operator, rate in self._full_rates:
            operator.rate = rate * shares
        return super().do(problem, pop, n_offsprings, random_state, **kwargs)


class EitherMating(TreeMating):
    """MONT's mating: a `crossover_share` of the pairs are crossed, and only the others are mutated."""

    def __init__(
        self,
        selection: Any = None,
        crossover: Any = None,
        mutation: Any = None,
        repair: Any = None,
        eliminate_duplicates: Any = None,
        crossover_share: float = 0.5,
    ) -> None:
        check_share("crossover_share", crossover_share)
        super().__init__(
            selection or UniformSelection(), crossover, mutation or NeuronMutation(), repair, eliminate_duplicates
        )
        self.crossover_share = crossover_share

    def _breed(self, problem: Any, parents: np.ndarray, **kwargs: Any) -> Any:
        crossed = kwargs["random_state"].random(len(parents)) < self.crossover_share
        children = population_of(genomes_of(parents[~crossed, : self.crossover.n_offsprings]))
        if len(children):
            children = self.mutation(problem, children, **kwargs)
        return (
            Population.merge(children, self.crossover(problem, parents[crossed], **kwargs))
            if crossed.any()
            else children
        )


def restore_depth(problem: Any, children: Any, parents: np.ndarray, random_state: Generator) -> Any:
    """pymoo lists every mating's first child, then every mating's second."""
    count = len(children)
    genomes = genomes_of(children) + genomes_of(parents[:, [0, -1]])
    pairs = count + 2 * (np.arange(count) % len(parents))
    return set_genomes(
        children, column(problem.tree_engine.vary(restore_deep_trees, genomes, count, random_state, pairs))
    )


def diversity(pop: Any, reader: object) -> np.ndarray:
    """For each index, the number of distinct outputs that its trees give."""
    return 1 + np.count_nonzero(np.diff(np.sort(values_of(pop, "signatures", reader), axis=0), axis=0), axis=0)
