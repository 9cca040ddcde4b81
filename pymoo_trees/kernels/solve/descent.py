"""Damped Newton steps on the child's constants (Levenberg-Marquardt), for any loss that can be made quadratic."""

import math
from typing import Any

from pymoo_trees.kernels.runtime import linear
from pymoo_trees.kernels.runtime.jit import inner
from pymoo_trees.kernels.tape.jacobian import find_params


@inner
def value_of(tape: Any, constants: Any, at: int) -> float:
    step = tape.steps[constants.params[at].step]
    return step.weight if constants.params[at].is_weight else step.offset


@inner
def set_value(work: Any, at: int, value: float) -> None:
    """In the step and in the genome."""
    step = work.tape.steps[work.constants.params[at].step]
    if work.constants.params[at].is_weight:
        step.weight, work.child.nodes[step.weight_node].weight = value, value * step.unit
    else:
        step.offset, work.child.nodes[step.offset_node].offset = value, value * step.unit
    step.is_stale = work.tape.has_stale = 1


@inner
def factor_hessian(constants: Any, solver: Any, damping: float) -> None:
    size = constants.n_params
    linear.copy(solver.factor, solver.hessian, size)
    for at in range(size):
        solver.floors[at] = 1e-13 * solver.hessian[at, at]
        solver.factor[at, at] *= 1 + damping
    linear.eliminate(solver.factor, size, size, size, solver.floors)


@inner
def inverse_column(solver: Any, size: int, at: int) -> float:
    """`solver.inverse` becomes a column of the inverse of the factored matrix. Returns its diagonal entry."""
    for j in range(size):
        solver.inverse[j] = j == at
    linear.solve_lower(solver.factor, size, solver.inverse)
    linear.solve_upper(solver.factor, size, solver.inverse)
    return solver.inverse[at]


@inner
def _propose(work: Any, damping: float) -> float:
    """`solver.change` becomes the damped step. Returns the fall in the loss that it promises."""
    constants, solver = work.constants, work.solver
    factor_hessian(constants, solver, damping)
    for at in range(constants.n_params):
        solver.change[at] = solver.gradient[at]
    linear.solve_lower(solver.factor, constants.n_params, solver.change)
    promise = 0.0
    for at in range(constants.n_params):
        promise += solver.change[at] * solver.change[at]
    linear.solve_upper(solver.factor, constants.n_params, solver.change)
    return promise


@inner
def _take_step(work: Any) -> None:
    for at in range(work.constants.n_params):
        param = work.constants.params[at]
        param.saved = value_of(work.tape, work.constants, at)
        set_value(work, at, param.saved + work.solver.change[at])
        if param.pivot:  # the offset comes just before its weight
            set_value(work, at - 1, value_of(work.tape, work.constants, at - 1) - work.solver.change[at] * param.pivot)


def descent(loss_of: Any, linearise: Any) -> Any:
    """`linearise(work)` fills `hessian` and the downhill `gradient`, and returns what divides them into a mean."""

    @inner
    def descend(work: Any, turns: int, tolerance: float) -> None:
        find_params(work, 0, work.tape.n_steps)
        loss, damping = loss_of(work) if work.constants.n_params and turns else math.inf, 1e-3
        for _ in range(turns if loss < math.inf else 0):
            weight, trial = linearise(work), math.inf
            for _ in range(3 + turns // 8):
                if not _propose(work, damping) > tolerance * loss * weight:
                    return
                _take_step(work)
                trial = loss_of(work)
                if trial < loss + 1e-15:  # an exact fit goes on below what the loss can resolve
                    break
                for at in range(work.constants.n_params):
                    set_value(work, at, work.constants.params[at].saved)
                damping = max(damping, 1e-4) * 20
            else:
                return
            if loss - trial < tolerance * loss and loss > 1e-12:
                return
            loss, damping = trial, damping / 10

    return descend
