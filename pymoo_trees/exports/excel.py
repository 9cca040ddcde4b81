"""A model as a spreadsheet's formula. Users' text appears only inside string literals."""

from __future__ import annotations

import math
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from datetime import date
from decimal import Decimal

from pymoo_trees.errors import InputError, unknown
from pymoo_trees.exports.categories import Level, levels_of
from pymoo_trees.formula.columns import meaning_of
from pymoo_trees.formula.expression.dag import Expression, NodeStore
from pymoo_trees.formula.expression.printing import ATOM, Printer, Text
from pymoo_trees.formula.inputs import Inputs

LONGEST, DEEPEST, _LONGEST_TEXT = 8192, 64, 255  # Excel's limits
_LARGEST_EXPONENT = 709.0
_TOO_LARGE = (
    f"A spreadsheet's cell takes {LONGEST:,} characters and {DEEPEST} nested functions, and this formula needs more."
    " Use the workbook, which has a column for each part: pymoo-trees export MODEL --out model.xlsx"
)
_REFERENCE = re.compile(
    r"((\w+|'([^']|'')+')!)?\$?[A-Za-z]{1,3}\$?[1-9][0-9]*"  # a cell
    r"|[^\W\d][\w.]*"  # a defined name
    r"|\w*\[@(\w+|\[[^][]+\])\]"  # this row of a table's column
)


class ExcelPrinter(Printer):
    def number(self, value: float) -> Text:
        return repr(float(value)).removesuffix(".0").upper() if math.isfinite(value) else "NA()", ATOM

    def power(self, base: Text, exponent: Text) -> Text:
        # Without its brackets, -x^2 would be read as (-x)^2.
        return f"({self.bracketed(base, ATOM)}^{self.bracketed(exponent, ATOM)})", ATOM

    def call(self, name: str, arguments: Sequence[str]) -> str:
        if name == "fill":
            return 'IF({0}="",{1},{0})'.format(*arguments)
        return f"{'LN' if name == 'log' else name.upper()}({','.join(arguments)})"


def formulas(
    expression: Expression, inputs: Inputs, cells: Mapping[str, str] | None, classes: list | None
) -> list[str]:
    """One for each result or, with `classes`, one for the predicted class."""
    if expression.size > LONGEST:
        raise InputError(_TOO_LARGE)
    places = _places(inputs, sorted({inputs.column_of[index] for index in expression.inputs}), cells)
    results = ExcelPrinter(input_texts(inputs, expression.inputs, places)).lines(capped(expression))[1]
    if classes is not None:
        best = literal(classes[-1])
        for at in reversed(range(len(classes) - 1)):
            rivals = results[-1] if at == len(classes) - 2 else f"MAX({','.join(results[at + 1 :])})"
            best = f"IF({results[at]}>={rivals},{literal(classes[at])},{best})"
        return [checked(without_gaps(best, inputs, expression.inputs, places))]
    needs = (inputs_under(expression, root) for root in expression.roots)
    return [checked(without_gaps(text, inputs, used, places)) for text, used in zip(results, needs, strict=True)]


def capped(expression: Expression) -> Expression:
    """A spreadsheet has no infinity, so 1/(1 + exp(800)) is an error there, not 0. This caps such exponents."""
    store, nodes = NodeStore(), expression.nodes
    made: dict[int, int] = {}

    def term(at: int) -> int:
        if nodes[at][0] != "exp":
            return made[at]
        cap = store.node("number", (), _LARGEST_EXPONENT)
        return store.node("exp", (store.node("min", (made[nodes[at][1][0]], cap)),))

    for at in expression.order:
        kind, old, value = nodes[at]
        children = [made[child] for child in old]
        if kind == "pow" and nodes[old[0]][0] == "add" and nodes[old[1]] == ("number", (), -1):
            children[0] = store.node("add", tuple(map(term, nodes[old[0]][1])))
        made[at] = store.node(kind, tuple(children), value)
    return Expression(store, (made[root] for root in expression.roots))


