"""Laws in which some function of the target is a short sum of products, or a ratio of two such sums."""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Iterator
from itertools import combinations_with_replacement
from typing import NamedTuple

import numpy as np

from pymoo_trees.proposers.solver_rows import Rows, logarithm, regress
from pymoo_trees.proposers.solvers.products import log_weights, power_law
from pymoo_trees.proposers.solvers.pursuit import EVIDENCE, Pursuit, Remainder, eliminations, unit
from pymoo_trees.proposers.terms import (
    Factor,
    Group,
    Monomial,
    Sum,
    Term,
    applied,
    cost_of,
    factor_cost,
    merged,
    plain,
    raised,
    spliced,
)

_MOST_GATHERED, _MOST_QUADRATIC = 50, 12


class View(NamedTuple):
    """A function of the target, its derivative, and the formula for the target given one for the function."""

    values: np.ndarray
    slopes: np.ndarray
    undo: Callable[[Sum], Sum]
    is_ratio: bool = False
    seeds: tuple[Monomial, ...] = ()


class _Candidate(NamedTuple):
    monomial: Monomial
    is_below: bool = False  # in the denominator


def views(rows: Rows, functions: Collection[str]) -> list[View]:
    """The likeliest first."""
    y = rows.y
    law = power_law(rows, y, log_weights(rows, rows.knees[0]))
    sign = plain(*(raised(f.base) for f in law.factors if f.is_odd), sign=math.copysign(1, law.coefficient))
    carrier = rows.total((sign,))  # holds the sign that a root or an exponential cannot
    size = abs(y / carrier)

    def of_power(power: float, is_ratio: bool = False) -> View:
        def undo(terms: Sum) -> Sum:
            return (sign.times(Factor(Group("sum", terms), 1 / power, False)),)

        return View(size**power, size ** (power - 1) / carrier, undo, is_ratio)

    found = [
        View(y, rows.ones, lambda terms: terms),
        View(1 / y, y**-2.0, lambda t: (plain(applied("sum", *t, power=-1)),)),
    ]
    found.append(found[0]._replace(is_ratio=True))
    if np.mean(y / carrier > 0) > 0.9:
        found.insert(1, of_power(2))
        if "exp" in functions:
            logs = tuple((applied("log", plain(Factor(column, 1, False))),) for column in rows.nonzero)
            found.append(View(logarithm(size), 1 / y, lambda terms: (sign.times(applied("exp", *terms)),), seeds=logs))
        found += [of_power(-2), of_power(2, True), of_power(0.5)]
    return found[:4] + exponential_views(rows, functions) + found[4:]


def exponential_views(rows: Rows, functions: Collection[str]) -> list[View]:
    """For a target that is a logarithm."""

    def of_sign(sign: int) -> View:
        values = np.exp(sign * rows.y)
        return View(values, values, lambda terms: (plain(applied("log", *terms), sign=sign),))

    return [of_sign(1), of_sign(-1)] if "log" in functions and abs(rows.y).max() < 200 else []


