"""A formula's size as SRBench counts it: the nodes of what SymPy makes of its text.

Importing SymPy and parsing take longer than many a fit. So it is asked only about formulas that it might rearrange.
"""

from __future__ import annotations

import math
from collections.abc import Hashable

from pymoo_trees.exports.rewriting import rewritten
from pymoo_trees.exports.text import cancelled_digits
from pymoo_trees.formula.expression.dag import Expression, Node
from pymoo_trees.formula.expression.literal import LiteralWriter
from pymoo_trees.formula.inputs import Inputs
from pymoo_trees.functions.table import OPS

LARGEST_PARSED = 400  # nodes. A larger formula is counted as it stands, since SymPy may take minutes over it
_FAR = 1000  # an origin this large stays inside its brackets


def formula_size(expression: Expression, inputs: Inputs) -> int:
    expression = multiplied_out(expression, inputs)
    results = [Expression(expression, [root]) for root in expression.roots]
    unsure = [result for result in results if result.size <= LARGEST_PARSED and not _is_left_alone(result)]
    if not unsure:
        return expression.size
    from pymoo_trees.exports import symbolic

    return expression.size + sum(symbolic.parsed_size(result, inputs) - result.size for result in unsure)


def multiplied_out(expression: Expression, inputs: Inputs) -> Expression:
    """As SymPy reads text: 2*(x + 3)/v is (2*x + 6)/v, and (x*y)**2 is x**2*y**2."""
    if min(expression.sizes[root] for root in expression.roots) > LARGEST_PARSED:
        return expression

    def product(writer: LiteralWriter, factors: list[int]) -> int:
        whole = writer.operation("mul", factors)
        nodes = writer.nodes
        if nodes[whole][0] != "mul" or not _leads_with_a_sum(nodes, whole):
            return whole
        number, *rest = nodes[whole][1]
        total = next(factor for factor in rest if nodes[factor][0] == "add")
        is_far = any(nodes[term][0] == "number" and abs(nodes[term][2]) >= _FAR for term in nodes[total][1])
        if (
            is_far
            or cancelled_digits(inputs, Expression(writer, [total]).inputs) > 1
            or not 1e-50 < abs(nodes[number][2]) < 1e50
        ):
            return whole
        rest[rest.index(total)] = writer.operation("add", [product(writer, [number, term]) for term in nodes[total][1]])
        return writer.operation("mul", rest)

    def rule(writer: LiteralWriter, at: int, made: dict[int, int]) -> int | None:
        kind, old, _ = expression.nodes[at]
        children = [made[child] for child in old]
        if kind == "mul":
            return product(writer, children)
        if kind == "add":
            return writer.operation(kind, children)
        if kind == "pow" and writer.nodes[children[0]][0] == "mul" and _is_whole(writer.nodes[children[1]]):
            return product(
                writer, [writer.operation(kind, [each, children[1]]) for each in writer.nodes[children[0]][1]]
            )
        return None

    return rewritten(expression, rule)


def _is_whole(node: Node) -> bool:
    return node[0] == "number" and node[2] in range(-8, 9)


def _leads_with_a_sum(nodes: list[Node], at: int) -> bool:
    """Whether a product's text may start with a number times a sum. SymPy prints columns before sums."""
    kinds = [nodes[factor][0] for factor in nodes[at][1]]
    powers = [nodes[factor][1] for factor in nodes[at][1] if nodes[factor][0] == "pow"]
    has_power = any(
        nodes[base][0] == "input" and nodes[power][0] == "number" and nodes[power][2] > 0 for base, power in powers
    )
    return kinds[0] == "number" and "add" in kinds and "input" not in kinds and not has_power


def _is_left_alone(expression: Expression) -> bool:
    """True only if SymPy's parser is known to keep every node."""
    nodes = expression.nodes
    keys: dict[int, Hashable] = {}  # the same for nodes that differ only in their numbers, or in their order
    for at in expression.order:
        kind, children, value = nodes[at]
        parts = [keys[child] for child in children if nodes[child][0] != "number"]
        kinds = [nodes[child][0] for child in children]
        if kind == "add":
            is_kept = len(set(parts)) == len(parts) and ("number", (), 0) not in map(nodes.__getitem__, children)
        elif kind == "mul":
            bases = [keys[nodes[child][1][0]] if nodes[child][0] == "pow" else keys[child] for child in children]
            is_kept = (
                len(set(bases)) == len(bases) and kinds.count("exp") < 2 and nodes[children[0]] != ("number", (), 0)
            )
            is_kept = is_kept and not _leads_with_a_sum(nodes, at)
        elif kind == "pow":
            is_kept = kinds[1] == "number" and nodes[children[1]][2] not in (0, 1)
            is_kept = is_kept and kinds[0] not in ("number", "mul", "pow", "exp", "abs")
        else:
            is_kept = math.isfinite(value) if not children else kind == "fill" or _keeps_argument(nodes, at)
        if not is_kept:
            return False
        keys[at] = parts[0] if kind == "mul" and len(parts) == 1 else hash((kind, frozenset(parts), value))
    return True


def _keeps_argument(nodes: list[Node], at: int) -> bool:
    """A function may give up a sign or a constant, or undo the function inside it."""
    kind, children, _ = nodes[at]
    if len(children) > 1 or OPS[kind].jumps or OPS[kind].spelling("sympy") != kind:
        return False
    terms = nodes[children[0]][1] if nodes[children[0]][0] == "add" else children
    products = [nodes[term][1] if nodes[term][0] == "mul" else (term,) for term in terms]
    kinds = {nodes[factor][0] for factors in products for factor in factors}
    if not kinds <= {"number", "input", "fill", "pow", "add"} or kinds == {"number"}:
        return False
    if kind == "exp":
        return all(nodes[term][0] != "number" for term in terms)
    n_negative = sum(nodes[factors[0]][0] == "number" and nodes[factors[0]][2] < 0 for factors in products)
    return kind == "log" or (OPS[kind].parity != 0 and 2 * n_negative < len(terms))
