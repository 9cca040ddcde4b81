"""The training rows in the layout that kernels read, and their ways to read it."""

from functools import cached_property
from typing import Any

import numpy as np

from pymoo_trees.kernels.runtime.jit import inner
from pymoo_trees.kernels.runtime.simd import Lanes, pointer
from pymoo_trees.kernels.runtime.workspace import (
    BLOCK,
    COLUMN,
    LEVEL,
    OFF,
    ON,
    ROW_MULTIPLE,
    SOURCE_WIDTH,
    aligned_zeros,
)
from pymoo_trees.statistics.domain import Domain

_COPY_ROWS = 8192


class Table:
    """Columns of numbers or of categories' codes, then targets or class codes, then the root of each row's weight.

    Row r of the table is the user's row ``order[r]``. `inputs` has a row for each input: its column of `X`, the code
    of which it is the indicator or else -1, and the feature that it counts as. Its value is ``(x - centre) / spread``.
    `near` and `far` are two boxes around the rows. A formula must be finite and tame in the first, and is the less
    trusted the wider it ranges in the second. From `spare_row` on, there is room for a sample of `n_spare` rows.
    """

    def __init__(
        self,
        X: np.ndarray,
        inputs: np.ndarray,
        targets: np.ndarray,
        weights: np.ndarray | None,
        order: np.ndarray,
        scales: np.ndarray,
        n_spare: int = 0,
    ) -> None:
        self.n_rows, self.first_target = X.shape
        self.order, (self.centres, self.spreads) = order, scales
        column_of, level_of, feature_of = inputs.T
        off, on = (np.array([[0.0], [1.0]]) - self.centres) / self.spreads
        self.sources, is_number = np.column_stack([column_of, level_of, off, on, feature_of]), level_of < 0
        centres, spreads = np.zeros(X.shape[1]), np.ones(X.shape[1])
        centres[column_of[is_number]], spreads[column_of[is_number]] = scales[:, is_number]
        self.spare_row = padded(self.n_rows)
        shape = X.shape[1] + targets.shape[1] + 1, self.spare_row + padded(n_spare) + 8  # 8 avoids one cache set
        self.columns = aligned_zeros(8 * shape[0] * shape[1]).view(np.float64).reshape(shape)
        for start in range(0, self.n_rows, _COPY_ROWS):
            rows = order[start : start + _COPY_ROWS]
            block = self.columns[:, start : start + len(rows)]
            block[: self.first_target] = ((X[rows] - centres) / spreads).T
            block[self.first_target : -1] = targets[rows].T
            block[-1] = 1.0 if weights is None else np.sqrt(weights[rows])
        self.columns[:-1, self.n_rows :] = self.columns[:-1, :1]  # padding is a real row with no weight
        held = self.columns[: self.first_target, : self.n_rows]
        low, high, means = (summary(held, axis=1)[column_of] for summary in (np.min, np.max, np.mean))
        for column in np.unique(column_of[~is_number]):
            at = np.flatnonzero(column_of == column)
            shares = np.bincount(held[column].astype(int) + 1, minlength=len(at) + 1)[level_of[at] + 1] / self.n_rows
            low[at], high[at] = np.where(shares < 1, off[at], on[at]), np.where(shares > 0, on[at], off[at])
            means[at] = off[at] + shares * (on[at] - off[at])
        gaps = np.array([abs(column).min() for column in held])[column_of]
        medians = np.where(is_number, np.median(abs(held[:, :_COPY_ROWS]), axis=1)[column_of], np.inf)
        self.domain = Domain(low, high, gaps, medians)
        self.near, self.far = self.domain.near().box, self.domain.far(means).box

    @cached_property
    def place(self) -> np.ndarray:
        """Where each of the user's rows is."""
        return np.argsort(self.order)

    def hold(self, rows: np.ndarray, weights: np.ndarray) -> range:
        """Copy some of the user's rows to the spare ones, with other weights, and say where they are."""
        spare = self.columns[:, self.spare_row :]
        spare[:-1, : len(rows)] = self.columns[:-1, self.place[rows]]
        spare[-1] = np.pad(np.sqrt(weights), (0, spare.shape[1] - len(rows)))
        return range(self.spare_row, self.spare_row + len(rows))

    def settings(self) -> dict[str, int]:
        """The workspace's fields, which hold for as long as this object lives."""
        addresses = {name: getattr(self, name).ctypes.data for name in ("columns", "sources", "near", "far")}
        n_columns, stride = self.columns.shape
        return addresses | {"column_stride": stride, "first_target": self.first_target, "weight_column": n_columns - 1}


def padded(n_rows: int) -> int:
    return -(-n_rows // ROW_MULTIPLE) * ROW_MULTIPLE


def has_code(codes: Lanes, code: Lanes) -> Lanes:
    return abs(codes - code) < 0.5


@inner
def rows_in(table: Any, block: int) -> int:
    return min(BLOCK, table.n_rows - block)


@inner
def table_column(table: Any, column: int, block: int) -> Any:
    return pointer(table.columns, column * table.column_stride + table.first_row + block)


@inner
def target_column(table: Any, target: int, block: int) -> Any:
    return table_column(table, table.first_target + target, block)


@inner
def root_weights(table: Any, block: int) -> Any:
    return table_column(table, table.weight_column, block)


@inner
def source_of(table: Any, index: int) -> Any:
    return pointer(table.sources, index * SOURCE_WIDTH)


@inner
def input_value(table: Any, index: int, row: int) -> float:
    source = source_of(table, index)
    value = table_column(table, int(source[COLUMN]), 0)[row]
    return value if source[LEVEL] < 0 else source[ON if value == source[LEVEL] else OFF]
