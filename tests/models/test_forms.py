"""Formulas with named constants: their values, derivatives, fits and files."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from model_helpers import check_exports, model_of, random_model, tree_values

import pymoo_trees as pt
from pymoo_trees.formula import sample as sample_module
from pymoo_trees.formula.formula import Formula
from pymoo_trees.formula.inputs import Inputs
from pymoo_trees.formula.program import Program
from pymoo_trees.formula.sample import Sample
from pymoo_trees.statistics.likelihood import for_numbers
from pymoo_trees.statistics.noise import Noise, Observations
from pymoo_trees.trees.parser import parse_open_formula

RANDOM = np.random.default_rng(0)
POINTS = RANDOM.uniform(0.5, 2, (30, 3))
TABLE = pd.DataFrame({"x": np.linspace(1, 4, 60), "z": RANDOM.uniform(0, 1, 60), "run": list("abc") * 20})
INPUTS = Inputs.fit(TABLE)


def written(text, *values):
    formula = Formula.written(parse_open_formula(text, INPUTS.names), INPUTS)
    return formula.at(values) if values else formula


def fitted(text, y, loss, **options):
    observations = Observations(y, Noise(for_numbers(loss, y, **options)))
    return Sample(INPUTS, INPUTS.compact(TABLE), observations).fit(written(text)).formula.parameters.values


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.integers(0, 10**6))
def test_naming_the_constants_changes_no_value(seed):
    model = random_model(seed)
    expected, is_tame = tree_values(model, POINTS)
    assume(is_tame.any())
    formula, points = Formula.of_numbers(model.expression, model.inputs), POINTS[is_tame]
    again = pt.Model.of_formula(formula, ["y"])
    for values in (
        Program(formula, points).values(formula.parameters.values),
        again.predict(points),
        tree_values(again, points)[0][:, 0],
        pt.Model.of_formula(formula.simplified(), ["y"]).predict(points),
    ):
        np.testing.assert_allclose(values, expected[is_tame, 0], rtol=1e-6, atol=1e-7)


@pytest.mark.parametrize(
    "text",
    ["a*x/(b + x)", "a[run]*exp(-k[run]*x) + c", "max(x, a)^b*sin(c*z) + tanh(a*z)", "log(a + x)*abs(z - b) + a^z"],
)
def test_derivatives_equal_finite_differences(text):
    formula = written(text)
    values, program = RANDOM.uniform(0.3, 1.6, len(formula.parameters.values)), Program(formula, INPUTS.compact(TABLE))
    steps = 1e-6 * np.eye(len(values))
    differences = [(program.values(values + step) - program.values(values - step)) / 2e-6 for step in steps]
    np.testing.assert_allclose(program.jacobian(values), np.transpose(differences), rtol=1e-5, atol=1e-7)


def test_constants_are_numbered_as_they_are_printed():
    model = model_of("2.5*x^1.7/(y + 0.3) - 4*exp(0.6*z) + sqrt(1 + x*y) + 7")
    constants = Formula.of_numbers(model.expression, model.inputs).parameters
    assert constants.labels == ["c1", "c2", "c3", "c4", "c5", "c6"]
    assert sorted(constants.values) == [-4, 0.3, 0.6, 1.7, 2.5, 7]
    places = [model.to_text().index(f"{abs(value):g}" if value != 7 else "+ 7") for value in constants.values]
    assert places == sorted(places)


def test_a_written_formula_stays_as_written_in_text_exports_and_files(tmp_path):
    model = pt.Model.of_formula(written("V[run]*x/(K + x) + a*z + b*z^2", 1.5, 2.5, -3.5, 0.25, 4, 5), ["rate"])
    assert str(model) == "(1.5*`run=a` + 2.5*`run=b` - 3.5*`run=c`)*x/(0.25 + x) + 4*z + 5*z**2"
    check_exports(model, TABLE, tmp_path)
    model.save(tmp_path / "model.json")
    assert pt.load(tmp_path / "model.json").to_text() == model.to_text()


def test_e_is_a_constant_unless_it_is_raised():
    assert written("d*x + e + e^z + pi").parameters.labels == ["d", "e"]


def test_each_likelihood_gives_statsmodels_constants():
    design, mean = sm.add_constant(TABLE[["x"]].to_numpy()), 1 + 2 * TABLE.x.to_numpy()
    counts, scattered = RANDOM.poisson(mean).astype(float), mean * RANDOM.gamma(20, 1 / 20, 60)
    poisson = sm.GLM(counts, design, sm.families.Poisson()).fit(tol=1e-13)
    np.testing.assert_allclose(fitted("exp(a + b*x)", counts, "poisson"), poisson.params, rtol=1e-6)
    with pytest.warns(Warning, match="link"):
        gamma = sm.GLM(scattered, design, sm.families.Gamma(sm.families.links.Identity())).fit(tol=1e-13)
    np.testing.assert_allclose(fitted("a + b*x", scattered, "relative"), gamma.params, rtol=1e-6)
    upper = sm.QuantReg(scattered, design).fit(0.81, p_tol=1e-10)
    np.testing.assert_allclose(fitted("a + b*x", scattered, "quantile", level=0.81), upper.params, rtol=1e-3)


@pytest.mark.parametrize("loss", ["squared", "relative", "poisson"])
def test_a_long_table_fitted_in_parts_gives_the_same_constants(loss, monkeypatch):
    y = RANDOM.poisson(40 * TABLE.x / (1 + TABLE.x)) + 1.0
    sample = Sample(
        INPUTS, INPUTS.compact(TABLE), Observations(y, Noise(for_numbers(loss, y), RANDOM.uniform(1, 3, 60)))
    )
    whole = sample.fit(written("a[run]*x/(b + x)", 40, 40, 40, 1))
    monkeypatch.setattr(sample_module, "MANY_ROWS", 16)
    monkeypatch.setattr("pymoo_trees.formula.program.MANY_ROWS", 16)
    monkeypatch.setattr("pymoo_trees.formula.program.LongProgram.jacobian", None)
    parts = sample.fit(whole.formula.at(whole.formula.parameters.values * 1.03))
    assert parts.loss == pytest.approx(whole.loss, rel=1e-5)


@pytest.mark.parametrize("values", [(0.37, 1.9, 2.3), (1, 1, 1), (0.5, -0.5, 2), (2, 2, 0)])
@pytest.mark.parametrize(
    ("text", "count"),
    [
        ("a*x + b*z + c", 3),
        ("a*x/(b + x^c)", 3),
        ("a*(b*x + c*x)", 1),
        ("a*x - a*z + b*exp(c*x)", 3),
        ("a*exp(b*x + c)", 2),
    ],
)
def test_values_never_decide_which_constants_are_free(text, count, values):
    formula, matrix = written(text, *values), INPUTS.compact(TABLE)
    simple = formula.simplified()
    assert len(simple.parameters.values) == count
    before, after = (Program(each, matrix).values(each.parameters.values) for each in (formula, simple))
    np.testing.assert_allclose(after, before, rtol=1e-12, atol=1e-12)


def test_fixing_and_rounding_are_asked_for():
    formula = written("a*x^b + c*z", 3, 2, 1)
    assert len(formula.fixing({2: 0}).parameters.values) == 2
    assert formula.rounded().parameters.values.tolist() == [3]


def test_a_column_far_from_zero_keeps_an_origin():
    years = pd.DataFrame({"t": np.arange(2010.0, 2025)})
    inputs = Inputs.fit(years)
    formula = Formula.written(parse_open_formula("exp(k*t + c) + sin(w*t + p)", ["t"]), inputs).at([0.4, -803, 2, 1])
    for simple in formula.simplified(), formula.simplified().simplified():
        model = pt.Model.of_formula(simple, ["y"])
        assert "*exp(0.4*(t - 2010))" in model.to_text(4) and len(simple.parameters.values) == 4
        np.testing.assert_allclose(model.predict(years), np.exp(0.4 * years.t - 803) + np.sin(2 * years.t + 1))
