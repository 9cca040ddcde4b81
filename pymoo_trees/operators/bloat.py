"""The bloat-control methods that MMTGP is compared with. The seventh, the depth limit, is `TreeMating` itself."""

import math
from typing import Any

import numpy as np
from pymoo.core.population import Population
from pymoo.core.selection import Selection
from pymoo.core.survival import Survival
from pymoo.operators.survival.rank_and_crowding import RankAndCrowding
from scipy.special import ndtri

from pymoo_trees.errors import InputError, check_integer, check_share
from pymoo_trees.kernels.papers.bloat import approximate_subtrees, prune_and_plant
from pymoo_trees.kernels.papers.selection import signed_rank_scores
from pymoo_trees.operators.base import Generator, engine_of
from pymoo_trees.operators.mating import TreeMating
from pymoo_trees.operators.population import eligible, fitness_of, genomes_of, population_of, values_of
from pymoo_trees.operators.sampling import NO_GUIDE
from pymoo_trees.trees.genome import nodes_of
from pymoo_trees.trees.modular import ModularTrees


class DoubleTournament(Selection):
    """Two tournaments on fitness. Of their winners, the smaller is taken with the chance `parsimony` / 2."""

    def __init__(self, size: int = 7, parsimony: float = 1.4) -> None:
        super().__init__()
        check_integer("size", size, 1)
        check_share("parsimony - 1", parsimony - 1)
        self.size = size
        self.parsimony = parsimony

    def _do(
        self, problem: Any, pop: Any, n_select: int, n_parents: int, *, random_state: Generator, **kwargs: Any
    ) -> Any:
        entrants = random_state.choice(eligible(problem, pop), (2, n_select, n_parents, self.size))
        winners = np.take_along_axis(entrants, fitness_of(pop)[entrants].argmin(axis=3, keepdims=True), axis=3)[..., 0]
        first, second = values_of(pop, "size", self)[winners]
        first_wins = 0.5 + (self.parsimony - 1) / 2 * np.sign(second - first)
        return np.where(random_state.random(first.shape) < first_wins, *winners)


class SemanticTournament(Selection):
    """TS-S: the fitter wins a bout if Wilcoxon's test on the case errors tells the two apart, and else the smaller."""

    def __init__(self, size: int = 7, significance: float = 0.05) -> None:
        super().__init__()
        check_integer("size", size, 1)
        check_share("significance", significance)
        self.size = size
        self.significance = significance

    def _do(
        self, problem: Any, pop: Any, n_select: int, n_parents: int, *, random_state: Generator, **kwargs: Any
    ) -> Any:
        cases = values_of(pop, "cases", self).astype(np.float32)
        fitness = fitness_of(pop)
        sizes = values_of(pop, "size", self)
        holders, *bouts = random_state.choice(eligible(problem, pop), (1 + self.size, n_select * n_parents))
        for challengers in bouts:
            keys = (cases[holders] - cases[challengers]).view(np.uint32)
            scores = np.empty(len(keys))
            signed_rank_scores(np.sort(keys << 1 | keys >> 31), scores)  # NaN where every case is equal
            differ = abs(scores) > ndtri(1 - self.significance / 2)
            wins = np.where(differ, fitness[challengers] < fitness[holders], sizes[challengers] < sizes[holders])
            holders = np.where(wins & ~np.isnan(scores), challengers, holders)
        return holders.reshape(n_select, n_parents)


