"""The linear model on the open trees, and its leave-one-out error in closed form."""

import math
from typing import Any

from pymoo_trees.kernels.runtime.jit import inner
from pymoo_trees.kernels.runtime.simd import Lanes, pointer, rowwise
from pymoo_trees.kernels.runtime.workspace import (
    BLOCK,
    ERROR_RATE,
    HUBER,
    LOG_LOSS,
    MAX_CASES,
    N_ALPHAS,
    QUANTILE,
    SIDE,
)
from pymoo_trees.kernels.solve import linear
from pymoo_trees.kernels.solve.linear import design_column, dot, shifted, total
from pymoo_trees.kernels.tape.slopes import write_slopes
from pymoo_trees.kernels.tape.steps import bound, forward, output_of, root_weights, table_column
from pymoo_trees.trees import nodes as op

SHARPNESS = 5.0  # turns least-squares class scores into logits
_LEAST_SPREAD = 1e-10  # below this share of its size, an output is a constant
_LEAST_NOVELTY = 1e-13  # below this share of its variance, what an output adds to the others is rounding
_WIDEST, _CALM_WIDTH = 30.0, 6.0  # in ranges of the target: near the rows, and far from them
_CALM_ARGUMENT = 40.0  # the range of a wave's or a step's argument


def _huber(r: Lanes, delta: Lanes) -> Lanes:
    return (abs(r) > delta).pick(delta * (2.0 * abs(r) - delta), r * r)


def _left_out(residual: Lanes, leverage: Lanes, target: Lanes) -> Lanes:
    # A row that has a term to itself tells nothing of others, so it counts as not predicted at all.
    return (leverage < 1 - 1e-7).pick(residual / (1.0 - leverage), target)


_indicator = rowwise(lambda s, label, k, mean: s * ((abs(label - k) < 0.5).pick(1.0, 0.0) - mean))
_less = rowwise(lambda r, z, weight, shift: r - weight * (z - shift))
_huber_losses = rowwise(lambda s, r, delta: s * s * _huber(r, delta))
_huber_weights = rowwise(lambda s, r, delta: s * (abs(r) > delta).pick(delta / abs(r), 1.0).call("sqrt"))
_pinball_losses = rowwise(lambda s, r, q: s * s * r * (r > 0.0).pick(q, q - 1.0))
_pinball_weights = rowwise(lambda s, r, q, eps: s * ((r > 0.0).pick(q, 1.0 - q) / (abs(r) + eps)).call("sqrt"))
_leave_out = rowwise(_left_out)
_add_square = rowwise(lambda sofar, e: sofar + e * e)


@inner
def is_robust(work: Any) -> bool:
    return work.loss == HUBER or work.loss == QUANTILE


@inner
def _robust_losses(work: Any, block: int, rows: int) -> Any:
    """The rows' losses under `work.beta`. Their residuals are left in `work.residual`."""
    residual, losses = pointer(work.residual, 0), pointer(work.spare, 0)
    _less(rows, residual, table_column(work, work.n_inputs, block), pointer(work.ones, 0), work.beta[0, 0], 0.0)
    for output in range(work.n_outputs):
        _less(rows, residual, residual, output_of(work, output), work.beta[0, 1 + output], work.shifts[output])
    if work.loss == HUBER:
        _huber_losses(rows, losses, root_weights(work, block), residual, work.huber_delta)
    else:
        _pinball_losses(rows, losses, root_weights(work, block), residual, work.quantile)
    return losses


@inner
def lay_out(work: Any, block: int, n_slopes: int, softness: float) -> int:
    """Make the design [1, outputs, slopes, targets], each row times the root of its weight, and return its rows.

    With a `softness`, the weights make least squares stand in for a robust loss near `work.beta`.
    """
    rows, s = forward(work, block), design_column(work, 0)
    if softness:
        _robust_losses(work, block, rows)
        if work.loss == HUBER:
            _huber_weights(rows, s, root_weights(work, block), pointer(work.residual, 0), work.huber_delta)
        else:
            _pinball_weights(rows, s, root_weights(work, block), pointer(work.residual, 0), work.quantile, softness)
    else:
        shifted(rows, s, root_weights(work, block), pointer(work.ones, 0), 0.0)
    for output in range(work.n_outputs):
        if not block and not softness:
            work.shifts[output] = output_of(work, output)[0]  # keeps the sums of squares from cancelling
        shifted(rows, design_column(work, 1 + output), s, output_of(work, output), work.shifts[output])
    if n_slopes:
        write_slopes(work, rows)
    for target in range(work.n_targets):
        column = design_column(work, 1 + work.n_outputs + n_slopes + target)
        if work.n_classes:
            label = float(target + work.n_classes - work.n_targets)  # two classes need only the second's score
            _indicator(rows, column, s, table_column(work, work.n_inputs, block), label, 1 / work.n_classes)
        else:
            shifted(rows, column, s, table_column(work, work.n_inputs + target, block), 0.0)
    return rows


