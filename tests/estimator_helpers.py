"""Small tables and estimators with tiny budgets."""

import numpy as np
import pytest

import pymoo_trees as pt

KINDS = ["ModularTreeRegressor", "ModularTreeClassifier", "NeuralTreeClassifier"]
every_kind = pytest.mark.parametrize("kind", KINDS)
both_trees = pytest.mark.parametrize("kind", ["ModularTreeRegressor", "NeuralTreeClassifier"])
classifiers = pytest.mark.parametrize("kind", KINDS[1:])


def tiny(kind="ModularTreeRegressor", **params):
    return getattr(pt, kind)(**{"pop_size": 12, "n_gen": 3, "random_state": 0, **params})


def table(kind="ModularTreeRegressor", n_rows=60, low=1, high=2, seed=0, noise=0.0):
    """y = x0*x1 + x2 or, for a classifier, whether that is above its median."""
    generator = np.random.default_rng(seed)
    X = generator.uniform(low, high, (n_rows, 3))
    y = X[:, 0] * X[:, 1] + X[:, 2] + noise * generator.standard_normal(n_rows)
    return X, y if kind.endswith("Regressor") else np.where(y > np.median(y), "high", "low")


def outcome(estimator):
    """All that a fit found, to compare with another fit."""
    front = [(model.to_text(), model.objectives) for model in estimator.front_]
    return front, estimator.n_evals_, [F.tolist() for F in estimator.history_.F]


def values(model, X):
    """Predictions as numbers: for a classifier, its probabilities."""
    return model.predict(X) if model.classes is None else model.predict_proba(X)


class Interrupter:
    """A constraint that is always met, and acts as Ctrl-C at one call."""

    def __init__(self, at=None):
        self.at, self.calls = at, 0

    def __call__(self, model):
        self.calls += 1
        if self.calls == self.at:
            raise KeyboardInterrupt
        return 0.0
