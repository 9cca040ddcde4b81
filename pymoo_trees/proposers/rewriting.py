"""Ways to say nearly the same more briefly: exact powers and coefficients, fewer parts, and other brackets."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from itertools import combinations

import numpy as np

from pymoo_trees.proposers.quick_fits import Fit, Slot
from pymoo_trees.proposers.solver_rows import TINY, Rows
from pymoo_trees.proposers.terms import (
    COLUMN_COST,
    FREE_POWER_COST,
    POWER_COSTS,
    Factor,
    Group,
    Sum,
    Term,
    anchored,
    applied,
    has_constants,
    merged,
    plain,
    power_cost,
    power_of,
    spliced,
    sums_in,
    with_sum,
)

_POWERS = np.array([0.0, *POWER_COSTS, *(-power for power in POWER_COSTS)])
_POWER_COSTS = np.array([COLUMN_COST + power_cost(power) if power else 0.0 for power in _POWERS])
_NUMBERS = np.array([1.0, 2.0, 0.5, 3.0, 4.0, 0.25])
_NUMBER_COSTS = np.array([0.0, 2.0, 2.0, 3.5, 3.5, 3.5])
_RATES = np.log([2.0, 3.0, 5.0, 7.0, 10.0])  # of exponentials with a whole base
_MOST_TERMS = 12
_SHARP = 0.03  # a coefficient known less well than this share of itself is 1 only by chance; other numbers need a tenth


def freed(terms: Sum, columns: Sequence[int] = (), is_deep: bool = True, is_bracket: bool = False) -> Sum:
    """Every coefficient and power is free, and `columns` join each term at the power 0.

    In a bracket, one term stays as it is, since the term outside can do its job.
    """
    anchor = min(range(len(terms)), key=lambda at: terms[at].is_free) if is_bracket and terms else -1
    result = []
    for at, term in enumerate(terms):
        factors = []
        for factor in term.factors:
            if factor.function and is_deep:
                inner = freed(factor.terms, columns, True, factor.function == "sum")
                factor = factor._replace(base=Group(factor.function, inner))
            factors.append(factor._replace(is_free=at != anchor and factor.function != "exp"))
        present = [factor.base for factor in factors]
        if at != anchor:
            factors += [Factor(column, 0.0, False, True) for column in columns if column not in present]
        result.append(Term(term.coefficient, tuple(factors), at != anchor))
    return tuple(result)


def with_round_powers(fit: Fit, doubt: float = 1.0, is_forced: bool = False) -> Sum:
    """The powers are exact wherever their errors allow it, or everywhere. `doubt` multiplies the noise's variance."""
    choices = {}
    for at, slot in enumerate(fit.slots):
        if slot.factor is not None:
            kinks = fit.kink_cost * slot.changes_sign
            costs = _POWER_COSTS + kinks * (slot.factor.is_odd != _POWERS % 2)
            costs[0] += 1e6 * (slot.changes_sign and slot.factor.is_odd)
            staying = 1e5 if is_forced else COLUMN_COST + FREE_POWER_COST + kinks + fit.digits[at]
            choices[at] = _POWERS, costs, staying
    return _rounded(fit, choices, doubt, 0.03 if is_forced else 1e-6) if choices else fit.terms


def with_round_coefficients(fit: Fit) -> Sum:
    """Coefficients that are known sharply, and agree with a small whole number or its reciprocal, are exact."""
    if not any(slot.role == "coefficient" for slot in fit.slots):
        return fit.terms
    choices, errors = {}, np.sqrt(abs(_covariance(fit, 1.0).diagonal()))
    for at, (slot, value) in enumerate(zip(fit.slots, fit.values, strict=True)):
        if slot.role == "coefficient" and errors[at] < _SHARP * abs(value):
            numbers, costs = _round_numbers(slot, abs(value), errors[at])
            costs = np.where((numbers == 1) | (errors[at] < _SHARP / 10 * abs(value)), costs, 1e6)
            choices[at] = numbers * np.sign(value), costs, min(math.log(abs(value) / (errors[at] + TINY)), 9.0)
    return _rounded(fit, choices, 1.0, 1e-11) if choices else fit.terms


