"""Columns, targets and settings as users hand them over, each with the right result."""

import datetime
import io
import itertools
import os
import signal
import warnings
from concurrent.futures import ThreadPoolExecutor

import joblib
import numpy as np
import pandas as pd
import pytest
from cli_helpers import run
from estimator_helpers import both_trees, classifiers, every_kind, outcome, table, tiny
from model_helpers import model_of
from sklearn.utils import get_tags

import pymoo_trees as pt
from pymoo_trees.estimators.filters import filters_restored
from pymoo_trees.formula.inputs import Inputs
from pymoo_trees.problems.tabular import count_threads

X = pd.DataFrame(np.random.default_rng(0).uniform(1, 5, (80, 2)), columns=["a", "b"])
y = (2 * X["a"] + 3 * X["b"]).rename("y")
ROW_5 = np.arange(80) == 5
DAYS = pd.Series(pd.date_range("2024-01-01", periods=80))


def predicted_by_the_command(model, text, folder):
    model.save(folder / "model.json")
    (folder / "new.csv").write_text(text, "utf-8")
    status, out, err = run("predict", folder / "model.json", folder / "new.csv")
    assert (status, err) == (0, "")
    return pd.read_csv(io.StringIO(out)).iloc[:, 0].tolist()


@both_trees
@pytest.mark.parametrize(
    "target",
    [
        DAYS.mask(ROW_5),
        DAYS.mask(ROW_5).dt.tz_localize("UTC"),
        (DAYS - DAYS[0]).mask(ROW_5).to_numpy(),
        np.ma.array(np.arange(80) % 2, mask=ROW_5),
        np.ma.array(DAYS.to_numpy(), mask=ROW_5),
        np.ma.array(["a", "b"] * 40, mask=ROW_5),
        pd.Series(np.arange(80) % 2, dtype="Int64").mask(ROW_5),
        [np.nan if gap else "ab"[at % 2] for at, gap in enumerate(ROW_5)],
    ],
    ids=["dates", "zoned", "durations", "masked", "masked dates", "masked text", "nullable", "list"],
)
def test_every_kind_of_gap_in_the_target_is_refused(kind, target):
    with pytest.raises(pt.InputError, match=r"y has no value .* in row 5"):
        tiny(kind).fit(X, target)


def test_masks_on_inputs_weights_and_a_study_s_target(tmp_path):
    masked = np.ma.array([[1], [99], [3]], mask=[[0], [1], [0]])
    for rows in masked, list(masked):
        assert Inputs.fit(rows).encode(rows).ravel().tolist() == [1, 2, 3]
    with pytest.raises(pt.InputError, match="sample_weight must be finite"):
        tiny().fit(X, y, np.ma.array(np.ones(80), mask=ROW_5))
    with pytest.raises(pt.InputError, match="target has missing values"):
        study = pt.Study(data={"d": (X, np.ma.array(y, mask=ROW_5))}, methods={"m": tiny()})
        study.run(tmp_path, jobs=0, report=False)
    assert outcome(tiny().fit(X, np.ma.array(y))) == outcome(tiny().fit(X, y.to_numpy()))


@pytest.mark.parametrize(
    "column",
    [DAYS, DAYS.dt.date, DAYS.dt.to_period("M"), DAYS.astype(object), DAYS.dt.time, [datetime.timedelta(1), None] * 40],
    ids=["datetime64", "date", "period", "objects", "time", "duration"],
)
def test_every_kind_of_date_is_a_number_unless_it_is_declared_a_category(column):
    frame = X.assign(day=column)
    for rows in frame, frame.to_numpy():
        assert "days" in Inputs.fit(rows).schema[2].meaning
    assert len(Inputs.fit(frame.astype({"day": "category"}))) == 2 + frame["day"].nunique()


@pytest.mark.parametrize(
    ("trained", "given"), list(itertools.product([[400, 500], ["400", "500"], [400.0, 500.0]], repeat=2))
)
def test_numbers_as_labels_are_matched_however_they_are_typed(trained, given):
    inputs = Inputs.fit(X.set_axis(trained, axis=1))
    np.testing.assert_array_equal(inputs.encode(X.set_axis(given, axis=1).iloc[:, ::-1]), X)
    np.testing.assert_array_equal(inputs.encode(pd.DataFrame(X.to_numpy())), X)
    with pytest.raises(pt.InputError, match="The model needs"):
        inputs.encode(X.set_axis([given[1], 600], axis=1))


