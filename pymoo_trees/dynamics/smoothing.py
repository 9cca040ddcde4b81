"""A first guess at the true states and their rates, and at the noise, before there is any equation."""

from __future__ import annotations

import math

import numpy as np
from scipy.interpolate import BSpline, CubicSpline
from scipy.linalg import eigh

from pymoo_trees.results.dynamics.series import Series

EXACT = 1e-6  # noise below this share of a state's spread is taken for rounding
_SPLINE_ROWS, _MOST_KNOTS = 1000, 150
_STIFFNESSES = 10.0 ** np.arange(-4, 13, 0.25)[:, None, None]
_CAUTION = 1.4  # the price of a degree of freedom; at 1, cross-validation now and then follows the noise
_LARGEST_MOVE = 0.25  # of a column from one thinned row to the next, as a share of its spread
_KNEES = (math.inf, 1.0, 0.3, 0.1, 0.03, 0.01, 0.003)  # as shares of a state's root mean square
_KNEE_COST = 3.0  # nats, for noise that is not simply absolute


def smoothed(series: Series) -> tuple[np.ndarray, np.ndarray]:
    """The states and their rates, from a spline for each state in each trajectory."""
    states, rates = np.empty(series.states.shape), np.empty(series.states.shape)
    for whole in series.trajectories:
        for rows in np.array_split(np.r_[whole], math.ceil((whole.stop - whole.start) / _SPLINE_ROWS)):
            states[rows], rates[rows] = _splines(series.times[rows], series.states[rows])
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


def _splines(times: np.ndarray, states: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Splines with a penalty on bending, whose stiffness generalised cross-validation picks for each state."""
    count, span, degree = len(times), np.ptp(times), 5 if len(times) > 30 else 3
    x, centres, spreads = (times - times[0]) / span, np.median(states, axis=0), spreads_of(states)
    y, knots = (states - centres) / spreads, np.quantile(x, np.linspace(0, 1, np.clip(count - degree, 2, _MOST_KNOTS)))
    basis = BSpline(np.pad(knots, degree, "edge"), np.eye(len(knots) + degree - 1), degree)
    grid, order = np.quantile(knots, np.linspace(0, 1, 4 * len(knots))), min(3, degree - 1)
    values, bends = basis(x), basis(grid, order) * np.gradient(grid)[:, None] ** order
    gram, penalty = values.T @ values, bends.T @ bends
    # Along these axes both matrices are diagonal, so every stiffness is tried at once.
    shares, axes = eigh(gram, gram + penalty * np.trace(gram) / np.trace(penalty) + 1e-12 * np.eye(len(gram)))
    values, shares = values @ axes, shares.clip(0, 1)[:, None]
    divisors = shares + _STIFFNESSES * (1 - shares)
    weights, freedom = values.T @ y / divisors, (shares / divisors).sum(axis=1)
    scores = ((y - values @ weights) ** 2).sum(axis=1) / np.maximum(count - _CAUTION * freedom, 0.5) ** 2
    best = scores.argmin(axis=0)
    chosen = weights[best, :, np.arange(len(best))].T
    misses = y - values @ chosen
    is_streaky = ((misses[1:] * misses[:-1]).sum(axis=0) > 0.3 * (misses**2).sum(axis=0) + count * EXACT**2).any()
    if count > 1.2 * _MOST_KNOTS and (is_streaky or freedom[best].max() > 0.6 * _MOST_KNOTS):  # too few knots
        first, second = (_splines(times[rows], states[rows]) for rows in np.array_split(np.arange(count), 2))
        return np.vstack([first[0], second[0]]), np.vstack([first[1], second[1]])
    return centres + spreads * (values @ chosen), basis(x, 1) @ (axes @ chosen) * spreads / span
