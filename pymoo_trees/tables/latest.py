"""The latest rows of a table, which are the ones to test on: random rows would let a model see their future."""

import numpy as np
import pandas as pd

from pymoo_trees.errors import InputError
from pymoo_trees.tables.names import find_column


def time_column(X: pd.DataFrame, by: str | None) -> str | None:
    """The column that `by` names, or none for "random". By default the dates: of several, the first in order."""
    if by is not None:
        return None if by == "random" else find_column(list(X), by)
    dates = {name: column.dropna() for name, column in X.items() if column.dtype.kind == "M" and column.nunique() > 1}
    in_order = [name for name, days in dates.items() if days.is_monotonic_increasing or days.is_monotonic_decreasing]
    return next(iter(in_order or dates), None)


def is_latest(times: pd.Series, share: float) -> np.ndarray:
    """Rows of one time stay together, and those of none are for training."""
    if times.dtype.kind not in "iufmM":
        raise InputError(f"The test rows can be the latest by dates or by numbers, and {times.name!r} is neither.")
    n_from_here_on = times.rank(method="max", ascending=False).to_numpy()
    cuts = np.unique(n_from_here_on[n_from_here_on < times.count()])
    return n_from_here_on <= min(cuts, key=lambda cut: abs(cut - share * len(times)), default=0)
