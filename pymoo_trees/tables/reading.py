"""From a file to a clean DataFrame."""

import os
import re
from collections import Counter
from collections.abc import Collection, Sequence
from pathlib import Path

import pandas as pd

from pymoo_trees.errors import InputError, unknown
from pymoo_trees.tables.cells import LayoutError, are_labels, as_text, interpret
from pymoo_trees.tables.delimited import DelimitedFile, too_many_cells
from pymoo_trees.tables.layout import Grid, Layout, advice
from pymoo_trees.tables.names import find_column, matching, tidy
from pymoo_trees.tables.times import ORDERS, as_times
from pymoo_trees.tables.workbooks import Sheet

UNNAMED = "unnamed "
WORKBOOKS = (".xlsx", ".xlsm")
PARQUET = (".parquet", ".pq")
UNREADABLE = {
    ".zip": "is an archive. Unpack it first",
    ".xls": "is an old kind of workbook. Save it as .xlsx",
    ".ods": "is an OpenDocument workbook. Save it as .xlsx",
}
_TOTAL = re.compile(r"((grand |sub)?totals?|sum|mean|average):?", re.IGNORECASE)
_FEWEST_COMPACT_DATES = 5  # fewer numbers may all look like 20240131 by chance


def read_table(
    path: str | os.PathLike[str],
    *,
    sep: str | None = None,
    decimal: str | None = None,
    header_row: int | None = None,
    data_rows: str | None = None,
    date_order: str | None = None,
    sheet: str | None = None,
    encoding: str = "utf-8-sig",
    missing: Sequence[str] = (),
    ignore: Sequence[str] = (),
    text: Sequence[str] = (),
    numbers: Sequence[str] = (),
    columns: Sequence[str] | None = None,
    targets: Sequence[str] = (),
) -> pd.DataFrame:
    """Read a CSV, TSV (compressed too), Excel or Parquet file. The index holds each row's number in the file.

    The separator, the decimal mark, the header's row and the sheet are found unless given. `data_rows` is FIRST:LAST.
    `missing` lists more words that mean "no value". `text` and `numbers` name columns whose kind is known. `columns`
    reads only those, and gives them the caller's spelling; `ignore` reads all but those. `targets` must be there.
    """
    path = Path(path)
    layout = Layout.given(header_row, data_rows)
    _check(path, decimal, date_order)
    suffix = path.suffix.lower()
    source: Sheet | DelimitedFile | None = None
    try:
        if suffix in PARQUET:
            grid = _read_parquet(path, layout)
        else:
            source = Sheet(path, layout, sheet) if suffix in WORKBOOKS else DelimitedFile(path, layout, sep, encoding)
            grid = source.grid(decimal, missing, text)
        names, body = _named_columns(grid)
        headings = list(names.values())
        _require(headings, targets)
        chosen = _chosen(names, ignore, columns)
        texts = {find_column(headings, name) for name in text}
        numerics = {find_column(headings, name) for name in numbers}
        table = {}
        for at, name in chosen:
            column = body[at].rename(name)
            is_numeric = names[at] in numerics
            if names[at] in texts or (source is None and not is_numeric and _is_typed_as_text(column)):
                table[name] = as_text(column, missing)
            elif not is_numeric and (times := _times(column, missing, date_order)) is not None:
                table[name] = times
            else:
                table[name] = interpret(
                    column, decimal=decimal, likely_decimal=grid.decimal, missing=missing, numeric=is_numeric
                )
    except LayoutError as error:
        options = advice(source.rows(), columns or targets) if source else ""
        is_followed = f"--header-row {header_row} --data-rows {data_rows}." in options
        sentences = error.cause, "" if is_followed else options, error.remedy
        raise InputError(f"{path}: {' '.join(filter(None, sentences))}") from error
    except InputError as error:
        raise InputError(f"{path}: {error}") from error
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror or error}.") from error
    return pd.DataFrame(table, index=body.index.rename("row"))


def _check(path: Path, decimal: str | None, date_order: str | None) -> None:
    if decimal not in (None, ".", ","):
        raise InputError(f"--decimal takes . or , and not {decimal!r}.")
    if date_order not in (None, *ORDERS):
        raise unknown("--date-order", date_order, ORDERS)
    if path.is_dir() or not path.exists():
        raise InputError(f"{path} is a folder, not a table." if path.is_dir() else f"There is no file {path}.")
    if path.suffix.lower() in UNREADABLE:
        raise InputError(f"{path} {UNREADABLE[path.suffix.lower()]}.")


def _read_parquet(path: Path, layout: Layout) -> Grid:
    try:
        frame = pd.read_parquet(path)
    except ValueError as error:
        raise InputError("The file is not in the Parquet format, or is damaged.") from error
    frame = frame.reset_index(drop=not any(frame.index.names))
    body = frame.set_axis(range(frame.shape[1]), axis=1).set_axis(pd.RangeIndex(1, len(frame) + 1))
    return Grid([str(name) for name in frame.columns], body.loc[layout.first : layout.last])


def _is_typed_as_text(column: pd.Series) -> bool:
    """For a file that has types. Text that repeats is categories there, as it is in a DataFrame."""
    if pd.api.types.infer_dtype(column) != "string":
        return isinstance(column.dtype, pd.CategoricalDtype)
    cells = column.dropna()
    return cells.str.isdecimal().all() and are_labels(cells.tolist())


def _times(column: pd.Series, missing: Collection[str], order: str | None) -> pd.Series | None:
    if column.dtype.kind not in "biuf":
        return as_times(column.mask(column.isin(list(missing))) if missing else column, order)
    if not (19000101 <= column.min() <= column.max() <= 20991231 and column.nunique() >= _FEWEST_COMPACT_DATES):
        return None
    dates = pd.to_datetime(as_text(column), format="%Y%m%d", errors="coerce")
    return dates if dates.count() == column.count() else None


def _require(headings: Sequence[str], names: Sequence[str]) -> None:
    for name in names:
        try:
            find_column(headings, name)
        except InputError as error:
            raise LayoutError(str(error)) from None


def _named_columns(grid: Grid) -> tuple[dict[int, str], pd.DataFrame]:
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
                raise too_many_cells(filled[at].idxmax())
            names[at] = f"{UNNAMED}{at + 1}"
    body = grid.body if in_use.all() else grid.body[in_use]
    _refuse_totals(body[list(names)])
    return names, body


def _is_filled(column: pd.Series) -> pd.Series:
    return column.notna() if column.dtype.kind in "ifbmM" else column.notna() & (column.astype(str).str.strip() != "")


def _refuse_totals(body: pd.DataFrame) -> None:
    last = body.iloc[-1].dropna()
    label = str(last.iloc[0]).strip()
    if len(body) > 2 and _TOTAL.fullmatch(label) and (body[last.index[0]] == last.iloc[0]).sum() == 1:
        raise InputError(
            f"The last row, {body.index[-1]}, is labelled {label!r} and looks like a summary. Delete it, or end the "
            f"table above it with --data-rows :{body.index[-2]}."
        )


def _chosen(names: dict[int, str], ignore: Sequence[str], columns: Sequence[str] | None) -> list[tuple[int, str]]:
    """The positions to read, each with the name to give it."""
    headings = list(names.values())
    if columns is None:
        ignored = {find_column(headings, name) for name in ignore}
        chosen = [(at, name) for at, name in names.items() if name not in ignored]
    else:
        if absent := [repr(name) for name in columns if not matching(headings, name)]:
            raise LayoutError(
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
