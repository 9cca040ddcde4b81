"""Fitting a system by integrating it, with the starting states fitted too.

A trajectory may be cut into stretches with starts of their own, which keep a rough or chaotic system near the rows.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from pymoo_trees.dynamics.integrator import Integrator
from pymoo_trees.dynamics.smoothing import EXACT, spreads_of
from pymoo_trees.dynamics.systems import System
from pymoo_trees.results.dynamics.series import Series
from pymoo_trees.statistics import coding

SHORTEST = 6  # rows in a stretch
_LEAST_GAIN = 0.02  # nats; a step that promises less is not taken
_RESTART = 6.0  # nats for a stretch after the first, besides its start: the equations should need none


@dataclass(frozen=True, eq=False)
class Fit:
    """`misfits` has each state's mean squared residual, in units of the noise. The costs are in nats.

    `information` is the inverse of the constants' covariance, with the starts free. `drifts` has, by stretch and state,
    how the best start changes with each constant. `growth` is how far a small change of a start is magnified.
    """

    system: System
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
    """`noise` is each value's standard deviation. A stretch has at most `horizon` rows."""

    def __init__(self, series: Series, noise: np.ndarray, horizon: int) -> None:
        self.series, self.noise, self.horizon, self.work = series, noise, horizon, 0.0
        self.spreads, self.is_start = spreads_of(series.states), np.zeros(len(series), bool)
        for rows in series.trajectories:
            count = math.ceil((rows.stop - rows.start) / horizon)
            self.is_start[np.linspace(rows.start, rows.stop, count, endpoint=False).astype(int)] = True
        self.firsts = np.flatnonzero(self.is_start)
        self.floors = np.mean((EXACT * self.spreads / noise) ** 2, axis=0)
        self._tolerance = float(np.clip(1e-3 * np.median(noise / self.spreads, axis=0).min(), 1e-10, 1e-5))

    def integrator(self, system: System) -> Integrator:
        return Integrator(system.formula, self.spreads, self._tolerance)

    def fit(
        self, system: System, near: np.ndarray, most_steps: int = 12, bar: float = math.inf, is_fixed: bool = False
    ) -> Fit | None:
        """Levenberg and Marquardt's method, from the starts in the paths `near`. None if it cannot be integrated.

        It gives up on a system whose residuals promise to cost more than `bar`. With `is_fixed`, only the starts move.
        """
        integrator, values, starts = self.integrator(system), system.formula.parameters.values, near[self.firsts]
        best, damping = self._linearised(integrator, values, starts), 1e-6
        for step in range(most_steps if best else 0):
            assert best is not None
            try:
                moves, shifts, promise = best.step(damping, is_fixed)
            except np.linalg.LinAlgError:
                break
            hope = self._residual_cost(best.misfits) - promise * best.scale
            if not promise * best.scale > _LEAST_GAIN or (step and promise < 0.3 * best.loss and hope - promise > bar):
                break
            trial = self._linearised(integrator, values + moves, starts + shifts)
            if trial and trial.loss < best.loss:
                best, values, starts, damping = trial, values + moves, starts + shifts, damping / 10
            else:
                damping = max(30 * damping, 1e-4)
        self.work += integrator.work
        return self._described(system, values, best) if best else None

    def shifted(self, fit: Fit, moves: np.ndarray) -> np.ndarray:
        """The fit's paths, with the starts that suit its constants once they have moved."""
        paths = fit.paths.copy()
        paths[self.firsts] += fit.drifts @ moves
        return paths

    def _linearised(self, integrator: Integrator, values: np.ndarray, starts: np.ndarray) -> _Linear | None:
        series = self.series
        lanes = integrator.run(values, starts, series.times, series.forcing, self.is_start)
        if lanes is None:
            return None
        paths = lanes[:, :, 0].copy()
        lanes[:, :, 0] = series.states - paths
        lanes /= self.noise[:, :, None]
        flat = self.by_stretch(lanes)
        grams = flat.transpose(0, 2, 1) @ flat
        misfits = np.maximum(np.mean(lanes[:, :, 0] ** 2, axis=0), self.floors)
        return _Linear(paths, misfits, grams, len(values)) if np.isfinite(grams).all() else None

    def by_stretch(self, values: np.ndarray) -> np.ndarray:
        """From an array by row, state and column, a matrix for each stretch. Short ones are padded with zeros."""
        if len(self.firsts) == 1:
            return values.reshape(1, -1, values.shape[2])
        stretches, places = self._places
        padded = np.zeros((len(self.firsts), places.max() + 1, *values.shape[1:]))
        padded[stretches, places] = values
        return padded.reshape(len(self.firsts), -1, values.shape[2])

    @cached_property
    def _places(self) -> tuple[np.ndarray, np.ndarray]:
        stretches = np.cumsum(self.is_start) - 1
        return stretches, np.arange(len(stretches)) - self.firsts[stretches]

    @cached_property
    def _noise_cost(self) -> float:
        return float(np.log(self.noise).sum() + 0.5 * self.noise.size * math.log(2 * math.pi * math.e))

    def _residual_cost(self, misfits: np.ndarray) -> float:
        return 0.5 * len(self.series) * float(np.log(misfits).sum()) + self._noise_cost

    def _described(self, system: System, values: np.ndarray, linear: _Linear) -> Fit | None:
        fitted, scale = system.at(values), 1 / math.exp(np.log(linear.misfits).mean())
        try:
            gram, follows = linear.reduced(0.0)
        except np.linalg.LinAlgError:
            return None
        information = scale * gram[1:, 1:]
        of_starts = linear.of_starts * np.outer(self.spreads, self.spreads)
        prior = np.eye(len(self.spreads)) + scale * of_starts
        cost = _RESTART * (len(self.firsts) - self.series.is_first.sum())
        cost += system.form_length + 0.5 * np.linalg.slogdet(prior)[1].sum()
        cost += coding.digits(values**2 * information.diagonal().clip(0))
        if not math.isfinite(cost) or len(fitted.sizes) != len(values):
            return None
        order = [abs(values).tolist().index(size) for size in fitted.sizes]
        signs = np.sign(values[order])
        information = information[np.ix_(order, order)] * np.outer(signs, signs)
        drifts = -follows[:, :, 1:][:, :, order] * signs
        steady = np.add.reduceat(((self.spreads / self.noise) ** 2).sum(axis=1), self.firsts)
        growth = float(np.sqrt(np.einsum("sii->s", of_starts) / steady).max())
        return Fit(
            fitted, linear.paths, linear.misfits, information, drifts, growth, cost, self._residual_cost(linear.misfits)
        )


