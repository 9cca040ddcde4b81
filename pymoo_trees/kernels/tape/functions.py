"""Each operation's value, derivatives and range."""

import math
from typing import Any

from pymoo_trees.kernels.runtime.jit import inner
from pymoo_trees.kernels.runtime.simd import Formula, Lanes, rowwise_choice
from pymoo_trees.kernels.tape import elementary as el
from pymoo_trees.trees import nodes as op

COPY = op.MODULE
BELL = op.GAUSSIAN_NEURON


def _sign(x: Lanes) -> Lanes:
    return (x < 0.0).pick(-1.0, 1.0)


def _or_nan(a: Lanes, result: Lanes) -> Lanes:
    return (a >= -math.inf).pick(result, a)


# The value from the arguments a and b, then its derivative by each, given also the value f.
_OPERATIONS: dict[int, tuple[Formula, ...]] = {
    COPY: (lambda a, b: a, lambda a, b, f: 1.0),
    op.ADD: (lambda a, b: a + b, lambda a, b, f: 1.0, lambda a, b, f: 1.0),
    op.SUB: (lambda a, b: a - b, lambda a, b, f: 1.0, lambda a, b, f: -1.0),
    op.MUL: (lambda a, b: a * b, lambda a, b, f: b, lambda a, b, f: a),
    op.DIV: (lambda a, b: a / b, lambda a, b, f: 1.0 / b, lambda a, b, f: -f / b),
    op.AQ: (
        lambda a, b: a / el.sqrt(1.0 + b * b),
        lambda a, b, f: 1.0 / el.sqrt(1.0 + b * b),
        lambda a, b, f: -f * b / (1.0 + b * b),
    ),
    op.MAX: (
        lambda a, b: _or_nan(a, (a > b).pick(a, b)),
        lambda a, b, f: (a > b).pick(1.0, 0.0),
        lambda a, b, f: (a > b).pick(0.0, 1.0),
    ),
    op.MIN: (
        lambda a, b: _or_nan(a, (a < b).pick(a, b)),
        lambda a, b, f: (a < b).pick(1.0, 0.0),
        lambda a, b, f: (a < b).pick(0.0, 1.0),
    ),
    op.POW: (
        el.power,
        lambda a, b, f: (abs(a) > 0.0).pick(b * f / a, 0.0),
        lambda a, b, f: f * el.log((a > 0.0).pick(a, 1.0)),
    ),
    op.NEG: (lambda a, b: -a, lambda a, b, f: -1.0),
    op.ABS: (lambda a, b: abs(a), lambda a, b, f: _sign(a)),
    op.SQRT: (lambda a, b: el.sqrt(a), lambda a, b, f: (a > 0.0).pick(0.5 * f / a, 0.0)),
    op.SQRT_ABS: (lambda a, b: el.sqrt(abs(a)), lambda a, b, f: (abs(a) > 0.0).pick(0.5 * f / a, 0.0)),
    op.SQUARE: (lambda a, b: a * a, lambda a, b, f: a + a),
    op.EXP: (lambda a, b: el.exp(a), lambda a, b, f: f),
    op.LOG: (lambda a, b: el.log(a), lambda a, b, f: 1.0 / a),
    op.SIN: (lambda a, b: el.sin(a), lambda a, b, f: el.cos(a)),
    op.COS: (lambda a, b: el.cos(a), lambda a, b, f: -el.sin(a)),
    op.TANH: (lambda a, b: el.tanh(a), lambda a, b, f: 1.0 - f * f),
    op.SIGMOID: (lambda a, b: el.sigmoid(a), lambda a, b, f: f * (1.0 - f)),
    BELL: (lambda a, b: el.exp(-0.5 * a * a), lambda a, b, f: -a * f),
}


# Instructions that are no node's. The powers are those of `SHORT_EXPONENTS`, in order.
INDICATOR, SHORT_POWER = op.INPUT, len(op.NAMES)
_SHORT_POWERS: dict[float, Formula] = {
    -2.0: lambda a, b: 1.0 / (a * a),
    -1.0: lambda a, b: 1.0 / a,
    -0.5: lambda a, b: 1.0 / el.sqrt(a),
    1.5: lambda a, b: a * el.sqrt(a),
    2.0: lambda a, b: a * a,
    3.0: lambda a, b: a * a * a,
    4.0: lambda a, b: (a * a) * (a * a),
}
SHORT_EXPONENTS = tuple(_SHORT_POWERS)
_VALUES = {code: formulas[0] for code, formulas in _OPERATIONS.items()}
_VALUES |= {INDICATOR: lambda a, b: (abs(a) < 0.5).pick(1.0, 0.0)} | dict(
    enumerate(_SHORT_POWERS.values(), SHORT_POWER)
)


def _scaled(value: Formula) -> Formula:
    def formula(a: Lanes, a_scale: Lanes, a_shift: Lanes, b: Lanes, b_scale: Lanes, b_shift: Lanes, *out: Lanes) -> Any:
        return out[0] * value(a_scale * a + a_shift, b_scale * b + b_shift) + out[1]

    return formula


