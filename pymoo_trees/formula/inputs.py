"""How a user's columns become a model's numeric inputs."""

from __future__ import annotations

import datetime
import re
import warnings
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from pymoo_trees.errors import InputError
from pymoo_trees.formula.columns import Table, distinct, meaning_of
from pymoo_trees.formula.units.table_units import TableUnits
from pymoo_trees.statistics.domain import Domain

MAX_CATEGORIES = 1000
WEEKDAYS = ("Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun")


@dataclass(frozen=True)
class Column:
    """A numeric column, with the `fill` for its gaps if it had any in training, or one of `categories`.

    A column of categories `is_complete` if it had no gap in training. Otherwise a gap is 0 in all its indicators.
    """

    name: str
    fill: float | None = None
    categories: tuple[str, ...] = ()
    is_complete: bool = field(default=False, repr=False)  # a checkpoint's digest of its table hashes the repr

    @property
    def may_have_gaps(self) -> bool:
        return not self.is_complete if self.categories else self.fill is not None

    @property
    def origin_day(self) -> datetime.date | None:
        """For a column of dates, the day that counts as 0."""
        return None

    def numbers(self, table: Table, position: int) -> np.ndarray:
        return table.numbers(position)

    def labels(self, table: Table, position: int) -> tuple[np.ndarray, list[str | None]]:
        return table.labels(position)


@dataclass(frozen=True)
class TimeColumn(Column):
    """Dates as the days since midnight of `origin`, by the clocks of `zone`. With no origin, durations as days."""

    origin: str | None = None
    zone: str | None = None

    @property
    def origin_day(self) -> datetime.date | None:
        return None if self.origin is None else datetime.date.fromisoformat(self.origin)

    @property
    def meaning(self) -> str:
        if self.origin is None:
            return "a duration in days"
        return f"the days since {self.origin}" + (f" ({self.zone})" if self.zone else "")

    def numbers(self, table: Table, position: int) -> np.ndarray:
        from pymoo_trees.tables.times import local

        times = table.times(position, self.zone, is_certain=True)
        if times is None and not any(table.labels(position)[1]):
            return np.full(table.n_rows, np.nan)
        if times is None or times.dtype.kind != ("m" if self.origin is None else "M"):
            kind = "durations" if self.origin is None else "dates"
            raise InputError(f"Column {self.name!r} must hold {kind}, as it did in training.")
        values = local(times, self.zone).to_numpy()
        return (values if self.origin is None else values - np.datetime64(self.origin)) / np.timedelta64(1, "D")


@dataclass(frozen=True)
class WeekdayColumn(Column):
    """No column of the user's: the day of the week of the dates in the column `source`."""

    source: int = 0
    dates: TimeColumn = field(default=TimeColumn(""), repr=False)

    def labels(self, table: Table, position: int) -> tuple[np.ndarray, list[str | None]]:
        days = np.floor(self.dates.numbers(table, position))
        places, codes = np.unique(np.nan_to_num((days + self.first_weekday) % 7, nan=7), return_inverse=True)
        return codes, [(*WEEKDAYS, None)[int(place)] for place in places]

    @property
    def first_weekday(self) -> int:
        """The origin's place in `WEEKDAYS`."""
        return datetime.date.fromisoformat(str(self.dates.origin)).weekday()


