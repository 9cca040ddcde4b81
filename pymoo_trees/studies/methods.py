"""What a study compares: scikit-learn estimators and pymoo algorithms, each checked before any run."""

import copy
import dataclasses
import inspect
import itertools
import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from pymoo.core.algorithm import Algorithm
from sklearn.base import clone, is_classifier, is_regressor

from pymoo_trees.algorithms.stock import STOCK_ALGORITHMS, check_algorithm_params, stock_algorithm
from pymoo_trees.errors import InputError, check_integer, unknown
from pymoo_trees.studies.fingerprint import describe
from pymoo_trees.studies.keys import as_list, as_table, at_key, check_switch, import_name
from pymoo_trees.studies.sources import Dataset
from pymoo_trees.trees.modular import ModularTrees
from pymoo_trees.trees.neural import NeuralTrees

MAX_GRID = 1000
_OUR_ALGORITHMS = ("mmtgp", "mont")
_KEYS = ("estimator", "algorithm", "params", "grid", "tune", "preprocess")


@dataclass(frozen=True)
class EstimatorMethod:
    estimator: Any
    tune: dict[str, list[Any]]
    preprocess: bool

    @cached_property
    def settings(self) -> dict[str, Any]:
        extras = {"tune": self.tune, "preprocess": self.preprocess}
        return describe(self.estimator) | describe({key: value for key, value in extras.items() if value})

    @property
    def simulates(self) -> bool:
        """Whether the estimator is one of differential equations, and so is fitted to times and states."""
        return hasattr(self.estimator, "simulate") and not (
            is_regressor(self.estimator) or is_classifier(self.estimator)
        )

    def check(self, dataset: Dataset) -> None:
        if dataset.problem is not None:
            raise InputError("An estimator needs a table. Only algorithms run on a problem of this kind.")
        if self.simulates and dataset.task == "dynamics" and (self.tune or self.preprocess):
            raise InputError("tune and preprocess work on the rows of a table, not on a trajectory.")
        if self.simulates and dataset.task != "dynamics":
            raise InputError(f"{type(self.estimator).__name__} needs trajectories. List some under the key 'systems'.")
        if (is_regressor if dataset.task == "classification" else is_classifier)(self.estimator):
            raise InputError(f"{type(self.estimator).__name__} is not for {dataset.task}. Is task right?")


@dataclass(frozen=True)
class Search:
    """What every algorithm in a study shares."""

    n_evals: int | None
    objectives: tuple[Any, ...]
    constraints: Any
    space: Any

    @classmethod
    def parse(cls, n_evals: Any, objectives: Any, constraints: Any, space: Any) -> "Search":
        """In a file, a user's own objective or constraint is given by its import path."""
        if n_evals is not None:
            check_integer("n_evals", n_evals, 1)
        with at_key("objectives"):
            objectives = tuple(map(_imported, as_list(objectives)))
        with at_key("constraints"):
            constraints = [_imported(one) for one in as_list(constraints)] or None
        return cls(n_evals, objectives, constraints, space)

    def problem(self, dataset: Dataset, rows: np.ndarray | None) -> Any:
        """The problem on these training rows. A user's problem keeps its own objectives, constraints and space."""
        if dataset.problem is not None:
            return dataset.problem()
        # The kernels load only for a study that searches.
        from pymoo_trees.dynamics.problem import DynamicsProblem
        from pymoo_trees.problems.classification import ClassificationProblem
        from pymoo_trees.problems.regression import RegressionProblem

        assert rows is not None
        regression = dataset.task != "classification"
        space = self.space
        if isinstance(space, Mapping):
            default = ModularTrees() if regression else NeuralTrees()
            with at_key("space"):
                changes = as_table(space, [field.name for field in dataclasses.fields(default)])
                space = dataclasses.replace(default, **changes)
        kind = {"classification": ClassificationProblem, "dynamics": DynamicsProblem}.get(
            dataset.task, RegressionProblem
        )
        groups = {"groups": dataset.groups_of(rows)} if kind is RegressionProblem else {}
        return kind(*dataset.rows(rows), space, self.objectives, self.constraints, **groups)