def input_texts(inputs: Inputs, used: Sequence[int], places: Mapping[int, str]) -> dict[int, str]:
    """`places` has the cell of each column, by its position."""
    levels, cells = levels_of(inputs, used), {index: places[inputs.column_of[index]] for index in used}
    return cells | {index: f"IF({level_test(cells[index], level)},1,0)" for index, level in levels.items()}


def inputs_under(expression: Expression, root: int) -> list[int]:
    """The inputs that one result needs."""
    store = NodeStore()
    store.nodes, store.sizes = expression.nodes, expression.sizes
    return Expression(store, [root]).inputs


def without_gaps(text: str, inputs: Inputs, used: Sequence[int], places: Mapping[int, str]) -> str:
    """A spreadsheet takes an empty cell for 0. Where the model has no value to put there, the result is #N/A."""
    needed = [index for index in used if inputs.category_of[index] is None and inputs.fill_of(index) is None]
    tests = [f'{places[inputs.column_of[index]]}=""' for index in needed]
    is_gap = tests[0] if len(tests) == 1 else "+".join(f"({test})" for test in tests)
    return f"IF({is_gap},NA(),{text})" if tests else text


def checked(text: str) -> str:
    """The text as a cell's formula, if it is within the limits."""
    opened: list[bool] = []
    for token in re.findall(r"[A-Z]?\(|\)", re.sub(r'"[^"]*"', "", text)):
        opened = opened[:-1] if token == ")" else [*opened, token != "("]
        if sum(opened) > DEEPEST:
            raise InputError(_TOO_LARGE)
    if len(text) >= LONGEST:
        raise InputError(_TOO_LARGE)
    return f"={text}"


def literal(value: object) -> str:
    if isinstance(value, int | float):
        return str(value).upper()
    parts = re.findall(rf"[\x00-\x1f]|[^\x00-\x1f]{{1,{_LONGEST_TEXT // 2}}}", str(value)) or [""]
    return "&".join(f"CHAR({ord(part)})" if "" < part < " " else '"' + part.replace('"', '""') + '"' for part in parts)


def level_test(cell: str, level: Level) -> str:
    """A spreadsheet stores what looks like a number, a truth value or a date as one, so each has its own test."""
    if level.is_exact:
        return f"EXACT({cell},{literal(level.label)})"
    meaning = meaning_of(level.label)
    if isinstance(meaning, Decimal) and abs(meaning.adjusted()) < 15 and len(meaning.as_tuple().digits) <= 15:
        return f"IFERROR(VALUE(TRIM({cell}))={meaning:f},EXACT(TRIM({cell}),{literal(level.label.strip())}))"
    if meaning in ("true", "false"):
        return f"IF(ISLOGICAL({cell}),{cell}={str(meaning).upper()},LOWER(TRIM({cell}))={literal(meaning)})"
    trimmed = dict.fromkeys(re.sub(" +", " ", text).strip(" ") for text in level.spellings)
    tests = [f"EXACT(TRIM({cell}),{literal(text)})" for text in trimmed]
    with suppress(ValueError):
        if (day := date.fromisoformat(str(meaning))).isoformat() == meaning and day.year > 1900:
            tests.append(f"{cell}=DATE({day.year},{day.month},{day.day})")
    return tests[0] if len(tests) == 1 else f"OR({','.join(tests)})"


def _places(inputs: Inputs, columns: Sequence[int], cells: Mapping[str, str] | None) -> dict[int, str]:
    if cells is None:
        from openpyxl.utils import get_column_letter

        return {at: f"{get_column_letter(number)}2" for number, at in enumerate(columns, 1)}
    if not isinstance(cells, Mapping):
        raise InputError(f"cells must be a dict such as {{'mass': 'A2'}}, not {cells!r}.")
    for name, cell in cells.items():
        if name not in inputs.columns:
            raise unknown("column", name, inputs.columns)
        if not (isinstance(cell, str) and _REFERENCE.fullmatch(cell)):
            raise InputError(f"The cell of {name!r} must be a reference such as A2, Data!$B2 or [@mass], not {cell!r}.")
    if lacking := [inputs.columns[at] for at in columns if inputs.columns[at] not in cells]:
        raise InputError(f"The formula also needs a cell for {', '.join(map(repr, lacking))}.")
    return {at: cells[inputs.columns[at]] for at in columns}
