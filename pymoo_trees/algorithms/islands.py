"""Further effort as further searches, whose fronts join the first: the island model (Cohoon et al., 1987).

Islands run in rounds. All in a round start from what was known as it began, and their fronts arrive in the order of
their numbers, one a generation. So neither the number of workers nor the total effort changes what an island finds.
"""

from __future__ import annotations

import copy
import time
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import BrokenExecutor, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from math import ceil, inf
from numbers import Real
from threading import Event
from typing import Any, NamedTuple

import numpy as np
from pymoo.core.callback import Callback
from pymoo.core.sampling import Sampling
from pymoo.core.termination import Termination
from pymoo.util.display.display import Display

from pymoo_trees.algorithms.termination import is_solved
from pymoo_trees.choice.migration import Migrant, merged, migrants_of, proposals_on_island
from pymoo_trees.errors import InputError
from pymoo_trees.operators.population import genomes_of, population_of
from pymoo_trees.operators.sampling import LogisticSampling, SeededSampling, TreeSampling, spread
from pymoo_trees.scoring.scores import FINALISTS, MIGRANTS, PROPOSAL_DEPTH
from pymoo_trees.trees.genome import Genome

Runner = Callable[[Any, Sequence[int]], list[Any]]

MOST_EFFORT = 100_000
_FIRST_ROUND, _LARGEST_ROUND = 4, 256  # islands; a round between these is as large as all before it
_ATTEMPTS = 3  # at a round in which workers are lost
_NOT_YET = 1 - 1e-9  # pymoo ends a run when its progress is 1


class Islands(Termination):
    """Stands in for the termination of an algorithm that is set up, and adds `effort` - 1 islands after it is met.

    When they `are_due`, the algorithm's offspring must be their `arrivals`. `deadline` is a value of `time.time`, and
    no island starts later than `lead_time` before it.
    """

    def __init__(self, algorithm: Any, effort: float, runner: LocalRunner) -> None:
        super().__init__()
        self.home = algorithm.termination
        self.effort = ceil(effort)
        self.are_due = False
        self.n_arrived = 0
        self.deadline = inf
        self.lead_time = 0.0
        self.was_cut_short = False
        self._is_solved = False
        self._runner = runner
        self._blank = _blank_copy(algorithm) if effort > 1 else None
        self._known: dict[str, Any] = {}  # as the round began
        self._fronts: Generator[IslandFront] | None = None

    @property
    def n_max_gen(self) -> int:
        return self.home.n_max_gen

    @property
    def reason(self) -> str:
        if self.n_arrived and self._is_solved:
            return "solved"
        if self.was_cut_short:
            return "max_time"
        return "effort" if self.are_due and self.n_arrived else getattr(self.home, "reason", "")

    def extend(self, n_done: int) -> None:
        self.home.extend(n_done)

    def arrivals(self, algorithm: Any) -> Any:
        """The next island's front, as a population that is not yet evaluated."""
        number = self.n_arrived + 1
        if number == _round_of(number).start:
            seed = int(algorithm.random_state.integers(2**63))
            self._known = {"seed": seed, "genomes": _front(algorithm), "migrants": algorithm.data.get(MIGRANTS, [])}
        numbers = range(number, min(_round_of(number).stop, self.effort))
        fronts = self._fronts or self._run(algorithm.problem, numbers)
        self._fronts = None  # one that has raised cannot go on
        front = next(fronts)
        self._fronts = fronts
        if front.is_solved or len(numbers) == 1:
            self.close()
        self.n_arrived = number
        self._is_solved = front.is_solved
        self.was_cut_short |= front.was_cut_short
        algorithm.evaluator.n_eval += front.n_evals
        algorithm.data[MIGRANTS] = merged(algorithm.data.get(MIGRANTS, []), front.migrants)
        present = genomes_of(algorithm.pop)
        return population_of([genome for genome in front.genomes if genome not in present] or present[:1])

    def close(self) -> None:
        """End the islands that are running in threads."""
        if self._fronts is not None:
            self._fronts.close()
            self._fronts = None

    def _update(self, algorithm: Any) -> float:
        if not self.are_due:
            if self.home.update(algorithm) < 1:
                return self.home.perc
            self.are_due = True
            self._is_solved |= self.effort > 1 and is_solved(algorithm)
        is_late = self.was_cut_short and self._fronts is None
        return 1.0 if self._is_solved or is_late or self.n_arrived + 1 >= self.effort else _NOT_YET

    def _run(self, problem: Any, numbers: range) -> Generator[IslandFront]:
        n_threads = problem.tree_engine.n_threads
        island = _Island(self._blank, problem.replica(), self.deadline, self.lead_time, **self._known)
        if self._runner.runner is not None:
            island.problem.elementwise_runner = island.problem.callback = None  # they stay in this process
            yield from _on_workers(self._runner.runner, island, numbers)
        elif n_threads > 1:
            yield from _in_threads(n_threads, island, numbers)
        else:
            yield from map(island, numbers)

    def get_state(self) -> dict[str, Any]:
        began_at = self.n_max_gen if self.are_due and self.n_arrived else None
        own = {"n_arrived": self.n_arrived, "is_solved": self._is_solved, "known": self._known, "began_at": began_at}
        return self.home.get_state() | {"islands": own}

    def set_state(self, state: dict[str, Any]) -> None:
        self.home.set_state({name: value for name, value in state.items() if name != "islands"})
        if own := state.get("islands"):
            self.n_arrived = own["n_arrived"]
            self._is_solved = own["is_solved"]
            self._known = own["known"]
            self.are_due = own["began_at"] == self.n_max_gen  # or else there are more generations to breed first

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_fronts": None}


