"""A sheet of an Excel workbook."""

import re
import warnings
import zipfile
import zlib
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any

import pandas as pd

from pymoo_trees.errors import InputError, unknown
from pymoo_trees.tables.cells import decimal_mark
from pymoo_trees.tables.layout import FIRST_ROWS, Grid, Layout
from pymoo_trees.tables.names import matching

_MERGE = re.compile(rb"""<(?:\w+:)?mergeCell\s+ref=["']([A-Z]+[0-9]+:[A-Z]+[0-9]+)""")  # text has its < escaped


class Sheet:
    def __init__(self, path: Path, layout: Layout, sheet: str | None) -> None:
        self.layout = layout
        try:
            with warnings.catch_warnings(), pd.ExcelFile(path, engine="openpyxl") as book:
                warnings.simplefilter("ignore", UserWarning)  # openpyxl remarks on styles and extensions that it skips
                name = _choose_sheet(book, sheet)
                self.cells = pd.read_excel(book, name, header=None, dtype=object, keep_default_na=False, na_values=[""])
                self.merged = _merged_ranges(book.book[name])
        except InputError:
            raise
        except (ValueError, KeyError, SyntaxError, zipfile.BadZipFile, zlib.error) as error:
            raise InputError("The file is not an Excel workbook, or is damaged or locked with a password.") from error

    def rows(self) -> Iterator[list[str]]:
        return (["" if pd.isna(cell) else str(cell) for cell in row] for row in self.cells.to_numpy())

    def grid(self, *_: object) -> Grid:
        header_row, header = self.layout.find_header(list(islice(self.rows(), self.layout.head_length)))
        cells = self._spread_merged(header_row, header)
        body = cells.loc[max(header_row + 1, self.layout.first) : self.layout.last].infer_objects()
        texts = (cell for cell in body.head(FIRST_ROWS).to_numpy().flat if isinstance(cell, str))
        return Grid(header, body, decimal_mark(texts))

    def _spread_merged(self, header_row: int, header: list[str]) -> pd.DataFrame:
        """The file holds a merged range's value only in its top left cell. A heading merged downwards enters `header`.

        Rows and columns that only give a cell more room stay empty.
        """
        values = self.cells.to_numpy(object, copy=True)
        in_use = self.cells.notna().any(axis=1).to_numpy()
        for left, top, right, bottom in self.merged:
            if top > values.shape[0] or left > values.shape[1]:
                continue
            value = values[top - 1, left - 1]
            if top > header_row:
                columns = [
                    at for at in range(left - 1, min(right, len(header))) if at == left - 1 or header[at].strip()
                ]
                values[top - 1 + in_use[top - 1 : bottom].nonzero()[0][:, None], columns] = value
            elif top < header_row <= bottom and pd.notna(value):
                header[left - 1] = str(value)
        return pd.DataFrame(values, self.cells.index + 1, dtype=object)


def _merged_ranges(sheet: Any) -> list[tuple[int, int, int, int]]:
    """The left, top, right and bottom of each, from 1. openpyxl lists them only by keeping an object for every cell."""
    from openpyxl.utils import range_boundaries

    with sheet._get_source() as source:
        return [range_boundaries(cells.decode()) for cells in _MERGE.findall(source.read())]


def _choose_sheet(book: pd.ExcelFile, wanted: str | None) -> str:
    names = [str(name) for name in book.sheet_names]
    if wanted is not None:
        if found := matching(names, wanted):
            return names[found[0]]
        if wanted.isdecimal() and 1 <= int(wanted) <= len(names):
            return names[int(wanted) - 1]
        raise unknown("sheet", wanted, names)
    if len(names) == 1:
        return names[0]
    filled = {name: pd.read_excel(book, name, header=None, nrows=FIRST_ROWS).notna().sum(axis=1) for name in names}
    tables = [name for name in names if (filled[name] > 1).sum() > 1] or [name for name in names if filled[name].any()]
    if len(tables) > 1:
        raise InputError(f"The workbook has several tables. Choose with --sheet: {', '.join(tables)}.")
    return (tables or names)[0]
