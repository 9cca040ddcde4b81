"""What the estimators share as members of scikit-learn."""

from __future__ import annotations

import copy
import inspect
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from pymoo_trees import legacy
from pymoo_trees.errors import InputError
from pymoo_trees.estimators.table_search import TableSearch
from pymoo_trees.formula.columns import Table
from pymoo_trees.results.model import Model
from pymoo_trees.results.rules import Rule


class TreeEstimator(TableSearch, TransformerMixin, BaseEstimator):
    def predict(self, X: Any) -> np.ndarray:
        """The chosen model's value or class for each row."""
        return self._model_for(X).predict(X)

    def transform(self, X: Any) -> np.ndarray:
        """The chosen model's constructed features: a column for each output tree or, for a constant, one of ones."""
        model = self._model_for(X)
        return model.transform(X) if model.features else np.ones((Table(X).n_rows, 1))

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """The rounded formula of each column of `transform`, in terms of `input_features` if they are given."""
        check_is_fitted(self)
        model = self.model_
        if input_features is not None:
            if not np.array_equal(input_features, getattr(self, "feature_names_in_", input_features)):
                raise InputError("input_features is not equal to feature_names_in_.")
            if len(input_features) != self.n_features_in_:
                raise InputError(f"input_features should have length equal to the {self.n_features_in_} columns.")
            model = copy.copy(model)  # without what it has cached
            model.inputs = model.inputs.renamed(map(str, input_features))
        return np.array(model.transform_names if model.features else ["1"], object)

    def choose(self, rule: Rule, X: Any = None, y: Any = None, sample_weight: Any = None) -> Self:
        """Make another member of the front `model_`, with no new search.

        Given rows, each member's `validation_error` is first measured on them, for the rule "validation".
        """
        return self._choose(rule, X, y, sample_weight)

    def _choose(self, rule: Rule, X: Any, y: Any, sample_weight: Any, sigma: Any = None) -> Self:
        check_is_fitted(self)
        if X is not None:
            self._model_for(X)
            self._validate(self.front_, self._rows(X, y, sample_weight, sigma))
        self.model_ = self.front_.best(rule)
        return self

    def _model_for(self, X: Any) -> Model:
        """The chosen model, once X is known to suit it. A model finds named columns itself, in any order."""
        check_is_fitted(self)
        table = Table(X)
        if table.n_columns != self.n_features_in_ and not (table.is_frame and self.model_.inputs.has_labels):
            raise InputError(
                f"X has {table.n_columns} features, but {type(self).__name__} is expecting {self.n_features_in_} "
                "features as input."
            )
        return self.model_

    def __sklearn_clone__(self) -> Self:
        """pymoo's runners cannot be copied, so a clone shares this one's."""
        without = copy.copy(self)
        twin = super(TreeEstimator, without).__sklearn_clone__()
        twin.runner = self.runner
        return twin

    def __getstate__(self) -> dict[str, Any]:
        """A runner belongs to one process, and never changes a result."""
        return super().__getstate__() | {"runner": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        parameters = inspect.signature(type(self)).parameters.values()
        defaults = {each.name: each.default for each in parameters if each.default is not each.empty}
        super().__setstate__(legacy.estimator_state(state, defaults))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags
