"""Classifiers' errors against scikit-learn's, for two classes to fifty."""

import numpy as np
import pytest
from search_helpers import evaluated, genome, genomes, independent_trees, run, sample
from sklearn import metrics
from sklearn.linear_model import Ridge, RidgeCV
from sklearn.model_selection import LeaveOneOut, cross_val_predict
from sklearn.preprocessing import scale

import pymoo_trees as pt


def clusters(n_classes, n_rows):
    """A tight cluster for each class, around a circle."""
    labels = np.arange(n_rows) % n_classes
    angles = 2 * np.pi * labels / n_classes
    centres = np.c_[np.cos(angles), np.sin(angles), 0 * angles]
    return centres + np.random.default_rng(0).normal(0, 0.01, centres.shape), labels


@pytest.mark.parametrize("n_classes", [2, 3, 50])
@pytest.mark.parametrize("loss", ["error_rate", "log_loss", "squared"])
def test_a_neural_trees_losses(n_classes, loss):
    X, labels = clusters(n_classes, 150)
    weights = np.random.default_rng(1).uniform(0.5, 2, len(X))
    problem = pt.ClassificationProblem(X, labels, loss=loss, sample_weight=weights)
    for member in genomes(sample(problem, 2)):
        chances = problem.to_model(member).predict_proba(X)
        expected = {
            "error_rate": metrics.zero_one_loss(labels, chances.argmax(axis=1), sample_weight=weights),
            "log_loss": metrics.log_loss(labels, chances, sample_weight=weights),
            "squared": metrics.mean_squared_error(np.eye(n_classes)[labels], chances, sample_weight=weights),
        }
        assert evaluated(problem, [member])[0].F[0] == pytest.approx(expected[loss])


@pytest.mark.parametrize("n_classes", [2, 3, 50])
def test_modular_trees_leave_one_out(n_classes):
    X, labels = clusters(n_classes, 100)
    X += np.random.default_rng(1).normal(0, 2 / n_classes, X.shape)
    features, targets = scale(X), np.eye(n_classes)[labels]
    ridge = Ridge(RidgeCV((10, 100, 1000)).fit(features, targets).alpha_)
    left_out = cross_val_predict(ridge, features, targets, cv=LeaveOneOut())
    problem = pt.ClassificationProblem(X, labels, independent_trees(3))
    error = evaluated(problem, [genome("x0", "x1", "x2")])[0].F[0]
    assert error == pytest.approx(np.mean(left_out.argmax(axis=1) != labels))


@pytest.mark.parametrize(
    ("space", "make", "loss"), [(pt.NeuralTrees(), pt.MONT, "log_loss"), (pt.ModularTrees(), pt.MMTGP, "squared")]
)
def test_a_search_learns_fifty_classes(space, make, loss):
    X, labels = clusters(50, 200)
    problem = pt.ClassificationProblem(X, labels, space, loss=loss)
    model = pt.Front.from_result(run(problem, make(pop_size=8), 5)).best("error")
    assert model.train_error == pytest.approx(np.mean(model.predict(X) != labels))
    assert model.train_error < 0.8  # guessing gives 0.98
