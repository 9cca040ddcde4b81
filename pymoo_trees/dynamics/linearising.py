"""Scoring other systems without integrating them.

Near a path, a change of the rates moves the path linearly, so choosing terms is a linear regression in which the noise
is the rows' own. Near smoothed rows, with no system yet, this is the integral form of the equations.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from pymoo_trees.dynamics.library import Library
from pymoo_trees.dynamics.shooting import Fit, Shooting
from pymoo_trees.dynamics.subsets import best_subsets
from pymoo_trees.dynamics.systems import Part, System, Term, constant, degree_of, shape_of
from pymoo_trees.formula.program import Program

MOST_TERMS = 7  # in one rate
_TURNS = 14
_SLIGHT = 1e-3  # of a state's spread, from one row to the next


class Proposal(NamedTuple):
    """`change` is the expected change in description length."""

    change: float
    rate: int
    terms: list[Term]


class Screen:
    """`transitions` has, for each row, the derivative of its states by those of the row before."""

    def __init__(
        self, shooting: Shooting, library: Library, paths: np.ndarray, rates: np.ndarray, transitions: np.ndarray
    ) -> None:
        self.shooting, self.library, self.transitions, series = shooting, library, transitions, shooting.series
        self.columns, n_states = np.hstack([paths, series.forcing]), series.n_states
        of_starts = self._carried(np.eye(n_states) * shooting.is_start[:, None, None])
        self._starts = np.linalg.qr(of_starts)[0]
        misses = shooting.by_stretch(((series.states - paths) / shooting.noise)[:, :, None])
        self.target = self._without_starts(misses)[:, 0] + self._responses(rates[:, :, None])[:, 0]

    @classmethod
    def near_rows(cls, shooting: Shooting, library: Library, states: np.ndarray, rates: np.ndarray) -> Screen:
        return cls(shooting, library, states, rates, np.tile(np.eye(states.shape[1]), (len(states), 1, 1)))

    @classmethod
    def near_fit(cls, shooting: Shooting, library: Library, fit: Fit) -> Screen | None:
        series, formula, later = shooting.series, fit.system.formula, np.flatnonzero(~shooting.is_start)
        pairs, values = np.column_stack([later - 1, later]).ravel(), formula.parameters.values
        lanes = shooting.integrator(fit.system).run(
            values, fit.paths[later - 1], series.times[pairs], series.forcing[pairs], np.arange(len(pairs)) % 2 == 0
        )
        if lanes is None:
            return None
        transitions = np.zeros((len(series), series.n_states, series.n_states))
        transitions[later] = lanes[1::2, :, -series.n_states :]
        rates = Program(formula, np.hstack([fit.paths, series.forcing])).values(values)
        return cls(shooting, library, fit.paths, rates.reshape(series.n_states, -1).T, transitions)

    def proposals(self, system: System, parts: Sequence[Part], are_apart: bool = False) -> list[Proposal]:
        """Other terms for each rate in turn, with the coefficients of the other rates free. The best come first.

        If the rates `are_apart`, each is judged by its own state alone.
        """
        parts = list(dict.fromkeys([*(term.part for term in system.terms), *parts]))
        values = self.library.values(parts, self.columns)
        is_usable = abs(values).max(axis=0) < 1e100
        parts, values = [part for part, usable in zip(parts, is_usable, strict=True) if usable], values[:, is_usable]
        places, n_states = {part: at for at, part in enumerate(parts)}, system.n_states
        costs = np.array([self.library.cost(part) for part in parts])
        responses = [self._responses(values[:, None] * np.eye(n_states)[rate, :, None]) for rate in range(n_states)]
        held = [[places[t.part] for t in system.terms if t.rate == r and t.part in places] for r in range(n_states)]
        proposals = []
        for rate, columns in enumerate(responses):
            target, count, own_costs = self.target, self.shooting.noise.size, costs.copy()
            if are_apart:
                target, columns, count = target[rate::n_states], columns[rate::n_states], count // n_states
            elif others := [responses[r][:, at] for r in range(n_states) if r != rate for at in held[r]]:
                basis = np.linalg.qr(np.transpose(others))[0]
                target, columns = target - basis @ (target @ basis), columns - basis @ (basis.T @ columns)
                shared = [at for r in range(n_states) if r != rate for at in held[r]]
                own_costs[shared] = np.minimum(own_costs[shared], 2.5)
            if not (np.isfinite(columns).all() and np.isfinite(target).all()):
                continue
            nats = partial(_nats, count, self.shooting.floors.mean())
            largest = min(MOST_TERMS, len(self.columns) // 3, max(len(held[rate]) + 2, 5))
            seeds = [held[rate], *(self._polynomial(places, degree) for degree in (1, 2, 3))]
            subsets = best_subsets(columns, target, own_costs, nats, seeds, largest, _TURNS)
            now = next((one.length for one in subsets if one.columns == tuple(sorted(held[rate]))), math.inf)
            seen = set()
            for length, chosen, coefficients in subsets:
                shapes = frozenset(shape_of(parts[at]) for at in chosen)
                if len(shapes) == len(chosen) <= largest and shapes not in seen and coefficients.all():
                    seen.add(shapes)
                    terms = [Term(rate, parts[at], constant(c)) for at, c in zip(chosen, coefficients, strict=True)]
                    proposals.append(Proposal(length - now, rate, terms))
        return sorted(proposals, key=lambda proposal: proposal.change)

    def solved(self, system: System) -> System:
        """With the coefficients that suit this path best."""
        if not system.terms:
            return system
        values = self.library.values([term.part for term in system.terms], self.columns)
        columns = self._responses(values[:, None] * np.eye(system.n_states)[:, [term.rate for term in system.terms]])
        norms = np.linalg.norm(columns, axis=0)
        if not (np.isfinite(norms).all() and norms.all()):
            return system
        coefficients = np.linalg.lstsq(columns / norms, self.target)[0] / norms
        return system.of_terms(
            term._replace(coefficient=constant(value)) for term, value in zip(system.terms, coefficients, strict=True)
        )

    def padded(self, system: System, terms: Sequence[Term]) -> System:
        """With those of `terms` that it lacks, each too small to matter yet."""
        held = {term[:2] for term in system.terms}
        new = [term for term in terms if term[:2] not in held]
        sizes = abs(self.library.values([term.part for term in new], self.columns)).max(axis=0) if new else []
        series = self.shooting.series
        paces = _SLIGHT * self.shooting.spreads / np.median(np.diff(series.times)[~series.is_first[1:]])
        apart = 1 + 1e-3 * np.arange(len(new))  # equal constants would be one
        values = paces[[term.rate for term in new]] * apart / sizes
        return system.of_terms(
            [*system.terms, *(t._replace(coefficient=constant(v)) for t, v in zip(new, values, strict=True))]
        )

    def _polynomial(self, places: dict[Part, int], degree: int) -> list[int]:
        """All terms up to a degree, from which to drop one after another; none if they are too many."""
        chosen = [at for part, at in places.items() if degree_of(part) <= degree]
        return chosen if len(chosen) <= min(21, len(self.columns) // 3) else []

    def _responses(self, rates: np.ndarray) -> np.ndarray:
        """How the rows move when each column of `rates`, by row and state, is added. The rule is the trapezoid's."""
        pushes, halves = np.zeros(rates.shape), np.diff(self.shooting.series.times)[:, None, None] / 2
        pushes[1:] = halves * (self.transitions[1:] @ rates[:-1] + rates[1:])
        pushes[self.shooting.is_start] = 0.0
        return self._without_starts(self._carried(pushes))

    def _carried(self, pushes: np.ndarray) -> np.ndarray:
        for row in np.flatnonzero(~self.shooting.is_start).tolist():
            pushes[row] += self.transitions[row] @ pushes[row - 1]
        return self.shooting.by_stretch(pushes / self.shooting.noise[:, :, None])

    def _without_starts(self, moves: np.ndarray) -> np.ndarray:
        return (moves - self._starts @ (self._starts.transpose(0, 2, 1) @ moves)).reshape(-1, moves.shape[2])


def _nats(count: int, floor: float, squares: Any) -> Any:
    return 0.5 * count * np.log(squares + count * floor)
