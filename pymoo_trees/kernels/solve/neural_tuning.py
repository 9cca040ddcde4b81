"""Tuning the weights of neural trees: Gauss-Newton on cross-entropy, with weight decay."""

from typing import Any

from pymoo_trees.kernels.genomes.limits import limit_neural
from pymoo_trees.kernels.runtime import linear
from pymoo_trees.kernels.runtime.buffer import finish, load
from pymoo_trees.kernels.runtime.jit import inner, kernel
from pymoo_trees.kernels.runtime.linear import design_column, dot
from pymoo_trees.kernels.runtime.simd import pointer, rowwise
from pymoo_trees.kernels.runtime.table import root_weights, target_column
from pymoo_trees.kernels.runtime.workspace import BLOCK
from pymoo_trees.kernels.solve import likelihood, softmax
from pymoo_trees.kernels.solve.descent import descent, value_of
from pymoo_trees.kernels.tape.jacobian import set_pivots, write_derivative
from pymoo_trees.kernels.tape.steps import backward, lower

_MOST_COUPLED = 40  # weights; past it, the curvature between many classes costs more than it gains
_CAUTION = 1.4  # without that curvature, a step can be up to twice too long
_times_root = rowwise(lambda column, chance: column * chance.call("sqrt"))
_times_own_root = rowwise(lambda column, chance: column * (_CAUTION * chance * (1.0 - chance)).call("sqrt"))


@inner
def decay_of(work: Any, at: int) -> float:
    """A class node's bias, whose step is the last but one of its tree, is all but free."""
    param = work.constants.params[at]
    for label in range(work.table.n_classes if not param.is_weight else 0):
        if work.tape.root_steps[label] == param.step + 1:
            return 1e-3 * work.search.weight_decay
    return work.search.weight_decay


@inner
def penalised_loss(work: Any) -> float:
    loss, _, weight = softmax.score(work, likelihood.CROSS_ENTROPY)
    for at in range(work.constants.n_params):
        loss += 0.5 * decay_of(work, at) * value_of(work.tape, work.constants, at) ** 2 / weight
    return loss


@inner
def linearise(work: Any) -> float:
    """The curvature of a softmax is each class's own, less the product of all classes' together."""
    table, tape, constants, solver = work.table, work.tape, work.constants, work.solver
    size, weight, residual = constants.n_params, 0.0, pointer(work.classes.miss, 0)
    is_coupled = table.n_classes == 2 or size <= _MOST_COUPLED
    linear.clear(solver.hessian, size)
    linear.clear(solver.gram, size)
    set_pivots(tape, constants, False)
    for at in range(size):
        solver.hessian[at, at] = decay_of(work, at)
        solver.gradient[at] = -solver.hessian[at, at] * value_of(tape, constants, at)
    for block in range(0, table.n_rows, BLOCK):
        rows, s, end = softmax.compute_chances(work, block), root_weights(table, block), 0
        weight += dot(rows, s, s)
        for label in range(table.n_classes):
            start, chances = end, softmax.chances_of(work.classes, label)
            while end < size and constants.params[end].step <= tape.root_steps[label]:
                end += 1
            if end > start:
                backward(table, tape, rows, tape.root_steps[label], s)
                likelihood.class_misses(rows, residual, s, chances, target_column(table, 0, block), float(label))
            for at in range(start, end):
                write_derivative(work, rows, design_column(solver, at), at)
                solver.gradient[at] += dot(rows, design_column(solver, at), residual)
                if is_coupled:
                    _times_root(rows, design_column(solver, at), design_column(solver, at), chances)
                else:
                    _times_own_root(rows, design_column(solver, at), design_column(solver, at), chances)
            for at in range(start, end):
                linear.products_of(solver, rows, design_column(solver, at), at, end)
                for other in range(at, end):
                    solver.hessian[at, other] += solver.dots[other]
                if is_coupled:
                    _times_root(rows, design_column(solver, at), design_column(solver, at), chances)
        if is_coupled:
            linear.add_products(solver, rows, solver.gram, size)
    for at in range(size):
        for other in range(at, size):
            solver.hessian[at, other] -= solver.gram[at, other]
    return 2 * weight


_descend = descent(penalised_loss, linearise)


@kernel
def tune_neural(
    works: Any, nodes: Any, starts: Any, first: int, last: int, seeds: Any, turns: int, tolerance: float
) -> None:
    work = works[0]
    for job in range(first, last):
        work.rng.seed = seeds[job]
        load(work, work.child, nodes, starts, job)
        limit_neural(work)
        if lower(work, True):
            _descend(work, turns, tolerance)
        finish(work.output, work.child)
