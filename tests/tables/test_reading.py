import gzip

import numpy as np
import pandas as pd
import pytest

from pymoo_trees import InputError
from pymoo_trees.tables import read_table

CLEAN = "mass,colour,y\n1.5,red,2\n2.25,dark blue,-3\n1200.125,red,4\n"
EXPECTED = {"mass": [1.5, 2.25, 1200.125], "colour": ["red", "dark blue", "red"], "y": [2, -3, 4]}


@pytest.fixture
def read(tmp_path):
    def write_and_read(content, name="table.csv", **options):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return read_table(tmp_path / name, **options)

    return write_and_read


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", "|"),
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace(",", ";").replace(".", ",").replace("1200", "1.200"),
        CLEAN.replace("1200.125", '"1,200.125"'),
        CLEAN.replace("1.5", "$1.5").replace("-3", "(3)"),
        CLEAN.replace("-3", "−3"),
        "sep=;\n" + CLEAN.replace(",", ";"),
        "\ufeff" + CLEAN,
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace(",", " , "),
        CLEAN.replace("\n", "\n\n,,\n  \n"),
        CLEAN.replace("\n", ",,\n"),
        CLEAN.replace(",", ",,"),
        "Results, spring 2024\n\n" + CLEAN,
        "# logger 7\n# sites: a, b, c\n" + CLEAN,
        "Results,,\nRun:,7,\n,,\n" + CLEAN,
    ],
)
def test_the_same_table_saved_in_many_ways(read, content):
    table = read(content)
    assert table.to_dict("list") == EXPECTED
    assert table["y"].dtype == np.int64


def test_compressed_excel_and_parquet(read, tmp_path):
    frame = pd.DataFrame(EXPECTED)
    assert read(gzip.compress(CLEAN.encode(), mtime=0), "table.CSV.GZ").to_dict("list") == EXPECTED
    frame.to_parquet(tmp_path / "table.parquet")
    assert read_table(tmp_path / "table.parquet").to_dict("list") == EXPECTED
    with pd.ExcelWriter(tmp_path / "table.xlsx") as book:
        pd.DataFrame(["Notes"]).to_excel(book, sheet_name="About", index=False, header=False)
        frame.to_excel(book, sheet_name="Data", index=False, startrow=3, startcol=1)
        book.sheets["Data"]["A1"] = "A title"
    table = read_table(tmp_path / "table.xlsx")
    assert table.to_dict("list") == EXPECTED
    assert table.index.tolist() == [5, 6, 7]


def test_a_failed_spreadsheet_formula_is_a_gap_in_either_format(read, tmp_path):
    frame = pd.DataFrame({"x": [1.5, "#DIV/0!", 3], "y": [1, 2, 3]})
    frame.to_excel(tmp_path / "table.xlsx", index=False)
    for table in read_table(tmp_path / "table.xlsx"), read(frame.to_csv(index=False)):
        np.testing.assert_array_equal(table["x"], [1.5, np.nan, 3])


def test_a_workbook_with_two_tables_asks_for_the_sheet(tmp_path):
    path = tmp_path / "table.xlsx"
    with pd.ExcelWriter(path) as book:
        for year in (2023, 2024):
            pd.DataFrame({"x": [1, 2], "y": [year, 0]}).to_excel(book, sheet_name=f"Year {year}", index=False)
    with pytest.raises(InputError, match="--sheet: Year 2023, Year 2024"):
        read_table(path)
    assert read_table(path, sheet="year 2024")["y"].iloc[0] == read_table(path, sheet="2")["y"].iloc[0] == 2024


@pytest.mark.parametrize(
    ("content", "message", "options", "values"),
    [
        (
            "Title\n\nx,y\n1,2\n\noops,3\n4,5\n",
            "'x' holds numbers, but row 6 has 'oops'",
            {"missing": ["oops"]},
            [1, 4],
        ),
        ("x,y\n2,2\n5more,3\n04,5\n", "--text 'x'", {"text": ["X"]}, ["2", "5more", "04"]),
        ("x;y\n1,234;2\n2,500;3\n", "row 2.*--decimal", {"decimal": ","}, [1.234, 2.5]),
        ("x;y\n1,234;2\n2,500;3\n", "row 2.*--decimal", {"decimal": "."}, [1234, 2500]),
        ("x,größe\n1,2\n".encode("cp1252"), "--encoding", {"encoding": "cp1252"}, [1]),
        ("x\ty\n1\t2\n".encode("utf-16"), "--encoding", {"encoding": "utf-16"}, [1]),
        ("x,2024\n1,2\n3,4\n4,y\n", "row 4 has 'y'", {"ignore": ["2024"]}, [1, 3, 4]),
        ("x,a,a\n1,2,3\n", "2 columns are named 'a'", {"ignore": ["a"]}, [1]),
    ],
)
def test_a_refusal_names_the_option_that_settles_it(read, content, message, options, values):
    with pytest.raises(InputError, match=message):
        read(content)
    assert read(content, **options)["x"].dropna().tolist() == values


