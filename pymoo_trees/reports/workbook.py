"""A model as a workbook of live formulas, with its constants and its training ranges."""

from __future__ import annotations

import io
import math
import os
from collections.abc import Iterable, Sequence
from datetime import date, timedelta
from typing import Any

from openpyxl import Workbook
from openpyxl.formatting.rule import FormulaRule
from openpyxl.styles import Alignment, Font, PatternFill
from openpyxl.utils import get_column_letter

from pymoo_trees.errors import InputError
from pymoo_trees.exports import excel
from pymoo_trees.exports.categories import levels_of
from pymoo_trees.exports.rewriting import without_weekdays
from pymoo_trees.files import write_atomically
from pymoo_trees.formula.expression.dag import Expression, NodeStore
from pymoo_trees.formula.formula import Formula
from pymoo_trees.formula.gaps import guarded, with_new_levels
from pymoo_trees.reports.legend import legend
from pymoo_trees.results.inference import summary
from pymoo_trees.results.model import Model
from pymoo_trees.trees.parser import one_line

_LARGEST_STEP = 40  # nodes, which keeps a cell readable and far within the limits
_MOST_ROWS, _MOST_COLUMNS, _LONGEST_CELL = 1_048_576, 16_384, 32_767
_EXAMPLES = (0.25, 0.5, 0.75)  # how far along the training ranges the first rows lie
_INPUT_FILL = PatternFill("solid", fgColor="FFF9DB")
_OUTSIDE_FILL = PatternFill("solid", bgColor="FFC7CE")
_USE = (
    "On the sheet Predict, type or paste rows into the shaded columns, and fill the other columns down.",
    "A cell turns red where it lies outside the training rows: there the formula is a guess.",
)


class _Live(str):
    """A formula of ours. Any other text stays text, even if it starts with =."""


def write_workbook(path: str | os.PathLike[str], model: Model) -> None:
    book = Workbook()
    book.remove(book.worksheets[0])
    sheet = _add_sheet(book, "Predict", _prediction_rows(model))
    for at, name in enumerate(model.features, 1):
        for row in range(len(_EXAMPLES)):
            sheet.cell(row + 2, at).fill = _INPUT_FILL
        letter = get_column_letter(at)
        if test := _outside_test(model, name, f"{letter}2"):
            sheet.conditional_formatting.add(f"{letter}2:{letter}{_MOST_ROWS}", FormulaRule([test], fill=_OUTSIDE_FILL))
    constants = model.constants.dropna(axis=1, how="all").rename(columns=summary.HEADINGS)
    _add_sheet(book, "Constants", [["constant", *constants], *constants.itertuples(name=None)])
    if model.inputs.ranges is not None:
        ranges = summary.training_ranges(model)
        _add_sheet(book, "Ranges", [list(ranges), *ranges.itertuples(index=False, name=None)])
    if model.classes is not None:
        _add_sheet(book, "Classes", [["class"], *([label] for label in model.classes.tolist())])
    lines = "formula", *summary.named_formula(model).splitlines(), *legend(model), None, *_USE
    about = _add_sheet(book, "About", [[line] for line in lines])
    about.column_dimensions["A"].width, about.freeze_panes = 110, None
    for cell in about["A"]:
        cell.alignment = Alignment(wrap_text=True, vertical="top")
    book.save(stream := io.BytesIO())
    write_atomically(path, stream.getvalue())


def _prediction_rows(model: Model) -> list[list[Any]]:
    """The columns are the inputs, a classifier's class and probabilities, the results, and the shared parts."""
    inputs = model.inputs
    whole = without_weekdays(guarded(_over_values(with_new_levels(model.formula)), inputs, model.formula), inputs)
    expression, steps = excel.for_cells(whole).in_steps(_LARGEST_STEP)
    columns, labels = [inputs.columns.index(name) for name in model.features], model.labels or []
    lead = [*model.features, *(["class", *(f"p[{label}]" for label in labels)] if labels else [])]
    headings = [*lead, *model.result_names, *(f"part {number}" for number in range(1, len(steps) + 1))]
    if len(headings) > _MOST_COLUMNS:
        raise InputError(f"A sheet has {_MOST_COLUMNS:,} columns, and this model needs {len(headings):,}.")
    rows: list[list[Any]] = [list(headings)]
    for row, share in enumerate(_EXAMPLES, 2):
        cells = [f"{get_column_letter(at + 1)}{row}" for at in range(len(headings))]
        places, scores = dict(zip(columns, cells, strict=False)), cells[len(lead) : len(lead) + len(expression.roots)]
        printer = excel.ExcelPrinter(excel.input_texts(inputs, expression.inputs, places))
        printer.parameters = {index: f"Constants!$B${index + 2}" for index in expression.parameters}
        assignments, results = printer.lines(expression, steps, cells[len(lead) + len(scores) :])
        for at, root in enumerate(expression.roots):
            results[at] = excel.without_gaps(results[at], inputs, Expression(expression, [root]).inputs, places)
        texts = [
            *(_classification(scores, model.head.margin) if labels else []),
            *results,
            *(text for _, text in assignments),
        ]
        rows.append([*(_example(model, at, share) for at in columns), *(_Live(excel.checked(text)) for text in texts)])
    return rows


