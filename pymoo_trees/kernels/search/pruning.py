"""Removing what matters least from a lowered child, judged by the loss's curvature (optimal brain surgeon)."""

import math
from typing import Any

from pymoo_trees.kernels.genomes.outer_form import n_searched
from pymoo_trees.kernels.runtime.chance import below, log_uniform
from pymoo_trees.kernels.runtime.jit import inner
from pymoo_trees.kernels.solve import ridge
from pymoo_trees.kernels.solve.descent import factor_hessian, inverse_column, set_value, value_of
from pymoo_trees.kernels.solve.tuning import linearise_about
from pymoo_trees.kernels.tape.jacobian import find_params
from pymoo_trees.kernels.tape.sizes import estimate_sizes
from pymoo_trees.trees import nodes as op


@inner
def jitter(rng: Any) -> float:
    """So that a parent's children do not all lose the same part."""
    return log_uniform(rng, 1.0, 30.0)


@inner
def drop_term(work: Any) -> int:
    """Close the gate of a term that does little for its size, and return its tree."""
    tape = work.tape
    if not tape.n_outputs:
        return -1
    weakest, least = below(work.rng, tape.n_outputs), math.inf
    if ridge.fit(work) < math.inf:
        estimate_sizes(work, 0)
        for output in range(tape.n_outputs):
            variance, cost = inverse_column(work.solver, 1 + tape.n_outputs, 1 + output), 0.0
            for target in range(work.table.n_targets if variance else 0):
                cost += work.solver.beta[target, 1 + output] ** 2 / variance
            cost *= jitter(work.rng) / (tape.steps[tape.root_steps[tape.outputs[output]]].size + 2)
            if cost < least:
                weakest, least = output, cost
    work.child.nodes[work.child.roots[tape.outputs[weakest]]].closed = 1
    return tape.outputs[weakest]


@inner
def force(work: Any, at: int, value: float) -> None:
    """Set one constant, and move the others to make up for it, after `factor_hessian`."""
    constants = work.constants
    variance, gap = inverse_column(work.solver, constants.n_params, at), value - value_of(work.tape, constants, at)
    for other in range(constants.n_params if variance else 0):
        set_value(work, other, value_of(work.tape, constants, other) + work.solver.inverse[other] * gap / variance)
    set_value(work, at, value)


@inner
def round_constant(work: Any) -> bool:
    """Move the constant that matters least to a value that needs no node: a weight to 1 or 0, an offset to 0."""
    tape, constants = work.tape, work.constants
    find_params(work, 0, tape.n_steps)
    if not constants.n_params or not ridge.fit(work) < math.inf:
        return False
    linearise_about(work, False)
    factor_hessian(constants, work.solver, 1e-9)
    weakest, least, best_value = 0, math.inf, 0.0
    for at in range(constants.n_params):
        value, variance, goal = value_of(tape, constants, at), inverse_column(work.solver, constants.n_params, at), 0.0
        if constants.params[at].is_weight:
            goal = math.copysign(1.0, value) if abs(value) > 0.5 else 0.0
        elif tape.steps[constants.params[at].step].code == op.CONSTANT:
            goal = math.floor(2 * value + 0.5) / 2
        cost = jitter(work.rng) * (value - goal) ** 2 / variance if variance else 0.0
        is_named = tape.steps[constants.params[at].step].weight_node >= work.child.roots[n_searched(work.space)]
        if cost < least and not is_named:
            weakest, least, best_value = at, cost, goal
    if least < math.inf:
        force(work, weakest, best_value)
    return least < math.inf
