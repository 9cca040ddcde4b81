import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from estimator_helpers import Interrupter, both_trees, classifiers, every_kind, outcome, table, tiny, values
from pymoo.algorithms.moo.sms import SMSEMOA
from sklearn.metrics import mean_absolute_error, mean_squared_error

import pymoo_trees as pt
from pymoo_trees.algorithms.presets import MODULAR_PRESETS, NEURAL_PRESETS
from pymoo_trees.algorithms.stock import STOCK_ALGORITHMS
from pymoo_trees.estimators import search
from pymoo_trees.estimators.rows import Rows, set_aside
from pymoo_trees.problems.tabular import TabularProblem

X, y = table(noise=0.1)


@pytest.mark.parametrize(
    ("kind", "preset"),
    [
        *(("ModularTreeRegressor", name) for name in MODULAR_PRESETS),
        *(("NeuralTreeClassifier", name) for name in NEURAL_PRESETS),
        ("ModularTreeClassifier", "paper"),
    ],
)
def test_every_preset_fits(kind, preset):
    estimator = tiny(kind, preset=preset, n_gen=2).fit(*table(kind))
    assert estimator.model_ in estimator.front_
    assert (estimator.n_gen_, len(estimator.history_), estimator.stop_reason_) == (2, 3, "n_gen")


@pytest.mark.parametrize("algorithm", [*(name for name in STOCK_ALGORITHMS if name != "age-moea"), SMSEMOA])
def test_stock_algorithms(algorithm):
    estimator = tiny(algorithm=algorithm, objectives=["error"] if algorithm == "ga" else None).fit(X, y)
    assert estimator.n_gen_ == 3
    assert estimator.score(X, y) > 0.5


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"preset": "papre"}, "Did you mean 'paper'"),
        ({"select": "kne"}, "Did you mean 'knee'"),
        ({"space": {"n_tree": 3}}, "Did you mean 'n_trees'"),
        ({"space": pt.NeuralTrees()}, "must be a ModularTrees"),
        ({"algorithm": "nsga4"}, "Unknown algorithm"),
        ({"algorithm": SMSEMOA()}, "callable that takes the operators"),
        ({"algorithm": "moead", "constraints": {"size": 9}}, "takes no constraints"),
        ({"algorithm_params": {"macro_rat": 0.1}}, "macro_rat"),
        ({"algorithm": "nsga2", "algorithm_params": {"n_offspring": 3}}, "Did you mean 'n_offsprings'"),
        ({"objectives": ["eror"]}, "Did you mean 'error'"),
        ({"loss": "hubert"}, "Did you mean 'huber'"),
        ({"start": "exp(-E/x0)"}, "Unknown name 'E'.*first guess"),
        ({"n_gen": -1}, "n_gen must be"),
        ({"pop_size": 2.5}, "pop_size must be"),
        ({"max_time": 0}, "max_time must be"),
        ({"n_jobs": 0}, "n_jobs"),
        ({"random_state": "1"}, "random_state must be"),
        ({"constraints": lambda model: 1.0}, "feasible|meets"),
    ],
)
def test_bad_settings_are_named(params, message):
    with pytest.raises(pt.InputError, match=message):
        tiny(**params).fit(X, y)


@pytest.mark.parametrize(
    ("kind", "target", "weights", "message"),
    [
        ("ModularTreeRegressor", y[:5], None, "60 and 5"),
        ("ModularTreeRegressor", np.r_[np.nan, y[1:]], None, "NaN"),
        ("ModularTreeRegressor", ["a", "b"] * 30, None, "ModularTreeClassifier"),
        ("ModularTreeRegressor", y, -np.ones(60), "not negative"),
        ("ModularTreeRegressor", y, np.zeros(60), "weight of zero"),
        ("NeuralTreeClassifier", y, None, "continuous"),
        ("NeuralTreeClassifier", ["a"] * 60, None, "only one class"),
        ("NeuralTreeClassifier", ["a", "b", None] * 20, None, "row 2"),
        ("NeuralTreeClassifier", np.array(["a", 1] * 30, object), None, "mixes text"),
    ],
)
def test_bad_rows_are_named(kind, target, weights, message):
    with pytest.raises(pt.InputError, match=message):
        tiny(kind).fit(X, target, weights)


