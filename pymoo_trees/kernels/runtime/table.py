"""The training rows in the layout that kernels read."""

from collections.abc import Sequence

import numpy as np

from pymoo_trees.kernels.runtime.workspace import ROW_MULTIPLE, aligned_zeros
from pymoo_trees.statistics.domain import Domain

_COPY_ROWS = 8192


class Table:
    """Columns of inputs, then targets or class codes, then the root of each row's weight.

    Row r of the table is the user's row ``order[r]``. An input is held as ``(x - centre) / spread``.
    `near` and `far` have the bounds of two boxes around the rows. A formula must be finite and tame in the first,
    and is the less trusted the wilder it is in the second.
    """

    def __init__(
        self,
        X: np.ndarray,
        targets: np.ndarray,
        weights: np.ndarray | None,
        order: np.ndarray,
        centres: np.ndarray,
        spreads: np.ndarray,
        column_of: Sequence[int],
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
        self.columns_of = np.array(column_of, float)
        inputs = self.columns[:n_inputs]
        domain = Domain(inputs.min(axis=1), inputs.max(axis=1))
        self.near, self.far = domain.near().bounds, domain.far(inputs[:, : self.n_rows].mean(axis=1)).bounds


def padded(n_rows: int) -> int:
    return -(-n_rows // ROW_MULTIPLE) * ROW_MULTIPLE