@dataclass(frozen=True)
class AlgorithmMethod:
    algorithm: Any  # a name, a callable that takes operators as keywords, or an instance
    params: dict[str, Any]
    search: Search

    @cached_property
    def settings(self) -> dict[str, Any]:
        return describe({"algorithm": self.algorithm, "params": self.params, **vars(self.search)})

    def build(self, problem: Any) -> Any:
        from pymoo_trees.algorithms.mmtgp import MMTGP
        from pymoo_trees.algorithms.mont import MONT
        from pymoo_trees.operators import tree_operators

        if isinstance(self.algorithm, Algorithm):
            return copy.deepcopy(self.algorithm)
        if callable(self.algorithm):
            return self.algorithm(**tree_operators() | self.params)
        if self.algorithm in _OUR_ALGORITHMS:
            return (MMTGP if self.algorithm == "mmtgp" else MONT)(**self.params)
        return stock_algorithm(self.algorithm, problem.n_obj, **self.params)

    def check(self, problem: Any) -> None:
        try:
            algorithm = self.build(problem)
        except TypeError as error:
            raise InputError(f"Cannot create the algorithm: {error}") from error
        if not isinstance(algorithm, Algorithm):
            raise InputError(f"This gives a {type(algorithm).__name__}, not a pymoo algorithm.")
        if self.algorithm == "moead" and problem.has_constraints():
            raise InputError("MOEA/D takes no constraints.")
        pop_size = getattr(algorithm, "pop_size", None)
        n_evals = self.search.n_evals
        if pop_size and n_evals and n_evals < pop_size:
            raise InputError(
                f"n_evals = {n_evals} does not cover one population. Raise it, or lower pop_size from {pop_size}."
            )


Method = EstimatorMethod | AlgorithmMethod


def parse_methods(methods: Any, search: Search) -> dict[str, Method]:
    with at_key("methods"):
        if not as_table(methods):
            raise InputError("A study needs at least one method.")
    parsed: dict[str, Method] = {}
    for name, entry in methods.items():
        key = f"methods.{name}"
        with at_key(key):
            entry = _as_entry(entry)
        with at_key(f"{key}.grid"):
            variants = _combinations(entry.get("grid", {}))
        for changes in variants:
            suffix = ", ".join(f"{path[-1]}={value}" for path, value in changes.items())
            label = f"{name}({suffix})" if changes else str(name)
            if label in parsed:
                raise InputError(f"{key}: Two methods are named {label!r}.")
            is_estimator = "estimator" in entry
            parsed[label] = _estimator(key, entry, changes) if is_estimator else _algorithm(key, entry, changes, search)
    return parsed


def _as_entry(entry: Any) -> dict[str, Any]:
    if hasattr(entry, "get_params"):
        return {"estimator": entry}
    if isinstance(entry, Algorithm):
        return {"algorithm": entry}
    for name, inner in as_table(entry).items():
        if name not in _KEYS and isinstance(inner, Mapping) and inner.keys() & {"estimator", "algorithm"}:
            raise InputError(f'Unknown key {name!r}. A name with a dot needs quotes, as in [methods."ridge-0.1"].')
    entry = as_table(entry, _KEYS)
    if ("estimator" in entry) == ("algorithm" in entry):
        raise InputError("A method needs either the key 'estimator' or the key 'algorithm'.")
    wrong = entry.keys() & {"tune", "preprocess"}
    if "algorithm" in entry and wrong:
        raise InputError(f"{min(wrong)} is for estimators, not algorithms.")
    _check_given_once(entry)
    return entry


def _check_given_once(entry: dict[str, Any]) -> None:
    tables = {key: entry[key] for key in ("params", "grid", "tune") if isinstance(entry.get(key), Mapping)}
    for first, second in itertools.combinations(tables, 2):
        for name, values in tables[second].items():
            # A table in the grid varies some entries of a table in params.
            if name in tables[first] and not (second == "grid" and isinstance(values, Mapping)):
                raise InputError(f"{name} is in both {first} and {second}. Keep one.")


