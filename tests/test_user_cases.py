"""Inputs on which other symbolic regression tools have failed their users."""

import itertools
import json
import multiprocessing
import os
import pickle
import random
import signal
import subprocess
import sys
import tracemalloc
import warnings
from concurrent.futures import ProcessPoolExecutor
from functools import reduce

import numpy as np
import pandas as pd
import pytest
import sympy
from estimator_helpers import KINDS, both_trees, every_kind, outcome, table, tiny, values
from model_helpers import model_of
from scipy.special import softmax
from sklearn.base import clone, is_classifier, is_regressor
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler

import pymoo_trees as pt
from pymoo_trees.formula.inputs import Inputs
from pymoo_trees.results.knowledge import formula_model

FOLDS = {"Add": np.add, "Mul": np.multiply, "Pow": np.power, "Max": np.maximum, "Min": np.minimum}


def value_of(formula, columns):
    """The formula as it stands, since lambdify may rewrite it."""
    if formula.is_Atom:
        return columns[formula.name] if formula.is_Symbol else float(formula)
    name, arguments = type(formula).__name__, [value_of(argument, columns) for argument in formula.args]
    return reduce(FOLDS[name], arguments) if name in FOLDS else getattr(np, name.lower())(*arguments)


def assert_formula_is_the_model(model, X):
    columns, formula = dict(zip(model.inputs.columns, np.asarray(X).T, strict=True)), model.to_sympy()
    scores = [
        value_of(f, columns) + np.zeros(len(X)) for f in (formula.values() if model.classes is not None else [formula])
    ]
    exported = scores[0] if model.classes is None else softmax(np.transpose(scores), axis=1)
    assert np.isrealobj(exported) and np.isfinite(exported).all()
    np.testing.assert_allclose(exported, values(model, X), rtol=1e-7, atol=1e-9)


def run_python(script, *arguments):
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join(sys.path)}
    subprocess.run([sys.executable, "-c", script, *map(str, arguments)], check=True, env=environment, timeout=600)


@every_kind
def test_roots_logarithms_and_zero_denominators(kind):
    X, y = table(kind, low=-2, high=2)
    X[:3] = 0
    space = None if kind.startswith("Neural") else {"functions": ["add", "mul", "div", "sqrt", "log"]}
    for model in tiny(kind, space=space, pop_size=30).fit(X, y).front_:
        assert_formula_is_the_model(model, X)


@every_kind
@pytest.mark.parametrize(("scale", "shift"), [(1e5, 0), (1e-12, 0), (1, 1e6), (np.array([1e20, 1, 1e-20]), 0)])
def test_awkward_units(kind, scale, shift):
    X, y = table(kind)
    estimator = tiny(kind, pop_size=30, n_gen=10, select="error").fit(X * scale + shift, y)
    assert estimator.score(X * scale + shift, y) > (0.99 if is_regressor(estimator) else 0.88)
    assert_formula_is_the_model(estimator.model_, X * scale + shift)


@every_kind
@pytest.mark.parametrize("preset", ["default", "paper"])
def test_the_front_s_figures_can_be_recomputed(kind, preset):
    X, y = table(kind, noise=0.1)
    front = tiny(kind, preset=preset).fit(X, y).front_
    for model, objectives in zip(front, front.F, strict=True):
        losses = (model.predict(X) - y) ** 2 if model.classes is None else model.predict(X) != y
        assert model.train_error == pytest.approx(losses.mean())
        assert list(objectives) == [getattr(model, name) for name in front.objective_names]
        rivals = [
            other for other, own in zip(front, front.F, strict=True) if all(own <= objectives) and other is not model
        ]
        is_shorter = all(model.description_length < other.description_length for other in rivals)
        assert is_shorter or model.formula_size <= 5  # the best line always stays


def test_candidates_that_overflow_do_not_end_the_search():
    X, y = table(low=-300, high=300)
    estimator = tiny(space={"functions": ["exp", "square", "mul", "log"], "init_depth": (0, 5)}, pop_size=30).fit(X, y)
    problem = pt.RegressionProblem(X, y, pt.ModularTrees(functions=["exp", "square", "mul", "log"], init_depth=(0, 5)))
    errors = problem.evaluate(pt.TreeSampling().do(problem, 100, seed=0).get("X"))[:, 0]
    assert np.isfinite(errors).all() and (errors > 1e6 * y.var()).any(), "some candidates must fail"
    assert estimator.n_gen_ == 3
    assert all(np.isfinite(model.predict(X)).all() for model in estimator.front_)


@both_trees
def test_objectives_that_are_not_finite_rank_last(kind):
    def fussy(model):
        return [model.size, np.nan, -np.inf][model.size % 3]

    estimator = tiny(kind, objectives=["error", fussy], pop_size=30).fit(*table(kind))
    assert estimator.n_gen_ == 3
    assert {model.size % 3 for model in estimator.front_} == {0}


