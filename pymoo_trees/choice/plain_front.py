"""Whatever reaches the front is made fit to show, whether it is chosen or not."""

from __future__ import annotations

import math

import numpy as np

from pymoo_trees.choice.judge import Judge
from pymoo_trees.choice.settings import CHOICE
from pymoo_trees.choice.simplification import shortened
from pymoo_trees.formula.formula import Formula
from pymoo_trees.proposers.pruning import has_negligible_terms, pruned
from pymoo_trees.proposers.substitutes import Claim, claims_of, made_plain
from pymoo_trees.results.front import members_of
from pymoo_trees.results.model import Model
from pymoo_trees.scoring.goals import COLUMNS


def plain_front(judge: Judge, models: list[Model]) -> list[Model]:
    """A member that changes may let others reach the front, which are then made plain in their turn.

    One that is a member only by a user's objective stays as it is, since pruning knows nothing of that objective.
    """
    models = _distinct(judge, judge.described(models))
    own_objectives = [name for name in models[0].objectives if name not in COLUMNS]
    ignored = own_objectives if len(own_objectives) < len(models[0].objectives) else []
    editor, settled = _Editor(judge), set(judge.run.start_models)
    while not judge.run.is_late:
        members = members_of(models, ignored)
        unsettled = [at for at in members if models[at] not in settled]
        if not unsettled:
            break
        least_size, dropped = math.inf, set()
        for at in sorted(members, key=lambda at: judge.describe(models[at]).length):
            size = models[at].expression.size
            if at in unsettled and size > least_size and editor.has_doubts(models[at]):
                dropped.add(at)  # a smaller member is shorter, so this one is not worth mending
                continue
            if at in unsettled:
                models[at] = editor.plainer(models[at])
                settled.add(models[at])
            least_size = min(least_size, size)
        models = _distinct(judge, [model for at, model in enumerate(models) if at not in dropped])
    best = min(range(len(models)), key=lambda at: judge.describe(models[at]).length)
    models[best] = editor.as_proposed(editor.simplified(models[best]))
    return [models[at] for at in members_of(models)]


class _Editor:
    """It keeps what the rows have borne out, and counts its prunings."""

    def __init__(self, judge: Judge) -> None:
        self.judge = judge
        self.shown: set[Claim] = set()
        self.n_pruned = 0

    def has_doubts(self, model: Model) -> bool:
        formula, sample = model.formula, self.judge.sample
        if formula.is_given or formula.parameters.are_ridge or not model.error:
            return False
        return has_negligible_terms(formula, sample) or not claims_of(formula, sample) <= self.shown

    def plainer(self, model: Model) -> Model:
        """Without negligible or cancelling terms, and without waves and high powers that the rows do not bear out."""
        if model.formula.is_given or not model.error:
            return model
        judge = self.judge
        candidate = made_plain(judge.candidate(model.formula), judge.sample, judge.run.proposals.allows, self.shown)
        if self.n_pruned < CHOICE.n_pruned and has_negligible_terms(candidate.formula, judge.sample):
            self.n_pruned += 1
            candidate = pruned(candidate, judge.sample)
        return self._in_place_of(model, candidate.formula)

    def simplified(self, model: Model) -> Model:
        """As SymPy shortens it, unless that lengthens its description."""
        formula = shortened(model.formula, self.judge.sample, is_exact=not model.error)
        simpler = self._in_place_of(model, self._without_idle_signs(formula))
        is_longer = self.judge.describe(simpler).length > self.judge.describe(model).length + CHOICE.same_values
        return model if is_longer else simpler

    def as_proposed(self, model: Model) -> Model:
        """Folding rearranges a curve in one column. A proposer spells it so that each constant means something."""
        formula, sample = model.formula, self.judge.sample
        if formula.is_given or not model.error or len(formula.expression.inputs) != 1:
            return model
        predictions = sample.predictions(formula)
        tolerance = CHOICE.same_curve * np.std(sample.observations.stacked.y - predictions)
        for proposal in self.judge.proposals:
            is_alike = len(proposal.parameters.values) == len(formula.parameters.values)
            if is_alike and abs(sample.predictions(proposal) - predictions).max() < tolerance:
                spelled = self._in_place_of(model, proposal)
                return self.judge.described_as(spelled, model)
        return model

    def _without_idle_signs(self, formula: Formula) -> Formula:
        """Folding does not know that a user's function is even, so it leaves minus signs that change nothing."""
        if formula.is_given or not formula.expression.primitives:
            return formula
        predictions = self.judge.sample.predictions(formula)
        for place in np.flatnonzero(formula.parameters.values < 0):
            values = formula.parameters.values.copy()
            values[place] *= -1
            if np.allclose(self.judge.sample.predictions(formula.at(values)), predictions, 1e-12, 0):
                formula = formula.at(values)
        return formula

    def _in_place_of(self, model: Model, formula: Formula) -> Model:
        if formula is model.formula or not self.judge.run.proposals.allows(formula):
            return model
        feasible = self.judge.described(self.judge.feasible([self.judge.model(formula)]))
        return feasible[0] if feasible else model


def _distinct(judge: Judge, models: list[Model]) -> list[Model]:
    """Each form once, with the constants that fit best. A user's objective may prefer others, so those stay."""
    kept: dict[str, list[Model]] = {}
    for model in sorted(models, key=lambda model: (not model.formula.is_given, judge.describe(model).residuals)):
        fits = kept.setdefault(model.formula.outline, [])
        is_new = judge.run.goals.need_models and not any(_has_same_constants(model, other) for other in fits)
        if is_new or not fits:
            fits.append(model)
    return [model for fits in kept.values() for model in fits]


def _has_same_constants(model: Model, other: Model) -> bool:
    values, others = np.sort(model.formula.parameters.values), np.sort(other.formula.parameters.values)
    return len(values) == len(others) and np.allclose(values, others, CHOICE.same_constants, 0)
