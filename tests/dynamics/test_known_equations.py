import pickle
from itertools import pairwise

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from scipy.integrate import solve_ivp
from scipy.optimize import curve_fit

import pymoo_trees as pt

SIR = {"S": "-beta*S*I/763", "I": "beta*S*I/763 - gamma*I"}
DAYS = np.arange(1.0, 15)
T = np.linspace(0, 10, 40)


def solution(rates, t, start, method="RK45"):
    times, places = np.unique(t, return_inverse=True)
    return solve_ivp(rates, (0, times[-1]), start, method, times, rtol=1e-9, atol=1e-12).y.T[places]


def epidemic(t, beta, gamma, infected=1.0):
    return solution(lambda _, z: [-beta * z[0] * z[1] / 763, (beta * z[0] / 763 - gamma) * z[1]], t, [762, infected])


def noise(size, count=40, seed=0):
    return np.random.default_rng(seed).normal(0, size, count)


def assert_as_scipy(model, names, function, t, y, start, **options):
    values, covariance = curve_fit(function, t, y, start, **options)
    np.testing.assert_allclose(model.constants.value[names], values, rtol=1e-4)
    np.testing.assert_allclose(model.constants.stderr[names], np.sqrt(covariance.diagonal()), rtol=2e-3)
    return values, covariance


@pytest.fixture(scope="module")
def sick():
    return pd.Series(epidemic(DAYS, 1.7, 0.45)[:, 1] + noise(15, 14), name="I")


@pytest.fixture(scope="module")
def outbreak(sick):
    return pt.fit_equations(SIR, DAYS, sick, initial={"S": 762, "I": 1}, t0=0)


def test_an_epidemic_is_fitted_from_its_infected_alone(outbreak, sick):
    values, covariance = assert_as_scipy(
        outbreak, ["beta", "gamma"], lambda t, *p: epidemic(t, *p)[:, 1], DAYS, sick, [1.7, 0.45]
    )
    gradient = np.array([1, -values[0] / values[1]]) / values[1]
    ratio = outbreak.derived("beta/gamma")
    assert [ratio.value, ratio.stderr] == pytest.approx(
        [gradient[0] * values[0], np.sqrt(gradient @ covariance @ gradient)], rel=2e-3
    )
    assert "d(I)/dt = beta*S*I/763 - gamma*I" in outbreak.summary() and "search" not in outbreak.summary()
    assert outbreak.predict(pd.DataFrame({"S": [763.0], "I": [2.0]}))[0] == pytest.approx(
        2 * np.array([0, -values[1]]) + [-2 * values[0], 2 * values[0]], rel=1e-4
    )


def test_an_empty_row_for_the_first_day_does_what_t0_does(outbreak, sick):
    model = pt.fit_equations(SIR, np.r_[0, DAYS], {"I": np.r_[np.nan, sick]}, initial={"S": 762, "I": 1})
    pd.testing.assert_frame_equal(model.constants, outbreak.constants)


def test_the_band_is_the_delta_methods_and_survives_a_file(outbreak, tmp_path):
    outbreak.save(tmp_path / "flu.json")
    values, covariance = outbreak.constants.value.to_numpy(), outbreak.covariance.to_numpy()
    jacobian = (
        np.stack([epidemic(DAYS, *(values + step)) - epidemic(DAYS, *(values - step)) for step in 1e-4 * np.eye(2)], -1)
        / 2e-4
    )
    margins = 2.1788 * np.sqrt(np.einsum("tsi,ij,tsj->ts", jacobian, covariance, jacobian))
    for model in pt.load(tmp_path / "flu.json"), pickle.loads(pickle.dumps(outbreak)):
        band = model.simulate_interval(DAYS)
        np.testing.assert_allclose((band.high - band.low) / 2, margins, rtol=0.01)
        np.testing.assert_allclose(model.simulate(DAYS), epidemic(DAYS, *values), rtol=1e-6)
        assert model.summary() == outbreak.summary()


def test_the_plot_shows_the_hidden_state_and_a_band(outbreak, sick):
    hidden, seen = outbreak.plot_trajectories(DAYS, sick, figure=Figure()).axes
    assert hidden.get_ylabel() == "S (not measured)"
    assert seen.lines[1].get_xydata()[0].tolist() == [0, 1] and len(seen.collections) == 1