def _round_numbers(slot: Slot, size: float, error: float) -> tuple[np.ndarray, np.ndarray]:
    if slot.function == "exp":
        return np.append(_NUMBERS, _RATES), np.append(_NUMBER_COSTS, np.full(len(_RATES), 7.0))
    if error < 1e-8 * size and 0.1 < size < 10 and np.round(6 * size) / 6 not in _NUMBERS:
        # an exact fit would take any detour to save a constant's digits
        return np.append(_NUMBERS, np.round(6 * size) / 6), np.append(_NUMBER_COSTS, 5.0)
    return _NUMBERS, _NUMBER_COSTS


def _covariance(fit: Fit, doubt: float) -> np.ndarray:
    precision = fit.jacobian @ fit.jacobian.T / (fit.variance * doubt)
    precision += np.diag([0.0 if slot.role == "coefficient" else 0.05 for slot in fit.slots])  # powers are small
    scales = 1 / np.sqrt(precision.diagonal() + TINY)
    scales = np.outer(scales, scales)
    return np.linalg.inv(np.nan_to_num(precision * scales) + 1e-13 * np.eye(len(scales))) * scales


def _rounded(fit: Fit, choices: dict[int, tuple[np.ndarray, np.ndarray, float]], doubt: float, slack: float) -> Sum:
    """Fix the clearest number, move the others as their covariance says, and so on.

    Each of the `choices` holds the round values, their costs, and the cost of staying free.
    """
    values, covariance, exact = fit.values.copy(), _covariance(fit, doubt), {}
    size = max(len(numbers) for numbers, _, _ in choices.values())
    grid, prices = np.zeros((len(choices), size)), np.full((len(choices), size), np.inf)
    for row, (numbers, costs, _) in enumerate(choices.values()):
        grid[row, : len(numbers)], prices[row, : len(numbers)] = numbers, costs
    slots, staying = np.array(list(choices)), np.array([choice[2] for choice in choices.values()])
    for _ in choices:
        spreads = abs(covariance[slots, slots]) + slack**2
        costs = prices + (grid - values[slots, None]) ** 2 / (2 * spreads[:, None])
        first, second = np.partition(costs, 1, axis=1)[:, :2].T
        margins = np.minimum(second, staying) - first
        if not margins[row := int(np.nan_to_num(margins, nan=-1.0).argmax())] >= 0:
            break
        at, staying[row] = int(slots[row]), -np.inf
        exact[at] = float(grid[row, costs[row].argmin()])
        lever = covariance[at] / (covariance[at, at] + TINY)
        values += lever * (exact[at] - values[at])
        covariance = covariance - np.outer(lever, covariance[at])
    return fit.at(values, exact)


def rewritings(formula: Sum, rows: Rows) -> Iterator[Sum]:
    """Formulas that are one step away and may be shorter. Each still has to be fitted and judged."""
    for path, function, terms in sums_in(formula):
        for new in (*_ties(terms), *_squares(terms, function), *_gatherings(terms), *_expansions(terms, function)):
            yield with_sum(formula, path, new)
        for at, term in enumerate(terms):
            if len(terms) > 1:
                yield with_sum(formula, path, spliced(terms, at))
            for cleared in _cleared(term):
                yield with_sum(formula, path, spliced(terms, at, cleared))
            for place in range(len(term.factors)):
                for new in _without(term, place, rows):
                    yield with_sum(formula, path, spliced(terms, at, *new))


def _without(term: Term, place: int, rows: Rows) -> Iterator[Sum]:
    """What may stand for a term if one of its factors is dropped or written otherwise."""
    factor, rest = term.factors[place], term._replace(factors=spliced(term.factors, place))
    yield (rest.scaled(float(np.median(rows.factor(factor))), True),)
    inner = factor.terms
    if factor.function in ("sin", "cos") and len(inner) > 1 and not inner[0].factors:
        quarters = round(inner[0].coefficient / (math.pi / 2)) + (factor.function == "cos")
        wave = factor._replace(base=Group("cos" if quarters % 2 else "sin", inner[1:]))
        yield (rest.scaled(-1 if quarters % 4 > 1 and factor.is_odd else 1).times(wave),)
    if factor.function in ("sin", "tanh"):
        yield (rest.times(factor._replace(base=Group("sum", inner))),)
    if factor.function != "sum":
        return
    if factor[1:] == (1, True, False):
        yield tuple(part.scaled(rest.coefficient, rest.is_free).times(*rest.factors) for part in inner)
    for at, part in enumerate(inner if term.is_free and not factor.is_free else ()):
        size = abs(term.coefficient) * np.float_power(
            abs(part.coefficient), factor.power
        )  # outside, were this part's 1
        if part.is_free and abs(size - 1) < _SHARP:
            bracket = factor._replace(base=Group("sum", anchored(inner, at)))
            yield (plain(*rest.factors, bracket, sign=math.copysign(1, term.coefficient)),)