@pytest.mark.parametrize(
    ("content", "name", "message"),
    [
        ("", "a.csv", "is empty"),
        ("x,y\n", "a.csv", "no rows"),
        ("1,2\n3,4\n", "a.csv", "--header-row 0"),
        ("x,y\n1,2\n3,4,5\n6,7\n", "a.csv", "Row 3 has more cells"),
        ("x,y\n" + "1,2\n" * 300 + "3,4,5,6\n", "a.csv", "Row 302 has more cells"),
        ('x,y\n1,2\n3,"4\n5,6\n', "a.csv", "row 3 is never closed"),
        ("x,y\nkg,m\n1,2\n3,4\n", "a.csv", "row 2 has 'kg'.* --header-row 1 --data-rows 3:"),
        ("x,y\n1,2\ninf,3\n", "a.csv", "row 3: the value is infinite"),
        ("x;y\n1,5;2\n2,5;2\n3.5;2\n", "a.csv", "row 4: '3.5'"),
        ("x,y\na,1\nb,2\nTotal,3\n", "a.csv", "looks like a summary"),
        ("x,y\na,1\nb,2\nAverage,1.5\n", "a.csv", "looks like a summary"),
        ("PK", "a.zip", "Unpack"),
        ("x,y\n" + "".join(f"{n} kg,1\n" for n in range(12)), "a.csv", "with a unit"),
        (gzip.compress(CLEAN.encode(), mtime=0)[:-12], "a.csv.gz", "cut short"),
        (CLEAN, "a.xlsx", "not an Excel workbook"),
        (CLEAN, "a.parquet", "not in the Parquet format"),
    ],
    ids=lambda value: repr(value)[:24],
)
def test_bad_files_are_refused_with_the_cause(read, content, name, message):
    with pytest.raises(InputError, match=message):
        read(content, name)


def test_gaps_truth_values_and_percentages(read):
    table = read("x,region,ok,share\n1,NA,TRUE,5%\nNA,,false,12.5%\n?,EU,True,\n")
    assert table["x"].isna().tolist() == [False, True, True]
    assert table["region"].fillna("gap").tolist() == ["NA", "gap", "EU"]
    assert table["ok"].tolist() == [True, False, True]
    assert table["share"].tolist()[:2] == [0.05, 0.125]


def test_headers_that_are_absent_numeric_or_partly_blank(read):
    assert read("1 2\n3   4\n", header_row=0).to_dict("list") == {"x0": [1, 3], "x1": [2, 4]}
    assert list(read("450,500,y\n1,2,3\n4,5,6\n")) == ["450", "500", "y"]
    assert list(read("Spectra\n450,500,550,y\n1,2,3,4\n4,5,6,7\n")) == ["450", "500", "550", "y"]
    assert list(read("# notes\n#,x,y\n1,2,3\n2,4,5\n")) == ["#", "x", "y"]
    assert list(read(",x,y\n0,1,2\n1,3,4\n")) == ["unnamed 1", "x", "y"]


def test_chosen_columns_take_the_callers_spelling_and_others_are_not_checked(read):
    table = read("Mass_kg,junk,junk\n1,2,oops\n3,4,5\n", columns=["mass kg"])
    assert table.to_dict("list") == {"mass kg": [1, 3]}
    with pytest.raises(InputError, match="row 2 has 'heavy'"):
        read("mass,y\nheavy,1\n", numbers=["mass"])


def test_floats_are_read_exactly(read):
    values = np.random.default_rng(0).normal(size=50) * 1e-7
    assert read("x\n" + "\n".join(map(repr, values.tolist())))["x"].to_numpy() == pytest.approx(
        values, rel=1e-12, abs=0
    )