def test_gaps_replicates_a_fitted_start_and_a_known_sigma():
    t = np.repeat(np.arange(12.0), 2)
    y = epidemic(t, 1.7, 0.45, 3)[:, 1] + noise(8, 24)
    y[[0, 5, 6, 7]] = np.nan
    model = pt.fit_equations(SIR, t, {"I": y}, initial={"S": 762}, sigma=8)
    rows = ~np.isnan(y)
    known = {"sigma": np.full(20, 8.0), "absolute_sigma": True}
    assert_as_scipy(
        model, ["beta", "gamma", "I_0"], lambda t, *p: epidemic(t, *p)[:, 1], t[rows], y[rows], [1.7, 0.45, 3], **known
    )
    assert model.starts.iloc[0].tolist() == [762, model.constants.value["I_0"]]


def test_a_first_count_that_noise_made_negative_does_not_mislead():
    y = epidemic(np.arange(15.0), 1.7, 0.45)[:, 1] + noise(15, 15)
    y[0] = -12
    model = pt.fit_equations(SIR, np.arange(15), {"I": y}, initial={"S": 762})
    assert model.constants.value[["beta", "gamma"]].tolist() == pytest.approx([1.7, 0.45], rel=0.15)


def test_the_time_of_a_switch_is_fitted():
    def closed(t, day, a, b):
        return np.exp(a * np.minimum(t, day) - b * np.maximum(t - day, 0))

    x = closed(T, 4.2, 0.4, 0.3) + noise(0.02)
    known = {"initial": {"x": 1}, "guess": {"day": 5, "a": 0.3, "b": 0.3}, "noise": "independent"}
    model = pt.fit_equations({"x": "where(t < day, a, -b)*x"}, T, x, **known)
    assert_as_scipy(model, ["day", "a", "b"], closed, T, x, [4.2, 0.4, 0.3])


def test_an_oral_dose_with_constants_by_subject_agrees_with_its_closed_form():
    t = np.array([0, 0.25, 0.5, 1, 2, 3.5, 5, 7, 9, 12, 24])
    subjects = {"a": (4.0, 1.7, 0.06, 0.4), "b": (5.5, 0.7, 0.1, 0.5), "c": (3.1, 2.9, 0.08, 0.45)}
    rows = pd.concat(
        pd.DataFrame(
            {"id": name, "t": t, "dose": dose, "conc": dose * ka / V / (ka - ke) * (np.exp(-ke * t) - np.exp(-ka * t))}
        )
        for name, (dose, ka, ke, V) in subjects.items()
    )
    rows["conc"] += noise(0.2, len(rows))
    guess = {"ka": 1.5, "ke": 0.1, "V": 0.5}
    text = "dose*ka[id]/V[id]/(ka[id] - ke[id])*(exp(-ke[id]*t) - exp(-ka[id]*t))"
    closed = pt.fit_formula(text, rows[["id", "t", "dose"]], rows.conc, guess=guess, noise="independent")
    model = pt.fit_equations(
        {"gut": "-ka[id]*gut", "conc": "ka[id]*gut/V[id] - ke[id]*conc"},
        dict.fromkeys(subjects, t),
        {name: own.conc for name, own in rows.groupby("id")},
        initial={"gut": [dose for dose, *_ in subjects.values()], "conc": 0},
        bounds={"ka": (0.3, None)},
        noise="independent",
    )
    columns = ["value", "stderr"]
    np.testing.assert_allclose(
        model.constants[columns], closed.constants.loc[model.constants.index, columns], rtol=1e-4
    )
    own = rows[rows.id == "b"]
    np.testing.assert_allclose(model.simulate(t, run="b").conc, closed.predict(own), atol=1e-5)
    with pytest.raises(pt.InputError, match="run"):
        model.simulate(t)


