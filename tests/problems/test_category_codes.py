"""A category column is held as codes, and acts as its indicators would."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from model_helpers import leaf, node
from pymoo.optimize import minimize

import pymoo_trees as pt
from pymoo_trees.trees.genome import nodes_of
from pymoo_trees.trees.nodes import INPUT

RNG = np.random.default_rng(0)
X = pd.DataFrame({"x": RNG.uniform(1, 2, 70), "g": RNG.choice(["a", "b", "c", None], 70), "z": RNG.normal(size=70)})
DENSE = np.column_stack([X.x, *(X.g == level for level in "abc"), X.z])
Y = (X.x * (X.g == "b") + X.z).to_numpy()


def test_the_encoded_rows_are_the_dense_matrix():
    rows = pt.RegressionProblem(X, Y).X
    assert (len(rows), rows.shape) == (70, (70, 5))
    assert np.asarray(rows).tobytes() == DENSE.tobytes()
    for key in np.s_[10:20], 3, np.s_[:, 2], Y > 1:
        np.testing.assert_array_equal(rows[key], DENSE[key])


@pytest.mark.parametrize("is_fitted", [True, False])
def test_kernels_see_the_indicators(is_fitted):
    space = pt.ModularTrees(n_trees=3, fit_constants=is_fitted)
    coded, dense = (pt.RegressionProblem(table, Y, space).scorer for table in (X, DENSE))
    genome = pt.Genome([leaf(1), node("sub", leaf(2), leaf(3, 2.0, 1.0)), node("mul", leaf(0), leaf(2))])
    values = DENSE if is_fitted else (DENSE - DENSE.mean(axis=0)) / DENSE.std(axis=0)
    expected = np.column_stack([values[:, 1], values[:, 2] - 2 * values[:, 3] - 1, values[:, 0] * values[:, 2]])
    np.testing.assert_allclose(coded.results(genome, None), expected)
    np.testing.assert_allclose(coded.table.near, dense.table.near)
    np.testing.assert_allclose(coded.table.far, dense.table.far)


def test_many_categories_are_never_written_out():
    n_rows, n_levels = 20_000, 1000
    table = pd.DataFrame({"x": RNG.normal(size=n_rows), "g": pd.Categorical(np.arange(n_rows) % n_levels)})
    tracemalloc.start()
    problem = pt.RegressionProblem(table, table.x, start="2*x")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert problem.X.shape == (n_rows, 1 + n_levels)
    assert peak < 8 * n_rows * n_levels / 10


def test_a_search_draws_only_drawable_inputs():
    problem = pt.RegressionProblem(X, Y)
    problem.tree_engine.draw_from([0, 2])
    result = minimize(problem, pt.MMTGP(pop_size=30, sampling=pt.TreeSampling()), ("n_gen", 5), seed=0)
    nodes = np.concatenate([nodes_of(genome) for genome in result.pop.get("X")[:, 0]])
    assert set(nodes["index"][nodes["op"] == INPUT]) == {0, 2}
