"""Interval arithmetic: bounds on a function's value, and on its slope along one input."""

import math
from collections.abc import Callable
from math import inf

from pymoo_trees.trees import nodes
from pymoo_trees.trees.algebra import SCALAR_FUNCTIONS

Interval = tuple[float, float]
Bounds = tuple[Interval, Interval]  # of the value and of the slope

FLAT: Interval = (0.0, 0.0)
ANY: Interval = (-inf, inf)


def scale(a: Interval, factor: float, addend: float = 0.0) -> Interval:
    if factor > 0:
        return factor * a[0] + addend, factor * a[1] + addend
    return (factor * a[1] + addend, factor * a[0] + addend) if factor else (addend, addend)


def plus(a: Interval, b: Interval) -> Interval:
    return a[0] + b[0], a[1] + b[1]


def _times(a: Interval, b: Interval) -> Interval:
    if a == FLAT or b == FLAT:
        return FLAT
    first, second = scale(a, b[0]), scale(a, b[1])
    return min(first[0], second[0]), max(first[1], second[1])


def _inverse(a: Interval) -> Interval:
    return (1 / a[1], 1 / a[0]) if a[0] > 0 or a[1] < 0 else ANY


def _magnitude(a: Interval) -> Interval:
    return max(a[0], -a[1], 0.0), max(-a[0], a[1])


def _squared(a: Interval) -> Interval:
    low, high = _magnitude(a)
    return low * low, high * high


def _sine(low: float, high: float) -> Interval:
    if not high - low < math.tau:
        return -1.0, 1.0
    ends = math.sin(low), math.sin(high)
    has_trough = (-math.pi / 2 - low) % math.tau <= high - low
    has_peak = (math.pi / 2 - low) % math.tau <= high - low
    return -1.0 if has_trough else min(ends), 1.0 if has_peak else max(ends)


def _add(a: Bounds, b: Bounds) -> Bounds:
    return plus(a[0], b[0]), plus(a[1], b[1])


def _neg(a: Bounds) -> Bounds:
    return scale(a[0], -1.0), scale(a[1], -1.0)


def _mul(a: Bounds, b: Bounds) -> Bounds:
    return _times(a[0], b[0]), plus(_times(a[1], b[0]), _times(a[0], b[1]))


def _reciprocal(a: Bounds) -> Bounds:
    value = _inverse(a[0])
    # A function jumps at a pole, even if it falls on both sides.
    return value, _times(ANY if value == ANY else scale(_squared(value), -1.0), a[1])


def _aq(a: Bounds, b: Bounds) -> Bounds:
    value, slope = _square(b)
    return _mul(a, _reciprocal(_sqrt((scale(value, 1.0, 1.0), slope))))


def _max(a: Bounds, b: Bounds) -> Bounds:
    if a[0][0] >= b[0][1]:
        return a
    if b[0][0] >= a[0][1]:
        return b
    return (max(a[0][0], b[0][0]), max(a[0][1], b[0][1])), (min(a[1][0], b[1][0]), max(a[1][1], b[1][1]))


def _pow(a: Bounds, b: Bounds) -> Bounds:
    exponent = float(b[0][0])
    if not (b == ((exponent, exponent), FLAT) and exponent.is_integer()):
        return _exp(_mul(b, _log(a)))
    if exponent < 0:
        return _reciprocal(_pow(a, _neg(b)))
    return _whole_power(a[0], exponent), _times(scale(_whole_power(a[0], max(exponent - 1, 0)), exponent), a[1])


def _whole_power(a: Interval, exponent: float) -> Interval:
    low, high = a if exponent % 2 else _magnitude(a)
    try:
        return low**exponent, high**exponent
    except OverflowError:
        return ANY


def _abs(a: Bounds) -> Bounds:
    return _magnitude(a[0]), _max(a, _neg(a))[1]


