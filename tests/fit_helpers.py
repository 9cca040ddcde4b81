"""Fronts written by hand, with the tables that they describe."""

import numpy as np
import pandas as pd
from model_helpers import leaf, model_of, module, node

from pymoo_trees import Front
from pymoo_trees.formula.inputs import Inputs
from pymoo_trees.tables import TrainingTable

MARKUP = "<b>a & b</b>"
LABELS = ["<i>low</i>", "=1+1", "high $x$"]


def rows_of_numbers(n_rows=60):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.uniform(1, 2, (n_rows, 2)), columns=[MARKUP, "mass (kg)"])
    X["zip"] = pd.Categorical(rng.choice(["007", "010"], n_rows))
    X["unused"] = 1.0
    y = 3 * X[MARKUP] ** 2 / X["mass (kg)"] + 0.5 * (X["zip"] == "007")
    X.loc[3, "mass (kg)"] = np.nan
    return TrainingTable(X, y.rename("cost $ <y>"))


def regression_front(rows):
    a, mass = f"`{MARKUP}`", "`mass (kg)`"
    formulas = ["4.9", f"6*{a} - 4", f"3*{a}^2/{mass} + 0.25", f"3*{a}^2/{mass} + 0.5*`zip=007`"]
    models = [model_of(text, inputs=Inputs.fit(rows.X), targets=[rows.y.name]) for text in formulas]
    return _front(models, rows, lambda predicted: (predicted - rows.y) ** 2)


def rows_of_classes():
    X = rows_of_numbers().X
    return TrainingTable(X, pd.Series(np.array(LABELS)[np.digitize(X[MARKUP], [1.3, 1.7])], name="grade"))


def classification_front(rows):
    def total(child, bias):
        return node("linear_neuron", child, offset=bias)

    bell = node("gaussian_neuron", leaf(0), leaf(3, 0.01), offset=-1.5, width=0.2)
    small = [total(leaf(0, -4), 6), total(leaf(0, 0.01), 0), total(leaf(0, 4), -6)]
    large = [total(leaf(0, -6), 9), total(bell, 0), total(leaf(0, 6), -9)]
    options = {"inputs": Inputs.fit(rows.X), "outputs": range(3), "classes": LABELS, "targets": ["grade"]}
    return _front([model_of(*trees, **options) for trees in (small, large)], rows, lambda labels: labels != rows.y)


def modular_model():
    shared = "x*y + 2.5", node("sin", module(0), weight=-1.5), node("div", module(0), node("max", module(1), leaf(2)))
    return model_of(*shared, outputs=[1, 2], coefficients=[[0.25], [-3.0]], intercepts=[1.5e-7])


def _front(models, rows, losses):
    for model in models:
        model.error, model.n_rows = float(losses(model.predict(rows.X)).mean()), len(rows.X)
        model.objectives = {"error": model.error, "size": model.size}
    return Front(models)