class Inputs:
    """The user's columns, and the inputs that trees read: one for a numeric column, one for each category.

    `columns` names the columns and `names` the inputs. For each input, `column_of` gives its column's position,
    `category_of` its category or None, and `ranges` the lowest and highest value seen in training. The weekdays of
    columns of dates come last, after the `given` columns.
    """

    units: TableUnits | None = None

    def __init__(
        self,
        schema: Sequence[Column],
        ranges: np.ndarray | None = None,
        by_name: bool = True,
        units: TableUnits | None = None,
    ) -> None:
        self.schema = tuple(schema)
        self.ranges = ranges
        self.by_name = by_name
        self.units = units
        self.columns = tuple(column.name for column in schema)
        self.column_of = tuple(at for at, column in enumerate(schema) for _ in column.categories or [None])
        self.category_of = tuple(category for column in schema for category in column.categories or (None,))
        self.names = tuple(
            distinct(
                self.columns[at] if category is None else f"{self.columns[at]}={category}"
                for at, category in zip(self.column_of, self.category_of, strict=True)
            )
        )

    @classmethod
    def named(cls, names: Iterable[str]) -> Inputs:
        """Plain numeric inputs, with no data behind them."""
        listed = [] if isinstance(names, str) else list(names)
        if not listed or not all(isinstance(name, str) for name in listed) or len(set(listed)) < len(listed):
            raise InputError(f"The inputs must be a list of different names, not {names!r}.")
        return cls([Column(str(name)) for name in listed])

    @property
    def are_plain(self) -> bool:
        """Whether they are all numbers with no gaps to fill, as `named` makes them."""
        return not any(type(each) is not Column or each.categories or each.may_have_gaps for each in self.schema)

    @classmethod
    def fit(cls, X: Any) -> Inputs:
        """Learn the columns' names, categories, medians and ranges from the training rows."""
        table = Table(X)
        if not table.n_rows or not table.n_columns:
            lacking = "feature" if table.n_rows else "sample"
            raise InputError(f"X is empty: 0 {lacking}(s) (shape={table.data.shape}) while a minimum of 1 is required.")
        if (matrix := table.matrix()) is not None:
            bounds = np.column_stack([matrix.min(axis=0), matrix.max(axis=0)])
            return cls([Column(name) for name in table.names], bounds, table.has_names)
        schema = []
        ranges = []
        for position, name in enumerate(table.names):
            if table.holds_categories(position) and (categories := _categories(table, position)):
                schema.append(
                    Column(name, categories=categories, is_complete=not _blanks(table, position, Column(name)).any())
                )
                ranges += [(0.0, 1.0)] * len(categories)
                continue
            column = numeric_column(table, position)
            values = column.numbers(table, position).astype(np.float64)
            gaps = np.isnan(values)
            known = np.zeros(1) if gaps.all() else values[~gaps]
            schema.append(replace(column, fill=float(np.median(known))) if gaps.any() else column)
            ranges.append((known.min(), known.max()))
        weekdays = weekday_columns(table, schema)
        ranges += [(0.0, 1.0) for column in weekdays for _ in column.categories]
        return cls([*schema, *weekdays], np.array(ranges), table.has_names)

    @property
    def given(self) -> tuple[str, ...]:
        """The names of the user's own columns."""
        return tuple(column.name for column in self.schema if not isinstance(column, WeekdayColumn))

    def source_of(self, at: int) -> int:
        """The position of the user's column that this column is, or is worked out from."""
        column = self.schema[at]
        return column.source if isinstance(column, WeekdayColumn) else at

    def legend(self, indices: Iterable[int]) -> list[str]:
        """A sentence for each column of dates or durations among these inputs."""
        columns = [self.schema[at] for at in sorted({self.column_of[index] for index in indices})]
        return [f"{column.name} is {column.meaning}." for column in columns if isinstance(column, TimeColumn)]

    @property
    def domain(self) -> Domain | None:
        """Where the training rows lie, if there were any."""
        return None if self.ranges is None else Domain(*np.asarray(self.ranges).T)

    @property
    def has_labels(self) -> bool:
        """Whether the columns had labels of their own in training: names, or numbers other than 0, 1, 2 and so on."""
        return self.by_name or not _are_positions(self.given)

    def renamed(self, names: Iterable[str]) -> Inputs:
        names = list(names)
        names += [_weekday_name(names[self.source_of(at)]) for at in range(len(names), len(self.schema))]
        schema = [replace(column, name=name) for column, name in zip(self.schema, distinct(names), strict=True)]
        return Inputs(schema, self.ranges, units=self.units)

    def taking_times(self, function: Callable[..., Any]) -> Callable[..., Any]:
        """A function of every column's numbers or labels, as one of the user's columns, which may hold times."""
        timed = [at for at, column in enumerate(self.schema) if isinstance(column, TimeColumn)]
        weekdays = [None] * (len(self.columns) - len(self.given))  # the function works them out from the days

        def days(at: int, cells: Any) -> Any:
            values = self.schema[at].numbers(Table({self.columns[at]: cells if np.ndim(cells) else [cells]}), 0)
            return values if np.ndim(cells) else values.item()

        def with_times(*cells: Any) -> Any:
            return function(*(days(at, cell) if at in timed else cell for at, cell in enumerate(cells)), *weekdays)

        return with_times if timed else function

    def check_gaps(self, X: Any, columns: Iterable[str]) -> None:
        """Refuse a gap in any of these columns that has no value to fill it with."""
        wanted = set(columns)
        self.compact(
            X, [at for at, column in enumerate(self.schema) if column.name in wanted and not column.categories]
        )

    def fill_of(self, index: int) -> float | None:
        """The value that stands in for this input's gaps, if it may have any."""
        return self.schema[self.column_of[index]].fill

    def encode(self, X: Any) -> np.ndarray:
        """Every input as a column of float64, gaps filled. A clean float64 array is returned as it is."""
        matrix = self.compact(X)
        if not any(self.category_of):
            return matrix
        parts = [
            cells[:, None] == np.arange(len(column.categories)) if column.categories else cells
            for column, cells in zip(self.schema, matrix.T, strict=True)
        ]
        return np.column_stack(parts).astype(np.float64)

    def compact(self, X: Any, needed: Iterable[int] | None = None) -> np.ndarray:
        """Each column as one column of float64: numbers with their gaps filled, or categories' codes, -1 for none.

        Given the positions of the `needed` columns, no other is looked at.
        """
        table = Table(X)
        positions = self.locate(table, range(len(self.columns)) if needed is None else needed)
        in_order = list(positions.items()) == list(enumerate(range(table.n_columns))) and len(positions) == len(self)
        if in_order and self._is_plain and (matrix := table.matrix()) is not None:
            return matrix
        matrix = np.zeros((table.n_rows, len(self.columns)), order="F")
        for at, position in positions.items():
            column = self.schema[at]
            matrix[:, at] = (_category_codes if column.categories else _numbers)(table, position, column)
            if column.fill is not None:
                matrix[np.isnan(matrix[:, at]), at] = column.fill
        return matrix

    def read(self, table: Table, indices: Sequence[int]) -> Iterator[np.ndarray]:
        """The values of these inputs, gaps left as NaN. No other column is looked at.

        A gap in a column that had none in training gets a warning.
        """
        positions = self.locate(table, [self.column_of[index] for index in indices])
        codes: dict[int, np.ndarray] = {}
        gaps = np.zeros(0, bool)
        for index in indices:
            at = self.column_of[index]
            category = self.category_of[index]
            column = self.schema[at]
            if category is None:
                yield _numbers(table, positions[at], column, strict=False)
                continue
            if at not in codes:
                codes = {at: _category_codes(table, positions[at], column)}
                gaps = _blanks(table, positions[at], column) if column.is_complete else np.zeros(0, bool)
                if gaps.any():
                    _report_gap(table, gaps, column, strict=False)
            is_level = codes[at] == column.categories.index(category)
            yield np.where(gaps, np.float16(np.nan), is_level) if gaps.any() else is_level

    def locate(self, table: Table, needed: Iterable[int]) -> dict[int, int]:
        """Where in the table each needed column is. A weekday is where its date is."""
        sources = {at: self.source_of(at) for at in needed}
        positions = self._positions(table, dict.fromkeys(sources.values()))
        return {at: positions[source] for at, source in sources.items()}

    def _positions(self, table: Table, needed: Collection[int]) -> dict[int, int]:
        given = self.given
        if table.is_frame:
            found = _find(given, table.names, _as_number)
            if len(set(found.values())) < len(found):  # x1 and 1 are two columns of the model
                found = _find(given, table.names, str)
            missing = [given[at] for at in needed if at not in found]
            both_labelled = self.has_labels and (table.has_names or not _are_positions(table.names))
            is_moved = any(at != position for at, position in found.items())
            if not missing:
                is_clear = both_labelled or not table.n_columns == len(given) > len(found)
                if is_clear or all(found[at] == at for at in needed):
                    return found
                raise InputError(
                    f"The model's columns are {_listed(given)}, and {_listed(table.names)} match them only in"
                    " part. Rename the columns, or pass an array to have them read by position."
                )
            if both_labelled and (table.has_names or is_moved or not self.by_name):
                raise InputError(f"The model needs {_listed(missing)}, but the columns are {_listed(table.names)}.")
        if table.n_columns != len(given):
            raise InputError(
                f"X has {table.n_columns} features, but Model is expecting {len(given)} features as input:"
                f" {_listed(given)}."
            )
        return {at: at for at in needed}

    @property
    def _is_plain(self) -> bool:
        return not any(column.categories or isinstance(column, TimeColumn) for column in self.schema)

    def __len__(self) -> int:
        return len(self.names)

    def __repr__(self) -> str:
        return f"<Inputs {_listed(self.names)}>"