def test_predictions_far_from_the_training_rows():
    X, _ = table()
    model = tiny(start="x0*x1*x2").fit(X, X.prod(axis=1)).model_
    with pytest.warns(RuntimeWarning, match="1 of 3 rows") as caught:
        predicted = model.predict(np.repeat([[100.0], [1e50], [1e300]], 3, axis=1))
    assert len(caught) == 1
    np.testing.assert_allclose(predicted, [1e6, 1e150, np.inf], rtol=1e-4)


def test_probabilities_when_a_score_overflows():
    model = model_of("x*y", "-x*y", outputs=[0, 1], classes=["up", "down"])
    with pytest.warns(RuntimeWarning, match="2 of 3 rows"):
        assert model.predict_proba([[1e300, 1e300, 0], [1e300, -1e300, 0], [0, 0, 0]]).tolist() == [
            [1, 0],
            [0, 1],
            [0.5, 0.5],
        ]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("preset", ["default", "paper"])
def test_a_constant_target(preset):
    X, y = table()[0], np.full(60, 0.3)
    errors = cross_val_score(tiny(preset=preset), X, y, cv=2, scoring="neg_max_error", error_score="raise")
    assert list(errors) == pytest.approx([0, 0], abs=1e-15)
    assert float(tiny(preset=preset).fit(X, y).model_.to_sympy()) == pytest.approx(0.3)


@every_kind
@pytest.mark.filterwarnings("error")
def test_constant_columns(kind):
    X, y = table(kind)
    X = np.c_[X, np.zeros(60), np.full(60, 0.1)]
    assert tiny(kind, pop_size=30).fit(X, y).score(X, y) > 0.85
    assert np.ptp(values(tiny(kind).fit(X[:, 3:], y).model_, X[:, 3:]), axis=0).max() == 0


@both_trees
@pytest.mark.parametrize(
    "names", [["N", "S", "E"], ["I", "pi", "gamma"], ["lambda", "a b", "a_b"], ["mass (kg)", "größe", "np"]]
)
def test_column_names(kind, names):
    X, y = table(kind)
    frame = pd.DataFrame(X, columns=names)
    before = frame.copy()
    model = tiny(kind, pop_size=30, select="error").fit(frame, y).model_
    pd.testing.assert_frame_equal(frame, before)
    assert model.features == names
    assert_formula_is_the_model(model, frame)
    exec(model.to_python(), exported := {})
    assert list(exported["predict"](*X.T)) == pytest.approx(list(model.predict(frame)))


@both_trees
def test_columns_in_another_order(kind):
    X, y = table(kind)
    frame = pd.DataFrame(X, columns=["a", "b", "c"])
    estimator = tiny(kind).fit(frame, y)
    np.testing.assert_array_equal(estimator.predict(frame[["c", "a", "b"]].assign(y=y)), estimator.predict(frame))
    with pytest.raises(pt.InputError, match="but the columns are 'A', 'B', 'C'"):
        estimator.predict(frame.rename(columns=str.upper))


@every_kind
def test_threads_do_not_change_the_result(kind):
    rows = table(kind, n_rows=1000, noise=0.1)
    assert outcome(tiny(kind, n_jobs=1).fit(*rows)) == outcome(tiny(kind, n_jobs=2).fit(*rows))


@both_trees
@pytest.mark.parametrize("params", [{"random_state": None}, {"preset": "paper"}, {"algorithm": "nsga3"}], ids=str)
def test_global_state_is_untouched(kind, params):
    def global_state():
        return random.getstate(), pickle.dumps(np.random.get_state()), list(warnings.filters), np.geterr()

    estimator = tiny(kind, **params)
    before = global_state()
    estimator.fit(*table(kind))
    assert global_state() == before


@both_trees
def test_nsga3_repeats_under_a_constraint_that_ties(kind):
    estimator = tiny(kind, algorithm="nsga3", constraints=lambda model: model.size % 3 != 0)
    first, *others = (outcome(estimator.fit(*table(kind))) for _ in range(4))
    assert others == [first] * 3


def test_a_primitive_and_checkpoints_from_another_process(tmp_path):
    script = """
import sys, numpy as np, sympy, pymoo_trees as pt
from estimator_helpers import KINDS, table, tiny
a, b = sympy.symbols("a b")
space = {"functions": ["add", pt.Primitive("hill", a**2 / (a**2 + b**2))]}
X, _ = table()
model = tiny(space=space, start="hill(x0, x1)").fit(X, X[:, 0]**2 / (X[:, 0]**2 + X[:, 1]**2)).model_
model.save(sys.argv[1] + "/model.json")
np.save(sys.argv[1] + "/predictions.npy", model.predict(X))
for kind in KINDS:
    tiny(kind, n_gen=3, checkpoint=f"{sys.argv[1]}/{kind}").fit(*table(kind, noise=0.1))
"""
    run_python(script, tmp_path)
    model = pt.load(tmp_path / "model.json")
    assert [primitive.name for primitive in model.primitives] == ["hill"]
    np.testing.assert_array_equal(model.predict(table()[0]), np.load(tmp_path / "predictions.npy"))
    for kind in KINDS:
        rows = table(kind, noise=0.1)
        assert tiny(kind, n_gen=0, checkpoint=tmp_path / kind).fit(*rows).n_gen_ == 3
        assert outcome(tiny(kind, n_gen=6, checkpoint=tmp_path / kind).fit(*rows)) == outcome(
            tiny(kind, n_gen=6).fit(*rows)
        )


