"""The kernels that score genomes on the table."""

import math
from typing import Any

from pymoo_trees.kernels.genomes.limits import limit_modular
from pymoo_trees.kernels.runtime import linear
from pymoo_trees.kernels.runtime.buffer import load
from pymoo_trees.kernels.runtime.jit import inner, kernel
from pymoo_trees.kernels.runtime.simd import pointer
from pymoo_trees.kernels.runtime.workspace import BLOCK, ERROR, EXTRAPOLATION, FAILED, TRAIN_ERROR
from pymoo_trees.kernels.solve import ridge, softmax
from pymoo_trees.kernels.tape.sizes import measure
from pymoo_trees.kernels.tape.slopes import find_params, list_slopes, set_pivots
from pymoo_trees.kernels.tape.steps import forward, lower, output_of


@inner
def _report(solver: Any, error: float, train_error: float, case_row: int, measures: Any, cases: Any) -> bool:
    """Write one genome's errors. False if it failed."""
    is_sound = error < FAILED
    measures[ERROR], measures[TRAIN_ERROR] = (error, train_error) if is_sound else (math.inf, math.inf)
    for row in range(len(cases)):
        cases[row] = min(solver.cases[case_row, row], FAILED) if is_sound else FAILED
    return is_sound


@kernel
def score_modular(works: Any, nodes: Any, starts: Any, first: int, last: int, *results: Any) -> None:
    """`results` has a row for each genome: measures, case errors, and by tree its importance, signature and weights."""
    work = works[0]
    space, table, tape, constants, solver = work.space, work.table, work.tape, work.constants, work.solver
    measures, cases, importances, signatures, coefficients = results
    for job in range(first, last):
        load(work, work.child, nodes, starts, job)
        error, train_error, case_row = math.inf, math.inf, 0
        constants.n_slopes = work.rng.seed = 0
        if space.fitted and not work.loss.is_reweighted and lower(work, True):
            find_params(work, 0, tape.n_steps)
            list_slopes(tape, constants)
            forward(table, tape, 0)
            set_pivots(tape, constants, True)
        is_misshapen = space.n_unknowns > 0 and limit_modular(work)
        if not is_misshapen and (constants.n_slopes or lower(work, False)):
            error, train_error, case_row = ridge.cross_validate(work)
            measure(work, measures[job])
        if not _report(solver, error, train_error, case_row, measures[job], cases[job]):
            continue
        measures[job, EXTRAPOLATION] = ridge.extrapolation_penalty(work) if space.fitted else 0.0
        rows, total = table.n_rows if table.n_rows <= BLOCK else forward(table, tape, 0), 0.0
        for target in range(table.n_targets):
            coefficients[job, space.n_trees, target] = solver.beta[target, 0]
        for output in range(tape.n_outputs):
            tree, spread = tape.outputs[output], math.sqrt(solver.variances[output])
            if spread:  # all constants share the signature 0
                signatures[job, tree] = linear.dot(rows, output_of(tape, output), pointer(table.probe, 0))
            for target in range(table.n_targets):
                beta = coefficients[job, tree, target] = solver.beta[target, 1 + output]
                coefficients[job, space.n_trees, target] -= beta * solver.shifts[output]
                importances[job, tree] += abs(beta) * spread
            total += importances[job, tree]
        for tree in range(space.n_trees):
            importances[job, tree] = importances[job, tree] / total if total else 1 / space.n_trees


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


@kernel
def write_outputs(works: Any, nodes: Any, starts: Any, first: int, last: int, out: Any) -> None:
    """Fill a row of `out` with the values of each open tree of one genome."""
    work = works[0]
    load(work, work.child, nodes, starts, first)
    if lower(work, False):
        for block in range(0, work.table.n_rows, BLOCK):
            rows = forward(work.table, work.tape, block)
            for output in range(work.tape.n_outputs):
                values = output_of(work.tape, output)
                for row in range(rows):
                    out[output, block + row] = values[row]
