"""Finishing steps for regression: more candidates, each made as short as the rows allow, and all of them measured."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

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
from pymoo_trees.formula.candidate import Candidate
from pymoo_trees.formula.description import Description
from pymoo_trees.formula.formula import Formula
from pymoo_trees.formula.program import columns_of
from pymoo_trees.proposers import laws, levels
from pymoo_trees.proposers.pruning import has_debris, pruned, refitted
from pymoo_trees.results.front import members_of
from pymoo_trees.results.inference.assessment import assess
from pymoo_trees.results.inference.solving import solve
from pymoo_trees.results.model import Model
from pymoo_trees.scoring.scores import PROPOSAL_DEPTH
from pymoo_trees.statistics.threads import one_thread
from pymoo_trees.trees.nodes import PRIMITIVE

_MOST_REFINED = 3  # of the formulas with the shortest descriptions
_REFINED_WITHIN = 15.0  # nats of the shortest
_LUCK = 8.0  # nats
_SAME_LOSS = 1e-3
_RIVAL_WITHIN = 5.0  # nats of the shortest
_MOST_VARIED = 2  # formulas whose constants are tried by level
_MOST_ON_ALL_ROWS = 2  # of the shortest proposals, that are fitted to the whole of a large table
_CHANCE_SHARE = 0.13  # degrees of freedom that the search is taken to have spent, for each nat of the chosen form


@dataclass(frozen=True, eq=False)
class Entry:
    """`values` are the objectives and the constrained quantities."""

    model: Model
    description: Description
    values: np.ndarray

    @property
    def length(self) -> float:
        return self.description.length


def measure_formulas(run: Finishing, candidates: Finalists) -> Finalists:
    """The models for the front, each with its description length, its uncertainty and its expected error."""
    found, judge = (
        [candidate.model for candidate in candidates],
        Judge(run.scorer, run.proposals, run.result.data.get(PROPOSAL_DEPTH)),
    )
    with one_thread():
        searched = [_entry(run, judge, model) for model in found]
        starts = [_entry(run, judge, model) for model in _fitted_starts(run, judge)]
        references = [_entry(run, judge, judge.model(formula)) for formula in judge.solvers.references]
        if judge.solvers.can_refine and not run.is_late:
            searched += [_entry(run, judge, judge.model(formula)) for formula in _further_forms(run, judge, searched)]
            searched = _swept(run, judge, searched)
            searched = _with_law(run, judge, searched)
        # A reference has the best constants for its form, where the search's are shrunk.
        taken = {entry.model.formula.outline for entry in references if _is_feasible(run, entry)}
        others = (one for one in searched if one.model.formula.outline not in taken or one.model in run.start_models)
        entries = [*starts, *references, *others]
        entries = _distinct([entry for entry in entries if _is_feasible(run, entry)])
        if entries:
            best = min(entries, key=lambda entry: entry.length)
            entries = _on_front(entries, run, judge.solvers.can_refine)
            for entry in entries:
                entry.model.description_length = entry.length if entry.length < math.inf else math.nan
                noise = entry.description.noise if judge.solvers.can_refine and entry.model.error else None
                sample = judge.sample.under(noise) if noise else judge.sample
                assess(entry.model, sample, search_dof=_search_dof(entry, best, judge), n_rows=len(judge.whole))
    return [Finalist(entry.model.genome, entry.model) for entry in entries]


REGRESSION_STEPS: list[Step] = [add_start_formulas, add_finalists, round_exact_constants, measure_formulas]


def _entry(run: Finishing, judge: Judge, model: Model) -> Entry:
    return Entry(model, judge.describe(model), np.array(run.goals.exact(model), float))


def _is_feasible(run: Finishing, entry: Entry) -> bool:
    return run.goals.are_met(entry.values)


def _fitted_starts(run: Finishing, judge: Judge) -> list[Model]:
    """Each start formula with its constants fitted, and nothing else changed. One that is exact stays as typed."""
    formulas = [
        Formula.of_guesses(one.genome.trees[0], one.inputs, one.primitives) for one in run.start_models if one.error
    ]
    return [
        judge.model(solve(formula, judge.sample, np.ones(len(formula.parameters.values), bool)).formula)
        for formula in formulas
    ]


def _further_forms(run: Finishing, judge: Judge, searched: list[Entry]) -> list[Formula]:
    """The solvers' proposals, and shorter versions of the best formulas of all."""
    sample, solvers = judge.sample, judge.solvers
    proposed = [_proposed(formula, judge) for formula in judge.proposals]
    # Written out as a form, a user's function would no longer be known by its name.
    plain = (entry.model.formula for entry in searched if not _uses_primitives(entry.model))
    found = [judge.scored(formula) for formula in plain]
    if judge.has_own_noise:
        found = [refitted(each.formula, sample) for each in sorted(found, key=_length)[: 2 * _MOST_REFINED]]
    ranked = sorted(proposed + found, key=_length)
    refined = [each for each in ranked[:_MOST_REFINED] if each.length < ranked[0].length + _REFINED_WITHIN]
    if judge.effort == "thorough":
        rewritten = (
            formula for each in refined for formula in laws.refine(each.formula, sample, solvers.functions)[:1]
        )
        refined += map(judge.scored, list(rewritten))
    refined = [each if judge.is_fitted(each.formula) else refitted(each.formula, sample) for each in refined]
    refined = [pruned(each, sample) for each in refined if not run.is_late]
    refined += [levels.by_level(each, sample) for each in _worth_varying(refined + ranked, judge) if not run.is_late]
    own = {id(entry.model.formula) for entry in searched}
    new = proposed + [each for each in refined if id(each.formula) not in own and solvers.allows(each.formula)]
    new = sorted({id(each.formula): each for each in new}.values(), key=_length)
    if sample is not judge.whole:  # all the rows may pay for constants that a part of them cannot
        lengths = [judge.on_sample(each.formula) for each in new]
        richer = np.argsort([each.length - each.constants / 2 for each in lengths], kind="stable")[:2].tolist()
        new = [new[at] for at in sorted({*range(len(new))[:_MOST_ON_ALL_ROWS], *richer})]
    return [each.formula for each in new]


