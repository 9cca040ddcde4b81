"""Numbers that know whether they depend on a parameter, so that simplifying never judges that by their values."""

from __future__ import annotations

import math
from functools import cache
from typing import Any

import numpy as np

from pymoo_trees.functions.table import OPS

_CANCELLED = 1e-12  # of a derivative's parts; what is left below it is rounding


class Fitted(float):
    """A dual number: a value, and its derivative along one random direction in the space of the parameters.

    A result whose derivative vanishes, such as c/c, depends on no parameter and is a plain float. Two are equal only
    if their derivatives are, so parameters that happen to share a value stay apart, and none equals a fixed number.
    """

    __slots__ = ("derivative",)
    derivative: float

    def __new__(cls, value: float, derivative: float) -> Fitted:
        number = super().__new__(cls, value)
        number.derivative = derivative
        return number

    def __reduce__(self) -> tuple[Any, ...]:
        return Fitted, (float(self), self.derivative)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Fitted) and (float(self), self.derivative) == (float(other), other.derivative)

    def __ne__(self, other: object) -> bool:
        return not self == other

    def __hash__(self) -> int:
        return hash(self.derivative)

    def __bool__(self) -> bool:
        return True

    def __neg__(self) -> float:
        return Fitted(-float(self), -self.derivative)

    def __abs__(self) -> float:
        return -self if self < 0 else self

    def __add__(self, other: float) -> float:
        return _chained(float(self) + float(other), self.derivative, derivative_of(other))

    def __sub__(self, other: float) -> float:
        return self + -other

    def __rsub__(self, other: float) -> float:
        return -self + other

    def __mul__(self, other: float) -> float:
        a, b = float(self), float(other)
        return _chained(a * b, self.derivative * b, a * derivative_of(other))

    def __truediv__(self, other: float) -> float:
        return _quotient(self, other)

    def __rtruediv__(self, other: float) -> float:
        return _quotient(other, self)

    __radd__ = __add__
    __rmul__ = __mul__


def parameter_value(value: float, index: int) -> Fitted:
    """The value of the parameter with this index."""
    return Fitted(value, _direction(index) * (abs(float(value)) or 1.0))


def is_fitted(number: float) -> bool:
    return type(number) is Fitted


def derivative_of(number: float) -> float:
    return number.derivative if type(number) is Fitted else 0.0


def computed(function: str, *arguments: float) -> float:
    """A function of numbers. It is fitted if an argument is."""
    op, plain = OPS[function], [np.float64(float(argument)) for argument in arguments]
    with np.errstate(all="ignore"):
        value = op.evaluate(*plain)
        fitted = [place for place, argument in enumerate(arguments) if is_fitted(argument)]
        derivative = sum(float(op.partial(place, plain, value)) * derivative_of(arguments[place]) for place in fitted)
    if fitted and not 0 < abs(derivative) < math.inf:  # a flat or singular point says nothing of the points near it
        derivative = derivative_of(arguments[fitted[0]])
    return Fitted(value, derivative) if fitted else float(value)


def _quotient(above: float, below: float) -> float:
    ratio = float(above) / float(below)
    return _chained(ratio, derivative_of(above) / float(below), -ratio * derivative_of(below) / float(below))


def _chained(value: float, first: float, second: float) -> float:
    derivative = first + second
    return value if abs(derivative) <= _CANCELLED * abs(first) else Fitted(value, derivative)


@cache
def _direction(index: int) -> float:
    return float(np.random.default_rng(index).uniform(1, 2))
