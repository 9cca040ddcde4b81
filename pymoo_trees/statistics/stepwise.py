"""Stepwise selection: which few of many terms give a linear model the shortest description.

`stepwise` is the search, for any likelihood: backward elimination and forward selection (Efroymson 1960), and then a
best-first search at each size, as in floating selection (Pudil et al. 1994). `LeastSquares` is the normal likelihood.
"""

from __future__ import annotations

import heapq
import math
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Generic, NamedTuple, Protocol, TypeVar

import numpy as np

from pymoo_trees.statistics import coding

Terms = tuple[int, ...]
Moves = list[tuple[float, Terms]]
"""Neighbouring subsets, each after the length that is foreseen for it."""

_SHRINKAGES = np.logspace(-1, 3, 17)  # in rows
_N_MOVES = 6  # of each kind, that are foreseen for a subset
_ROUNDING = 1e-14  # of the target's sum of squares
_JITTER = 1e-13


@dataclass(frozen=True, eq=False)
class Subset:
    """Some terms in rising order, and the nats that describe them and the rows."""

    terms: Terms
    length: float


Fitted = TypeVar("Fitted", bound=Subset)


class LinearModel(Protocol[Fitted]):
    """A likelihood over terms that are numbered. A fit may start from one that is `near`."""

    def fit(self, terms: Terms, near: Fitted | None = None) -> Fitted: ...
    def additions(self, fit: Fitted) -> Moves: ...
    def removals(self, fit: Fitted) -> Moves: ...


def stepwise(
    model: LinearModel[Fitted], starts: Iterable[Iterable[int]] = ((),), patience: int = 3, n_turns: int = 0
) -> list[Fitted]:
    """Every subset that was fitted, the shortest first.

    From each start, terms are removed, added and removed again, each until `patience` steps have gained nothing. In
    each turn after that, the most promising subset of every size is fitted, so a good one need not have good parts.
    """
    search = _SubsetSearch(model, patience)
    for start in starts:
        best = search.visit(tuple(sorted(set(start))))
        for moves in model.removals, model.additions, model.removals:
            best = search.walk(best, moves)
    for _ in range(n_turns):
        search.turn()
    fits = [fit for fit in search.fits.values() if math.isfinite(fit.length)]
    return sorted(fits, key=lambda fit: fit.length)


class _SubsetSearch(Generic[Fitted]):
    def __init__(self, model: LinearModel[Fitted], patience: int) -> None:
        self.model = model
        self.patience = patience
        self.fits: dict[Terms, Fitted] = {}
        self._moves: dict[tuple[Terms, Callable], Moves] = {}
        self._queues: dict[int, Moves] = defaultdict(list)

    def visit(self, terms: Terms, near: Fitted | None = None) -> Fitted:
        if terms not in self.fits:
            self.fits[terms] = self.model.fit(terms, near)
        return self.fits[terms]

    def walk(self, best: Fitted, moves: Callable[[Fitted], Moves]) -> Fitted:
        current = best
        misses = 0
        while misses < self.patience:
            # A swap that does not pay leads nowhere, but a term that does not may open the way for another.
            ahead = [
                (length, terms)
                for length, terms in self._foreseen(current, moves)
                if length < current.length or len(terms) != len(current.terms)
            ]
            if not ahead:
                break
            current = self.visit(min(ahead)[1], current)
            misses = 0 if current.length < best.length else misses + 1
            best = best if misses else current
        return best

    def turn(self) -> None:
        for fit in self.fits.values():
            self._foreseen(fit, self.model.additions)
            self._foreseen(fit, self.model.removals)
        best = min(self.fits.values(), key=lambda fit: fit.length)
        for size in range(len(best.terms) + self.patience + 1):
            queue = self._queues[size]
            while queue and queue[0][1] in self.fits:
                heapq.heappop(queue)
            if queue:
                self._foreseen(self.visit(heapq.heappop(queue)[1]), self.model.additions)

    def _foreseen(self, fit: Fitted, moves: Callable[[Fitted], Moves]) -> Moves:
        if (fit.terms, moves) not in self._moves:
            self._moves[fit.terms, moves] = moves(fit)
            for length, terms in self._moves[fit.terms, moves]:
                heapq.heappush(self._queues[len(terms)], (length, terms))
        return self._moves[fit.terms, moves]


class Family(NamedTuple):
    """Terms of one kind, of which there are `size` to choose from, whether they have been offered or not."""

    name: Hashable
    size: int


