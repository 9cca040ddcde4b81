"""Where a model has seen rows, and holding it there."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from pymoo_trees.errors import InputError
from pymoo_trees.models.columns import Table, meaning_of
from pymoo_trees.models.expression.dag import Expression
from pymoo_trees.models.expression.folding import input_node
from pymoo_trees.models.expression.literal import LiteralWriter
from pymoo_trees.models.forms.derivatives import columns_of
from pymoo_trees.models.formula import Formula
from pymoo_trees.statistics.domain import Domain

_KEPT = ("error", "train_error", "validation_error", "expected_error", "description_length", "n_rows", "_uncertainty")


def outside(model: Formula, X: Any) -> np.ndarray:
    inputs, form, domain, table = model.inputs, model._named_form, _domain(model), Table(X)
    needs_level = {constant.column for constant in form.parameters.constants if not constant.shrinkage}
    is_outside = np.zeros(table.n_rows, bool)
    for at, position in inputs._locate(table, columns_of(form)).items():
        column, index = inputs.schema[at], inputs.column_of.index(at)
        if column.categories:
            (codes, labels), seen = table.labels(position), set(map(meaning_of, column.categories))
            is_new = [at in needs_level if label is None else meaning_of(label) not in seen for label in labels]
            is_outside |= np.array(is_new)[codes]
        else:
            values = table.numbers(position).astype(float)
            is_outside |= (values < domain.low[index]) | (values > domain.high[index])
            is_outside |= np.isnan(values) & (column.fill is None)
    return is_outside


def clamped(model: Formula) -> Formula:
    inputs, form, domain, writer = model.inputs, model._named_form, _domain(model), LiteralWriter()
    nodes = form.expression.nodes

    def held(at: int) -> int | None:
        kind, children, value = nodes[at]
        index = int(nodes[children[0]][2] if kind == "fill" else value if kind == "input" else len(inputs))
        if index >= len(inputs) or inputs.category_of[index] is not None:
            return None
        if kind == "input" and inputs.fill_of(index) is not None:  # it is held once it is filled
            return None
        raised = writer.operation("max", [input_node(writer, inputs, index), writer.number(domain.low[index])])
        return writer.operation("min", [raised, writer.number(domain.high[index])])

    form = replace(form, expression=Expression(writer, writer.copy(form.expression, held)))
    result = Formula._from_form(form, model.targets, model.classes)
    vars(result).update({name: getattr(model, name) for name in _KEPT})
    sizes = [name for name in ("size", "formula_size", "depth") if name in model.objectives]
    result.objectives = model.objectives | {name: float(getattr(result, name)) for name in sizes}
    return result


def _domain(model: Formula) -> Domain:
    if (domain := model.inputs.domain) is None:
        raise InputError(
            "This model was not fitted to a table, so it has no training ranges. refit(X, y) gives it some."
        )
    return domain
