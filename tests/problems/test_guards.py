"""The guards let true laws through, and still rule out poles."""

import numpy as np
import pytest

import pymoo_trees as pt
from pymoo_trees.statistics.domain import Domain
from pymoo_trees.trees.parser import parse_formula

RANDOM = np.random.default_rng(0)
DECADES = 10 ** RANDOM.uniform(0, 4, (200, 3))
SIGNED = DECADES * RANDOM.choice([-1, 1], DECADES.shape)
TIMES = 1.7e9 + RANDOM.uniform(0, 1e7, (200, 1)) + RANDOM.uniform(10, 600, (200, 3))


def is_accepted(formula, X):
    y = pt.fit_formula(formula, X, X[:, 0]).predict(X)
    problem = pt.RegressionProblem(X, y, pt.ModularTrees(n_trees=1))
    genome = pt.Genome([parse_formula(formula, problem.inputs.names)])
    return problem.scorer.models_on_all_rows([genome]) != [None]


@pytest.mark.parametrize(
    ("formula", "X"),
    [
        ("x0/(x1*x2)", DECADES),
        ("x0*x1/x2^2", DECADES),
        ("x0/(x1*x2)", SIGNED),
        ("x0*x1^-2", SIGNED),
        ("x1 - x0", TIMES),
    ],
)
def test_a_true_law_passes(formula, X):
    assert is_accepted(formula, X)


@pytest.mark.parametrize(
    ("formula", "X"),
    [("x0/x1", RANDOM.normal(size=(200, 2))), ("x0/(x1 - 50)", DECADES), ("x0/(x1 + x2)", SIGNED)],
)
def test_a_pole_among_the_rows_does_not(formula, X):
    assert not is_accepted(formula, X)


def test_an_even_spread_from_near_zero_is_not_logarithmic():
    columns = np.column_stack([RANDOM.uniform(0, 1, 1000), 10 ** RANDOM.uniform(-3, 0, 1000)])
    low = columns.min(axis=0)
    assert Domain(low, columns.max(axis=0), low, np.median(columns, axis=0)).is_logarithmic.tolist() == [False, True]


def test_a_primitive_that_is_ruled_out_is_named():
    space = pt.ModularTrees(functions=["science", pt.Primitive.parse("root3(u) = u/abs(u)^(2/3)")])
    X = RANDOM.uniform([1, -8], 8, (100, 2))
    with pytest.warns(RuntimeWarning, match=r"cannot use root3\(x1\)"):
        pt.RegressionProblem(X, np.cbrt(X[:, 1]), space)
