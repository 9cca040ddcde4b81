"""SymPy counts a formula, shortens it, and can work with it."""

import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import sympy
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from model_helpers import model_of, random_model, sympy_size

import pymoo_trees as pt
from pymoo_trees.choice.simplification import shortened
from pymoo_trees.formula.formula import Formula
from pymoo_trees.formula.inputs import Inputs
from pymoo_trees.formula.sample import Sample
from pymoo_trees.statistics.likelihood import Squared
from pymoo_trees.statistics.noise import Noise, Observations
from pymoo_trees.trees.parser import parse_open_formula

ROWS = pd.DataFrame(np.random.default_rng(0).uniform(1, 3, (40, 3)), columns=["x", "y", "v"])
FUNCTIONS = [
    "add",
    "sub",
    "mul",
    "mul",
    "div",
    "pow",
    "square",
    "sqrt",
    "abs",
    "exp",
    "log",
    "sin",
    "cos",
    "tanh",
    "max",
]


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.integers(0, 2**32), st.integers(1, 2))
def test_formula_size_is_sympys_count_of_the_text(seed, n_trees):
    model = random_model(seed, FUNCTIONS, n_trees)
    assume("nan" not in model.to_text())
    assert model.formula_size == sympy_size(sympy.sympify(str(model.to_sympy())))


@pytest.mark.parametrize(
    "text", ["a*(x + 3)/v", "a*x*x + b*x + c*x^2", "a/(x*y)^2", "a*exp(0.1*(x - 2010))", "a*cos(-x)"]
)
@pytest.mark.filterwarnings("ignore:Undetermined")
def test_a_known_formula_is_counted_so_too(text):
    model = pt.fit_formula(text, ROWS, 2.1 * (ROWS.x + 3) / ROWS.v)
    assert model.formula_size == sympy_size(sympy.sympify(str(model.to_sympy()))) == model.objectives["formula_size"]


@pytest.mark.parametrize("name", ["tanh", "cosh", "sinh"])
def test_deeply_nested_hyperbolic_functions_are_counted_though_sympys_own_would_never_finish(name):
    text = "x"
    for _ in range(14):  # each has the function, a sum, two products, three numbers and y
        text = f"{name}(0.3*{text} + 0.4*y + 0.7)"
    assert model_of(text).formula_size == 1 + 14 * 8


def test_bells_within_steps_within_bells_print_and_pickle():
    text = "x"
    for _ in range(5):
        text = f"exp(-(0.3*tanh(0.2*{text} + 0.6*z - 0.1) + 0.4*y)^2)"
    model = model_of(f"2*{text} + y")
    formula = pickle.loads(pickle.dumps(model.to_sympy(real=True)))
    assert str(model.to_sympy()).count("tanh") == len(formula.atoms(sympy.tanh)) == 5 < model.formula_size
    assert sympy.lambdify(model.symbols, formula)(1.0, 2.0, 3.0) == pytest.approx(model.predict([[1.0, 2.0, 3.0]])[0])


def test_an_exclusive_or_reads_back():
    model = model_of("xor(x > 1, y > 2)")
    assert model.formula_size == sympy_size(sympy.sympify(str(model.to_sympy())))
    assert sympy.lambdify(model.symbols, model.to_sympy(real=True))(3, 0, 0) == 1


def test_names_never_reach_the_parser():
    model = model_of("tanh(`1/0` - 2*`exit()`)", inputs=Inputs.named(["1/0", "exit()"]))
    assert model.formula_size == model_of("tanh(x - 2*y)").formula_size


def test_a_plain_formula_is_counted_without_importing_sympy():
    code = "import sys, pymoo_trees as pt; m = pt.fit_formula('a*(x0 + 3)/x1', [[1, 2], [3, 5], [4, 1]], [4, 2, 15])"
    subprocess.run(
        [sys.executable, "-c", f"{code}; assert (m.formula_size, 'sympy' in sys.modules) == (9, False)"], check=True
    )


def test_real_symbols_work_with_diff_solve_simplify_and_lambdify():
    model = model_of("2.5*abs(x)*exp(-0.123456*y) + sqrt(z^2)")
    formula, (x, y, z) = model.to_sympy(real=True), model.symbols
    assert model.symbols["y"] is y and x.is_real and formula.free_symbols == {x, y, z}
    slope = sympy.lambdify(model.symbols, sympy.simplify(formula.diff(x)))
    assert slope(-1.0, 2.0, 0.0) == pytest.approx(-2.5 * np.exp(-0.246912))
    assert sympy.solve(formula.subs({y: 0, z: 0}) - 1, x) == pytest.approx([-0.4, 0.4])
    assert "exp(-0.123*y)" in str(model.to_sympy(digits=3))


@pytest.mark.parametrize("text", ["8.0123*exp(-0.49876543219*x) + 0.31", "7.79/(1 + (x/3.0612)^2.98223)"])
def test_solve_copes_with_fitted_exponents(text):
    model = model_of(text)
    (root,) = sympy.solve(model.to_sympy(real=True) - 2, model.symbols["x"])
    assert model.function()(float(root), 0, 0) == pytest.approx(2)


def test_real_symbols_keep_a_far_origin_and_a_filled_gap():
    model = model_of(
        "3*exp(0.51234*(year - 2010)) + w", inputs=Inputs.fit(pd.DataFrame({"year": [2010, 2020], "w": [1, None]}))
    )
    formula = model.to_sympy(real=True)
    for other, expected in (
        (formula, 4),
        (sympy.simplify(formula), 4),
        (formula.diff(model.symbols["year"]), 3 * 0.51234),
    ):
        assert sympy.lambdify(model.symbols, other)(2010.0, np.nan) == pytest.approx(expected)


def searched(text, values=()):
    inputs = Inputs.fit(ROWS)
    written = Formula.written(parse_open_formula(text, inputs.names), inputs).at(np.array(values, float))
    formula = Formula(written.expression, inputs, written.parameters).simplified()
    return formula, Sample(inputs, inputs.compact(ROWS), Observations(np.zeros(len(ROWS)), Noise(Squared())))


@pytest.mark.parametrize(
    ("text", "values", "is_exact", "size"),
    [
        ("a*(sin(x)^2 + cos(x)^2)*y", [1.7], False, 3),
        ("a*sin(x)*cos(x) + b", [1.7, 1.0], False, 8),
        ("a*(x^2 - y^2)/(x - y)", [1.7], False, 5),
        ("a*x^2 + b*x*y + c*y^2", [0.3, 0.6, 0.3], True, 7),
        ("log(x) + log(y) + log(v)", [], True, 5),
    ],
)
def test_identities_shorten_a_formula(text, values, is_exact, size):
    formula, sample = searched(text, values)
    shorter = shortened(formula, sample, is_exact)
    np.testing.assert_allclose(sample.predictions(shorter), sample.predictions(formula))
    assert shorter.bound.size <= size and (size < formula.bound.size or shorter is formula)


@pytest.mark.parametrize(
    ("text", "values"),
    [
        ("a*x^2 + b*x*y + c*y^2", [0.3, 0.6, 0.3]),
        ("(x + y + v)^8*(x - y + 1)^8", []),
        ("log(x - 4)^2 + log(y - 4)", []),
    ],
)
def test_chance_agreement_and_costly_or_undefined_formulas_are_left_alone(text, values):
    formula, sample = searched(text, values)
    assert shortened(formula, sample) is formula
