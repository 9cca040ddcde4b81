"""A fixed outer form around unknown functions."""

import pickle

import numpy as np
import pandas as pd
import pytest
from pymoo.algorithms.moo.nsga2 import NSGA2
from pymoo.optimize import minimize

import pymoo_trees as pt

X = pd.DataFrame(np.random.default_rng(0).uniform(1, 5, (100, 2)), columns=["T", "P"])
Y = np.exp(-0.4 * X["T"]) * X["P"] ** 1.5 + 3


def test_a_separable_law_is_recovered(tmp_path):
    regressor = pt.ModularTreeRegressor(template="f(T)*g(P) + c", n_gen=30, random_state=0).fit(X, Y)
    regressor, far = pickle.loads(pickle.dumps(regressor)), 3 * X
    law, (f, g) = np.exp(-0.4 * far["T"]) * far["P"] ** 1.5, regressor.functions_.values()
    assert (f.features, g.features) == (["T"], ["P"])
    np.testing.assert_allclose(f.predict(far) * g.predict(far), law, rtol=1e-5)
    assert regressor.model_.constants.loc["c", "value"] == pytest.approx(3)
    regressor.model_.save(tmp_path / "model.json")
    np.testing.assert_allclose(pt.load(tmp_path / "model.json").predict(far), law + 3, rtol=1e-5)


@pytest.mark.parametrize("loss", ["squared", "poisson", "absolute"])
def test_blind_operators_keep_the_outer_form_and_its_numbers(loss):
    problem = pt.RegressionProblem(X, Y, template="2.7*f(T) + c1*P^1.3", loss=loss)
    operators = pt.tree_operators(crossover=pt.SubtreeCrossover(), mutation=pt.SubtreeMutation(0.5))
    result = minimize(problem, NSGA2(20, **operators), ("n_gen", 4), seed=0)
    for genome in result.X[:, 0]:
        model = problem.to_model(genome)
        predictions, slope = model.predict(X), model.constants.loc["c1", "value"]
        assert model.error == pytest.approx(problem.loss.mean(Y.to_numpy(), predictions, None))
        np.testing.assert_allclose(model.train_predictions, predictions)
        np.testing.assert_allclose(predictions - model.predict(X.assign(P=1.0)), slope * (X["P"] ** 1.3 - 1), atol=1e-9)


def test_a_function_may_read_a_category():
    table = X.assign(state=["a", "b"] * 50)
    y = X["T"] * np.where(table["state"] == "a", 2.5, 7.1)
    regressor = pt.ModularTreeRegressor(template="f(state)*T", n_gen=5, random_state=0).fit(table, y)
    np.testing.assert_allclose(regressor.functions_["f"].predict(table[:2]), [2.5, 7.1], rtol=1e-6)


@pytest.mark.parametrize(
    ("template", "message"),
    [
        ("a*T", "no unknown function"),
        ("f(Q)", "Unknown column 'Q'"),
        ("f(T)*p", "numeric column 'p'"),
        ("f(T) + f", "both a function and a constant"),
        ("f(T)*a[P]", r"cannot fit a\[P\]"),
    ],
)
def test_a_bad_template_is_refused(template, message):
    with pytest.raises(pt.InputError, match=message):
        pt.RegressionProblem(X, Y, template=template)
