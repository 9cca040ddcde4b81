"""What a column's cells mean: numbers in either decimal style, truth values, or text."""

import re
from collections.abc import Collection, Iterable, Sequence
from numbers import Number

import numpy as np
import pandas as pd

from pymoo_trees.errors import InputError

# pandas reads a workbook's failed formulas as gaps, so the same sheet saved as CSV must have gaps there too.
_FAILED_FORMULAS = ("#n/a", "#div/0!", "#value!", "#ref!", "#name?", "#num!", "#null!", "#spill!", "#calc!")
MISSING_ANYWHERE = ("", "nan", "<na>", *_FAILED_FORMULAS)
# "NA" and "null" mean "no value" among numbers, but among words they may be a category, such as North America.
MISSING_NUMBERS = (*MISSING_ANYWHERE, "na", "n/a", "null", "none", "?")

_CURRENCY = "[$€£¥₹]"
_STYLES = {
    mark: rf"[+-]?((\d+|[1-9]\d{{0,2}}([{group} '’]\d{{3}})+)([{mark}]\d*)?|[{mark}]\d+)([eE][+-]?\d+)?".replace(
        r"\d", "[0-9]"
    )
    for mark, group in ((".", ","), (",", "."))
}
# Only the width of a character is dropped. Unicode's wider folding would make 102 of 10².
_PLAIN = {wide: wide - 0xFEE0 for wide in range(0xFF01, 0xFF5F)} | str.maketrans(
    "−￥￡\u00a0\u2002\u2003\u2007\u2009\u200a\u202f\u3000", "-¥£" + 8 * " "
)
_RAISED = str.maketrans("⁰¹²³⁴⁵⁶⁷⁸⁹⁺⁻", "0123456789+-")
_POWER_OF_TEN = r"^([+-]?)(?:([0-9.,]+) ?[×x·⋅*] ?)?10([⁺⁻]?[⁰¹²³⁴⁵⁶⁷⁸⁹]+)$"
_TYPESET = r"[+-]?[0-9.,]* ?[⁺⁻⁰¹²³⁴⁵⁶⁷⁸⁹₀-₉¼-¾⅐-⅞]+"
_COMMENTED = re.compile(r"(#|%|//|;|!)\s*[+-]?[0-9.]")
_WITH_UNIT = r"[+-]?[0-9][0-9.,]* ?[^0-9\s.,:/-][^\s]{0,11}"
_FEW_LABELS = 10
_CODE_DIGITS = 4  # shorter numbers are often of one width by chance


class LayoutError(InputError):
    """A refusal that rows outside the table may have caused. The reader puts its advice after the `cause`."""

    def __init__(self, cause: str, remedy: str = "") -> None:
        super().__init__(f"{cause} {remedy}".strip())
        self.cause = cause
        self.remedy = remedy


def are_labels(cells: Sequence[str]) -> bool:
    """Whether text that could be read as numbers names things, as ZIP codes do, and is no measurement."""
    distinct = set(cells)
    repeats = 2 * len(distinct) <= len(cells)
    if all(map(str.isdecimal, distinct)):
        return repeats or are_codes(distinct)
    return repeats and len(distinct) <= _FEW_LABELS


def are_codes(cells: Collection[str]) -> bool:
    widths = set(map(len, cells))
    return len(widths) == 1 and min(widths) >= _CODE_DIGITS and all(map(str.isdecimal, cells))


def are_padded_codes(cells: Sequence[str]) -> bool:
    """In a file all is text, so there only a leading zero shows a code, and only if it recurs."""
    cells = [cell.strip() for cell in cells if cell.strip()]
    return are_codes(cells) and min(cells).startswith("0") and 2 * len(set(cells)) <= len(cells)


def is_number(cell: str) -> bool:
    return any(re.fullmatch(style, cell.strip().replace("−", "-")) for style in _STYLES.values())


def decimal_mark(cells: Iterable[str]) -> str | None:
    """The decimal mark that these cells prove, if they prove just one. Neither 1,234 nor 1.234 proves any."""
    marks = set()
    for cell in set(cells):
        fits = [mark for mark, style in _STYLES.items() if re.fullmatch(style, cell.strip())]
        if len(fits) == 1:
            marks.update(fits)
    return marks.pop() if len(marks) == 1 else None


def as_text(column: pd.Series, missing: Collection[str] = ()) -> pd.Series:
    """Labels without stray spaces, and NaN where there is none."""
    text = column.dropna().astype(str).str.normalize("NFC").str.replace("[\u00a0\u202f]", " ", regex=True).str.strip()
    if column.dtype.kind == "f":  # whole numbers become floats as soon as there is a gap
        text = text.str.removesuffix(".0")
    absent = text.str.lower().isin(MISSING_ANYWHERE) | text.isin(list(missing))
    return text[~absent].reindex(column.index)


