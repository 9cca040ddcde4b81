"""Each file format as a grid: the header's cells, and columns of raw values indexed by row number."""

import bz2
import csv
import gzip
import io
import lzma
import re
import warnings
import zipfile
import zlib
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any, TextIO

import pandas as pd

from pymoo_trees.errors import InputError, unknown
from pymoo_trees.tables import comments
from pymoo_trees.tables.cells import decimal_mark, is_number
from pymoo_trees.tables.header import FIRST_ROWS, find_header
from pymoo_trees.tables.merged import spread_merged
from pymoo_trees.tables.names import matching

WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".ods")
PARQUET = (".parquet", ".pq")
_COMPRESSED: dict[str, Callable[..., Any]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
_SEPARATOR_NAMES = {"tab": "\t", r"\t": "\t", "space": " ", "comma": ",", "semicolon": ";"}


@dataclass
class Grid:
    header: list[str]
    body: pd.DataFrame  # columns are positions, and may run past the header
    decimal: str | None = None  # the mark that the file's numbers prove, if any


def read_delimited(
    path: Path,
    sep: str | None,
    decimal: str | None,
    header_row: int | None,
    encoding: str,
    missing: Collection[str],
    is_text: Callable[[str], bool],
) -> Grid:
    piped = None if path.is_file() else path.read_bytes()  # a pipe can be read only once

    def opened() -> TextIO:
        if piped is not None:
            return io.TextIOWrapper(io.BytesIO(piped), encoding=encoding)
        return _COMPRESSED.get(path.suffix.lower(), open)(path, "rt", encoding=encoding)

    try:
        with opened() as stream:
            lines = list(islice(stream, FIRST_ROWS + (header_row or 0)))
        if any("\0" in line for line in lines):
            raise InputError("The file holds NUL characters. If it is UTF-16 text, pass --encoding utf-16-le.")
        lines = ["\n" if comments.MARKUP.fullmatch(line) else line for line in lines]
        sep = _separator(lines, sep)
        rows = list(_rows(lines, sep))
        if re.fullmatch(r"sep=.\s*", lines[0] if lines else ""):
            rows[0] = []
        rows = comments.without_leading_comments(rows, sep, header_row)
        skipped, header = _header(rows, header_row)
        with opened() as stream:
            for _ in range(skipped):
                stream.readline()
            has_others = comments.has_other_lines(stream)
        markup: list[int] = []
        notes: list[int] = []
        if has_others:
            with opened() as stream:
                numbered = islice(enumerate(_rows(stream, sep), 1), skipped, None)
                markup, notes = comments.find_comments(numbered, sep, len(header), missing, is_text(header[0]))
        left_out = {*range(skipped), *(number - 1 for number in (*markup, *notes))}
        rows = [row for at, row in enumerate(rows) if at not in left_out]
        if header[0] == "#" and rows and max(map(len, rows)) == len(header) - 1:
            raise InputError(
                f"Row {skipped} has a name more than the rows have cells. Delete its # if that is no name."
            )
        likely = decimal or decimal_mark(cell for row in rows for cell in row)
        # One column to spare, so that a row with too many cells is seen and not cut short.
        positions = range(max(map(len, [header, *rows])) + 1)
        options: dict[str, Any] = {"sep": sep, "header": None, "names": positions, "skiprows": left_out}
        options |= {"skipinitialspace": True, "skip_blank_lines": False, "keep_default_na": False, "na_values": [""]}
        with opened() as stream, warnings.catch_warnings():
            warnings.simplefilter("ignore", pd.errors.DtypeWarning)  # such columns are read again below
            body = pd.read_csv(stream, decimal="," if likely == "," and sep != "," else ".", **options)
        texts = [at for at in body if body[at].dtype.kind not in "if" or (at < len(header) and is_text(header[at]))]
        if decimal == "," == sep:
            texts = list(body)
        if stale := [at for at in texts if not isinstance(body[at].dtype, pd.StringDtype)]:
            with opened() as stream:
                body[stale] = pd.read_csv(stream, dtype=dict.fromkeys(stale, str), low_memory=False, **options)[stale]
    except UnicodeError as error:
        raise InputError(
            f"The file is not {encoding.removesuffix('-sig')} text. Name its encoding with --encoding: "
            "Excel on Windows writes cp1252 for CSV, and utf-16 for Unicode text."
        ) from error
    except LookupError as error:
        raise InputError(f"Unknown encoding {encoding!r}. Common ones are utf-8, cp1252 and utf-16.") from error
    except (pd.errors.ParserError, csv.Error) as error:
        raise InputError(_parser_message(str(error))) from error
    except (EOFError, zlib.error, lzma.LZMAError, gzip.BadGzipFile) as error:
        raise InputError(f"The compressed file is damaged or cut short: {error}.") from error
    body.index = pd.RangeIndex(1, len(body) + len(left_out) + 1).difference([at + 1 for at in left_out])[: len(body)]
    if sep == " " and (short := body[len(header) - 1].isna() & body[0].notna()).any():
        raise InputError(
            f"Row {short.idxmax()} has fewer cells than the header has names, and spaces do not show which is missing. "
            "Write NA in a gap, and put quotes around a name that holds a space."
        )
    if notes:
        count = f"{len(notes):,} rows that start" if len(notes) > 1 else "1 row that starts"
        warnings.warn(f"Skipped {count} with # (the first is row {notes[0]}).", UserWarning, stacklevel=3)
    return Grid(header, body, likely)


def read_workbook(path: Path, sheet: str | None, header_row: int | None) -> Grid:
    try:
        with warnings.catch_warnings(), pd.ExcelFile(path) as book:
            warnings.simplefilter("ignore", UserWarning)  # openpyxl remarks on styles and extensions that it skips
            name = _sheet(book, sheet)
            cells = pd.read_excel(book, name, header=None, dtype=object, keep_default_na=False, na_values=[""])
            top = cells.head(FIRST_ROWS + (header_row or 0)).to_numpy()
            rows = [["" if pd.isna(cell) else str(cell) for cell in row] for row in top]
            skipped, header = find_header(rows, header_row)
            if shows_merges := book.engine == "openpyxl":
                cells = spread_merged(cells, book.book[name], skipped, header)
    except InputError:
        raise
    except ImportError as error:
        raise InputError(f"This kind of workbook needs another package, so save it as .xlsx. {error}") from error
    except (ValueError, KeyError, SyntaxError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError("The file is not an Excel workbook, or is damaged or locked with a password.") from error
    body = cells.iloc[skipped:].infer_objects()
    if not shows_merges and body.dropna(how="all").dropna(how="all", axis=1).isna().any(axis=None):
        warnings.warn(
            "Merged cells count as gaps in this kind of workbook. If it has any, save it as .xlsx.", stacklevel=3
        )
    body.index += 1
    return Grid(header, body, decimal_mark(cell for cell in top[skipped:].flat if isinstance(cell, str)))


def read_parquet(path: Path) -> Grid:
    try:
        frame = pd.read_parquet(path)
    except ValueError as error:
        raise InputError("The file is not in the Parquet format, or is damaged.") from error
    frame = frame.reset_index(drop=not any(frame.index.names))
    body = frame.set_axis(range(frame.shape[1]), axis=1).set_axis(pd.RangeIndex(1, len(frame) + 1))
    return Grid([str(name) for name in frame.columns], body)


def _rows(lines: Iterable[str], sep: str) -> Iterator[list[str]]:
    lines = (line.rstrip() + "\n" for line in lines) if sep == " " else lines
    return csv.reader(lines, delimiter=sep, skipinitialspace=True)


def _header(rows: list[list[str]], header_row: int | None) -> tuple[int, list[str]]:
    """A comment among the rows, however many words it has, says nothing of the table's width."""
    width = max((len(row) for row in rows if not comments.is_marked(row)), default=0)
    first = next((at for at, row in enumerate(rows) if any(row)), 0)
    kept = (first, (header_row or 0) - 1)
    return find_header(
        [[] if len(row) > width > 0 and at not in kept else row for at, row in enumerate(rows)], header_row
    )


def _separator(lines: list[str], given: str | None) -> str:
    if given is not None:
        if len(sep := _SEPARATOR_NAMES.get(given.lower(), given)) != 1 or sep in '"\r\n':
            raise InputError(f"--sep takes one character, or tab or space, not {given!r}.")
        return sep
    if lines and (hint := re.fullmatch(r"sep=(.)\s*", lines[0])):
        return hint[1]
    plain = [line for line in lines if line.strip() and not line.lstrip().startswith("#")]
    lines = plain if len(plain) > 1 else lines

    def regular_rows(sep: str) -> int:
        try:
            rows = [row for row in _rows(lines, sep) if any(map(str.strip, row))]
        except csv.Error:
            return 0
        widths = Counter(len(row) for row in rows if len(row) > 1)
        # Spaces also stand inside names and labels, so they need numbers for evidence.
        evidence = any if len(widths) == 1 and widths.total() == len(rows) else all
        if sep == " " and not any(evidence(map(is_number, row)) for row in rows[-3:]):
            return 0
        return max(widths.values()) if 2 * widths.total() > len(rows) or widths.total() > 2 else 0

    # On a tie the rarer character wins, since commas also stand inside numbers and names.
    best = max("\t;|,", key=regular_rows)
    return best if regular_rows(best) else " " if regular_rows(" ") else ","


def _parser_message(message: str) -> str:
    if long_row := re.search(r"fields in line (\d+)", message):
        return too_many_cells(int(long_row[1]))
    if open_quote := re.search(r"inside string starting at row (\d+)", message):
        return f"A quotation mark in row {int(open_quote[1]) + 1} is never closed."
    return f"The file cannot be read as a table: {message.strip()}"


def too_many_cells(row: int) -> str:
    return (
        f"Row {row} has more cells than the header has names. Put quotes around a cell that holds the separator, "
        "or check --sep and --header-row."
    )


def _sheet(book: pd.ExcelFile, wanted: str | None) -> str:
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
