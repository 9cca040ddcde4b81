"""Tuning the constants of modular trees. The linear model is projected out, and solved afresh after each step."""

import math
from typing import Any

from pymoo_trees.kernels.genomes.limits import limit_modular
from pymoo_trees.kernels.genomes.tidy import blank_tree, tidy
from pymoo_trees.kernels.runtime import linear
from pymoo_trees.kernels.runtime.jit import inner
from pymoo_trees.kernels.solve import ridge
from pymoo_trees.kernels.solve.descent import descent
from pymoo_trees.kernels.solve.thresholds import threshold_scan
from pymoo_trees.kernels.tape.jacobian import list_derivatives, set_pivots
from pymoo_trees.kernels.tape.steps import bound, forward, lower


@inner
def linearise_about(work: Any, pivoted: bool) -> float:
    """The Gauss-Newton system for the constants, after `ridge.fit`."""
    table, tape, constants, solver = work.table, work.tape, work.constants, work.solver
    list_derivatives(tape, constants)
    k, n_derivatives = 1 + tape.n_outputs, constants.n_derivatives
    size = k + n_derivatives + table.n_targets
    forward(table, tape, 0)
    set_pivots(tape, constants, pivoted)
    ridge.gather(work, n_derivatives, ridge.SOFTNESS * work.loss.is_reweighted)
    ridge.factorise(work, solver.factor, k, k + n_derivatives, size, 0.0)
    linear.clear(solver.hessian, constants.n_params)
    for at in range(constants.n_params):
        solver.gradient[at] = 0.0
    for i in range(n_derivatives):
        if not solver.factor[k + i, k + i] > 1e-12 * solver.gram[k + i, k + i]:
            continue  # the linear model can do whatever this constant does
        first = constants.derivative_params[i]
        for target in range(table.n_targets):
            beta = solver.beta[target, 1 + constants.derivative_outputs[i]]
            solver.gradient[first] += beta * solver.factor[k + i, k + n_derivatives + target]
            for j in range(i, n_derivatives):
                second = constants.derivative_params[j]
                product = beta * solver.beta[target, 1 + constants.derivative_outputs[j]] * solver.factor[k + i, k + j]
                solver.hessian[min(first, second), max(first, second)] += product * (1 + (i != j and first == second))
    return solver.total_weight if work.loss.is_smooth else solver.gram[0, 0] * table.n_targets


@inner
def _linearise(work: Any) -> float:
    return linearise_about(work, True)


@inner
def _loss(work: Any) -> float:
    loss = ridge.fit(work)
    return loss if loss < math.inf and ridge.is_tame(work) else math.inf


_descend = descent(_loss, _linearise)
_scan_thresholds = threshold_scan(_loss)


@inner
def _blank_undefined_tree(work: Any) -> bool:
    """With no gates every tree counts, and of twenty random ones some are all but sure to have a pole."""
    for tree in range(work.space.n_trees if lower(work, True) else 0):
        first = work.tape.root_steps[tree - 1] + 1 if tree else 0
        if work.tape.live[tree] and not bound(work.tape, work.table.near, first, work.tape.root_steps[tree] + 1):
            blank_tree(work, tree)
            return True
    return False


@inner
def tune_modular(work: Any, turns: int, tolerance: float) -> bool:
    """True if it leaves the child lowered, with its values kept."""
    limit_modular(work)
    for _ in range(0 if work.space.gates else work.space.n_trees):
        if not _blank_undefined_tree(work):
            break
    tidy(work)
    is_lowered = lower(work, True)
    if is_lowered and turns and _scan_thresholds(work):
        tidy(work)
        is_lowered = lower(work, True)
    if is_lowered:
        _descend(work, turns, tolerance)
    return is_lowered
