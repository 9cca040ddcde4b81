"""Each usual spelling of a date or a duration, in a file and in a DataFrame."""

import datetime

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pymoo_trees import InputError
from pymoo_trees.tables import read_table
from pymoo_trees.tables.times import as_times, elapsed_days

DAYS = pd.Series(pd.to_datetime(["2023-12-30", "2024-01-02", "2024-02-29", "2024-05-03", "2024-09-13"]))
MOMENTS = DAYS + pd.to_timedelta(["0:05:00", "12:00:00", "9:30:00", "15:45:00", "23:59:00"])
MONTHS = DAYS.dt.to_period("M").dt.to_timestamp()


@pytest.fixture
def read(tmp_path):
    def write_and_read(cells, **options):
        pd.DataFrame({"t": cells, "y": 1.5}).to_csv(tmp_path / "table.csv", index=False)
        return read_table(tmp_path / "table.csv", **options)["t"].tolist()

    return write_and_read


@pytest.mark.parametrize(
    ("times", "spellings"),
    [
        (DAYS, "%Y-%m-%d|%Y/%m/%d|%Y.%m.%d|%Y%m%d|%d/%m/%Y|%m/%d/%Y|%d.%m.%Y|%d. %m. %Y|%d.%m.%y|%m/%d/%y|%d-%m-%Y"),
        (DAYS, "%d-%b-%y|%d%b%Y|%d %B %Y|%b %d, %Y|%b. %d %Y|%A, %B %dth, %Y|%a %d %b %Y|%Y-%b-%d|%Y年%m月%d日"),
        (MOMENTS, "%Y-%m-%d %H:%M|%Y-%m-%dT%H:%M:%S.%f|%m/%d/%Y %I:%M %p|%d.%m.%Y, %H:%M:%S|%Y-%m-%dT%H:%M:%S+0100"),
        (MOMENTS, "%a, %d %b %Y %H:%M:%S CET|%B %d, %Y at %I:%M%p"),
        (MONTHS, "%Y-%m|%m/%Y|%b %Y|%B %Y|%b-%y"),
    ],
)
def test_every_spelling_gives_the_same_dates(read, times, spellings):
    for spelling in spellings.split("|"):
        assert read(times.dt.strftime(spelling)) == times.tolist(), spelling


@pytest.mark.parametrize(
    ("cells", "seconds"),
    [
        (["1:30:00", "0:00:05.5", "36:00:00", "-0:10:00"], [5400, 5.5, 129_600, -600]),
        (["59:30", "1:02:10"], [3570, 3730]),
        (["8:30", "14:05"], [30_600, 50_700]),
        (["12:30 AM", "12:00 PM", "3:15 pm"], [1800, 43_200, 54_900]),
        (["1 days 02:00:00", "1 day, 2:00:00", "-1 days +23:00:00", "2 days"], [93_600, 93_600, -3600, 172_800]),
        (["PT1H30M", "P1DT5S"], [5400, 86_405]),
    ],
)
def test_durations(read, cells, seconds):
    assert [span.total_seconds() for span in read(cells)] == seconds


def test_a_workbook_s_own_dates_and_times(tmp_path):
    spans = [datetime.time(1, 30), datetime.time(0), datetime.time(23), "26:00:00", None]
    pd.DataFrame({"day": DAYS, "span": spans}).to_excel(tmp_path / "table.xlsx", index=False)
    table = read_table(tmp_path / "table.xlsx")
    assert table["day"].tolist() == DAYS.tolist()
    np.testing.assert_array_equal(table["span"] / pd.Timedelta(hours=1), [1.5, 0, 23, 26, np.nan])


@pytest.mark.parametrize(
    ("cells", "order", "first"),
    [
        (["01/02/2024", "03/02/2024"], "dmy", "2024-02-01"),
        (["01/02/2024", "03/02/2024"], "mdy", "2024-01-02"),
        (["24-01-15", "24-01-16"], "ymd", "2024-01-15"),
        (["24-01-15", "25-01-15"], "dmy", "2015-01-24"),
    ],
)
def test_a_date_that_can_be_read_in_two_ways_is_refused_with_the_option(read, cells, order, first):
    with pytest.raises(InputError, match=f"row 2: .*--date-order {order} for {int(first[-2:])} "):
        read(cells)
    assert read(cells, date_order=order)[0] == pd.Timestamp(first)


@pytest.mark.parametrize("odd", ["01/13/2024", "31/02/2024", "soon"])
def test_an_odd_cell_among_dates_is_refused_by_row(read, odd):
    cells = ["13/01/2024", "14/01/2024", odd, "n/a", "16/01/2024"]
    with pytest.raises(InputError, match=f"holds dates, but row 4 has '{odd}'"):
        read(cells)
    assert pd.isna(read(cells, missing=[odd])).tolist() == [False, False, True, True, False]


@pytest.mark.parametrize(
    "cells",
    [
        ["1.2.10", "1.3.11"],
        ["12-34-56", "20-45-77"],
        ["1:10", "1:20"],
        ["May", "June"],
        ["3-5", "6-10"],
        ["P1", "P2"],
    ],
)
def test_labels_are_no_times(cells):
    assert as_times(pd.Series(cells)) is None


def test_elapsed_days_count_real_time_across_a_change_of_the_clocks():
    written = ["2024-03-30 12:00+01:00", "2024-03-31 12:00+02:00"]
    assert elapsed_days(written).tolist() == pytest.approx([0, 23 / 24])
    assert as_times(pd.Series(written)).dt.hour.tolist() == [12, 12]
    assert elapsed_days([0, 1.5]) == [0, 1.5]


PIECES = [
    "2024",
    "0999",
    "13",
    "02",
    "7",
    "-",
    "/",
    ".",
    ":",
    " ",
    "T",
    "Z",
    "+01:00",
    "pm",
    "May",
    " days",
    "9" * 25,
    "P",
]


@settings(max_examples=40, derandomize=True, deadline=None)
@given(st.sampled_from(["2024-02-13", "13/02/2024 1:30", "1:30:00"]), st.lists(st.sampled_from(PIECES), max_size=6))
def test_any_cell_among_times_is_a_time_a_gap_or_refused(usual, pieces):
    for odd in "".join(pieces), usual + "".join(pieces):
        try:
            times = as_times(pd.Series([usual, usual, odd]), zone="UTC")
        except InputError as error:
            assert "row 2" in str(error)
        else:
            assert times[0] == as_times(pd.Series([usual]))[0] and pd.isna(times[2]) == (not odd.strip())
