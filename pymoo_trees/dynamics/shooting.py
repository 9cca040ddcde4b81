"""Fitting a system by multiple shooting (Bock and Plitt 1984), and measuring its description.

A trajectory may be cut into segments with fitted starts of their own, which keep a rough or chaotic system near the
rows. Unlike Bock's, they need not join: each restart is paid for instead.
"""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from pymoo_trees.dynamics.integrator import Integrator, SolvedSystem
from pymoo_trees.dynamics.settings import SETTINGS
from pymoo_trees.dynamics.smoothing import EXACT
from pymoo_trees.formula.expression.dag import Expression
from pymoo_trees.formula.formula import Formula
from pymoo_trees.formula.program import Program
from pymoo_trees.results.dynamics.series import Series
from pymoo_trees.statistics import coding, fitting
from pymoo_trees.statistics.likelihood import Squared
from pymoo_trees.statistics.noise import Noise, Observations


@dataclass(frozen=True, eq=False)
class SystemFit:
    """`misfits` has each measured state's mean squared residual, in units of the noise. The costs are in nats.

    `information` is the inverse of the constants' covariance, with the starts free. `drifts` has, by segment and state,
    how the best start changes with each constant. `growth` is how far a small change of a start is magnified.
    """

    formula: Formula
    paths: np.ndarray
    misfits: np.ndarray
    information: np.ndarray
    drifts: np.ndarray
    growth: float
    model_cost: float
    residual_cost: float

    @property
    def length(self) -> float:
        return self.model_cost + self.residual_cost


