"""The default returns the formula that a careful statistician would, and is right about its error."""

import numpy as np
import pandas as pd
import pytest
import sympy
from pymoo.algorithms.moo.nsga2 import NSGA2
from pymoo.optimize import minimize
from scipy.optimize import curve_fit

import pymoo_trees as pt
from pymoo_trees.formula.description import describe
from pymoo_trees.formula.formula import Formula
from pymoo_trees.formula.inputs import Inputs
from pymoo_trees.formula.sample import Sample
from pymoo_trees.proposers.pruning import pruned, refitted
from pymoo_trees.proposers.substitutes import made_plain
from pymoo_trees.statistics.likelihood import Squared
from pymoo_trees.statistics.noise import Noise, Observations
from pymoo_trees.trees.parser import parse_formula

# R's datasets::attitude (Chatterjee and Price 1977) and the treated rows of datasets::Puromycin (Treloar 1974).
RATING = "43 63 71 61 81 43 58 71 72 67 64 67 69 68 77 81 74 65 65 50 50 64 53 40 63 66 78 48 85 82"
COMPLAINTS = "51 64 70 63 78 55 67 75 82 61 53 60 62 83 77 90 85 60 70 58 40 61 66 37 54 77 75 57 85 82"
CONC = pd.DataFrame({"conc": np.repeat([0.02, 0.06, 0.11, 0.22, 0.56, 1.1], 2)})
RATE = np.array([76, 47, 97, 107, 123, 139, 159, 152, 191, 201, 207, 200.0])


def quick(n_gen=10, **settings):
    return pt.ModularTreeRegressor(pop_size=40, n_gen=n_gen, random_state=0, **settings)


def columns(n_rows, names, low=1, high=5, seed=0):
    random = np.random.default_rng(seed)
    return pd.DataFrame(random.uniform(low, high, (n_rows, len(names))), columns=list(names)), random


def holds(front, X, expected):
    return [model for model in front if np.allclose(model.predict(X), expected, rtol=1e-5)]


def test_the_best_line_is_on_the_front_among_idle_columns():
    X, y = (
        columns(30, "abcde")[0].assign(complaints=np.array(COMPLAINTS.split(), float)),
        np.array(RATING.split(), float),
    )
    line = np.polyval(np.polyfit(X.complaints, y, 1), X.complaints)
    regressor = quick().fit(X, y)
    assert holds(regressor.front_, X, line) == [regressor.model_]


def test_noise_alone_gives_a_constant_and_a_sentence_and_keeps_the_line(tmp_path):
    X, random = columns(40, "ab")
    regressor = quick().fit(X, y := random.normal(3, 1, 40))
    assert regressor.model_.features == [] and regressor.model_.expected_error == pytest.approx(y.var(ddof=1), rel=0.1)
    assert "nothing but a constant" in regressor.front_.remarks(regressor.model_)[0]
    regressor.front_.save(tmp_path / "front.json")
    assert [model.formula_size for model in pt.load(tmp_path / "front.json")].count(5) >= 1
    assert min(model.expected_error for model in regressor.front_) > 0.8 * y.var()  # however closely they fit


def test_a_start_formula_comes_back_as_written_with_its_constants_fitted():
    found = [m for m in quick(start="200*conc/(0.1 + conc)").fit(CONC, RATE).front_ if "/(conc + " in m.to_text()]
    assert found[0].constants.value.tolist() == pytest.approx([212.68, 0.06412], rel=1e-4)
    assert found[0].constants.stderr.tolist() == pytest.approx([6.947, 0.008281], rel=1e-3)


@pytest.mark.parametrize(
    ("start", "law", "guess"),
    [
        ("0.9*u/(v + 1) + w/2.2", lambda X, a, b, c: a * X.u / (X.v + b) + c * X.w, [1.3, 0.7, 0.4]),
        ("2.2*sqrt(u)", lambda X, a: a * np.sqrt(X.u), [2.0]),
    ],
)
def test_a_start_formula_gains_nothing_under_weights(start, law, guess):
    X, random = columns(60, "uvw")
    y, weights = law(X, *guess) + random.normal(0, 0.05, 60), random.uniform(0.5, 2, 60)
    constants = curve_fit(lambda _, *values: law(X, *values), X.u, y, guess, sigma=weights**-0.5)[0]
    (model,) = holds(quick(start=start).fit(X, y, weights).front_, X, law(X, *constants))
    assert model.constants.value.tolist() == pytest.approx(constants, rel=1e-4)


