"""Interval arithmetic (Moore, 1966), for the functions whose bounds do not follow from their trend.

The rules never branch, so they run on numbers and compile to machine code alike. An end is infinite at a pole, and NaN
where the function may be undefined. Each rule gives the two ends, and perhaps the gap.
"""

from __future__ import annotations

from functools import reduce
from math import inf, nan, pi, tau
from typing import Any, NamedTuple

_LGAMMA_LOWEST_AT = 1.4616321449683623


class Interval(NamedTuple):
    """`gap` is how near to zero the values come, which the ends do not tell where the sign changes."""

    low: Any
    high: Any
    gap: Any


def interval(m: Any, low: Any, high: Any, gap: Any = 0.0) -> Interval:
    low, high = m.number(low), m.number(high)
    return Interval(low, high, abs(m.maximum(m.maximum(low, -high), gap)))


def or_unbounded(m: Any, a: Interval, is_sound: Any) -> Interval:
    return interval(m, m.where(is_sound, a.low, -inf), m.where(is_sound, a.high, inf))


def reach(m: Any, a: Interval) -> Any:
    """How far from zero the values go."""
    return m.maximum(-a.low, a.high)


def product(m: Any, a: Interval, b: Interval) -> tuple[Any, ...]:
    corners = [m.where((x == 0.0) | (y == 0.0), 0.0, x * y) for x in a[:2] for y in b[:2]]  # 0 times infinity is 0
    return reduce(m.minimum, corners), reduce(m.maximum, corners), a.gap * b.gap


def quotient(m: Any, a: Interval, b: Interval) -> tuple[Any, ...]:
    least, most = 1.0 / reach(m, b), 1.0 / b.gap
    return product(m, a, Interval(m.where(b.low >= 0.0, least, -most), m.where(b.high <= 0.0, -least, most), least))


def power(m: Any, a: Interval, b: Interval) -> tuple[Any, ...]:
    is_whole = (b.low == b.high) & (b.low == m.floor(b.low))
    is_odd = is_whole & (b.low > 2.0 * m.floor(0.5 * b.low))
    rises = is_odd & (b.low > 0.0)
    bases = m.where(rises, a.low, a.gap), m.where(rises, a.high, reach(m, a))
    corners = [m.pow(base, exponent) for base in bases for exponent in b[:2]]
    low, high = reduce(m.minimum, corners), reduce(m.maximum, corners)
    is_mirrored = is_odd & (b.low < 0.0) & (a.low < 0.0)
    return (
        m.where(is_whole | (a.low >= 0.0), m.where(is_mirrored, -high, low), nan),
        m.where(is_mirrored & (a.high <= 0.0), -low, high),
        m.where(rises, m.pow(a.gap, b.low), low),
    )


def sine(m: Any, a: Interval, phase: float = 0.0) -> tuple[Any, ...]:
    start, end = (a.low + phase) / tau, (a.high + phase) / tau
    has_peak = m.floor(end - 0.25) > m.floor(start - 0.25)
    has_trough = m.floor(end + 0.25) > m.floor(start + 0.25)
    first, last = m.sin(a.low + phase), m.sin(a.high + phase)
    return m.where(has_trough, -1.0, m.minimum(first, last)), m.where(has_peak, 1.0, m.maximum(first, last))


def tangent(m: Any, a: Interval) -> tuple[Any, ...]:
    has_pole = m.floor(a.high / pi + 0.5) > m.floor(a.low / pi + 0.5)
    return m.where(has_pole, -inf, m.tan(a.low)), m.where(has_pole, inf, m.tan(a.high))


def log_gamma(m: Any, a: Interval) -> tuple[Any, ...]:
    lowest = m.lgamma(m.minimum(m.maximum(a.low, _LGAMMA_LOWEST_AT), a.high))
    return m.where(a.low > 0.0, lowest, nan), m.maximum(m.lgamma(a.low), m.lgamma(a.high))


def remainder(m: Any, a: Interval, b: Interval) -> tuple[Any, ...]:
    return m.where(b.gap > 0.0, m.minimum(b.low, 0.0), nan), m.maximum(b.high, 0.0)


def branches(m: Any, condition: Interval, a: Interval, b: Interval) -> tuple[Any, ...]:
    def either(first: Any, second: Any, join: Any) -> Any:
        return m.where(condition.low > 0.0, first, m.where(condition.high <= 0.0, second, join(first, second)))

    return either(a.low, b.low, m.minimum), either(a.high, b.high, m.maximum), either(a.gap, b.gap, m.minimum)