def _estimator(key: str, entry: dict[str, Any], changes: dict[tuple[str, ...], Any]) -> EstimatorMethod:
    with at_key(f"{key}.estimator"):
        given = import_name(entry["estimator"]) if isinstance(entry["estimator"], str) else entry["estimator"]
        if not all(hasattr(given, method) for method in ("fit", "predict", "get_params")):
            raise InputError(
                f"{entry['estimator']!r} is not a scikit-learn estimator with fit, predict and get_params."
            )
    with at_key(f"{key}.params"):
        params = as_table(entry.get("params", {}))
        as_table(params, _parameter_names(given), "parameter")
    with at_key(f"{key}.grid" if changes else f"{key}.params"):
        estimator = _configured(given, _changed(params, changes))
        if not entry.get("tune"):
            _check_values(estimator)
    with at_key(f"{key}.tune"):
        tune = as_table(entry.get("tune", {}))
        for name, values in tune.items():
            _check_choices(name, values)
        # Beside the others' first values, since a value may suit none of the defaults.
        first = {name: values[0] for name, values in tune.items()}
        for name, values in tune.items():
            for value in values:
                _check_values(_configured(estimator, first | {name: value}))
    with at_key(key):
        check_switch("preprocess", entry.get("preprocess", False))
    return EstimatorMethod(estimator, tune, entry.get("preprocess", False))


def _parameter_names(given: Any) -> list[str] | None:
    if not isinstance(given, type):
        return list(given.get_params())
    parameters = inspect.signature(given).parameters.values()
    return (
        None if any(found.kind is found.VAR_KEYWORD for found in parameters) else [found.name for found in parameters]
    )


def _configured(given: Any, params: dict[str, Any]) -> Any:
    as_table(params, _parameter_names(given), "parameter")
    try:
        return clone(given(**params)) if isinstance(given, type) else clone(given).set_params(**params)
    except (TypeError, ValueError, RuntimeError) as error:
        raise InputError(str(error)) from error


def _check_values(estimator: Any) -> None:
    try:
        if hasattr(estimator, "check_settings"):
            estimator.check_settings()
        # scikit-learn has no public way to check its values short of a fit.
        elif hasattr(estimator, "_parameter_constraints") and hasattr(estimator, "_validate_params"):
            estimator._validate_params()
    except (TypeError, ValueError) as error:
        raise InputError(str(error)) from error


def _algorithm(key: str, entry: dict[str, Any], changes: dict[tuple[str, ...], Any], search: Search) -> AlgorithmMethod:
    algorithm = entry["algorithm"]
    names = [*STOCK_ALGORITHMS, *_OUR_ALGORITHMS]
    with at_key(f"{key}.algorithm"):
        algorithm = _imported(algorithm)
        if not (callable(algorithm) or isinstance(algorithm, Algorithm) or algorithm in names):
            raise unknown("algorithm", algorithm, names)
    with at_key(f"{key}.params"):
        params = _changed(as_table(entry.get("params", {})), changes)
        if params and isinstance(algorithm, Algorithm):
            raise InputError("An algorithm that is already built takes no params or grid.")
        check_algorithm_params(params)
    if search.n_evals is None:
        raise InputError(f"n_evals: {key} is an algorithm, so the study needs a budget of evaluations.")
    return AlgorithmMethod(algorithm, params, search)


def _imported(value: Any) -> Any:
    return import_name(value) if isinstance(value, str) and "." in value else value


def _combinations(grid: Any) -> list[dict[tuple[str, ...], Any]]:
    axes = _leaves(as_table(grid), ())
    if math.prod(map(len, axes.values())) > MAX_GRID:
        raise InputError(f"A grid may have at most {MAX_GRID} combinations.")
    return [dict(zip(axes, values, strict=True)) for values in itertools.product(*axes.values())]


def _leaves(table: Mapping[str, Any], path: tuple[str, ...]) -> dict[tuple[str, ...], Any]:
    leaves: dict[tuple[str, ...], Any] = {}
    for name, values in table.items():
        if isinstance(values, Mapping):
            leaves |= _leaves(values, (*path, name))
        else:
            _check_choices(name, values)
            leaves[(*path, name)] = values
    return leaves


def _check_choices(name: str, values: Any) -> None:
    if not isinstance(values, list | tuple | range | np.ndarray) or not len(values):
        raise InputError(f"{name} must be a list of values to try, not {values!r}.")


def _changed(params: dict[str, Any], changes: dict[tuple[str, ...], Any]) -> dict[str, Any]:
    params = dict(params)
    for (name, *inner), value in changes.items():
        params[name] = _changed(as_table(params.get(name, {})), {tuple(inner): value}) if inner else value
    return params
