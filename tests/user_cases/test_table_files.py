"""Files that could be misread without a word, each with the values that it holds."""

import datetime
from decimal import Decimal

import numpy as np
import openpyxl
import pandas as pd
import pytest

from pymoo_trees import InputError
from pymoo_trees.tables import find_column, read_table, split_table

ROWS = [[1.5, 2, 9], [2.5, 3, 14], [3.5, 4, 19]]
CLEAN = {"a": [1.5, 2.5, 3.5], "b": [2, 3, 4], "y": [9, 14, 19]}
pytestmark = pytest.mark.filterwarnings("error::UserWarning")


@pytest.fixture
def read(tmp_path):
    def write_and_read(content, **options):
        (tmp_path / "table.txt").write_text(content, "utf-8")
        return read_table(tmp_path / "table.txt", **options)

    return write_and_read


@pytest.fixture
def read_sheet(tmp_path):
    def write_and_read(rows, merged=(), **options):
        book = openpyxl.Workbook()
        for row in rows:
            book.active.append(row)
        for cells in merged:
            book.active.merge_cells(cells)
        book.save(tmp_path / "table.xlsx")
        return read_table(tmp_path / "table.xlsx", **options)

    return write_and_read


@pytest.mark.parametrize("options", [{}, {"decimal": ","}])
@pytest.mark.parametrize(("text", "value"), [("3", 3), ("3,5", 3.5), ("1.200,5", 1200.5), ("5%", 0.05)])
def test_a_numeric_cell_is_never_parsed_as_text(read_sheet, options, text, value):
    table = read_sheet([["a", "b"], [1.234, "1,5"], [2.345, "2,5"], [text, "3,5"], [1e-7, 4.125]], **options)
    assert table.to_dict("list") == {"a": [1.234, 2.345, value, 1e-7], "b": [1.5, 2.5, 3.5, 4.125]}


def test_stored_numbers_beside_gaps_codes_and_words(read_sheet, tmp_path):
    table = read_sheet([["a", "y"], [1.234, 1], ["n/a", 2], [-999, 3], ["-999,0", 4]], decimal=",", missing=["-999"])
    np.testing.assert_array_equal(table["a"], [1.234, np.nan, np.nan, np.nan])
    with pytest.raises(InputError, match="row 4 has 'oops'"):
        read_sheet([["a", "y"], [1.234, 1], [2.345, 2], ["oops", 3]])
    pd.DataFrame({"a": [Decimal("1.234"), Decimal("2.345")]}).to_parquet(tmp_path / "table.parquet")
    assert read_table(tmp_path / "table.parquet", decimal=",")["a"].tolist() == [1.234, 2.345]


