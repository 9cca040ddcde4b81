"""Our front beside Operon's, on the first of SRBench's splits of each set. It needs `pip install pyoperon`.

Under each limit on the SymPy formula's nodes, the model with the lowest training error is scored by its test R²,
clipped at 0.
"""

import argparse
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import sympy
from benchmark_accuracy import SRBENCH_SPLITS, cpu_seconds, score, standardised_split

import pymoo_trees as pt

LIMITS = [15, 30, 60, 120]
SEED = SRBENCH_SPLITS[0]
OPERON = {
    "allowed_symbols": "constant,variable,add,sub,mul,aq,square,sin,cos,tanh,fmin,fmax",
    "objectives": ["r2", "length"],
    **{"population_size": 500, "pool_size": 500, "max_length": 50, "optimizer_iterations": 1},
    **{"generations": 10**6, "n_threads": 1, "random_state": SEED},
}


def operon_front(X, y, seconds):
    """Operon counts evaluations, so two short runs find how many fill the time."""
    from pyoperon.sklearn import SymbolicRegressor

    budget = 20_000
    for next_seconds in min(seconds, 2), seconds, 0:
        taken = cpu_seconds(operon := SymbolicRegressor(max_evaluations=int(budget), **OPERON), X, y)
        budget *= next_seconds / taken
    front = []
    for tree in (member["tree"] for member in operon.pareto_front_):
        formula = sympy.parse_expr(operon.get_model_string(tree, 12).replace("^", "**"))
        front.append((len(list(sympy.preorder_traversal(formula))), partial(operon.evaluate_model, tree)))
    return front, taken


def compare(path, handicap):
    X, y, X_test, y_test = (np.array(each, order="F") for each in standardised_split(path, SEED))
    seconds = cpu_seconds(ours := pt.ModularTreeRegressor(random_state=SEED), X, y)
    fronts = {"ours": ([(model.formula_size, model.predict) for model in ours.front_], seconds)}
    fronts["Operon"] = operon_front(X, y, handicap * seconds)
    for method, (front, taken) in fronts.items():
        scored = [(score(y, predict(X)), score(y_test, predict(X_test)), nodes) for nodes, predict in front]
        best = (max((each for each in scored if each[2] <= limit), default=(0, 0))[1] for limit in LIMITS)
        yield method, taken, *(max(each, 0) for each in best)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path, help="of PMLB's regression sets, as NAME.tsv.gz")
    parser.add_argument("--handicap", type=float, default=1, help="Operon's CPU time over ours")
    parser.add_argument("--every", type=int, default=1, metavar="N", help="take every Nth set")
    given = parser.parse_args()
    pt.ModularTreeRegressor(n_gen=1).fit(np.eye(9), np.arange(9.0))  # loading the kernels is no part of a fit
    rows = [
        row for path in sorted(given.folder.glob("*.tsv.gz"))[:: given.every] for row in compare(path, given.handicap)
    ]
    print(pd.DataFrame(rows, columns=["method", "CPU s", *LIMITS]).groupby("method").mean().round(3))
