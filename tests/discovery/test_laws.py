"""The solvers, on laws made up here. SymPy's evaluation on new rows is the judge."""

import warnings
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import sympy
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from scipy import optimize

from pymoo_trees import InputError
from pymoo_trees.formula.formula import Formula, literal
from pymoo_trees.formula.inputs import Inputs
from pymoo_trees.formula.sample import Sample
from pymoo_trees.proposers.edits import search
from pymoo_trees.proposers.edits.parts import bracket, call, column, term
from pymoo_trees.proposers.edits.pool import Loss, Pool
from pymoo_trees.proposers.edits.reduction import reduced
from pymoo_trees.proposers.edits.table import Columns
from pymoo_trees.proposers.edits.translation import read, written
from pymoo_trees.proposers.laws import extend, propose
from pymoo_trees.proposers.settings import DEPTHS
from pymoo_trees.results.model import Model
from pymoo_trees.statistics.likelihood import Absolute, Poisson, Power, Relative, Squared
from pymoo_trees.statistics.noise import Noise, Observations
from pymoo_trees.trees.modular import ModularTrees
from pymoo_trees.trees.parser import parse_formula

SCIENCE = frozenset(ModularTrees().functions)
SQUARED = Squared()


@pytest.fixture
def brief(monkeypatch):
    """On noisy rows, a thorough search goes on long after it has found these laws."""
    monkeypatch.setitem(DEPTHS, "thorough", replace(DEPTHS["thorough"], work=0.3))


def table(n_rows=300, seed=0, **ranges):
    random = np.random.default_rng(seed)
    return pd.DataFrame({name: random.uniform(low, high, n_rows) for name, (low, high) in ranges.items()})


def values(law, X):
    return np.asarray(sympy.lambdify(list(X), sympy.sympify(law))(*X.to_numpy(float).T), float)


def sample_of(X, y, likelihood=SQUARED, weights=None, is_known=False):
    inputs = Inputs.fit(X)
    return Sample(inputs, inputs.compact(X), Observations(np.asarray(y, float), Noise(likelihood, weights, is_known)))


def model_of(formula):
    return Model.of_formula(formula, ["y"])


def form_of(text, sample):
    expression = literal(parse_formula(text, sample.inputs.names), sample.inputs)
    return Formula.of_numbers(expression, sample.inputs)


def noise(n_rows, seed=1):
    return np.random.default_rng(seed).normal(size=n_rows)


def assert_is_law(formula, law, X):
    """It is about as short as the law, and equals it halfway between rows."""
    model, between = model_of(formula), (X + X.iloc[::-1].to_numpy()) / 2
    np.testing.assert_allclose(values(model.to_sympy(), between), values(law, between), rtol=1e-7)
    assert model.formula_size <= len(list(sympy.preorder_traversal(sympy.sympify(law)))) + 4, model.to_text()


@pytest.mark.parametrize(
    "law",
    [
        "3.7*a**1.5*b/c**2",
        "1.9*a*exp(-0.7*b/c)",
        "a**2*tanh(0.6*b*c)",
        "a/sqrt(1 + 0.3*b**2*c)",
        "2.1*a*b - 0.8*c**2 + 1.3*log(a)",
        "sqrt(1.7*a**2 + 0.6*b*c)",
        "(a + 1.4*b)/(1 + 0.7*b*c)",
        "log(2.2*a + 0.9*b*c)",
        "a*cos(b)/sin(0.5*c)",
    ],
)
def test_a_clean_law_is_solved(law):
    X = table(a=(1, 4), b=(1, 4), c=(1, 4))
    assert_is_law(propose(sample_of(X, values(law, X)), SCIENCE, "thorough")[0], law, X)


@pytest.mark.parametrize("law", ["1.3*a/(exp(b*c/d) + exp(-b*c/d))", "a - 0.7*b*log(c/d)"])
def test_a_law_in_a_product_of_columns_is_solved(law):
    X = table(a=(1, 3), b=(1, 3), c=(1, 3), d=(1, 3))
    assert_is_law(propose(sample_of(X, values(law, X)), SCIENCE, "thorough")[0], law, X)