def sparse_sums(view: View, pursuit: Pursuit, knee: float, most_terms: int = 7) -> Iterator[Sum]:
    """Gathers far more terms than needed and eliminates backwards, since forward steps lock onto approximations."""
    system, rows = _System(view, pursuit.rows, knee), pursuit.rows
    if not view.is_ratio and (terms := _quadratic(system)):
        yield view.undo(terms)
    columns = ((raised(column),) for column in range(rows.width))
    gathered = [_Candidate(monomial) for monomial in ((), *view.seeds, *columns)]
    best: dict[int, tuple[float, list[_Candidate]]] = {}
    kept: list[_Candidate] = gathered[1 : 1 + len(view.seeds)]
    for size in range(1, min(most_terms, len(rows) // 3) + 1):
        parts = [_Candidate(spliced(m, at), is_below) for m, is_below in kept for at in range(len(m))]
        starts, new = [candidate.monomial for candidate in kept + parts], []
        # Among many terms, the last that is missing stands out. And a dear factor may be hiding a better one.
        others = [gathered[:30]] if size % 2 == 0 else [_stripped(kept)] if size > 1 else []
        for given in [[_Candidate(()), *kept], *others]:
            remainder = Remainder.of(system.target, system.vectors(given))
            new += [_Candidate(monomial) for monomial in pursuit.best(remainder, system.weights, 6, starts)]
            if view.is_ratio and kept:
                below = pursuit.best(system.for_denominator(remainder), system.target, 5, starts)
                new += [_Candidate(monomial, True) for monomial in below]
        gathered = [c for c in dict.fromkeys([*kept, _Candidate(()), *new, *parts, *gathered]) if c != ((), True)]
        gathered = gathered[: min(_MOST_GATHERED, len(rows) // 2)]
        costs = np.array([cost_of([Term(1.0, candidate.monomial)]) + 1 for candidate in gathered])
        is_exact = False
        for chosen, loss in eliminations(unit(system.vectors(gathered)), system.target, costs, most_terms + 1):
            score = EVIDENCE * math.log(loss) + costs[chosen].sum()
            if len(chosen) not in best or score < best[len(chosen)][0]:
                best[len(chosen)] = score, [gathered[at] for at in chosen]
            is_exact |= loss < 1e-12
        if is_exact:
            break
        kept = min((best[n] for n in (size, size + 1) if n in best), key=lambda entry: entry[0], default=(0, kept))[1]
    for size in dict.fromkeys([*sorted(best, key=lambda n: best[n][0])[:2], 1, 2, 3]):
        if size in best and (terms := system.solved(best[size][1])):
            yield view.undo(terms)


def _quadratic(system: _System) -> Sum:
    """A quadratic in several columns, if one fits closely. Its terms cancel too much to be gathered singly."""
    rows, x = system.rows, [raised(column) for column in range(system.rows.width)]
    monomials = [(), *((factor,) for factor in x), *map(merged, combinations_with_replacement(x, 2))]
    if rows.width < 4 or len(rows) < 3 * len(monomials):
        return ()
    candidates, costs = list(map(_Candidate, monomials)), np.full(len(monomials), 3.0)
    subsets = eliminations(unit(system.vectors(candidates)), system.target, costs, _MOST_QUADRATIC)
    chosen, loss = min(subsets, key=lambda each: EVIDENCE * math.log(each[1]) + 3 * len(each[0]), default=((), 1.0))
    return system.solved([candidates[at] for at in chosen]) if len(chosen) > 3 and loss < 1e-3 else ()


def _stripped(candidates: list[_Candidate]) -> list[_Candidate]:
    """The candidates and a constant, without the base of the dearest factor."""
    bases = [factor.base for factor in sorted((f for c in candidates for f in c.monomial), key=factor_cost)][-1:]
    shorter = (c._replace(monomial=tuple(f for f in c.monomial if f.base not in bases)) for c in candidates)
    return [_Candidate(()), *shorter]


class _System:
    """The linear problem ``t*Q = P``. The weighted mean of Q is held at 1, since Q = 0 would explain anything."""

    def __init__(self, view: View, rows: Rows, knee: float) -> None:
        self.rows, self.weights = rows, unit(np.nan_to_num(rows.slopes(rows.y, knee) / abs(view.slopes), posinf=0))
        self.weighted = np.nan_to_num(view.values * self.weights)
        self.target = unit(self.weighted)

    def vectors(self, candidates: list[_Candidate]) -> np.ndarray:
        def vector(monomial: Monomial, is_below: bool) -> np.ndarray:
            values = self.rows.product(monomial)
            return (self._mean(monomial) - values) * self.weighted if is_below else values * self.weights

        return np.array([vector(*candidate) for candidate in candidates])

    def for_denominator(self, remainder: Remainder) -> Remainder:
        """Scores a product as if its mean had been taken off, which is to project the target out of it."""
        residual, axes = (part - (part @ self.target)[..., None] * self.target for part in remainder)
        return Remainder(residual, np.vstack([axes, self.target]))

    def solved(self, candidates: list[_Candidate]) -> Sum:
        pairs = list(zip(regress(self.vectors(candidates), self.weighted).tolist(), candidates, strict=True))
        above = tuple(Term(value, monomial) for value, (monomial, is_below) in pairs if not is_below)
        below = [Term(value, monomial) for value, (monomial, is_below) in pairs if is_below]
        if not (above and below):
            return above
        rest = Term(1 - sum(term.coefficient * self._mean(term.factors) for term in below))
        return (plain(applied("sum", *above), applied("sum", rest, *below, power=-1)),)

    def _mean(self, monomial: Monomial) -> float:
        return float(self.rows.product(monomial) @ self.target**2)
