"""The user's trajectories, checked and laid end to end."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from pymoo_trees.errors import InputError
from pymoo_trees.formula.columns import Table
from pymoo_trees.tables.times import elapsed_days


@dataclass(frozen=True, eq=False)
class Series:
    """`columns` has the states and then the forcing inputs, with NaN in their gaps. `runs` has each row's run.

    The inputs that are `held` keep their value until the next is logged. The others ramp from one to the next.
    Of a system whose `order` is 2, the second half of the states are the velocities of the first.
    """

    times: np.ndarray
    columns: np.ndarray
    runs: np.ndarray
    names: tuple[str, ...]
    n_states: int
    labels: tuple[str, ...] = ("1",)
    held: frozenset[str] = frozenset()
    time_name: str = "t"
    order: int = 1

    @classmethod
    def of(cls, t: Any, states: Any, forcing: Any = None) -> Series:
        """From one trajectory, or from lists or dicts with an item for each. Trajectories may share one `t`."""
        if not isinstance(t, Mapping) and not _lists_runs(t):
            if not _lists_runs(states) or (np.ndim(states[0]) == 1 and len(states) == np.size(t)):
                return _trajectory(t, states, forcing)
            t = [t] * len(states)
            forcing = forcing if _lists_runs(forcing) else [forcing] * len(states)
        t = t if isinstance(t, Mapping) else dict(enumerate(t, 1))
        if not t:
            raise InputError("t is empty.")
        forcings = [None] * len(t) if forcing is None else by_run(forcing, list(t), "forcing")
        parts: list[Series] = []
        for label, table, inputs in zip(t, by_run(states, list(t), "states"), forcings, strict=True):
            try:
                part = _trajectory(t[label], table, inputs)
                parts.append(part.arranged(parts[0].names, parts[0].n_states) if parts else part)
            except InputError as error:
                raise InputError(f"Trajectory {label}: {error}") from None
        return replace(
            parts[0],
            times=np.concatenate([part.times for part in parts]),
            columns=np.vstack([part.columns for part in parts]),
            runs=np.arange(len(parts)).repeat(list(map(len, parts))),
            labels=tuple(map(str, t)),
        )

    def __len__(self) -> int:
        return len(self.times)

    @property
    def states(self) -> np.ndarray:
        return self.columns[:, : self.n_states]

    @property
    def n_rates(self) -> int:
        return self.n_states // self.order

    @cached_property
    def is_measured(self) -> np.ndarray:
        return ~np.isnan(self.states)

    @cached_property
    def is_first(self) -> np.ndarray:
        return np.diff(self.runs, prepend=-1) != 0

    @cached_property
    def trajectories(self) -> list[np.ndarray]:
        return [np.arange(*ends) for ends in pairwise([*np.flatnonzero(self.is_first), len(self)])]

    @property
    def longest(self) -> int:
        return max(map(len, self.trajectories))

    @cached_property
    def forcing(self) -> np.ndarray:
        """The inputs at each row. Beyond its logged values an input stays at the nearest. One with none is the time."""
        forcing = self.columns[:, self.n_states :].copy()
        for rows in self.trajectories:
            for name, values in zip(self.names[self.n_states :], forcing.T, strict=True):
                gaps = rows[np.isnan(values[rows])]
                logged = np.setdiff1d(rows, gaps)
                if not len(logged):
                    values[rows] = self.times[rows]
                elif name in self.held:
                    values[gaps] = values[logged[(np.searchsorted(logged, gaps) - 1).clip(0)]]
                else:
                    values[gaps] = np.interp(self.times[gaps], self.times[logged], values[logged])
        return forcing

    @cached_property
    def ramps(self) -> np.ndarray:
        """How far each input moves steadily on the way to the next row. A held one only jumps there."""
        ramps = np.diff(self.forcing, axis=0, append=0.0)
        ramps[:, [name in self.held for name in self.names[self.n_states :]]] = 0.0
        return ramps

    def arranged(self, names: Sequence[str], n_states: int, optional: Collection[str] = ()) -> Series:
        """With the columns in this order. Those that are `optional` may be lacking, and are then all gaps."""
        for kind, wanted, own in (
            ("states", names[:n_states], self.names[: self.n_states]),
            ("forcing inputs", names[n_states:], self.names[self.n_states :]),
        ):
            if not set(wanted) - set(optional) <= set(own) <= set(wanted):
                raise InputError(f"The {kind} must be {list(wanted)}, not {list(own)}.")
        columns = pd.DataFrame(self.columns, columns=self.names).reindex(columns=names)
        return replace(self, columns=columns.to_numpy(float), names=tuple(names), n_states=n_states)

    def named(self, states: Sequence[str], inputs: Sequence[str]) -> Series:
        """Where the states, or the inputs, came with no names and are as many as these, they take these in order."""
        names: list[str] = []
        for letter, wanted, own in (
            ("x", states, self.names[: self.n_states]),
            ("u", inputs, self.names[self.n_states :]),
        ):
            is_unnamed = list(own) == [f"{letter}{at}" for at in range(len(wanted))] and set(own) != set(wanted)
            names += wanted if is_unnamed else own
        return replace(self, names=tuple(names))

    def held_by_looks(self) -> Series:
        """With those inputs held that mostly stay as they are from one time to the next."""
        is_still = np.diff(self.forcing, axis=0)[np.diff(self.times) > 0] == 0
        pairs = zip(self.names[self.n_states :], is_still.T, strict=True)
        return replace(self, held=frozenset(name for name, stills in pairs if 2 * stills.sum() > len(stills)))

    def take(self, parts: Sequence[np.ndarray]) -> Series:
        """With a trajectory for each array of rows."""
        rows = np.concatenate(parts)
        columns = np.hstack([self.states, self.forcing])[rows]
        runs = np.arange(len(parts)).repeat(list(map(len, parts)))
        return replace(self, times=self.times[rows], columns=columns, runs=runs)

    def with_rows(self, runs: np.ndarray, times: np.ndarray) -> Series:
        """With more rows, in which nothing was measured. Each comes before any row of the same time."""
        columns = np.vstack([np.full((len(times), len(self.names)), np.nan), self.columns])
        times = np.append(times, self.times)
        runs = np.append(runs, self.runs)
        order = np.lexsort([times, runs])
        return replace(self, times=times[order], columns=columns[order], runs=runs[order])

    def of_order(self, order: int) -> Series:
        """With a velocity for each state, which is never measured, if the order is 2."""
        states = self.names[: self.n_states]
        velocities = [f"{name}_dot" for name in states] * (order - 1)
        if taken := set(velocities) & set(self.names):
            raise InputError(f"With order=2, {min(taken)!r} names a velocity. Rename that column, or leave it out.")
        names = *states, *velocities, *self.names[self.n_states :]
        return replace(self.arranged(names, order * self.n_states, velocities), order=order)

    def averaged(self) -> Series:
        """With one row for each time: the mean of its replicates, and the last of its inputs."""
        groups = pd.DataFrame(self.columns).groupby([self.runs, self.times])
        means = groups.mean()
        columns = np.hstack([means.iloc[:, : self.n_states], groups.last().iloc[:, self.n_states :]])
        runs, times = (means.index.get_level_values(level).to_numpy() for level in (0, 1))
        return replace(self, times=times, columns=columns, runs=runs)


def by_run(given: Any, labels: Sequence[Any], role: str) -> list[Any]:
    """An item for each run, from a list of them or a dict by label."""
    if isinstance(given, Mapping) and set(map(str, given)) == set(map(str, labels)):
        by_label = {str(label): item for label, item in given.items()}
        return [by_label[str(label)] for label in labels]
    if not isinstance(given, list | tuple) or len(given) != len(labels):
        raise InputError(f"There are {len(labels)} trajectories, so {role} must be a list of {len(labels)} items.")
    return list(given)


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
        gaps = np.isnan(values[:, at])
        if (role == "t" and gaps.any()) or (role == "forcing" and gaps.all()):
            raise InputError(f"{where} has a gap in {table.row(gaps)}, and nothing to bridge it with.")
    return names, values


def _lists_runs(given: Any) -> bool:
    return isinstance(given, list | tuple) and len(given) > 0 and np.ndim(given[0]) + isinstance(given[0], dict) > 0


def _trajectory(t: Any, states: Any, forcing: Any) -> Series:
    clocks, times = numeric_columns(elapsed_days(t) if np.ndim(t) == 1 else t, "t", "t")
    if len(clocks) != 1:
        raise InputError(f"t must be one column of times, not {len(clocks)}. For several trajectories, give lists.")
    times = times[:, 0]
    if len(falls := np.flatnonzero(np.diff(times) < 0)):
        raise InputError(
            f"The times must rise from row to row, but {times[falls[0]]:.12g} is followed by"
            f" {times[falls[0] + 1]:.12g}. Sort the rows, or give repeated runs as separate trajectories."
        )
    nothing: Any = [], np.empty((len(times), 0))
    names, values = nothing if states is None else numeric_columns(states, "states", "x")
    others, inputs = nothing if forcing is None else numeric_columns(forcing, "forcing", "u")
    for role, table in ("states", values), ("forcing", inputs):
        if len(table) != len(times):
            raise InputError(f"t has {len(times):,} times, but {role} has {len(table):,} rows.")
    if both := set(names) & set(others):
        raise InputError(f"{min(both)!r} is both a state and a forcing input.")
    series = Series(times, np.hstack([values, inputs]), np.zeros(len(times), int), (*names, *others), len(names))
    return series if clocks == ["t0"] else replace(series, time_name=clocks[0])
