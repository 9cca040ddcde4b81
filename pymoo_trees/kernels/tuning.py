"""Tuning the constants of modular trees. The linear model is projected out, and solved afresh after each step."""

import math
from typing import Any

from pymoo_trees.kernels import linear, ridge
from pymoo_trees.kernels.descent import descent, set_pivots, write_slope
from pymoo_trees.kernels.draft import finish, load
from pymoo_trees.kernels.jit import inner, kernel
from pymoo_trees.kernels.limits import limit_modular
from pymoo_trees.kernels.linear import design_column
from pymoo_trees.kernels.tape import backward, forward, lower
from pymoo_trees.kernels.tidy import tidy
from pymoo_trees.kernels.workspace import BLOCK, MAX_SLOPES
from pymoo_trees.trees import nodes as op

SOFTNESS = 0.02  # residuals below it, in standard deviations, count as equal for the quantile loss


@inner
def _list_slopes(work: Any) -> None:
    """A slope is one output's derivative by one constant that it reaches."""
    work.n_slopes = 0
    for at in range(work.n_steps):
        work.twins[at] = -1
    for output in range(work.n_outputs):
        root = work.root_steps[work.outputs[output]]
        work.twins[root] = output
        for at in range(root, -1, -1):
            step = work.steps[at]
            if work.twins[at] == output and step.wanted:
                if step.code > op.INPUT:
                    work.twins[step.a] = work.twins[step.b] = output
                for param in (step.offset_param, step.weight_param):
                    if param >= 0 and work.n_slopes < MAX_SLOPES:
                        work.slope_params[work.n_slopes], work.slope_outputs[work.n_slopes] = param, output
                        work.n_slopes += 1


@inner
def linearise_about(work: Any, pivoted: bool) -> float:
    """The Gauss-Newton system for the constants, after `ridge.fit`."""
    _list_slopes(work)
    k, n_slopes = 1 + work.n_outputs, work.n_slopes
    size = k + n_slopes + work.n_targets
    linear.clear(work.gram, size)
    forward(work, 0)
    set_pivots(work, pivoted)
    for block in range(0, work.n_rows, BLOCK):
        rows = ridge.lay_out(work, block, n_slopes, SOFTNESS * ridge.is_robust(work))
        for slope in range(n_slopes):
            if not slope or work.slope_outputs[slope] != work.slope_outputs[slope - 1]:
                backward(work, rows, work.root_steps[work.outputs[work.slope_outputs[slope]]], design_column(work, 0))
            write_slope(work, rows, design_column(work, k + slope), work.slope_params[slope])
        linear.add_products(work, rows, work.gram, size)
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


@kernel
def tune_modular(works: Any, nodes: Any, starts: Any, first: int, last: int, seeds: Any, turns: int, tolerance: float) -> None:
    work = works[0]
    for job in range(first, last):
        work.seed = seeds[job]
        load(work, work.child, nodes, starts, job)
        limit_modular(work)
        tidy(work)
        if lower(work, True):
            _descend(work, turns, tolerance)
        finish(work, work.child)
