"""Comparisons, logic and `where`: their text, their folding, their units and their place in a search."""

import itertools

import numpy as np
import pandas as pd
import pytest
import sympy
from kernel_helpers import tuned
from model_helpers import NAMES, leaf, model_of, node, random_model, sympy_size, tree_values
from search_helpers import genome, genomes, regression, sample, seeded

import pymoo_trees as pt
from pymoo_trees.functions.table import FUNCTION_SETS, OPS
from pymoo_trees.trees.parser import parse_formula

X = np.random.default_rng(0).uniform(-2, 2, (60, 3))
x, y, z = X.T


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("2*(x < y) + (y >= 0.5)", 2 * (x < y) + (y >= 0.5)),
        ("-1 < x <= y + 1", (x > -1) & (x <= y + 1)),
        ("x > 0 and not y > 0 or z != z", (x > 0) & ~(y > 0)),
        ("(x > 0) & ~(y > 0) | (z > 1)", (x > 0) & ~(y > 0) | (z > 1)),
        ("not(x) + xor(x, y < 1) + and(x, z)", 1.0 * (x <= 0) + ((x > 0) ^ (y < 1)) + ((x > 0) & (z > 0))),
        ("not (x + 1) > 2", x + 1 <= 2),
        ("where(x > 0, log(x), arctan(y))", np.where(x > 0, np.log(abs(x)), np.arctan(y))),
    ],
)
def test_text(text, expected):
    np.testing.assert_allclose(model_of(text).predict(X), expected)


def test_a_column_may_be_called_as_an_operator_is():
    names = ["or", "not"]
    assert parse_formula("2*or + not", names) == node("add", leaf(0, 2.0), leaf(1))
    assert parse_formula("or or not", names) == node("or", leaf(0), leaf(1))


@pytest.mark.parametrize(
    ("text", "folded"),
    [
        ("where(1 < 2, x, y)", "x"),
        ("where(x < x + 1, y, z)", "y"),
        ("where(x < 1, y, y)", "y"),
        ("where(x < 1, where(x < 1, y, z), x)", "where(x < 1, y, x)"),
        ("where(x, xor(y, z) and x, xor(y, x))", "where(x, xor(y, z), y > 0)"),
        ("where(not x, y, z)", "where(x, z, y)"),
        ("where(3 - 2*x, y, z)", "where(x < 1.5, y, z)"),
        ("where(x < 1, 5, 2)", "3*(x < 1) + 2"),
        ("(x < 1) and (y < y)", "0"),
        ("(x < 1) or (x < 1)", "x < 1"),
        ("not (x < 1)", "x >= 1"),
        ("2^(3*(x < 1))", "7*(x < 1) + 1"),
        ("xor(x, 1)", "not(x)"),
        ("sign(4*x - 2)", "sign(x - 0.5)"),
    ],
)
def test_dead_branches_and_idle_constants_go(text, folded):
    assert model_of(text).to_text() == folded


@pytest.mark.parametrize("seed", range(25))
def test_folding_text_and_sympy_keep_the_values(seed):
    model = random_model(seed, ("add", "mul", "sign", "lt", "ge", "where", *FUNCTION_SETS["logic"]), n_trees=2, depth=3)
    expected, is_tame = tree_values(model, X)
    np.testing.assert_allclose(model.predict(X)[is_tame], expected[is_tame, 0], 1e-8, 1e-8)
    np.testing.assert_allclose(model_of(model.to_text()).predict(X)[is_tame], expected[is_tame, 0], 1e-8, 1e-8)
    by_sympy = sympy.lambdify(sympy.symbols(NAMES), model.to_sympy(), "numpy")(*X.T)
    np.testing.assert_allclose(np.broadcast_to(by_sympy, len(X))[is_tame], expected[is_tame, 0], 1e-8, 1e-8)


