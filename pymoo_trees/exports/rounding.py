"""How many digits a printed formula needs, if it is to predict as the model does."""

from __future__ import annotations

from typing import Any

import numpy as np

from pymoo_trees.exports.text import cancelled_digits, rounded
from pymoo_trees.formula.expression.dag import Expression
from pymoo_trees.formula.inputs import Inputs
from pymoo_trees.functions.table import OPS

FEWEST_DIGITS, _ALL_DIGITS = 4, 16
_POINTS = 64
_SHARE_OF_NOISE = 0.1  # which adds at most 1% to the squared error
_SHARE_OF_SPREAD, _LEAST_SHARE_OF_SPREAD = 1e-3, 1e-6  # where the noise is unknown, and where there is none
_STRAY_SHARE = 0.1  # some points in the ranges lie far from any row, perhaps at a pole


def needed_digits(expression: Expression, inputs: Inputs, noise: Any = np.nan, power: float = 0.0) -> int:
    """The fewest digits at which rounding is lost in the noise, across the training ranges.

    Each result's noise has the standard deviation `noise`, or NaN, times its value to the given `power`.
    """
    if inputs.ranges is None:
        return FEWEST_DIGITS
    points, more = _points(inputs, expression.inputs), cancelled_digits(inputs, expression.inputs)
    with np.errstate(all="ignore"):
        exact = _values(expression, points, None)
        if not (is_finite := np.isfinite(exact).all(axis=0)).any():
            return FEWEST_DIGITS
        exact = exact[:, is_finite]
        ordered, stray = np.sort(exact), int(_STRAY_SHARE * exact.shape[1])
        spread = ordered[:, [-1 - stray]] - ordered[:, [stray]]
        spread = np.where(spread > 0, spread, abs(exact))
        allowed = _SHARE_OF_NOISE * np.reshape(noise, (-1, 1)) * abs(exact) ** power
        least = _LEAST_SHARE_OF_SPREAD * (abs(exact) if power else spread)
        allowed = np.where(np.isnan(allowed), _SHARE_OF_SPREAD * spread, np.maximum(allowed, least))
        for digits in range(FEWEST_DIGITS, _ALL_DIGITS):
            is_close = abs(_values(expression, points, digits + more)[:, is_finite] - exact) <= allowed
            if (~is_close).sum(axis=1).max() <= stray:
                return digits
    return _ALL_DIGITS


def _points(inputs: Inputs, used: list[int]) -> dict[int, np.ndarray]:
    """A Latin hypercube over the columns in use."""
    domain, generator, points = inputs.domain, np.random.default_rng(0), {}
    assert domain is not None
    orders = {column: generator.permutation(_POINTS) for column in sorted({inputs.column_of[index] for index in used})}
    for index in used:
        order = orders[column := inputs.column_of[index]]
        if count := len(inputs.schema[column].categories):
            points[index] = (order * count // _POINTS == index - inputs.column_of.index(column)).astype(float)
        else:
            even = np.linspace(domain.low[index], domain.high[index], _POINTS)
            points[index] = np.where(order % 2, even[order], domain.grid(index, _POINTS)[order])
    return points


def _values(expression: Expression, points: dict[int, np.ndarray], digits: int | None) -> np.ndarray:
    values: dict[int, Any] = {}
    for at in expression.order:
        kind, children, value = expression.nodes[at]
        arguments = [values[child] for child in children]
        if not children:
            values[at] = points[int(value)] if kind == "input" else np.float64(rounded(value, digits))
        elif kind == "fill":
            values[at] = arguments[0]
        else:
            values[at] = OPS[kind].evaluate(*arguments)
    return np.array([np.broadcast_to(values[root], _POINTS) for root in expression.roots])
