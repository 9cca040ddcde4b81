"""A centre and a spread that a few wild cells cannot set."""

from __future__ import annotations

import numpy as np

_FENCE = 5.0  # widths of the bulk, beyond which a cell is wild
_SPOILT = 2.0  # how many times wider the wild cells must make a column before they are left out


def standard_scale(values: np.ndarray) -> tuple[float, float]:
    """The mean and the standard deviation; or those of the other cells, if a few far ones would set them."""
    low, high = _bulk(values)
    if low >= high:  # nearly all cells are alike, so only the others can tell what is far
        low, high = _bulk(np.unique(values))
    if low < high:
        tame = values[(values >= low - _FENCE * (high - low)) & (values <= high + _FENCE * (high - low))]
        if values.std() > _SPOILT * tame.std():
            values = tame
    return values.mean(), values.std()


def _bulk(values: np.ndarray) -> tuple[float, float]:
    """The range without the outer twentieth, or at least one cell, at each end."""
    outer = min(-(-len(values) // 20), len(values) - 1)
    ordered = np.partition(values, [outer, -1 - outer])
    return ordered[outer], ordered[-1 - outer]
