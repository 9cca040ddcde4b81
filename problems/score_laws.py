"""How often the default regressor recovers each known law, from clean rows and with 1% noise.

A run fits 200 rows. It recovers the law if a member of its front has at most 1.5 times the law's nodes and, on 200
fresh rows without noise, an R-squared above 0.999999. With noise the bar is 0.9999: the model must lie closer to the
law than the noisy measurements do.
"""

import argparse
import time

import pandas as pd
import sympy
from sklearn.metrics import r2_score

import pymoo_trees as pt
from pymoo_trees.datasets.known_laws import LAWS
from pymoo_trees.datasets.loading import load_dataset

LEAST_R2 = {0.0: 0.999999, 0.01: 0.9999}
SIZE_MARGIN = 1.5
TEST_SEEDS_FROM = 1_000_000


def law_size(name):
    return sum(1 for _ in sympy.preorder_traversal(sympy.parse_expr(LAWS[name])))


def run(name, seed, noise, **params):
    X, y, _ = load_dataset(name, seed, noise)
    X_test, y_test, _ = load_dataset(name, TEST_SEEDS_FROM + seed)
    started = time.process_time()
    front = pt.ModularTreeRegressor(random_state=seed, **params).fit(X, y).front_
    seconds = time.process_time() - started
    largest = SIZE_MARGIN * law_size(name)
    predictions = [pd.Series(model.predict(X_test)) for model in front if model.formula_size <= largest]
    scores = [r2_score(y_test, values) for values in predictions if values.abs().lt(float("inf")).all()]
    return {"law": name, "noise": noise, "recovered": max(scores, default=0) > LEAST_R2[noise], "seconds": seconds}


def score(laws=tuple(LAWS), seeds=5, noise=tuple(LEAST_R2), **params):
    """Print and return the share of runs that recover each law."""
    runs = pd.DataFrame([run(name, seed, level, **params) for name in laws for level in noise for seed in range(seeds)])
    table = runs.pivot_table("recovered", "law", "noise", sort=False)
    table.loc["all"] = table.mean()
    print(table.to_string(float_format="{:.0%}".format))
    print(f"{len(runs)} runs, median {runs.seconds.median():.2f} CPU s a fit")
    return table


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--laws", nargs="+", choices=LAWS, default=list(LAWS), metavar="NAME")
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--noise", nargs="+", type=float, choices=LEAST_R2, default=list(LEAST_R2))
    score(**vars(parser.parse_args()))
