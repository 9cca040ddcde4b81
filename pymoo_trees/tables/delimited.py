"""CSV and its kin. The first rows show the layout, and pandas reads the rest."""

import bz2
import csv
import gzip
import io
import lzma
import re
import warnings
import zlib
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import Any, TextIO

import pandas as pd

from pymoo_trees.errors import InputError
from pymoo_trees.tables import comments
from pymoo_trees.tables.cells import LayoutError, are_padded_codes, decimal_mark, is_number
from pymoo_trees.tables.layout import Grid, Layout
from pymoo_trees.tables.names import matching

_COMPRESSED: dict[str, Callable[..., Any]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
_SEPARATOR_NAMES = {"tab": "\t", r"\t": "\t", "space": " ", "comma": ",", "semicolon": ";"}
_EXCEL_HINT = re.compile(r"sep=(.)\s*")


class DelimitedFile:
    def __init__(self, path: Path, layout: Layout, sep: str | None, encoding: str) -> None:
        self.layout = layout
        self.encoding = encoding
        with self._explained():
            with _COMPRESSED.get(path.suffix.lower(), open)(path, "rb") as stream:
                self.content = stream.read()
            lines = list(islice(self._text(), layout.head_length))
        if any("\0" in line for line in lines):
            raise InputError("The file holds NUL characters. If it is UTF-16 text, pass --encoding utf-16-le.")
        self.lines = ["\n" if comments.MARKUP.fullmatch(line) else line for line in lines]
        if lines and (hint := _EXCEL_HINT.fullmatch(lines[0])):
            self.lines[0] = "\n"
            sep = sep or hint[1]
        self.sep = _find_separator(self.lines[layout.first - 1 :]) if sep is None else _named_separator(sep)

    def rows(self) -> Iterator[list[str]]:
        with self._explained():
            yield from _split(self._text(), self.sep)

    def grid(self, decimal: str | None, missing: Collection[str], text: Collection[str]) -> Grid:
        """`text` names the columns that must not be read as numbers."""
        with self._explained():
            head = list(_split(self.lines, self.sep))
        head = comments.without_leading_comments(head, self.sep, self.layout.header_row)
        header_row, header = self.layout.find_header(_without_wide_comments(head, self.layout))
        n_above = max(header_row, self.layout.first - 1)
        markup, notes = self._other_rows(n_above, header, missing, bool(matching(list(text), header[0])))
        left_out = {*range(1, n_above + 1), *markup, *notes}
        sample = [row for number, row in enumerate(head, 1) if number not in left_out]
        if header[0] == "#" and sample and max(map(len, sample)) == len(header) - 1:
            raise InputError(f"Row {header_row} has a name more than the rows have cells. Delete its # if it is none.")

        mark = decimal or decimal_mark(cell for row in sample for cell in row)
        # One column to spare, so that a row with too many cells is seen and not cut short.
        width = max(map(len, [header, *sample])) + 1
        texts = {at for at, name in enumerate(header) if matching(list(text), name)}
        texts |= {at for at in range(width) if are_padded_codes([row[at] for row in sample if at < len(row)])}
        body = self._body(width, left_out, mark, range(width) if decimal == "," == self.sep else texts)
        if self.sep == " " and (is_short := body[len(header) - 1].isna() & body[0].notna()).any():
            raise LayoutError(
                f"Row {is_short.idxmax()} has fewer cells than the header has names, and spaces do not show which is "
                "missing.",
                "Write NA in a gap, and put quotes around a name that holds a space.",
            )
        if notes:
            count = f"{len(notes):,} rows that start" if len(notes) > 1 else "1 row that starts"
            warnings.warn(f"Skipped {count} with # (the first is row {notes[0]}).", UserWarning, stacklevel=3)
        return Grid(header, body, mark)

    def _other_rows(
        self, n_above: int, header: list[str], missing: Collection[str], has_labels: bool
    ) -> tuple[list[int], list[int]]:
        with self._explained():
            if not comments.has_other_lines(islice(self._text(), n_above, None)):
                return [], []
        numbered = islice(enumerate(self.rows(), 1), n_above, self.layout.last)
        return comments.find_comments(numbered, self.sep, len(header), missing, has_labels)

    def _body(self, width: int, left_out: set[int], mark: str | None, texts: Collection[int]) -> pd.DataFrame:
        last = self.layout.last
        with self._explained():
            body = pd.read_csv(
                self._text(),
                sep=self.sep,
                names=range(width),
                skiprows={number - 1 for number in left_out},
                nrows=None if last is None else max(0, last - len(left_out)),
                dtype=dict.fromkeys(texts, str),
                decimal="," if mark == "," != self.sep else ".",
                skipinitialspace=True,
                skip_blank_lines=False,
                keep_default_na=False,
                na_values=[""],
                low_memory=False,  # or a column's type would be found anew for each block of rows
            )
        numbers = pd.RangeIndex(1, len(body) + len(left_out) + 1).difference(list(left_out))
        return body.set_axis(numbers[: len(body)])

    def _text(self) -> TextIO:
        return io.TextIOWrapper(io.BytesIO(self.content), self.encoding)

    @contextmanager
    def _explained(self) -> Iterator[None]:
        """The libraries' errors, in a user's words."""
        try:
            yield
        except UnicodeError as error:
            raise InputError(
                f"The file is not {self.encoding.removesuffix('-sig')} text. Name its encoding with --encoding: "
                "Excel on Windows writes cp1252 for CSV, and utf-16 for Unicode text."
            ) from error
        except LookupError as error:
            raise InputError(
                f"Unknown encoding {self.encoding!r}. Common ones are utf-8, cp1252 and utf-16."
            ) from error
        except (pd.errors.ParserError, csv.Error) as error:
            if long_row := re.search(r"fields in line (\d+)", str(error)):
                raise too_many_cells(int(long_row[1])) from error
            if open_quote := re.search(r"inside string starting at row (\d+)", str(error)):
                raise InputError(f"A quotation mark in row {int(open_quote[1]) + 1} is never closed.") from error
            raise InputError(f"The file cannot be read as a table: {str(error).strip()}") from error
        except (EOFError, zlib.error, lzma.LZMAError, gzip.BadGzipFile) as error:
            raise InputError(f"The compressed file is damaged or cut short: {error}.") from error


def too_many_cells(row: int) -> LayoutError:
    return LayoutError(
        f"Row {row} has more cells than the header has names.",
        "Put quotes around a cell that holds the separator, or check --sep.",
    )


def _split(lines: Iterable[str], sep: str) -> Iterator[list[str]]:
    lines = (line.rstrip() + "\n" for line in lines) if sep == " " else lines
    return csv.reader(lines, delimiter=sep, skipinitialspace=True)


def _without_wide_comments(rows: list[list[str]], layout: Layout) -> list[list[str]]:
    """A comment among the rows, however many words it has, says nothing of the table's width."""
    width = max((len(row) for row in rows if not comments.is_marked(row)), default=0)
    first = next((at for at, row in enumerate(rows) if any(row)), 0)
    kept = (first, (layout.header_row or 0) - 1)
    return [[] if len(row) > width > 0 and at not in kept else row for at, row in enumerate(rows)]


def _named_separator(given: str) -> str:
    sep = _SEPARATOR_NAMES.get(given.lower(), given)
    if len(sep) != 1 or sep in '"\r\n':
        raise InputError(f"--sep takes one character, or tab or space, not {given!r}.")
    return sep


def _find_separator(lines: list[str]) -> str:
    """The one that gives the most rows of equal width. csv.Sniffer is misled by titles and by decimal commas."""
    plain = [line for line in lines if line.strip() and not line.lstrip().startswith("#")]
    lines = plain if len(plain) > 1 else lines

    def regular_rows(sep: str) -> int:
        try:
            rows = [row for row in _split(lines, sep) if any(map(str.strip, row))]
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
    if regular_rows(" ") > 2 * regular_rows(best):
        return " "
    return best if regular_rows(best) else ","
