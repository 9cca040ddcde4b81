"""Tuning the constants of modular trees. The linear model is projected out, and solved afresh after each step."""

import math
from typing import Any

from pymoo_trees.kernels.genomes.buffer import finish, load
from pymoo_trees.kernels.genomes.limits import limit_modular
from pymoo_trees.kernels.genomes.tidy import blank_tree, tidy
from pymoo_trees.kernels.runtime.jit import inner, kernel
from pymoo_trees.kernels.solve import linear, ridge
from pymoo_trees.kernels.solve.descent import descent
from pymoo_trees.kernels.tape.slopes import list_slopes, set_pivots
from pymoo_trees.kernels.tape.steps import bound, forward, lower

_SOFTNESS = 0.02  # residuals below it, in standard deviations, count as equal for the quantile loss


@inner
def linearise_about(work: Any, pivoted: bool) -> float:
    """The Gauss-Newton system for the constants, after `ridge.fit`."""
    list_slopes(work)
    k, n_slopes = 1 + work.n_outputs, work.n_slopes
    size = k + n_slopes + work.n_targets
    forward(work, 0)
    set_pivots(work, pivoted)
    ridge.gather(work, n_slopes, _SOFTNESS * ridge.is_robust(work))
    ridge.factorise(work, work.factor, k, k + n_slopes, size, 0.0)
    linear.clear(work.hessian, work.n_params)
    for at in range(work.n_params):
        work.gradient[at] = 0.0
    for i in range(n_slopes):
        if not work.factor[k + i, k + i] > 1e-12 * work.gram[k + i, k + i]:
            continue  # the linear model can do whatever this constant does
        first = work.slope_params[i]
        for target in range(work.n_targets):
            beta = work.beta[target, 1 + work.slope_outputs[i]]
            work.gradient[first] += beta * work.factor[k + i, k + n_slopes + target]
            for j in range(i, n_slopes):
                second = work.slope_params[j]
                product = beta * work.beta[target, 1 + work.slope_outputs[j]] * work.factor[k + i, k + j]
                work.hessian[min(first, second), max(first, second)] += product * (1 + (i != j and first == second))
    return work.gram[0, 0] * work.n_targets


@inner
def _linearise(work: Any) -> float:
    return linearise_about(work, True)


@inner
def _loss(work: Any) -> float:
    loss = ridge.fit(work)
    return loss if loss < math.inf and ridge.is_tame(work) else math.inf


_descend = descent(_loss, _linearise)


@inner
def _blank_undefined_tree(work: Any) -> bool:
    """With no gates every tree counts, and of twenty random ones some are all but sure to have a pole."""
    for tree in range(work.n_trees if lower(work, True) else 0):
        first = work.root_steps[tree - 1] + 1 if tree else 0
        if work.live[tree] and not bound(work, work.near, first, work.root_steps[tree] + 1):
            blank_tree(work, tree)
            return True
    return False


@kernel
def tune_modular(
    works: Any, nodes: Any, starts: Any, first: int, last: int, seeds: Any, turns: int, tolerance: float
) -> None:
    work = works[0]
    for job in range(first, last):
        work.seed = seeds[job]
        load(work, work.child, nodes, starts, job)
        limit_modular(work)
        for _ in range(0 if work.gates else work.n_trees):
            if not _blank_undefined_tree(work):
                break
        tidy(work)
        if lower(work, True):
            _descend(work, turns, tolerance)
        finish(work, work.child)
