import pickle

import numpy as np
import pandas as pd
import pytest
import sympy
from matplotlib.figure import Figure
from scipy.integrate import solve_ivp
from scipy.optimize import curve_fit
from scipy.signal import lfilter

import pymoo_trees as pt
from pymoo_trees.dynamics.shooting import Shooting
from pymoo_trees.dynamics.smoothing import smoothed
from pymoo_trees.dynamics.systems import mirrored, structure_length, system_of, terms_of
from pymoo_trees.dynamics.tidying import thinner
from pymoo_trees.formula.formula import Formula
from pymoo_trees.formula.inputs import Inputs
from pymoo_trees.formula.program import Program
from pymoo_trees.results.display import summary
from pymoo_trees.results.dynamics.series import Series
from pymoo_trees.trees.parser import parse_formula

T = np.linspace(0, 12, 60)


def quick(**settings):
    usual = {"algorithm": "nsga2", "algorithm_params": {"sampling": pt.TreeSampling()}, "n_gen": 1, "pop_size": 10}
    return pt.DynamicsRegressor(random_state=0, **usual | settings)


def predators(t, start, a=1.3, b=0.6, c=0.4, d=0.8):
    def rates(_, z):
        return [a * z[0] - b * z[0] * z[1], c * z[0] * z[1] - d * z[1]]

    return solve_ivp(rates, t[[0, -1]], start, t_eval=t, rtol=1e-10, atol=1e-12).y.T


def logistic(t, seed=0):
    return 10 / (1 + 19 * np.exp(-0.7 * t)) + np.random.default_rng(seed).normal(0, 0.05, len(t))


@pytest.fixture(scope="module")
def rows():
    noise = np.random.default_rng(0).normal(0, 0.05, (len(T), 2))
    return pd.DataFrame(predators(T, [4, 1]) + noise, columns=["prey", "fox"])


@pytest.fixture(scope="module")
def fitted(rows):
    return quick(algorithm=None, algorithm_params=None).fit(T, rows)


def test_the_equations_hold_from_a_start_that_was_not_seen(fitted):
    rates = fitted.model_.to_sympy()
    terms = {name: {str(term.as_coeff_Mul()[1]) for term in rate.args} for name, rate in rates.items()}
    assert terms == {"prey": {"prey", "fox*prey"}, "fox": {"fox", "fox*prey"}}
    np.testing.assert_allclose(fitted.simulate(T, {"fox": 3, "prey": 1}), predators(T, [1, 3]), atol=0.15)
    assert fitted.model_.horizon is None
    assert fitted.score(T, pd.DataFrame(predators(T, [1, 3]), columns=["prey", "fox"])) > 0.99


def test_no_training_row_is_outside(fitted, rows):
    assert not fitted.model_.outside(rows).any()


def test_constants_starts_and_errors_agree_with_scipy(fitted, rows):
    values, covariance = curve_fit(
        lambda t, *p: predators(T, p[4:], *p[:4]).ravel(), T, rows.to_numpy().ravel(), [1.3, 0.6, 0.4, 0.8, 4, 1]
    )
    constants = fitted.model_.constants
    np.testing.assert_allclose(constants.value, values[:4], rtol=3e-3)
    np.testing.assert_allclose(constants.stderr, np.sqrt(covariance.diagonal()[:4]), rtol=0.15)
    np.testing.assert_allclose(fitted.model_.starts.iloc[0], values[4:], rtol=3e-3)


def test_files_and_exports_give_the_rates(fitted, rows, tmp_path):
    fitted.front_.save(tmp_path / "front.json")
    loaded = pt.load(tmp_path / "front.json").best()
    pd.testing.assert_frame_equal(loaded.simulate(T, [2, 2]), pickle.loads(pickle.dumps(fitted)).simulate(T, [2, 2]))
    exported = sympy.lambdify(sympy.symbols("prey fox"), list(loaded.to_sympy().values()))
    np.testing.assert_allclose(np.transpose(exported(rows.prey, rows.fox)), fitted.predict(rows))
    module = {}
    exec(loaded.to_python(), module)
    assert "d(prey)/dt" in str(loaded) and callable(module["predict"])
    assert r"\frac{d\,\mathrm{fox}}{dt} &= 0.4" in loaded.to_latex(1)
    with pytest.raises(pt.InputError, match="no system"):
        pt.DynamicsModel.of(pt.fit_formula("a*prey", rows, rows.fox))


