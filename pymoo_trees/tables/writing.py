"""CSV that a spreadsheet opens without running any of it."""

import os
import re
from typing import TextIO

import pandas as pd

from pymoo_trees.files import write_text

_FORMULA = re.compile(r"\s*[=+\-@].|[\t\r]", re.DOTALL)
_NUMBER = re.compile(r"[+-](\d+\.?\d*|\.\d+)([eE][+-]?\d+)?")


def write_csv(frame: pd.DataFrame, destination: str | os.PathLike[str] | TextIO) -> None:
    """Write the columns, without the index. Text that a spreadsheet would run gets a leading apostrophe."""
    columns = [_guarded(column) for _, column in frame.reset_index(drop=True).items()]
    safe = pd.DataFrame(dict(enumerate(columns)))
    header = [_as_text(name) for name in frame.columns]
    # The csv module quotes only those line breaks that are in its terminator, and a bare \r would start a new row.
    ending = "\r\n" if _holds_return(safe, header) else "\n"
    if isinstance(destination, str | os.PathLike):
        write_text(destination, safe.to_csv(index=False, header=header, lineterminator=ending))
    else:
        safe.to_csv(destination, index=False, header=header, lineterminator=ending)


def _guarded(column: pd.Series) -> pd.Series:
    return column if pd.api.types.is_numeric_dtype(column) else column.astype(object).map(_as_text)


def _as_text(cell: object) -> object:
    if isinstance(cell, str) and _FORMULA.match(cell) and not _NUMBER.fullmatch(cell):
        return "'" + cell
    return cell


def _holds_return(frame: pd.DataFrame, header: list[object]) -> bool:
    texts = [header, *(column.tolist() for _, column in frame.select_dtypes(exclude="number").items())]
    return any(isinstance(cell, str) and "\r" in cell for cells in texts for cell in cells)