def test_a_curve_that_a_short_series_follows_closely_is_told_from_it():
    X, law = table(a=(1, 3), b=(1, 3), c=(1, 3)), "a*b/(exp(0.2*b/c) - 1)"
    assert_is_law(propose(sample_of(X, values(law, X)), SCIENCE, "thorough")[0], law, X)


def test_a_reduction_gives_the_values_that_a_part_should_have_had():
    X = table(a=(1, 3), b=(1, 3), c=(1, 3))
    sample = sample_of(X, values("3*a + a**2*sin(b/c)", X))
    y, pool = sample.observations.y, Pool(columns := Columns(sample, SCIENCE, range(3)), 0)
    pool.reset(np.arange(len(y)), Loss.absolute(y, np.ones(len(y))), 20.0)
    imitation = call("tanh", term(1.3, column(1), column(2, -1)))
    dear = term(1, column(0, 2), imitation._replace(price=45.0))._replace(price=50.0)
    formula = bracket(term(3, column(0)), dear)
    reduction = reduced(formula, y, pool.values, np.random.default_rng(0))
    assert pool.values(reduction.quantity) == pytest.approx(X.b / X.c)
    assert reduction.values == pytest.approx(np.sin(X.b / X.c), abs=1e-6)
    (law,) = reduction.undone(bracket(term(1, call("sin", term(1, column(0))))))
    pool.adopt(law)
    assert_is_law(written(pool.best()[0], columns), "3*a + a**2*sin(b/c)", X)


def test_whole_bases_are_shown():
    X = pd.DataFrame(np.random.default_rng(0).integers(1, 9, (200, 4)), columns=list("abcd")).astype(float)
    formula = propose(sample_of(X, values("2**a*3**b*5**c*7**d", X)), SCIENCE)[0]
    assert sympy.sympify(model_of(formula).to_text()) == sympy.sympify("2**a*3**b*5**c*7**d")


@pytest.mark.parametrize("law", ["a/(b*c)", "a*b/c**2"])
def test_columns_may_span_four_decades(law):
    X = 10 ** table(200, a=(-2, 2), b=(-2, 2), c=(-2, 2))
    assert model_of(propose(sample_of(X, values(law, X)), SCIENCE)[0]).to_text() == law


def test_rows_may_lie_on_both_sides_of_a_pole():
    X, law = table(m=(1, 5), z=(-10, 10), v=(1, 5)), "9.81*m*z**2/(z + 1) + m*v**2"
    assert_is_law(propose(sample_of(X, values(law, X)), SCIENCE, "thorough")[0], law, X)


@pytest.mark.parametrize("n_rows", [80, 81])  # the second has a row at 0
def test_a_cube_root_is_real(n_rows):
    x = np.linspace(-8, 8, n_rows)
    model = model_of(propose(sample_of(x[:, None], np.cbrt(x)), SCIENCE)[0])
    np.testing.assert_allclose(model.predict([[-27.0], [64.0]]), [-3, 4])


@pytest.mark.parametrize("span", [1e3, 1e7])
def test_timestamps_give_their_difference(span):
    X = table(start=(1.7e9, 1.7e9 + span), end=(10, 600)).round()
    X["end"] += X.start
    assert model_of(propose(sample_of(X, X.end - X.start), SCIENCE)[0]).to_text() == "end - start"


@pytest.mark.parametrize(
    ("law", "constants"),
    [
        ("6.1*x/(1.3 + x)", [6.1, 1.3]),
        ("4.2*exp(-0.6*x)", [4.2, 0.6]),
        ("1.4*x**1.83", [1.4, 1.83]),
        ("2.2*sin(1.7*x)", [2.2, 1.7]),
        ("3.3*exp(-((x - 2.4)/0.7)**2)", [3.3, 2.4, 0.7]),
    ],
)
def test_a_noisy_curve_has_the_textbooks_constants(law, constants):
    X = table(40, x=(0.5, 5), idle=(0.5, 5))
    y = values(law, X)
    formula = propose(sample_of(X, y + 0.02 * y.std() * noise(40)), SCIENCE)[0]
    np.testing.assert_allclose(formula.parameters.values, constants, rtol=0.04)


