"""The entry for SRBench, called as its harness calls it."""

import json
import runpy
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import sympy
from model_helpers import sympy_size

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
        assert entry["complexity"](each) == sympy_size(each.model_.to_sympy())
