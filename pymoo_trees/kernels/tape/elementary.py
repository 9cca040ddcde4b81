"""Sine, exponential and their kin as polynomials, since the C library's take one number at a time.

They agree with the library to a few units in the last place, and call it for arguments outside their range.
"""

import math
from collections.abc import Callable, Sequence

from pymoo_trees.kernels.runtime.simd import Lanes

_ROUNDER = 1.5 * 2**52  # adding it leaves the nearest whole number in the low bits
# Each leading part ends in enough zero bits for its product with a whole number below 2**20 to be exact.
_PI_PARTS = (3.1415926534682512, 1.2154201012607932e-10, 4.044532497591901e-21)
_LN2_PARTS = (0.6931471803691238, 1.9082149292705877e-10)
_LARGEST_ANGLE = 1e6


def _polynomial(x: Lanes, coefficients: Sequence[float]) -> Lanes:
    result = x * coefficients[-1] + coefficients[-2]
    for coefficient in reversed(coefficients[:-2]):
        result = result * x + coefficient
    return result


def _shifted_sine(x: Lanes, half_turns: float) -> Lanes:
    """sin(x + half_turns * pi)."""
    rounded = (x * (1 / math.pi) + half_turns) + _ROUNDER
    turns = (rounded - _ROUNDER) - half_turns
    for part in _PI_PARTS:
        x = x - turns * part
    series = _polynomial(x * x, [(-1) ** k / math.factorial(2 * k + 1) for k in range(10)])
    return (x * series).bitwise("xor", rounded.bitwise("shl", 63))


def sin(x: Lanes) -> Lanes:
    return (abs(x) < _LARGEST_ANGLE).all_or(_shifted_sine(x, 0.0), lambda: x.call("sin"))


def cos(x: Lanes) -> Lanes:
    return (abs(x) < _LARGEST_ANGLE).all_or(_shifted_sine(x, 0.5), lambda: x.call("cos"))


def exp(x: Lanes) -> Lanes:
    """Below -708 it gives 0, and above 709 infinity."""
    rounded = x * (1 / math.log(2)) + _ROUNDER
    rest = x
    for part in _LN2_PARTS:
        rest = rest - (rounded - _ROUNDER) * part
    power_of_two = rounded.bitwise("add", 1023).bitwise("shl", 52)
    result = _polynomial(rest, [1 / math.factorial(k) for k in range(13)]) * power_of_two
    return (x < -708.0).pick(0.0, (x > 709.0).pick(math.inf, result))


def _log_of_normal(x: Lanes) -> Lanes:
    root_half = 0x3FE6A09E667F3BCD
    exponent = x.bitwise("sub", root_half).bitwise("ashr", 52)
    mantissa = x.bitwise("sub", exponent.bitwise("shl", 52))  # from sqrt(1/2) to sqrt(2)
    ratio = (mantissa - 1.0) / (mantissa + 1.0)
    whole = exponent.bitwise("add", Lanes(x.builder, x.lift(_ROUNDER))) - _ROUNDER
    return whole * math.log(2) + ratio * _polynomial(ratio * ratio, [2 / (2 * k + 1) for k in range(10)])


def log(x: Lanes) -> Lanes:
    is_zero = x == 0.0  # common enough to be spared the library
    is_usual = ((x > 1e-300) | is_zero) & (x < 1e300)
    return is_usual.all_or(is_zero.pick(-math.inf, _log_of_normal(x)), lambda: x.call("log"))


def power(base: Lanes, exponent: Lanes) -> Lanes:
    parity = exponent - 2.0 * (0.5 * exponent).call("floor")
    sign = (parity > 0.0).pick((abs(parity - 1.0) > 0.0).pick(math.nan, -1.0), 1.0)
    is_tiny = abs(base) < 1e-300
    usual = exp(exponent * is_tiny.pick(-1e300, _log_of_normal(abs(base)))) * (base < 0.0).pick(sign, 1.0)
    return (abs(base) < 1e300).all_or(usual, lambda: base.call("pow", exponent))


def sqrt(x: Lanes) -> Lanes:
    return x.call("sqrt")


def tanh(x: Lanes) -> Lanes:
    near_zero = x * _polynomial(x * x, [1, -1 / 3, 2 / 15, -17 / 315])  # where the quotient would cancel
    return (abs(x) < 0.01).pick(near_zero, 1.0 - 2.0 / (exp(x + x) + 1.0))


_POLYNOMIALS: dict[str, Callable[..., Lanes]] = {
    "sin": sin,
    "cos": cos,
    "exp": exp,
    "log": log,
    "pow": power,
    "tanh": tanh,
}


class Compiled:
    """The namespace in which the rules of `functions/` write machine code, for as many lanes as `like` has."""

    def __init__(self, like: Lanes) -> None:
        self._like = like

    def __getattr__(self, name: str) -> Callable[..., Lanes]:
        def call(*given: Lanes | float) -> Lanes:
            first, *others = map(self.number, given)
            if name in ("sqrt", "floor"):
                return first.call(name)
            if name in _POLYNOMIALS and not first.is_single:
                return _POLYNOMIALS[name](first, *others)
            return first.call_c(name, *others)

        return call

    def number(self, value: Lanes | float) -> Lanes:
        return Lanes(self._like.builder, self._like.lift(value))

    def where(self, condition: Lanes, if_true: Lanes | float, if_false: Lanes | float) -> Lanes:
        return condition.pick(if_true, if_false)

    def maximum(self, a: Lanes, b: Lanes | float) -> Lanes:
        return (a == a).pick((a > b).pick(a, b), a)

    def minimum(self, a: Lanes, b: Lanes | float) -> Lanes:
        return (a == a).pick((a < b).pick(a, b), a)

    def sign(self, x: Lanes) -> Lanes:
        return (x > 0.0).pick(1.0, (x < 0.0).pick(-1.0, x))

    def digamma(self, x: Lanes) -> Lanes:
        """By a central difference, since C lacks it."""
        step = 1e-5 * abs(x)
        return (self.lgamma(x + step) - self.lgamma(x - step)) / (step + step)
