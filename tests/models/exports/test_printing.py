"""What people read: enough digits, and one formula for two classes."""

import numpy as np
import pandas as pd
import pytest
from browser import Page
from model_helpers import model_of

import pymoo_trees as pt

X = pd.DataFrame({"t": np.linspace(100, 360, 19)})


def printed(model, text=None):
    return model_of(text or str(model), inputs=model.inputs).predict(X)


@pytest.mark.parametrize("seed", range(5))
def test_terms_that_cancel_keep_the_digits_that_they_need(seed):
    y = np.exp(X.t / 54) + np.random.default_rng(seed).normal(0, 0.1, len(X))
    model = pt.fit_formula("a + b*t + c*t^2 + d*t^3 + f*t^4 + g*t^5 + h*t^6", X, y)
    typeset = Page(model._repr_html_().partition("<details>")[0]).text.rpartition("=")[2]
    for text in str(model), typeset:
        assert np.mean((printed(model, text) - y) ** 2) < 1.03 * model.train_error
    assert np.mean((printed(model, model.to_text(4)) - y) ** 2) > 3 * model.train_error


def test_a_noisy_fit_has_four_digits_and_an_exact_one_not_all():
    noisy = pt.fit_formula("a*t", X, np.pi * X.t + np.cos(X.t) * 20)
    assert str(noisy) == noisy.to_text(4)
    assert str(pt.fit_formula("a*t", X, np.pi * X.t)) == "3.141593*t"
    assert str(pt.fit_formula("a*t", X, 9.81 * X.t)) == "9.81*t"


def test_two_classes_show_their_log_odds():
    numbers = {"coefficients": [[-1.0, 2.0], [0.5, 0.0]], "intercepts": [1.0, -1.5]}
    model = model_of("x", "sin(y)", outputs=[0, 1], classes=["no", "yes"], **numbers)
    side, formula = str(model).split(" = ")
    rows = np.random.default_rng(0).normal(size=(9, 3))
    no, yes = model.predict_proba(rows).T
    assert side == "log(P[yes]/P[no])"
    np.testing.assert_allclose(model_of(formula).predict(rows), np.log(yes / no))
    assert model.to_latex().startswith(r"\log\frac{P\left(\mathrm{yes}\right)}{P\left(\mathrm{no}\right)} = 3 \, x")
    assert Page(model._repr_html_().partition("<details>")[0]).text.count("=") == 1
    assert list(model.to_sympy()) == ["no", "yes"]


def test_bins_are_saved_as_their_text(tmp_path):
    bins = pd.qcut(X.t, 2).cat.categories.to_numpy()
    model = model_of("x", "y", outputs=[0, 1], classes=bins)
    model.save(tmp_path / "model.json")
    assert pt.load(tmp_path / "model.json").predict(np.eye(3)[:2]).tolist() == list(map(str, bins))
