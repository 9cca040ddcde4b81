"""The compiled functions against NumPy's."""

import numpy as np
import pytest
from kernel_helpers import SPACE, kernel_outputs
from model_helpers import FUNCTIONS, leaf, node

import pymoo_trees as pt

RNG = np.random.default_rng(0)
ORDINARY = RNG.uniform(-10, 10, 3000)
EVERY_SCALE = RNG.choice([-1, 1], 3000) * 10 ** RNG.uniform(-45, 45, 3000)
QUARTER_TURNS = np.pi / 2 * np.arange(-500, 500) ** 2
EDGES = [0, 1, -1, 0.01, -0.01, 1 + 1e-15, 1 - 1e-15, 707.9, -707.9, 999_999.9, 1e6, 1_000_000.1, 1e-310]


def check(name, *columns, rtol, atol=1e-300):
    problem = pt.RegressionProblem(np.column_stack(columns), np.arange(len(columns[0])), SPACE)
    tree = node(name, *map(leaf, range(len(columns))))
    computed = kernel_outputs(problem, pt.Genome([tree, leaf(0), leaf(0)]))[:, 0]
    with np.errstate(all="ignore"):
        np.testing.assert_allclose(computed, FUNCTIONS[name](*columns), rtol, atol)


@pytest.mark.parametrize("name", ["sqrt", "sqrt_abs", "exp", "log", "sin", "cos", "tanh", "sigmoid"])
def test_functions_of_one_argument(name):
    arguments = np.r_[ORDINARY, ORDINARY / 100, 70 * ORDINARY, EVERY_SCALE, EDGES]
    check(name, arguments, rtol=5e-14 if name == "tanh" else 2e-15)


@pytest.mark.parametrize("name", ["sin", "cos"])
def test_waves_keep_their_digits_near_a_zero(name):
    check(name, QUARTER_TURNS, rtol=1e-13)


@pytest.mark.parametrize("name", ["add", "sub", "mul", "div", "aq", "max", "min"])
def test_functions_of_two_arguments(name):
    arguments = np.r_[ORDINARY, EVERY_SCALE, 0, 1]
    check(name, arguments, np.random.default_rng(1).permutation(arguments), rtol=1e-15)


def test_powers():
    check("pow", np.r_[ORDINARY, EVERY_SCALE], np.r_[ORDINARY[::-1], ORDINARY / 2], rtol=5e-13)


def test_powers_of_zero_and_of_negative_numbers():
    bases, exponents = np.meshgrid([0, -0.5, -1, -3, 1], [0, 0.001, -0.001, 0.5, 1, -1, 2, -2, 3, 41])
    check("pow", bases.ravel(), exponents.ravel(), rtol=1e-13)