def numeric_column(table: Table, position: int) -> Column:
    """A column of numbers or, if that is what the table holds, of durations or of dates from the earliest on."""
    name = table.names[position]
    times = table.times(position)
    if times is None:
        return Column(name)
    if times.dtype.kind == "m":
        return TimeColumn(name)
    from pymoo_trees.tables.times import local, zone_of

    zone = zone_of(times)
    origin = local(times, zone).min().date() if times.count() else datetime.date(1970, 1, 1)
    return TimeColumn(name, origin=origin.isoformat(), zone=zone)


def weekday_columns(table: Table, schema: Sequence[Column]) -> list[Column]:
    """One for each column of dates that could show a weekly pattern: over two weeks or more, and finer than weekly."""
    weekdays: list[Column] = []
    for position, dates in enumerate(schema):
        if not (isinstance(dates, TimeColumn) and dates.origin):
            continue
        days = np.floor(dates.numbers(table, position))
        days = np.unique(days[~np.isnan(days)])
        if len(days) and np.ptp(days) >= 13 and np.median(np.diff(days)) < 7:
            name = distinct([*table.names, _weekday_name(dates.name)], "_")[-1]
            column = WeekdayColumn(
                name, is_complete=dates.fill is None, source=position, dates=replace(dates, fill=None)
            )
            seen = np.unique(days + column.first_weekday) % 7
            weekdays.append(replace(column, categories=tuple(day for at, day in enumerate(WEEKDAYS) if at in seen)))
    return weekdays


