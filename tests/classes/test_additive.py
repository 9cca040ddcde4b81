"""Additive models and the shrunken sum, against known truths, scikit-learn's ridge and the normal density."""

import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import minimize_scalar
from scipy.stats import multivariate_normal
from sklearn.linear_model import RidgeCV

import pymoo_trees as pt
from pymoo_trees.formula.description import describe
from pymoo_trees.formula.inputs import Inputs
from pymoo_trees.formula.sample import Sample
from pymoo_trees.formula.shrinkage import reshrunk
from pymoo_trees.proposers.additive import additive_forms
from pymoo_trees.statistics.likelihood import Relative, Squared
from pymoo_trees.statistics.noise import Noise, Observations

FUNCTIONS = set(pt.ModularTrees().functions)


def sample_of(X, y):
    inputs = Inputs.fit(X)
    return Sample(inputs, inputs.compact(X), Observations(np.asarray(y, float), Noise(Squared())))


def shortest(X, y, functions=FUNCTIONS):
    """The formula, its functions, and its predictions."""
    sample = sample_of(X, y)
    formula = min(additive_forms(sample, functions, 20), key=lambda formula: describe(formula, sample).length)
    formula = sample.fit(formula).formula
    return formula, [formula.expression.nodes[at][0] for at in formula.expression.order], sample.predictions(formula)


def moving_together(n_rows, n_columns):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n_rows, 1)) + rng.normal(size=(n_rows, n_columns))
    return X, X.sum(axis=1) / n_columns + 0.5 * rng.normal(size=n_rows)


def test_a_hinge_in_years_and_a_step_are_found_at_their_thresholds():
    rng = np.random.default_rng(0)
    year, dose, idle = rng.uniform(1990, 2030, 300), rng.uniform(0, 10, 300), rng.normal(size=300)
    truth = 0.3 * np.maximum(year - 2012, 0) - 2.0 * (dose > 3.3)
    X = np.column_stack([year, dose, idle])
    formula, kinds, predictions = shortest(X, truth + 0.2 * rng.normal(size=300), FUNCTIONS | {"gt"})
    assert formula.expression.inputs == [0, 1]
    assert "gt" in kinds
    assert "max" in kinds or "min" in kinds
    assert np.std(predictions - truth) < 0.06


def test_seasons_are_waves_beside_other_terms_and_a_random_walk_has_none():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"day": pd.date_range("2020-01-01", periods=1000), "rain": rng.gamma(1, size=1000)})
    days = np.arange(1000)
    truth = days / 300 + np.sin(2 * np.pi * days / 365.25) + 0.4 * np.cos(4 * np.pi * days / 365.25) - 0.5 * X["rain"]
    _, kinds, predictions = shortest(X, truth + 0.3 * rng.normal(size=1000))
    assert kinds.count("sin") == 2
    assert np.std(predictions - truth) < 0.05
    assert "sin" not in shortest(X, rng.normal(size=1000).cumsum())[1]


def test_a_long_tailed_column_is_not_raised_to_an_exponential():
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.lognormal(0, 0.8, 500), rng.normal(size=500)])
    y = np.exp(0.5 * X[:, 1] + 0.15 * X[:, 0] + 0.3 * rng.normal(size=500))
    far = sample_of(np.vstack([X, [3 * X[:, 0].max(), 0]]), np.append(y, 1))
    for formula in additive_forms(sample_of(X, y), FUNCTIONS, 20):
        assert far.predictions(formula)[-1] < 20 * y.max()


def test_a_small_table_whose_columns_move_together_gets_ridge_regression():
    X, y = moving_together(1040, 24)
    model = pt.ModularTreeRegressor(n_gen=5, random_state=0).fit(X[:40], y[:40]).model_
    ridge = RidgeCV(np.logspace(-2, 3, 11)).fit(X[:40], y[:40])
    assert np.mean((model.predict(X[40:]) - y[40:]) ** 2) < 1.05 * np.mean((ridge.predict(X[40:]) - y[40:]) ** 2)
    assert model.expected_error == pytest.approx(np.mean((model.predict(X[40:]) - y[40:]) ** 2), rel=0.5)
    assert (pickle.loads(pickle.dumps(model)).constants == model.constants).all(axis=None)
    few = pt.ModularTreeRegressor(space={"n_trees": 3}, n_gen=5, random_state=0).fit(X[:40], y[:40])
    assert max(len(each.outputs) for each in few.front_) <= 3


def test_a_shrunken_sum_costs_its_marginal_likelihood():
    X, y = moving_together(40, 12)
    X, y = (X - X.mean(axis=0)) / X.std(axis=0), y - y.mean()
    sample = sample_of(X, y)
    (formula,) = [each for each in additive_forms(sample, FUNCTIONS, 20) if each.parameters.are_ridge]

    def nats(log_variance):
        covariance = np.eye(40) + np.exp(log_variance) * X @ X.T
        return -multivariate_normal(cov=covariance * (y @ np.linalg.solve(covariance, y)) / 40).logpdf(y)

    found = describe(formula, sample)
    assert found.length - found.structure == pytest.approx(minimize_scalar(nats, bounds=(-9, 3)).fun, abs=0.5)


def test_shrinkage_follows_the_noise_into_another_unit():
    X, y = moving_together(40, 12)
    sample = sample_of(X, 1e4 * (y + 50))
    formula = next(each for each in additive_forms(sample, FUNCTIONS, 20) if each.parameters.are_ridge)
    relative = sample.under(Relative())
    refitted = relative.fit(reshrunk(formula, relative)).formula
    assert np.std(sample.predictions(refitted) - sample.predictions(formula)) < 0.05 * 1e4


@settings(derandomize=True, max_examples=12, deadline=None)
@given(st.integers(0, 10_000), st.sampled_from([3, 8, 60]), st.sampled_from([1e-200, 1e-30, 1, 1e30, 1e200]))
def test_no_table_makes_the_proposer_raise(seed, n_rows, unit):
    rng = np.random.default_rng(seed)
    a, b = rng.integers(0, 4, n_rows), rng.lognormal(0, 3, n_rows)
    X = pd.DataFrame({"a": a, "b": unit * b, "sum": a + b, "stamp": 1.7e9 + a * b, "one": 1.0})
    X["site"], X["id"] = rng.choice(["p", "q", None], n_rows), rng.permutation(n_rows).astype(str)
    sample = sample_of(X, [a + b, np.exp(a), 1 / (a - 1.5), 0 * a][seed % 4])
    for formula in additive_forms(sample, FUNCTIONS, 20):
        assert np.isfinite(sample.predictions(formula)).all()
