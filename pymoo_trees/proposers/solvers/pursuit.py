"""Finding the product that best explains a residual. Matrix products score many candidates at once."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterator, Sequence
from itertools import combinations, product
from typing import NamedTuple

import numpy as np

from pymoo_trees.proposers.solver_rows import TINY, Rows
from pymoo_trees.proposers.terms import ONE, Factor, Monomial, applied, factor_cost, merged, plain, raised

EVIDENCE = 20.0  # nats for each factor of e in the squared error: that of few rows, since approximations gain on many
_STRONGEST = 60.0  # nats; larger gains are scaled down to this, or else they would pay for any contrivance
_LARGEST_ANGLE = 40.0


def unit(vectors: np.ndarray) -> np.ndarray:
    """Each vector at length 1, or all zeros if it is not finite."""
    vectors = vectors / (abs(vectors).max(axis=-1, keepdims=True) + TINY)
    vectors = np.where(abs(vectors) > 1e-18, vectors, 0.0)
    return vectors / (np.sqrt((vectors * vectors).sum(axis=-1, keepdims=True)) + TINY)


class Remainder(NamedTuple):
    """What some vectors leave of a target, at length 1, and `axes` that span them."""

    residual: np.ndarray
    axes: np.ndarray

    @classmethod
    def of(cls, target: np.ndarray, vectors: np.ndarray) -> Remainder:
        vectors, target = unit(vectors), unit(target)
        sizes, turns = np.linalg.eigh(vectors @ vectors.T)
        axes = (turns[:, sizes > 1e-12] / np.sqrt(sizes[sizes > 1e-12])).T @ vectors
        for _ in range(2):  # the second pass removes the rounding errors of the first
            target = target - axes @ target @ axes
        return cls(unit(target), axes)

    def gains(self, left: np.ndarray, right: np.ndarray, right_squared: np.ndarray) -> np.ndarray:
        """The nats by which the fit would gain from each product of one of `left` and one of `right`."""
        n_rows, kind = len(self.residual), right.dtype
        weighted = (np.vstack([self.residual, self.axes])[:, None] * left).reshape(-1, n_rows).astype(kind, copy=False)
        overlaps = (weighted @ right.T).reshape(-1, len(left), len(right)) ** 2
        squares = (left * left).astype(kind, copy=False) @ right_squared.T
        novel = np.maximum(squares - overlaps[1:].sum(axis=0), 0) + (1e-10 if kind == np.float64 else 1e-5) * squares
        return -0.5 * n_rows * np.log(np.maximum(1 - overlaps[0] / (novel + 1e-35), 1e-12))


class Pursuit:
    """A beam search that multiplies small factors together, so that no list of all products is needed."""

    def __init__(self, rows: Rows, factors: Sequence[Factor]) -> None:
        self.rows, self.steps = rows, [(), *((factor,) for factor in factors)]
        self.values = unit(np.array([rows.product(step) for step in self.steps]))
        self.squares, self.costs = self.values**2, np.array([_cost(step) for step in self.steps])
        # A product of signed columns is unrelated to each of its parts, so no greedy path leads to it.
        signed = [raised(column) for column in sorted(rows.signed)]
        self.starts = [(), *((raised(column),) for column in range(rows.width)), *combinations(signed[:7], 2)]

    def best(
        self, remainder: Remainder, pull: np.ndarray, count: int, starts: Sequence[Monomial] = (), width: int = 5
    ) -> list[Monomial]:
        """The products that, times `pull`, explain most for their cost."""
        beam = list(dict.fromkeys([*self.starts, *starts]))
        found: dict[Monomial, tuple[float, float]] = {}
        costs, strongest = [_cost(monomial) for monomial in beam], _STRONGEST

        def worth(monomial: Monomial) -> float:
            gain, cost = found[monomial]
            return gain * _STRONGEST / strongest - cost

        for _ in range(6):
            vectors = unit(np.array([self.rows.product(monomial) for monomial in beam]) * pull)
            gains = remainder.gains(vectors, self.values, self.squares)
            self.rows.meter.spend(25 + gains.size * (2 + len(remainder.axes)) * len(self.rows) / 1e5)
            strongest = max(strongest, float(gains.max()))
            losses = (np.array(costs)[:, None] + self.costs - gains * (_STRONGEST / strongest)).ravel()
            leaders = np.argpartition(losses, min(4 * width, len(losses) - 1))[: 4 * width]
            longer: list[Monomial] = []
            for at in leaders[np.argsort(losses[leaders], kind="stable")].tolist():
                old, step = divmod(at, len(self.steps))
                if len(longer) < width and (monomial := self._product(beam[old] + self.steps[step])) not in found:
                    found[monomial] = float(gains[old, step]), _cost(monomial)
                    longer.append(monomial)
            if max(found, key=worth) not in longer:
                break
            beam, costs = longer, [found[monomial][1] for monomial in longer]
        return sorted(found, key=worth, reverse=True)[:count]

    def _product(self, factors: Monomial) -> Monomial:
        """A column that is never negative has no sign to keep, so equal products are written alike."""
        return tuple(
            f if f.function or f.base in self.rows.signed else raised(f.base, f.power) for f in merged(factors)
        )


def eliminations(
    vectors: np.ndarray, target: np.ndarray, costs: np.ndarray, most: int
) -> Iterator[tuple[np.ndarray, float]]:
    """Drops the vector that is least worth its cost, until none is left. Yields the last subsets and their losses."""
    inverse = np.linalg.inv(vectors @ vectors.T + 1e-11 * np.eye(len(vectors)))
    coefficients, is_out = inverse @ (vectors @ target), np.zeros(len(vectors), bool)
    for n_left in range(len(vectors), 0, -1):
        misses = target - coefficients @ vectors
        if not (loss := float(misses @ misses) + 1e-14) < math.inf:
            return
        if n_left <= most:
            yield np.flatnonzero(~is_out), loss
        worth = EVIDENCE * np.log1p(coefficients**2 / (abs(inverse.diagonal()) * loss)) - costs
        worth[is_out] = np.inf
        is_out[at := worth.argmin()] = True
        lever = inverse[at] / inverse[at, at]
        coefficients, inverse = coefficients - lever * coefficients[at], inverse - lever[:, None] * inverse[at]


def _cost(monomial: Monomial) -> float:
    return sum(map(factor_cost, monomial))


def small_factors(rows: Rows, functions: Collection[str]) -> list[Factor]:
    """What products are built from: powers of a column, and simple functions of one column or two."""
    factors = (factor for factor in _small_factors(rows) if factor.function in ("", "sum", *functions))
    return [factor for factor in factors if np.isfinite(rows.factor(factor)).all()]


def _small_factors(rows: Rows) -> Iterator[Factor]:
    columns, sizes = rows.columns, np.median(rows.logs, axis=1)
    x = [raised(column) for column in range(rows.width)]
    for at, column in enumerate(columns):
        yield from (raised(at, power) for power in (1, -1, 2, -2, 3, -3))
        if at not in rows.signed:
            yield from (raised(at, 0.5), raised(at, -0.5), applied("log", plain(x[at])))
        if abs(sizes[at]) < 2:
            yield from (applied("sum", ONE, plain(x[at], sign=sign), power=-1) for sign in (1, -1))
        for wave in ("sin", "cos") if is_angle(column) else ():
            yield from (applied(wave, plain(x[at]), power=power) for power in (1, 2, -1))
            yield applied(wave, plain(x[at], sign=2))
    for a, b in combinations(range(rows.width), 2):
        difference = plain(x[a]), plain(x[b], sign=-1)
        if abs(sizes[a] - sizes[b]) < 2.5:  # only like quantities are added
            yield from (applied("sum", *difference, power=power) for power in (1, 2, -1))
            yield applied("sum", plain(x[a]), plain(x[b]), power=-1)
            if not rows.signed & {a, b}:
                yield from (applied("log", plain(x[a], raised(b, -1)), power=power) for power in (1, -1))
        angles = [difference] * (is_angle(columns[a]) and is_angle(columns[b]))
        angles += [(plain(x[a], x[b]),)] * is_angle(columns[a] * columns[b])  # type: ignore[list-item]
        yield from (applied(wave, *angle) for wave, angle in product(("sin", "cos"), angles))


def is_angle(values: np.ndarray) -> bool:
    return bool(abs(values).max() < _LARGEST_ANGLE and np.ptp(values) > 0.5)
