"""A part of a formula that depends on a single quantity, as a problem in that one variable.

A close but contrived formula has mostly found the law's own products and differences, and only imitates the curve
that is drawn over one of them. A search in one variable finds that curve far sooner.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from pymoo_trees.kernels.edits.records import COLUMN, TERM
from pymoo_trees.proposers.edits.parts import Part, bracket, column, term
from pymoo_trees.proposers.settings import EDITS

Values = Callable[[Part], np.ndarray]
Rebuild = Callable[[Part], Part]


class Reduction(NamedTuple):
    """The `values` that the part should have, as a function of the `quantity`, and the target's `slopes` by them."""

    values: np.ndarray
    slopes: np.ndarray
    quantity: Part
    rebuild: Rebuild

    def undone(self, curve: Part) -> list[Part]:
        """The whole formula, with a curve over the only column in place of the part."""

        def written_out(part: Part) -> Part:
            if part.kind == COLUMN:
                return self.quantity._replace(value=part.value, is_free=part.is_free, is_odd=part.is_odd)
            return part.holding(*map(written_out, part.children))

        return [self.rebuild(written_out(curve))]


def reduced(formula: Part, y: np.ndarray, values_of: Values, random: np.random.Generator) -> Reduction | None:
    """One of its dear parts. None if there is none that depends on a single quantity."""
    values_of = cache(values_of)
    sites = [
        (sum(each.price for each in part.children), part, rebuild, quantity)
        for quantity in dict.fromkeys(_quantities(formula))
        for part, rebuild in _sites(formula, _follower_of(values_of(quantity), values_of))
    ]
    sites = [site for site in sites if site[0] > EDITS.least_reduced_price]
    if not sites:
        return None
    odds = np.array([site[0] for site in sites]) ** 2
    _, part, rebuild, quantity = sites[random.choice(len(sites), p=odds / odds.sum())]
    own, predictions = values_of(part), values_of(rebuild(part))
    step = 1e-6 * float(np.median(abs(own)))
    slopes = (values_of(rebuild(bracket(*part.children, term(step)))) - predictions) / step
    wanted = own + np.nan_to_num((y - predictions) / slopes, posinf=0.0, neginf=0.0)
    is_usable = np.isfinite(slopes).all() and slopes.any() and 0 < np.ptp(wanted) < 1e100
    return Reduction(wanted, abs(slopes), quantity, rebuild) if is_usable else None


def shaped_powers(shapes: Sequence[Part], values_of: Values, target: np.ndarray, weights: np.ndarray) -> Iterator[Part]:
    """For each shape, ``a * x**p * shape(c*x)**q`` at the best of some scales, by a regression in logarithms.

    Screening cannot tell shapes apart where a short series follows them all closely. `weights` is one over the noise.
    """
    x, weights = values_of(bracket(term(1, column(0)))), np.nan_to_num(abs(target) * weights)
    logs = np.log(abs(target) + 1e-300) * weights
    scales = np.outer([1, -1], EDITS.curve_scales).ravel() / abs(x).max()
    for shape in dict.fromkeys(each.raised(1) for each in shapes):
        fits = []
        for scale in scales:
            factor = _filled(shape, term(scale, column(0), is_free=True))
            design = np.log(abs(np.array([np.full(len(x), math.e), x, values_of(bracket(term(1, factor)))]))) * weights
            if np.isfinite(design).all():
                solved = np.linalg.lstsq(design.T, logs)[0]
                fits.append((np.sum((solved @ design - logs) ** 2), factor, solved))
        if fits:
            _, factor, (_, *powers) = min(fits, key=lambda fit: fit[0])
            free = [
                each._replace(value=float(power), is_free=True, is_odd=False)
                for each, power in zip((column(0), factor), powers, strict=True)
            ]
            # Free powers and the scale make up for one another, in a valley that a fit would crawl along.
            whole = [each.raised(round(each.value)) for each in free if round(each.value)]
            for factors in free, whole:
                size = np.median(target / values_of(bracket(term(1, *factors))))
                yield bracket(term(size, *factors, is_free=True))


