"""Letting a formula's constants vary by the level of a category, where the rows earn it."""

from __future__ import annotations

import math
from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from pymoo_trees.formula.candidate import Candidate
from pymoo_trees.formula.expression.literal import LiteralWriter
from pymoo_trees.formula.formula import Formula
from pymoo_trees.formula.parameters import Parameter
from pymoo_trees.formula.sample import Sample
from pymoo_trees.proposers import laws
from pymoo_trees.proposers.pruning import pruned, refitted, tangent
from pymoo_trees.proposers.settings import LEVELS
from pymoo_trees.statistics.coding import COSTS
from pymoo_trees.statistics.stepwise import best_shrinkage

_MOST_NODES = 100  # a formula past it gets no more; a column with any number of levels can still come in alone


class Offer(NamedTuple):
    """The nats foreseen if the constant at `place` varied by `column`."""

    gain: float
    place: int
    column: int
    shrinkage: float
    most_for_separate: float  # the shrinkage below which each level may stand alone


def by_level(best: Candidate, sample: Sample) -> Candidate:
    start = len(best.formula.parameters.values)
    for _ in range(LEVELS.most_rounds):
        if best.formula.bound.size > _MOST_NODES:
            break
        trials = [_tried(best.formula, offer, sample) for offer in offers(best.formula, sample)[:2]]
        found = min(trials, key=lambda trial: trial.length, default=best)
        if not found.length < best.length:
            break
        best = found
    return pruned(best, sample) if len(best.formula.parameters.values) > start else best


def within_one_level(sample: Sample, functions: Collection[str], column: int) -> list[Candidate]:
    """Short laws of the rows of a category's commonest level, fitted to all rows. Pooled, the levels may hide them."""
    codes = sample.matrix[:, column].astype(int)
    rows = np.flatnonzero(codes == np.bincount(codes[codes >= 0], minlength=1).argmax())
    formulas = laws.propose(sample.take(rows), functions) if len(rows) >= LEVELS.least_rows else []
    return [
        refitted(formula, sample)
        for formula in formulas[:2]
        if 1 <= len(formula.parameters.values) <= LEVELS.most_constants
    ]


def offers(formula: Formula, sample: Sample) -> list[Offer]:
    """Those that promise to pay, the best first. Each is judged with the other constants held still."""
    categories = {at: len(column.categories) for at, column in enumerate(formula.inputs.schema) if column.categories}
    if not categories or len(formula.expression.roots) > 1:
        return []
    found = []
    with np.errstate(all="ignore"):
        near = tangent(formula, sample)
        partials, rss = (
            near.program.partials(formula.parameters.values).T * near.root_weights,
            near.residuals @ near.residuals,
        )
        plain = [at for at, constant in enumerate(formula.parameters.constants) if constant.column is None]
        for column, count in categories.items():
            codes = sample.matrix[:, column].astype(int) + 1
            gaps, *rows = np.bincount(codes, minlength=count + 1)
            varied = [partials[at] for at, each in enumerate(formula.parameters.constants) if each.column == column]
            for place in (at for at in plain if not any(np.array_equal(partials[at], other) for other in varied)):
                sizes = np.bincount(codes, partials[place] ** 2, count + 1)[1:]
                gradients = np.bincount(codes, partials[place] * near.residuals, count + 1)[1:]
                unit = sizes.sum() / len(codes)
                saved, shrinkage = best_shrinkage(sizes, gradients, rss, len(codes), 1e-15 * rss, unit)
                slight = LEVELS.slight_shrinkage * sizes.min() if not gaps and min(rows) >= LEVELS.least_rows else 0.0
                # Two shrunken values would only restate one indicator.
                if (gain := saved - COSTS.term - COSTS.level * count) > 1 and (count > 2 or shrinkage < 3 * slight):
                    found.append(Offer(gain, place, column, shrinkage, slight))
    return sorted(found, reverse=True)


def _tried(formula: Formula, offer: Offer, sample: Sample) -> Candidate:
    """A common value and shrunken differences or, where every level has plenty to go on, a value for each.

    The offer's shrinkage is a first guess. The spread of the differences that it leads to gives a better one.
    """
    first = refitted(_varied(formula, offer, offer.shrinkage), sample)
    for constant, values in first.formula.parameters.items():
        if (constant.column, constant.shrinkage) == (offer.column, offer.shrinkage) and first.length < math.inf:
            shrinkage = tangent(first.formula, sample).variance / max(np.mean(values**2), 1e-300)
            if shrinkage < offer.most_for_separate or len(values) == 2:
                return refitted(_varied(formula, offer, 0.0), sample)
            if shrinkage < offer.shrinkage / 3:
                return refitted(_varied(formula, offer, shrinkage), sample)
    return first


def _varied(formula: Formula, offer: Offer, shrinkage: float) -> Formula:
    value, levels = formula.parameters.items()[offer.place][1][0], formula.inputs.schema[offer.column].categories
    constant = Parameter("", offer.column, levels, shrinkage=shrinkage)

    first = len(formula.parameters.constants)
    added = [(constant, np.full(len(levels), 0.0 if shrinkage else value)), (Parameter(""), value)]
    if len(levels) == 2:  # a common value and a difference, since both indicators would say one thing twice
        added[0] = Parameter(""), 0.1 * value

    def swap(writer: LiteralWriter, at: int) -> int | None:
        if formula.expression.nodes[at] != ("parameter", (), offer.place):
            return None
        varying, common = (writer.node("parameter", (), first + place) for place in range(2))
        if len(levels) == 2:
            second_level = writer.node("input", (), formula.inputs.column_of.index(offer.column) + 1)
            return writer.operation("add", [common, writer.operation("mul", [varying, second_level])])
        return writer.operation("add", [common, varying]) if shrinkage else varying

    return formula.rewritten(swap, added)
