"""The wall time of a search whose simulation takes 20 ms of computing, on one process and on several.

The workers are started, and the kernels loaded, before the clock is.
"""

import argparse
import multiprocessing
import time

from pymoo.optimize import minimize
from pymoo.parallelization import StarmapParallelization

import pymoo_trees as pt
from pymoo_trees.problems.simulations.cart import Cart


class CostlyCart(Cart):
    def evaluate_model(self, model, out):
        end = time.process_time() + 0.02
        super().evaluate_model(model, out)
        while time.process_time() < end:
            pass


def search(n_gen, **keywords):
    start = time.perf_counter()
    result = minimize(CostlyCart(**keywords), pt.MMTGP(), ("n_gen", n_gen), seed=0)
    return time.perf_counter() - start, result.pop.get("F").tolist()


def main(n_processes, n_gen):
    with multiprocessing.get_context("spawn").Pool(n_processes) as pool:
        runner = StarmapParallelization(pool.starmap)
        search(2, elementwise_runner=runner)
        (alone, expected), (shared, found) = search(n_gen), search(n_gen, elementwise_runner=runner)
    print(f"1 process: {alone:.2f} s. {n_processes} processes: {shared:.2f} s, or {alone / shared:.2f} times as fast.")
    print("The results are the same." if found == expected else "The results differ.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--n-processes", type=int, default=2)
    parser.add_argument("--n-gen", type=int, default=8)
    main(**vars(parser.parse_args()))
