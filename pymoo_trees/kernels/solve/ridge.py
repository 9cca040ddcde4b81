"""The linear model on the open trees, and its leave-one-out error in closed form."""

import math
from typing import Any

from pymoo_trees.kernels.runtime import linear
from pymoo_trees.kernels.runtime.jit import inner
from pymoo_trees.kernels.runtime.linear import design_column, dot, shifted, total
from pymoo_trees.kernels.runtime.simd import Lanes, pointer, rowwise
from pymoo_trees.kernels.runtime.table import root_weights, target_column
from pymoo_trees.kernels.runtime.workspace import BLOCK, MAX_CASES, N_ALPHAS, SIDE
from pymoo_trees.kernels.solve import likelihood
from pymoo_trees.kernels.tape.jacobian import write_jacobian
from pymoo_trees.kernels.tape.steps import bound, forward, output_of
from pymoo_trees.trees import nodes as op

SHARPNESS = 5.0  # turns least-squares class scores into logits
SOFTNESS = 0.02  # in tuning, residuals below it, in standard deviations, count as equal for the quantile loss
_LEAST_SPREAD = 1e-10  # below this share of its size, an output is a constant
_LEAST_NOVELTY = 1e-13  # below this share of its variance, what an output adds to the others is rounding


def _left_out(residual: Lanes, leverage: Lanes, target: Lanes) -> Lanes:
    # A row that has a term to itself tells nothing of others, so it counts as not predicted at all.
    return (leverage < 1 - 1e-7).pick(residual / (1.0 - leverage), target)


_indicator = rowwise(lambda s, label, k, mean: s * (likelihood.is_label(label, k) - mean))
_less = rowwise(lambda r, z, weight, shift: r - weight * (z - shift))
_leave_out = rowwise(_left_out)
_add_square = rowwise(lambda sofar, e: sofar + e * e)


@inner
def is_fixed(work: Any) -> bool:
    """Whether the one output is a template, which is the prediction as it stands."""
    return work.space.n_unknowns > 0 and work.tape.n_outputs > 0


@inner
def _residuals(work: Any, block: int, rows: int) -> Any:
    """The first target's, under `solver.beta`."""
    solver = work.solver
    residual, ones = pointer(solver.residual, 0), pointer(work.table.ones, 0)
    likelihood.linked_targets(
        work.loss.kind, rows, residual, ones, target_column(work.table, 0, block), work.loss.parameter
    )
    _less(rows, residual, residual, ones, solver.beta[0, 0], 0.0)
    for output in range(work.tape.n_outputs):
        _less(rows, residual, residual, output_of(work.tape, output), solver.beta[0, 1 + output], solver.shifts[output])
    return residual


@inner
def lay_out(work: Any, block: int, n_derivatives: int, softness: float) -> int:
    """Make the design [1, outputs, slopes, targets], each row times the root of its weight, and return its rows.

    With a `softness`, the weights make least squares stand in for the loss near `solver.beta`.
    """
    table, loss, tape, solver = work.table, work.loss, work.tape, work.solver
    rows, s = forward(table, tape, block), design_column(solver, 0)
    weights, y, residual = root_weights(table, block), target_column(table, 0, block), pointer(solver.residual, 0)
    if softness:
        likelihood.root_curvatures(
            loss.kind, rows, s, weights, y, _residuals(work, block, rows), loss.parameter, softness
        )
    else:
        likelihood.first_roots(loss.kind, rows, s, weights, y, loss.parameter)
    for output in range(tape.n_outputs):
        if not block and not softness:
            # A shift keeps the sums of squares from cancelling.
            solver.shifts[output] = 0.0 if loss.unshifted else output_of(tape, output)[0]
        shifted(rows, design_column(solver, 1 + output), s, output_of(tape, output), solver.shifts[output])
    if n_derivatives:
        write_jacobian(work, rows)
    for target in range(table.n_targets):
        column = design_column(solver, 1 + tape.n_outputs + n_derivatives + target)
        if table.n_classes:
            label = float(target + table.n_classes - table.n_targets)  # two classes need only the second's score
            _indicator(rows, column, s, y, label, 1 / table.n_classes)
        elif softness:
            likelihood.working_responses(loss.kind, rows, column, s, y, residual, loss.parameter)
        else:
            likelihood.linked_targets(loss.kind, rows, column, s, target_column(table, target, block), loss.parameter)
        if is_fixed(work):
            _less(rows, column, column, design_column(solver, 1), loss.outer_coefficient, 0.0)
    return rows