def test_a_mixture_is_taken_apart(brief):
    X, law = table(120, x=(0, 10)), "5.2*exp(-0.31*x) + 2.3*exp(-((x - 6.1)/0.8)**2)"
    formula = propose(sample_of(X, values(law, X) + 0.01 * noise(120)), SCIENCE, "thorough")[0]
    np.testing.assert_allclose(sorted(formula.parameters.values), [0.31, 0.8, 2.3, 5.2, 6.1], rtol=0.02)


def test_three_close_decays_are_told_apart():
    X, law = pd.DataFrame({"x": np.linspace(0, 2, 30)}), "0.4*exp(-0.7*x) + 1.1*exp(-2.3*x) + 1.7*exp(-4.1*x)"
    formula = propose(sample_of(X, values(law, X)), SCIENCE, "thorough")[0]
    np.testing.assert_allclose(sorted(formula.parameters.values), [0.4, 0.7, 1.1, 1.7, 2.3, 4.1], rtol=1e-5)


def test_noise_alone_gives_a_constant():
    assert not model_of(propose(sample_of(table(30, a=(1, 5), b=(1, 5)), 3 + noise(30)), SCIENCE)[0]).features


def test_a_wide_and_long_table_with_categories_is_screened():
    X = table(5000, **{f"x{at}": (1, 5) for at in range(40)})
    X.insert(0, "kind", np.resize(["p", "q", "r"], 5000))
    sample = sample_of(X, X.x7 * X.x31 / X.x18)
    first, second = (model_of(propose(sample, SCIENCE)[0]).to_text() for _ in range(2))
    assert first == second == "x7*x31/x18"


@pytest.mark.parametrize("row", range(3))
def test_a_column_may_vary_in_a_single_row_of_many(row):
    x = 1.0 * (np.arange(600) == row)
    assert propose(sample_of(x[:, None], 50 * x + noise(600)), SCIENCE)


def test_rows_count_by_their_weights():
    X = table(60, a=(1, 5), b=(1, 5))
    is_spoilt = np.arange(60) < 20
    sample = sample_of(X, np.where(is_spoilt, 100, X.a / X.b), weights=1.0 - is_spoilt)
    assert model_of(propose(sample, SCIENCE)[0]).to_text() == "a/b"


def test_only_the_allowed_functions_are_offered():
    X = table(50, a=(1, 5), b=(1, 5))
    formulas = propose(sample_of(X, np.exp(-X.a) / np.sqrt(X.b)), {"add", "mul"})
    assert formulas
    for formula in formulas:
        assert sympy.sympify(model_of(formula).to_text()).is_polynomial()


def test_an_unknown_depth_is_refused():
    with pytest.raises(InputError, match="depth"):
        propose(sample_of([[1.0], [2.0], [3.0]], [1, 2, 3]), SCIENCE, "endless")


@pytest.mark.parametrize(("absolute", "relative", "kind"), [(1, 0, Squared), (0, 0.02, Relative), (0.05, 0.02, Power)])
def test_the_kind_of_noise_is_found(absolute, relative, kind):
    X = 10 ** table(400, a=(-1, 1), b=(-1, 1))
    y = values("2.7*a**2/b", X)
    sample = sample_of(X, y + np.hypot(absolute, relative * y) * noise(400))
    formula = sample.fit(form_of("2.6*a**2/b", sample)).formula
    assert type(sample.choose_noise(formula).observations.likelihood) is kind
    known = sample_of(X, y, weights=np.ones(400), is_known=True)
    assert known.choose_noise(formula) is known


def test_a_law_is_found_under_relative_noise(brief):
    X = 10 ** table(200, a=(-2, 2), b=(-2, 2))
    y = values("2.7*a**2/(1 + 0.4*b)", X) * (1 + 0.01 * noise(200))
    formula = propose(sample_of(X, y), SCIENCE, "thorough")[0]
    np.testing.assert_allclose(model_of(formula).predict(X), values("2.7*a**2/(1 + 0.4*b)", X), rtol=0.005)
    assert len(formula.parameters.values) == 2


