"""Lines of a text file that are not rows: comments, and the fences and rules of Markdown."""

import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import islice

from pymoo_trees.errors import InputError
from pymoo_trees.tables.cells import MISSING_NUMBERS, is_number

MARKUP = re.compile(r"\s*(```|~~~)[`~]*\s*[\w-]*\s*|(?=[\s|:+=-]+$)(?=.*(---|===|\|:?-+:?\|)).*\s*")
# What spreadsheets show for a failed formula, in any language, or for a number too wide for its cell.
_SPREADSHEET_ERROR = re.compile(r"###+|#[¡¿]?[A-ZА-Я][A-ZА-Я/0_]+[!?]?|(?i:#n/a)")
_SAMPLE = 20


def is_marked(row: Sequence[str]) -> bool:
    return bool(row) and row[0].lstrip().startswith("#")


def has_other_lines(stream: Iterator[str]) -> bool:
    """Whether any further line may be a comment or markup. This spares most files a slow pass."""
    while lines := list(islice(stream, 10_000)):
        text = "".join(lines)
        has_sign = any(sign in text for sign in ("#", "```", "~~~", "--", "===", "-|", ":|"))
        if has_sign and any(line.lstrip(' \t"').startswith("#") or MARKUP.fullmatch(line) for line in lines):
            return True
    return False


def without_leading_comments(rows: list[list[str]], sep: str, header_row: int | None) -> list[list[str]]:
    """The rows with the comments above the table emptied. One of them may be the header, as NumPy writes it."""
    used = [at for at, row in enumerate(rows) if any(map(str.strip, row))]
    plain = [at for at in used if not is_marked(rows[at]) and at >= (header_row or 0)]
    if not plain:
        return rows
    width = max(len(rows[at]) for at in plain[:_SAMPLE])
    rows = list(rows)
    if header_row:
        if header_row > 0 and is_marked(rows[header_row - 1]):
            rows[header_row - 1] = _unmarked(rows[header_row - 1], width, sep)
        return rows
    leading = [at for at in used if at < plain[0] and not _is_failed_row(rows[at])]
    headers = {}
    # Names under the comments are the header. In a table of nothing but text, nothing tells names from data.
    if header_row is None and (_numbers(rows[plain[0]]) or not any(_numbers(rows[at]) for at in plain)):
        names = {at: _unmarked(rows[at], width, sep) for at in leading}
        fitting = [at for at in leading if len(names[at]) >= width]
        fitting = [at for at in fitting if _numbers(names[at]) < max(1, _numbers(rows[plain[0]]))]
        if not _numbers(rows[plain[0]]):
            fitting = [at for at in fitting if not rows[at][0].startswith("# ")]
        if fitting:
            at = max(reversed(fitting), key=lambda at: len(names[at]) == width)
            headers[at] = names[at]
    for at in leading:
        if at <= min(headers, default=at) or not _numbers(rows[at]):
            rows[at] = headers.get(at, [])
    return rows


def find_comments(
    rows: Iterable[tuple[int, list[str]]], sep: str, width: int, missing: Collection[str], has_labels: bool
) -> tuple[list[int], list[int]]:
    """The numbers of the body's rows that are markup, and of those that are comments.

    Labels such as #ff0000 start with the same sign, so the first column's other cells decide, unless it `has_labels`.
    """
    markup = []
    comments = []
    doubtful = {}
    labels = set()
    n_plain = 0
    for number, row in rows:
        first = row[0].strip() if row else ""
        if MARKUP.fullmatch(sep.join(row)):
            markup.append(number)
        elif not is_marked(row) or first in missing:
            n_plain += bool(first)
            labels.add(first)
        elif not has_labels and any("\n" in cell for cell in row):  # it would take the rows below along
            raise InputError(f"Row {number} starts with #, and has a quotation mark that the line does not close.")
        elif (width > 1 and not any(map(str.strip, row[1:]))) or (sep == " " and not first.strip("#")):
            comments.append(number)
        elif not (has_labels or _SPREADSHEET_ERROR.fullmatch(first)) or len(row) != width:
            doubtful[number] = first
    labels = {label for label in labels if label.lower() not in MISSING_NUMBERS and label not in missing}
    if 2 * sum(map(is_number, labels)) > len(labels):
        return markup, sorted([*comments, *doubtful])
    for number, first in doubtful.items():
        if first.startswith("# ") or first.lstrip("#") in labels:
            comments.append(number)
        elif len(doubtful) < n_plain:
            raise InputError(
                f"Row {number} starts with {first[:60]!r}, which may be a comment or a label. "
                "Delete the row or its #, or name the first column with --text."
            )
    return markup, sorted(comments)


def _unmarked(header: list[str], width: int, sep: str) -> list[str]:
    """Without the sign of a comment, unless it stands for "number", as in "#" alone or "# of rooms"."""
    first = header[0].strip()
    words = re.split(r"[\s,;]+", " ".join(header).strip("# \t"))
    if len(words) == width > 1 and sum(bool(cell.strip("# ")) for cell in header) == 1:
        return words  # NumPy does not put its delimiter between the names
    if not first.strip("#"):
        return header[1:] if sep == " " and len(header) > width else header
    return header if re.match(r"# ?of\b", first) else [first.lstrip("# "), *header[1:]]


def _is_failed_row(row: Sequence[str]) -> bool:
    return bool(_SPREADSHEET_ERROR.fullmatch(row[0].strip()) and _numbers(row))


def _numbers(row: Sequence[str]) -> int:
    return sum(map(is_number, row))