def test_sympy_gets_its_own_classes():
    a, b, c = sympy.symbols(NAMES)
    formula = model_of("where(x < 1 and (y > 2 or z > 0), x^2, y)").to_sympy()
    assert formula.doit() == sympy.Piecewise((a**2, (a < 1) & ((b > 2) | (c > 0))), (b, True))
    assert model_of("where(x < 1 and (y > 2 or z > 0), x^2, y)").formula_size == sympy_size(formula)
    assert sympy.diff(formula, a).subs({a: 0.25, b: 3, c: 0}) == 0.5


def test_latex_and_html():
    model = model_of("where(x <= 1, y, z) + (x < y)")
    assert r"\begin{cases} y & \text{if } x \le 1 \\ z & \text{otherwise} \end{cases}" in model.to_latex()
    assert r"\left(x < y\right)" in model.to_latex()
    assert " < " not in model._repr_html_() and "&lt;" in model._repr_html_()


def conditions(members):
    trees = (tree for member in members for root in member.trees for tree in root.walk() if tree.name in OPS)
    return [tree.children[place] for tree in trees for place in OPS[tree.name].conditions]


def test_conditions_are_grown_where_a_truth_is_wanted():
    problem = regression(pt.ModularTrees(n_trees=2, functions=["science", "logic", "<"], init_depth=(2, 3)))
    population = sample(problem, 100)
    mutated = pt.SubtreeMutation()(problem, population, **seeded())
    for members in genomes(population), genomes(mutated):
        found = conditions(members)
        assert len(found) > 50 and all(each.name in OPS and OPS[each.name].gives_truth for each in found)


def test_a_spaces_random_tree_has_comparisons_for_conditions():
    space, rng = pt.ModularTrees(functions=["add", "where", ">"]), np.random.default_rng(0)
    roots = [space.random_tree(2, rng) for _ in range(20)]
    assert {root.children[0].name for root in roots if root.name == "where"} == {"gt"}


def test_tuning_scans_a_threshold_and_prunes_a_dead_branch():
    problem = pt.RegressionProblem(X, y + 3 * (x > 0.7), pt.ModularTrees(n_trees=2, functions=["add", "where", "lt"]))
    found, _ = tuned(problem, genome("x0 < -1", "where(x2 < x2 + 1, x1, x2)"), turns=1)
    assert ((x < found.trees[0].children[1].offset) == (x < 0.7)).all()
    assert found.trees[1] == leaf(1)


@pytest.mark.parametrize("functions", [["science", "where", "<"], ["add", "mul", "where"]])
def test_a_line_that_steps_at_a_threshold_is_found(functions):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.uniform(0, 10, (200, 2)), columns=["x", "z"])
    truth = 0.5 * table.x + 1 + 3 * (table.x > 6.2)
    noise = np.random.default_rng(1).normal(0, 0.05, 200)
    regressor = pt.ModularTreeRegressor(space=pt.ModularTrees(functions=functions), n_gen=15, random_state=1)
    model = regressor.fit(table, truth + noise).model_
    assert abs(model.predict(table) - truth).max() < 0.03
    assert model.features == ["x"] and len(model.constants) == 4 and (model.constants.stderr < 0.1).all()


def test_logic_fits_no_constants_and_reads_truths_as_they_are():
    space = pt.ModularTrees(functions="logic")
    assert space.functions == ("where", "and", "or", "not", "xor") and not space.fit_constants
    bits = np.array(list(itertools.product([0, 1], repeat=5)) * 2)
    wanted = np.where(bits[:, 0], bits[:, 1] ^ bits[:, 2], bits[:, 3])
    model = pt.ModularTreeRegressor(space=space, random_state=0).fit(bits, wanted).model_
    np.testing.assert_allclose(model.predict(bits), wanted, atol=1e-6)
    assert model.features == ["x0", "x1", "x2", "x3"]


def test_a_classifier_of_logic_stops_at_the_smallest_rule_that_makes_no_mistake():
    bits = pd.DataFrame(itertools.product([0, 1], repeat=5), columns=list("abcde"))
    wanted = (bits.a ^ bits.b) & (bits.c | bits.d)
    found = pt.ModularTreeClassifier(space={"functions": "logic"}, random_state=0).fit(bits, wanted)
    assert found.score(bits, wanted) == 1 and found.model_.size <= 12
