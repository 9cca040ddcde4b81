"""The entry for SRBench, called as its harness calls it."""

import json
import runpy
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import sympy
from model_helpers import random_model, sympy_size, sympy_values, tree_values

ENTRY = Path(__file__).parents[3] / "problems/srbench/regressor.py"
X = pd.DataFrame(np.random.default_rng(0).uniform(1, 3, (60, 3)), columns=["x1", "gamma", "x0"])


@pytest.mark.parametrize("table", [X, X.to_numpy()], ids=["frame", "array"])
def test_the_harness_gets_formulas_that_predict_as_the_regressors_do(table):
    entry, y = runpy.run_path(str(ENTRY)), (X.x1 * np.exp(-X.gamma) + 0.3 * X.x0).to_numpy()
    est, symbols = entry["est"], {name: sympy.Symbol(name) for name in X}
    est.random_state, est.max_time = 7, 3600
    est.set_params(**entry["eval_kwargs"]["test_params"]).fit(table, y)
    assert json.loads(json.dumps(est.get_params()))["random_state"] == 7
    population = entry["get_population"](est)
    assert len({entry["model"](each) for each in population}) == len(est.front_) > 1
    for each in entry["get_best_solution"](est), *population:
        formula = sympy.parse_expr(entry["model"](each, X), symbols)
        values = sympy.lambdify(list(symbols.values()), formula)(*X.to_numpy().T)
        np.testing.assert_allclose(values, each.predict(table), rtol=1e-6)
        assert entry["complexity"](each) == sympy_size(formula)


def test_the_harness_may_fit_on_ten_rows_with_repeats():
    entry, rows = runpy.run_path(str(ENTRY)), X.to_numpy()[[0, 1, 1, 2, 3, 3, 3, 4, 5, 6]]
    est = entry["est"].set_params(random_state=0, **entry["eval_kwargs"]["test_params"]).fit(rows, rows[:, 0] ** 2)
    for each in entry["get_population"](est):
        assert sympy.parse_expr(entry["model"](each, rows)).free_symbols <= set(sympy.symbols("x0:3"))
        assert np.isfinite(each.predict(rows)).all()


def test_the_text_of_random_models_parses_back_to_their_values():
    text_of, rows = runpy.run_path(str(ENTRY))["model"], X.to_numpy()
    for model in map(random_model, range(12)):
        tame = rows[tree_values(model, rows)[1]]
        formula = sympy.parse_expr(text_of(SimpleNamespace(model_=model)))
        values = sympy_values(formula, dict(zip("xyz", tame.T, strict=True)))
        np.testing.assert_allclose(values, model.predict(tame), rtol=1e-7, atol=1e-9)