class _Linear:
    """The normal equations of each stretch. Their columns are the residuals, the constants and the start."""

    def __init__(self, paths: np.ndarray, misfits: np.ndarray, grams: np.ndarray, n_values: int) -> None:
        self.paths, self.misfits, self.loss, end = paths, misfits, float(grams[:, 0, 0].sum()), 1 + n_values
        self.scale = 0.5 / float(misfits.mean())  # nats for each unit of loss
        self.shared, self.mixed, self.of_starts = (
            grams[:, :end, :end].sum(0),
            grams[:, end:, :end],
            grams[:, end:, end:],
        )

    def reduced(self, damping: float) -> tuple[np.ndarray, np.ndarray]:
        """The equations with the starts solved for, and how each start follows the other columns."""
        damped = self.of_starts * (1 + (damping + 1e-13) * np.eye(self.of_starts.shape[1]))
        follows = np.linalg.solve(damped, self.mixed)
        return self.shared - np.einsum("sij,sik->jk", self.mixed, follows), follows

    def step(self, damping: float, is_fixed: bool) -> tuple[np.ndarray, np.ndarray, float]:
        """The changes of the constants and of the starts, and the fall in loss that they promise."""
        gram, follows = self.reduced(damping)
        moves = np.zeros(len(gram) - 1)
        if len(moves) and not is_fixed:
            ridge = np.diag((damping + 1e-13) * self.shared.diagonal()[1:] + 1e-300)
            moves = np.linalg.solve(gram[1:, 1:] + ridge, gram[1:, 0])
        return moves, follows[:, :, 0] - follows[:, :, 1:] @ moves, self.loss - gram[0, 0] + moves @ gram[1:, 0]
