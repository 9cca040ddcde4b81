"""A small search with bounds checks, and inner functions called singly."""

import os
import subprocess
import sys

SCRIPT = """
import numpy as np
import pandas as pd
import pytest
from pymoo.optimize import minimize

import pymoo_trees as pt
from pymoo_trees.kernels.runtime.buffer import subtree_end
from pymoo_trees.kernels.runtime.workspace import BUFFER

buffer = np.zeros(1, BUFFER)[0]
buffer["nodes"]["arity"][:4] = 2, 1, 0, 0
assert (subtree_end(buffer, 0), subtree_end(buffer, 1)) == (4, 3)
buffer["nodes"]["arity"] = 1
with pytest.raises(IndexError):
    subtree_end(buffer, 0)

rng = np.random.default_rng(0)
X = pd.DataFrame({"x": rng.uniform(1, 3, 50), "group": rng.choice(list("abc"), 50)})
y = np.sin(2 * X.x) + X.x * (X.group == "b")
space = pt.ModularTrees(functions=["science", pt.Primitive.parse("hill(a, k) = a^2/(1 + k^2 + a^2)")])
for loss in "squared", "huber":
    algorithm = pt.MMTGP(pop_size=30, crossover=pt.TreeCrossover(prob=0.0))
    result = minimize(pt.RegressionProblem(X, y, space, loss=loss), algorithm, ("n_gen", 10), seed=0)
    assert result.F[:, 0].min() < 0.1 * y.var()
"""


def test_a_search_stays_within_its_arrays():
    variables = {"PYMOO_TREES_DEBUG": "1", "NUMBA_OPT": "0"}  # optimising would take most of the time
    subprocess.run([sys.executable, "-c", SCRIPT], env=os.environ | variables, check=True)
