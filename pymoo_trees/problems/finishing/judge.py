"""Measuring formulas on a regression problem's table, whether the search found them or a solver did."""

from __future__ import annotations

import math
from functools import partial

import numpy as np

from pymoo_trees.discovery.pruning import Scored
from pymoo_trees.models.forms.description import Description, describe
from pymoo_trees.models.forms.form import Form
from pymoo_trees.models.forms.sample import Sample
from pymoo_trees.models.head import WeightedSum
from pymoo_trees.models.inference.assessment import measure_errors
from pymoo_trees.models.model import Model
from pymoo_trees.models.units.balance import made_sound
from pymoo_trees.problems.finishing.solvers import solvers_of
from pymoo_trees.problems.scorer import Scorer
from pymoo_trees.trees.algebra import constant
from pymoo_trees.trees.genome import Genome

_EXACT_DIGITS = 11


class Judge:
    """`sample` and `whole` are the solvers', under the noise that formulas are judged by.

    `effort` is that of the solvers; with None, they propose nothing.
    """

    def __init__(self, scorer: Scorer, effort: str | None) -> None:
        self.scorer, self.effort, self.solvers = scorer, effort, solvers_of(scorer)
        self.proposals = self.solvers.proposals(effort) if effort else []
        self.sample, self.whole = self.solvers.sample, self.solvers.whole
        noise = self.solvers.noise(effort) if effort else self.sample.observations.likelihood
        self.has_own_noise = noise is not self.sample.observations.likelihood and noise.name != "squared"
        if self.has_own_noise:
            is_whole, self.whole = self.sample is self.whole, self.whole.under(noise)
            self.sample = self.whole if is_whole else self.sample.under(noise)
        self._described: dict[Form, Description] = {}

    def on_sample(self, form: Form) -> Description:
        if form not in self._described:
            self._described[form] = describe(form, self.sample)
        return self._described[form]

    def scored(self, form: Form) -> Scored:
        """With its length on the sample."""
        return Scored(form, self.on_sample(form).length)

    def is_fitted(self, form: Form) -> bool:
        """Not if its residuals show other noise than the search assumed, or are too small for the kernels."""
        described = self.on_sample(form)
        is_coarse = described.loss > 1e3 * self.scorer.targets.negligible_error
        return is_coarse and described.noise is self.sample.observations.likelihood

    def describe(self, model: Model) -> Description:
        """On all rows."""
        form = model._named_form
        if self.sample is self.whole:
            return self.on_sample(form)
        return describe(form, self.sample, (self.whole.observations, model.train_predictions.T.ravel()))

    def model(self, form: Form) -> Model:
        """With its errors, under the problem's own loss."""
        whole, scorer, form = self.solvers.whole, self.scorer, made_sound(form)
        if self.sample is not self.whole:
            form = self.whole.under(self.on_sample(form).noise).fit(form, 4, 1e-8).form
        if is_exact := whole.observations.loss(whole.predictions(form)) < scorer.targets.negligible_error:
            form = self._in_few_digits(form)
        model = Model._of_form(form, scorer.targets.fields["targets"])
        model.primitives, model.predictions = scorer.engine.space.primitives, partial(_predictions, form, whole)
        if isinstance(model._head, WeightedSum) and (spare := scorer.engine.n_trees - len(model.genome.gates)) > 0:
            gates = [*model.genome.gates, *[not self.solvers.space.gates] * spare]
            model.genome = Genome([*model.genome.trees, *[constant(0)] * spare], gates)
        measure_errors(model, whole, is_large=self.sample is not self.whole)
        if is_exact:
            model.error = model.train_error = 0.0
        return model

    def _in_few_digits(self, form: Form) -> Form:
        """An exact fit's 0.12 comes out as 0.11999999999999997."""
        rounded = form.at(np.array([float(f"{value:.{_EXACT_DIGITS}g}") for value in form.parameters.values]))
        before, after = (describe(each, self.sample).residuals for each in (form, rounded))
        return rounded if after <= before + 1e-6 and math.isfinite(after) else form


def _predictions(form: Form, whole: Sample) -> np.ndarray:
    return whole.predictions(form).reshape(whole.observations.y.T.shape).T