def test_a_third_objective_shows_each_formula_once():
    X, random = columns(80, "ab")
    y = 2 * X.a + 3 * np.sin(X.b) + random.normal(0, 0.3, 80)
    front = (
        quick(objectives=["error", "formula_size", lambda model: abs(model.train_predictions - y).max()])
        .fit(X, y)
        .front_
    )
    texts = [model.to_text(3) for model in front]
    assert len(set(texts)) == len(texts) > 3


def test_constants_vary_by_level_where_the_rows_earn_it():
    t, run = np.tile(np.linspace(0, 5, 30), 4), np.repeat(list("wxyz"), 30)
    sizes, rates = np.repeat([5, 9, 2, 12], 30), np.repeat([0.3, 0.8, 1.4, 0.55], 30)
    y = sizes * np.exp(-rates * t) + np.random.default_rng(0).normal(0, 0.05, 120)
    model = quick().fit(pd.DataFrame({"t": t, "run": run}), y).model_
    assert model.summary().splitlines()[0] == "y = c1[run]*exp(c2[run]*t)"
    assert model.constants.value.tolist() == pytest.approx([5, 9, 2, 12, -0.3, -0.8, -1.4, -0.55], rel=0.05)


def test_a_category_is_one_term_whose_rare_levels_are_shrunk():
    X, random = columns(400, "a")
    effects, codes = random.normal(0, 1, 12), np.r_[0, random.integers(1, 12, 399)]
    y = 5 + 2 * X.a + effects[codes] + random.normal(0, 1, 400) + 3 * (codes == 0)
    model = quick().fit(X := X.assign(kind=[f"k{code:02}" for code in codes]), y).model_
    (name,) = {label.split("[")[0] for label in model.constants.index if "[" in label}
    assert len(model.constants) == 14
    lone = model.constants.value[f"{name}[k00]"]
    assert 0.2 < lone / (lone + y[0] - model.predict(X)[0]) < 0.85
    with pytest.warns(UserWarning, match="not seen"):
        assert model.predict(X.assign(kind="new")).mean() == pytest.approx(y.mean(), abs=0.5)


def test_a_column_of_a_thousand_levels_is_one_term():
    X, random = columns(20_000, "a")
    effects, codes = random.normal(0, 2, 1000), random.integers(1000, size=20_000)
    X["kind"] = pd.Categorical(codes)
    regressor = quick(2).fit(X, y := 2 * X.a + effects[codes] + random.normal(0, 0.5, 20_000))
    assert np.mean((regressor.predict(X) - y) ** 2) < 0.27


def test_a_skewed_target_gets_a_product():
    X, random = columns(300, "abcd")
    y = X.a**1.5 * np.exp(0.5 * X.b - 0.3 * X.c + random.normal(0, 0.05, 300))
    formula = quick().fit(X, y).model_.to_sympy()
    assert formula.is_Mul and formula.has(sympy.exp) and set(map(str, formula.free_symbols)) == set("abc")


def test_no_target_of_an_exact_system_has_debris():
    X, _ = columns(100, "SIR", 100, 9000)
    infections = 3e-5 * X.S * X.I
    y = pd.DataFrame({"dS": -infections, "dI": infections - 0.12 * X.I, "dR": 0.12 * X.I})
    lines = quick(25).fit(X, y).model_.to_text(6).splitlines()
    assert (lines[0], lines[2]) == ("dS = -3e-05*S*I", "dR = 0.12*I")


def test_solved_formulas_keep_to_the_users_functions():
    X, random = columns(60, "ab")
    front = quick(3, space={"functions": ["add", "mul"]}).fit(X, np.log(X.a) * 5 + random.normal(0, 0.05, 60)).front_
    assert all(model.to_sympy().is_polynomial() for model in front) and len(front) > 2


def test_the_sampling_and_the_archive_work_under_a_stock_algorithm():
    X, _ = columns(80, "abc")
    problem = pt.RegressionProblem(X, 3 * X.a * X.b**1.5 / X.c**2)
    algorithm = NSGA2(pop_size=20, archive=pt.FrontArchive(), **pt.tree_operators(sampling=pt.LawSampling()))
    seen = []
    result = minimize(problem, algorithm, ("n_gen", 4), seed=0, callback=lambda run: seen.extend(run.off))
    assert pt.Front.from_result(result).best().to_text(4) == "3*a*b**1.5/c**2"
    least = pd.DataFrame([one.get("size", "error") for one in seen if one.F[0] < 1e30]).groupby(0)[1].min()
    assert dict(zip(*result.archive.get("size", "error"), strict=True)) == least.to_dict()


