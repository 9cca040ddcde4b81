"""Splitting a table into what a fit needs: inputs, targets and weights."""

import re
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from pymoo_trees.errors import InputError
from pymoo_trees.tables.cells import narrowed
from pymoo_trees.tables.names import find_column, loose
from pymoo_trees.tables.reading import UNNAMED
from pymoo_trees.tables.times import DAY

_IDENTIFIER_NAME = re.compile(r"(?i:(^|[\W_])(id|index|key|no|nr|row)\.?$)|[a-z]I[dD]$|^#$")
_FEWEST_ROWS = 10  # in fewer rows, all values may differ by chance
_FEW_VALUES = 10


@dataclass(frozen=True)
class TrainingTable:
    X: pd.DataFrame
    y: pd.Series | pd.DataFrame  # a frame for several targets
    weights: pd.Series | None = None
    sigma: pd.Series | None = None
    groups: pd.Series | None = None

    @property
    def precisions(self) -> pd.Series | None:
        """How much each row counts."""
        return self.weights if self.sigma is None else self.sigma**-2.0

    @property
    def noise(self) -> dict[str, pd.Series]:
        """The keywords of a fit that have a value for each row."""
        parts = {"sample_weight": self.weights, "sigma": self.sigma, "groups": self.groups}
        return {name: part for name, part in parts.items() if part is not None}

    def take(self, positions: np.ndarray) -> Self:
        return type(self)(*(None if part is None else part.iloc[positions] for part in vars(self).values()))

    def sample(self, most: int) -> Self:
        count = len(self.X)
        return self if count <= most else self.take(np.random.default_rng(0).choice(count, most, replace=False))


def split_table(
    table: pd.DataFrame, targets: str | Sequence[str], keep: Sequence[str] = (), **roles: str
) -> TrainingTable:
    """Split a table from `read_table`. Each row or column that is left out or suspect gets a warning.

    The columns in `keep` are inputs whatever they look like. `roles` name the columns of the `weights`, `sigma`,
    `groups` and `exposure`. With an exposure, the targets are rates, and each row weighs by it.
    """
    names = list(table.columns)
    wanted = [targets] if isinstance(targets, str) else targets
    targets = list(dict.fromkeys(find_column(names, name) for name in wanted))
    roles = {role: find_column(names, name) for role, name in roles.items()}
    for role, name in roles.items():
        if name in targets:
            raise InputError(f"The column {name!r} cannot be both a target and the {role}.")

    for name in targets:
        if table[name].dtype.kind == "M":
            raise InputError(
                f"The target {name!r} holds dates, and a formula gives a number. Predict the days from some other date "
                f"instead, or pass --text {name!r} if the dates are classes."
            )
        if table[name].dtype.kind == "m":
            _warn(f"The target {name!r} holds durations, so the formula gives days.")
            table = table.assign(**{name: table[name] / DAY})

    known = table[targets].notna().all(axis=1)
    if not known.any():
        raise InputError(f"No row has a value for {' and '.join(map(repr, targets))}.")
    if not known.all():
        _warn(f"Dropped {(~known).sum()} of {len(table)} rows that have no target (the first is row {known.idxmin()}).")
        table = table[known]

    kept = {find_column(names, name) for name in keep}
    others = [name for name in names if name not in targets]
    inputs = [name for name in others if name in kept or (name not in roles.values() and _is_usable(table[name]))]
    if not inputs:
        raise InputError("The table has no input columns besides the target. If it should, check --sep.")
    for name in (*inputs, *targets):
        _check_spellings(table[name])
    y = pd.DataFrame({name: narrowed(table[name]) for name in targets})
    # Declared, so that labels such as "01" are not taken for numbers later.
    X = table[inputs].astype({name: "category" for name in inputs if _is_text(table[name])})
    parts = {role: _checked(table[name], role) for role, name in roles.items()}
    if (exposure := parts.pop("exposure", None)) is not None:
        y = _rates(y, exposure)
        parts["weights"] = exposure * parts.get("weights", 1)
    return TrainingTable(X, y if len(targets) > 1 else y[targets[0]], **parts)


def count_possible_classes(y: pd.DataFrame) -> int:
    """How many values a target has, if they are so few whole numbers that they may stand for classes. Otherwise 0."""
    if y.shape[1] != 1 or y.iloc[:, 0].dtype.kind not in "iu":
        return 0
    count = y.iloc[:, 0].nunique()
    return count if 1 < count <= _FEW_VALUES else 0


def _is_text(column: pd.Series) -> bool:
    return pd.api.types.infer_dtype(column) == "string"


def _is_usable(column: pd.Series) -> bool:
    name = str(column.name)
    values = column.dropna()
    if values.empty:
        _warn(f"Left out the column {name!r}, which is empty.")
        return False
    if column.dtype.kind in "fmM":
        return True
    is_text = _is_text(column)
    if name.startswith(UNNAMED) and values.is_unique:
        _warn(f"Left out the column {name!r}, which has no heading and seems to number or name the rows.")
        return False
    if len(column) < _FEWEST_ROWS:
        return True
    if is_text and values.nunique() > 0.9 * len(values):
        _warn(f"Left out the column {name!r}: its text differs from row to row, like an identifier or notes.")
        return False
    if (
        not is_text
        and values.nunique() == len(column)
        and (_IDENTIFIER_NAME.search(name) or (np.diff(values) == 1).all())
    ):
        _warn(f"The column {name!r} looks like an identifier. If it is, leave it out with --ignore {name!r}.")
    return True


def _check_spellings(column: pd.Series) -> None:
    """Warn of labels that are probably one label typed in two ways, or no label at all."""
    if not _is_text(column):
        return
    labels = [str(label) for label in column.dropna().unique()]
    if gap := next((label for label in labels if label.lower() in ("na", "n/a", "null", "?")), None):
        _warn(f"{gap!r} counts as a category of {column.name!r}. If it means no value, pass --missing {gap!r}.")
    spellings: dict[str, str] = {}
    for label in labels:
        if (first := spellings.setdefault(loose(label).rstrip("."), label)) != label:
            _warn(f"{first!r} and {label!r} count as different categories of {column.name!r}.")
            break


def _checked(column: pd.Series, role: str) -> pd.Series:
    is_bad = column.isna()
    fault = "missing"
    if role != "groups":
        if column.dtype.kind not in "if":
            raise InputError(f"The {role} in column {column.name!r} must be numbers.")
        is_bad |= column <= 0 if role == "sigma" else column < 0
        fault += " or not above 0" if role == "sigma" else " or negative"
    if is_bad.any():
        raise InputError(f"For the {role}, the value in column {column.name!r}, row {is_bad.idxmax()}, is {fault}.")
    return column


def _rates(counts: pd.DataFrame, exposure: pd.Series) -> pd.DataFrame:
    if counts.select_dtypes("number").shape != counts.shape:
        raise InputError("With an exposure, the target must hold counts.")
    if (is_bad := counts.any(axis=1) & (exposure == 0)).any():
        raise InputError(f"Row {is_bad.idxmax()} has a count, but an exposure of 0.")
    return counts.div(exposure.mask(exposure == 0, 1), axis=0)


def _warn(message: str) -> None:
    warnings.warn(message, UserWarning, stacklevel=3)
