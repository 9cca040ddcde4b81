"""The entry point for differential equations whose form is known."""

from __future__ import annotations

import math
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np

from pymoo_trees.dynamics.assessment import Assessment
from pymoo_trees.dynamics.calibration import Calibration
from pymoo_trees.dynamics.systems import Assembly
from pymoo_trees.errors import InputError, unknown
from pymoo_trees.formula.expression.dag import Expression
from pymoo_trees.formula.formula import Formula
from pymoo_trees.formula.inputs import Column, Inputs
from pymoo_trees.formula.parameters import Parameter
from pymoo_trees.results.dynamics.equations import DynamicsModel
from pymoo_trees.results.dynamics.series import Series, by_run
from pymoo_trees.results.inference import formula_text, summary
from pymoo_trees.results.inference.measurements import NOISES, checked_sigma
from pymoo_trees.trees.parser import parse_open_formula
from pymoo_trees.trees.primitive import Primitive, checked_primitives

MOST_STATES, MOST_RUNS = 40, 500


def fit_equations(
    rates: Mapping[str, str],
    t: Any,
    observed: Any,
    *,
    initial: Any = None,
    t0: Any = None,
    guess: Mapping[str, float] | None = None,
    bounds: Mapping[str, tuple[float | None, float | None]] | None = None,
    forcing: Any = None,
    sigma: Any = None,
    noise: str = "auto",
    primitives: Sequence[Primitive] = (),
) -> DynamicsModel:
    """Fit the constants of differential equations whose form is known, and give them standard errors.

    Parameters
    ----------
    rates
        Each state's rate as text, such as ``{"S": "-beta*S*I", "I": "beta*S*I - gamma*I"}``. `t` is the time. Other
        names that are neither states nor forcing inputs are fitted. ``k[run]`` has a value for each run.
    t, observed, forcing
        Times, a table with a column for each measured state, and one of any known inputs. They may have gaps and
        repeated times. For several runs, give lists, or dicts by the runs' labels.
    initial
        States at the first time, each a number or text such as ``"dose/V"``; or a list of such dicts, one for each run.
        Any other state `x` starts at a fitted constant `x_0`, which has a value for each run.
    t0
        The time of `initial`, if it is before the first row.
    guess, bounds, noise, primitives
        As for `fit_formula`.
    sigma
        The known standard deviation of what was observed: one number, a dict by state, or a table like `observed`.
    """
    if not (
        isinstance(rates, Mapping) and 0 < len(rates) <= MOST_STATES and all(isinstance(name, str) for name in rates)
    ):
        raise InputError(f"rates must be a dict from up to {MOST_STATES} states to text, such as {{'x': '-k*x'}}.")
    if not (isinstance(noise, str) and noise in NOISES):
        raise unknown("noise", noise, NOISES)
    guess = formula_text.checked_mapping(guess, "guess")
    bounds = formula_text.checked_mapping(bounds, "bounds")
    primitives = checked_primitives(primitives)
    series = Series.of(t, observed, forcing).named(list(rates), ())
    if len(series.labels) > MOST_RUNS:
        raise InputError(f"There are {len(series.labels):,} runs, and the limit is {MOST_RUNS}.")
    given = series.names[series.n_states :]
    for name in series.names[: series.n_states]:
        if name not in rates:
            raise InputError(f"In observed: {unknown('state', name, rates)}")
    if both := set(rates) & set(given):
        raise InputError(f"{min(both)!r} is both a state and a forcing input.")
    named = {
        name
        for text in rates.values()
        for name, _ in parse_open_formula(str(text), [*rates, *given], primitives).constants
    }
    clock = sorted(named & {"t", series.time_name} - {*guess, *bounds})[:1]
    series = series.arranged([*rates, *given, *clock], len(rates), [*rates, *clock]).held_by_looks()
    if not series.is_measured.any():
        raise InputError("observed holds nothing but gaps.")
    deviations = None if sigma is None else _deviations(sigma, series)
    if t0 is not None:
        series = _from_time(series, _for_each_run(t0, series, "t0"))

    formula, is_guessed = formula_text.with_settings(_written(rates, initial, series, primitives), guess, bounds)
    with np.errstate(all="ignore"):
        calibration = Calibration(formula, is_guessed, series, deviations)
        found = calibration.best_fit()
        system = calibration.system
        paths = system.lanes(found.values)[:, :, 0]
        columns = np.hstack([np.vstack([paths, series.states]), np.tile(series.forcing, (2, 1))])
        ranges = np.tile([0.0, 1.0], (len(formula.inputs), 1))
        ranges[: len(series.names)] = np.column_stack([np.nanmin(columns, axis=0), np.nanmax(columns, axis=0)])
        formula.inputs.ranges = ranges
        model = DynamicsModel.of_rates(replace(system.rates.at(found.values), texts=tuple(map(str, rates.values()))))
        model.initial = system.initial.at(found.values)
        model.clock = next(iter(clock), None)
        Assessment(model, system, found.values, calibration.observations.under(is_open=noise == "auto")).run(
            found.converged
        )
    for note in summary.alarms(model):
        warnings.warn(note, RuntimeWarning, stacklevel=2)
    return model


