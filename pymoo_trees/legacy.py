"""All that lets the pickles of 0.1.0 and 0.2.0 load.

They name private classes, for which `_Stored` stands in, and their models are turned into the JSON of format 2. Later
releases pickle a model as its JSON, so nothing here follows a change to today's classes.
"""

from __future__ import annotations

import math
import sys
from importlib import import_module
from types import ModuleType
from typing import Any

NODE_NAMES = (
    *("constant", "input", "module", "add", "sub", "mul", "div", "aq", "max", "min", "pow", "neg", "abs", "sqrt"),
    *("sqrt_abs", "square", "exp", "log", "sin", "cos", "tanh", "sigmoid"),
    *("linear_neuron", "sigmoid_neuron", "tanh_neuron", "gaussian_neuron", "primitive"),
)
"""By the codes that their genomes hold."""

_GONE = (
    *("models", "models.model", "models.front", "models.head", "models.history", "models.inputs", "models.knowledge"),
    *("models.dynamics", "models.dynamics.equations", "models.expression", "models.expression.dag"),
    *("models.forms", "models.forms.form", "models.forms.parameters"),
    *("models.units", "models.units.parsing", "models.units.table_units"),
    *("problems.losses", "problems.scoring", "problems.scoring.template"),
)
"""The modules that old pickles name and that exist no more."""


class _Stored:
    """An object of a class that is gone: just its fields."""


def register_modules() -> None:
    for name in _GONE:
        module = ModuleType(f"pymoo_trees.{name}")
        vars(module)["__getattr__"] = stand_in
        sys.modules[module.__name__] = module


def stand_in(name: str) -> Any:
    """Today's class if the name is public. As a module's `__getattr__`, it answers for the classes that left it."""
    package = import_module("pymoo_trees")
    if not name[0].isupper():
        raise AttributeError(name)
    return getattr(package, name) if name in package.__all__ else type(name, (_Stored,), {})


def estimator_state(state: dict[str, Any], defaults: dict[str, Any]) -> dict[str, Any]:
    """Parameters that a release lacked take their `defaults`."""
    state = defaults | state
    stored = state.get("_loss")
    if isinstance(stored, _Stored):
        state["_loss"] = _likelihood(vars(stored), state["model_"].classes)
    return state


def model_state(state: dict[str, Any]) -> dict[str, Any]:
    """A model's old fields, as a model pickles today."""
    from pymoo_trees.results.storage import json_trees

    head = _head(state)
    entry = {
        "targets": [str(target) for target in state["targets"]],
        "n_rows": int(state["n_rows"]),
        "objectives": [{"name": name, "value": float(value)} for name, value in state["objectives"].items()],
        "validation_error": _plain(state["validation_error"]),
    }
    for name in "error", "train_error", "expected_error", "description_length":
        entry[name] = float(state.get(name, math.nan))
    if state.get("_form"):
        entry["form"] = _form(vars(state["_form"]))
    else:
        entry["primitives"] = [json_trees.primitive_to_json(each) for each in state["primitives"]]
        entry["trees"] = json_trees.genome_to_json(state["genome"])
        entry |= _weights(head)
    if state.get("_uncertainty"):
        entry["uncertainty"] = _uncertainty(vars(state["_uncertainty"]))
        if "form" not in entry:
            entry["uncertainty"]["form"] = _form(vars(state["_assessed_form"]))
    if "horizon" in state:
        entry |= {"system": True, "horizon": _plain(state["horizon"]), "starts": _starts(state["starts"])}
    return {"version": 2, "inputs": _inputs(vars(state["inputs"])), "model": entry, "classes": head.get("classes")}


def _head(state: dict[str, Any]) -> dict[str, Any]:
    """The outputs, and any coefficients, intercepts and classes. In 0.1.0 they were the model's own fields."""
    if "_head" not in state:
        return state
    head = vars(state["_head"])
    return head | vars(head["scores"]) if "scores" in head else head


