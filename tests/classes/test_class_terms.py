"""What the classifiers find, and that a model with shared neurons is a model like any other."""

import gc
import itertools
import pickle
import weakref

import numpy as np
import pandas as pd
import pytest
import sympy
from model_helpers import check_exports, sympy_values
from pymoo.algorithms.moo.nsga2 import NSGA2
from pymoo.optimize import minimize
from scipy.special import expit, softmax
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss

import pymoo_trees as pt
from pymoo_trees.choice import class_proposals
from pymoo_trees.results.display import formula_html

both = pytest.mark.parametrize("kind", [pt.NeuralTreeClassifier, pt.ModularTreeClassifier])
QUICK = {"n_gen": 3, "pop_size": 12, "random_state": 0}


def normal(n_rows, n_columns, seed=0):
    return np.random.default_rng(seed).normal(size=(n_rows, n_columns))


def drawn(log_odds):
    return np.random.default_rng(1).random(len(log_odds)) < expit(log_odds)


@both
@pytest.mark.parametrize("wild", [1e6, -1e6])
def test_one_wild_cell_spoils_nothing(kind, wild):
    X, new = normal(300, 2), normal(500, 2, seed=1)
    y, X[0, 0] = X[:, 0] > 0, wild
    assert kind(**QUICK).fit(X, y).score(new, new[:, 0] > 0) > 0.95


@both
def test_many_weak_inputs_give_a_long_shrunken_sum(kind):
    X, new = normal(300, 36), normal(2000, 36, seed=2)
    classifier = kind(**QUICK).fit(X, drawn(0.5 * X.sum(axis=1)))
    assert len(classifier.model_.features) >= 32
    assert classifier.score(new, new.sum(axis=1) > 0) > 0.85


def test_one_tree_sums_the_inputs_that_have_no_tree_of_their_own():
    X, space = normal(300, 12), pt.ModularTrees(n_trees=5)
    y = drawn(X.sum(axis=1))
    model = pt.ModularTreeClassifier(space=space, **QUICK).fit(X, y).model_
    space.validate(model.genome, 12)
    assert len(model.features) == 12
    assert abs(model.predict_proba(X) - LogisticRegression().fit(X, y).predict_proba(X)).mean() < 0.02


@both
def test_noise_gives_next_to_nothing(kind):
    X = normal(300, 5)
    classifier = kind(**QUICK).fit(X, drawn(np.zeros(300)))
    assert abs(classifier.predict_proba(normal(500, 5, seed=2))[:, 1] - 0.5).mean() < 0.08


@both
def test_each_level_of_a_category_gets_its_effect(kind):
    effects, codes = np.linspace(-2.5, 2.5, 8), np.arange(800) % 8
    X = pd.DataFrame({"site": np.array(list("abcdefgh"))[codes], "noise": normal(800, 1)[:, 0]})
    chances = kind(**QUICK).fit(X, drawn(effects[codes])).predict_proba(X)[:, 1]
    assert abs(chances - expit(effects[codes])).mean() < 0.06


@both
def test_a_large_table_is_fitted_on_more_rows_than_it_is_chosen_on(kind, monkeypatch):
    monkeypatch.setattr(class_proposals, "_LEAST_ROWS", 200)
    monkeypatch.setattr(class_proposals, "_CHOOSING_SCORES", 400)
    X = normal(3000, 3)
    log_odds = 2 * X[:, 2] - X[:, 0]
    assert abs(kind(**QUICK).fit(X, drawn(log_odds)).predict_proba(X)[:, 1] - expit(log_odds)).mean() < 0.025


@both
def test_constant_columns_and_tiny_tables(kind):
    assert kind(**QUICK).fit(np.ones((30, 2)), np.arange(30) < 20).predict(np.ones((1, 2))).tolist() == [True]
    assert np.isfinite(kind(**QUICK).fit(normal(3, 2), [0, 1, 2]).predict_proba(normal(5, 2))).all()


@both
def test_a_limit_on_size_holds_for_solved_models(kind):
    X = normal(300, 12)
    classifier = kind(constraints={"size": 9}, **QUICK).fit(X, drawn(X.sum(axis=1)))
    assert max(model.size for model in classifier.front_) <= 9
    assert len(classifier.model_.features) >= 4


