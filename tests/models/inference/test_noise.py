"""Errors and limits under noise that grows, runs in series, or is shared, against independent answers."""

import pickle

import numpy as np
import odrpack
import pandas as pd
import pytest
import statsmodels.api as sm
from hypothesis import given, settings
from hypothesis import strategies as st
from matplotlib.figure import Figure
from scipy import integrate, signal, stats
from scipy.optimize import curve_fit

import pymoo_trees as pt
from pymoo_trees.statistics.correlation import Serial, Shared
from pymoo_trees.statistics.likelihood import Power

pytestmark = pytest.mark.filterwarnings("error", "ignore:.*link function", "ignore::DeprecationWarning:matplotlib")

# Marske's oxygen demands, from Bates and Watts (1988), and Martin's rotenone trials, from Finney (1971).
DAYS, DEMAND = {"Time": [1, 2, 3, 4, 5, 7]}, [8.3, 10.3, 19.0, 16.0, 15.6, 19.8]
DOSES, TRIALS, DEAD = (
    {"dose": [10.2, 7.7, 5.1, 3.8, 2.6]},
    np.array([50, 49, 46, 48, 50]),
    np.array([44, 42, 24, 16, 6]),
)
CONC = {"conc": np.repeat([0, 0, 1, 2, 4, 8, 16, 32], 3)}
LENGTHS = 0.5 + 7.3 / (1 + (CONC["conc"] / 3) ** 3) + np.random.default_rng(1).normal(0, 0.4, 24)
LOGISTIC = "c + (d - c)/(1 + (conc/EC50)^b)"


def covered(model, X, y, **options):
    limits = model.predict_interval(X, **options)
    return (limits.low.to_numpy() <= y) & (y <= limits.high.to_numpy())


def stored(model):
    again = pickle.loads(pickle.dumps(model))
    assert again.summary() == model.summary()
    return again


@pytest.mark.parametrize("kind", ["serial", "groups"])
def test_a_correlation_equals_its_matrix(kind):
    random = np.random.default_rng(0)
    codes, times, rows = random.permutation(20) % 4, random.permutation(20), random.normal(size=(20, 3))
    is_same = codes[:, None] == codes
    if kind == "serial":
        correlation = Serial(times, codes, np.lexsort((times, codes)), 0, 0.7)
        ranks = (is_same & (times[:, None] > times)).sum(axis=1)
        matrix = is_same * 0.7 ** abs(ranks[:, None] - ranks)
    else:
        loadings = random.normal(size=(20, 2))
        correlation = Shared.on(kind, codes, np.sqrt(3) * loadings)
        matrix = np.eye(20) + 3 * is_same * (loadings @ loadings.T)
    white, coloured = correlation.whiten(rows), correlation.coloured(rows)
    np.testing.assert_allclose(white.T @ white, rows.T @ np.linalg.solve(matrix, rows))
    np.testing.assert_allclose(coloured.T @ coloured, rows.T @ matrix @ rows)
    assert correlation.log_determinant == pytest.approx(np.linalg.slogdet(matrix)[1])


@settings(max_examples=40, derandomize=True, deadline=None)
@given(st.sampled_from([0.5, 1.0, 1.75, 2.0, 3.0]), st.floats(0.1, 5), st.floats(-20, 20), st.floats(-20, 20))
def test_the_power_loss_is_the_integral_that_defines_it(power, floor, y, mean):
    likelihood = Power(power, floor)
    wanted = integrate.quad(lambda t: 2 * (y - t) / likelihood.variances(t), mean, y, points=[0])[0]
    assert likelihood.losses(np.array([y]), np.array([mean]))[0] == pytest.approx(wanted, rel=1e-5, abs=1e-12)