def _weights(head: dict[str, Any]) -> dict[str, Any]:
    import numpy as np

    outputs = [int(tree) for tree in head["outputs"]]
    if head.get("coefficients") is None:
        return {"outputs": outputs}
    intercepts = np.asarray(head["intercepts"], float).ravel()
    coefficients = np.asarray(head["coefficients"], float).reshape(len(outputs), len(intercepts))
    return {"outputs": outputs, "intercepts": intercepts.tolist(), "coefficients": coefficients.T.tolist()}


def _inputs(inputs: dict[str, Any]) -> str:
    import json

    columns = []
    for column in inputs["schema"]:
        entry = {"name": column.name, "categories": list(column.categories)}
        columns.append(entry if column.fill is None else entry | {"fill": float(column.fill)})
    if inputs["ranges"] is not None:
        for at, (low, high) in zip(inputs["column_of"], _plain(inputs["ranges"]), strict=True):
            columns[at].update(low=low, high=high)
    data = {"by_name": bool(inputs["by_name"]), "columns": columns}
    units = inputs.get("units")
    if units is not None:
        for entry, unit in zip(columns, units.columns, strict=True):
            entry["units"] = unit and unit.text
        data["target_units"] = [unit and unit.text for unit in units.targets]
    return json.dumps(data)


def _form(form: dict[str, Any]) -> dict[str, Any]:
    n_inputs, values = len(form["inputs"].names), _plain(form["parameters"].values)
    constants = []
    for constant in form["parameters"].constants:
        count = len(constant.levels) or 1
        entry = {name: _plain(getattr(constant, name)) for name in ("name", "column", "low", "high", "shrinkage")}
        constants.append(entry | {"values": values[:count]})
        del values[:count]
    data = {"constants": constants, **_graph(form["expression"], n_inputs)}
    if "functions" in form:
        data["functions"] = {name: _graph(each, n_inputs) for name, each in form["functions"].items()}
    return data


def _graph(expression: Any, n_inputs: int) -> dict[str, Any]:
    """Inputs past the table's stood for constants."""
    needed = set(expression.roots)
    for at in reversed(range(len(expression.nodes))):
        if at in needed:
            needed.update(expression.nodes[at][1])
    nodes: list[dict[str, Any]] = []
    places: dict[int, int] = {}
    for at in sorted(needed):
        kind, children, value = expression.nodes[at]
        places[at] = places[children[0]] if kind == "fill" else len(nodes)
        if kind == "number":
            nodes.append({"number": float(value)})
        elif kind == "input":
            nodes.append({"input": int(value)} if value < n_inputs else {"constant": int(value) - n_inputs})
        elif kind != "fill":
            nodes.append({kind: [places[child] for child in children]})
    return {"nodes": nodes, "results": [places[root] for root in expression.roots]}


def _uncertainty(fit: dict[str, Any]) -> dict[str, Any]:
    covariance = vars(fit["covariance"])
    data = {name: _plain(value) for name, value in fit.items() if name != "covariance"}
    data["noise_chosen"] = data.pop("is_noise_chosen", False)
    data["stderr"] = _plain(covariance["stderr"])
    if covariance["root"] is not None and covariance["blind"] is not None:
        data["root"] = [_plain(column[at:]) for at, column in enumerate(covariance["root"].T)]
        data["blind"] = _plain(covariance["blind"].T)
    return data


def _starts(starts: Any) -> list[dict[str, Any]] | None:
    if starts is None:
        return None
    rows = zip(starts.index, starts.to_numpy(float).tolist(), strict=True)
    return [{"trajectory": int(number), "t": float(time), "states": states} for (number, time), states in rows]


def _plain(value: Any) -> Any:
    if isinstance(value, tuple):
        return [_plain(each) for each in value]
    return value.tolist() if hasattr(value, "tolist") else value


def _likelihood(stored: dict[str, Any], classes: Any) -> Any:
    from pymoo_trees.statistics import likelihood

    choice = stored["choice"]
    if classes is not None or callable(choice):
        return likelihood.for_labels(choice, classes)
    field = {"squared": "shares", "huber": "delta", "quantile": "quantile"}.get(choice)
    return likelihood.REGRESSION_LOSSES[choice](*([stored[field]] if field else []))