def _for_each_run(given: Any, series: Series, role: str) -> list[Any]:
    """One item serves for every run."""
    is_listed = isinstance(given, list | tuple) and (len(series.labels) > 1 or len(given) == 1)
    if is_listed or (isinstance(given, Mapping) and set(map(str, given)) == set(series.labels)):
        return by_run(given, series.labels, role)
    return [given] * len(series.labels)


def _from_time(series: Series, times: list[Any]) -> Series:
    for time, first in zip(times, series.times[series.is_first], strict=True):
        if not (isinstance(time, Real) and -math.inf < float(time) <= first):
            raise InputError(f"t0 must be a number no later than the first time, which is {first:.12g}, not {time!r}.")
    return series.with_rows(np.arange(len(times)), np.array(times, float))


def _deviations(sigma: Any, series: Series) -> np.ndarray:
    """Of the measured values, state after state."""
    measured = np.flatnonzero(series.is_measured.any(axis=0))
    found = []
    for place, at in enumerate(measured):
        for rows, table in zip(series.trajectories, _for_each_run(sigma, series, "sigma"), strict=True):
            if hasattr(table, "columns") or isinstance(table, Mapping):
                if series.names[at] not in table:
                    raise InputError(f"sigma has nothing for {series.names[at]!r}.")
                table = table[series.names[at]]
            elif np.shape(table) == (len(rows), len(measured)):
                table = np.asarray(table)[:, place]
            is_measured = series.is_measured[rows, at]
            own = np.asarray(table)[is_measured] if np.shape(table) == rows.shape else table
            found.append(checked_sigma(own, is_measured.sum()))
    return np.concatenate(found)


def _written(rates: Mapping[str, str], initial: Any, series: Series, primitives: Sequence[Primitive]) -> Formula:
    """One formula whose results are the rates and then the starts. With several runs, its last column is the run."""
    initials = [formula_text.checked_mapping(each, "initial") for each in _for_each_run(initial, series, "initial")]
    for name in {name for each in initials for name in each} - set(rates):
        raise InputError(f"In initial: {unknown('state', name, rates)}")
    texts = _Texts(series.names, series.labels, primitives)
    roots = list(map(texts.read, rates.values()))
    for state in rates:
        if not any(state in each for each in initials):
            roots.append(texts.constant(f"{state}_0", "run" if len(initials) > 1 else None))
            continue
        if any(state not in each for each in initials):
            raise InputError(f"initial must give {state!r} for every run or for none. A name, such as 'x1', is fitted.")
        entries = [_for_each_run(each[state], series, f"initial[{state!r}]")[at] for at, each in enumerate(initials)]
        roots.append(texts.by_run(list(map(texts.read, entries))))
    if states := [at for at in Expression(texts, roots[len(rates) :]).inputs if at < len(rates)]:
        raise InputError(f"A start cannot be written in terms of the state {series.names[states[0]]!r}.")
    runs = [Column(texts.run_name or "run", categories=series.labels)] * (len(initials) > 1 or bool(texts.run_name))
    if runs and runs[0].name in series.names:
        raise InputError(f"Constants can vary only by run, so {runs[0].name!r} cannot also be a column.")
    return replace(texts.formula(roots, Inputs([*map(Column, series.names), *runs])), is_given=True)


class _Texts(Assembly):
    """Formulas in which one name is one constant. Whatever word stands in brackets means the run."""

    def __init__(self, names: Sequence[str], labels: tuple[str, ...], primitives: Sequence[Primitive]) -> None:
        super().__init__()
        self.primitives = primitives
        self.inputs = Inputs.named(names)
        self.labels = labels
        self.run_name: str | None = None

    def read(self, text: Any) -> int:
        if isinstance(text, Real) and math.isfinite(text):
            return self.number(float(text))
        if not isinstance(text, str):
            raise InputError(f"A rate or a start must be text or a finite number, not {text!r}.")
        parsed = parse_open_formula(text, self.inputs.names, self.primitives)
        formula = Formula.written(
            parsed._replace(constants=[(name, None) for name, _ in parsed.constants]), self.inputs, self.primitives
        )
        for index, (name, column) in enumerate(parsed.constants):
            if column in self.inputs.names:
                raise InputError(f"Constants can vary only by run, as {name}[run] does, and not by {column!r}.")
            self.leaves[formula, index] = self.constant(name, column)
        return self.part(formula, formula.expression.roots[0])

    def constant(self, name: str, column: str | None) -> int:
        self.run_name = self.run_name or column
        parameter = Parameter(name) if column is None else Parameter(name, len(self.inputs), self.labels)
        node = self.parameter(name, 1.0, parameter)
        if self.pairs[int(self.nodes[node][2])][0] != parameter:
            raise InputError(f"{name} is written both as one constant and as one for each run.")
        return node

    def by_run(self, nodes: list[int]) -> int:
        """Each node in its own run."""
        if len(set(nodes)) == 1:
            return nodes[0]
        indicators = enumerate(nodes, len(self.inputs))
        return self.operation(
            "add", [self.operation("mul", [node, self.node("input", (), at)]) for at, node in indicators]
        )
