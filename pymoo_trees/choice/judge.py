"""Measuring formulas on a regression problem's table, whether the search found them or a solver did."""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import replace
from functools import partial

import numpy as np

from pymoo_trees.choice.pipeline import Finishing
from pymoo_trees.choice.settings import CHOICE
from pymoo_trees.exports.counting import multiplied_out
from pymoo_trees.formula.candidate import Candidate
from pymoo_trees.formula.description import Description, describe
from pymoo_trees.formula.formula import Formula
from pymoo_trees.formula.program import columns_of
from pymoo_trees.formula.sample import Sample
from pymoo_trees.formula.units.balance import made_sound
from pymoo_trees.proposers.pruning import refitted
from pymoo_trees.results.inference.assessment import measure_errors
from pymoo_trees.results.model import Model
from pymoo_trees.scoring.scores import PROPOSAL_DEPTH
from pymoo_trees.statistics.pattern import has_pattern
from pymoo_trees.trees.algebra import constant
from pymoo_trees.trees.genome import Genome


class Judge:
    """`sample` and `whole` are the proposers', under the noise that formulas are judged by."""

    def __init__(self, run: Finishing) -> None:
        self.run, self.scorer = run, run.scorer
        depth = run.result.data.get(PROPOSAL_DEPTH)
        self.proposals: list[Formula] = run.proposals.formulas(depth) if depth else []
        self.sample: Sample = run.proposals.sample
        self.whole: Sample = run.proposals.whole
        self.reweighted: list[Formula] = []
        self.seeks_law = depth == "thorough"
        self.has_missed_law = False
        self._least_residuals = -math.inf
        self._on_sample: dict[Formula, Description] = {}
        self._on_all_rows: dict[Formula, Description] = {}

    def settle_noise(self, formulas: list[Formula], may_weight: bool) -> None:
        """The shortest formula's residuals decide it. If another is the shortest under that noise, it decides again.

        Unless the noise `may_weight` the rows, it leaves the constants alone.
        """
        pilot = None
        for _ in range(2):
            formulas = sorted(formulas, key=lambda formula: self.on_sample(formula).length)
            if not formulas or formulas[0] is pilot:
                return
            pilot, before = formulas[0], self.whole
            self.whole = before.choose_noise(replace(pilot, is_given=False))
            if self.whole is before:
                return
            if not may_weight:
                self.whole = self.whole.under(before.observations.likelihood)
            self.sample = self.run.proposals.part_of(self.whole)
            self._on_sample.clear()
            self._on_all_rows.clear()
            if self.whole.observations.likelihood != before.observations.likelihood:
                formulas.sort(key=lambda formula: self.on_sample(formula).length)
                self.reweighted = [refitted(each, self.sample).formula for each in formulas[: CHOICE.n_reweighted]]
                formulas += self.reweighted

    def settle_precision(self, models: list[Model]) -> None:
        """Where the best model's misses are no noise, longer forms would gain without end, and none would be the law.

        Residuals are then sent no more finely than a readable formula leaves them, so finer ones tie on those.
        Of those that are close enough for any use, that is the roughest.
        """
        best = min(models, key=lambda model: self.describe(model).length)
        if not (self.seeks_law and best.error and self.sample.observations.y.ndim == 1):
            return
        misses = self.sample.observations.y - self.sample.predictions(best.formula)
        self.has_missed_law = has_pattern(self.sample.matrix[:, columns_of(best.formula) or [0]], misses)
        if not self.has_missed_law:
            return
        sizes = [multiplied_out(model.expression, model.inputs).size for model in models]
        readable = [model for model, size in zip(models, sizes, strict=True) if size <= CHOICE.readable_size]
        bar = CHOICE.close_enough * self.scorer.targets.error_unit
        close = [self.describe(model).residuals for model in readable if model.error < bar]
        finest = min((self.describe(model).residuals for model in readable), default=-math.inf)
        self._least_residuals = max(close, default=finest)

    def on_sample(self, formula: Formula) -> Description:
        if formula not in self._on_sample:
            self._on_sample[formula] = describe(formula, self.sample)
        return self._on_sample[formula]

    def candidate(self, formula: Formula, proposer: str = "") -> Candidate:
        """With its length on the sample."""
        return Candidate(formula, self.on_sample(formula).length, proposer)

    def describe(self, model: Model) -> Description:
        """On all rows."""
        description = self._in_full(model)
        return description._replace(residuals=max(description.residuals, self._least_residuals))

    def _in_full(self, model: Model) -> Description:
        formula = model.formula
        if self.sample is self.whole:
            return self.on_sample(formula)
        if formula not in self._on_all_rows:
            if self.whole.observations.noise.correlation is None:
                whole = self.whole.observations, model.train_predictions.T.ravel()
                self._on_all_rows[formula] = describe(formula, self.sample, whole)
            else:  # correlated residuals are coded with the Jacobian of all their rows
                self._on_all_rows[formula] = describe(formula, self.whole)
        return self._on_all_rows[formula]

    def described(self, models: list[Model]) -> list[Model]:
        for model in models:
            length = self.describe(model).length
            model.description_length = length if length < math.inf else math.nan
        return models

    def described_as(self, model: Model, other: Model) -> Model:
        """Another spelling of a curve takes the same nats, since the sender would use the shorter."""
        known = self._on_sample if self.sample is self.whole else self._on_all_rows
        known[model.formula] = self._in_full(other)
        return self.described([model])[0]

    def feasible(self, models: Iterable[Model]) -> list[Model]:
        """Those that meet the constraints, each with its objectives. A lone objective is traded against size."""
        goals, kept = self.run.goals, []
        for model in models:
            values = goals.exact(model, asks_sympy=False)
            if goals.are_met(values):
                model.objectives = dict(zip(goals.names, values, strict=False))
                if goals.n_obj == 1:
                    model.objectives.setdefault("size", model.size)
                kept.append(model)
        return kept

    def is_exact(self, formula: Formula) -> bool:
        return self.run.proposals.is_exact(formula, self.run.proposals.whole)

    def is_near_miss(self, model: Model) -> bool:
        return not (model.error or model.formula.is_given) and self.sample.only_approximates(model.formula)

    def model(self, formula: Formula) -> Model:
        """With its errors, under the problem's own loss."""
        whole, scorer, formula = self.run.proposals.whole, self.scorer, made_sound(formula)
        if self.sample is not self.whole:
            formula = self.whole.fit(formula, 4, 1e-8).formula
        is_exact = self.is_exact(formula)
        if is_exact:
            formula = self._in_few_digits(formula)
            formula = formula if formula.is_given else made_sound(formula.rounded())
        model = Model.of_formula(formula, scorer.targets.fields["targets"], scorer.engine.space.primitives)
        model.predictions = partial(_predictions, formula, whole)
        measure_errors(model, whole, is_large=self.sample is not self.whole)
        if is_exact:
            model.error = model.train_error = 0.0
        return model

    def with_all_trees(self, model: Model) -> Model:
        """A model's genome has as many trees as the space, so that a later search can take it."""
        n_spare = self.scorer.engine.n_trees - len(model.genome.gates)
        if n_spare > 0:
            gates = [*model.genome.gates, *[not self.run.proposals.space.gates] * n_spare]
            model.genome = Genome([*model.genome.trees, *[constant(0)] * n_spare], gates)
        return model

    def _in_few_digits(self, formula: Formula) -> Formula:
        """An exact fit's 0.12 comes out as 0.11999999999999997."""
        rounded = formula.at(
            np.array([float(f"{value:.{CHOICE.exact_digits}g}") for value in formula.parameters.values])
        )
        before, after = (describe(each, self.sample).residuals for each in (formula, rounded))
        return rounded if after <= before + 1e-6 and math.isfinite(after) else formula


def _predictions(formula: Formula, whole: Sample) -> np.ndarray:
    return whole.predictions(formula).reshape(whole.observations.y.T.shape).T