class Prices:
    """The nats that name some terms: each one's own, and `choice` times those that say which of a family are in."""

    def __init__(self, choice: float = 1.0) -> None:
        self.own = np.empty(0)
        self._choice = choice
        self._families = np.empty(0, int)
        self._numbers: dict[Family | None, int] = {None: 0}
        self._sizes = np.zeros(1, int)

    def extend(self, own: Sequence[float] | np.ndarray, families: Sequence[Family | None] = ()) -> None:
        self._numbers = dict(self._numbers)  # so that a shallow copy can be extended
        numbers = [self._numbers.setdefault(family, len(self._numbers)) for family in families or [None] * len(own)]
        self.own = np.append(self.own, own)
        self._families = np.append(self._families, np.array(numbers, int))
        self._sizes = np.array([family.size if family else 0 for family in self._numbers])

    def total(self, terms: Sequence[int]) -> float:
        return float(self.own[list(terms)].sum() + self._choices(self._counts(terms)).sum())

    def margins(self, terms: Sequence[int]) -> np.ndarray:
        """For each term, whether it is among these or not, the total with it less the total without it."""
        fewer, more = np.diff(self._choices(self._counts(terms) + np.array([[-1], [0], [1]])), axis=0)
        choices = more[self._families]
        choices[list(terms)] = fewer[self._families[list(terms)]]
        return self.own + choices

    def _counts(self, terms: Sequence[int]) -> np.ndarray:
        return np.bincount(self._families[list(terms)], minlength=len(self._sizes))

    def _choices(self, counts: np.ndarray) -> np.ndarray:
        counts = np.minimum(np.maximum(counts, 0), self._sizes)
        return self._choice * coding.members(counts, self._sizes) + np.log1p(counts)


@dataclass(frozen=True, eq=False)
class SquaresFit(Subset):
    """Of the model's `columns`, as it holds them. `rss` includes the penalty, and `digits` is each term's."""

    columns: np.ndarray
    coefficients: np.ndarray
    inverse: np.ndarray
    rss: float
    digits: np.ndarray


