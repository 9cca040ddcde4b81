"""Reading single columns of a user's table as numbers or as category labels."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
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

    def matrix(self) -> np.ndarray | None:
        """The table as float64, with no copy where none is needed, or None unless all its cells are finite numbers."""
        dtypes = set(self.data.dtypes) if self.is_frame else {self.data.dtype}
        if not all(isinstance(dtype, np.dtype) and dtype.kind in NUMERIC_KINDS for dtype in dtypes):
            return None
        matrix = np.asarray(self.data, np.float64)
        return matrix if np.isfinite([matrix.min(initial=0), matrix.max(initial=0)]).all() else None

    def holds_categories(self, position: int) -> bool:
        """Whether the column is declared categorical, or most of its cells are words."""
        column = self._column(position)
        if column.dtype.name == "category":
            return True
        if column.dtype.kind not in "OUST":
            return False
        codes, cells = self._distinct_cells(position)
        counts = np.bincount(codes[codes >= 0], minlength=len(cells))
        is_word = np.array([_number(cell) is None for cell in cells], bool)
        is_filled = np.array([not _is_blank(cell) for cell in cells], bool)
        return bool(2 * counts[is_word].sum() > counts[is_filled].sum())

    def numbers(self, position: int) -> np.ndarray:
        """The column as numbers, with NaN in its gaps. A plain numeric column keeps its type, and is not copied."""
        column, name = self._column(position), self.names[position]
        if column.dtype.kind in NUMERIC_KINDS:
            is_plain = isinstance(column.dtype, np.dtype)
            values = np.asarray(column) if is_plain else column.to_numpy(np.float64, na_value=np.nan)
        elif column.dtype.kind == "c":
            raise InputError(f"Complex data not supported: column {name!r} holds complex numbers.")
        elif column.dtype.kind in "mM":
            raise InputError(f"Column {name!r} holds dates or times. Turn it into a number, such as days, or drop it.")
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
    taken, repeats = set(names), dict.fromkeys(names, -1)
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
    if hasattr(X, "to_pandas"):
        X = X.to_pandas()
    if hasattr(X, "iloc") and X.ndim == 2:
        return X
    try:
        if isinstance(X, Mapping) or (isinstance(X, list) and X and isinstance(X[0], Mapping)):
            import pandas as pd

            return pd.DataFrame(X)
        array = np.asarray(X)
    except (ValueError, TypeError) as error:
        raise InputError(f"X must be a table whose rows are of one length ({error}).") from None
    if array.dtype.kind in "US":
        # NumPy turns every cell of a list into text once one of them is.
        array = np.array(X, object)
    if np.ma.isMaskedArray(X):
        array = np.where(np.ma.getmaskarray(X), np.nan, array)
    if array.ndim != 2:
        raise InputError(
            f"X must be a table of rows and columns, but its shape is {array.shape}. Reshape your data with"
            " X.reshape(-1, 1) if it is one column, or X.reshape(1, -1) if it is one row."
        )
    return array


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
    if cell is None or _is_blank(cell) or (is_float and cell != cell):
        return None
    # A column of whole numbers turns into floats as soon as it has a gap, and must keep its labels.
    return str(cell).removesuffix(".0") if is_float else str(cell)
