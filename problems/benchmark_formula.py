"""The CPU time of `fit_formula` on noisy rows of a few textbook forms, with a guess and without.

The first call of all also imports SciPy's optimisers, and is shown apart. Each guess is 30% off.
"""

import argparse
import sys
import time

import numpy as np
import pandas as pd

import pymoo_trees as pt

FORMS = {
    "Vm*x/(K + x)": ({"Vm": 200, "K": 1.5}, lambda x, Vm, K: Vm * x / (K + x)),
    "A*exp(-k*x) + c": ({"A": 5, "k": 0.4, "c": 1}, lambda x, A, k, c: A * np.exp(-k * x) + c),
    "L/(1 + exp(-r*(x - m)))": ({"L": 70, "r": 1.2, "m": 4}, lambda x, L, r, m: L / (1 + np.exp(-r * (x - m)))),
    "A*exp(-((x - m)/w)^2)": ({"A": 3, "m": 5, "w": 1.5}, lambda x, A, m, w: A * np.exp(-(((x - m) / w) ** 2))),
}


def seconds(function, *arguments, **keywords):
    start = time.process_time()
    function(*arguments, **keywords)
    return time.process_time() - start


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=100)
    parser.add_argument("--repeats", type=int, default=7)
    options = parser.parse_args()
    X, random, times = pd.DataFrame({"x": np.linspace(0.1, 10, options.rows)}), np.random.default_rng(0), {}
    print(f"first call: {seconds(lambda: pt.fit_formula('a*x', X, X.x)):.2f} s")
    for text, (constants, function) in FORMS.items():
        mean = function(X.x, **constants)
        y = mean + random.normal(0, 0.05 * mean.std(), len(X))
        guesses = {"with a guess": {name: 1.3 * value for name, value in constants.items()}, "without": None}
        times[text] = {
            label: np.median([seconds(pt.fit_formula, text, X, y, guess=guess) for _ in range(options.repeats)])
            for label, guess in guesses.items()
        }
    print(pd.DataFrame(times).T.round(3), f"Numba imported: {'numba' in sys.modules}", sep="\n")


if __name__ == "__main__":
    main()
