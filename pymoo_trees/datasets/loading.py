"""The tables behind the built-in problems. None needs a download."""

from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from pymoo_trees.datasets.known_laws import LAWS, REALISTIC_LAWS
from pymoo_trees.errors import InputError, check_amount, check_integer, unknown
from pymoo_trees.trees.algebra import value_of
from pymoo_trees.trees.parser import parse_formula

# With scikit-learn's loaders, and the names of the targets.
_BUNDLED = {
    "linnerud": ("load_linnerud", None),
    "iris": ("load_iris", "species"),
    "wine": ("load_wine", "cultivar"),
    "breast-cancer": ("load_breast_cancer", "diagnosis"),
    "digits": ("load_digits", "digit"),
}
_FRIEDMAN = ("friedman1", "friedman2", "friedman3")
# Formula, then columns, rows, and the range of the inputs.
_FORMULAS = {
    "nguyen1": ("x0**3 + x0**2 + x0", 1, 20, -1, 1),
    "nguyen2": ("x0**4 + x0**3 + x0**2 + x0", 1, 20, -1, 1),
    "nguyen3": ("x0**5 + x0**4 + x0**3 + x0**2 + x0", 1, 20, -1, 1),
    "nguyen4": ("x0**6 + x0**5 + x0**4 + x0**3 + x0**2 + x0", 1, 20, -1, 1),
    "nguyen5": ("sin(x0**2)*cos(x0) - 1", 1, 20, -1, 1),
    "nguyen6": ("sin(x0) + sin(x0 + x0**2)", 1, 20, -1, 1),
    "nguyen7": ("log(x0 + 1) + log(x0**2 + 1)", 1, 20, 0, 2),
    "nguyen8": ("sqrt(x0)", 1, 20, 0, 4),
    "nguyen9": ("sin(x0) + sin(x1**2)", 2, 100, 0, 1),
    "nguyen10": ("2*sin(x0)*cos(x1)", 2, 100, 0, 1),
    "nguyen11": ("x0**x1", 2, 100, 0, 1),
    "nguyen12": ("x0**4 - x0**3 + x1**2/2 - x1", 2, 100, 0, 1),
    **{name: (formula, 4, 200, 1, 5) for name, formula in LAWS.items()},
}
_FRIEDMAN_ROWS, _REALISTIC_ROWS = 500, 200

DATASET_NAMES = ("diabetes", *_BUNDLED, *_FRIEDMAN, *_FORMULAS, *REALISTIC_LAWS)


def load_dataset(name: str, seed: int = 0, noise: float = 0.0) -> tuple[pd.DataFrame, pd.Series | pd.DataFrame, str]:
    """The inputs, the target and the task, which is "regression" or "classification".

    `seed` draws the rows of a synthetic set. `noise` adds Gaussian noise to a numeric target, as a share of the
    target's standard deviation.
    """
    if name not in DATASET_NAMES:
        raise unknown("data set", name, DATASET_NAMES)
    check_integer("seed", seed, 0, 2**32 - 1)
    check_amount("noise", noise)
    generator = np.random.default_rng(seed)
    if name == "diabetes":
        X, y = _diabetes()
    elif name in _BUNDLED:
        load, target = _BUNDLED[name]
        bunch = _from_scikit_learn(load, as_frame=True)
        X, y = bunch.data, bunch.target.rename(target) if target else bunch.target
        if target and "target_names" in bunch:
            if noise:
                raise InputError(f"noise applies to numeric targets, and {name} has classes.")
            return X, pd.Series(bunch.target_names[y], name=target), "classification"
    elif name in REALISTIC_LAWS:
        X, y = _draw_realistic(name, generator)
    else:
        if name in _FRIEDMAN:
            rows, values = _from_scikit_learn(f"make_{name}", n_samples=_FRIEDMAN_ROWS, random_state=seed)
        else:
            rows, values = _draw(name, generator)
        X, y = pd.DataFrame(rows).add_prefix("x"), pd.Series(values, name="y")
    if noise:
        y = y + noise * y.to_numpy().std(axis=0) * generator.standard_normal(y.shape)
    return X, y, "regression"


def _from_scikit_learn(function: str, **options: Any) -> Any:
    return getattr(import_module("sklearn.datasets"), function)(**options)


def _diabetes() -> tuple[pd.DataFrame, pd.Series]:
    """From scikit-learn's own files, in raw units. Importing it would take as long as the search does."""
    package = find_spec("sklearn")
    assert package and package.origin
    folder = Path(package.origin).parent / "datasets" / "data"
    names = ["age", "sex", "bmi", "bp", "s1", "s2", "s3", "s4", "s5", "s6"]
    X = pd.DataFrame(np.loadtxt(folder / "diabetes_data_raw.csv.gz"), columns=names)
    return X, pd.Series(np.loadtxt(folder / "diabetes_target.csv.gz"), name="progression")


def _draw_realistic(name: str, generator: np.random.Generator) -> tuple[pd.DataFrame, pd.Series]:
    formula, ranges = REALISTIC_LAWS[name]
    tree, (low, high) = parse_formula(formula, list(ranges)), np.log(list(ranges.values())).T
    rows = np.exp(generator.uniform(low, high, (_REALISTIC_ROWS, len(ranges))))
    return pd.DataFrame(rows, columns=list(ranges)), pd.Series([value_of(tree, row) for row in rows.tolist()], name="y")


def _draw(name: str, generator: np.random.Generator) -> tuple[np.ndarray, list[float]]:
    formula, n_columns, n_rows, low, high = _FORMULAS[name]
    tree = parse_formula(formula, [f"x{column}" for column in range(n_columns)])
    rows = generator.uniform(low, high, (n_rows, n_columns))
    return rows, [value_of(tree, row) for row in rows.tolist()]