@pytest.mark.parametrize(
    ("rough", "law"),
    [
        ("1.1*a**1.43*b**0.02 + 0.3", "1.3*a**1.5"),
        ("5.9 - 7.1/(a + 1.2)", "6.1*a/(1.3 + a)"),
        ("2.2*Max(a, 1.2*b)**1.9", "2.4*Max(a, 1.2*b)**2"),
    ],
)
def test_a_search_goes_on_from_a_known_formula(rough, law):
    X = table(80, a=(1, 5), b=(1, 5))
    sample = sample_of(X, values(law, X))
    known = [form_of(rough.replace("Max", "max"), sample)]
    assert_is_law(propose(sample, SCIENCE, known=known)[0], law, X)


def test_a_power_is_not_rounded_against_its_error():
    X = table(80, a=(1, 5))
    sample = sample_of(X, 1.3 * X.a**1.93 + 0.01 * noise(80))
    assert propose(sample, SCIENCE)[0].parameters.values[1] == pytest.approx(1.93, abs=0.002)


@pytest.mark.parametrize("law", ["1.7*a*b + 0.6*c/a", "1.7*a*b*exp(-0.2*c)"])
def test_the_residuals_show_how_to_extend_a_formula(law):
    X = table(a=(1, 5), b=(1, 5), c=(1, 5))
    sample = sample_of(X, values(law, X))
    assert_is_law(extend(form_of("1.7*a*b", sample), sample, SCIENCE)[0], law, X)


def pool_on(sample):
    columns = Columns(sample, SCIENCE, range(len(sample.inputs)))
    pool = Pool(columns, seed=0)
    pool.reset(np.arange(len(sample)), Loss.absolute(sample.observations.y, np.ones(len(sample))), evidence=20)
    return columns, pool


def test_the_kernels_fit_agrees_with_scipy():
    x = np.linspace(0.5, 4, 50)
    y = 2 * x**1.3 / (1 + 0.5 * np.exp(0.8 * x)) + 0.01 * noise(50)
    sample = sample_of(x[:, None], y)
    columns, pool = pool_on(sample)
    pool.adopt(read(form_of("1.6*x0**1.1/(1 + 0.7*exp(0.6*x0))", sample), columns), prunes=False)

    def curve(x, a, p, b, k):
        return a * x**p / (1 + b * np.exp(k * x))

    best = curve(x, *optimize.curve_fit(curve, x, y, [2, 1.3, 0.5, 0.8])[0])
    np.testing.assert_allclose(pool.values(pool.best()[0]), best, atol=1e-3)


_powers = st.sampled_from([1, -1, 2, -2, 3])
_coefficients = st.sampled_from([1, -1, 0.4, -0.7, 1.3])
_factors = st.recursive(
    st.builds(column, st.integers(0, 2), _powers),
    lambda factors: st.builds(
        lambda name, terms, power: call(name, *terms, power=power) if name else bracket(*terms, power=power),
        st.sampled_from(["", "", "sin", "cos", "exp", "log"]),
        st.tuples(
            st.builds(term, _coefficients, factors),
            st.builds(term, _coefficients) | st.builds(term, _coefficients, factors),
        ),
        _powers,
    ),
    max_leaves=4,
)


@settings(max_examples=100, derandomize=True, deadline=None)
@given(st.lists(st.lists(_factors, min_size=1, max_size=2), min_size=1, max_size=2))
def test_the_normal_form_and_the_written_formula_keep_the_values(products):
    X, whole = table(60, a=(1, 2), b=(-2, -1), c=(-2, 2)), bracket(*(term(1.7, *factors) for factors in products))
    with np.errstate(all="ignore"):
        y = pool_on(sample_of(X, noise(60)))[1].values(whole)
        assume(np.isfinite(y).all() and 1e-3 < y.std() < 1e4)
        sample = sample_of(X, y)
        columns, pool = pool_on(sample)
        pool.adopt(whole, prunes=False)
        for member in pool.best():
            np.testing.assert_allclose(sample.predictions(written(member, columns)), y, rtol=1e-6, atol=1e-7)