class LeastSquares:
    """Terms for one target. Columns are held at length 1 and, with an intercept, centred, so their units do not matter.

    `nats` is the cost of an array of residual sums of squares. A subset grows to at most `largest` terms. A term's
    coefficient is sent to the precision that the rows support or, if it is shrunken, is integrated out under its prior.
    """

    def __init__(
        self,
        target: np.ndarray,
        largest: int,
        weights: np.ndarray | None = None,
        has_intercept: bool = False,
        nats: Callable[[Any], Any] | None = None,
    ) -> None:
        self.largest = largest
        self.prices = Prices()
        self.shrinkages = np.empty(0)  # each term's, in the units that it was offered in
        self._n_rows = len(target)
        self._nats = nats or (lambda rss: 0.5 * len(target) * np.log(rss))
        self._weights = np.ones(len(target)) if weights is None else weights
        self._averaging = self._weights / self._weights.sum() * has_intercept
        self._level = float(self._averaging @ target)
        self._target = np.sqrt(self._weights) * (target - self._level)
        self._total = float(self._target @ self._target)
        self._floor = _ROUNDING * self._total + 1e-300
        self._columns = np.empty((0, len(target)))
        self._owners = np.empty(0, int)
        self._centres = self._norms = self._moments = self._tolerances = np.empty(0)
        self._gram: dict[int, np.ndarray] = {}  # only the rows that have been needed

    def offer(
        self,
        columns: np.ndarray,
        prices: Sequence[float] | np.ndarray,
        families: Sequence[Family | None] = (),
        widths: Sequence[int] | int = 1,
        least_novelty: float = 1e-11,
    ) -> None:
        """More terms. `columns` has a row for each, or `widths` rows for one whose coefficients go together.

        One joins a fit only if the share `least_novelty` of its variance is its own: the tolerance of a regression.
        """
        centres = columns @ self._averaging
        columns = columns - centres[:, None]
        columns *= np.sqrt(self._weights)
        norms = np.sqrt(np.einsum("ij,ij->i", columns, columns))
        is_idle = ~np.isfinite(norms) | (norms <= 1e-13 * abs(centres) * math.sqrt(self._n_rows))
        columns[is_idle] = centres[is_idle] = 0.0
        norms[is_idle] = 1.0
        columns /= norms[:, None]
        for at, products in zip(list(self._gram), self._columns[list(self._gram)] @ columns.T, strict=True):
            self._gram[at] = np.append(self._gram[at], products)
        self._owners = np.append(self._owners, np.repeat(len(self.shrinkages) + np.arange(len(prices)), widths))
        self._columns = np.vstack([self._columns, columns])
        self._tolerances = np.append(self._tolerances, np.where(is_idle, np.inf, least_novelty))
        self._centres = np.append(self._centres, centres)
        self._norms = np.append(self._norms, norms)
        self._moments = np.append(self._moments, columns @ self._target)
        self.shrinkages = np.append(self.shrinkages, np.zeros(len(prices)))
        self.prices.extend(prices, families)

    def shrink(self, terms: Sequence[int], given: SquaresFit) -> None:
        """Give these terms the one shrinkage that has the most evidence, when they join a fit that lacks them."""
        own = self._columns_of(terms)
        values = self._columns[own] * self._norms[own, None]
        overlaps = self._rows(given.columns)[:, own] * self._norms[own]
        sizes, axes = np.linalg.eigh(values @ values.T - overlaps.T @ given.inverse @ overlaps)
        gradients = (values @ self._target - given.coefficients @ overlaps) @ axes
        self.shrinkages[list(terms)] = best_shrinkage(sizes.clip(0), gradients, given.rss, self._n_rows, self._floor)[1]

    def fit(self, terms: Terms, near: SquaresFit | None = None) -> SquaresFit:
        columns = self._columns_of(terms)
        penalties = self._penalties()[columns]
        inverse = np.linalg.inv(self._rows(columns)[:, columns] + np.diag(penalties + _JITTER))
        coefficients = inverse @ self._moments[columns]
        rss = max(self._total - coefficients @ self._moments[columns], self._floor)
        is_shrunken = penalties > 0
        free = np.where(is_shrunken, 0.0, self._digits(coefficients, rss))
        occam = -0.5 * np.linalg.slogdet(inverse[is_shrunken][:, is_shrunken] * penalties[is_shrunken])[1]
        length = self.prices.total(terms) + self._nats(rss) + free.sum() + occam
        digits = np.bincount(self._owners[columns], free, len(self.shrinkages))[list(terms)]
        return SquaresFit(terms, float(length), columns, coefficients, inverse, rss, digits)

    def additions(self, fit: SquaresFit) -> Moves:
        """One more term, or one in the place of another."""
        if len(fit.terms) > self.largest:
            return []
        rows = self._rows(fit.columns)
        shares = fit.inverse @ rows
        # The first row is for adding a column, and each other for putting it in the place of a term of one column.
        owners = self._owners[fit.columns]
        single = np.flatnonzero((self._penalties()[fit.columns] == 0) & (np.bincount(self._owners)[owners] == 1))
        variances = np.append(1.0, fit.inverse.diagonal()[single])[:, None]
        leaving = np.append(0.0, fit.coefficients[single])[:, None]
        freed = np.vstack([np.zeros(len(self._owners)), shares[single]])
        gradients = self._moments - fit.coefficients @ rows + freed * leaving / variances
        novelties = 1 - np.einsum("ij,ij->j", rows, shares) + freed**2 / variances
        lengths = self._lengths_with(gradients, novelties, fit.rss + leaving**2 / variances)
        margins = self.prices.margins(fit.terms)
        lengths += fit.length - self._nats(fit.rss) + margins
        lengths[1:] -= (margins[owners[single]] + self._digits(fit.coefficients[single], fit.rss))[:, None]
        lengths[:, list(fit.terms)] = np.inf
        moves = []
        if len(fit.terms) < self.largest:
            moves = [(length, _changed(fit.terms, new)) for length, new in _least(lengths[0])]
        for length, at in _least(lengths[1:].ravel()):
            place, new = divmod(at, lengths.shape[1])
            moves.append((length, _changed(fit.terms, new, int(owners[single[place]]))))
        return moves

    def removals(self, fit: SquaresFit) -> Moves:
        variances = fit.inverse.diagonal().clip(1e-300)
        penalties = self._penalties()[fit.columns]
        places = np.searchsorted(fit.terms, self._owners[fit.columns])
        lost = np.bincount(places, fit.coefficients**2 / variances)
        occam = np.bincount(places, -0.5 * np.log(np.where(penalties > 0, variances * penalties, 1.0)))
        for place in np.flatnonzero((np.bincount(places) > 1) & (self.shrinkages[list(fit.terms)] > 0)):
            own = places == place
            block = fit.inverse[own][:, own]
            lost[place] = fit.coefficients[own] @ np.linalg.solve(block, fit.coefficients[own])
            occam[place] = -0.5 * np.linalg.slogdet(block * penalties[own])[1]
        saved = fit.digits + occam + self.prices.margins(fit.terms)[list(fit.terms)]
        lengths = fit.length + self._nats(fit.rss + lost) - self._nats(fit.rss) - saved
        return [(length, _changed(fit.terms, fit.terms[place])) for length, place in _least(lengths)]

    def residuals(self, fit: SquaresFit) -> np.ndarray:
        """In the target's units."""
        return (self._target - fit.coefficients @ self._columns[fit.columns]) / np.sqrt(self._weights)

    def coefficients(self, fit: SquaresFit) -> tuple[float, np.ndarray]:
        """The intercept, and a coefficient for each column of the fit's terms, in the units that were offered."""
        gradients = self._columns[fit.columns] @ (np.sqrt(self._weights) * self.residuals(fit))
        # One step of iterative refinement restores the digits that the normal equations lose.
        refined = fit.coefficients + fit.inverse @ (gradients - self._penalties()[fit.columns] * fit.coefficients)
        slopes = refined / self._norms[fit.columns]
        intercept = self._level - float(slopes @ self._centres[fit.columns])
        is_rounding = abs(intercept) < 1e-13 * math.sqrt(self._total / self._n_rows)
        return 0.0 if is_rounding else intercept, slopes

    def _lengths_with(self, gradients: np.ndarray, novelties: np.ndarray, rss: np.ndarray) -> np.ndarray:
        """The residuals' and the digits' nats with each term added. A term's columns are taken to be orthogonal."""
        penalties = self._penalties()
        curvatures = np.maximum(novelties, _JITTER) + penalties
        firsts = np.searchsorted(self._owners, np.arange(len(self.shrinkages)))
        left = np.maximum(rss - np.add.reduceat(gradients**2 / curvatures, firsts, axis=1), self._floor)
        ratios = (gradients / curvatures) ** 2 * self._n_rows / left[:, self._owners]
        np.divide(np.maximum(novelties, 0), penalties, out=ratios, where=penalties > 0)
        ratios[:, np.isinf(self._tolerances)] = 0.0
        ratios[(novelties < self._tolerances) & (penalties == 0)] = np.inf
        return self._nats(left) + 0.5 * np.add.reduceat(np.log1p(ratios), firsts, axis=1)

    def _digits(self, coefficients: np.ndarray, rss: float) -> np.ndarray:
        return 0.5 * np.log1p(coefficients**2 * self._n_rows / rss)

    def _penalties(self) -> np.ndarray:
        return self.shrinkages[self._owners] / self._norms**2

    def _columns_of(self, terms: Sequence[int]) -> np.ndarray:
        is_in = np.zeros(len(self.shrinkages), bool)
        is_in[list(terms)] = True
        return np.flatnonzero(is_in[self._owners])

    def _rows(self, columns: np.ndarray) -> np.ndarray:
        """Those of the Gram matrix."""
        new = [at for at in columns.tolist() if at not in self._gram]
        if new:
            self._gram.update(zip(new, self._columns[new] @ self._columns.T, strict=True))
        return np.array([self._gram[at] for at in columns.tolist()]).reshape(len(columns), len(self._owners))


