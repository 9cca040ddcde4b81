"""Rows outside the training ranges, and models that are held within them."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from model_helpers import check_exports, model_of

import pymoo_trees as pt
from pymoo_trees.formula.inputs import Inputs

X = pd.DataFrame({"x": np.linspace(1, 4, 12), "idle": np.arange(12), "run": list("ab") * 6})
Y = np.exp(X.x) + X.idle % 2 + np.sin(X.idle**2)
NEW = pd.DataFrame({"x": [0.5, 1, 2, 4, 9], "idle": 99, "run": list("ababa")})


@pytest.fixture(scope="module")
def model():
    return pt.fit_formula("a*exp(k*x) + c[run]", X, Y)


def test_only_the_columns_in_use_can_be_outside(model):
    assert model.outside(NEW).tolist() == [True, False, False, False, True] and not model.outside(X).any()
    odd = {"x": [2, 2, None, 2], "run": ["new", None, "a", "b"]}
    assert model.outside(odd).tolist() == [True, True, True, False]


def test_a_clamped_model_is_the_model_at_the_nearest_training_values(model, tmp_path):
    model.clamped().save(tmp_path / "model.json")
    clamped, held = pt.load(tmp_path / "model.json"), NEW.assign(x=NEW.x.clip(1, 4))
    np.testing.assert_allclose(clamped.predict(NEW), model.predict(held))
    np.testing.assert_allclose(clamped.predict_interval(NEW), model.predict_interval(held))
    assert clamped.constants.equals(model.constants) and clamped.objectives["formula_size"] == clamped.formula_size
    check_exports(clamped, NEW, tmp_path)


def test_gaps_are_filled_and_then_clamped(tmp_path):
    inputs, table = Inputs.fit({"x": [1, None, 2, 6]}), pd.DataFrame({"x": [0, None, 3, 7]})
    model = model_of("1.5*x^2", inputs=inputs)
    assert model.clamped().predict(table).tolist() == [1.5, 6, 13.5, 54]
    assert model.outside(table).tolist() == [True, False, False, True]
    check_exports(model.clamped(), table, tmp_path)


def test_a_classifier_is_clamped_too(tmp_path):
    model = pt.load(Path(__file__).parents[1] / "samples/front-v1.json")[1]
    model.clamped().save(tmp_path / "model.json")
    table = pd.DataFrame({"age": [-50.0, 4, 50], "colour": "red"})
    held = table.assign(age=table.age.clip(*model.inputs.ranges[0]))
    np.testing.assert_allclose(pt.load(tmp_path / "model.json").predict_proba(table), model.predict_proba(held))
    check_exports(model.clamped(), table, tmp_path)


def test_a_model_without_a_table_has_no_ranges():
    with pytest.raises(pt.InputError, match="no training ranges"):
        model_of("x").clamped()
