"""A front as a table that fits the terminal."""

import shutil
from collections.abc import Sequence

import numpy as np
import pandas as pd

from pymoo_trees.cli.terminal import counted
from pymoo_trees.exports.text import one_line
from pymoo_trees.results.display import summary
from pymoo_trees.results.front import Front

_MOST_ROWS = 24
_NARROWEST_FORMULA = 30


def front_lines(front: Front, table: pd.DataFrame, chosen: int) -> list[str]:
    """`table` holds the numbers to show. Of a long front, rows are shown at even steps."""
    shown = np.union1d(np.linspace(0, len(front) - 1, min(len(front), _MOST_ROWS)).round().astype(int), [chosen])
    rows = (
        table.drop(columns="description_length", errors="ignore")
        .iloc[shown]
        .assign(formula=[summary(front[at]) for at in shown])
    )
    rows.insert(0, "model", [f"> {at}" if at == chosen else str(at) for at in shown], allow_duplicates=True)
    part = f", of which {len(shown)} are shown; front.csv has all" if len(shown) < len(front) else ""
    return [f"The front has {counted(len(front), 'model')}{part}:", *table_lines(rows)]


def table_lines(table: pd.DataFrame) -> list[str]:
    """Columns flush right, and the last one flush left and cut at the terminal's edge."""
    *numbers, last = ([str(name), *_cells(column)] for name, column in table.items())
    starts = ["  ".join(cells) for cells in zip(*map(_flush_right, numbers), strict=True)]
    room = max(shutil.get_terminal_size((120, 0)).columns - len(starts[0]) - 3, _NARROWEST_FORMULA)
    ends = (text if len(text) <= room else text[: room - 3] + "..." for text in last)
    return [f"{start}  {end}" for start, end in zip(starts, ends, strict=True)]


def _cells(column: pd.Series) -> list[str]:
    if column.dtype.kind != "f":
        return [one_line(cell) for cell in column]
    is_score = str(column.name).startswith(("train ", "test "))
    return ["-" if np.isnan(v) else f"{v:z.4f}" if is_score and abs(v) < 100 else f"{v:.4g}" for v in column]


def _flush_right(cells: Sequence[str]) -> list[str]:
    return [cell.rjust(max(map(len, cells))) for cell in cells]
