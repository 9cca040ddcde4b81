"""The choice of a formula, its expected error and its limits follow the rows' noise."""

import pickle

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy import signal
from sklearn.datasets import load_diabetes

import pymoo_trees as pt


def searched(X, y, settings=None, **rows):
    return pt.ModularTreeRegressor(n_gen=3, pop_size=40, random_state=0, **(settings or {})).fit(X, y, **rows)


def covered(model, X, y, **options):
    limits = model.predict_interval(X, **options)
    return (limits.low.to_numpy() <= y) & (y <= limits.high.to_numpy())


def test_triplicates_give_what_each_row_once_gives():
    random = np.random.default_rng(0)
    X = pd.DataFrame(random.uniform(0, 10, (30, 3)), columns=list("abc"))
    y = 2 + X.a + random.normal(size=30)
    once, thrice = (searched(pd.concat([X] * n), pd.concat([y] * n)).model_ for n in (1, 3))
    np.testing.assert_allclose(thrice.predict_interval(X), once.predict_interval(X), atol=0.01)
    assert thrice.expected_error == pytest.approx(once.expected_error, rel=0.01) and thrice.features == once.features


def test_a_member_that_learns_the_replicates_by_heart_expects_no_less_error_than_the_law():
    random = np.random.default_rng(0)
    dose = np.repeat([0, 0.5, 1, 2, 4, 8, 16, 32], 3)
    y = 12 * dose / (3 + dose) + np.repeat(random.normal(0, 0.2, 8), 3) + random.normal(0, 0.04, 24)
    found = pt.ModularTreeRegressor(n_gen=15, random_state=0).fit(pd.DataFrame({"dose": dose}), y)
    learnt = [model for model in found.front_ if len(model.constants) >= 6]
    assert learnt and all(model.expected_error > found.model_.expected_error for model in learnt)


def growth_of_chicks(random, count):
    who, age = np.repeat(np.arange(count), 8), np.tile(np.arange(0.0, 22, 3), count)
    X = pd.DataFrame(random.uniform(1, 2, (count, 5))[who], columns=list("abcde")).assign(age=age)
    return X, 41 * np.exp(random.normal(0.08, 0.015, count)[who] * age) * random.normal(1, 0.03, len(who)), who


def test_with_groups_no_column_of_chance_enters_and_limits_hold_for_new_groups():
    random = np.random.default_rng(0)
    X, y, who = growth_of_chicks(random, 40)
    model = searched(X.assign(chick=[f"no. {each}" for each in who]), y, groups=who).model_
    assert model.features == ["age"]
    X, y, _ = growth_of_chicks(random, 500)
    assert 0.9 < covered(model, X, y).mean() < 0.99
    assert model.expected_error == pytest.approx(np.mean((model.predict(X) - y) ** 2), rel=0.4)


def test_validation_rows_are_whole_groups():
    X, y, who = growth_of_chicks(np.random.default_rng(0), 10)
    seen = set()

    def size(model):
        seen.update(np.flatnonzero(np.isin(y, model.train_targets)))
        return model.size

    settings = {"select": "validation", "objectives": ["error", size], "n_gen": 1, "pop_size": 8}
    pt.ModularTreeRegressor(**settings, random_state=0).fit(X, y, groups=who)
    assert sorted(np.bincount(who[list(seen)], minlength=10)) == [0, 0, *[8] * 8]


@pytest.mark.parametrize("spelling", [pd.Series, lambda days: days.strftime("%d %B %Y")], ids=["typed", "text"])
def test_validation_rows_are_the_latest(spelling):
    order = np.random.default_rng(0).permutation(50)
    X = pd.DataFrame({"day": spelling(pd.date_range("2024-01-20", periods=50)[order])})
    y = 2.0 * order + 100 * (order >= 40)  # a jump that only the last fifth shows
    model = searched(X, y, {"select": "validation", "validation_fraction": 0.2}).front_.best("error")
    assert model.error == 0 and model.validation_error == pytest.approx(100**2)


def test_serial_noise_buys_no_terms():
    t = np.arange(200.0)
    y = 2 + 0.1 * t + signal.lfilter([0.6], [1, -0.85], np.random.default_rng(1).normal(size=300))[100:]
    model = searched({"t": t}, y).model_
    assert len(model.constants) <= 2 and np.ptp(model.predict({"t": t}) - 0.1 * t) < 2.5
    assert "in series along t" in model.summary()


def test_the_limits_on_diabetes_hold_in_every_fifth():
    X, y = load_diabetes(return_X_y=True, scaled=False)
    model = searched(X, y).model_
    fifths = np.array_split(covered(model, X, y)[np.argsort(model.predict(X))], 5)
    assert min(fifth.mean() for fifth in fifths) > 0.9
    # The residuals' spread less than doubles from the first fifth to the last, while the value triples.
    widths = np.array_split(np.sort(np.diff(model.predict_interval(X))[:, 0]), 5)
    assert 1.3 < widths[-1].mean() / widths[0].mean() < 2.1


