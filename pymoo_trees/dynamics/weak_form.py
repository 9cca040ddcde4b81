"""Scoring other systems without integrating them.

Near a path, a change of the rates moves the path linearly, so choosing terms is a linear regression in which the noise
is the rows' own. Near smoothed rows, with no system yet, this is the weak or integral form of the equations (Schaeffer
and McCalla 2017). Near a fitted system, it is that system's variational equation.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from pymoo_trees.dynamics.library import Library
from pymoo_trees.dynamics.settings import SETTINGS
from pymoo_trees.dynamics.shooting import Shooting, SystemFit
from pymoo_trees.dynamics.systems import Product, RateTerm, degree_of, is_saturation, shape_of, values_of
from pymoo_trees.formula.program import Program
from pymoo_trees.statistics.stepwise import LeastSquares, stepwise

_SLIGHT = 1e-3  # of a state's spread, from one row to the next


class RateProposal(NamedTuple):
    """Terms for one rate, and the change in description length that they promise."""

    change: float
    rate: int
    terms: list[RateTerm]


class WeakForm:
    """`transitions` has, for each row but the first, the derivative of its states by those of the row before.

    `rates` are by end, interval and rate: the two ends of an interval differ from the rows where an input jumps.
    """

    def __init__(self, shooting: Shooting, paths: np.ndarray, rates: np.ndarray, transitions: np.ndarray) -> None:
        self.shooting = shooting
        self.series = series = shooting.series
        self.transitions = transitions
        self.columns = _at_ends(shooting, paths)
        self._starts = np.linalg.qr(self._carried(np.eye(series.n_states) * shooting.is_start[:, None, None]))[0]
        misses = shooting.by_segment(shooting.residuals(paths)[:, :, None])
        self.target = self._without_starts(misses)[:, 0] + self._responses(rates[..., None])[:, 0]

    @classmethod
    def near_rows(cls, shooting: Shooting, states: np.ndarray, rates: np.ndarray) -> WeakForm:
        series = shooting.series
        drifts = np.diff(series.times)[:, None, None] * np.eye(series.n_states, k=series.n_rates)
        return cls(shooting, states, np.stack([rates[:-1], rates[1:]]), np.eye(series.n_states) + drifts)

    @classmethod
    def near_fit(cls, shooting: Shooting, fit: SystemFit) -> WeakForm | None:
        transitions = shooting.transitions(fit)
        if not np.isfinite(transitions).all():
            return None
        rates = Program(fit.formula, _at_ends(shooting, fit.paths)).values(fit.formula.parameters.values)
        return cls(shooting, fit.paths, rates.reshape(shooting.series.n_rates, 2, -1).transpose(1, 2, 0), transitions)

    def proposals(
        self, terms: Sequence[RateTerm], products: Sequence[Product], library: Library, are_apart: bool = False
    ) -> list[RateProposal]:
        """Other terms for each rate in turn, with the coefficients of the other rates free. The best come first.

        If the rates `are_apart`, each is judged by its own state alone.
        """
        selections = self._selections(terms, products, library, are_apart)
        return sorted((one for each in selections for one in self._selected(*each)), key=lambda one: one.change)

    def saturations(self, terms: Sequence[RateTerm], rate: int, library: Library) -> list[RateProposal]:
        """For one rate: all linear terms and one that saturates, for each of its shapes, the closest fit first."""
        linear = [product for product in library.plain if degree_of(product) <= 1]
        offered = [product for product in library.plain if is_saturation(product)]
        closest: dict[tuple[str, ...], RateProposal] = {}
        for model, _, products, _ in self._selections(terms, linear + offered, library, rates=[rate]):
            base = [at for at, product in enumerate(products) if product in linear]
            fits = [(model.fit(tuple(sorted([*base, at]))), at) for at, each in enumerate(products) if each in offered]
            for fit, at in sorted(fits, key=lambda pair: pair[0].rss):
                own = [RateTerm(rate, products[place], 1.0) for place in fit.terms]
                closest.setdefault(shape_of(products[at]), RateProposal(0.0, rate, own))
        return list(closest.values())

    def _selections(
        self,
        terms: Sequence[RateTerm],
        products: Sequence[Product],
        library: Library,
        are_apart: bool = False,
        rates: Sequence[int] = (),
    ) -> Iterator[tuple[LeastSquares, int, list[Product], list[int]]]:
        """For these rates, or else for all: the regression, the rate, its products, and those that it holds now."""
        products = list(dict.fromkeys([*(term.product for term in terms), *products]))
        values = values_of(products, self.columns)
        usable = np.flatnonzero(abs(values).max(axis=0) < 1e100)
        products = [products[at] for at in usable]
        every = range(self.series.n_rates)
        responses = [self._responses_to(values[:, usable], [rate]) for rate in every]
        own = [{term.product for term in terms if term.rate == rate} for rate in every]
        held = [[at for at, product in enumerate(products) if product in own[rate]] for rate in every]
        for rate in rates or every:
            columns, target, count = responses[rate], self.target, self.shooting.counts.sum()
            others = [(other, at) for other in every if other != rate for at in held[other]]
            prices = library.costs_beside(products, [products[at] for _, at in others])
            if are_apart:
                rows = slice(rate, None, self.series.n_states)
                target, columns, count = target[rows], columns[rows], self.shooting.counts[rate]
            elif others:
                basis = np.linalg.qr(np.transpose([responses[other][:, at] for other, at in others]))[0]
                target = target - basis @ (target @ basis)
                columns = columns - basis @ (basis.T @ columns)
            if np.isfinite(columns).all() and np.isfinite(target).all():
                largest = min(SETTINGS.most_terms, len(self.series) // 3, max(len(held[rate]) + 2, 5))
                model = LeastSquares(target, largest, nats=partial(_nats, count, self.shooting.floors.mean()))
                model.offer(columns.T, prices)
                yield model, rate, products, held[rate]

    def solved(self, terms: Sequence[RateTerm]) -> list[RateTerm]:
        """With the coefficients that suit this path best."""
        values = values_of([term.product for term in terms], self.columns)
        columns = self._responses_to(values, [term.rate for term in terms])
        norms = np.linalg.norm(columns, axis=0)
        if not (terms and np.isfinite(norms).all() and norms.all()):
            return list(terms)
        coefficients = np.linalg.lstsq(columns / norms, self.target)[0] / norms
        return [term._replace(coefficient=value) for term, value in zip(terms, coefficients, strict=True)]

    def slight(self, terms: Sequence[RateTerm]) -> list[RateTerm]:
        """With coefficients too small to matter yet."""
        sizes = abs(values_of([term.product for term in terms], self.columns)).max(axis=0)
        paces = _SLIGHT * self.shooting.spreads[-self.series.n_rates :] / self.shooting.spacing
        return [term._replace(coefficient=paces[term.rate] / size) for term, size in zip(terms, sizes, strict=True)]

    def _selected(self, model: LeastSquares, rate: int, products: list[Product], held: list[int]) -> list[RateProposal]:
        """The selection starts from the present terms, and from whole polynomials that it thins out."""
        starts = [[], held]
        for degree in 1, 2, 3:
            polynomial = [at for at, product in enumerate(products) if degree_of(product) <= degree]
            if len(polynomial) <= min(21, len(self.series) // 3) and (degree == 2 or not held):
                starts.append(polynomial)
        subsets = stepwise(model, starts, patience=21, n_turns=SETTINGS.selection_turns)
        now = next((subset.length for subset in subsets if subset.terms == tuple(held)), math.inf)
        found: dict[frozenset, RateProposal] = {}
        for subset in subsets:
            shapes = frozenset(shape_of(products[at]) for at in subset.terms)
            if len(shapes) == len(subset.terms) <= model.largest and shapes not in found:
                pairs = zip(subset.terms, model.coefficients(subset)[1], strict=True)
                terms = [RateTerm(rate, products[at], coefficient) for at, coefficient in pairs]
                found[shapes] = RateProposal(subset.length - now, rate, terms)
        return list(found.values())

    def _responses_to(self, values: np.ndarray, rates: list[int]) -> np.ndarray:
        """When each column of `values` is added to its rate."""
        values = values.reshape(2, len(self.series) - 1, 1, values.shape[1])
        return self._responses(values * np.eye(self.series.n_rates)[:, rates])

    def _responses(self, rates: np.ndarray) -> np.ndarray:
        """How the rows move when each column of `rates` is added. The rule is the trapezoid's."""
        driven = slice(-self.series.n_rates, None)
        pushes = np.zeros((len(self.series), self.series.n_states, rates.shape[-1]))
        pushes[1:] = self.transitions[:, :, driven] @ rates[0]
        pushes[1:, driven] += rates[1]
        pushes[1:] *= np.diff(self.series.times)[:, None, None] / 2
        pushes[self.shooting.is_start] = 0.0
        return self._without_starts(self._carried(pushes))

    def _carried(self, pushes: np.ndarray) -> np.ndarray:
        for row in np.flatnonzero(~self.shooting.is_start).tolist():
            pushes[row] += self.transitions[row - 1] @ pushes[row - 1]
        return self.shooting.by_segment(pushes * self.shooting.root_weights[:, :, None])

    def _without_starts(self, moves: np.ndarray) -> np.ndarray:
        return np.concatenate(moves - self._starts @ (self._starts.transpose(0, 2, 1) @ moves))


def _at_ends(shooting: Shooting, paths: np.ndarray) -> np.ndarray:
    """The columns as each interval begins, and then as each ends."""
    forcing = shooting.series.forcing[:-1]
    return np.block([[paths[:-1], forcing], [paths[1:], forcing + shooting.series.ramps[:-1]]])


def _nats(count: int, floor: float, squares: Any) -> Any:
    return 0.5 * count * np.log(squares + count * floor)
