"""The CPU time of a regression with a Python function among its functions, over that with the built-in one.

Both searches run all their generations from random trees, so that they do the same work.
"""

import argparse
import time

import numpy as np
import pandas as pd
from pymoo.optimize import minimize

import pymoo_trees as pt

FUNCTIONS = {
    "built in": "atan",
    "callable": pt.Primitive.from_callable("arc", np.arctan),
    "with derivative": pt.Primitive.from_callable("arc", np.arctan, derivatives=lambda a: 1 / (1 + a * a)),
}


def seconds(functions, X, y, seed):
    problem = pt.RegressionProblem(X, y, pt.ModularTrees(functions=functions))
    start = time.process_time()
    minimize(problem, pt.MMTGP(sampling=pt.TreeSampling()), ("n_gen", 30), seed=seed)
    return time.process_time() - start


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, nargs="+", default=[200, 2000])
    parser.add_argument("--seeds", type=int, default=3)
    options = parser.parse_args()
    times = {}
    for n_rows in options.rows:
        random = np.random.default_rng(0)
        X = random.uniform(-2, 2, (n_rows, 4))
        y = X[:, 0] * np.arctan(3 * X[:, 1] - 1) + np.arctan(X[:, 2] * X[:, 3]) + random.normal(0, 0.1, n_rows)
        seconds(["add", "atan"], X[:50], y[:50], 0)  # loads the kernels
        for others in ["science"], ["add", "mul"]:
            times[n_rows, " ".join(others)] = {
                name: np.mean([seconds([*others, function], X, y, seed) for seed in range(options.seeds)])
                for name, function in FUNCTIONS.items()
            }
    table = pd.DataFrame(times).T
    print(table.assign(ratio=table["callable"] / table["built in"]).round(2))


if __name__ == "__main__":
    main()
