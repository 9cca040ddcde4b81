import io
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from cli_helpers import run
from fit_helpers import MARKUP, classification_front, regression_front, rows_of_classes, rows_of_numbers
from model_helpers import model_of

from pymoo_trees.formula.inputs import Inputs

ROWS = rows_of_numbers()
FRONT = regression_front(ROWS)


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    FRONT.save("front.json")
    FRONT[-1].save("model.json")
    ROWS.X.to_csv("new.csv", index=False)


def predicted(*arguments):
    status, out, err = run("predict", *arguments)
    assert status == 0, err
    return pd.read_csv(io.StringIO(out), dtype={"zip": str})


def test_columns_are_matched_by_name_and_read_as_in_training():
    shuffled = ROWS.X.iloc[:, ::-1].drop(columns="unused").rename(columns=str.upper).assign(notes=["1"] * 59 + ["oops"])
    shuffled.to_csv("new.csv", index=False, sep=";", decimal=",")
    table = predicted("model.json", "new.csv", "--keep", "zip")
    assert list(table) == ["zip", "predicted_cost $ <y>"]
    assert table["zip"].tolist() == ROWS.X["zip"].tolist()
    np.testing.assert_allclose(table.iloc[:, 1], FRONT[-1].predict(ROWS.X), rtol=1e-13)


@pytest.mark.parametrize(
    ("arguments", "member"), [(["."], -1), (["front.json", "--index", 0], 0), ([".", "--select", "error"], -1)]
)
def test_any_member_of_the_front_predicts(arguments, member):
    assert predicted(*arguments, "new.csv").iloc[:, 0].tolist() == pytest.approx(FRONT[member].predict(ROWS.X))


def test_labels_that_a_spreadsheet_would_run_stay_text():
    model = classification_front(rows_of_classes())[-1]
    model.save("model.json")
    assert run("predict", "model.json", "new.csv", "--probabilities", "--out", "out.csv") == (0, "", "")
    table = pd.read_csv("out.csv")
    assert set(table["predicted_grade"]) == {"<i>low</i>", "'=1+1", "high $x$"}
    np.testing.assert_allclose(table.iloc[:, 1:], model.predict_proba(ROWS.X))


def test_several_targets_a_constant_and_a_model_of_an_array(tmp_path):
    (tmp_path / "new.csv").write_text("z,y,x\n1,2,3\n4,5,6\n")
    model_of("x + y", "2*z", outputs=[0, 1], targets=["a", "b"]).save("model.json")
    assert predicted("model.json", "new.csv").to_dict("list") == {"predicted_a": [5, 11], "predicted_b": [2, 8]}
    model_of("7").save("model.json")
    assert predicted("model.json", "new.csv")["predicted_y"].tolist() == [7, 7]
    model_of("x0 - x2", inputs=Inputs.fit(np.eye(3))).save("model.json")
    assert predicted("model.json", "new.csv")["predicted_y"].tolist() == [-2, -2]


def test_bad_rows_and_new_categories_get_one_warning_each(tmp_path):
    (tmp_path / "new.csv").write_text(f"{MARKUP},mass (kg),zip\n1,0,007\n1e300,1,007\n1,-1,999\n")
    status, out, err = run("predict", "model.json", "new.csv")
    assert (status, out.splitlines()[1:]) == (0, ["inf", "inf", "-3.0"])
    assert (err.count("Warning:"), "2 of 3 rows" in err, "'999'" in err) == (2, True, True)


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        ("model.json", lambda text: text[:200], "cut short"),
        ("model.json", lambda text: text.replace('"version": ', '"version": 99'), "newer version"),
        ("new.csv", lambda text: text.replace("mass", "weight"), "'mass (kg)'"),
        ("new.csv", lambda text: text + "heavy,1,007,1\n", "row 62 has 'heavy'"),
        ("new.csv", lambda text: text + ",1,007,1\n", "row 62"),
    ],
)
def test_a_bad_file_gets_one_message(tmp_path, name, change, message):
    (tmp_path / name).write_text(change((tmp_path / name).read_text()))
    status, out, err = run("predict", "model.json", "new.csv")
    assert (status, out, err.count("\n")) == (1, "", 1)
    assert message in err


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("nothing.json new.csv", "nothing.json: No such file"),
        ("new.csv model.json", "not valid JSON"),
        ("model.json new.csv --out new.csv", "would replace"),
        ("model.json new.csv --out nowhere/out.csv", "nowhere/out.csv: No such file"),
        ("model.json new.csv --index 0", "holds one model"),
        ("front.json new.csv --index 9", "numbered 0 to"),
        ("front.json new.csv --select nee", "Did you mean 'knee'"),
        ("model.json new.csv --probabilities", "needs a classifier"),
        ("model.json new.csv --keep zip,unused", "missing: 'zip,unused'"),
    ],
)
def test_a_bad_option_gets_one_message(arguments, message):
    status, _, err = run("predict", *arguments.split())
    assert (status, err.count("\n")) == (1, 1)
    assert message in err


@pytest.mark.parametrize(
    ("arguments", "absent"),
    [("fit --help", {"numba", "sympy", "pandas"}), ("predict model.json new.csv", {"numba", "sympy", "sklearn"})],
)
def test_a_new_process_imports_only_what_it_needs(arguments, absent):
    command = [sys.executable, "-X", "importtime", "-m", "pymoo_trees", *arguments.split()]
    done = subprocess.run(command, capture_output=True, encoding="utf-8", check=True)
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "typer" in imported
    assert not imported & absent


@pytest.mark.parametrize(
    ("options", "message"),
    [("--out p.xlsx", "call the file p.csv"), ("--interval 95", "not 95."), ("--interval 0.9", "--probabilities")],
)
def test_what_cannot_be_written_is_refused_in_the_words_of_the_command(options, message):
    classification_front(rows_of_classes())[-1].save("model.json")
    status, _, err = run("predict", "model.json", "new.csv", *options.split())
    assert (status, message in err) == (1, True)