@inner
def factorise(work: Any, factor: Any, n_pivots: int, n_rows: int, size: int, alpha: float) -> None:
    """Eliminate `solver.gram` with a ridge on the outputs as if they were standardised."""
    solver = work.solver
    gram = solver.gram
    linear.copy(factor, gram, size)
    solver.floors[0] = math.inf if work.loss.lacks_intercept or is_fixed(work) else 0.0
    for j in range(1, n_pivots):
        variance = (gram[j, j] - gram[0, j] * gram[0, j] / gram[0, 0]) / gram[0, 0]
        solver.floors[j] = (_LEAST_NOVELTY if j <= work.tape.n_outputs else 1e-11) * gram[j, j]
        if j <= work.tape.n_outputs:
            least = _LEAST_SPREAD * max(abs(solver.shifts[j - 1]), float(work.table.rescaled))
            rounding = work.loss.unshifted * solver.floors[j] / gram[0, 0]
            if not variance > max(least * least, rounding) or is_fixed(work):
                variance, solver.floors[j] = 0.0, math.inf
            solver.variances[j - 1] = variance
            factor[j, j] += alpha * variance
    linear.eliminate(factor, n_pivots, n_rows, size, solver.floors)


@inner
def _solve(work: Any, factor: Any, beta: Any, first_target: int, n_rows: int, alpha: float) -> None:
    """The one place where the intercept and the outputs' coefficients are solved for, after `gather`."""
    factorise(work, factor, first_target, n_rows, first_target + work.table.n_targets, alpha)
    for target in range(work.table.n_targets):
        linear.solution(factor, 1 + work.tape.n_outputs, first_target + target, pointer(beta, target * SIDE))


@inner
def gather(work: Any, n_derivatives: int, softness: float) -> bool:
    """Sum the design's dot products over all blocks. False if an output is not finite."""
    size = 1 + work.tape.n_outputs + n_derivatives + work.table.n_targets
    linear.clear(work.solver.gram, size)
    for block in range(0, work.table.n_rows, BLOCK):
        linear.add_products(work.solver, lay_out(work, block, n_derivatives, softness), work.solver.gram, size)
    is_finite = True
    for j in range(size):
        is_finite &= work.solver.gram[j, j] < 1e300
    return is_finite


@inner
def _width(work: Any) -> float:
    """After `bound`: how far the prediction can range, as a multiple of the targets' range."""
    widest = 0.0
    for target in range(work.table.n_targets):
        width = straight = 0.0
        for output in range(work.tape.n_outputs):
            root = work.tape.steps[work.tape.root_steps[work.tape.outputs[output]]]
            span = abs(work.solver.beta[target, 1 + output]) * (root.high - root.low)
            width, straight = width + span * (not root.is_linear), straight + span * root.is_linear
        # A plane cannot blow up between the rows, though over the box it spans much if its columns move together.
        widest = max(widest, width + min(straight, work.search.calm_span * work.table.target_range))
    return widest / work.table.target_range


@inner
def _highest(work: Any) -> float:
    """After `bound`: the most that the first target's linear model can reach."""
    tape, solver, top = work.tape, work.solver, work.solver.beta[0, 0]
    for output in range(tape.n_outputs):
        root, beta = tape.steps[tape.root_steps[tape.outputs[output]]], solver.beta[0, 1 + output]
        top += beta * ((root.high if beta > 0 else root.low) - solver.shifts[output])
    return top


@inner
def _hides_intercept(work: Any) -> bool:
    """Whether a constant is added at the top of an output, as a shared tree may have."""
    tape = work.tape
    for at in range(tape.n_steps):
        tape.steps[at].reached = 0
    for output in range(tape.n_outputs):
        tape.steps[tape.root_steps[tape.outputs[output]]].reached = 1
    for at in range(tape.n_steps - 1, -1, -1):
        step = tape.steps[at]
        if step.reached and step.offset:
            return True
        if step.reached and op.MODULE <= step.code <= op.SUB:
            tape.steps[step.a].reached = tape.steps[step.b].reached = 1
    return False


