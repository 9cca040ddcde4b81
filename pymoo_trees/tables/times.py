"""Dates and durations, however they are typed or spelt, and their values in days."""

import calendar
import re
from typing import Any

import pandas as pd

from pymoo_trees.errors import InputError
from pymoo_trees.tables.cells import MISSING_NUMBERS, LayoutError

DAY = pd.Timedelta(days=1)
# pandas would swap the day and the month cell by cell, so it is given formats, for cells cut down to their words.
_CLEAR = "%Y %m %d|%Y%m%d|%Y %b %d|%d %b %Y|%b %d %Y|%d %b %y|%b %d %y|%Y %m|%m %Y|%b %Y|%Y %b|%b %y"
ORDERS = {"dmy": "%d %m %Y|%d %m %y", "mdy": "%m %d %Y|%m %d %y", "ymd": "%y %m %d"}

_MONTH = "(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)(?:r?uary|ch|il|e|y|ust|t|t?ember|ober)?"
_YEAR = r"[12]\d{3}"
_DATE = re.compile(
    rf"{_YEAR}([-/.]) ?\d\d?\1 ?\d\d?\.?|\d\d?([-/.]) ?\d\d?\2 ?{_YEAR}|\d\d?([-/])\d\d?\3\d\d|\d\d\.\d\d\.\d\d"
    rf"|(\d\d?[-/. ]*{_MONTH}|{_MONTH}[-/. ]+\d\d?\b)[-/., ]*({_YEAR}|\d\d)|{_YEAR}[-/. ]{_MONTH}([-/. ]\d\d?)?"
    rf"|{_YEAR}[-/](0[1-9]|1[0-2])|({_MONTH}[-/., ]+|(0?[1-9]|1[0-2])/){_YEAR}"
    rf"|{_MONTH}-\d\d|{_YEAR}[年년] ?\d\d?[月월] ?\d\d?[日일]|(19|20)\d\d[01]\d[0-3]\d"
)
_FILLERS = re.compile(r"^(mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? |(?<=\d)(st|nd|rd|th)( of)?\b")
_QUARTER = re.compile(rf"({_YEAR})[- ]?q([1-4])|q([1-4])[- ]({_YEAR})")
_CLOCK = r"\d+:[0-5]\d(?::[0-5]\d)?(?:[.,]\d+)?(?: ?[ap]\.?m\.?)?"
_ZONE = r" ?(?P<zone>[a-z]{1,4})? ?(?P<offset>[+-]\d\d(?::?\d\d)?)?"
_STAMP = rf"^(?P<date>.*?)(?:(?:,? | at |t|_)(?P<clock>{_CLOCK}){_ZONE})?$"
_DURATION = re.compile(rf"-?(\d+ days?,? \+?)?{_CLOCK}|-?\d+ days?|p(?=.*\d)(\d+d)?(t(\d+h)?(\d+m)?([\d.]+s)?)?")
_ISO = r"\d{4}-\d\d-\d\d(?:[ t](?:[01]\d|2[0-3]):\d\d(?::\d\d(?:\.\d+)?)?)?"
_SAMPLE = 50  # cells that say whether a column of text is worth parsing


