"""Choosing who lives on."""

import threading
import warnings
from typing import Any

import numpy as np
from pymoo.algorithms.moo.nsga3 import HyperplaneNormalization
from pymoo.core.population import Population
from pymoo.core.survival import Survival
from pymoo.util.nds.non_dominated_sorting import NonDominatedSorting

from pymoo_trees.operators.base import Generator, is_tunable
from pymoo_trees.operators.population import best_first, values_of
from pymoo_trees.operators.sampling import TreeSampling

_FILTERS_LOCK = threading.Lock()


class GenerationalSurvival(Survival):
    """MMTGP's: the offspring replace their parents, and the best individual so far joins them, in first place."""

    def __init__(self) -> None:
        super().__init__(filter_infeasible=False)

    def _do(self, problem: Any, pop: Any, *args: Any, n_survive: int, algorithm: Any = None, **kwargs: Any) -> Any:
        offspring = pop[-n_survive:] if algorithm is None else algorithm.off
        return Population.merge(pop[best_first(problem, pop)[:1]], offspring)


class FittestSurvival(Survival):
    """Keeps the fittest, and the smaller of two that are equally fit."""

    def _do(self, problem: Any, pop: Any, *args: Any, n_survive: int, **kwargs: Any) -> Any:
        return pop[best_first(problem, pop)[:n_survive]]


class FrontSurvival(Survival):
    """NSGA-II's survival, made for errors and sizes.

    Copies of a smaller model's error rank last, and so do all but the best of the models with one size and a similar
    error. A larger model must gain enough to pay for its nodes. Crowding is measured on logarithms, so that small
    models get as much room as large ones.
    """

    def _do(self, problem: Any, pop: Any, *args: Any, n_survive: int, **kwargs: Any) -> Any:
        members = pop.tolist()
        F = np.array([member.F for member in members])
        F, is_copy = self._penalised(problem, pop, F)
        ranks = np.full(len(F), len(F))
        crowding = np.zeros(len(F))
        originals = np.flatnonzero(~is_copy)
        fronts = NonDominatedSorting().do(F[originals], n_stop_if_ranked=n_survive)
        ranked = originals[np.concatenate(fronts)]
        sizes = np.array([len(front) for front in fronts])
        ranks[ranked] = np.arange(len(fronts)).repeat(sizes)
        crowding[ranked] = _crowding(F[ranked], ranks[ranked], sizes)
        kept = np.lexsort((F[:, 0], -crowding, ranks))[:n_survive]
        for at, rank, distance in zip(kept.tolist(), ranks[kept].tolist(), crowding[kept].tolist(), strict=True):
            data = members[at].data
            data["rank"] = rank
            data["crowding"] = distance
        return pop[kept]

    def _penalised(self, problem: Any, pop: Any, F: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The objectives to sort on, and who merely repeats an error."""
        names = list(problem.objective_names)
        is_copy = np.zeros(len(F), bool)
        size_names = [name for name in ("formula_size", "size") if name in names]
        if "error" not in names or problem.tree_engine.table is None or not size_names or len(names) != F.shape[1]:
            return F, ~np.isin(np.arange(len(F)), np.unique(F, axis=0, return_index=True)[1])
        error = names.index("error")
        size = names.index(size_names[0])
        if F[:, error].min() >= 0:
            F[:, error] = np.log(F[:, error] + 1e-300)
        if len(names) == 2:
            order = np.lexsort((F[:, size], F[:, error]))
            is_copy[order[1:]] = np.diff(F[order, error]) < problem.search_settings.same_error
            order = np.lexsort((F[:, error], F[:, size]))
            cells = np.floor(F[order, error] / problem.search_settings.similar_error) + 1j * F[order, size]
            is_copy[order[1:]] |= cells[1:] == cells[:-1]
        if is_tunable(problem):
            F[:, error] += values_of(pop, "complexity_penalty", self)
        F[:, size] = np.log1p(F[:, size])
        return F, is_copy


class DiversityStep(Survival):
    """MONT's: of trees that share a size and an error to two decimals one stays, and random ones fill the gaps.

    It comes `before` the `survival`, as in MONT's plain GP, or after it. After it is as near as a stock algorithm
    gets to MONT's NSGA-II and NSGA-III, which take the step as the next generation opens.
    """

    def __init__(self, survival: Survival, before: bool = False) -> None:
        super().__init__(filter_infeasible=False)
        self.survival = keeping_warnings(survival)
        self.before = before

    @property
    def opt(self) -> Any:
        """NSGA-III reads its optimum here."""
        return self.survival.opt

    @opt.setter
    def opt(self, value: Any) -> None:
        self.survival.opt = value

    @property
    def norm(self) -> Any:
        return self.survival.norm

    def _do(self, problem: Any, pop: Any, *args: Any, n_survive: int, random_state: Generator, **kwargs: Any) -> Any:
        if not self.before:
            pop = self.survival.do(problem, pop, n_survive=n_survive, random_state=random_state, **kwargs)
        pop = replace_look_alikes(problem, pop, n_survive, kwargs["algorithm"], random_state)
        return self.survival.do(problem, pop, n_survive=n_survive, random_state=random_state, **kwargs)


class _GuardedNormalization(HyperplaneNormalization):
    def update(self, F: np.ndarray, nds: Any = None) -> None:
        with _FILTERS_LOCK, warnings.catch_warnings():
            super().update(F, nds)


def keeping_warnings(survival: Any) -> Any:
    """NSGA-III's survival silences every warning in the process as it normalises. This makes it undo that."""
    norm: Any = getattr(survival, "norm", None)
    if type(norm) is HyperplaneNormalization:
        survival.norm = _GuardedNormalization(len(norm.ideal_point))
        vars(survival.norm).update(vars(norm))
    return survival


def replace_look_alikes(problem: Any, pop: Any, least: int, algorithm: Any, random_state: Generator) -> Any:
    """The fittest of each size and rounded error, and enough evaluated random trees to make `least` in all."""
    pop = pop[best_first(problem, pop)]
    kinds = values_of(pop, "error", None).round(2) + 1j * values_of(pop, "size", None)
    pop = pop[np.sort(np.unique(kinds, return_index=True)[1])]
    if len(pop) >= least:
        return pop
    fresh = TreeSampling()(problem, least - len(pop), random_state=random_state)
    fresh = algorithm.repair(problem, fresh, random_state=random_state)
    return Population.merge(pop, algorithm.evaluator.eval(problem, fresh, algorithm=algorithm))


def _crowding(F: np.ndarray, ranks: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """pymoo's crowding distance, for all fronts at once. They follow one another, and have these sizes."""
    total = np.zeros(len(F))
    lasts = np.cumsum(sizes) - 1
    firsts = lasts - sizes + 1
    for values in F.T:
        order = np.lexsort((values, ranks))
        values = values[order]
        gaps = np.empty(len(F))
        gaps[1:-1] = values[2:] - values[:-2]
        gaps[firsts] = gaps[lasts] = np.inf
        spans = (values[lasts] - values[firsts])[ranks]
        total[order] += np.divide(gaps, spans, out=np.zeros(len(F)), where=spans > 0)
    return np.where(sizes[ranks] > 2, total / F.shape[1], np.inf)
