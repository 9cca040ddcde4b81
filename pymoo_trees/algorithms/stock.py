"""pymoo's own algorithms by name, with tree operators and whatever else each one needs to start."""

import copy
import inspect
from collections.abc import Callable, Mapping
from functools import partial
from importlib import import_module
from math import comb
from typing import Any

import numpy as np
from pymoo.algorithms.base.genetic import GeneticAlgorithm
from pymoo.core.population import Population
from pymoo.operators.selection.tournament import TournamentSelection
from pymoo.util.ref_dirs import get_reference_directions

import pymoo_trees
from pymoo_trees.errors import InputError, check_integer, unknown

# Imported on use: AGE-MOEA's module loads Numba.
STOCK_ALGORITHMS = {
    "ga": "soo.nonconvex.ga.GA",
    "nsga2": "moo.nsga2.NSGA2",
    "nsga3": "moo.nsga3.NSGA3",
    "unsga3": "moo.unsga3.UNSGA3",
    "rnsga2": "moo.rnsga2.RNSGA2",
    "sms-emoa": "moo.sms.SMSEMOA",
    "spea2": "moo.spea2.SPEA2",
    "age-moea": "moo.age.AGEMOEA",
    "rvea": "moo.rvea.RVEA",
    "ctaea": "moo.ctaea.CTAEA",
    "moead": "moo.moead.MOEAD",
}
# What each algorithm decides for itself, and would reject or silently drop.
_FIXED = {
    "rnsga2": {"survival"},
    "age-moea": {"survival"},
    "ctaea": {"pop_size", "n_offsprings"},
    "moead": {"pop_size", "n_offsprings", "eliminate_duplicates", "selection", "survival"},
}
_OPERATORS = ("sampling", "crossover", "mutation", "repair", "selection", "survival", "mating", "evaluator")


def stock_algorithm(
    name: str, n_obj: int, pop_size: int = 100, operators: Mapping[str, Any] | None = None, **params: Any
) -> GeneticAlgorithm:
    """One of pymoo's algorithms, ready to evolve trees on `n_obj` objectives.

    `operators` defaults to `tree_operators()`, and `params` go to pymoo's constructor. Reference directions default to
    the largest Das-Dennis lattice of at most `pop_size` points; C-TAEA and MOEA/D keep one individual for each.
    R-NSGA-II's reference point defaults to the origin.
    """
    if not isinstance(name, str) or name not in STOCK_ALGORITHMS:
        raise unknown("algorithm", name, STOCK_ALGORITHMS)
    check_integer("pop_size", pop_size, max(2, n_obj))
    if name == "ga" and n_obj != 1:
        raise InputError(f"The algorithm 'ga' takes one objective, not {n_obj}. Try 'nsga2'.")
    if name not in ("ga", "nsga2") and n_obj < 2:
        raise InputError(f"The algorithm {name!r} needs at least two objectives. Try 'ga'.")

    module, _, class_name = STOCK_ALGORITHMS[name].rpartition(".")
    kind = getattr(import_module(f"pymoo.algorithms.{module}"), class_name)
    fixed = _FIXED.get(name, set())
    known = _parameters(kind)
    for key in params:  # pymoo swallows misspelt keywords
        if key not in known or key in fixed:
            raise unknown(f"parameter of {name}", key, sorted(known.keys() - fixed))

    given = {"pop_size": pop_size, **(pymoo_trees.tree_operators() if operators is None else operators), **params}
    keywords = {key: value for key, value in given.items() if key not in fixed}
    if "ref_dirs" in known:
        keywords["ref_dirs"] = _points("ref_dirs", keywords.get("ref_dirs", _directions(n_obj, pop_size)), n_obj)
    if "ref_points" in known:
        keywords["ref_points"] = _points("ref_points", keywords.get("ref_points", [[0] * n_obj]), n_obj)
    if name in ("nsga3", "unsga3"):
        compare = partial(_repeatable, known["selection"].func_comp)
        keywords.setdefault("selection", TournamentSelection(func_comp=compare))
    # pymoo's default survivals hold state and are shared between instances.
    return copy.deepcopy(kind(**keywords))


def check_algorithm_params(params: Mapping[str, Any]) -> None:
    """For an algorithm that an estimator or a study runs. pymoo takes these mistakes, then ignores them or fails."""
    for name, value in params.items():
        if name in ("seed", "termination", "callback"):
            raise InputError(f"{name} would have no effect: the estimator or the study sets it for each run.")
        if name in _OPERATORS and isinstance(value, str | Mapping):
            raise InputError(
                f"{name} must be a pymoo operator, not {value!r}. "
                "In a study file, give the import path of a function that builds the algorithm with it."
            )


def _parameters(kind: type) -> dict[str, Any]:
    """The keywords of a constructor and of those that it forwards to, with their defaults."""
    return {
        parameter.name: parameter.default
        for base in reversed(kind.__mro__[:-1])
        for parameter in inspect.signature(base).parameters.values()
        if parameter.kind is parameter.POSITIONAL_OR_KEYWORD
    }


def _directions(n_obj: int, pop_size: int) -> np.ndarray:
    partitions = 1
    while comb(partitions + n_obj, n_obj - 1) <= pop_size:
        partitions += 1
    return get_reference_directions("das-dennis", n_obj, n_partitions=partitions)


def _points(name: str, value: Any, n_obj: int) -> np.ndarray:
    try:
        points = np.atleast_2d(np.asarray(value, dtype=float))
    except (TypeError, ValueError):
        points = np.empty((0, 0))
    if points.shape[1:] != (n_obj,):
        raise InputError(f"{name} must be a list of points with {n_obj} numbers each, one for each objective.")
    return points


def _repeatable(compare: Callable[..., np.ndarray], pop: Population, pairs: np.ndarray, **kwargs: Any) -> np.ndarray:
    """pymoo 0.6.2 settles equal constraint violations with an unseeded coin. The pairs are already in random order."""
    winners = compare(pop, pairs, **kwargs)
    violation = pop.get("CV")[:, 0][pairs]
    tied = (violation[:, 0] == violation[:, 1]) & (violation[:, 0] > 0)
    winners[tied, 0] = pairs[tied, 0]
    return winners
