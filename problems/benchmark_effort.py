"""How much faster a fit with `effort` is on two threads and on two processes. Run it on an idle machine."""

import argparse
import time

import numpy as np
from pymoo.parallelization import JoblibParallelization
from sklearn.datasets import make_friedman1

import pymoo_trees as pt


def main(effort, n_rows, seeds):
    X, y = make_friedman1(n_rows, 20, noise=1, random_state=0)
    ways = {"one thread": {}, "two threads": {"n_jobs": 2}}
    ways["two processes"] = {"n_jobs": 2, "runner": JoblibParallelization(n_jobs=2)}
    pt.ModularTreeRegressor(n_gen=2, effort=3, **ways["two processes"]).fit(X[:200], y[:200])  # start the workers
    seconds = {name: [] for name in ways}
    for seed in range(seeds):
        formulas = set()
        for name, way in ways.items():
            start = time.perf_counter()
            formulas.add(pt.ModularTreeRegressor(effort=effort, random_state=seed, **way).fit(X, y).model_.to_text())
            seconds[name].append(time.perf_counter() - start)
        assert len(formulas) == 1
    for name, taken in seconds.items():
        print(
            f"{name}: {np.median(taken):.2f} s, {np.median(np.divide(seconds['one thread'], taken)):.2f} times as fast"
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--effort", type=int, default=4)
    parser.add_argument("--n-rows", type=int, default=10_000)
    parser.add_argument("--seeds", type=int, default=3)
    main(**vars(parser.parse_args()))
