"""Scoring genomes on the table."""

import math
from typing import Any

from pymoo_trees.kernels.genomes.limits import limit_modular
from pymoo_trees.kernels.runtime import linear
from pymoo_trees.kernels.runtime.buffer import load
from pymoo_trees.kernels.runtime.jit import inner, kernel
from pymoo_trees.kernels.runtime.simd import address, pointer
from pymoo_trees.kernels.runtime.workspace import BLOCK, ERROR, EXTRAPOLATION, FAILED, TRAIN_ERROR
from pymoo_trees.kernels.solve import ridge, softmax
from pymoo_trees.kernels.tape.instructions import describe, execute, instruct, link, rescaled
from pymoo_trees.kernels.tape.jacobian import find_params, list_derivatives, set_pivots
from pymoo_trees.kernels.tape.sizes import count_parts, measure
from pymoo_trees.kernels.tape.steps import forward, lower, output_of
from pymoo_trees.trees.nodes import ADD


@inner
def _report(solver: Any, error: float, train_error: float, case_row: int, measures: Any, cases: Any) -> bool:
    """Write one genome's errors. False if it failed."""
    is_sound = error < FAILED
    measures[ERROR], measures[TRAIN_ERROR] = (error, train_error) if is_sound else (math.inf, math.inf)
    for row in range(len(cases)):
        cases[row] = min(solver.cases[case_row, row], FAILED) if is_sound else FAILED
    return is_sound


@inner
def score_modular(work: Any, is_lowered: bool, results: Any) -> None:
    """The last three results are by tree. All but `cases` must start as zeros."""
    measures, cases, importances, signatures, coefficients = results
    space, table, tape, constants, solver = work.space, work.table, work.tape, work.constants, work.solver
    error, train_error, case_row = math.inf, math.inf, 0
    constants.n_derivatives = work.rng.seed = 0
    is_misshapen = space.n_unknowns > 0 and limit_modular(work)
    is_lowered = (is_lowered and not space.n_unknowns) or (space.fitted > 0 and lower(work, True))
    if is_lowered and not work.loss.is_reweighted:
        find_params(work, 0, tape.n_steps)
        list_derivatives(tape, constants)
        forward(table, tape, 0)
        set_pivots(tape, constants, True)
    if not is_misshapen and (is_lowered or lower(work, False)):
        error, train_error, case_row = ridge.cross_validate(work)
        measure(work, measures)
    if not _report(solver, error, train_error, case_row, measures, cases):
        return
    if space.fitted:
        measures[EXTRAPOLATION] = ridge.extrapolation_penalty(work)
        count_parts(work, measures)
    rows, total = table.n_rows if table.n_rows <= BLOCK else forward(table, tape, 0), 0.0
    for target in range(table.n_targets):
        coefficients[space.n_trees, target] = solver.beta[target, 0]
    for output in range(tape.n_outputs):
        tree, spread, importance = tape.outputs[output], math.sqrt(solver.variances[output]), 0.0
        if spread:  # all constants share the signature 0
            signatures[tree] = linear.dot(rows, output_of(tape, output), pointer(table.probe, 0))
        for target in range(table.n_targets):
            beta = coefficients[tree, target] = solver.beta[target, 1 + output]
            coefficients[space.n_trees, target] -= beta * solver.shifts[output]
            importance += abs(beta) * spread
        importances[tree], total = importance, total + importance
    for tree in range(space.n_trees):
        importances[tree] = importances[tree] / total if total else 1 / space.n_trees


@kernel
def score_neural(works: Any, nodes: Any, starts: Any, first: int, last: int, *results: Any) -> None:
    work = works[0]
    measures, cases = results
    for job in range(first, last):
        load(work, work.child, nodes, starts, job)
        error = train_error = math.inf
        if lower(work, False) and work.tape.n_outputs == work.table.n_classes:
            error, train_error, _ = softmax.score(work, work.loss.kind)
            measure(work, measures[job])
        _report(work.solver, error, train_error, 0, measures[job], cases[job])


@inner
def _instruct_sum(work: Any, weights: Any, out: int) -> None:
    """The first instruction takes two terms and the intercept, and each later one a further term."""
    tape, count = work.tape, 0
    blank = tape.instructions[tape.n_instructions].out
    describe(blank, address(pointer(work.table.zeros, 0)), 0, 1.0, 0.0)
    last = instruct(tape, ADD, blank, blank, blank)
    describe(last.out, out, 1, 1.0, weights[work.space.n_trees])
    for output in range(tape.n_outputs):
        tree = tape.outputs[output]
        if weights[tree]:
            if count > 1:
                last = instruct(tape, ADD, last.out, last.out, last.out)
                last.out.shift = last.a.shift = 0.0
            rescaled(last.b if count else last.a, tape.steps[tape.root_steps[tree]].value, weights[tree], 0.0)
            count += 1


@kernel
def write_sums(works: Any, nodes: Any, starts: Any, first: int, last: int, weights: Any, out: Any) -> None:
    """``out[genome, sum]`` becomes a weighted sum of the open trees on every row. The last weight is the intercept."""
    work = works[0]
    table, tape = work.table, work.tape
    for job in range(first, last):
        load(work, work.child, nodes, starts, job)
        if not lower(work, False):
            tape.n_steps = tape.n_outputs = 0
        for at in range(tape.n_steps):
            tape.steps[at].is_kept = 0
            link(table, tape, 0, tape.steps[at])
        for at in range(out.shape[1]):
            _instruct_sum(work, weights[job, :, at], address(pointer(out[job, at], 0)))
        execute(tape, table.n_rows)
