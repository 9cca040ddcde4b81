"""Buckingham's theorem: a law with no dimensional constant is a scale times a function of dimensionless groups."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np

from pymoo_trees.formula.units.parsing import Unit
from pymoo_trees.formula.units.table_units import TOLERANCE, TableUnits
from pymoo_trees.proposers.solver_rows import ABSOLUTE, Rows, logarithm, regress
from pymoo_trees.proposers.terms import Factor, Group, Sum, Term, cost_of, power_of, raised


class Groups(NamedTuple):
    """Products of the columns: a `scale` that has the target's unit, and `groups` that have none.

    A coefficient converts units, as between cm and m. A column whose unit is unknown is a group by itself.
    """

    scale: Term
    groups: list[Term]

    def reduced(self, rows: Rows, knee: float) -> Rows:
        """The target over the scale, against the groups, with the weights that the noise of this `knee` implies."""
        scale, columns = rows.total((self.scale,)), np.array([rows.total((group,)) for group in self.groups])
        roots = abs(scale) * rows.slopes(rows.y, knee)
        return Rows(columns, rows.y / scale, roots / np.sqrt(np.mean(roots**2)), (ABSOLUTE,))

    def restored(self, terms: Sum) -> Sum:
        """A formula for the reduced rows, as one for the target itself."""
        return (self.scale.times(raised(Group("sum", self._substituted(terms)))),)

    def as_columns(self) -> Groups:
        """For a table whose columns are the groups and then the scale, without their coefficients."""
        *groups, scale = (t._replace(factors=(raised(at),)) for at, t in enumerate([*self.groups, self.scale]))
        return Groups(scale, groups)

    def _substituted(self, terms: Sum) -> Sum:
        def factor(old: Factor) -> Factor:
            if isinstance(old.base, Group):
                return old._replace(base=Group(old.function, self._substituted(old.terms)))
            return old._replace(base=Group("sum", (self.groups[old.base],)))

        return tuple(term._replace(factors=tuple(map(factor, term.factors))) for term in terms)


def find_groups(rows: Rows, units: TableUnits, columns: Sequence[Unit | None]) -> Groups | None:
    """The simplest independent groups, and the scale nearest to the target. `columns` has the units of the rows'.

    There are none if the law needs a constant with a dimension.
    """
    if (target := units.targets[0]) is None:
        return None
    vectors = {at: units.vector(unit)[: units.n_dimensions + 1] for at, unit in enumerate(columns) if unit}
    usable = {at: vector for at, vector in vectors.items() if at in rows.nonzero or units.is_pure(vector)}
    goal = units.vector(target)[: units.n_dimensions + 1]
    scales = [term for term in _products(usable, goal) if _is_real(term, rows)]
    if not scales:
        return None
    found = []
    for at, vector in usable.items():
        for term in _products({other: usable[other] for other in usable if other < at}, -vector):
            whole = term.times(raised(at))
            is_whole = all(factor.power % 1 == 0 for factor in whole.factors)
            found.append(whole if is_whole else _squared(whole))
    groups: list[Term] = []
    powers = np.zeros((0, rows.width))
    for term in sorted(found, key=lambda term: cost_of([term])):
        own = {factor.base: factor.power for factor in term.factors}
        more = np.vstack([powers, [own.get(at, 0.0) for at in range(rows.width)]])
        if _is_real(term, rows) and np.linalg.matrix_rank(more) == len(more):
            groups, powers = [*groups, term], more
    groups += [Term(1.0, (raised(at),), False) for at in range(rows.width) if at not in usable]
    scale = min(scales, key=lambda term: np.var(logarithm(rows.y / rows.total((term,)))))
    logs = np.array([rows.ones, *(logarithm(rows.total((group,))) for group in groups)])
    slopes = regress(logs, logarithm(rows.y / rows.total((scale,))))[1:]
    return Groups(scale, [_upright(group, slope) for group, slope in zip(groups, slopes, strict=True)])


def _upright(group: Term, slope: float) -> Term:
    """A ratio is turned so that the target rises with it, which makes its fitted power positive."""
    powers = [factor.power for factor in group.factors]
    is_turned = slope < 0 and min(powers) < 0 < max(powers) and not any(factor.power % 1 for factor in group.factors)
    return Term(1 / group.coefficient, power_of(group.factors, -1), group.is_free) if is_turned else group


def _products(vectors: dict[int, np.ndarray], goal: np.ndarray) -> Iterator[Term]:
    """Each product of independent columns that has the goal's unit, and needs all of them for that."""
    if abs(goal[:-1]).max(initial=0) < TOLERANCE:
        yield _converted((), goal[-1])
        return
    for size in range(1, len(goal)):
        for chosen in combinations(vectors, size):
            matrix = np.array([vectors[at] for at in chosen]).T
            powers, _, rank, _ = np.linalg.lstsq(matrix[:-1], goal[:-1], rcond=1e-9)
            powers = np.round(12 * powers) / 12
            if rank == size and powers.all() and abs(matrix[:-1] @ powers - goal[:-1]).max() < 1e-5:
                yield _converted(tuple(map(raised, chosen, powers.tolist())), goal[-1] - matrix[-1] @ powers)


def _converted(factors: tuple[Factor, ...], log_size: float) -> Term:
    return Term(1.0, factors, False) if abs(log_size) < TOLERANCE else Term(float(np.exp(-log_size)), factors)


def _squared(term: Term) -> Term:
    factors = tuple(raised(factor.base, 2 * factor.power) for factor in term.factors)
    return Term(term.coefficient * term.coefficient, factors, term.is_free)


def _is_real(term: Term, rows: Rows) -> bool:
    has_signed_root = any(factor.power % 1 and factor.base in rows.signed for factor in term.factors)
    return not has_signed_root and 0 < abs(rows.total((term,))).max() < math.inf
