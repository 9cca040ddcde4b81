"""Fitting a known formula: what users type, starts without a guess, and refitting."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from model_helpers import check_exports, model_of
from scipy.optimize import curve_fit, linprog

import pymoo_trees as pt
from pymoo_trees.results.inference import solving

LINE, Y = pd.DataFrame({"x": [1, 2, 3, 4, 5]}), np.array([3.1, 4.8, 7.3, 8.9, 11.4])
SIGMA = np.array([0.1, 0.1, 0.2, 0.2, 0.4])
RUNS = pd.DataFrame({"conc": np.tile(np.geomspace(0.02, 2, 8), 3), "state": np.repeat(["a", "b", "c"], 8)})
RATE = pd.Series(np.repeat([200, 150, 90], 8) * RUNS.conc / (0.1 + RUNS.conc), name="rate") + np.sin(np.arange(24) ** 2)
BY_STATE = "Vm[state]*conc/(K + conc)"

pytestmark = pytest.mark.filterwarnings("error")


def check(model, values, errors):
    np.testing.assert_allclose(model.constants[["value", "stderr"]].T, [values, errors], atol=6e-6)


def test_a_line():
    model = pt.fit_formula("a + b*x", LINE, Y)
    check(model, [0.89, 2.07], [0.27815, 0.08386])
    assert str(model) == "0.89 + 2.07*x" and np.isfinite(model.description_length)
    left_out = [np.polyval(np.polyfit(LINE.x.drop(at), np.delete(Y, at), 1), at + 1) - Y[at] for at in range(5)]
    assert (model.error, model.train_error) == pytest.approx((np.mean(np.square(left_out)), 0.211 / 5))


def test_sigma_is_absolute():
    model, wider = (pt.fit_formula("a + b*x", LINE, Y, sigma=factor * SIGMA) for factor in (1, 10))
    check(model, [0.99067, 1.99978], [0.13337, 0.05964])
    assert "8.4756 on 3 degrees of freedom" in model.summary() and "χ² is high" in model.summary()
    np.testing.assert_allclose(wider.constants.stderr, 10 * model.constants.stderr)
    assert "χ² is low" in wider.summary()
    assert "χ² is" not in pt.fit_formula("a + b*x", LINE, Y, sigma=2 * SIGMA).summary()


def test_an_exact_fit_keeps_the_errors_of_its_sigma():
    check(pt.fit_formula("a + b*x", LINE, 1 + 2 * LINE.x, sigma=0.5), [1, 2], [0.52440, 0.15811])


def test_a_constant_of_zero_stays():
    check(pt.fit_formula("a + b*x", LINE - 3, [4.1, 3.9, 4, 3.9, 4.1]), [4, 0], [0.05164, 0.03651])


def test_undetermined_constants_are_named():
    with pytest.warns(RuntimeWarning, match="Undetermined: a, b"):
        model = pt.fit_formula("a*b*x", LINE, Y)
    assert "Undetermined: a, b." in model.summary() and np.isinf(model.constants.stderr).all()
    np.testing.assert_allclose(model.predict_interval(LINE), pt.fit_formula("a*x", LINE, Y).predict_interval(LINE))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"sigma": [0.1, 0.1, 0, 0.2, 0.4]}, "sigma must be above 0, but row 2 holds 0"),
        ({"sigma": pd.Series([1, -1, 1, 1, 1], list("vwxyz"))}, "row w holds -1"),
        ({"sigma": [1, None, 1, 1, 1]}, "sigma has no value .* row 1"),
        ({"sigma": [1, 2]}, "each of 5 rows"),
        ({"sigma": "error"}, "sigma must hold numbers"),
        ({"sigma": 1, "loss": "poisson"}, "cannot use sigma"),
        ({"sigma": 1, "sample_weight": SIGMA}, "not both"),
        ({"sample_weight": -SIGMA}, "at least 0, but row 0"),
        ({"sample_weight": 0 * SIGMA}, "all zero"),
        ({"loss": "poison"}, "Did you mean 'poisson'"),
        ({"guess": {"c": 1}}, "Unknown constant 'c'"),
        ({"guess": [1, 2]}, "must be a dict"),
        ({"guess": {"a": np.nan}}, "finite number"),
        ({"guess": {"a": -1}, "bounds": {"a": (0, None)}}, "outside its bounds"),
        ({"bounds": {"a": (1, 1)}}, "write it as a number"),
        ({"bounds": {"a": 0}}, "must be a pair"),
    ],
)
def test_bad_settings_are_refused(options, message):
    with pytest.raises(pt.InputError, match=message):
        pt.fit_formula("a + b*x", LINE, Y, **options)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        *((f"Vm*conc/(K + {typo})", "Did you mean conc") for typo in ("cnoc", "Conc", "con", "conk")),
        ("Vm*concc/(K + concc)", "Did you mean conc"),
        ("Vm*S/(K + S)", "none of the columns"),
        ("Vm[stat]*conc", "Did you mean 'state'"),
        ("a*conc + b*state", "holds categories"),
        ("a*conc + b*`state=d`", "no column 'state=d'"),
        ("rate - a*conc", "is the target"),
        ("a*log(-conc)", "not finite in row 0"),
    ],
)
def test_bad_formulas_are_refused(text, message):
    with pytest.raises(pt.InputError, match=message):
        pt.fit_formula(text, RUNS, RATE)


def test_a_target_too_small_to_square_is_refused():
    with pytest.raises(pt.InputError, match="smaller unit"):
        pt.fit_formula("a + b*x", LINE, 1e-200 * Y)


def test_a_name_unlike_any_column_is_not_fitted_in_silence():
    with pytest.warns(RuntimeWarning, match="Undetermined: .*K, S"):
        pt.fit_formula("Vm*conc/(K + S)", RUNS, RATE)


def test_names_that_people_give_constants_are_taken():
    assert list(pt.fit_formula("X*conc/(conc50 + conc)", RUNS, RATE).constants.index) == ["X", "conc50"]
    assert "Conc" in pt.fit_formula("a*conc/(Conc + conc)", RUNS, RATE, guess={"Conc": 1}).constants.index


def test_constants_by_level_equal_curve_fit_and_export(tmp_path):
    def rate(conc, *constants):
        return np.repeat(constants[:3], 8) * conc / (constants[3] + conc)

    values, covariance = curve_fit(rate, RUNS.conc, RATE, [100, 100, 100, 0.1])
    model = pt.fit_formula(BY_STATE, RUNS, RATE)
    assert list(model.constants.index) == ["Vm[a]", "Vm[b]", "Vm[c]", "K"]
    assert model.summary().startswith(f"rate = {BY_STATE}\n")
    np.testing.assert_allclose(model.constants.value, values, rtol=1e-6)
    np.testing.assert_allclose(model.covariance, covariance, rtol=1e-4)
    check_exports(model, RUNS, tmp_path)
    numbered = RUNS.assign(state=np.repeat([1, 2, 3], 8))
    np.testing.assert_allclose(pt.fit_formula(BY_STATE, numbered, RATE).predict(numbered), model.predict(RUNS))


def test_guesses_and_bounds_by_level_last_through_a_file_and_a_refit(tmp_path):
    bounds = {"Vm[a]": (0, 180), "Vm": (100, None)}
    pt.fit_formula(BY_STATE, RUNS, RATE, guess={"Vm[b]": 140}, bounds=bounds).save(tmp_path / "model.json")
    for model in (loaded := pt.load(tmp_path / "model.json")), loaded.refit(RUNS, RATE):
        assert model.constants.value.iloc[[0, 2]].tolist() == pytest.approx([180, 100])
        assert "At a bound: Vm[a], Vm[c]." in model.summary() and model.constants.high["Vm[a]"] == 180


def test_only_the_columns_in_use_need_be_clean():
    messy = RUNS.assign(day=pd.Timestamp("2020-01-01"), other=[np.inf, np.nan, "n/a"] + [1] * 21)
    assert str(pt.fit_formula(BY_STATE, messy, RATE)) == str(pt.fit_formula(BY_STATE, RUNS, RATE))
    for column in RUNS:
        with pytest.raises(pt.InputError, match=f"'{column}' has a gap in row 5"):
            pt.fit_formula(BY_STATE, RUNS.assign(**{column: RUNS[column].mask(RUNS.index == 5)}), RATE)


def test_rows_without_weight_count_for_nothing():
    model = pt.fit_formula("a + b*x0", np.c_[1:7], [*Y, 99], sample_weight=[1, 1, 1, 1, 1, 0])
    check(model, [0.89, 2.07], [0.27815, 0.08386])
    assert model.outside([[5], [6]]).tolist() == [False, True]


@settings(max_examples=8, derandomize=True, deadline=None)
@given(st.integers(-12, 12), st.integers(-12, 12), st.floats(0.2, 0.8))
def test_no_guess_is_needed_in_any_units(x_power, y_power, place):
    x, width, height = np.linspace(5, 6, 50) * 10.0**x_power, 0.07 * 10.0**x_power, 10.0**y_power
    centre = (5 + place) * 10.0**x_power
    y = height * (np.exp(-(((x - centre) / width) ** 2)) + 0.5)
    model = pt.fit_formula("A*exp(-((x - m)/w)^2) + c", {"x": x}, y)
    np.testing.assert_allclose(model.constants.value, [height, centre, width, height / 2], rtol=1e-6)


def test_each_level_finds_its_own_valley():
    X = pd.DataFrame({"t": np.tile(np.linspace(0, 10, 40), 3), "run": np.repeat(list("abc"), 40)})
    y = np.repeat([1, 2, 3], 40) * np.cos(np.repeat([0.7, 2.9, 5.3], 40) * X.t)
    model = pt.fit_formula("A[run]*cos(w[run]*t)", X, y)
    np.testing.assert_allclose(model.constants.value, [1, 2, 3, 0.7, 2.9, 5.3], rtol=1e-6)


def test_a_guess_chooses_among_equal_fits():
    x = np.linspace(0, 5, 40)
    y, text = np.exp(-x) + 2 * np.exp(-4 * x), "a*exp(-p*x) + b*exp(-q*x)"
    for p, q in (1, 4), (4, 1):
        model = pt.fit_formula(text, {"x": x}, y, guess={"p": 1.3 * p, "q": 1.3 * q})
        assert model.constants.value[["p", "q"]].tolist() == pytest.approx([p, q])


def test_a_fit_that_stops_early_says_so(monkeypatch):
    monkeypatch.setattr(solving, "_MAX_STEPS", 1)
    with pytest.warns(RuntimeWarning, match="did not converge"):
        model = pt.fit_formula("Vm*conc/(K + conc)", RUNS, RATE, loss="relative")
    assert "did not converge" in model.summary()


def test_a_loss_of_ones_own_is_minimised_and_gives_no_errors():
    model = pt.fit_formula("a + b*x", LINE, Y, loss=lambda y, predicted: abs(y - predicted).max())
    design = np.c_[np.ones(5), LINE.x]
    minimax = linprog([0, 0, 1], np.c_[np.r_[design, -design], -np.ones(10)], np.r_[Y, -Y])
    assert model.error == pytest.approx(minimax.fun, rel=1e-5) and model.constants.stderr.isna().all()
    with pytest.raises(pt.InputError, match="no theory"):
        model.predict_interval(LINE)
    with pytest.raises(pt.InputError, match="Pass it again"):
        model.refit(LINE, Y)


def test_refit_keeps_the_form_and_the_loss_and_learns_new_levels():
    options = {"loss": "quantile", "quantile": 0.8}
    model, others = pt.fit_formula(BY_STATE, RUNS, RATE, **options), RUNS.replace({"a": "d"})
    for changes, fresh in ({}, options), ({"loss": "squared"}, {}):
        expected = pt.fit_formula(BY_STATE, others, 3 * RATE, **fresh).constants.value
        pd.testing.assert_series_equal(model.refit(others, 3 * RATE, **changes).constants.value, expected, rtol=1e-3)


@pytest.mark.parametrize(
    ("text", "values"), [("0.9*x/(y + 1) + z/2.2", [1.3, 0.25]), ("2.2*sqrt(x)", [1.3])], ids=["ratio", "root"]
)
def test_refit_changes_only_the_constants_of_a_model_of_trees(text, values):
    X = np.random.default_rng(0).uniform(1, 3, (20, 3))
    truth = model_of(text.replace("0.9", "1.3").replace("/2.2", "/4").replace("2.2", "1.3"))
    model = model_of(text).refit(X, truth.predict(X), sample_weight=X[:, 0])
    np.testing.assert_allclose(model.predict(X), truth.predict(X))
    assert model.formula_size == truth.formula_size and model.constants.value.round(6).isin(values).sum() == len(values)


def test_fitting_compiles_nothing():
    script = (
        "import sys, pymoo_trees as pt\n"
        "pt.fit_formula('a*exp(b*x)', {'x': [1, 2, 3]}, [2, 4, 9]).summary()\n"
        "assert not {'numba', 'sympy', 'matplotlib', 'sklearn', 'pymoo'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], check=True)


def test_a_column_without_its_unit_is_not_taken_for_a_constant():
    X = LINE.rename(columns={"x": "T (K)"})
    with pytest.raises(pt.InputError, match=r"Did you mean `T \(K\)`"):
        pt.fit_formula("a*T", X, Y)
    assert list(pt.fit_formula("T*`T (K)`", X, Y).constants.index) == ["T"]


def test_the_summary_keeps_a_divisor_as_typed_and_says_what_sigma_weights():
    lines = pt.fit_formula("0.5*a - b/(8.314*x)", LINE, Y, sigma=SIGMA).summary().splitlines()
    assert lines[0].endswith("= 0.5*a - b/(8.314*x)")
    assert [line.split()[0] for line in lines if "weighted" in line] == ["R²", "RMSE"]


def test_one_column_is_asked_for_as_a_frame():
    with pytest.raises(pt.InputError, match="to_frame"):
        pt.fit_formula("a*x", LINE.x, Y)
