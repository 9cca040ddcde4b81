"""All that lets the pickles of earlier releases load: their names for modules, and their objects' old fields."""

from __future__ import annotations

import math
import sys
from types import ModuleType
from typing import Any


class _StoredLoss:
    """Stands in for a loss of 0.1.0 until its estimator is whole."""


def register_modules() -> None:
    losses = sys.modules["pymoo_trees.problems.losses"] = ModuleType("pymoo_trees.problems.losses")
    vars(losses).update(RegressionLoss=_StoredLoss, ClassificationLoss=_StoredLoss)


def estimator_state(state: dict[str, Any], defaults: dict[str, Any]) -> dict[str, Any]:
    """Parameters that a release lacked take their `defaults`."""
    state = defaults | state
    if isinstance(stored := state.get("_loss"), _StoredLoss):
        state["_loss"] = _likelihood(vars(stored), state["model_"].classes)
    return state


def model_state(state: dict[str, Any]) -> dict[str, Any]:
    if "_head" not in state:
        from pymoo_trees.models.head import head_of

        state["_head"] = head_of(*(state.pop(name) for name in ("outputs", "coefficients", "intercepts", "classes")))
    lacking = dict.fromkeys(("_form", "_assessed_form", "_uncertainty"))
    return lacking | {"_is_pinned": False, "expected_error": math.nan, "description_length": math.nan} | state


def _likelihood(stored: dict[str, Any], classes: Any) -> Any:
    from pymoo_trees.statistics import likelihood

    choice = stored["choice"]
    if classes is not None or callable(choice):
        return likelihood.for_labels(choice, classes)
    field = {"squared": "shares", "huber": "delta", "quantile": "quantile"}.get(choice)
    return likelihood.REGRESSION_LOSSES[choice](*([stored[field]] if field else []))
