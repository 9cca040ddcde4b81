"""From the options of `fit` to an estimator's parameters."""

from collections.abc import Sequence
from importlib import import_module
from typing import Any

import pandas as pd

import pymoo_trees as pt
from pymoo_trees.algorithms.presets import MODULAR_PRESETS
from pymoo_trees.cli.fit_data import Job
from pymoo_trees.cli.options import Given, assignments, number
from pymoo_trees.cli.terminal import note
from pymoo_trees.errors import InputError, unknown
from pymoo_trees.estimators.regression_search import RegressionSearch
from pymoo_trees.formula.inputs import Inputs
from pymoo_trees.reports.scores import event_class
from pymoo_trees.results.knowledge import formula_model
from pymoo_trees.tables import find_column
from pymoo_trees.tables.names import matching


def for_table(job: Job, given: Given) -> Any:
    is_neural = given.space == "neural" or (given.space is None and job.is_classification)
    if is_neural and not job.is_classification:
        raise InputError("Neural trees only classify. Leave out --space neural, or pass --task classification.")
    params = given.chosen("preset loss quantile template noise")
    params["space"] = _neural_space(given) if is_neural else _modular_space(given)
    params["constraints"] = _constraints(list(job.train.X), given, is_neural)
    if job.is_classification:
        params |= _for_rare_classes(job.train.y, given)
        return _built(pt.NeuralTreeClassifier if is_neural else pt.ModularTreeClassifier, given, params)
    params |= {"start": given.start or None, "fit_intercept": not given.no_intercept, **_units(job, given)}
    # A checkpoint names the estimator, so that Python can go on from it.
    return _built(pt.ModularTreeRegressor if given.compare or given.checkpoint else RegressionSearch, given, params)


def for_dynamics(given: Given, **params: Any) -> Any:
    params["constraints"] = _constraints([], given, is_neural=False)
    if given.functions is not None or given.primitive:
        params["space"] = _modular_space(given)
    return _built(pt.DynamicsRegressor, given, params)


def rivals(job: Job, given: Given) -> dict[str, Any]:
    """The formulas to compare, as models. They are read before the search, so that a slip costs no time."""
    if not given.compare:
        return {}
    if job.train.y.ndim > 1:
        raise InputError("--compare needs a single target.")
    inputs = Inputs.fit(job.train.X)
    return {text: formula_model(text, inputs, _primitives(given), str(job.train.y.name)) for text in given.compare}


def _built(kind: Any, given: Given, params: dict[str, Any]) -> Any:
    """An option that was left out keeps the estimator's default."""
    if given.scheduler:
        from pymoo_trees.studies.workers import connect

        client = given.context.with_resource(connect(given.scheduler))
        params["runner"] = import_module("pymoo.parallelization").DaskParallelization(client)
    params |= given.chosen("algorithm n_gen pop_size max_time patience effort select checkpoint")
    return kind(objectives=listed(given.objectives), n_jobs=given.jobs, random_state=given.seed, verbose=1, **params)


def _for_rare_classes(y: pd.Series, given: Given) -> dict[str, Any]:
    labels = {str(label): label for label in y.unique().tolist()}

    def by_label(option: str, texts: list[str]) -> dict[Any, float]:
        numbers = {}
        for name, text in assignments(option, texts, f"{next(iter(labels))}=0.2").items():
            if not (found := matching(list(labels), name)):
                raise unknown("class", name, labels)
            numbers[list(labels.values())[found[0]]] = number(option, name, text)
        return numbers

    params: dict[str, Any] = {}
    if given.class_weight:
        is_balanced = given.class_weight == ["balanced"]
        params["class_weight"] = "balanced" if is_balanced else by_label("--class-weight", given.class_weight)
        note("With class weights, the probabilities are those of a table with the classes in the weighted shares.")
    if given.threshold:
        event = event_class(y) if len(labels) == 2 else y.iloc[0]  # with more classes, the estimator refuses it
        named = given.threshold if "=" in given.threshold else f"{event}={given.threshold}"
        params["threshold"] = by_label("--threshold", [named])
    return params


def _units(job: Job, given: Given) -> dict[str, Any]:
    units = assignments("--units", given.units, "speed=m/s")
    targets = list(pd.DataFrame(job.train.y))
    if given.target_units and len(given.target_units) != len(targets):
        raise InputError(f"Give --target-units once for each target, in the order {', '.join(map(repr, targets))}.")
    return {
        "units": {find_column(list(job.train.X), name): unit for name, unit in units.items()} or None,
        "target_units": dict(zip(targets, given.target_units, strict=False)) or None,
    }


def listed(text: str | None) -> tuple[str, ...] | None:
    return None if text is None else tuple(text.replace(",", " ").split())


def _primitives(given: Given) -> list[Any]:
    return [pt.Primitive.parse(definition) for definition in given.primitive]


def _neural_space(given: Given) -> dict[str, Any] | None:
    if given.primitive:
        raise InputError("Neural trees have no place for a primitive. Pass --space modular to use one.")
    return None if given.functions is None else {"activations": listed(given.functions)}


def _modular_space(given: Given) -> dict[str, Any] | None:
    if given.preset not in MODULAR_PRESETS:
        return None  # the estimator refuses it by name
    built_in = MODULAR_PRESETS[given.preset].space.functions if given.functions is None else listed(given.functions)
    primitives = _primitives(given)
    own = {primitive.name for primitive in primitives}
    return {"functions": [*(name for name in built_in or () if name not in own), *primitives]}


def _constraints(names: Sequence[str], given: Given, is_neural: bool) -> list[Any] | None:
    limits = {"size" if is_neural else "formula_size": given.max_size, "features": given.max_inputs}
    constraints: list[Any] = [{name: limit} for name, limit in limits.items() if limit is not None]
    for rule in given.no_nesting:
        outer, _, inner = rule.partition(":")
        constraints.append(pt.NoNesting(listed(outer), listed(inner) or None))
    for columns, increasing in (given.increasing, True), (given.decreasing, False):
        constraints += [pt.Monotonic(find_column(names, column), increasing) for column in columns]
    return constraints or None
