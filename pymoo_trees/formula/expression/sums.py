"""Sums of products, and how to write one with the fewest nodes."""

from __future__ import annotations

import math
from collections.abc import Iterable

from pymoo_trees.formula.expression.dag import NodeStore
from pymoo_trees.formula.expression.fitted import is_fitted

Monomial = tuple[tuple[int, float], ...]
"""A product of (node, exponent) pairs, in order of node."""
Sum = dict[Monomial, float]
"""The coefficient, never 0, of each monomial. The constant belongs to the empty monomial. Sums are not changed."""

# A longer sum is no longer taken apart, which keeps folding linear in time.
MAX_TERMS = 64
MAX_FACTORING_DEPTH = 8
SNAP = 1e-9
ROUNDING = 1e-15


def constant(number: float) -> Sum:
    return {(): number} if number else {}


def is_constant(value: Sum) -> bool:
    return not value or (len(value) == 1 and () in value)


def snapped(number: float, tolerance: float = SNAP) -> float:
    """The nearest whole or half number other than 0, if it is within the tolerance or within rounding."""
    if 1e-3 < number % 0.5 < 0.499 or is_fitted(number) or not 0.25 < abs(number) < 1e12:
        return number
    nearest = round(2 * number) / 2
    return nearest if abs(number - nearest) <= tolerance + ROUNDING * abs(number) else number


def is_tame(coefficient: float) -> bool:
    """Whether a coefficient can move through a product with no risk of overflow."""
    return 1e-100 < abs(coefficient) < 1e100


def accumulate(total: Sum, part: Sum, weight: float) -> None:
    """Add weight * part to the total. Terms that cancel to within rounding vanish."""
    for monomial, coefficient in part.items():
        coefficient *= weight
        if monomial not in total:
            if coefficient:
                total[monomial] = coefficient
            continue
        merged = total[monomial] + coefficient
        if not is_fitted(merged) and abs(merged) <= ROUNDING * abs(float(coefficient)) < math.inf:
            del total[monomial]
        else:
            total[monomial] = merged


def tidied(value: Sum, divisor: float = 1.0) -> Sum:
    """The sum over the divisor, with its terms in a standard order and its numbers snapped."""
    # A large constant may be cancelling a large input, which magnifies any change to a coefficient.
    tolerance = SNAP / (1 + abs(float(value.get((), 0.0)) / float(divisor)))
    tidy = {}
    for monomial in sorted(value):
        number = value[monomial] / divisor
        tidy[monomial] = number if 1e-3 < number % 0.5 < 0.499 else snapped(number, tolerance if monomial else 0.0)
    return tidy


def best_divisor(terms: Iterable[tuple[Monomial, float]], positive: bool = False) -> tuple[float, int]:
    """The number by which to divide the terms so that most coefficients vanish, and the nodes that this saves."""
    costs = {1.0: 0}
    for monomial, coefficient in terms:
        if monomial and 1e-50 < (coefficient if positive else abs(coefficient)) < 1e50:
            costs[coefficient] = costs.get(coefficient, 0) + (2 if len(monomial) == 1 else 1)
    divisor = max(costs, key=costs.__getitem__)
    return divisor, costs[divisor] - costs[1.0]