@pytest.mark.parametrize(
    ("cluttered", "plain"),
    [
        ("0.02*(a + 150)*(b + 100) - 300", "2*a + 3*b"),
        ("2000*tanh(0.001*a) + 3*b", "2*a + 3*b"),
        ("0.001*b + 0.92*(sin(3.001*a) + 4.7)^1.031 - 4.54", "sin(3*a)"),
        ("-1e-8*a*(b - 2e8)", "2*a"),
    ],
)
def test_pruning_sweeps_away_debris(cluttered, plain):
    X, _ = columns(300, "ab")
    inputs = Inputs.fit(X)
    formula, truth = (Formula.of_guesses(parse_formula(text, inputs.names), inputs) for text in (cluttered, plain))
    rows = Sample(inputs, inputs.compact(X), Observations(np.zeros(300), Noise(Squared())))
    y = rows.predictions(truth) + np.random.default_rng(0).normal(0, 0.05, 300)
    rows = Sample(inputs, rows.matrix, Observations(y, Noise(Squared())))
    found = pruned(refitted(formula.simplified(), rows), rows).formula
    assert found.bound.size <= truth.bound.size + 2 and found.bound.size < formula.bound.size
    np.testing.assert_allclose(rows.predictions(found), rows.predictions(truth), atol=0.03)


def test_a_formula_that_blows_up_between_the_rows_is_charged_for_it():
    x = np.r_[np.linspace(0, 1, 30), np.linspace(3, 4, 30)]
    X, y = pd.DataFrame({"x": x}), x + np.random.default_rng(0).normal(0, 0.1, 60)
    rows = Sample(inputs := Inputs.fit(X), inputs.compact(X), Observations(y, Noise(Squared())))
    tame, wild = (
        Formula.of_guesses(parse_formula(f"x + {top}*exp(-30*(x - 2)^2)", ["x"]), inputs) for top in (0.5, 5000)
    )
    assert describe(tame.simplified(), rows).excursion == 0 and describe(wild.simplified(), rows).excursion > 10


def test_the_printed_formula_has_the_digits_that_its_predictions_need():
    """R's `pressure`: the vapour pressure of mercury (Weast 1973)."""
    X = pd.DataFrame({"t": np.arange(0.0, 361, 20)})
    y = [2e-4, 0.0012, 0.006, 0.03, 0.09, 0.27, 0.75, 1.85, 4.2, 8.8, 17.3, 32.1, 57, 96, 157, 247, 376, 558, 806]
    for model in quick().fit(X, y).front_:
        printed = sympy.lambdify("t", sympy.sympify(str(model), {"min": sympy.Min, "max": sympy.Max}))
        assert abs([printed(t) for t in X.t] - model.predict(X)).max() < np.sqrt(model.train_error)


def test_a_search_of_noise_ends_early_unless_its_length_is_given():
    X, random = columns(40, "ab")
    y = X.a + random.normal(0, 1, 40)
    short, full = (pt.ModularTreeRegressor(pop_size=16, n_gen=n_gen, random_state=0).fit(X, y) for n_gen in (None, 30))
    assert (short.stop_reason_, full.stop_reason_) == ("settled", "n_gen")
    assert 8 <= short.n_gen_ < full.n_gen_ == 30


def test_a_search_that_is_run_without_minimize_keeps_the_solved_formulas():
    X, _ = columns(30, "ab")
    operators = pt.tree_operators(sampling=pt.LawSampling())
    problem = pt.RegressionProblem(X, 2 * X.a**1.5 / X.b)
    results = (NSGA2(pop_size=6, **operators).setup(problem, termination=("n_gen", 1), seed=0).run(),)
    results += (minimize(problem, NSGA2(pop_size=6, **operators), ("n_gen", 1), seed=0),)
    stepped, minimized = ([str(model) for model in pt.Front.from_result(each)] for each in results)
    assert stepped == minimized


