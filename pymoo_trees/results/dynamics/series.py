"""The user's trajectories, checked and laid end to end."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from pymoo_trees.errors import InputError
from pymoo_trees.formula.columns import Table


@dataclass(frozen=True, eq=False)
class Series:
    """`columns` has the states and then the forcing inputs. `is_first` marks each trajectory's first row."""

    times: np.ndarray
    columns: np.ndarray
    is_first: np.ndarray
    names: tuple[str, ...]
    n_states: int

    @classmethod
    def of(cls, t: Any, states: Any, forcing: Any = None, least_rows: int = 1) -> Series:
        """From one trajectory, or from lists with an item for each."""
        if not (isinstance(t, list | tuple) and len(t) and np.ndim(t[0])):
            return _trajectory(t, states, forcing, least_rows)
        forcing = [None] * len(t) if forcing is None else forcing
        for name, given in ("states", states), ("forcing", forcing):
            if not isinstance(given, list | tuple) or len(given) != len(t):
                raise InputError(f"t lists {len(t)} trajectories, so {name} must be a list of {len(t)} tables.")
        parts: list[Series] = []
        for number, (times, values, inputs) in enumerate(zip(t, states, forcing, strict=True), 1):
            try:
                part = _trajectory(times, values, inputs, least_rows)
                parts.append(part.arranged(parts[0].names, parts[0].n_states) if parts else part)
            except InputError as error:
                raise InputError(f"Trajectory {number}: {error}") from None
        times, columns, is_first = (
            np.concatenate([getattr(part, field) for part in parts]) for field in ("times", "columns", "is_first")
        )
        return cls(times, columns, is_first, parts[0].names, parts[0].n_states)

    def arranged(self, names: Sequence[str], n_states: int) -> Series:
        """With the columns in this order."""
        kinds = {
            "states": (names[:n_states], self.names[: self.n_states]),
            "forcing inputs": (names[n_states:], self.names[self.n_states :]),
        }
        for kind, (wanted, own) in kinds.items():
            if set(own) != set(wanted):
                raise InputError(f"The {kind} must be {list(wanted)}, not {list(own)}.")
        columns = self.columns[:, [self.names.index(name) for name in names]]
        return Series(self.times, columns, self.is_first, tuple(names), n_states)

    def __len__(self) -> int:
        return len(self.times)

    @property
    def states(self) -> np.ndarray:
        return self.columns[:, : self.n_states]

    @property
    def forcing(self) -> np.ndarray:
        return self.columns[:, self.n_states :]

    @property
    def trajectories(self) -> list[slice]:
        return [slice(*ends) for ends in pairwise([*np.flatnonzero(self.is_first).tolist(), len(self)])]

    @property
    def longest(self) -> int:
        return max(rows.stop - rows.start for rows in self.trajectories)

    def take(self, parts: Sequence[np.ndarray]) -> Series:
        """With a trajectory for each array of rows."""
        rows, is_first = np.concatenate(parts), np.concatenate([part == part[0] for part in parts])
        return Series(self.times[rows], self.columns[rows], is_first, self.names, self.n_states)


def checked_times(t: Any) -> np.ndarray:
    if getattr(getattr(t, "dtype", None), "kind", "f") in "mM":
        raise InputError("t must hold numbers, whose unit the rates take. For days: (t - t.min()).dt.days.")
    names, values = numeric_columns(t, "t", "t")
    if len(names) != 1:
        raise InputError(f"t must be one column of times, not {len(names)}. For several trajectories, give lists.")
    times = values[:, 0]
    if len(falls := np.flatnonzero(np.diff(times) <= 0)):
        before, after = times[falls[0] : falls[0] + 2]
        raise InputError(
            f"The times must rise from row to row, but {before:.12g} is followed by {after:.12g}. Sort the rows, or"
            " give repeated runs as separate trajectories."
        )
    return times


def numeric_columns(given: Any, role: str, letter: str) -> tuple[list[str], np.ndarray]:
    """The names and the values of a table or of one column. Columns with no names are numbered after `letter`."""
    if isinstance(given, pd.Series | pd.Index):
        given = given.to_frame() if isinstance(given.name, str) else given.to_numpy()
    elif isinstance(given, dict):
        given = pd.DataFrame(given)
    if not hasattr(given, "columns") and np.asarray(given, object).ndim < 2:
        given = np.reshape(given, (-1, 1))
    table = Table(given)
    if not (table.n_rows and table.n_columns):
        raise InputError(f"{role} is empty.")
    names = list(table.names) if table.has_names else [f"{letter}{at}" for at in range(table.n_columns)]
    values = np.empty((table.n_rows, len(names)))
    for at, name in enumerate(names):
        where = role if len(names) == 1 and not table.has_names else f"Column {name!r} of {role}"
        if table.holds_categories(at):
            raise InputError(f"{where} must hold numbers.")
        values[:, at] = table.numbers(at)
        if (gaps := np.isnan(values[:, at])).any():
            raise InputError(f"{where} has a gap in {table.row(gaps)}. Drop the row: the times need not be even.")
    return names, values


def _trajectory(t: Any, states: Any, forcing: Any, least_rows: int) -> Series:
    times, (names, values) = checked_times(t), numeric_columns(states, "states", "x")
    others, inputs = ([], np.empty((len(times), 0))) if forcing is None else numeric_columns(forcing, "forcing", "u")
    for role, table in ("states", values), ("forcing", inputs):
        if len(table) != len(times):
            raise InputError(f"t has {len(times):,} times, but {role} has {len(table):,} rows.")
    if len(times) < least_rows:
        raise InputError(f"A trajectory needs at least {least_rows} rows, but this one has {len(times)}.")
    if both := set(names) & set(others):
        raise InputError(f"{min(both)!r} is both a state and a forcing input.")
    return Series(times, np.hstack([values, inputs]), np.arange(len(times)) == 0, (*names, *others), len(names))
