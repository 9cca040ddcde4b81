"""The training rows in the layout that kernels read."""

from collections.abc import Sequence

import numpy as np

from pymoo_trees.kernels.workspace import ROW_MULTIPLE, aligned_zeros

_COPY_ROWS = 8192


class Table:
    """Columns of inputs, then targets or class codes, then the root of each row's weight.

    Row r of the table is the user's row ``order[r]``. An input is held as ``(x - centre) / spread``.
    """

    def __init__(
        self,
        X: np.ndarray,
        targets: np.ndarray,
        weights: np.ndarray | None,
        order: np.ndarray,
        centres: np.ndarray,
        spreads: np.ndarray,
    ) -> None:
        self.n_rows, n_inputs = X.shape
        self.order, self.centres, self.spreads = order, centres, spreads
        shape = n_inputs + targets.shape[1] + 1, padded(self.n_rows) + 8  # the 8 keeps columns off one cache set
        self.columns = aligned_zeros(8 * shape[0] * shape[1]).view(np.float64).reshape(shape)
        for start in range(0, self.n_rows, _COPY_ROWS):
            rows = order[start : start + _COPY_ROWS]
            block = self.columns[:, start : start + len(rows)]
            block[:n_inputs] = ((X[rows] - centres) / spreads).T
            block[n_inputs:-1] = targets[rows].T
            block[-1] = 1.0 if weights is None else np.sqrt(weights[rows])
        self.columns[:-1, self.n_rows :] = self.columns[:-1, :1]  # padding is a real row with no weight
        self.ranges = np.zeros((n_inputs, 3))

    def set_ranges(self, margin: float, column_of: Sequence[int]) -> None:
        """Record where a formula must stay finite: `margin` of its range beyond each input, but not across zero."""
        inputs = self.columns[: len(self.ranges)]
        low, high = inputs.min(axis=1), inputs.max(axis=1)
        reach = margin * (high - low)
        self.ranges[:, 0] = np.where(low >= 0, np.maximum(low - reach, low / 2), low - reach)
        self.ranges[:, 1] = np.where(high <= 0, np.minimum(high + reach, high / 2), high + reach)
        self.ranges[:, 2] = column_of


def padded(n_rows: int) -> int:
    return -(-n_rows // ROW_MULTIPLE) * ROW_MULTIPLE
