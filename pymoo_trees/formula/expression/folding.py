"""From a genome's trees to one folded expression."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Sequence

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

_FUNCTIONS: dict[int, Callable[..., Sum]] = {
    nodes.ADD: lambda algebra, a, b: algebra.combine(((1.0, a), (1.0, b))),
    nodes.SUB: lambda algebra, a, b: algebra.combine(((1.0, a), (-1.0, b))),
    nodes.MUL: Algebra.multiply,
    nodes.DIV: lambda algebra, a, b: algebra.multiply(a, algebra.power(b, -1.0)),
    nodes.AQ: lambda algebra, a, b: algebra.multiply(a, algebra.power(_one_plus(algebra, algebra.power(b, 2.0)), -0.5)),
    nodes.MAX: lambda algebra, a, b: algebra.extreme("max", a, b),
    nodes.MIN: lambda algebra, a, b: algebra.extreme("min", a, b),
    nodes.POW: Algebra.general_power,
    nodes.NEG: lambda algebra, a: algebra.combine(((-1.0, a),)),
    nodes.ABS: Algebra.absolute,
    nodes.SQRT: lambda algebra, a: algebra.power(a, 0.5),
    nodes.SQRT_ABS: lambda algebra, a: algebra.power(algebra.absolute(a), 0.5),
    nodes.SQUARE: lambda algebra, a: algebra.power(a, 2.0),
    nodes.EXP: Algebra.exp,
    nodes.LOG: Algebra.log,
    nodes.SIN: lambda algebra, a: algebra.symmetric("sin", a),
    nodes.COS: lambda algebra, a: algebra.symmetric("cos", a),
    nodes.TANH: lambda algebra, a: algebra.symmetric("tanh", a),
    nodes.SIGMOID: lambda algebra, a: algebra.power(_one_plus(algebra, algebra.exp(algebra.combine(((-1.0, a),)))), -1),
}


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
) -> Expression:
    algebra = Algebra()
    used = {record[3] for tree in trees.values() for record in tree if record[0] == nodes.INPUT}
    leaves = {index: input_sum(algebra, inputs, index) for index in sorted(used)}
    bodies: dict[int, list[Record]] = {}
    modules: dict[int, Sum] = {}

    def value_of(tree: list[Record], arguments: dict[int, Sum]) -> Sum:
        stack: list[Sum] = []
        for op, _, arity, index, weight, offset, width in reversed(tree):
            if not arity:
                value = arguments[index] if op == nodes.INPUT else modules[index] if op == nodes.MODULE else {}
            elif op < nodes.NEG:
                value = _FUNCTIONS[op](algebra, stack.pop(), stack.pop())
            elif op < nodes.LINEAR_NEURON:
                value = _FUNCTIONS[op](algebra, stack.pop())
            elif op == nodes.PRIMITIVE:
                if index not in bodies:
                    bodies[index] = nodes_of(Genome([primitives[index].body])).tolist()
                value = value_of(bodies[index], {at: stack.pop() for at in range(arity)})
            else:
                total = algebra.combine([(1.0, stack.pop()) for _ in range(arity)], offset)
                value, offset = _activation(algebra, op, total, width), 0.0
            stack.append(value if weight == 1 and not offset else algebra.combine(((weight, value),), offset))
        return stack[0]

    for index, tree in trees.items():
        modules[index] = value_of(tree, leaves)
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


def _one_plus(algebra: Algebra, value: Sum) -> Sum:
    return algebra.combine(((1.0, value),), 1.0)


def _activation(algebra: Algebra, op: int, total: Sum, width: float) -> Sum:
    if op == nodes.LINEAR_NEURON:
        return total
    if op != nodes.GAUSSIAN_NEURON:
        return _FUNCTIONS[nodes.SIGMOID if op == nodes.SIGMOID_NEURON else nodes.TANH](algebra, total)
    per_width = algebra.power(constant(width), -1.0)
    bell = algebra.exp(algebra.combine([(-0.5, algebra.power(algebra.multiply(total, per_width), 2.0))]))
    return algebra.combine([(1 / math.sqrt(2 * math.pi), algebra.multiply(bell, per_width))])