@inner
def factorise(work: Any, factor: Any, n_pivots: int, n_rows: int, size: int, alpha: float) -> None:
    """Eliminate `work.gram` with a ridge on the outputs as if they were standardised."""
    gram = work.gram
    linear.copy(factor, gram, size)
    work.floors[0] = 0.0
    for j in range(1, n_pivots):
        variance = (gram[j, j] - gram[0, j] * gram[0, j] / gram[0, 0]) / gram[0, 0]
        work.floors[j] = (_LEAST_NOVELTY if j <= work.n_outputs else 1e-11) * gram[j, j]
        if j <= work.n_outputs:
            least = _LEAST_SPREAD * max(abs(work.shifts[j - 1]), float(work.rescaled))
            if not variance > least * least:
                variance, work.floors[j] = 0.0, math.inf
            work.variances[j - 1] = variance
            factor[j, j] += alpha * variance
    linear.eliminate(factor, n_pivots, n_rows, size, work.floors)


@inner
def gather(work: Any, n_slopes: int, softness: float) -> bool:
    """Sum the design's dot products over all blocks. False if an output is not finite."""
    size = 1 + work.n_outputs + n_slopes + work.n_targets
    linear.clear(work.gram, size)
    for block in range(0, work.n_rows, BLOCK):
        linear.add_products(work, lay_out(work, block, n_slopes, softness), work.gram, size)
    is_finite = True
    for j in range(size):
        is_finite &= work.gram[j, j] < 1e300
    return is_finite


@inner
def _width(work: Any) -> float:
    """After `bound`: how far the prediction can range, as a multiple of the targets' range."""
    widest = 0.0
    for target in range(work.n_targets):
        width = 0.0
        for output in range(work.n_outputs):
            root = work.steps[work.root_steps[work.outputs[output]]]
            width += abs(work.beta[target, 1 + output]) * (root.high - root.low)
        widest = max(widest, width)
    return widest / work.target_range


@inner
def is_tame(work: Any) -> bool:
    return not work.fitted or _width(work) <= _WIDEST


@inner
def wildness(work: Any) -> float:
    """0 for a formula that stays near the targets' range far beyond the training rows, up to 3 for a pole there."""
    if not bound(work, work.far, 0, work.n_steps):
        return 3.0
    excess = max(_width(work) / _CALM_WIDTH, 1.0)
    for at in range(work.n_steps):
        if op.SIN <= work.steps[at].code <= op.SIGMOID:  # fast waves and sharp steps
            argument = work.steps[work.steps[at].a]
            excess *= max((argument.high - argument.low) / _CALM_ARGUMENT, 1.0)
    return min(math.log(excess), 3.0)


@inner
def fit(work: Any) -> float:
    """Fit `work.beta` with next to no ridge. Returns the mean loss, or infinity for a candidate that is ruled out."""
    if work.guarded and not bound(work, work.near, 0, work.n_steps):
        return math.inf
    k, loss, weight = 1 + work.n_outputs, 0.0, 1.0
    for turn in range(1 + work.reweightings * is_robust(work)):
        if not gather(work, 0, max(0.3**turn, 1e-9) if turn else 0.0):
            return math.inf
        weight = weight if turn else work.gram[0, 0]
        factorise(work, work.factor, k, k + work.n_targets, k + work.n_targets, 0.0)
        for target in range(work.n_targets):
            linear.solution(work.factor, k, k + target, pointer(work.beta, target * SIDE))
    if is_robust(work):
        for block in range(0, work.n_rows, BLOCK):
            rows = forward(work, block)
            losses = _robust_losses(work, block, rows)
            loss += total(rows, losses)
            for row in range(min(rows, MAX_CASES - block)):
                work.cases[0, block + row] = losses[row]
    else:
        for target in range(work.n_targets):
            loss += max(work.factor[k + target, k + target], 0.0) / work.n_targets
    return loss / weight


