"""A missing value never becomes a number or a class, and no engine's arithmetic changes a value."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import sympy
from engines import (
    DATABASES,
    DUCKDB,
    ENGINES,
    assert_agrees,
    each_engine,
    in_a_cell,
    in_duckdb_by_default,
    in_onnx,
    in_workbook,
)
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from model_helpers import check_exports, model_of

import pymoo_trees as pt
from pymoo_trees.formula.inputs import Inputs

pytestmark = pytest.mark.filterwarnings(
    "ignore:The formula is not finite", "ignore:Column .* has ", "ignore:::formulas"
)
TRAINING = pd.DataFrame({"x": [0.5, 2, 3], "y": [1, 2, 3.0], "w": [1, np.nan, 3], "kind": ["a", "b", "a"]})
TERMS = ["log(x)", "min(x^1.3, 5)", "max(sqrt(y), x)", "x^y", "tanh(y^0.2)", "sin(w)/x", "`kind=b`*y", "max(w, y)"]
NUMBERS = st.sampled_from([1.0, 2.5, 0.25, -1.0, -0.01, np.nan])
ROWS = st.lists(st.tuples(NUMBERS, NUMBERS, NUMBERS, st.sampled_from(["a", "b", "c", None])), min_size=4, max_size=6)


def test_no_export_has_a_value_where_predict_has_none(tmp_path):
    inputs, n_undefined = Inputs.fit(TRAINING), []

    @settings(max_examples=7, derandomize=True, deadline=None, phases=[Phase.generate])
    @given(st.permutations(TERMS), st.sampled_from([None, ["u", "v"], [0, 1, 2]]), ROWS, st.sampled_from(["", "n/a"]))
    def check(terms, classes, rows, word):
        texts = [f"{terms[2 * at]} + 1.{at + 1}*{terms[2 * at + 1]}" for at in range(len(classes or "y"))]
        model = model_of(*texts, inputs=inputs, outputs=range(len(texts)), classes=classes)
        table = pd.DataFrame([(1.0, np.nan, 1.0, "a"), (2.5, 1.0, 2.0, "b"), *rows], columns=list(TRAINING))
        strict = [name for name in model.features if name != "w"]
        has_none = pd.isna(model.predict(table))
        assert has_none[table[strict].isna().any(axis=1)].all()
        n_undefined.append(has_none.mean())
        check_exports(model, table, tmp_path, with_sympy=False)
        as_text = table.map(lambda cell: word if pd.isna(cell) else str(cell)).assign(kind=table.kind, w=table.w)
        for engine in ENGINES:
            assert_agrees(model, table, engine(model, table))
            if engine is not in_onnx:
                assert_agrees(model, table, engine(model, as_text))

    check()
    assert 0.2 < np.mean(n_undefined) < 0.9


@pytest.mark.parametrize("engine", [*DATABASES, in_a_cell])
def test_probabilities(engine):
    table = pd.DataFrame({"x": [2.0, -0.01, np.nan, 1e-300, 5.0], "y": [1.0, 1.0, 1.0, -900.0, 900.0]})
    for texts in ["0", "3*log(x)"], ["0", "log(x) - 1", "y"]:
        model = model_of(*texts, outputs=range(len(texts)), classes=["alive", "dead", "ill"][: len(texts)])
        values = np.array(engine(model, table, probabilities=True), float)
        np.testing.assert_allclose(values, model.predict_proba(table), atol=1e-12)
        assert model.predict(table).tolist()[1:3] == [None, None]
    assert list(model.to_sql(probabilities=True)) == ["alive", "dead", "ill"]
    with pytest.raises(pt.InputError, match="Only a classifier"):
        model_of("x").to_sql(probabilities=True)


@each_engine
def test_a_new_level_has_no_value_or_in_a_searched_formula_the_mean(engine):
    table = pd.DataFrame({"site": ["a", "b"] * 3, "x": np.arange(6.0)})
    model = pt.fit_formula("A[site] + b*x", table, 3 * table.x + np.where(table.site == "a", 100, 110))
    new = pd.DataFrame({"site": ["b", "c", None], "x": 1.0})
    np.testing.assert_allclose(model.predict(new), [113, np.nan, np.nan])
    assert_agrees(model, new, engine(model, new))
    searched = pt.Model.of_formula(replace(model.formula, is_given=False), ["y"]).refit(table, model.predict(table))
    np.testing.assert_allclose(searched.predict(new[:2]), [113, 108])
    assert_agrees(searched, new[:2], engine(searched, new[:2]))
    assert searched.predict_interval(new[1:2]).low.item() < 100


@pytest.mark.parametrize("engine", [*DATABASES, in_onnx])
@pytest.mark.parametrize(
    "text", ["3*exp(-(x - 550)^2/8) + 1", "1e-40*x*exp(-(x - 550)^2/8)", "0.5^(3*x) + sigmoid(9*(x - 500))^2"]
)
def test_underflow_is_zero(engine, text):
    table = pd.DataFrame({"x": np.arange(400.0, 620.0, 0.5)})
    values = np.ravel(engine(model_of(text), table)).astype(float)
    np.testing.assert_allclose(values, model_of(text).predict(table), rtol=1e-9, atol=1e-250)


@pytest.mark.parametrize("engine", DATABASES)
@pytest.mark.parametrize(
    "text", ["1000*exp(x)", "sin(exp(x))", "min(exp(x) - exp(x + y), 2)", "y/x", "x^-y", "x^200", "exp(x)/(1 + exp(x))"]
)
def test_an_infinite_part_never_aborts_a_query_or_gives_another_number(engine, text):
    table = pd.DataFrame({"x": [0.0, 0.0, 1.0, 705.0, 800.0], "y": [0.0, 1.0, 2.0, 1.0, 1.0]})
    values, expected = np.array(engine(model_of(text), table), float).ravel(), model_of(text).predict(table)
    assert not np.isnan(values[2])
    np.testing.assert_allclose(values[~np.isnan(values)], expected[~np.isnan(values)])


@pytest.mark.parametrize("engine", [*DATABASES, in_a_cell])
def test_truth_values_are_0_and_1_in_a_clamped_model(engine):
    table = pd.DataFrame({"x": [1.0, 2.0, 3.0, 4.0], "flag": [False, True, True, False]})
    model = pt.fit_formula("a*x + b*flag", table, 2 * table.x + 3 * table.flag).clamped()
    np.testing.assert_allclose(np.ravel(engine(model, table)).astype(float), [2, 7, 9, 8])
    by_level = pt.fit_formula("a*x + b[flag]", table.astype({"flag": "category"}), 2 * table.x + 3 * table.flag)
    np.testing.assert_allclose(np.ravel(engine(by_level, table)).astype(float), [2, 7, 9, 8])


def test_the_workbook_reads_truth_values_and_refuses_text(tmp_path):
    table = pd.DataFrame({"x": [1.0, 2.0, 3.0], "flag": [False, True, True]})
    model = pt.fit_formula("a*x + b*flag", table, (2 * table.x + 3 * table.flag).rename("y")).clamped()
    values = in_workbook(model, table.assign(x=[2.0, "n/a", None], flag=True), tmp_path)["y"]
    np.testing.assert_allclose(values.astype(float), [7, np.nan, np.nan])


@pytest.mark.parametrize("text", ["(2*x + 3)*1e-50", "1.00000001*x + 1e-50"])
def test_onnxruntime_keeps_every_constant(text):
    table = pd.DataFrame({"x": [0.0, 1.0]})
    np.testing.assert_allclose(in_onnx(model_of(text), table), model_of(text).predict(table), rtol=1e-14)


def test_dialects_quote_names_and_text_in_their_own_way():
    inputs = Inputs.fit(pd.DataFrame({"a`b": [2.0, 3.0], "kind": ["c:\\", "d"]}))
    text = model_of("`a``b`*`kind=c:\\`", inputs=inputs).to_sql("mysql")
    assert "`a``b`" in text and "\\" not in text and '"' not in text
    with pytest.raises(pt.InputError, match="postgres"):
        model_of("x").to_sql("postgresql")


def test_duckdb_has_no_value_for_nan():
    model = model_of("min(x, 5)")
    for dialect in None, "duckdb":
        assert DUCKDB.execute(f"SELECT {model.to_sql(dialect)} FROM (SELECT 'nan'::DOUBLE AS x)").fetchall() == [
            (None,)
        ]
    assert in_duckdb_by_default(model, pd.DataFrame({"x": [7]})) == [(5,)]


def test_a_filled_gap_survives_simplification():
    model = model_of("2*w", inputs=Inputs.fit(TRAINING))
    for formula in (
        sympy.simplify(model.to_sympy()),
        sympy.simplify(str(model.to_sympy())),
        model.to_sympy(simplify=True),
    ):
        assert [formula.subs("w", cell) for cell in (5, sympy.nan)] == [10, 4]
