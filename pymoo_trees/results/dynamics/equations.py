"""A model whose results are the rates of its first columns."""

from __future__ import annotations

from collections.abc import Mapping
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from pymoo_trees.errors import InputError
from pymoo_trees.exports import latex
from pymoo_trees.formula.expression.predicting import float_function
from pymoo_trees.results.base import checked_digits
from pymoo_trees.results.dynamics.series import checked_times, numeric_columns
from pymoo_trees.results.model import Model
from pymoo_trees.results.storage.json_trees import (
    expect_index,
    expect_list,
    number_from_json,
    number_to_json,
    numbers_from_json,
)
from pymoo_trees.trees.parser import one_line

_CALLS, _CALLS_A_ROW = 500_000, 200  # of the rates, after which a simulation is given up
_TOLERANCE = 1e-9


def rate_name(state: str) -> str:
    return f"d({state})/dt"


class DynamicsModel(Model):
    """A system of differential equations. `predict` and the exports give the rates, and `simulate` integrates them.

    After a fit, `starts` is a DataFrame of the fitted starting states, by trajectory and time. `horizon` is None or, if
    the trajectories had to be cut into stretches, the most rows in one.
    """

    starts: Any
    horizon: int | None
    _is_system = True

    @classmethod
    def of(cls, model: Model) -> DynamicsModel:
        """The system that a model stands for, if its targets are named like ``d(x)/dt`` after its first columns."""
        if not isinstance(model, Model) or [*model.targets] != [
            rate_name(name) for name in model.inputs.columns[: len(model.targets)]
        ]:
            raise InputError("This is no system of differential equations: its results are not its columns' rates.")
        system = cls.__new__(cls)
        vars(system).update({"starts": None, "horizon": None} | vars(model), _is_system=True)
        return system

    def extra_fields(self) -> dict[str, Any]:
        fields = {"system": True, "horizon": None if self.horizon is None else int(self.horizon)}
        if self.starts is None:
            return fields
        starts = [
            {"trajectory": int(number), "t": float(time), "states": [number_to_json(state) for state in states]}
            for (number, time), states in self.starts.iterrows()
        ]
        return fields | {"starts": starts}

    def read_extra_fields(self, entry: dict[str, Any]) -> None:
        self.starts = self.horizon = None
        if entry.get("horizon") is not None:
            self.horizon = expect_index(entry["horizon"], 2**63, "the horizon")
        if entry.get("starts") is not None:
            starts = expect_list(entry["starts"], dict, "the starts")
            numbers = [expect_index(start.get("trajectory"), 2**63, "a start's trajectory") for start in starts]
            times = [number_from_json(start.get("t"), "a start's time") for start in starts]
            states = [numbers_from_json(start.get("states"), len(self.states), "a start's states") for start in starts]
            index = pd.MultiIndex.from_arrays([numbers, times], names=["trajectory", "t"])
            self.starts = pd.DataFrame(states, index, self.states)

    @property
    def states(self) -> list[str]:
        return list(self.inputs.columns[: len(self.targets)])

    @property
    def forcing(self) -> list[str]:
        """The columns that are given at every time, and not integrated."""
        return list(self.inputs.columns[len(self.targets) :])

    def to_sympy(self, simplify: bool = False, time_limit: float = 10.0, **options: Any) -> dict[str, Any]:
        """Each state's rate, by the state's name."""
        rates = super().to_sympy(simplify, time_limit, **options)
        return dict(zip(self.states, rates.values() if isinstance(rates, dict) else [rates], strict=True))

    def to_text(self, digits: int | None = None) -> str:
        """An equation for each state."""
        return (f"{one_line(self.targets[0])} = " if len(self.targets) == 1 else "") + super().to_text(digits)

    def to_latex(self, digits: int | None = None) -> str:
        """An equation for each state, for LaTeX's math mode."""
        return latex.rates(self.short_reading, checked_digits(digits))

    def predict_interval(self, X: Any, level: float = 0.95, kind: str = "confidence", **noise: Any) -> Any:
        """The limits of the rates in these states."""
        if kind != "confidence" or noise:
            raise InputError("Rates are not measured, so they have no noise and only kind='confidence'.")
        return super().predict_interval(X, level, kind)

    def clamped(self) -> DynamicsModel:
        """A new system whose rates hold each column within its training range."""
        return self.of(super().clamped())

    def simulate(self, t: Any, start: Any, forcing: Any = None) -> pd.DataFrame:
        """The states at the times `t`, from `start` at the first, by SciPy's LSODA.

        `start` has a number for each state, in order or by name. `forcing` has a row for each time, and runs straight
        from one to the next.
        """
        times, first = checked_times(t), self._start(start)
        paths, stop = self._integrated(times, first, self._forcing(forcing, len(times)))
        if stop is not None:
            raise InputError(f"From this start the equations explode, or are undefined, near t = {stop:.6g}.")
        return pd.DataFrame(paths, pd.Index(times, name="t"), self.states)

    def _integrated(self, times: np.ndarray, start: np.ndarray, forcing: np.ndarray) -> tuple[np.ndarray, float | None]:
        """The states, which are NaN after a failure, and the time of that failure."""
        from scipy.integrate import solve_ivp

        rates, clock = float_function(self.expression, self.inputs), times - times[0]
        paths, calls_left = np.full((len(times), len(start)), np.nan), _CALLS + _CALLS_A_ROW * len(times)
        paths[0], ranges = start, self.inputs.ranges
        sizes = np.ones(len(start)) if ranges is None else abs(np.asarray(ranges))[: len(start)].max(axis=1)
        limits = {"rtol": _TOLERANCE, "atol": 1e-3 * _TOLERANCE * np.where(sizes > 0, sizes, 1.0)}

        def derivative(time: float, state: np.ndarray, begin: int, slope: np.ndarray) -> np.ndarray:
            nonlocal calls_left
            calls_left -= 1
            found = np.ravel(rates(*state.tolist(), *(forcing[begin] + slope * (time - clock[begin])).tolist()))
            if calls_left < 0 or not (abs(found) < 1e150).all():
                raise FloatingPointError(time)
            return found

        # The solver starts afresh wherever the forcing bends, or it might step over a pulse.
        slopes = np.diff(forcing, axis=0) / np.diff(clock)[:, None]
        bends = 1 + np.flatnonzero(np.diff(slopes, axis=0).any(axis=1))
        for begin, end in pairwise(dict.fromkeys([0, *bends.tolist(), len(times) - 1])):
            part = clock[begin : end + 1]
            try:
                run = solve_ivp(
                    derivative, part[[0, -1]], paths[begin], "LSODA", part, args=(begin, slopes[begin]), **limits
                )
            except FloatingPointError as error:
                return paths, times[0] + error.args[0]
            if not run.success:
                return paths, times[begin + max(len(run.t) - 1, 0)]
            paths[begin + 1 : end + 1] = run.y.T[1:]
        return paths, None

    def _start(self, start: Any) -> np.ndarray:
        if isinstance(start, pd.DataFrame) and len(start) == 1:
            start = start.iloc[0]
        if isinstance(start, Mapping) or (isinstance(start, pd.Series) and start.index.inferred_type == "string"):
            if missing := [name for name in self.states if name not in start]:
                raise InputError(f"start has no value for {missing[0]!r}.")
            start = [start[name] for name in self.states]
        try:
            values = np.ravel(np.asarray(start, float))
        except (TypeError, ValueError):
            values = np.empty(0)
        if len(values) != len(self.states) or not np.isfinite(values).all():
            raise InputError(f"start needs a number for each of {self.states}, not {start!r}.")
        return values

    def _forcing(self, forcing: Any, n_rows: int) -> np.ndarray:
        if forcing is None:
            if needed := [name for name in self.forcing if name in self.features]:
                raise InputError(f"These equations need forcing, with {needed} at each time.")
            return np.zeros((n_rows, len(self.forcing)))
        names, values = numeric_columns(forcing, "forcing", "u")
        if set(names) == set(self.forcing):
            values = values[:, [names.index(name) for name in self.forcing]]
        elif names != [f"u{at}" for at in range(len(self.forcing))]:
            raise InputError(f"The forcing inputs must be {self.forcing}, not {names}.")
        if len(values) != n_rows:
            raise InputError(f"t has {n_rows:,} times, but forcing has {len(values):,} rows.")
        return values
