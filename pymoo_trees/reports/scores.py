"""How well models do on a table, in measures that compare across tables."""

import warnings
from collections.abc import Sequence

import numpy as np
import pandas as pd

from pymoo_trees.models.front import Front
from pymoo_trees.models.model import Model
from pymoo_trees.tables import TrainingTable

_SHUFFLES = 3
_ROUNDING_ERROR = 1e-12  # the mean's R² comes out as -2e-16 or so


def score_name(model: Model) -> str:
    return "R²" if model.classes is None else "accuracy"


def score(model: Model, rows: TrainingTable) -> float:
    """R², averaged over the targets, or accuracy. It is NaN if a prediction is not finite."""
    from sklearn.metrics import r2_score

    with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
        predicted = model.predict(rows.X)
        if model.classes is not None:
            return float(np.average(predicted == rows.y.to_numpy(), weights=rows.weights))
        return r2_score(rows.y, predicted, sample_weight=rows.weights) if np.isfinite(predicted).all() else np.nan


def scored_front(front: Front, train: TrainingTable, test: TrainingTable | None) -> pd.DataFrame:
    """A row for each model: its objectives, with the error last, and then its scores."""
    frame = front.to_frame()
    errors = [name for name in ("error", "validation_error") if name in frame]
    shown = frame[[name for name in front.objective_names if name not in errors] + errors]
    return shown.join(scores(front, train, test))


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
        return TrainingTable(changed, rows.y, rows.weights)

    falls = {name: intact - np.mean([score(model, shuffled(name)) for _ in range(_SHUFFLES)]) for name in X}
    return {name: float(fall) for name, fall in pd.Series(falls, dtype=float).sort_values(ascending=False).items()}
