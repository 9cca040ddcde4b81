import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.integrate import solve_ivp

import pymoo_trees as pt
from pymoo_trees.dynamics.integrator import Integrator
from pymoo_trees.dynamics.systems import as_published, system_of, terms_of
from pymoo_trees.formula.formula import Formula
from pymoo_trees.formula.inputs import Inputs
from pymoo_trees.formula.program import Program
from pymoo_trees.results.dynamics.series import Series
from pymoo_trees.trees.nodes import FUNCTION_ARITIES
from pymoo_trees.trees.parser import parse_formula, parse_open_formula

INPUTS, T = Inputs.named(["x", "u"]), np.array([0, 0.1, 0.5, 0.6, 1.5, 2])
SERIES = Series.of(T, T, T**2)


def form_of(text):
    return Formula.of_guesses(parse_formula(text, INPUTS.names), INPUTS)


def run(formula, start, tolerance=1e-10, may_be_stiff=False):
    integrator = Integrator(formula, SERIES, T == 0, np.ones(1), tolerance, may_be_stiff=may_be_stiff)
    return integrator.run(formula.parameters.values, np.array([[start]]))[:, 0], integrator.work


def by_scipy(formula, start):
    def rate(t, x):
        return Program(formula, np.array([[x[0], np.interp(t, T, T**2)]])).values(formula.parameters.values)

    return solve_ivp(rate, (0, 2), [start], t_eval=T, rtol=1e-10, atol=1e-12).y[0]


@pytest.mark.parametrize(
    "text",
    [
        "0.3*sin(x)*cos(u) - 0.2*x*(x - 1.5*(u + 0.1))",
        "u/(0.7 + x**2) - 0.1*x**3 + 0.2*sqrt(x) - 0.1*x**1.3",
        "max(x, u) - 1.3*min(x, 2) - 0.1*abs(x - u)",
    ],
)
def test_paths_agree_with_scipy_and_terms_restate_the_form(text):
    formula = form_of(text)
    restated = as_published(system_of(terms_of(formula), INPUTS, 1), 1)
    assert (restated.parameters.values > 0).all()
    np.testing.assert_allclose(run(restated, 1.2)[0][:, 0], by_scipy(formula, 1.2), rtol=1e-6)


@pytest.mark.parametrize("name", FUNCTION_ARITIES)
def test_every_function_moves_a_state_as_its_values_and_derivatives_say(name):
    arguments = ["0.3 + 0.2*k", "0.7*k", "0.4*k", "0.2*k"][: FUNCTION_ARITIES[name]]
    formula = Formula.written(parse_open_formula(f"k*{name}({', '.join(arguments)})", INPUTS.names), INPUTS)
    program = Program(formula, np.zeros((1, 2)))
    rate, above, below = (program.values(np.array([k]))[0] for k in (1.0, 1 + 1e-6, 1 - 1e-6))
    np.testing.assert_allclose(run(formula, 0.0)[0][-1], [2 * rate, (above - below) / 1e-6, 1], rtol=1e-7, atol=1e-9)


def test_an_unknown_function_is_refused():
    with pytest.raises(pt.InputError, match="mystery"):
        pt.fit_equations({"x": "-k*mystery(x)"}, np.arange(9.0), pd.DataFrame({"x": np.exp(-np.arange(9.0))}))


@settings(max_examples=20, derandomize=True, deadline=None)
@given(st.floats(1e-9, 3), st.floats(0.1, 2))
def test_derivatives_are_those_of_the_exact_solution(start, rate):
    lanes = run(form_of("0.3*x").at(np.array([rate])), start)[0]
    growth = np.exp(rate * T)
    np.testing.assert_allclose(lanes, np.column_stack([start * growth, start * T * growth, growth]), rtol=1e-7)


@pytest.mark.parametrize("text", ["3.1*x**2", "-1000000.1*(x - sin(u))", "log(x - 5.1)"])
def test_a_system_that_explodes_is_stiff_or_is_undefined_costs_bounded_work(text):
    lanes, work = run(form_of(text), 1.0, 1e-6)
    assert np.isnan(lanes).all()
    assert work < 1e6


def test_scipy_follows_a_stiff_system_and_its_derivatives():
    formula = Formula.written(parse_open_formula("1e6*(k*u - x)", INPUTS.names), INPUTS).at(np.array([3.0]))
    lanes = run(formula, 1.0, may_be_stiff=True)[0][1:]
    np.testing.assert_allclose(lanes, np.outer(T[1:] ** 2, [3, 1, 0]), atol=2e-5)


def test_two_constants_that_agree_stay_two():
    for text in "0.5*x - 0.5*u", "0.5*x - 0.5000001*u", "x - u":
        assert len(as_published(system_of(terms_of(form_of(text)), INPUTS, 1), 1).parameters.values) == 2
