"""The tuned numbers reach the kernels as data."""

from dataclasses import replace

import numpy as np
import pytest
from pymoo.optimize import minimize

import pymoo_trees as pt
from pymoo_trees.scoring.search_settings import DEFAULT, EditShares


def test_the_edits_shares_sum_to_one():
    assert sum(DEFAULT.edit_shares) == pytest.approx(1)


def test_a_search_that_only_drops_terms_cannot_build_a_formula(monkeypatch):
    X = np.random.default_rng(0).uniform(1, 3, (60, 2))
    y = np.sin(3 * X[:, 0]) * X[:, 1]

    def least_error():
        problem = pt.RegressionProblem(X, y, pt.ModularTrees(init_depth=(0, 0)))
        return minimize(problem, pt.MMTGP(pop_size=30, sampling=pt.TreeSampling()), ("n_gen", 15), seed=0).F[:, 0].min()

    usual = least_error()
    only_drops = EditShares(**dict.fromkeys(EditShares._fields, 0.0) | {"drop": 1.0})
    monkeypatch.setattr(pt.RegressionProblem, "search_settings", replace(DEFAULT, edit_shares=only_drops))
    assert least_error() > 10 * usual
