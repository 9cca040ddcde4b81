"""Checking y. scikit-learn's checks would take NaT for a number, and their warnings filters leak between threads."""

import warnings
from typing import Any

import numpy as np
import pandas as pd

from pymoo_trees.errors import InputError
from pymoo_trees.formula.columns import refuse_gaps, unmasked


def check_numbers(y: Any) -> Any:
    """A Series or a DataFrame stays one, since its names become the targets'."""
    cells = _cells(y)
    try:
        values = np.asarray(cells, np.float64)
    except (ValueError, TypeError) as error:
        hint = " For labels, use ModularTreeClassifier." if "convert string" in str(error) else ""
        raise InputError(f"y must hold a finite number for each row: {str(error).rstrip('.')}.{hint}") from None
    _refuse_infinite(values)
    return y if isinstance(y, pd.Series | pd.DataFrame) else values


def check_labels(y: Any) -> Any:
    """One column of labels, of any kind that can be sorted. A Series keeps its name."""
    labels = _cells(y)
    if labels.shape[1:] == (1,):
        from sklearn.exceptions import DataConversionWarning

        message = "A column-vector y was passed when a 1d array was expected. Pass y.ravel() instead."
        warnings.warn(message, DataConversionWarning, stacklevel=2)
        labels = labels[:, 0]
    if labels.ndim != 1:
        raise InputError(f"y should be a 1d array of labels, not of shape {labels.shape}.")
    if labels.dtype == object:
        kind = pd.api.types.infer_dtype(labels)
        if kind in ("integer", "boolean", "floating", "mixed-integer-float"):
            labels = np.array(labels.tolist())
        elif kind != "string" and any(isinstance(label, str) for label in labels):
            raise InputError("y mixes text with other labels. Make them all text, as with y.astype(str).")
    if labels.dtype.kind == "f":
        _refuse_infinite(labels)
        if (labels % 1 != 0).any():
            if not isinstance(getattr(y, "dtype", None), pd.CategoricalDtype):
                raise InputError("Unknown label type: continuous. Use a regressor, or declare y categorical.")
            labels = labels.astype(object)
    return pd.Series(labels, name=y.name, dtype=labels.dtype) if isinstance(y, pd.Series) else labels


def _cells(y: Any) -> np.ndarray:
    try:
        cells = np.asarray(unmasked(y))
    except (ValueError, TypeError) as error:
        raise InputError(f"y must have rows of one length ({error}).") from None
    if cells.ndim not in (1, 2):
        raise InputError(f"y must have a value for each row, but its shape is {cells.shape}.")
    if cells.dtype.kind == "c":
        raise InputError("Complex data not supported: y holds complex numbers.")
    refuse_gaps(y, "y")
    return cells


def _refuse_infinite(values: np.ndarray) -> None:
    bad = np.argwhere(~np.isfinite(values))
    if len(bad):
        raise InputError(f"y must hold a finite number for each row, but row {bad[0][0]} has {values[tuple(bad[0])]}.")
