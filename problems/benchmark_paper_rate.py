"""Evaluations a CPU second under the MMTGP paper's settings, over those of its authors' package.

That package needs an environment of its own, with evolutionary-forest==0.2.5, torch, cachetools, faiss-cpu, skorch,
shap and statsmodels. Its rate hardly changes over a run, so it runs only four generations.
"""

import argparse
import json
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
from sklearn.model_selection import train_test_split
from sklearn.preprocessing import scale

PAPER = {
    **{"gene_num": 20, "min_height": 0, "max_height": 2, "initial_tree_size": "1-2", "basic_primitives": "optimal"},
    **{
        "mgp_mode": True,
        "strict_layer_mgp": True,
        "mgp_scope": 10,
        "delete_redundant": True,
        "delete_irrelevant": True,
    },
    **{"select": "AutomaticLexicase", "number_of_parents": 2, "root_crossover": True, "macro_crossover_rate": 0.25},
    **{"cross_pb": "DynamicAdaptive-0.9", "mutation_pb": "DynamicAdaptive-0.1", "adaptive_power": 2},
    **{"inverse_point": 0.75, "mutation_scheme": "EDA-Terminal-PM", "shared_eda": False},
    **{"base_learner": "RidgeCV", "ridge_alphas": "Auto", "normalize": True, "boost_size": 1, "external_archive": 1},
}


def rate(path, is_ours):
    with_target = np.genfromtxt(path, names=True, delimiter="\t")
    X = np.column_stack([with_target[name] for name in with_target.dtype.names if name != "target"])
    X, _, y, _ = train_test_split(X, with_target["target"], random_state=0)
    if is_ours:
        import pymoo_trees as pt

        estimator = pt.ModularTreeRegressor("paper", random_state=0)
    else:
        from evolutionary_forest.forest import EvolutionaryForestRegressor

        size = min(300, 30 * X.shape[1])
        estimator = EvolutionaryForestRegressor(n_pop=size, n_gen=4, random_state=0, verbose=False, **PAPER)
    began = time.process_time()
    estimator.fit(scale(X), scale(y))
    return (estimator.n_evals_ if is_ours else 5 * size) / (time.process_time() - began)


def rates(files, is_ours):
    return [rate(path, is_ours) for path in [files[0], *files]][1:]  # the first fit pays for loading


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("python", help="the interpreter of the authors' environment")
    parser.add_argument("files", type=Path, nargs="+", help="PMLB's regression sets, as NAME.tsv.gz")
    parser.add_argument("--theirs", action="store_true", help=argparse.SUPPRESS)
    given = parser.parse_args()
    if given.theirs:
        print(json.dumps(rates(given.files, is_ours=False)))
    else:
        printed = subprocess.check_output([given.python, *sys.argv, "--theirs"], text=True)
        ratios = np.divide(rates(given.files, is_ours=True), json.loads(printed.splitlines()[-1]))
        print(f"Ratios {ratios.round().tolist()}, with a geometric mean of {np.exp(np.log(ratios).mean()):.0f}")
