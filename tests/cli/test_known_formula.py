"""`fit --formula`, on a line whose answers were worked out on paper."""

import io
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
from browser import Page
from cli_helpers import run

import pymoo_trees as pt

LINE = pd.DataFrame({"x": [1, 2, 3, 4, 5], "y": [3.1, 4.8, 7.3, 8.9, 11.4], "sd": [0.1, 0.1, 0.2, 0.2, 0.4]})
FIT = ("fit", "line.csv", "--target", "y", "--formula", "a + b*x")


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    LINE.to_csv("line.csv", index=False)


def test_it_prints_the_summary_and_writes_a_model_and_a_report_without_numba():
    Path("results").mkdir()
    Path("results/front.json").write_text("of another fit")
    script = (
        "import atexit, sys; from pymoo_trees.cli import main; atexit.register(lambda: print(*sys.modules)); main()"
    )
    command = [sys.executable, "-c", script, *FIT, "--sigma", "sd", "--overwrite"]
    out = subprocess.run(command, capture_output=True, encoding="utf-8", check=True).stdout
    model = pt.load("results/model.json")
    assert model.summary() in out and "pandas" in out.split() and "numba" not in out.split()
    assert model.constants.value.tolist() == pytest.approx([0.99067, 1.99978], abs=1e-5)
    assert model.constants.stderr.tolist() == pytest.approx([0.13337, 0.05964], abs=1e-5)
    assert sorted(path.name for path in Path("results").iterdir()) == ["model.json", "report.html"]
    page = Page(Path("results/report.html").read_text("utf-8")).text
    assert "χ² is high" in page and "0.0596" in page and "residual" in page and "The front" not in page


def test_a_guess_picks_the_root_and_bounds_hold():
    run(*FIT[:-1], "a + b^2*x", "--guess", "b=-1", "--bounds", "a = 1.5:", "--no-report")
    assert pt.load("results/model.json").constants.value.tolist() == pytest.approx([1.5, -((104.7 / 55) ** 0.5)], 1e-4)


def test_test_rows_are_scored_beside_a_line():
    out = run("fit", "--example", "diabetes", "--formula", "a + b*bmi", "--test-size", 0.2, "--no-report").out
    formula, line = (row.split()[:3] for row in out.strip().splitlines()[-2:])
    assert formula == line and "test R²" in out


def test_predict_gives_limits_and_counts_the_rows_outside():
    run(*FIT, "--no-report")
    Path("new.csv").write_text("x\n3\n9\n0\n")
    _, out, err = run("predict", "results", "new.csv", "--interval", 0.95)
    half = 3.18245 * (0.211 / 3 * 1.2) ** 0.5  # Student's t, the residuals' variance, and 1 + 1/n
    middle = pd.read_csv(io.StringIO(out)).iloc[0].to_dict()
    assert middle == pytest.approx({"predicted_y": 7.1, "low_y": 7.1 - half, "high_y": 7.1 + half}, rel=1e-4)
    assert "2 of 3 rows, the first being row 3" in err
    assert run("predict", "results", "line.csv").err == ""
    assert "holds one model" in run("predict", "results", "line.csv", "--index", 0).err
