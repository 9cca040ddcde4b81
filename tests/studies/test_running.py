"""What a study measures, with scikit-learn's estimators as methods."""

import numpy as np
import pandas as pd
import pytest
from cli_helpers import run
from sklearn.datasets import load_iris
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV, train_test_split
from sklearn.naive_bayes import GaussianNB

import pymoo_trees as pt

QUICK = {"jobs": 0, "report": False}


def test_scores_are_scikit_learns_on_the_seeds_split(bench):
    X, y = bench.table.drop(columns="target"), bench.table["target"]
    methods = {"ridge": Ridge(), "forest": RandomForestRegressor(3)}
    runs = pt.Study(data={"t": (X, y)}, methods=methods, seeds=[5, 9], test_size=0.3).run(bench.out, **QUICK).runs
    assert len(runs) == 4
    for row in runs.itertuples():
        X_train, X_test, y_train, y_test = train_test_split(X, y, test_size=0.3, random_state=row.seed)
        model = Ridge() if row.method == "ridge" else RandomForestRegressor(3, random_state=row.seed)
        model.fit(X_train, y_train)
        assert row.train_score == pytest.approx(model.score(X_train, y_train))
        assert row.test_score == pytest.approx(model.score(X_test, y_test))
        assert row.test_error == pytest.approx(np.mean((model.predict(X_test) - y_test) ** 2))


def test_max_train_rows_cuts_only_the_training_side(bench):
    X, y = bench.table.drop(columns="target"), bench.table["target"]
    X_train, X_test, y_train, y_test = train_test_split(X, y, test_size=0.2, random_state=0)
    for limit in 10, 20, 1000:
        study = pt.Study(data={"t": (X, y)}, methods={"ridge": Ridge()}, seeds=1, max_train_rows=limit)
        expected = Ridge().fit(X_train[:limit], y_train[:limit]).score(X_test, y_test)
        assert study.run(bench.out, **QUICK).runs["test_score"][0] == pytest.approx(expected)


def test_a_classifier_is_scored_by_accuracy_on_a_stratified_split(tmp_path):
    runs = (
        pt.Study(problems="iris", methods={"bayes": GaussianNB()}, seeds=1, stratify=True).run(tmp_path, **QUICK).runs
    )
    X, y = load_iris(return_X_y=True)
    X_train, X_test, y_train, y_test = train_test_split(X, y, test_size=0.2, random_state=0, stratify=y)
    assert runs["test_score"][0] == pytest.approx(GaussianNB().fit(X_train, y_train).score(X_test, y_test))


def test_a_grid_makes_a_method_of_each_setting_and_tuning_sees_only_training_rows(bench):
    ridge = "estimator = 'sklearn.linear_model.Ridge'"
    bench.write(
        1, more=f"[methods.grid]\n{ridge}\ngrid.alpha = [0.1, 9]\n[methods.tuned]\n{ridge}\ntune.alpha = [9, 0.1]"
    )
    runs = bench.run().runs.set_index("method")
    assert list(runs.index) == ["moody", "grid(alpha=0.1)", "grid(alpha=9)", "tuned"]
    X, y = bench.table.drop(columns="target"), bench.table["target"]
    X_train, X_test, y_train, y_test = train_test_split(X, y, test_size=0.2, random_state=0)
    search = GridSearchCV(Ridge(), {"alpha": [9, 0.1]}).fit(X_train, y_train)
    assert runs.loc["tuned", "test_score"] == pytest.approx(search.score(X_test, y_test))
    assert runs.loc["tuned", "tuned"] == str(search.best_params_)
    assert runs.loc["grid(alpha=9)", "test_score"] == pytest.approx(
        Ridge(9).fit(X_train, y_train).score(X_test, y_test)
    )
    assert bench.run(methods="grid").methods == ["grid(alpha=0.1)", "grid(alpha=9)"]


