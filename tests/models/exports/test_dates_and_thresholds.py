"""Every export equals `predict` for dates, weekdays and durations, and under a threshold."""

import ctypes
import pickle

import engines
import numpy as np
import pandas as pd
import pytest
from model_helpers import compiled, model_of

import pymoo_trees as pt
from pymoo_trees.formula.inputs import Inputs

DAYS = pd.Series(pd.date_range("2024-02-01", periods=30))
NEW = pd.Series(pd.to_datetime(["2024-01-27 23:59:59", "2024-02-10 00:00:00", None, "2025-03-03 18:00:00"]))


def in_python(model, table):
    exec(model.to_python(), program := {})
    return program["predict"](*(table[name] for name in model.features))


def in_c(model, table, folder):
    function = compiled(model.to_c(), folder).predict
    function.restype = ctypes.c_double if model.classes is None else ctypes.c_int
    return [function(*map(ctypes.c_double, row)) for row in table.to_numpy(float)]


@pytest.mark.filterwarnings("ignore:Column 'day' has a missing value", "ignore:The formula is not finite")
@pytest.mark.parametrize("had_gap", [False, True])
def test_dates_and_weekdays(had_gap, tmp_path):
    inputs = Inputs.fit(DAYS.mask((DAYS.index == 29) & had_gap).to_frame("day"))
    model = model_of("0.5*day + 100*`day_weekday=Sat` + 1000*`day_weekday=Mon`", inputs=inputs)
    days = (NEW - DAYS[0]) / pd.Timedelta(days=1)
    expected = 0.5 * (days.fillna(14) if had_gap else days) + [100, 100, 0, 1000]
    text, numbers = NEW.astype(str).mask(NEW.isna()).to_frame("day"), days.to_frame("day")
    serials = numbers + (DAYS[0] - pd.Timestamp("1899-12-30")).days
    results = [model.predict(text), in_python(model, text), in_python(model, NEW.to_frame("day"))]
    results += [model.function()(NEW), in_c(model, numbers, tmp_path), engines.in_onnx(model, numbers)]
    results += [engines.in_a_cell(model, serials)]
    results += [engine(model, text) for engine in engines.DATABASES if "default" not in engine.__name__]
    for values in results:
        np.testing.assert_allclose(np.array(values, float).ravel(), expected, atol=1e-8)
    np.testing.assert_allclose(engines.in_workbook(model, serials[:2], tmp_path)["y"][:2].astype(float), expected[:2])
    assert "days since 2024-02-01" in model.to_c() and "days since 2024-02-01" in str(model.to_onnx().metadata_props)
    with pytest.raises(pt.InputError, match="Name a dialect"):
        model.to_sql()


def test_durations():
    spans = pd.DataFrame({"span": pd.to_timedelta(["1:30:00", "-6:00:00", "36:00:00"])})
    model = model_of("24*span", inputs=Inputs.fit(spans))
    numbers = spans / pd.Timedelta(days=1)
    results = [in_python(model, spans), in_python(model, {"span": ["1:30:00", "-6:00:00", "36:00:00"]})]
    for values in *results, *(engine(model, numbers) for engine in engines.ENGINES):
        np.testing.assert_allclose(np.ravel(values), [1.5, -6, 36])
    assert "number of days" in model.to_sql()


@pytest.mark.parametrize("threshold", [0.1, {"no": 0.9}])
def test_a_threshold(threshold, tmp_path):
    rows = pd.DataFrame({"x": [-2.3, -2.1, 0.5]})  # the log odds of 0.1 are -2.197
    plain = model_of("0", "x", inputs=Inputs.fit(rows), outputs=[0, 1], classes=["no", "yes"])
    model = plain.with_threshold(threshold)
    model.save(tmp_path / "model.json")
    copies = model, model.clamped(), pt.load(tmp_path / "model.json"), pickle.loads(pickle.dumps(model))
    results = [each.predict(rows) for each in copies] + [engine(model, rows) for engine in engines.ENGINES]
    results += [in_python(model, rows), model.classes[in_c(model, rows, tmp_path)], list(map(model.function(), rows.x))]
    for labels in *results, engines.in_workbook(model, rows, tmp_path)["class"]:
        assert np.ravel(labels).tolist() == ["no", "yes", "yes"]
    assert plain.predict(rows).tolist() == ["no", "no", "yes"]
    np.testing.assert_array_equal(model.predict_proba(rows), plain.predict_proba(rows))
