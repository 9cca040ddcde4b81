"""Studies of known laws and systems."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import sympy
from browser import Page
from scipy import stats
from scipy.integrate import solve_ivp
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.linear_model import BayesianRidge, LinearRegression

import pymoo_trees as pt
from pymoo_trees.datasets.known_systems import SYSTEMS
from pymoo_trees.studies.known.entries import find_laws, find_systems
from pymoo_trees.studies.known.truth import form_of, is_recovered
from pymoo_trees.studies.sources import Loading

OWN_LAW = {"name": "uptake", "formula": "3.1*s/(0.7 + s)", "ranges": {"s": [0.1, 10]}, "log": True, "rows": 30}
DECAY = {"name": "decay", "rates": {"n": "-0.4*n"}, "starts": [[5], [2]], "duration": 4, "rows": 30}
QUICK = {"n_gen": 1, "pop_size": 10, "algorithm": "nsga2"}


class Oracle(RegressorMixin, BaseEstimator):
    """Answers with the formula that its seed picks, and fails on None."""

    def __init__(self, formulas=(), random_state=None):
        self.formulas, self.random_state = formulas, random_state

    def fit(self, X, y):
        self.formula_ = self.formulas[self.random_state].strip()
        return self

    def predict(self, X):
        return eval(self.formula_, dict(zip(X, X.to_numpy().T, strict=True)))

    def sympy(self):
        return sympy.parse_expr(self.formula_)


class Line(BaseEstimator):
    """A user's own estimator of dynamics: every state keeps its mean slope."""

    def fit(self, t, states):
        self.slopes_ = np.polyfit(t, states, 1)[0]
        return self

    def predict(self, X):
        return np.tile(self.slopes_, (len(X), 1))

    def simulate(self, t, start):
        return start + np.outer(t, self.slopes_)


def loaded(found):
    return {name: source(Loading(None, "regression", "target", {}, None)) for name, source in found}


@pytest.mark.parametrize(
    ("truth", "found", "verdict"),
    [
        ("3.1*a/(0.7 + a)", "3.08*a/(0.71 + a)", True),
        ("3.1*a/(0.7 + a)", "3.11 - 2.2/(0.69 + a)", True),
        ("3.1*a/(0.7 + a)", "0.02 + 3.08*a/(0.71 + a)", True),
        ("3.1*a/(0.7 + a)", "3.08*a/(0.71 + a) + 0.001*b", False),
        ("3.1*a/(0.7 + a)", "2.7*tanh(0.6*a)", False),
        ("3.4*a**0.75", "3.41*a**0.748", True),
        ("3.4*a**0.75", "3.41*sqrt(a)", False),
        ("1.3*log(a)", "130.1*a**0.01 - 130.1", False),
        ("a*b", "b*a", True),
        ("a*b", "a*b*(sin(a)**2 + cos(a)**2)", False),
        ("a*b", "1.1*log(a - 3)", False),
    ],
)
def test_what_counts_as_the_law(truth, found, verdict):
    rows = np.random.default_rng(0).uniform(1, 5, (200, 2))
    assert is_recovered(form_of([truth], ["a", "b"]), form_of([found], ["a", "b"]), rows) is verdict


def test_each_seed_draws_noisy_rows_to_train_on_and_clean_ones_to_test():
    law = loaded(find_laws(OWN_LAW | {"rows": 4000, "relative_noise": 0.05}))["uptake"]
    (X, y), (X_test, y_test) = map(law.drawn(1).rows, law.split(1))
    assert np.std(y / (3.1 * X.s / (0.7 + X.s))) == pytest.approx(0.05, rel=0.05)
    assert np.median(X.s) == pytest.approx(1, rel=0.15)
    np.testing.assert_allclose(y_test, 3.1 * X_test.s / (0.7 + X_test.s))
    assert law.drawn(1).y.equals(law.drawn(1).y) and not law.drawn(1).X.equals(law.drawn(2).X)
    assert len(loaded(find_laws("*"))) == 42


def test_the_built_in_systems_follow_their_equations():
    for name, system in loaded(find_systems({"name": "*", "rows": 20})).items():
        rates, starts, duration = SYSTEMS[name.removesuffix("(rows=20)")]
        function = eval(f"lambda t, z: (lambda {','.join(rates)}: [{','.join(rates.values())}])(*z)", vars(np).copy())
        true = solve_ivp(function, (0, duration), starts[1], "DOP853", system.X, rtol=1e-8, atol=1e-10).y.T
        np.testing.assert_allclose(system.paths[1], true, rtol=1e-4, atol=1e-4, err_msg=name)


def test_shares_of_laws_count_a_failure_and_resume(tmp_path):
    right, wrong = "3.2*s/(0.72 + s)", "1.4 + 0.2*s"
    methods = {"good": Oracle([right, right, right, wrong]), "frail": Oracle([right, None, wrong, wrong])}
    study = pt.Study(laws=OWN_LAW, methods=methods | {"line": LinearRegression()}, seeds=4)
    results = study.run(tmp_path, jobs=0, report=False)
    shares = results.compare("recovered").shares()
    assert shares.share.to_dict() == results.summary().recovered.dropna().to_dict() == {"good": 0.75, "frail": 0.25}
    np.testing.assert_allclose(
        shares.loc["good", ["low", "high"]], stats.binomtest(3, 4).proportion_ci(method="wilson")
    )
    assert results.compare("recovered").pairwise().loc["good", "frail"] == stats.binomtest(2, 2).pvalue
    assert results.runs.formula[0] == str(sympy.parse_expr(right))
    again = study.run(tmp_path, jobs=0, report=False).runs.query("status == 'ok'")
    pd.testing.assert_frame_equal(again, results.runs.query("status == 'ok'"))