def test_serial_noise_widens_the_error_of_a_trend_and_leaves_its_value():
    t = np.arange(500) / 12
    noise = signal.lfilter([0.3], [1, -0.9], np.random.default_rng(3).normal(size=600))[100:]
    X, y = pd.DataFrame({"t": t}), 300 + 1.3 * t + 3 * np.sin(2 * np.pi * t) + noise
    text, design = "a + b*t + s*sin(2*pi*t)", np.c_[np.ones(500), t, np.sin(2 * np.pi * t)]
    model, plain = (pt.fit_formula(text, X, y, noise=noise) for noise in ("auto", "independent"))
    np.testing.assert_allclose(
        plain.constants[["value", "stderr"]].T, [(fit := sm.OLS(y, design).fit()).params, fit.bse]
    )
    np.testing.assert_allclose(model.constants.value, fit.params)
    weights, lags = np.linalg.pinv(design), abs(np.arange(500)[:, None] - np.arange(500))
    exact = np.sqrt(np.diag(weights @ (0.09 / 0.19 * 0.9**lags) @ weights.T))
    np.testing.assert_allclose(model.constants.stderr, exact, rtol=0.3)
    assert "runs in series along t" in stored(model).summary()
    order = np.random.default_rng(0).permutation(500)
    np.testing.assert_allclose(pt.fit_formula(text, X.iloc[order], y[order]).constants, model.constants)
    line = model.plot_fit(X.iloc[order], y[order], figure=Figure()).axes[1].lines[1]
    np.testing.assert_allclose(line.get_xydata(), np.c_[t, fit.resid], atol=1e-8)


def test_noise_runs_in_series_along_a_column_that_the_formula_does_not_read():
    x, noise = signal.lfilter([1], [1, -0.9], np.random.default_rng(0).normal(size=(2, 300)))
    assert "in series along day" in pt.fit_formula("a + b*x", {"day": range(300), "x": x}, x + noise).summary()


def test_copies_of_the_rows_add_no_certainty():
    x = np.random.default_rng(0).uniform(0, 10, 30)
    y = 2 + x + np.random.default_rng(1).normal(size=30)
    once, thrice = (pt.fit_formula("a + b*x", {"x": np.tile(x, n)}, np.tile(y, n)) for n in (1, 3))
    np.testing.assert_allclose(thrice.constants, once.constants, rtol=1e-6)
    np.testing.assert_allclose(stored(thrice).predict_interval({"x": [5]}), once.predict_interval({"x": [5]}))
    assert thrice.expected_error == pytest.approx(once.expected_error)


@pytest.mark.parametrize("slopes", [0.0, 0.5])
def test_groups_give_the_errors_of_a_clustered_sandwich(slopes):
    random, who = np.random.default_rng(0), np.repeat(np.arange(150), 8)
    X = pd.DataFrame({"t": random.uniform(0, 10, 1200), "u": random.normal(size=150)[who]})
    y = X.t * random.normal(1, slopes, 150)[who] + random.normal(0, 2, 150)[who] + random.normal(size=1200)
    model = pt.fit_formula("a + b*t + c*u", X, y, groups=[f"no. {each}" for each in who])
    clustered = sm.OLS(y, sm.add_constant(X)).fit(cov_type="cluster", cov_kwds={"groups": who})
    np.testing.assert_allclose(model.constants.value, clustered.params)
    np.testing.assert_allclose(model.constants.stderr, clustered.bse, rtol=0.2)
    assert "150 groups" in stored(model).summary()


@pytest.mark.parametrize("power", [0.0, 0.5, 1.0])
def test_limits_hold_in_every_fifth_whatever_power_of_the_value_the_noise_is(power):
    random = np.random.default_rng(0)
    x = np.r_[random.uniform(1, 30, 400), np.linspace(1, 30, 10_000)]
    y = 5 * x + 0.8 * x**power * random.normal(size=len(x))
    model = stored(pt.fit_formula("a + b*x", {"x": x[:400]}, y[:400]))
    shares = covered(model, {"x": x[400:]}, y[400:]).reshape(5, -1).mean(axis=1)
    assert (abs(shares - 0.95) < 0.035).all() and ("grows" in model.summary()) == (power > 0)
    np.testing.assert_allclose(model.constants.value, np.polyfit(x[:400], y[:400], 1)[::-1])


