"""A formula's size as SRBench counts it: the nodes of what SymPy makes of its text.

Importing SymPy and parsing take longer than many a fit. So it is asked only about formulas that it might rearrange.
"""

from __future__ import annotations

import math

from pymoo_trees.exports.rewriting import rewritten
from pymoo_trees.exports.text import cancelled_digits
from pymoo_trees.formula.expression.dag import Expression, Node
from pymoo_trees.formula.expression.literal import LiteralWriter
from pymoo_trees.formula.inputs import Inputs
from pymoo_trees.functions.table import OPS

LARGEST_PARSED = 400  # nodes. A larger formula is counted as it stands, since SymPy may take minutes over it
_FAR = 1000  # an origin this large stays inside its brackets


def formula_size(expression: Expression, inputs: Inputs) -> int:
    if expression.size > LARGEST_PARSED:
        return expression.size
    expression = multiplied_out(expression, inputs)
    results = [Expression(expression, [root]) for root in expression.roots]
    unsure = [result for result in results if not _is_left_alone(result)]
    if not unsure:
        return expression.size
    from pymoo_trees.exports import symbolic

    return expression.size + sum(symbolic.parsed_size(result, inputs) - result.size for result in unsure)


def multiplied_out(expression: Expression, inputs: Inputs) -> Expression:
    """As SymPy reads text: 2*(x + 3)/v is (2*x + 6)/v, and (x*y)**2 is x**2*y**2."""
    if expression.size > LARGEST_PARSED:
        return expression

    def product(writer: LiteralWriter, factors: list[int]) -> int:
        whole = writer.operation("mul", factors)
        nodes = writer.nodes
        if nodes[whole][0] != "mul" or not _leads_with_a_sum(nodes, whole):
            return whole
        number, *rest = nodes[whole][1]
        total = next(factor for factor in rest if nodes[factor][0] == "add")
        is_far = any(nodes[term][0] == "number" and abs(nodes[term][2]) >= _FAR for term in nodes[total][1])
        if is_far or cancelled_digits(inputs, Expression(writer, [total]).inputs) > 1:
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
    keys: dict[int, int] = {}  # the same for nodes that differ only in their order
    unscaled = set(expression.roots)  # those that would need a node more, or less, for another sign
    for at in expression.order:
        kind, children, value = nodes[at]
        keys[at] = hash((kind, frozenset(keys[child] for child in children), value))
        if kind != "mul" or abs(_coefficient(nodes, at)) == 1:
            unscaled.update(children)
    for at in expression.order:
        kind, children, value = nodes[at]
        kinds = [nodes[child][0] for child in children]
        if kind == "add":
            terms = {frozenset(keys[each] for each in _factors(nodes, term)) for term in children}
            is_kept = len(terms) == len(children) and all(_coefficient(nodes, term) for term in children)
        elif kind == "mul":
            bases = {keys[nodes[child][1][0]] if nodes[child][0] == "pow" else keys[child] for child in children}
            is_kept = len(bases) == len(children) and kinds.count("exp") < 2 and _coefficient(nodes, at) != 0
            is_kept = is_kept and not _leads_with_a_sum(nodes, at)
        elif kind == "pow":
            inner = {nodes[each][0] for each in _factors(nodes, children[0])}
            is_kept = kinds[1] == "number" and nodes[children[1]][2] not in (0, 1) and kinds[0] != "number"
            is_kept = is_kept and _coefficient(nodes, children[0]) == 1 and inner.isdisjoint(("pow", "exp", "abs"))
        elif children and kind != "fill":
            is_kept = _keeps_argument(nodes, at, at not in unscaled)
        else:
            is_kept = math.isfinite(value)
        if not is_kept:
            return False
    return True


def _keeps_argument(nodes: list[Node], at: int, is_scaled: bool) -> bool:
    """A function may give up a sign or a constant, or undo the function inside it."""
    kind, (argument, *others), _ = nodes[at]
    op = OPS[kind]
    terms = nodes[argument][1] if nodes[argument][0] == "add" else (argument,)
    kinds = {nodes[factor][0] for term in terms for factor in _factors(nodes, term)}
    if not kinds or not kinds <= {"input", "fill", "pow", "add", *(("exp", "log") if op.parity or op.selects else ())}:
        return False
    if op.selects:
        return len(others) == 1 and not nodes[others[0]][1] and others[0] not in terms
    if others or op.jumps or op.spelling("sympy") != kind:
        return False
    if not op.parity:
        return kind == "log" or (kind == "exp" and all(_factors(nodes, term) for term in terms))
    keeps_sign = 2 * sum(_coefficient(nodes, term) < 0 for term in terms) < len(terms)
    is_sign_free = all(abs(_coefficient(nodes, term)) != 1 for term in terms if _factors(nodes, term))
    return keeps_sign or (is_sign_free and (is_scaled or op.parity > 0))


def _factors(nodes: list[Node], at: int) -> list[int]:
    """All but the coefficient."""
    return [each for each in (nodes[at][1] if nodes[at][0] == "mul" else [at]) if nodes[each][0] != "number"]


def _coefficient(nodes: list[Node], at: int) -> float:
    kind, _, value = nodes[nodes[at][1][0] if nodes[at][0] == "mul" else at]
    return value if kind == "number" else 1.0
