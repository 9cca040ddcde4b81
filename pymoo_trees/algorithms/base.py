"""What MMTGP and MONT add to pymoo's genetic algorithm: batches of rows, a record of the best, and saved state."""

from __future__ import annotations

import inspect
from collections.abc import Iterator, Mapping
from contextlib import nullcontext
from typing import Any

import numpy as np
from pymoo.algorithms.base.genetic import GeneticAlgorithm
from pymoo.core.algorithm import Algorithm
from pymoo.core.duplicate import NoDuplicateElimination
from pymoo.util.display.multi import MultiObjectiveOutput
from pymoo.util.display.single import SingleObjectiveOutput
from pymoo.util.nds.non_dominated_sorting import NonDominatedSorting

from pymoo_trees.algorithms.islands import Islands, LocalRunner, Runner, check_effort
from pymoo_trees.algorithms.termination import SearchTermination
from pymoo_trees.errors import check_integer, unknown
from pymoo_trees.operators.archive import FrontArchive
from pymoo_trees.operators.automatic import with_mixtures
from pymoo_trees.operators.base import engine_of
from pymoo_trees.operators.duplicates import TreeDuplicateElimination
from pymoo_trees.operators.population import (
    TreeEvaluator,
    add_extras,
    fitness_of,
    genomes_of,
    population_of,
    values_of,
    violations_of,
)
from pymoo_trees.operators.survival import keeping_warnings
from pymoo_trees.problems.pymoo_internals import own_scores, set_up_wrapped
from pymoo_trees.scoring.scores import FINALISTS, FINALISTS_SCORES
from pymoo_trees.statistics.threads import collection_paused
from pymoo_trees.trees.genome import Genome

MATING_PARTS = ("selection", "crossover", "mutation", "repair", "eliminate_duplicates")
_PARTS = (*MATING_PARTS, "sampling", "survival", "mating", "n_offsprings")
_PYMOO_KEYWORDS = [name for name in inspect.signature(Algorithm).parameters if name != "kwargs"]