def test_the_plot_has_a_curve_through_each_states_rows(fitted, rows):
    figure = fitted.plot_trajectories(pd.Series(T, name="day"), rows[["fox", "prey"]], figure=Figure())
    assert [ax.get_ylabel() for ax in figure.axes] == ["prey", "fox"]
    assert figure.axes[-1].get_xlabel() == "day"
    points, curve = figure.axes[1].lines
    assert abs(np.interp(T, *curve.get_data()) - points.get_ydata()).max() < 0.25


def test_another_trajectory_can_choose(fitted):
    other = pd.DataFrame(predators(T[:25], [1, 3]), columns=["prey", "fox"])
    chosen = pickle.loads(pickle.dumps(fitted)).choose("validation", T[:25], other).model_
    assert chosen.validation_error < 0.01


def test_nothing_is_differenced_across_the_join_of_two_trajectories():
    even, uneven = np.linspace(0, 4, 40), np.sort(np.random.default_rng(0).uniform(0, 7, 25))
    model = quick().fit([even, uneven], [5 * np.exp(-0.4 * even), 2 * np.exp(-0.4 * uneven)]).model_
    assert float(model.to_sympy()["x0"] / sympy.Symbol("x0")) == pytest.approx(-0.4, rel=1e-5)
    np.testing.assert_allclose(model.starts.x0, [5, 2 * np.exp(-0.4 * uneven[0])], rtol=1e-5)


def test_a_pulse_of_forcing_is_found_and_simulated():
    dose = np.where((T > 2) & (T < 2.5) | (T > 7) & (T < 8), 3.0, 0.0)
    true = solve_ivp(lambda t, x: 2 * np.interp(t, T, dose) - 0.5 * x, (0, 12), [1], t_eval=T, max_step=0.02).y[0]
    noisy = true + np.random.default_rng(0).normal(0, 0.03, len(T))
    regressor = quick().fit(T, pd.Series(noisy, name="level"), pd.Series(dose, name="dose"))
    np.testing.assert_allclose(regressor.model_.constants.value, [2, 0.5], rtol=0.02)
    np.testing.assert_allclose(regressor.simulate(T, 1, dose).level, true, atol=0.06)
    with pytest.raises(pt.InputError, match="need forcing"):
        regressor.simulate(T, 1)


@pytest.mark.parametrize(("origin", "time_unit", "unit"), [(1.7e9, 3600, 1e-9), (0, 1e-6, 1e8)])
def test_units_and_the_clocks_origin_do_not_matter(origin, time_unit, unit):
    model = quick().fit(origin + T * time_unit, logistic(T) * unit).model_
    np.testing.assert_allclose(model.constants.value * time_unit * [1, unit], [0.7, 0.07], rtol=0.02)


def test_no_rate_is_rounded_so_the_unit_of_time_changes_nothing():
    years = np.arange(21.0)
    counts = predators(years, [30, 4], 0.55, 0.028, 0.026, 0.98) * np.exp(
        np.random.default_rng(1).normal(0, 0.1, (21, 2))
    )
    yearly, monthly = (quick().fit(years * unit, counts).model_.constants for unit in (1, 12))
    np.testing.assert_allclose(yearly[["value", "stderr"]], 12 * monthly[["value", "stderr"]], rtol=0.01)
    assert (abs(yearly.value - [0.55, 0.028, 0.026, 0.98]) < 3 * yearly.stderr).all()


def test_dates_give_rates_per_day():
    model = quick().fit(pd.date_range("2020", periods=60, freq="12h"), logistic(np.arange(60) / 5)).model_
    np.testing.assert_allclose(model.constants.value, [0.28, 0.028], rtol=0.02)


