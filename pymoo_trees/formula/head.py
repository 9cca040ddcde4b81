"""What turns a formula's results into a model's predictions."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np

from pymoo_trees.errors import InputError, unknown


@dataclass(frozen=True)
class Head:
    """The results are the predictions."""

    @property
    def margin(self) -> float:
        return 0.0

    def predictions(self, results: np.ndarray) -> np.ndarray:
        return results[:, 0] if results.shape[1] == 1 else results


@dataclass(frozen=True)
class Softmax(Head):
    """The results are the scores of `classes`. The second of two wins where its probability is above `threshold`."""

    classes: np.ndarray
    threshold: float = 0.5

    def __post_init__(self) -> None:
        if not (isinstance(self.threshold, Real) and 0 < self.threshold < 1):
            raise InputError(f"threshold must be a probability between 0 and 1, not {self.threshold!r}.")
        if self.threshold != 0.5 and len(self.classes) != 2:
            raise InputError(f"A threshold is for two classes, not {len(self.classes)}. Use class weights instead.")

    @classmethod
    def with_threshold(cls, classes: np.ndarray, threshold: Any) -> Softmax:
        """From a number, or from a dict of one class and its threshold."""
        if not (isinstance(threshold, Mapping) and len(threshold) == 1):
            return cls(classes, threshold)
        ((label, threshold),) = threshold.items()
        if label not in classes.tolist():
            raise unknown("class", label, map(str, classes))
        head = cls(classes, threshold)
        return cls(classes, 1 - threshold) if classes.tolist().index(label) == 0 else head

    @property
    def margin(self) -> float:
        """The log odds at the threshold."""
        return math.log(self.threshold / (1 - self.threshold))

    def predictions(self, results: np.ndarray) -> np.ndarray:
        """A row with a score that is NaN has no class, but None."""
        classes = self.classes[(results - [0, self.margin] if self.margin else results).argmax(axis=1)]
        is_undefined = np.isnan(results).any(axis=1)
        return np.where(is_undefined, np.array(None), classes.astype(object)) if is_undefined.any() else classes

    def probabilities(self, results: np.ndarray) -> np.ndarray:
        scores = results.clip(-1e300, 1e300)
        odds = np.exp(scores - scores.max(axis=1, keepdims=True))
        return odds / odds.sum(axis=1, keepdims=True)


def head_of(classes: Any = None) -> Head:
    return Head() if classes is None else Softmax(np.asarray(classes))