def test_preprocess_lets_any_estimator_take_text_and_gaps(bench):
    table = bench.table.assign(colour=["red", "blue", None] * 20)
    table.loc[::7, "a"] = np.nan
    table.to_csv(bench.folder / "table.csv", index=False)
    bench.write(1, more="[methods.ridge]\nestimator = 'sklearn.linear_model.Ridge'\npreprocess = true")
    runs = bench.run().runs.set_index("method")
    assert runs["status"].to_dict() == {"moody": "failed", "ridge": "ok"}
    assert runs.loc["ridge", "test_score"] > 0.7


def test_the_command_narrows_a_study_and_writes_its_tables(bench):
    bench.table.head(40).to_csv(bench.folder / "=other.csv", index=False)
    bench.file.write_text(bench.file.read_text().replace("table.csv", "*.csv"))
    status, out, err = run(
        "study", bench.file, "--out", bench.out, "--jobs", 0, "--no-report", "--datasets", "=o*", "--seeds", 2
    )
    assert status == 0
    assert "moody" in out
    assert "0 of 2 runs are stored" in err
    lines = (bench.out / "runs.csv").read_text().splitlines()
    assert lines[0].startswith("dataset,method,seed,train_score,test_score,size,formula_size,")
    assert [line.split(",")[:3] for line in lines[1:]] == [["'=other", "moody", "0"], ["'=other", "moody", "1"]]

    bench.fits()
    status, _, err = run("study", bench.file, "--out", bench.out, "--no-report", "--stored-only")
    assert (status, bench.fits(), len(pd.read_csv(bench.out / "runs.csv"))) == (0, [], 2)
    assert "Not made yet: 6 runs" in err


def test_the_command_ranks_hypervolumes_of_unlike_scales(bench):
    bench.table.assign(target=1000 * bench.table["target"]).to_csv(bench.folder / "large.csv", index=False)
    methods = [f"{name} = {{ algorithm = '{name}', params = {{ pop_size = 10 }} }}" for name in ("nsga2", "spea2")]
    bench.file.write_text("\n".join(["data = ['*.csv']", "seeds = 1", "n_evals = 20", "[methods]", *methods]))
    status, out, err = run("study", bench.file, "--out", bench.out, "--jobs", 0, "--no-report")
    volumes = pd.read_csv(bench.out / "runs.csv").pivot(index="dataset", columns="method", values="test_hv")
    header, *lines = map(str.split, out.splitlines())
    assert (status, header[-1]) == (0, "test_hv_rank")
    assert {line[0]: float(line[-1]) for line in lines} == volumes.rank(axis=1, ascending=False).mean().to_dict()
    assert "their own scale" in err


def test_settings_and_versions_are_kept(bench):
    bench.run()
    results = pt.StudyResults(bench.out)
    assert results.settings["methods"]["moody"]["params"] == {"folder": str(bench.folder)}
    assert results.settings["datasets"]["table"]["rows"] == 60
    assert results.versions["numpy"] == [np.__version__]


def test_the_command_picks_members_of_a_grid_and_leaves_an_earlier_report(bench):
    bench.write(1, more="[methods.r]\nestimator = 'sklearn.linear_model.Ridge'\ngrid = { alpha = [1, 2], tol = [0.1] }")
    bench.out.mkdir()
    (bench.out / "report.html").write_text("earlier")
    chosen = "r(alpha=2, tol=0.1), moody"
    status, _, err = run("study", bench.file, "--out", bench.out, "--jobs", 0, "--no-report", "--methods", chosen)
    assert (status, pt.StudyResults(bench.out).methods) == (0, ["moody", "r(alpha=2, tol=0.1)"])
    assert (bench.out / "report.html").read_text() == "earlier"
    assert "an earlier command's" in err


def test_a_prediction_that_is_no_number_scores_worst_and_is_told(bench):
    own = bench.folder / "own.py"
    own.write_text(own.read_text().replace("predict(X)", "predict(X) * float('nan')"))
    status, _, err = run("study", bench.file, "--out", bench.out, "--jobs", 0, "--no-report")
    runs = pt.StudyResults(bench.out).runs
    assert (status, set(runs["test_score"])) == (0, {-np.inf})
    assert "NaN" in runs["warnings"][0]
    assert "4 runs gave warnings" in err