def test_two_compartments_with_a_start_for_each_run_are_two_exponentials():
    t = np.array([0.25, 0.5, 0.75, 1, 1.25, 2, 3, 4, 5, 6, 8])
    sizes = [2.0, 3.5]
    levels = [
        size * (np.exp(-2.2 * t) + 0.2 * np.exp(-0.25 * t)) + noise(0.01, 11, at) for at, size in enumerate(sizes)
    ]
    rates = {"c": "k21*p - (k10 + k12)*c", "p": "k12*c - k21*p"}
    model = pt.fit_equations(rates, t, [{"c": each} for each in levels], initial={"p": 0}, t0=0, noise="independent")

    def closed(t, fast, slow, share, *sizes):
        return np.outer(sizes, np.exp(-fast * t) + share * np.exp(-slow * t)).ravel()

    values, covariance = curve_fit(closed, t, np.concatenate(levels), [2.2, 0.25, 0.2, *sizes])
    slow = model.derived("(k10 + k12 + k21 - sqrt((k10 + k12 + k21)^2 - 4*k10*k21))/2")
    assert [slow.value, slow.stderr] == pytest.approx([values[1], covariance[1, 1] ** 0.5], rel=2e-3)
    np.testing.assert_allclose(model.starts.c, values[3:] * (1 + values[2]), rtol=1e-4)


@pytest.mark.parametrize(("time_unit", "unit"), [(1, 1), (1e-6, 1e9), (3e7, 1e-12)])
def test_a_spring_is_found_from_its_position_with_no_guess_in_any_units(time_unit, unit):
    t = np.linspace(0, 30, 120)
    x = np.exp(-0.05 * t) * np.cos(2.5 * t + 1) + noise(0.02, 120)
    model = pt.fit_equations({"x": "v", "v": "-k*x - c*v"}, t * time_unit, {"x": x * unit})
    assert model.constants.value[["k", "c"]].tolist() == pytest.approx(
        [6.2525 / time_unit**2, 0.1 / time_unit], rel=0.05
    )


def test_states_with_noise_of_different_sizes_are_weighed_by_it():
    a, b = 5 * np.exp(-0.8 * T), 8 * (np.exp(-0.3 * T) - np.exp(-0.8 * T))
    observed = pd.DataFrame({"a": a + noise(0.001), "b": b + noise(0.3, seed=1)})
    model = pt.fit_equations({"a": "-k*a", "b": "k*a - m*b"}, T, observed, initial={"b": 0})
    assert model.constants.stderr["k"] < 3e-4 and abs(model.constants.value["k"] - 0.8) < 6e-4
    assert np.sqrt(model.uncertainty.noise) == pytest.approx([0.001, 0.3], rel=0.3)


def test_constants_that_the_measured_state_cannot_tell_apart_are_named():
    y = epidemic(DAYS, 1.7, 0.45)[:, 1] + noise(5, 14)
    with pytest.warns(RuntimeWarning, match="Undetermined: beta, N"):
        model = pt.fit_equations(
            {"S": "-beta*S*I/N", "I": "beta*S*I/N - gamma*I"}, DAYS, {"I": y}, initial={"S": 762, "I": 1}, t0=0
        )
    assert np.isfinite(model.constants.stderr).tolist() == [False, False, True]
    assert np.isfinite(model.simulate_interval(DAYS)).all(axis=None)


def test_a_hidden_state_of_unknown_scale_has_no_band():
    b = 8 * (np.exp(-0.3 * T) - np.exp(-0.8 * T)) + noise(0.02)
    with pytest.warns(RuntimeWarning, match="Undetermined: share, a_0"):
        model = pt.fit_equations({"a": "-k*a", "b": "share*a - m*b"}, T, {"b": b}, initial={"b": 0})
    assert np.isfinite(model.simulate_interval([1, 2]).high).all().tolist() == [False, True]


def test_a_stiff_reaction_goes_through_scipy():
    t = np.geomspace(0.1, 1e4, 12)

    def robertson(_, z):
        return [1e4 * z[1] * z[2] - 0.04 * z[0], 0.04 * z[0] - 1e4 * z[1] * z[2] - 3e7 * z[1] ** 2, 3e7 * z[1] ** 2]

    rates = {"a": "k3*b*c - k1*a", "b": "k1*a - k3*b*c - 3e7*b^2", "c": "3e7*b^2"}
    a = solution(robertson, t, [1, 0, 0], "LSODA")[:, 0] + noise(1e-3, 12)
    model = pt.fit_equations(rates, t, {"a": a}, initial={"a": 1, "b": 0, "c": 0}, t0=0, guess={"k1": 0.05, "k3": 7e3})
    assert model.constants.value[["k1", "k3"]].tolist() == pytest.approx([0.04, 1e4], rel=0.05)


