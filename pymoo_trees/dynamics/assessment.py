"""Giving a fitted system its starts and its errors, by the noise model of any other fit."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import Any

import numpy as np

from pymoo_trees.dynamics.integrator import SolvedSystem
from pymoo_trees.dynamics.settings import SETTINGS
from pymoo_trees.formula.description import given_constants
from pymoo_trees.results.dynamics.equations import DynamicsModel
from pymoo_trees.statistics import fitting
from pymoo_trees.statistics.noise import Observations
from pymoo_trees.statistics.noise_choice import Design, choose_noise
from pymoo_trees.statistics.uncertainty import estimate


class Assessment:
    """A system's measured values as one target, and a `fitting.Function` of the model's own constants.

    Several states are each in units of their noise. Any further `constants` are starts, which are projected out.
    """

    def __init__(
        self, model: DynamicsModel, system: SolvedSystem, constants: np.ndarray, observations: Observations
    ) -> None:
        self.model = model
        self.system = system
        self.constants = constants
        self.count = len(model.formula.parameters.values)
        self.y = observations.y
        self.states = np.unique(system.states, return_inverse=True)[1]
        self.units = np.ones(len(self.y))
        assert observations.weights is not None
        if self.states.any():
            self.units = np.sqrt(self._by_state(1 / observations.weights))[self.states]
        noise = replace(observations.noise, weights=observations.weights * self.units**2)
        self.observations = Observations(self.y / self.units, noise)

    def values(self, constants: np.ndarray) -> np.ndarray:
        return self.system.values(np.append(constants, self.constants[self.count :])) / self.units

    def jacobian(self, constants: np.ndarray, factors: Any = 1.0) -> Any:
        system = self.system
        if self.count == len(self.constants):
            return system.jacobian(constants, factors / self.units)
        lanes = system.lanes(np.append(constants, self.constants[self.count :]))[system.rows, system.states, 1:]
        own, starts = np.hsplit(lanes * (factors / self.units)[:, None], [self.count])
        order = np.argsort(system.segments, kind="stable")
        for rows in np.split(order, np.flatnonzero(np.diff(system.segments[order])) + 1):
            basis = starts[rows] * system.integrator.spreads
            own[rows] -= basis @ np.linalg.lstsq(basis, own[rows])[0]
        return own

    def run(self, converged: bool = True) -> None:
        model, system = self.model, self.system
        series = system.integrator.series
        firsts = system.integrator.is_start
        model.set_starts(series.runs[firsts] + 1, series.times[firsts], system.starts(self.constants))
        model.held = sorted(series.held)
        model.order = series.order

        parameters = model.formula.parameters
        is_given = model.formula.is_given
        bounds = parameters.each("low"), parameters.each("high")
        predictions = self.values(parameters.values)
        # A profile takes hundreds of solutions, some of them with extreme constants.
        is_profiled = is_given and self.count <= SETTINGS.most_profiled and not system.integrator.was_stiff
        system.integrator.stiff_calls = math.inf if system.integrator.was_stiff else 0

        def refit(likelihood: Any) -> np.ndarray:
            weighted = self.observations.under(likelihood=likelihood)
            found = fitting.fit(self, parameters.values, weighted, bounds, max_steps=20 * is_given, tolerance=1e-6)
            return self.values(found.values)

        matrix = np.column_stack([series.times[system.rows], self.states, series.runs[system.rows]])
        chosen = choose_noise(
            self.observations, predictions, Design(matrix, [1, 2], [0, 1, 2], len(self.constants)), refit
        )
        chosen = chosen.under(likelihood=self.observations.likelihood)
        n_values = max(len(self.y) - len(self.constants) + self.count, 1)  # each start has used up one
        options: Any = {"n_rows": n_values, "converged": converged, "bounds": bounds if is_profiled else None}
        fit, expected = estimate(self, parameters.values, chosen, np.zeros(self.count), **options)

        squares = self._by_state((self.y - predictions * self.units) ** 2)
        variances = self._by_state((self.y - self._by_state(self.y)[self.states]) ** 2)
        model.n_rows = int(series.is_measured.any(axis=1).sum())
        model.train_error = float(squares[self.states].mean())
        optimism = expected / fit.rmse[0] ** 2 * (2 * len(self.y) / n_values - 1)
        model.expected_error = model.train_error * optimism if model.train_error else 0.0
        dependence = fit.dependence
        if dependence is not None:
            dependence = dependence._replace(
                column=None, effective_rows=dependence.effective_rows * model.n_rows / n_values
            )
        model.uncertainty = replace(
            fit,
            noise=fit.noise if len(squares) == 1 and is_given else squares * len(self.y) / fit.dof,
            dof=fit.dof * np.bincount(self.states) / len(self.y),
            effective_dof=fit.free_dof(),
            rmse=np.sqrt(squares),
            r_squared=1 - squares / np.where(variances > 0, variances, np.nan),
            n_rows=float(model.n_rows),
            dependence=dependence,
        )
        if is_given:
            code = chosen.code(predictions)
            digits = given_constants(self.count, predictions, chosen.unit_weights / code.variance)
            model.description_length = code.nats + float(np.log(self.units).sum()) + digits
            model.error = float(np.exp(np.log(squares).mean()))
            model.objectives = {"error": model.error, "formula_size": float(model.formula_size)}

    def _by_state(self, values: np.ndarray) -> np.ndarray:
        """Their means."""
        return np.bincount(self.states, values) / np.bincount(self.states)