def interpret(
    column: pd.Series, *, decimal: str | None, likely_decimal: str | None, missing: Collection[str], numeric: bool
) -> pd.Series:
    """The column as numbers if it holds numbers, or as text. Its index gives the rows for messages.

    `decimal` is the user's word, `likely_decimal` is what the other columns suggest, and `numeric` rules text out.
    """
    if pd.api.types.is_bool_dtype(column) and not column.hasnans:
        return column.astype(bool)
    if pd.api.types.is_numeric_dtype(column) and not pd.api.types.is_bool_dtype(column):
        return _finished(_without_codes(column, missing))

    text = as_text(column, missing)
    cells = text.dropna()
    cells = cells[~cells.str.lower().isin(MISSING_NUMBERS)]
    if cells.empty:
        return pd.Series(np.nan, column.index, name=column.name)
    if cells.str.lower().isin(["true", "false"]).all():
        truth = cells.str.lower() == "true"
        return truth.astype(bool) if len(truth) == len(column) else truth.astype(object).reindex(column.index)

    if not numeric and are_padded_codes(cells.tolist()):
        return text

    # A cell that the file holds as a number has no decimal mark to find.
    stored = _stored_numbers(column[cells.index])
    bare = _undecorated(cells).mask(cells.index.isin(stored.index), "0")
    fits = {mark: bare.str.fullmatch(style).astype(bool) for mark, style in _STYLES.items()}
    is_numeric = fits["."] | fits[","]
    if not is_numeric.all():
        numbers = cells[is_numeric]
        words = cells[~is_numeric]
        is_typeset = words.str.fullmatch(_TYPESET).all()
        if numeric or is_typeset or len(numbers) >= len(words) or numbers.nunique() > 2 * words.nunique():
            raise _stray_word(words, may_be_text=not numeric)
        if words.str.fullmatch(_WITH_UNIT).all() and words.nunique() > 10 and _unit(words).nunique() <= 3:
            raise InputError(
                f"Column {column.name!r} holds numbers with a unit, such as {words.iloc[0]!r} in row {words.index[0]}. "
                f"Move the unit to the heading, or pass --text {column.name!r} if these are categories."
            )
        return text

    mark = decimal or _column_mark(cells, bare, fits, likely_decimal)
    if not fits[mark].all():
        odd = cells[~fits[mark]]
        raise InputError(
            f"Column {column.name!r}, row {odd.index[0]}: {odd.iloc[0]!r} is not a number with the decimal mark "
            f"{mark!r}. Mend the cell, or set the mark with --decimal."
        )
    plain = bare.str.replace("[, '’]" if mark == "." else "[. '’]", "", regex=True).str.replace(",", ".")
    values = plain.astype(float)
    values = values.mask(cells.str.endswith(("%", "％")), values / 100)
    values[stored.index] = stored
    return _finished(_without_codes(values, missing).reindex(column.index))


def narrowed(column: pd.Series) -> pd.Series:
    """Whole numbers as integers, so that the label 1 stays 1 whether or not the file had gaps."""
    if pd.api.types.is_float_dtype(column):
        values = column.to_numpy()
        if np.all((values == np.rint(values)) & (np.abs(values) < 2**53)):
            return column.astype(np.int64)
    return column.infer_objects() if column.dtype == object else column


def _stored_numbers(column: pd.Series) -> pd.Series:
    if column.dtype != object:
        return pd.Series(index=column.index[:0], dtype=float)
    return column[[isinstance(cell, Number) and not isinstance(cell, bool) for cell in column]].astype(float)


def _without_codes(column: pd.Series, missing: Collection[str]) -> pd.Series:
    """Gaps in place of numbers that mean "no value", such as -999, however the file spells them."""
    codes = [float(word) for word in missing if re.fullmatch(r"[+-]?\d+\.?\d*", word)]
    return column.mask(column.isin(codes)) if codes else column


def _finished(column: pd.Series) -> pd.Series:
    if pd.api.types.is_integer_dtype(column) and not column.hasnans and column.dtype != np.uint64:
        return column.astype(np.int64)
    column = column.astype(float)
    if (infinite := np.isinf(column)).any():
        raise InputError(
            f"Column {column.name!r}, row {infinite.idxmax()}: the value is infinite. Mend the cell, or empty it."
        )
    return narrowed(column)


def _undecorated(cells: pd.Series) -> pd.Series:
    """Without what a spreadsheet's number formats add: a currency or percent sign, or brackets for a minus."""
    bare = cells
    if not "".join(cells.tolist()).isascii():
        bare = cells.str.translate(_PLAIN).str.replace(_POWER_OF_TEN, _with_exponent, regex=True)
    bare = bare.str.replace(r"^\((.*)\)$", r"-\1", regex=True)
    return bare.str.replace(rf"^([+-]?){_CURRENCY} ?", r"\1", regex=True).str.replace(
        rf" ?({_CURRENCY}|%)$", "", regex=True
    )


def _with_exponent(power: re.Match[str]) -> str:
    return f"{power[1]}{power[2] or 1}e{power[3].translate(_RAISED)}"


def _unit(words: pd.Series) -> pd.Series:
    return words.str.replace(r"^[+-]?[0-9][0-9.,]* ?", "", regex=True)


def _column_mark(cells: pd.Series, bare: pd.Series, fits: dict[str, pd.Series], likely: str | None) -> str:
    points = int((~fits[","]).sum())
    commas = int((~fits["."]).sum())
    if points or commas:
        return "." if points >= commas else ","
    if likely:
        return likely
    if (unclear := bare.str.contains(",")).any():
        row = unclear.idxmax()
        raise InputError(
            f"Column {cells.name!r}, row {row}: the comma in {cells[row]!r} may mark decimals or thousands. "
            "Pass --decimal , for decimals, or --decimal . for thousands."
        )
    return "."


def _stray_word(words: pd.Series, may_be_text: bool) -> InputError:
    word = words.iloc[0][:60]
    others = f" (and {len(words) - 1} more such cells)" if len(words) > 1 else ""
    if _COMMENTED.match(word):
        return InputError(f"Row {words.index[0]} seems commented out, by {word!r}{others}. Delete the row or the sign.")
    as_categories = f", or --text {words.name!r} if the column holds categories" if may_be_text else ""
    return LayoutError(
        f"Column {words.name!r} holds numbers, but row {words.index[0]} has {word!r}{others}.",
        f"If it is a slip, mend it. Pass --missing {word!r} if it means no value{as_categories}.",
    )
