"""A model whose results are the rates of its first columns."""

from __future__ import annotations

import copy
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from pymoo_trees.errors import InputError
from pymoo_trees.exports import latex, rounding
from pymoo_trees.formula.formula import Formula
from pymoo_trees.results.base import checked_digits
from pymoo_trees.results.dynamics.series import Series
from pymoo_trees.results.dynamics.simulation import Simulation
from pymoo_trees.results.inference.tables import uncertainty_of
from pymoo_trees.results.model import Model
from pymoo_trees.results.storage.json_forms import form_from_json, form_to_json
from pymoo_trees.results.storage.json_trees import (
    expect,
    expect_index,
    expect_list,
    number_from_json,
    number_to_json,
    numbers_from_json,
)
from pymoo_trees.trees.parser import one_line


def rate_name(state: str) -> str:
    return f"d({state})/dt"


class DynamicsModel(Model):
    """A system of differential equations. `predict` and the exports give the rates, and `simulate` integrates them.

    Attributes
    ----------
    starts
        After a fit, a DataFrame of the starting states, by trajectory and time.
    horizon
        None or, if the trajectories had to be cut into segments, the most rows in one.
    held
        The forcing inputs that keep their value from one row to the next. The others ramp.
    order
        2 if the second half of the states are velocities that were not measured.
    unfollowed
        The states whose motion no system that was found can follow.
    clock, initial
        Of known equations: the column that is the time, if they name it, and the starts as a `Formula`.
    """

    starts: Any
    horizon: int | None
    held: list[str]
    order: int
    unfollowed: list[str]
    clock: str | None
    initial: Formula | None

    @classmethod
    def of(cls, model: Model) -> DynamicsModel:
        """The system that a model stands for, if its targets are named like ``d(x)/dt`` after its first columns."""
        if not isinstance(model, Model) or [*model.targets] != [
            rate_name(name) for name in model.inputs.columns[: len(model.targets)]
        ]:
            raise InputError("This is no system of differential equations: its results are not its columns' rates.")
        system = cls.__new__(cls)
        system.read_extra_fields({})
        vars(system).update(vars(model))
        return system

    @classmethod
    def of_rates(cls, formula: Formula) -> DynamicsModel:
        targets = map(rate_name, formula.inputs.columns[: len(formula.expression.roots)])
        return cls.of(Model.of_formula(formula, tuple(targets)))

    @property
    def states(self) -> list[str]:
        return list(self.inputs.columns[: len(self.targets)])

    @property
    def forcing(self) -> list[str]:
        """The columns that are given at every time, and not integrated."""
        columns = self.inputs.schema[len(self.targets) :]
        return [column.name for column in columns if not column.categories and column.name != self.clock]

    def series(self, t: Any, states: Any, forcing: Any) -> Series:
        """A user's rows, in the columns of this system. The states that they lack are gaps."""
        needed = [name for name in self.forcing if name in self.features]
        if forcing is None and needed:
            raise InputError(f"These equations need forcing, with {needed} at each time.")
        names = [column.name for column in self.inputs.schema if not column.categories]
        series = Series.of(t, states, forcing).named(self.states[: len(self.states) // self.order], self.forcing)
        series = series.arranged(names, len(self.states), set(names) - set(needed))
        return replace(series, held=frozenset(self.held), order=self.order)

    def simulate(self, t: Any, start: Any = None, forcing: Any = None, *, run: Any = None) -> pd.DataFrame:
        """The states at the times `t`, from `start` at the first, by SciPy's LSODA.

        `start` has a number for each state, in order or by name. Without it, known equations begin where and when
        they were fitted to. `forcing` has a row for each time. `run` names the run whose constants and start are meant.
        """
        return Simulation(self, self.series(t, None, forcing), start, run).table()

    def simulate_interval(
        self, t: Any, start: Any = None, forcing: Any = None, *, run: Any = None, level: float = 0.95
    ) -> pd.DataFrame:
        """Confidence limits for `simulate`: `low` and `high` each have a column for every state."""
        return Simulation(self, self.series(t, None, forcing), start, run).interval(level)

    def plot_trajectories(self, t: Any, states: Any, forcing: Any = None, *, figure: Any = None) -> Any:
        """A Matplotlib figure of the rows that were fitted, under the solutions from `starts`.

        Known equations get a 95% band. It draws on the empty `figure`, if one is given.
        """
        from pymoo_trees.results.dynamics.picture import plot_trajectories

        return plot_trajectories(self, self.series(t, states, forcing), figure)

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
        fit = uncertainty_of(self)
        if fit.covariance.root is None:
            raise InputError("This model keeps no covariances, which limits need: it has too many constants.")
        rates = copy.copy(self)  # the fit's noise is of the measured states
        rates.uncertainty = replace(fit, noise=np.zeros(self.n_results), dof=np.full(self.n_results, fit.free_dof()))
        return Model.predict_interval(rates, X, level, kind)

    @property
    def digits(self) -> int:
        """The states' noise says nothing of the rates' digits."""
        return rounding.needed_digits(self.expression, self.inputs)

    @property
    def in_a_cell(self) -> str | None:
        return (
            "; ".join(line.split(")/dt = ", 1)[-1] for line in str(self).splitlines()[: self.n_results])
            if self.n_results > 1
            else None
        )

    def clamped(self) -> DynamicsModel:
        """A new system whose rates hold each column within its training range."""
        model = self.of(super().clamped())
        model.read_extra_fields(self.extra_fields())
        return model

    def cautions(self) -> Iterator[str]:
        if self.unfollowed:
            yield (
                f"A state is missing, or an input: no system of order {self.order} in these columns follows the motion"
                f" of {', '.join(map(one_line, self.unfollowed))}. Measure another state, give the input as forcing, or"
                " write equations with a hidden state for fit_equations."
                + " For something that swings, try order=2."
                * (self.order == 1)
            )
        if self.horizon:
            yield (
                f"The equations follow the rows only in segments of up to {self.horizon:,}, each from its own start."
                " The system may be chaotic or disturbed, a state may be missing, or the rows may be too far apart."
            )

    def extra_fields(self) -> dict[str, Any]:
        fields: dict[str, Any] = {"system": True}
        fields |= {name: getattr(self, name) for name in ("horizon", "held", "order", "unfollowed", "clock")}
        if self.initial is not None:
            fields["initial"] = form_to_json(self.initial)
        if self.starts is not None:
            fields["starts"] = [
                {"trajectory": int(number), "t": float(time), "states": [number_to_json(state) for state in states]}
                for (number, time), states in self.starts.iterrows()
            ]
        return fields

    def read_extra_fields(self, entry: dict[str, Any]) -> None:
        self.starts = self.horizon = self.clock = self.initial = None
        self.held = expect_list(entry.get("held", []), str, "the held inputs")
        self.unfollowed = expect_list(entry.get("unfollowed", []), str, "the unfollowed states")
        self.order = expect_index(entry.get("order", 1), 3, "the order") or 1
        if entry.get("horizon") is not None:
            self.horizon = expect_index(entry["horizon"], 2**63, "the horizon")
        if entry.get("clock") is not None:
            self.clock = expect(entry["clock"], str, "the clock")
        if entry.get("starts"):
            starts = expect_list(entry["starts"], dict, "the starts")
            numbers = [expect_index(start.get("trajectory"), 2**63, "a start's trajectory") for start in starts]
            times = [number_from_json(start.get("t"), "a start's time") for start in starts]
            states = [numbers_from_json(start.get("states"), len(self.states), "a start's states") for start in starts]
            self.set_starts(numbers, times, states)
        if "initial" in entry:
            self.initial = form_from_json(entry["initial"], self.inputs)
            is_alike = self.initial.parameters.labels == self.formula.parameters.labels
            if not (is_alike and len(self.initial.expression.roots) == len(self.states) and self.starts is not None):
                raise InputError("the initial form should have the model's constants, and a start for each state.")

    def set_starts(self, trajectories: Any, times: Any, states: Any) -> None:
        index = pd.MultiIndex.from_arrays([trajectories, times], names=["trajectory", "t"])
        self.starts = pd.DataFrame(states, index, self.states)
