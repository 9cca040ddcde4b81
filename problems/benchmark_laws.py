"""The share of a file's laws that is found within each CPU time, beside Operon. It needs `pip install pyoperon`.

The file is a CSV with `name`, `formula` in x0, x1 and so on, and `variables`: a JSON list that has, for each column,
[low, high, "uniform" | "log" | "int", "pos" | "neg" | "both"]. Each law gives 1,000 clean rows. A formula is the law if
it is about as short, and is exact once its constants are refitted. Ours must be the chosen model. Operon's may be any
on its front. It is run afresh with four times the evaluations until it succeeds or is past the longest of our times.
"""

import argparse
import json
import warnings
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd
import sympy
from benchmark_accuracy import cpu_seconds
from matplotlib.figure import Figure

import pymoo_trees as pt
from pymoo_trees.studies.known.truth import form_of, is_recovered, values_of

OPERON = {
    "allowed_symbols": "constant,variable,add,sub,mul,div,pow,square,sqrt,exp,log,sin,cos,tanh",
    "objectives": ["r2", "length"],
    **{"population_size": 500, "pool_size": 500, "max_length": 40, "optimizer_iterations": 5},
    **{"generations": 10**6, "n_threads": 1, "random_state": 0},
}


def draw(truth, variables, n_rows, seed):
    """Rows where the law has a value that single precision can hold."""
    random, count, columns = np.random.default_rng(seed), 20 * n_rows, []
    for low, high, spacing, sign in variables:
        if spacing == "log":
            column = np.exp(random.uniform(np.log(low), np.log(high), count))
        else:
            column = (random.integers if spacing == "int" else random.uniform)(low, high, count)
        signs = random.choice([-1, 1], count) if sign == "both" and low > 0 else -1 if sign == "neg" else 1
        columns.append(1.0 * column * signs)
    X = np.column_stack(columns)
    y = values_of(truth, X)[:, 0]
    kept = np.flatnonzero((abs(y) > 1e-38) & (abs(y) < 1e38))[:n_rows]
    return np.asfortranarray(X[kept]), y[kept]


def read_laws(path, every):
    """Each law's name, its rows, and a test of whether a formula's text is that law."""
    for law in pd.read_csv(path)[::every].itertuples():
        variables = json.loads(law.variables)
        names = [f"x{at}" for at in range(len(variables))]
        truth = form_of([str(sympy.sympify(law.formula).evalf(17))], names)

        def is_law(text, truth=truth, names=names, variables=variables):
            with suppress(pt.InputError):
                return is_recovered(truth, form_of([text], names), draw(truth, variables, 400, 1)[0])
            return False

        yield law.name, *draw(truth, variables, 1000, 0), is_law


def our_run(X, y, is_law, effort):
    seconds = cpu_seconds(ours := pt.ModularTreeRegressor("laws", effort=effort, random_state=0), X, y)
    return is_law(ours.model_.to_text()), seconds


def operon_run(X, y, is_law, most_seconds):
    from pyoperon.sklearn import SymbolicRegressor

    evaluations, names = 20_000, [f"x{at}" for at in range(X.shape[1])]
    while True:
        seconds = cpu_seconds(operon := SymbolicRegressor(max_evaluations=evaluations, **OPERON), X, y)
        is_found = any(is_law(operon.get_model_string(each["tree"], 12, names)) for each in operon.pareto_front_)
        if is_found or seconds > most_seconds or evaluations > 1e9:
            return is_found, seconds
        evaluations = int(evaluations * min(4, 1.2 * most_seconds / seconds))


def plot(runs, path):
    ax = Figure(figsize=(6, 3.6), layout="constrained").add_subplot()
    for method, own in runs.groupby("method", sort=False):
        times = np.sort(own.seconds[own.found])
        shares = np.minimum(np.arange(len(times) + 2), len(times)) / len(own)
        ax.step([runs.seconds.min() / 2, *times, own.seconds.max()], 100 * shares, where="post", label=method)
    ax.set(xscale="log", ylim=(-2, 102), xlabel="CPU seconds for a law", ylabel="Laws found (%)")
    ax.legend(frameon=False)
    ax.figure.savefig(path, dpi=150)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("files", type=Path, nargs="+", help="of laws")
    parser.add_argument("--every", type=int, default=1, metavar="N", help="take every Nth law")
    parser.add_argument("--effort", type=int, default=1)
    parser.add_argument("--out", type=Path, default=Path("laws.png"))
    given = parser.parse_args()
    warnings.simplefilter("ignore")
    pt.ModularTreeRegressor(n_gen=1).fit(np.eye(9), np.arange(9.0))  # loading the kernels is no part of a fit
    laws = [law for path in given.files for law in read_laws(path, given.every)]
    rows = [("pymoo-trees", name, *our_run(*law, given.effort)) for name, *law in laws]
    longest = max(seconds for *_, seconds in rows)
    rows += [("Operon", name, *operon_run(*law, longest)) for name, *law in laws]
    runs = pd.DataFrame(rows, columns=["method", "law", "found", "seconds"])
    print(runs.groupby("method", sort=False)[["found", "seconds"]].mean().round(2))
    plot(runs, given.out)
