"""How much of the child's residuals a new column would explain. The best edit so far is kept in `best`."""

import math
from typing import Any

from pymoo_trees.kernels.runtime import linear
from pymoo_trees.kernels.runtime.jit import inner
from pymoo_trees.kernels.runtime.linear import design_column
from pymoo_trees.kernels.runtime.simd import pointer
from pymoo_trees.kernels.runtime.workspace import SIDE
from pymoo_trees.kernels.solve import ridge
from pymoo_trees.kernels.tape.instructions import values_of
from pymoo_trees.kernels.tape.jacobian import find_params, list_derivatives, set_pivots
from pymoo_trees.kernels.tape.sizes import estimate_sizes
from pymoo_trees.kernels.tape.steps import bound, forward


@inner
def _project_out_slopes(work: Any) -> int:
    """A template has no linear model, so an edit is worth what it adds to the constants. Returns the columns used."""
    tape, constants, solver = work.tape, work.constants, work.solver
    find_params(work, 0, tape.n_steps)
    list_derivatives(tape, constants)
    forward(work.table, tape, 0)
    set_pivots(tape, constants, True)
    k = 1 + tape.n_outputs + constants.n_derivatives
    ridge.gather(work, constants.n_derivatives, ridge.SOFTNESS)
    ridge.factorise(work, solver.factor, k, k + 1, k + 1, 0.0)
    y, change = design_column(solver, k), pointer(solver.change, 0)
    linear.solution(solver.factor, k, k, change)
    linear.subtract_columns(work.table.n_rows, y, y, design_column(solver, 0), solver.stride, change, 1, k)
    return k


@inner
def prepare(work: Any) -> bool:
    """Fit the outputs, factor them, and put the residuals in place of the targets in the design."""
    table, tape, solver = work.table, work.tape, work.solver
    if not bound(tape, table.near, 0, tape.n_steps) or not ridge.fit(work) < math.inf:
        return False
    k, rows = 1 + tape.n_outputs, table.n_rows
    work.screening.n_columns = _project_out_slopes(work) if ridge.is_fixed(work) else k
    for target in range(0 if ridge.is_fixed(work) else table.n_targets):
        y, beta = design_column(solver, k + target), pointer(solver.beta, target * SIDE)
        linear.subtract_columns(rows, y, y, design_column(solver, 0), solver.stride, beta, 1, k)
    estimate_sizes(work, 0)
    work.screening.best_score, work.screening.best_position = -math.inf, -1
    return True


@inner
def _novelty(work: Any, carrier: Any, values: Any, shift: float) -> float:
    """The sum of squares that a column adds to the outputs. Its products with the residuals are left in `dots`."""
    table, solver = work.table, work.solver
    k = work.screening.n_columns
    novelty = whole = linear.shifted_products(solver, table.n_rows, carrier, values, shift, k + table.n_targets)
    linear.solve_lower(solver.factor, k, solver.dots)
    for j in range(k):
        novelty -= solver.dots[j] * solver.dots[j]
    return novelty if novelty > 1e-9 * whole else math.inf


@inner
def gain_as_term(work: Any, step: int) -> float:
    values, gain = values_of(work.tape, step), 0.0
    novelty = _novelty(work, design_column(work.solver, 0), values, 0.0 if work.loss.unshifted else values[0])
    for target in range(work.table.n_targets):
        gain += work.solver.dots[work.screening.n_columns + target] ** 2 / novelty
    return gain


@inner
def gain_within(work: Any, output: int, carrier: Any, values: Any, shift: float) -> tuple[float, float]:
    """The first-order gain from adding a multiple of ``carrier * (values - shift)`` to an output, and the multiple."""
    novelty, pull, weight = _novelty(work, carrier, values, shift), 0.0, 1e-300
    for target in range(work.table.n_targets):
        pull += work.solver.beta[target, 1 + output] * work.solver.dots[work.screening.n_columns + target]
        weight += work.solver.beta[target, 1 + output] ** 2
    return pull * pull / (novelty * weight), pull / (novelty * weight)


@inner
def is_best(work: Any, score: float, position: int) -> bool:
    if not score > work.screening.best_score:
        return False
    work.screening.best_score, work.screening.best_position, work.best.length = score, position, 0
    return True
