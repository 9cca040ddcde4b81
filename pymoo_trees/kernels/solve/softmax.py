"""Class scores to chances, errors and cross-entropy, for trees that are themselves the scores."""

import math
from typing import Any

from pymoo_trees.kernels.runtime.jit import inner
from pymoo_trees.kernels.runtime.linear import dot, total
from pymoo_trees.kernels.runtime.simd import pointer, rowsum, rowwise
from pymoo_trees.kernels.runtime.table import root_weights, target_column
from pymoo_trees.kernels.runtime.workspace import BLOCK, MAX_CASES
from pymoo_trees.kernels.solve import likelihood
from pymoo_trees.kernels.tape import elementary
from pymoo_trees.kernels.tape.steps import forward, output_of

_fill = rowwise(lambda value: value)
_larger = rowwise(lambda score, best: (score > best).pick(score, best))
_leader = rowwise(lambda score, best, label, choice: (score > best).pick(label, choice))
_odds = rowwise(lambda score, best: elementary.exp(score - best))
_add = rowwise(lambda a, b: a + b)
_divide = rowwise(lambda a, b: a / b)
_mistakes = rowwise(lambda s, choice, labels: s * s * (1.0 - likelihood.is_label(labels, choice)))
_nan_if_not_finite = rowsum(lambda score: score * 0.0)


@inner
def chances_of(classes: Any, label: int) -> Any:
    return pointer(classes.chances, label * classes.stride)


@inner
def _choose(work: Any, block: int) -> int:
    """Leave each row's highest score in `top_score` and its class in `leader`. The first class wins a tie."""
    tape = work.tape
    rows, best, choice = (
        forward(work.table, tape, block),
        pointer(work.classes.top_score, 0),
        pointer(work.classes.leader, 0),
    )
    _fill(rows, best, -math.inf)
    _fill(rows, choice, 0.0)
    for label in range(work.table.n_classes):
        _leader(rows, choice, output_of(tape, label), best, float(label), choice)
        _larger(rows, best, output_of(tape, label), best)
    return rows


@inner
def compute_chances(work: Any, block: int) -> int:
    classes = work.classes
    rows, odds = _choose(work, block), pointer(classes.odds, 0)
    _fill(rows, odds, 0.0)
    for label in range(work.table.n_classes):
        _odds(rows, chances_of(classes, label), output_of(work.tape, label), pointer(classes.top_score, 0))
        _add(rows, odds, odds, chances_of(classes, label))
    for label in range(work.table.n_classes):
        _divide(rows, chances_of(classes, label), chances_of(classes, label), odds)
    return rows


@inner
def score(work: Any, kind: int) -> tuple[float, float, float]:
    """The mean loss, the error rate and the total weight. The rows' losses go to `solver.cases`."""
    table = work.table
    error = mistakes = weight = 0.0
    needs_chances = likelihood.needs_chances(kind)
    for block in range(0, table.n_rows, BLOCK):
        rows = compute_chances(work, block) if needs_chances else _choose(work, block)
        s, labels = root_weights(table, block), target_column(table, 0, block)
        losses = pointer(work.solver.cases[0], block) if block < MAX_CASES else pointer(work.solver.losses, 0)
        _mistakes(rows, losses, s, pointer(work.classes.leader, 0), labels)
        mistakes += total(rows, losses)
        weight += dot(rows, s, s)
        for label in range(table.n_classes):
            error += _nan_if_not_finite(rows, output_of(work.tape, label))
        if needs_chances:
            _fill(rows, losses, 0.0)
            for label in range(table.n_classes):
                likelihood.add_class(kind, rows, losses, losses, chances_of(work.classes, label), labels, float(label))
            likelihood.class_losses(kind, rows, losses, s, losses, 1 / table.n_classes)
        error += total(rows, losses)
    return max(error, 0.0) / weight if error == error else math.inf, mistakes / weight, weight
