"""What the kernels do to any tree, against NumPy, numexpr and SymPy."""

import itertools

import numpy as np
import pytest
from hypothesis import assume
from kernel_helpers import (
    SPACE,
    any_seed,
    fitted_values,
    kernel_outputs,
    numpy_outputs,
    open_trees,
    random_genome,
    tuned,
    workspace,
)
from model_helpers import COMMON, NAMES, leaf, node, sympy_values, tree_values
from search_helpers import evaluated, genome

import pymoo_trees as pt
from pymoo_trees.kernels.runtime.workspace import FAILED
from pymoo_trees.trees.nodes import NEURONS

X = np.random.default_rng(0).uniform([-2, 0, 1], [2, 3, 2], (40, 3))
X[0, 1] = 0.0
Y = np.random.default_rng(1).normal(size=40)
PROBLEM = pt.RegressionProblem(X, Y, SPACE)

pytestmark = pytest.mark.filterwarnings("ignore:The formula is not finite")


def steady_rows(member):
    """The rows in which every node has a moderate value, and rounding cannot move the outputs."""
    values, is_tame = tree_values(open_trees(member), X)
    nudged = numpy_outputs(member, X * (1 + 1e-12 * np.random.default_rng(2).normal(size=X.shape)))
    with np.errstate(invalid="ignore"):
        return is_tame & (abs(values - nudged) < 1e-8).all(axis=1)


@any_seed
def test_kernel_numexpr_and_sympy_agree(seed):
    member = random_genome(seed, (*COMMON, *NEURONS))
    model, rows = open_trees(member), steady_rows(member)
    columns = dict(zip(NAMES, X.T, strict=True))
    by_sympy = np.column_stack([np.broadcast_to(sympy_values(f, columns), len(X)) for f in model.to_sympy().values()])
    for expected in numpy_outputs(member, X), model.predict(X), by_sympy:
        np.testing.assert_allclose(kernel_outputs(PROBLEM, member)[rows], expected[rows], rtol=1e-6, atol=1e-6)


def test_a_primitive_takes_its_arguments_in_order():
    space = pt.ModularTrees(n_trees=1, functions=["sin", pt.Primitive.parse("f(a, b, c) = (a - 2*b)/c + a")])
    tree = node("primitive", node("sin", leaf(0)), leaf(1, 3.0), leaf(2), weight=2.0, offset=1.0)
    expected = 2 * ((np.sin(X[:, 0]) - 6 * X[:, 1]) / X[:, 2] + np.sin(X[:, 0])) + 1
    np.testing.assert_allclose(kernel_outputs(pt.RegressionProblem(X, Y, space), pt.Genome([tree]))[:, 0], expected)


@any_seed
def test_tidying_keeps_the_predictions_and_adds_no_node(seed):
    member = random_genome(seed)
    tidy, _ = tuned(PROBLEM, member, turns=0)
    assert len(tidy.positions()) <= len(member.positions())
    assume((rows := steady_rows(member)).sum() > 10)
    before, after = (numpy_outputs(each, X[rows]) for each in (member, tidy))
    # Each set of outputs is a linear model of the other, so a refit predicts the same.
    np.testing.assert_allclose(fitted_values(after, before), before, rtol=1e-5, atol=1e-5)
    np.testing.assert_allclose(fitted_values(before, after), after, rtol=1e-5, atol=1e-5)


@pytest.fixture(scope="module")
def problem():
    """Its far box is its near one, so the bounds that scoring leaves behind are those of one box."""
    problem = pt.RegressionProblem(X, Y, SPACE)
    problem.tree_engine.configure(far=problem.scorer.table.near.ctypes.data)
    return problem


@any_seed
def test_intervals_contain_the_values(problem, seed):
    member = random_genome(seed)
    assume(evaluated(problem, [member])[0].F[0] < FAILED)
    low, high = problem.scorer.table.near[:, :2].T
    corners = list(itertools.product(*problem.scorer.table.near[:, :2]))
    values = numpy_outputs(member, np.vstack([X, corners, np.random.default_rng(seed).uniform(low, high, (500, 3))]))
    tape, slack = workspace(problem)["tape"], 1e-9 * (1 + abs(values))
    roots = tape["steps"][tape["root_steps"][: SPACE.n_trees]]
    assert (roots["low"] <= values + slack).all() and (values - slack <= roots["high"]).all()


@pytest.mark.parametrize("formula", ["1/x0", "log(x1)", "sqrt(x0)", "x0**0.3", "x1**-2", "log(x1**0.5001)"])
def test_a_formula_with_a_pole_or_a_gap_is_ruled_out(formula):
    assert evaluated(PROBLEM, [genome(formula, "x0", "x1")])[0].F[0] >= FAILED
