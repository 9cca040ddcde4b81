"""`fit --time`: differential equations from the command."""

from pathlib import Path

import pandas as pd
import pytest
from browser import Page
from cli_helpers import run, write_decay

import pymoo_trees as pt


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_decay("decay.csv")


def test_two_runs_give_their_common_rate():
    options = "--time hours --run flask --n-gen 1 --pop-size 10 --algorithm nsga2 --start d(mass)/dt=-0.7*tanh(mass)"
    status, out, err = run("fit", "decay.csv", *options.split())
    model = pt.load("results/model.json")
    assert (status, "50 rows in 2 trajectories" in err, "\nd(mass)/dt = -0.4*mass\n" in out) == (0, True, True)
    assert "A search chose this form" in model.summary() and "  d(mass)/dt = -0.4*mass\n" in out
    assert model.predict(pd.DataFrame({"mass": [1, 3]})) == pytest.approx([-0.4, -1.2], rel=0.01)
    assert "the equations integrated" in Page(Path("results/report.html").read_text("utf-8")).text


def test_known_equations_are_fitted_with_a_constant_for_each_run():
    options = "--time hours --run flask --rate mass=-k[flask]*mass --rate gas=k[flask]*mass --initial gas=0 --guess k=1"
    status, out, _ = run("fit", "decay.csv", *options.split())
    model = pt.load("results/model.json")
    assert (status, model.summary() in out, model.states) == (0, True, ["mass", "gas"])
    assert model.constants.value.iloc[:2].tolist() == pytest.approx([0.4, 0.4], rel=0.02)
    assert "the equations integrated" in Page(Path("results/report.html").read_text("utf-8")).text


def test_dates_as_the_time_give_rates_per_day():
    table = pd.read_csv("decay.csv")
    moments = pd.Timestamp("2024-05-01") + pd.to_timedelta(table.hours, "h").dt.round("s")
    table.assign(hours=moments.dt.strftime("%d %b %Y %H:%M:%S")).to_csv("decay.csv", index=False)
    status, _, err = run(
        "fit", "decay.csv", "--time", "hours", "--run", "flask", "--rate", "mass=-k*mass", "--no-report"
    )
    assert status == 0, err
    assert pt.load("results/model.json").constants.value["k"] == pytest.approx(0.4 * 24, rel=1e-4)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--time hours", "'flask' does not hold numbers"),
        ("--time hours --ignore flask", "do not in row 27"),
        ("--time hours --target hours", "different columns"),
        ("--time hours --run flask --test-size 0.2 --loss huber", "with --test-size or --loss"),
        ("--time hours --run flask --start mas=2", "'mas'"),
        ("--time hours --run flask --rate mas=-k*mas", "No column is named like a state"),
        ("--time hours --rate mass=-k*mass --n-gen 3", "--n-gen"),
        ("--time hours --initial mass=1", "--rate"),
        ("--target mass --run flask", "needs --time"),
    ],
)
def test_what_makes_no_trajectory_is_refused(arguments, message):
    status, _, err = run("fit", "decay.csv", *arguments.split())
    assert (status, message in err, Path("results").exists()) == (1, True, False)