def _chained(derivative: Formula) -> Formula:
    def formula(sofar: Lanes, adjoint: Lanes, a: Lanes, b: Lanes, out: Lanes, weight: Lanes, offset: Lanes) -> Lanes:
        return sofar + adjoint * (weight * derivative(a, b, (out - offset) * (1.0 / weight)))

    return formula


apply = rowwise_choice({code: _scaled(value) for code, value in _VALUES.items()})
# The key is twice the code, plus 1 for the second argument.
pull_back = rowwise_choice(
    {2 * code + side: _chained(slope) for code, f in _OPERATIONS.items() for side, slope in enumerate(f[1:])}
)

_WIDEST_ANGLE = 1e4  # past it, a sine is a source of noise
_CLEARANCE = 1e-6  # how near to zero a divisor may come, as a share of the offset that brings it there


@inner
def product(a: float, b: float, c: float, d: float) -> tuple[float, float]:
    return min(min(a * c, a * d), min(b * c, b * d)), max(max(a * c, a * d), max(b * c, b * d))


@inner
def interval(code: int, first: Any, second: Any) -> tuple[float, float]:
    """Bounds on an operation, from its arguments' `low` and `high`. NaN if a pole or an undefined value is possible."""
    a, b, c, d = first.low, first.high, second.low, second.high
    near, far = max(max(a, -b), first.least), max(-a, b)
    if code == COPY:
        return a, b
    if code == op.ADD:
        return a + c, b + d
    if code == op.SUB:
        return a - d, b - c
    if code == op.MUL:
        return product(a, b, c, d)
    if code == op.DIV and max(c, -d) > _CLEARANCE * abs(second.offset):
        return product(a, b, 1 / d, 1 / c)
    if code == op.DIV and c < 0 < d and second.least > 0:
        return product(a, b, -1 / second.least, 1 / second.least)
    if code == op.AQ:
        least, most = max(max(c, -d), 0.0), max(-c, d)
        return product(a, b, 1 / math.sqrt(1 + most * most), 1 / math.sqrt(1 + least * least))
    if code == op.MAX:
        return max(a, c), max(b, d)
    if code == op.MIN:
        return min(a, c), min(b, d)
    if code == op.POW and (a > 0 or (a == 0 and c > 0)):
        low, high = product(math.log(max(a, 1e-300)), math.log(max(b, 1e-300)), c, d)
        return math.exp(low) if a > 0 else 0.0, math.exp(high)
    if code == op.POW and c == d == math.floor(c) and (c >= 0 or b < 0):
        low, high = (a**c, b**c) if c % 2 else (near**c, far**c)
        return min(low, high), max(low, high)
    if code == op.POW and c == d == math.floor(c) and near > 0:
        return -(near**c) if c % 2 else far**c, near**c
    if code == op.NEG:
        return -b, -a
    if code == op.ABS:
        return near, far
    if code == op.SQRT_ABS or (code == op.SQRT and a >= 0):
        return math.sqrt(near), math.sqrt(far)
    if code == op.SQUARE:
        return near * near, far * far
    if code == op.EXP:
        return math.exp(a), math.exp(b)
    if code == op.LOG and a > 0:
        return math.log(a), math.log(b)
    if code == op.SIN:
        return sine_bounds(a, b)
    if code == op.COS:
        return sine_bounds(a + math.pi / 2, b + math.pi / 2)
    if code == op.TANH:
        return math.tanh(a), math.tanh(b)
    if code == op.SIGMOID:
        return 1 / (1 + math.exp(-a)), 1 / (1 + math.exp(-b))
    if code == BELL:
        return 0.0, 1.0
    return math.nan, math.nan


@inner
def least_size(code: int, first: Any, second: Any) -> float:
    """How near to zero an operation's value comes, where that follows from how near its arguments do."""
    if code == COPY or code == op.NEG:
        return first.least
    if code == op.MUL:
        return first.least * second.least
    if code == op.DIV:
        return first.least / max(-second.low, second.high)
    if code == op.POW and second.low == second.high and first.low < 0:
        return (first.least if second.low > 0 else max(-first.low, first.high)) ** second.low
    return 0.0


@inner
def sine_bounds(low: float, high: float) -> tuple[float, float]:
    if not high - low < _WIDEST_ANGLE:
        return math.nan, math.nan
    if high - low >= 2 * math.pi:
        return -1.0, 1.0
    start, end = low / (2 * math.pi), high / (2 * math.pi)
    has_peak = math.floor(end - 0.25) > math.floor(start - 0.25)
    has_trough = math.floor(end + 0.25) > math.floor(start + 0.25)
    first, last = math.sin(low), math.sin(high)
    return -1.0 if has_trough else min(first, last), 1.0 if has_peak else max(first, last)
