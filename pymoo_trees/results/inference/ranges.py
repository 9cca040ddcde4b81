"""Where a model has seen rows, and holding it there."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from pymoo_trees.errors import InputError
from pymoo_trees.formula.columns import Table, meaning_of
from pymoo_trees.formula.expression.dag import Expression
from pymoo_trees.formula.expression.folding import input_node
from pymoo_trees.formula.expression.literal import LiteralWriter
from pymoo_trees.formula.program import columns_of
from pymoo_trees.results.base import ModelBase
from pymoo_trees.statistics.domain import Domain

_KEPT = ("error", "train_error", "validation_error", "expected_error", "description_length", "n_rows", "uncertainty")


def outside(model: ModelBase, X: Any) -> np.ndarray:
    inputs, domain, table = model.inputs, _domain(model), Table(X)
    unknown, is_outside = unknown_cells(model, table), np.zeros(table.n_rows, bool)
    for at, position in inputs.locate(table, columns_of(model.formula)).items():
        column, index = inputs.schema[at], inputs.column_of.index(at)
        if column.fill is None:
            is_outside |= unknown[at]
        if not column.categories:
            values = column.numbers(table, position).astype(float)
            is_outside |= (values < domain.low[index]) | (values > domain.high[index])
    return is_outside


def unknown_cells(model: ModelBase, table: Table) -> dict[int, np.ndarray]:
    """For each column in use, the rows that have a gap in it, or a category that training did not have."""
    inputs, formula, found = model.inputs, model.formula, {}
    needs_level = {constant.column for constant in formula.parameters.constants if not constant.shrinkage}
    for at, position in inputs.locate(table, columns_of(formula)).items():
        column = inputs.schema[at]
        if column.categories:
            codes, labels = column.labels(table, position)
            seen, is_gap_new = set(map(meaning_of, column.categories)), column.is_complete or at in needs_level
            found[at] = np.array([is_gap_new if each is None else meaning_of(each) not in seen for each in labels])[
                codes
            ]
        else:
            found[at] = np.isnan(column.numbers(table, position).astype(float))
    return found


def clamped(model: ModelBase) -> ModelBase:
    inputs, formula, domain, writer = model.inputs, model.formula, _domain(model), LiteralWriter()
    nodes = formula.expression.nodes

    def held(at: int) -> int | None:
        kind, children, value = nodes[at]
        if kind not in ("input", "fill"):
            return None
        index = int(nodes[children[0]][2] if kind == "fill" else value)
        if inputs.category_of[index] is not None:
            return None
        if kind == "input" and inputs.fill_of(index) is not None:  # it is held once it is filled
            return None
        raised = writer.operation("max", [input_node(writer, inputs, index), writer.number(domain.low[index])])
        return writer.operation("min", [raised, writer.number(domain.high[index])])

    formula = replace(formula, expression=Expression(writer, writer.copy(formula.expression, held)))
    result = ModelBase.from_formula(formula, model.targets, model.classes)
    result.head = model.head
    vars(result).update({name: getattr(model, name) for name in _KEPT})
    sizes = [name for name in ("size", "formula_size", "depth") if name in model.objectives]
    result.objectives = model.objectives | {name: float(getattr(result, name)) for name in sizes}
    return result


def _domain(model: ModelBase) -> Domain:
    if (domain := model.inputs.domain) is None:
        raise InputError(
            "This model was not fitted to a table, so it has no training ranges. refit(X, y) gives it some."
        )
    return domain