def test_two_workers_under_spawn():
    with ProcessPoolExecutor(2, multiprocessing.get_context("spawn")) as pool:
        fits = {kind: pool.submit(tiny(kind).fit, *table(kind)) for kind in KINDS}
    for kind, fit in fits.items():
        assert outcome(fit.result()) == outcome(tiny(kind).fit(*table(kind)))


@both_trees
def test_a_model_file_that_is_newer_or_cut_short(kind, tmp_path):
    tiny(kind).fit(*table(kind)).model_.save(path := tmp_path / "model.json")
    text = path.read_text()
    newer = json.dumps(json.loads(text) | {"version": 1000})
    for damaged, message in (text[:-40], "cut short"), (newer, "newer version"):
        path.write_text(damaged)
        with pytest.raises(pt.InputError, match=message):
            pt.load(path)


@every_kind
def test_pipeline_clone_grid_search_and_pickle(kind):
    X, y = table(kind)
    frame = pd.DataFrame(X, columns=["a", "b", "c"])
    pipeline = make_pipeline(StandardScaler().set_output(transform="pandas"), tiny(kind))
    search = GridSearchCV(clone(pipeline), {f"{kind.lower()}__n_gen": [1, 2]}, cv=2, error_score="raise").fit(frame, y)
    assert (is_regressor if kind.endswith("Regressor") else is_classifier)(search)
    assert search.best_estimator_[-1].model_.inputs.columns == ("a", "b", "c")
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(search)).predict(frame), search.predict(frame))


def test_a_deeply_nested_formula_is_exported_as_it_stands():
    text = "x0"
    for level in range(1, 15):
        text = f"max(sin({text}) / (x1 + {level}), min(x2, {level}*x0) - x1)"
    X, _ = table()
    model = formula_model(text, Inputs.fit(X))
    # SymPy's automatic evaluation is what takes long, and it would change the count.
    assert sum(1 for _ in sympy.preorder_traversal(model.to_sympy())) == model.formula_size > 200
    with pytest.warns(UserWarning, match="could not simplify"):
        simplified = model.to_sympy(simplify=True, time_limit=0.01)
    np.testing.assert_allclose(
        value_of(simplified, dict(zip(model.inputs.columns, X.T, strict=True))), model.predict(X)
    )


@both_trees
def test_memory_is_not_rows_times_population(kind):
    X, y = table(kind, n_rows=200_000, noise=0.1)
    y = y if kind.endswith("Regressor") else y == "high"

    def peak(pop_size):
        tracemalloc.start()
        try:
            tiny(kind, pop_size=pop_size, n_gen=1).fit(X, y)
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    tiny(kind).fit(*table(kind))  # compile first
    assert peak(110) - peak(10) < len(X) * 100 / 2  # half a byte for each row of each further individual


@both_trees
def test_ctrl_c_stops_an_enclosing_grid_search(kind):
    fitted, calls = [], itertools.count(1)

    class Watched(getattr(pt, kind)):
        def fit(self, X, y):
            fitted.append(self)
            return super().fit(X, y)

    def press_once(model):
        if next(calls) == 40:
            signal.raise_signal(signal.SIGINT)
        return 0

    X, y = table(kind, noise=0.1)
    search = GridSearchCV(Watched(pop_size=12, n_gen=1000, constraints=press_once), {"random_state": [0, 1]})
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job starts with it ignored
    try:
        with pytest.raises(KeyboardInterrupt):
            search.fit(X, y)
    finally:
        signal.signal(signal.SIGINT, handler)
    assert len(fitted) == 1
    assert fitted[0].n_evals_ < 40 + 12
    assert fitted[0].score(X, y) > 0.5


def test_threads_inside_a_parallel_grid_search():
    X, y = table(n_rows=400, noise=0.1)
    grid = [{"step": [tiny(kind, n_jobs=2) for kind in KINDS[1:]]}]
    searches = [
        GridSearchCV(Pipeline([("step", tiny(KINDS[1]))]), grid, cv=2, n_jobs=jobs, refit=False) for jobs in (1, 2)
    ]
    serial, parallel = (search.fit(X, y > 3.7).cv_results_["mean_test_score"] for search in searches)
    np.testing.assert_array_equal(serial, parallel)
    assert min(serial) > 0.7
