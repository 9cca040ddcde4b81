"""Formulas as sums of products of powers, which is the shape that the solvers work on, and their normal form."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterable, Iterator
from typing import NamedTuple

import numpy as np


class Group(NamedTuple):
    """A function of a sum. The function "sum" is a pair of brackets."""

    function: str
    terms: tuple[Term, ...]


class Factor(NamedTuple):
    """``abs(base)**power``, with the base's sign if it `is_odd`: so a power can move even where its base is negative.

    A base that is a number stands for that column.
    """

    base: int | Group
    power: float = 1.0
    is_odd: bool = True
    is_free: bool = False

    @property
    def function(self) -> str:
        return self.base.function if isinstance(self.base, Group) else ""

    @property
    def terms(self) -> tuple[Term, ...]:
        return self.base.terms if isinstance(self.base, Group) else ()

    @property
    def is_natural(self) -> bool:
        """Whether this is a whole power with the sign that arithmetic gives it."""
        return not self.is_free and self.power % 2 == self.is_odd


class Term(NamedTuple):
    """A product. Its coefficient is fitted if it `is_free`, and else exact."""

    coefficient: float
    factors: tuple[Factor, ...] = ()
    is_free: bool = True

    def times(self, *factors: Factor) -> Term:
        return Term(self.coefficient, self.factors + factors, self.is_free)

    def scaled(self, number: float, is_free: bool = False) -> Term:
        return Term(self.coefficient * number, self.factors, self.is_free or is_free)


Sum = tuple[Term, ...]
Monomial = tuple[Factor, ...]
Path = tuple[int, ...]
"""Where a sum lies: the positions of a term and of its factor, in turn, from the outside in."""

ONE = Term(1.0, (), False)

# What the solvers charge, in nats. They try far more formulas than a person would, so chance fits must cost more here
# than in the description length that makes the final choice.
POWER_COSTS = {1.0: 0.0, 2.0: 1.0, 0.5: 1.8, 3.0: 2.5, 4.0: 3.0, 1.5: 3.5, 5.0: 4.0}
POWER_COSTS |= dict.fromkeys((6.0, 2.5, 1 / 3, 2 / 3, 0.25, 0.75, 4 / 3, 3.5, 7.0, 8.0), 5.5)
COLUMN_COST, FREE_POWER_COST, KINK_COST = 2.0, 5.0, 9.0
_FUNCTION_COSTS = {"sum": 0.5, "exp": 2.5, "log": 2.5, "sin": 4.5, "cos": 4.5, "tanh": 4.5}
_TERM_COST, _CONSTANT_COST, _NESTING_COST, _FITTED_WAVE_COST = 1.0, 1.5, 2.0, 4.0


def raised(base: int | Group, power: float = 1.0) -> Factor:
    return Factor(base, power, power % 2 == 1)


def applied(function: str, *terms: Term, power: float = 1.0) -> Factor:
    return raised(Group(function, terms), power)


def plain(*factors: Factor, sign: float = 1.0) -> Term:
    """A term with nothing to fit in front."""
    return Term(sign, factors, False)


def sums_in(terms: Sum, path: Path = (), function: str = "sum") -> Iterator[tuple[Path, str, Sum]]:
    """Each sum of a formula, outermost first, with the function that is applied to it."""
    yield path, function, terms
    for at, term in enumerate(terms):
        for place, factor in enumerate(term.factors):
            if isinstance(factor.base, Group):
                yield from sums_in(factor.terms, (*path, at, place), factor.function)


def with_sum(terms: Sum, path: Path, new: Sum) -> Sum:
    if not path:
        return new
    term = terms[path[0]]
    factor = term.factors[path[1]]
    factor = factor._replace(base=Group(factor.function, with_sum(factor.terms, path[2:], new)))
    return spliced(terms, path[0], term._replace(factors=spliced(term.factors, path[1], factor)))


def spliced(items: tuple, at: int, *new: object) -> tuple:
    return (*items[:at], *new, *items[at + 1 :])


def has_constants(factor: Factor) -> bool:
    return factor.is_free or any(term.is_free or any(map(has_constants, term.factors)) for term in factor.terms)


def shape_of(terms: Sum) -> str:
    """Text that is the same for formulas that differ only in their fitted numbers."""
    return "+".join(("c" if t.is_free else f"{t.coefficient:g}") + "".join(map(_shape, t.factors)) for t in terms)


def _shape(factor: Factor) -> str:
    base = f"{factor.function}({shape_of(factor.terms)})" if factor.function else factor.base
    return f" {base}^{'p' if factor.is_free else format(factor.power, '.3g')}"


def power_cost(power: float) -> float:
    return POWER_COSTS.get(abs(power), 7.0) + 0.4 * (power < 0)


def cost_of(terms: Iterable[Term], depth: int = 0) -> float:
    """The nats that a formula's structure takes, without the digits of its constants.

    `depth` counts what the terms lie within: 1 for each raised bracket, and 2 for each function.
    """
    nats = 0.0
    for term in terms:
        nats += _TERM_COST + (_CONSTANT_COST if term.is_free else abs(term.coefficient) != 1)
        for factor in term.factors:
            nats += factor_cost(factor, depth)
    return nats


def factor_cost(factor: Factor, depth: int = 0) -> float:
    nats = FREE_POWER_COST if factor.is_free else power_cost(factor.power)
    if not isinstance(factor.base, Group):
        return nats + COLUMN_COST
    function, terms = factor.base
    if function == "sum":
        is_raised = factor.power != 1
        return nats + _FUNCTION_COSTS[function] + _NESTING_COST * depth * is_raised + cost_of(terms, depth + is_raised)
    if function in ("sin", "cos") and any(term.is_free for term in terms):
        nats += _FITTED_WAVE_COST
    return nats + _FUNCTION_COSTS[function] + _NESTING_COST * depth + cost_of(terms, depth + 2) - _TERM_COST


def merged(factors: Iterable[Factor]) -> Monomial:
    """The same product with each base once, the columns first."""
    found: dict[int | Group, Factor] = {}
    for new in factors:
        if (old := found.get(new.base)) is not None:
            new = Factor(new.base, old.power + new.power, old.is_odd != new.is_odd, old.is_free or new.is_free)
        found[new.base] = new
    kept = [factor for factor in found.values() if abs(factor.power) > 1e-12 or factor.is_free]
    return tuple(sorted(kept, key=lambda f: (1, _shape(f)) if isinstance(f.base, Group) else (0, f.base)))


def power_of(factors: Iterable[Factor], power: float, is_odd: bool | None = None, is_free: bool = False) -> Monomial:
    is_odd = power % 2 == 1 if is_odd is None else is_odd
    return tuple(Factor(f.base, f.power * power, f.is_odd and is_odd, f.is_free or is_free) for f in factors)


def normal(terms: Sum, signed: Collection[int]) -> Sum:
    """The same formula with no idle bracket, no two constants that do one job, and common factors taken out.

    `signed` holds the columns that have negative values.
    """
    terms = _flat(terms, signed)
    if len(terms) > 1 and set.intersection(*({f.base for f in term.factors} for term in terms)):
        return _flat((plain(applied("sum", *terms)),), signed)
    return terms


def _flat(terms: Sum, signed: Collection[int]) -> Sum:
    found: dict[Monomial, Term] = {}
    for whole in terms:
        for term in _unbracketed(_normal_term(whole, signed)):
            if (old := found.get(term.factors)) is not None:
                total = old.coefficient + term.coefficient
                term = Term(
                    total * (abs(total) > 1e-9 * abs(old.coefficient)), term.factors, old.is_free or term.is_free
                )
            found[term.factors] = term
    kept = [term for term in found.values() if term.coefficient]
    logs = [t for t in kept if not t.is_free and _only(t, "log") and len(t.factors[0].terms) == 1]
    if len(logs) > 1:
        parts = (applied("sum", *term.factors[0].terms, power=term.coefficient) for term in logs)
        return _flat((*(term for term in kept if term not in logs), plain(applied("log", plain(*parts)))), signed)
    return tuple(sorted(kept, key=lambda term: "".join(map(_shape, term.factors))))


def _only(term: Term, function: str) -> bool:
    """Whether a term is a number times this function."""
    return len(term.factors) == 1 and term.factors[0].function == function and term.factors[0][1:] == (1, True, False)


def _unbracketed(term: Term) -> Sum:
    """A number times a sum is multiplied out, unless that would untie constants."""
    if _only(term, "sum"):
        inner = term.factors[0].terms
        if not term.is_free or sum(not part.is_free for part in inner) <= 1:
            return tuple(part.scaled(term.coefficient, term.is_free) for part in inner)
    return (term,)


def _normal_term(term: Term, signed: Collection[int]) -> Term:
    result, exponent, brackets = Term(term.coefficient, (), term.is_free), [], []
    for factor in term.factors:
        if not isinstance(factor.base, Group):
            result = result.times(factor)
        elif factor.function == "exp":
            exponent += [inner.scaled(factor.power, factor.is_free) for inner in factor.terms]
        elif factor.power or factor.is_free:
            inner = _flat(factor.terms, signed) if factor.function == "sum" else normal(factor.terms, signed)
            if factor.function != "sum":
                result = _absorbed(result, _function_of(factor.function, inner), factor)
            elif len(inner) > 1:
                brackets.append(factor._replace(base=Group("sum", inner)))
            else:
                result = _absorbed(result, inner[0] if inner else Term(0.0), factor)
    if exponent:
        result = _times_exp(result, normal(tuple(exponent), signed))
    for bracket in merged(brackets):
        result = _times_bracket(result, bracket, signed)
    factors = (f if f.function or f.base in signed else f._replace(is_odd=f.power % 2 == 1) for f in result.factors)
    return Term(result.coefficient, merged(factors), result.is_free or any(f.is_free for f in result.factors))


def _absorbed(term: Term, inner: Term, how: Factor) -> Term:
    """`term` times `inner`, which is raised as the factor `how` is."""
    number = float(np.float_power(abs(inner.coefficient), how.power)) * (
        -1 if how.is_odd and inner.coefficient < 0 else 1
    )
    return term.scaled(number, inner.is_free).times(*power_of(inner.factors, how.power, how.is_odd, how.is_free))


def _function_of(function: str, terms: Sum) -> Term:
    if not any(term.factors for term in terms):
        return Term(float(getattr(np, function)(sum(term.coefficient for term in terms))))
    if function != "log" and next(term for term in terms if term.factors).coefficient < 0:
        return plain(applied(function, *(term.scaled(-1) for term in terms)), sign=1 if function == "cos" else -1)
    return plain(applied(function, *terms))


def _times_exp(term: Term, exponent: Sum) -> Term:
    kept = []
    for part in exponent:
        if not part.factors and (term.is_free or len(exponent) == 1) and abs(part.coefficient) < 200:
            term = term.scaled(math.exp(part.coefficient), True)
        elif _only(part, "log"):
            inner = part.factors[0].terms
            how = Factor(Group("sum", inner), part.coefficient, False, part.is_free)
            term = _absorbed(term, inner[0], how) if len(inner) == 1 else term.times(how)
        else:
            kept.append(part)
    return term.times(applied("exp", *kept)) if kept else term


def _times_bracket(term: Term, bracket: Factor, signed: Collection[int]) -> Term:
    """Powers move across the bracket to where they cost least, and one coefficient within it becomes 1."""
    inner = bracket.terms
    if not bracket.is_free and (common := _common_part(inner, merged(term.factors), bracket, signed)):
        inverse = power_of(common, -1)
        inner = _flat(tuple(part.times(*inverse) for part in inner), signed)
        term = _absorbed(term, plain(*common), bracket)
    sizes = [abs(part.coefficient) for part in inner if not part.is_free]
    n_exact, usual = len(sizes), max(sizes, key=sizes.count, default=1)
    if sizes.count(usual) > sizes.count(1) and (term.is_free or bracket.power == 1):
        term, inner = _absorbed(term, plain(sign=usual), bracket), tuple(part.scaled(1 / usual) for part in inner)
    if inner and (n_exact == 0 or (n_exact == 1 and term.is_free)):
        is_shift = len(inner) == 2 and not inner[0].factors and [f[1:2] for f in inner[1].factors] == [(1,)]
        anchor = int(is_shift and not inner[1].factors[0].function)  # x + b, but 1 + b*x**2
        term, inner = _absorbed(term, Term(abs(inner[anchor].coefficient)), bracket), anchored(inner, anchor)
    return term.times(bracket._replace(base=Group("sum", inner)))


def anchored(terms: Sum, anchor: int) -> Sum:
    """The sum over the size of one of its coefficients."""
    size, factors, _ = terms[anchor]
    if not size:  # it underflowed
        return terms
    scaled = tuple(term.scaled(1 / abs(size), True) for term in terms)
    return spliced(scaled, anchor, plain(*factors, sign=math.copysign(1, size)))


def _common_part(inner: Sum, outer: Monomial, bracket: Factor, signed: Collection[int]) -> Monomial:
    common = []
    for base in dict.fromkeys(factor.base for term in inner for factor in term.factors):
        absent = Factor(base, 0.0, False)
        within = [next((f for f in term.factors if f.base == base), absent) for term in inner]
        outside = next((f for f in outer if f.base == base), absent)
        if absent.function == "exp" or any(factor.is_free for factor in (*within, outside)):
            continue
        each, costs = factor_cost(raised(base)), {}
        for shift in dict.fromkeys((absent, *within)):
            left = [(f.power - shift.power, f.is_odd != shift.is_odd) for f in within]
            left.append(
                (outside.power + shift.power * bracket.power, outside.is_odd != (shift.is_odd and bracket.is_odd))
            )
            costs[shift] = sum(each + power_cost(power) for power, _ in left if power)
            costs[shift] += KINK_COST * (base in signed) * sum(power % 2 != is_odd for power, is_odd in left)
        if (best := min(costs, key=costs.__getitem__)).power:
            common.append(best)
    return tuple(common)