def _with_law(run: Finishing, judge: Judge, entries: list[Entry]) -> list[Entry]:
    """The solvers' best law keeps its place against the same curve rearranged, since it is written as a textbook would.

    In a search for laws it also keeps it against slight gains, which some of thousands of formulas make by chance.
    """
    is_thorough = judge.effort == "thorough"
    formulas = [formula for formula in judge.proposals[:1] if is_thorough or not _has_round_coefficient(formula)]
    if not formulas or not (is_thorough or len(columns_of(formulas[0])) == 1 < len(formulas[0].parameters.values)):
        return entries
    law = _entry(run, judge, judge.model(formulas[0]))
    if not (law.model.error and _is_feasible(run, law)):
        return entries

    def is_same(entry: Entry) -> bool:
        is_as_close = math.isclose(entry.description.loss, law.description.loss, rel_tol=_SAME_LOSS)
        return is_as_close and n_saved(entry) <= 0 and entry.length > least - 1

    def is_simpler(entry: Entry) -> bool:
        """Not if the rows refute it, by far more than the constants that it saves could explain."""
        is_refuted = entry.description.residuals - law.description.residuals > 2 + 1.5 * max(n_saved(entry), 0)
        is_shorter = (n_saved(entry), law.description.structure) > (0, entry.description.structure)
        return entry.model.formula_size <= law.model.formula_size and is_shorter and not (is_thorough and is_refuted)

    def n_saved(entry: Entry) -> int:
        return len(formulas[0].parameters.values) - len(entry.model.formula.parameters.values)

    ornament = max(judge.scored(formulas[0]).length - judge.scored(formulas[0].simplified()).length, 0.0)
    least = law.length - min(ornament, _LUCK) - _LUCK * is_thorough
    lucky = [entry for entry in entries if least < entry.length <= law.length and not is_simpler(entry)]
    return [law, *(one for one in entries if one.model in run.start_models or not (is_same(one) or one in lucky))]


