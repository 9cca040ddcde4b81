"""Whether the chosen formula, its expected error and its intervals can be believed on a few noisy rows.

Each truth gives tables of 12, 25 and 60 rows, alone and with four idle columns. Inputs are uniform on [0.5, 5], and the
noise has a fifth of the truth's standard deviation. Errors are mean squares on 2,000 new rows.
"""

import argparse
from itertools import product

import numpy as np
import pandas as pd

import pymoo_trees as pt

# Each truth, with the columns that it reads and its nodes.
TRUTHS = {
    "none": (lambda a, b: 0 * a + 7, "", 1),
    "line": (lambda a, b: 4 - 1.7 * a, "a", 5),
    "plane": (lambda a, b: 0.6 * a + 0.9 * b - 2, "ab", 8),
    "logarithm": (lambda a, b: 2.4 * np.log(a) + 1.2, "a", 6),
    "inverse power": (lambda a, b: 3.3 / a**1.3, "a", 5),
    "growth": (lambda a, b: 0.7 * np.exp(0.8 * a), "a", 6),
    "ratio": (lambda a, b: 2.6 * a / b, "ab", 6),
    "parabola": (lambda a, b: 1.4 * (a - 2.3) ** 2 + 3, "a", 9),
    "wave": (lambda a, b: 1.6 * np.cos(2.4 * a), "a", 6),
}


def run(truth, n_rows, idle, seed, preset):
    law, read, nodes = TRUTHS[truth]
    random = np.random.default_rng([seed, n_rows, len(idle), nodes])
    X = pd.DataFrame(random.uniform(0.5, 5, (n_rows + 2000, 6)), columns=list("abwxyz"))
    clean = law(X.a, X.b)
    noise = 0.2 * clean.std() or 1.0
    X, y = X[list((read or "a") + idle)], clean + noise * random.standard_normal(len(X))
    model = pt.ModularTreeRegressor(preset, random_state=seed).fit(X[:n_rows], y[:n_rows]).model_
    X, y = X[n_rows:], y[n_rows:]
    error, limits = (
        np.nan_to_num(np.mean((model.predict(X) - y.to_numpy()) ** 2), nan=np.inf),
        model.predict_interval(X),
    )
    return {
        "rows": n_rows,
        "plain": set(model.features) <= set(read) and model.formula_size <= 1.5 * nodes + 2,
        "covered": y.between(limits.low.to_numpy(), limits.high.to_numpy()).mean(),
        "error over noise": error / noise**2,
        "error over expected": error / model.expected_error,
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--seeds", type=int, default=2)
    parser.add_argument("--preset", default="default")
    given = parser.parse_args()
    cases = product(TRUTHS, (12, 25, 60), ("", "wxyz"), range(given.seeds))
    runs = pd.DataFrame(run(*case, given.preset) for case in cases)
    groups = pd.concat([runs.astype({"rows": str}), runs.assign(rows="all")]).groupby("rows")
    print(groups[["plain", "covered"]].mean().round(2))
    print(groups[["error over noise", "error over expected"]].quantile([0.5, 0.9]).unstack().round(2))
