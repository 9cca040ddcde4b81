"""The table of functions as machine code: values, derivatives and bounds, each chosen by a step's code."""

import math
from typing import Any

from pymoo_trees.functions.bounds import value_bounds
from pymoo_trees.functions.intervals import Interval
from pymoo_trees.functions.op import Op, Rule
from pymoo_trees.kernels.runtime.jit import inner
from pymoo_trees.kernels.runtime.simd import Formula, Lanes, rowwise_choice, single_choice
from pymoo_trees.kernels.tape.elementary import Compiled
from pymoo_trees.trees import nodes as op
from pymoo_trees.trees.nodes import MAX_ARITY

COPY, BELL = op.MODULE, op.GAUSSIAN_NEURON
STEP_FUNCTIONS = op.FUNCTIONS | {COPY: op.ACTIVATION_OF[op.LINEAR_NEURON], BELL: op.ACTIVATION_OF[BELL]}
_CODE_OF = {function: code for code, function in STEP_FUNCTIONS.items()}
ACTIVATION_CODES = tuple(_CODE_OF[function] for function in op.ACTIVATION_OF.values())

# Instructions that are no node's. The powers are those of `SHORT_EXPONENTS`, in order.
INDICATOR, SHORT_POWER = op.INPUT, len(op.NAMES)
_SHORT_POWERS: dict[float, Rule] = {
    -2.0: lambda m, a: 1.0 / (a * a),
    -1.0: lambda m, a: 1.0 / a,
    -0.5: lambda m, a: 1.0 / m.sqrt(a),
    1.5: lambda m, a: a * m.sqrt(a),
    2.0: lambda m, a: a * a,
    3.0: lambda m, a: a * a * a,
    4.0: lambda m, a: (a * a) * (a * a),
}
SHORT_EXPONENTS = tuple(_SHORT_POWERS)
FIRST_CALLABLE = SHORT_POWER + len(_SHORT_POWERS)
"""A user's callable has this code plus its index among the space's primitives."""


def _scaled(value: Rule, arity: int) -> Formula:
    def formula(scale: Lanes, shift: Lanes, *operands: Lanes) -> Lanes:
        arguments = [operands[at + 1] * operands[at] + operands[at + 2] for at in range(0, 3 * arity, 3)]
        return scale * value(Compiled(scale), *arguments) + shift

    return formula


def _chained(partial: Rule, arity: int) -> Formula:
    def formula(sofar: Lanes, adjoint: Lanes, out: Lanes, weight: Lanes, offset: Lanes, *arguments: Lanes) -> Lanes:
        m = Compiled(out)
        derivative = m.number(partial(m, *arguments[:arity], (out - offset) * (1.0 / weight)))
        # Where it is not finite, as at the 0 of a root, no step can be taken anyway.
        return sofar + adjoint * (weight * (abs(derivative) < math.inf).pick(derivative, 0.0))

    return formula


_VALUES = {code: _scaled(function.value, function.arity) for code, function in STEP_FUNCTIONS.items()}
_VALUES[INDICATOR] = _scaled(lambda m, a: m.where(abs(a) < 0.5, 1.0, 0.0), 1)
_VALUES |= {code: _scaled(power, 1) for code, power in enumerate(_SHORT_POWERS.values(), SHORT_POWER)}
apply = rowwise_choice(_VALUES)
"""``apply(code, rows, out, scale, shift, *operands)``, where each operand is a column, its scale and its shift."""

_PARTIALS = {
    MAX_ARITY * code + place: (partial, function.arity)
    for code, function in STEP_FUNCTIONS.items()
    for place, partial in enumerate(function.partials)
}
_QUICKER = {MAX_ARITY * op.POW: (lambda m, a, b, f: b * f / a, 2)}  # which spares a second power
pull_back = rowwise_choice({key: _chained(*partial) for key, partial in (_PARTIALS | _QUICKER).items()})
"""``pull_back(MAX_ARITY * code + place, rows, out, sofar, adjoint, value, weight, offset, *arguments)``."""


def _on_floats(rule: Rule, arity: int) -> Formula:
    return lambda *numbers: [rule(Compiled(numbers[0]), *numbers[:arity], *numbers[MAX_ARITY:])]


def _on_intervals(function: Op) -> Formula:
    return lambda *ends: value_bounds(Compiled(ends[0]), function, *intervals_of(ends)[: function.arity])


def intervals_of(ends: tuple[Lanes, ...]) -> list[Interval]:
    return [Interval(*ends[at : at + 3]) for at in range(0, len(ends), 3)]


_value = single_choice({code: _on_floats(each.value, each.arity) for code, each in STEP_FUNCTIONS.items()}, 1)
_partial = single_choice({key: _on_floats(*partial) for key, partial in _PARTIALS.items()}, 1)
_bounds = single_choice({code: _on_intervals(function) for code, function in STEP_FUNCTIONS.items()}, 3)


@inner
def scalar_value(code: int, a: float, b: float, c: float, d: float) -> float:
    """Arguments past the function's arity are ignored. NaN if the code is no built-in function's."""
    return _value(code, a, b, c, d)[0]


@inner
def scalar_partial(code: int, place: int, a: float, b: float, c: float, d: float, value: float) -> float:
    return _partial(MAX_ARITY * code + place, a, b, c, d, value)[0]


@inner
def argument_of(step: Any, place: int) -> int:
    return step.a if place == 0 else step.b if place == 1 else step.c if place == 2 else step.d


@inner
def ends_of(step: Any) -> tuple[float, float, float]:
    return step.low, step.high, step.least


@inner
def interval(tape: Any, step: Any) -> tuple[float, float, float]:
    """Bounds on a step's function, and how near it comes to zero. Not finite if it may have a pole or no value."""
    a, b, c, d = tape.steps[step.a], tape.steps[step.b], tape.steps[step.c], tape.steps[step.d]
    return _bounds(step.code, *(ends_of(a) + ends_of(b) + ends_of(c) + ends_of(d)))
