"""What the plot of a system's trajectories shows."""

from __future__ import annotations

from contextlib import suppress
from typing import Any

import numpy as np

from pymoo_trees.errors import InputError
from pymoo_trees.plots.trajectories import Track, draw_trajectories
from pymoo_trees.results.dynamics.series import Series
from pymoo_trees.results.dynamics.simulation import Simulation

_CURVE_POINTS = 600


def plot_trajectories(model: Any, series: Series, figure: Any) -> Any:
    """Each of the `DynamicsModel`'s starts begins a curve, which ends before the next."""
    if model.starts is None or model.starts.index[-1][0] != len(series.trajectories):
        raise InputError("The model has no starts for these trajectories. Give the rows that it was fitted to.")
    runs = model.inputs.schema[-1].categories
    curves = []
    for (number, began), start in model.starts.iterrows():
        later = model.starts.loc[number].index
        rows = series.trajectories[number - 1]
        rows = rows[(series.times[rows] >= began) & (series.times[rows] < min(later[later > began], default=np.inf))]
        if not len(rows):
            continue
        times = np.linspace(began, series.times[rows[-1]], max(_CURVE_POINTS // len(model.starts), 100))
        part = series.take([rows]).with_rows(np.zeros(len(times), int), times)
        simulation = Simulation(model, part, None if model.initial else start, runs[number - 1] if runs else None)
        band = None
        if model.initial:
            with suppress(InputError):  # it has no errors
                band = np.hsplit(simulation.interval(0.95).to_numpy(), 2)
        curves.append(Track(number - 1, part.times, simulation.paths()[0], band))
    points = [Track(at, series.times[rows], series.states[rows]) for at, rows in enumerate(series.trajectories)]
    return draw_trajectories(figure, model.states, series.time_name, series.labels, points, curves)
