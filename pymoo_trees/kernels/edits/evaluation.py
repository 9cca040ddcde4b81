"""A formula's values, its derivative by every node, and its price."""

import math
from typing import Any

from pymoo_trees.functions.op import Op
from pymoo_trees.kernels.edits.records import (
    BRACKET,
    CALL,
    COLUMN,
    FORBIDDEN,
    HIGHEST_POWER,
    POWER_STEPS,
    TERM,
)
from pymoo_trees.kernels.edits.structure import is_call, is_natural
from pymoo_trees.kernels.runtime.jit import inner
from pymoo_trees.kernels.runtime.linear import dot
from pymoo_trees.kernels.runtime.simd import Formula, Lanes, pointer, rowsum, rowwise, rowwise_choice
from pymoo_trees.kernels.tape import elementary as el
from pymoo_trees.trees.nodes import ABS, EXP, FUNCTIONS, LOG


def _asinh(z: Lanes) -> Lanes:
    size = el.log(abs(z) + el.sqrt(z * z + 1.0))
    return (abs(z) < 1e-3).pick(z - z * z * z * (1 / 6), (z < 0.0).pick(-size, size))


def _log_size(a: Lanes) -> Lanes:
    return el.log(abs(a) + 2e-300)


write = rowwise(lambda a: a)
add = rowwise(lambda a, b: a + b)
multiply = rowwise(lambda a, b: a * b)
add_multiple = rowwise(lambda a, b, number: a + b * number)
log_size = rowwise(_log_size)
_residuals = rowwise(lambda f, weight, target, scale, offset: weight * (target - _asinh(scale * (f - offset))))
_slopes = rowwise(
    lambda f, weight, scale, offset: weight * scale / el.sqrt(1.0 + (scale * (f - offset)) * (scale * (f - offset)))
)
by_base = rowwise(lambda share, base, power: (abs(base) > 0.0).pick(share * power / base, 0.0))
_sum_of_signs = rowsum(lambda a: (a < 0.0).pick(1.0, (a > 0.0).pick(1e-4, 0.0)))
_times_power = rowwise(lambda f, base, logs, power, odd: f * el.exp(power * logs) * (base * odd < 0.0).pick(-1.0, 1.0))
# By twice the power. The whole ones are natural, and the roots are of the size.
_times_short_power = rowwise_choice(
    {
        -4: lambda f, a: f / (a * a),
        -2: lambda f, a: f / a,
        -1: lambda f, a: f / el.sqrt(abs(a)),
        1: lambda f, a: f * el.sqrt(abs(a)),
        2: lambda f, a: f * a,
        4: lambda f, a: f * a * a,
    }
)
CALLED = {
    code: op
    for code, op in FUNCTIONS.items()
    if op.arity == 1 and not (op.is_shorthand or op.jumps or op.gives_truth or code == ABS)
}
"""The functions that a factor may call. A logarithm is of the size, so that no step of a fit leaves it undefined."""


def _value(op: Op) -> Formula:
    return lambda a: op.value(el.Compiled(a), abs(a) if op is FUNCTIONS[LOG] else a)


def _chained(op: Op) -> Formula:
    return lambda adjoint, a, value: adjoint * op.partials[0](el.Compiled(a), a, value)


_call = rowwise_choice({code: _value(op) for code, op in CALLED.items()})
_pull_back = rowwise_choice({code: _chained(op) for code, op in CALLED.items()})


@inner
def column(work: Any, table: Any, at: int) -> Any:
    return pointer(table, at * work.stride)


@inner
def base_of(work: Any, factor: Any, at: int) -> Any:
    if factor.kind == COLUMN:
        return column(work, work.columns, factor.code)
    return column(work, work.bases, at) if factor.kind == CALL else column(work, work.values, at)


@inner
def logs_of(work: Any, factor: Any, at: int) -> Any:
    return column(work, work.column_logs, factor.code) if factor.kind == COLUMN else column(work, work.logs, at)


@inner
def compute(work: Any, tree: Any) -> None:
    """Fill `result`, and `values` with each term and each factor's sum. Parents must come before their children."""
    rows, result = work.rows, pointer(work.result, 0)
    write(rows, result, 1.0)
    for at in range(tree.length):
        node = tree.nodes[at]
        if node.kind != COLUMN:
            write(rows, column(work, work.values, at), node.value if node.kind == TERM else 0.0)
    for at in range(tree.length - 1, -1, -1):
        node = tree.nodes[at]
        above = column(work, work.values, node.parent) if at else result
        if node.kind == TERM:
            add(rows, above, above, column(work, work.values, at))
            continue
        base = base_of(work, node, at)
        if node.kind == CALL:
            _call(node.code, rows, base, column(work, work.values, at))
        is_root = abs(node.value) == 0.5 and not node.is_odd and not node.is_free
        if is_root or (is_natural(node) and 0 < abs(node.value) <= 2):
            _times_short_power(int(2 * node.value), rows, above, above, base)
            continue
        if node.kind != COLUMN:
            log_size(rows, logs_of(work, node, at), base)
        _times_power(rows, above, above, base, logs_of(work, node, at), node.value, 1.0 * node.is_odd)
    work.spent += 0.6 * (rows + 16) * (tree.length + 3)