@pytest.mark.parametrize("is_held", [True, False])
def test_the_rows_decide_whether_an_input_holds(is_held):
    u = np.random.default_rng(0).uniform(0, 4, 40)
    decay, x = np.exp(-0.5 * T[1]), [1.0]
    for before, after in pairwise(u):
        ramp = 0 if is_held else (after - before) * (1 - (1 - decay) / (0.5 * T[1]))
        x.append(decay * x[-1] + 4 * (before * (1 - decay) + ramp))
    model = pt.fit_equations({"x": "g*u - k*x"}, T, {"x": x + noise(0.01)}, forcing={"u": u})
    assert model.held == ["u"] * is_held
    np.testing.assert_allclose(model.simulate(T, forcing={"u": u}).x, x, atol=0.02)


def test_t_is_the_time_and_bounds_hold():
    y = 3 * np.exp(-0.05 * (T + 2) ** 2) + noise(0.01)
    model = pt.fit_equations({"x": "-k*t*x"}, T + 2, y)
    assert model.constants.value["k"] == pytest.approx(0.1, rel=0.02)
    assert model.simulate([0, 3], 1).x.iloc[-1] == pytest.approx(np.exp(-4.5 * model.constants.value["k"]))
    assert pt.fit_equations({"x": "-k*t*x"}, T + 2, y, bounds={"k": (0, 0.08)}).constants.value["k"] == 0.08


@pytest.mark.parametrize(
    ("rates", "start", "exact"),
    [
        ({"x": "0.5*x - 0.5*x^2/8e9"}, 1, lambda t: 8e9 / (1 + (8e9 - 1) * np.exp(-0.5 * t))),
        ({"x": "-x"}, 1e9, lambda t: 1e9 * np.exp(-t)),
        ({"x": "x/2 + 1e-9"}, 0, lambda t: 2e-9 * np.expm1(t / 2)),
        ({"x": "(t - 30)*x/10"}, 1, lambda t: np.exp(t * (t - 60) / 20)),
    ],
)
def test_a_simulation_has_six_digits_however_far_it_is_from_the_fitted_range(rates, start, exact):
    model = pt.fit_equations(rates, [0, 1, 2], [8e9, 7e9, 6e9], initial={"x": 8e9})
    t = np.linspace(0, 60, 13)
    np.testing.assert_allclose(model.simulate(t, start).x, exact(t), rtol=1e-6)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"rates": "-k*x"}, "must be a dict"),
        ({"observed": {"y": T}}, "In observed.*'y'"),
        ({"observed": {"x": T * np.nan}}, "nothing but gaps"),
        ({"initial": {"X": 1}}, "In initial.*'X'"),
        ({"initial": {"x": np.nan}}, "finite number"),
        ({"initial": {"x": "2*x"}}, "in terms of the state"),
        ({"t0": 3}, "no later than the first time"),
        ({"guess": {"K": 1}}, "In guess.*'K'"),
        ({"sigma": -1}, "above 0"),
        ({"rates": {"x": "k[x]"}}, "only by run"),
        ({"rates": {"x": "k + log(-1 - x^2)"}}, "explode, or are undefined"),
    ],
)
def test_bad_input_is_refused(changes, message):
    with pytest.raises(pt.InputError, match=message):
        pt.fit_equations(**{"rates": {"x": "-k*x"}, "t": T, "observed": {"x": np.exp(-T)}} | changes)


def test_a_python_function_in_a_rate_gives_what_the_built_in_one_does(tmp_path):
    fade = pt.Primitive.from_callable("fade", lambda x, width: np.tanh(x / width), arity=2)
    rows = pd.DataFrame({"x": solution(lambda _, z: -0.9 * np.tanh(z / 2), T, [6.0])[:, 0] + noise(0.03)})
    given = {"guess": {"k": 1, "w": 1.5}, "initial": {"x": 6}}
    built_in = pt.fit_equations({"x": "-k*tanh(x/w)"}, T, rows, **given)
    called = pt.fit_equations({"x": "-k*fade(x, w)"}, T, rows, primitives=[fade], **given)
    columns = ["value", "stderr"]
    np.testing.assert_allclose(called.constants[columns], built_in.constants[columns], rtol=1e-4)
    called.save(tmp_path / "fade.json")
    np.testing.assert_allclose(
        pt.load(tmp_path / "fade.json", primitives=[fade]).simulate(T), built_in.simulate(T), 1e-4
    )
