"""Batches of a large table keep the rows that matter."""

import numpy as np
import pandas as pd
import pytest

import pymoo_trees as pt
from pymoo_trees.trees.genome import nodes_of
from pymoo_trees.trees.nodes import INPUT

N = 200_000
RANDOM = np.random.default_rng(0)
X, RARE = RANDOM.uniform(1, 5, N), RANDOM.choice(N, 20, replace=False)
IS_RARE = np.isin(np.arange(N), RARE)
TABLE = pd.DataFrame({"x": X, "kind": pd.Categorical.from_codes(IS_RARE * 1, ["usual", "rare"])})
PROBLEMS = {
    "category": lambda: pt.RegressionProblem(TABLE, X),
    "class": lambda: pt.ClassificationProblem(X[:, None], np.where(IS_RARE, 2, X > 3)),
    "weight": lambda: pt.RegressionProblem(X[:, None], X, sample_weight=1 + 1e4 * IS_RARE),
    "variance": lambda: pt.RegressionProblem(X[:, None], X + 1000 * IS_RARE),
}


@pytest.mark.parametrize("name", PROBLEMS)
def test_every_sample_has_the_rare_rows_at_their_true_share(name):
    rows = PROBLEMS[name]().scorer.rows
    whole = np.ones(N) if rows.weights is None else rows.weights
    for count, draw in (2048, 0), (2048, 1), (32_768, 0):
        chosen, weights = rows.subset(count, draw)
        assert len(set(chosen)) == count and set(RARE) <= set(chosen)
        assert weights.mean() == pytest.approx(whole.mean())
        assert np.average(IS_RARE[chosen], weights=weights) == pytest.approx(np.average(IS_RARE, weights=whole))


def test_a_batch_s_loss_is_the_table_s():
    y = 2 * X + 1000 * IS_RARE
    problem = pt.RegressionProblem(TABLE, y, pt.ModularTrees(n_trees=1))
    line = pt.Genome([pt.Tree("input", index=0)])
    for batch in range(3):
        problem.use_batch(batch)
        error = problem.score([line])["error"]
        assert error == pytest.approx(np.var(1000 * IS_RARE), rel=0.01)
        with problem.scorer.first_rows(5000):
            assert problem.score([line])["error"] == pytest.approx(error, rel=0.01)
        assert problem.score([line])["error"] == error


def test_the_search_finds_a_rare_category():
    truth = 2 * X + 1000 * IS_RARE
    noise = np.random.default_rng(1).normal(size=N)
    regressor = pt.ModularTreeRegressor(n_gen=3, pop_size=30, random_state=0).fit(TABLE, truth + noise)
    np.testing.assert_allclose(regressor.predict(TABLE), truth, atol=1)


def test_many_levels_do_not_crowd_out_a_numeric_column():
    table = pd.DataFrame({"x": X[:3000], "code": [f"level {row % 300}" for row in range(3000)]})
    pop = pt.TreeSampling().do(pt.RegressionProblem(table, X[:3000]), 300, random_state=np.random.default_rng(0))
    nodes = np.concatenate([nodes_of(genome) for genome in pop.get("X")[:, 0]])
    read = nodes["index"][nodes["op"] == INPUT]
    assert 0.4 < np.mean(read == 0) < 0.7 and len(set(read)) > 50
