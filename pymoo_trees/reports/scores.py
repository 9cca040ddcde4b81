"""How well models do on a table, in measures that compare across tables."""

import warnings
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from pymoo_trees.errors import InputError
from pymoo_trees.reports.baseline import LinearModel
from pymoo_trees.results.front import Front
from pymoo_trees.results.model import Model
from pymoo_trees.tables import TrainingTable

_SHUFFLES = 3
_ROUNDING_ERROR = 1e-12  # the mean's R² comes out as -2e-16 or so
_LEAST_PROBABILITY = 1e-15  # what a row counts as if its class was ruled out, or it has no prediction


def event_class(y: pd.Series) -> Any:
    """Of two classes, the one to be found: the second, unless it is over twice as common. Otherwise None."""
    counts = y.astype(object).value_counts().sort_index()
    return counts.index[int(counts.iloc[1] <= 2 * counts.iloc[0])] if len(counts) == 2 else None


def recall_meaning(y: pd.Series) -> str:
    event = event_class(y)
    if event is None:
        return "AUC and recall are means over the classes, each against the rest."
    return (
        f"Recall is the share of the class {event} that is found. It is {np.mean(y == event):.1%} of the training rows."
    )


def score(model: Model | LinearModel, rows: TrainingTable, event: Any = None) -> dict[str, float]:
    """R², averaged over the targets, or a classifier's measures. The first is the one to go by."""
    with warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore", RuntimeWarning)  # a member that is undefined in some row has no score
        return {"R²": _r_squared(model, rows)} if model.classes is None else _class_scores(model, rows, event)


def _r_squared(model: Model | LinearModel, rows: TrainingTable) -> float:
    actual = rows.y.to_numpy(float).reshape(len(rows.X), -1)
    predicted = model.predict(rows.X).reshape(actual.shape)
    if not np.isfinite(predicted).all():
        return np.nan
    mean = np.average(actual, axis=0, weights=rows.precisions)
    error = np.average((actual - predicted) ** 2, axis=0, weights=rows.precisions)
    variance = np.average((actual - mean) ** 2, axis=0, weights=rows.precisions)
    value = np.mean(np.where(variance > 0, 1 - error / variance, error == 0))
    return 0.0 if abs(value) < _ROUNDING_ERROR else float(value)


def _class_scores(model: Model | LinearModel, rows: TrainingTable, event: Any) -> dict[str, float]:
    from sklearn.metrics import roc_auc_score

    classes = pd.Index(model.classes)
    actual = classes.get_indexer(rows.y)
    weights = np.ones(len(actual)) if rows.weights is None else rows.weights.to_numpy(float)
    probabilities = np.nan_to_num(model.predict_proba(rows.X))
    stated = np.where(actual < 0, 0, probabilities[np.arange(len(actual)), actual])
    is_right = (classes.get_indexer(model.predict(rows.X)) == actual) & (actual >= 0)
    areas = []
    recalls = []
    for at in range(len(classes)) if event is None else classes.get_indexer([event]):
        is_member = actual == at
        if weights[is_member].any():
            recalls.append(np.average(is_right, weights=weights * is_member))
        if weights[is_member].any() and weights[~is_member].any():
            areas.append(roc_auc_score(is_member, probabilities[:, at], sample_weight=weights))
    return {
        "log loss": float(-np.average(np.log(stated.clip(_LEAST_PROBABILITY)), weights=weights)),
        "AUC": float(np.mean(areas)),
        "recall": float(np.mean(recalls)),
        "accuracy": float(np.average(is_right, weights=weights)),
    }


def scores(models: Sequence[Model | LinearModel], train: TrainingTable, test: TrainingTable | None) -> pd.DataFrame:
    """A row for each model. A classifier's test rows come first."""
    is_classifier = models[0].classes is not None
    event = event_class(train.y) if is_classifier else None
    parts = [("train", train)] if test is None else [("train", train), ("test", test)]
    tables = [
        pd.DataFrame(score(model, rows, event) for model in models).add_prefix(f"{part} ") for part, rows in parts
    ]
    return pd.concat(tables[::-1] if is_classifier else tables, axis=1)


def scored_front(front: Front, train: TrainingTable, test: TrainingTable | None) -> pd.DataFrame:
    scored = scores(front, train, test)
    return measures(front).join(scored) if front[0].classes is None else scored.join(measures(front))


def leading(table: pd.DataFrame) -> pd.DataFrame:
    """What there is room to show of `scored_front`: of a classifier's scores, only the first three."""
    names = [name for name in table if name.startswith(("train ", "test "))]
    return table.drop(columns=names[3:])


def measures(front: Front) -> pd.DataFrame:
    """A row for each model: the error to expect, its objectives with the error last, and its description length."""
    frame = front.to_frame()
    last = ["error", "validation_error", "description_length"]
    names = ["expected_error", *(name for name in front.objective_names if name not in last), *last]
    return frame[[name for name in dict.fromkeys(names) if name in frame]]


def beside_a_line(
    model: Model, train: TrainingTable, test: TrainingTable | None, columns: Sequence[str]
) -> pd.DataFrame:
    """The model's scores and, unless it would be too large, those of a plain linear model of these columns."""
    kind = "linear regression" if model.classes is None else "logistic regression"
    named = ", ".join(columns) if len(columns) < 4 else f"{len(columns)} columns"
    rivals: dict[str, Model | LinearModel] = {"this formula": model}
    with suppress(InputError):
        rivals[f"{kind} on {named}"] = LinearModel(train, columns, model.head)
    table = scores(list(rivals.values()), train, test)
    if not np.isnan(model.expected_error):
        table.insert(0, "expected_error", [each.expected_error for each in rivals.values()])
    table.insert(0, "model", list(rivals))
    return table


def importances(model: Model, rows: TrainingTable) -> Mapping[str, float]:
    """For each column in use, the fall in R² or the rise in log loss when it is shuffled. The largest comes first."""
    generator = np.random.default_rng(0)

    def goodness(X: pd.DataFrame) -> float:
        measured = score(model, replace(rows, X=X), None if model.classes is None else model.classes[0])
        return measured["R²"] if model.classes is None else -measured["log loss"]

    def shuffled(name: str) -> pd.DataFrame:
        X = rows.X[model.features].copy(deep=False)
        X[name] = X[name].array[generator.permutation(len(X))]
        return X

    intact = goodness(rows.X)
    falls = {name: intact - np.mean([goodness(shuffled(name)) for _ in range(_SHUFFLES)]) for name in model.features}
    return pd.Series(falls, dtype=float).sort_values(ascending=False).to_dict()
