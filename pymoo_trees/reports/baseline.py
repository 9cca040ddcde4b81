"""The plain linear model that a formula has to beat: a coefficient for each numeric column and each category."""

import warnings
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from pymoo_trees.errors import InputError
from pymoo_trees.formula.head import Head
from pymoo_trees.formula.inputs import Inputs
from pymoo_trees.tables import TrainingTable

_MOST_INPUTS = 500
_MOST_CELLS = 5_000_000  # a longer table is sampled
_BLOCK_ROWS = 10_000


class LinearModel:
    """Least squares or, for classes, logistic regression, with a model's classes and threshold.

    `expected_error` is as a `Model`'s, or NaN.
    """

    def __init__(self, rows: TrainingTable, columns: Sequence[str], head: Head) -> None:
        self.head = head
        self.inputs = Inputs.fit(rows.X[list(columns)])
        if len(self.inputs) > _MOST_INPUTS:
            raise InputError(f"It would have more than {_MOST_INPUTS} coefficients.")
        rows = rows.sample(_MOST_CELLS // len(self.inputs))
        matrix = self.inputs.encode(rows.X)
        self.centre = matrix.mean(axis=0)
        self.scale = np.where(np.ptp(matrix, axis=0) > 0, matrix.std(axis=0), 1.0)
        self.expected_error = np.nan
        self.classes: Any = getattr(head, "classes", None)
        weights = np.ones(len(matrix)) if rows.precisions is None else rows.precisions.to_numpy(float)
        fit = self._fit_least_squares if self.classes is None else self._fit_logistic
        self._results = fit((matrix - self.centre) / self.scale, rows.y, weights / weights.mean())

    def predict(self, X: pd.DataFrame) -> np.ndarray:
        results = self.predict_proba(X)
        return results if self.classes is None else self.head.predictions(np.log(results))

    def predict_proba(self, X: pd.DataFrame) -> np.ndarray:
        blocks = (self.inputs.encode(X.iloc[at : at + _BLOCK_ROWS]) for at in range(0, len(X), _BLOCK_ROWS))
        return np.concatenate([self._results((block - self.centre) / self.scale) for block in blocks])

    def _fit_logistic(self, matrix: np.ndarray, y: pd.Series, weights: np.ndarray) -> Callable[..., np.ndarray]:
        from sklearn.linear_model import LogisticRegression

        codes = pd.Index(self.classes).get_indexer(y)
        if set(codes) != set(range(len(self.classes))):
            raise InputError("The rows and the model have different classes.")
        with warnings.catch_warnings(action="ignore"):
            return LogisticRegression().fit(matrix, codes, weights).predict_proba

    def _fit_least_squares(self, matrix: np.ndarray, y: Any, weights: np.ndarray) -> Callable[..., np.ndarray]:
        root_weights = np.sqrt(weights)[:, None]
        design = root_weights * np.column_stack([np.ones(len(matrix)), matrix])
        targets = root_weights * y.to_numpy(float).reshape(len(matrix), -1)
        solution, _, rank, _ = np.linalg.lstsq(design, targets, rcond=1e-10)
        n = np.count_nonzero(weights)
        if n > rank:  # Akaike's final prediction error
            self.expected_error = np.mean((design @ solution - targets) ** 2) * (n + rank) / (n - rank)
        return lambda matrix: matrix @ solution[1:] + solution[0]
