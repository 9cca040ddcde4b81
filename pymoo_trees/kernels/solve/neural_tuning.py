"""Tuning the weights of neural trees: Gauss-Newton on cross-entropy, with weight decay."""

from typing import Any

from pymoo_trees.kernels.genomes.buffer import finish, load
from pymoo_trees.kernels.genomes.limits import limit_neural
from pymoo_trees.kernels.runtime.jit import inner, kernel
from pymoo_trees.kernels.runtime.simd import pointer, rowwise
from pymoo_trees.kernels.runtime.workspace import BLOCK, LOG_LOSS
from pymoo_trees.kernels.solve import linear, softmax
from pymoo_trees.kernels.solve.descent import descent, value_of
from pymoo_trees.kernels.solve.linear import design_column, dot
from pymoo_trees.kernels.tape.slopes import set_pivots, write_slope
from pymoo_trees.kernels.tape.steps import backward, lower, root_weights, table_column

_MOST_COUPLED = 40  # weights; past it, the curvature between many classes costs more than it gains
_CAUTION = 1.4  # without that curvature, a step can be up to twice too long
_miss = rowwise(lambda s, chance, labels, label: s * (softmax.is_label(labels, label) - chance))
_times_root = rowwise(lambda column, chance: column * chance.call("sqrt"))
_times_own_root = rowwise(lambda column, chance: column * (_CAUTION * chance * (1.0 - chance)).call("sqrt"))


@inner
def decay_of(work: Any, at: int) -> float:
    """A class node's bias, whose step is the last but one of its tree, is all but free."""
    param = work.params[at]
    for label in range(work.n_classes if not param.is_weight else 0):
        if work.root_steps[label] == param.step + 1:
            return 1e-3 * work.decay
    return work.decay


@inner
def penalised_loss(work: Any) -> float:
    loss, _, weight = softmax.score(work, LOG_LOSS)
    for at in range(work.n_params):
        loss += 0.5 * decay_of(work, at) * value_of(work, at) ** 2 / weight
    return loss


@inner
def linearise(work: Any) -> float:
    """The curvature of a softmax is each class's own, less the product of all classes' together."""
    size, weight, residual = work.n_params, 0.0, pointer(work.residual, 0)
    is_coupled = work.n_classes == 2 or size <= _MOST_COUPLED
    linear.clear(work.hessian, size)
    linear.clear(work.gram, size)
    set_pivots(work, False)
    for at in range(size):
        work.hessian[at, at] = decay_of(work, at)
        work.gradient[at] = -work.hessian[at, at] * value_of(work, at)
    for block in range(0, work.n_rows, BLOCK):
        rows, s, end = softmax.compute_chances(work, block), root_weights(work, block), 0
        weight += dot(rows, s, s)
        for label in range(work.n_classes):
            start, chances = end, softmax.chances_of(work, label)
            while end < size and work.params[end].step <= work.root_steps[label]:
                end += 1
            if end > start:
                backward(work, rows, work.root_steps[label], s)
                _miss(rows, residual, s, chances, table_column(work, work.n_inputs, block), float(label))
            for at in range(start, end):
                write_slope(work, rows, design_column(work, at), at)
                work.gradient[at] += dot(rows, design_column(work, at), residual)
                if is_coupled:
                    _times_root(rows, design_column(work, at), design_column(work, at), chances)
                else:
                    _times_own_root(rows, design_column(work, at), design_column(work, at), chances)
            for at in range(start, end):
                linear.products_of(work, rows, design_column(work, at), at, end)
                for other in range(at, end):
                    work.hessian[at, other] += work.dots[other]
                if is_coupled:
                    _times_root(rows, design_column(work, at), design_column(work, at), chances)
        if is_coupled:
            linear.add_products(work, rows, work.gram, size)
    for at in range(size):
        for other in range(at, size):
            work.hessian[at, other] -= work.gram[at, other]
    return 2 * weight


_descend = descent(penalised_loss, linearise)


@kernel
def tune_neural(
    works: Any, nodes: Any, starts: Any, first: int, last: int, seeds: Any, turns: int, tolerance: float
) -> None:
    work = works[0]
    for job in range(first, last):
        work.seed = seeds[job]
        load(work, work.child, nodes, starts, job)
        limit_neural(work)
        if lower(work, True):
            _descend(work, turns, tolerance)
        finish(work, work.child)
