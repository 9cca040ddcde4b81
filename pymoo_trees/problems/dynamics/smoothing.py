"""A first guess at the true states and their rates, and at the noise, before there is any equation."""

from __future__ import annotations

import math

import numpy as np
from scipy.interpolate import CubicSpline, splev, splrep

from pymoo_trees.models.dynamics.series import Series

EXACT = 1e-6  # noise below this share of a state's spread is taken for rounding
_SPLINE_ROWS = 1000
_LARGEST_MOVE = 0.25  # of a column from one thinned row to the next, as a share of its spread
_KNEES = (math.inf, 1.0, 0.3, 0.1, 0.03, 0.01, 0.003)  # as shares of a state's root mean square
_KNEE_COST = 3.0  # nats, for noise that is not simply absolute


def smoothed(series: Series) -> tuple[np.ndarray, np.ndarray]:
    """The states and their rates, from a spline for each state in each trajectory."""
    states, rates = np.empty(series.states.shape), np.empty(series.states.shape)
    for whole in series.trajectories:
        for rows in np.array_split(np.r_[whole], math.ceil((whole.stop - whole.start) / _SPLINE_ROWS)):
            for at, values in enumerate(series.states[rows].T):
                states[rows, at], rates[rows, at] = _spline(series.times[rows], values)
    return states, rates


def interpolated(series: Series) -> tuple[np.ndarray, np.ndarray]:
    """The states as they are, and the rates of a spline through every one."""
    parts = ((series.times[rows], series.states[rows]) for rows in series.trajectories)
    return series.states, np.vstack([CubicSpline(times, states)(times, 1) for times, states in parts])


def excerpts(series: Series, states: np.ndarray, most_rows: int) -> list[np.ndarray]:
    """Runs of rows that stand for a long series: as thinned as its smooth `states` allow, and then spread over it."""
    columns = np.hstack([states, series.forcing])
    moves = np.diff(columns, axis=0)[~series.is_first[1:]] / spreads_of(columns)
    pace = max(np.sqrt(np.mean(moves**2, axis=0)).max(), 1e-12)
    stride = max(1, min(math.ceil(len(series) / most_rows), int(_LARGEST_MOVE / pace)))
    runs = [np.r_[rows][:: max(1, min(stride, (rows.stop - rows.start) // 8))] for rows in series.trajectories]
    if (total := sum(map(len, runs))) <= 1.25 * most_rows:
        return runs
    runs = [part for run in runs for part in np.array_split(run, math.ceil(4 * len(run) / most_rows))]
    return [runs[at] for at in np.linspace(0, len(runs) - 1, math.ceil(len(runs) * most_rows / total)).astype(int)]


def spreads_of(states: np.ndarray) -> np.ndarray:
    spreads = np.maximum(states.std(axis=0), 1e-6 * abs(states).max(axis=0))
    return np.where(spreads > 0, spreads, 1.0)


def noise_of(states: np.ndarray, paths: np.ndarray) -> np.ndarray:
    """The standard deviation of each value about its path: constant or, above some knee, in proportion to the path."""
    noise, floors = np.empty(states.shape), EXACT * spreads_of(states)
    for at, (values, path) in enumerate(zip(states.T, paths.T, strict=True)):
        shapes = np.hypot(1, path / (np.sqrt(np.mean(values**2)) or 1.0) / np.array(_KNEES)[:, None])
        sizes = np.sqrt(np.mean(((values - path) / shapes) ** 2, axis=1, keepdims=True))
        options = np.maximum(sizes * shapes, floors[at])
        noise[:, at] = options[np.argmin(np.log(options).sum(axis=1) + _KNEE_COST * np.isfinite(_KNEES))]
    return noise


def _spline(times: np.ndarray, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Ever closer splines are tried, with knots where they are needed, and generalised cross-validation picks one."""
    count, span, centre, spread = len(times), np.ptp(times), values.mean(), values.std()
    if not np.ptp(values):
        return values, np.zeros(count)
    x, y, degree = (times - times[0]) / span, (values - centre) / spread, 5 if count > 30 else 3
    best, least = None, math.inf
    for misfit in count * 0.5 ** np.arange(1, 40):
        spline, found = splrep(x, y, k=degree, s=misfit, full_output=True)[:2]
        left = count - (len(spline[0]) - degree - 1)
        if best is not None and (left < 0.1 * count or found / left**2 > 3 * least):
            break
        if (score := found / max(left, 1) ** 2) < least:
            best, least = spline, score
    return centre + spread * splev(x, best), splev(x, best, der=1) * spread / span
