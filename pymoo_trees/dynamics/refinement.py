"""From systems that fit smoothed rates to systems that fit the trajectories: screen, integrate the best, and repeat."""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import permutations

import numpy as np

from pymoo_trees.dynamics.library import Library
from pymoo_trees.dynamics.ranking import Ranking
from pymoo_trees.dynamics.settings import SETTINGS
from pymoo_trees.dynamics.shooting import Shooting, SystemFit, shortest_horizon
from pymoo_trees.dynamics.smoothing import excerpts, noise_of, smoothed, spreads_of
from pymoo_trees.dynamics.systems import Assembly, Product, RateTerm, degree_of, mirrored, shape_of, system_of, terms_of
from pymoo_trees.dynamics.tidying import Simpler, thinner, tidier
from pymoo_trees.dynamics.weak_form import RateProposal, WeakForm
from pymoo_trees.formula.formula import Formula
from pymoo_trees.results.dynamics.series import Series

GivenRates = Mapping[int, Formula]


class Refinement:
    """`run` leaves its result in `ranking`. Only a system that `is_allowed` is built on."""

    def __init__(
        self,
        series: Series,
        smooth: tuple[np.ndarray, np.ndarray],
        library: Library,
        is_allowed: Callable[[SystemFit, Shooting], bool],
        deadline: float | None,
    ) -> None:
        self.library = library
        self._whole = series, smooth[0]
        runs = excerpts(series, smooth[0], max(SETTINGS.most_values // series.n_states, SETTINGS.least_rows))
        rows = np.concatenate(runs)
        self._states, self._rates = smooth[0][rows], smooth[1][rows]
        part = series if len(rows) == len(series) else series.take(runs)
        self.ranking = Ranking(_first_shooting(part, self._states), is_allowed, deadline)
        self._products = list(library.plain)
        self._quadratic = [product for product in library.plain if degree_of(product) <= 2]

    @property
    def shooting(self) -> Shooting:
        return self.ranking.shooting

    @property
    def series(self) -> Series:
        return self.shooting.series

    @property
    def is_spent(self) -> bool:
        return self.shooting.work > SETTINGS.work or self.ranking.is_late

    def run(self, found: Sequence[Formula], given: Sequence[GivenRates]) -> None:
        """`found` are evolution's systems, and `given` the user's. Their terms join the library."""
        self._stock([*found, *(formula for rates in given for formula in rates.values())])
        self.ranking.consider(self._system([]), self._states, 30)
        self._fit_given(given, self._states)
        self._begin(self._states, self._rates)
        self._choose_holding()
        misses = np.nanstd((self.series.states - self._states)[:, : self.series.n_rates], axis=0)
        if (misses > SETTINGS.rough_spline * self.shooting.spreads[: len(misses)]).any():
            self._begin(*smoothed(self.series, is_rough=True))
        given = self._fit_given(given, self._states)
        for terms in map(terms_of, found):
            if len(terms) <= SETTINGS.most_terms * self.series.n_rates:
                self._try(terms, self._states, 6)
        if not self.ranking.fits:
            return
        self._explore()
        if self._choose_holding() | self._choose_noise() | self._relax() | self._saturate():
            self._explore()
        self._mirror()
        self._cross()
        self._simplify(self.ranking.ranked[:2], thinner)
        self.ranking.adapt()
        self._simplify(self.ranking.ranked[:1], thinner)
        self._shrink()
        self._simplify(self.ranking.ranked[:6], tidier)
        if len(self.series) < len(self._whole[0]):
            self._take_all_rows()
        if self.ranking.fits:
            self._fit_given(given, self.ranking.ranked[0].paths)
            self.ranking.discount()

    def _system(self, terms: Iterable[RateTerm]) -> Formula:
        return system_of(terms, self.library.inputs, self.series.n_rates)

    def _try(self, terms: Iterable[RateTerm], near: np.ndarray, most_steps: int = 8) -> SystemFit | None:
        formula = self._system(terms)
        if formula.outline in self.ranking.tried or (self.is_spent and len(self.ranking.fits) > 1):
            return None
        return self.ranking.consider(formula, near, most_steps, SETTINGS.hopeless)

    def _stock(self, formulas: Iterable[Formula]) -> None:
        known = set(map(shape_of, self._products))
        products = {shape_of(term.product): term.product for formula in formulas for term in terms_of(formula)}
        self._products += [product for shape, product in products.items() if shape not in known]

    def _begin(self, states: np.ndarray, rates: np.ndarray) -> None:
        weak_form = WeakForm.near_rows(self.shooting, states, rates)
        self.ranking.tried.clear()
        for products in self._quadratic, self._products:
            self._select(weak_form, products, states)
        self._begin_flexibly(weak_form, states)

    def _select(self, weak_form: WeakForm, products: list[Product], states: np.ndarray) -> None:
        for terms in self._combinations(weak_form.proposals([], products, self.library, are_apart=True)):
            self._try(terms, states)

    def _begin_flexibly(self, weak_form: WeakForm, states: np.ndarray) -> None:
        """Where the rows are too far apart to be smoothed, a full quadratic system finds a better path between them."""
        terms = [RateTerm(rate, product, 1.0) for rate in range(self.series.n_rates) for product in self._quadratic]
        if self.is_spent or len(terms) > SETTINGS.most_flexible_terms or 4 * len(self._quadratic) > len(self.series):
            return
        fit = self.shooting.fit(self._system(weak_form.solved(terms)), states)
        for plain in self.ranking.ranked:  # terms that the rows hardly fix made it explode, so they start small
            own = {term[:2]: term for term in terms_of(plain.formula)}
            if fit is None and all(product in self._quadratic for _, product in own):
                padded = [own.get(term[:2], term) for term in weak_form.slight(terms)]
                fit = self.shooting.fit(self._system(padded), plain.paths)
                break
        if fit and (closer := WeakForm.near_fit(self.shooting, fit)):
            for terms in self._combinations(closer.proposals(terms_of(fit.formula), self._quadratic, self.library)):
                self._try(closer.solved(terms), fit.paths)

    def _combinations(self, proposals: list[RateProposal]) -> Iterator[list[RateTerm]]:
        """The best terms for every rate, with ever more charged for a term; then the runners-up."""
        by_rate = [[one for one in proposals if one.rate == rate] for rate in range(self.series.n_rates)]
        by_rate = [options for options in by_rate if options]
        for charge in 0, 0.03, 0.1, 0.3, 1:
            nats = charge * len(self.series)
            chosen = (min(options, key=lambda one: one.change + nats * len(one.terms)) for options in by_rate)
            yield [term for one in chosen for term in one.terms]
        for place in range(1, 4):
            yield [term for options in by_rate for term in options[: place + 1][-1].terms]

    def _fit_given(self, given: Sequence[GivenRates], near: np.ndarray) -> list[GivenRates]:
        """The user's systems as they were written, tuned beside the best rates so far where they leave some open."""
        best = self.ranking.ranked[0].formula if self.ranking.fits else self._system([])
        tuned = []
        for rates in given:
            assembly = Assembly()
            sources = [rates.get(rate, best) for rate in range(self.series.n_rates)]
            roots = [assembly.part(source, source.expression.roots[rate]) for rate, source in enumerate(sources)]
            formula = assembly.formula(roots, best.inputs)
            self.ranking.given[formula.outline] = rates.keys()
            fit = self.ranking.consider(formula, near, 30)
            tuned.append(dict.fromkeys(rates, fit.formula) if fit else rates)
        return tuned

    def _choose_holding(self) -> bool:
        """Try each input the other way, holding for ramping. Whether that was better for any."""
        before = self.series.held
        for name, values in zip(self.series.names[self.series.n_states :], self.series.forcing.T, strict=True):
            if np.ptp(values):
                self._challenge(replace(self.series, held=self.series.held ^ {name}), self.shooting.noise)
        return self.series.held != before

    def _choose_noise(self) -> bool:
        """A fit that neglects the small values hides that they are precise, so relative noise gets a fresh trial."""
        paths = self.ranking.ranked[0].paths
        shape = np.hypot(paths, SETTINGS.first_noise * self.shooting.spreads)
        logs = np.log(self.shooting.noise / shape)[:, : self.series.n_rates]
        is_open = logs.std(axis=0).max() > 0.2 and (paths[:, : self.series.n_rates] > 0).all()
        return bool(is_open) and self._challenge(
            self.series, shape * np.exp(np.resize(logs.mean(axis=0), paths.shape[1]))
        )

    def _challenge(self, series: Series, noise: np.ndarray) -> bool:
        """Go on with this series and noise, if some system describes the rows more briefly with them."""
        present, old = self.ranking, self.shooting
        if present.is_late:
            return False
        self.ranking = copy.copy(present)
        self.ranking.restart(Shooting(series, noise, old.spreads, old.horizon))
        for fit in present.ranked[: SETTINGS.refitted // 3]:
            self.ranking.consider(fit.formula, fit.paths)
        if series is not old.series:
            self._select(WeakForm.near_rows(self.shooting, self._states, self._rates), self._quadratic, self._states)
        if self.ranking.least_length + SETTINGS.challenge > present.least_length:
            self.ranking = present
        return self.ranking is not present

    def _explore(self) -> None:
        parents: set[frozenset] = set()
        idle = 0
        most_growth = SETTINGS.first_growth
        for _ in range(SETTINGS.most_rounds):
            if idle >= SETTINGS.patience or self.is_spent:
                break
            if idle == 1:
                most_growth = SETTINGS.most_growth
            if idle <= 1 and self.ranking.adapt(most_growth):
                parents.clear()
            self._simplify(self.ranking.ranked[:1], thinner)
            before = self.ranking.least_length
            # Terms that make up for each other are hard to get rid of, so a sparing system takes every other turn.
            charge = 0.003 * self.shooting.counts.sum() * (idle % 2)
            fits = sorted(self.ranking.ranked, key=lambda fit: fit.length + charge * fit.model_cost)
            parent = next((fit for fit in fits if _family(fit) not in parents), None)
            if parent is None:
                break
            parents.add(_family(parent))
            self._vary(parent)
            idle = 0 if self.ranking.least_length < before - 1 else idle + 1

    def _vary(self, parent: SystemFit) -> None:
        weak_form = WeakForm.near_fit(self.shooting, parent)
        if weak_form is None:
            return
        terms = terms_of(parent.formula)
        proposals = weak_form.proposals(
            terms, self._products + self.library.variations(term.product for term in terms), self.library
        )
        # The linear view favours terms that cancel each other, so the best of each size get their turn too.
        firsts = {(one.rate, len(one.terms)): one for one in reversed(proposals)}
        sparse = [one for one in firsts.values() if len(one.terms) <= sum(term.rate == one.rate for term in terms)]
        likely = [one for one in proposals if one.change < SETTINGS.hopeless]
        best: dict[int, tuple[float, RateProposal]] = {}
        most_tried = len(self.ranking.tried) + len(sparse) + SETTINGS.trials
        for proposal in [*sparse, *likely]:
            child = _changed(terms, [proposal])
            if len(self.ranking.tried) >= most_tried or self.is_spent:
                break
            if self._system(child).outline not in self.ranking.tried:
                fit = self._try(weak_form.solved(child), parent.paths, 12)
                if fit and fit.length < best.get(proposal.rate, (parent.length,))[0]:
                    best[proposal.rate] = fit.length, proposal
        if len(best) > 1:
            self._try(weak_form.solved(_changed(terms, [proposal for _, proposal in best.values()])), parent.paths, 12)

    def _relax(self) -> bool:
        """Try each state as a fast one, which follows the others. Whether that was better for any.

        The screen cannot foresee such a rate, since it damps its own errors and the present one does not.
        """
        before = self.ranking.least_length
        linear = [product for product in self._quadratic if len(product) <= 1]
        for rate in range(self.series.n_rates):
            best = self.ranking.ranked[0]
            state = self.series.n_states - self.series.n_rates + rate
            pulls = {(): np.median(best.paths[:, state]), (f"input{state:02}",): -1.0}
            terms = [RateTerm(rate, one, pulls.get(shape_of(one), 1e-9) / self.shooting.spacing) for one in linear]
            fit = self._try(_changed(terms_of(best.formula), [RateProposal(0.0, rate, terms)]), best.paths, 12)
            if fit and (fit.misfits < SETTINGS.rough_misfit * best.misfits).all():
                self._vary(fit)
        return self.ranking.least_length < before - 1

    def _saturate(self) -> bool:
        """Try a saturation in each rate that looks like an imitation of one. Whether that was better for any.

        The screen knows only a few half-saturation constants, so here one is fitted before idle terms go.
        """
        before = self.ranking.least_length
        for rate in range(self.series.n_rates):
            best = self.ranking.ranked[0]
            terms = terms_of(best.formula)
            degrees = [degree_of(term.product) for term in terms if term.rate == rate]
            is_plain = max(degrees, default=0) <= 2 and len(degrees) < SETTINGS.fewest_imitating
            if is_plain or self.is_spent or not (weak_form := WeakForm.near_fit(self.shooting, best)):
                continue
            for proposal in weak_form.saturations(terms, rate, self.library)[: SETTINGS.n_saturations]:
                formula = self._system(weak_form.solved(_changed(terms, [proposal])))
                if fit := self.ranking.consider(formula, best.paths, margin=3 * SETTINGS.hopeless):
                    self._simplify([fit], thinner)
        return self.ranking.least_length < before - 1

    def _mirror(self) -> None:
        """The best few systems, with one rate in the image of another."""
        for fit in self.ranking.ranked[: SETTINGS.refitted // self.series.n_rates]:
            for pair in permutations(range(self.series.n_rates), 2):
                self._try(mirrored(fit.formula, *pair), fit.paths, 12)

    def _cross(self) -> None:
        """The best system, with one rate from a runner-up."""
        for other in self.ranking.ranked[1 : SETTINGS.refitted]:
            for rate in range(self.series.n_rates):
                best = self.ranking.ranked[0]
                terms = [term for term in terms_of(other.formula) if term.rate == rate]
                self._try(_changed(terms_of(best.formula), [RateProposal(0.0, rate, terms)]), best.paths)

    def _simplify(self, fits: list[SystemFit], simpler: Callable[[SystemFit], Simpler]) -> None:
        """Make these systems simpler for as long as that shortens their descriptions."""
        while fits and not self.ranking.is_late:
            fit = fits.pop(0)
            for formula, moves in simpler(fit):
                new = self.ranking.consider(formula, self.shooting.shifted(fit, moves))
                if new and new.length < fit.length:
                    fits.insert(0, new)
                    break

    def _shrink(self) -> None:
        """Smaller systems for the front: the best one, without one term after another."""
        fit: SystemFit | None = self.ranking.ranked[0]
        while fit and not self.ranking.is_late:
            terms = terms_of(fit.formula)
            smaller = [self._system(other for other in terms if other is not term) for term in terms]
            trials = filter(None, [self.shooting.fit(formula, fit.paths, 1) for formula in smaller])
            start = min(trials, key=lambda new: new.length, default=None)
            fit = start and self.ranking.consider(start.formula, start.paths)

    def _take_all_rows(self) -> None:
        """Fit the few best systems, and the best of each smaller size, to the whole series."""
        ranking = self.ranking
        kept = ranking.finalists
        series, states = self._whole
        ranking.restart(_first_shooting(replace(series, held=self.series.held), states))
        for fit in kept:
            if not ranking.fits:
                ranking.consider(fit.formula, states)
                ranking.adapt(SETTINGS.most_growth)
            elif not ranking.is_late:
                ranking.consider(fit.formula, ranking.ranked[0].paths, 6, SETTINGS.hopeless)


def _first_shooting(series: Series, states: np.ndarray) -> Shooting:
    """A spline may pass through the noise, which then seems far smaller than a first system's errors will be."""
    spreads = spreads_of(np.where(series.is_measured, series.states, states))
    noise = np.maximum(noise_of(series, states, spreads), SETTINGS.first_noise * spreads)
    return Shooting(series, noise, spreads, max(shortest_horizon(series), series.longest // SETTINGS.first_segments))


def _family(fit: SystemFit) -> frozenset:
    return frozenset((term.rate, shape_of(term.product)) for term in terms_of(fit.formula))


def _changed(terms: list[RateTerm], proposals: list[RateProposal]) -> list[RateTerm]:
    kept = [term for term in terms if all(term.rate != proposal.rate for proposal in proposals)]
    return kept + [term for proposal in proposals for term in proposal.terms]
