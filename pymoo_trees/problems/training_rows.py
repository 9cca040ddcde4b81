"""The user's table, checked and encoded once."""

from __future__ import annotations

from typing import Any

import numpy as np

from pymoo_trees.errors import InputError
from pymoo_trees.models.inputs import Inputs


class TrainingRows:
    """The rows that have any weight. `columns` has one column for each of the user's, with categories as codes.

    `sources` has a row for each input: the column that it reads, the code of which it is the indicator or else -1,
    and the user's column that it counts as.
    """

    def __init__(self, X: Any, y: np.ndarray, sample_weight: Any) -> None:
        self.inputs = inputs = Inputs.fit(X)
        self.columns, self.y = inputs.compact(X), y
        if len(y) != len(self):
            raise InputError(f"X and y have inconsistent numbers of samples: {len(self):,} and {len(y):,}.")
        self.weights = _check_weights(sample_weight, len(self))
        if self.weights is not None and not self.weights.all():
            kept = self.weights > 0
            self.columns, self.y, self.weights = self.columns[kept], y[kept], self.weights[kept]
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

    def append_input(self, values: np.ndarray, feature: int) -> int:
        """Add a numeric input that derives from one of the user's columns, and return its index."""
        self.sources = np.vstack([self.sources, [self.columns.shape[1], -1, feature]])
        self.columns = np.column_stack([self.columns, values])
        return self.n_inputs - 1


class EncodedRows:
    """A matrix with a column for each of the user's inputs. Only the rows that are asked for are written out."""

    def __init__(self, rows: TrainingRows) -> None:
        self._rows, self.shape = rows, (len(rows), len(rows.inputs))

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


def _check_weights(sample_weight: Any, n_rows: int) -> np.ndarray | None:
    if sample_weight is None:
        return None
    weights = np.asarray(sample_weight, float)
    if weights.shape != (n_rows,) or not (np.isfinite(weights) & (weights >= 0)).all() or not weights.any():
        raise InputError(f"sample_weight needs a finite number of at least 0 for each of {n_rows} rows, not all zero.")
    return weights
