"""Both classifiers beside scikit-learn's forest and MLP, on the same 80/20 splits of PMLB's tables."""

import argparse
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.ensemble import RandomForestClassifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import train_test_split
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from threadpoolctl import threadpool_limits

import pymoo_trees as pt
from pymoo_trees.studies.pmlb import fetch_pmlb

NINE = "australian glass heart_statlog ionosphere iris pima vehicle wdbc wine_recognition"
TEN = "balance_scale cmc dermatology ecoli monk1 saheart sonar tic_tac_toe vowel yeast"
METHODS = {
    "neural": lambda seed: pt.NeuralTreeClassifier(random_state=seed),
    "modular": lambda seed: pt.ModularTreeClassifier(random_state=seed),
    "forest": lambda seed: RandomForestClassifier(random_state=seed),
    "MLP": lambda seed: make_pipeline(StandardScaler(), MLPClassifier(max_iter=500, random_state=seed)),
}


def run(method, X, y, seed):
    known, new, labels, truth = train_test_split(X, y, test_size=0.2, random_state=seed)
    start = time.process_time()
    fitted = METHODS[method](seed).fit(known, labels)
    seconds = time.process_time() - start
    misses = fitted.predict_proba(new) - np.equal.outer(truth, fitted.classes_)
    return {
        "error": np.mean(fitted.predict(new) != truth),
        "Brier": np.square(misses).sum() / len(truth),
        "size": fitted.model_.size if hasattr(fitted, "model_") else np.nan,
        "seconds": seconds,
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=f"{NINE} {TEN}".split(), help="PMLB's names, or its files")
    parser.add_argument("--seeds", type=int, default=5)
    options = parser.parse_args()
    warnings.simplefilter("ignore", ConvergenceWarning)
    for method in METHODS:  # compiling stays off the clock
        run(method, np.random.default_rng(0).random((40, 2)), np.arange(40) % 2, 0)
    runs = []
    for name in options.names:
        table = pd.read_csv(name if Path(name).is_file() else fetch_pmlb(name), sep="\t")
        X, y = table.drop(columns="target").to_numpy(float), table["target"].to_numpy()
        for method in METHODS:
            where = {"set": Path(name).name.split(".")[0], "method": method}
            runs += [where | run(method, X, y, seed) for seed in range(options.seeds)]
    runs = pd.DataFrame(runs)
    print(runs.pivot_table("error", "set", "method", sort=False).round(3))
    print(runs.drop(columns="set").groupby("method", sort=False).mean().round(3))


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
