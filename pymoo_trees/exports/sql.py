"""A model as a SQL expression. Where `predict` gives NaN it gives NULL, and no row makes it abort the query."""

from __future__ import annotations

import math
import warnings
from collections import Counter
from collections.abc import Sequence

import numpy as np

from pymoo_trees.errors import InputError, unknown
from pymoo_trees.exports.categories import Level, levels_of
from pymoo_trees.exports.rewriting import LARGEST_EXPONENT, capped, rewritten
from pymoo_trees.exports.sql_dialects import DAYS, DIALECTS, SHARED, Dialect
from pymoo_trees.formula.expression.dag import Expression
from pymoo_trees.formula.expression.literal import LiteralWriter
from pymoo_trees.formula.expression.printing import ATOM, Printer, Text
from pymoo_trees.formula.expression.spelling import spelt_in
from pymoo_trees.formula.inputs import Column, Inputs, TimeColumn
from pymoo_trees.functions.table import OPS

LONGEST = 1_000_000  # characters; SQLite's limit on a statement is often this
_WIDEST_SUM = 50  # SQLite and DuckDB refuse a chain of 1,000 operators
_TOO_LONG = f"As SQL, the formula has more than {LONGEST:,} characters. Use a smaller model, or to_steps()."
_TRUTHS = {"true": "true", "yes": "true", "y": "true", "t": "true"}
_TRUTHS |= {"false": "false", "no": "false", "n": "false", "f": "false"}
_GAPS = "('', 'na', 'nan', 'n/a', 'null', '?')"
_OVERFLOW = 709.0  # exp of more than this is no double
_ROOM = 46.0  # twenty powers of ten, for each factor that may take a tiny or huge one out of range
_TAME_POWER = 8  # no ordinary cell overflows at this power

_GUARDS = {
    "unless": "NULLIF({0}, {1})",
    "unless nan": "NULLIF({0}, 'NaN')",  # DuckDB orders NaN above every number. SQLite has made NULL of it
    "if finite": "CASE WHEN ABS({0}) < 1e308 THEN {0} END",
    "bounded power": "CASE WHEN {0} = 0 THEN CASE WHEN {1} > 0 THEN 0e0 WHEN {1} = 0 THEN 1e0 END"
    " WHEN {0} < 0 AND {1} <> FLOOR({1}) THEN NULL WHEN ({1})*LN(ABS({0})) < {2} THEN 0e0"
    " WHEN ({1})*LN(ABS({0})) < {3} THEN POWER({0}, {1}) END",
    "bounded integer power": "CASE WHEN ABS({0}) < {2} THEN 0e0 WHEN ABS({0}) < {3} THEN POWER({0}, {1}) END",
    "root": "CASE WHEN {0} >= 0 THEN POWER({0}, {1}) END",
}
"""Kinds of node that only this export has."""


class _SqlPrinter(Printer):
    def __init__(self, inputs: dict[int, str], dialect: Dialect) -> None:
        super().__init__(inputs)
        self.dialect, self.languages = dialect, dialect.languages

    def number(self, value: float) -> Text:
        if not math.isfinite(value):
            return "1e999" if math.isinf(value) and self.dialect.has_infinity else "NULL", ATOM
        text = repr(float(value)).removesuffix(".0")
        return text if "e" in text else f"{text}e0", ATOM  # with no exponent, it is an integer or a decimal

    def power(self, base: Text, exponent: Text) -> Text:
        return f"POWER({base[0]}, {exponent[0]})", ATOM

    def quotient(self, above: Text, below: Text) -> str:
        return super().quotient(above, below if self.dialect.has_infinity else (f"NULLIF({below[0]}, 0)", ATOM))

    def call(self, name: str, arguments: Sequence[str]) -> str:
        return _limited(_GUARDS[name].format(*arguments) if name in _GUARDS else super().call(name, arguments))

    def fill(self, value: str, default: str) -> str:
        return f"COALESCE({value}, {default})"

    def sum(self, terms: Sequence[Text]) -> Text:
        if len(terms) > _WIDEST_SUM:
            parts = (terms[start : start + _WIDEST_SUM] for start in range(0, len(terms), _WIDEST_SUM))
            return self.sum([self.sum(part) for part in parts])
        return super().sum(terms)


def dialect_named(name: str | None) -> Dialect:
    if name is not None and (not isinstance(name, str) or name not in DIALECTS):
        raise unknown("dialect", name, DIALECTS)
    return SHARED if name is None else DIALECTS[name]


def expressions(expression: Expression, inputs: Inputs, classes: list | None, dialect: Dialect) -> list[str]:
    """One for each result or, with `classes`, one for the predicted class."""
    if expression.size > LONGEST // 4:
        raise InputError(_TOO_LONG)
    if "postgres" not in dialect.languages:
        _warn_of_case(expression, inputs)
    levels, texts = levels_of(inputs, expression.inputs), {}
    for index in expression.inputs:
        column = inputs.schema[inputs.column_of[index]]
        if index in levels:
            texts[index] = _indicator(column, levels[index], dialect)
        else:
            texts[index] = _number(column, _may_be_truth(inputs, index), dialect)
    results = _results(expression, _SqlPrinter(texts, dialect))
    if classes is not None:
        return [_if_readable(_best(results, classes, dialect), inputs, expression.inputs, dialect)]
    needs = (Expression(expression, [root]).inputs for root in expression.roots)
    return [_if_readable(text, inputs, used, dialect) for text, used in zip(results, needs, strict=True)]