def _cleared(term: Term) -> Iterator[Term]:
    """A ratio of two brackets, with both multiplied by something that one of them divides by."""
    brackets = [factor for factor in term.factors if factor.function == "sum" and factor.is_natural]
    if len(brackets) == 2 and not sum(bracket.power for bracket in brackets):
        rest = term._replace(factors=tuple(factor for factor in term.factors if factor not in brackets))
        for divisor in dict.fromkeys(f for b in brackets for part in b.terms for f in part.factors if f.power < 0):
            by = power_of([divisor], -1)
            yield rest.times(*(applied("sum", *(t.times(*by) for t in b.terms), power=b.power) for b in brackets))


def _ties(terms: Sum) -> Iterator[Sum]:
    """Terms whose coefficients agree in size share one. Curves with settings of their own agree only by chance."""
    fitted = [term for term in terms if term.is_free and not any(map(has_constants, term.factors))]
    for at, first in enumerate(fitted):
        size = abs(first.coefficient)
        alike = [term for term in fitted[at:] if abs(abs(term.coefficient) - size) < 0.1 * size]
        if len(alike) > 1:
            inner = (plain(*term.factors, sign=math.copysign(1, term.coefficient)) for term in alike)
            yield (*(term for term in terms if term not in alike), Term(size, (applied("sum", *inner),)))


def _gatherings(terms: Sum) -> Iterator[Sum]:
    """Terms that share a factor go into a bracket."""
    shared = dict.fromkeys(tuple(t for t in terms if factor in t.factors) for term in terms for factor in term.factors)
    for some in shared:
        if 1 < len(some) < len(terms):
            yield (*(term for term in terms if term not in some), plain(applied("sum", *some)))


def _expansions(terms: Sum, function: str) -> Iterator[Sum]:
    """The sum multiplied out, as it is and over each of its denominators, so that what can cancel does."""
    brackets = dict.fromkeys(f for term in terms for f in term.factors if f.function == "sum" and not f.is_free)
    if brackets and function != "exp" and len(expanded := _multiplied_out(terms)) <= _MOST_TERMS:
        yield expanded
    for below in brackets if len(terms) > 1 else ():
        if below.power < 0:
            above = (term._replace(factors=merged(term.factors + power_of([below], -1))) for term in terms)
            if len(expanded := _multiplied_out(tuple(above))) <= _MOST_TERMS:
                yield (plain(applied("sum", *expanded), below),)


def _multiplied_out(terms: Sum) -> Sum:
    found: list[Term] = []
    for term in terms:
        parts = [term._replace(factors=())]
        for factor in term.factors:
            if factor.function == "sum" and factor.is_natural and factor.power in (1, 2) and len(parts) <= _MOST_TERMS:
                for inner in [_multiplied_out(factor.terms)] * int(factor.power):
                    parts = [a.scaled(b.coefficient, b.is_free).times(*b.factors) for a in parts for b in inner]
            else:
                parts = [part.times(factor) for part in parts]
        found += parts
    return tuple(found)


def _squares(terms: Sum, function: str) -> Iterator[Sum]:
    """Completed squares: ``a*u**2 + b*u*v`` is ``a*(u + b/(2*a)*v)**2``, less a multiple of ``v**2``."""
    for pair in combinations(terms, 2):
        for square, cross in (pair, pair[::-1]):
            if not square.factors or any(f.is_free or f.power % 2 for f in square.factors) or not square.coefficient:
                continue
            root = tuple(Factor(f.base, f.power / 2, f.power % 4 == 2) for f in square.factors)
            other = merged((*cross.factors, *power_of(root, -1)))
            ratio, rest = cross.coefficient / (2 * square.coefficient), [term for term in terms if term not in pair]
            whole = Term(square.coefficient, (applied("sum", plain(*root), Term(ratio, other), power=2),))
            remainder = Term(-square.coefficient * ratio * ratio, merged(power_of(other, 2)))
            twins = [term for term in rest if term.factors == remainder.factors]
            if twins and abs(twins[0].coefficient + remainder.coefficient) < 0.1 * abs(remainder.coefficient):
                yield (whole, *(term for term in rest if term not in twins))
            elif twins or (function == "exp" and not other):
                yield (whole, remainder, *rest)
