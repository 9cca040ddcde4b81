"""The user's table, checked and encoded once."""

from __future__ import annotations

from functools import cached_property
from typing import Any

import numpy as np

from pymoo_trees.errors import InputError
from pymoo_trees.formula.columns import Table
from pymoo_trees.formula.inputs import Inputs
from pymoo_trees.scoring.rare_rows import UnequalSampling, sampling_for
from pymoo_trees.statistics.likelihood import spreads_of
from pymoo_trees.statistics.noise import Observations
from pymoo_trees.statistics.shortlist import shortlist
from pymoo_trees.statistics.threads import one_thread

_WIDE = 64  # columns
_SCREENED_CELLS = 2**23


class TrainingRows:
    """The rows that have any weight. `columns` has one column for each of the user's, with categories as codes.

    `sources` has a row for each input: the column that it reads, the code of which it is the indicator or else -1,
    and the user's column that it counts as. `observations` holds the rows that `is_kept` marks; its `y` is class codes
    if it `has_labels`.
    """

    def __init__(self, X: Any, observations: Observations, is_kept: np.ndarray, has_labels: bool = False) -> None:
        self.inputs = inputs = Inputs.fit(X)
        self.columns = inputs.compact(X) if is_kept.all() else inputs.compact(X)[is_kept]
        if observations.noise.groups is not None:
            _blank_group_labels(self.columns, inputs, observations.noise.groups)
        self.observations, self.y, self.weights = observations, observations.y, observations.weights
        self._has_labels = has_labels
        table = Table(X).data
        self.given: Any = table if is_kept.all() else table[is_kept]  # as the user gave them
        self._samplings: dict[int, UnequalSampling | None] = {}
        if len(self) < 2:
            raise InputError("A fit needs at least 2 rows, but there is only 1 sample.")
        levels = np.concatenate([range(len(column.categories)) or [-1] for column in inputs.schema])
        self.sources = np.column_stack([inputs.column_of, levels, inputs.column_of])

    def __len__(self) -> int:
        return len(self.columns)

    @property
    def n_inputs(self) -> int:
        return len(self.sources)

    def values(self, index: int) -> np.ndarray:
        """One input in every row."""
        column, level, _ = self.sources[index]
        return self.columns[:, column] if level < 0 else (self.columns[:, column] == level).astype(float)

    def subset(self, count: int, draw: int = 0) -> tuple[np.ndarray, np.ndarray]:
        """Up to `count` rows, the rare ones among them, and weights that undo that favour and keep the table's mean."""
        weights = np.ones(len(self)) if self.weights is None else self.weights
        if count >= len(self):
            return np.arange(len(self)), weights
        if sampling := self.sampling(count):
            chosen = sampling.rows(draw)
            corrected = weights[chosen] / sampling.chances[chosen]
        else:
            chosen = np.random.default_rng(draw).permutation(len(self))[:count]
            corrected = weights[chosen]
        return chosen, corrected * (weights.mean() / corrected.mean())

    @cached_property
    def shortlist(self) -> list[int]:
        """The positions of the columns that a search draws from: all of them, unless the table is wide."""
        if (n_columns := len(self.inputs.schema)) <= _WIDE:
            return list(range(n_columns))
        chosen, _ = self.subset(int(np.clip(_SCREENED_CELLS // n_columns, 512, 4096)))
        y = self.y[chosen]
        if self._has_labels:
            y = y[:, None] == np.argsort(-np.bincount(y), kind="stable")[:16]
        is_category = [bool(column.categories) for column in self.inputs.schema]
        with one_thread():
            return shortlist(self.columns[chosen], is_category, y.reshape(len(y), -1).astype(float), _WIDE // 2)

    def sampling(self, count: int) -> UnequalSampling | None:
        """None unless a plain sample of `count` rows would miss some that matter."""
        if count < len(self) and count not in self._samplings:
            categories = [at for at, column in enumerate(self.inputs.schema) if column.categories]
            levels = [self.columns[:, at].astype(int) + 1 for at in categories] + [self.y] * self._has_labels
            masses = [weights := self.observations.unit_weights]
            if not self._has_labels and self.observations.likelihood.name != "relative":
                targets = self.y.reshape(len(self), -1)
                scores = (targets - np.average(targets, axis=0, weights=weights)) / spreads_of(self.y, weights)
                masses.append(weights * (scores**2).sum(axis=1))
            self._samplings[count] = sampling_for(count, levels, masses)
        return self._samplings.get(count)


def _blank_group_labels(columns: np.ndarray, inputs: Inputs, groups: np.ndarray) -> None:
    """A column that names the groups says nothing of a new group, so the search must not see it."""
    for at, column in enumerate(inputs.schema):
        if column.categories:
            n_pairs = len(np.unique(columns[:, at] + (len(column.categories) + 1) * groups))
            if n_pairs == len(np.unique(columns[:, at])):
                columns[:, at] = -1


def input_groups(inputs: Inputs) -> list[range]:
    """The inputs that each of the user's columns gives: itself, or an indicator for each level.

    Of two levels with no gaps, the second's indicator says it all.
    """
    groups = []
    end = 0
    for column in inputs.schema:
        start, end = end, end + (len(column.categories) or 1)
        groups.append(range(start + (column.is_complete and len(column.categories) == 2), end))
    return groups


class EncodedRows:
    """A matrix with a column for each of the user's inputs. Only the rows that are asked for are written out."""

    def __init__(self, rows: TrainingRows) -> None:
        self._rows, self.compact, self.shape = rows, rows.columns, (len(rows), len(rows.inputs))

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, key: Any) -> np.ndarray:
        chosen, *others = key if isinstance(key, tuple) else (key,)
        columns, levels, _ = self._rows.sources[: self.shape[1]].T
        values = self._rows.columns[chosen].take(columns, axis=-1)
        np.copyto(values, values == levels, where=levels >= 0)
        return values[(..., *others)]

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.asarray(self[:], dtype)