def _results(expression: Expression, printer: _SqlPrinter) -> list[str]:
    expression = spelt_in(expression, *printer.languages)
    if not printer.dialect.has_infinity:
        return printer.lines(_within_range(capped(expression)))[1]
    wild = _wild_nodes(expression)
    results = zip(expression.roots, printer.lines(_without_nan(expression, wild))[1], strict=True)
    return [printer.call("unless nan", [text]) if root in wild else text for root, text in results]


def _without_nan(expression: Expression, wild: set[int]) -> Expression:
    """NaN may pass through arithmetic, but becomes NULL before any other function sees it."""
    nodes = expression.nodes

    def guard(writer: LiteralWriter, at: int, made: dict[int, int]) -> int:
        kind, children, value = nodes[at]
        arguments = [made[child] for child in children]
        if kind not in ("add", "mul", "pow") and not wild.isdisjoint(children):
            test = "if finite" if np.isnan(_value_at(kind, math.inf)) else "unless nan"  # a sine of inf is an error
            arguments = [writer.node(test, (made[child],)) if child in wild else made[child] for child in children]
        return writer.node(kind, tuple(arguments), value)

    return rewritten(expression, guard)


def _within_range(expression: Expression) -> Expression:
    """An exponential or a power that would overflow is NULL, and one that would underflow is 0."""
    nodes, wild, limits = expression.nodes, _wild_nodes(expression), _log_limits(expression)

    def bound(writer: LiteralWriter, at: int, made: dict[int, int]) -> int | None:
        kind, children, _ = nodes[at]
        if kind not in ("exp", "pow"):
            return None
        logs = limits.get(at, (-LARGEST_EXPONENT, _OVERFLOW))
        low, high = map(writer.number, logs)
        if kind == "exp":
            exponent = writer.node("min", (writer.node("max", (made[children[0]], low)), high))
            least = writer.node("mul", (writer.number(-1), writer.node(kind, (low,))))
            return writer.node("add", (writer.node(kind, (writer.node("unless", (exponent, high)),)), least))
        base = made[children[0]]
        exponent_kind, _, power = nodes[children[1]]
        is_tame = abs(power) <= 1 or (abs(power) <= _TAME_POWER and children[0] not in wild)
        if exponent_kind == "number" and not is_tame and power > 0 and power % 1 == 0:
            bounds = (writer.number(math.exp(end / power)) for end in logs)
            return writer.node("bounded integer power", (base, made[children[1]], *bounds))
        if exponent_kind != "number" or not is_tame:
            return writer.node("bounded power", (base, made[children[1]], low, high))
        if power % 1 == 0 or abs(power) == 0.5:
            return None
        root = writer.node("root", (base, writer.number(abs(power))))
        return root if power > 0 else writer.node(kind, (root, writer.number(-1)))

    return rewritten(expression, bound)


def _log_limits(expression: Expression) -> dict[int, tuple[float, float]]:
    """For each factor, the logarithms between which its product stays a double. PostgreSQL aborts at either end."""
    limits: dict[int, tuple[float, float]] = {}
    for kind, children, _ in map(expression.nodes.__getitem__, expression.order):
        if kind != "mul":
            continue
        numbers = [abs(expression.nodes[child][2]) for child in children if expression.nodes[child][0] == "number"]
        size = sum(math.log(number) for number in numbers if 0 < number < math.inf)
        room = min(_ROOM * (len(children) - len(numbers) - 1), LARGEST_EXPONENT / 2)
        for child in children:
            low, high = limits.get(child, (-LARGEST_EXPONENT, _OVERFLOW))
            limits[child] = max(low, round(room - size - LARGEST_EXPONENT)), min(high, round(_OVERFLOW - size - room))
    return limits


def _wild_nodes(expression: Expression) -> set[int]:
    """Those that ordinary cells can make infinite, NaN or vanishingly small."""
    nodes, wild = expression.nodes, set[int]()
    for at in expression.order:
        kind, children, value = nodes[at]
        if kind == "pow":
            is_wild = nodes[children[1]][0] != "number" or nodes[children[1]][2] not in range(_TAME_POWER + 1)
        elif children and kind != "fill":
            is_wild = bool(np.isinf(_value_at(kind, 1e4)))
        else:
            is_wild = not math.isfinite(value)
        if is_wild or not wild.isdisjoint(children):
            wild.add(at)
    return wild


def _value_at(kind: str, argument: float) -> float:
    with np.errstate(all="ignore"):
        return OPS[kind].evaluate(*np.full(OPS[kind].arity, argument))


