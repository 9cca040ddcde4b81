"""Dates and durations as inputs, from the table to the prediction."""

import datetime
import io
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from browser import Page
from cli_helpers import run
from matplotlib.figure import Figure
from sklearn.linear_model import LinearRegression

import pymoo_trees as pt

SHORT = ("--n-gen", 1, "--pop-size", 10)
DAYS = pd.Series(pd.date_range("2023-03-01", periods=100), name="day")
LATER = pd.Series(pd.date_range("2023-07-01 06:00", periods=7), name="day")


def sales(days):
    return 200 + 1.5 * (days - DAYS[0]) / pd.Timedelta(days=1) + 40 * (days.dt.day_name() == "Saturday")


@pytest.fixture(scope="module")
def searched():
    return pt.ModularTreeRegressor(n_gen=2, pop_size=20, random_state=0).fit(DAYS.to_frame(), sales(DAYS)).model_


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_a_search_finds_the_trend_and_the_weekday_and_a_file_keeps_them(searched):
    searched.save("model.json")
    for model in searched, pt.load("model.json"), pickle.loads(pickle.dumps(searched)):
        assert model.features == ["day"] and "day is the days since 2023-03-01" in model.summary()
        for days in LATER, LATER.astype(object), LATER.dt.strftime("%d %b %Y %H:%M"), LATER.dt.tz_localize("CET"):
            np.testing.assert_allclose(model.predict(days.to_frame()), sales(LATER), rtol=1e-6)
        np.testing.assert_allclose(model.predict(LATER.to_numpy()[:, None]), sales(LATER), rtol=1e-6)
        assert model.function()(datetime.date(2023, 3, 4)) == pytest.approx(244.5)
        assert model.outside(pd.DataFrame({"day": [DAYS[5], LATER[0]]})).tolist() == [False, True]


def test_a_refit_keeps_the_origin_and_plain_numbers_are_refused(searched):
    refitted = searched.refit(LATER.to_frame(), 2 * sales(LATER))
    np.testing.assert_allclose(refitted.predict(DAYS.to_frame()), 2 * sales(DAYS), rtol=1e-6)
    for numbers in [45000.0], pd.to_timedelta([3], "D"):
        with pytest.raises(pt.InputError, match="must hold dates"):
            searched.predict(pd.DataFrame({"day": numbers}))


def test_one_moment_gives_one_prediction_in_any_zone():
    tokyo = DAYS.dt.tz_localize("Asia/Tokyo")
    model = pt.fit_formula("a[day_weekday] + b*day", tokyo.to_frame(), sales(DAYS))
    assert model.constants.value["a[Sat]"] == pytest.approx(240)
    for days in tokyo.dt.tz_convert("America/Lima"), tokyo.dt.tz_convert("CET").astype(str), DAYS:
        np.testing.assert_allclose(model.predict(days.to_frame()), sales(DAYS))


def test_a_date_has_a_unit_and_dates_on_its_axis(searched):
    figure = searched.plot_fit(DAYS.to_frame(), sales(DAYS), figure=Figure())
    assert {"Apr", "May"} <= {label.get_text() for ax in figure.axes for label in ax.get_xticklabels()}
    assert pt.RegressionProblem(DAYS.to_frame(), sales(DAYS), target_units="kg").inputs.units.columns[0].text == "day"
    with pytest.raises(pt.InputError, match="cannot be in h"):
        pt.RegressionProblem(DAYS.to_frame(), sales(DAYS), units=["h"])


def test_in_a_study_scikit_learn_s_methods_get_dates_as_numbers():
    rows = DAYS.to_frame(), pd.Series(np.arange(100.0))
    results = pt.Study(
        data={"d": rows}, methods={"line": {"estimator": LinearRegression(), "preprocess": True}}, seeds=1
    ).run("study", jobs=0, report=False)
    assert results.runs["test_score"].tolist() == pytest.approx([1])


def test_elapsed_time_is_a_duration_in_the_command():
    minutes = np.arange(0, 600, 15)
    elapsed = [f"{count // 60}:{count % 60:02}:00" for count in minutes]
    pd.DataFrame({"elapsed": elapsed, "mass": 5 + minutes / 60}).to_csv("log.csv", index=False)
    assert "Durations, as days" in run("fit", "log.csv", "--target", "mass", "--no-report", *SHORT).err
    Path("new.csv").write_text("elapsed\n2:30:00\n26:00:00\n")
    assert pd.read_csv(io.StringIO(run("predict", "results", "new.csv").out)).iloc[:, 0].tolist() == pytest.approx(
        [7.5, 31]
    )


def test_the_test_rows_are_the_latest_and_the_report_carries_the_warnings():
    random = np.random.default_rng(0)
    table = pd.DataFrame({"day": DAYS.dt.strftime("%d/%m/%Y"), "Trip ID": random.permutation(100) * 7})
    table = table.assign(casual=random.poisson(300, 100), registered=random.poisson(sales(DAYS)))
    table.assign(count=table.casual + table.registered).sample(frac=1, random_state=0).to_csv("bikes.csv", index=False)
    status, _, err = run("fit", "bikes.csv", "--target", "count", "--test-size", 0.2, *SHORT)
    page = Page(Path("results/report.html").read_text("utf-8")).text
    sentences = "latest 20, with 'day' from 2023-05-20 on", "count = casual + registered", "looks like an identifier"
    assert status == 0 and all(sentence in err and sentence in page for sentence in sentences)
    assert all(line.removeprefix("Warning:") in page for line in err.splitlines() if line.startswith("Warning:"))
    assert pt.load("results/model.json").inputs.ranges[0].tolist() == [0, 79]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--target day", "The target 'day' holds dates"),
        ("--target y --test-by day", "needs --test-size"),
        ("--target y --date-order mdy", "row 14 has '13/03/2023'"),
        ("--target y --data-rows :13", "--date-order dmy for 1 March 2023 or --date-order mdy for 3 January 2023"),
    ],
)
def test_what_is_refused(arguments, message):
    pd.DataFrame({"day": DAYS.dt.strftime("%d/%m/%Y"), "y": sales(DAYS)}).to_csv("sales.csv", index=False)
    status, _, err = run("fit", "sales.csv", *arguments.split())
    assert (status, message in err) == (1, True)
