"""Laws that are products. The logarithm of one is a sum, so its powers come from a linear regression."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Sequence
from functools import cached_property
from itertools import combinations, combinations_with_replacement, islice, product
from typing import NamedTuple

import numpy as np

from pymoo_trees.proposers.solver_rows import TINY, Rows, logarithm, regress
from pymoo_trees.proposers.solvers.pursuit import Pursuit, Remainder, eliminations, unit
from pymoo_trees.proposers.terms import (
    ONE,
    Factor,
    Group,
    Monomial,
    Sum,
    Term,
    applied,
    factor_cost,
    plain,
    power_of,
    raised,
)


class Bend(NamedTuple):
    """A function by which a law may depart from a power law. `write` gives it as a base."""

    needs: str
    values: Callable[[np.ndarray], np.ndarray]
    write: Callable[[Term], Group]
    signs: tuple[int, ...] = (1,)


def _called(name: str) -> Bend:
    return Bend(name, getattr(np, name), lambda u: Group(name, (u,)))


_BINOMIAL = Bend("sum", lambda u: 1 + u, lambda u: Group("sum", (ONE, u)), (1, -1))
_CATENARY = Bend("exp", np.cosh, lambda u: Group("sum", tuple(plain(applied("exp", u.scaled(by))) for by in (1, -1))))
_WAVES = (_called("sin"), _called("cos"))
_BENDS = (
    _BINOMIAL,
    Bend("exp", np.expm1, lambda u: Group("sum", (plain(sign=-1), plain(applied("exp", u)))), (1, -1)),
    Bend("exp", lambda u: 1 + np.exp(u), lambda u: Group("sum", (ONE, plain(applied("exp", u))))),
    _CATENARY,
    Bend("log", np.log1p, lambda u: Group("log", (ONE, u))),
    _called("log"),
    _called("tanh"),
    *_WAVES,
)
_ANGLES = (0.5, 1.0, 2.0, np.pi, 2 * np.pi)  # multiples that are common in waves, which no coarse grid would meet
_MOST_MONOMIALS = 2500


def power_law(rows: Rows, target: np.ndarray, weights: np.ndarray, bases: Sequence[Group] = ()) -> Term:
    """The product of free powers of all columns and `bases`. Which of them lend it their sign is solved apart."""
    every: list[int | Group] = [*range(rows.width), *bases]
    values = np.nan_to_num(np.array([rows.base(base) for base in every]))
    usable = np.flatnonzero(((values != 0) | (weights == 0)).all(axis=1))
    every, values = [every[at] for at in usable], values[usable]
    size, *powers = regress(np.vstack([rows.ones, logarithm(values)]) * weights, logarithm(target) * weights).tolist()
    negative = np.flatnonzero((values < 0).any(axis=1))[-9:]
    bits = 1 << np.arange(len(negative))
    votes = np.bincount(bits @ (values[negative] < 0), np.sign(target) * weights, 2 ** len(negative))
    for _ in bits:  # Walsh and Hadamard's transform: the agreement with the sign of each subset's product
        votes = np.concatenate([votes[::2] + votes[1::2], votes[::2] - votes[1::2]])
    odd = negative[(best := abs(votes).argmax()) & bits > 0]
    factors = tuple(Factor(base, powers[at], at in odd, True) for at, base in enumerate(every))
    return Term(float(np.copysign(np.exp(size), votes[best])), factors)


def log_weights(rows: Rows, knee: float) -> np.ndarray:
    """One over the noise in the target's logarithm."""
    return unit(abs(rows.y) * rows.slopes(rows.y, knee))


