"""Studies of tree searches: algorithms at equal budgets, and what is recorded of their fronts."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.dummy import DummyRegressor
from sklearn.model_selection import train_test_split

import pymoo_trees as pt
from pymoo_trees.algorithms.stock import STOCK_ALGORITHMS

QUICK = {"jobs": 0, "report": False}
SAMPLE = Path(__file__).parent / "samples" / "study-v1"

pytestmark = pytest.mark.usefixtures("brief_law_search")


def area(points, reference):
    """The hypervolume of (error, size) points, a strip at a time."""
    total, ceiling = 0.0, reference[0]
    for error, size in sorted(points, key=lambda point: point[1]):
        if error < ceiling and size < reference[1]:
            total, ceiling = total + (ceiling - error) * (reference[1] - size), error
    return total


def small(name, pop_size=12):
    return {"algorithm": name, "params": {"pop_size": pop_size}}


@pytest.mark.parametrize("name", [*STOCK_ALGORITHMS, "mmtgp", "mont"])
def test_every_algorithm_keeps_to_the_budget_and_repeats_itself(name, tmp_path):
    study = pt.Study(
        problems="iris" if name == "mont" else "nguyen9",
        methods={name: small(name)},
        objectives=["error"] if name == "ga" else ["error", "size"],
        n_evals=65,
        seeds=1,
    )
    first, second = (study.run(tmp_path / folder, **QUICK) for folder in "ab")
    assert list(first.failures["traceback"]) == []
    assert first.runs["n_evals"][0] == (60 if name in ("rvea", "moead") else 65)
    pd.testing.assert_frame_equal(first.fronts, second.fronts, check_exact=True)


def test_an_estimators_record_is_that_of_a_direct_fit(bench):
    X, y = bench.table.drop(columns="target"), bench.table["target"]
    estimator = pt.ModularTreeRegressor(pop_size=20, n_gen=4)
    study = pt.Study(data={"t": (X, y)}, methods={"trees": estimator}, seeds=[3], ref_point=[1.0, 200])
    results = study.run(bench.out, **QUICK)
    X_train, X_test, y_train, y_test = train_test_split(X, y, test_size=0.2, random_state=3)
    estimator.set_params(random_state=3).fit(X_train, y_train)

    run = results.runs.iloc[0]
    assert run.test_score == pytest.approx(estimator.score(X_test, y_test))
    assert (run["size"], run.formula_size) == (estimator.model_.size, estimator.model_.formula_size)
    assert run.mean_size == pytest.approx(estimator.history_.values("size")[-1].mean(), rel=1e-5)
    points = [(np.mean((model.predict(X_test) - y_test) ** 2), model.size) for model in estimator.front_]
    np.testing.assert_allclose(results.fronts[["test_error", "size"]], points, atol=1e-12)
    assert run.test_hv == pytest.approx(area(points, [1.0, 200]))
    assert list(results.histories["n_evals"]) == estimator.history_.n_evals
    seen = np.column_stack([np.concatenate(estimator.history_.values(name)) for name in ("error", "size")])
    assert results.histories["hypervolume"].iloc[-1] == pytest.approx(area(seen.tolist(), [1.0, 200]))
    assert list(map(str, results.front("t", "trees", 3))) == list(map(str, estimator.front_))


def test_a_data_sets_runs_share_a_reference_point(bench):
    methods = {name: small(name) for name in ("nsga2", "sms-emoa")}
    results = pt.Study(data=bench.folder / "table.csv", methods=methods, n_evals=48, seeds=2).run(bench.out, **QUICK)
    reference = [1.1 * bench.table["target"].var(ddof=0), 1.1 * results.fronts["size"].max()]
    assert list(results.ref_points["table"].values()) == pytest.approx(reference)
    fronts = results.fronts.groupby(["method", "seed"], sort=False)
    expected = [area(front[["train_error", "size"]].to_numpy().tolist(), reference) for _, front in fronts]
    assert list(results.runs["train_hv"]) == pytest.approx(expected)
    assert list(results.runs["train_hv_normalized"]) == pytest.approx(np.divide(expected, np.prod(reference)))

    scaled = [(front[["test_error", "size"]].to_numpy() / reference).clip(max=1) for _, front in fronts]
    pooled = np.unique(np.vstack(scaled), axis=0)
    best = [point for point in pooled if (pooled <= point).all(axis=1).sum() == 1 and point.max() < 1]
    distances = [np.mean([np.hypot(*(front - point).clip(0).T).min() for point in best]) for front in scaled]
    assert list(results.runs["test_igd_plus"]) == pytest.approx(distances)


def test_a_users_problem_gives_the_same_fronts_in_a_worker(bench):
    (bench.folder / "own.py").write_text(
        "import pymoo_trees as pt\n"
        "class Seven(pt.TreeProblem):\n"
        "    def __init__(self):\n"
        "        super().__init__(pt.ModularTrees(n_trees=2), inputs=['x'], n_outputs=1, n_obj=2)\n"
        "    def evaluate_model(self, model, out):\n"
        "        out['F'] = [abs(model.function()(2.0) - 7), model.size]\n"
    )
    bench.file.write_text(
        "problems = ['own.Seven']\nn_evals = 40\nseeds = 2\nmethods.m = { algorithm = 'nsga2', params.pop_size = 10 }"
    )
    here, there = bench.run(bench.folder / "here"), bench.run(jobs=1)
    pd.testing.assert_frame_equal(here.fronts, there.fronts, check_exact=True)
    assert (there.runs["train_hv"] > 0).all()
    assert there.runs["test_score"].isna().all()
    for model in there.front("own.Seven", "m", 1):
        assert next(iter(model.objectives.values())) == pytest.approx(abs(model.function()(2.0) - 7))


def test_a_study_stored_in_version_1_still_opens():
    results = pt.StudyResults(SAMPLE)
    assert (results.n_missing, list(results.runs["status"])) == (0, ["ok", "failed"])
    X, y = pd.read_csv(SAMPLE / "table.csv").pipe(lambda table: (table.drop(columns="target"), table["target"]))
    _, X_test, _, y_test = train_test_split(X, y, test_size=0.2, random_state=0)
    points = [
        (np.mean((model.predict(X_test) - y_test) ** 2), model.size) for model in results.front("table", "trees", 0)
    ]
    assert results.runs["test_hv"][0] == pytest.approx(area(points, list(results.ref_points["table"].values())))
    assert list(results.histories["n_evals"]) == [7, 15]


def test_likely_mistakes_are_warned_of(bench):
    X = bench.table.drop(columns="target")
    settings = {"data": {"t": (X, np.arange(60) % 3)}, "methods": {"m": small("nsga2")}, "n_evals": 12, "seeds": 1}
    with pytest.warns(UserWarning, match="t is taken for regression, but its target has 3 values"):
        pt.Study(**settings).run(bench.out, **QUICK)
    with pytest.warns(UserWarning, match="no front on t gets below error 50, size 0,") as caught:
        pt.Study(**settings, task="regression", ref_point=[50, 0]).run(bench.out, **QUICK)
    assert len(caught) == 1


class Grouped(DummyRegressor):
    def fit(self, X, y, groups=None):
        assert "subject" not in X and pd.Series(y).groupby(np.asarray(groups)).count().eq(6).all()
        return super().fit(X, y)


@pytest.mark.parametrize("from_file", [False, True])
def test_test_rows_are_whole_groups(bench, from_file):
    table = bench.table.assign(subject=[f"s{at % 10}" for at in range(60)])
    table.to_csv(bench.folder / "grouped.csv", index=False)
    data = bench.folder / "grouped.csv" if from_file else {"t": (table.drop(columns="target"), table["target"])}
    methods = {"tuned": {"estimator": Grouped(), "tune": {"strategy": ["mean"]}}, "search": small("nsga2")}
    results = pt.Study(data=data, groups="subject", methods=methods, n_evals=12, seeds=1).run(bench.out, **QUICK)
    assert list(results.runs["cause"]) == ["", ""]
    with pytest.raises(pt.InputError, match="site"):
        pt.Study(data=data, groups="site", methods=methods, n_evals=12).run(bench.out, **QUICK)


@pytest.mark.parametrize("test_by", [None, "random"])
def test_the_test_rows_of_a_table_with_dates_are_the_latest(bench, test_by):
    day = np.random.default_rng(0).permutation(50)
    X = pd.DataFrame({"date": pd.Timestamp("2020-01-01") + pd.to_timedelta(day, "D")})
    study = pt.Study(data={"t": (X, 1.0 * day)}, methods={"mean": DummyRegressor()}, test_by=test_by, seeds=1)
    results = study.run(bench.out, jobs=0)
    train, test = (
        train_test_split(day, test_size=0.2, random_state=0) if test_by else (np.arange(40), np.arange(40, 50))
    )
    assert results.runs["test_error"].item() == pytest.approx(np.mean((test - train.mean()) ** 2))
    assert ("The latest by date" in (bench.out / "report.html").read_text(encoding="utf-8")) == (test_by is None)
