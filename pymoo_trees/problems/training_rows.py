"""The user's table, checked and encoded once."""

from __future__ import annotations

from typing import Any

import numpy as np

from pymoo_trees.errors import InputError
from pymoo_trees.models.inputs import Inputs


class TrainingRows:
    """The rows that have any weight. `columns` has one column for each of the user's, with categories as codes.

    Input i reads column ``column_of[i]``: as a number if ``level_of[i]`` is -1, or else as the indicator of that code.
    It counts as the user's column ``feature_of[i]``.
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
        self.column_of = self.feature_of = np.array(inputs.column_of)
        self.level_of = np.concatenate([range(len(column.categories)) or [-1] for column in inputs.schema])

    def __len__(self) -> int:
        return len(self.columns)

    def values(self, index: int) -> np.ndarray:
        """One input in every row."""
        column, level = self.columns[:, self.column_of[index]], self.level_of[index]
        return column if level < 0 else (column == level).astype(float)


class EncodedRows:
    """A matrix with a column for each of the user's inputs. Only the rows that are asked for are written out."""

    def __init__(self, rows: TrainingRows) -> None:
        self._rows, self.shape = rows, (len(rows), len(rows.inputs))

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, key: Any) -> np.ndarray:
        chosen, *others = key if isinstance(key, tuple) else (key,)
        levels = self._rows.level_of[: self.shape[1]]
        values = self._rows.columns[chosen].take(self._rows.column_of[: self.shape[1]], axis=-1)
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
