"""The losses, as plain NumPy. They score finished models; the kernels have their own for the search."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np

from pymoo_trees.errors import InputError, unknown
from pymoo_trees.models.model import Model

LossChoice = str | Callable[[np.ndarray, np.ndarray], Any]
REGRESSION_LOSSES = ("squared", "absolute", "huber", "quantile")
CLASSIFICATION_LOSSES = ("error_rate", "log_loss", "squared")


@dataclass(frozen=True)
class RegressionLoss:
    """Huber's loss is the square up to `delta`. Each of several targets counts by its `shares` entry."""

    choice: LossChoice
    quantile: float
    delta: float
    shares: tuple[float, ...]

    def __post_init__(self) -> None:
        _check_choice(self.choice, REGRESSION_LOSSES)
        if not (isinstance(self.quantile, Real) and 0 < self.quantile < 1):
            raise InputError(f"quantile must lie between 0 and 1, not {self.quantile!r}.")
        if len(self.shares) > 1 and self.choice in REGRESSION_LOSSES[1:]:
            raise InputError(f"The loss {self.choice!r} takes one target. Fit each target on its own.")

    def __call__(self, model: Model, X: Any, y: Any, sample_weight: Any = None) -> float:
        predictions = model.predict(X)
        return self.mean(np.asarray(y, float).reshape(predictions.shape), predictions, sample_weight)

    def mean(self, y: np.ndarray, predictions: np.ndarray, weights: np.ndarray | None) -> float:
        if callable(self.choice):
            return _average(self.choice(y, predictions), weights, len(y))
        residuals = y - predictions
        if self.choice == "squared":
            losses = (residuals**2).reshape(len(y), -1) @ np.array(self.shares)
        elif self.choice == "absolute":
            losses = abs(residuals)
        elif self.choice == "huber":
            losses = np.where(abs(residuals) > self.delta, self.delta * (2 * abs(residuals) - self.delta), residuals**2)
        else:
            losses = residuals * (self.quantile - (residuals < 0))
        return _average(losses, weights, len(y))


@dataclass(frozen=True)
class ClassificationLoss:
    choice: LossChoice

    def __post_init__(self) -> None:
        _check_choice(self.choice, CLASSIFICATION_LOSSES)

    def __call__(self, model: Model, X: Any, y: Any, sample_weight: Any = None) -> float:
        assert model.classes is not None
        return self.mean(np.ravel(y), model.predict_proba(X), sample_weight, model.classes)

    def mean(self, y: np.ndarray, chances: np.ndarray, weights: np.ndarray | None, classes: np.ndarray) -> float:
        if callable(self.choice):
            losses = self.choice(y, chances)
        elif self.choice == "error_rate":
            losses = classes[chances.argmax(axis=1)] != y
        elif self.choice == "log_loss":
            losses = -np.log((chances * (y[:, None] == classes)).sum(axis=1) + 1e-100)
        else:
            losses = ((chances - (y[:, None] == classes)) ** 2).mean(axis=1)
        return _average(losses, weights, len(y))


def _check_choice(choice: object, names: tuple[str, ...]) -> None:
    if not callable(choice) and not (isinstance(choice, str) and choice in names):
        raise unknown("loss", choice, names)


def _average(losses: Any, weights: np.ndarray | None, n_rows: int) -> float:
    losses = np.asarray(losses, float)
    if losses.ndim and len(losses) == n_rows:
        return float(np.average(losses.reshape(n_rows, -1).mean(axis=1), weights=weights))
    if losses.size != 1:
        raise InputError(f"A loss must return one number, or one for each of the {n_rows} rows, not {losses.shape}.")
    if weights is not None:
        raise InputError("With sample weights, a loss must return a number for each row, so that they can be weighted.")
    return losses.item()
