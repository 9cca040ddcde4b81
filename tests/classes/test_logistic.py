"""The logistic fit, against scikit-learn, real refits and quadrature."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import expit, logsumexp, softmax
from scipy.stats import norm
from sklearn.linear_model import LogisticRegression

from pymoo_trees.statistics import logistic
from pymoo_trees.statistics.logistic import Labels, LogisticFit
from pymoo_trees.statistics.scaling import standard_scale


def rows(n_classes, n_rows=150, n_features=3):
    rng = np.random.default_rng(n_classes)
    features = rng.normal(size=(n_features, n_rows))
    scores = features.T @ rng.normal(size=(n_features, n_classes)) + rng.gumbel(size=(n_rows, n_classes))
    weights, used = rng.uniform(0.5, 1.5, n_rows), np.ones((n_features, n_classes), bool)
    used[:, 0] = n_classes > 2
    return features, Labels(scores.argmax(axis=1), weights / weights.mean(), n_classes), used


def exact(features, labels, used):
    return LogisticFit(features, labels, used, ridge=2.0, tolerance=1e-10, is_fixed=True)


@pytest.mark.parametrize(("n_classes", "coupled_work"), [(2, 1e8), (4, 1e8), (4, 1e4)])
def test_the_fit_is_scikit_learns(n_classes, coupled_work, monkeypatch):
    monkeypatch.setattr(logistic, "_COUPLED_WORK", coupled_work)
    features, labels, used = rows(n_classes)
    theirs = LogisticRegression(C=0.5, tol=1e-8).fit(features.T, labels.codes, labels.weights)
    assert pytest.approx(theirs.predict_proba(features.T), abs=3e-3) == exact(features, labels, used).chances.T


@pytest.mark.parametrize("n_classes", [2, 3])
def test_left_out_chances_are_those_of_real_refits(n_classes):
    features, labels, used = rows(n_classes, 80)
    used[0, -1] = False
    fit, refitted = exact(features, labels, used), []
    for row in range(80):
        others = Labels(labels.codes, labels.weights * (np.arange(80) != row), n_classes)
        refitted.append(softmax(np.r_[features[:, row], 1] @ exact(features, others, used).coefficients))
    assert abs(fit.left_out_chances - refitted).max() < 0.1 * abs(fit.chances.T - refitted).max()


def test_the_evidence_is_the_integral_over_the_prior():
    features, labels, used = rows(2, n_features=1)
    grid = np.linspace(-4, 4, 161)
    chances = expit((2 * labels.codes - 1) * (grid[:, None, None] * features[0] + grid[None, :, None]))
    joint = np.log(chances) @ labels.weights + norm.logpdf(grid, scale=0.5**0.5)[:, None] + norm.logpdf(grid, scale=10)
    assert exact(features, labels, used).nats == pytest.approx(-logsumexp(joint) - 2 * np.log(0.05), abs=0.05)


def test_the_ridge_is_where_the_evidence_peaks():
    features, labels, used = rows(3, n_features=8)
    fit = LogisticFit(features, labels, used, tolerance=1e-4)
    for factor in 0.4, 2.5:
        assert fit.nats < LogisticFit(features, labels, used, ridge=factor * fit.ridges, is_fixed=True).nats


@settings(derandomize=True, max_examples=40, deadline=None)
@given(st.integers(0, 1000), st.integers(10, 300), st.floats(1e4, 1e100), st.sampled_from([-1, 1]))
def test_a_wild_cell_leaves_the_scale_to_the_others(seed, n_rows, wild, sign):
    values = np.random.default_rng(seed).uniform(size=n_rows)
    assert standard_scale(values) == (values.mean(), values.std())
    assert standard_scale(np.r_[values, sign * wild]) == pytest.approx((values.mean(), values.std()))


def test_a_rare_indicator_is_not_wild():
    values = np.r_[np.zeros(999), 1.0]
    assert standard_scale(values) == (values.mean(), values.std())