def _weekday_name(dates: str) -> str:
    return f"{dates}_weekday"


def _categories(table: Table, position: int) -> tuple[str, ...]:
    categories = {label for label in table.labels(position)[1] if label is not None}
    if len(categories) > MAX_CATEGORIES:
        raise InputError(
            f"Column {table.names[position]!r} has {len(categories):,} categories, and the limit is {MAX_CATEGORIES:,}."
            " Drop it if it is an identifier, or group its rare values."
        )
    return tuple(sorted(categories))


def _are_positions(names: Sequence[str]) -> bool:
    return all(name == f"x{at}" for at, name in enumerate(names))


def _as_number(name: str) -> str:
    """The label 400 is called x400, and comes back from a file as "400" or "400.0"."""
    number = re.fullmatch(r"x?(-?[0-9]+)(\.0)?", name)
    return number[1] if number else name


def _find(wanted: Sequence[str | None], among: Sequence[str], key: Callable[[str], object]) -> dict[int, int]:
    """Where each wanted text stands among the others: as it is spelled, or else as the only one with its key."""
    exact = {text: at for at, text in enumerate(among)}
    found = {at: exact[text] for at, text in enumerate(wanted) if text in exact}
    if others := [(at, text) for at, text in enumerate(wanted) if at not in found and text is not None]:
        keys = [key(text) for text in among]
        counts = Counter(keys)
        alike = {each: at for at, each in enumerate(keys) if counts[each] == 1}
        found |= {at: alike[key(text)] for at, text in others if key(text) in alike}
    return found


def _numbers(table: Table, position: int, column: Column, strict: bool = True) -> np.ndarray:
    values = column.numbers(table, position)
    if column.fill is None and (gaps := np.isnan(values)).any():
        _report_gap(table, gaps, column, strict)
    return values


def _report_gap(table: Table, gaps: np.ndarray, column: Column, strict: bool) -> None:
    cause = (
        f"Column {column.name!r} has a missing value (NaN) in {table.row(gaps)}. It had none in training, so the"
        " model has no value to put there"
    )
    if strict:
        raise InputError(f"{cause}. Fill the gap or drop the row.")
    warnings.warn(f"{cause}: such rows get NaN, or no class.", stacklevel=3)


def _blanks(table: Table, position: int, column: Column) -> np.ndarray:
    codes, labels = column.labels(table, position)
    return np.array([label is None for label in labels])[codes]


def _category_codes(table: Table, position: int, column: Column) -> np.ndarray:
    """Each row's place among the column's categories, or -1."""
    codes, labels = column.labels(table, position)
    known = _find(labels, column.categories, meaning_of)
    if unseen := [label for at, label in enumerate(labels) if label is not None and at not in known]:
        warnings.warn(
            f"Column {column.name!r} has categories not seen in training: {_listed(unseen)}."
            " All of the column's indicators are 0 in those rows.",
            stacklevel=2,
        )
    return np.array([known.get(at, -1) for at in range(len(labels))], np.int32)[codes]


def _listed(names: Sequence[str]) -> str:
    return ", ".join(map(repr, names[:12])) + (f" and {len(names) - 12:,} more" if len(names) > 12 else "")