def _sqrt(a: Bounds) -> Bounds:
    if not a[0][0] >= 0:
        return ANY, _times(ANY, a[1])
    low, high = math.sqrt(a[0][0]), math.sqrt(a[0][1])
    return (low, high), _times((0.5 / high if high else 0.0, 0.5 / low if low else inf), a[1])


def _square(a: Bounds) -> Bounds:
    return _squared(a[0]), _times(scale(a[0], 2.0), a[1])


def _exp(a: Bounds) -> Bounds:
    value = math.exp(min(a[0][0], 709)), math.exp(a[0][1]) if a[0][1] < 709 else inf
    return value, _times(value, a[1])


def _log(a: Bounds) -> Bounds:
    low, high = a[0]
    if not (low >= 0 and high > 0):
        return ANY, _times(ANY, a[1])
    return (math.log(low) if low else -inf, math.log(high)), _times((1 / high, 1 / low if low else inf), a[1])


def _sin(a: Bounds) -> Bounds:
    return _sine(*a[0]), _times(_sine(*scale(a[0], 1.0, math.pi / 2)), a[1])


def _tanh(a: Bounds) -> Bounds:
    value = math.tanh(a[0][0]), math.tanh(a[0][1])
    return value, _times(scale(_squared(value), -1.0, 1.0), a[1])


def _sigmoid(a: Bounds) -> Bounds:
    value = SCALAR_FUNCTIONS["sigmoid"](a[0][0]), SCALAR_FUNCTIONS["sigmoid"](a[0][1])
    return value, _times(scale(_squared(scale(value, 1.0, -0.5)), -1.0, 0.25), a[1])


_FUNCTIONS: dict[int, Callable[..., Bounds]] = {
    nodes.ADD: _add,
    nodes.SUB: lambda a, b: _add(a, _neg(b)),
    nodes.MUL: _mul,
    nodes.DIV: lambda a, b: _mul(a, _reciprocal(b)),
    nodes.AQ: _aq,
    nodes.MAX: _max,
    nodes.MIN: lambda a, b: _neg(_max(_neg(a), _neg(b))),
    nodes.POW: _pow,
    nodes.NEG: _neg,
    nodes.ABS: _abs,
    nodes.SQRT: _sqrt,
    nodes.SQRT_ABS: lambda a: _sqrt(_abs(a)),
    nodes.SQUARE: _square,
    nodes.EXP: _exp,
    nodes.LOG: _log,
    nodes.SIN: _sin,
    nodes.COS: lambda a: _sin((scale(a[0], 1.0, math.pi / 2), a[1])),
    nodes.TANH: _tanh,
    nodes.SIGMOID: _sigmoid,
}


def node_bounds(op: int, children: list[Bounds], weight: float, offset: float, width: float) -> Bounds:
    """The bounds of a node, from its children's. A leaf or a primitive has what it stands for as its one child."""
    if op == nodes.CONSTANT:
        return (offset, offset), FLAT
    if op in _FUNCTIONS:
        value, slope = _FUNCTIONS[op](*children)
    elif nodes.LINEAR_NEURON <= op <= nodes.GAUSSIAN_NEURON:
        value, slope = _neuron(op, children, offset, width)
        offset = 0.0
    else:
        value, slope = children[0]
    return (value, slope) if weight == 1 and offset == 0 else (scale(value, weight, offset), scale(slope, weight))


def _neuron(op: int, children: list[Bounds], offset: float, width: float) -> Bounds:
    total: Bounds = (offset, offset), FLAT
    for child in children:
        total = _add(total, child)
    if op == nodes.GAUSSIAN_NEURON:
        value, slope = _square(total)
        value, slope = _exp((scale(value, -0.5 / width**2), scale(slope, -0.5 / width**2)))
        height = 1 / (width * math.sqrt(math.tau))
        return scale(value, height), scale(slope, height)
    return _sigmoid(total) if op == nodes.SIGMOID_NEURON else _tanh(total) if op == nodes.TANH_NEURON else total
