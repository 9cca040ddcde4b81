"""From systems that fit smoothed rates to systems that fit the trajectories: screen, integrate the best, and repeat."""

from __future__ import annotations

import math
import time
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from pymoo_trees.dynamics.library import Library
from pymoo_trees.dynamics.linearising import Proposal, Screen
from pymoo_trees.dynamics.shooting import SHORTEST, Fit, Shooting
from pymoo_trees.dynamics.smoothing import excerpts, interpolated, noise_of, spreads_of
from pymoo_trees.dynamics.systems import ONE, Part, System, Term, degree_of, shape_of
from pymoo_trees.dynamics.tidying import Simpler, thinner, tidier
from pymoo_trees.formula.inputs import Inputs
from pymoo_trees.results.dynamics.series import Series

_MOST_VALUES, _LEAST_ROWS = 1200, 200  # that systems are sought on; the best are then fitted to all rows
_LEAST_WORTH = 12  # independent rows that any series counts for
_FIRST_NOISE = 0.01  # the least, as a share of a state's spread
_ROUGH = 0.05  # of a state's spread; a spline that misses by more may have taken motion for noise
_MOST_FLEXIBLE = 45  # terms
_MOST_ROUNDS, _PATIENCE = 16, 4
_TRIALS = 24  # systems that are integrated in a round
_KEPT = 12  # fits that are made again when the noise or the stretches change
_WORK = 1.2e9  # as an `Integrator` counts it
_MOST_GROWTH = 50.0  # along a stretch, while terms are sought: beyond it, other systems lose their way
_HOPELESS = 15.0  # nats behind the best


