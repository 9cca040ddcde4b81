"""From a genome's trees to one folded expression."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence

from pymoo_trees.formula.expression.dag import Expression, NodeStore
from pymoo_trees.formula.expression.simplifying import Algebra, constant
from pymoo_trees.formula.expression.sums import Sum
from pymoo_trees.formula.inputs import Inputs
from pymoo_trees.trees import nodes
from pymoo_trees.trees.genome import Genome, nodes_of
from pymoo_trees.trees.primitive import Primitive

Record = tuple[int, int, int, int, float, float, float]
"""A node's fields, in the order of `nodes.NODE`."""
Result = tuple[Sequence[tuple[float, int]], float]
"""A weighted sum of trees: its (weight, tree) pairs and its intercept."""


def trees_in_use(genome: Genome, outputs: Iterable[int]) -> dict[int, list[Record]]:
    """The nodes, in preorder, of each tree that the outputs reach, by rising index."""
    records = nodes_of(genome).tolist()
    starts, pending = [0], 1
    for end, record in enumerate(records, 1):
        pending += record[2] - 1
        if not pending:
            starts.append(end)
            pending = 1
    needed, trees = set(outputs), {}
    for index in range(len(starts) - 2, -1, -1):
        if index in needed:
            trees[index] = tree = records[starts[index] : starts[index + 1]]
            needed.update([record[3] for record in tree if record[0] == nodes.MODULE])
    return dict(reversed(trees.items()))


def depth_of(tree: Sequence[Record]) -> int:
    deepest, pending = 0, [0]
    for record in tree:
        depth = pending.pop()
        deepest = max(deepest, depth)
        pending += [depth + 1] * record[2]
    return deepest


def fold(
    trees: dict[int, list[Record]],
    results: Iterable[Result],
    inputs: Inputs,
    primitives: Sequence[Primitive],
    by_name: bool = False,
) -> Expression:
    """A primitive that has a body is written out, unless it is wanted `by_name`."""
    algebra = Algebra()
    used = {record[3] for tree in trees.values() for record in tree if record[0] == nodes.INPUT}
    leaves = {index: input_sum(algebra, inputs, index) for index in sorted(used)}
    modules: dict[int, Sum] = {}

    def value_of(tree: list[Record]) -> Sum:
        stack: list[Sum] = []
        for op, _, arity, index, weight, offset, width in reversed(tree):
            if not arity:
                value = leaves[index] if op == nodes.INPUT else modules[index] if op == nodes.MODULE else {}
            elif op == nodes.PRIMITIVE and primitives[index].body and not by_name:
                value = algebra.defined(primitives[index], [stack.pop() for _ in range(arity)])
            elif op not in nodes.ACTIVATION_OF:
                kind = primitives[index].kind if op == nodes.PRIMITIVE else nodes.NAMES[op]
                value = algebra.call(kind, [stack.pop() for _ in range(arity)])
            else:
                total = algebra.combine([(1.0, stack.pop()) for _ in range(arity)], offset)
                value, offset = _activation(algebra, op, total, width), 0.0
            stack.append(value if weight == 1 and not offset else algebra.combine(((weight, value),), offset))
        return stack[0]

    for index, tree in trees.items():
        modules[index] = value_of(tree)
    sums = [algebra.combine([(weight, modules[tree]) for weight, tree in terms], offset) for terms, offset in results]
    return Expression(algebra, [algebra.write(value, is_result=True) for value in sums])


def input_node(store: NodeStore, inputs: Inputs, index: int) -> int:
    """An input, with its gaps filled. In a tree, an index past the inputs stands for a parameter."""
    if index >= len(inputs):
        return store.node("parameter", (), index - len(inputs))
    node = store.node("input", (), index)
    fill = inputs.fill_of(index)
    return node if fill is None else store.node("fill", (node, store.node("number", (), fill)))


def input_sum(algebra: Algebra, inputs: Inputs, index: int) -> Sum:
    node = input_node(algebra, inputs, index)
    if index < len(inputs) and inputs.category_of[index] is not None:
        algebra.indicators.add(node)
    return {((node, 1.0),): 1.0}


def _activation(algebra: Algebra, op: int, total: Sum, width: float) -> Sum:
    activation = nodes.ACTIVATION_OF[op]
    if op != nodes.GAUSSIAN_NEURON:
        return algebra.applied(activation, [total])
    per_width = algebra.power(constant(width), -1.0)
    bell = algebra.applied(activation, [algebra.multiply(total, per_width)])
    return algebra.combine([(1 / math.sqrt(2 * math.pi), algebra.multiply(bell, per_width))])