def test_over_many_laws_the_shares_are_ranked_and_not_the_medians():
    wins = {"often": [1, 1, 0, 0, 0], "seldom": [1, 0, 0, 0, 0]}
    rows = [(law, name, seed, wins[name][seed]) for law in range(10) for name in wins for seed in range(5)]
    runs = pd.DataFrame(rows, columns=["dataset", "method", "seed", "recovered"])
    assert pt.Comparison(runs, "recovered").ranks().to_dict() == {"often": 1, "seldom": 2}


def test_a_file_of_laws_and_systems_gives_a_report(tmp_path):
    Path(tmp_path, "known.toml").write_text(
        """
        laws = [{ name = "kleib*", rows = 30 }]
        systems = [{ name = "decay", rates = { n = "-0.4*n" }, starts = [[5], [2]], duration = 4, rows = 30 }]
        seeds = 1
        n_evals = 20
        [methods]
        ours = { algorithm = "mmtgp", params = { pop_size = 10 } }
        line.estimator = "sklearn.linear_model.LinearRegression"
        """
    )
    results = pt.Study.from_file(tmp_path / "known.toml").run(tmp_path / "out", jobs=0)
    ours = results.runs.query("method == 'ours'").set_index("dataset")
    assert ours.recovered.to_dict() == {"kleiber(rows=30)": 1, "decay": 1}
    assert str(results.front("decay", "ours", 0).best()) == ours.formula["decay"] == "d(n)/dt = -0.4*n"
    text = Page((tmp_path / "out/report.html").read_text("utf-8")).text
    assert "Followed from unseen starts" in text and "3.4*x0**0.75" in text
    assert pd.read_csv(tmp_path / "out/tables/follows_unseen-shares.csv").share.tolist() == [1, 1]


def test_equations_are_integrated_from_seen_and_unseen_starts(tmp_path):
    methods = {"ours": pt.DynamicsRegressor(**QUICK), "line": Line(), "wild": Oracle(["0.9*n**2"])}
    runs = (
        pt.Study(systems=DECAY, methods=methods, seeds=1).run(tmp_path, jobs=0, report=False).runs.set_index("method")
    )
    assert runs.loc["ours", ["recovered", "follows_seen", "follows_unseen"]].tolist() == [1, 1, 1]
    assert runs.loc["wild", ["recovered", "follows_seen", "test_score"]].tolist() == [0, 0, -np.inf]
    t = np.linspace(0, 4, 30)
    true, line = 2 * np.exp(-0.4 * t), 2 + t * np.polyfit(t, 5 * np.exp(-0.4 * t), 1)[0]
    assert runs.test_score["line"] == pytest.approx(1 - np.mean((true - line) ** 2) / true.var())


def test_a_regressor_of_one_target_learns_each_rate(tmp_path):
    methods = {"bayes": {"estimator": BayesianRidge(), "tune": {"fit_intercept": [False]}}}
    runs = pt.Study(systems="decay-chain", methods=methods, seeds=1).run(tmp_path, jobs=0, report=False).runs
    assert runs.test_score[0] > 0.999 and np.isnan(runs.recovered[0])


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"laws": "keppler"}, "laws: Unknown law 'keppler'. Did you mean 'kepler'"),
        ({"laws": {"formula": "x"}}, "needs a name"),
        ({"laws": {"name": "kepler", "nois": 1}}, "Did you mean 'noise'"),
        ({"laws": {"name": "kepler", "noise": -1}}, "noise must be"),
        ({"laws": {"name": "mine", "formula": "x"}}, "needs the key 'ranges'"),
        ({"laws": OWN_LAW | {"formula": "k*s"}}, "laws: uptake: .*'k'"),
        ({"laws": OWN_LAW | {"ranges": {"s": [0, 1]}}}, "both above 0"),
        ({"laws": OWN_LAW | {"formula": "log(s - 1)"}}, "not finite at s = 0"),
        ({"systems": DECAY | {"starts": [[5]]}}, "two or more starts"),
        ({"systems": DECAY | {"starts": [[5], [0]]}}, "rests"),
        ({"systems": DECAY | {"rates": {"n": "n**2"}}}, "data set decay: .*explode"),
        ({"systems": DECAY | {"duration": "long"}}, "duration must be"),
        ({"laws": "kepler", "methods": {"m": Line()}}, "needs trajectories"),
        ({"systems": DECAY, "methods": {"m": {"estimator": Line(), "preprocess": True}}}, "not on a trajectory"),
    ],
)
def test_bad_entries_are_refused_before_any_run(settings, message, tmp_path):
    with pytest.raises(pt.InputError, match=message):
        pt.Study(**{"methods": {"line": LinearRegression()}} | settings).run(tmp_path, jobs=0)
    assert not list(tmp_path.glob("runs"))
