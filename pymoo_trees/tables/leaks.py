"""Inputs that give the target away, so that a model of them scores well and predicts nothing."""

import warnings
from collections.abc import Iterator

import numpy as np
import pandas as pd

from pymoo_trees.tables.training import TrainingTable

_FEWEST_ROWS, _MOST_ROWS = 20, 2000
_ROWS_A_LEVEL = 5  # with fewer, a level or a class may be pure by chance
_ROUNDING = 0.003  # of the target's spread: what a total may miss the sum of its rounded parts by


def warn_of_leaks(rows: TrainingTable) -> None:
    rows = rows.sample(_MOST_ROWS)
    if len(rows.X) < _FEWEST_ROWS or rows.X.shape[1] < 2:
        return
    for _, y in pd.DataFrame(rows.y).items():
        is_numeric = y.dtype.kind in "iuf" and y.nunique() > 2
        leak = next(_of_numbers(rows.X, y) if is_numeric else _of_classes(rows.X, y), None)
        if leak:
            message = f"{leak} Pass to --ignore any column that you will not know when you predict."
            warnings.warn(message, UserWarning, stacklevel=2)


def _of_numbers(X: pd.DataFrame, y: pd.Series) -> Iterator[str]:
    X = X.select_dtypes("number", exclude="timedelta").astype(float)
    X = X.loc[:, (X.count() > len(X) / 2) & (X.nunique() > 1)]
    with np.errstate(all="ignore"):
        closeness = X.corrwith(y).abs().sort_values(ascending=False, kind="stable")
        for name in closeness.index[:_ROWS_A_LEVEL]:
            ranks = pd.DataFrame({"x": X[name], "y": y}).dropna().rank()
            if abs(ranks["x"].corr(ranks["y"])) > 1 - 1e-12:
                yield f"The column {name!r} puts the rows in just the order that the target {y.name!r} does."
    parts = X.loc[:, X.columns.isin(closeness.index[: len(X) // _ROWS_A_LEVEL][:200])].dropna()
    if signs := _signs_of_parts(parts, y[parts.index]):
        terms = " ".join(f"{'+' if sign > 0 else '-'} {name}" for name, sign in signs.items())
        yield f"These columns add up to the target: {y.name} = {terms.removeprefix('+ ')}."


def _signs_of_parts(X: pd.DataFrame, y: pd.Series) -> dict[str, float]:
    """The columns whose plain sum or difference the target is, if there are such."""
    if len(X) <= 2 * X.shape[1] or X.empty:
        return {}
    sizes = X.abs().max().to_numpy()
    scaled = X.to_numpy() / np.where(sizes > 0, sizes, 1)
    is_independent = abs(np.linalg.qr(scaled).R.diagonal()) > 1e-9  # a subtotal adds nothing to its parts
    factors = np.linalg.lstsq(scaled[:, is_independent], y.to_numpy(float))[0] / sizes[is_independent]
    signs = pd.Series(factors.round().clip(-1, 1), X.columns[is_independent])
    is_sum = (X[signs.index] @ signs - y).abs().max() <= _ROUNDING * y.std()
    return signs[signs != 0].to_dict() if is_sum else {}


def _of_classes(X: pd.DataFrame, y: pd.Series) -> Iterator[str]:
    classes = y.factorize()[0]
    counts = np.bincount(classes)
    if len(counts) < 2 or counts.min() < _ROWS_A_LEVEL:
        return
    for name, column in X.items():
        levels = column.factorize(sort=True)[0]  # a gap is a level of its own
        pairs = np.unique(levels * len(counts) + classes)
        if len(pairs) > len(np.unique(levels)):
            continue
        has_few_levels = len(pairs) * _ROWS_A_LEVEL <= len(y)
        has_cuts = column.dtype.kind != "O" and np.count_nonzero(np.diff(pairs % len(counts))) <= len(counts)
        if has_few_levels or has_cuts:
            yield f"The column {name!r} alone tells the class of every row."
