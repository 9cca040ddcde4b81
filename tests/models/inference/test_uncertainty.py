"""Errors and intervals against statsmodels and against simulations, and on odd models."""

import json
import pickle
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from hypothesis import given, settings
from hypothesis import strategies as st
from model_helpers import model_of, random_model
from scipy import stats

import pymoo_trees as pt
from pymoo_trees.formula.formula import Formula
from pymoo_trees.formula.inputs import Inputs
from pymoo_trees.formula.parameters import Parameters
from pymoo_trees.formula.sample import Sample
from pymoo_trees.results.inference.assessment import assess
from pymoo_trees.results.inference.measurements import checked_measurements
from pymoo_trees.results.loading import from_document
from pymoo_trees.trees.parser import parse_open_formula

SAMPLES = Path(__file__).parents[1] / "samples"
RANDOM = np.random.default_rng(0)
X, NEW = (pd.DataFrame(RANDOM.uniform(0.5, 3, (count, 3)), columns=list("xyz")) for count in (40, 6))
MEAN, WEIGHTS = 2 + 3 * X.x + X.z, RANDOM.uniform(0.5, 6, 40)
Y, PLANE = MEAN + RANDOM.normal(size=40), "a + b*x + c*z"
DESIGN, NEW_DESIGN = (sm.add_constant(table[["x", "z"]].to_numpy()) for table in (X, NEW))

pytestmark = pytest.mark.filterwarnings("error", "ignore:.*link function")


def sample_of(inputs, table, y, **options):
    return Sample(inputs, inputs.compact(table), checked_measurements(y, len(y), **options).observations)


def form_of(text, table, shrinkage=0.0):
    inputs = Inputs.fit(table)
    formula = Formula.written(parse_open_formula(text, inputs.names), inputs)
    pairs = ((replace(each, shrinkage=shrinkage * bool(each.levels)), 1.0) for each in formula.parameters.constants)
    return replace(formula, parameters=Parameters.of(pairs))


def assessed(formula, sample, **options):
    model = pt.Model.of_formula(sample.fit(formula).formula, ["y"])
    assess(model, sample, **options)
    return model


def check_constants(model, result):
    np.testing.assert_allclose(model.constants, np.c_[result.params, result.bse, result.conf_int()], rtol=1e-5)
    np.testing.assert_allclose(model.covariance, result.cov_params(), rtol=1e-5)


@pytest.mark.parametrize("weights", [np.ones(40), WEIGHTS], ids=["plain", "weighted"])
def test_linear_fits_equal_statsmodels(weights):
    model, result = pt.fit_formula(PLANE, X, Y, sample_weight=weights), sm.WLS(Y, DESIGN, weights).fit()
    check_constants(model, result)
    for own in None, WEIGHTS[:6]:
        expected = result.get_prediction(NEW_DESIGN, weights=weights.mean() if own is None else own)
        for kind in "confidence", "prediction":
            found = model.predict_interval(NEW, 0.9, kind, sample_weight=own)
            np.testing.assert_allclose(found, expected.conf_int(kind == "prediction", 0.1))


def test_known_sigma_equals_statsmodels_with_a_fixed_scale():
    model = pt.fit_formula(PLANE, X, Y, sigma=WEIGHTS)
    result = sm.WLS(Y, DESIGN, WEIGHTS**-2).fit(cov_type="fixed scale", use_t=False)
    check_constants(model, result)
    of_mean = np.einsum("ij,jk,ik->i", NEW_DESIGN, result.cov_params(), NEW_DESIGN)
    for sigma, variance in (None, np.mean(WEIGHTS**2)), (3, 9):
        margins = model.predict_interval(NEW, sigma=sigma).high - model.predict(NEW)
        np.testing.assert_allclose(margins, stats.norm.ppf(0.975) * np.sqrt(of_mean + variance))


def test_counts_equal_statsmodels():
    counts = np.random.default_rng(1).poisson(MEAN)
    model = pt.fit_formula(f"exp({PLANE})", X, counts, loss="poisson", sample_weight=WEIGHTS, noise="independent")
    result = sm.GLM(counts, DESIGN, sm.families.Poisson(), var_weights=WEIGHTS).fit(tol=1e-13)
    check_constants(model, result)
    expected = result.get_prediction(NEW_DESIGN).conf_int()
    np.testing.assert_allclose(model.predict_interval(NEW, kind="confidence"), expected, rtol=1e-6)
    assert f"{result.pearson_chi2:.5g} on 37" in model.summary()
    limits, plain = model.predict_interval(NEW), stats.poisson.interval(0.95, model.predict(NEW))
    assert (limits % 1 == 0).all(axis=None) and abs(limits.to_numpy().T - plain).max() <= 1


def test_a_mean_count_of_zero_is_not_taken_as_exact():
    model = pt.fit_formula("a + b*x", {"x": range(8)}, [0, 0, 0, 1, 2, 4, 9, 15], loss="poisson")
    assert model.constants.value["a"] < 1e-6 and model.constants.stderr["a"] > 0.1