_COLUMNS = [
    lambda random, n: random.uniform(1, 5, n),
    lambda random, n: random.normal(size=n),
    lambda random, n: np.zeros(n),
    lambda random, n: np.full(n, 7.0),
    lambda random, n: random.integers(0, 2, n) * 1.0,
    lambda random, n: np.arange(n) * 1.0,
    lambda random, n: 1.7e9 + random.uniform(0, 1, n),
    lambda random, n: random.choice([-1, 1], n) * 10 ** random.uniform(-300, 300, n),
    lambda random, n: random.normal(size=n) * 1e-200,
    lambda random, n: random.normal(size=n) * 1e150,
]


@settings(max_examples=30, derandomize=True, deadline=None)
@given(
    st.sampled_from([1, 2, 3, 4, 6, 15, 120]),
    st.lists(st.integers(0, len(_COLUMNS) - 1), min_size=2, max_size=4),
    st.sampled_from([SQUARED, SQUARED, Absolute(), Poisson(), Power(2.0, 1.0)]),
    st.sampled_from(["quick", "quick", "thorough"]),
    st.integers(0, 99),
)
def test_no_table_makes_a_solver_raise_or_warn(n_rows, kinds, likelihood, effort, seed):
    random = np.random.default_rng(seed)
    y, *columns = (_COLUMNS[kind](random, n_rows) for kind in kinds)
    sample = sample_of(np.column_stack(columns), abs(y) if isinstance(likelihood, Poisson) else y, likelihood)
    with warnings.catch_warnings(action="error"):
        formulas = propose(sample, SCIENCE, effort if n_rows < 10 else "quick")
        list(map(sample.choose_noise, formulas[:1]))
        for start in [*formulas[:1], form_of("1.3*log(x0) + 0.4", sample)]:
            formulas += extend(start, sample, SCIENCE)
        for formula in formulas:
            assert np.isfinite(sample.predictions(formula)).all()
            assert model_of(formula).to_text()


_WILD_LAWS = [
    lambda a, b, c: 40 * np.exp(3 * (a - a.min()) / np.ptp(a)) + 300,
    lambda a, b, c: b / (a - np.median(a) - 0.013 * np.ptp(a)) + c,
    lambda a, b, c: np.sin(np.log(1 + (a * b) ** 2)) / np.sqrt(1 + np.exp(np.cos(c))),
    lambda a, b, c: np.cbrt(a + b) ** 2 - (a - b) ** 2 / (1 + c**2),
    lambda a, b, c: np.round(a / (1 + abs(b))),
]
_WILD_COLUMNS = [
    lambda random, n: 45_300 + 2.0 * np.arange(n),
    lambda random, n: 1.7e9 + random.uniform(0, 1e4, n),
    lambda random, n: random.integers(1, 120, n) * 1.0,
    lambda random, n: random.integers(-3, 4, n) * 1.0,
    lambda random, n: random.uniform(-10, 10, n),
    lambda random, n: 10 ** random.uniform(-12, 12, n),
]


@settings(max_examples=25, derandomize=True, deadline=None)
@given(
    st.sampled_from([8, 30, 200]),
    st.tuples(*[st.sampled_from(_WILD_COLUMNS)] * 2),
    st.sampled_from(_WILD_LAWS),
    st.sampled_from([0, 0.03]),
    st.integers(0, 99),
)
def test_no_wild_table_makes_a_thorough_search_raise_or_warn(n_rows, kinds, law, share, seed):
    """Columns far from zero, integers, a column that is the sum of others, poles among the rows and nested laws."""
    random = np.random.default_rng(seed)
    a, b = (kind(random, n_rows) for kind in kinds)
    y = law(a, b, a + b)
    sample = sample_of(np.column_stack([a, b, a + b]), y + share * y.std() * noise(n_rows, seed))
    with warnings.catch_warnings(action="error"), pytest.MonkeyPatch.context() as patch:
        patch.setitem(DEPTHS, "thorough", replace(DEPTHS["thorough"], work=0.08, first_parents=2))
        patch.setattr(search, "EDITS", replace(search.EDITS, promising_work=0.0))
        formulas = propose(sample, SCIENCE, "thorough", island=seed)
        assert formulas or not np.ptp(y)
        for formula in formulas:
            assert np.isfinite(sample.predictions(formula)).all()
            assert model_of(formula).to_text()
