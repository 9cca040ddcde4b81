"""Classifiers: a neural tree for each class, or shared modular trees with a linear score for each."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import softmax
from sklearn.linear_model import LogisticRegression
from threadpoolctl import threadpool_limits

from pymoo_trees.errors import InputError
from pymoo_trees.kernels.runtime.engine import Space
from pymoo_trees.kernels.runtime.workspace import ERROR_RATE, LOG_LOSS, SQUARED
from pymoo_trees.kernels.solve.ridge import SHARPNESS
from pymoo_trees.models.model import Model
from pymoo_trees.problems.goals import Measure
from pymoo_trees.problems.tabular import TabularProblem
from pymoo_trees.statistics.likelihood import Custom, LossChoice, for_labels
from pymoo_trees.trees.genome import Genome
from pymoo_trees.trees.modular import ModularTrees
from pymoo_trees.trees.neural import NeuralTrees
from pymoo_trees.trees.nodes import MAX_TREES

_HEAD_ROWS = 20_000
_WEIGHT_DECAY = 0.35


class ClassificationProblem(TabularProblem):
    """Trees that score classes. `classes` holds the labels, which may be text, in the order of the scores.

    The parameters are those of `RegressionProblem`. The default space is `NeuralTrees()`. `loss` is "error_rate",
    "log_loss", "squared", or a function of ``(y_true, probabilities)``. With modular trees it is left-one-out.
    """

    def __init__(
        self,
        X: Any,
        y: Any,
        space: Space | None = None,
        objectives: Sequence[Measure] = ("error", "size"),
        constraints: Any = None,
        *,
        sample_weight: Any = None,
        loss: LossChoice = "error_rate",
        n_jobs: int = 1,
    ) -> None:
        self.classes, self.y = _encode(y)
        self._target = name if isinstance(name := getattr(y, "name", None), str) else "y"
        self.loss, n_classes = for_labels(loss, self.classes), len(self.classes)
        is_modular = isinstance(space, ModularTrees)
        space = NeuralTrees() if space is None else space
        super().__init__(X, space, 1 if is_modular else n_classes, objectives, constraints, sample_weight, n_jobs)
        self._node_price = 0.6 if is_modular else 2.0
        self._lay_out(
            self.y[:, None].astype(float),
            n_classes=n_classes,
            n_targets=n_classes if n_classes > 2 else 1,
            loss={"error_rate": ERROR_RATE, "log_loss": LOG_LOSS}.get(str(loss), SQUARED),
            decay=_WEIGHT_DECAY,
        )

    def _model(self, genome: Genome, coefficients: np.ndarray, error: float, train_error: float) -> Model:
        scores = SHARPNESS * coefficients if len(self.classes) > 2 else SHARPNESS * coefficients * [0, 2]
        return self._scoring(genome, scores if self._is_modular else None, error, train_error)

    def _scoring(self, genome: Genome, coefficients: np.ndarray | None, error: float, train_error: float) -> Model:
        fields = {"classes": self.classes, "targets": (self._target,), "error": error, "train_error": train_error}
        return self._new_model(genome, coefficients, **fields)

    def _training_predictions(self, *parts: Any) -> np.ndarray:
        return self.classes[self._training_results(*parts).argmax(axis=1)]

    def _training_loss(self, model: Model, genome: Genome) -> float:
        scores = self._training_results(genome, model.outputs, model.coefficients, model.intercepts)
        return self.loss.mean(self.classes[self.y], softmax(scores, axis=1), self._weights)

    def _finished(self, genome: Genome, model: Model, polish: bool) -> Model:
        if not self._is_modular:
            return model
        if polish and model.outputs and not self.n_ieq_constr and not isinstance(self.loss, Custom):
            model = self._scoring(genome, self._logistic_head(genome, model.outputs), model.error, 0.0)
        model.train_error = float(np.average(model.train_predictions != self.classes[self.y], weights=self._weights))
        return model

    def _logistic_head(self, genome: Genome, outputs: Sequence[int]) -> np.ndarray:
        """Least squares finds the trees, but gives poor probabilities. This refits their scores by likelihood."""
        rows = self._table.order[:_HEAD_ROWS]
        features = self._outputs(genome, len(outputs), len(rows)).T
        centres, spreads = features.mean(axis=0), features.std(axis=0)
        spreads[spreads <= 1e-10 * abs(centres)] = np.inf
        # A weightless row of every class, since a rare one may be missing from these rows.
        standard = np.vstack([(features - centres) / spreads, np.zeros((len(self.classes), len(outputs)))])
        weights = np.ones(len(rows)) if self._weights is None else self._weights[rows] / self._weights.mean()
        labels, weights = (
            np.r_[self.y[rows], : len(self.classes)],
            np.pad(weights, (0, len(self.classes)), constant_values=1e-9),
        )
        with warnings.catch_warnings(action="ignore"):
            head = LogisticRegression(tol=1e-3).fit(standard, labels, weights)
        coefficients = np.zeros((self._engine.n_trees + 1, len(self.classes)))
        scored = slice(len(self.classes) - len(head.coef_), None)
        coefficients[list(outputs), scored] = slopes = head.coef_.T / spreads[:, None]
        coefficients[-1, scored] = head.intercept_ - centres @ slopes
        return coefficients

    def final_models(self, result: Any, deadline: float | None = None) -> list[Model]:
        with threadpool_limits(1 if self._is_modular else None):  # BLAS rounds differently in more threads
            return super().final_models(result, deadline)


def _encode(y: Any) -> tuple[np.ndarray, np.ndarray]:
    labels = np.asarray(y)
    labels = labels[:, 0] if labels.shape[1:] == (1,) else labels
    if labels.ndim != 1:
        raise InputError(f"y must be one column of labels, not of shape {labels.shape}.")
    if (gaps := pd.isna(labels)).any():
        raise InputError(f"y has no label (NaN) in row {gaps.argmax()}. Drop the rows without one.")
    if labels.dtype.kind == "f" and (labels % 1 != 0).any():
        raise InputError("y is continuous, not a column of labels. Use a regression.")
    try:
        classes, codes = np.unique(labels, return_inverse=True)
    except TypeError:
        raise InputError("y mixes text with other labels. Make them all text, as with y.astype(str).") from None
    if len(classes) == 1:
        raise InputError(f"y has only one class, {classes.tolist()[0]!r}, so there is nothing to tell apart.")
    if len(classes) > MAX_TREES:
        raise InputError(f"y has {len(classes):,} classes, and the limit is {MAX_TREES}. Is it a number to regress on?")
    return classes, codes