def best_shrinkage(
    sizes: np.ndarray, gradients: np.ndarray, rss: float, n_rows: int, floor: float, unit: float = 1.0
) -> tuple[float, float]:
    """The most nats of marginal likelihood that independent normal effects gain, and the shrinkage that does it.

    `sizes` are the sums of squares of the effects' columns, and `gradients` their products with the residuals. One
    row's size is `unit`.
    """
    unexplained = 1 - float(gradients**2 @ (1 / (sizes + 1e-9 * unit))) / rss
    # Where the effects explain nearly all, next to no shrinkage is right.
    shrinkages = unit * np.append(_SHRINKAGES, min(max(unexplained, 1e-7), 1.0))
    left = np.maximum(rss - gradients**2 @ (1 / (sizes[:, None] + shrinkages)), floor)
    saved = 0.5 * n_rows * np.log(rss / left) - 0.5 * np.log1p(sizes[:, None] / shrinkages).sum(axis=0)
    return float(saved.max()), float(shrinkages[saved.argmax()])


def _least(lengths: np.ndarray) -> list[tuple[float, int]]:
    places = np.argpartition(lengths, _N_MOVES)[:_N_MOVES] if len(lengths) > _N_MOVES else np.arange(len(lengths))
    return [(float(lengths[at]), at) for at in places.tolist() if lengths[at] < math.inf]


def _changed(terms: Terms, *toggled: int) -> Terms:
    return tuple(sorted(set(terms).symmetric_difference(toggled)))