@inner
def loss_of(work: Any, tree: Any) -> float:
    """The mean square of `residuals`, which it fills."""
    compute(work, tree)
    residuals = pointer(work.residuals, 0)
    scale, offset = pointer(work.scale, 0), pointer(work.offset, 0)
    _residuals(
        work.rows, residuals, pointer(work.result, 0), pointer(work.weights, 0), pointer(work.target, 0), scale, offset
    )
    loss = dot(work.rows, residuals, residuals) / work.n_rows
    return loss if loss < math.inf else math.inf


@inner
def differentiate(work: Any, tree: Any, by_columns: bool) -> None:
    """After `compute`, fill `adjoints`: the derivative by a term's logarithm, and by what is inside a factor."""
    rows = work.rows
    scale, offset = pointer(work.scale, 0), pointer(work.offset, 0)
    _slopes(rows, column(work, work.adjoints, 0), pointer(work.result, 0), pointer(work.weights, 0), scale, offset)
    for at in range(1, tree.length):
        node = tree.nodes[at]
        own, above = column(work, work.adjoints, at), column(work, work.adjoints, node.parent)
        if node.kind == TERM:
            multiply(rows, own, above, column(work, work.values, at))
        elif is_call(node, EXP):
            write(rows, own, above)
        elif node.kind != COLUMN or by_columns:
            by_base(rows, own, above, base_of(work, node, at), node.value)
            if node.kind == CALL:
                _pull_back(node.code, rows, own, own, column(work, work.values, at), base_of(work, node, at))
    work.spent += 0.3 * rows * tree.length


@inner
def power_price(work: Any, power: float, is_free: bool) -> float:
    prices, steps = work.prices, abs(power) * POWER_STEPS
    if not abs(power) <= HIGHEST_POWER:
        return FORBIDDEN
    if is_free or abs(steps - round(steps)) > 1e-6:
        return prices.free_power + max(abs(power) - 3, 0.0)
    return prices.powers[round(steps)] + prices.reciprocal * (power < 0)


@inner
def _sign_of(work: Any, values: Any) -> int:
    total = _sum_of_signs(work.rows, values)
    return 1 if total < 1 else -1 if total % 1 == 0 else 0


@inner
def _kink_price(work: Any, tree: Any, at: int) -> float:
    """The roots of several factors need no absolute value if their product keeps its sign, which their term notes."""
    factor = tree.nodes[at]
    if not at or factor.is_free or factor.is_odd or factor.value % 1 != 0.5:
        return work.prices.kink
    term, product = tree.nodes[factor.parent], column(work, work.logs, factor.parent)
    if term.inner_sign == 2:
        write(work.rows, product, 1.0)
    multiply(work.rows, product, product, base_of(work, factor, at))
    before, term.inner_sign = term.inner_sign, _sign_of(work, product)
    return work.prices.kink * ((before != 0) - (term.inner_sign != 0))


@inner
def appraise(work: Any, tree: Any) -> None:
    """After `compute`, note the signs, sizes and prices. It is a cheap estimate of the description of the form."""
    prices = work.prices
    tree.n_free = 0
    for at in range(tree.length):
        node = tree.nodes[at]
        values = column(work, work.values, at)
        tree.n_free += node.is_free
        node.depth = tree.nodes[node.parent].depth if at else 0
        if node.kind == TERM:
            node.size = dot(work.rows, values, values)
            node.inner_sign = 2
            node.price = prices.term + (prices.constant if node.is_free else prices.number * (abs(node.value) != 1))
            continue
        node.sign = work.column_signs[node.code] if node.kind == COLUMN else _sign_of(work, base_of(work, node, at))
        if node.sign and at and node.is_odd != (node.value % 2 == 1):  # the coefficient can carry the sign
            node.is_odd = not node.is_odd
            tree.nodes[node.parent].value *= node.sign
        node.price = power_price(work, node.value, node.is_free)
        if not node.sign and not is_natural(node):
            node.price += _kink_price(work, tree, at)
        if node.kind == COLUMN:
            node.price += prices.columns[node.code]
        elif node.kind == BRACKET:
            is_raised = node.value != 1
            node.price += prices.bracket + 0.5 * prices.nesting * node.depth * is_raised
            node.depth += is_raised
        else:
            node.price += prices.calls[node.code] + 0.5 * prices.nesting * node.depth
            node.inner_sign = _sign_of(work, values) if node.code == LOG else 1
            node.price += prices.kink * (not node.inner_sign)
            node.depth += 2
    for at in range(tree.length - 1, 0, -1):
        tree.nodes[tree.nodes[at].parent].price += tree.nodes[at].price
    tree.price = tree.nodes[0].price
