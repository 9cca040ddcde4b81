"""The kernels' `Monotonic` and `NoNesting`, beside the models' own."""

import numpy as np
import pytest
from search_helpers import LABELS, X, classification, genome, genomes, independent_trees, regression, sample, seeded

import pymoo_trees as pt

HILL = pt.Primitive.parse("hill(a, k) = sin(a)^2/(1 + k^2 + tanh(a*k)^2)")
EVERY_FUNCTION = ["science", "aq", "abs", "sqrt_abs", "sigmoid", "cos", "neg", HILL]
PROBLEMS = {
    "default": lambda **options: regression(pt.ModularTrees(n_trees=3, functions=EVERY_FUNCTION), **options),
    "paper": lambda **options: regression(pt.ModularTrees.paper(n_trees=3, layer=None), **options),
    "classes": lambda **options: classification(pt.ModularTrees(n_trees=2), **options),
    "neural": lambda **options: classification(pt.NeuralTrees(activations=("gaussian", "tanh", "sigmoid")), **options),
}


def both_values(make, rule, members=None):
    """In the kernels, and by calling the rule on each model."""
    problem = make(constraints=[rule, lambda model: rule(model)])
    members = members or genomes(pt.ConstantTuning(1)(problem, sample(problem, 150), **seeded()))
    G = problem.evaluate(np.array(members, object)[:, None], return_values_of=["G"])
    return G[G[:, 0] < 1e20].T


@pytest.mark.parametrize("kind", PROBLEMS)
@pytest.mark.parametrize("increasing", [True, False])
def test_the_same_formulas_are_proven_monotonic(kind, increasing):
    compiled, called = both_values(PROBLEMS[kind], pt.Monotonic("x1", increasing))
    assert 0.03 < np.mean(called > 0) < 0.97
    assert np.mean((compiled > 0) == (called > 0)) > 0.97
    assert np.mean(np.isclose(compiled, called, atol=1e-6)) > 0.85


def test_what_the_kernels_prove_holds_on_a_grid():
    problem = PROBLEMS["default"](constraints=pt.Monotonic("x1"))
    members = genomes(pt.ConstantTuning(1)(problem, sample(problem, 150), **seeded()))
    G = problem.evaluate(np.array(members, object)[:, None], return_values_of=["G"])
    lines = X[:10].repeat(20, axis=0)
    lines[:, 1] = np.tile(np.linspace(X[:, 1].min(), X[:, 1].max(), 20), 10)
    rises = [np.diff(problem.to_model(members[at]).predict(lines).reshape(10, 20)) for at in np.flatnonzero(G == 0)]
    assert np.min(rises) > -1e-9 and np.max(rises) > 0.01


def test_halving_proves_what_the_whole_range_cannot():
    """From 1 to 2, the slope of x^2 - log(x)*x is 2x - log(x) - 1, which is at least 1."""
    space = independent_trees(1, functions=["science"], max_depth=4, fit_constants=True)
    members = [genome("x1*x1 - log(x1)*x1"), genome("sin(3*x1)")]
    compiled, called = both_values(lambda **options: regression(space, **options), pt.Monotonic("x1"), members)
    assert compiled[0] == called[0] == 0 and compiled[1] == pytest.approx(called[1]) and called[1] > 0


@pytest.mark.parametrize(
    ("kind", "outer", "inner"),
    [
        ("default", ["sin", "hill", "mul"], None),
        ("default", "hill", ["add", "exp", "tanh"]),
        ("default", ["div", "sin"], ["hill", "cos"]),
        ("paper", ["mul", "sin"], ["add", "cos"]),
        ("neural", "linear", ["gaussian", "add"]),
    ],
)
def test_nestings_are_counted_alike(kind, outer, inner):
    compiled, called = both_values(PROBLEMS[kind], pt.NoNesting(outer, inner))
    assert compiled.tolist() == called.tolist() and called.any()


def test_a_search_builds_no_model_for_them_or_for_training_predictions(monkeypatch):
    def mistakes(model):
        return np.mean(model.train_predictions != LABELS)

    rules = [pt.Monotonic("x0"), pt.NoNesting("sin")]
    problem = classification(pt.ModularTrees(), objectives=["error", mistakes], constraints=rules)
    members = genomes(pt.ConstantTuning()(problem, sample(problem, 30), **seeded()))
    monkeypatch.setattr(pt.Model, "__init__", None)
    F = problem.evaluate(np.array(members, object)[:, None], return_values_of=["F"])
    monkeypatch.undo()
    for member, (error, share) in zip(members, F, strict=True):
        assert error > 1e20 or share == np.mean(problem.to_model(member).predict(X) != LABELS)