def _outside_test(model: Model, name: str, cell: str) -> str | None:
    """Whether the cell is beyond the column's range, or in an unseen category. None if no formula can hold that."""
    inputs, at = model.inputs, model.inputs.columns.index(name)
    own = [index for index, column in enumerate(inputs.column_of) if column == at]
    if levels := levels_of(inputs, own):
        is_outside = "0=0+" + "+".join(excel.level_test(cell, level) for level in levels.values())
    elif inputs.ranges is not None:
        low, high = (excel.literal(float(end)) for end in inputs.ranges[own[0]])
        value = excel.input_texts(inputs, own, {at: cell})[own[0]]
        is_outside = f"OR({value}<{low},{value}>{high})"
    else:
        return None
    return f'AND({cell}<>"",{is_outside})' if len(is_outside) < excel.LONGEST // 2 else None


def _classification(scores: Sequence[str], margin: float) -> list[str]:
    span = f"{scores[0]}:{scores[-1]}"
    place = f"IF({scores[1]}-({margin!r})>{scores[0]},2,1)" if margin else f"MATCH(MAX({span}),{span},0)"
    best = f"INDEX(Classes!$A$2:$A${len(scores) + 1},{place})"
    return [best, *(f"EXP({score}-MAX({span}))/SUMPRODUCT(EXP({span}-MAX({span})))" for score in scores)]


def _over_values(formula: Formula) -> Expression:
    """The formula whose parameters are the rows of the table of constants."""
    store = NodeStore()
    made: dict[int, int] = {}
    for at in formula.expression.order:
        kind, children, value = formula.expression.nodes[at]
        if kind != "parameter":
            made[at] = store.node(kind, tuple(made[child] for child in children), value)
            continue
        span, column = formula.parameters.spans[int(value)], formula.parameters.constants[int(value)].column
        terms = [store.node("parameter", (), row) for row in range(span.start, span.stop)]
        if column is not None:
            levels = enumerate(terms, formula.inputs.column_of.index(column))
            terms = [store.node("mul", (term, store.node("input", (), index))) for index, term in levels]
        made[at] = terms[0] if len(terms) == 1 else store.node("add", tuple(terms))
    return Expression(store, (made[root] for root in formula.expression.roots))


def _example(model: Model, column: int, share: float) -> object:
    if categories := model.inputs.schema[column].categories:
        return categories[int(share * len(categories))]
    low, high = (0.0, 4.0) if model.inputs.ranges is None else model.inputs.ranges[model.inputs.column_of.index(column)]
    if day := model.inputs.schema[column].origin_day:
        return day + timedelta(round(low + share * (high - low)))
    return (
        round(float(low + share * (high - low)), 2 - math.floor(math.log10(high - low))) if high > low else float(low)
    )


def _add_sheet(book: Workbook, title: str, rows: Iterable[Sequence[Any]]) -> Any:
    sheet = book.create_sheet(title)
    for number, row in enumerate(rows, 1):
        for at, value in enumerate(row, 1):
            _fill(cell := sheet.cell(number, at), value)
            if number == 1:
                cell.font = Font(name="Calibri", size=11, bold=True)
    for column in sheet.columns:
        longest = max((len(cell.value) for cell in column if cell.data_type == "s" and cell.value), default=0)
        sheet.column_dimensions[column[0].column_letter].width = min(max(longest + 3, 16), 60)
    sheet.freeze_panes = "A2"
    return sheet


def _fill(cell: Any, value: Any) -> None:
    if isinstance(value, _Live):
        cell.value = str(value)
    elif isinstance(value, int | date) or (isinstance(value, float) and math.isfinite(value)):
        cell.value = value
    elif value is not None and value == value:
        cell.value, cell.data_type = one_line(value)[:_LONGEST_CELL], "s"
