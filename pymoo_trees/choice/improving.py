"""Shorter descriptions near the best candidates. Each function depends on its arguments alone."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence

from pymoo_trees.choice.settings import CHOICE
from pymoo_trees.formula.candidate import Candidate
from pymoo_trees.formula.formula import Formula
from pymoo_trees.formula.sample import Sample
from pymoo_trees.proposers import levels
from pymoo_trees.proposers.pruning import is_affordable, pruned, refitted
from pymoo_trees.proposers.settings import LEVELS


def improvements(candidates: Sequence[Candidate], sample: Sample, functions: Collection[str]) -> Iterator[Candidate]:
    """The shortest few refitted and pruned, and then those that gain most when their constants vary by level.

    With `functions`, the laws of a single level are sought too, since pooled levels may hide them.
    """
    by_form: dict[str, Candidate] = {}
    for candidate in sorted(candidates, key=lambda candidate: candidate.length):
        by_form.setdefault(candidate.formula.outline, candidate)
    ranked = list(by_form.values())
    shorter = []
    for candidate in ranked[: CHOICE.n_improved]:
        if candidate.length < ranked[0].length + CHOICE.improved_within and is_affordable(candidate.formula, sample):
            shorter.append(pruned(refitted(candidate.formula.simplified(), sample), sample))
            yield shorter[-1]
    if any(column.categories for column in sample.inputs.schema):
        for candidate in _worth_varying(shorter + ranked, sample, functions):
            yield levels.by_level(candidate, sample)


def has_scale(formula: Formula) -> bool:
    """Whether every term has a fitted factor, so that the formula holds in any unit of the target."""
    nodes = formula.expression.nodes
    for root in formula.expression.roots:
        for term in formula.expression.terms(root):
            factors = nodes[term][1] if nodes[term][0] == "mul" else [term]
            if not any(nodes[factor][0] == "parameter" for factor in factors):
                return False
    return True


def _worth_varying(candidates: list[Candidate], sample: Sample, functions: Collection[str]) -> list[Candidate]:
    foreseen = []
    for at, candidate in enumerate(candidates):
        is_small = len(candidate.formula.parameters.values) <= LEVELS.most_constants
        offers = levels.offers(candidate.formula, sample) if is_small or at == 0 else []
        if offers:
            foreseen.append((candidate.length - offers[0].gain, offers[0].column, at))
    foreseen.sort()
    best = [candidates[at] for _, _, at in foreseen[: CHOICE.n_varied]]
    if foreseen and functions:
        best += levels.within_one_level(sample, functions, column=foreseen[0][1])
    return best
