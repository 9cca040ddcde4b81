"""Each loss as kernels compute it. `statistics/likelihood.py` has the exact twins, under the same names.

A loss is minimised by least squares, with each row weighted by the loss's curvature and aiming at its working response.
In the formulas, y is a scaled target, p the loss's parameter and w a row's weight. The residual r is `link(y, p)` less
the linear model's value, so that value is ``link(y, p) - r``.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from pymoo_trees.errors import unknown
from pymoo_trees.kernels.runtime.jit import inner
from pymoo_trees.kernels.runtime.simd import Formula, Lanes, rowwise, rowwise_choice
from pymoo_trees.kernels.runtime.table import has_code
from pymoo_trees.kernels.tape import elementary
from pymoo_trees.statistics.likelihood import LEAST_RATIO


class Loss(NamedTuple):
    """The defaults are those of the squared loss, which one round of least squares fits exactly."""

    row_loss: Formula = lambda w, y, r, p: w * (r * r)
    curvature: Formula = lambda y, r, p, softness: y * 0.0 + 1.0  # the softness rounds off corners
    response: Formula = lambda y, r, p: y
    link: Formula = lambda y, p: y  # also the first round's response
    first_root: Formula = lambda y, p: y * 0.0 + 1.0  # of the first round's curvature
    miss: Formula = lambda y, r, p: r  # the target less the prediction
    rounds: int | None = 0  # reweightings that a search needs; None for a loss with corners, which settles slowly
    parameter: Callable[[Any, float], float] = lambda likelihood, spread: 0.0
    error_unit: Callable[[np.ndarray], float] = lambda spreads: (spreads**2).mean()  # from the kernels' to the user's
    is_centred: bool = True  # whether the targets may be shifted
    is_scaled: bool = True
    # For class labels: a sum over the classes, and then the row's loss from it. None needs only the leading class.
    add_class: Formula | None = lambda total, chance, is_own: total + (chance - is_own) * (chance - is_own)
    class_loss: Formula = lambda w, total, class_share: w * total * class_share
    judges_classes: bool = False  # whether `left_out_loss` replaces the squared error of a linear model's scores


def _huber(w: Lanes, y: Lanes, r: Lanes, delta: Lanes) -> Lanes:
    return w * (abs(r) > delta).pick(delta * (2.0 * abs(r) - delta), r * r)


def _larger(a: Lanes, b: Lanes | float) -> Lanes:
    return (a > b).pick(a, b)


def _relative(w: Lanes, y: Lanes, r: Lanes, least_ratio: Lanes) -> Lanes:
    miss = -r / y
    gap = _larger(miss, least_ratio - 1.0)
    series = gap * gap * (1.0 - gap * (4 / 3 - 1.5 * gap))  # where the closed form would cancel
    deviance = (abs(gap) < 1e-4).pick(series, 2.0 * (elementary.log(1.0 + gap) - gap / (1.0 + gap)))
    return w * (deviance + (miss - gap) * (miss + gap) / (least_ratio * least_ratio))


def _relative_curvature(y: Lanes, r: Lanes, least_ratio: Lanes, softness: Lanes) -> Lanes:
    """A prediction of the wrong sign is drawn back firmly, but does not take all the weight."""
    ratio = 1.0 - r / y
    size = y * (ratio > least_ratio).pick(ratio, 0.05)
    return 1.0 / (size * size)


def _inner_share(y: Lanes, zero: Lanes) -> Lanes:
    """`zero` stands in for a share of 0, and its complement for one of 1."""
    return 1.0 - _larger(1.0 - _larger(y, zero), zero)


def _logit(y: Lanes, zero: Lanes) -> Lanes:
    share = _inner_share(y, zero)
    return elementary.log(share / (1.0 - share))


def _share_miss(y: Lanes, r: Lanes, zero: Lanes) -> Lanes:
    return y - 1.0 / (1.0 + elementary.exp(r - _logit(y, zero)))


def _binomial(w: Lanes, y: Lanes, r: Lanes, zero: Lanes) -> Lanes:
    score = _logit(y, zero) - r
    softplus = _larger(score, 0.0) + elementary.log(1.0 + elementary.exp(-abs(score)))
    saturated = y * elementary.log(y + 1e-300) + (1.0 - y) * elementary.log(1.0 - y + 1e-300)
    return 2.0 * w * _larger(saturated + softplus - y * score, 0.0)


def _binomial_curvature(y: Lanes, r: Lanes, zero: Lanes, softness: Lanes | None = None) -> Lanes:
    miss = _share_miss(y, r, zero)
    return _larger((y - miss) * (1.0 - y + miss), 0.1 * abs(miss) + 1e-100)  # or a step would overshoot


def _binomial_response(y: Lanes, r: Lanes, zero: Lanes) -> Lanes:
    return _logit(y, zero) - r + _share_miss(y, r, zero) / _binomial_curvature(y, r, zero)


def _count_mean(y: Lanes, r: Lanes, zero: Lanes) -> Lanes:
    """`zero` stands in for a count of 0 in the link."""
    return _larger(y, zero) * elementary.exp(-r)


def _poisson(w: Lanes, y: Lanes, r: Lanes, zero: Lanes) -> Lanes:
    mean = _count_mean(y, r, zero)
    series = y * r * r * (1.0 - r * (1 / 3 - r * (1 / 12)))
    return w * (y > 0.0).pick((abs(r) < 1e-4).pick(series, 2.0 * (y * r - y + mean)), 2.0 * mean)


def _poisson_curvature(y: Lanes, r: Lanes, zero: Lanes, softness: Lanes | None = None) -> Lanes:
    return _larger(_count_mean(y, r, zero), 0.1 * y + 1e-100)  # a mean far too low would make a step overshoot


def _poisson_response(y: Lanes, r: Lanes, zero: Lanes) -> Lanes:
    return elementary.log(_larger(y, zero)) - r + (y - _count_mean(y, r, zero)) / _poisson_curvature(y, r, zero)


_PINBALL = Loss(
    rounds=None,
    row_loss=lambda w, y, r, level: w * r * (r > 0.0).pick(level, level - 1.0),
    curvature=lambda y, r, level, softness: (r > 0.0).pick(level, 1.0 - level) / (abs(r) + softness),
    parameter=lambda likelihood, spread: likelihood.level,
    error_unit=lambda spreads: spreads[0],
)
_LOSSES = {
    "squared": Loss(),
    "absolute": _PINBALL._replace(error_unit=lambda spreads: 2 * spreads[0]),
    "huber": Loss(
        rounds=None,
        row_loss=_huber,
        curvature=lambda y, r, delta, softness: (abs(r) > delta).pick(delta / abs(r), 1.0),
        parameter=lambda likelihood, spread: round(likelihood.delta / spread, 12),
    ),
    "quantile": _PINBALL,
    "relative": Loss(
        rounds=2,
        row_loss=_relative,
        curvature=_relative_curvature,
        first_root=lambda y, p: 1.0 / abs(y),
        parameter=lambda likelihood, spread: LEAST_RATIO,
        error_unit=lambda spreads: 1.0,
        is_centred=False,
    ),
    "binomial": Loss(
        rounds=4,
        row_loss=_binomial,
        curvature=_binomial_curvature,
        response=_binomial_response,
        link=_logit,
        first_root=lambda y, zero: elementary.sqrt(_inner_share(y, zero) * (1.0 - _inner_share(y, zero))),
        miss=_share_miss,
        is_centred=False,
        is_scaled=False,
    ),
    "poisson": Loss(
        rounds=3,
        row_loss=_poisson,
        curvature=_poisson_curvature,
        response=_poisson_response,
        link=lambda y, zero: elementary.log(_larger(y, zero)),
        first_root=lambda y, zero: elementary.sqrt(_larger(y, zero)),
        miss=lambda y, r, zero: y - _count_mean(y, r, zero),
        is_centred=False,
        is_scaled=False,
    ),
    "error_rate": Loss(add_class=None, judges_classes=True),
    "log_loss": Loss(
        add_class=lambda total, chance, is_own: total + chance * is_own,
        class_loss=lambda w, own, class_share: -w * elementary.log(own + 1e-100),
        judges_classes=True,
    ),
}
_KINDS = {name: kind for kind, name in enumerate(_LOSSES)}
_NEED_CHANCES = sum(1 << _KINDS[name] for name, loss in _LOSSES.items() if loss.add_class)
CROSS_ENTROPY = _KINDS["log_loss"]


def compiled_loss(likelihood: Any) -> Loss:
    return _LOSSES[_name(likelihood)]


def loss_settings(likelihood: Any, spread: float = 1.0) -> dict[str, Any]:
    """The workspace's `loss`, for targets that were divided by this spread."""
    loss = compiled_loss(likelihood)
    settings = {"kind": _KINDS[_name(likelihood)], "parameter": loss.parameter(likelihood, spread)}
    settings |= {"is_reweighted": loss.rounds != 0, "is_smooth": bool(loss.rounds)}
    return settings | {"judges_classes": loss.judges_classes, "has_log_link": likelihood.link == "log"}