class TermWriter(NodeStore):
    """Turns sums into nodes, pulling out common factors and coefficients where that saves nodes."""

    def __init__(self) -> None:
        super().__init__()
        self.sums: dict[int, Sum] = {}  # the terms of each node that stands for a sum in a product

    def write(self, value: Sum, is_result: bool = False) -> int:
        if len(value) > 1:
            value = self._factored(tidied(value), 0)
        if len(value) > 1:
            divisor, saving = best_divisor(value.items())
            is_clearer = _is_difference if is_result else _cancels  # a result reads best as a plain sum
            if saving > 2 or (saving == 2 and is_clearer(value, divisor)):
                return self._term(divisor, ((self._sum(tidied(value, divisor)), 1.0),))
            return self._sum(value)
        for monomial, coefficient in value.items():
            return self._term(snapped(coefficient, SNAP if monomial else 0.0), monomial)
        return self.node("number", (), 0.0)

    def split(self, value: Sum, positive: bool = False, depth: int = 0) -> tuple[float, Monomial]:
        """The value as a coefficient and a monomial. A sum becomes one factor, scaled to need few coefficients."""
        if len(value) > 1:
            terms = tidied(value)
            value = self._factored(terms, depth)
            if len(value) > 1:
                divisor, _ = best_divisor(value.items(), positive)
                scaled = value if divisor == 1 else tidied(value, divisor)
                base = self._sum(scaled)
                if len(terms) <= MAX_TERMS:
                    self.sums[base] = scaled if value is terms else tidied(terms, divisor)
                return divisor, ((base, 1.0),)
        for monomial, coefficient in value.items():
            return coefficient, monomial
        return 0.0, ()

    def sealed(self, value: Sum) -> Monomial:
        """The value as one factor that nothing looks into."""
        return ((self.write(value), 1.0),)

    def opened(self, coefficient: float, monomial: Monomial) -> Sum:
        """A product as a sum. A lone factor that is a sum gives up its terms, so that they can merge with others."""
        if len(monomial) == 1 and monomial[0][1] == 1 and monomial[0][0] in self.sums and is_tame(coefficient):
            return {inner: coefficient * weight for inner, weight in self.sums[monomial[0][0]].items()}
        return {monomial: coefficient} if coefficient else {}

    def _term(self, coefficient: float, monomial: Monomial) -> int:
        node = self.node
        factors = [] if coefficient == 1 and monomial else [node("number", (), coefficient)]
        powers: dict[float, list[int]] = {}
        for base, exponent in monomial:
            if exponent == 1:
                factors.append(base)
            else:
                powers.setdefault(exponent, []).append(base)
        for exponent, bases in powers.items():
            base = bases[0] if len(bases) == 1 else node("mul", tuple(bases))
            factors.append(node("pow", (base, node("number", (), exponent))))
        return factors[0] if len(factors) == 1 else node("mul", tuple(factors))

    def _sum(self, value: Sum) -> int:
        if len(set(value.values())) < len(value):
            value = self._grouped(value)
        terms: list[int] = []
        lead = -1
        for monomial, coefficient in value.items():
            if monomial:
                if lead < 0 and coefficient > 0:
                    lead = len(terms)
                terms.append(self._term(coefficient, monomial))
        if () in value:
            if lead < 0 and value[()] > 0:
                lead = len(terms)
            terms.append(self.node("number", (), value[()]))
        if lead > 0:  # 1 - x reads better than -x + 1
            terms.insert(0, terms.pop(lead))
        return terms[0] if len(terms) == 1 else self.node("add", tuple(terms))

    def _grouped(self, value: Sum) -> Sum:
        """c*a + c*b + d as c*(a + b) + d."""
        groups: dict[float, list[Monomial]] = {}
        for monomial, coefficient in value.items():
            if monomial and coefficient != 1:
                groups.setdefault(coefficient, []).append(monomial)
        value = dict(value)
        for coefficient, members in groups.items():
            if sum(2 if len(monomial) == 1 else 1 for monomial in members) > 3:
                for monomial in members:
                    del value[monomial]
                accumulate(value, {((self._sum(dict.fromkeys(members, 1.0)), 1.0),): 1.0}, coefficient)
        return value

    def _factored(self, value: Sum, depth: int) -> Sum:
        """a*u + b*u*v as u*(a + b*v), for each factor u that is worth it, largest first."""
        if (len(value) == 2 and () in value) or len(value) > MAX_TERMS or depth > MAX_FACTORING_DEPTH:
            return value
        holders: dict[tuple[int, float], list[Monomial]] = {}
        for monomial in value:
            for base, exponent in monomial:
                family = exponent if exponent % 1 else 1.0 if exponent > 0 else -1.0
                holders.setdefault((base, family), []).append(monomial)
        candidates = [
            (-len(members) * self.sizes[base], base, family)
            for (base, family), members in holders.items()
            if len(members) > 1 or (family == 1 and base in self.sums)
        ]
        for _, base, family in sorted(candidates):
            if members := [monomial for monomial in holders[base, family] if monomial in value]:
                value = self._pulled_out(value, base, members, depth)
        return value

    def _pulled_out(self, value: Sum, base: int, members: list[Monomial], depth: int) -> Sum:
        """The sum with this factor pulled out of these terms, or unchanged if that is no smaller."""
        power = min((dict(monomial)[base] for monomial in members), key=abs)
        # The factor may also be there on its own, spread out among the terms.
        multiple = _multiple(value, self.sums[base]) if power == 1 and base in self.sums else 0.0
        if len(members) == 1 and not multiple:
            return value
        rest = {monomial: coefficient for monomial, coefficient in value.items() if monomial not in members}
        inner: Sum = {}
        for monomial in members:
            accumulate(inner, self.opened(value[monomial], _times(monomial, base, -power)), 1.0)
        if multiple:
            accumulate(rest, self.sums[base], -multiple)
            accumulate(inner, {(): multiple}, 1.0)
        factor_size = self.sizes[base] + (0 if power == 1 else 2)
        least = self._size(rest) + bool(rest) + 1 + factor_size + self._size(inner) + (len(inner) > 1)
        if least - (best_divisor(inner.items())[1] > 1) >= self._size(value) + 1:
            return value
        coefficient, monomial = self.split(inner, depth=depth + 1)
        accumulate(rest, {_times(monomial, base, power): 1.0}, coefficient)
        return rest

    def _size(self, value: Sum) -> int:
        """The nodes of the terms as they stand."""
        size = 0
        for monomial, coefficient in value.items():
            size += 1 if not monomial else 2 if coefficient != 1 else len(monomial) > 1
            for base, exponent in monomial:
                size += self.sizes[base] + (0 if exponent == 1 else 2)
        return size


def _cancels(value: Sum, divisor: float) -> bool:
    """Whether c*(year - 2005) or c*(end - start) would lose digits if it were multiplied out."""
    constant = abs(value.get((), 0.0))
    return constant >= max(10, 1000 * abs(divisor)) or -divisor in (value[m] for m in value if m)


def _is_difference(value: Sum, divisor: float) -> bool:
    """Whether the sum is c*(end - start), but for a constant."""
    return sorted(value[monomial] for monomial in value if monomial) == [-abs(divisor), abs(divisor)]


def _multiple(value: Sum, part: Sum) -> float:
    """The c for which all the terms of c * part, its constant aside, are among the value's; otherwise 0."""
    ratio = 0.0
    for monomial, coefficient in part.items():
        if monomial:
            if monomial not in value or not abs(coefficient) > 0:
                return 0.0
            ratio = ratio or value[monomial] / coefficient
            miss = value[monomial] - ratio * coefficient
            if is_fitted(miss) or not abs(miss) < ROUNDING * abs(value[monomial]):
                return 0.0
    # Moving a far larger constant into the sum would drown the one that is there.
    return ratio if abs(ratio * part.get((), 0.0)) <= 1e3 * abs(value.get((), 0.0)) else 0.0


def _times(monomial: Monomial, base: int, exponent: float) -> Monomial:
    powers = dict(monomial)
    powers[base] = powers.get(base, 0.0) + exponent
    return tuple(sorted(power for power in powers.items() if power[1]))