@inner
def is_tame(work: Any) -> bool:
    if not work.space.fitted:
        return True
    if work.loss.has_log_link and _highest(work) > work.table.ceiling:
        return False
    return _width(work) <= work.search.widest_span and not (work.loss.lacks_intercept and _hides_intercept(work))


@inner
def extrapolation_penalty(work: Any) -> float:
    """0 for a formula that stays near the targets' range far beyond the training rows, up to 3 for a pole there."""
    tape = work.tape
    if not bound(tape, work.table.far, 0, tape.n_steps):
        return 3.0
    excess = max(_width(work) / work.search.calm_span, 1.0)
    for at in range(tape.n_steps):
        if op.SIN <= tape.steps[at].code <= op.SIGMOID:  # fast waves and sharp steps
            argument = tape.steps[tape.steps[at].a]
            excess *= max((argument.high - argument.low) / work.search.calm_argument, 1.0)
    return min(math.log(excess), 3.0)


@inner
def _mean_losses(work: Any) -> float:
    """Under `solver.beta`. It leaves the weighted sum of squared misses in `solver.training_squares`."""
    table, solver, kind, parameter = work.table, work.solver, work.loss.kind, work.loss.parameter
    loss = solver.total_weight = solver.training_squares[0] = 0.0
    for block in range(0, table.n_rows, BLOCK):
        rows = forward(table, work.tape, block)
        losses, s, y = pointer(solver.losses, 0), root_weights(table, block), target_column(table, 0, block)
        residual = _residuals(work, block, rows)
        likelihood.misses(kind, rows, losses, s, y, residual, parameter)
        solver.training_squares[0] += dot(rows, losses, losses)
        likelihood.row_losses(kind, rows, losses, s, y, residual, parameter)
        loss += total(rows, losses)
        solver.total_weight += dot(rows, s, s)
        for row in range(min(rows, MAX_CASES - block)):
            solver.cases[0, block + row] = losses[row]
    return loss / solver.total_weight if loss < math.inf else math.inf


@inner
def fit(work: Any) -> float:
    """Fit `solver.beta` with next to no ridge. Returns the mean loss, or infinity for a candidate that is ruled out."""
    table, tape, solver = work.table, work.tape, work.solver
    if table.guarded and not bound(tape, table.near, 0, tape.n_steps):
        return math.inf
    if is_fixed(work):
        solver.beta[0, 0], solver.beta[0, 1] = 0.0, work.loss.outer_coefficient
        solver.shifts[0], solver.variances[0] = 0.0, 1.0
        return _mean_losses(work)
    k, loss, before = 1 + tape.n_outputs, 0.0, math.inf
    for turn in range(1 + work.loss.reweightings * work.loss.is_reweighted):
        if not gather(work, 0, max(0.3**turn, 1e-9) if turn else 0.0):
            return math.inf
        _solve(work, solver.factor, solver.beta, k, k + table.n_targets, 0.0)
        if work.loss.is_smooth and turn > 1 and abs(solver.factor[k, k] - before) <= 1e-11 * before:
            break
        before = solver.factor[k, k]
    if work.loss.is_reweighted:
        return _mean_losses(work)
    for target in range(table.n_targets):
        loss += max(solver.factor[k + target, k + target], 0.0) / table.n_targets
    return loss / solver.gram[0, 0]