def test_counts_that_scatter_widely_get_the_errors_of_a_quasi_likelihood():
    random = np.random.default_rng(0)
    x = random.uniform(0, 2, 300)
    y = 4 * random.poisson(np.exp(1 + x))
    model = stored(pt.fit_formula("exp(a + b*x)", {"x": x}, y, loss="poisson"))
    quasi = sm.GLM(y, sm.add_constant(x), sm.families.Poisson()).fit(scale="X2")
    np.testing.assert_allclose(model.constants[["value", "stderr"]].T, [quasi.params, quasi.bse], rtol=1e-4)
    assert 0.92 < covered(model, {"x": x}, y).mean() < 0.99 and "as widely as Poisson" in model.summary()


def test_an_exposure_equals_an_offset():
    random = np.random.default_rng(0)
    x, years = random.uniform(0, 2, 200), random.uniform(10, 900, 200)
    counts = random.poisson(years * np.exp(x - 3))
    model = pt.fit_formula("exp(a + b*x)", {"x": x}, counts, loss="poisson", exposure=years)
    offset = sm.GLM(counts, sm.add_constant(x), sm.families.Poisson(), exposure=years).fit(tol=1e-13)
    np.testing.assert_allclose(model.constants[["value", "stderr"]].T, [offset.params, offset.bse], rtol=1e-6)
    np.testing.assert_allclose(model.predict({"x": x}, exposure=years), offset.mu, rtol=1e-6)
    limits = stored(model).predict_interval({"x": x}, exposure=years).to_numpy().T
    assert (limits % 1 == 0).all() and abs(limits - stats.poisson.interval(0.95, offset.mu)).max() <= 1


def test_shares_give_finneys_median_dose():
    options = {"loss": "binomial", "sample_weight": TRIALS}
    model = stored(pt.fit_formula("1/(1 + (LD50/dose)^h)", DOSES, DEAD / TRIALS, **options))
    np.testing.assert_allclose(model.constants[["value", "stderr"]], [[4.829, 0.250], [3.104, 0.388]], atol=6e-4)
    logit = sm.GLM(np.c_[DEAD, TRIALS - DEAD], sm.add_constant(np.log(DOSES["dose"])), sm.families.Binomial()).fit()
    np.testing.assert_allclose(
        model.predict_interval(DOSES, kind="confidence"), logit.get_prediction().conf_int(), 1e-5
    )
    limits = model.predict_interval(DOSES, sample_weight=TRIALS).to_numpy().T * TRIALS
    assert abs(limits - stats.binom.interval(0.95, TRIALS, logit.mu)).max() <= 2.001
    assert pt.compare_models([model], DOSES, DEAD / TRIALS, **options).aic[0] == pytest.approx(logit.aic)


def test_a_skewed_constant_has_limits_by_profile():
    model = stored(pt.fit_formula("A*(1 - exp(-k*Time))", DAYS, DEMAND))
    np.testing.assert_allclose(model.constants[["low", "high"]], [[14.05, 38.46], [0.1314, 1.808]], rtol=1e-3)
    half_life = model.derived("log(2)/k")
    np.testing.assert_allclose(half_life[["high", "low"]], np.log(2) / model.constants.loc["k", ["low", "high"]])


def test_a_constant_that_runs_off_keeps_its_lower_limit():
    x = np.linspace(0.2, 2, 10)
    y = 2 * x + 0.2 * x**2 + 0.1 * np.sin(40 * x)
    with pytest.warns(RuntimeWarning):
        model = pt.fit_formula("V*x/(K + x)", {"x": x}, y, bounds={"K": (0, None)})
    low, high = model.constants.loc["V", ["low", "high"]]
    held = pt.fit_formula(f"{low}*x/(K + x)", {"x": x}, y)
    dof = model.uncertainty.dof[0]
    assert high == np.inf and held.train_error / model.train_error - 1 == pytest.approx(
        stats.t.ppf(0.975, dof) ** 2 / dof, 0.01
    )


