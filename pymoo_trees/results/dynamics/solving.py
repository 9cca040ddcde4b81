"""Integrating any rates by SciPy's LSODA, which turns to implicit steps where a system is stiff (Petzold, 1983)."""

from __future__ import annotations

from collections.abc import Callable
from itertools import pairwise
from typing import Any

import numpy as np

from pymoo_trees.results.dynamics.series import Series

TOLERANCE = 1e-9
_CALLS_A_ROW = 200  # of the rates, besides those that the caller allows

Rates = Callable[[np.ndarray, np.ndarray], Any]
"""Of the states and the forcing inputs."""


def solved(
    rates: Rates, series: Series, start: np.ndarray, floors: np.ndarray, most_calls: int
) -> tuple[np.ndarray, float | None]:
    """The states along one trajectory, which are NaN after a failure, and the time of that failure.

    A step may err by `TOLERANCE` times a state's size plus its floor.
    """
    from scipy.integrate import solve_ivp

    forcing = series.forcing
    clock = series.times - series.times[0]
    spans = np.diff(series.times)[:, None]
    slopes = series.ramps[:-1] / np.where(spans > 0, spans, np.inf)
    calls_left = most_calls + _CALLS_A_ROW * len(series)

    def derivative(time: float, state: np.ndarray, row: int) -> np.ndarray:
        nonlocal calls_left
        calls_left -= 1
        found = np.ravel(rates(state, forcing[row] + slopes[row] * (time - clock[row])))
        if calls_left < 0 or not abs(found).max() < 1e150:
            raise FloatingPointError(time)
        return found

    # The solver starts afresh wherever an input bends or jumps, or it might step over a pulse.
    jumps = (np.diff(forcing, axis=0) != 0) & (slopes == 0)
    bends = 1 + np.flatnonzero((jumps[:-1] | (np.diff(slopes, axis=0) != 0)).any(axis=1))
    paths = np.full((len(series), len(start)), np.nan)
    paths[0] = start
    for begin, end in pairwise([0, *bends.tolist(), len(series) - 1]):
        times, places = np.unique(clock[begin : end + 1], return_inverse=True)
        if len(times) == 1:
            paths[begin : end + 1] = paths[begin]
            continue
        limits = {"rtol": TOLERANCE, "atol": TOLERANCE * floors}
        try:
            run = solve_ivp(derivative, times[[0, -1]], paths[begin], "LSODA", times, args=(begin,), **limits)
        except FloatingPointError as error:
            return paths, series.times[0] + error.args[0]
        if not run.success:
            return paths, series.times[0] + times[max(len(run.t) - 1, 0)]
        paths[begin + 1 : end + 1] = run.y.T[places[1:]]
    return paths, None
