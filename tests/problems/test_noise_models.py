"""The search's losses, sigma and fits without an intercept, against statsmodels and NumPy."""

import warnings

import numpy as np
import pytest
import statsmodels.api as sm

import pymoo_trees as pt
from pymoo_trees.statistics.likelihood import Relative
from pymoo_trees.trees.parser import parse_formula

RANDOM = np.random.default_rng(0)
X = RANDOM.uniform(1, 5, (150, 2))
DESIGN = np.column_stack([np.ones(150), X[:, 0], X[:, 1] ** 2])
NOISY = DESIGN @ [1, 2, 0.5] * RANDOM.gamma(25, 1 / 25, 150)
COUNTS = RANDOM.poisson(np.exp(DESIGN @ [-2, 0.6, 0.05]))
WEIGHTS = RANDOM.uniform(0.5, 2, 150)


def model_of(X, y, *terms, **settings):
    problem = pt.RegressionProblem(X, y, pt.ModularTrees(n_trees=len(terms)), **settings)
    return problem.to_model(pt.Genome([parse_formula(term, problem.inputs.names) for term in terms]))


@pytest.mark.parametrize("has_intercept", [True, False])
@pytest.mark.parametrize("loss", ["relative", "poisson"])
def test_a_fit_equals_the_generalised_linear_model(loss, has_intercept):
    with warnings.catch_warnings(action="ignore"):  # of the gamma family's identity link
        y, family = (COUNTS, sm.families.Poisson())
        if loss == "relative":
            y, family = NOISY, sm.families.Gamma(sm.families.links.Identity())
        expected = sm.GLM(y, DESIGN[:, 1 - has_intercept :], family, var_weights=WEIGHTS).fit(tol=1e-13)
    model = model_of(X, y, "x0", "x1^2", loss=loss, sample_weight=WEIGHTS, fit_intercept=has_intercept)
    np.testing.assert_allclose(model.predict(X), expected.mu, rtol=1e-6)
    np.testing.assert_allclose(model.train_predictions, expected.mu, rtol=1e-6)
    assert model.error == pytest.approx(expected.deviance / WEIGHTS.sum())
    assert model.train_error == pytest.approx(np.average((y - expected.mu) ** 2, weights=WEIGHTS))


def test_without_an_intercept_the_error_is_still_left_one_out():
    expected = sm.OLS(NOISY, DESIGN[:, 1:]).fit()
    model = model_of(X, NOISY, "x0", "x1^2", fit_intercept=False)
    assert model.intercepts[0] == 0
    np.testing.assert_allclose(model.predict(X), expected.fittedvalues, rtol=1e-2)  # a little ridge may be chosen
    assert model.error == pytest.approx(np.mean(expected.get_influence().resid_press ** 2), rel=1e-3)
    with pytest.raises(pt.InputError, match="fit_constants"):
        pt.RegressionProblem(X, NOISY, pt.ModularTrees.paper(), fit_intercept=False)


@pytest.mark.parametrize("loss", [Relative()])
def test_a_ready_likelihood_is_minimised_on_targets_of_both_signs(loss):
    y = NOISY * np.sign(X[:, 0] - 3)
    model = model_of(X * np.sign(X[:, :1] - 3), y, "x0", "x1*max(x1, -x1)", loss=loss)
    predictions = model.train_predictions
    assert model.error == pytest.approx(loss.mean(y, predictions, None))
    assert all(model.error < loss.mean(y, factor * predictions, None) for factor in (0.999, 1.001))


def test_the_relative_loss_finds_a_law_over_sixty_decades():
    wide = 10 ** RANDOM.uniform(-15, 15, (150, 2))
    law = wide[:, 0] * wide[:, 1]
    regressor = pt.ModularTreeRegressor(loss="relative", n_gen=5, random_state=0)
    regressor.fit(wide, law * np.random.default_rng(0).normal(1, 0.01, 150))
    np.testing.assert_allclose(regressor.predict(wide), law, rtol=0.03)


def test_sigma_reaches_the_problem_the_validation_rows_and_the_checkpoint(tmp_path):
    sigma = WEIGHTS**-0.5
    observations = pt.RegressionProblem(X, NOISY, sigma=sigma).scorer.rows.observations
    assert observations.is_known and observations.weights == pytest.approx(WEIGHTS)
    regressor = pt.ModularTreeRegressor(n_gen=1, pop_size=12, select="validation", checkpoint=tmp_path / "file")
    model = regressor.fit(X, NOISY, sigma=sigma).choose("validation", X, NOISY, sigma=sigma).model_
    assert model.validation_error == pytest.approx(np.average((model.predict(X) - NOISY) ** 2, weights=WEIGHTS))
    with pytest.raises(pt.InputError, match="other data"):
        regressor.fit(X, NOISY, sigma=2 * sigma)
    with pytest.raises(pt.InputError, match="sigma must be above 0, but row 0"):
        regressor.fit(X, NOISY, sigma=sigma * np.arange(150))


def test_compare_takes_models_and_measures_their_description_length():
    known = pt.fit_formula("a*x0 + b*x1^2", X, NOISY, sigma=2.0)
    regressor = pt.ModularTreeRegressor(n_gen=1, pop_size=12, random_state=0).fit(X, NOISY, sigma=2.0)
    table = regressor.compare([known, "x0"], X, NOISY, sigma=2.0).query("source == 'given'")
    assert table["error"].tolist() == pytest.approx([np.mean((X[:, 0] - NOISY) ** 2), known.train_error])
    assert table["description_length"].iloc[1] == pytest.approx(known.description_length)


@pytest.mark.parametrize("kind", [pt.RegressionProblem, pt.ClassificationProblem])
def test_a_masked_target_is_refused(kind):
    with pytest.raises(pt.InputError, match="row 3"):
        kind(X, np.ma.masked_array(COUNTS, np.arange(150) == 3), n_jobs=-2)
