"""What turns the values of a model's trees into its results."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from pymoo_trees.formula.expression.folding import Result


@dataclass(frozen=True)
class Head:
    """Result k is the tree ``outputs[k]`` itself."""

    outputs: tuple[int, ...]

    @property
    def results(self) -> list[Result]:
        return [([(1.0, tree)], 0.0) for tree in self.outputs]

    def predictions(self, results: np.ndarray) -> np.ndarray:
        return results[:, 0] if results.shape[1] == 1 else results


@dataclass(frozen=True)
class WeightedSum(Head):
    """Result k is ``intercepts[k]`` plus the outputs weighted by ``coefficients[:, k]``."""

    coefficients: Any
    intercepts: Any

    @property
    def results(self) -> list[Result]:
        intercepts = np.asarray(self.intercepts, float).reshape(-1).tolist()
        weights = np.asarray(self.coefficients, float).reshape(len(self.outputs), len(intercepts)).T.tolist()
        return [(list(zip(row, self.outputs, strict=True)), b) for row, b in zip(weights, intercepts, strict=True)]


@dataclass(frozen=True)
class Softmax(Head):
    """The results of another head are the scores of `classes`."""

    scores: Head
    classes: np.ndarray

    @property
    def results(self) -> list[Result]:
        return self.scores.results

    def predictions(self, results: np.ndarray) -> np.ndarray:
        """A row with a score that is NaN has no class, but None."""
        classes, is_undefined = self.classes[results.argmax(axis=1)], np.isnan(results).any(axis=1)
        return np.where(is_undefined, np.array(None), classes.astype(object)) if is_undefined.any() else classes

    def probabilities(self, results: np.ndarray) -> np.ndarray:
        scores = results.clip(-1e300, 1e300)
        odds = np.exp(scores - scores.max(axis=1, keepdims=True))
        return odds / odds.sum(axis=1, keepdims=True)


def head_of(outputs: Any, coefficients: Any = None, intercepts: Any = None, classes: Any = None) -> Head:
    outputs = tuple(map(int, outputs))
    head = Head(outputs) if coefficients is None else WeightedSum(outputs, coefficients, intercepts)
    return head if classes is None else Softmax(outputs, head, np.asarray(classes))