def test_a_derived_quantity_equals_the_constant_of_the_rewritten_formula():
    model = pt.fit_formula(LOGISTIC, CONC, LENGTHS)
    rewritten = pt.fit_formula("c + (d - c)/(1 + 9*(conc/ED90)^b)", CONC, LENGTHS).constants.loc["ED90"]
    np.testing.assert_allclose(model.derived("EC50*9^(1/b)")[["value", "stderr"]], rewritten[:2], rtol=1e-5)
    with pytest.raises(pt.InputError, match="Did you mean 'EC50'"):
        model.derived("2*EC5")


def test_derived_quantities_take_levels_and_what_only_a_product_determines():
    X = pd.DataFrame({"x": np.tile(np.arange(1.0, 7), 2), "run": np.repeat(["run 10", "run 2"], 6)})
    y = X.x * np.repeat([3, 2], 6) + np.sin(np.arange(12) ** 2)
    model = pt.fit_formula("a[run]*x", X, y)
    assert list(model.constants.index) == ["a[run 2]", "a[run 10]"]
    assert model.derived("a[run 10] - a[run 2]").stderr == pytest.approx(np.hypot(*model.constants.stderr))
    with pytest.warns(RuntimeWarning, match="Undetermined"):
        product = pt.fit_formula("a*b*x", X, y)
    np.testing.assert_allclose(product.derived("a*b"), pt.fit_formula("a*x", X, y).constants.iloc[0])
    assert product.derived("a + b").stderr == np.inf


def test_a_covariance_matrix_equals_curve_fit():
    x = np.linspace(0, 4, 30)
    covariance = 0.01 * 0.7 ** abs(x[:, None] - x) * np.outer(1 + x, 1 + x) + 0.001 * np.eye(30)
    y = np.random.default_rng(0).multivariate_normal(5 * np.exp(-0.5 * x), covariance)
    model = stored(pt.fit_formula("A*exp(-k*x)", {"x": x}, y, sigma=covariance))
    values, wanted = curve_fit(lambda x, A, k: A * np.exp(-k * x), x, y, [5, 0.5], covariance, absolute_sigma=True)
    np.testing.assert_allclose(model.constants.value, values, rtol=1e-5)
    np.testing.assert_allclose(model.covariance, wanted, rtol=1e-4)


def test_errors_in_x_equal_odrpack():
    random, truth = np.random.default_rng(0), np.linspace(0.5, 4, 30)
    x_sigma = random.uniform(0.05, 0.2, 30)
    x, y = random.normal(truth, x_sigma), random.normal(5 * np.exp(-0.5 * truth), 0.1)
    model = pt.fit_formula("A*exp(-k*x)", {"x": x}, y, sigma=0.1, x_sigma={"x": x_sigma})
    weights = {"weight_x": x_sigma**-2, "weight_y": 100.0, "sstol": 1e-13, "diff_scheme": "central"}
    wanted = odrpack.odr_fit(lambda x, beta: beta[0] * np.exp(-beta[1] * x), x, y, [5.0, 0.5], **weights)
    np.testing.assert_allclose(model.constants.value, wanted.beta, rtol=1e-5)
    np.testing.assert_allclose(model.covariance, wanted.cov_beta, rtol=1e-3)
    assert model.uncertainty.chi_squared == pytest.approx(wanted.sum_square)


