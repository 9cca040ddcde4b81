"""Bounds on a function's value, and on its derivative by one input. The kernels and the models share these rules."""

from __future__ import annotations

from collections.abc import Sequence
from math import inf
from typing import Any

from pymoo_trees.functions.intervals import Interval, interval, or_unbounded, product, reach
from pymoo_trees.functions.namespaces import trace
from pymoo_trees.functions.op import Op, Rule
from pymoo_trees.functions.table import OPS


def value_bounds(m: Any, op: Op, *arguments: Interval) -> Interval:
    if op.bounds:
        return interval(m, *op.bounds(m, *arguments))
    if op.trend:
        ends = [(a.gap, reach(m, a)) if op.parity > 0 else a[:2] for a in arguments]
        lowest, highest = zip(*(pair[::trend] for pair, trend in zip(ends, op.trend, strict=True)), strict=True)
        return interval(m, op.value(m, *lowest), op.value(m, *highest))
    return _traced(m, op.definition, *arguments) if op.definition else interval(m, -inf, inf)


def derivative_bounds(
    m: Any, op: Op, value: Interval, arguments: Sequence[Interval], derivatives: Sequence[Interval]
) -> Interval:
    """By the chain rule, from bounds on the function's value, on its arguments and on their derivatives."""
    partials = [_partial_bounds(m, op, place, value, arguments) for place in range(op.arity)]
    low, high = (inf, -inf) if op.selects else (0.0, 0.0)
    for partial, derivative in zip(partials, derivatives, strict=True):
        if op.selects:
            low = m.where(partial.high > 0.0, m.minimum(derivative.low, low), low)
            high = m.where(partial.high > 0.0, m.maximum(derivative.high, high), high)
        else:
            least, most, _ = product(m, partial, derivative)
            low, high = least + low, most + high
    return interval(m, low, high)


def _partial_bounds(m: Any, op: Op, place: int, value: Interval, arguments: Sequence[Interval]) -> Interval:
    if place in op.jumps:
        trend = op.trend[place] if op.trend else 0
        steepest = m.where(value.low == value.high, 0.0, inf)
        partial = interval(m, 0.0 if trend > 0 else -steepest, 0.0 if trend < 0 else steepest)
    else:
        partial = _traced(m, op.partials[place], *arguments, value)
    is_sound = (partial.low <= partial.high) & (value.low <= value.high)
    if not op.trend:  # a function jumps at a pole, even if it falls on both sides
        farthest = sum(reach(m, argument) for argument in arguments)
        is_sound &= (reach(m, value) < inf) | (farthest == inf)
    return or_unbounded(m, partial, is_sound)


def _traced(m: Any, rule: Rule, *arguments: Interval) -> Interval:
    def call(kind: str, *operands: Interval) -> Interval:
        return value_bounds(m, OPS[kind], *operands) if kind in OPS else interval(m, -inf, inf)

    return trace(rule, call, lambda number: interval(m, number, number), *arguments)