def test_integer_labels_after_a_trip_through_csv(tmp_path):
    frame = X.set_axis([400, 500], axis=1)
    estimator = tiny().fit(frame, y)
    text = frame[[500, 400]].assign(y=0).to_csv(index=False)
    np.testing.assert_allclose(estimator.predict(pd.read_csv(io.StringIO(text))), y, rtol=1e-6)
    np.testing.assert_allclose(predicted_by_the_command(estimator.model_, text, tmp_path), y, rtol=1e-6)


def test_a_model_of_an_array_and_columns_that_count_from_one():
    model = model_of("2*x1", inputs=Inputs.fit(X.to_numpy()))
    np.testing.assert_array_equal(model.predict(X), 2 * X["b"])
    np.testing.assert_array_equal(model.predict(X.set_axis(["1", "0"], axis=1)), 2 * X["a"])
    with pytest.raises(pt.InputError, match="only in part"):
        model.predict(X.set_axis(["x1", "x2"], axis=1))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("in_python", "in_file"),
    [
        ([1.0, 2.0, 3.0], ["1.0", "2.0", "3.0"]),
        ([0.5, 1.5, 2.5], ["0.50", "1.50", "2.50"]),
        ([1, 2, 3], ["01", "02", "03"]),
        ([False, True], ["FALSE", "TRUE"]),
        ([" a", "e\u0301 "], ["a", "é"]),
    ],
)
def test_categories_mean_the_same_in_python_and_in_a_file(in_python, in_file, tmp_path):
    expected = [10 * (at == 1) for at in range(len(in_file))]
    for trained in in_python, in_file:
        inputs = Inputs.fit(pd.DataFrame({"c": pd.Categorical(trained)}))
        model = pt.Model(pt.Genome([pt.Tree("input", index=1, weight=10.0)]), inputs, outputs=[0])
        assert model.predict(pd.DataFrame({"c": in_python})).tolist() == expected
        assert predicted_by_the_command(model, "c,d\n" + ",1\n".join([*in_file, ""]), tmp_path) == expected


@pytest.mark.parametrize("dtype", [object, "string", "string[pyarrow]"])
@pytest.mark.parametrize(
    ("cells", "n_categories"),
    [
        (["02139", "10001", "94105", "60601", "73301", "98101"], 6),
        (["02139", "10001", "94105", "unknown"], 4),
        (["7", "12", "103"] * 4, 3),
        (["1.1", "1.10"] * 4, 2),
        ([f"{at / 7:.3f}" for at in range(20)] * 2, 0),
        (["5", "130", "12", "77"], 0),
    ],
)
def test_text_is_categories_unless_it_holds_measurements(cells, n_categories, dtype):
    assert len(Inputs.fit(pd.DataFrame({"c": pd.Series(cells, dtype=dtype)})).schema[0].categories) == n_categories


def test_a_lazy_frame_is_to_be_collected():
    polars = pytest.importorskip("polars")
    with pytest.raises(pt.InputError, match=r"Pass X\.collect\(\)"):
        tiny().fit(polars.from_pandas(X).lazy(), y)


def test_categories_that_only_their_spelling_tells_apart_stay_apart():
    inputs = Inputs.fit(pd.DataFrame({"version": pd.Categorical(["1.1", "1.10"])}))
    with pytest.warns(UserWarning, match=r"not seen in training: '1\.100'"):
        assert inputs.compact(pd.DataFrame({"version": ["1.10", "1.1", "1.100"]})).ravel().tolist() == [1, 0, -1]


@classifiers
@pytest.mark.parametrize(
    "labels",
    [
        pd.qcut(y, 3),
        pd.qcut(y, 2, labels=[0.25, 0.75]),
        (y > 15).astype(int).astype(object),
        (y > 15).to_numpy(object),
    ],
    ids=["intervals", "declared", "objects", "truths"],
)
def test_labels_are_predicted_as_given(kind, labels):
    estimator = tiny(kind, class_weight="balanced", select="validation").fit(X, labels)
    hits = [given == found for given, found in zip(labels, estimator.predict(X), strict=True)]
    assert estimator.score(X, labels) == np.mean(hits) > 0.75
    assert set(estimator.classes_) == set(labels)