@every_kind
def test_unit_weights_change_nothing_and_zero_weights_drop_rows(kind):
    X, y = table(kind, noise=0.1)
    assert outcome(tiny(kind).fit(X, y, np.ones(60))) == outcome(tiny(kind).fit(X, y))
    weights = np.arange(60) % 3
    kept = weights > 0
    assert outcome(tiny(kind).fit(X, y, weights)) == outcome(tiny(kind).fit(X[kept], y[kept], weights[kept]))


def test_weights_pull_the_fit():
    x, sign = np.tile(X[:30, :1], (2, 1)), np.repeat([1, -1], 30)
    predicted = tiny().fit(x, sign * x[:, 0], np.where(sign > 0, 99, 1)).predict(x)
    np.testing.assert_allclose(predicted, 0.98 * x[:, 0], rtol=0.05)


@classifiers
def test_class_weight(kind):
    rare = y > np.quantile(y, 0.8)
    by_hand = np.where(rare, 60 / (2 * rare.sum()), 60 / (2 * (~rare).sum()))
    assert outcome(tiny(kind, class_weight="balanced").fit(X, rare)) == outcome(tiny(kind).fit(X, rare, by_hand))
    assert outcome(tiny(kind, class_weight={True: 5}).fit(X, rare)) == outcome(tiny(kind).fit(X, rare, 1 + 4 * rare))
    with pytest.raises(pt.InputError, match="class_weight"):
        tiny(kind, class_weight="even").fit(X, rare)


@classifiers
def test_probabilities_follow_the_classes(kind):
    labels = pd.Series(pd.cut(X[:, 0], 3, labels=["small", "medium", "large"]))
    estimator = tiny(kind).fit(X, labels)
    probabilities = estimator.predict_proba(X)
    assert list(estimator.classes_) == ["large", "medium", "small"]
    np.testing.assert_allclose(probabilities.sum(axis=1), 1)
    assert (estimator.classes_[probabilities.argmax(axis=1)] == estimator.predict(X)).all()
    assert estimator.score(X, labels) > 0.8


@classifiers
@pytest.mark.filterwarnings("ignore:The number of unique classes")
def test_a_class_of_one_row_and_fifty_classes(kind):
    assert list(tiny(kind, select="validation").fit(X, ["a"] * 30 + ["b"] * 29 + ["c"]).classes_) == ["a", "b", "c"]
    many = np.arange(200) % 50
    assert tiny(kind, n_gen=1).fit(np.c_[many, many % 7], many).predict_proba([[3, 3]]).shape == (1, 50)


def test_several_targets():
    targets = pd.DataFrame({"sum": X[:, 0] + X[:, 1], "gap": 1000 * (X[:, 0] - X[:, 1])})
    estimator = tiny(n_gen=8).fit(X, targets)
    assert list(estimator.model_.to_sympy()) == ["sum", "gap"]
    assert estimator.score(X, targets) > 0.999
    with pytest.raises(pt.InputError, match="one target"):
        estimator.compare("x0", X, targets)


@pytest.mark.parametrize("loss", ["absolute", "huber"])
def test_robust_losses_ignore_outliers(loss):
    x, clean = X[:, :1], 2 * X[:, 0]
    estimator = tiny(loss=loss).fit(x, np.where(np.arange(60) % 10 == 5, 50, clean))
    assert np.median(abs(estimator.predict(x) - clean)) < 0.05  # least squares would be 4.7 off


@every_kind
def test_a_function_as_the_loss(kind):
    def loss(y_true, predicted):
        return abs(predicted / y_true - 1) if predicted.ndim == 1 else abs(predicted[:, 1] - (y_true == "low"))

    X, y = table(kind, noise=0.1)
    weights = 1 + np.arange(60) % 3
    for model in tiny(kind, loss=loss).fit(X, y, weights).front_:
        assert model.error == pytest.approx(np.average(loss(y, values(model, X)), weights=weights))


def test_the_quantile_loss_covers_its_share():
    assert 0.8 <= np.mean(y <= tiny(loss="quantile", quantile=0.9).fit(X, y).predict(X) + 1e-6) <= 0.99


@every_kind
def test_text_and_gaps(kind):
    X, y = table(kind)
    frame = pd.DataFrame(
        {"a": X[:, 0], "b": np.where(np.arange(60) % 9, X[:, 1], np.nan), "c": np.where(X[:, 2] > 1.5, "red", "blue")}
    )
    estimator = tiny(kind, select="validation").fit(frame, y)
    assert estimator.model_.inputs.names == ("a", "b", "c=blue", "c=red")
    assert estimator.score(frame, y) > 0.6