def test_a_row_whose_gap_was_filled_has_wider_limits():
    random = np.random.default_rng(0)
    X = pd.DataFrame(random.uniform(0, 10, (4300, 2)), columns=["a", "b"])
    y, is_gap = (3 * X.a + X.b).to_numpy() + random.normal(0, 0.5, 4300), np.arange(4300) % 10 == 0
    X.loc[is_gap, "a"] = np.nan
    model = pickle.loads(pickle.dumps(searched(X[:300], y[:300]).model_))
    hits, widths = covered(model, X, y), np.diff(model.predict_interval(X))
    assert 0.9 < hits[is_gap].mean() < 0.99 and hits[~is_gap].mean() > 0.9
    assert np.median(widths[is_gap]) > 5 * np.median(widths[~is_gap])


def test_the_band_of_the_mean_covers_what_a_chosen_form_misses():
    x = np.repeat(np.linspace(0, 1, 7), 3)
    truth = 4 * x + 1.6 * (x - 0.5) ** 2
    y = truth + 0.25 * np.tile([-1, 0, 1], 7)
    model = pickle.loads(pickle.dumps(searched({"x": x}, y, {"constraints": {"formula_size": 5}}).model_))
    as_given = model.refit({"x": x}, y, noise="independent")
    assert covered(model, {"x": x}, truth, kind="confidence").all()
    assert not covered(as_given, {"x": x}, truth, kind="confidence").all()


@pytest.mark.parametrize("given", ["exposure", "weights in thousands"])
def test_rates_are_searched_in_any_unit_of_exposure(given):
    random = np.random.default_rng(0)
    X = pd.DataFrame({"age": random.uniform(20, 70, 64), "car": random.integers(4, size=64).astype(float)})
    holders = random.integers(10, 2000, 64)
    claims = random.poisson(holders * np.exp(-1.5 - 0.012 * X.age + 0.2 * X.car))
    rows = {"exposure": holders} if given == "exposure" else {"sample_weight": holders / 1000}
    regressor = searched(X, claims if given == "exposure" else claims / holders, {"loss": "poisson"}, **rows)
    glm = sm.GLM(claims, sm.add_constant(X), sm.families.Poisson(), exposure=holders).fit()
    assert glm.family.deviance(claims, regressor.predict(X, exposure=holders)) < glm.deviance + 8
    assert (regressor.model_.predict_interval(X).high < 1).all()


@pytest.mark.parametrize("template", [None, "1/(1 + f(dose))"])
def test_shares_are_searched(template):
    random = np.random.default_rng(0)
    X = pd.DataFrame({"dose": random.uniform(0.5, 12, 80), "idle": random.uniform(1, 2, 80)})
    truth, trials = 1 / (1 + (5 / X.dose) ** 3), random.integers(10, 40, 80)
    settings = {"loss": "binomial", "template": template}
    model = searched(X, random.binomial(trials, truth) / trials, settings, sample_weight=trials).model_
    assert model.features == ["dose"] and abs(model.predict(X) - truth).max() < 0.07


def test_stability_tells_a_true_term_from_an_idle_input():
    random = np.random.default_rng(0)
    X = pd.DataFrame(random.uniform(1, 3, (60, 3)), columns=["a", "b", "idle"])
    y = 2 * X.a * X.b + random.normal(0, 0.1, 60)
    table = searched(X, y).stability(X, y, n=3)
    assert table.share[["a", "b", "idle", "c*a*b"]].tolist() == [1, 1, 0, 1]
    assert table.chosen[["a", "idle", "c*a*b"]].tolist() == [True, False, True]


@pytest.mark.parametrize("kind", [pt.ModularTreeClassifier, pt.NeuralTreeClassifier])
def test_a_classifiers_coefficients_have_the_errors_of_a_logistic_regression(kind):
    random = np.random.default_rng(0)
    X = pd.DataFrame(random.normal(size=(600, 2)), columns=["a", "b"])
    y = random.random(600) < 1 / (1 + np.exp(0.5 - X.a + 0.7 * X.b))
    model = pickle.loads(pickle.dumps(kind(n_gen=3, random_state=0).fit(X, y).model_))
    logit = sm.Logit(y, sm.add_constant(X)).fit(disp=0)
    np.testing.assert_allclose(np.sort(model.constants.stderr), np.sort(logit.bse), rtol=0.03)
    assert "std. error" in model.summary()


def test_groups_keep_a_column_of_chance_out_of_a_long_table_too():
    random, who = np.random.default_rng(0), np.arange(10_000) // 20
    X = pd.DataFrame({"t": random.uniform(0, 5, 10_000), "luck": random.uniform(size=500)[who]})
    y = X.t + random.normal(size=500)[who] + random.normal(0, 0.3, 10_000)
    assert searched(X, y, groups=who).model_.features == ["t"]
