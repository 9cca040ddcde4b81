"""What each part of a formula, and of its residuals, costs to write down. All costs are in nats."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
from scipy.special import gammaln

from pymoo_trees.statistics.likelihood import Likelihood, Relative, Squared
from pymoo_trees.statistics.noise import Observations

EXACT = 1e-21  # a loss below this share of a constant's is rounding
_HEAVY_TAILS, _RELATIVE = 2.0, 12.0  # what it costs to say that the noise is of that kind
_TRIAL_ROWS = 16_384
_Sent = tuple[float, float, Likelihood]  # nats, the variance of a mean row, and the likelihood that it belongs to
_FLOORS: WeakKeyDictionary[Observations, float] = WeakKeyDictionary()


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


def digits(squared_ratios: np.ndarray) -> float:
    """Constants, each to the precision that the rows support, from the square of its value over its error."""
    return 0.5 * float(np.log1p(squared_ratios).sum())


def scarcity(n_rows: int, n_constants: float) -> float:
    """What multiplies a form's cost. With few rows to spare, the noise is poorly known, and chance gains are larger."""
    return 1 + 8 / n_rows + min(n_constants, n_rows - 2) / max(n_rows - n_constants - 1, 1)


class Residuals(NamedTuple):
    """Their length; their mean loss; and the likelihood that gave that length, with its variance in a mean row."""

    nats: float
    loss: float
    likelihood: Likelihood
    variance: float


def residuals(observations: Observations, predictions: np.ndarray) -> Residuals:
    """The negative log-likelihood of all rows.

    Under the squared loss with unknown noise, they may instead be sent as having heavy tails or as relative, at a
    price. Otherwise the few largest values of a skewed target would decide every comparison.
    """
    stacked, likelihood = observations.stacked, observations.likelihood
    if not 0 <= (loss := observations.loss(predictions)) < math.inf:  # a user's loss may be negative
        return Residuals(math.inf, loss, likelihood, math.inf)
    loss, count = max(loss, floor := _least_loss(observations)), len(stacked.y)
    variance = loss ** (2 / likelihood.degree) + 1e-300
    if observations.is_known:
        variance = 1 / float(np.mean(stacked.weights))  # type: ignore[arg-type]
        nats = 0.5 * count * (loss / variance + math.log(2 * math.pi * variance))
    elif likelihood.has_known_scale:
        variance = max(loss, 1.0)  # counts often scatter more than Poisson's law says, and then so do chance gains
        nats = count * (likelihood.nats(stacked.y, min(loss, 1.0)) + 0.5 * math.log(variance))
    elif likelihood.is_robust and getattr(likelihood, "level", 0.5) == 0.5:
        nats, variance = _heavy_tailed(stacked, predictions, 2, floor ** (2 / likelihood.degree) + 1e-300)
    else:
        nats = count * likelihood.nats(stacked.y, loss)
    if isinstance(likelihood, Squared) and not observations.is_known and observations.y.ndim == 1:
        # On a long table, a way of sending is worked out in full only if it wins on a part.
        part = slice(None, None, count // _TRIAL_ROWS + 1)
        for way in _with_heavy_tails, _as_relative:
            if count < _TRIAL_ROWS or _wins(way, stacked.take(part), predictions[part], floor):
                sent = way(stacked, predictions, floor)
                nats, variance, likelihood = sent if sent[0] < nats else (nats, variance, likelihood)
    unevenness = 0.0 if stacked.weights is None else -0.5 * float(np.log(stacked.unit_weights).sum())
    return Residuals(nats + unevenness, loss, likelihood, variance)


def _with_heavy_tails(observations: Observations, predictions: np.ndarray, floor: float) -> _Sent:
    nats, variance = _heavy_tailed(observations, predictions, 5, floor)
    return nats + _HEAVY_TAILS, variance, observations.likelihood


def _as_relative(observations: Observations, predictions: np.ndarray, floor: float) -> _Sent:
    y, likelihood = observations.y, Relative()
    loss = max(likelihood.mean(y, predictions, observations.weights), EXACT) if y.all() else 1.0
    return len(y) * likelihood.nats(y, loss) + _RELATIVE if loss < 1 else math.inf, loss, likelihood


def _wins(way: Callable[..., _Sent], observations: Observations, predictions: np.ndarray, floor: float) -> bool:
    plain = len(predictions) * observations.likelihood.nats(observations.y, max(observations.loss(predictions), floor))
    return way(observations, predictions, floor)[0] < plain


def _heavy_tailed(observations: Observations, predictions: np.ndarray, dof: int, floor: float) -> tuple[float, float]:
    """The length under Student's t, and the variance of the normal noise that would fix constants as well."""
    squares = observations.unit_weights * (observations.y - predictions) ** 2
    scale = max(1.8 * float(np.median(squares[:: len(squares) // 4096 + 1])), floor)
    for _ in range(3):
        scale = max(float(np.mean((dof + 1) * squares / (dof + squares / scale))), floor)
    level = 0.5 * math.log(dof * math.pi * scale) + math.lgamma(dof / 2) - math.lgamma((dof + 1) / 2)
    tails = (dof + 1) / 2 * float(np.log1p(squares / (dof * scale)).sum())
    return len(squares) * level + tails, scale * (dof + 3) / (dof + 1)


def _least_loss(observations: Observations) -> float:
    """The loss below which a fit counts as exact."""
    if observations not in _FLOORS:
        y, likelihood = observations.stacked.y, observations.stacked.likelihood
        centres = np.broadcast_to(np.median(observations.y, axis=0), observations.y.shape).T.ravel()
        spread = 1.0 if likelihood.name == "relative" else observations.loss(np.where(centres == 0, y.mean(), centres))
        is_usable = 0 < spread < math.inf
        floor = EXACT ** (likelihood.degree / 2) * spread if is_usable else 1e-30 * float(np.mean(y**2))
        _FLOORS[observations] = floor + 1e-300
    return _FLOORS[observations]
