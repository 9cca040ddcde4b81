"""Reading single columns of a user's table as numbers or as category labels."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Iterable, Mapping
from decimal import Decimal
from numbers import Integral, Number, Real
from typing import Any

import numpy as np

from pymoo_trees.errors import InputError

NUMERIC_KINDS = "biuf"


class CellTypeError(InputError, TypeError):
    """A cell holds neither text nor a number. scikit-learn expects a TypeError for that."""


class Table:
    """A DataFrame or a two-dimensional array, seen as named columns. pandas is imported only where it is needed."""

    def __init__(self, X: Any) -> None:
        self.data = _frame_or_array(X)
        self.is_frame = not isinstance(self.data, np.ndarray)
        self.n_rows, self.n_columns = self.data.shape
        labels = list(self.data.columns) if self.is_frame else range(self.n_columns)
        self.has_names = self.is_frame and not all(isinstance(label, Integral) for label in labels)
        self.names = distinct(f"x{label}" if isinstance(label, int | np.integer) else str(label) for label in labels)
        self._times: dict[tuple[int, str | None], Any] = {}

    def matrix(self) -> np.ndarray | None:
        """The table as float64, with no copy where none is needed, or None unless all its cells are finite numbers."""
        # A frame's `dtypes` changes the warnings filters for a moment, which threads can make last.
        dtypes = {column.dtype for _, column in self.data.items()} if self.is_frame else {self.data.dtype}
        if not all(isinstance(dtype, np.dtype) and dtype.kind in NUMERIC_KINDS for dtype in dtypes):
            return None
        matrix = np.asarray(self.data, np.float64)
        return matrix if np.isfinite([matrix.min(initial=0), matrix.max(initial=0)]).all() else None

    def holds_categories(self, position: int) -> bool:
        """Whether the column is declared categorical, or is text. Measurements that are held as text are numbers."""
        column = self._column(position)
        if column.dtype.name == "category":
            return True
        if column.dtype.kind not in "OUST" or self.times(position) is not None:
            return False
        from pymoo_trees.tables.cells import are_codes, are_labels

        codes, cells = self._distinct_cells(position)
        counts = np.bincount(codes[codes >= 0], minlength=len(cells))
        is_word = np.array([_number(cell) is None for cell in cells], bool)
        is_filled = np.array([not _is_blank(cell) for cell in cells], bool)
        if 2 * counts[is_word].sum() > counts[is_filled].sum():
            return True
        is_number = is_filled & ~is_word
        numbers = np.array(cells, object)[is_number]
        if not (len(numbers) and all(isinstance(cell, str) for cell in numbers)):
            return False
        texts = np.repeat([cell.strip() for cell in numbers], counts[is_number]).tolist()
        return are_codes(texts) if is_word.any() else are_labels(texts)

    def times(self, position: int, zone: str | None = None, is_certain: bool = False) -> Any:
        """The column as a Series of dates or of durations, or None if it holds neither."""
        column = self._column(position)
        if column.dtype.kind not in "OUSTmM" and not is_certain:
            return None
        if self._times.get((position, zone)) is None:
            import pandas as pd

            from pymoo_trees.tables.times import as_times

            self._times[position, zone] = as_times(pd.Series(column, name=self.names[position]), None, zone, is_certain)
        return self._times[position, zone]

    def numbers(self, position: int) -> np.ndarray:
        """The column as numbers, with NaN in its gaps. A plain numeric column keeps its type, and is not copied."""
        column = self._column(position)
        name = self.names[position]
        if column.dtype.kind in NUMERIC_KINDS:
            is_plain = isinstance(column.dtype, np.dtype)
            values = np.asarray(column) if is_plain else column.to_numpy(np.float64, na_value=np.nan)
        elif column.dtype.kind == "c":
            raise InputError(f"Complex data not supported: column {name!r} holds complex numbers.")
        elif self.times(position) is not None:
            raise InputError(f"Column {name!r} holds dates or durations, where plain numbers are needed.")
        else:
            codes, cells = self._distinct_cells(position)
            numbers = [_number(cell) for cell in cells]
            if None in numbers:
                word = numbers.index(None)
                raise InputError(
                    f"Column {name!r} should hold numbers, but {self.row(codes == word)} has {str(cells[word])[:60]!r}."
                    " Correct or empty that cell, or declare the column categorical before fitting."
                )
            values = np.array([*numbers, np.nan])[codes]
        if (infinite := np.isinf(values)).any():
            raise InputError(f"Column {name!r} has an infinite value (inf) in {self.row(infinite)}.")
        return values

    def labels(self, position: int) -> tuple[np.ndarray, list[str | None]]:
        """A code for each row, and the label of each code. A gap has the label None."""
        codes, cells = self._distinct_cells(position)
        return codes, [*map(label_of, cells), None]

    def row(self, mask: np.ndarray) -> str:
        """The first marked row, by its label in the frame's index."""
        first = int(np.argmax(mask))
        return f"row {self.data.index[first] if self.is_frame else first}"

    def _column(self, position: int) -> Any:
        return self.data.iloc[:, position] if self.is_frame else self.data[:, position]

    def _distinct_cells(self, position: int) -> tuple[np.ndarray, list[Any]]:
        import pandas as pd

        try:
            codes, cells = pd.factorize(self._column(position))
        except TypeError as error:
            raise CellTypeError(
                f"In column {self.names[position]!r}, each argument must be a string or a number ({error})."
            ) from None
        return codes, cells.tolist()


