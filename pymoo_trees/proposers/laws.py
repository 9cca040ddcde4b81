"""Solving for a law: formulas read off a sample by general edits, and the edits that would improve any formula."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterable, Sequence

import numpy as np

from pymoo_trees.errors import unknown
from pymoo_trees.formula.description import describe
from pymoo_trees.formula.formula import Formula
from pymoo_trees.formula.sample import Sample
from pymoo_trees.kernels.edits.records import MOST_NODES, MOST_ROWS
from pymoo_trees.proposers.edits.pool import Loss, Member, Pool
from pymoo_trees.proposers.edits.search import LawSearch
from pymoo_trees.proposers.edits.table import Columns, telling_inputs
from pymoo_trees.proposers.edits.translation import read, written
from pymoo_trees.proposers.settings import DEPTHS, EDITS
from pymoo_trees.statistics.likelihood import Squared


def propose(
    sample: Sample, functions: Collection[str], depth: str = "quick", island: int = 0, known: Sequence[Formula] = ()
) -> list[Formula]:
    """Fitted formulas for one target, a few at each size, with the shortest description first.

    Each `island` has other rows, views and chance. It may go on from the `known` formulas, which come best first.
    Where the noise is unknown, a "thorough" search fits and ranks them under the noise that the best one leaves.
    """
    if depth not in DEPTHS:
        raise unknown("depth", depth, DEPTHS)
    with np.errstate(all="ignore"):
        some = _shuffled(sample, MOST_ROWS, island)
        if not _is_usable(some):
            return []
        columns = Columns(some, functions, telling_inputs(some, some.observations.y, DEPTHS[depth].most_columns))
        if not columns.n_plain:
            return []
        starts = [read(formula, columns) for formula in known[: EDITS.most_known] if _is_readable(formula)]
        losses = _losses(some, is_open=depth == "thorough" or len(some) > EDITS.few_rows)
        search = LawSearch(sample, columns, losses, DEPTHS[depth], island)
        search.run(starts)
        if search.is_solved:
            return _with_law(search, sample)
        formulas = _spread(search, DEPTHS[depth].sizes)
        noisy = sample.choose_noise(formulas[0]) if formulas and depth == "thorough" else sample
        is_squared = search.loss is losses[0] and isinstance(noisy.observations.likelihood, Squared)
        return _ranked(formulas, noisy, is_fitted=is_squared and len(some) == len(sample) and not columns.has_constants)


def extend(
    formula: Formula, sample: Sample, functions: Collection[str], seed: int = 0, inputs: Sequence[int] | None = None
) -> list[Formula]:
    """Up to three fitted formulas that are a few general edits away and fit better, the best first.

    They may read any of the `inputs`, or else those that the formula reads and those that its residuals point to.
    """
    with np.errstate(all="ignore"):
        some = _shuffled(sample, 2 * EDITS.n_rows, seed)
        if not (_is_usable(some) and _is_readable(formula)):
            return []
        if inputs is None:
            misses = np.nan_to_num(some.observations.y - some.predictions(formula))
            inputs = sorted({*formula.expression.inputs, *telling_inputs(some, misses, EDITS.most_new_columns)})
        columns = Columns(some, functions, inputs[: DEPTHS["thorough"].most_columns])
        if not columns.n_plain:
            return []
        start, pool = read(formula, columns), Pool(columns, seed)
        pool.reset(np.arange(len(some)), _losses(some, is_open=False)[0], min(0.5 * len(some), 2 * EDITS.evidence))
        pool.adopt(start, prunes=False)
        bar = min((0.99 * member.loss for member in pool.best()), default=0.0)
        pool.grow(EDITS.extended_parents)
        better = [member for member in pool.best(3) if member.loss < bar]
        return _ranked((written(member, columns) for member in better), some)


def _with_law(search: LawSearch, sample: Sample) -> list[Formula]:
    """The law, and rougher formulas. One that is very close in the largest rows alone would be taken for exact."""
    law, *others = _spread(search, search.depth.sizes)
    bar = 1e9 * sample.observations.least_loss
    others = [each for each in others if sample.observations.loss(sample.predictions(each)) > bar]
    if search.columns.has_constants:
        law = sample.fit(law).formula
    return [law, *_ranked(others, sample)]


def _spread(search: LawSearch, sizes: Sequence[int]) -> list[Formula]:
    """The best few, and the closest fit within each size that is cheaper than they are."""
    best = search.archive.best(1 if search.is_solved else search.depth.n_best)
    best = [each for each in best if each is best[0] or abs(each.loss / best[0].loss - 1) > 0.01]  # no other spellings
    cheaper = [member for member in search.archive.front() if best and member.price < min(best[0].price, 2 * sizes[-1])]
    formulas: dict[Member, Formula] = {member: written(member, search.columns) for member in best + cheaper}
    chosen = [formulas[member] for member in best]
    for size in sizes:
        chosen += [formulas[member] for member in cheaper if formulas[member].expression.size <= size][-1:]
    return list({formula.outline: formula for formula in chosen[::-1]}.values())[::-1]


def _losses(sample: Sample, is_open: bool) -> list[Loss]:
    """The edits know only least squares, so other likelihoods come in with the final fit.

    If the noise is unknown, and `is_open`, it may be relative above one of several knees, or have heavy tails.
    """
    observations = sample.observations
    y, roots, likelihood = observations.y, observations.root_weights, observations.likelihood
    if likelihood.is_robust:
        return [Loss.absolute(y, roots, EDITS.robust_reach)]
    if not isinstance(likelihood, Squared):
        deviations = np.sqrt(likelihood.variances(observations.rough_means))
        return [Loss.absolute(y, roots / np.maximum(deviations, 1e-30 * deviations.max()))]
    if observations.is_known or not is_open:
        return [Loss.absolute(y, roots)]
    sizes = abs(y[y != 0])
    knees = [max(0.1 * sizes.min(), 1e-100 * sizes.max())]
    if len(y) > EDITS.few_rows:
        knees += np.quantile(sizes, EDITS.knees).tolist()
    robust = [Loss.absolute(y, roots, reach) for reach in EDITS.reaches if len(y) > EDITS.few_rows]
    return [Loss.absolute(y, roots), *(Loss.relative(y, roots, knee) for knee in knees), *robust]


def _shuffled(sample: Sample, most: int, seed: int) -> Sample:
    """Some of the rows that have any weight."""
    order, weights = np.random.default_rng(seed).permutation(len(sample)), sample.observations.weights
    return sample.take((order if weights is None else order[weights[order] > 0])[:most])


def _is_usable(sample: Sample) -> bool:
    """Whether there is one target, with squares that a float can hold."""
    y = sample.observations.y
    return bool(y.ndim == 1 and len(y) > 3 and np.ptp(y) > 1e-140 and abs(y).max() < 1e140)


def _is_readable(formula: Formula) -> bool:
    return len(formula.expression.roots) == 1 and formula.expression.size <= MOST_NODES


def _ranked(formulas: Iterable[Formula], sample: Sample, is_fitted: bool = False) -> list[Formula]:
    fitted = [formula if is_fitted else sample.fit(formula, 20, 1e-10).formula for formula in formulas]
    lengths = [describe(formula, sample).length for formula in fitted]
    return [fitted[at] for at in np.argsort(lengths, kind="stable") if lengths[at] < math.inf]
