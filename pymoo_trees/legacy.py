"""All that lets the pickles of earlier releases load: their names for modules, and their objects' old fields."""

from __future__ import annotations

import math
import sys
from functools import partial
from importlib import import_module
from types import ModuleType
from typing import Any

_MOVED = {
    "models": "results",
    "models.dynamics": "results.dynamics",
    "models.dynamics.equations": "results.dynamics.equations",
    "models.dynamics.series": "results.dynamics.series",
    "models.expression": "formula.expression",
    "models.expression.dag": "formula.expression.dag",
    "models.forms": "formula",
    "models.forms.form": "formula.formula",
    "models.forms.parameters": "formula.parameters",
    "models.front": "results.front",
    "models.head": "formula.head",
    "models.history": "results.history",
    "models.inputs": "formula.inputs",
    "models.knowledge": "results.knowledge",
    "models.model": "results.model",
    "models.units": "formula.units",
    "models.units.parsing": "formula.units.parsing",
    "models.units.table_units": "formula.units.table_units",
    "problems.scoring.template": "scoring.template",
}
_RENAMED = {"Form": "Formula", "Constant": "Parameter", "TemplateForm": "TemplateFormula"}


class _StoredLoss:
    """Stands in for a loss of 0.1.0 until its estimator is whole."""


def register_modules() -> None:
    losses = sys.modules["pymoo_trees.problems.losses"] = ModuleType("pymoo_trees.problems.losses")
    vars(losses).update(RegressionLoss=_StoredLoss, ClassificationLoss=_StoredLoss)
    for old, new in _MOVED.items():
        module = sys.modules[f"pymoo_trees.{old}"] = ModuleType(f"pymoo_trees.{old}")
        vars(module)["__getattr__"] = partial(_moved_class, new)


def _moved_class(module: str, name: str) -> Any:
    if name.startswith("__"):
        raise AttributeError(name)
    return getattr(import_module(f"pymoo_trees.{module}"), _RENAMED.get(name, name))


def estimator_state(state: dict[str, Any], defaults: dict[str, Any]) -> dict[str, Any]:
    """Parameters that a release lacked take their `defaults`."""
    state = defaults | state
    if isinstance(stored := state.get("_loss"), _StoredLoss):
        state["_loss"] = _likelihood(vars(stored), state["model_"].classes)
    return state


def model_state(state: dict[str, Any]) -> dict[str, Any]:
    for name in {"_head", "_uncertainty"} & state.keys():
        state[name[1:]] = state.pop(name)
    for formula in filter(None, (state.get("_form"), state.get("_assessed_form"))):
        nodes, first = formula.expression.nodes, len(formula.inputs)
        for at, (kind, _, index) in enumerate(nodes):
            if kind == "input" and index >= first:
                nodes[at] = "parameter", (), index - first
        vars(formula.expression).pop("inputs", None)
    if "head" not in state:
        from pymoo_trees.formula.head import head_of

        state["head"] = head_of(*(state.pop(name) for name in ("outputs", "coefficients", "intercepts", "classes")))
    lacking = dict.fromkeys(("_form", "_assessed_form", "uncertainty"))
    return lacking | {"expected_error": math.nan, "description_length": math.nan} | state


def _likelihood(stored: dict[str, Any], classes: Any) -> Any:
    from pymoo_trees.statistics import likelihood

    choice = stored["choice"]
    if classes is not None or callable(choice):
        return likelihood.for_labels(choice, classes)
    field = {"squared": "shares", "huber": "delta", "quantile": "quantile"}.get(choice)
    return likelihood.REGRESSION_LOSSES[choice](*([stored[field]] if field else []))
