"""Laws in raw units come back as themselves."""

import warnings

import numpy as np
import pandas as pd
import pytest
import sympy
from pymoo.algorithms.moo.nsga2 import NSGA2
from pymoo.optimize import minimize

import pymoo_trees as pt


def draw(low, high, names, n_rows=200):
    return pd.DataFrame(np.random.default_rng(0).uniform(low, high, (n_rows, len(names))), columns=list(names))


def fitted(X, y, **settings):
    return pt.ModularTreeRegressor(pop_size=30, random_state=0, **settings).fit(X, y)


def assert_is_law(X, law, largest, **settings):
    """On new rows too, which lie between the old ones."""
    model = fitted(X, law(X), **settings).model_
    between = (X + X.iloc[::-1].to_numpy()) / 2
    np.testing.assert_allclose(model.predict(between), law(between), rtol=1e-6, atol=1e-12)
    assert model.formula_size <= largest, model
    return model


def test_a_product_of_exponentials_of_whole_numbers():
    assert_is_law(draw(1, 9, "abcd") // 1, lambda X: 2**X.a * 3**X.b * 5**X.c * 7**X.d, 13)


@pytest.mark.parametrize("law", [lambda X: X.a / (X.b * X.c), lambda X: X.a * X.b / X.c**2])
def test_columns_that_span_four_decades(law):
    assert_is_law(10 ** draw(-2, 2, "abc"), law, 8)


def test_a_pole_with_rows_on_both_sides():
    X = draw(1, 5, "mv").assign(z=np.random.default_rng(1).uniform(-10, 10, 200))
    assert_is_law(X, lambda X: 9.81 * X.m * X.z**2 / (X.z + 1) + X.m * X.v**2, 18)


def test_a_real_cube_root():
    assert_is_law(draw(-8, 8, "x"), lambda X: np.cbrt(X.x), 8)


def test_a_primitive_for_the_cube_root_is_used_or_named_in_a_warning():
    X, root3 = draw(-8, 8, "x"), pt.Primitive.parse("root3(u) = u/abs(u)^(2/3)")
    with warnings.catch_warnings(record=True, action="always") as caught:
        model = fitted(X, np.cbrt(X.x), space={"functions": ["add", "mul", root3]}, n_gen=5).model_
    assert np.allclose(model.predict(X), np.cbrt(X.x)) or any("root3" in str(each.message) for each in caught)


def test_a_difference_of_timestamps():
    X = pd.DataFrame({"start": 1.7e9 + draw(0, 1e6, "t").t // 1})
    X["end"] = X.start + np.random.default_rng(1).integers(10, 600, len(X))
    assert str(assert_is_law(X, lambda X: X.end - X.start, 5)) == "end - start"


def test_a_pendulum_has_a_pure_number():
    X = draw(0.1, 20, "Lgm")
    units = {"units": {"L": "m", "g": "m/s²", "m": "kg"}, "target_units": "s"}
    model = assert_is_law(X, lambda X: 2 * np.pi * np.sqrt(X.L / X.g), 9, **units)
    assert model.to_text(6) == "6.28319*sqrt(L/g)"
    assert model.constants.units.tolist() == ["dimensionless"]


@pytest.mark.parametrize(
    ("law", "text"),
    [
        (lambda x: 3.3 * np.exp(-(((x - 2.4) / 0.7) ** 2)), "c1*exp(-((x - c2)/c3)**2)"),
        (lambda x: 7 / (1 + np.exp(5.5 - 2.2 * x)), "c1/(1 + exp(c2 - c3*x))"),
    ],
)
def test_a_noisy_curve_keeps_the_textbooks_form(law, text):
    X = draw(0.5, 5, "x", 60)
    y = law(X.x) + 0.02 * np.random.default_rng(1).normal(size=len(X))
    assert text in fitted(X, y, preset="laws", n_gen=1).model_.summary()


def test_an_exact_law_ends_the_search_unless_its_length_was_set():
    X = draw(1, 5, "ab")
    solved, full = fitted(X, X.a / X.b), fitted(X, X.a / X.b, n_gen=6)
    assert (solved.stop_reason_, full.stop_reason_, full.n_gen_) == ("solved", "n_gen", 6)
    assert solved.n_gen_ < 6


def test_an_exact_law_that_the_solvers_cannot_write_ends_the_search_too():
    X = draw(1, 5, "ab", 60)
    found = fitted(X, np.maximum(X.a, X.b), space={"functions": ["add", "max"]})
    assert (found.stop_reason_, found.model_.error) == ("solved", 0)


@pytest.mark.parametrize(("knee", "share"), [(30, 0), (0, 0.02), (2, 0.02)])
def test_the_kind_of_noise_is_found_and_sets_the_intervals(knee, share, tmp_path):
    def rows(count, seed):
        random = np.random.default_rng(seed)
        X = pd.DataFrame({"x": 10 ** random.uniform(-1, 2, count)})
        return X, 3 * X.x**2 + np.hypot(knee, share * 3 * X.x**2) * random.normal(size=count)

    X, y = rows(300, 0)
    fitted(X, y, preset="laws", n_gen=1, space={"functions": ["add", "mul"]}).model_.save(tmp_path / "law.json")
    model = pt.load(tmp_path / "law.json")
    assert ("The noise grows" in model.summary()) == bool(share)
    assert ("grows in proportion to the value" in model.summary()) == (not knee)
    new, truth = rows(3000, 1)
    for limits in model.predict_interval(new), model.refit(*rows(300, 2)).predict_interval(new):
        covered = truth.between(limits.low, limits.high).groupby(pd.qcut(new.x, 3), observed=True).mean()
        assert covered.between(0.87, 0.995).all(), covered


def test_the_mutation_solves_for_a_missing_term_under_a_stock_algorithm():
    X = draw(1, 5, "abcd")
    problem = pt.RegressionProblem(X, X.a * X.b + 2 * X.c**3 / X.d**2, start="a*b")
    operators = pt.tree_operators(mutation=pt.LawMutation(share=1.0))
    front = pt.Front.from_result(minimize(problem, NSGA2(pop_size=4, **operators), ("n_gen", 3), seed=0))
    a, b, c, d = sympy.symbols("a b c d")
    found = sympy.nsimplify(front.best("description_length").to_sympy(), tolerance=1e-6)
    assert sympy.expand(found.subs({s: sympy.Symbol(s.name) for s in found.free_symbols})) == a * b + 2 * c**3 / d**2
