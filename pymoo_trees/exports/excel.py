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
from pymoo_trees.exports.rewriting import capped, rewritten
from pymoo_trees.formula.columns import meaning_of
from pymoo_trees.formula.expression.dag import Expression
from pymoo_trees.formula.expression.literal import LiteralWriter
from pymoo_trees.formula.expression.printing import ATOM, Printer, Text
from pymoo_trees.formula.expression.spelling import spelt_in
from pymoo_trees.formula.inputs import Column, Inputs

LONGEST, DEEPEST, _LONGEST_TEXT = 8192, 64, 255  # Excel's limits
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
    languages = ("excel",)

    def number(self, value: float) -> Text:
        return repr(float(value)).removesuffix(".0").upper() if math.isfinite(value) else "NA()", ATOM

    def power(self, base: Text, exponent: Text) -> Text:
        if not exponent[0].isdigit():
            return f"POWER({base[0]},{exponent[0]})", ATOM
        # Without its brackets, -x^2 would be read as (-x)^2.
        return f"({self.bracketed(base, ATOM)}^{self.bracketed(exponent, ATOM)})", ATOM

    def fixed_power(self, base: Text, exponent: float) -> Text:
        if exponent < 1 and math.isclose(1 / exponent % 2, 1):  # Excel takes odd roots of negative numbers
            return self.power(self.fixed_power(base, 0.5), self.number(2 * exponent))
        return super().fixed_power(base, exponent)

    def applied(self, name: str, arguments: Sequence[str]) -> str:
        return f"{name}({','.join(arguments)})"

    def fill(self, value: str, default: str) -> str:
        return f'IF(TRIM({value})="",{default},{value})'


def formulas(
    expression: Expression, inputs: Inputs, cells: Mapping[str, str] | None, classes: list | None
) -> list[str]:
    """One for each result or, with `classes`, one for the predicted class."""
    if expression.size > LONGEST:
        raise InputError(_TOO_LARGE)
    places = _places(inputs, sorted({inputs.column_of[index] for index in expression.inputs}), cells)
    results = ExcelPrinter(input_texts(inputs, expression.inputs, places)).lines(for_cells(expression))[1]
    if classes is not None:
        best = literal(classes[-1])
        for at in reversed(range(len(classes) - 1)):
            rivals = results[-1] if at == len(classes) - 2 else f"MAX({','.join(results[at + 1 :])})"
            best = f"IF({results[at]}>={rivals},{literal(classes[at])},{best})"
        return [checked(without_gaps(best, inputs, expression.inputs, places))]
    needs = (Expression(expression, [root]).inputs for root in expression.roots)
    return [checked(without_gaps(text, inputs, used, places)) for text, used in zip(results, needs, strict=True)]


def for_cells(expression: Expression) -> Expression:
    """Only arithmetic makes 1 of TRUE and an error of text. MAX skips both, so elsewhere 0 is added to a cell."""
    expression = spelt_in(expression, "excel")
    nodes = expression.nodes
    calls = [nodes[at][1] for at in expression.order if nodes[at][0] not in ("add", "mul", "pow", "fill")]
    cells = {at for children in (*calls, expression.roots) for at in children if nodes[at][0] in ("input", "fill")}

    def as_number(writer: LiteralWriter, at: int, made: dict[int, int]) -> int | None:
        if at not in cells:
            return None
        kind, children, value = nodes[at]
        return writer.node(
            "add", (writer.node(kind, tuple(made[child] for child in children), value), writer.number(0))
        )

    return capped(rewritten(expression, as_number))


def input_texts(inputs: Inputs, used: Sequence[int], places: Mapping[int, str]) -> dict[int, str]:
    """`places` has the cell of each column, by its position."""
    levels, cells = levels_of(inputs, used), {index: places[inputs.column_of[index]] for index in used}
    cells |= {index: _days(cell, inputs.schema[inputs.column_of[index]]) for index, cell in cells.items()}
    return cells | {index: f"IF({level_test(cells[index], level)},1,0)" for index, level in levels.items()}


def _days(cell: str, column: Column) -> str:
    """A spreadsheet holds dates and durations as days already. Its calendar is right only from March 1900."""
    if (day := column.origin_day) is None:
        return cell
    start = max(day, date(1904, 1, 1))
    days = f"({cell}-DATE({start.year},{start.month},{start.day}){f'+{(start - day).days}' * (start > day)})"
    return f'IF({cell}="","",{days})' if column.may_have_gaps else days


def without_gaps(text: str, inputs: Inputs, used: Sequence[int], places: Mapping[int, str]) -> str:
    """A spreadsheet takes an empty cell for 0. Where the model has no value to put there, the result is #N/A."""
    columns = {at: inputs.schema[at] for at in map(inputs.column_of.__getitem__, used)}
    tests = [
        f'TRIM({places[at]})=""' if column.categories else f'{places[at]}=""'
        for at, column in columns.items()
        if not column.may_have_gaps
    ]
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
