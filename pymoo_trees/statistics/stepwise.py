"""Stepwise least squares over plain columns and whole categories, each term paying for itself in nats."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np
from scipy import linalg, sparse

_SHRINKAGES = np.array([0.1, 0.3, 1.0, 3.0, 10.0, 30.0, 100.0])  # in rows
_MOST_COUPLED = 64  # levels; with more, the effects are found apart from the other terms, and then only scaled
_LEAST_NOVELTY = 1e-7  # the share of a column's variance that must be its own


class Term(NamedTuple):
    """The number offered at `place` or, with a `shrinkage`, an effect for each level of the category at `place`."""

    place: int
    shrinkage: float = 0.0


def best_shrinkage(
    sizes: np.ndarray, pulls: np.ndarray, rss: float, n_rows: int, floor: float, unit: float = 1.0
) -> tuple[float, float]:
    """The most nats that independent effects can save, and the shrinkage that does it. One row's size is `unit`.

    `sizes` are the sums of squares of the effects' columns, and `pulls` their products with the residuals.
    """
    unexplained = 1 - float(pulls**2 @ (1 / (sizes + 1e-9 * unit))) / rss
    # Where the levels explain nearly all, next to no shrinkage is right.
    shrinkages = unit * np.append(_SHRINKAGES, min(max(unexplained, 1e-7), 1.0))
    left = np.maximum(rss - pulls**2 @ (1 / (sizes[:, None] + shrinkages)), floor)
    saved = 0.5 * n_rows * np.log(rss / left) - 0.5 * np.log1p(sizes[:, None] / shrinkages).sum(axis=0)
    return float(saved.max()), float(shrinkages[saved.argmax()])


class Stepwise:
    """Terms are added one at a time. `codes` has an array for each category."""

    _along: np.ndarray

    def __init__(self, y: np.ndarray, weights: np.ndarray, codes: list[np.ndarray], has_intercept: bool) -> None:
        self.n_rows, self.has_intercept, self._roots = len(y), has_intercept, np.sqrt(weights)
        self._level = np.average(y, weights=weights) if has_intercept else 0.0
        self._y = self._roots * (y - self._level)
        self._floor = 1e-15 * (self._y @ self._y) + 1e-300
        self._numbers, self._centres, self._spreads = np.empty((0, len(y))), np.empty(0), np.empty(0)
        self._indicators = [self._indicators_of(each) for each in codes]
        self._levels = sparse.vstack([sparse.csr_array((0, len(y))), *self._indicators], format="csr")
        self._counts, self._firsts = self._levels @ self._roots, np.cumsum([0, *(m.shape[0] for m in self._indicators)])
        self._frozen: dict[int, tuple[np.ndarray, float]] = {}  # a large category's effects, and their digits
        self.keep([])

    @property
    def rss(self) -> float:
        """With the shrinkage's share."""
        return max(float(self._y @ self._residuals), self._floor)

    def offer(self, values: np.ndarray) -> None:
        """Make each row of `values` a candidate."""
        centres = values @ self._roots**2 / self.n_rows if self.has_intercept else np.zeros(len(values))
        values = (values - centres[:, None]) * self._roots
        spreads = np.sqrt(np.einsum("ij,ij->i", values, values))
        is_idle = ~(spreads > 1e-9 * abs(centres) * math.sqrt(self.n_rows)) | ~np.isfinite(spreads)
        spreads[is_idle], centres[is_idle], values[is_idle] = np.inf, 0.0, 0.0
        values /= spreads[:, None]
        count = len(self._centres)
        if count + len(values) > len(self._numbers):
            self._numbers = np.vstack([self._numbers[:count], np.empty((len(values) + 32, self.n_rows))])
        self._numbers[count : count + len(values)] = values
        self._centres, self._spreads = np.r_[self._centres, centres], np.r_[self._spreads, spreads]
        self._along = np.hstack([self._along, self._basis @ values.T])

    def number_gains(self, with_digits: bool = True) -> np.ndarray:
        """The nats that each number would save, less its digits."""
        novelty = np.isfinite(self._spreads) - np.einsum("ij,ij->j", self._along, self._along)
        novelty[novelty < _LEAST_NOVELTY] = np.inf
        pulls = self._numbers[: len(novelty)] @ self._residuals
        left = np.maximum(self.rss - pulls**2 / novelty, self._floor)
        saved = self._saved(left) - with_digits * 0.5 * np.log1p((pulls / novelty) ** 2 * self.n_rows / left)
        return np.where(np.isfinite(novelty), saved, -np.inf)

    def flattery(self, places: np.ndarray) -> np.ndarray:
        """How much of these numbers' gains vanishes when each row is left out in turn, as when one row earns it."""
        new = self._numbers[places] - self._along[:, places].T @ self._basis
        new /= np.sqrt(1 - np.einsum("ij,ij->j", self._along[:, places], self._along[:, places]))[:, None]
        after, free = self._residuals - new * (new @ self._residuals)[:, None], 1 - self._leverages
        plain = np.maximum((after**2).sum(axis=1), self._floor) / max(self._residuals @ self._residuals, self._floor)
        before = self._residuals / free.clip(1e-6)
        left_out = np.where(free - new**2 > 1e-6, after / (free - new**2), before)
        honest = np.maximum((left_out**2).sum(axis=1), self._floor) / max(before @ before, self._floor)
        return np.maximum(0.5 * self.n_rows * np.log(honest / plain) - 1, 0.0)  # one nat is usual

    def category_gains(self) -> list[tuple[float, Term]]:
        """The nats that each category not yet in would save, at its best shrinkage."""
        used, pulls = {term.place for term in self.terms if term.shrinkage}, self._levels @ self._residuals
        return [self._category_gain(at, pulls) for at in range(len(self._indicators)) if at not in used]

    def add(self, term: Term) -> None:
        if term.shrinkage and len(counts := self._counts[self._span(term.place)]) > _MOST_COUPLED:
            effects = self._indicators[term.place] @ self._residuals / (counts + term.shrinkage)
            self._frozen[term.place] = effects, 0.5 * float(np.log1p(counts / term.shrinkage).sum())
        self.terms.append(term)
        self._extend(*self._columns(term))

    def keep(self, terms: list[Term]) -> None:
        self.terms, self._residuals, self._leverages = list(terms), self._y, np.zeros(self.n_rows)
        self._basis, self._factor = np.empty((0, self.n_rows)), np.empty((0, 0))
        self._along, self._along_levels = np.empty((0, len(self._centres))), np.empty((0, len(self._counts)))
        parts = [(self._roots[None], np.zeros(1))] * self.has_intercept + [self._columns(term) for term in terms]
        if parts:
            self._extend(*map(np.concatenate, zip(*parts, strict=True)))

    def worths(self) -> np.ndarray:
        """The nats that each term saves, given all the others, less its digits."""
        inverse, rss, worths = np.linalg.inv(self._factor), self.rss, []
        beta, covariance = inverse.T @ (self._basis @ self._y), inverse.T @ inverse
        for term, span in zip(self.terms, self._places(), strict=True):
            block, own = covariance[span, span], beta[span]
            if len(own) > 1:
                lost, digits = own @ np.linalg.solve(block, own), -0.5 * np.linalg.slogdet(block * term.shrinkage)[1]
            else:
                lost, digits = own[0] ** 2 / block[0, 0], 0.5 * math.log1p(own[0] ** 2 * self.n_rows / rss)
                digits = self._frozen[term.place][1] if term.shrinkage else digits
            worths.append(0.5 * self.n_rows * math.log1p(lost / rss) - digits)
        return np.array(worths)

    def coefficients(self) -> tuple[float, list[np.ndarray]]:
        """The intercept, and each term's coefficient or effects, in the units that were offered."""
        beta = np.linalg.solve(self._factor.T, self._basis @ self._y)
        intercept, values = self._level + (beta[0] if self.has_intercept else 0.0), []
        for term, span in zip(self.terms, self._places(), strict=True):
            if term.shrinkage:
                values.append(beta[span] * (self._frozen[term.place][0] if term.place in self._frozen else 1.0))
            else:
                values.append(beta[span] / self._spreads[term.place])
                intercept -= values[-1][0] * self._centres[term.place]
        is_rounding = abs(intercept) < 1e-13 * math.sqrt(self._y @ self._y / self.n_rows)  # as on centred columns
        return 0.0 if is_rounding else float(intercept), values

    def _columns(self, term: Term) -> tuple[np.ndarray, np.ndarray]:
        """A term's columns of the design, as rows, and the shrinkage of each."""
        if not term.shrinkage:
            return self._numbers[[term.place]], np.zeros(1)
        indicators = self._indicators[term.place]
        if term.place in self._frozen:
            return (self._frozen[term.place][0] @ indicators)[None], np.zeros(1)
        return indicators.toarray(), np.full(indicators.shape[0], term.shrinkage)

    def _extend(self, columns: np.ndarray, shrinkages: np.ndarray) -> None:
        """More rows of the Cholesky factor and of the basis, and every candidate's coordinates along them."""
        known, products = columns @ self._basis.T, columns @ columns.T
        ridge = np.diag(shrinkages + 1e-12 * products.diagonal() + 1e-300)
        corner = np.linalg.cholesky(products + ridge - known @ known.T)
        new = linalg.solve_triangular(corner, columns - known @ self._basis, lower=True, check_finite=False)
        self._factor = np.block([[self._factor, np.zeros_like(known.T)], [known, corner]])
        self._basis, self._residuals = np.vstack([self._basis, new]), self._residuals - (new @ self._y) @ new
        self._leverages = self._leverages + np.einsum("ij,ij->j", new, new)
        self._along = np.vstack([self._along, new @ self._numbers[: len(self._centres)].T])
        self._along_levels = np.vstack([self._along_levels, (self._levels @ new.T).T])

    def _category_gain(self, at: int, pulls: np.ndarray) -> tuple[float, Term]:
        """By the marginal likelihood of effects drawn from one normal distribution."""
        span, rss = self._span(at), self.rss
        along, counts, pulls = self._along_levels[:, span], self._counts[span], pulls[span]
        if len(counts) > _MOST_COUPLED:
            sizes = counts - np.einsum("ij,ij->j", along, along)
        else:
            sizes, axes = np.linalg.eigh(np.diag(counts) - along.T @ along)
            pulls = pulls @ axes
        saved, shrinkage = best_shrinkage(sizes.clip(0), pulls, rss, self.n_rows, self._floor)
        return saved, Term(at, shrinkage)

    def _saved(self, left: np.ndarray) -> np.ndarray:
        return 0.5 * self.n_rows * np.log(self.rss / left)

    def _span(self, category: int) -> slice:
        return slice(*self._firsts[category : category + 2])

    def _places(self) -> list[slice]:
        """Where each term's coefficients are."""
        widths = [self._indicators[term.place].shape[0] if term.shrinkage else 1 for term in self.terms]
        widths = [width if width <= _MOST_COUPLED else 1 for width in widths]
        ends = np.cumsum([int(self.has_intercept), *widths]).tolist()
        return list(map(slice, ends, ends[1:]))

    def _indicators_of(self, codes: np.ndarray) -> sparse.csr_array:
        rows = np.flatnonzero(codes >= 0)
        return sparse.csr_array((self._roots[rows], (codes[rows], rows)), (max(codes.max() + 1, 2), len(codes)))