def _swept(run: Finishing, judge: Judge, entries: list[Entry]) -> list[Entry]:
    """Formulas that might reach the front lose their debris, chosen or not. Start formulas stay as typed.

    One that reaches the front only by a user's function is left alone, since pruning knows nothing of that.
    """
    objectives, feasible = (
        run.goals.measures[: run.goals.n_obj],
        [e for e in entries if _is_feasible(run, e)] or entries,
    )
    named = [at for at, objective in enumerate(objectives) if isinstance(objective, str)]
    compared = named if len(named) > 1 else list(range(len(objectives)))
    values, least = np.array([e.values[compared] for e in feasible]), min((e.length for e in feasible), default=0.0)
    swept = []
    for entry in entries:
        model, formula, own = entry.model, entry.model.formula, entry.values[compared]
        is_better = values < own
        if run.goals.need_models or len(run.goals.limits):  # each formula is there both polished and as it was
            is_better[:, 1:] |= values[:, 1:] == own[1:]
        is_beaten = entry.length > least and is_better.all(axis=1).any()
        is_kept = is_beaten or run.is_late or model in run.start_models or _uses_primitives(model)
        if not is_kept and model.error and has_debris(formula, judge.sample):
            shorter = pruned(judge.scored(formula), judge.sample).formula
            if shorter is not formula and judge.solvers.allows(shorter):
                new = _entry(run, judge, judge.model(shorter))
                entry = new if _is_feasible(run, new) and new.length < entry.length else entry
        swept.append(entry)
    return swept


def _proposed(formula: Formula, judge: Judge) -> Candidate:
    """Outside a search for laws, a coefficient is round only in an exact fit, so the target's unit changes nothing."""
    scored = judge.scored(formula)
    if judge.effort == "thorough" or not _has_round_coefficient(formula):
        return scored
    loss, least = (
        judge.sample.observations.loss(judge.sample.predictions(formula)),
        judge.scorer.targets.negligible_error,
    )
    return scored if loss < 1e3 * least else refitted(formula.scaled(1.0), judge.sample)


def _has_round_coefficient(formula: Formula) -> bool:
    nodes, (root,) = formula.expression.nodes, formula.expression.roots
    products = (nodes[term][1] if nodes[term][0] == "mul" else [term] for term in formula.expression.terms(root))
    return not all(any(nodes[at][0] == "parameter" for at in each) for each in products)


def _worth_varying(candidates: list[Candidate], judge: Judge) -> list[Candidate]:
    """Those foreseen to be the shortest once their constants vary by level, and the laws of a single level."""
    sample, foreseen = judge.sample, []
    for each in candidates if any(column.categories for column in sample.inputs.schema) else ():
        is_small = len(each.formula.parameters.values) <= levels.MOST_CONSTANTS
        if (is_small or each is candidates[0]) and (offers := levels.offers(each.formula, sample)):
            foreseen.append((each.length - offers[0].gain, offers[0].column, each))
    foreseen.sort(key=lambda entry: entry[0])
    columns = [column for _, column, _ in foreseen[:1] if judge.effort]
    hidden = [formula for at in columns for formula in levels.within_one_level(sample, judge.solvers.functions, at)]
    return [each for _, _, each in foreseen[:_MOST_VARIED]] + list(map(judge.scored, hidden))


def _length(scored: Candidate) -> float:
    return scored.length


def _uses_primitives(model: Model) -> bool:
    return any(record[0] == PRIMITIVE for tree in model._trees.values() for record in tree)


def _distinct(entries: list[Entry]) -> list[Entry]:
    """Each formula once, though it came by several ways and their constants differ in the last digits."""
    kept: dict[str, list[Entry]] = {}
    for entry in entries:
        formula = entry.model.formula
        same = kept.setdefault(formula.outline, [])
        values = (other.model.formula.parameters.values for other in same)
        if not any(np.allclose(formula.parameters.values, other, 1e-3, 0) for other in values):
            same.append(entry)
    return [entry for same in kept.values() for entry in same]


def _on_front(entries: list[Entry], run: Finishing, by_length: bool) -> list[Entry]:
    for entry in entries:
        entry.model.objectives = dict(zip(run.goals.names, entry.values.tolist(), strict=False))
        if run.goals.n_obj == 1:
            entry.model.objectives.setdefault("size", entry.model.size)
        entry.model.description_length = entry.length if by_length else math.nan
    kept = members_of([entry.model for entry in entries])
    return [entries[at] for at in kept]


def _search_dof(entry: Entry, best: Entry, judge: Judge) -> float:
    """What a formula gains over the shortest is put down to chance, as far as its longer form gave chance the room."""
    own, least = entry.description, best.description
    n_own, n_least = (len(each.model.formula.parameters.values) for each in (entry, best))
    with np.errstate(all="ignore"):
        gained = (len(judge.whole) - n_least) * (1 - own.loss / np.float64(least.loss))
    chance = min(np.nan_to_num(gained) - (n_own - n_least), 2 * (own.structure - least.structure))
    return _CHANCE_SHARE * min(own.structure, least.structure) + max(float(chance), 0.0)
