"""The last step of a regression: gather all candidates, improve the best, keep the front, and give it errors."""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from pymoo_trees.choice.improving import has_scale, improvements
from pymoo_trees.choice.judge import Judge
from pymoo_trees.choice.pipeline import (
    Finalist,
    Finalists,
    Finishing,
    Step,
    add_finalists,
    add_start_formulas,
    round_exact_constants,
)
from pymoo_trees.choice.plain_front import plain_front
from pymoo_trees.choice.settings import CHOICE
from pymoo_trees.formula.candidate import Candidate
from pymoo_trees.formula.formula import Formula
from pymoo_trees.formula.units.balance import is_sound
from pymoo_trees.proposers.pruning import refitted
from pymoo_trees.results.front import members_of
from pymoo_trees.results.inference.assessment import assess
from pymoo_trees.results.inference.solving import solve
from pymoo_trees.results.model import Model
from pymoo_trees.statistics.threads import one_thread


def choose_formulas(run: Finishing, finalists: Finalists) -> Finalists:
    """The models of the front, each with its description length, its uncertainty and its expected error."""
    searched = [finalist.model for finalist in finalists]
    with one_thread():
        judge = Judge(run)
        # Rounding, or an algorithm without `UnitRepair`, may have left a formula short of a constant to carry a unit.
        if judge.sample.inputs.units is not None:
            searched = [model if is_sound(model.formula) else judge.model(model.formula) for model in searched]
        if judge.proposals:  # the kernels take any tiny error for 0
            searched = [judge.model(each.formula) if judge.is_near_miss(each) else each for each in searched]
        if run.goals.need_models:  # each finalist is there both polished and as it was, and mostly one is beaten
            feasible = judge.feasible(searched)
            searched = [feasible[at] for at in members_of(feasible)] if feasible else searched
        if run.proposals.can_refine:
            judge.settle_noise([*judge.proposals, *(model.formula for model in searched)], may_weight=True)
        further = _further_formulas(run, judge, searched) if run.proposals.can_refine and not run.is_late else []
        formulas = [*_fitted_starts(run, judge), *run.proposals.references, *further]
        models = judge.feasible([*map(judge.model, formulas), *searched])
        if models and run.proposals.can_refine:
            judge.settle_precision(models)
            models = plain_front(judge, models)
        elif models:  # the papers' fronts know nothing of description lengths
            models = [models[at] for at in members_of(models)]
            judge.settle_noise([model.formula for model in models], may_weight=False)
            judge.described(models)
        _assess(judge, models)
    models = [model if model.is_folded or run.scorer.template else judge.with_all_trees(model) for model in models]
    return [Finalist(model.genome, model) for model in models]


REGRESSION_STEPS: list[Step] = [add_start_formulas, add_finalists, round_exact_constants, choose_formulas]


def _fitted_starts(run: Finishing, judge: Judge) -> list[Formula]:
    """Each start formula with its constants fitted, and nothing else changed."""
    formulas = []
    for model in run.start_models:
        formula = Formula.of_guesses(model.genome.trees[0], model.inputs, model.primitives)
        is_guessed = np.ones(len(formula.parameters.values), bool)
        formulas.append(solve(formula, judge.sample, is_guessed).formula if model.error else formula)
    return formulas


def _further_formulas(run: Finishing, judge: Judge, searched: list[Model]) -> list[Formula]:
    """The proposals, and shorter versions of the best formulas of all."""
    found = [_proposed(formula, judge) for formula in (*judge.proposals, *judge.reweighted)]
    evolved = [judge.candidate(model.formula, "evolution") for model in searched]
    shortest = min((candidate.length for candidate in found + evolved), default=math.inf)
    found += _improved(run, judge, found + evolved)
    if any(candidate.length < shortest - CHOICE.resettled_after for candidate in found):
        before = judge.sample.observations.likelihood  # what looked like noise may have been the part that was missing
        judge.settle_noise([candidate.formula for candidate in found], may_weight=True)
        if judge.sample.observations.likelihood != before:
            reweighted = [judge.candidate(formula) for formula in judge.reweighted]
            found = [judge.candidate(candidate.formula) for candidate in found]
            found += reweighted + _improved(run, judge, reweighted)
    if judge.sample is not judge.whole:
        found = _worth_all_rows(found, judge)
    return [candidate.formula for candidate in found]


def _improved(run: Finishing, judge: Judge, candidates: list[Candidate]) -> list[Candidate]:
    better = []
    functions = run.proposals.functions if judge.proposals else ()
    for candidate in improvements(candidates, judge.sample, functions):
        if run.proposals.allows(candidate.formula):
            better.append(candidate)
        if run.is_late:
            break
    return better


def _proposed(formula: Formula, judge: Judge) -> Candidate:
    """A coefficient has a unit, so it is 1 only in an exact fit, or where the units are known to allow it."""
    if has_scale(formula) or formula.inputs.units is not None or judge.is_exact(formula):
        return judge.candidate(formula, "proposer")
    return refitted(formula.scaled(1.0), judge.sample)


def _worth_all_rows(candidates: list[Candidate], judge: Judge) -> list[Candidate]:
    """The shortest on the sample, and those with constants that only all the rows can pay for."""
    lengths = np.array([candidate.length for candidate in candidates])
    constants = np.array([judge.on_sample(candidate.formula).constants for candidate in candidates])
    orders = (np.argsort(each, kind="stable")[: CHOICE.n_on_all_rows] for each in (lengths, lengths - constants / 2))
    return [candidates[at] for at in np.union1d(*orders)]


def _assess(judge: Judge, models: list[Model]) -> None:
    if not models:
        return
    best = min(models, key=lambda model: judge.describe(model).length)
    # A part of a table cannot show how all its rows are correlated.
    noisy = judge.sample if judge.whole.observations.noise.correlation is None else judge.whole

    def give_errors(model: Model, least_correlation: float = 0.0) -> None:
        sample = noisy if model.error else judge.run.proposals.sample
        is_profiled = model is best and len(model.formula.parameters.values) <= CHOICE.most_profiled
        search_dof = _search_dof(judge, model, best)
        assess(
            model,
            sample,
            search_dof=search_dof,
            n_rows=len(judge.whole),
            with_profiles=is_profiled and sample is judge.whole,
            least_correlation=least_correlation,
        )
        if judge.has_missed_law and model.uncertainty is not None:
            model.uncertainty = replace(model.uncertainty, is_approximation=True)

    give_errors(best)
    dependence = best.uncertainty and best.uncertainty.dependence
    for model in models:
        if model is not best:
            give_errors(model, least_correlation=dependence.strength if dependence else 0.0)


def _search_dof(judge: Judge, model: Model, best: Model) -> float:
    """What a formula gains over the shortest is put down to chance, as far as its longer form gave chance the room.

    These are generalised degrees of freedom (Ye 1998).
    """
    own, least = judge.describe(model), judge.describe(best)
    n_own, n_least = len(model.formula.parameters.values), len(best.formula.parameters.values)
    n_rows = len(judge.whole) * judge.whole.observations.effective_share
    gained = (n_rows - n_least) * (1 - own.loss / least.loss) if 0 < least.loss < math.inf else 0.0
    chance = min(gained - (n_own - n_least), 2 * (own.structure - least.structure))
    return CHOICE.dof_a_nat * min(own.structure, least.structure) + max(chance, 0.0)