class Shooting:
    """`noise` is each value's standard deviation, and `spreads` each state's. A segment has at most `horizon` rows."""

    def __init__(self, series: Series, noise: np.ndarray, spreads: np.ndarray, horizon: int) -> None:
        self.series = series
        self.noise = noise
        self.spreads = spreads
        self.horizon = horizon
        self.work = 0.0
        self.is_start = np.zeros(len(series), bool)
        for rows in series.trajectories:
            self.is_start[[part[0] for part in np.array_split(rows, math.ceil(len(rows) / horizon))]] = True
        self.firsts = np.flatnonzero(self.is_start)
        self._segments = np.cumsum(self.is_start) - 1
        self._places = np.arange(len(series)) - self.firsts[self._segments]

        self.root_weights = np.where(series.is_measured, 1 / noise, 0.0)
        self.counts = series.is_measured.sum(axis=0)[: series.n_rates]
        self.floors = self._mean_squares(EXACT * spreads * self.root_weights)
        deviations = noise.T[series.is_measured.T]
        self.observations = Observations(series.states.T[series.is_measured.T], Noise(Squared(), deviations**-2))
        self._noise_cost = float(np.log(deviations * math.sqrt(2 * math.pi * math.e)).sum())
        shares = np.median(noise / spreads, axis=0)[: series.n_rates]
        self._tolerance = float(np.clip(1e-3 * shares.min(), 1e-10, 1e-5))

    @property
    def spacing(self) -> float:
        return float(np.median(np.diff(self.series.times)[~self.series.is_first[1:]]))

    def solved(self, formula: Formula) -> SolvedSystem:
        return SolvedSystem(Integrator(formula, self.series, self.is_start, self.spreads, self._tolerance))

    def fit(
        self, formula: Formula, near: np.ndarray, most_steps: int = 12, structure: float = 0.0, bar: float = math.inf
    ) -> SystemFit | None:
        """From the starts in the paths `near`. None if the system cannot be integrated.

        `structure` is the cost of its form. The fit gives up once its length promises to stay above `bar`.
        """
        system = self.solved(formula)
        start = np.append(formula.parameters.values, near[self.firsts])
        count = self.counts.sum()
        least_cost = structure + 2.0 * len(start) + self._noise_cost
        worst_loss = np.exp(2 * (bar - least_cost) / count) / np.mean(self.root_weights[self.series.is_measured] ** 2)
        tolerance = 2 * SETTINGS.least_gain / count
        found = fitting.fit(system, start, self.observations, max_steps=most_steps, tolerance=tolerance, bar=worst_loss)
        formula = formula.at(found.values[: len(formula.parameters.values)])
        fit = self._described(formula, system.lanes(found.values), structure) if found.loss < math.inf else None
        self.work += system.integrator.work
        return fit

    def residuals(self, paths: np.ndarray) -> np.ndarray:
        """In units of the noise, and 0 in the gaps."""
        return np.where(self.series.is_measured, self.series.states - paths, 0.0) * self.root_weights

    def transitions(self, fit: SystemFit) -> np.ndarray:
        """For each row but the first, the derivative of its states by those of the row before."""
        later = np.flatnonzero(~self.is_start)
        pairs = self.series.take(list(np.column_stack([later - 1, later])))
        integrator = Integrator(fit.formula, pairs, pairs.is_first, self.spreads, self._tolerance)
        n_states = self.series.n_states
        transitions = np.zeros((len(self.series) - 1, n_states, n_states))
        transitions[later - 1] = integrator.run(fit.formula.parameters.values, fit.paths[later - 1])[
            1::2, :, -n_states:
        ]
        return transitions

    def shifted(self, fit: SystemFit, moves: np.ndarray) -> np.ndarray:
        """The fit's paths, with the starts that suit its constants once they have moved."""
        paths = fit.paths.copy()
        paths[self.firsts] += fit.drifts @ moves
        return paths

    def by_segment(self, values: np.ndarray) -> np.ndarray:
        """From an array by row, state and column, a matrix for each segment. Short ones are padded with zeros."""
        padded = np.zeros((len(self.firsts), self._places.max() + 1, *values.shape[1:]))
        padded[self._segments, self._places] = values
        return padded.reshape(len(padded), padded.shape[1] * self.series.n_states, values.shape[2])

    def _mean_squares(self, values: np.ndarray) -> np.ndarray:
        return (values[:, : len(self.counts)] ** 2).sum(axis=0) / self.counts

    def _digits(self, formula: Formula, paths: np.ndarray, information: np.ndarray) -> float:
        """A true term is seldom far smaller than its rate, so a tiny constant is sent as if it were not.

        Nor is one free that the rows hardly fix: each has at least a unit of information (Kass and Wasserman 1995).
        A constant inside a curve, such as the K of x/(K + x), is sent first, and so only as finely as the rows fix it
        while the coefficients are free. Otherwise a saturation would pay as terms that cancel do.
        """
        values = formula.parameters.values
        program = Program(formula, np.hstack([paths, self.series.forcing]))
        rates = np.mean(program.values(values).reshape(-1, len(paths)) ** 2, axis=1)
        effects = np.mean(program.partials(values).reshape(len(rates), len(paths), len(values)) ** 2, axis=1)
        squares = np.fmax(values**2, SETTINGS.weakest_term**2 / (effects.T @ (1 / (rates + 1e-300)) + 1e-300))
        precisions = information.diagonal().copy()
        inner = np.array(_inner_constants(formula), dtype=int)
        if inner.size:
            outer = np.setdiff1d(np.arange(len(values)), inner)
            norms = np.sqrt(precisions.clip(1e-150))
            likeness = information / np.outer(norms, norms)
            overlaps = likeness[np.ix_(outer, inner)]
            taken = np.linalg.solve(likeness[np.ix_(outer, outer)] + 1e-9 * np.eye(len(outer)), overlaps) * overlaps
            precisions[inner] *= 1 - taken.sum(axis=0)
        return coding.digits(np.fmax(squares * precisions, self.counts.sum()))

    def _described(self, formula: Formula, lanes: np.ndarray, structure: float) -> SystemFit | None:
        """The starts are integrated out, each under a prior as wide as its state's spread."""
        values = formula.parameters.values
        paths = lanes[:, :, 0].copy()
        misfits = np.maximum(self._mean_squares(self.residuals(paths)), self.floors)
        scale = np.exp(-np.log(misfits).mean())
        units = np.append(np.ones(len(values)), self.spreads)
        blocks = self.by_segment(lanes[:, :, 1:] * units * self.root_weights[:, :, None])
        grams = scale * blocks.transpose(0, 2, 1) @ blocks
        if not abs(grams).max() < 1e150:
            return None
        constants, starts = slice(len(values)), slice(len(values), None)
        identity = np.eye(len(self.spreads))
        precisions = grams[:, starts, starts] * (1 + 1e-13 * identity) + identity
        follows = np.linalg.solve(precisions, grams[:, starts, constants])
        information = (grams[:, constants, constants] - grams[:, constants, starts] @ follows).sum(axis=0)

        cost = structure + SETTINGS.restart * (len(self.firsts) - len(self.series.trajectories))
        cost += 0.5 * np.linalg.slogdet(precisions)[1].sum() + self._digits(formula, paths, information)
        steady = scale * np.add.reduceat(((self.spreads * self.root_weights) ** 2).sum(axis=1), self.firsts)
        growth = float(np.sqrt(np.einsum("sii->s", precisions) / (1 + steady)).max())
        residual_cost = 0.5 * float(self.counts @ np.log(misfits)) + self._noise_cost
        drifts = -follows * self.spreads[:, None]
        return SystemFit(formula, paths, misfits, information, drifts, growth, float(cost), residual_cost)


def _inner_constants(formula: Formula) -> list[int]:
    expression = formula.expression
    curves = [at for at in expression.order if expression.nodes[at][0] not in ("add", "mul", "parameter")]
    return Expression(expression, curves).parameters


def shortest_horizon(series: Series) -> int:
    return math.ceil(SETTINGS.shortest_segment / series.is_measured.mean())
