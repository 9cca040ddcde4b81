"""Other views of the target, in which a law may be a plain sum: its square, say, once a known part is taken off."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from typing import NamedTuple

import numpy as np

from pymoo_trees.kernels.edits.records import BRACKET, COLUMN
from pymoo_trees.proposers.edits.parts import Part, bracket, call, column, term
from pymoo_trees.proposers.edits.table import Columns

Link = float | str
"""What the target is of the sum that is sought: a power, or "exp" or "log"."""

LINKS: tuple[Link, ...] = (0.5, -1.0, "exp", -0.5, "log", 1.0, 2.0)
_MOST_SIGNED = 9


class View(NamedTuple):
    """The target is ``rest + carrier*link(values)``. `slopes` is its derivative by the values."""

    values: np.ndarray
    slopes: np.ndarray
    link: Link = 1.0
    carrier: Part = term(1)
    rest: tuple[Part, ...] = ()

    def undone(self, formula: Part) -> list[Part]:
        """Formulas for the target. The root of a product may have lost its factors' signs, so it gets them back."""
        terms = formula.children
        linked = call(self.link, *terms) if isinstance(self.link, str) else bracket(*terms, power=self.link)
        options = [(self.carrier, linked)]
        if self.link in (0.5, -0.5) and len(terms) == 1 and not all(each.sign for each in terms[0].children):
            size = abs(terms[0].value) ** self.link
            roots = [each.raised(round(2 * each.value * self.link) / 2) for each in terms[0].children]
            options += [(self.carrier, bracket(term(sign * size, *roots))) for sign in (1, -1)]
        return [bracket(*self.rest, carrier.holding(*carrier.children, factor)) for carrier, factor in options]


def links_for(functions: Collection[str]) -> list[Link]:
    return [link for link in LINKS if not isinstance(link, str) or link in functions]


def view_of(
    y: np.ndarray,
    columns: Columns,
    values_of: Callable[[Part], np.ndarray],
    link: Link,
    carrier: Part,
    rest: Sequence[Part],
) -> View | None:
    """None if the link cannot give these values."""
    left = y - values_of(bracket(*rest)) if rest else y
    scale = values_of(bracket(carrier))
    if link not in (1, -1, "log"):
        signs = sign_carrier(columns, left / scale)
        carrier = term(carrier.value * signs.value, *carrier.children, *signs.children)
        scale = values_of(bracket(carrier))
    linked = left / scale
    if link == "log":
        values = np.exp(linked)
        slopes = 1 / values
    elif link == "exp":
        values = np.log(abs(linked))
        slopes = linked
    else:
        values = linked ** (1 / link) if link in (1, -1) else abs(linked) ** (1 / float(link))
        slopes = linked / values if link != 1 else np.ones(len(y))
    view = View(values, abs(scale * slopes), link, carrier, tuple(rest))
    is_usable = np.isfinite(values).all() and abs(values).max() < 1e100 and np.isfinite(view.slopes).all()
    return view if is_usable and np.ptp(values) > 0 else None


def peeled(formula: Part, links: Sequence[Link], random: np.random.Generator) -> tuple[Link, Part, list[Part]]:
    """A link, a carrier and a rest that keep the plain parts of a formula, and seek its dearest part afresh."""
    *others, dearest = sorted(formula.children, key=lambda each: each.price)
    keeps_all = random.random() < 0.3
    rest = [each for each in others if keeps_all or (_is_plain(each) and random.random() < 0.85)]
    if random.random() < 0.5:
        rest = [each._replace(value=np.sign(each.value)) if 0.85 < abs(each.value) < 1.15 else each for each in rest]
    link = links[int(random.integers(len(links)))]
    factors = sorted(dearest.children, key=lambda each: each.price)
    if factors and factors[-1].kind != COLUMN and random.random() < 0.5:
        inner = factors.pop()
        own = round(2 * inner.value) / 2 if inner.kind == BRACKET else inner.function
        return own if own in links else link, dearest.holding(*factors), rest
    kept = [each for each in factors if each.kind == COLUMN and random.random() < 0.5]
    return link, term(1, *kept), rest


def _is_plain(product: Part) -> bool:
    return product.price < 12 or all(each.kind == COLUMN and not each.is_free for each in product.children)


def sign_carrier(columns: Columns, target: np.ndarray) -> Part:
    """The product of columns, or its negative, whose sign is most often the target's."""
    signed = np.flatnonzero(columns.signs[: columns.n_plain] == 0)[:_MOST_SIGNED]
    bits = 1 << np.arange(len(signed))
    votes = np.bincount(bits @ (columns.values[signed] < 0), np.sign(np.nan_to_num(target)), 2 ** len(signed))
    for _ in bits:  # Walsh and Hadamard's transform: the agreement with each subset's product
        votes = np.concatenate([votes[::2] + votes[1::2], votes[::2] - votes[1::2]])
    best = abs(votes).argmax()
    return term(np.copysign(1, votes[best]), *map(column, signed[best & bits > 0].tolist()))


def power_law(columns: Columns, target: np.ndarray, weights: np.ndarray) -> Part:
    """The product of free powers of the columns, by a regression in logarithms. `weights` is one over the noise."""
    usable = np.flatnonzero(columns.values[: columns.n_plain].all(axis=1))
    logs = np.log(abs(columns.values[usable]))
    centres = logs.mean(axis=1)
    weights = np.nan_to_num(abs(target) * weights)
    design = np.vstack([np.ones(len(target)), logs - centres[:, None]]) * weights
    solved = np.linalg.lstsq(design.T, np.log(abs(target) + 1e-300) * weights)[0]
    signs = sign_carrier(columns, target)
    odd = {factor.code for factor in signs.children}
    powers = zip(usable.tolist(), solved[1:].tolist(), strict=True)
    factors = [Part(COLUMN, at, power or 1e-6, is_free=True, is_odd=at in odd) for at, power in powers]
    return bracket(term(signs.value * np.exp(solved[0] - solved[1:] @ centres), *factors))
