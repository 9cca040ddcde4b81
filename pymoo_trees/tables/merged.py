"""A workbook's merged cells, whose value the file holds only in the top left one."""

import re
from collections.abc import Iterator
from typing import Any

import pandas as pd

_MERGE = re.compile(
    rb"""<(?:\w+:)?mergeCell\s+ref=["']([A-Z]+[0-9]+:[A-Z]+[0-9]+)"""
)  # a cell's text has its < escaped


def merged_ranges(sheet: Any) -> Iterator[tuple[int, int, int, int]]:
    """The left, top, right and bottom of each range, from 1. openpyxl lists them only by loading every cell."""
    from openpyxl.utils import range_boundaries

    with sheet._get_source() as source:
        return (range_boundaries(cells.decode()) for cells in _MERGE.findall(source.read()))


def spread_merged(cells: pd.DataFrame, sheet: Any, header_row: int, header: list[str]) -> pd.DataFrame:
    """Each cell of a range below the header gets its value, and a heading merged downwards enters `header`.

    Rows and columns that only give a cell more room stay empty.
    """
    values, in_use = cells.to_numpy(object, copy=True), cells.notna().any(axis=1).to_numpy()
    for left, top, right, bottom in merged_ranges(sheet):
        if top > values.shape[0] or left > values.shape[1]:
            continue
        value = values[top - 1, left - 1]
        if top > header_row:
            columns = [at for at in range(left - 1, min(right, len(header))) if at == left - 1 or header[at].strip()]
            values[top - 1 + in_use[top - 1 : bottom].nonzero()[0][:, None], columns] = value
        elif top < header_row <= bottom and pd.notna(value):
            header[left - 1] = str(value)
    return pd.DataFrame(values, cells.index, cells.columns, object)