def test_choosing_again_needs_no_search():
    estimator = tiny().fit(X, y)
    front = estimator.front_
    assert estimator.choose("error").model_.error == min(model.error for model in front)
    assert estimator.choose(lambda front: front[0]).model_ is front[0]
    np.testing.assert_array_equal(estimator.predict(X), front[0].predict(X))
    with pytest.raises(pt.InputError, match="rows set aside"):
        estimator.choose("validation")
    X_new, y_new = table(seed=1)
    errors = [mean_squared_error(y_new, model.predict(X_new)) for model in front]
    assert estimator.choose("validation", X_new, y_new).model_ is front[np.argmin(errors)]
    assert [model.validation_error for model in front] == pytest.approx(errors)


@classifiers
def test_choosing_on_rows_of_one_class(kind):
    X, y = table(kind)
    estimator = tiny(kind, loss="error_rate").fit(X, y).choose("validation", X[y == "low"], y[y == "low"])
    for model in estimator.front_:
        assert model.validation_error == pytest.approx(np.mean(model.predict(X[y == "low"]) != "low"))


def test_validation_rows_never_reach_the_search():
    estimator = tiny(select="validation", validation_fraction=0.25).fit(X, y)
    train, aside = set_aside(Rows(X, y, None), 0.25, np.zeros(60), 0)
    assert len(aside.y) == 15
    assert outcome(estimator) == outcome(tiny().fit(train.X, train.y))
    errors = [mean_squared_error(aside.y, model.predict(aside.X)) for model in estimator.front_]
    assert estimator.model_.validation_error == pytest.approx(min(errors))


@pytest.mark.parametrize("preset", ["default", "paper"])
@pytest.mark.parametrize("noise", [0, 0.3])
def test_the_result_is_never_worse_than_the_start(preset, noise):
    start = "x0*x1 + x2 + 0.3*sin(9*x0)"
    X, y = table(noise=noise)
    y += 0.3 * np.sin(9 * X[:, 0])
    estimator = tiny(preset=preset, start=["x0", start], n_gen=1).fit(X, y)
    given = mean_squared_error(y, X[:, 0] * X[:, 1] + X[:, 2] + 0.3 * np.sin(9 * X[:, 0]))
    assert mean_squared_error(y, estimator.predict(X)) <= given * (1 + 1e-9) + 1e-15


def test_a_round_guess_inside_a_primitive_is_tuned():
    space = {"functions": ["add", pt.Primitive.parse("saturation(s, k) = s / (k + s)")]}
    estimator = tiny(space=space, start="4 * saturation(x0, 2)", n_gen=0).fit(X, 5 * X[:, 0] / (1.3 + X[:, 0]))
    assert estimator.predict([[100, 1, 1]]) == pytest.approx(500 / 101.3, rel=1e-5)


def test_a_printed_formula_reads_back():
    frame = pd.DataFrame({"a b": np.where(np.arange(60) % 9, X[:, 0], np.nan), "c": np.where(X[:, 2] > 1.5, "p", "q")})
    estimator = tiny(select="error").fit(frame, y)
    scores = estimator.compare(text := estimator.model_.to_text(), frame, y).groupby("source").error.min()
    assert "fill(" in text
    assert scores["given"] == pytest.approx(scores["chosen"])


def test_compare_scores_a_formula_as_written():
    estimator = tiny(loss="absolute").fit(X, y)
    scores = estimator.compare(["2*x0 + x2", "log(-x0)"], X, y)
    given = scores[scores.source == "given"].sort_index()
    assert list(given.error) == pytest.approx([mean_absolute_error(y, 2 * X[:, 0] + X[:, 2]), np.inf])
    assert scores.error[scores.source == "chosen"].item() == pytest.approx(mean_absolute_error(y, estimator.predict(X)))
    assert len(scores) == len(estimator.front_) + 2


def test_limits_hold_for_the_whole_front():
    limits = [{"formula_size": 15, "features": 2}, pt.Monotonic("x0", increasing=False), pt.NoNesting("exp")]
    for model in tiny(constraints=limits, pop_size=30).fit(X, y).front_:
        assert model.formula_size <= 15 and len(model.features) <= 2
        assert (model.predict(np.c_[X[:, 0].min() + 0 * y, X[:, 1:]]) >= model.predict(X) - 1e-12).all()