def _name(likelihood: Any) -> str:
    name = "squared" if likelihood.name == "custom" else likelihood.name  # kernels cannot call a user's function
    if name not in _LOSSES:
        raise unknown("loss for a search", name, [name for name, loss in _LOSSES.items() if not loss.judges_classes])
    return name


def _by_kind(formula: Callable[..., Lanes], needs: str = "link") -> Any:
    """`f(kind, rows, out, *arguments)` stores ``formula(loss, *arguments)`` for each row."""
    return rowwise_choice(
        {_KINDS[name]: partial(formula, loss) for name, loss in _LOSSES.items() if getattr(loss, needs)}
    )


def is_label(labels: Lanes, label: Lanes) -> Lanes:
    return has_code(labels, label).pick(1.0, 0.0)


# s is the root of a row's weight.
linked_targets = _by_kind(lambda loss, s, y, p: s * loss.link(y, p))
first_roots = _by_kind(lambda loss, s, y, p: s * loss.first_root(y, p))
row_losses = _by_kind(lambda loss, s, y, r, p: loss.row_loss(s * s, y, r, p))
misses = _by_kind(lambda loss, s, y, r, p: s * loss.miss(y, r, p))
root_curvatures = _by_kind(lambda loss, s, *row: s * elementary.sqrt(loss.curvature(*row)))
working_responses = _by_kind(lambda loss, s, y, r, p: s * loss.response(y, r, p))
add_class = _by_kind(lambda loss, total, p, labels, k: loss.add_class(total, p, is_label(labels, k)), "add_class")
class_losses = _by_kind(lambda loss, s, total, class_share: loss.class_loss(s * s, total, class_share), "add_class")

# The cross-entropy in one class's score, by which neural trees are tuned whatever the loss.
class_misses = rowwise(lambda s, p, labels, k: s * (is_label(labels, k) - p))
class_root_curvatures = rowwise(lambda s, p: s * elementary.sqrt(p * (1.0 - p) + 1e-9))
class_working_residuals = rowwise(
    lambda s, p, labels, k: s * (is_label(labels, k) - p) / elementary.sqrt(p * (1.0 - p) + 1e-9)
)


@inner
def needs_chances(kind: int) -> bool:
    return _NEED_CHANCES >> kind & 1 > 0


@inner
def left_out_loss(kind: int, is_wrong: bool, own_score: float, total_odds: float) -> float:
    """One row's loss from a linear model's class scores. The last two are known only if the loss `needs_chances`."""
    return math.log(total_odds) - own_score if kind == CROSS_ENTROPY else 1.0 * is_wrong
