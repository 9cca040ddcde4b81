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
_SCALES = (math.inf, 1.0, 0.3, 0.1, 0.03, 0.01, 0.003)  # of the noise, as shares of a state's root mean square
_SCALE_COST = 3.0  # nats, for noise that is not simply absolute


def smoothed(series: Series, is_rough: bool = False) -> tuple[np.ndarray, np.ndarray]:
    """The states and the highest derivatives, from a spline for each measured state in each trajectory.

    One that `is_rough` passes through every value.
    """
    curves = np.empty((series.order + 1, len(series), series.n_rates))
    for rows in series.trajectories:
        masks, kinds = np.unique(series.is_measured[rows, : series.n_rates], axis=1, return_inverse=True)
        for kind, mask in enumerate(masks.T):  # states with the same gaps are smoothed together
            states = np.flatnonzero(kinds == kind)
            times = series.times[rows[mask]]
            values = series.states[np.ix_(rows[mask], states)]
            at = series.times[rows].clip(times[0], times[-1])
            splines = _interpolated if is_rough else _smoothed
            curves[:, rows[:, None], states] = splines(times, values, at, series.order)
    return np.hstack(list(curves[:-1])), curves[-1]


def excerpts(series: Series, states: np.ndarray, most_rows: int) -> list[np.ndarray]:
    """Runs of rows that stand for a long series: as thinned as its smooth `states` allow, and then spread over it."""
    columns = np.hstack([states, series.forcing])
    moves = np.diff(columns, axis=0)[~series.is_first[1:]] / spreads_of(columns)
    pace = max(np.sqrt(np.mean(moves**2, axis=0)).max(), 1e-12)
    stride = max(1, min(math.ceil(len(series) / most_rows), int(_LARGEST_MOVE / pace)))
    runs = [rows[:: max(1, min(stride, len(rows) // 8))] for rows in series.trajectories]
    if (total := sum(map(len, runs))) <= 1.25 * most_rows:
        return runs
    runs = [part for run in runs for part in np.array_split(run, math.ceil(4 * len(run) / most_rows))]
    return [runs[at] for at in np.linspace(0, len(runs) - 1, math.ceil(len(runs) * most_rows / total)).astype(int)]


def spreads_of(states: np.ndarray) -> np.ndarray:
    spreads = np.maximum(states.std(axis=0), 1e-6 * abs(states).max(axis=0))
    return np.where(spreads > 0, spreads, 1.0)


def noise_of(series: Series, paths: np.ndarray, spreads: np.ndarray) -> np.ndarray:
    """The standard deviation of each value about its path: constant or, above some scale, in proportion to the path."""
    noise = np.ones(paths.shape)
    for at in range(series.n_rates):
        rows = series.is_measured[:, at]
        values = series.states[rows, at]
        shapes = np.hypot(1, paths[:, at] / (np.sqrt(np.mean(values**2)) or 1.0) / np.array(_SCALES)[:, None])
        sizes = np.sqrt(np.mean(((values - paths[rows, at]) / shapes[:, rows]) ** 2, axis=1, keepdims=True))
        options = np.maximum(sizes * shapes, EXACT * spreads[at])
        noise[:, at] = options[np.argmin(np.log(options[:, rows]).sum(axis=1) + _SCALE_COST * np.isfinite(_SCALES))]
    return noise


def _interpolated(times: np.ndarray, states: np.ndarray, at: np.ndarray, order: int) -> np.ndarray:
    spline = CubicSpline(times, states)
    return np.array([spline(at, derivative) for derivative in range(order + 1)])


def _smoothed(times: np.ndarray, states: np.ndarray, at: np.ndarray, order: int) -> np.ndarray:
    """By derivative, time in `at` and state: penalised splines (Eilers and Marx 1996).

    Generalised cross-validation picks each state's stiffness (Craven and Wahba 1979).
    """

    def in_parts(n_parts: int) -> np.ndarray:
        parts = np.array_split(np.arange(len(times)), n_parts)
        wanted = np.split(at, np.searchsorted(at, [times[rows[0]] for rows in parts[1:]]))
        return np.hstack(
            [_smoothed(times[rows], states[rows], own, order) for rows, own in zip(parts, wanted, strict=True)]
        )

    count = len(times)
    if count > _SPLINE_ROWS:
        return in_parts(math.ceil(count / _SPLINE_ROWS))
    span = np.ptp(times)
    degree = 5 if count > 30 else 3
    x = (times - times[0]) / span
    centres, spreads = np.median(states, axis=0), spreads_of(states)
    y = (states - centres) / spreads
    knots = np.quantile(x, np.linspace(0, 1, np.clip(count - degree, 2, _MOST_KNOTS)))
    basis = BSpline(np.pad(knots, degree, "edge"), np.eye(len(knots) + degree - 1), degree)
    grid = np.quantile(knots, np.linspace(0, 1, 4 * len(knots)))
    penalised = min(3, degree - 1)
    values = basis(x)
    bends = basis(grid, penalised) * np.gradient(grid)[:, None] ** penalised
    gram, penalty = values.T @ values, bends.T @ bends
    # Along these axes both matrices are diagonal, so every stiffness is tried at once.
    shares, axes = eigh(gram, gram + penalty * np.trace(gram) / np.trace(penalty) + 1e-12 * np.eye(len(gram)))
    values = values @ axes
    shares = shares.clip(0, 1)[:, None]
    divisors = shares + _STIFFNESSES * (1 - shares)
    weights = values.T @ y / divisors
    freedom = (shares / divisors).sum(axis=1)
    scores = ((y - values @ weights) ** 2).sum(axis=1) / np.maximum(count - _CAUTION * freedom, 0.5) ** 2
    best = scores.argmin(axis=0)
    chosen = weights[best, :, np.arange(len(best))].T
    misses = y - values @ chosen
    is_correlated = ((misses[1:] * misses[:-1]).sum(axis=0) > 0.3 * (misses**2).sum(axis=0) + count * EXACT**2).any()
    if count > 1.2 * _MOST_KNOTS and (is_correlated or freedom[best].max() > 0.6 * _MOST_KNOTS):  # too few knots
        return in_parts(2)
    wanted = ((at - times[0]) / span).clip(0, 1)
    rates = [basis(wanted, nth) @ (axes @ chosen) * spreads / span**nth for nth in range(1, order + 1)]
    return np.array([centres + spreads * (basis(wanted) @ axes @ chosen), *rates])
