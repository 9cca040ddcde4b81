"""Where a default fit's CPU time goes, on scikit-learn's make_friedman1 with 20 columns and noise 1.

`evaluator` runs the formulas of a front in the search's interpreter, and as C from `to_c`. It needs `cc`.
`stages` gives each stage's share of a fit. `compile` times a machine's first fit against later ones.
"""

import argparse
import ctypes
import os
import subprocess
import tempfile
import time
import timeit
from collections import Counter
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
from benchmark_scale import friedman, in_fresh_process, warm_estimator
from pymoo.optimize import minimize

import pymoo_trees as pt
from pymoo_trees.kernels.runtime.buffer import load
from pymoo_trees.kernels.runtime.jit import kernel
from pymoo_trees.kernels.runtime.simd import pointer, rowwise
from pymoo_trees.kernels.runtime.workspace import BLOCK
from pymoo_trees.kernels.tape.steps import forward, lower, output_of
from pymoo_trees.operators.population import TreeEvaluator

EVALUATOR_ROWS = 32_768  # enough to hide the cost of a call, and few enough to stay in the processor's cache
FUNCTIONS = {"default functions": ["science"], "arithmetic only": ["add", "sub", "mul", "div"]}
# Only with -ffast-math does the compiler call vector versions of sin, exp and their kin.
C_FLAGS = {"plain C": ["-O3", "-march=native"], "C, -ffast-math": ["-O3", "-march=native", "-ffast-math"]}
STAGES = {
    "laying out the table": (pt.RegressionProblem, "__init__"),
    "crossover": (pt.TreeCrossover, "do"),
    "screened mutation": (pt.ScreenedMutation, "do"),
    "tuning constants": (pt.ConstantTuning, "do"),
    "dropping duplicates": (pt.TreeDuplicateElimination, "do"),
    "scoring": (TreeEvaluator, "eval"),
    "survival": (pt.FrontSurvival, "do"),
    "polishing the front": (pt.RegressionProblem, "final_models"),
}
add_term = rowwise(lambda total, term, weight, shift: total + weight * term + shift)


@kernel
def sum_terms(works, nodes, starts, first, last, weights, out):
    """The same job as the C: a formula's value in every row. The last weight is the intercept."""
    work = works[0]
    load(work, work.child, nodes, starts, first)
    lower(work, False)
    for block in range(0, work.table.n_rows, BLOCK):
        rows, total = forward(work.table, work.tape, block), pointer(out, block)
        add_term(rows, total, pointer(work.table.zeros, 0), output_of(work.tape, 0), weights[0], weights[-1])
        for term in range(1, work.tape.n_outputs):
            add_term(rows, total, total, output_of(work.tape, term), weights[term], 0.0)


def least_seconds(function, *arguments):
    return min(timeit.repeat(partial(function, *arguments), timer=time.process_time, number=10, repeat=5)) / 10


def compile_c(models, flags, folder):
    """A library whose `run_0`, `run_1` and so on each fill `out` with a model's values. `X` is stored by column."""
    for at, model in enumerate(models):
        arguments = ", ".join(f"X[{name.removeprefix('x')} * n + i]" for name in model.features)
        (folder / f"{at}.c").write_text(
            f"{model.to_c(f'formula_{at}')}\nvoid run_{at}(long n, const double *restrict X, double *restrict out) {{\n"
            f"    for (long i = 0; i < n; i++) out[i] = formula_{at}({arguments});\n}}\n"
        )
    subprocess.run(
        ["cc", *flags, "-fPIC", "-fno-semantic-interposition", "-c", *folder.glob("*.c")], cwd=folder, check=True
    )
    # Linking with -ffast-math would change this whole process's arithmetic.
    subprocess.run(["cc", "-shared", *folder.glob("*.o"), "-lm", "-o", "formulas.so"], cwd=folder, check=True)
    return ctypes.CDLL(str(folder / "formulas.so"))


def evaluator_rates(functions, scratch):
    X, y = friedman(EVALUATOR_ROWS)
    problem = pt.RegressionProblem(X, y, pt.ModularTrees(functions=functions))
    genomes = minimize(problem, pt.MMTGP(), seed=0).opt.get("X")[:, 0]
    models = {genome: model for genome in genomes if (model := problem.to_model(genome)).features}
    seconds, columns, out = Counter(), np.asfortranarray(X), np.empty(len(X))
    for genome, model in models.items():
        weights = np.append(model.coefficients, model.intercepts)
        with problem._scorer.first_rows(len(X)):
            seconds["our evaluator"] += least_seconds(problem._engine.run, sum_terms, [genome], 1, weights, out)
        np.testing.assert_allclose(out, model.predict(X[problem._scorer.table.order]), atol=1e-6)
    for name, flags in C_FLAGS.items():
        library = compile_c(models.values(), flags, Path(tempfile.mkdtemp(dir=scratch)))
        for at, model in enumerate(models.values()):
            seconds[name] += least_seconds(library[f"run_{at}"], ctypes.c_long(len(X)), columns.ctypes, out.ctypes)
            np.testing.assert_allclose(out, model.predict(X), atol=1e-6)
    nodes = sum(model.size for model in models.values())
    return {"formulas": len(models), "nodes": nodes} | {
        name: nodes * len(X) / took / 1e6 for name, took in seconds.items()
    }


def time_evaluator(scratch):
    print("Millions of node-rows a second")
    print(
        pd.DataFrame({name: evaluator_rates(functions, scratch) for name, functions in FUNCTIONS.items()})
        .round()
        .astype(int)
    )


def stage_shares(rows):
    estimator, (X, y), seconds = warm_estimator(random_state=0), friedman(rows), Counter()

    def timed(stage, function):
        def call(*arguments, **keywords):
            started = time.process_time()
            result = function(*arguments, **keywords)
            seconds[stage] += time.process_time() - started
            return result

        return call

    with ExitStack() as patches:
        for stage, (kind, method) in STAGES.items():
            patches.enter_context(mock.patch.object(kind, method, timed(stage, getattr(kind, method))))
        timed("whole", estimator.fit)(X, y)
    whole = seconds.pop("whole")
    seconds["the rest"] = whole - seconds.total()
    return {stage: f"{seconds[stage] / whole:.0%}" for stage in [*STAGES, "the rest"]} | {"CPU s": f"{whole:.2f}"}


def time_two_fits(rows):
    X, y = friedman(rows)
    fit = partial(pt.ModularTreeRegressor(random_state=0).fit, X, y)
    return timeit.repeat(fit, "gc.enable()", timer=time.process_time, number=1, repeat=2)


def time_compilation(rows, scratch):
    os.environ["NUMBA_CACHE_DIR"] = scratch  # empty for the first process, and filled for the second
    first, _ = in_fresh_process(time_two_fits, rows=rows)
    loading, warm = in_fresh_process(time_two_fits, rows=rows)
    print(f"A warm fit of {rows:,} rows: {warm:.2f} CPU s")
    print(f"A process's first, which loads the kernels: {loading:.2f} s, or {loading / warm:.1f} warm fits")
    print(f"A machine's first, which compiles them: {first:.1f} s, or {first / warm:.1f} warm fits")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("what", choices=["evaluator", "stages", "compile"])
    what = parser.parse_args().what
    with tempfile.TemporaryDirectory() as scratch:
        if what == "evaluator":
            time_evaluator(scratch)
        elif what == "stages":
            print(pd.DataFrame({f"{rows:,} rows": stage_shares(rows) for rows in (200, 2_000, 100_000)}))
        else:
            time_compilation(1_000, scratch)
