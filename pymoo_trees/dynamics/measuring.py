"""From a fit to a model, and from a model back to its paths along any rows."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from pymoo_trees.dynamics.assessment import Assessment
from pymoo_trees.dynamics.shooting import Shooting, SystemFit, shortest_horizon
from pymoo_trees.dynamics.smoothing import noise_of, smoothed, spreads_of
from pymoo_trees.dynamics.systems import as_published
from pymoo_trees.errors import InputError
from pymoo_trees.formula.formula import Formula
from pymoo_trees.formula.parameters import Parameters
from pymoo_trees.results.dynamics.equations import DynamicsModel
from pymoo_trees.results.dynamics.series import Series

LEAST_VALUES = 4  # of each state in each trajectory
_UNFOLLOWED = 4.0, 0.01  # a mean squared residual above these multiples of the noise's variance and of the state's


def model_of(fit: SystemFit, shooting: Shooting) -> DynamicsModel:
    """Its `error` is the geometric mean of the states' mean squared residuals, each row weighted by its noise."""
    series = shooting.series
    model = DynamicsModel.of_rates(as_published(fit.formula, series.order))
    model.error = float(np.exp(np.log(fit.misfits).mean() + 2 * np.log(shooting.noise[series.is_measured]).mean()))
    model.train_error = float(np.nanmean((series.states - fit.paths) ** 2))
    model.description_length = float(fit.length)
    return model


def assess_found(model: DynamicsModel, fit: SystemFit, shooting: Shooting) -> None:
    model.horizon = shooting.horizon if shooting.horizon < shooting.series.longest else None
    constants = np.append(model.formula.parameters.values, fit.paths[shooting.firsts])
    Assessment(model, shooting.solved(model.formula), constants, shooting.observations).run()


def unfollowed(fit: SystemFit, shooting: Shooting) -> list[str]:
    """The states whose residuals are motion, and not noise.

    The noise is measured by how far each value lies from the line through its neighbours (Gasser et al. 1986).
    """
    series = shooting.series
    names = []
    for at, name in enumerate(series.names[: series.n_rates]):
        rows = series.is_measured[:, at]
        times, values, runs = series.times[rows], series.states[rows, at], series.runs[rows]
        shares = (times[1:-1] - times[:-2]) / (times[2:] - times[:-2])
        bends = (1 - shares) * values[:-2] + shares * values[2:] - values[1:-1]
        noise = np.mean((bends**2 / (1 + shares**2 + (1 - shares) ** 2))[runs[:-2] == runs[2:]])
        if np.mean((values - fit.paths[rows, at]) ** 2) > max(_UNFOLLOWED[0] * noise, _UNFOLLOWED[1] * values.var()):
            names.append(name)
    return names


def smoothable(series: Series) -> Series:
    """With replicates averaged, and without the rows that hold nothing."""
    series = series.averaged()
    for label, rows in zip(series.labels, series.trajectories, strict=True):
        for name, count in zip(series.names[: series.n_rates], series.is_measured[rows].sum(axis=0), strict=False):
            if count < LEAST_VALUES:
                raise InputError(
                    f"Trajectory {label}: A trajectory needs at least {LEAST_VALUES} rows at different times, but"
                    f" {name!r} has {count}. For a state that is not measured, see order=2 and fit_equations."
                )
    rows = ~np.isnan(series.columns).all(axis=1)
    return replace(series, times=series.times[rows], columns=series.columns[rows], runs=series.runs[rows])


def followed(formula: Formula, series: Series, horizon: int | None) -> tuple[np.ndarray, np.ndarray] | None:
    """The paths with only their starts fitted, and the rows of those starts. None if the system explodes."""
    fixed = Formula(formula.bound, formula.inputs, Parameters.of([]))
    paths = smoothed(series)[0]
    spreads = spreads_of(paths)
    noise = noise_of(series, paths, spreads)
    longest = min(horizon or series.longest, series.longest)
    length = shortest_horizon(series)
    while True:
        shooting = Shooting(series, noise, spreads, min(length, longest))
        with np.errstate(all="ignore"):
            fit = shooting.fit(fixed, paths, 30)
        if fit is None:
            return None
        if length >= longest:
            return fit.paths, shooting.firsts
        paths = fit.paths
        length *= 4
