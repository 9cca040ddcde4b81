"""Damped Newton steps on the child's constants (Levenberg-Marquardt), for any loss that can be made quadratic."""

import math
from typing import Any

from pymoo_trees.kernels.runtime.jit import inner
from pymoo_trees.kernels.solve import linear
from pymoo_trees.kernels.tape.slopes import find_params


@inner
def value_of(work: Any, at: int) -> float:
    step = work.steps[work.params[at].step]
    return step.weight if work.params[at].is_weight else step.offset


@inner
def set_value(work: Any, at: int, value: float) -> None:
    """In the step and in the genome."""
    step = work.steps[work.params[at].step]
    if work.params[at].is_weight:
        step.weight, work.child.nodes[step.weight_node].weight = value, value * step.unit
    else:
        step.offset, work.child.nodes[step.offset_node].offset = value, value * step.unit
    work.block_in_slots = -1


@inner
def factor_hessian(work: Any, damping: float) -> None:
    size = work.n_params
    linear.copy(work.factor, work.hessian, size)
    for at in range(size):
        work.floors[at] = 1e-13 * work.hessian[at, at]
        work.factor[at, at] *= 1 + damping
    linear.eliminate(work.factor, size, size, size, work.floors)


@inner
def inverse_column(work: Any, size: int, at: int) -> float:
    """`work.change` becomes a column of the inverse of the factored matrix. Returns its diagonal entry."""
    for j in range(size):
        work.change[j] = j == at
    linear.solve_lower(work.factor, size, work.change)
    linear.solve_upper(work.factor, size, work.change)
    return work.change[at]


@inner
def _propose(work: Any, damping: float) -> float:
    """`work.change` becomes the damped step. Returns the fall in the loss that it promises."""
    factor_hessian(work, damping)
    for at in range(work.n_params):
        work.change[at] = work.gradient[at]
    linear.solve_lower(work.factor, work.n_params, work.change)
    promise = 0.0
    for at in range(work.n_params):
        promise += work.change[at] * work.change[at]
    linear.solve_upper(work.factor, work.n_params, work.change)
    return promise


@inner
def _take_step(work: Any) -> None:
    for at in range(work.n_params):
        param = work.params[at]
        param.saved = value_of(work, at)
        set_value(work, at, param.saved + work.change[at])
        if param.pivot:  # the offset comes just before its weight
            set_value(work, at - 1, value_of(work, at - 1) - work.change[at] * param.pivot)


def descent(loss_of: Any, linearise: Any) -> Any:
    """`linearise(work)` fills `hessian` and the downhill `gradient`, and returns what divides them into a mean."""

    @inner
    def descend(work: Any, turns: int, tolerance: float) -> None:
        find_params(work, 0, work.n_steps)
        loss, damping = loss_of(work) if work.n_params and turns else math.inf, 1e-3
        for _ in range(turns if loss < math.inf else 0):
            weight, trial = linearise(work), math.inf
            for _ in range(3 + turns // 8):
                if not _propose(work, damping) > tolerance * loss * weight:
                    return
                _take_step(work)
                trial = loss_of(work)
                if trial < loss + 1e-15:  # an exact fit goes on below what the loss can resolve
                    break
                for at in range(work.n_params):
                    set_value(work, at, work.params[at].saved)
                damping = max(damping, 1e-4) * 20
            else:
                return
            if loss - trial < tolerance * loss and loss > 1e-12:
                return
            loss, damping = trial, damping / 10

    return descend
