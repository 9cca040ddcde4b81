"""What each part of a formula, and of its residuals, costs to write down. All costs are in nats."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from pymoo_trees.statistics.fitting import Observations

EXACT = 1e-15  # a loss below this share of a constant's is rounding


@dataclass(frozen=True)
class FormCosts:
    """The rarer a part is in the formulas that people publish, and the more it can be made to fit, the dearer."""

    term: float = 0.5  # of the result's sum
    inner_term: float = 1.0  # of any other sum, after the first
    factor: float = 1.0  # of a product, after the first
    inner_constant: float = 1.0  # more, if it lies inside a function
    constant: float = 0.5  # a fitted one, besides its digits
    one: float = 1.5  # as in 1 - x
    number: float = 4.0  # any other that is fixed
    unscaled: float = 3.0  # a term of the result with no coefficient, as if its unit were the target's
    level: float = 0.3  # for each value of a constant that varies by level
    reciprocal: float = 0.5
    square: float = 1.0
    root: float = 1.5
    power: float = 2.5  # any other fixed exponent
    free_power: float = 1.0
    log: float = 1.0
    exp: float = 1.0
    kink: float = 2.0  # max, min and abs
    tanh: float = 3.0
    wave: float = 4.0
    nesting: float = 2.0  # for each function that lies within another
    excursion: float = 3.0  # for each factor of e by which predictions between the rows overshoot the targets


COSTS = FormCosts()


def choosing(n_chosen: int, n_columns: int) -> float:
    """Which columns are used. The more that are in already, the less the next one costs."""
    n_chosen = min(n_chosen, n_columns // 2)
    return math.lgamma(n_columns + 1) - math.lgamma(n_chosen + 1) - math.lgamma(n_columns - n_chosen + 1)


def digits(squared_ratios: np.ndarray) -> float:
    """Constants, each to the precision that the rows support, from the square of its value over its error."""
    return 0.5 * float(np.log1p(squared_ratios).sum())


def least_loss(observations: Observations) -> float:
    """The loss below which a fit counts as exact."""
    y, likelihood = observations.stacked.y, observations.stacked.likelihood
    if likelihood.name == "relative":
        return EXACT
    centres = np.broadcast_to(np.median(observations.y, axis=0), observations.y.shape).T.ravel()
    spread = observations.loss(np.where(centres == 0, y.mean(), centres))
    return EXACT ** (likelihood.degree / 2) * spread if 0 < spread < math.inf else 1e-30 * float(np.mean(y**2)) + 1e-300


def residuals(observations: Observations, predictions: np.ndarray) -> tuple[float, float, float]:
    """The negative log-likelihood of all rows; their mean loss; and the noise's variance in a row of mean weight."""
    stacked, likelihood = observations.stacked, observations.likelihood
    if not 0 <= (loss := observations.loss(predictions)) < math.inf:  # a user's loss may be negative
        return math.inf, loss, math.inf
    loss = max(loss, floor := least_loss(observations))
    variance = loss ** (2 / likelihood.degree)
    if observations.is_known:
        variance = 1 / float(np.mean(stacked.weights))  # type: ignore[arg-type]
        each = 0.5 * (loss / variance + math.log(2 * math.pi * variance))
    elif likelihood.has_known_scale:
        variance = max(loss, 1.0)  # counts often scatter more than Poisson's law says, and then so do chance gains
        each = likelihood.nats(stacked.y, min(loss, 1.0)) + 0.5 * math.log(variance)
    elif likelihood.is_robust and getattr(likelihood, "level", 0.5) == 0.5:
        # Student's t with two degrees of freedom, or outliers would make every term seem small beside the loss.
        squares = (stacked.y - predictions) ** 2
        variance = max(1.5 * float(np.median(squares)), floor ** (2 / likelihood.degree))
        tails = 1.5 * float(np.average(np.log1p(squares / (2 * variance)), weights=stacked.weights))
        each = 0.5 * math.log(8 * variance) + tails
    else:
        each = likelihood.nats(stacked.y, loss)
    unevenness = -0.5 * float(np.log(stacked.unit_weights).mean())
    return len(stacked.y) * (each + unevenness), loss, variance
