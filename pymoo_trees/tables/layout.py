"""Where in a file the table lies: the row of names, and the rows of data. Rows count from 1, as in a spreadsheet."""

import re
from collections import Counter, deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice

import pandas as pd

from pymoo_trees.errors import InputError
from pymoo_trees.tables.cells import MISSING_NUMBERS, LayoutError, is_number
from pymoo_trees.tables.names import matching

FIRST_ROWS = 200  # that are looked at to find the layout
_ADVICE_ROWS = 2000


@dataclass
class Grid:
    """A file's table before its cells mean anything. The body's index has the rows' numbers."""

    header: list[str]
    body: pd.DataFrame  # columns are positions, and may run past the header
    decimal: str | None = None  # the mark that the file's numbers prove, if any


@dataclass(frozen=True)
class Layout:
    """What the user said. A `header_row` of 0 means that there is none, and None that it is to be found."""

    header_row: int | None = None
    first: int = 1
    last: int | None = None

    @classmethod
    def given(cls, header_row: int | None, data_rows: str | None) -> "Layout":
        ends = re.fullmatch(
            r"\s*([1-9][0-9]{0,8})?\s*:\s*([1-9][0-9]{0,8})?\s*", ":" if data_rows is None else data_rows
        )
        if not ends or (ends[1] and ends[2] and int(ends[1]) > int(ends[2])):
            raise InputError(
                f"--data-rows takes FIRST:LAST, counted from 1, as in 5:300, 5: or :300, not {data_rows!r}."
            )
        return cls(header_row, int(ends[1] or 1), int(ends[2]) if ends[2] else None)

    @property
    def head_length(self) -> int:
        """How many of the file's first rows show its layout."""
        length = FIRST_ROWS + max(self.first, self.header_row or 0)
        return min(length, self.last or length)

    def find_header(self, rows: Sequence[Sequence[str]]) -> tuple[int, list[str]]:
        """The header's row and its cells."""
        if not any(map(_count_filled, rows)):
            raise InputError("The file is empty.")
        if self.first > len(rows):
            raise InputError(f"--data-rows starts at row {self.first}, but the file ends at row {len(rows)}.")
        if self.header_row == 0:
            return 0, [f"x{at}" for at in range(max(map(len, rows[self.first - 1 :])))]
        number = self.header_row or _find_header(rows)
        if not (0 < number <= len(rows) and _count_filled(rows[number - 1])):
            raise InputError(f"--header-row is {number}, but that row is empty or beyond the table.")
        return number, list(rows[number - 1])


def advice(rows: Iterator[Sequence[str]], expected: Sequence[str]) -> str:
    """For a refusal: the options that would read just the file's block of numbers, if it has other rows than those."""
    numbered = ((number, row) for number, row in enumerate(rows, 1) if _count_filled(row))
    sample = dict(islice(numbered, _ADVICE_ROWS)) | dict(deque(numbered, FIRST_ROWS))
    patterns = Counter(frozenset(_numbers(row)) for row in sample.values())
    numeric = max(patterns, key=lambda pattern: patterns[pattern] * len(pattern), default=frozenset())
    data = [number for number, row in sample.items() if _is_data(row, numeric)]
    if not data:
        return ""
    first, last = data[0], data[-1]
    above = {number: row for number, row in sample.items() if number < first}
    header = _names_row(above, max(_count_filled(sample[number]) for number in data), expected)
    has_footer = last < max(sample)
    if (
        header
        and not has_footer
        and [number for number, row in above.items() if len(row) > 1] == [header] == [max(above)]
    ):
        return ""
    span = f" --data-rows {first}:{last if has_footer else ''}" if above or has_footer else ""
    if header:
        names = ", ".join(above[header][:3])[:60]
        return f"To read rows {first} to {last} under the names {names!r}, pass --header-row {header}{span}."
    return f"To read rows {first} to {last} as the columns x0, x1 and so on, pass --header-row 0{span}."


def _is_data(row: Sequence[str], numeric: frozenset[int]) -> bool:
    """Whether the row has numbers, or at least gaps, where most rows have numbers."""
    numbers = _numbers(row)
    others = (at < len(row) and row[at].strip().lower() in MISSING_NUMBERS for at in numeric - numbers)
    return bool(numbers & numeric) and all(others)


def _names_row(above: dict[int, Sequence[str]], width: int, expected: Sequence[str]) -> int:
    """Among the rows above the data, the one with the expected names, or the first of the last run of words."""
    for number, row in reversed(above.items()):
        if expected and _count_filled(row) >= width - 1 and all(matching(row, name) for name in expected):
            return number
    words = [number for number, row in above.items() if _count_filled(row) == width and not _numbers(row)]
    if not words or any(re.fullmatch(r"x[0-9]+", name) for name in expected):
        return 0
    number = words[-1]
    while number - 1 in words:
        number -= 1
    # Two columns of numbers are as wide as a setting with its value.
    is_setting = width <= 2 and (number != max(above) or above[number][0].strip().endswith((":", "=")))
    return (
        0 if is_setting and any(len(row) > 1 for at, row in above.items() if at < number or _numbers(row)) else number
    )


def _find_header(rows: Sequence[Sequence[str]]) -> int:
    filled = [_count_filled(row) for row in rows]
    numbers = [_numbers(row) for row in rows]
    used = [at for at, count in enumerate(filled) if count]
    while len(used) > 1 and rows[used[0]][0].startswith("#") and any(numbers) and not numbers[used[1]]:
        del used[0]  # a comment, over the header
    # One overlong row must not set the table's width, or everything above it would pass for a title.
    widths = sorted(filled[at] for at in used)
    width = widths[-1 - len(widths) // 10]
    first_full = next(at for at in used if filled[at] >= width)
    below = [at for at in used if at > first_full]
    numeric_columns = set().union(*(numbers[at] for at in below[:20]))
    if numeric_columns and not numbers[first_full]:
        return first_full + 1

    # That row may be data under a header with a blank cell, as pandas and R leave above their row names.
    above = [at for at in used if at < first_full and not numbers[at] and filled[at] >= max(2, width / 2)]
    if above and (numeric_columns or filled[above[-1]] >= width - 1):
        return max(reversed(above), key=filled.__getitem__) + 1
    if numbers[first_full] and numbers[first_full] >= numeric_columns:
        raise LayoutError(
            f"Row {first_full + 1} holds numbers where the column names should be.",
            f"If they are the names, pass --header-row {first_full + 1}.",
        )
    return first_full + 1


def _count_filled(row: Sequence[str]) -> int:
    return sum(1 for cell in row if cell.strip())


def _numbers(row: Sequence[str]) -> set[int]:
    return {at for at, cell in enumerate(row) if is_number(cell)}
