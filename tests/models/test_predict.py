import pickle
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from model_helpers import leaf, model_of, module, node
from scipy import sparse
from scipy.special import softmax

import pymoo_trees as pt
from pymoo_trees.formula.inputs import Inputs

X = np.random.default_rng(0).uniform(1, 2, (20, 3))
TABLE = pd.DataFrame({"age": [1, None, 4, 10], "colour": ["red", "blue", None, "red"], "n": [1, 2, 3, 4]})


def test_inputs_learn_medians_categories_and_ranges():
    before, inputs = TABLE.copy(), Inputs.fit(TABLE)
    assert inputs.names == ("age", "colour=blue", "colour=red", "n")
    assert inputs.encode(TABLE).tolist() == [[1, 0, 1, 1], [4, 1, 0, 2], [4, 0, 0, 3], [10, 0, 1, 4]]
    assert inputs.ranges.tolist() == [[1, 10], [0, 1], [0, 1], [1, 4]]
    pd.testing.assert_frame_equal(TABLE, before)


def test_a_clean_array_is_not_copied():
    assert Inputs.fit(X).encode(X) is X


def test_nullable_columns_and_codes_that_turn_into_floats():
    table = pd.DataFrame({"a": pd.array([1, None, 3], "Int64"), "b": pd.array([True, None, True], "boolean")})
    inputs = Inputs.fit(table.assign(c=pd.Categorical([1, 2, 2])))
    assert inputs.encode(table.assign(c=[2.0, np.nan, 1.0])).tolist() == [[1, 1, 0, 1], [2, 1, 0, 0], [3, 1, 1, 0]]


def test_columns_are_matched_by_name_and_only_those_in_use_are_needed():
    model = model_of("age + 10*`colour=red`", inputs=Inputs.fit(TABLE))
    assert model.features == ["age", "colour"]
    for rows in TABLE, TABLE[["colour", "age"]].assign(note="?"), TABLE.to_numpy(), TABLE.to_dict("records"):
        assert model.predict(rows).tolist() == [11, 4, 4, 20]
    with pytest.raises(pt.InputError, match="needs 'colour'"):
        model.predict(TABLE.rename(columns={"colour": "color"}))


def test_an_unseen_category_has_no_indicator_set():
    model = model_of("1 + `colour=red` + 2*`colour=blue`", inputs=Inputs.fit(TABLE))
    with pytest.warns(UserWarning, match="'green'"):
        assert model.predict(pd.DataFrame({"colour": ["green", "blue"]})).tolist() == [1, 3]
    assert model.function()(0, "green", 0) == 1


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        (X[:, :2], "has 2 features"),
        (X[0], "Reshape"),
        ([[1, 2, 3], [1, 2]], "one length"),
        ([[np.inf, 2, 3]], "infinite"),
        ([["one", 2, 3]], "'one'"),
        (X + 1j, "Complex"),
        (sparse.csr_array(X), "sparse"),
        (pd.DataFrame({"x": pd.to_datetime(["2020-01-01"])}), "dates"),
    ],
)
def test_bad_rows_are_refused_by_cause(rows, message):
    with pytest.raises(pt.InputError, match=message):
        model_of("2*x").predict(rows)


def test_too_many_categories_and_a_stray_word():
    with pytest.raises(pt.InputError, match="limit is 1,000"):
        Inputs.fit(pd.DataFrame({"id": [f"row {at}" for at in range(1001)]}))
    with pytest.raises(pt.InputError, match="row 2 has 'n/a'"):
        Inputs.fit(pd.DataFrame({"a": ["1", "2", "n/a"]}))


def test_bad_values_give_one_warning_that_counts_them():
    rows = np.array([[0.0], [-1], [1e300], [1]]).repeat(3, axis=1)
    with pytest.warns(RuntimeWarning, match="3 of 4 rows") as caught:
        assert model_of("log(x) + y*z").predict(rows)[3] == 1
    assert len(caught) == 1 and caught[0].filename == __file__


def test_whole_numbers_and_single_precision_are_computed_as_doubles():
    assert model_of("x**3/y").predict(np.array([[100, 8, 0]], np.int8)) == 125_000
    assert model_of("x + 1e-10").predict(np.ones((1, 3), np.float32)) == 1 + 1e-10


def test_shapes():
    constant = model_of("x", outputs=[], coefficients=np.empty((0, 1)), intercepts=[2.5])
    assert constant.predict(X).tolist() == [2.5] * 20 and (constant.size, constant.formula_size) == (0, 1)
    assert constant.transform(X).shape == (20, 0)
    two = model_of("x", "y*z", outputs=[0, 1], coefficients=[[1, 2], [3, 4]], intercepts=[0, 1], targets=["a", "b"])
    features = np.column_stack([X[:, 0], X[:, 1] * X[:, 2]])
    np.testing.assert_allclose(two.transform(X), features)
    np.testing.assert_allclose(two.predict(X), features @ [[1, 2], [3, 4]] + [0, 1])
    assert two.transform_names == ["x", "y*z"] and list(two.to_sympy()) == ["a", "b"]
    assert two.predict(X[:0]).shape == (0, 2)


def test_a_classifier_takes_the_highest_score():
    trees = (node("linear_neuron", leaf(at, 3.0)) for at in range(3))
    model = model_of(*trees, outputs=range(3), classes=["a", "b", "c"])
    np.testing.assert_allclose(model.predict_proba(X), softmax(3 * X, axis=1))
    assert model.predict(X).tolist() == ["abc"[at] for at in X.argmax(axis=1)]
    assert model.size == 7  # the root, three class nodes and three leaves
    with pytest.raises(pt.InputError, match="Only a classifier"):
        model_of("x").predict_proba(X)


@pytest.mark.parametrize("make", [np.asarray, np.float32, pd.DataFrame])
def test_a_million_rows_are_not_copied(make):
    values = np.arange(1_000_000) % 7
    rows = make(np.broadcast_to(values[:, None].astype(float), (len(values), 8)))
    total = node("linear_neuron", *(leaf(at) for at in range(8)))
    model = model_of(total, node("max", module(0), node("square", module(0))), inputs=Inputs.fit(rows[:2]))
    model.predict(rows[:2])
    tracemalloc.start()
    predicted = model.predict(rows)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2 * predicted.nbytes and (predicted == 64 * values**2).all()


def test_a_pickle_holds_no_training_data():
    model = model_of("x*y", predictions=lambda: X)
    model.predict(X)
    copy = pickle.loads(pickle.dumps(model))
    assert model.train_predictions is X and (copy.predict(X) == model.predict(X)).all()
    with pytest.raises(pt.InputError, match="only during a search"):
        _ = copy.train_predictions
