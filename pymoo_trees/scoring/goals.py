"""Objectives and constraints: by name, which kernels measure, or as functions of a model."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from numbers import Real
from typing import Any

import numpy as np

from pymoo_trees.errors import InputError, unknown
from pymoo_trees.exports.counting import multiplied_out
from pymoo_trees.formula.columns import distinct
from pymoo_trees.kernels.runtime import workspace
from pymoo_trees.results.model import Model

Measure = str | Callable[[Model], float]

COLUMNS = {
    "error": workspace.ERROR,
    "size": workspace.SIZE,
    "formula_size": workspace.FORMULA_SIZE,
    "features": workspace.FEATURES,
    "depth": workspace.DEPTH,
}


class Goals:
    """`measures` are the objectives and then the constrained quantities, which may not exceed their `limits`."""

    rows: tuple[Any, np.ndarray] | None = None  # the training X and y, for the user's functions

    def __init__(self, objectives: Measure | Sequence[Measure], constraints: Any) -> None:
        objectives = list(objectives) if isinstance(objectives, list | tuple) else [objectives]  # type: ignore[list-item]
        if not objectives:
            raise InputError("objectives must hold at least one name or function.")
        bounded = _constraints(constraints)
        self.n_obj = len(objectives)
        self.measures: list[Measure] = [*objectives, *(measure for measure, _ in bounded)]
        self.limits = np.array([limit for _, limit in bounded], float)
        for at, measure in enumerate(self.measures):
            if not callable(measure) and not (isinstance(measure, str) and measure in COLUMNS):
                raise unknown("objective" if at < self.n_obj else "constraint", measure, COLUMNS)
        named = [measure for measure in objectives if isinstance(measure, str)]
        if len(set(named)) < len(named):
            raise InputError(f"An objective is given twice: {', '.join(named)}.")
        self.names = tuple(distinct(_name(measure, at) for at, measure in enumerate(objectives)))
        self.need_models = any(map(callable, self.measures))

    def estimated(
        self, measured: np.ndarray, compiled: Callable[[Measure], Any], make_models: Callable[[], list[Model | None]]
    ) -> np.ndarray:
        """A row for each genome. A function is called only if `compiled` gives None. A failed genome has no model."""
        values = np.empty((len(measured), len(self.measures)))
        models = None
        for at, measure in enumerate(self.measures):
            if isinstance(measure, str):
                values[:, at] = measured[:, COLUMNS[measure]]
            elif (column := compiled(measure)) is not None:
                values[:, at] = column
            else:
                models = models or make_models()
                values[:, at] = [np.inf if model is None else _call(measure, model, self.rows) for model in models]
        return values

    def are_met(self, values: Any) -> bool:
        """Whether one model's `exact` values are finite and within the limits."""
        return bool(np.isfinite(values).all() and (values[self.n_obj :] <= self.limits).all())

    def exact(self, model: Model, asks_sympy: bool = True) -> list[float]:
        """Unless it `asks_sympy`, which is slow, a formula's size may be a node or two off."""
        return [
            _read(measure, model, asks_sympy) if isinstance(measure, str) else _call(measure, model, self.rows)
            for measure in self.measures
        ]


def _constraints(given: Any) -> list[tuple[Measure, float]]:
    if given is None:
        return []
    if callable(given):
        return [(given, 0.0)]
    if isinstance(given, list | tuple):
        return [pair for item in given for pair in _constraints(item)]
    if not isinstance(given, Mapping):
        raise InputError(f"constraints must be a dict such as {{'size': 30}}, a function or a list, not {given!r}.")
    for name, limit in given.items():
        if not isinstance(limit, Real) or np.isnan(float(limit)):
            raise InputError(f"The limit on {name!r} must be a number, not {limit!r}.")
    return [(name, min(float(limit), workspace.FAILED / 2)) for name, limit in given.items()]


def _name(measure: Measure, at: int) -> str:
    name = measure if isinstance(measure, str) else getattr(measure, "__name__", type(measure).__name__)
    return f"f{at + 1}" if callable(measure) and (name in COLUMNS or not name.isidentifier()) else name


def _read(name: str, model: Model, asks_sympy: bool) -> float:
    if name == "formula_size" and not asks_sympy:
        return multiplied_out(model.expression, model.inputs).size
    return len(model.features) if name == "features" else getattr(model, name)


def _call(function: Callable[[Model], float], model: Model, rows: Any) -> float:
    model.lent_rows = rows
    try:
        value = function(model)
    finally:
        del model.lent_rows  # a model holds no training rows
    try:
        return float(value)
    except (TypeError, ValueError):
        raise InputError(f"An objective or constraint must return one number, not {value!r}.") from None
