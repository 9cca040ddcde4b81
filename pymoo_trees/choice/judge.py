"""Measuring formulas on a regression problem's table, whether the search found them or a solver did."""

from __future__ import annotations

import math
from functools import partial

import numpy as np

from pymoo_trees.choice.proposals import Proposals
from pymoo_trees.formula.candidate import Candidate
from pymoo_trees.formula.description import Description, describe
from pymoo_trees.formula.formula import Formula
from pymoo_trees.formula.head import WeightedSum
from pymoo_trees.formula.sample import Sample
from pymoo_trees.formula.units.balance import made_sound
from pymoo_trees.results.inference.assessment import measure_errors
from pymoo_trees.results.model import Model
from pymoo_trees.scoring.scorer import Scorer
from pymoo_trees.trees.algebra import constant
from pymoo_trees.trees.genome import Genome

_EXACT_DIGITS = 11


class Judge:
    """`sample` and `whole` are the solvers', under the noise that formulas are judged by.

    `effort` is that of the solvers; with None, they propose nothing.
    """

    def __init__(self, scorer: Scorer, proposals: Proposals, effort: str | None) -> None:
        self.scorer, self.effort, self.solvers = scorer, effort, proposals
        self.proposals = self.solvers.formulas(effort) if effort else []
        self.sample, self.whole = self.solvers.sample, self.solvers.whole
        noise = self.solvers.noise(effort) if effort else self.sample.observations.likelihood
        self.has_own_noise = noise is not self.sample.observations.likelihood and noise.name != "squared"
        if self.has_own_noise:
            is_whole, self.whole = self.sample is self.whole, self.whole.under(noise)
            self.sample = self.whole if is_whole else self.sample.under(noise)
        self._described: dict[Formula, Description] = {}

    def on_sample(self, formula: Formula) -> Description:
        if formula not in self._described:
            self._described[formula] = describe(formula, self.sample)
        return self._described[formula]

    def scored(self, formula: Formula) -> Candidate:
        """With its length on the sample."""
        return Candidate(formula, self.on_sample(formula).length)

    def is_fitted(self, formula: Formula) -> bool:
        """Not if its residuals show other noise than the search assumed, or are too small for the kernels."""
        described = self.on_sample(formula)
        is_coarse = described.loss > 1e3 * self.scorer.targets.negligible_error
        return is_coarse and described.noise is self.sample.observations.likelihood

    def describe(self, model: Model) -> Description:
        """On all rows."""
        formula = model.formula
        if self.sample is self.whole:
            return self.on_sample(formula)
        return describe(formula, self.sample, (self.whole.observations, model.train_predictions.T.ravel()))

    def model(self, formula: Formula) -> Model:
        """With its errors, under the problem's own loss."""
        whole, scorer, formula = self.solvers.whole, self.scorer, made_sound(formula)
        if self.sample is not self.whole:
            formula = self.whole.under(self.on_sample(formula).noise).fit(formula, 4, 1e-8).formula
        if is_exact := whole.observations.loss(whole.predictions(formula)) < scorer.targets.negligible_error:
            formula = self._in_few_digits(formula)
            formula = formula if formula.is_given else made_sound(formula.rounded())
        model = Model.of_formula(formula, scorer.targets.fields["targets"])
        model.primitives, model.predictions = scorer.engine.space.primitives, partial(_predictions, formula, whole)
        if isinstance(model.head, WeightedSum) and (spare := scorer.engine.n_trees - len(model.genome.gates)) > 0:
            gates = [*model.genome.gates, *[not self.solvers.space.gates] * spare]
            model.genome = Genome([*model.genome.trees, *[constant(0)] * spare], gates)
        measure_errors(model, whole, is_large=self.sample is not self.whole)
        if is_exact:
            model.error = model.train_error = 0.0
        return model

    def _in_few_digits(self, formula: Formula) -> Formula:
        """An exact fit's 0.12 comes out as 0.11999999999999997."""
        rounded = formula.at(np.array([float(f"{value:.{_EXACT_DIGITS}g}") for value in formula.parameters.values]))
        before, after = (describe(each, self.sample).residuals for each in (formula, rounded))
        return rounded if after <= before + 1e-6 and math.isfinite(after) else formula


def _predictions(formula: Formula, whole: Sample) -> np.ndarray:
    return whole.predictions(formula).reshape(whole.observations.y.T.shape).T
