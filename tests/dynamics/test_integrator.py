import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.integrate import solve_ivp

from pymoo_trees.dynamics.integrator import Integrator
from pymoo_trees.dynamics.subsets import best_subsets
from pymoo_trees.dynamics.systems import System
from pymoo_trees.formula.formula import Formula, literal
from pymoo_trees.formula.inputs import Inputs
from pymoo_trees.formula.program import Program
from pymoo_trees.trees.parser import parse_formula

INPUTS, T = Inputs.named(["x", "u"]), np.array([0, 0.1, 0.5, 0.6, 1.5, 2])


def form_of(text):
    return Formula.of_numbers(literal(parse_formula(text, INPUTS.names, ()), INPUTS), INPUTS)


def run(formula, start, tolerance=1e-10):
    integrator = Integrator(formula, np.ones(1), tolerance)
    lanes = integrator.run(formula.parameters.values, np.array([[start]]), T, T[:, None] ** 2, T == 0)
    return lanes, integrator.work


@pytest.mark.parametrize(
    "text",
    [
        "0.3*sin(x)*cos(u) - 0.2*tanh(x)",
        "exp(-0.7*x) + 0.1*log(x) - 0.1*x**1.3",
        "u/(0.7 + x**2) - 0.1*x**3 + 0.2*sqrt(x)",
        "max(x, u) - 1.3*min(x, 2) - 0.1*abs(x - u)",
    ],
)
def test_paths_agree_with_scipy_and_terms_restate_the_form(text):
    formula = form_of(text)

    def rate(t, x):
        return Program(formula, np.array([[x[0], np.interp(t, T, T**2)]])).values(formula.parameters.values)

    expected = solve_ivp(rate, (0, 2), [1.2], t_eval=T, rtol=1e-10, atol=1e-12).y[0]
    np.testing.assert_allclose(run(System.of(formula).formula, 1.2)[0][:, 0, 0], expected, rtol=1e-6)


@settings(max_examples=20, derandomize=True, deadline=None)
@given(st.floats(0.1, 3), st.floats(0.1, 2))
def test_derivatives_are_those_of_the_exact_solution(start, rate):
    lanes = run(form_of("0.3*x").at(np.array([rate])), start)[0][:, 0]
    growth = np.exp(rate * T)
    np.testing.assert_allclose(lanes, np.column_stack([start * growth, start * T * growth, growth]), rtol=1e-5)


@pytest.mark.parametrize("text", ["3.1*x**2", "-1000000.1*(x - sin(u))", "log(x - 5.1)"])
def test_a_system_that_explodes_is_stiff_or_is_undefined_costs_bounded_work(text):
    lanes, work = run(form_of(text), 1.0, 1e-6)
    assert lanes is None
    assert work < 1e6


def test_a_subset_is_found_though_a_decoy_beats_each_of_its_columns():
    rng = np.random.default_rng(0)
    columns = rng.normal(size=(80, 30))
    target = columns[:, :3] @ [1, -2, 1.5] + rng.normal(0, 0.01, 80)
    columns[:, 9] = target + rng.normal(0, 0.5, 80)
    best = best_subsets(columns, target, np.full(30, 4.0), lambda left: 40 * np.log(left), [], 5, 10)[0]
    assert best.columns == (0, 1, 2)
    np.testing.assert_allclose(best.coefficients, np.linalg.lstsq(columns[:, :3], target)[0])