def test_gaps_replicates_and_one_clock_for_several_trajectories():
    t, random = np.repeat(T[:40], 2), np.random.default_rng(0)
    runs = [predators(T[:40], start).repeat(2, axis=0) + random.normal(0, 0.05, (80, 2)) for start in ([4, 1], [1, 3])]
    for run in runs:
        run[random.random(run.shape) < 0.4] = np.nan
    regressor = quick().fit(t, runs)
    np.testing.assert_allclose(regressor.model_.constants.value, [1.3, 0.6, 0.4, 0.8], rtol=0.03)
    assert regressor.score(t, runs) > 0.99


@pytest.mark.parametrize("rows_a_setting", [1, 4])
def test_a_valve_that_holds_its_value_between_rows(rows_a_setting):
    random = np.random.default_rng(0)
    t, valve = np.arange(0, 160.0, 2), random.uniform(0, 10, 80 // rows_a_setting).repeat(rows_a_setting)
    level = 2 * lfilter([0, 1 - np.exp(-0.25)], [1, -np.exp(-0.25)], valve)
    regressor = quick().fit(t, {"level": level + random.normal(0, 0.1, 80)}, {"valve": valve})
    model = pickle.loads(pickle.dumps(regressor.model_))
    assert model.held == ["valve"]
    np.testing.assert_allclose(model.constants.value, [0.25, 0.125], rtol=0.02)
    np.testing.assert_allclose(model.simulate(t, 0, {"valve": valve}).level, level, atol=0.1)


def test_a_state_that_rises_and_falls_alone_says_that_another_is_missing():
    days = np.arange(1.0, 15)
    sick = 300 * np.exp(-0.5 * (np.log(days / 6.5) / 0.33) ** 2) + np.random.default_rng(0).normal(0, 8, 14)
    with pytest.warns(RuntimeWarning, match="A state is missing.*fit_equations.*order=2"):
        model = quick().fit(days, {"I": sick}).model_
    assert "A state is missing" in pickle.loads(pickle.dumps(model)).summary()


def test_a_pendulum_is_found_from_its_angle_alone():
    def swing(start):
        rates = lambda _, z: [z[1], -3.3 * np.sin(z[0]) - 0.27 * z[1]]  # noqa: E731
        return solve_ivp(rates, (0, 12), start, t_eval=T, rtol=1e-9, atol=1e-9).y.T

    angle = {"x": swing([2.6, 0])[:, 0] + np.random.default_rng(0).normal(0, 0.01, 60)}
    regressor = quick(order=2).fit(T, angle)
    assert regressor.model_.states == ["x", "x_dot"] and not regressor.model_.unfollowed
    np.testing.assert_allclose(sorted(regressor.model_.constants.value), [0.27, 3.3], rtol=0.01)
    np.testing.assert_allclose(regressor.simulate(T, {"x": 0, "x_dot": 3}), swing([0, 3]), atol=0.05)
    assert regressor.score(T, {"x": swing([0, 3])[:, 0]}) > 0.999
    assert len(regressor.plot_trajectories(T, angle, figure=Figure()).axes) == 2


def test_a_saturating_rate_holds_from_a_higher_start():
    def substrate(start):
        return solve_ivp(lambda _, s: -1.3 * s / (1.6 + s), (0, 12), [start], t_eval=T, rtol=1e-9, atol=1e-12).y[0]

    regressor = quick().fit(T, substrate(9) * np.random.default_rng(0).normal(1, 0.02, 60))
    np.testing.assert_allclose(regressor.simulate(T, 25).x0, substrate(25), rtol=0.03)


def test_a_long_series_is_fitted_on_all_its_rows():
    t = np.linspace(0, 12, 1600)
    model = quick().fit(t, logistic(t)).model_
    assert model.n_rows == 1600
    np.testing.assert_allclose(model.constants.value, [0.7, 0.07], rtol=4e-3)


def test_a_start_brings_a_term_that_the_space_lacks():
    true = solve_ivp(lambda t, x: 1.2 + np.cos(2.3 * x), (0, 12), [0], t_eval=T, rtol=1e-9).y[0]
    noisy = true + np.random.default_rng(0).normal(0, 0.01, len(T))
    regressor = quick(start="1.3 + 0.9*cos(2.25*x0)", space={"functions": ["add", "mul"]}).fit(T, noisy)
    np.testing.assert_allclose(regressor.simulate(T, 0).x0, true, atol=0.03)
    assert "cos" in str(regressor.model_)


def test_a_start_pays_for_its_constants_and_not_for_its_form():
    found = quick().fit(T, logistic(T)).model_
    given = quick(start="0.5*x0 - 0.1*x0**2").fit(T, logistic(T)).model_
    np.testing.assert_allclose(given.constants.value, found.constants.value, rtol=1e-3)
    assert given.description_length < found.description_length - 2


def test_a_term_of_two_rates_is_one_tree(fitted):
    assert sorted(fitted.get_feature_names_out()) == ["fox", "prey", "prey*fox"]


def test_a_disturbed_system_says_that_it_was_cut_into_segments(tmp_path):
    t, kicks = np.arange(120.0), np.random.default_rng(0).normal(size=120)
    with pytest.warns(RuntimeWarning, match="or an input"):
        quick().fit(t, kicks.cumsum()).model_.save(tmp_path / "walk.json")
    assert f"segments of up to {pt.load(tmp_path / 'walk.json').horizon}," in pt.load(tmp_path / "walk.json").summary()


def test_a_cycle_of_six_rows_is_not_taken_for_noise():
    t = np.linspace(0, 16, 14)
    counts = predators(t, [4, 1]) * (1 + 0.03 * np.random.default_rng(1).normal(size=(14, 2)))
    assert quick().fit(t, counts).score(t, counts) > 0.8


def test_dropping_a_term_foresees_the_fit_without_it():
    series, inputs = Series.of(T, logistic(T)), Inputs.named(["x0"])
    shooting = Shooting(series, np.full((60, 1), 0.05), np.array([3.0]), 60)
    system = Formula.of_guesses(parse_formula("0.01 + 0.7*x0 - 0.07*x0**2", ["x0"]), inputs)
    fit = shooting.fit(system, series.states, 50)
    smaller, moves = thinner(fit)[0]
    true = curve_fit(lambda t, r, b, x: r / (b + (r / x - b) * np.exp(-r * t)), T, logistic(T), [0.7, 0.07, 0.5])[0]
    before = [*np.sort(abs(fit.formula.parameters.values))[:0:-1], fit.paths[0, 0]]
    np.testing.assert_allclose([*abs(smaller.parameters.values), shooting.shifted(fit, moves)[0, 0]], true, rtol=3e-3)
    assert before != pytest.approx(true, rel=1e-2)


@pytest.mark.parametrize(("count", "pace", "bar"), [(150, 1, 0.15), (1000, 1, 0.08), (1000, 50, 0.15)])
def test_smoothed_rates_are_near_the_true_ones_whatever_the_noise_and_the_pace(count, pace, bar):
    generator = np.random.default_rng(0)
    t = np.linspace(0, 12, count) + generator.uniform(0, 6 / count, count)
    states = (2 + np.sin(pace * t))[:, None] * (1 + 0.02 * generator.normal(size=(count, 5)))
    misses = smoothed(Series.of(t, states))[1] / pace - np.cos(pace * t)[:, None]
    assert misses.std(axis=0).max() < bar


def test_constraints_hold_and_threads_change_nothing():
    first, second = (quick(constraints={"formula_size": 5}, n_jobs=n).fit(T, logistic(T)) for n in (1, 2))
    assert max(model.formula_size for model in first.front_) <= 5
    assert [model.to_text() for model in first.front_] == [model.to_text() for model in second.front_]


@pytest.mark.parametrize("values", [np.full(60, 3.0), np.zeros(60), np.random.default_rng(0).normal(size=60)])
def test_a_series_without_motion_has_no_rate(values):
    assert quick().fit(T, values).model_.to_sympy() == {"x0": 0}


def test_a_simulation_that_explodes_says_when():
    t = np.linspace(0, 0.8, 30)
    regressor = quick().fit(t, 1 / (1 - t))
    with pytest.raises(pt.InputError, match=r"explode.*near t = (1\b|0\.9999|1\.0000)"):
        regressor.simulate([0, 2], 1)
    with pytest.raises(pt.InputError, match="a number for each"):
        regressor.simulate([0, 2], [1, 2])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((T[::-1], T), "must rise"),
        ((T, pd.DataFrame({"a": T, "b": np.where(T[2] < T, np.nan, T)})), "'b' has 3"),
        ((T, T, T * np.nan), "forcing has a gap"),
        ((np.where(T[7] == T, np.nan, T), T), "t has a gap in row 7"),
        ((T[:6], T[:6]), "at least 8 rows"),
        (([T, T[:3]], [T, T[:3]]), "Trajectory 2: A trajectory needs at least 4 rows"),
        (([T, T], T), "list of 2 items"),
        (([T, T], [pd.DataFrame({"a": T}), pd.DataFrame({"b": T})]), r"must be \['a'\]"),
        ((T, T[1:]), "60 times, but states has 59 rows"),
        ((T, pd.DataFrame({"a": ["low", "high"] * 30})), "must hold numbers"),
        ((T, pd.DataFrame({"a": T}), pd.DataFrame({"a": T})), "both a state and"),
        ((T, np.ones((60, 13))), "limit is 12"),
        ((T, np.where(T > 5, np.inf, T)), "inf"),
    ],
)
def test_bad_rows_are_refused(arguments, message):
    with pytest.raises(pt.InputError, match=message):
        quick().fit(*arguments)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"start": "prey"}, "by state"),
        ({"start": {"pray": "fox"}}, "'prey'"),
        ({"select": "validation"}, "another"),
        ({"order": 3}, "order"),
    ],
)
def test_bad_settings_are_refused(settings, message, rows):
    with pytest.raises(pt.InputError, match=message):
        quick(**settings).fit(T, rows)


