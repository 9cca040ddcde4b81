"""The two classifiers, which differ only in their presets."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.utils.class_weight import compute_class_weight
from sklearn.utils.validation import check_is_fitted

from pymoo_trees.algorithms.islands import Runner
from pymoo_trees.algorithms.presets import MODULAR_CLASSIFIER_PRESETS, NEURAL_PRESETS, Preset
from pymoo_trees.errors import InputError
from pymoo_trees.estimators.base import TreeEstimator
from pymoo_trees.estimators.rows import Rows, as_input_error, check_rows
from pymoo_trees.estimators.target_checks import check_labels
from pymoo_trees.formula.head import Softmax
from pymoo_trees.problems.classification import ClassificationProblem
from pymoo_trees.results.model import Model
from pymoo_trees.results.rules import Rule
from pymoo_trees.trees.modular import ModularTrees
from pymoo_trees.trees.neural import NeuralTrees


class TreeClassifier(ClassifierMixin, TreeEstimator):
    def __init__(
        self,
        preset: str = "default",
        *,
        space: ModularTrees | NeuralTrees | Mapping[str, Any] | None = None,
        objectives: Sequence[str | Callable[[Model], float]] | None = None,
        constraints: Any = None,
        loss: str | Callable[..., Any] | None = None,
        class_weight: str | Mapping[Any, float] | None = None,
        threshold: float | Mapping[Any, float] = 0.5,
        algorithm: str | Callable[..., Any] | None = None,
        algorithm_params: Mapping[str, Any] | None = None,
        pop_size: int | None = None,
        n_gen: int | None = None,
        effort: float = 1,
        max_time: float | None = None,
        patience: int | None = None,
        select: Rule | None = None,
        validation_fraction: float = 0.2,
        warm_start: bool = False,
        checkpoint: str | os.PathLike[str] | None = None,
        n_jobs: int | None = None,
        runner: Runner | None = None,
        random_state: int | np.random.RandomState | np.random.Generator | None = None,
        verbose: int = 0,
    ) -> None:
        self.preset = preset
        self.space = space
        self.objectives = objectives
        self.constraints = constraints
        self.loss = loss
        self.class_weight = class_weight
        self.threshold = threshold
        self.algorithm = algorithm
        self.algorithm_params = algorithm_params
        self.pop_size = pop_size
        self.n_gen = n_gen
        self.effort = effort
        self.max_time = max_time
        self.patience = patience
        self.select = select
        self.validation_fraction = validation_fraction
        self.warm_start = warm_start
        self.checkpoint = checkpoint
        self.n_jobs = n_jobs
        self.runner = runner
        self.random_state = random_state
        self.verbose = verbose

    @property
    def classes_(self) -> Any:
        """The labels, in the order of the columns of `predict_proba`."""
        check_is_fitted(self)
        return self.model_.classes

    def predict_proba(self, X: Any) -> np.ndarray:
        """The chosen model's probability of each class, for each row."""
        return self._model_for(X).predict_proba(X)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The accuracy. Unlike scikit-learn's own, it takes every kind of label that `fit` does."""
        rows = check_rows(X, check_labels(y), sample_weight)
        predicted = self.predict(X)
        labels = np.asarray(rows.y)
        if len(labels) and isinstance(labels[0], str) != isinstance(self.classes_[0], str):
            raise InputError(
                f"y has labels such as {labels.tolist()[0]!r}, but the classes are {self.classes_.tolist()}."
            )
        return float(np.average(predicted == labels, weights=rows.weights))

    def _target(self, y: Any) -> Any:
        return check_labels(y)

    def _weighted(self, rows: Rows) -> Rows:
        if self.class_weight is None:
            return rows
        rows = rows.without_zero_weights()
        classes, codes = np.unique(rows.y, return_inverse=True)
        weights = np.ones(len(codes)) if rows.weights is None else rows.weights
        if self.class_weight == "balanced":
            factors = weights.sum() / (len(classes) * np.bincount(codes, weights))
        else:
            with as_input_error():
                factors = compute_class_weight(self.class_weight, classes=classes, y=np.asarray(rows.y))
            if not (np.isfinite(factors) & (factors >= 0)).all():
                raise InputError(f"class_weight must be finite and not negative, not {self.class_weight!r}.")
        return rows._replace(weights=weights * factors[codes])

    def _finished(self, model: Model) -> Model:
        model.head = Softmax.with_threshold(model.classes, self.threshold)
        return model

    def _strata(self, y: Any) -> np.ndarray:
        return np.unique(y, return_inverse=True)[1]

    def _problem(self, rows: Rows, preset: Preset) -> ClassificationProblem:
        Softmax.with_threshold(np.unique(rows.y), self.threshold)  # to refuse a bad one before the search
        return ClassificationProblem(
            rows.X,
            rows.y,
            preset.space,
            preset.objectives,
            self.constraints,
            sample_weight=rows.weights,
            loss=preset.classification_loss if self.loss is None else self.loss,
            n_jobs=self.n_jobs,
        )


class ModularTreeClassifier(TreeClassifier):
    """Finds a front of classifiers, each with shared trees and a linear score for each class.

    The parameters and attributes are those of `ModularTreeRegressor`, without `quantile` and `start`, and with these.

    Parameters
    ----------
    loss
        "error_rate", "log_loss", "squared", or a function of ``(y_true, probabilities)``.
    class_weight
        A dict from label to weight, or "balanced" to give every class the same total weight.
    threshold
        The probability above which the second of two classes is predicted, or ``{label: probability}``.
    """

    _presets = MODULAR_CLASSIFIER_PRESETS


class NeuralTreeClassifier(TreeClassifier):
    """Finds a front of small neural trees, each with a subtree for each class. Classes may share neurons.

    The parameters and attributes are those of `ModularTreeClassifier`, with `NeuralTrees` as the space.
    """

    _presets = NEURAL_PRESETS