@both
def test_a_rare_class_is_not_lost_from_a_large_table(kind, monkeypatch):
    monkeypatch.setattr(class_proposals, "_LEAST_ROWS", 200)
    monkeypatch.setattr(class_proposals, "_CHOOSING_SCORES", 600)
    monkeypatch.setattr(class_proposals, "_FITTING_SCORES", 1500)
    X = normal(6000, 3)
    y = drawn(2 * X[:, 0]).astype(int)
    y[:6], X[:6, 2] = 2, X[:6, 2] + 9
    model = kind(**QUICK).fit(X, y).model_
    assert np.mean(model.predict(X)[:6] == 2) > 0.6
    assert model.predict_proba(X)[:, 2].sum() == pytest.approx(6, abs=4)
    assert model.error == pytest.approx(log_loss(y, model.predict_proba(X)), rel=0.15)


@both
def test_the_error_is_the_log_loss_of_left_out_rows(kind):
    X = normal(60, 4)
    y = drawn(X.sum(axis=1))
    model = kind(**QUICK).fit(X, y).model_
    assert 1 < model.error / log_loss(y, model.predict_proba(X)) < 2
    assert model.train_error == pytest.approx(np.mean(model.predict(X) != y))


@both
def test_two_classes_are_one_formula(kind):
    X = normal(200, 2)
    model = kind(**QUICK).fit(X, np.where(drawn(2 * X[:, 0] - X[:, 1]), "yes", "no")).model_
    name, formula = model.to_text().split(" = ")
    log_odds = sympy.lambdify(sympy.symbols("x0:2"), sympy.sympify(formula))(*X.T)
    assert name == "log(P[yes]/P[no])"
    assert expit(log_odds) == pytest.approx(model.predict_proba(X)[:, 1])
    assert model.to_sympy()["no"] == 0
    assert model.to_dot().count("rounded,bold") == 1


BITS = np.array(list(itertools.product([0, 1], repeat=6)))


@both
def test_the_multiplexers_truth_table_gets_an_exact_model(kind):
    y = BITS[np.arange(64), 2 + 2 * BITS[:, 0] + BITS[:, 1]]
    assert kind(**QUICK).fit(BITS, y).score(BITS, y) == 1


@both
def test_coefficients_that_agree_are_parameters_of_their_own_and_a_centre_is_none(kind):
    model = kind(**QUICK).fit(BITS, BITS[:, :5].sum(axis=1) > 2).model_
    assert len(model.constants) == 6
    X = normal(400, 1) + 0.37
    model = kind(**QUICK).fit(X, drawn(2 * X[:, 0] ** 2 + X[:, 0] - 2)).model_
    assert np.isfinite(model.constants["stderr"]).all()


def test_only_a_real_cycle_is_a_wave():
    X = np.random.default_rng(0).uniform(0, 50, (400, 2))
    classifier = pt.ModularTreeClassifier(random_state=0, n_gen=10)
    front = classifier.fit(X, drawn((X[:, 0] - 25) ** 2 / 100 - X[:, 1] / 10)).front_
    assert not any("sin" in str(model) or "cos" in str(model) for model in front)
    chances = classifier.fit(X, drawn(3 * np.sin(2 * X[:, 0]))).predict_proba(X)[:, 1]
    assert abs(chances - expit(3 * np.sin(2 * X[:, 0]))).mean() < 0.06


def test_a_parity_is_one_product_and_coin_tosses_are_nothing():
    parity = pt.ModularTreeClassifier(**QUICK).fit(BITS, BITS[:, 1:].sum(axis=1) % 2).model_
    assert (parity.train_error, len(parity.outputs)) == (0, 1)
    assert not pt.ModularTreeClassifier(**QUICK).fit(BITS, drawn(np.zeros(64))).model_.features


@both
def test_a_band_of_years_is_found_and_a_column_of_two_levels_is_one_input(kind):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"year": rng.integers(1990, 2030, 400), "sex": rng.choice(["f", "m"], 400)})
    log_odds = 5.0 * X["year"].between(1998, 2005) + 2.0 * (X["sex"] == "m") - 3
    classifier = kind(**QUICK).fit(X, drawn(log_odds))
    assert abs(classifier.predict_proba(X)[:, 1] - expit(log_odds)).mean() < 0.06
    assert not any("sex=f" in str(model) for model in classifier.front_)


@pytest.fixture(scope="module")
def shells():
    """A model of five nested shells, whose classes all need the same curves, and its rows."""
    X = pd.DataFrame(normal(400, 2), columns=["u", "h1"])
    y = np.digitize((X**2).sum(axis=1), [0.5, 1.0, 2.0, 3.5])
    return pt.NeuralTreeClassifier(**QUICK).fit(X, y).model_, X