def test_fit_transform_gives_the_features_at_the_rows(rows):
    features = (regressor := quick()).fit_transform(T, rows)
    np.testing.assert_array_equal(features, regressor.transform(rows))


def test_a_tables_line_has_the_rates_alone(fitted):
    rates = [line.split(" = ")[1] for line in str(fitted.model_).splitlines()]
    assert summary(fitted.model_) == "; ".join(rates)


def system(*rates):
    inputs = Inputs.named(["x", "y"])
    formulas = [Formula.of_guesses(parse_formula(text, inputs.names), inputs) for text in rates]
    terms = [term._replace(rate=rate) for rate, formula in enumerate(formulas) for term in terms_of(formula)]
    return system_of(terms, inputs, len(rates))


def test_a_mirrored_rate_has_the_states_exchanged_and_its_form_is_cheap():
    formula = system("3.4/(1.5 + y^2) - 0.7*x", "2.9/(1.5 + y^2) - 0.7*y")
    image = system_of(mirrored(formula, 0, 1), formula.inputs, 2)
    rates = Program(image, np.array([[1.0, 2.0]])).values(image.parameters.values)
    np.testing.assert_allclose(rates, [3.4 / 5.5 - 0.7, 3.4 / 2.5 - 1.4])
    assert structure_length(image, [0, 1]) < structure_length(formula, [0, 1])


def test_an_angle_is_cheaper_in_a_wave_than_bare():
    waves, bare = (structure_length(system("y", rate), [0, 1]) for rate in ("sin(x) + y*cos(x)", "sin(x) + y*x"))
    assert waves < bare


def test_a_repression_is_found_though_no_term_of_the_library_has_its_constant():
    def rates(_, z):
        return [3 / (1 + z[1] ** 2) - z[0], 0.8 * z[0] - 0.4 * z[1]]

    t = np.linspace(0, 12, 150)
    seen, unseen = (solve_ivp(rates, (0, 12), start, t_eval=t, rtol=1e-9).y.T for start in ([0.1, 0.1], [5, 6]))
    states = pd.DataFrame(seen * np.random.default_rng(7).normal(1, 0.02, seen.shape), columns=["m", "p"])
    model = pt.DynamicsRegressor(n_gen=0, random_state=0).fit(t, states).model_
    np.testing.assert_allclose(model.simulate(t, [5, 6]), unseen, rtol=0.05)