def test_rivals_are_compared_as_statsmodels_compares_them():
    x = np.repeat(np.arange(6.0), 3)
    y = 1 + x + 0.1 * x**2 + np.random.default_rng(0).normal(0, 0.5, 18)
    line = pt.fit_formula("p + q*x", {"x": x}, y)
    table = pt.compare_models([line, "a + b*x + c*x^2", "a*exp(b*x) + c*sin(x)"], {"x": x}, y)
    straight, curved, means = (
        sm.OLS(y, design).fit() for design in (np.vander(x, 2), np.vander(x, 3), np.vander(x, 6))
    )
    np.testing.assert_allclose(table[["aic", "bic"]][:2], [[each.aic, each.bic] for each in (straight, curved)])
    assert table.nested_in_it.isna().tolist() == [True, False, True] and table.nested_in_it[1] == 0
    assert table.p_nested[1] == pytest.approx(curved.compare_f_test(straight)[1])
    np.testing.assert_allclose(table.p_lack_of_fit[:2], [means.compare_f_test(each)[1] for each in (straight, curved)])


def test_an_unseen_or_missing_level_has_limits_as_wide_as_the_levels():
    X = pd.DataFrame({"x": np.tile(np.arange(10.0), 3), "site": np.repeat(list("abc"), 10)})
    y = 3 * X.x + np.repeat([100, 110, 120], 10) + np.sin(np.arange(30) ** 2)
    new = pd.DataFrame({"x": 3.0, "site": ["b", "d", None]})
    with pytest.warns(Warning):
        by_indicators = pt.fit_formula("a + b*x + c*`site=b` + d*`site=c`", X, y)
        by_level = pt.fit_formula("A[site] + b*x", X, y)
        widths = np.diff(by_indicators.predict_interval(new))[:, 0]
        assert np.isnan(by_level.predict(new)[1:]).all() and by_level.predict_interval(new)[1:].isna().all(axis=None)
    assert widths[0] < 5 and widths[1] > 40 and not widths[2] < 40
    assert by_level.outside(new).tolist() == by_indicators.outside(new).tolist() == [False, True, True]


def test_a_series_of_doses_has_a_logarithmic_axis_that_keeps_0():
    ax = pt.fit_formula(LOGISTIC, CONC, LENGTHS).plot_fit(CONC, LENGTHS, figure=Figure()).axes[0]
    assert ax.get_xscale() == "symlog" and ax.lines[0].get_xdata()[0] == 0


def test_each_of_many_levels_has_a_curve_in_the_order_of_counting():
    X = pd.DataFrame({"t": np.tile(np.arange(1.0, 5), 12), "subject": np.repeat(np.arange(1, 13), 4)})
    y = X.t * X.subject + np.sin(np.arange(48) ** 2)
    figure = pt.fit_formula("a[subject]*t", X, y).plot_fit(X, y, figure=Figure())
    assert [text.get_text().split()[-1] for text in figure.legends[0].texts] == [str(at) for at in range(1, 13)]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"noise": "indepndent"}, "Did you mean 'independent'"),
        ({"groups": "who"}, "a label for each of 6 rows"),
        ({"groups": [1, 1, None, 2, 2, 2]}, "groups has no value"),
        ({"groups": [1] * 6}, "every row in one group"),
        ({"exposure": 2}, "loss='poisson'"),
        ({"exposure": [1, 0, 1, 1, 1, 1], "loss": "poisson"}, "above 0 where there is a count, but row 1"),
        ({"loss": "binomial"}, "shares from 0 to 1, but row 0"),
        ({"sigma": np.ones((6, 6))}, "positive definite"),
        ({"sigma": np.eye(6), "groups": [1, 1, 1, 2, 2, 2]}, "Drop it, or groups"),
        ({"x_sigma": {"Time": 1}}, "needs sigma"),
        ({"x_sigma": 1, "sigma": 1}, "must be a dict"),
        ({"x_sigma": {"time": 1}, "sigma": 1}, "Did you mean 'Time'"),
        ({"x_sigma": {"Time": -1}, "sigma": 1}, "at least 0"),
    ],
)
def test_bad_noise_is_refused(options, message):
    with pytest.raises(pt.InputError, match=message):
        pt.fit_formula("a + b*Time", DAYS, DEMAND, **options)
