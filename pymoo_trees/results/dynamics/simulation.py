"""One trajectory of a fitted system, and how far the errors of its constants could move it."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from pymoo_trees.errors import InputError, unknown
from pymoo_trees.formula.expression.predicting import float_function
from pymoo_trees.formula.program import Program
from pymoo_trees.results.dynamics.series import Series
from pymoo_trees.results.dynamics.solving import solved
from pymoo_trees.results.inference import tables

_STEP = 0.01  # in standard errors, of the differences that give the band


class Simulation:
    """Of a `DynamicsModel`, at the times of a series. With no `start`, it begins where the model's `run` did."""

    def __init__(self, model: Any, series: Series, start: Any, run: Any) -> None:
        if len(series.trajectories) > 1:
            raise InputError("t must be one column of times: simulate one trajectory at a time.")
        self.model = model
        self.times = pd.Index(series.times, name="t")
        runs = model.inputs.schema[-1].categories
        is_by_run = start is None or model.inputs.columns[-1] in model.features
        if runs and (run is not None or is_by_run) and str(run) not in runs:
            raise unknown("run", run if run is None else str(run), runs)
        self._run = runs.index(str(run)) if str(run) in runs else 0
        self._label = runs[self._run :][:1]
        self._start = None
        if start is None and model.initial is not None:
            began = model.starts.index[self._run][1]
            if series.times[0] < began:
                raise InputError(f"The fitted trajectory begins at t = {began:.12g}. For earlier times, give a start.")
            series = series.with_rows(np.zeros(1, int), np.array([began]))
        else:
            self._start = _checked_start(start, model.states)
        self.series = series

    def paths(self, values: np.ndarray | None = None) -> tuple[np.ndarray, float | None]:
        """The states, which are NaN after a failure, and the time of that failure."""
        model = self.model
        formula = model.formula if values is None else model.formula.at(values)
        function = float_function(formula.bound, model.inputs)
        start = self._start
        if start is None:
            row = np.r_[np.zeros(len(model.states)), self.series.forcing[0], [self._run] * len(self._label)]
            start = Program(model.initial, row[None]).values(formula.parameters.values)

        def rates(states: np.ndarray, forcing: np.ndarray) -> Any:
            return function(*states.tolist(), *forcing.tolist(), *self._label)

        # A state may sink through many decades and grow again, so each is held to its own size. That fails where one
        # is only the rounding of a difference.
        ranges = model.inputs.ranges
        sizes = np.zeros(len(start)) if ranges is None else abs(np.asarray(ranges))[: len(start)].max(axis=1)
        least = np.fmin(np.where(start, abs(start), np.nan), np.where(sizes, sizes, np.nan))
        for share, most_calls in (1e-40, 30_000), (1e-3, 500_000):
            paths, stop = solved(rates, self.series, start, share * np.nan_to_num(least, nan=1.0), most_calls)
            if stop is None:
                break
        return paths[-len(self.times) :], stop

    def table(self) -> pd.DataFrame:
        paths, stop = self.paths()
        if stop is not None:
            raise InputError(f"From this start the equations explode, or are undefined, near t = {stop:.6g}.")
        return pd.DataFrame(paths, self.times, self.model.states)

    def interval(self, level: float) -> pd.DataFrame:
        """By the delta method. A state that depends on what the rows left open has no limits."""
        fit = tables.uncertainty_of(self.model)
        tables.check_level(level)
        if fit.covariance.root is None or fit.covariance.blind is None:
            raise InputError("This model keeps no covariances, which a band needs: it has too many constants.")
        paths = self.table()
        parameters = self.model.formula.parameters
        spans = zip(parameters.constants, parameters.spans, strict=True)
        own = [span.start + self._run * (constant.column is not None) for constant, span in spans]

        def change(step: np.ndarray) -> np.ndarray:
            values = parameters.values.copy()
            values[own] += step
            return self.paths(values)[0] - paths.to_numpy()

        variances = np.zeros(paths.shape)
        for axis in np.linalg.qr(fit.covariance.root[own].T, mode="r"):
            variances += (change(_STEP * axis) / _STEP) ** 2
        if np.isinf(fit.covariance.stderr[own]).any():
            for axis in fit.covariance.blind[own].T:
                step = 1e-4 * axis / np.max(abs(axis) / (abs(parameters.values[own]) + 1e-300))
                variances[abs(change(step)) > 1e-6 * abs(paths.to_numpy()).max(axis=0)] = np.inf
        margins = fit.multiple(level) * np.sqrt(variances)
        return pd.concat({"low": paths - margins, "high": paths + margins}, axis=1)


def _checked_start(start: Any, states: list[str]) -> np.ndarray:
    if isinstance(start, pd.DataFrame) and len(start) == 1:
        start = start.iloc[0]
    if isinstance(start, Mapping) or (isinstance(start, pd.Series) and start.index.inferred_type == "string"):
        if missing := [name for name in states if name not in start]:
            raise InputError(f"start has no value for {missing[0]!r}.")
        start = [start[name] for name in states]
    try:
        values = np.ravel(np.asarray(start, float))
    except (TypeError, ValueError):
        values = np.empty(0)
    if len(values) != len(states) or not np.isfinite(values).all():
        raise InputError(f"start needs a number for each of {states}, not {start!r}.")
    return values
