"""The default regressor beside an explainable boosting machine and ridge, on the same 75/25 splits of CSV files.

Each file of the folder has a column named "target", and may have text columns and gaps. The EBM needs interpret-core.
"""

import argparse
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.linear_model import RidgeCV
from sklearn.metrics import r2_score
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from threadpoolctl import threadpool_limits

import pymoo_trees as pt


def ridge(seed):
    numbers = StandardScaler(), make_column_selector(dtype_include="number")
    levels = OneHotEncoder(handle_unknown="ignore"), make_column_selector(dtype_exclude="number")
    return make_pipeline(make_column_transformer(numbers, levels, sparse_threshold=0), RidgeCV(np.logspace(-2, 3, 11)))


def boosting_machine(seed):
    from interpret.glassbox import ExplainableBoostingRegressor

    return ExplainableBoostingRegressor(random_state=seed, n_jobs=1)  # so that all its time is counted


METHODS = {
    "ours": lambda seed: pt.ModularTreeRegressor(random_state=seed),
    "EBM": boosting_machine,
    "ridge": ridge,
}


def run(method, X, y, seed):
    """Gaps are filled alike for every method. An R² below 0 counts as 0, and so does a row with no prediction."""
    known, new, targets, truth = train_test_split(X, y, random_state=seed)
    medians = known.median(numeric_only=True)
    start = time.process_time()
    fitted = METHODS[method](seed).fit(known.fillna(medians), targets)
    seconds = time.process_time() - start
    predictions = fitted.predict(new.fillna(medians))
    return {
        "R2": max(r2_score(truth, predictions), 0.0) if np.isfinite(predictions).all() else 0.0,
        "size": fitted.model_.formula_size if method == "ours" else np.nan,
        "seconds": seconds,
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--methods", nargs="+", choices=list(METHODS), default=list(METHODS))
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    rows = pd.DataFrame(np.random.default_rng(0).random((40, 2)), columns=["a", "b"])
    run("ours", rows, rows["a"] ** 2, 0)  # compiling stays off the clock
    runs = []
    for path in sorted(options.folder.glob("*.csv*")):
        X = pd.read_csv(path)
        y = X.pop("target")
        text = X.select_dtypes(exclude="number").columns
        X[text] = X[text].fillna("missing").astype(str).astype("category")
        for method in options.methods:
            where = {"table": path.name.split(".")[0], "method": method}
            runs += [where | run(method, X, y, seed) for seed in range(options.seeds)]
    runs = pd.DataFrame(runs)
    print(runs.pivot_table("R2", "table", "method", sort=False).round(3))
    print(runs.drop(columns="table").groupby("method", sort=False).mean().round(3))


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
