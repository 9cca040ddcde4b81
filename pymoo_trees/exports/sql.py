"""A model as a SQL expression, in the part of the language that SQLite and DuckDB share."""

from __future__ import annotations

import math
import warnings
from collections import Counter
from collections.abc import Sequence
from functools import reduce

from pymoo_trees.errors import InputError
from pymoo_trees.exports.categories import Level, levels_of
from pymoo_trees.formula.expression.dag import Expression
from pymoo_trees.formula.expression.printing import ATOM, Printer, Text
from pymoo_trees.formula.inputs import Column, Inputs

LONGEST = 1_000_000  # characters; SQLite's limit on a statement is often this
_WIDEST_SUM = 50  # both engines refuse a chain of 1,000 operators
_TOO_LONG = f"As SQL, the formula has more than {LONGEST:,} characters. Use a smaller model, or to_steps()."
_TRUTHS = {"yes": "true", "y": "true", "t": "true", "no": "false", "n": "false", "f": "false"}


class _SqlPrinter(Printer):
    """Where `predict` gives NaN, this gives NULL: DuckDB would fail the whole query at a logarithm of -1."""

    def number(self, value: float) -> Text:
        if not math.isfinite(value):
            return "NULL" if math.isnan(value) else "1e999", ATOM
        text = repr(float(value)).removesuffix(".0")
        return text if "e" in text else f"{text}e0", ATOM  # with no exponent, it is an integer or a decimal

    def power(self, base: Text, exponent: Text) -> Text:
        return f"POWER({base[0]}, {exponent[0]})", ATOM

    def call(self, name: str, arguments: Sequence[str]) -> str:
        if name in ("max", "min"):  # the engines' own functions differ in name, and on NULL
            return reduce(lambda a, b: _extreme(a, b, "<" if name == "max" else ">"), arguments)
        if name in ("log", "sqrt"):
            function, sign = ("LN", ">") if name == "log" else ("SQRT", ">=")
            return _limited(f"{function}(CASE WHEN {arguments[0]} {sign} 0 THEN {arguments[0]} END)")
        return f"{'COALESCE' if name == 'fill' else name.upper()}({', '.join(arguments)})"

    def sum(self, terms: Sequence[Text]) -> Text:
        if len(terms) > _WIDEST_SUM:
            parts = (terms[start : start + _WIDEST_SUM] for start in range(0, len(terms), _WIDEST_SUM))
            return self.sum([self.sum(part) for part in parts])
        return super().sum(terms)


def expressions(expression: Expression, inputs: Inputs, classes: list | None) -> list[str]:
    """One for each result or, with `classes`, one for the predicted class."""
    if expression.size > LONGEST // 4:
        raise InputError(_TOO_LONG)
    _warn_of_case(expression, inputs)
    levels, texts = levels_of(inputs, expression.inputs), {}
    for index in expression.inputs:
        column = inputs.schema[inputs.column_of[index]]
        texts[index] = _indicator(column, levels[index]) if index in levels else _number(column)
    results = [_limited(text) for text in _SqlPrinter(texts).lines(expression)[1]]
    return results if classes is None else [_best(results, classes)]


def quoted(name: str, mark: str = '"') -> str:
    if "\0" in name:
        raise InputError(f"SQL cannot hold the text {name!r}.")
    return mark + name.replace(mark, 2 * mark) + mark


def _warn_of_case(expression: Expression, inputs: Inputs) -> None:
    counts = Counter(name.lower() for name in inputs.columns)
    used = dict.fromkeys(inputs.columns[inputs.column_of[index]] for index in expression.inputs)
    if twins := [name for name in used if counts[name.lower()] > 1]:
        warnings.warn(
            f"SQLite and DuckDB ignore case in names, and so cannot tell {', '.join(map(repr, twins))} from another"
            " column. Rename the columns before fitting.",
            stacklevel=4,
        )


def _number(column: Column) -> str:
    """SQLite imports a file's gaps as text, which it would cast to 0. DuckDB keeps NaN apart from NULL."""
    name = quoted(column.name)
    if column.fill is None:
        return f"CAST({name} AS DOUBLE PRECISION)"
    is_filled = f"LOWER(TRIM(CAST({name} AS VARCHAR))) NOT IN ('', 'na', 'nan')"
    return f"CASE WHEN {is_filled} THEN CAST({name} AS DOUBLE PRECISION) END"


def _indicator(column: Column, level: Level) -> str:
    cell, spellings = f"CAST({quoted(column.name)} AS VARCHAR)", level.spellings
    truths = [_TRUTHS.get(label.lower()) for label in column.categories]
    if all(truths) and len(set(truths)) == len(truths):  # DuckDB reads a file's yes and no as truth values
        spellings.append(_TRUTHS[level.label.lower()])
    if not level.is_exact:
        cell, spellings = f"TRIM({cell})", list(dict.fromkeys(text.strip(" ") for text in spellings))
    listed = ", ".join(quoted(text, "'") for text in spellings)
    return f"CASE WHEN {cell} {f'IN ({listed})' if len(spellings) > 1 else f'= {listed}'} THEN 1e0 ELSE 0e0 END"


def _extreme(a: str, b: str, loses: str) -> str:
    long, short = sorted([a, b], key=len, reverse=True)
    return _limited(f"CASE WHEN {long} {loses} {short} THEN {short} WHEN {short} IS NOT NULL THEN {long} END")


def _best(scores: list[str], classes: list) -> str:
    """The first of the highest scores wins."""
    if len(scores) == 1:
        return _label(classes[0])
    text = "CASE"
    for at, (score, label) in enumerate(zip(scores, classes, strict=True)):
        tests = [f"{score} >= {other}" for other in scores[at + 1 :]] or [f"{score} > {scores[-2]}"]
        text = _limited(f"{text} WHEN {' AND '.join(tests)} THEN {_label(label)}")
    return f"{text} END"


def _label(label: object) -> str:
    return str(label).upper() if isinstance(label, int | float) else quoted(str(label), "'")


def _limited(text: str) -> str:
    if len(text) > LONGEST:
        raise InputError(_TOO_LONG)
    return text
