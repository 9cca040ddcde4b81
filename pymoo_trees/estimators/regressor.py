"""The regressor."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import RegressorMixin, clone
from sklearn.utils.validation import check_is_fitted

from pymoo_trees.errors import InputError
from pymoo_trees.estimators.base import TreeEstimator
from pymoo_trees.estimators.regression_search import RegressionSearch
from pymoo_trees.estimators.rows import Rows
from pymoo_trees.estimators.stability import stability
from pymoo_trees.formula.description import description_length
from pymoo_trees.formula.formula import Formula
from pymoo_trees.formula.program import columns_of
from pymoo_trees.formula.sample import Sample
from pymoo_trees.results.front import Front
from pymoo_trees.results.inference.measurements import checked_measurements
from pymoo_trees.results.knowledge import formula_model
from pymoo_trees.results.model import Model
from pymoo_trees.results.rules import Rule
from pymoo_trees.scoring.template import TemplateFormula

Formulas = str | Model | Sequence[str | Model]


class ModularTreeRegressor(RegressorMixin, RegressionSearch, TreeEstimator):
    """Finds a front of formulas for one numeric target or several, and predicts with one of them.

    Parameters
    ----------
    preset
        A space, an algorithm and a budget: "default", "paper" or a variant. A parameter left None is the preset's.
    space
        A `ModularTrees`, or a dict of changes to the preset's, such as ``{"functions": ["add", "mul", "exp"]}``.
    objectives
        Of "error", "size", "formula_size", "features", "depth" and functions of a `Model`.
    constraints
        Limits such as ``{"formula_size": 30}``, functions of a `Model` that are feasible at or below 0, or a list.
    loss, quantile
        "squared", "relative", "poisson", "binomial", "absolute", "huber", "quantile" at the level `quantile`, or a
        function of ``(y_true, y_pred)``.
    noise
        With "auto", the choice and the errors follow noise that grows with the value, runs in series, is shared by rows
        with identical inputs, or is wider than that of counts. "independent" takes the loss at its word.
    fit_intercept
        Whether the formula has an added constant.
    template
        An outer form, such as ``"f(T)*g(P) + c"``. Unknown functions are searched for, and unknown names fitted.
    units, target_units
        Such as ``{"mass": "kg", "speed": "m/s"}`` and ``"J"``. A column that is left out may have any unit.
    start
        A formula, or several, to start from. It was not searched for, so its form costs it nothing in the choice.
    algorithm, algorithm_params
        A stock pymoo algorithm by name, or a callable that takes operators as keywords; and further keywords for it.
    pop_size, n_gen
        The individuals in the population, and the generations after the first population.
    effort, runner
        That many searches in all, whose fronts are merged; and one of pymoo's runners, to share them out.
    max_time, patience
        Stop early: after this many seconds, or after this many generations with no fall in the lowest error.
    select, validation_fraction
        The rule of `Front.best` that chooses `model_`. The rule "validation" first sets this share of the rows aside.
    warm_start
        Whether another `fit` goes on from the last one, for `n_gen` more generations.
    checkpoint
        A file in which the search is saved as it runs, and from which it goes on.
    n_jobs, random_state, verbose
        Threads, with -1 for one a core, -2 for one fewer; the seed, whose result they never change; 1 to show progress.

    Attributes
    ----------
    model_, front_, history_
        The chosen `Model`, the `Front` and the `History`.
    n_evals_, n_gen_, stop_reason_
        The evaluations and generations so far, and what ended the search.
    """

    def predict(self, X: Any, *, exposure: Any = None) -> np.ndarray:
        """The chosen model's value for each row. With an `exposure`, that is a count and not a rate."""
        return self._model_for(X).predict(X, exposure=exposure)

    def stability(self, X: Any, y: Any, n: int = 20, *, sample_weight: Any = None, **noise: Any) -> pd.DataFrame:
        """For each input and each term, the `share` of `n` searches on resampled rows that chose it.

        `chosen` marks those of `model_`. `sigma`, `groups` and `exposure` are as in `fit`, and groups are drawn whole.
        """

        def search(part: Rows, seed: int) -> Model:
            twin = clone(self).set_params(random_state=seed, checkpoint=None, warm_start=False, verbose=0)
            return twin.fit(part.X, part.y, part.weights, sigma=part.sigma, groups=part.groups).model_

        chosen = self._model_for(X)
        rows = self._rows(X, y, sample_weight, **noise)
        units = self._units(rows)
        return stability(search, chosen, rows, np.arange(len(rows.y)) if units is None else units, n)

    def choose(self, rule: Rule, X: Any = None, y: Any = None, sample_weight: Any = None, *, sigma: Any = None) -> Self:
        """Make another member of the front `model_`, with no new search.

        Given rows, each member's `validation_error` is first measured on them, for the rule "validation".
        """
        return self._choose(rule, X, y, sample_weight, sigma)

    def compare(
        self, formulas: Formulas, X: Any, y: Any, sample_weight: Any = None, *, sigma: Any = None, groups: Any = None
    ) -> pd.DataFrame:
        """The loss and the description length on these rows of each text or `Model`, as it is, beside the front's."""
        chosen = self._model_for(X)
        rows = self._rows(X, y, sample_weight, sigma, groups)
        if len(chosen.targets) > 1:
            raise InputError(f"A formula predicts one target, but this estimator was fitted to {len(chosen.targets)}.")
        given = self._as_models(formulas, chosen)
        models = [*self.front_, *given]
        table = {
            "source": ["chosen" if model is chosen else "front" for model in self.front_] + ["given"] * len(given),
            "error": self._errors(models, rows),
            "description_length": self._description_lengths(models, rows),
            "formula_size": [model.formula_size for model in models],
            "formula": list(map(str, models)),
        }
        return pd.DataFrame(table).sort_values(["formula_size", "error"])

    @property
    def functions_(self) -> dict[str, Model]:
        """Under a `template`, each unknown function of `model_` as a model of its own."""
        check_is_fitted(self)
        formula = self.model_.formula
        if not isinstance(formula, TemplateFormula):
            raise AttributeError("Only a fit with a template has functions_.")
        parts = {
            name: Formula(part, formula.inputs, formula.parameters).bound for name, part in formula.functions.items()
        }
        return {
            name: Model.of_formula(Formula.of_numbers(part, formula.inputs), [name]) for name, part in parts.items()
        }

    def _description_lengths(self, models: list[Model], rows: Rows) -> list[float]:
        """All under the noise that the chosen model leaves in these rows."""
        noise: dict[str, Any] = {"groups": rows.groups, "noise": self.noise}
        measured = checked_measurements(
            rows.y, len(rows.y), rows.weights, rows.sigma, self.loss, self.quantile, **noise
        )
        formulas = [model.formula for model in models]
        matrices = [np.asfortranarray(each.inputs.compact(rows.X, columns_of(each))) for each in formulas]
        chosen = models.index(self.model_)
        pilot = Sample(formulas[chosen].inputs, matrices[chosen], measured.observations)
        with np.errstate(all="ignore"):
            observations = pilot.choose_noise(formulas[chosen]).observations
            samples = (
                Sample(each.inputs, matrix, observations) for each, matrix in zip(formulas, matrices, strict=True)
            )
            return list(map(description_length, formulas, samples))

    def _as_models(self, formulas: Formulas, like: Model) -> list[Model]:
        given: Any = formulas if isinstance(formulas, list | tuple | Front) else [formulas]
        if any(isinstance(one, Model) and (one.classes is not None or len(one.targets) > 1) for one in given):
            raise InputError("Only a regression model of one target can be compared.")
        return [
            one if isinstance(one, Model) else formula_model(one, like.inputs, self._primitives, like.targets[0])
            for one in given
        ]

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags
