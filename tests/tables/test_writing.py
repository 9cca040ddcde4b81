import csv

import pandas as pd

from pymoo_trees.tables import write_csv


def test_labels_stay_text_and_numbers_stay_numbers(tmp_path):
    labels = ["=1+1", "@SUM(A1)", "-2+3", "a\r=1", "-2.5", "-", "größe"]
    write_csv(pd.DataFrame({"=name": labels, "value": -0.1 - 0.2}), tmp_path / "out.csv")
    with open(tmp_path / "out.csv", newline="", encoding="utf-8") as stream:
        first, second = zip(*csv.reader(stream), strict=True)
    assert first == ("'=name", "'=1+1", "'@SUM(A1)", "'-2+3", "a\r=1", "-2.5", "-", "größe")
    assert float(second[1]) == -0.1 - 0.2
    assert [path.name for path in tmp_path.iterdir()] == ["out.csv"]
