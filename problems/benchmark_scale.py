"""How a fit scales with `threads`, `rows`, `columns` and `generations`, on scikit-learn's make_friedman1 with noise 1.

`threads` times the wall clock. The others run each fit in a fresh process, for its CPU time and that process's peak
memory, which includes the data. The test score is R-squared, or accuracy for neural trees. Unless they are what grows,
there are 2,000 rows (10,000 for threads) and 20 columns. Repeats go in turns, to meet the same load on the machine.
"""

import argparse
import multiprocessing
import os
import platform
import re
import resource
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
from llvmlite import binding as llvm
from sklearn.datasets import make_friedman1

import pymoo_trees as pt

TEST_ROWS = 5_000
COUNTS = {"rows": [100_000, 1_000_000], "columns": [100, 1_000], "generations": [100, 1_000]}


def processor():
    about = Path("/proc/cpuinfo")
    model = re.search(r"model name\s*: (.*)", about.read_text()) if about.exists() else None
    return f"{model[1] if model else platform.processor()} ({llvm.get_host_cpu_name()}), {os.cpu_count()} cores"


def spread(values, digits=2):
    """The range of a figure over several runs."""
    return " to ".join(dict.fromkeys(f"{value:,.{digits}f}" for value in (min(values), max(values))))


def friedman(rows, columns=20, neural=False, seed=0):
    X, y = make_friedman1(rows, columns, noise=1.0, random_state=seed)
    return X, y > 14.4 if neural else y  # the mean, so the two classes are about as common


def warm_estimator(neural=False, **params):
    """An estimator whose libraries and kernels are loaded, so that neither is on the clock."""
    kind = pt.NeuralTreeClassifier if neural else pt.ModularTreeRegressor
    kind(**params | {"n_gen": 2, "random_state": 0}).fit(*friedman(100, neural=neural))
    return kind(**params)


def in_fresh_process(function, **keywords):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, **keywords).result()


def measure_fit(rows=2_000, columns=20, generations=None, neural=False, **params):
    estimator = warm_estimator(neural, n_gen=generations, **params)
    X, y = friedman(rows, columns, neural)
    started = time.process_time()
    estimator.fit(X, y)
    seconds = time.process_time() - started
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return {
        "CPU s": seconds,
        "peak MB": peak / 1e6,
        "test score": estimator.score(*friedman(TEST_ROWS, columns, neural, seed=1)),
        "formula size": estimator.model_.formula_size,
    }


def time_growth(what, counts, repeats, **params):
    in_fresh_process(warm_estimator, **params)  # or the compiler's memory would count
    turns = counts * repeats
    fits = pd.DataFrame([in_fresh_process(measure_fit, **{what: count}, **params) for count in turns], turns)
    table = fits.groupby(level=0).median().T
    table["ratio"] = (fits.loc[[counts[-1]]] / fits.loc[[counts[0]]].to_numpy()).apply(spread)
    print(table.rename_axis(columns=what).round(3))


def time_threads(rows, repeats, neural, **params):
    X, y = friedman(rows, neural=neural)
    estimators = {threads: warm_estimator(neural, n_jobs=threads, **params) for threads in (1, 2)}
    seconds = {threads: [] for threads in estimators}
    for _ in range(repeats):
        for threads, estimator in estimators.items():
            started = time.perf_counter()
            estimator.fit(X, y)
            seconds[threads].append(time.perf_counter() - started)
    one, two = map(np.median, seconds.values())
    first, second = ([(model.to_text(), model.error) for model in each.front_] for each in estimators.values())
    print(f"{rows:,} rows, median of {repeats}: {one:.2f} s with one thread and {two:.2f} s with two")
    print(f"Two threads are {spread(np.divide(*seconds.values()))} times as fast. Identical fronts: {first == second}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("what", choices=["threads", *COUNTS])
    parser.add_argument("--counts", type=int, nargs="+", help="other counts to compare; for threads, the rows")
    parser.add_argument(
        "--repeats", type=int, default=3, help="of each fit; medians are printed, and the range of each ratio"
    )
    parser.add_argument("--neural", action="store_true", help="neural trees, which tell high targets from low ones")
    parser.add_argument("--preset", default="default")
    parser.add_argument("--seed", type=int, default=0, help="of the search")
    given = parser.parse_args()
    params = {"neural": given.neural, "preset": given.preset, "random_state": given.seed}
    print(processor())
    if given.what == "threads":
        for rows in given.counts or [10_000]:
            time_threads(rows, given.repeats, **params)
    else:
        time_growth(given.what, given.counts or COUNTS[given.what], given.repeats, **params)