def _filled(shape: Part, argument: Part) -> Part:
    *terms, last = shape.children or [None]
    if last is None or not last.children:
        return shape.holding(*shape.children, argument)
    return shape.holding(*terms, last.holding(_filled(last.children[0], argument)))


def _quantities(formula: Part) -> Iterator[Part]:
    """Each column, the ratios of a sum's terms, and the products and sums of columns within functions."""
    for part in formula.walk():
        if part.kind == COLUMN:
            yield bracket(term(1, column(part.code)))
        elif part.kind != TERM:
            products = [(each.value, _powers(each)) for each in part.children]
            ratios = [_ratio(first, second) for (_, first), (_, second) in pairwise(products)]
            products = [(value, powers) for value, powers in products if powers and part is not formula]
            for powers in filter(None, [*ratios, *(powers for _, powers in products)]):
                unit = min(max(abs(power), 0.5) for power in powers.values())
                yield bracket(term(1, *_rounded(powers, math.copysign(unit, powers[min(powers)]))))
            if len(products) > 1:
                values = np.array([value for value, _ in products]) / products[0][0]
                values = np.where(abs(abs(values) - 1) < EDITS.like_terms, np.sign(values), values)
                pairs = zip(values, products, strict=True)
                yield bracket(*(term(value, *_rounded(powers, 1.0)) for value, (_, powers) in pairs))


def _powers(product: Part) -> dict[int, float]:
    return _ratio({each.code: each.value for each in product.children if each.kind == COLUMN}, {})


def _ratio(first: dict[int, float], second: dict[int, float]) -> dict[int, float]:
    """The powers by column, without any that would round to 0."""
    powers = {at: first.get(at, 0.0) - second.get(at, 0.0) for at in sorted({*first, *second})}
    return {at: power for at, power in powers.items() if round(2 * power)}


def _rounded(powers: dict[int, float], unit: float) -> list[Part]:
    return [column(at, round(2 * power / unit) / 2) for at, power in powers.items()]


def _follower_of(quantity: np.ndarray, values_of: Values) -> Callable[[Part], bool]:
    """Whether a term is a function of the quantity: in its order, neighbours are then of like rank."""
    order = np.argsort(quantity)

    def follows(product: Part) -> bool:
        values = values_of(bracket(product))[order]
        if np.ptp(values) <= 1e-12 * abs(values[0]):  # a constant, but for rounding
            return True
        ranks = values.argsort(kind="stable").argsort()
        return bool(abs(np.diff(ranks)).mean() < 1 + EDITS.most_roughness * len(order))

    return follows if np.isfinite(quantity).all() else lambda _: False


def _sites(total: Part, follows: Callable[[Part], bool]) -> Iterator[tuple[Part, Rebuild]]:
    """The largest parts of a sum that follow a quantity, each with the way to put another in its place.

    Such a part is the terms that do so once a carrier is taken out of them: the other factors of one of them.
    """
    taken: list[Part] = []
    for product in total.children:
        carrier = [] if follows(product) else [each for each in product.children if not follows(term(1, each))]
        if product not in taken:
            quotients = {each: _divided(each, carrier) for each in total.children}
            own = [each for each in total.children if follows(quotients[each])]
            taken += own
            others = [each for each in total.children if each not in own]
            yield (
                bracket(*map(quotients.__getitem__, own)),
                partial(_as_factor, total.holding(*others), term(1, *carrier)),
            )
        for factor in carrier:
            others = [each for each in total.children if each is not product]
            siblings = product.holding(*(each for each in product.children if each is not factor))
            for part, inner in _sites(factor, follows):
                yield part, partial(_within, partial(_as_factor, total.holding(*others), siblings), inner)


def _divided(product: Part, carrier: Sequence[Part]) -> Part:
    quotient = product.holding(*product.children, *(each._replace(value=-each.value) for each in carrier))
    return quotient._replace(price=max(product.price - sum(each.price for each in carrier), 0.0))


def _as_factor(total: Part, product: Part, new: Part) -> Part:
    return total.holding(*total.children, product.holding(*product.children, new))


def _within(outer: Rebuild, inner: Rebuild, new: Part) -> Part:
    return outer(inner(new))
