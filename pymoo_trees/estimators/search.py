"""Stepping pymoo's loop, with a clock, progress and checkpoints."""

import sys
import time
from collections.abc import Callable
from contextlib import closing, nullcontext, suppress
from math import inf

from pymoo.core.algorithm import Algorithm

from pymoo_trees.algorithms.base import TreeAlgorithm
from pymoo_trees.algorithms.termination import best_member
from pymoo_trees.errors import InputError
from pymoo_trees.estimators.filters import filters_restored
from pymoo_trees.results.model import Model

_SAVE_INTERVAL = 1.0  # seconds
_GRACE = 0.7  # seconds for finishing the front after Ctrl-C
_COMPILING = (
    "This installation has no compiled search that fits its processor and its Numba."
    " Compiling, once for each kind of search, may take a minute or two."
)


class FitRun:
    """One fit's clock and progress line. Steps that compile are left off the clock."""

    def __init__(self, max_time: float | None, verbose: int) -> None:
        self.max_time = max_time
        self.verbose = verbose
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
        is_stock = not isinstance(algorithm, TreeAlgorithm)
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
        self.interrupt = interrupt
        self.stop_reason = "interrupt"

    def _evolve(self, algorithm: Algorithm, save: Callable[[], None] | None) -> None:
        islands = algorithm.termination
        allowed = inf if self.max_time is None else algorithm.problem.search_share * self.max_time
        next_save = 0.0
        is_late = False
        self._end_lap()
        with closing(islands):
            while algorithm.has_next() and not is_late:
                islands.deadline = time.time() + self.started + allowed - self.lap
                _step(algorithm)
                seconds = self._end_lap()
                islands.lead_time = islands.lead_time or seconds  # an island's first population takes as long
                is_late = not islands.are_due and self.lap + seconds > self.started + allowed
                is_last = is_late or not algorithm.has_next()
                if save and not islands.was_cut_short and (is_last or self.lap >= next_save):
                    save()
                    next_save = self.lap + max(_SAVE_INTERVAL, 20 * (time.monotonic() - self.lap))
                if self.verbose:
                    self._show(algorithm, is_last)
        self.stop_reason = "max_time" if algorithm.has_next() else islands.reason

    def _end_line(self) -> None:
        if self.line_is_open:
            print(file=sys.stderr)
            self.line_is_open = False

    def _end_lap(self) -> float:
        """The seconds on the clock since the last call."""
        now = time.monotonic()
        seconds = now - self.lap
        self.lap = now
        if self.lap_compiled:
            self.started = self.started + seconds
            self.lap_compiled = False
            return 0.0
        return seconds

    def _show(self, algorithm: Algorithm, is_last: bool) -> None:
        in_place = sys.stderr.isatty()
        if not is_last and self.lap < self.shown + (0.1 if in_place else 5.0):
            return
        self.shown = self.lap
        self.line_is_open = in_place
        violation, error = best_member(algorithm)
        islands = algorithm.termination
        stage = f"Generation {algorithm.n_gen - 2} of {islands.n_max_gen - 1}"
        if islands.n_arrived:
            stage = f"Island {islands.n_arrived + 1} of {islands.effort}"
        line = f"{stage}, {algorithm.evaluator.n_eval:,} evaluations, {self.lap - self.started:.1f} s, " + (
            "none feasible yet" if violation > 0 else f"lowest error {error:.4g}"
        )
        print(f"\r{line:<78}" if in_place else line, end="" if in_place else "\n", file=sys.stderr, flush=True)


def _step(algorithm: Algorithm) -> None:
    """Our own algorithms ask for their islands' fronts. A stock one is told them."""
    if isinstance(algorithm, TreeAlgorithm) or not algorithm.termination.are_due:
        algorithm.next()
    else:
        arrivals = algorithm.termination.arrivals(algorithm)
        algorithm.tell(algorithm.evaluator.eval(algorithm.problem, arrivals, algorithm=algorithm))
