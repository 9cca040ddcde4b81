"""The fitter: units, bounds, columns far from 0 and aliases change nothing, and convergence means it."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import lsq_linear

import pymoo_trees as pt
from pymoo_trees.statistics import fitting
from pymoo_trees.statistics.likelihood import Squared
from pymoo_trees.statistics.noise import Noise, Observations

pytestmark = pytest.mark.filterwarnings("error")

X = np.linspace(0.2, 5, 25)
NOISE = np.random.default_rng(0).normal(size=120)
DECAY = 3 * np.exp(-0.8 * X) + 1 + 0.03 * NOISE[:25]
YEARS = np.arange(2010.0, 2025)


class Linear:
    def __init__(self, design):
        self.design = design

    def values(self, constants):
        return self.design @ constants

    def jacobian(self, constants, factors=1.0):
        return self.design * np.reshape(factors, (-1, 1))


@settings(max_examples=12, derandomize=True, deadline=None)
@given(st.integers(-30, 30), st.integers(-30, 30), st.booleans(), st.booleans())
def test_units_rescale_the_values_and_errors_and_nothing_else(x_power, y_power, is_bounded, is_guessed):
    text, units = "A*exp(-k*x) + c", 10.0 ** np.array([y_power, -x_power, y_power])
    options = {"bounds": dict.fromkeys("Akc", (0, None))} if is_bounded else {}
    options |= {"guess": dict(zip("Akc", units, strict=True))} if is_guessed else {}
    plain = pt.fit_formula(text, {"x": X}, DECAY, guess={"A": 3, "k": 1, "c": 1})
    scaled = pt.fit_formula(text, {"x": X * 10.0**x_power}, DECAY * 10.0**y_power, **options)
    np.testing.assert_allclose(scaled.constants.div(units, axis=0), plain.constants, rtol=1e-5)


@pytest.mark.parametrize("guess", [None, {"h": 0}, {"h": 1}])
def test_a_bound_that_does_not_bind_changes_nothing(guess):
    f = 2e14 * X
    energy = 6.6e-34 * f * (1 + 0.01 * NOISE[:25])
    model = pt.fit_formula("h*f", {"f": f}, energy, guess=guess, bounds={"h": (0, None)})
    assert model.constants.value["h"] / (energy @ f / (f @ f)) == pytest.approx(1)


def test_a_fit_leaves_the_bounds_on_which_it_starts():
    y = 7e5 + 4e3 * X + 100 * NOISE[:25]
    model = pt.fit_formula("a*x + b", {"x": X}, y, guess={"a": 0, "b": 0}, bounds=dict.fromkeys("ab", (0, None)))
    np.testing.assert_allclose(model.constants.value, np.polyfit(X, y, 1))


@pytest.mark.parametrize("seed", range(6))
def test_bounds_that_bind_give_what_scipy_gives(seed):
    random = np.random.default_rng(seed)
    design, y = random.normal(size=(30, 12)) + 3 * random.normal(size=(30, 1)), random.normal(size=30)
    bounds = np.full(12, -0.1), np.full(12, 0.15)
    found = fitting.fit(Linear(design), np.zeros(12), Observations(y, Noise(Squared())), bounds)
    assert found.converged
    np.testing.assert_allclose(found.values, lsq_linear(design, y, bounds, "bvls").x, atol=1e-8)


def test_a_fit_that_meets_a_wall_has_not_converged():
    class Walled(Linear):
        def values(self, constants):
            return super().values(constants) if constants[0] < 1 else np.full(len(X), np.nan)

    found = fitting.fit(Walled(X[:, None]), np.zeros(1), Observations(2 * X, Noise(Squared())))
    assert not found.converged and 0.99 < found.values[0] < 1


@pytest.mark.parametrize("guess", [None, {"k": 0.1}, {"k": 0.15, "A": 1e-130}])
@pytest.mark.parametrize("loss", ["squared", "relative"])
def test_calendar_years_are_an_ordinary_column(guess, loss):
    y = 5 * np.exp(0.2 * (YEARS - 2010)) * (1 + 0.05 * NOISE[:15])
    near = pt.fit_formula("A*exp(k*(t - 2010))", {"t": YEARS}, y, loss=loss)
    far = pt.fit_formula("A*exp(k*t)", {"t": YEARS}, y, guess=guess, loss=loss)
    np.testing.assert_allclose(far.constants.loc["k"], near.constants.loc["k"], rtol=1e-3)
    low, high = far.constants.loc["A", ["low", "high"]]
    np.testing.assert_allclose(
        np.log([high, low]), np.log(5) - 2010 * far.constants.loc["k", ["low", "high"]], rtol=0.01
    )
    np.testing.assert_allclose(far.predict_interval({"t": [2025]}), near.predict_interval({"t": [2025]}), rtol=1e-5)


@pytest.mark.parametrize("rate", [0.4, -0.4, 0.7])
def test_a_constant_that_no_float_holds_is_refused(rate):
    with pytest.raises(pt.InputError, match=r"constant A.*\(t - 2010\)"):
        pt.fit_formula("A*exp(k*t)", {"t": YEARS}, np.exp(rate * (YEARS - 2010)) * (1 + 0.05 * NOISE[:15]))


def test_timestamps_are_an_ordinary_column():
    seconds = np.arange(25.0) * 4
    near, far = (pt.fit_formula("a + b*t", {"t": seconds + origin}, DECAY) for origin in (0, 1.7e9))
    np.testing.assert_allclose(far.constants.iloc[1, :2], near.constants.iloc[1, :2], rtol=1e-6)


@pytest.mark.parametrize(
    ("text", "first", "truth"),
    [
        ("A*sin(2*pi*t/P + p) + c", 0, [3, 12, 0.7, 10]),
        ("A*sin(2*pi*t/P + p) + c", 601, [3, 12, -2.5, 10]),
        ("A*cos(w*t + p) + c", 1, [3, 0.9, 2.9, 10]),
        ("A*sin(w*(t - s)) + c", 0, [3, 0.5, 2, 10]),
    ],
)
def test_of_equal_waves_the_plainest_is_given(text, first, truth):
    t = pd.DataFrame({"t": first + np.arange(120.0)})
    names = [name for name in text.replace("sin", "").replace("cos", "").replace("pi", "") if name in "APpwsc"]
    y = t.eval(text, engine="python", local_dict={}, resolvers=[dict(zip(names, truth, strict=True)), {"pi": np.pi}])
    model = pt.fit_formula(text, t, y.to_numpy() + 0.01 * NOISE)
    np.testing.assert_allclose(model.constants.value[names], truth, rtol=0.01)


def test_the_relative_loss_gives_the_mean_as_a_gamma_model_does():
    y = np.r_[np.ones(99), 1000]
    assert pt.fit_formula("c", np.c_[y], y, loss="relative").constants.value["c"] == pytest.approx(10.99)


def test_the_curve_of_a_hundred_cycles_is_drawn_as_it_is():
    from matplotlib.figure import Figure

    t = np.linspace(0, 100, 1000)
    y = np.sin(2 * np.pi * t)
    model = pt.fit_formula("A*sin(w*t)", {"t": t}, y)
    line = model.plot_fit({"t": t}, y, figure=Figure()).axes[0].lines[0]
    np.testing.assert_allclose(np.interp(t, *line.get_data()), y, atol=0.02)