def _warn_of_case(expression: Expression, inputs: Inputs) -> None:
    counts = Counter(name.lower() for name in inputs.columns)
    used = dict.fromkeys(inputs.columns[inputs.column_of[index]] for index in expression.inputs)
    if twins := [name for name in used if counts[name.lower()] > 1]:
        warnings.warn(
            f"SQLite, DuckDB and MySQL ignore case in names, and so cannot tell {', '.join(map(repr, twins))} from"
            " another column. Rename the columns before fitting.",
            stacklevel=5,
        )


def _if_readable(text: str, inputs: Inputs, used: Sequence[int], dialect: Dialect) -> str:
    """NULL, unless each cell holds a number, a category, or a gap that the model can fill."""
    tests = {}
    for index in used:
        column = inputs.schema[inputs.column_of[index]]
        if column.is_complete:
            cell = dialect.text.format(dialect.name(column.name))
            tests[column.name] = f"TRIM({cell}) <> ''"
        elif not column.categories:
            options = [_is_number(column, dialect)]
            options += [f"{_word(column, dialect)} IN ('true', 'false')"] * _may_be_truth(inputs, index)
            options += [f"COALESCE({_word(column, dialect)}, '') IN {_GAPS}"] * (column.fill is not None)
            tests[column.name] = options[0] if len(options) == 1 else f"({' OR '.join(options)})"
    return _limited(f"CASE WHEN {_all(list(tests.values()))} THEN {text} END" if tests else text)


def _all(tests: list[str]) -> str:
    if len(tests) <= _WIDEST_SUM:
        return " AND ".join(tests)
    return _all([f"({_all(tests[start : start + _WIDEST_SUM])})" for start in range(0, len(tests), _WIDEST_SUM)])


def _may_be_truth(inputs: Inputs, index: int) -> bool:
    """Whether a numeric column may be stored as true and false, as far as its training range tells."""
    return inputs.ranges is None or set(inputs.ranges[index]) <= {0, 1}


def _word(column: Column, dialect: Dialect) -> str:
    return f"LOWER(TRIM({dialect.text.format(dialect.name(column.name))}))"


def _is_number(column: Column, dialect: Dialect) -> str:
    name = dialect.name(column.name)
    if column.origin_day:
        return f"SUBSTR({dialect.text.format(name)}, 1, 10) LIKE '____-__-__'"
    return dialect.is_number.format(name)


def _number(column: Column, may_be_truth: bool, dialect: Dialect) -> str:
    name = dialect.name(column.name)
    number = dialect.number.format(name)
    if column.origin_day:
        if dialect is SHARED:
            raise InputError(f"Databases differ on dates, such as {column.name!r}. Name a dialect: {', '.join(DAYS)}.")
        number = DAYS[dialect.languages[0]].format(name, column.origin_day)
    elif isinstance(column, TimeColumn):
        number += " /* a duration, as a number of days */"
    if column.fill is not None:
        number = f"CASE WHEN {_is_number(column, dialect)} THEN {number} END"
    if may_be_truth:
        return f"CASE {_word(column, dialect)} WHEN 'true' THEN 1e0 WHEN 'false' THEN 0e0 ELSE {number} END"
    return number


def _indicator(column: Column, level: Level, dialect: Dialect) -> str:
    cell, spellings = dialect.text.format(dialect.name(column.name)), level.spellings
    truths = [_TRUTHS.get(label.lower()) for label in column.categories]
    if all(truths) and len(set(truths)) == len(truths):
        # DuckDB reads a file's yes and no as truth values, and SQLite and MySQL store those as 1 and 0.
        truth = _TRUTHS[level.label.lower()]
        spellings += [truth, "1" if truth == "true" else "0"]
    if not level.is_exact:
        cell, spellings = f"TRIM({cell})", [text.strip(" ") for text in spellings]
    literals = list(map(dialect.literal, dict.fromkeys(spellings)))
    test = f"IN ({', '.join(literals)})" if len(literals) > 1 else f"= {literals[0]}"
    return "CASE WHEN {} {} THEN {} ELSE {} END".format(dialect.exact_text.format(cell), test, *dialect.indicator)


def _best(scores: list[str], classes: list, dialect: Dialect) -> str:
    """The first of the highest scores wins. The last two are in every test, so only the others need one for NULL."""
    if len(scores) == 1:
        return _label(classes[0], dialect)
    text = "CASE"
    if len(scores) > 2:
        text += f" WHEN {' OR '.join(f'({score}) IS NULL' for score in scores[:-2])} THEN NULL"
    for at, (score, label) in enumerate(zip(scores, classes, strict=True)):
        tests = [f"{score} >= {other}" for other in scores[at + 1 :]] or [f"{score} > {scores[-2]}"]
        text = _limited(f"{text} WHEN {' AND '.join(tests)} THEN {_label(label, dialect)}")
    return f"{text} END"


def _label(label: object, dialect: Dialect) -> str:
    return str(label).upper() if isinstance(label, int | float) else dialect.literal(str(label))


def _limited(text: str) -> str:
    if len(text) > LONGEST:
        raise InputError(_TOO_LONG)
    return text