def test_relative_noise_equals_statsmodels_and_has_bands_in_proportion():
    y = MEAN * np.random.default_rng(1).gamma(50, 1 / 50, 40)
    result = sm.GLM(y, DESIGN, sm.families.Gamma(sm.families.links.Identity())).fit(tol=1e-13, use_t=True)
    check_constants(pt.fit_formula(PLANE, X, y, loss="relative"), result)
    limits = pt.fit_formula("a*x", X, y, loss="relative").predict_interval({"x": [1, 1000, -1]}).to_numpy()
    np.testing.assert_allclose(limits[1:], [1000 * limits[0], -limits[0, ::-1]])


def coverage(text, truth, draw, repeats, count, **options):
    """The share of runs in which the limits hold each constant, the mean, and a new row."""
    random, table = np.random.default_rng(0), {"x": np.linspace(0.2, 4, count)}
    formula, hits = form_of(text, table).at(truth), []
    mean = sample_of(formula.inputs, table, np.ones(count)).predictions(formula)
    for _ in range(repeats):
        model = assessed(formula, sample_of(formula.inputs, table, draw(random, mean), **options))
        limits = model.constants, *(model.predict_interval(np.c_[table["x"]], kind=kind) for kind in KINDS)
        wanted = truth, mean, draw(random, mean)
        inside = [(ends.low.values <= at) & (at <= ends.high.values) for ends, at in zip(limits, wanted, strict=True)]
        hits.append([*inside[0], inside[1].mean(), inside[2].mean()])
    return np.mean(hits, axis=0)


KINDS = "confidence", "prediction"


def test_the_intervals_of_a_nonlinear_formula_cover_95_percent():
    shares = coverage("V*x/(K + x)", [10, 0.7], lambda random, mean: random.normal(mean, 0.4), 600, 12)
    assert ((shares >= 0.93) & (shares <= 0.97)).all(), shares


@pytest.mark.parametrize("loss", ["huber", "absolute"])
def test_robust_intervals_cover_under_uneven_noise_with_heavy_tails(loss):
    def draw(random, mean):
        return mean + 0.1 * mean * random.standard_t(3, len(mean))

    shares = coverage("a + b*x", [1, 2], draw, 60, 80, loss=loss)
    assert (shares >= 0.87).all() and 0.93 < shares[-1] < 0.98, shares


def test_a_quantiles_error_is_that_of_theory():
    y = np.random.default_rng(0).normal(size=4000)
    model = pt.fit_formula("a", np.c_[y], y, loss="quantile", quantile=0.8)
    assert model.constants.stderr["a"] == pytest.approx(0.4 / stats.norm.pdf(stats.norm.ppf(0.8)) / 4000**0.5, rel=0.1)
    assert model.predict_interval([[0]]).iloc[0].tolist() == pytest.approx([-1.96, 1.96], abs=0.1)


def test_the_expected_error_is_that_of_new_rows():
    random, expected, true = np.random.default_rng(0), [], []
    formula = form_of("a + b*x + c*y + d*z", X)
    for _ in range(400):
        sample = sample_of(formula.inputs, random.normal(size=(12, 3)), random.normal(size=12))
        model = assessed(formula, sample, with_profiles=False)
        expected.append(model.expected_error)
        true.append(1 + np.sum(model.formula.parameters.values**2))
    assert np.mean(expected) == pytest.approx(np.mean(true), rel=0.07)


def test_a_search_widens_the_intervals_but_not_the_constants_errors():
    formula = form_of(PLANE, X)
    models = [assessed(formula, sample_of(formula.inputs, X, Y), search_dof=dof) for dof in (0, 5, 36.9, 37, 500)]
    errors = [model.expected_error for model in models]
    assert errors == sorted(errors) and np.isfinite(errors).all() and errors[1] > 1.2 * errors[0]
    assert all(model.constants.equals(models[0].constants) for model in models)
    assert (models[1].predict_interval(NEW).high > models[0].predict_interval(NEW).high).all()


def test_a_part_of_a_table_stands_for_all_of_it():
    formula = form_of(PLANE, X)
    part = assessed(formula, sample_of(formula.inputs, X, Y), n_rows=400)
    whole = pt.fit_formula(PLANE, pd.concat([X] * 10), np.tile(Y, 10), noise="independent")
    np.testing.assert_allclose(part.constants, whole.constants, rtol=1e-6)
    assert part.expected_error == pytest.approx(whole.expected_error)


@pytest.mark.parametrize("n_levels", [8, 320])
def test_shrunken_levels_count_by_their_effective_degrees_of_freedom(n_levels):
    random, count = np.random.default_rng(0), 2 * n_levels
    table = pd.DataFrame({"x": random.normal(size=count), "g": [f"g{at // 2:03}" for at in range(count)]})
    formula, y = form_of("a + b*x + u[g]", table, shrinkage=3.0), random.normal(size=count)
    model = assessed(formula, sample_of(formula.inputs, table, y))
    design = np.c_[np.ones(count), table.x, np.eye(n_levels).repeat(2, axis=0)]
    inverse = np.linalg.inv(design.T @ design + np.diag([0, 0, *[3] * n_levels]))
    dof = count - np.trace(inverse @ design.T @ design)
    noise = np.sum((y - model.predict(table)) ** 2) / dof
    np.testing.assert_allclose(model.constants.stderr, np.sqrt(noise * inverse.diagonal()), rtol=1e-5)
    with pytest.warns(UserWarning, match="not seen"):
        seen, unseen = np.diff(model.predict_interval({"x": [0, 0], "g": ["g000", "new"]}))[:, 0]
    assert seen < unseen < 1.3 * seen
    assert model.covariance.isna().to_numpy().any() == (n_levels > 300)


