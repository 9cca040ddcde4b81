"""The formulas that a search for a law has fitted, and how each is polished and shortened."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Iterable

import numpy as np

from pymoo_trees.proposers.quick_fits import Fit
from pymoo_trees.proposers.rewriting import freed, rewritings, with_round_coefficients, with_round_powers
from pymoo_trees.proposers.solver_rows import Rows
from pymoo_trees.proposers.terms import (
    FREE_POWER_COST,
    Sum,
    Term,
    cost_of,
    normal,
    shape_of,
    sums_in,
)

_SCANNED_ROWS = 250
_MOST_KEPT = 8
_FAMILIAR_SHARE, _REPEAT_COST = 0.6, 2.5
_SETTLING = 1e4  # work
DEAREST = 70.0  # nats of structure; a wrong formula always gains by growing, so dearer ones are not grown


class Pool:
    """The best fit of each shape. `is_allowed` says which formulas the user's functions can write."""

    def __init__(self, rows: Rows, is_allowed: Callable[[Sum], bool]) -> None:
        self.rows, self.scanned, self.is_allowed = rows, rows.head(_SCANNED_ROWS), is_allowed
        self.best = Fit((Term(float(np.mean(rows.y))),), rows, rows.knees[-1])
        self._familiar: list[Fit] = []
        self.fits = {shape_of(self.best.terms): self.best} if self.best.length < math.inf else {}
        self.is_exact = self.trusts_curves = False
        self._visits: Counter[str] = Counter()
        self._polished: set[float] = set()
        self._shortened: set[Fit] = set()

    def record(self, terms: Sum, knee: float, steps: int = 20, is_familiar: bool = False) -> Fit | None:
        """Fits a formula on all rows, under the noise that suits it, and keeps it. See `front` for `is_familiar`."""
        terms = normal(terms, self.rows.signed)
        self._visits[shape := shape_of(terms)] += 1
        if is_familiar and self.trusts_curves:
            self.rows.discounts[shape] = _discount(terms)
        if self._visits[shape] > 3 + 3 * is_familiar or cost_of(terms) > 1.5 * DEAREST or not self.is_allowed(terms):
            return None
        fit = Fit(terms, self.rows, knee, steps)
        for _ in range(2):
            if fit.is_sound and len(self.rows.knees) > 1:
                knee = min(self.rows.knees, key=lambda knee: self.rows.misfit(fit.predictions, knee))
                fit = fit if knee == fit.knee else Fit(fit.terms, self.rows, knee, steps)
        if fit.length == math.inf or (fit.has_spike and not self.rows.is_exact(fit.predictions)):
            return None
        for rounding in (with_round_powers, with_round_coefficients) if fit.length < self.best.length + 60 else ():
            if shape_of(terms := rounding(fit)) != shape_of(fit.terms):
                rounded = Fit(self._heir(terms, fit), self.rows, fit.knee, steps)
                fit = rounded if rounded.length < fit.length else fit
        if fit.length < self.fits.setdefault(shape := shape_of(fit.terms), fit).length:
            self.fits[shape] = fit
        if is_familiar:
            self._familiar.append(fit)
        if fit.length < self.best.length:
            self.best, self.is_exact = fit, self.rows.is_exact(fit.predictions)
        return fit

    def consider(self, proposals: Iterable[Sum], knee: float, keep: int, rows: Rows | None = None) -> None:
        """Fits each proposal briefly, and polishes the best few."""
        fits = [Fit(terms, rows or self.scanned, knee, 12) for terms in proposals]
        if not (fits := [fit for fit in fits if fit.misfit < math.inf]):
            return
        misfits = np.array([fit.misfit for fit in fits])
        weight = min(1, 30 / (np.median(misfits) - misfits.min() + 1e-9))
        was_exact = self.is_exact
        fits.sort(key=lambda fit: weight * fit.misfit + _cost_if_rounded(fit))
        if fits[0].misfit > misfits.min() + 2 * len(fits[0].rows):  # so far ahead that it is worth any cost
            fits.insert(0, min(fits, key=lambda fit: fit.misfit))
        for fit in fits:
            mark = round(fit.misfit, 2)  # equal misfits are one formula in two guises, unless both are exact
            if keep and (was_exact or not (self.is_exact or mark in self._polished)):
                self._polished.add(mark)
                self.polish(fit)
                keep -= 1

    def polish(self, fit: Fit) -> None:
        """Records a formula with round powers: as it stands, and again after all its powers have been set free."""
        rows, knee = fit.rows, fit.knee
        doubt = max(1, len(rows) / 20)  # the misses of a formula that is not yet right are no independent noise
        plain = self.record(with_round_powers(fit, doubt, is_forced=True), knee)
        if plain is self.best and self.is_exact:
            return
        has_room = len(rows) > 3 * (rows.width + 1) * sum(len(terms) for _, _, terms in sums_in(fit.terms))
        loose = Fit(freed(fit.terms, rows.nonzero if has_room else ()), rows, knee, 30)
        if not loose.misfit < fit.misfit - 2:
            loose = fit
        elif (half := Fit(with_round_powers(loose, doubt), rows, knee)).is_sound:
            self.record(with_round_powers(half, doubt, is_forced=True), knee)
        if loose.misfit < rows.misfit(self.best.predictions[: len(rows)], self.best.knee) + 3:
            self.record(with_round_powers(loose), knee)

    def shorten(self, fit: Fit, most: int = 6) -> None:
        """Records the most promising of the formulas that are one rewriting away."""
        if fit not in self._shortened:
            self._shortened.add(fit)
            formulas = {shape_of(t): t for t in (self._heir(t, fit) for t in rewritings(fit.terms, self.rows))}
            fits = [
                Fit(terms, self.scanned, fit.knee, 8) for shape, terms in formulas.items() if shape not in self.fits
            ]
            for other in sorted((other for other in fits if other.is_sound), key=lambda other: other.length)[:most]:
                self.record(other.terms, fit.knee)

    def settle(self) -> None:
        """Shortens the best formula for as long as that pays."""
        limit = self.rows.meter.spent + _SETTLING * (3 if self.is_exact else 1)
        while self.best not in self._shortened and self.rows.meter.spent < limit:
            self.shorten(self.best, 3)

    def front(self, depth: int = 2) -> list[Fit]:
        """The best formula, and cheaper ones that fewer than `depth` others beat in both cost and length.

        Dearer ones would be the luckiest of thousands. Familiar curves are few, so those that come close are added.
        """
        found: list[Fit] = []
        for fit in sorted(self.fits.values(), key=lambda fit: fit.length):
            is_new = all(abs(fit.misfit - other.misfit) > 1e-6 for other in found) and not self._mimics_exact(fit)
            if is_new and fit.cost <= self.best.cost + 1 and sum(other.cost <= fit.cost + 1 for other in found) < depth:
                found.append(fit)
        if shape_of(self.best.terms) in self.rows.discounts:
            return found[:_MOST_KEPT]
        close = [fit for fit in self._familiar if fit.length < self.best.length + 10 and fit not in found]
        close = [
            fit for fit in close if not any(o.cost < fit.cost and o.misfit < fit.misfit + 3 for o in found + close)
        ]
        return found[:_MOST_KEPT] + sorted(close, key=lambda fit: fit.length)[:4]

    def _heir(self, terms: Sum, parent: Fit) -> Sum:
        """The normal form of a rewriting. What is left of a familiar curve is familiar too."""
        terms, discounts = normal(terms, self.rows.signed), self.rows.discounts
        if discounts and shape_of(parent.terms) in discounts and cost_of(terms) < cost_of(parent.terms):
            discounts.setdefault(shape_of(terms), _discount(terms))
        return terms

    def _mimics_exact(self, fit: Fit) -> bool:
        """Whether an approximation is so close that a description length would take it for the exact law."""
        is_close = fit.variance < 1e-12 * np.var(self.rows.targets[fit.knee])
        return bool(self.is_exact and is_close and not self.rows.is_exact(fit.predictions))


def _discount(terms: Sum) -> float:
    """Familiar curves are picked from a few dozen, and not from thousands. One more of a kind takes less still."""
    kinds = {shape_of((term,)): term for term in terms}
    return (_FAMILIAR_SHARE * cost_of(kinds.values()) + _REPEAT_COST * (len(terms) - len(kinds))) / (
        cost_of(terms) or 1
    )


def _cost_if_rounded(fit: Fit) -> float:
    powers = [abs(value) for slot, value in zip(fit.slots, fit.values.tolist(), strict=True) if slot.role == "power"]
    return cost_of(fit.terms) - (FREE_POWER_COST - 1) * len(powers) - 3 * sum(power < 0.2 for power in powers)
