"""Known formulas with thresholds, and with functions past the usual ones."""

import numpy as np
import pandas as pd
import pytest
from scipy import special

import pymoo_trees as pt

# Roszman1, of NIST's Statistical Reference Datasets.
ENERGY = [-4868.68, -4868.09, -4867.41, -3375.19, -3373.14, -3372.03, -2473.74, -2472.35, -2469.45, -1894.65, -1893.40]
ENERGY += [-1497.24, -1495.85, -1493.41, -1208.68, -1206.18, -1206.04, -997.92, -996.61, -996.31, -834.94, -834.66]
ENERGY += [-710.03, -530.16, -464.17]
DEFECTS = [0.252429, 0.252141, 0.251809, 0.297989, 0.296257, 0.295319, 0.339603, 0.337731, 0.333820, 0.389510]
DEFECTS += [0.386998, 0.438864, 0.434887, 0.427893, 0.471568, 0.461699, 0.461144, 0.513532, 0.506641, 0.505062]
DEFECTS += [0.535648, 0.533726, 0.568064, 0.612886, 0.624169]
RNG = np.random.default_rng(0)
X = pd.DataFrame({"x": RNG.uniform(0, 10, 150), "site": RNG.choice(["north", "south"], 150)})
x, NOISE = X.x, RNG.normal(0, 0.05, 150)


@pytest.mark.parametrize("guess", [None, {"b1": 0.1, "b2": -1e-5, "b3": 1000, "b4": -100}])
def test_roszman1_has_its_certified_values(guess):
    table = pd.DataFrame({"x": ENERGY})
    model = pt.fit_formula("b1 - b2*x - arctan(b3/(x - b4))/pi", table, DEFECTS, guess=guess, noise="independent")
    np.testing.assert_allclose(
        model.constants.value, [0.20196866396, -6.1953516256e-6, 1204.4556708, -181.34269537], 1e-6
    )
    np.testing.assert_allclose(
        model.constants.stderr, [1.9172666023e-2, 3.2058931691e-6, 74.050983057, 49.573513849], 1e-5
    )


@pytest.mark.parametrize(
    ("text", "truth"),
    [
        ("a + b*x + d*(x > c)", 1 + 0.5 * x + 3 * (x > 6.2)),
        ("where(x < c, a*x, b + d*log(x - 5))", np.where(x < 7, 2 * x, 3 + np.log(abs(x - 5)))),
        ("a + b*sign(x - c)", 2 - np.sign(x - 0.9)),
        ("h*(low < x < high) + a", 4 * x.between(2, 3.5)),
        ("where(x > t0, A*exp(-k*(x - t0)), 0)", np.where(x > 4, 5 * np.exp(-0.5 * (x - 4)), 0)),
        ("where(x < c, a*x, a*c + b*(x - c))", np.minimum(2 * x, 8 - 0.5 * (x - 4))),
        ("a*(x > c[site])", 3 * (x > np.where(X.site == "north", 2, 8))),
        ("a*floor(x/w)", 2 * np.floor(x / 2.7)),
    ],
)
def test_thresholds_are_found_without_a_guess(text, truth):
    model = pt.fit_formula(text, X, truth + NOISE)
    assert abs(model.predict(X) - truth).max() < 0.06
    assert (model.constants.stderr < 0.3).all()


def test_a_guess_outside_the_rows_and_bounds():
    y = 3 * (x > 2) + (x > 7) + NOISE
    guess = {"a": 0, "b": 1, "c": 50}
    assert pt.fit_formula("a + b*(x > c)", X, y, guess=guess).constants.value["c"] == pytest.approx(2, abs=0.15)
    assert 5 <= pt.fit_formula("a + b*(x > c)", X, y, bounds={"c": (5, 10)}).constants.value["c"] <= 7.1


def test_the_limits_of_a_threshold_hold():
    guess, hits, rng = {"a": 0, "b": 1, "c": 5}, [], np.random.default_rng(1)
    for _ in range(30):
        table = pd.DataFrame({"x": rng.uniform(0, 10, 80)})
        y = (table.x > 5) + rng.normal(0, 0.4, 80)
        threshold = pt.fit_formula("a + b*(x > c)", table, y, guess=guess, noise="independent").constants.loc["c"]
        hits.append(threshold.low <= 5 <= threshold.high and threshold.high - threshold.low < 4)
    assert np.mean(hits) >= 0.88


def test_a_callable_in_a_known_formula():
    j0 = pt.Primitive.from_callable("j0", special.j0)
    model = pt.fit_formula("A*j0(k*x)", X, 2.5 * special.j0(1.3 * x), primitives=[j0])
    np.testing.assert_allclose(abs(model.constants.value), [2.5, 1.3])
    np.testing.assert_allclose(model.refit(X, 3 * special.j0(1.25 * x)).predict(X), 3 * special.j0(1.25 * x), atol=1e-9)
