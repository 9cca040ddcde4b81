import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from model_helpers import leaf, model_of, module, node, random_model, sympy_size, tree_values

import pymoo_trees as pt
from pymoo_trees.exports import symbolic

X = np.random.default_rng(0).uniform(-2, 2, (40, 3))

pytestmark = pytest.mark.filterwarnings("ignore:The formula is not finite")


def check_equals_its_trees(model, rows=X):
    """Wherever the unfolded trees have a value that rounding cannot move, the formula has the same."""
    expected, is_tame = tree_values(model, rows)
    nudged, _ = tree_values(model, rows * (1 + 1e-12 * np.random.default_rng(1).normal(size=rows.shape)))
    with np.errstate(invalid="ignore"):
        known = is_tame & (np.abs(expected - nudged) < 1e-8).all(axis=1)
    np.testing.assert_allclose(model.predict(rows)[known], expected[known, 0], rtol=1e-6, atol=1e-6)


@settings(max_examples=200, derandomize=True, deadline=None)
@given(st.integers(0, 2**32))
def test_folding_keeps_the_values_and_counts_as_sympy_does(seed):
    model = random_model(seed)
    check_equals_its_trees(model)
    assert model.expression.size == sympy_size(symbolic.formulas(model.expression, model.inputs)[0])


@pytest.mark.parametrize(
    ("given_text", "folded", "size"),
    [
        ("x*y/z**2", "x*y/z**2", 6),
        ("(2*x/z)*(3.337*y/z)", "6.674*x*y/z**2", 7),
        ("x + y - x", "y", 1),
        ("2*sin(x) + 3*sin(x)", "5*sin(x)", 4),
        ("x*x*x/x", "x**2", 3),
        ("x/x", "1", 1),
        ("(2*x + 1)*(3*y + 6)", "6*(x + 0.5)*(y + 2)", 8),
        ("2*x*y + 3*x*z", "2*x*(y + 1.5*z)", 8),
        ("sqrt(x*x + y*y)", "sqrt(x**2 + y**2)", 9),
        ("sqrt(square(x))", "abs(x)", 2),
        ("square(abs(x))", "x**2", 3),
        ("abs(exp(x))", "exp(x)", 2),
        ("exp(x)*exp(y)", "exp(x + y)", 4),
        ("3*exp(2*x + 1)", "8.155*exp(2*x)", 6),
        ("exp(0.5*(x - 2005))", "exp(0.5*(x - 2005))", 6),
        ("exp(1.5*log(x))", "x**1.5", 3),
        ("log(exp(x))", "x", 1),
        ("2*log(3*x)", "2*log(x) + 2.197", 6),
        ("cos(-x)", "cos(x)", 2),
        ("sin(x + pi/2)", "cos(x)", 2),
        ("sin(-x) + sin(x)", "0", 1),
        ("max(x, max(y, x))", "max(x, y)", 3),
        ("3*max(2*x + 1, 0.3) + 1", "6*max(x, -0.35) + 4", 7),
        ("aq(x, y)", "x/sqrt(y**2 + 1)", 9),
        ("1.0000000000001*x + y", "x + y", 3),
        ("1.000001*x", "1*x", 3),
        ("x**2.3/x**1.3", "x", 1),
        ("x**1.00016", "x**1.0002", 3),
        ("y/x**0.999997", "y/x**0.999997", 5),
        ("0.001*x + 3*y + 150", "0.001*x + 3*y + 150", 8),
        ("0.37*x - 0.37*y", "0.37*(x - y)", 7),
        ("0.37*x - 0.37*y + 2*z", "0.37*x - 0.37*y + 2*z", 10),
    ],
)
def test_smallest_forms(given_text, folded, size):
    model = model_of(given_text)
    assert (str(model), model.expression.size) == (folded, size)
    check_equals_its_trees(model)


def test_terms_merge_across_trees():
    model = model_of("x + sin(y)", "2*x - sin(y)", outputs=[0, 1], coefficients=[[2.0], [2.0]], intercepts=[1.0])
    assert (model.to_text(), model.features) == ("6*x + 1", ["x"])


def test_a_shared_tree_counts_once_in_size_and_each_time_in_the_formula():
    model = model_of("sin(x + y)", "cos(z)", node("mul", node("exp", module(0)), node("tanh", module(0))))
    assert (model.size, model.formula_size, model.depth, model.features) == (9, 11, 2, ["x", "y"])


@pytest.mark.parametrize("unit", [1e-30, 1e-5, 1e5, 1e30])
def test_no_coefficient_is_lost_in_awkward_units(unit):
    scaled = [leaf(at, 1 / unit) for at in range(3)]
    model = model_of(node("add", node("mul", *scaled[:2]), node("sin", scaled[2])))
    np.testing.assert_allclose(model.predict(X * unit), X[:, 0] * X[:, 1] + np.sin(X[:, 2]), rtol=1e-12)


@pytest.mark.parametrize("name", ["exp", "square", "sigmoid", "sin", "abs", "sqrt_abs"])
def test_a_timestamp_keeps_its_digits(name):
    since = leaf(0, 1 / 64, -1.7e9 / 64)
    model = model_of(node("mul", node(name, since), node("add", since, leaf(1))))
    rows = X * [64, 1, 1] + [1.7e9, 0, 0]
    np.testing.assert_allclose(model.predict(rows), tree_values(model, rows)[0][:, 0], rtol=1e-7, atol=1e-7)


def test_constants_that_are_undefined_give_nan_and_no_exception():
    zero = pt.Tree("constant")
    for tree in node("sin", node("log", zero)), node("log", pt.Tree("constant", offset=-1.0)):
        model = model_of(node("add", leaf(0), tree))
        assert math.isnan(model.function()(1, 2, 3)) and np.isnan(model.predict(X)).all()


def test_a_primitive_expands_into_built_in_functions():
    hill = pt.Primitive.parse("hill(a, k) = a^2/(k^2 + a^2)")
    model = model_of(node("primitive", leaf(1), pt.Tree("constant", offset=3.0)), primitives=[hill])
    assert (model.to_text(), model.size) == ("y**2/(y**2 + 9)", 3)


def test_a_chain_that_doubles_at_every_tree_is_never_written_out():
    link = [node("add", node("sin", module(at)), node("cos", module(at), weight=0.5)) for at in range(127)]
    model = model_of(leaf(0), *link)
    check_equals_its_trees(model)
    assert model.formula_size == 10**18
    assert model.function()(*X[0]) == pytest.approx(model.predict(X)[0])
    assert len(model.to_python()) + len(model.to_c()) + len(model.to_dot()) < 100_000
    assert len(model.to_steps()) < 300 and model.to_sympy().is_Add
    assert "to_steps" in repr(model) and model.transform_names == ["tree127"]
    for export in model.to_text, model.to_latex:
        with pytest.raises(pt.InputError, match="10,000 nodes"):
            export()
