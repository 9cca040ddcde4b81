"""From a user's text, guesses and bounds to a form over the columns of their table."""

from __future__ import annotations

import math
import re
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import replace
from difflib import SequenceMatcher
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from pymoo_trees.errors import InputError, unknown
from pymoo_trees.formula.columns import Table
from pymoo_trees.formula.formula import Formula
from pymoo_trees.formula.inputs import Column, Inputs, numeric_column, weekday_columns
from pymoo_trees.formula.parameters import Parameters
from pymoo_trees.formula.program import columns_of
from pymoo_trees.trees.parser import parse_open_formula


def written_form(
    text: str, table: Table, targets: Collection[str], declared: Collection[str], primitives: Any = ()
) -> Formula:
    """Only the columns that the text names need be readable. The `declared` names are known to be constants."""
    schema = [Column(name) for name in table.names]
    for position in range(table.n_columns):
        with suppress(InputError):
            if table.holds_categories(position):
                schema[position] = as_categories(table, position)
            else:
                schema[position] = numeric_column(table, position)
    schema += [column for column in weekday_columns(table, schema) if column.name in text]
    for _, name in parse_open_formula(text, Inputs(schema).names, primitives).constants:
        if name in table.names:  # numbered runs are levels too
            schema[table.names.index(name)] = as_categories(table, table.names.index(name))
    inputs = Inputs(schema, None, table.has_names)
    parsed = parse_open_formula(text, inputs.names, primitives)
    formula = replace(Formula.written(parsed, inputs, primitives), texts=(text,))
    used = [inputs.columns[at] for at in columns_of(formula)]
    for name, _ in parsed.constants:
        if name in inputs.columns:
            level = inputs.schema[inputs.columns.index(name)].categories[0]
            raise InputError(
                f"Column {name!r} holds categories, so it has no value in a formula. Write a[{name}] for a constant"
                f" with a value for each level, or `{name}={level}` for 1 in that level's rows and 0 in the others."
            )
        if name not in declared:
            _refuse_misspelling(name, inputs, used, targets)
    if not used and len(parsed.constants) > 1:
        raise InputError(f"The formula names none of the columns, which are {', '.join(inputs.columns[:40])}.")
    if idle := [name for at, (name, _) in enumerate(parsed.constants) if at not in formula.expression.parameters]:
        raise InputError(f"The constant {idle[0]} has no effect on the formula.")
    return formula


def as_categories(table: Table, position: int) -> Column:
    name, data = table.names[position], table.data
    cells = data.iloc[:, position] if table.is_frame else pd.Series(data[:, position])
    column = Inputs.fit(cells.astype("category").to_frame(name)).schema[0]
    return replace(column, categories=tuple(sorted(column.categories, key=counting_order)))


def counting_order(label: str) -> tuple[Any, ...]:
    """A key that sorts as people count: 2 before 10, 0.25 before 0.5, and "run 9" before "run 10"."""
    parts = re.split(r"((?:^-)?[0-9]+(?:\.[0-9]+)?)", label)
    return [float(part) if at % 2 else part for at, part in enumerate(parts)], label


def with_settings(formula: Formula, guess: Any, bounds: Any) -> tuple[Formula, np.ndarray]:
    """The form with its guesses and bounds, and which values were guessed."""
    parameters = formula.parameters
    values, (low, high) = np.full(len(parameters.values), np.nan), map(parameters.each, ("low", "high"))
    for name, places, value in _entries(guess, "guess", parameters):
        if not (isinstance(value, Real) and math.isfinite(value)):
            raise InputError(f"The guess for {name} must be a finite number, not {value!r}.")
        values[places] = value
    for name, places, pair in _entries(bounds, "bounds", parameters):
        is_pair = isinstance(pair, tuple | list | np.ndarray) and len(pair) == 2
        if not (is_pair and all(isinstance(end, Real | None) for end in pair)):
            raise InputError(f"The bounds of {name} must be a pair such as (0, 1) or (0, None), not {pair!r}.")
        low[places], high[places] = -np.inf if pair[0] is None else pair[0], np.inf if pair[1] is None else pair[1]
        if not (low[places] < high[places]).all():
            raise InputError(f"The lower bound of {name} must be below its upper. To fix it, write it as a number.")
    if (is_beyond := (values < low) | (values > high)).any():
        raise InputError(f"The guess for {parameters.labels[is_beyond.argmax()]} lies outside its bounds.")
    constants = tuple(
        replace(constant, low=_one_or_each(low[span]), high=_one_or_each(high[span]))
        for constant, span in zip(parameters.constants, parameters.spans, strict=True)
    )
    start = np.nan_to_num(values, nan=1.0).clip(low, high)
    return replace(formula, parameters=Parameters(constants, start)), ~np.isnan(values)


def checked_mapping(given: Any, what: str) -> dict[Any, Any]:
    if given is not None and not hasattr(given, "items"):
        raise InputError(f"{what} must be a dict by the constants' names, not {given!r}.")
    return {} if given is None else dict(given.items())


def _entries(given: Mapping[Any, Any], what: str, parameters: Parameters) -> list[tuple[str, slice, Any]]:
    """Whole constants come first, so that an entry for one level overrides them."""
    places = {constant.name: span for constant, span in zip(parameters.constants, parameters.spans, strict=True)}
    places |= {label: slice(at, at + 1) for at, label in enumerate(parameters.labels)}
    for name in given:
        if name not in places:
            raise InputError(f"In {what}: {unknown('constant', name, places)}")
    return [(name, span, given[name]) for name, span in places.items() if name in given]


def _one_or_each(values: np.ndarray) -> float | tuple[float, ...]:
    return float(values[0]) if (values == values[0]).all() else tuple(values.tolist())


def _refuse_misspelling(name: str, inputs: Inputs, used: list[str], targets: Collection[str]) -> None:
    remedy = f"If {name!r} is a constant to fit, name it in guess or bounds."
    if name in targets:
        raise InputError(f"{name!r} is the target. Give only the right-hand side, in the columns of X. {remedy}")
    alike = [column for column in inputs.columns if _resembles(name, column, column in used)]
    if alike or not name.isidentifier():
        nearest = max(alike or inputs.names, key=lambda column: SequenceMatcher(None, name, column).ratio())
        shown = nearest if nearest.isidentifier() else f"`{nearest}`"
        raise InputError(f"There is no column {name!r}. Did you mean {shown}? {remedy}")


def _resembles(name: str, column: str, is_used: bool) -> bool:
    """Beside a column t that the formula uses, T, t0 and t_half are how people name constants."""
    word, other = name.casefold(), column.casefold()
    if not is_used and re.fullmatch(re.escape(name) + r"\s*[(\[].*[)\]]", column):
        return True  # the column without its unit, as T is of "T (K)"
    stem, other_stem = (re.sub(r"_?[0-9]+$", "", each) for each in (name, column))
    if stem == other_stem and stem != name and other_stem != column:
        return True
    if is_used and (len(word) < 3 or re.fullmatch(re.escape(other) + r"([0-9]+|_\w+|m(in|ax))", word)):
        return False
    if word == other or (not is_used and len(word) >= 3 and (other.startswith(word) or word.startswith(other + "_"))):
        return True
    is_shuffled = sorted(word) == sorted(other)
    return len(word) >= 3 and (is_shuffled or SequenceMatcher(None, word, other).ratio() >= 0.75)