class Refinement:
    """`fits` has the best fit of each shape, all under one `shooting`. Only a system that `is_allowed` is built on."""

    def __init__(
        self,
        series: Series,
        smooth: tuple[np.ndarray, np.ndarray],
        inputs: Inputs,
        functions: Collection[str],
        is_allowed: Callable[[Fit, Shooting], bool],
        deadline: float | None,
    ) -> None:
        self.is_allowed, self.deadline, self._whole, self._whole_states = is_allowed, deadline, series, smooth[0]
        self.library = Library(inputs, series.columns, functions)
        runs = excerpts(series, smooth[0], max(_MOST_VALUES // series.n_states, _LEAST_ROWS))
        self.smooth = smooth[0][np.concatenate(runs)], smooth[1][np.concatenate(runs)]
        self.shooting = _first_shooting(series.take(runs), self.smooth[0])
        self.empty = System([], inputs, series.n_states)
        self.fits: dict[tuple, Fit] = {}
        self.given_shapes: set[tuple] = set()
        self._tried: set[tuple] = set()

    @property
    def series(self) -> Series:
        return self.shooting.series

    @property
    def ranked(self) -> list[Fit]:
        return sorted(self.fits.values(), key=lambda fit: fit.length)

    @property
    def is_spent(self) -> bool:
        return self.shooting.work > _WORK or self.is_late

    @property
    def is_late(self) -> bool:
        return self.deadline is not None and time.monotonic() > self.deadline

    def run(self, found: Sequence[System], given: Sequence[System]) -> None:
        """`found` are the search's systems, and `given` the user's. Their terms join the library."""
        shapes = {shape_of(term.part): term.part for system in [*found, *given] for term in system.terms}
        known = set(map(shape_of, self.library.plain))
        parts = self.library.plain + [part for shape, part in shapes.items() if shape not in known]
        for system in [self.empty, *given]:
            self.consider(system, self.smooth[0], 30)
        self._begin(parts, *self.smooth)
        if ((self.series.states - self.smooth[0]).std(axis=0) > _ROUGH * self.shooting.spreads).any():
            self._begin(parts, *interpolated(self.series))
        given = self._fit_given(given, self.smooth[0])
        for system in found:
            if system.shape not in self._tried and not self.is_spent:
                self.consider(system, self.smooth[0], 6, _HOPELESS)
        parents: set[tuple] = set()
        idle = 0
        for _ in range(_MOST_ROUNDS):
            if idle >= _PATIENCE or self.is_spent:
                break
            if not idle and self._adapt(_MOST_GROWTH):
                parents.clear()
            self._simplify(self.ranked[:1], thinner)
            ranked = self.ranked
            # Terms that make up for each other are hard to get rid of, so a sparing system takes every other turn.
            charge = 0.03 * self.shooting.noise.size * (idle % 2)
            fresh = (fit for fit in ranked if _family(fit) not in parents)
            parent = min(fresh, key=lambda fit: fit.length + charge * fit.model_cost / 10, default=None)
            if parent is None:
                break
            parents.add(_family(parent))
            self._vary(parent, parts)
            idle = 0 if self.ranked[0].length < ranked[0].length - 1 else idle + 1
        self._simplify(self.ranked[:2], thinner)
        self._adapt()
        self._simplify(self.ranked[:1], thinner)
        self._simplify(self.ranked[:6], tidier)
        self._shrink()
        self._simplify(self.ranked[:1], tidier)  # a smaller one may have come first
        if len(self.series) < len(self._whole):
            self._take_all_rows()
        for best in self.ranked[:1]:
            self._fit_given(given, best.paths)
        self._discount()

    def consider(self, system: System, near: np.ndarray, most_steps: int = 12, margin: float = math.inf) -> Fit | None:
        self._tried.add(system.shape)
        bar = min((fit.length for fit in self.fits.values()), default=math.inf) + margin
        fit = self.shooting.fit(system, near, most_steps, bar - self._least_model_cost(system))
        if fit is None or not self.is_allowed(fit, self.shooting) or _has_new_pole(system, fit.system):
            return None
        if (old := self.fits.get(fit.system.shape)) is None or fit.length < old.length:
            self.fits[fit.system.shape] = fit
        return fit

    def _least_model_cost(self, system: System) -> float:
        return 2.0 * len(system.sizes) + 2.0 * self.series.n_states * len(self.shooting.firsts)

    def _begin(self, parts: list[Part], states: np.ndarray, rates: np.ndarray) -> None:
        screen, self._tried = Screen.near_rows(self.shooting, self.library, states, rates), {self.empty.shape}
        low = [part for part in parts if degree_of(part) <= 2]
        for some in low, parts:
            for system in self._combinations(screen.proposals(self.empty, some, are_apart=True)):
                if system.shape not in self._tried and not (self.is_late and len(self.fits) > 1):
                    self.consider(system, states, 8, _HOPELESS)
        self._begin_flexibly(screen, low, states)

    def _fit_given(self, given: Sequence[System], near: np.ndarray) -> list[System]:
        """The user's systems, tuned beside the best rates so far where they leave some open."""
        tuned, self.given_shapes = [], set()
        best = [term for fit in self.ranked[:1] for term in fit.system.terms]
        for system in given:
            rates = {term.rate for term in system.terms}
            others = [term for term in best if term.rate not in rates]
            if fit := self.consider(system.of_terms([*system.terms, *others]), near, 30):
                self.given_shapes.add(fit.system.shape)
                system = system.of_terms(term for term in fit.system.terms if term.rate in rates)
            tuned.append(system)
        return tuned

    def _begin_flexibly(self, screen: Screen, low: list[Part], states: np.ndarray) -> None:
        """Where the rows are too far apart to be smoothed, a full quadratic system finds a better path between them."""
        terms = [Term(rate, part, ONE) for rate in range(self.series.n_states) for part in low]
        if self.is_spent or len(terms) > _MOST_FLEXIBLE or 4 * len(low) > len(self.series):
            return
        fit = self.shooting.fit(screen.solved(self.empty.of_terms(terms)), states)
        plain = next((one for one in self.ranked if all(term.part in low for term in one.system.terms)), None)
        if fit is None and plain:  # terms that the rows hardly fix made it explode, so they start small
            fit = self.shooting.fit(screen.padded(plain.system, terms), plain.paths)
        if fit and (closer := Screen.near_fit(self.shooting, self.library, fit)):
            for system in self._combinations(closer.proposals(fit.system, low)):
                if system.shape not in self._tried and not self.is_spent:
                    self.consider(closer.solved(system), fit.paths, 8, _HOPELESS)

    def _combinations(self, proposals: list[Proposal]) -> Iterator[System]:
        """The best terms for every rate, with ever more charged for a term; then the runners-up."""
        by_rate = [[one for one in proposals if one.rate == rate] for rate in range(self.series.n_states)]
        by_rate = [options for options in by_rate if options]
        for charge in 0, 0.03, 0.1, 0.3, 1:
            nats = charge * len(self.series)
            chosen = (min(options, key=lambda one: one.change + nats * len(one.terms)) for options in by_rate)
            yield self.empty.of_terms(term for one in chosen for term in one.terms)
        for place in range(1, 4):
            yield self.empty.of_terms(term for options in by_rate for term in options[: place + 1][-1].terms)

    def _vary(self, parent: Fit, parts: list[Part]) -> None:
        if (screen := Screen.near_fit(self.shooting, self.library, parent)) is None:
            return
        system, n_trials = parent.system, 0
        best: dict[int, tuple[float, Proposal]] = {}
        proposals = screen.proposals(system, parts)
        # The linear view flatters terms that cancel each other, so the best of each size get their turn too.
        firsts = {(one.rate, len(one.terms)): one for one in reversed(proposals)}
        sparse = [one for one in firsts.values() if len(one.terms) <= sum(t.rate == one.rate for t in system.terms)]
        for at, proposal in enumerate([*sparse, *proposals]):
            if n_trials >= _TRIALS or self.is_spent or (at >= len(sparse) and proposal.change > _HOPELESS):
                break
            child = _changed(system, [proposal])
            if child.shape in self._tried:
                continue
            n_trials += at >= len(sparse)
            fit = self.consider(screen.solved(child), parent.paths, 12, _HOPELESS)
            if fit and fit.length < best.get(proposal.rate, (parent.length,))[0]:
                best[proposal.rate] = fit.length, proposal
        if len(best) > 1 and not self.is_spent:
            self.consider(screen.solved(_changed(system, [one for _, one in best.values()])), parent.paths)

    def _adapt(self, most_growth: float = math.inf) -> bool:
        """Take the noise from the best fit, and make the stretches as long as pays. Whether anything changed."""
        if not self.fits or self.is_late:
            return False
        old, ranked = self.shooting, self.ranked
        best, noise = ranked[0], noise_of(self.series.states, ranked[0].paths)
        shooting = Shooting(self.series, noise, old.horizon)
        if (fit := shooting.fit(best.system, best.paths)) is None:
            return False
        chosen, horizon, work = (fit, shooting), old.horizon, old.work + shooting.work
        while fit and horizon < self.series.longest and fit.length < chosen[0].length + _HOPELESS:
            horizon = self.series.longest if 3 * horizon > self.series.longest else 2 * horizon
            shooting = Shooting(self.series, noise, horizon)
            fit, work = shooting.fit(fit.system, fit.paths), work + shooting.work
            fit = fit if fit and fit.growth < most_growth else None
            if fit and fit.length < chosen[0].length:
                chosen = fit, shooting
        fit, shooting = chosen
        if shooting.horizon == old.horizon and abs(np.log(noise / old.noise)).mean() < 0.1:
            old.work = work
            return False
        self.shooting, shooting.work, self.fits, self._tried = shooting, work, {fit.system.shape: fit}, set()
        for other in ranked[1:_KEPT]:
            if not self.is_late:
                self.consider(other.system, fit.paths, 12, _HOPELESS)
        return True

    def _simplify(self, fits: list[Fit], simpler: Callable[[Fit], Simpler]) -> None:
        """Drop terms, or make constants round or equal, for as long as that shortens a description."""
        while fits and not self.is_late:
            fit = fits.pop(0)
            trials = (self.consider(system, self.shooting.shifted(fit, moves)) for system, moves in simpler(fit))
            if better := next((new for new in trials if new and new.length < fit.length), None):
                fits.insert(0, better)

    def _shrink(self) -> None:
        """Smaller systems for the front: the best one, without one term after another."""
        fit = next(iter(self.ranked), None)
        while fit and fit.system.terms and not self.is_late:
            system, paths = fit.system, fit.paths
            smaller = [system.of_terms(other for other in system.terms if other is not term) for term in system.terms]
            trials = [new for one in smaller if (new := self.shooting.fit(one, paths, 1))]
            start = min(trials, key=lambda new: new.length, default=None)
            fit = start and self.consider(start.system, start.paths)

    def _take_all_rows(self) -> None:
        """Fit the few best systems, and the best of each smaller size, to the whole series."""
        ranked = self.ranked
        fewest = np.minimum.accumulate([len(fit.system.terms) for fit in ranked])
        kept = [fit for at, fit in enumerate(ranked) if at < _KEPT // 2 or fewest[at] < fewest[at - 1]]
        self.shooting, self.fits = _first_shooting(self._whole, self._whole_states), {}
        for fit in kept:
            if not self.fits:
                self.consider(fit.system, self._whole_states)
                self._adapt(_MOST_GROWTH)
            elif not self.is_late:
                self.consider(fit.system, self.ranked[0].paths, 6, _HOPELESS)

    def _discount(self) -> None:
        """Where the best fit's residuals run in streaks, the rows say less than their number, for every system."""
        for best in self.ranked[:1]:
            residuals = (self.series.states - best.paths) / self.shooting.noise / np.sqrt(best.misfits)
            streak = np.mean((residuals[1:] * residuals[:-1])[~self.series.is_first[1:]]) - residuals.size**-0.5
            streak = float(np.clip(streak, 0, 1))
            worth = max((1 - streak) / (1 + streak), min(_LEAST_WORTH / len(self.series), 1))
            left = max(1 - len(best.system.sizes) / residuals.size - len(self.shooting.firsts) / len(self.series), 0.5)
            for shape, fit in self.fits.items():
                # Streaks can account for a gap as large as the residuals themselves, and no more.
                gap = min(fit.residual_cost - best.residual_cost, 0.5 * residuals.size * math.log(2))
                cost = fit.residual_cost - (1 - worth * left) * gap
                self.fits[shape] = replace(fit, residual_cost=cost, information=worth * fit.information)


def _first_shooting(series: Series, states: np.ndarray) -> Shooting:
    """A spline may pass through the noise, which then seems far smaller than a first system's errors will be."""
    noise = np.maximum(noise_of(series.states, states), _FIRST_NOISE * spreads_of(series.states))
    return Shooting(series, noise, max(SHORTEST, series.longest // 24))


def _family(fit: Fit) -> tuple:
    return tuple(term[:2] for term in fit.system.shape[1:])


def _changed(system: System, proposals: Iterable[Proposal]) -> System:
    new = {proposal.rate: proposal.terms for proposal in proposals}
    kept = [term for term in system.terms if term.rate not in new]
    return system.of_terms([*kept, *(term for terms in new.values() for term in terms)])


def _has_new_pole(before: System, after: System) -> bool:
    """Whether fitting has changed the sign of a constant in a divisor, such as the K of x/(K + x)."""

    def signs(system: System) -> list[bool]:
        parts = (part for term in system.terms for part in term.part.walk())
        divisors = (part.children[0] for part in parts if part.kind == "pow" and part.children[1].value < 0)
        return sorted(part.value < 0 for one in divisors for part in one.walk() if part.kind == "constant")

    return signs(before) != signs(after)
