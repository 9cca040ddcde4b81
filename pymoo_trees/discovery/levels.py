"""Letting a formula's constants vary by the level of a category, where the rows earn it."""

from __future__ import annotations

import math
from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from pymoo_trees.discovery import laws
from pymoo_trees.discovery.pruning import Scored, pruned, refitted, tangent
from pymoo_trees.models.expression.literal import LiteralWriter
from pymoo_trees.models.forms.form import Form
from pymoo_trees.models.forms.parameters import Constant
from pymoo_trees.models.forms.sample import Sample
from pymoo_trees.statistics.coding import COSTS
from pymoo_trees.statistics.stepwise import best_shrinkage

MOST_CONSTANTS = 5  # of a formula that is small enough to be worth trying by level
_MOST_ROUNDS = 4
_MOST_NODES = 100  # a formula past it gets no more; a column with any number of levels can still come in alone
_SLIGHT = 0.02  # shrinkage of less than this share, in every level, is as good as none
_LEAST_ROWS = 8  # in each level, for a constant with no common part, which a new level could not fall back on


class Offer(NamedTuple):
    """The nats foreseen if the constant at `place` varied by `column`."""

    gain: float
    place: int
    column: int
    shrinkage: float
    most_for_separate: float  # the shrinkage below which each level may stand alone


def by_level(best: Scored, sample: Sample) -> Scored:
    start = len(best.form.parameters.values)
    for _ in range(_MOST_ROUNDS):
        if best.form.bound.size > _MOST_NODES:
            break
        trials = [_tried(best.form, offer, sample) for offer in offers(best.form, sample)[:2]]
        found = min(trials, key=lambda trial: trial.length, default=best)
        if not found.length < best.length:
            break
        best = found
    return pruned(best, sample) if len(best.form.parameters.values) > start else best


def within_one_level(sample: Sample, functions: Collection[str], column: int) -> list[Form]:
    """Short laws of the rows of a category's commonest level, fitted to all rows. Pooled, the levels may hide them."""
    codes = sample.matrix[:, column].astype(int)
    rows = np.flatnonzero(codes == np.bincount(codes[codes >= 0], minlength=1).argmax())
    forms = laws.propose(sample.take(rows), functions) if len(rows) >= _LEAST_ROWS else []
    return [refitted(form, sample).form for form in forms[:2] if 1 <= len(form.parameters.values) <= MOST_CONSTANTS]


def offers(form: Form, sample: Sample) -> list[Offer]:
    """Those that promise to pay, the best first. Each is judged with the other constants held still."""
    categories = {at: len(column.categories) for at, column in enumerate(form.inputs.schema) if column.categories}
    if not categories or len(form.expression.roots) > 1:
        return []
    found = []
    with np.errstate(all="ignore"):
        near = tangent(form, sample)
        slopes, rss = near.evaluator.slopes(form.parameters.values).T * near.roots, near.residuals @ near.residuals
        plain = [at for at, constant in enumerate(form.parameters.constants) if constant.column is None]
        for column, count in categories.items():
            codes = sample.matrix[:, column].astype(int) + 1
            gaps, *rows = np.bincount(codes, minlength=count + 1)
            varied = [slopes[at] for at, each in enumerate(form.parameters.constants) if each.column == column]
            for place in (at for at in plain if not any(np.array_equal(slopes[at], other) for other in varied)):
                sizes = np.bincount(codes, slopes[place] ** 2, count + 1)[1:]
                pulls = np.bincount(codes, slopes[place] * near.residuals, count + 1)[1:]
                unit = sizes.sum() / len(codes)
                saved, shrinkage = best_shrinkage(sizes, pulls, rss, len(codes), 1e-15 * rss, unit)
                slight = _SLIGHT * sizes.min() if not gaps and min(rows) >= _LEAST_ROWS else 0.0
                # Two shrunken values would only restate one indicator.
                if (gain := saved - COSTS.term - COSTS.level * count) > 1 and (count > 2 or shrinkage < 3 * slight):
                    found.append(Offer(gain, place, column, shrinkage, slight))
    return sorted(found, reverse=True)


def _tried(form: Form, offer: Offer, sample: Sample) -> Scored:
    """A common value and shrunken differences or, where every level has plenty to go on, a value for each.

    The offer's shrinkage is a first guess. The spread of the differences that it leads to gives a better one.
    """
    first = refitted(_varied(form, offer, offer.shrinkage), sample)
    for constant, values in first.form.parameters.items():
        if (constant.column, constant.shrinkage) == (offer.column, offer.shrinkage) and first.length < math.inf:
            shrinkage = tangent(first.form, sample).variance / max(np.mean(values**2), 1e-300)
            if shrinkage < offer.most_for_separate or len(values) == 2:
                return refitted(_varied(form, offer, 0.0), sample)
            if shrinkage < offer.shrinkage / 3:
                return refitted(_varied(form, offer, shrinkage), sample)
    return first


def _varied(form: Form, offer: Offer, shrinkage: float) -> Form:
    value, levels = form.parameters.items()[offer.place][1][0], form.inputs.schema[offer.column].categories
    constant = Constant("", offer.column, levels, shrinkage=shrinkage)

    def write(writer: LiteralWriter) -> int:
        leaf = writer.node("input", (), len(form.inputs) + len(form.parameters.constants))
        return writer.operation("add", [writer.number(value), leaf]) if shrinkage else leaf

    return form.simplified({offer.place: write}, [(constant, np.full(len(levels), 0.0 if shrinkage else value))])
