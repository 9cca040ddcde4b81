"""A run's front and history as plain data."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from pymoo.util.nds.non_dominated_sorting import find_non_dominated

from pymoo_trees.results.history import History
from pymoo_trees.results.storage.json_files import to_document


def prediction_error(task: str, y: Any, predicted: np.ndarray) -> float:
    """The error rate or the mean squared error. A prediction that is not finite is infinitely wrong."""
    if task == "classification":
        return float(np.mean(np.asarray(y) != predicted))
    with np.errstate(all="ignore"):
        error = float(np.mean((np.asarray(y, dtype=float) - predicted.reshape(np.shape(y))) ** 2))
    return math.inf if math.isnan(error) else error


def front_record(
    front: Any, chosen: Any, task: str, test_rows: tuple[Any, Any] | None, own_axes: bool
) -> dict[str, Any]:
    """A column for each measure of the front's members, and the axes on which its hypervolume is taken."""
    columns = {name: [model.objectives[name] for model in front] for name in front[0].objectives}
    axes = list(columns) if own_axes and len(columns) > 1 else ["error", "size"]
    columns |= {
        "size": [model.size for model in front],
        "formula_size": [model.formula_size for model in front],
        "features": [len(model.features) for model in front],
        "depth": [model.depth for model in front],
    }
    if test_rows is not None:
        X, y = test_rows
        columns |= {
            "error": [model.error for model in front],
            "train_error": [model.train_error for model in front],
            "test_error": [prediction_error(task, y, model.predict(X)) for model in front],
        }
    columns["chosen"] = [model is chosen for model in front]
    return {"axes": axes, "front": columns, "models": to_document(front)}


def history_record(history: History, axes: Sequence[str]) -> dict[str, Any]:
    frame = history.to_frame()
    record: dict[str, Any] = {"history": {name: _rounded(column.to_numpy(), 6) for name, column in frame.items()}}
    if len(history) and all(f"best_{name}" in frame for name in axes):
        record["improvements"] = _improvements(history, axes)
    if history.diagnostics:
        record["diagnostics"] = {name: _rounded(np.array(rows), 4) for name, rows in history.diagnostics.items()}
    return record


def _improvements(history: History, axes: Sequence[str]) -> list[list[float]]:
    """Each point that nothing found by then dominated, followed by the evaluations made by then.

    These few rows give the hypervolume of the best-so-far front at any time, for a reference point chosen later.
    """
    found = []
    for n_evals, *values in zip(history.n_evals, *map(history.values, axes), strict=True):
        points = np.column_stack([*values, np.full(len(values[0]), n_evals)])
        if len(points):
            found.append(points[find_non_dominated(points[:, :-1])])
    if not found:
        return []
    points = np.unique(np.vstack(found), axis=0)
    return points[find_non_dominated(points)].tolist()


def _rounded(values: np.ndarray, digits: int) -> list[Any]:
    if values.dtype.kind != "f":
        return values.tolist()
    return np.reshape([float(f"{value:.{digits}g}") for value in values.flat], values.shape).tolist()
