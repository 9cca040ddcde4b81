"""Finding the header among a file's first rows, below any title."""

from collections.abc import Sequence

from pymoo_trees.errors import InputError
from pymoo_trees.tables.cells import is_number

FIRST_ROWS = 200


def find_header(rows: Sequence[Sequence[str]], header_row: int | None) -> tuple[int, list[str]]:
    """The header's row number, counted from 1, and its cells. Row 0 means that there is no header."""
    filled = [sum(1 for cell in row if cell.strip()) for row in rows]
    if not any(filled):
        raise InputError("The file is empty.")
    if header_row == 0:
        return 0, [f"x{at}" for at in range(max(map(len, rows)))]
    if header_row is not None:
        if not (0 < header_row <= len(rows) and filled[header_row - 1]):
            raise InputError(f"--header-row is {header_row}, but that row is empty or beyond the table.")
        return header_row, list(rows[header_row - 1])

    used = [at for at, count in enumerate(filled) if count]
    numbers = [{at for at, cell in enumerate(row) if is_number(cell)} for row in rows]
    while len(used) > 1 and rows[used[0]][0].startswith("#") and any(numbers) and not numbers[used[1]]:
        del used[0]  # a comment, over the header
    # One overlong row must not set the table's width, or everything above it would pass for a title.
    widths = sorted(filled[at] for at in used)
    width = widths[-1 - len(widths) // 10]
    first_full = next(at for at in used if filled[at] >= width)
    below = [at for at in used if at > first_full]
    numeric_columns = set().union(*(numbers[at] for at in below[:20]))
    if numeric_columns and not numbers[first_full]:
        return first_full + 1, list(rows[first_full])

    # That row may be data under a header with a blank cell, as pandas and R leave above their row names.
    above = [at for at in used if at < first_full and not numbers[at] and filled[at] >= max(2, width / 2)]
    if above and (numeric_columns or filled[above[-1]] >= width - 1):
        header = max(reversed(above), key=filled.__getitem__)
        return header + 1, list(rows[header])
    if numbers[first_full] and numbers[first_full] >= numeric_columns:
        raise InputError(
            f"Row {first_full + 1} holds numbers where the column names should be. Pass --header-row 0 if the file has "
            f"no header (the columns are then x0, x1, ...), or --header-row {first_full + 1} if these are the names."
        )
    return first_full + 1, list(rows[first_full])
