"""An estimator's parameters, checked and merged with its preset's."""

import copy
import dataclasses
import os
from collections.abc import Mapping
from math import inf
from numbers import Integral, Real
from typing import Any

import numpy as np
from pymoo.algorithms.moo.moead import MOEAD
from pymoo.core.algorithm import Algorithm

from pymoo_trees.algorithms.islands import Islands, LocalRunner, check_effort
from pymoo_trees.algorithms.presets import Preset
from pymoo_trees.algorithms.stock import check_algorithm_params, stock_algorithm
from pymoo_trees.algorithms.termination import SearchTermination
from pymoo_trees.errors import InputError, check_integer, unknown
from pymoo_trees.estimators.snapshot import can_resume
from pymoo_trees.results.history import History
from pymoo_trees.results.rules import RULES

_STOCK_POP_SIZE = 100


def resolve_preset(estimator: Any, presets: Mapping[str, Preset]) -> Preset:
    """The named preset, with the estimator's own space, objectives and rule of choice where it has them."""
    if not isinstance(estimator.preset, str) or estimator.preset not in presets:
        raise unknown("preset", estimator.preset, presets)
    _check_limits(estimator)
    preset = presets[estimator.preset]
    objectives = preset.objectives if estimator.objectives is None else estimator.objectives
    select = preset.select if estimator.select is None else estimator.select
    if not callable(select) and select not in list(RULES):
        raise unknown("rule for select", select, RULES)
    return dataclasses.replace(
        preset, space=_space(estimator.space, preset.space), objectives=objectives, select=select
    )


def build_algorithm(estimator: Any, preset: Preset, problem: Any, seed: int) -> Algorithm:
    """The algorithm, set up on the problem with its budget and a history."""
    algorithm = _new_algorithm(estimator, preset, problem.n_obj)
    if estimator.checkpoint is not None and not can_resume(algorithm):
        name = type(algorithm).__name__
        raise InputError(f"Checkpoints cover the presets, NSGA-II and NSGA-III, but not {name}. Set checkpoint=None.")
    if isinstance(algorithm, MOEAD) and problem.has_constraints():
        raise InputError("MOEA/D takes no constraints. Try algorithm='nsga2'.")
    if isinstance(algorithm, MOEAD) and estimator.effort > 1:
        raise InputError("MOEA/D takes in one child at a time, so it has no islands. Set effort=1, or try 'nsga2'.")
    n_gen = preset.generations(problem) if estimator.n_gen is None else estimator.n_gen
    termination = SearchTermination(n_gen, estimator.patience, ends_early=estimator.n_gen is None)
    algorithm.setup(problem, termination=termination, seed=seed, callback=History())
    if isinstance(algorithm.termination, Islands):
        raise InputError("Give effort to the estimator itself, not to its algorithm.")
    problem.prepare(algorithm)
    algorithm.termination = Islands(algorithm, estimator.effort, LocalRunner(estimator.runner))
    return algorithm


def _new_algorithm(estimator: Any, preset: Preset, n_obj: int) -> Algorithm:
    choice = estimator.algorithm
    pop_size = estimator.pop_size
    for name in "pop_size", "effort", "runner":
        if name in (estimator.algorithm_params or {}):
            raise InputError(f"Give {name} to the estimator itself, not in algorithm_params.")
    # Operators among the parameters may keep state, and fit must leave the parameters as they were.
    params = copy.deepcopy(dict(estimator.algorithm_params or {}))
    check_algorithm_params(params)
    if choice is None:
        return preset.algorithm(pop_size=pop_size, **params)
    if isinstance(choice, str):
        return stock_algorithm(choice, n_obj, pop_size or _STOCK_POP_SIZE, preset.operators(), **params)
    sized = {} if pop_size is None else {"pop_size": pop_size}
    algorithm = choice(**{**preset.operators(), **sized, **params}) if callable(choice) else None
    if not isinstance(algorithm, Algorithm):
        raise InputError(
            "algorithm must be a name such as 'nsga3', or a callable that takes the operators as keywords and returns "
            "a pymoo algorithm, such as NSGA2 itself or `lambda **operators: NSGA3(ref_dirs, **operators)`."
        )
    return copy.deepcopy(algorithm)  # pymoo's default operators are shared between instances


def draw_seed(random_state: Any, earlier: int | None) -> int:
    """The seed given, that of the run being continued, or a new one that leaves NumPy's global generator alone."""
    if isinstance(random_state, Integral):
        return int(random_state)
    if earlier is not None:
        return earlier
    if isinstance(random_state, np.random.RandomState):
        return int(random_state.randint(2**31))
    return int(np.random.default_rng(random_state).integers(2**31))


def _space(given: Any, default: Any) -> Any:
    if given is None or isinstance(given, type(default)):
        return given or default
    if not isinstance(given, Mapping):
        raise InputError(
            f"space must be a {type(default).__name__} or a dict of changes to it, such as {{'max_depth': 3}}, "
            f"not {given!r}."
        )
    fields = [field.name for field in dataclasses.fields(default)]
    for key in given:
        if key not in fields:
            raise unknown("setting of the space", key, fields)
    return dataclasses.replace(default, **given)


def _check_limits(estimator: Any) -> None:
    for name, low in ("pop_size", 2), ("n_gen", 0), ("patience", 1):
        if getattr(estimator, name) is not None:
            check_integer(name, getattr(estimator, name), low)
    check_effort(estimator.effort)
    if not isinstance(estimator.random_state, np.random.RandomState | np.random.Generator | None):
        check_integer("random_state", estimator.random_state, 0)
    if estimator.max_time is not None and not _is_between(estimator.max_time, 0, inf):
        raise InputError(f"max_time must be a number of seconds above 0, not {estimator.max_time!r}.")
    if not _is_between(estimator.validation_fraction, 0, 1):
        raise InputError(f"validation_fraction must lie between 0 and 1, not {estimator.validation_fraction!r}.")
    if not isinstance(estimator.algorithm_params, Mapping | None):
        raise InputError(f"algorithm_params must be a dict, not {estimator.algorithm_params!r}.")
    if not isinstance(estimator.checkpoint, str | os.PathLike | None):
        raise InputError(f"checkpoint must be the path of a file, not {estimator.checkpoint!r}.")


def _is_between(value: object, low: float, high: float) -> bool:
    return isinstance(value, Real) and low < float(value) < high
