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
from benchmark_scale import friedman, in_fresh_process, processor, spread, warm_estimator
from pymoo.optimize import minimize

import pymoo_trees as pt
from pymoo_trees.choice.proposals import Proposals
from pymoo_trees.kernels.runtime.workspace import aligned_zeros
from pymoo_trees.kernels.solve.scoring import write_sums
from pymoo_trees.operators.population import TreeEvaluator

EVALUATOR_ROWS = 32_768  # enough to hide the cost of a call, and few enough to stay in the processor's cache
FUNCTIONS = {"default functions": ["science"], "arithmetic only": ["add", "sub", "mul", "div"]}
# Only with -ffast-math does the compiler call vector versions of sin, exp and their kin.
C_FLAGS = {"plain C": ["-O3", "-march=native"], "C, -ffast-math": ["-O3", "-march=native", "-ffast-math"]}
STAGES = {
    "laying out the table": (pt.RegressionProblem, "__init__"),
    "proposers": (Proposals, "formulas"),
    "breeding": (pt.EitherMating, "do"),
    "passing on scores": (TreeEvaluator, "eval"),
    "survival": (pt.FrontSurvival, "do"),
    "finishing the front": (pt.RegressionProblem, "final_models"),
}


def least_seconds(function, *arguments):
    return min(timeit.repeat(partial(function, *arguments), timer=time.process_time, number=5, repeat=5)) / 5


def compile_c(models, flags, folder):
    """A function that fills a row of `out` with each model's values. `X` is stored by column."""
    for at, model in enumerate(models):
        arguments = ", ".join(f"X[{name.removeprefix('x')} * n + i]" for name in model.features)
        (folder / f"{at}.c").write_text(
            f"{model.to_c(f'formula_{at}')}\nvoid run_{at}(long n, const double *restrict X, double *restrict out) {{\n"
            f"    for (long i = 0; i < n; i++) out[i] = formula_{at}({arguments});\n}}\n"
        )
    (folder / "all.c").write_text(
        "".join(f"void run_{at}(long, const double *, double *);\n" for at in range(len(models)))
        + "void run_all(long n, const double *X, double *out) {\n"
        + "".join(f"    run_{at}(n, X, out + {at} * n);\n" for at in range(len(models)))
        + "}\n"
    )
    subprocess.run(
        ["cc", *flags, "-fPIC", "-fno-semantic-interposition", "-c", *folder.glob("*.c")], cwd=folder, check=True
    )
    # Linking with -ffast-math would change this whole process's arithmetic.
    subprocess.run(["cc", "-shared", *folder.glob("*.o"), "-lm", "-o", "formulas.so"], cwd=folder, check=True)
    return ctypes.CDLL(str(folder / "formulas.so")).run_all


def evaluator_rates(functions, seed, scratch):
    """Each side computes a whole front in one call, as a search does a population."""
    X, y = friedman(EVALUATOR_ROWS)
    problem = pt.RegressionProblem(X, y, pt.ModularTrees(functions=functions))
    genomes = minimize(problem, pt.MMTGP(), seed=seed).opt.get("X")[:, 0]
    models = {genome: model for genome in genomes if (model := problem.to_model(genome)).features}
    expected = np.array([model.predict(X) for model in models.values()])
    weights = np.zeros((len(models), problem.space.n_trees + 1, 1))
    for row, model in zip(weights, models.values(), strict=True):
        row[list(model.outputs)], row[-1] = model.coefficients, model.intercepts
    columns, out = aligned_zeros(X.nbytes).view(float).reshape(X.T.shape), aligned_zeros(expected.nbytes).view(float)
    columns[:], out = X.T, out.reshape(expected.shape)
    with problem.scorer.first_rows(len(X), in_order=True):
        ours = partial(problem.tree_engine.run, write_sums, list(models), len(models), weights, out[:, None])
        seconds = {"our evaluator": least_seconds(ours)}
    np.testing.assert_allclose(out, expected[:, problem.scorer.table.order], atol=1e-6)
    for name, flags in C_FLAGS.items():
        run_all = compile_c(models.values(), flags, Path(tempfile.mkdtemp(dir=scratch)))
        seconds[name] = least_seconds(run_all, ctypes.c_long(len(X)), columns.ctypes, out.ctypes)
        np.testing.assert_allclose(out, expected, atol=1e-6)
    nodes = sum(model.size for model in models.values())
    rates = {name: nodes * len(X) / took / 1e6 for name, took in seconds.items()}
    return rates | {"ours, as % of the last": 100 * rates["our evaluator"] / rates["C, -ffast-math"]}


def time_evaluator(repeats, scratch):
    print(f"Millions of node-rows a second, over the fronts of {repeats} seeds")
    table = {
        name: pd.DataFrame([evaluator_rates(functions, seed, scratch) for seed in range(repeats)]).apply(
            spread, digits=0
        )
        for name, functions in FUNCTIONS.items()
    }
    print(pd.DataFrame(table))


def stage_shares(rows, seed):
    estimator, (X, y), seconds = warm_estimator(random_state=seed), friedman(rows), Counter()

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
    return {f"{stage}, %": 100 * seconds[stage] / whole for stage in [*STAGES, "the rest"]} | {"CPU ms": 1000 * whole}


def time_stages(repeats):
    runs = {rows: pd.DataFrame([stage_shares(rows, seed) for seed in range(repeats)]) for rows in (200, 2_000, 100_000)}
    print(pd.DataFrame({f"{rows:,} rows": shares.apply(spread, digits=0) for rows, shares in runs.items()}))


def time_two_fits(rows):
    X, y = friedman(rows)
    fit = partial(pt.ModularTreeRegressor(random_state=0).fit, X, y)
    return timeit.repeat(fit, "gc.enable()", timer=time.process_time, number=1, repeat=2)


def time_compilation(rows, repeats, scratch):
    runs = []
    for _ in range(repeats):
        os.environ["NUMBA_CACHE_DIR"] = tempfile.mkdtemp(dir=scratch)  # empty for one process, filled for the next
        runs.append([in_fresh_process(time_two_fits, rows=rows)[0], *in_fresh_process(time_two_fits, rows=rows)])
    first, loading, warm = np.transpose(runs)
    print(f"A warm fit of {rows:,} rows: {spread(warm)} CPU s")
    print(f"A process's first, which loads the kernels: {spread(loading)} s, or {spread(loading / warm)} warm fits")
    print(f"A machine's first, which compiles them: {spread(first, 0)} s, or {spread(first / warm, 0)} warm fits")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("what", choices=["evaluator", "stages", "compile"])
    parser.add_argument("--repeats", type=int, default=3, help="runs, whose range is printed")
    given = parser.parse_args()
    print(processor())
    with tempfile.TemporaryDirectory() as scratch:
        if given.what == "evaluator":
            time_evaluator(given.repeats, scratch)
        elif given.what == "stages":
            time_stages(given.repeats)
        else:
            time_compilation(1_000, given.repeats, scratch)
