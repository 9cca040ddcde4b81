"""The training rows as scikit-learn hands them over: checked, weighted and split."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from pymoo_trees.errors import InputError
from pymoo_trees.formula.columns import Table, unmasked
from pymoo_trees.formula.inputs import Inputs, TimeColumn
from pymoo_trees.results.inference.measurements import checked_measurements, checked_sigma
from pymoo_trees.tables.latest import is_latest, time_column


class Rows(NamedTuple):
    X: Any
    y: Any
    weights: np.ndarray | None
    sigma: np.ndarray | None = None
    groups: np.ndarray | None = None

    @property
    def loss_weights(self) -> np.ndarray | None:
        return self.weights if self.sigma is None else self.sigma**-2.0

    def take(self, mask: np.ndarray) -> Rows:
        return Rows(*(None if part is None else part[mask] for part in self))

    def without_zero_weights(self) -> Rows:
        if self.weights is None:
            return self
        if not self.weights.any():
            raise InputError("Every row has a weight of zero.")
        rows = self if self.weights.all() else self.take(self.weights > 0)
        return rows._replace(weights=None) if np.all(rows.weights == 1) else rows


@contextmanager
def as_input_error() -> Iterator[None]:
    """For scikit-learn's own checks of input, whose messages are clear already."""
    try:
        yield
    except InputError:
        raise
    except ValueError as error:
        raise InputError(str(error)) from None


def check_rows(X: Any, y: Any, sample_weight: Any, sigma: Any = None) -> Rows:
    table = Table(X)
    if len(y) != table.n_rows:
        raise InputError(f"X and y have inconsistent numbers of samples: {table.n_rows:,} and {len(y):,}.")
    if sigma is not None:
        checked_measurements(y, table.n_rows, sample_weight, sigma)
        return Rows(table.data, y, None, checked_sigma(sigma, table.n_rows))
    return Rows(table.data, y, _check_weights(sample_weight, table.n_rows))


def _check_weights(sample_weight: Any, n_rows: int) -> np.ndarray | None:
    if sample_weight is None:
        return None
    with as_input_error():
        weights = np.asarray(unmasked(sample_weight), dtype=float)
    if weights.shape != (n_rows,):
        raise InputError(f"sample_weight needs one number for each of the {n_rows} rows, not shape {weights.shape}.")
    if not (np.isfinite(weights) & (weights >= 0)).all():
        raise InputError("sample_weight must be finite and not negative.")
    return weights


def set_aside(
    rows: Rows,
    share: float,
    strata: np.ndarray,
    seed: int,
    units: np.ndarray | None = None,
    dates: np.ndarray | None = None,
) -> tuple[Rows, Rows]:
    """Training and validation rows, with this share of each stratum in the second.

    Rows with the same number in `units` stay together. With `dates`, the latest rows are set aside instead.
    """
    # The model must meet every class, category and kind of gap in training.
    needed = np.zeros(len(strata), bool)
    order = np.random.default_rng(seed).permutation(len(strata)) if dates is None else np.argsort(dates, kind="stable")
    for kinds in (strata, *_kinds_of_cell(rows.X)):
        needed[order[np.unique(kinds[order], return_index=True)[1]]] = True
    aside = np.zeros(len(strata), bool)
    if dates is not None:
        aside = is_latest(pd.Series(dates), share) & ~needed
    elif units is None:
        for stratum in np.unique(strata):
            members = order[strata[order] == stratum]
            aside[members[~needed[members]][: round(share * len(members))]] = True
    else:
        if np.isin(units, units[needed]).all():  # a column names the groups, and the search will not use it
            needed = units == units[order[0]]
        spare = np.random.default_rng(seed).permutation(np.setdiff1d(units, units[needed]))
        aside = np.isin(units, spare[: max(round(share * len(np.unique(units))), 1)])
    if not aside.any():
        raise InputError(f"validation_fraction={share} sets aside none of the {len(strata)} sample(s).")
    return rows.take(~aside), rows.take(aside)


def dates_of(rows: Rows) -> np.ndarray | None:
    """The days by which rows are set aside, unless they have groups or no dates."""
    table = Table(rows.X)
    days = {
        column.name: np.datetime64(column.origin, "s") + column.numbers(table, at) * np.timedelta64(86_400, "s")
        for at, column in enumerate(Inputs.fit(rows.X).schema)
        if isinstance(column, TimeColumn) and column.origin
    }
    name = time_column(pd.DataFrame(days), None) if rows.groups is None else None
    return None if name is None else days[name]


def _kinds_of_cell(X: Any) -> Iterator[np.ndarray]:
    table = Table(X)
    inputs = Inputs.fit(X)
    for at, column in enumerate(inputs.schema):
        if column.categories:
            yield column.labels(table, inputs.source_of(at))[0]
        elif column.fill is not None:
            yield np.isnan(column.numbers(table, at))
