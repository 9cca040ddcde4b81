"""From a file to a clean DataFrame."""

import os
import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from pymoo_trees.errors import InputError
from pymoo_trees.tables import formats
from pymoo_trees.tables.cells import as_text, interpret
from pymoo_trees.tables.names import find_column, matching, tidy

UNNAMED = "unnamed "
_TOTAL = re.compile(r"((grand |sub)?totals?|sum|mean|average):?", re.IGNORECASE)


def read_table(
    path: str | os.PathLike[str],
    *,
    sep: str | None = None,
    decimal: str | None = None,
    header_row: int | None = None,
    sheet: str | None = None,
    encoding: str = "utf-8-sig",
    missing: Sequence[str] = (),
    ignore: Sequence[str] = (),
    text: Sequence[str] = (),
    numbers: Sequence[str] = (),
    columns: Sequence[str] | None = None,
) -> pd.DataFrame:
    """Read a CSV, TSV (compressed too), Excel or Parquet file. The index holds each row's number in the file.

    The separator, the decimal mark, the header's row and the sheet are found unless given. `missing` lists more words
    that mean "no value". `text` and `numbers` name columns whose kind is known. `columns` reads only those, and gives
    them the caller's spelling; `ignore` reads all but those.
    """
    path = Path(path)
    if decimal not in (None, ".", ","):
        raise InputError(f"--decimal takes . or , and not {decimal!r}.")
    if path.is_dir() or not path.exists():
        raise InputError(f"{path} is a folder, not a table." if path.is_dir() else f"There is no file {path}.")
    if path.suffix.lower() == ".zip":
        raise InputError(f"{path} is an archive. Unpack it first.")
    try:
        if path.suffix.lower() in formats.WORKBOOKS:
            grid = formats.read_workbook(path, sheet, header_row)
        elif path.suffix.lower() in formats.PARQUET:
            grid = formats.read_parquet(path)
        else:
            grid = formats.read_delimited(
                path, sep, decimal, header_row, encoding, missing, is_text=lambda name: bool(matching(text, name))
            )
        names, body = _named_columns(grid)
        chosen = _chosen(names, ignore, columns)
        texts, numerics = ({find_column(list(names.values()), name) for name in kind} for kind in (text, numbers))
        table = {}
        for at, name in chosen:
            column = body[at].rename(name)
            if names[at] in texts or isinstance(column.dtype, pd.CategoricalDtype):
                table[name] = as_text(column, missing)
            else:
                table[name] = interpret(
                    column, decimal=decimal, likely_decimal=grid.decimal, missing=missing, numeric=names[at] in numerics
                )
    except InputError as error:
        raise InputError(f"{path}: {error}") from error
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror or error}.") from error
    return pd.DataFrame(table, index=body.index.rename("row"))


def _named_columns(grid: formats.Grid) -> tuple[dict[int, str], pd.DataFrame]:
    """The name at each position in use, and the rows that are not empty."""
    filled = pd.DataFrame({at: _is_filled(column) for at, column in grid.body.items()}, index=grid.body.index)
    in_use = filled.any(axis=1)
    if not in_use.any():
        raise InputError("The table has a header but no rows.")
    names = {}
    for at in filled:
        if at < len(grid.header) and tidy(grid.header[at]):
            names[at] = tidy(grid.header[at])
        elif filled[at].any():
            if at >= len(grid.header):
                raise InputError(formats.too_many_cells(filled[at].idxmax()))
            names[at] = f"{UNNAMED}{at + 1}"
    body = grid.body if in_use.all() else grid.body[in_use]
    _refuse_totals(body[list(names)])
    return names, body


def _is_filled(column: pd.Series) -> pd.Series:
    return column.notna() if column.dtype.kind in "ifb" else column.notna() & (column.astype(str).str.strip() != "")


def _refuse_totals(body: pd.DataFrame) -> None:
    last = body.iloc[-1].dropna()
    label = str(last.iloc[0]).strip()
    if len(body) > 2 and _TOTAL.fullmatch(label) and (body[last.index[0]] == last.iloc[0]).sum() == 1:
        raise InputError(f"The last row, {body.index[-1]}, is labelled {label!r} and looks like a summary. Delete it.")


def _chosen(names: dict[int, str], ignore: Sequence[str], columns: Sequence[str] | None) -> list[tuple[int, str]]:
    """The positions to read, each with the name to give it."""
    headings = list(names.values())
    if columns is None:
        ignored = {find_column(headings, name) for name in ignore}
        chosen = [(at, name) for at, name in names.items() if name not in ignored]
    else:
        if absent := [repr(name) for name in columns if not matching(headings, name)]:
            raise InputError(
                f"Needed but missing: {', '.join(absent[:40])}. The table has: {', '.join(headings[:40])}."
            )
        found = {name: find_column(headings, name) for name in columns}
        positions = {heading: at for at, heading in names.items()}
        chosen = [(positions[heading], name) for name, heading in found.items()]
    counts = Counter(headings)
    if repeated := [names[at] for at, _ in chosen if counts[names[at]] > 1]:
        raise InputError(
            f"{counts[repeated[0]]} columns are named {repeated[0]!r}. Rename them, or leave them out with --ignore."
        )
    if shared := [at for at, count in Counter(at for at, _ in chosen).items() if count > 1]:
        wanted = " and ".join(repr(name) for at, name in chosen if at == shared[0])
        raise InputError(f"The columns {wanted} are needed, but the table has only {names[shared[0]]!r}.")
    return chosen
