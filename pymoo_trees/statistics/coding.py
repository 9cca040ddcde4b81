"""What each part of a formula costs to write down. All costs are in nats."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import gammaln


@dataclass(frozen=True)
class FormCosts:
    """The rarer a part is in the formulas that people publish, and the more it can be made to fit, the dearer."""

    term: float = 0.75  # of the result's sum
    inner_term: float = 1.0  # of any other sum, after the first
    factor: float = 1.0  # of a product, after the first
    inner_constant: float = 1.0  # a fitted one inside a function, besides its digits
    one: float = 1.5  # as in 1 - x
    number: float = 4.0  # any other that is fixed
    unscaled: float = 3.0  # a term of the result with no coefficient, as if its unit were the target's
    through_origin: float = 0.7  # a sum of plain columns with no intercept, which it takes a theory to justify
    bent_indicator: float = 3.0  # an indicator inside a function, where a plain multiple of it would do
    level: float = 0.3  # for each value of a constant that varies by level
    reciprocal: float = 1.5
    square: float = 1.0
    root: float = 2.0
    power: float = 2.5  # any other fixed exponent
    high_power: float = 1.0  # for each unit by which a fixed exponent is past 3
    unscaled2: float = 3.0
    repeats: int = 1
    log_sums: int = 1
    leeway: int = 1
    within_levels: int = 1
    least_offset: float = 0.1  # of the median size of what a constant is added to; a smaller one costs as much
    free_power: float = 1.5
    log: float = 1.0
    exp: float = 1.25
    kink: float = 3.0  # max, min and abs
    tanh: float = 3.0
    wave: float = 3.5
    nesting: float = 2.0  # for each function that lies within another
    selection: float = 1.5  # for each nat that names a class score's terms, since choosing flatters left-out rows
    tuned_constant: float = 2.0  # inside such a term: what tuning it flatters left-out rows by
    readers: float = 0.5  # for each nat that says which classes read a neuron
    node: float = 0.1  # of class scores, whose shrunken coefficients cost too little to keep them short
    long_size: float = 95.0  # at which such a node costs twice as much on average, and ever more beyond
    excursion: float = 3.0  # for each factor of e by which predictions between the rows overshoot the targets
    far_excursion: float = 3.0  # the same, some way beyond the rows


COSTS = FormCosts()


def fixed_power(exponent: float) -> float:
    size = abs(exponent)
    nats = {1.0: 0.0, 2.0: COSTS.square, 0.5: COSTS.root}.get(size, COSTS.power)
    return nats + COSTS.reciprocal * (exponent < 0) + COSTS.high_power * min(max(size - 3, 0), 6)


def choosing(n_chosen: int, n_columns: int) -> float:
    """Which columns are used. The more that are in already, the less the next one costs."""
    n_chosen = min(n_chosen, n_columns // 2)
    return math.lgamma(n_columns + 1) - math.lgamma(n_chosen + 1) - math.lgamma(n_columns - n_chosen + 1)


def members(n_chosen: Any, n_offered: Any) -> Any:
    """Which of a family are in, given how many: the enumerative code (Cover 1973). All of them is no choice at all."""
    return gammaln(n_offered + 1) - gammaln(n_chosen + 1) - gammaln(n_offered - n_chosen + 1)


def reading(size: Any) -> Any:
    """What keeps class scores of so many nodes readable."""
    return COSTS.node * size * (1 + (size / COSTS.long_size) ** 2)


def digits(squared_ratios: np.ndarray) -> float:
    """Constants, each to the precision that the rows support, from the square of its value over its error."""
    return 0.5 * float(np.log1p(squared_ratios).sum())


def scarcity(n_rows: int, n_constants: float) -> float:
    """What multiplies a form's cost. With few rows to spare, the noise is poorly known, and chance gains are larger."""
    return 1 + 8 / n_rows + min(n_constants, n_rows - 2) / max(n_rows - n_constants - 1, 1)