class TreeAlgorithm(GeneticAlgorithm):
    """A subclass names its presets, and gives `_assemble` its parts once the problem is known."""

    output: Any
    termination: Any
    pop_size: Any
    archive: Any

    def __init__(
        self,
        preset: str,
        presets: Mapping[str, Any],
        pop_size: int | None,
        keywords: dict[str, Any],
        effort: float,
        runner: Runner | None,
        switches: Any = (),
    ) -> None:
        if not isinstance(preset, str) or preset not in presets:
            raise unknown("preset", preset, presets)
        if pop_size is not None:
            check_integer("pop_size", pop_size, 2)
        for name in keywords:  # pymoo would swallow a misspelt one
            if name not in (*_PARTS, *_PYMOO_KEYWORDS):
                raise unknown(
                    f"parameter of {type(self).__name__}",
                    name,
                    [*switches, "effort", "runner", *_PARTS, *_PYMOO_KEYWORDS],
                )
        check_effort(effort)
        self.preset = preset
        self.effort = effort
        self._runner = LocalRunner(runner)
        parts = {name: keywords.pop(name, None) for name in _PARTS}
        self._given = with_mixtures({name: part for name, part in parts.items() if part is not None})
        if isinstance(self._given.get("eliminate_duplicates"), bool):
            kind = TreeDuplicateElimination if self._given["eliminate_duplicates"] else NoDuplicateElimination
            self._given["eliminate_duplicates"] = kind()
        keywords.setdefault("evaluator", TreeEvaluator())
        keywords.setdefault("output", None)
        super().__init__(pop_size=pop_size, advance_after_initial_infill=True, **keywords)
        self._record = np.empty((0, 2))  # the fitness and size of each finalist

    def setup(self, problem: Any, **kwargs: Any) -> Any:
        engine_of(problem, self)
        self.output = self.output or (MultiObjectiveOutput() if problem.n_obj > 1 else SingleObjectiveOutput())
        self.termination = self.termination or SearchTermination(self.default_generations(problem))
        super().setup(problem, **kwargs)
        set_up_wrapped(self, problem, **kwargs)
        problem.prepare(self)
        if self.effort > 1:
            self.termination = Islands(self, self.effort, self._runner)
        return self

    def next(self) -> None:
        with nullcontext() if self._awaits_island else collection_paused():
            super().next()

    @property
    def _awaits_island(self) -> bool:
        return isinstance(self.termination, Islands) and self.termination.are_due

    def default_generations(self, problem: Any) -> int:
        raise NotImplementedError

    def _assemble(self, parts: dict[str, Any], mating: Any, pop_size: int) -> None:
        """`mating` makes the mating from its five parts. The user's parts go before the preset's."""
        parts = parts | self._given
        self.pop_size = self.pop_size or pop_size
        self.n_offsprings = parts.get("n_offsprings", self.pop_size)
        self.mating = parts.get("mating") or mating(**{name: parts[name] for name in MATING_PARTS})
        self.survival = keeping_warnings(parts["survival"])
        self.initialization.sampling = parts["sampling"]
        self.archive = parts.get("archive") if self.archive is None else self.archive
        self.repair = self.initialization.repair = parts["repair"]
        self.eliminate_duplicates = self.initialization.eliminate_duplicates = parts["eliminate_duplicates"]

    def _infill(self) -> Any:
        if self._use_batch(self.n_gen // self.problem.search_settings.generations_a_batch):
            self.evaluator.eval(self.problem, self.pop, skip_already_evaluated=False, algorithm=self)
            self._archive_afresh(genomes_of(self.archive) if isinstance(self.archive, FrontArchive) else [])
        return self.termination.arrivals(self) if self._awaits_island else self._breed()

    def _breed(self) -> Any:
        return super()._infill()

    def _archive_afresh(self, genomes: list[Genome]) -> None:
        """Errors on different rows cannot be compared."""
        if genomes and isinstance(self.archive, FrontArchive):
            self.archive = FrontArchive().add(self.evaluator.eval(self.problem, population_of(genomes), algorithm=self))

    def _use_batch(self, batch: int) -> bool:
        is_new = self.problem.n_batches > 1 and batch != self.problem.batch
        if is_new:
            self.problem.use_batch(batch)
        return is_new

    def _initialize_advance(self, infills: Any = None, **kwargs: Any) -> None:
        add_extras(self.problem, infills)
        self._note_finalists(infills)
        super()._initialize_advance(infills, **kwargs)

    def _advance(self, infills: Any = None, **kwargs: Any) -> None:
        if infills is not None:
            add_extras(self.problem, infills)
            self._note_finalists(infills)
            super()._advance(infills, **kwargs)

    def _note_finalists(self, pop: Any) -> None:
        """With one objective, keep the front of fitness and size among all ever evaluated; else only its fittest."""
        pop = pop[violations_of(self.problem, pop) <= 0]
        if not len(pop):
            return
        genomes = self.data.get(FINALISTS, []) + genomes_of(pop)
        record = np.vstack([self._record, np.column_stack([fitness_of(pop), values_of(pop, "size", self)])])
        order = np.lexsort(record.T[::-1])
        kept = order[:1]
        if self.problem.n_obj == 1:
            kept = order[np.diff(np.minimum.accumulate(record[order, 1]), prepend=np.inf) < 0]
        self.data[FINALISTS] = [genomes[at] for at in kept]
        self._record = record[kept]
        if self.problem.tree_engine.table is None:  # a simulation may be costly, or be the user's to run
            scores = self.data.get(FINALISTS_SCORES, {}) | {one.X[0]: own_scores(one) for one in pop.tolist()}
            self.data[FINALISTS_SCORES] = {one: scores[one] for one in self.data[FINALISTS] if one in scores}

    def _set_optimum(self) -> None:
        violations = violations_of(self.problem, self.pop)
        pop = self.pop[violations <= violations.min()]
        F = np.array([member.F for member in pop.tolist()])
        self.opt = pop[[F.argmin()] if F.shape[1] == 1 else NonDominatedSorting().do(F, only_non_dominated_front=True)]

    def get_state(self) -> dict[str, Any]:
        """What a checkpoint needs beyond the population and the random state."""
        parts = {name: part.get_state() for name, part in self._stateful_parts()}
        archive = genomes_of(self.archive) if isinstance(self.archive, FrontArchive) else []
        state = {"parts": parts, "data": dict(self.data), "record": self._record, "batch": self.problem.batch}
        return state | {"archive": archive}

    def set_state(self, state: dict[str, Any]) -> None:
        for name, part in self._stateful_parts():
            if name in state["parts"]:
                part.set_state(state["parts"][name])
        self.data |= state["data"]
        self._record = state["record"]
        self._use_batch(state["batch"])
        self._archive_afresh(state.get("archive", []))

    def _stateful_parts(self) -> Iterator[tuple[str, Any]]:
        parts = {name: getattr(self.mating, name, None) for name in MATING_PARTS}
        parts |= {"mating": self.mating, "survival": self.survival}
        return ((name, part) for name, part in parts.items() if hasattr(part, "get_state"))
