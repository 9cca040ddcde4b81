"""What turns a formula's results into a model's predictions."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np


@dataclass(frozen=True)
class Head:
    """The results are the predictions."""

    def predictions(self, results: np.ndarray) -> np.ndarray:
        return results[:, 0] if results.shape[1] == 1 else results


@dataclass(frozen=True)
class Softmax(Head):
    """The results are the scores of `classes`."""

    classes: np.ndarray

    def predictions(self, results: np.ndarray) -> np.ndarray:
        """A row with a score that is NaN has no class, but None."""
        classes = self.classes[results.argmax(axis=1)]
        is_undefined = np.isnan(results).any(axis=1)
        return np.where(is_undefined, np.array(None), classes.astype(object)) if is_undefined.any() else classes

    def probabilities(self, results: np.ndarray) -> np.ndarray:
        scores = results.clip(-1e300, 1e300)
        odds = np.exp(scores - scores.max(axis=1, keepdims=True))
        return odds / odds.sum(axis=1, keepdims=True)


def head_of(classes: Any = None) -> Head:
    return Head() if classes is None else Softmax(np.asarray(classes))