class _Library:
    """The logarithms of many bends of monomials, in single precision, each less the power law that is nearest."""

    def __init__(self, rows: Rows, functions: Collection[str]) -> None:
        self.rows, self.functions = rows, functions
        self.blocks: list[np.ndarray] = [np.zeros((0, len(rows)), np.float32)]
        self.entries: list[tuple[Bend, float, Monomial]] = []
        self.costs: list[float] = []
        self.axes = Remainder.of(rows.y, np.vstack([rows.ones, rows.logs[rows.nonzero]])).axes.astype(np.float32)

    def add(
        self, bends: Sequence[Bend], monomials: Sequence[Monomial], exact: Sequence[float], scaled: Sequence[float] = ()
    ) -> _Library:
        """Each monomial times each `exact` number, and times those that give it a `scaled` size in a typical row."""
        if not monomials:
            return self
        values = np.array([self.rows.product(monomial) for monomial in monomials])
        typical = np.median(abs(values), axis=1, keepdims=True) + TINY if len(scaled) else np.ones((len(values), 1))
        sizes = np.hstack([np.tile(exact, (len(values), 1)), np.array(scaled) / typical]).ravel()
        n_each = len(sizes) // len(values)
        arguments = (np.repeat(values, n_each, axis=0) * sizes[:, None]).astype(np.float32)
        costs = np.repeat([sum(map(factor_cost, monomial)) for monomial in monomials], n_each) + 2.0 * (sizes != 1)
        self.rows.meter.spend(arguments.size * len(bends) / 500)
        is_slow = arguments.std(axis=1) < 50
        for bend in bends:
            for sign in bend.signs if bend.needs in ("sum", *self.functions) else ():
                logs = np.log(abs(bend.values(sign * arguments)) + 1e-30)
                logs -= logs @ self.axes.T @ self.axes
                spreads = np.einsum("ij,ij->i", logs, logs)
                kept = np.flatnonzero((spreads > 1e-8) & (spreads < 1e12) & (is_slow | (bend not in _WAVES)))
                self.blocks.append(logs[kept])
                self.entries += [(bend, sign * sizes[at], monomials[at // n_each]) for at in kept.tolist()]
                self.costs += (costs[kept] + 3.0 * (bend is not _BINOMIAL)).tolist()
        return self

    @cached_property
    def _matrices(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        logs, self.blocks = np.vstack(self.blocks), []
        return logs, logs * logs, np.array(self.costs)

    def best(self, remainder: Remainder, pull: np.ndarray, count: int) -> list[Group]:
        """Few are of one bend, so that a lucky kind cannot crowd out the others."""
        if not self.entries:
            return []
        logs, squares, costs = self._matrices
        self.rows.meter.spend(logs.size / 5e3)
        gains = np.nan_to_num(remainder.gains(unit(pull)[None], logs, squares)[0])
        found: dict[tuple[Bend, Monomial], Group] = {}
        for at in np.argsort(costs - gains * min(1, 100 / (gains.max() + 1)), kind="stable")[:400].tolist():
            bend, size, monomial = self.entries[at]
            if len(found) < count and sum(other is bend for other, _ in found) < 2 + (bend is _BINOMIAL):
                found.setdefault(
                    (bend, monomial),
                    bend.write(
                        Term(float(size), monomial, bool(abs(size) != 1 or bend not in (_BINOMIAL, _CATENARY, *_WAVES)))
                    ),
                )
        return list(found.values())


class Products:
    """Scans for a factor that is no power of a column, with the columns' logarithms projected out of the target's."""

    def __init__(self, pursuit: Pursuit, functions: Collection[str]) -> None:
        self.rows, self.pursuit, self.functions = pursuit.rows, pursuit, functions

    @cached_property
    def library(self) -> _Library:
        def monomials(size: int, powers: Sequence[int]) -> list[Monomial]:
            choices = product(combinations(range(self.rows.width), size), product(powers, repeat=size))
            return [tuple(map(raised, columns, chosen)) for columns, chosen in islice(choices, _MOST_MONOMIALS)]

        steps = [step for step in self.pursuit.steps if step and step[0].power == 1]
        waves = [step for step in steps if step[0].function in ("sin", "cos")][:80]
        differences = [step for step in steps if step[0].function == "sum"]
        columns, simple = monomials(1, (1,)), monomials(1, (1, -1)) + monomials(2, (1, -1))
        ratios = [m for size in (1, 2, 3) for m in monomials(size, (1, -1, 2, -2)) if m[0].power > 0]
        library = _Library(self.rows, self.functions).add(_BENDS, simple, (1.0,), (0.1, 0.5, 2.0))
        library.add(_WAVES, simple + differences, _ANGLES)
        library.add(_WAVES, [m + c for m in differences for c in columns][:300], _ANGLES[:3])
        library.add(_WAVES, monomials(3, (1, -1))[:500], _ANGLES if self.rows.width < 6 else _ANGLES[:3])
        return library.add([_BINOMIAL], ratios + waves + [wave + c for wave in waves for c in columns], (1.0,))

    def proposals(
        self, knee: float, bases: Sequence[Group] = (), hints: Sequence[Monomial] = (), is_wide: bool = True
    ) -> Iterator[Sum]:
        """Power laws in the columns, the `bases` and one new factor. `hints` are monomials that it may depend on.

        Unless the scan `is_wide`, only the monomials that the residual points to are tried.
        """
        rows, weights = self.rows, log_weights(self.rows, knee)
        known = np.vstack([rows.ones, rows.logs, *(logarithm(rows.base(base)) for base in bases)]) * weights
        target = logarithm(rows.y) * weights
        remainder = Remainder.of(target, known)
        exponents = self.pursuit.best(remainder, weights, 3)
        for monomial in exponents if "exp" in self.functions else ():
            rate = regress(np.vstack([known, rows.product(monomial) * weights]), target)[-1]
            decay = applied("exp", Term(float(rate), monomial))
            yield (power_law(rows, rows.y / rows.factor(decay), weights, bases).times(decay),)
        leads = [*self._directions(known, target, weights), *exponents[:2], *hints]
        leads = list(dict.fromkeys(power_of(lead, sign) for lead in leads if lead for sign in (1, -1)))
        found = _Library(rows, self.functions).add(_BENDS, leads, (1.0,), np.geomspace(0.01, 30, 10).tolist())
        for base in found.best(remainder, weights, 14) + (self.library.best(remainder, weights, 6) if is_wide else []):
            yield (power_law(rows, rows.y, weights, [*bases, base]),)

    def joint_proposals(self, knee: float) -> Iterator[Sum]:
        """Power laws with several factors at once, where each would hide the others from a scan for one."""
        rows, weights = self.rows, log_weights(self.rows, knee)
        target, columns = logarithm(rows.y) * weights, np.vstack([rows.ones, rows.logs]) * weights
        left = Remainder.of(target, columns)

        def vectors(bases: Sequence[Group]) -> np.ndarray:
            logs = np.reshape([logarithm(rows.base(base)) * weights for base in bases], (-1, len(rows)))
            return unit(logs - logs @ left.axes.T @ left.axes)

        simple = list(dict.fromkeys(f.base for step in self.pursuit.steps for f in step if isinstance(f.base, Group)))
        gathered = [simple[at] for at in np.argsort(-abs(vectors(simple) @ left.residual), kind="stable")[:20]]
        if not gathered or len(rows) <= 100:
            return

        def subsets_of(bases: list[Group]) -> dict[int, tuple[Group, ...]]:
            costs = np.array([factor_cost(raised(base)) for base in bases])
            steps = eliminations(vectors(bases), left.residual, costs, 3)
            return {len(chosen): tuple(bases[at] for at in chosen) for chosen, _ in steps}

        plainest = subsets = subsets_of(gathered)
        for size in (0, 1, 2, 3, -1):
            given = gathered[:30] if size < 0 else subsets.get(size, ())
            new = self.library.best(Remainder.of(target, np.vstack([columns, vectors(given)])), weights, 8)
            subsets = subsets_of(gathered := list(dict.fromkeys([*new, *gathered])))
        for bases in dict.fromkeys([*plainest.values(), *subsets.values()]):
            yield (power_law(rows, rows.y, weights, bases),)

    def summed_series(self, knee: float, corrections: Sequence[Term]) -> Iterator[Sum]:
        """A small correction may begin the series of a bend, which is too slight for a scan in single precision."""
        rows, weights = self.rows, log_weights(self.rows, knee)
        for size, monomial, _ in corrections:
            arguments = [Term(abs(size), monomial)]
            if not any(factor.power % 2 for factor in monomial):
                root = tuple(raised(factor.base, factor.power / 2) for factor in monomial)
                arguments.append(Term(abs(size) ** 0.5, root))
            for bend, argument in product(_BENDS, arguments):
                for sign in bend.signs if bend.needs in ("sum", *self.functions) else ():
                    for power in (1, -1):
                        factor = raised(bend.write(argument.scaled(2 * sign)), power)
                        yield (power_law(rows, rows.y / rows.factor(factor), weights).times(factor),)

    def _directions(self, known: np.ndarray, target: np.ndarray, weights: np.ndarray) -> Iterator[Monomial]:
        """A function of one monomial curves the logarithm along that monomial's powers, and in no other direction."""
        rows, columns = self.rows, self.rows.nonzero
        pairs = list(combinations_with_replacement(range(len(columns)), 2))
        if not pairs or len(pairs) + len(known) > len(rows) / 2:
            return
        logs, (first, second) = rows.logs[columns] - rows.logs[columns].mean(axis=1, keepdims=True), np.array(pairs).T
        curvature = np.zeros((len(columns), len(columns)))
        curvature[first, second] = regress(np.vstack([known, logs[first] * logs[second] * weights]), target)[
            len(known) :
        ]
        spreads = logs.std(axis=1) + 1e-9
        sizes, turns = np.linalg.eigh((curvature + curvature.T) * np.outer(spreads, spreads))
        turn = turns[:, abs(sizes).argmax()]
        direction = np.where(abs(turn) > 0.12, turn / spreads, 0.0)
        for largest in (1, 2):
            powers = np.round(direction * largest / abs(direction).max()).tolist()
            yield tuple(raised(column, power) for column, power in zip(columns, powers, strict=True) if power)