def test_a_shared_neuron_is_counted_and_drawn_once(shells):
    model = shells[0]
    nodes = [node for tree in model.genome.trees for node in tree.walk()]
    readings = [node.index for node in nodes if node.name == "module"]
    assert readings
    assert min(map(readings.count, readings)) > 1
    assert model.size == 1 + len(nodes)
    assert model.to_dot().count("#fde7c8") == sum(node.name.endswith("_neuron") for node in nodes)


def test_a_shared_neuron_is_named_and_written_once(shells):
    model, X = shells
    values, lines = dict(X.items()), [line.split(" = ") for line in model.to_text().splitlines()]
    for name, formula in lines:
        assert name not in values
        values[name] = sympy_values(sympy.sympify(formula), values) + np.zeros(len(X))
    scores = np.column_stack([values[f"score[{label}]"] for label in model.classes])
    assert softmax(scores, axis=1) == pytest.approx(model.predict_proba(X))
    assert len(lines) == len(model.genome.trees) == model.to_latex().count("&=")
    assert formula_html(model).count("pt-formula") == len(lines)


def test_exports_and_files_hold_shared_neurons(shells, tmp_path):
    model, X = shells
    check_exports(model, X[:20], tmp_path)
    model.save(tmp_path / "model.json")
    for copy in pt.load(tmp_path / "model.json"), pickle.loads(pickle.dumps(model)):
        assert (copy.size, copy.description_length) == (model.size, model.description_length)
        assert (copy.predict_proba(X) == model.predict_proba(X)).all()


@pytest.mark.parametrize(
    "space",
    [
        pt.ModularTrees(),
        pt.ModularTrees(n_trees=2, functions=["add"], max_depth=0),
        pt.NeuralTrees(),
        pt.NeuralTrees(max_arity=2, max_depth=2, activations="sigmoid"),
    ],
)
def test_the_sampling_stays_in_its_space_under_a_stock_algorithm(space):
    X = normal(200, 6)
    problem = pt.ClassificationProblem(X, X[:, 1] + X[:, 4] > 0, space, loss="log_loss")
    genomes = pt.LogisticSampling()(problem, 12, random_state=np.random.default_rng(0)).get("X")[:, 0]
    for genome in genomes:
        space.validate(genome, 6)
    assert {"x1", "x4"} <= set(problem.to_model(genomes[0]).features)
    result = minimize(problem, NSGA2(12, **pt.tree_operators(sampling=pt.LogisticSampling())), ("n_gen", 2), seed=0)
    assert (pt.Front.from_result(result).best().predict(X) == (X[:, 1] + X[:, 4] > 0)).mean() > 0.95


@pytest.mark.parametrize("space", [pt.ModularTrees(max_depth=1), pt.NeuralTrees(max_arity=2)])
def test_a_rule_of_three_inputs_is_not_proposed_where_it_has_no_room(space):
    problem = pt.ClassificationProblem(BITS, BITS[:, :3].all(axis=1), space, loss="log_loss")
    for genome in problem.proposals.seeds():
        space.validate(genome, 6)
    assert {0, 1, 2} <= set().union(*(term.inputs for term in problem.proposals.found[0].terms))


def test_the_solver_does_not_keep_a_table_alive():
    problem = pt.ClassificationProblem(normal(40, 2), np.arange(40) % 2)
    pt.LogisticSampling()(problem, 6, random_state=np.random.default_rng(0))
    rows = weakref.ref(problem._rows)
    del problem
    gc.collect()
    assert rows() is None


@both
def test_a_category_whose_levels_all_matter_has_a_reference_level_and_so_errors(kind):
    random = np.random.default_rng(0)
    X = pd.DataFrame({"site": random.choice(list("abcd"), 1200), "x": random.normal(size=1200)})
    y = random.random(1200) < expit(X.site.map({"a": 2, "b": -2, "c": 0.7, "d": -0.7}) + X.x)
    model = kind(**QUICK).fit(X, y).model_
    assert str(model).count("site=") == 3 and np.isfinite(model.constants.stderr).all()
    dummies = pd.get_dummies(X)
    textbook = LogisticRegression(C=1e6).fit(dummies, y).predict_proba(dummies)
    assert model.predict_proba(X) == pytest.approx(textbook, abs=0.03)
