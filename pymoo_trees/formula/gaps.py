"""A missing value never becomes a number. Arithmetic sees to that by itself, but for the cases here."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import replace
from functools import cache
from itertools import product

import numpy as np

from pymoo_trees.formula.expression.dag import Expression, NodeStore
from pymoo_trees.formula.expression.literal import LiteralWriter
from pymoo_trees.formula.formula import Formula
from pymoo_trees.formula.inputs import Inputs
from pymoo_trees.functions.table import OPS


def with_new_levels(formula: Formula) -> Formula:
    """A searched formula in which a constant by level is the mean of its values at a level that training lacked.

    A shrunken constant is a departure from a common value, and is 0 there. A given formula has no value there.
    """
    means = {
        index: (constant.column, values.mean())
        for index, (constant, values) in enumerate(formula.parameters.items())
        if constant.column is not None and not constant.shrinkage and values.any()
    }
    if formula.is_given or not means:
        return formula
    writer = LiteralWriter()

    def widened(at: int) -> int | None:
        kind, _, index = formula.expression.nodes[at]
        if kind != "parameter" or index not in means:
            return None
        column, mean = means[int(index)]
        is_seen = _is_seen(writer, formula.inputs, column)
        is_new = writer.operation("add", [writer.number(1), writer.operation("mul", [writer.number(-1), is_seen])])
        return writer.node("add", (writer.node(kind, (), index), writer.node("mul", (writer.number(mean), is_new))))

    return replace(formula, expression=Expression(writer, writer.copy(formula.expression, widened)))


def guarded(expression: Expression, inputs: Inputs, formula: Formula | None = None) -> Expression:
    """The same results, with terms that are 0 in a whole row and NaN in a row for which the model has no value.

    That is a row with a gap that a function would hide, as 1**NaN is 1, or with a level for which a given `formula`
    has no constant.
    """
    constants = formula.parameters.constants if formula and formula.is_given else ()
    by_level = {each.column for each in constants if each.column is not None and not each.shrinkage}
    if not by_level and not any(_hides_gaps(expression, at) for at in expression.order):
        return expression
    store = NodeStore()
    made: dict[int, int] = {}
    for at in expression.order:
        kind, children, value = expression.nodes[at]
        made[at] = store.node(kind, tuple(made[child] for child in children), value)
    roots = []
    for root in expression.roots:
        guards = _guards(store, Expression(expression, [root]), inputs, by_level)
        terms = [store.node("mul", (store.node("number", (), 0.0), guard)) for guard in guards]
        roots.append(store.node("add", (made[root], *terms)) if terms else made[root])
    return Expression(store, roots)


def _guards(store: NodeStore, result: Expression, inputs: Inputs, by_level: Collection[int]) -> list[int]:
    hidden = Expression(result, [at for at in result.order if _hides_gaps(result, at)]).inputs
    guards = [store.node("input", (), index) for index in hidden if inputs.fill_of(index) is None]
    for column in sorted({inputs.column_of[index] for index in result.inputs}.intersection(by_level)):
        guards.append(store.node("pow", (_is_seen(store, inputs, column), store.node("number", (), -1.0))))
    return guards


def _is_seen(store: NodeStore, inputs: Inputs, column: int) -> int:
    indicators = [store.node("input", (), index) for index, at in enumerate(inputs.column_of) if at == column]
    return store.node("add", tuple(indicators)) if len(indicators) > 1 else indicators[0]


def _hides_gaps(expression: Expression, at: int) -> bool:
    kind, children, _ = expression.nodes[at]
    if kind == "pow":
        numbers = [expression.nodes[child][2] if expression.nodes[child][0] == "number" else None for child in children]
        return numbers[0] == 1 or numbers[1] == 0 or numbers == [None, None]
    return bool(children) and kind != "fill" and can_hide_gaps(kind)


@cache
def can_hide_gaps(kind: str) -> bool:
    op = OPS[kind]
    arguments = np.array(list(product([np.nan, 0.0, 1.0], repeat=op.arity)))
    with np.errstate(all="ignore"):
        values = op.evaluate(*arguments[np.isnan(arguments).any(axis=1)].T)
    return not np.isnan(values).all()