def distinct(names: Iterable[str], separator: str = ".") -> list[str]:
    """The names with repeats numbered, as pandas numbers a file's repeated headers: a, a.1, a.2."""
    names = list(names)
    taken = set(names)
    repeats = dict.fromkeys(names, -1)
    if len(taken) == len(names):
        return names
    for position, name in enumerate(names):
        repeats[name] += 1
        if repeats[name]:
            while (numbered := f"{name}{separator}{repeats[name]}") in taken:
                repeats[name] += 1
            taken.add(numbered)
            names[position] = numbered
    return names


def _frame_or_array(X: Any) -> Any:
    if hasattr(X, "tocsr"):
        raise InputError("X is a sparse matrix, and sparse input is not supported. Pass X.toarray().")
    if hasattr(X, "collect") and not hasattr(X, "shape"):
        raise InputError(f"X is a {type(X).__name__}, whose rows have not been computed yet. Pass X.collect().")
    if hasattr(X, "to_pandas"):
        X = X.to_pandas()
    if hasattr(X, "iloc") and X.ndim == 2:
        return X
    try:
        if isinstance(X, Mapping) or (isinstance(X, list) and X and isinstance(X[0], Mapping)):
            import pandas as pd

            return pd.DataFrame(X)
        array = np.asarray(unmasked(X))
    except (ValueError, TypeError) as error:
        raise InputError(f"X must be a table whose rows are of one length ({error}).") from None
    if array.dtype.kind in "US":
        # NumPy turns every cell of a list into text once one of them is.
        array = np.array(X, object)
    if array.ndim == 1 and hasattr(X, "to_frame"):
        raise InputError("X must be a table, but it is one column. Reshape your data with X.to_frame().")
    if array.ndim != 2:
        raise InputError(
            f"X must be a table of rows and columns, but its shape is {array.shape}. Reshape your data with"
            " X.reshape(-1, 1) if it is one column, or X.reshape(1, -1) if it is one row."
        )
    return array


def unmasked(values: Any) -> Any:
    """Gaps in place of what a masked array hides. Anything else is returned as it is."""
    if isinstance(values, list | tuple) and values and np.ma.isMaskedArray(values[0]):
        values = np.ma.stack(values)
    if not np.ma.isMaskedArray(values):
        return values
    if not np.ma.is_masked(values):
        return np.asarray(values)
    if values.dtype.kind in "mM":
        return values.filled(values.dtype.type("NaT"))
    return np.ma.filled(values.astype(float if values.dtype.kind in NUMERIC_KINDS else object), np.nan)


def refuse_gaps(values: Any, name: str) -> None:
    """A target or a weight can have no gap of any kind: NaN, None, NaT, NA or a masked cell."""
    import pandas as pd

    cells = values if hasattr(values, "iloc") else np.asarray(unmasked(values))
    if isinstance(values, list | tuple) and cells.dtype.kind == "U":
        cells = np.array(values, object)  # among text, NumPy has made "nan" of a gap
    gaps = np.asarray(pd.isna(cells))
    if gaps.ndim and gaps.any():
        first = np.argwhere(gaps)[0][0]
        row = values.index[first] if hasattr(values, "iloc") else first
        raise InputError(f"{name} has no value (NaN) in row {row}. Drop the rows without one.")


def _is_blank(cell: object) -> bool:
    return isinstance(cell, str) and not cell.strip()


def _number(cell: Any) -> float | None:
    # float() would read a code such as "2024_01" as one number.
    if not isinstance(cell, str | Number | np.bool_) or (isinstance(cell, str) and "_" in cell):
        return None
    try:
        return np.nan if _is_blank(cell) else float(cell)  # type: ignore[arg-type]
    except (ValueError, TypeError, OverflowError):
        return None


def label_of(cell: object) -> str | None:
    """The category that a cell names, or None for a gap."""
    is_float = isinstance(cell, Real) and not isinstance(cell, Integral)
    is_gap = type(cell).__name__ in ("NoneType", "NAType", "NaTType", "MaskedConstant")
    if is_gap or _is_blank(cell) or (is_float and cell != cell):
        return None
    # A column of whole numbers turns into floats as soon as it has a gap, and must keep its labels.
    return str(cell).removesuffix(".0") if is_float else str(cell)


def meaning_of(label: str) -> object:
    """What stays of a label on a trip through a file, which may turn 2 into 2.0, or True into TRUE, or strip spaces."""
    text = " ".join(unicodedata.normalize("NFC", label).split()).removesuffix(" 00:00:00")
    if re.fullmatch(r"[+-]?[0-9]+(\.[0-9]*|,[0-9]{1,2})?([eE][+-][0-9]{1,3})?", text):
        return Decimal(text.replace(",", "."))
    return text.lower() if text.lower() in ("true", "false") else text
