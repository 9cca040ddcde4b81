"""Tables on which a search for a law once failed."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from pymoo.algorithms.moo.nsga2 import NSGA2
from pymoo.optimize import minimize
from scipy import special

import pymoo_trees as pt
from pymoo_trees.proposers.settings import DEPTHS
from pymoo_trees.statistics.correlation import Serial
from pymoo_trees.statistics.likelihood import Squared
from pymoo_trees.statistics.noise import Noise, Observations
from pymoo_trees.trees.genome import Genome, Tree


def draw(low, high, names, n_rows=300):
    return pd.DataFrame(np.random.default_rng(0).uniform(low, high, (n_rows, len(names))), columns=list(names))


def noise(n_rows):
    return np.random.default_rng(1).normal(size=n_rows)


def fitted(X, y, preset="default", **settings):
    return pt.ModularTreeRegressor(preset, pop_size=30, n_gen=2, random_state=0, **settings).fit(X, y)


def rmse(model, X, y):
    return np.sqrt(np.mean((model.predict(X) - y) ** 2))


@pytest.fixture
def brief(monkeypatch):
    monkeypatch.setitem(DEPTHS, "thorough", replace(DEPTHS["thorough"], work=0.25))


@pytest.mark.parametrize("t", [np.arange(1000) / 10, np.sort(draw(0, 100, "t", 1000).t)])
def test_a_sine_of_a_hundred_cycles(t):
    X, wave = pd.DataFrame({"t": t}), 3 * np.sin(2 * np.pi * t + 0.4)
    model = fitted(X, wave + 0.06 * noise(1000)).model_
    assert rmse(model, X, wave) < 0.01
    assert model.formula_size <= 10


def test_constants_that_were_not_fitted_pay_under_serial_noise():
    t = np.arange(200.0)
    y = t + np.convolve(noise(209), np.ones(10), "valid")
    serial = Serial.along(t, np.zeros(200, int), 0).refitted(y - t, 0.0)
    rows = Observations(y, Noise(Squared(), correlation=serial))
    slope = t @ y / (t @ t)
    best, off = (rows.code(each * t, lambda factors: (factors * t)[:, None]).nats for each in (slope, 2 * slope))
    assert off > best + 20


def test_seasons_on_a_curved_trend_of_years():
    X = pd.DataFrame({"t": 1958.2 + np.arange(700) / 12})
    age = X.t - 1958
    y = 315 + 0.8 * age + 0.012 * age**2 + 2.8 * np.sin(2 * np.pi * X.t) + 0.4 * noise(700)
    model = fitted(X, y).model_
    assert rmse(model, X, y) < 0.5
    assert all(1e-6 < abs(value) < 1e6 for value in model.constants.value), model


@pytest.mark.parametrize(
    ("X", "law", "largest"),
    [
        (draw(0, 1, "xy"), lambda X: 2 * np.sin(1.3 * X.x) * np.cos(X.y), 9),
        (draw(1, 5, "abc"), lambda X: 0.4 * X.a * X.b - 1.5 * X.a + 2.5 * X.b + np.log(30 * X.c**2) + 1, 18),
        (draw(-10, 10, "xy"), lambda X: 2.01 * X.x / (14.71 - 4.97 * X.y) + X.x**2 * X.y - X.x * X.y + X.y**2, 26),
        (draw(1, 9, ["price", "supply", "demand"]), lambda X: X.price * np.minimum(X.supply, X.demand), 5),
    ],
)
def test_a_law_of_no_familiar_kind(X, law, largest):
    model, between = fitted(X, law(X), "laws").model_, (X + X.iloc[::-1].to_numpy()) / 2
    np.testing.assert_allclose(model.predict(between), law(between), rtol=1e-6)
    assert model.formula_size <= largest, model


@pytest.mark.parametrize(("start", "rate", "offset"), [(45_300, 0.06, 300), (2010, 0.4, 0)])
def test_growth_in_a_column_far_from_zero_keeps_an_origin(brief, start, rate, offset):
    days = np.arange(0, 60 if offset else 15, 2.0 if offset else 1.0)
    X, clean = pd.DataFrame({"t": start + days}), 40 * np.exp(rate * days) + offset
    y = clean + (10 if offset else 0.03 * clean) * noise(len(days))
    model = fitted(X, y, "laws", loss="squared" if offset else "relative").model_
    assert f"(t - {start})" in model.to_text()
    later = 40 * np.exp(rate * 1.2 * days[-1]) + offset
    assert model.predict(pd.DataFrame({"t": [start + 1.2 * days[-1]]})) == pytest.approx(later, rel=0.08)


@pytest.mark.parametrize(("digits", "is_series"), [(17, True), (17, False), (10, False)])
def test_a_series_that_is_right_to_nine_digits_is_told_from_a_law_that_was_rounded(digits, is_series):
    X = pd.DataFrame({"x": np.random.default_rng(0).uniform(0, 0.2, 300)})
    y = np.exp(X.x) if is_series else 1.1 + 0.9 * X.x + 0.6 * X.x**2 + 0.2 * X.x**3 + 0.3 * X.x**4 + X.x**5
    y = y.map(lambda value: float(f"{value:.{digits}g}"))
    series = pt.fit_formula("a + b*x + c*x^2 + d*x^3 + f*x^4 + g*x^5", X, y)
    assert series.train_error < 1e-15 * y.var()
    proposals = pt.RegressionProblem(X, y).proposals
    assert proposals.is_exact(series.formula, proposals.whole) != is_series


def test_a_missed_law_is_said_to_be_so_and_a_readable_approximation_is_chosen(brief, tmp_path):
    X = draw(0.2, 3, "ab", 500)
    y = special.i0(X.a) * np.arctan(X.b) + special.gammaln(1 + X.a + X.b)
    with pytest.warns(RuntimeWarning, match="law was not found"):
        found = fitted(X, y, "laws")
    assert found.model_.formula_size <= 35
    assert min(model.error for model in found.front_) < found.model_.error
    found.model_.save(tmp_path / "law.json")
    assert f"RMSE of {rmse(found.model_, X, y):.3g}" in " ".join(pt.load(tmp_path / "law.json").summary().split())
    assert "not found" not in fitted(X, X.a / X.b + 0.01 * noise(500), "laws").model_.summary()


@pytest.mark.parametrize("has_pole", [True, False])
def test_evolution_may_use_a_pole_only_if_the_rows_show_one(has_pole):
    X = draw(-3, 3, "xy")
    problem = pt.RegressionProblem(X, (1 / (X.x - 0.7) if has_pole else X.x) + X.y + 0.01 * noise(300))
    minimize(problem, pt.MMTGP(pop_size=12), ("n_gen", 1), seed=0)
    pole = Tree("div", (Tree("input", index=1), Tree("input", index=0, offset=-0.7)))
    spare = problem.space.n_trees - 1
    genome = Genome([pole, *[Tree("constant")] * spare], [True, *[False] * spare])
    assert (problem.evaluate(np.array([[genome]], object))[0, 0] < 1e6) == has_pole


def mutated(problem):
    operators = pt.tree_operators(mutation=pt.LawMutation(share=1.0))
    return pt.Front.from_result(minimize(problem, NSGA2(pop_size=6, **operators), ("n_gen", 4), seed=0)).best("error")


def test_the_mutation_solves_for_a_templates_function():
    X = draw(1, 5, "abc", 100)
    y = X.a**2 / (1.7 + X.b) * np.exp(-X.c)
    assert rmse(mutated(pt.RegressionProblem(X, y, template="f(a, b)*exp(-c)")), X, y) < 1e-8


def test_the_mutation_finds_the_term_that_parts_two_classes():
    X = draw(-2, 2, "abcd", 400)
    labels = X.a * X.b * X.c + 0.05 * noise(400) > 0.3
    model = mutated(pt.ClassificationProblem(X, labels, pt.ModularTrees(), loss="log_loss"))
    assert np.mean(model.predict(X) == labels) > 0.95


def test_a_users_function_is_in_the_bank():
    X, hump = draw(0.5, 5, "pr"), pt.Primitive.from_callable("hump", lambda u: np.sinc(u / np.pi), arity=1)
    model = fitted(X, 2.5 * X.p * np.sinc(1.3 * X.r / np.pi), space={"functions": ["add", "mul", hump]}).model_
    assert model.to_text(4) == "2.5*p*hump(1.3*r)"
