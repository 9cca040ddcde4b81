"""Class scores to chances, errors and cross-entropy, for trees that are themselves the scores."""

import math
from typing import Any

from pymoo_trees.kernels.runtime.jit import inner
from pymoo_trees.kernels.runtime.simd import Lanes, pointer, rowsum, rowwise
from pymoo_trees.kernels.runtime.workspace import BLOCK, ERROR_RATE, LOG_LOSS, MAX_CASES
from pymoo_trees.kernels.solve.linear import dot, total
from pymoo_trees.kernels.tape import elementary
from pymoo_trees.kernels.tape.steps import forward, output_of, root_weights, table_column


def is_label(labels: Lanes, label: Lanes) -> Lanes:
    return (abs(labels - label) < 0.5).pick(1.0, 0.0)


_fill = rowwise(lambda value: value)
_larger = rowwise(lambda score, best: (score > best).pick(score, best))
_leader = rowwise(lambda score, best, label, choice: (score > best).pick(label, choice))
_odds = rowwise(lambda score, best: elementary.exp(score - best))
_add = rowwise(lambda a, b: a + b)
_divide = rowwise(lambda a, b: a / b)
_add_own = rowwise(lambda sofar, chance, labels, label: sofar + chance * is_label(labels, label))
_add_miss = rowwise(
    lambda sofar, p, labels, label: sofar + (p - is_label(labels, label)) * (p - is_label(labels, label))
)
_surprise = rowwise(lambda s, own: -(s * s) * elementary.log(own + 1e-100))
_weighted = rowwise(lambda s, loss, factor: s * s * loss * factor)
_mistakes = rowwise(lambda s, choice, labels: s * s * (1.0 - is_label(labels, choice)))
_nan_if_not_finite = rowsum(lambda score: score * 0.0)


@inner
def chances_of(work: Any, label: int) -> Any:
    return pointer(work.chances, label * work.stride)


@inner
def _choose(work: Any, block: int) -> int:
    """Leave each row's highest score in `leverage` and its class in `carrier`. The first class wins a tie."""
    rows, best, choice = forward(work, block), pointer(work.leverage, 0), pointer(work.carrier, 0)
    _fill(rows, best, -math.inf)
    _fill(rows, choice, 0.0)
    for label in range(work.n_classes):
        _leader(rows, choice, output_of(work, label), best, float(label), choice)
        _larger(rows, best, output_of(work, label), best)
    return rows


@inner
def compute_chances(work: Any, block: int) -> int:
    rows, odds = _choose(work, block), pointer(work.spare, 0)
    _fill(rows, odds, 0.0)
    for label in range(work.n_classes):
        _odds(rows, chances_of(work, label), output_of(work, label), pointer(work.leverage, 0))
        _add(rows, odds, odds, chances_of(work, label))
    for label in range(work.n_classes):
        _divide(rows, chances_of(work, label), chances_of(work, label), odds)
    return rows


@inner
def score(work: Any, loss: int) -> tuple[float, float, float]:
    """The mean loss, the error rate and the total weight. The rows' losses go to `work.cases`."""
    error = mistakes = weight = 0.0
    for block in range(0, work.n_rows, BLOCK):
        rows = _choose(work, block) if loss == ERROR_RATE else compute_chances(work, block)
        s, labels = root_weights(work, block), table_column(work, work.n_inputs, block)
        losses = pointer(work.cases[0], block) if block < MAX_CASES else pointer(work.residual, 0)
        _mistakes(rows, losses, s, pointer(work.carrier, 0), labels)
        mistakes += total(rows, losses)
        weight += dot(rows, s, s)
        if loss != ERROR_RATE:
            _fill(rows, losses, 0.0)
        for label in range(work.n_classes):
            error += _nan_if_not_finite(rows, output_of(work, label))
            if loss == LOG_LOSS:
                _add_own(rows, losses, losses, chances_of(work, label), labels, float(label))
            elif loss != ERROR_RATE:
                _add_miss(rows, losses, losses, chances_of(work, label), labels, float(label))
        if loss == LOG_LOSS:
            _surprise(rows, losses, s, losses)
        elif loss != ERROR_RATE:
            _weighted(rows, losses, s, losses, 1 / work.n_classes)
        error += total(rows, losses)
    return max(error, 0.0) / weight if error == error else math.inf, mistakes / weight, weight
