"""From the options of `fit` to an estimator's parameters."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import pandas as pd

import pymoo_trees as pt
from pymoo_trees.cli import options
from pymoo_trees.cli.fit_data import Job
from pymoo_trees.errors import InputError
from pymoo_trees.estimators.regression_search import RegressionSearch
from pymoo_trees.formula.inputs import Inputs
from pymoo_trees.results.knowledge import formula_model
from pymoo_trees.tables import find_column


@dataclass(frozen=True)
class Knowledge:
    """What the user already knows, as typed."""

    functions: str | None
    primitives: Sequence[str]
    start: Sequence[str]
    compare: Sequence[str]
    max_size: int | None
    max_inputs: int | None
    no_nesting: Sequence[str]
    increasing: Sequence[str]
    decreasing: Sequence[str]


def build(job: Job, known: Knowledge, space: str | None, **params: Any) -> Any:
    """The estimator for this job. A parameter that is None keeps the estimator's default."""
    is_neural = space == "neural" or (space is None and job.is_classification)
    if is_neural and not job.is_classification:
        raise InputError("Neural trees only classify. Leave out --space neural, or pass --task classification.")
    params |= {
        "space": _neural_space(known) if is_neural else _modular_space(known, params["preset"]),
        "constraints": _constraints(list(job.train.X), known, is_neural) or None,
        "start": list(known.start) or None,
        "verbose": 1,
    }
    if job.is_classification:
        kind = pt.NeuralTreeClassifier if is_neural else pt.ModularTreeClassifier
    elif known.compare or params["checkpoint"]:  # a checkpoint names the estimator, so that Python can go on from it
        kind = pt.ModularTreeRegressor
    else:
        kind = RegressionSearch
    return kind(**{name: value for name, value in params.items() if value is not None})


def for_dynamics(known: Knowledge, **params: Any) -> Any:
    params |= {"constraints": _constraints([], known, is_neural=False) or None, "verbose": 1}
    if known.functions is not None or known.primitives:
        params["space"] = _modular_space(known, "default")
    return pt.DynamicsRegressor(**{name: value for name, value in params.items() if value is not None})


@contextmanager
def on_cluster(address: str) -> Iterator[Any]:
    """pymoo's runner for the workers of a Dask scheduler."""
    from pymoo_trees.studies.workers import connect

    with connect(address) as client:
        from pymoo.parallelization import DaskParallelization

        yield DaskParallelization(client)


def rivals(job: Job, known: Knowledge) -> dict[str, Any]:
    """The formulas to compare, as models. They are read before the search, so that a slip costs no time."""
    if not known.compare:
        return {}
    if job.train.y.ndim > 1:
        raise InputError("--compare needs a single target.")
    inputs, primitives = Inputs.fit(job.train.X), _primitives(known)
    return {text: formula_model(text, inputs, primitives, str(job.train.y.name)) for text in known.compare}


def units_of(job: Job, units: list[str] | None, target_units: list[str] | None) -> dict[str, Any]:
    given = options.assignments("--units", units, "speed=m/s")
    targets = list(pd.DataFrame(job.train.y))
    if target_units and len(target_units) != len(targets):
        raise InputError(f"Give --target-units once for each target, in the order {', '.join(map(repr, targets))}.")
    return {
        "units": {find_column(list(job.train.X), name): unit for name, unit in given.items()} or None,
        "target_units": dict(zip(targets, target_units, strict=True)) if target_units else None,
    }


def listed(text: str | None) -> tuple[str, ...] | None:
    return None if text is None else tuple(text.replace(",", " ").split())


def _primitives(known: Knowledge) -> list[Any]:
    return [pt.Primitive.parse(definition) for definition in known.primitives]


def _neural_space(known: Knowledge) -> dict[str, Any] | None:
    if known.primitives:
        raise InputError("Neural trees have no place for a primitive. Pass --space modular to use one.")
    return None if known.functions is None else {"activations": listed(known.functions)}


def _modular_space(known: Knowledge, preset: str) -> dict[str, Any] | None:
    from pymoo_trees.algorithms.presets import MODULAR_PRESETS

    if preset not in MODULAR_PRESETS:
        return None  # the estimator refuses it by name
    built_in = MODULAR_PRESETS[preset].space.functions if known.functions is None else listed(known.functions)
    primitives = _primitives(known)
    own = {primitive.name for primitive in primitives}
    return {"functions": [*(name for name in built_in or () if name not in own), *primitives]}


def _constraints(names: Sequence[str], known: Knowledge, is_neural: bool) -> list[Any]:
    limits = {"size" if is_neural else "formula_size": known.max_size, "features": known.max_inputs}
    constraints: list[Any] = [{name: limit} for name, limit in limits.items() if limit is not None]
    for rule in known.no_nesting:
        outer, _, inner = rule.partition(":")
        constraints.append(pt.NoNesting(listed(outer), listed(inner) or None))
    for columns, increasing in (known.increasing, True), (known.decreasing, False):
        constraints += [pt.Monotonic(find_column(names, column), increasing) for column in columns]
    return constraints
