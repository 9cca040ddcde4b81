"""The regressor's accuracy on a folder of PMLB's NAME.tsv.gz files, under SRBench's protocol.

That has fixed splits, and standardises the inputs and the target.
"""

import argparse
import time
from pathlib import Path

import pandas as pd
from sklearn.metrics import r2_score
from sklearn.model_selection import train_test_split

import pymoo_trees as pt

SRBENCH_SPLITS = [23654, 15795, 860, 5390, 29802, 21575, 11964, 11284, 22118, 6265]


def standardised_split(path, seed):
    """The training inputs and target, then the test's, as arrays."""
    table = pd.read_csv(path, sep="\t").astype(float)
    train, test = train_test_split(table, train_size=0.75, test_size=0.25, random_state=seed)
    centre, spread = train.mean(), train.std(ddof=0).replace(0, 1)
    parts = ((part - centre) / spread for part in (train, test))
    return [each.to_numpy() for part in parts for each in (part.drop(columns="target"), part.target)]


def cpu_seconds(estimator, X, y):
    began = time.process_time()
    estimator.fit(X, y)
    return time.process_time() - began


def score(y, predictions):
    return r2_score(y, predictions) if pd.Series(predictions).abs().lt(1e100).all() else -float("inf")


def srbench(files, seeds, preset):
    runs = []
    for path in files:
        kind = "synthetic" if "_fri_" in path.name else "real"
        for seed in SRBENCH_SPLITS[: min(seeds or 10, 3 if kind == "synthetic" else 10)]:
            X, y, X_test, y_test = standardised_split(path, seed)
            seconds = cpu_seconds(ours := pt.ModularTreeRegressor(preset, random_state=seed), X, y)
            runs.append((kind, path.name, score(y_test, ours.predict(X_test)), ours.model_.formula_size, seconds))
    runs = pd.DataFrame(runs, columns=["kind", "set", "r2", "nodes", "seconds"])
    sets = runs.groupby(["kind", "set"]).agg(r2=("r2", "median"), nodes=("nodes", "first"))
    scores = sets.r2.clip(lower=0)
    print(f"Mean R² {scores.mean():.3f}: {scores.groupby('kind').mean().round(3).to_dict()}")
    print(f"Median size {sets.nodes.median():.0f}, median CPU seconds {runs.seconds.median():.2f}")
    print(f"{(runs.r2 < -1).sum()} of {len(runs)} runs have R² below -1")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--seeds", type=int, help="fewer splits of each table")
    parser.add_argument("--every", type=int, default=1, metavar="N", help="take every Nth table")
    parser.add_argument("--preset", default="default")
    given = parser.parse_args()
    if not (found := sorted(given.folder.glob("*.tsv.gz"))[:: given.every]):
        parser.error(f"{given.folder} has no .tsv.gz files")
    srbench(found, given.seeds, given.preset)