class Tarpeian(TreeMating):
    """Before evaluation, each child that is larger than the mean is deleted with the chance `rate`."""

    def __init__(self, *args: Any, rate: float = 0.3, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        check_share("rate", rate)
        self.rate = rate

    def do(self, problem: Any, pop: Any, n_offsprings: int, random_state: Any = None, **kwargs: Any) -> Any:
        random_state = np.random.default_rng(random_state)
        children = super().do(problem, pop, n_offsprings, random_state, **kwargs)
        sizes = _node_counts(children)
        return children[(sizes <= sizes.mean()) | (random_state.random(len(sizes)) >= self.rate)]


class PruneAndPlant(TreeMating):
    """With the chance `rate`, a pair's children each lose a branch of every tree to a new individual."""

    def __init__(self, *args: Any, rate: float = 0.5, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        check_share("rate", rate)
        self.rate = rate

    def _breed(self, problem: Any, parents: np.ndarray, **kwargs: Any) -> Any:
        children = super()._breed(problem, parents, **kwargs)
        random_state = kwargs["random_state"]
        split = np.resize(random_state.random(len(parents)) < self.rate, len(children))
        halves = engine_of(problem, self, ModularTrees).vary(
            prune_and_plant, genomes_of(children[split]), split.sum(), random_state
        )
        children = Population.merge(children[~split], population_of(halves))
        return children[random_state.permutation(len(children))]  # pymoo cuts the surplus from the end


class SubtreeApproximation(TreeMating):
    """DSA: in each child's large trees, a small random tree, scaled to fit, replaces a subtree.

    A tree is large if it has more than `threshold` nodes. None is the mean size of the children's trees.
    """

    def __init__(self, *args: Any, threshold: int | None = None, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        if threshold is not None:
            check_integer("threshold", threshold, 0)
        self.threshold = threshold

    def do(self, problem: Any, pop: Any, n_offsprings: int, random_state: Any = None, **kwargs: Any) -> Any:
        engine = engine_of(problem, self, ModularTrees)
        random_state = np.random.default_rng(random_state)
        if engine.table is None or "mul" not in problem.space.functions or problem.space.layer is not None:
            raise InputError("SubtreeApproximation needs a table, and trees that may all hold 'mul' and constants.")
        children = super().do(problem, pop, n_offsprings, random_state, **kwargs)
        size = _node_counts(children).mean() / engine.n_trees if self.threshold is None else float(self.threshold)
        return population_of(
            engine.vary(
                approximate_subtrees, genomes_of(children), len(children), random_state, size, NO_GUIDE, shared=True
            )
        )


class AlphaSurvival(Survival):
    """Alpha-MOGP: NSGA-II's survival on the error, and on a size mixed with more error the smaller the front gets."""

    def __init__(self) -> None:
        super().__init__()
        self._degrees = 0.0
        self._smallest = math.inf
        self._largest = 0.0

    def _do(self, problem: Any, pop: Any, *args: Any, n_survive: int, random_state: Generator, **kwargs: Any) -> Any:
        sizes = values_of(pop, "size", self)
        error = fitness_of(pop) / problem.error_unit
        angle = math.radians(self._degrees)
        mixed = Population.new(
            F=np.column_stack([error, math.cos(angle) * sizes / sizes.max() + math.sin(angle) * error])
        )
        kept = RankAndCrowding().do(
            _Unconstrained, mixed, n_survive=n_survive, random_state=random_state, return_indices=True
        )
        ranks, crowding = mixed[kept].get("rank", "crowding")
        if self._largest > self._smallest:
            turn = (self._largest + self._smallest - 2 * sizes[kept][ranks == 0].mean()) / (
                self._largest - self._smallest
            )
            self._degrees = float(np.clip(self._degrees + 90 * turn, 0, 90))
        self._smallest = min(self._smallest, *sizes[kept].tolist())
        self._largest = max(self._largest, *sizes[kept].tolist())
        return pop[kept].set(rank=ranks, crowding=crowding)

    def get_state(self) -> dict[str, Any]:
        return {"angle_and_sizes": np.array([self._degrees, self._smallest, self._largest])}

    def set_state(self, state: dict[str, Any]) -> None:
        self._degrees, self._smallest, self._largest = state["angle_and_sizes"].tolist()


class _Unconstrained:
    has_constraints = staticmethod(lambda: False)


def _node_counts(pop: Any) -> np.ndarray:
    return np.array([len(nodes_of(genome)) for genome in genomes_of(pop)])
