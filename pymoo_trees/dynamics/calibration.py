"""Fitting known equations from a guess, from part of one, or from none.

Each round draws constants of a natural size, and fits them to ever longer parts of the series, so that a solution that
drifts out of step cannot settle in a false valley.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from pymoo_trees.dynamics.integrator import Integrator, SolvedSystem
from pymoo_trees.dynamics.settings import SETTINGS
from pymoo_trees.dynamics.smoothing import smoothed
from pymoo_trees.errors import InputError
from pymoo_trees.formula.expression.dag import Expression
from pymoo_trees.formula.formula import Formula
from pymoo_trees.formula.parameters import Parameters
from pymoo_trees.formula.program import Program
from pymoo_trees.formula.sample import Sample
from pymoo_trees.functions.table import OPS
from pymoo_trees.results.dynamics.series import Series
from pymoo_trees.results.inference.proposals import Proposals
from pymoo_trees.results.inference.solving import solve
from pymoo_trees.statistics import fitting
from pymoo_trees.statistics.fitting import Solution
from pymoo_trees.statistics.likelihood import Squared, for_numbers
from pymoo_trees.statistics.noise import Noise, Observations

_SAME = 1e-4  # losses that differ by a smaller share are one optimum
_EXACT = 1e-11  # a loss below this, in units of the states' sizes, is the integrator's error


class KnownSystem(SolvedSystem):
    """The results of `formula` are the rates and then the starts, so its constants are all that is fitted."""

    def __init__(self, formula: Formula, series: Series, sizes: np.ndarray, is_final: bool = False) -> None:
        roots = formula.expression.roots
        self.rates = replace(formula, expression=Expression(formula.expression, roots[: series.n_states]))
        self.initial = replace(formula, expression=Expression(formula.expression, roots[series.n_states :]))
        limits = (1e-10, 20_000, True) if is_final else (1e-7, 3000, False)
        super().__init__(Integrator(self.rates, series, series.is_first, sizes, *limits))
        kinds = {formula.expression.nodes[at][0] for at in formula.expression.order if formula.expression.nodes[at][1]}
        self._step = limits[0] ** (1 / 3) * any(OPS[kind].jumps for kind in kinds)
        self._starts = Program(self.initial, _matrix(series, series.states)[series.is_first])

    def starts(self, constants: np.ndarray) -> np.ndarray:
        return self._starts.values(constants).reshape(len(self.initial.expression.roots), -1).T

    def _derivatives(self, constants: np.ndarray, lanes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        places = self.integrator.places[self.rows]
        if self._step:  # where a rate jumps, the sensitivities miss how the time of the jump moves
            return np.column_stack([self._difference(constants, each) for each in places.T]), places
        by_constant, by_start = np.hsplit(lanes, [places.shape[1]])
        partials = self._starts.partials(constants).reshape(by_start.shape[1], self._starts.n_rows, places.shape[1])
        return by_constant + np.einsum("vs,svc->vc", by_start, partials[:, self.segments]), places

    def _difference(self, constants: np.ndarray, places: np.ndarray) -> np.ndarray:
        steps = np.zeros(len(constants))
        steps[places] = self._step * np.where(constants, constants, 1.0)[places]
        return (self.values(constants + steps) - self.values(constants - steps)) / (2 * steps[places])


class Calibration:
    """`best_fit` leaves the `system` and the `observations` that its result belongs to."""

    def __init__(self, formula: Formula, is_guessed: np.ndarray, series: Series, deviations: np.ndarray | None) -> None:
        self.formula = formula
        self.is_guessed = is_guessed
        self.series = series
        self.bounds = formula.parameters.each("low"), formula.parameters.each("high")
        self.random = np.random.default_rng(0)
        sizes = np.nan_to_num(np.fmax.reduce(abs(series.states)))
        self.sizes = np.where(sizes > 0, sizes, sizes.max() or 1.0)
        self.system = KnownSystem(formula, series, self.sizes, is_final=True)
        self._deviations = deviations
        self.observations = self._observations(self.system)
        self._windows = [(system, self._observations(system)) for system in self._shorter_systems()]

    def best_fit(self) -> Solution:
        starts = [self._sought()]
        if self.is_guessed.any() and not np.isfinite(self._windows[-1][0].values(self.formula.parameters.values)).all():
            starts.append(self.formula.parameters.values)  # it may be stiff
        best = min(map(self._polished, starts), key=lambda found: found.loss)
        if best.loss == math.inf:
            raise InputError(
                "The equations explode, or are undefined, for all constants that were tried. Check the rates and the"
                " starts, or give a guess."
            )
        for name in self.series.names[self.series.n_states :]:
            best = self._best_holding(name, best)
        for _ in range(4 * (self._deviations is None and len(set(self.system.states)) > 1)):
            self._weigh_states(best.values)
            best = self._polished(best.values)
        return best

    def _polished(self, values: np.ndarray) -> Solution:
        return fitting.fit(self.system, values, self.observations, self.bounds, max_steps=150, tolerance=1e-10)

    def _observations(self, system: SolvedSystem) -> Observations:
        y = system.integrator.series.states[system.rows, system.states]
        if self._deviations is not None and system is self.system:
            return Observations(y, Noise(Squared(), self._deviations**-2, is_known=True))
        return Observations(y, Noise(Squared(), self.sizes[system.states] ** -2.0))

    def _weigh_states(self, values: np.ndarray) -> None:
        """Each state has noise of its own size. One with few values leans on the others'."""
        states = self.system.states
        squares = ((self.observations.y - self.system.values(values)) / self.sizes[states]) ** 2 + _EXACT**2
        counts = np.bincount(states)
        lacking = (SETTINGS.shortest_segment - counts).clip(0)
        variances = (np.bincount(states, squares) + lacking * np.median(squares)) / (counts + lacking)
        self.observations = self.observations.under(weights=1 / (variances[states] * self.sizes[states] ** 2))

    def _best_holding(self, name: str, best: Solution) -> Solution:
        """With an input held where it ramped, or the reverse, if the rows clearly say so."""
        before = self.system
        series = before.integrator.series
        other = replace(series, held=series.held ^ {name})
        is_time = np.isnan(series.columns[:, series.names.index(name)]).all()
        if is_time or np.array_equal(other.ramps, series.ramps):
            return best
        self.system = KnownSystem(self.formula, other, self.sizes, is_final=True)
        rival = self._polished(best.values)
        if rival.loss < best.loss * math.exp(-2 * SETTINGS.challenge / len(self.observations.y)):
            return rival
        self.system = before
        return best

    def _shorter_systems(self) -> list[KnownSystem]:
        """Along parts of the runs that double in length, up to the whole. Long ones with no inputs are thinned."""
        systems: list[KnownSystem] = []
        series = self.series
        least = max(2 * len(self.formula.parameters.values), 8)
        length = series.longest
        while not systems or (len(systems[0].rows) >= 2 * least and length > 3):
            stride = math.ceil(length / SETTINGS.least_rows) if len(series.names) == series.n_states else 1
            part = series.take([rows[:length:stride] for rows in series.trajectories])
            systems.insert(0, KnownSystem(self.formula, part, self.sizes))
            length //= 2
        return [system for system in systems[:-1] if len(system.rows)] + systems[-1:]

    def _sought(self) -> np.ndarray:
        best = Solution(self.formula.parameters.values, math.inf, False)
        n_found = 0
        for start, first in self._starts():
            found = self._followed(start, first)
            margin = _SAME * found.loss + _EXACT * self.sizes.max() ** 2
            if found.loss < best.loss - margin:
                best, n_found = found, 1
            elif found.loss < best.loss + margin < math.inf:
                n_found += 1
                best = min(best, found, key=lambda each: np.count_nonzero(each.values < 0))
            if n_found >= 3 and not self._is_patterned(best):
                break
        # Where fits of a run are as good as each other, it takes the one that the other runs have.
        for _ in range(3 * (len(self.series.labels) > 1)):
            parameters = self.formula.parameters.at(best.values)
            typical = Parameters.of((constant, np.median(values)) for constant, values in parameters.items())
            alike = self._followed(typical.values, -1)
            best = alike if alike.loss < best.loss * (1 + _SAME) else best
        return best.values

    def _followed(self, values: np.ndarray, first: int) -> Solution:
        for system, observations in self._windows[first:]:
            found = fitting.fit(system, values, observations, self.bounds, max_steps=40, tolerance=1e-6)
            values = found.values
        return found

    def _is_patterned(self, found: Solution) -> bool:
        """Whether neighbouring residuals are alike, as they are in a false valley."""
        system, observations = self._windows[-1]
        residuals = observations.residuals(system.values(found.values))
        is_exact = found.loss < _EXACT * self.sizes.max() ** 2
        return bool(residuals[1:] @ residuals[:-1] > 0.4 * residuals @ residuals) and not is_exact

    def _starts(self) -> Iterator[tuple[np.ndarray, int]]:
        """Constants to fit from, each with the first part of the series to fit them to."""
        guesses = self.formula.parameters.values
        if self.is_guessed.all():
            yield guesses, -1
            yield guesses, 0
        matched = self._matched()
        for turn in range(SETTINGS.most_starts):
            first = turn % len(self._windows)
            system, observations = self._windows[first]
            draws = [self._drawn(system, is_signed=turn % 4 == 3) for _ in range(SETTINGS.draws)]
            if turn == 0:
                draws = [np.r_[matched, draw[len(matched) :]] for draw in draws]
            if turn < SETTINGS.most_starts // 2 and not self.is_guessed.all():
                draws = [np.where(self.is_guessed, guesses, draw) for draw in draws]
            yield min(draws, key=lambda draw: observations.loss(system.values(draw))), first

    def _matched(self) -> np.ndarray:
        """If every state is measured, the rates' constants by gradient matching (Varah 1982). They come first."""
        series = self.series.averaged()
        rates = self.system.rates
        if min(series.is_measured[rows].sum(axis=0).min() for rows in series.trajectories) < SETTINGS.least_rows // 20:
            return np.empty(0)
        states, slopes = smoothed(series)
        y = slopes[:, 0] if series.n_states == 1 else slopes
        sample = Sample(rates.inputs, _matrix(series, states), Observations(y, Noise(for_numbers("squared", y))))
        parameters = Parameters.of(rates.parameters.items()[: len(rates.expression.parameters)])
        is_guessed = self.is_guessed[: len(parameters.values)]
        return solve(replace(rates, parameters=parameters), sample, is_guessed).formula.parameters.values

    def _hidden_sizes(self, pace: float) -> np.ndarray:
        """A state that is not measured may be as large as its start, as another state, or as another's rate."""
        count = len(self.sizes)
        starts = abs(self.system.starts(np.full(len(self.is_guessed), np.nan))).max(axis=0)
        others = self.random.choice(np.r_[self.sizes, starts[starts > 0]], count)
        sizes = others * pace ** self.random.choice([0, 0, 1, -1], count) * 10 ** self.random.normal(0, 0.5, count)
        sizes = np.where((starts > 0) & (self.random.random(count) < 0.6), starts, sizes)
        return np.where(self.series.is_measured.any(axis=0), self.sizes, sizes)

    def _drawn(self, system: KnownSystem, is_signed: bool) -> np.ndarray:
        """Starts near the first rows, and constants that make each term about as large as a rate in this part."""
        formula = self.formula
        series = system.integrator.series
        count = series.n_states
        rows = np.r_[0, self.random.integers(len(series), size=15)]
        times = series.times[series.trajectories[0]]
        paces = np.exp(self.random.uniform(0, np.log(len(times)), len(rows))) / (np.ptp(times) or 1.0)
        states = np.where(series.is_measured, series.states, self._hidden_sizes(paces[0]))
        firsts = states[series.is_measured.argmax(axis=0), np.arange(count)]
        program = Program(formula, _matrix(series, states)[rows])
        values = formula.parameters.values.copy()
        wanted = {count + at: np.full(len(rows), firsts[at] or 1e-3 * self.sizes[at]) for at in range(count)}
        wanted |= {at: (abs(states[rows, at]) + 0.1 * abs(states[:, at]).max()) * paces for at in range(count)}
        done: set[int] = set()
        for result, y in wanted.items():
            expression = Expression(formula.expression, [formula.expression.roots[result]])
            proposals = Proposals(replace(formula, expression=expression), self.random)
            for index in sorted(set(expression.parameters) - done, key=proposals.depth, reverse=True):
                value = proposals.draw(index, program.node_values(values), y, 1)[0]
                if result >= count and expression.size == 1 and self.random.random() < 0.5:
                    value = y[0]  # not always, since noise may have given a small start the wrong sign
                elif not is_signed:
                    value = abs(value)
                values[formula.parameters.spans[index]] = value
                done.add(index)
        low, high = self.bounds
        inside = np.where(np.isfinite(high - low), low + (high - low) * self.random.random(), low + abs(values))
        return np.where((low < values) & (values < high), values, np.where(low > -np.inf, inside, high - abs(values)))


def _matrix(series: Series, states: np.ndarray) -> np.ndarray:
    """As `Program` takes it."""
    return np.column_stack([states, series.forcing, series.runs])