@pytest.mark.filterwarnings("ignore:The formula is not finite")
def test_a_gap_in_a_column_that_had_none(tmp_path):
    estimator, gappy = tiny().fit(X, y), X.assign(a=X["a"].mask(ROW_5))
    assert get_tags(estimator).input_tags.allow_nan
    with pytest.warns(UserWarning, match=r"'a' has a missing value .* row 5"):
        predicted = estimator.predict(gappy)
    np.testing.assert_allclose(predicted, y.mask(ROW_5), rtol=1e-6)
    exec(estimator.model_.to_python(), exported := {})
    np.testing.assert_allclose(exported["predict"](gappy["a"], gappy["b"]), predicted)
    with pytest.raises(pt.InputError, match="row 5"):  # or the gap would count against each model that reads a
        estimator.choose("validation", gappy, y)


def test_feature_names_are_in_terms_of_those_given():
    estimator = tiny().fit(X.to_numpy(), y)
    plain = list(estimator.get_feature_names_out())
    named = list(estimator.get_feature_names_out(["mass", "speed"]))
    assert named == [name.replace("x0", "mass").replace("x1", "speed") for name in plain] != plain
    assert list(estimator.get_feature_names_out()) == plain


def test_a_constant_model_transforms_to_a_column_of_ones():
    estimator = tiny().set_output(transform="pandas").fit(X, np.full(80, 3.0))
    assert estimator.transform(X).to_dict("list") == {"1": [1.0] * 80}


def test_negative_n_jobs_count_back_from_the_cores(monkeypatch):
    assert outcome(tiny(n_jobs=-2).fit(X, y)) == outcome(tiny().fit(X, y))
    monkeypatch.setattr(joblib, "cpu_count", lambda: 8)
    assert [count_threads(n_jobs) for n_jobs in (None, 3, -1, -2, -99)] == [1, 3, 8, 7, 1]
    with pytest.raises(pt.InputError, match="n_jobs"):
        tiny(n_jobs=0).fit(X, y)


@every_kind
def test_fits_in_threads_leave_the_warnings_filters_alone(kind):
    rows = table(kind)
    alone = outcome(tiny(kind).fit(*rows))
    before = list(warnings.filters)
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(lambda _: outcome(tiny(kind).fit(*rows)), range(5))) == [alone] * 5
    assert warnings.filters == before


def test_filters_are_restored_when_the_first_to_enter_is_the_first_to_leave():
    before, first, second = list(warnings.filters), filters_restored(), filters_restored()
    first.__enter__()
    warnings.simplefilter("ignore")
    second.__enter__()
    first.__exit__(None, None, None)
    second.__exit__(None, None, None)
    assert warnings.filters == before


@pytest.mark.skipif(os.name != "posix", reason="needs SIGALRM")
@both_trees
@pytest.mark.parametrize("exception", [TimeoutError, SystemExit])
@pytest.mark.parametrize("during", ["constraints", "select"])
def test_an_alarm_keeps_the_front_so_far(kind, exception, during):
    calls = itertools.count(1)

    def ring_once(given):
        if next(calls) == (40 if during == "constraints" else 1):
            signal.raise_signal(signal.SIGALRM)
        return 0 if during == "constraints" else given[-1]

    def handler(*_):
        raise exception

    rows, estimator = table(kind, noise=0.1), tiny(kind, n_gen=6, **{during: ring_once})
    earlier = signal.signal(signal.SIGALRM, handler)
    try:
        with pytest.raises(exception):
            estimator.fit(*rows)
    finally:
        signal.signal(signal.SIGALRM, earlier)
    assert estimator.stop_reason_ == "interrupt" and estimator.score(*rows) > 0.5


def test_a_fault_that_lasts_is_raised_as_it_is():
    calls = itertools.count(1)
    with pytest.raises(ZeroDivisionError):
        tiny(constraints=lambda model: 0 / (next(calls) < 20)).fit(*table(noise=0.1))
