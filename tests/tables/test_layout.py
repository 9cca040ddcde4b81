"""Instruments' files: a refusal names the options that read them."""

import re

import pandas as pd
import pytest

from pymoo_trees import InputError
from pymoo_trees.tables import read_table

VALUES = [[400 + at / 2, at * at / 8] for at in range(30)]
NUMBERS = "".join(f"{x},{y}\n" for x, y in VALUES)
LOGGED = "".join(f'"2024-01-01 00:{at:02}:00",{x},{y}\n' for at, (x, y) in enumerate(VALUES))
UNITS = '"TIMESTAMP","wind","power"\n"TS","m/s","kW"\n"","Avg","Avg"\n'


@pytest.mark.parametrize(
    ("text", "targets", "options"),
    [
        ('"TOA5","Hill","CR1000","1234","CPU:a.CR1"\n' + UNITS + LOGGED, [], ("2", "5:")),
        ("Station,Hill,north side\n" + UNITS + LOGGED, ["power"], ("2", "5:")),
        ("Station Hill\n" + UNITS + LOGGED + "End of file\n", [], ("2", "5:34")),
        ("Title,sample\nPoints,30\nUnits,nm\nMode,Abs\n" + NUMBERS, [], ("0", "5:")),
        ("Title,sample\nPoints,30\nnm,Abs\n" + NUMBERS, [], ("3", "4:")),
        ("Exposure (ms),100\n" + NUMBERS, ["x1"], ("0", "2:")),
        ("Date: Mon, 3 Jan\nUser: ann\n>>Begin<<\n" + NUMBERS.replace(",", "\t") + ">>End<<\n", [], ("0", "4:33")),
        ("Slit = 2, wide\nGain = 3, high\nLamp = on, warm\n\n" + NUMBERS.replace(",", " "), [], ("0", "5:")),
        ("Gain: 3\n" + NUMBERS.replace(",", ";").replace(".", ","), [], ("0", "2:")),
    ],
    ids=range(9),
)
@pytest.mark.parametrize("is_workbook", [False, True])
def test_the_options_that_a_refusal_names_read_the_file(tmp_path, text, targets, options, is_workbook):
    (path := tmp_path / "table.dat").write_text(text)
    if is_workbook:
        rows = [line.replace('"', "").split(",") for line in text.splitlines()]
        if len(rows[-2]) < 2 or ";" in text:
            return
        pd.DataFrame(map(dict, map(enumerate, rows))).to_excel(
            path := tmp_path / "table.xlsx", header=False, index=False
        )
    with pytest.raises(InputError) as refusal:
        read_table(path, targets=targets)
    assert re.search(r"--header-row (\d+) --data-rows ([\d:]+)", str(refusal.value)).groups() == options
    table = read_table(path, header_row=int(options[0]), data_rows=options[1], targets=targets)
    assert table.iloc[:, -2:].to_numpy().tolist() == VALUES


def test_rows_count_as_in_a_spreadsheet(tmp_path):
    (path := tmp_path / "table.csv").write_text('note,y\n"two\nlines",2\n\nc,4\n# d\ne,6\nTotal,12\n')
    with pytest.warns(UserWarning, match="Skipped 1 row"):
        assert read_table(path, data_rows=":6")["y"].to_dict() == {2: 2, 4: 4, 6: 6}
    assert read_table(path, data_rows="3:4")["y"].to_dict() == {4: 4}
    for rows, message in ("5:2", "FIRST:LAST"), ("7", "FIRST:LAST"), ("0:", "from 1"), ("99:", "ends at row 7"):
        with pytest.raises(InputError, match=message):
            read_table(path, data_rows=rows)


def test_codes_with_a_leading_zero_are_labels(tmp_path):
    table = pd.DataFrame({"zip": ["02139", "10001"] * 3, "shop": ["7", "12"] * 3, "y": 1.5})
    table.to_csv(tmp_path / "table.csv", index=False)
    table.to_parquet(tmp_path / "table.parquet")
    assert read_table(tmp_path / "table.csv").iloc[0].tolist() == ["02139", 7, 1.5]
    assert read_table(tmp_path / "table.parquet").iloc[0].tolist() == ["02139", "7", 1.5]
