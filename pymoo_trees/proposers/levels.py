"""Letting a formula's constants vary by the level of a category, where the rows earn it.

Each starts as a random effect: a common value and shrunken differences, whose spread is estimated by empirical Bayes.
"""

from __future__ import annotations

import math
from collections.abc import Collection
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from pymoo_trees.formula.candidate import Candidate
from pymoo_trees.formula.expression.literal import LiteralWriter
from pymoo_trees.formula.formula import Formula
from pymoo_trees.formula.parameters import Parameter, Parameters
from pymoo_trees.formula.sample import Sample
from pymoo_trees.proposers import laws
from pymoo_trees.proposers.pruning import pruned, refitted, tangent
from pymoo_trees.proposers.settings import LEVELS
from pymoo_trees.statistics.coding import COSTS
from pymoo_trees.statistics.stepwise import best_shrinkage


class Offer(NamedTuple):
    """The nats foreseen if the constant at `place` varied by `column`."""

    gain: float
    place: int
    column: int
    shrinkage: float


def by_level(start: Candidate, sample: Sample) -> Candidate:
    best = start
    for _ in range(LEVELS.most_rounds):
        if best.formula.expression.size > LEVELS.most_nodes:
            break
        varied = (_varied(best.formula, offer) for offer in offers(best.formula, sample)[: LEVELS.n_tried])
        trials = [_reshrunk(refitted(formula, sample), sample) for formula in varied]
        found = min(trials, key=lambda trial: trial.length, default=best)
        if not found.length < best.length:
            break
        best = found
    return best if best is start else pruned(best, sample)


def within_one_level(sample: Sample, functions: Collection[str], column: int) -> list[Candidate]:
    """Short laws of the rows of a category's commonest level, fitted to all rows. Pooled, the levels may hide them."""
    codes = sample.matrix[:, column].astype(int)
    rows = np.flatnonzero(codes == np.bincount(codes[codes >= 0], minlength=1).argmax())
    formulas = laws.propose(sample.take(rows), functions) if len(rows) >= LEVELS.least_rows else []
    small = [formula for formula in formulas[:2] if 1 <= len(formula.parameters.values) <= LEVELS.most_constants]
    return [refitted(formula, sample) for formula in small]


def offers(formula: Formula, sample: Sample) -> list[Offer]:
    """Those that promise to pay, the best first. Each is judged with the other constants held still."""
    counts = {at: len(column.categories) for at, column in enumerate(formula.inputs.schema) if column.categories}
    if not counts or len(formula.expression.roots) > 1:
        return []
    found, parameters = [], formula.parameters.constants
    with np.errstate(all="ignore"):
        near = tangent(formula, sample)
        partials = near.program.partials(formula.parameters.values).T * near.root_weights
        squares = near.residuals @ near.residuals
        for column, count in counts.items():
            codes = sample.matrix[:, column].astype(int) + 1
            varying = [partials[at] for at, parameter in enumerate(parameters) if parameter.column == column]
            for place, parameter in enumerate(parameters):
                if not parameter.is_plain or any(np.array_equal(partials[place], other) for other in varying):
                    continue
                information = np.bincount(codes, partials[place] ** 2, count + 1)[1:]
                gradients = np.bincount(codes, partials[place] * near.residuals, count + 1)[1:]
                unit = information.sum() / len(codes)
                saved, shrinkage = best_shrinkage(information, gradients, squares, len(codes), 1e-15 * squares, unit)
                gain = saved - COSTS.term - COSTS.level * count
                if gain > LEVELS.least_gain:
                    found.append(Offer(gain, place, column, shrinkage))
    return sorted(found, reverse=True)


def _varied(formula: Formula, offer: Offer) -> Formula:
    """Of two levels only the second gets a difference, since both indicators would say one thing twice."""
    levels, added = formula.inputs.schema[offer.column].categories, len(formula.parameters.constants)

    def swap(writer: LiteralWriter, at: int) -> int | None:
        if formula.expression.nodes[at] != ("parameter", (), offer.place):
            return None
        difference = writer.node("parameter", (), added)
        if len(levels) == 2:
            second_level = writer.node("input", (), formula.inputs.column_of.index(offer.column) + 1)
            difference = writer.operation("mul", [difference, second_level])
        return writer.operation("add", [writer.node("parameter", (), offer.place), difference])

    if len(levels) == 2:
        return formula.rewritten(swap, [(Parameter(""), 0.1 * formula.parameters.items()[offer.place][1])])
    return formula.rewritten(swap, [(Parameter("", offer.column, levels, shrinkage=offer.shrinkage), 0.0)])


def _reshrunk(candidate: Candidate, sample: Sample, n_turns: int = LEVELS.n_reestimates) -> Candidate:
    """Each shrinkage as the spread of its differences calls for, where that is much less.

    Where it would be slight in every level, each level gets a value of its own, and the common one goes.
    """
    formula, pairs = candidate.formula, candidate.formula.parameters.items()
    if not (n_turns and candidate.length < math.inf):
        return candidate
    with np.errstate(all="ignore"):
        near = tangent(formula, sample)
        information = (near.program.partials(formula.parameters.values).T * near.root_weights) ** 2
    has_changed = False
    for at, (parameter, values) in enumerate(pairs):
        if parameter.column is None or not parameter.shrinkage:
            continue
        shrinkage = near.variance / max(np.mean(values**2), 1e-300)
        codes = sample.matrix[:, parameter.column].astype(int) + 1
        gaps, *rows = np.bincount(codes, minlength=len(values) + 1)
        is_slight = shrinkage < LEVELS.slight_shrinkage * np.bincount(codes, information[at], len(values) + 1)[1:].min()
        if is_slight and not gaps and min(rows) >= LEVELS.least_rows:
            pairs[at] = replace(parameter, shrinkage=0.0), values
            has_changed = True
        elif shrinkage < parameter.shrinkage * LEVELS.much_less:
            pairs[at] = replace(parameter, shrinkage=shrinkage), values
            has_changed = True
    if not has_changed:
        return candidate
    formula = replace(formula, parameters=Parameters.of(pairs)).simplified()
    return _reshrunk(refitted(formula, sample), sample, n_turns - 1)
