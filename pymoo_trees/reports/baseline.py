"""The plain linear model that a formula has to beat: a coefficient for each numeric column and each category."""

import warnings
from collections.abc import Sequence

import numpy as np
import pandas as pd

from pymoo_trees.errors import InputError
from pymoo_trees.formula.inputs import Inputs
from pymoo_trees.tables import TrainingTable

_MOST_INPUTS = 500
_MOST_CELLS = 5_000_000  # a longer table is sampled


class LinearModel:
    """Least squares or, for classes, logistic regression. `expected_error` is as a `Model`'s, or NaN."""

    def __init__(self, rows: TrainingTable, columns: Sequence[str], is_classifier: bool) -> None:
        self.columns, self.inputs = list(columns), Inputs.fit(rows.X[list(columns)])
        if len(self.inputs) > _MOST_INPUTS:
            raise InputError(f"It would have more than {_MOST_INPUTS} coefficients.")
        rows = rows.sample(_MOST_CELLS // len(self.inputs))
        matrix = self.inputs.encode(rows.X[self.columns])
        self.centre, self.scale = matrix.mean(axis=0), np.where(np.ptp(matrix, axis=0) > 0, matrix.std(axis=0), 1.0)
        weights = np.ones(len(matrix)) if rows.precisions is None else rows.precisions.to_numpy(float)
        matrix, self.expected_error = (matrix - self.centre) / self.scale, np.nan
        if is_classifier:
            from sklearn.linear_model import LogisticRegression

            codes, labels = rows.y.factorize()
            with warnings.catch_warnings(action="ignore"):
                logistic = LogisticRegression().fit(matrix, codes, weights / weights.mean())
            self._predict = lambda matrix: np.asarray(labels)[logistic.predict(matrix)]
            return
        roots, y = np.sqrt(weights / weights.mean())[:, None], rows.y.to_numpy(float).reshape(len(matrix), -1)
        design = roots * np.column_stack([np.ones(len(matrix)), matrix])
        solution, _, rank, _ = np.linalg.lstsq(design, roots * y, rcond=1e-10)
        self._predict = lambda matrix: matrix @ solution[1:] + solution[0]
        if (n := np.count_nonzero(weights)) > rank:
            self.expected_error = np.mean((design @ solution - roots * y) ** 2) * (n + rank) / (n - rank)

    def predict(self, X: pd.DataFrame) -> np.ndarray:
        blocks = (X.iloc[at : at + 10_000][self.columns] for at in range(0, len(X), 10_000))
        return np.concatenate([self._predict((self.inputs.encode(part) - self.centre) / self.scale) for part in blocks])