@inner
def _class_loss(work: Any, block: int, rows: int) -> float:
    """The error rate or log loss of the left-out scores, whose residuals are in `work.chances`."""
    s, labels, loss = design_column(work, 0), table_column(work, work.n_inputs, block), 0.0
    for row in range(rows):
        if s[row] > 0:
            best, choice, own, odds = -math.inf, 0, 0.0, 0.0
            for label in range(work.n_classes):
                target = max(label + work.n_targets - work.n_classes, 0)
                truth = design_column(work, 1 + work.n_outputs + work.n_slopes + target)[row]
                score = truth - work.chances[target * work.stride + row]
                score *= (-SHARPNESS if label < work.n_classes - work.n_targets else SHARPNESS) / s[row]
                if score > best:
                    best, choice = score, label
                if work.loss == LOG_LOSS:
                    odds += math.exp(score)
                    own = score if label == labels[row] else own
            loss += s[row] * s[row] * (math.log(odds) - own if work.loss == LOG_LOSS else 1.0 * (choice != labels[row]))
    return loss


@inner
def cross_validate(work: Any) -> tuple[float, float, int]:
    """Fit `work.beta` at the alpha with the least leave-one-out error.

    Returns that error, the training error in the targets' own units, and the row of `work.cases` that goes with them.
    """
    k, n_targets, n_alphas = 1 + work.n_outputs, work.n_targets, N_ALPHAS
    sums = work.change  # three for each alpha: left-out squares, training squares and the class loss
    wide = k + work.n_slopes
    if is_robust(work):
        error, n_alphas = fit(work), 1
        if error == math.inf:
            return error, error, 0
    elif (work.guarded and not bound(work, work.near, 0, work.n_steps)) or not gather(work, work.n_slopes, 0.0):
        return math.inf, math.inf, 0
    for at in range(n_alphas):
        sums[3 * at] = sums[3 * at + 1] = sums[3 * at + 2] = 0.0
        if not is_robust(work):
            factorise(work, work.ridges[at], wide, wide, wide + n_targets, work.alphas[at])
            for target in range(n_targets):
                linear.solution(work.ridges[at], k, wide + target, pointer(work.solutions[at], target * SIDE))
    weight, design = 0.0, design_column(work, 0)
    for block in range(0, work.n_rows, BLOCK):
        rows = lay_out(work, block, work.n_slopes, 0.0) if work.n_rows > BLOCK or is_robust(work) else work.n_rows
        weight += dot(rows, design, design)
        for at in range(n_alphas):
            if not is_robust(work):
                linear.leverages(work, rows, work.ridges[at], wide)
            for target in range(n_targets):
                residual, y = pointer(work.chances, target * work.stride), design_column(work, wide + target)
                beta = pointer(work.beta[target], 0) if is_robust(work) else pointer(work.solutions[at], target * SIDE)
                linear.subtract_columns(rows, residual, y, design, work.stride, beta, 1, k)
                sums[3 * at + 1] += dot(rows, residual, residual) * work.target_variances[target]
                if not is_robust(work):
                    _leave_out(rows, residual, residual, pointer(work.leverage, 0), y)
                    sums[3 * at] += dot(rows, residual, residual)
                    if block < MAX_CASES:
                        cases = pointer(work.cases[at], block)
                        _add_square(rows, cases, cases if target else pointer(work.zeros, 0), residual)
            if work.loss == ERROR_RATE or work.loss == LOG_LOSS:
                sums[3 * at + 2] += _class_loss(work, block, rows)
    best = 0
    for at in range(n_alphas):
        best = at if sums[3 * at] < sums[3 * best] else best
    if not is_robust(work):
        error = sums[3 * best + 2] / weight if work.loss >= ERROR_RATE else sums[3 * best] / (weight * n_targets)
        for target in range(n_targets):
            for j in range(k):
                work.beta[target, j] = work.solutions[best, target, j]
    return error if is_tame(work) else math.inf, sums[3 * best + 1] / (weight * n_targets), best
