"""How often the chosen model is the law itself, for the built-in laws, from 200 clean rows and with 1% noise.

It is the law if it has at most 1.5 times the law's nodes and four more, and becomes exact when its constants are
refitted to clean rows. On the laws in SI units the noise is a share of each value; on the others, of the spread.
"""

import argparse
import time

import numpy as np
import pandas as pd
import sympy

import pymoo_trees as pt
from pymoo_trees.datasets.known_laws import LAWS, REALISTIC_LAWS
from pymoo_trees.datasets.loading import load_dataset

FORMULAS = LAWS | {name: formula for name, (formula, _) in REALISTIC_LAWS.items()}
TEST_SEEDS_FROM = 1_000_000
EXACT = 1e-7  # the relative miss that nine rows in ten must be within


def law_size(name):
    symbols = {column: sympy.Symbol(column) for column in load_dataset(name)[0]}
    return sum(1 for _ in sympy.preorder_traversal(sympy.parse_expr(FORMULAS[name], symbols)))


def is_law(model, name, seed):
    X, y, _ = load_dataset(name, TEST_SEEDS_FROM + seed)
    if model.formula_size > 1.5 * law_size(name) + 4 or not np.isfinite(model.predict(X)).all():
        return False
    return bool(np.quantile(abs(model.refit(X, y).predict(X) / y - 1), 0.9) < EXACT)


def run(name, seed, noise, **params):
    is_realistic = name in REALISTIC_LAWS
    X, y, _ = load_dataset(name, seed, 0.0 if is_realistic else noise)
    if is_realistic:
        y = y * (1 + noise * np.random.default_rng([seed, 1]).normal(size=len(y)))
    started = time.process_time()
    model = pt.ModularTreeRegressor(random_state=seed, **params).fit(X, y).model_
    seconds, found = time.process_time() - started, is_law(model, name, seed)
    print(f"{name:22} {noise:4.0%} {'found' if found else 'missed':6} {model.to_text(4)[:100]}", flush=True)
    return {"ranges": "realistic" if is_realistic else "1 to 5", "noise": noise, "found": found, "seconds": seconds}


def score(laws=tuple(FORMULAS), seeds=1, noise=(0.0, 0.01), **params):
    """Print and return the share of runs that find the law, and their mean CPU seconds."""
    runs = pd.DataFrame([run(name, seed, level, **params) for name in laws for level in noise for seed in range(seeds)])
    table = runs.groupby(["ranges", "noise"]).mean()
    print(table.round(2).to_string())
    return table


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--laws", nargs="+", choices=FORMULAS, default=list(FORMULAS), metavar="NAME")
    parser.add_argument("--seeds", type=int, default=1)
    parser.add_argument("--noise", nargs="+", type=float, default=[0.0, 0.01])
    parser.add_argument("--preset", choices=["default", "laws"], default="laws")
    score(**vars(parser.parse_args()))
