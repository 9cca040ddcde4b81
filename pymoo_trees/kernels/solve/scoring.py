"""The kernels that score genomes on the table."""

import math
from typing import Any

from pymoo_trees.kernels.genomes.buffer import load
from pymoo_trees.kernels.runtime.jit import inner, kernel
from pymoo_trees.kernels.runtime.simd import pointer
from pymoo_trees.kernels.runtime.workspace import BLOCK, ERROR, FAILED, TRAIN_ERROR, WILDNESS
from pymoo_trees.kernels.solve import linear, ridge, softmax
from pymoo_trees.kernels.tape.sizes import measure
from pymoo_trees.kernels.tape.slopes import find_params, list_slopes, set_pivots
from pymoo_trees.kernels.tape.steps import forward, lower, output_of


@inner
def _report(work: Any, error: float, train_error: float, case_row: int, measures: Any, cases: Any) -> bool:
    """Write one genome's errors. False if it failed."""
    is_sound = error < FAILED
    measures[ERROR], measures[TRAIN_ERROR] = (error, train_error) if is_sound else (math.inf, math.inf)
    for row in range(len(cases)):
        cases[row] = min(work.cases[case_row, row], FAILED) if is_sound else FAILED
    return is_sound


@kernel
def score_modular(works: Any, nodes: Any, starts: Any, first: int, last: int, *results: Any) -> None:
    """`results` has a row for each genome: measures, case errors, and by tree its importance, signature and weights."""
    work = works[0]
    measures, cases, importances, signatures, coefficients = results
    for job in range(first, last):
        load(work, work.child, nodes, starts, job)
        error, train_error, case_row = math.inf, math.inf, 0
        work.n_slopes = work.seed = 0
        if work.fitted and not ridge.is_robust(work) and lower(work, True):
            find_params(work, 0, work.n_steps)
            list_slopes(work)
            forward(work, 0)
            set_pivots(work, True)
        if work.n_slopes or lower(work, False):
            error, train_error, case_row = ridge.cross_validate(work)
            measure(work, measures[job])
        if not _report(work, error, train_error, case_row, measures[job], cases[job]):
            continue
        measures[job, WILDNESS] = ridge.wildness(work) if work.fitted else 0.0
        rows, total = work.n_rows if work.n_rows <= BLOCK else forward(work, 0), 0.0
        for target in range(work.n_targets):
            coefficients[job, work.n_trees, target] = work.beta[target, 0]
        for output in range(work.n_outputs):
            tree, spread = work.outputs[output], math.sqrt(work.variances[output])
            if spread:  # all constants share the signature 0
                signatures[job, tree] = linear.dot(rows, output_of(work, output), pointer(work.probe, 0))
            for target in range(work.n_targets):
                beta = coefficients[job, tree, target] = work.beta[target, 1 + output]
                coefficients[job, work.n_trees, target] -= beta * work.shifts[output]
                importances[job, tree] += abs(beta) * spread
            total += importances[job, tree]
        for tree in range(work.n_trees):
            importances[job, tree] = importances[job, tree] / total if total else 1 / work.n_trees


@kernel
def score_neural(works: Any, nodes: Any, starts: Any, first: int, last: int, *results: Any) -> None:
    work = works[0]
    measures, cases = results
    for job in range(first, last):
        load(work, work.child, nodes, starts, job)
        error = train_error = math.inf
        if lower(work, False) and work.n_outputs == work.n_classes:
            error, train_error, _ = softmax.score(work, work.loss)
            measure(work, measures[job])
        _report(work, error, train_error, 0, measures[job], cases[job])


@kernel
def write_outputs(works: Any, nodes: Any, starts: Any, first: int, last: int, out: Any) -> None:
    """Fill a row of `out` with the values of each open tree of one genome."""
    work = works[0]
    load(work, work.child, nodes, starts, first)
    if lower(work, False):
        for block in range(0, work.n_rows, BLOCK):
            rows = forward(work, block)
            for output in range(work.n_outputs):
                values = output_of(work, output)
                for row in range(rows):
                    out[output, block + row] = values[row]