@inner
def _class_loss(work: Any, block: int, rows: int) -> float:
    """The loss of the left-out scores, whose residuals are in `solver.left_out`."""
    table, solver = work.table, work.solver
    s, labels, loss = design_column(solver, 0), target_column(table, 0, block), 0.0
    for row in range(rows):
        if s[row] > 0:
            best, choice, own, odds = -math.inf, 0, 0.0, 0.0
            for label in range(table.n_classes):
                target = max(label + table.n_targets - table.n_classes, 0)
                truth = design_column(solver, 1 + work.tape.n_outputs + work.constants.n_derivatives + target)[row]
                score = truth - solver.left_out[target * solver.stride + row]
                score *= (-SHARPNESS if label < table.n_classes - table.n_targets else SHARPNESS) / s[row]
                if score > best:
                    best, choice = score, label
                if likelihood.needs_chances(work.loss.kind):
                    odds += math.exp(score)
                    own = score if label == labels[row] else own
            loss += s[row] * s[row] * likelihood.left_out_loss(work.loss.kind, choice != labels[row], own, odds)
    return loss


@inner
def _least_squares_at(work: Any, at: int) -> float:
    """A lower bound on the squared residuals under one alpha, from its factor alone."""
    solver, k, squares = work.solver, 1 + work.tape.n_outputs, 0.0
    for target in range(work.table.n_targets):
        column = k + work.constants.n_derivatives + target
        squares += (1 - 1e-6) * solver.gram[column, column]
        for j in range(k):
            penalty = work.search.alphas[at] * solver.variances[j - 1] if j else 0.0
            squares -= solver.ridges[at, j, column] ** 2 + penalty * solver.solutions[at, target, j] ** 2
    return squares


@inner
def cross_validate(work: Any) -> tuple[float, float, int]:
    """Fit `solver.beta` at the alpha with the least leave-one-out error.

    Returns that error, the training error in the targets' own units, and the row of `solver.cases` that goes with them.
    """
    table, loss, tape, constants, solver = work.table, work.loss, work.tape, work.constants, work.solver
    k, n_targets = 1 + tape.n_outputs, table.n_targets
    left_out, training, class_losses = solver.left_out_squares, solver.training_squares, solver.class_losses
    wide = k + constants.n_derivatives
    if loss.is_reweighted:
        error = fit(work)
        if not (error < math.inf and is_tame(work)):
            return math.inf, math.inf, 0
        return error, training[0] * table.target_variances[0] / solver.total_weight, 0
    if (table.guarded and not bound(tape, table.near, 0, tape.n_steps)) or not gather(
        work, constants.n_derivatives, 0.0
    ):
        return math.inf, math.inf, 0
    for at in range(N_ALPHAS):
        left_out[at] = training[at] = class_losses[at] = 0.0
        _solve(work, solver.ridges[at], solver.solutions[at], wide, wide, work.search.alphas[at])
    weight, design = 0.0, design_column(solver, 0)
    for block in range(0, table.n_rows, BLOCK):
        rows = table.n_rows if table.n_rows <= BLOCK else lay_out(work, block, constants.n_derivatives, 0.0)
        weight += dot(rows, design, design)
        for at in range(N_ALPHAS):
            if at and table.n_rows <= BLOCK and _least_squares_at(work, at) >= min(left_out[0], left_out[at - 1]):
                left_out[at] = math.inf  # leaving rows out would only add to that
                continue
            linear.leverages(solver, rows, solver.ridges[at], wide)
            for target in range(n_targets):
                residual, y = pointer(solver.left_out, target * solver.stride), design_column(solver, wide + target)
                beta = pointer(solver.solutions[at, target], 0)
                linear.subtract_columns(rows, residual, y, design, solver.stride, beta, 1, k)
                training[at] += dot(rows, residual, residual) * table.target_variances[target]
                _leave_out(rows, residual, residual, pointer(solver.leverage, 0), y)
                left_out[at] += dot(rows, residual, residual)
                if block < MAX_CASES:
                    cases = pointer(solver.cases[at], block)
                    _add_square(rows, cases, cases if target else pointer(table.zeros, 0), residual)
            if loss.judges_classes:
                class_losses[at] += _class_loss(work, block, rows)
    best = 0
    for at in range(N_ALPHAS):
        best = at if left_out[at] < left_out[best] else best
    error = class_losses[best] / weight if loss.judges_classes else left_out[best] / (weight * n_targets)
    for target in range(n_targets):
        for j in range(k):
            solver.beta[target, j] = solver.solutions[best, target, j]
    return error if is_tame(work) else math.inf, training[best] / (weight * n_targets), best
