"""How well models do on a table, in measures that compare across tables."""

import warnings
from collections.abc import Callable, Sequence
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


def score_name(model: Model) -> str:
    return "R²" if model.classes is None else "accuracy"


def score(model: Model, rows: TrainingTable) -> float:
    """R², averaged over the targets, or accuracy. It is NaN if a prediction is not finite."""
    return _score(model.predict, rows, model.classes is not None)


def _score(predict: Callable[[pd.DataFrame], np.ndarray], rows: TrainingTable, is_classifier: bool) -> float:
    with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
        predicted, weights = predict(rows.X), rows.precisions
        if is_classifier:
            return float(np.average(predicted == rows.y.to_numpy(), weights=weights))
        from sklearn.metrics import r2_score

        return r2_score(rows.y, predicted, sample_weight=weights) if np.isfinite(predicted).all() else np.nan


def scored_front(front: Front, train: TrainingTable, test: TrainingTable | None) -> pd.DataFrame:
    return measures(front).join(scores(front, train, test))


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
    is_classifier, name = model.classes is not None, score_name(model)
    parts = {"train": train} if test is None else {"train": train, "test": test}
    rivals: dict[str, Any] = {"this formula": model}
    with suppress(InputError):
        kind = "logistic regression" if is_classifier else "linear regression"
        rivals[f"{kind} on {', '.join(columns) if len(columns) < 4 else f'{len(columns)} columns'}"] = LinearModel(
            train, columns, is_classifier
        )
    table = pd.DataFrame({"model": list(rivals), "expected_error": [each.expected_error for each in rivals.values()]})
    for part, rows in parts.items():
        table[f"{part} {name}"] = [_score(each.predict, rows, is_classifier) for each in rivals.values()]
    return table.drop(columns="expected_error") if np.isnan(model.expected_error) else table


def scores(models: Sequence[Model], train: TrainingTable, test: TrainingTable | None) -> pd.DataFrame:
    parts = {"train": train} if test is None else {"train": train, "test": test}
    name = score_name(models[0])
    table = pd.DataFrame({f"{part} {name}": [score(model, rows) for model in models] for part, rows in parts.items()})
    return table.mask(table.abs() < _ROUNDING_ERROR, 0.0)


def importances(model: Model, rows: TrainingTable) -> dict[str, float]:
    """For each column in use, the fall in score when it is shuffled. The largest comes first."""
    generator, X, intact = np.random.default_rng(0), rows.X[model.features], score(model, rows)

    def shuffled(name: str) -> TrainingTable:
        changed = X.copy(deep=False)
        changed[name] = X[name].array[generator.permutation(len(X))]
        return replace(rows, X=changed)

    falls = {name: intact - np.mean([score(model, shuffled(name)) for _ in range(_SHUFFLES)]) for name in X}
    return {name: float(fall) for name, fall in pd.Series(falls, dtype=float).sort_values(ascending=False).items()}