def test_every_spelling_of_a_known_curve_has_one_length():
    dose = pd.DataFrame({"conc": np.repeat([0.5, 1, 2, 4, 8, 15, 30], 3) * 1e-6})
    y = 8 / (1 + (dose.conc / 3e-6) ** 3) + np.random.default_rng(0).normal(0, 0.5, 21)
    spellings = [
        ("d/(1 + (conc/EC50)^b)", {"d": 8, "EC50": 3e-6, "b": 3}),
        ("d/(1 + exp(b*(log(conc) - m)))", {"d": 8, "m": -12.7, "b": 3}),
        ("d*K^b/(K^b + conc^b)", {"d": 8, "K": 3e-6, "b": 3}),
        ("d - d/(1 + exp(-a - b*log(conc)))", {"d": 8, "a": 38, "b": 3}),
    ]
    lengths = [pt.fit_formula(text, dose, y, guess=guess).description_length for text, guess in spellings]
    assert np.ptp(lengths) < 1e-3
    assert max(lengths) < pt.fit_formula("d*exp(-k*conc)", dose, y).description_length - 2


@pytest.mark.parametrize("seed", range(2))
def test_a_start_that_is_right_is_chosen_as_it_stands(seed):
    X, random = columns(80, "uvw", seed=seed)
    y = 0.65 * X.u / (X.v + 1) + X.w / 3.5 + random.normal(0, 0.01, 80)
    model = quick(start="0.65*u/(v + 1) + w/3.5").fit(X, y).model_
    assert model.constants.value.tolist() == pytest.approx([0.65, 1, 1 / 3.5], rel=0.05)


def plain(text, X, y):
    inputs = Inputs.fit(X)
    rows = Sample(inputs, inputs.compact(X), Observations(np.asarray(y, float), Noise(Squared())))
    formula = Formula.of_guesses(parse_formula(text, inputs.names), inputs).simplified()
    return pt.Model.of_formula(made_plain(refitted(formula, rows), rows, lambda _: True, set()).formula, ["y"])


def test_a_wave_stays_only_where_the_rows_show_one():
    X, random = columns(100, "a")
    noise = random.normal(0, 0.2, 100)
    assert plain("2*sin(2.1*a)", X, 2 * np.sin(2.1 * X.a) + noise).to_sympy().has(sympy.sin)
    bent = plain("2*sin(0.6*a)", X, 2 * np.sin(0.6 * X.a) + noise)
    assert bent.to_sympy().is_polynomial() and np.std(bent.predict(X) - 2 * np.sin(0.6 * X.a)) < 0.06


def test_a_high_power_of_a_year_gives_way():
    X, random = columns(100, ["year"], 1950, 2010)
    model = plain("1e-50*year^16", X, 1e-50 * X.year**16 + random.normal(0, 10, 100))
    assert not model.to_sympy().has(sympy.Pow) and abs(model.constants.value).min() > 1e-8


def test_two_levels_need_one_indicator():
    X, random = columns(60, "a")
    X["kind"] = ["p", "q"] * 30
    y = np.where(X.kind == "p", 2 * X.a, 5) + random.normal(0, 0.1, 60)
    model = plain("2*a*`kind=p` + 5*`kind=q`", X, y)
    assert len(model.to_sympy().free_symbols) == 2 and np.std(model.predict(X) - y) < 0.12


def test_growth_over_calendar_years_is_written_from_an_origin():
    t = pd.DataFrame({"t": np.arange(2010.0, 2025)})
    y = 3 * np.exp(0.4 * (t.t - 2010)) * (1 + np.random.default_rng(0).normal(0, 0.05, 15))
    model = quick(loss="relative").fit(t, y).model_
    assert model.constants.value.tolist() == pytest.approx([3, 0.4], rel=0.06) and "t - 2010" in str(model)


def test_every_one_of_many_levels_gets_its_own_decay():
    random, n_levels = np.random.default_rng(0), 40
    t, level = np.tile(np.linspace(0, 5, 10), n_levels), np.repeat(np.arange(n_levels), 10)
    clean = random.uniform(2, 10, n_levels)[level] * np.exp(-random.uniform(0.2, 1.5, n_levels)[level] * t)
    X = pd.DataFrame({"t": t, "g": pd.Categorical(level)})
    model = quick(3).fit(X, clean + random.normal(0, 0.05, len(t))).model_
    assert np.std(model.predict(X) - clean) < 0.03 and len(model.constants) <= 2 * n_levels + 2