def test_what_the_rows_leave_open_has_no_limits():
    with pytest.warns(RuntimeWarning, match="Undetermined: b, c"):
        model = pt.fit_formula(PLANE, X.assign(z=X.x), Y)
    assert np.isinf(model.predict_interval({"x": [1, 1], "z": [1, 2]}).high).tolist() == [False, True]
    assert np.isfinite(model.constants.stderr["a"])
    through = pt.fit_formula(PLANE, X[:3], Y[:3])
    assert through.constants.stderr.isna().all() and "use up all the rows" in through.summary()
    assert np.isinf(through.predict_interval(NEW)).all(axis=None) and Y[:3].var() < through.expected_error < np.inf


def test_each_of_several_targets_has_its_own_noise():
    targets = pd.DataFrame({"u": Y, "v": 100 * X.z + 30 * np.sin(np.arange(40) ** 2)})
    trees = model_of("x", "z", outputs=[0, 1], coefficients=[[2, 3], [4, 5]], intercepts=[6, 7], targets=["u", "v"])
    model = trees.refit(X, targets[["v", "u"]])
    for name in targets:
        alone = pt.fit_formula(PLANE, X, targets[name]).predict_interval(NEW)
        np.testing.assert_allclose(model.predict_interval(NEW).xs(name, axis=1, level=1), alone, rtol=1e-6)


@settings(max_examples=25, derandomize=True, deadline=None)
@given(
    st.integers(0, 10**6), st.sampled_from([1, 2, 5, 40]), st.sampled_from(["squared", "huber", "relative", "poisson"])
)
def test_any_model_is_assessed_and_stored(tmp_path_factory, seed, count, loss):
    model, path = random_model(seed), tmp_path_factory.mktemp("assessed") / "model.json"
    assess(model, sample_of(model.inputs, X[:count], Y[:count], loss=loss), search_dof=2)
    assert model.expected_error >= 0 and not (model.constants.stderr < 0).any()
    model.save(path)
    for again in pt.load(path), pickle.loads(pickle.dumps(model)):
        assert again.summary() == model.summary()
        pd.testing.assert_frame_equal(again.predict_interval(NEW), model.predict_interval(NEW))


def test_a_model_without_uncertainty_says_so():
    old, classifier = pt.load(SAMPLES / "model-v1.json"), pt.load(SAMPLES / "front-v1.json")[1]
    assert len(old.constants) and old.constants.stderr.isna().all() and "refit(X, y)" in old.summary()
    for model, message in (old, "refit"), (classifier, "A classifier has no"):
        with pytest.raises(pt.InputError, match=message):
            model.predict_interval({"age": [2], "colour": ["red"]})
    table = pd.DataFrame({"age": [1, 2, None, 4, 6, 7, 8, 9, 3, 5], "colour": ["red", "amber"] * 5})
    model = old.refit(table, 2 * old.predict(table.replace({"amber": "blue"})))
    np.testing.assert_allclose(model.predict(table), 2 * old.predict(table.replace({"amber": "blue"})))


def test_the_version_2_sample_holds_the_line_of_a_textbook():
    """y = 3.1, 4.8, 7.3, 8.9, 11.4 at x = 1, ..., 5: as a form, and as trees."""
    result = sm.OLS([3.1, 4.8, 7.3, 8.9, 11.4], sm.add_constant(np.arange(1.0, 6))).fit()
    for name in "form-v2.json", "trees-v2.json":
        model = pt.load(SAMPLES / name)
        np.testing.assert_allclose(model.constants.sort_values("value").stderr, result.bse)
        expected = result.get_prediction([[1, 9]]).conf_int(obs=True)
        np.testing.assert_allclose(model.predict_interval({"x": [9]}), expected)


@pytest.mark.parametrize(
    "change",
    [{"stderr": [1]}, {"stderr": [1, -1]}, {"root": [[1], [1]]}, {"loss": "other"}, {"tails": [0]}, {"dof": 3}],
)
def test_a_damaged_uncertainty_is_refused(change):
    document = json.loads((SAMPLES / "form-v2.json").read_text())
    document["models"][0]["uncertainty"] |= change
    with pytest.raises(pt.InputError):
        from_document(document)


@pytest.mark.parametrize("options", [{"level": 95}, {"kind": "mean"}, {"sigma": 0}, {"sigma": 1, "sample_weight": 1}])
def test_bad_intervals_are_refused(options):
    with pytest.raises(pt.InputError, match=next(iter(options))):
        pt.load(SAMPLES / "form-v2.json").predict_interval([[1]], **options)
