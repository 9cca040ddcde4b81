"""The entry for SRBench. Its harness sets `est.random_state` and `est.max_time`, fits, and calls these functions."""

from __future__ import annotations

import copy
from typing import Any

import pymoo_trees as pt

_LARGEST_POPULATION = 100  # the harness takes no more

est = pt.ModularTreeRegressor()
hyper_params = [{}]  # the defaults are the method
# The search scales for itself, and a law is only a law in the table's own units.
eval_kwargs = {"scale_x": False, "scale_y": False, "test_params": {"n_gen": 2, "pop_size": 20}}


def model(est: pt.ModularTreeRegressor, X: Any = None) -> str:
    """The formula as text that SymPy parses. After a fit on an array, the columns of `X` supply its names."""
    chosen = est.model_
    if hasattr(X, "columns") and not chosen.inputs.by_name:
        chosen = copy.copy(chosen)
        chosen.inputs = chosen.inputs.renamed(map(str, X.columns))
    return str(chosen.to_sympy())


def complexity(est: pt.ModularTreeRegressor) -> int:
    return est.model_.formula_size


def get_population(est: pt.ModularTreeRegressor) -> list[pt.ModularTreeRegressor]:
    """A regressor for each member of the front."""
    members = []
    for member in est.front_[:_LARGEST_POPULATION]:
        members.append(copy.copy(est))
        members[-1].model_ = member
    return members


def get_best_solution(est: pt.ModularTreeRegressor) -> pt.ModularTreeRegressor:
    return est
