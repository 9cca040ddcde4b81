"""Stepping pymoo's loop, with a clock, patience, progress and checkpoints."""

import sys
import time
from collections.abc import Callable
from contextlib import nullcontext, suppress
from math import inf, log
from typing import Any

from pymoo.core.algorithm import Algorithm
from pymoo.termination.max_gen import MaximumGenerationTermination

from pymoo_trees.choice.proposals import Proposals
from pymoo_trees.errors import InputError
from pymoo_trees.estimators.filters import filters_restored
from pymoo_trees.operators.sampling import LawSampling
from pymoo_trees.problems.regression import RegressionProblem
from pymoo_trees.results.model import Model

_LEAST_GAIN = 1e-3  # the fall in error that counts as progress
_SOLVED_GENERATIONS = 3  # which give the front its smaller formulas
_SHRINKING_GENERATIONS = 8
_SETTLING_GENERATIONS, _LEAST_NATS = 12, 2.0  # a smaller gain over that long is what chance gives
_NOISY = 0.01  # of the target's variance; below it, a lull may come just before a law is found
_FEWEST_ROWS = 50  # on which an exact fit is taken for a law
_SAVE_INTERVAL = 1.0  # seconds
_GRACE = 0.7  # seconds for finishing the front after Ctrl-C
_COMPILING = (
    "This installation has no compiled search that fits its processor and its Numba."
    " Compiling, once for each kind of search, may take a minute or two."
)


class Budget(MaximumGenerationTermination):
    """Ends after `n_gen` generations beyond the first population, or `patience` of them with no fall in error.

    If it `may_be_solved`, it also ends soon after the solvers have found an exact law. One that evolution found
    gets some more generations, in which to shrink. On a noisy table it ends once it finds nothing but the noise.
    """

    def __init__(self, n_gen: int, patience: int | None, may_be_solved: bool = False) -> None:
        super().__init__(n_gen + 1)
        self.patience, self.may_be_solved = patience, may_be_solved
        self.violation, self.error, self.improved_at = inf, inf, 1
        self.started_at, self.nats, self.shortened_at = 1, inf, 1
        self.reason = "exhausted"  # pymoo ends a run by itself when mating finds nothing new

    def extend(self, n_done: int) -> None:
        """Count the generations and the patience from the end of an earlier search."""
        self.n_max_gen += n_done
        self.started_at += n_done

    def _update(self, algorithm: Algorithm) -> float:
        solvers = _law_solvers(algorithm) if self.may_be_solved else None
        age = algorithm.n_gen - self.started_at
        if solvers and age >= _SOLVED_GENERATIONS and solvers.has_exact_law(algorithm.initialization.sampling.effort):
            self.reason = "solved"
            return 1.0
        if solvers or self.patience is not None:
            violation, error = best_member(algorithm)
            if violation < self.violation or (violation == self.violation and error < (1 - _LEAST_GAIN) * self.error):
                self.violation, self.error, self.improved_at = violation, error, algorithm.n_gen
            idle = algorithm.n_gen - max(self.improved_at, self.started_at)
            if solvers and self.error == 0 and idle >= _SHRINKING_GENERATIONS and len(solvers.sample) >= _FEWEST_ROWS:
                self.reason = "solved"
                return 1.0
            if self.patience is not None and idle >= self.patience:
                self.reason = "patience"
                return 1.0
        if solvers and solvers.can_solve and self.patience is None and self._has_settled(algorithm):
            self.reason = "settled"
            return 1.0
        if algorithm.n_gen >= self.n_max_gen:
            self.reason = "n_gen"
        return super()._update(algorithm)

    def _has_settled(self, algorithm: Any) -> bool:
        """Judged as survival judges: by the error and the complexity penalty."""
        problem, scores = algorithm.problem, [one.data for one in algorithm.pop.tolist()]
        if problem._n_batches > 1 or self.error <= _NOISY * problem._baseline:
            return False
        least = min(log(each["error"]) + each.get("complexity_penalty", 0.0) for each in scores)
        if (nats := least * len(problem.y) / 2) < self.nats - _LEAST_NATS:
            self.nats, self.shortened_at = nats, algorithm.n_gen
        return algorithm.n_gen - max(self.shortened_at, self.started_at) >= _SETTLING_GENERATIONS

    def get_state(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in ("violation", "error", "improved_at", "nats", "shortened_at")}

    def set_state(self, state: dict[str, Any]) -> None:
        self.violation, self.error, self.improved_at = state["violation"], state["error"], state["improved_at"]
        self.nats, self.shortened_at = state.get("nats", inf), state.get("shortened_at", 1)


