"""Operators for fitness that comes from a simulation, where no edit can be screened and no constant has a gradient."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from pymoo.core.selection import Selection
from pymoo.core.survival import Survival

from pymoo_trees.errors import InputError
from pymoo_trees.kernels.genomes.local_edits import NUDGE, edit_locally
from pymoo_trees.kernels.runtime.workspace import FAILED
from pymoo_trees.operators.base import Generator, GenomeMutation, engine_of, has_constants
from pymoo_trees.operators.mutation import ConstantMutation
from pymoo_trees.operators.population import best_first, column, stacked, values_of
from pymoo_trees.operators.sampling import NO_GUIDE
from pymoo_trees.operators.selection import EpsilonLexicase
from pymoo_trees.operators.survival import FrontSurvival
from pymoo_trees.trees.genome import Genome, from_bytes, nodes_of
from pymoo_trees.trees.modular import ModularTrees

_FEWEST_KIN = 3


class LocalMutation(GenomeMutation):
    """A small edit or two at nodes that the results read: each is regrown, replaced, put under a function or cut."""

    def mutate(self, problem: Any, genomes: Sequence[Genome], random_state: Generator, algorithm: Any) -> list[Genome]:
        if engine_of(problem, self, ModularTrees).table is not None:
            raise InputError("LocalMutation is for a problem with no table. Use ScreenedMutation or SubtreeMutation.")
        settings = problem.search_settings
        children = column(genomes)[:, 0]
        for chosen in np.arange(len(genomes)), np.flatnonzero(random_state.random(len(genomes)) < settings.second_edit):
            edits = random_state.choice(NUDGE, len(chosen), p=settings.local_edit_shares)
            children[chosen] = column(_edited(problem, children[chosen].tolist(), edits, random_state))[:, 0]
        return children.tolist()


class ConstantSearch(GenomeMutation):
    """Differential evolution (Storn and Price, 1997) on the constants, among individuals with the same trees.

    A child lies towards the best of its kin, and as far again as two of them lie apart. So the steps take the size and
    the direction of the valley, at no cost in evaluations. An individual with few kin has a constant nudged instead.
    """

    def mutate(self, problem: Any, genomes: Sequence[Genome], random_state: Generator, algorithm: Any) -> list[Genome]:
        engine = engine_of(problem, self)
        if not has_constants(problem):
            raise InputError("ConstantSearch needs a space whose constants or weights are fitted.")
        if engine.table is None and isinstance(problem.space, ModularTrees):
            children = _edited(problem, genomes, np.full(len(genomes), NUDGE), random_state)
        else:
            children = ConstantMutation().mutate(problem, genomes, random_state, algorithm)
        families: dict[bytes, list[Genome]] = {}
        members = [] if algorithm is None else algorithm.pop.tolist()  # MOEA/D shows operators no population
        for genome in dict.fromkeys(one.X[0] for one in sorted(members, key=lambda one: (one.CV[0], one.F[0]))):
            families.setdefault(_skeleton(genome), []).append(genome)
        for at in np.flatnonzero(
            random_state.random(len(genomes)) < problem.search_settings.differential_share
        ).tolist():
            kin = families.get(_skeleton(genomes[at]), [])
            if len(kin) >= _FEWEST_KIN:
                children[at] = _differential_step(genomes[at], kin, random_state)
        return children


class BehaviourSurvival(Survival):
    """Keeps a simulation's population varied in what its members do, and not in how they are written.

    Of those with the same cases, or else the same error, the smallest counts, and one other, which can drift along the
    plateau. The front of error and size comes first, so no gain is lost. Then come winners of lexicase selection, and
    then the fittest. With more objectives than an error and the size, it is `FrontSurvival`.
    """

    def _do(self, problem: Any, pop: Any, *args: Any, n_survive: int, random_state: Generator, **kwargs: Any) -> Any:
        if not _has_one_error(pop):
            return FrontSurvival().do(problem, pop, n_survive=n_survive, random_state=random_state)
        pop = pop[best_first(problem, pop)]
        alike: dict[bytes, list[int]] = {}
        for at, one in enumerate(pop.tolist()):
            alike.setdefault(one.data.get("cases", one.F[:1]).tobytes(), []).append(at)
            one.data |= {"rank": 1, "crowding": -float(at)}  # for NSGA-II's tournament
        smallest = np.array([places[0] for places in alike.values()])
        drifting = [places[random_state.integers(1, len(places))] for places in alike.values() if places[1:]]
        sizes = values_of(pop[smallest], "size", self)
        front = smallest[np.diff(np.minimum.accumulate(sizes), prepend=np.inf) < 0]
        pop[front].set("rank", [0] * len(front))
        winners = smallest[_lexicase_winners(problem, pop[smallest], n_survive, random_state)]
        order = dict.fromkeys([*front, *winners, *sorted([*smallest, *drifting]), *range(len(pop))])
        return pop[list(order)[:n_survive]]


class CaseSelection(Selection):
    """Parents win `EpsilonLexicase` on the cases, or a tournament on the error.

    With more objectives than an error and the size, they are drawn uniformly.
    """

    def _do(
        self, problem: Any, pop: Any, n_select: int, n_parents: int, *, random_state: Generator, **kwargs: Any
    ) -> Any:
        if not _has_one_error(pop):
            return random_state.integers(len(pop), size=(n_select, n_parents))
        count = n_select * n_parents
        places = random_state.integers(len(pop), size=(problem.search_settings.tournament_size, count)).min(axis=0)
        parents = best_first(problem, pop)[places]
        winners = _lexicase_winners(problem, pop, count, random_state)
        parents[: len(winners)] = winners
        return random_state.permutation(parents).reshape(n_select, n_parents)


def _lexicase_winners(problem: Any, pop: Any, most: int, random_state: Generator) -> np.ndarray:
    """Lexicase fills all the places if a case can only pass or fail. Graded cases are noisier than their mean."""
    if "cases" not in pop[0].data:
        return np.empty(0, int)
    is_graded = not np.isin(values_of(pop, "cases", None), (0, 1, FAILED)).all()
    count = math.ceil(most * problem.search_settings.lexicase_share) if is_graded else most
    return EpsilonLexicase().do(problem, pop, count, 1, to_pop=False, random_state=random_state).ravel()


def _has_one_error(pop: Any) -> bool:
    """Whether any objective after the first is just the size."""
    F = stacked([one.F for one in pop.tolist()])
    return bool(((values_of(pop, "size", None) == F[:, 1:].T) | (F[:, 0] >= FAILED)).all())


def _edited(problem: Any, genomes: Sequence[Genome], edits: np.ndarray, random_state: Generator) -> list[Genome]:
    return problem.tree_engine.vary(
        edit_locally, genomes, len(genomes), random_state, edits, int(problem.n_outputs), NO_GUIDE
    )


def _skeleton(genome: Genome) -> bytes:
    nodes = nodes_of(genome)
    return nodes["op"].tobytes() + nodes["index"].tobytes() + nodes["arity"].tobytes()


def _differential_step(genome: Genome, kin: list[Genome], random_state: Generator) -> Genome:
    """DE/current-to-best/1, with a scale drawn for each child."""
    best = nodes_of(kin[0])
    one, other = (nodes_of(kin[at]) for at in random_state.permutation(len(kin))[:2])
    scale = random_state.uniform(0.4, 1.0)
    nodes = np.frombuffer(bytearray(nodes_of(genome).data), best.dtype)
    for name in "weight", "offset":
        nodes[name] += scale * (best[name] - nodes[name] + (one[name] - other[name]))
    return from_bytes(nodes.tobytes())
