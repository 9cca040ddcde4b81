"""What each part of a formula costs to write down. All costs are in nats.

A price is minus the logarithm of a prior, in the manner of Guimerà et al. (2020). The numbers are ours, tuned on the
benchmarks, and each function's is in its `Op`.
"""

from __future__ import annotations

from dataclasses import dataclass
from fractions import Fraction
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
    through_origin: float = 0.7  # a sum of plain columns with no intercept, which it takes a theory to justify
    level: float = 0.3  # for each value of a constant that varies by level
    reciprocal: float = 1.5
    square: float = 1.0
    root: float = 2.0
    power: float = 2.5  # any other fixed exponent
    rare_power: float = 0.75  # for each step by which its denominator is past 4, since so many lie near any number
    high_power: float = 1.0  # for each unit by which a fixed exponent is past 3
    nesting: float = 2.0  # for each function that lies within another
    selection: float = 1.5  # for each nat that names a class score's terms, since choosing flatters left-out rows
    tuned_constant: float = 2.0  # inside such a term: what tuning it flatters left-out rows by
    readers: float = 0.5  # for each nat that says which classes read a neuron
    node: float = 0.1  # of class scores, whose shrunken coefficients cost too little to keep them short
    long_size: float = 95.0  # at which such a node costs twice as much on average, and ever more beyond
    excursion: float = 3.0  # for each factor of e by which predictions near the rows overshoot the targets
    free_excursion: float = 1.25  # ranges of the target
    wildest_excursion: float = 30.0  # times that; no probe counts as further out, though it be undefined
    least_offset: float = 0.1  # of the median size of what a constant is added to; a smaller one costs as much
    ridge: float = 3.5  # a shrunken sum of all the columns, so that a short formula wins where it does as well
    few_rows: float = 8.0  # on so few, a form costs twice as much


COSTS = FormCosts()


def fixed_power(exponent: float) -> float:
    size = abs(exponent)
    nats = {1.0: 0.0, 2.0: COSTS.square, 0.5: COSTS.root}.get(size, COSTS.power)
    if size % 0.5 > 0:
        nats += COSTS.rare_power * max(Fraction(size).limit_denominator(12).denominator - 4, 0)
    return nats + COSTS.reciprocal * (exponent < 0) + COSTS.high_power * min(max(size - 3, 0), 6)


def choosing(n_chosen: int, n_columns: int) -> float:
    """Which columns are used. The more that are in already, the less the next one costs."""
    return float(members(min(n_chosen, n_columns // 2), n_columns))


def members(n_chosen: Any, n_offered: Any) -> Any:
    """Which of a family are in, given how many: the enumerative code (Cover 1973). All of them is no choice at all."""
    return gammaln(n_offered + 1) - gammaln(n_chosen + 1) - gammaln(n_offered - n_chosen + 1)


def reading(size: Any) -> Any:
    """What keeps class scores of so many nodes readable."""
    return COSTS.node * size * (1 + (size / COSTS.long_size) ** 2)


def digits(squared_ratios: np.ndarray) -> float:
    """Constants, each to the precision that the rows support, from the square of its value over its error."""
    return 0.5 * float(np.log1p(squared_ratios).sum())


def small_sample_factor(n_rows: int, n_constants: float) -> float:
    """What multiplies a form's cost. With few rows to spare, chance gains more, as in AICc (Hurvich and Tsai 1989)."""
    return 1 + COSTS.few_rows / n_rows + min(n_constants, n_rows - 2) / max(n_rows - n_constants - 1, 1)