def _law_solvers(algorithm: Any) -> Proposals | None:
    """None under constraints, where the law may not be allowed."""
    problem, sampling = algorithm.problem, algorithm.initialization.sampling
    is_solving = isinstance(sampling, LawSampling) and isinstance(problem, RegressionProblem)
    return problem.proposals if is_solving and not problem.has_constraints() else None


def best_member(algorithm: Algorithm) -> tuple[float, float]:
    """The least constraint violation in the population, and the lowest error that goes with it."""
    constrained = algorithm.problem.has_constraints()
    members = algorithm.pop.tolist()
    return min((float(one.CV[0]) if constrained else 0.0, float(one.get("error"))) for one in members)


class Search:
    """One fit's clock and progress line. Steps that compile are left off the clock."""

    def __init__(self, max_time: float | None, verbose: int) -> None:
        self.max_time, self.verbose = max_time, verbose
        self.started = self.lap = time.monotonic()
        self.shown = -inf
        self.has_compiled = self.lap_compiled = self.line_is_open = False
        self.interrupt: BaseException | None = None
        self.stop_reason = ""

    @property
    def deadline(self) -> float | None:
        return None if self.max_time is None else self.started + self.max_time

    def note_compiling(self) -> None:
        if self.verbose and not self.has_compiled:
            self._end_line()
            print(_COMPILING, file=sys.stderr)
        self.has_compiled = self.lap_compiled = True

    def run(self, algorithm: Algorithm, save: Callable[[], None] | None) -> list[Model]:
        """The final models. After an exception they are those found so far, and the caller must raise `interrupt`.

        That is not only Ctrl-C: the handler of a signal, such as a harness's alarm, may raise anything.
        """
        # pymoo's NSGA-III silences every warning in the process, and scikit-learn, which refits a classifier's
        # scores, leaves filters behind when it runs in several threads.
        is_stock = not type(algorithm).__module__.startswith("pymoo_trees.")
        try:
            with filters_restored() if is_stock else nullcontext():
                self._evolve(algorithm, save)
            self._end_line()
            with filters_restored() if hasattr(algorithm.problem, "classes") else nullcontext():
                return algorithm.problem.final_models(algorithm, self.deadline)
        except (InputError, MemoryError):
            self._end_line()
            raise
        except BaseException as interrupt:
            self._end_line()
            self.note_interrupt(interrupt)
            with suppress(Exception):  # whatever stopped the search may stop this too
                if algorithm.is_initialized and best_member(algorithm)[0] <= 0:
                    return algorithm.problem.final_models(algorithm, time.monotonic() + _GRACE)
            raise

    def note_interrupt(self, interrupt: BaseException) -> None:
        self.interrupt, self.stop_reason = interrupt, "interrupt"

    def _evolve(self, algorithm: Algorithm, save: Callable[[], None] | None) -> None:
        self._end_lap()
        next_save, is_late, share = 0.0, False, algorithm.problem._search_share
        while algorithm.has_next() and not is_late:
            algorithm.next()
            seconds = self._end_lap()
            is_late = self.max_time is not None and self.lap + seconds > self.started + share * self.max_time
            is_last = is_late or not algorithm.has_next()
            if save and (is_last or self.lap >= next_save):
                save()
                next_save = self.lap + max(_SAVE_INTERVAL, 20 * (time.monotonic() - self.lap))
            if self.verbose:
                self._show(algorithm, is_last)
        self.stop_reason = "max_time" if algorithm.has_next() else algorithm.termination.reason

    def _end_line(self) -> None:
        if self.line_is_open:
            print(file=sys.stderr)
            self.line_is_open = False

    def _end_lap(self) -> float:
        """The seconds on the clock since the last call."""
        now = time.monotonic()
        seconds, self.lap = now - self.lap, now
        if self.lap_compiled:
            self.started, self.lap_compiled = self.started + seconds, False
            return 0.0
        return seconds

    def _show(self, algorithm: Algorithm, is_last: bool) -> None:
        in_place = sys.stderr.isatty()
        if not is_last and self.lap < self.shown + (0.1 if in_place else 5.0):
            return
        self.shown, self.line_is_open = self.lap, in_place
        violation, error = best_member(algorithm)
        line = (
            f"Generation {algorithm.n_gen - 2} of {algorithm.termination.n_max_gen - 1}, "
            f"{algorithm.evaluator.n_eval:,} evaluations, {self.lap - self.started:.1f} s, "
            + ("none feasible yet" if violation > 0 else f"lowest error {error:.4g}")
        )
        print(f"\r{line:<78}" if in_place else line, end="" if in_place else "\n", file=sys.stderr, flush=True)