def test_each_row_has_the_merged_value(read_sheet):
    rows = [["Trial 7"], ["a", "soil", "y"], *([1.5 + y // 4, ["clay", "sand"][y // 6], y] for y in range(12))]
    table = read_sheet(rows, ["A1:C1", "A3:A6", "A7:A10", "A11:A30", "B3:B8", "B9:B14"])
    assert table.to_numpy().tolist() == rows[2:]


def test_merges_across_columns_and_for_layout(read_sheet):
    assert read_sheet([["a", "b", "y"], [1, 2, 3], [5, None, 6]], ["A3:B3"])["b"].tolist() == [2, 5]
    roomy = read_sheet([["a", None, "y"], [1, None, 3], [], [5, None, 6]], ["A1:B1", "A2:B3", "C2:C3", "A4:B4"])
    assert roomy.to_dict("list") == {"a": [1, 5], "y": [3, 6]}
    two_rows = read_sheet([["a", "Measured"], [None, "b", "y"], *ROWS], ["A1:A2", "B1:C1"])
    assert two_rows.to_dict("list") == CLEAN


@pytest.mark.parametrize("sep", [" ", ",", "\t", ";", ", "])
@pytest.mark.parametrize("above", ["", "run 7, made on a Monday\n", "three more words\n\n"])
@pytest.mark.parametrize("sign", ["# ", "#", "## "])
def test_a_header_as_numpy_writes_it(tmp_path, sep, above, sign):
    np.savetxt(tmp_path / "table.txt", ROWS, delimiter=sep, header=above + sep.join("aby"), comments=sign)
    assert read_table(tmp_path / "table.txt").to_dict("list") == CLEAN
    assert read_table(tmp_path / "table.txt", header_row=1 + above.count("\n")).to_dict("list") == CLEAN
    with pytest.warns(UserWarning, match="Skipped"):
        assert read_table(tmp_path / "table.txt", header_row=0)["x0"].tolist() == CLEAN["a"]


@pytest.mark.parametrize(("header", "sep"), [("a b y", ","), ("a b y", "\t"), ("a,b,y", " ")])
def test_a_numpy_header_with_a_separator_of_its_own(tmp_path, header, sep):
    np.savetxt(tmp_path / "table.txt", ROWS, delimiter=sep, header=header)
    assert read_table(tmp_path / "table.txt").to_dict("list") == CLEAN


def test_a_sign_that_belongs_to_a_name_or_a_label(read):
    assert list(read("# a y\n1 2 3\n2 4 6\n")) == ["#", "a", "y"]
    assert list(read("# of rooms,y\n1,2\n")) == ["# of rooms", "y"]
    assert find_column(list(read("# rooms,y\n1,2\n")), "# rooms") == "rooms"
    assert read("# 400 500 y\n1 2 3\n").to_dict("list") == {"400": [1], "500": [2], "y": [3]}
    assert read("colour,y\n#ff0000,1\n#00FF00,2\nred,3\n")["colour"].tolist() == ["#ff0000", "#00FF00", "red"]
    assert read("id,y\n#1,1\n#2,2\n")["id"].tolist() == ["#1", "#2"]
    assert read("id,y\n7,1\n#2,2\n8,3\n", text=["id"])["id"].tolist() == ["7", "#2", "8"]
    assert read("a,y\n#N/A,1\n2,2\n#gap,3\n", missing=["#gap"])["y"].tolist() == [1, 2, 3]
    assert read('note,y\n"one\n# two",1\nthree,2\n')["note"].tolist() == ["one\n# two", "three"]


@pytest.mark.parametrize("sep", [",", " "])
@pytest.mark.parametrize("comment", ["#2.5,2.5,999", "# 2.5,2.5,999", "  #2.5,2.5,999", "# a,b,c,d,e,f and so on", "#"])
@pytest.mark.parametrize("at", [1, 2, 4])
def test_a_row_that_is_commented_out_is_skipped_and_counted(read, sep, comment, at):
    lines = ["a,b,y", "1.5,2,9", "2.5,3,14", "3.5,4,19"]
    lines.insert(at, comment)
    with pytest.warns(UserWarning, match=f"Skipped 1 row .* row {at + 1}"):
        table = read("\n".join(lines).replace(",", sep))
    assert table.to_dict("list") == CLEAN
    assert table.index.tolist() == [row for row in range(2, 6) if row != at + 1]


def test_comments_far_down_and_among_labels(read):
    with pytest.warns(UserWarning, match="Skipped 2 rows .* row 302"):
        table = read("soil,y\n" + "clay,1\n" * 300 + "#clay,999\n# one, two, three, four\nsand,2\n")
    assert table["y"].sum() == 302 and table.index[-1] == 304


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("id,y\nS1,1\n#S2,999\nS3,3\n", "Row 3 .* a comment or a label"),
        ('a,y\n1,1\n# the,"odd one\n3,3\n', "Row 3 .* quotation mark"),
        ("a,y\n1,1\n//2.5,999\n3,3\n", "Row 3 seems commented out"),
        ("a,y\n1,1\n%2.5,999\n3,3\n", "Row 3 seems commented out"),
        ("a,y\n1,1\n#####,2\n3,3\n", "row 3 has '#####'"),
        ("a,y\n1,1\n#WERT!,2\n3,3\n", "row 3 has '#WERT!'"),
        ("#\ta\ty\n1\t2\n3\t4\n", "a name more"),
        ("# mass (kg) b y\n1 2 3\n4 5 6\n", "Row 2 has fewer cells"),
        ("mass (kg) b y\n1 2 3\n4 5 6\n", "Row 2 has fewer cells"),
        ("a b y\n1 2 3\n4   6\n7 8 9\n", "Row 3 has fewer cells"),
        *((f"a,y\n1,1\n{cell},2\n3,3\n", f"row 3 has '{cell}'") for cell in ("2³", "5.1¹", "10₂", "1½", "1①")),
        ("a,y\n2²,1\n2³,2\n", "row 2 has '2²'"),
    ],
)
def test_what_is_unclear_is_refused_by_row(read, text, message):
    with pytest.raises(InputError, match=message):
        read(text)


def test_powers_of_ten_and_wide_digits(read):
    cells = {"10²": 100, "10⁻³": 0.001, "1.5×10³": 1500, "−2 x 10²": -200, "１２．５": 12.5, "1\u202f200": 1200}
    assert read("a,y\n" + "".join(f"{cell},1\n" for cell in cells))["a"].tolist() == list(cells.values())


@pytest.mark.parametrize(
    "text",
    [
        "```\na b y\n1.5 2 9\n2.5 3 14\n3.5 4 19\n```\n",
        "My table\n\n```text\n  a  b   y\n1.5  2   9\n2.5  3  14\n3.5  4  19\n```",
        "~~~csv\na,b,y\n1.5,2,9\n2.5,3,14\n3.5,4,19\n~~~\n",
        "| a | b | y |\n|--:|:-:|---|\n| 1.5 | 2 | 9 |\n| 2.5 | 3 | 14 |\n| 3.5 | 4 | 19 |\n",
        "a    b    y\n---  ---  ---\n1.5  2    9\n2.5  3    14\n3.5  4    19\n",
    ],
)
def test_a_table_pasted_from_markdown(read, text):
    assert read(text).to_dict("list") == CLEAN


def test_a_no_break_space_makes_no_new_category(read):
    assert set(read("soil,y\nred\u00a0clay,1\nred clay,2\n")["soil"]) == {"red clay"}


def test_spaces_between_labels_and_numbers(read):
    assert read("soil y\nclay 1\nsand 2\n").to_dict("list") == {"soil": ["clay", "sand"], "y": [1, 2]}
    assert read("soil\nred clay\nwet sand\n")["soil"].tolist() == ["red clay", "wet sand"]


@pytest.mark.parametrize(
    "days",
    [
        [datetime.date(2024, 1, 1 + at % 2) for at in range(4)],
        pd.PeriodIndex(["2024-01", "2024-02"] * 2, freq="M"),
        pd.to_timedelta([1, 2, 1, 2], "h"),
    ],
    ids=["date", "period", "duration"],
)
def test_typed_dates_in_a_file_are_no_categories(tmp_path, days):
    pd.DataFrame({"day": days, "a": [1.5, 2, 3, 4], "y": 1}).to_parquet(tmp_path / "table.parquet")
    assert split_table(read_table(tmp_path / "table.parquet"), "y").X["day"].dtype.kind in "mM"
