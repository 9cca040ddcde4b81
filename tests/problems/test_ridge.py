"""The paper's fitness against scikit-learn's RidgeCV."""

import numpy as np
import pytest
from kernel_helpers import fitted_values, numpy_outputs
from search_helpers import evaluated, genome, genomes, independent_trees, sample
from sklearn.linear_model import RidgeCV
from sklearn.preprocessing import StandardScaler

import pymoo_trees as pt
from pymoo_trees.kernels.runtime.workspace import BLOCK

pytestmark = pytest.mark.filterwarnings("ignore:invalid value")  # StandardScaler, on a weighted constant


def table(n_rows, n_targets=1):
    rng = np.random.default_rng(0)
    X = rng.normal([0, 5, -100], [1, 2, 30], (n_rows, 3))
    y = np.column_stack([np.sin(X[:, 0]) * X[:, 1], 10 * X[:, 2]])[:, :n_targets]
    return X, y + 0.5 * y.std(axis=0) * rng.normal(size=y.shape)


def check_equals_ridge_cv(problem, member, X, y, weights=None):
    """Returns the alpha chosen. Inputs, features and targets are standardised, and the weights average 1."""
    alphas = (10, 100, 1000) if len(X) < 200 else (0.1, 1, 10)
    outputs = numpy_outputs(member, StandardScaler().fit_transform(X))
    features = StandardScaler().fit_transform(outputs, sample_weight=weights)
    scaler = StandardScaler().fit(y, sample_weight=weights)
    ridge = RidgeCV(alphas, store_cv_results=True).fit(features, scaler.transform(y), weights)
    cases = ridge.cv_results_.reshape(*y.shape, -1)[..., alphas.index(ridge.alpha_)].sum(axis=1)
    predictions = scaler.inverse_transform(ridge.predict(features).reshape(y.shape))

    (individual,), model = evaluated(problem, [member]), problem.to_model(member)
    np.testing.assert_allclose(individual.get("cases"), cases, rtol=1e-5, atol=1e-9)
    assert [individual.F[0], model.error] == pytest.approx([-ridge.best_score_ * scaler.var_.mean()] * 2, rel=1e-8)
    np.testing.assert_allclose(model.predict(X).reshape(y.shape), predictions, rtol=1e-6, atol=1e-6)
    assert model.train_error == pytest.approx(np.average((y - predictions) ** 2, axis=0, weights=weights).mean())
    return ridge.alpha_


@pytest.mark.parametrize(
    ("n_rows", "n_targets", "is_weighted"),
    [(12, 1, False), (199, 1, False), (200, 1, False), (70, 1, True), (70, 2, False), (2 * BLOCK + 5, 2, True)],
)
def test_random_genomes(n_rows, n_targets, is_weighted):
    X, y = table(n_rows, n_targets)
    weights = np.random.default_rng(1).uniform(0.1, 3, n_rows) if is_weighted else None
    problem = pt.RegressionProblem(X, y, pt.ModularTrees.paper(), sample_weight=weights)
    for member in genomes(sample(problem, 4)):
        check_equals_ridge_cv(problem, member, X, y, weights / weights.mean() if is_weighted else None)


def test_a_weaker_signal_chooses_each_larger_alpha():
    (X, _), member = table(100), genome("x0", "x1", "x2")
    noise = np.random.default_rng(1).normal(size=100)
    noise -= fitted_values(X, noise)
    chosen = []
    for signal in 1, 0.25, 0:
        y = (signal * X[:, 0] + noise)[:, None]
        chosen.append(check_equals_ridge_cv(pt.RegressionProblem(X, y, independent_trees(3)), member, X, y))
    assert chosen == [10, 100, 1000]


def test_constant_and_repeated_trees():
    X, y = table(50)
    member = genome("x0", "x0", "1", "x1 - x1", "-x0")
    check_equals_ridge_cv(pt.RegressionProblem(X, y, independent_trees(5)), member, X, y)
