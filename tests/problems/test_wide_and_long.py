"""Tables with many columns, and tables with more rows than a batch."""

import numpy as np
import pandas as pd
import pytest
from pymoo.algorithms.moo.nsga2 import NSGA2
from pymoo.optimize import minimize

import pymoo_trees as pt
from pymoo_trees.trees.genome import nodes_of
from pymoo_trees.trees.nodes import INPUT

RANDOM = np.random.default_rng(0)
X, NOISE = RANDOM.uniform(-1, 1, (800, 300)), RANDOM.normal(0, 0.05, 800)


@pytest.mark.parametrize(
    ("y", "used"),
    [
        (X[:, 7] ** 2 + np.sin(4 * X[:, 250]), {7, 250}),
        (100 * X[:, 3] + 0.2 * X[:, 90], {3, 90}),
        (X[:, 1] + X[:, 40] * X[:, 299], {1, 40, 299}),
        (5 * X[:, 11] * X[:, 12] * X[:, 200], {11, 12, 200}),
    ],
    ids=["curves", "a faint column", "a product", "a product of three"],
)
def test_the_shortlist_has_the_columns_that_matter(y, used):
    shortlist = pt.RegressionProblem(X, y + NOISE)._rows.shortlist
    assert len(set(shortlist)) == 32 and used <= set(shortlist)


def test_copies_constants_and_categories_do_not_crowd_a_column_out():
    table = pd.DataFrame(np.column_stack([X[:, :1] + 0.01 * X[:, 1:60], np.ones((800, 5)), X[:, 60:]])).add_prefix("c")
    table["kind"] = np.array(list("abcd"))[RANDOM.integers(4, size=800)]
    y = 10 * X[:, 0] + X[:, 100] + (table.kind == "c") + NOISE
    assert {104, 304} <= set(pt.RegressionProblem(table, y)._rows.shortlist)


def test_labels_are_screened_too():
    assert {5, 150} <= set(pt.ClassificationProblem(X, (X[:, 5] > 0) + 2 * (abs(X[:, 150]) > 0.5))._rows.shortlist)


def test_only_tuned_spaces_draw_from_the_shortlist():
    def drawn(space):
        problem = pt.RegressionProblem(X, X[:, 0] + NOISE, space)
        nodes = np.concatenate([nodes_of(one.X[0]) for one in pt.TreeSampling().do(problem, 50, seed=0)])
        return set(nodes["index"][nodes["op"] == INPUT].tolist()) - set(problem._rows.shortlist)

    assert not drawn(pt.ModularTrees()) and drawn(pt.ModularTrees(fit_constants=False))


def test_a_stock_algorithm_moves_through_the_batches_and_compares_like_with_like():
    x = RANDOM.normal(size=(7000, 2))
    problem, seen = pt.RegressionProblem(x, x[:, 0] + RANDOM.normal(size=7000), pt.ModularTrees(n_trees=2)), set()

    def watch(algorithm):
        seen.add(problem.tree_engine.rows.start)
        np.testing.assert_allclose(algorithm.pop.get("F"), problem.evaluate(algorithm.pop.get("X")))

    minimize(problem, NSGA2(pop_size=6, **pt.tree_operators()), ("n_gen", 21), seed=0, callback=watch)
    assert len(seen) == 3


def test_a_stock_algorithm_goes_on_from_a_later_batch(tmp_path):
    x = RANDOM.normal(size=(5000, 2))
    y, settings = x[:, 0] + RANDOM.normal(size=5000), {"algorithm": "nsga2", "pop_size": 6, "random_state": 0}
    pt.ModularTreeRegressor(n_gen=12, checkpoint=tmp_path / "run", **settings).fit(x, y)
    resumed = pt.ModularTreeRegressor(n_gen=14, checkpoint=tmp_path / "run", **settings).fit(x, y)
    assert list(map(str, resumed.front_)) == list(
        map(str, pt.ModularTreeRegressor(n_gen=14, **settings).fit(x, y).front_)
    )
