"""The selector, against exhaustive search, NumPy's least squares and the normal density."""

from itertools import combinations

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import multivariate_normal

from pymoo_trees.statistics.stepwise import Family, LeastSquares, Prices, stepwise


def offered(columns, target, **options):
    model = LeastSquares(target, 5, **options)
    model.offer(columns, np.full(len(columns), 2.0))
    return model


@settings(derandomize=True, max_examples=15, deadline=None)
@given(st.integers(0, 1000))
def test_the_search_finds_what_trying_every_subset_does(seed):
    rng = np.random.default_rng(seed)
    columns = rng.normal(size=(8, 40)) + 2 * rng.normal(size=40)
    model = offered(columns, rng.normal(size=3) @ columns[:3] + 0.3 * rng.normal(size=40))
    shortest = min(model.fit(terms).length for size in range(6) for terms in combinations(range(8), size))
    assert stepwise(model, n_turns=4)[0].length == pytest.approx(shortest)


def test_a_timestamp_is_an_ordinary_column():
    rng = np.random.default_rng(0)
    hours, other, idle = rng.uniform(0, 24, (3, 50))
    weights = rng.uniform(1, 3, 50)
    target = 2 * hours - other + rng.normal(size=50)
    columns = np.array([idle, 1.7e9 + 3600 * hours, np.full(50, 0.1), 1e-30 * other])
    model = offered(columns, target, weights=weights, has_intercept=True)
    best = stepwise(model)[0]
    design = np.column_stack([hours, other, np.ones(50)])
    expected = np.linalg.lstsq(design * weights[:, None] ** 0.5, target * weights**0.5)[0]
    intercept, slopes = model.coefficients(best)
    assert best.terms == (1, 3)
    assert slopes * [3600, 1e-30] == pytest.approx(expected[:2])
    assert intercept + slopes @ columns[[1, 3]] == pytest.approx(design @ expected)


def test_shrunken_terms_cost_their_marginal_likelihood():
    rng = np.random.default_rng(0)
    columns = rng.normal(size=(6, 30)) + rng.normal(size=30)
    target = 0.4 * rng.normal(size=6) @ columns + rng.normal(size=30)
    model = LeastSquares(target, 5)
    model.offer(columns, [0.0], widths=6)
    model.shrink([0], model.fit(()))

    def nats(covariance):
        noise = target @ np.linalg.solve(covariance, target) / 30
        return -multivariate_normal(cov=noise * covariance).logpdf(target)

    shrinkage = model.shrinkages[0]
    less, own, more = (nats(np.eye(30) + columns.T @ columns / (factor * shrinkage)) for factor in (0.4, 1, 2.5))
    assert own < min(less, more)
    assert model.fit((0,)).length - model.fit(()).length == pytest.approx(own - nats(np.eye(30)))
    assert model.removals(model.fit((0,))) == [(pytest.approx(model.fit(()).length), ())]


def test_a_margin_is_the_difference_that_one_term_makes():
    prices = Prices(choice=2.0)
    prices.extend(np.arange(5.0), [Family("line", 9)] * 3 + [None, Family("curve", 4)])
    differences = [prices.total(list({0, 3} | {at})) - prices.total(list({0, 3} - {at})) for at in range(5)]
    assert prices.margins([0, 3]) == pytest.approx(differences)