class LocalRunner:
    """Holds one of pymoo's runners, which cannot be copied. Copies share it, and a pickle goes without."""

    def __init__(self, runner: Runner | None = None) -> None:
        if runner is not None and (isinstance(runner, type) or not callable(runner)):
            raise InputError(f"runner must be one of pymoo's, such as JoblibParallelization(n_jobs=4), not {runner!r}.")
        self.runner = runner

    def __deepcopy__(self, memo: dict[int, Any]) -> LocalRunner:
        return self

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return LocalRunner, ()


def check_effort(effort: Any) -> None:
    if isinstance(effort, bool) or not (isinstance(effort, Real) and 1 <= float(effort) <= MOST_EFFORT):
        raise InputError(f"effort must be a number from 1 to {MOST_EFFORT:,}, not {effort!r}. For less, lower n_gen.")


class IslandFront(NamedTuple):
    genomes: list[Genome]
    migrants: list[Migrant]
    n_evals: int
    is_solved: bool
    was_cut_short: bool


@dataclass(frozen=True)
class _Island:
    """Called with a number, in any thread or process. Odd islands evolve afresh, and even ones from `genomes`."""

    blank: Any
    problem: Any
    deadline: float
    lead_time: float
    seed: int
    genomes: list[Genome]
    migrants: list[Migrant]

    def __call__(self, number: int, n_threads: int = 1, stop: Event | None = None) -> IslandFront:
        if time.time() + self.lead_time > self.deadline:
            return IslandFront([], [], 0, False, True)
        algorithm = copy.deepcopy(self.blank)
        algorithm.problem = problem = self.problem.replica(n_threads, number)
        algorithm.random_state = np.random.default_rng([self.seed, number])
        migrants = []
        if depth := algorithm.data.get(PROPOSAL_DEPTH):
            problem.proposals = proposals_on_island(problem, depth, number, self.genomes, self.migrants)
            migrants = migrants_of(problem.proposals, depth)
        sampling = algorithm.initialization.sampling
        if isinstance(sampling, LogisticSampling) or not isinstance(sampling, Sampling):  # it would only repeat itself
            sampling = TreeSampling()
        seeds = [] if number % 2 else spread(self.genomes, algorithm.pop_size // 3)
        algorithm.initialization.sampling = SeededSampling(seeds, sampling)
        algorithm.next()
        while algorithm.has_next() and time.time() < self.deadline and not (stop and stop.is_set()):
            algorithm.next()
        n_evals = algorithm.evaluator.n_eval
        return IslandFront(_front(algorithm), migrants, n_evals, is_solved(algorithm), algorithm.has_next())


def _round_of(number: int) -> range:
    size = min(max(2 ** (number - 1).bit_length() // 2, _FIRST_ROUND), _LARGEST_ROUND)
    first = (number - 1) // size * size + 1
    return range(first, first + size)


def _front(algorithm: Any) -> list[Genome]:
    ranked_first = [one for one in algorithm.pop.tolist() if one.get("rank") == 0]
    archived = [] if algorithm.archive is None else genomes_of(algorithm.archive)
    members = [*genomes_of(algorithm.opt), *(one.X[0] for one in ranked_first)]
    return list(dict.fromkeys([*members, *archived, *algorithm.data.get(FINALISTS, ())]))


def _blank_copy(algorithm: Any) -> Any:
    """The algorithm before its first step, with no problem and nobody watching."""
    blank = copy.copy(algorithm)
    blank.problem = blank.output = None
    blank.callback = Callback()
    blank.display = Display()
    blank.save_history = False
    return copy.deepcopy(blank)


def _in_threads(n_threads: int, island: _Island, numbers: range) -> Generator[IslandFront]:
    """The last islands, if they are fewer than the threads, share the spare ones."""
    n_last = len(numbers) % n_threads
    shares = [1] * (len(numbers) - n_last) + [n_threads // max(n_last, 1)] * n_last
    stop = Event()
    pool = ThreadPoolExecutor(n_threads)
    try:
        yield from pool.map(island, numbers, shares, [stop] * len(numbers))
    finally:
        stop.set()
        pool.shutdown(wait=False, cancel_futures=True)


def _on_workers(runner: Runner, island: _Island, numbers: range) -> list[IslandFront]:
    """Dask runs a lost worker's island again by itself. joblib gives up the whole round."""
    for _ in range(_ATTEMPTS - 1):
        with suppress(BrokenExecutor):
            return runner(island, numbers)
    return runner(island, numbers)
