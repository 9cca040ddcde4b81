"""How much of the child's residuals a new column would explain. The best edit so far is kept in `work.best`."""

import math
from typing import Any

from pymoo_trees.kernels.runtime.jit import inner
from pymoo_trees.kernels.runtime.simd import pointer
from pymoo_trees.kernels.runtime.workspace import SIDE
from pymoo_trees.kernels.solve import linear, ridge
from pymoo_trees.kernels.solve.linear import design_column
from pymoo_trees.kernels.tape.sizes import estimate_sizes
from pymoo_trees.kernels.tape.steps import bound, values_of


@inner
def prepare(work: Any) -> bool:
    """Fit the outputs, factor them, and put the residuals in place of the targets in the design."""
    if not bound(work, work.near, 0, work.n_steps) or not ridge.fit(work) < math.inf:
        return False
    k, rows = 1 + work.n_outputs, work.n_rows
    for target in range(work.n_targets):
        y, beta = design_column(work, k + target), pointer(work.beta, target * SIDE)
        linear.subtract_columns(rows, y, y, design_column(work, 0), work.stride, beta, 1, k)
    estimate_sizes(work, 0)
    work.best_score, work.best_position = -math.inf, -1
    return True


@inner
def _novelty(work: Any, carrier: Any, values: Any, shift: float) -> float:
    """The sum of squares that a column adds to the outputs. Its products with the residuals are left in `dots`."""
    k, column = 1 + work.n_outputs, pointer(work.spare, 0)
    linear.shifted(work.n_rows, column, carrier, values, shift)
    linear.products_of(work, work.n_rows, column, 0, k + work.n_targets)
    linear.solve_lower(work.factor, k, work.dots)
    novelty = whole = linear.dot(work.n_rows, column, column)
    for j in range(k):
        novelty -= work.dots[j] * work.dots[j]
    return novelty if novelty > 1e-9 * whole else math.inf


@inner
def gain_as_term(work: Any, step: int) -> float:
    values, gain = values_of(work, step), 0.0
    novelty = _novelty(work, design_column(work, 0), values, values[0])
    for target in range(work.n_targets):
        gain += work.dots[1 + work.n_outputs + target] ** 2 / novelty
    return gain


@inner
def gain_within(work: Any, output: int, carrier: Any, values: Any, shift: float) -> tuple[float, float]:
    """The first-order gain from adding a multiple of ``carrier * (values - shift)`` to an output, and the multiple."""
    novelty, pull, weight = _novelty(work, carrier, values, shift), 0.0, 1e-300
    for target in range(work.n_targets):
        pull += work.beta[target, 1 + output] * work.dots[1 + work.n_outputs + target]
        weight += work.beta[target, 1 + output] ** 2
    return pull * pull / (novelty * weight), pull / (novelty * weight)


@inner
def is_best(work: Any, score: float, position: int) -> bool:
    if not score > work.best_score:
        return False
    work.best_score, work.best_position, work.best.length = score, position, 0
    return True