def as_times(
    column: pd.Series, order: str | None = None, zone: str | None = None, is_certain: bool = False
) -> pd.Series | None:
    """The column as dates or as durations, or None if it holds something else. A time of day is a duration.

    `order` is one of `ORDERS`. Text with offsets from UTC gives the time in `zone` or, with none, the time as written.
    Only where it `is_certain` that the column holds times is 20240131 a date.
    """
    if isinstance(column.dtype, pd.PeriodDtype):
        return column.dt.to_timestamp()
    if column.dtype.kind in "mM":
        is_plain = not isinstance(column.dtype, pd.ArrowDtype)
        return (
            column
            if is_plain
            else (pd.to_datetime if column.dtype.kind == "M" else pd.to_timedelta)(column.astype(object))
        )
    rows = column.reset_index(drop=True).dropna()
    sample = _words(rows.iloc[:: 1 + len(rows) // _SAMPLE])
    if sample.str.fullmatch(r"\d+|1:\d+").all() and not is_certain:  # codes, or dilutions
        return None
    if sample.map(lambda cell: bool(_DURATION.fullmatch(cell))).sum() > len(sample) / 2:
        cells = _words(rows)
        kind = "durations"
        readings = {"": _durations(cells)}
    elif sample.str.extract(_STAMP)["date"].map(_date_words).notna().sum() > len(sample) / 2:
        cells = _words(rows)
        kind = "dates"
        readings = _dates(cells, order, zone)
    else:
        return None

    best = max(readings.values(), key=pd.Series.count)
    if best.count() <= len(cells) / 2 and not (order or is_certain):
        return None
    if best.hasnans:
        at = best.isna().idxmax()
        word = str(rows[at])[:60]
        raise LayoutError(
            f"Column {column.name!r} holds {kind}, but row {column.index[at]} has {word!r}.",
            f"If it is a slip, mend it. Pass --missing {word!r} if it means no value, or --text {column.name!r} if "
            "the column holds categories. In Python, empty the cell, or declare the column categorical.",
        )
    whole = {name: reading for name, reading in readings.items() if not reading.hasnans}
    is_unclear = pd.DataFrame(whole).ne(best, axis=0).any(axis=1)
    if is_unclear.any():
        at = is_unclear.idxmax()
        choices = " or ".join(f"--date-order {name} for {_spelt(reading[at])}" for name, reading in whole.items())
        raise InputError(
            f"Column {column.name!r}, row {column.index[at]}: the date {rows[at]!r} can be read in several ways. Pass "
            f"{choices}. In Python, convert the column first, by pd.to_datetime with dayfirst or a format."
        )
    return best.reindex(range(len(column))).set_axis(column.index).rename(column.name)


def zone_of(times: pd.Series) -> str | None:
    """A bare offset is no zone: it changes with the season."""
    zone = getattr(times.dtype, "tz", None)
    return "UTC" if str(zone) == "UTC" else getattr(zone, "key", getattr(zone, "zone", None))


def local(times: pd.Series, zone: str | None) -> pd.Series:
    """As the clocks in the zone show them, so that a day begins at midnight."""
    if getattr(times.dtype, "tz", None) is None:
        return times
    return (times.dt.tz_convert(zone) if zone else times).dt.tz_localize(None)


def elapsed_days(t: Any) -> Any:
    """Dates as days since the earliest, and durations as days. Anything else is returned as it is."""
    if getattr(getattr(t, "dtype", None), "kind", "O") in "biuf" or not pd.api.types.is_list_like(t):
        return t
    times = as_times(pd.Series(t), zone="UTC")
    if times is None:
        return t
    return (times - times.min() if times.dtype.kind == "M" else times) / DAY


def _words(cells: pd.Series) -> pd.Series:
    """In lower case, with single spaces, and without the cells that mean "no value"."""
    words = pd.Series([" ".join(str(cell).lower().split()) for cell in cells.tolist()], cells.index, object)
    return words[~words.isin([*MISSING_NUMBERS, "nat"])]


def _durations(cells: pd.Series) -> pd.Series:
    cells = cells.where(cells.str.fullmatch(_DURATION), "nat")
    # 1:30 is hours and minutes, as in a spreadsheet, unless it has a fraction or stands beside 1:02:30.
    has_minutes_first = cells.str.fullmatch(r"-?\d+:\d\d(:\d\d.*|[.,]\d+)").any()
    return _spans(cells, r"\g<1>0:\2" if has_minutes_first else r"\1\2:00")


def _spans(cells: pd.Series, padding: str) -> pd.Series:
    codes, distinct = pd.factorize(cells)
    text = pd.Series(distinct, dtype=object)
    half = text.str.extract(r"([ap])\.?m\.?$")[0]
    text = text.str.replace(r" ?[ap]\.?m\.?$", "", regex=True).str.replace(r"(?<=\d),(?=\d)", ".", regex=True)
    text = text.str.replace(r"(^-?| \+?)(\d+:\d\d(?:\.\d+)?)$", padding, regex=True)
    spans = pd.to_timedelta(text.mask(text.str.startswith("p"), text.str.upper()), errors="coerce")
    spans = spans.mask(half.notna(), spans % (DAY / 2) + (half == "p").astype(int) * (DAY / 2))
    return spans.take(codes).set_axis(cells.index)


def _dates(cells: pd.Series, order: str | None, zone: str | None) -> dict[str, pd.Series]:
    """The cells in each order of day, month and year that they may have."""
    if cells.str.fullmatch(_ISO).all():  # the usual case, and ten times as quick
        return {"ymd": pd.to_datetime(cells.str.upper(), format="ISO8601", errors="coerce")}
    parts = cells.str.extract(_STAMP)
    clock = _spans(parts["clock"].fillna("0:00"), r"\1\2:00")
    is_utc = (
        parts["offset"]
        .where(parts["offset"].notna(), parts["zone"])
        .isin(["z", "utc", "gmt", "+00", "+0000", "+00:00"])
    )
    is_absolute = is_utc.all() or bool(zone and (is_utc | parts["offset"].notna()).all())
    if is_absolute:
        offsets = parts["offset"].fillna("+00").str.replace(":", "").str.ljust(5, "0")
        clock -= _spans(offsets.str[:3].str.lstrip("+") + ":" + offsets.str[3:], r"\1\2:00")
    codes, distinct = pd.factorize(parts["date"])
    words = pd.Series([_date_words(date) for date in distinct], dtype=object)
    has_dots = distinct.str.contains(".", regex=False).any()  # whoever writes 31.01.24 puts the year last
    readings = {}
    for name in [order] if order else list(ORDERS)[: 2 if has_dots else 3]:
        formats = f"{_CLEAR}|{ORDERS[name]}".split("|")
        days = pd.concat([pd.to_datetime(words, format=each, errors="coerce") for each in formats], axis=1).max(axis=1)
        dates = days.take(codes).set_axis(cells.index) + clock
        readings[name] = dates.dt.tz_localize("UTC") if is_absolute else dates
    return readings


def _date_words(text: str) -> str | None:
    """The numbers and the month of what has the shape of a date, with spaces between them."""
    if quarter := _QUARTER.fullmatch(text):
        return f"{quarter[1] or quarter[4]} {3 * int(quarter[2] or quarter[3]) - 2}"
    text = _FILLERS.sub("", text)
    return " ".join(re.findall(r"\d+|(?<![a-z])[a-z]{3}", text)) if _DATE.fullmatch(text) else None


def _spelt(date: pd.Timestamp) -> str:
    return f"{date.day} {calendar.month_name[date.month]} {date.year}"