@classifiers
def test_a_classifier_can_be_monotonic_against_the_data(kind):
    X, y = table(kind)  # "low", the second class, grows rarer with x0
    for model in tiny(kind, constraints=pt.Monotonic("x0"), pop_size=30, n_gen=6).fit(X, y).front_:
        at_lowest = model.predict_proba(np.c_[np.full(60, X[:, 0].min()), X[:, 1:]])
        assert (at_lowest[:, 1] <= model.predict_proba(X)[:, 1] + 1e-12).all()


@both_trees
def test_max_time_leaves_a_quarter_for_the_polish(kind, monkeypatch):
    rows, generations, deadlines = table(kind, noise=0.1), [], []
    tiny(kind, n_gen=20).fit(*rows)  # compiling stops the clock
    update, final_models = pt.History.update, TabularProblem.final_models
    monkeypatch.setattr(
        search, "time", SimpleNamespace(monotonic=generations.__len__, time=generations.__len__)
    )  # 1 s each
    monkeypatch.setattr(pt.History, "update", lambda *arguments: generations.append(update(*arguments)))
    monkeypatch.setattr(
        TabularProblem, "final_models", lambda *arguments: deadlines.append(arguments[2]) or final_models(*arguments)
    )
    assert tiny(kind, n_gen=1000, max_time=20).fit(*rows).stop_reason_ == "max_time"
    assert (len(generations), deadlines) == (15, [20])


def test_patience():
    estimator = tiny(n_gen=1000, patience=3).fit(X, y)
    lowest = estimator.history_.to_frame().best_error
    assert estimator.stop_reason_ == "patience"
    assert lowest.iloc[-1] > 0.998 * lowest.iloc[-4]


@both_trees
def test_an_interrupt_keeps_the_front_and_a_warm_start_goes_on(kind):
    X, y = table(kind)
    estimator = tiny(kind, n_gen=1000, constraints=Interrupter(at=50))
    with pytest.raises(KeyboardInterrupt):
        estimator.fit(X, y)
    assert estimator.stop_reason_ == "interrupt"
    assert estimator.score(X, y) > 0.5
    reached = estimator.history_.values("error")[-1].min()
    estimator.set_params(warm_start=True, n_gen=0).fit(X, y)
    assert estimator.history_.values("error")[0].min() <= reached * (1 + 1e-4)


def test_an_interrupt_before_any_model_leaves_the_estimator_unfitted():
    estimator = tiny(constraints=Interrupter(at=2))
    with pytest.raises(KeyboardInterrupt):
        estimator.fit(X, y)
    assert not hasattr(estimator, "front_")


@every_kind
def test_a_warm_start_adds_generations(kind):
    X, y = table(kind, noise=0.1)
    twice = tiny(kind, algorithm="nsga2").fit(X, y).set_params(warm_start=True).fit(X, y)
    assert outcome(twice) == outcome(tiny(kind, algorithm="nsga2", n_gen=6).fit(X, y))
    assert tiny(kind, warm_start=True).fit(X, y).fit(X, y).n_gen_ == 6


def test_a_warm_start_takes_new_rows_but_not_new_columns():
    estimator = tiny(warm_start=True).fit(X, y)
    assert estimator.set_params(pop_size=20).fit(*table(seed=1)).score(X, y) > 0.8
    assert len(estimator.history_.F[-1]) == 20
    with pytest.raises(pt.InputError, match="change of columns"):
        estimator.fit(X[:, :2], y)


def test_progress_goes_to_standard_error_only_when_asked(capsys):
    tiny().fit(X, y)
    assert capsys.readouterr() == ("", "")
    tiny(verbose=1).fit(X, y)
    printed = capsys.readouterr()
    assert not printed.out and "Generation 3 of 3" in printed.err


def test_fit_imports_neither_sympy_nor_matplotlib():
    script = (
        "import sys, numpy as np, pymoo_trees as pt; X = np.random.rand(20, 2)\n"
        "pt.ModularTreeRegressor(pop_size=8, n_gen=1).fit(X, X[:, 0])\n"
        "print({'sympy', 'matplotlib'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "set()"


def test_a_fit_says_once_that_it_compiles(capsys):
    talking = search.FitRun(max_time=None, verbose=1)
    talking.note_compiling()
    talking.note_compiling()
    assert capsys.readouterr().err.count("once for each kind of search") == 1
