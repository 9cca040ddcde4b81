"""Columns far from zero, such as years, are read from an origin: exp(0.2*(year - 2010))."""

from __future__ import annotations

import math

from pymoo_trees.formula.inputs import Inputs

_FAR = 3.0  # a column's distance from zero, over its range


def origin_of(inputs: Inputs, index: int) -> float:
    """A round number at the near end of an input's range, if that lies far from zero; otherwise 0."""
    if inputs.ranges is None:
        return 0.0
    low, high = map(float, inputs.ranges[index])
    near = low if low > 0 else min(high, 0.0)
    if not 0 < _FAR * (high - low) < abs(near):
        return 0.0
    digits = -math.floor(math.log10(high - low))
    return round(math.trunc(near * 10.0**digits) / 10.0**digits, digits)
