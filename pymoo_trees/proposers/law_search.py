"""The search for a law: the solvers propose, quick fits sort the proposals, and the best formulas are grown."""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Iterable, Iterator
from functools import cached_property
from itertools import combinations, cycle, permutations, takewhile
from typing import NamedTuple

import numpy as np

from pymoo_trees.proposers.pool import DEAREST, Pool
from pymoo_trees.proposers.quick_fits import PATIENT_STEPS, Fit
from pymoo_trees.proposers.rewriting import with_round_powers
from pymoo_trees.proposers.solver_rows import Rows, logarithm, roughness
from pymoo_trees.proposers.solvers.curves import Curves
from pymoo_trees.proposers.solvers.extending import Growth, solved_afresh
from pymoo_trees.proposers.solvers.groups import Groups
from pymoo_trees.proposers.solvers.products import Products, log_weights, power_law
from pymoo_trees.proposers.solvers.pursuit import Pursuit, small_factors
from pymoo_trees.proposers.solvers.sparse_sums import View, exponential_views, sparse_sums, views
from pymoo_trees.proposers.solvers.symmetries import symmetric_groups
from pymoo_trees.proposers.terms import (
    Group,
    Sum,
    Term,
    merged,
    plain,
    power_of,
    sums_in,
)

FEW_ROWS = 100
_GROUPS_SHARE = 0.4  # of the work, at most
_CONTRIVED = 28.0  # nats of structure, past which a formula is more likely an approximation than the law
_NEARLY_EXACT = 5e-4  # of the variance; only a law leaves so little, so even a quick search then works longer
_PRETENDED_ROWS = (12, math.inf, 6, 30)  # parents are chosen in turn as if there were only so many rows


class Effort(NamedTuple):
    work: float  # as a `Meter` counts it
    patience: int  # formulas grown in a row without a gain
    least_gain: float  # in nats for each row
    most_columns: int
    is_wary: bool  # whether to stop early where nothing looks like a law


EFFORTS = {"quick": Effort(4e4, 2, 0.15, 9, True), "thorough": Effort(6e5, 5, 0.0, 12, False)}


class Search:
    """Fills a pool. The cheapest and likeliest solvers come first, and none runs once the search `is_over`.

    `lead` adds to the pool early on, by a search of its own under the noise of the knee that it is given.
    """

    def __init__(
        self, pool: Pool, functions: Collection[str], effort: Effort, lead: Callable[[float], object] | None = None
    ) -> None:
        self.pool, self.functions, self.effort, self._lead = pool, functions, effort, lead
        self.rows, self.scanned = pool.rows, pool.scanned
        self._factors = [f for f in small_factors(self.scanned, functions) if pool.is_allowed((plain(f),))]
        self.pursuit = Pursuit(self.scanned, self._factors)
        self.products = Products(self.pursuit, functions)
        self._views = views(self.scanned, functions)
        self._extremes = dict.fromkeys((self.rows.knees[0], self.rows.knees[-1]))
        self._grown: set[int] = set()
        self._reductions: set[frozenset[frozenset]] = set()
        self._rethought: set[Fit] = set()
        pool.trusts_curves = not effort.is_wary

    @property
    def is_over(self) -> bool:
        spent, work = self.rows.meter.spent, self.effort.work
        is_promising = self.effort.is_wary and spent > work and self._unexplained < _NEARLY_EXACT
        return self.pool.is_exact or spent > work * (5 if is_promising else 1)

    def run(self) -> None:
        pool = self.pool
        self._glance()
        if self._lead and not pool.is_exact:
            self._lead(self._calm_knee)
        if self.effort.is_wary and not self._looks_lawful():
            return
        self._solve()
        pool.settle()
        is_nested = any(len(path) > 2 for path, _, _ in sums_in(pool.best.terms))
        if pool.is_exact and (pool.best.cost > 22 or is_nested or _corrections(pool.best, 0.03)):
            # Something shorter may be exact too.
            pool.consider(solved_afresh(pool.best, self.pursuit), pool.best.knee, 2)
            pool.consider(self._refactored(pool.best), pool.best.knee, 3)
            pool.consider(self.products.summed_series(pool.best.knee, _corrections(pool.best)), pool.best.knee, 4)
            pool.settle()

    def within(self, groups: Groups, knee: float) -> Pool | None:
        """Searches the table of the groups, and records what it finds there."""
        rows = groups.reduced(self.rows, knee)
        if not (np.isfinite([*rows.columns, rows.y, rows.roots]).all() and np.ptp(rows.columns, axis=1).all()):
            return None
        inner = Pool(rows, self.pool.is_allowed)
        Search(inner, self.functions, self.effort._replace(work=self.effort.work * _GROUPS_SHARE)).run()
        self.rows.meter.spend(rows.meter.spent)
        for fit in inner.front():
            self.pool.record(groups.restored(fit.terms), knee)
        self.pool.settle()
        return inner

    def _rethink(self) -> None:
        """A contrived formula that fits well shows the law's symmetries, and the values of its parts."""
        best = self.pool.best
        if best.cost <= _CONTRIVED or not self._unexplained < 0.1:
            return
        for tolerance in (0.06, 0.005):
            groups = None if self.is_over else symmetric_groups(best, self.scanned, tolerance)
            if groups and (columns := frozenset(map(_letters, groups.groups))) not in self._reductions:
                self._reductions.add(columns)
                self.within(groups, best.knee)
        if best is self.pool.best and best not in self._rethought:
            self._rethought.add(best)
            self._try(solved_afresh(best, self.pursuit), best.knee, 3)

    def _glance(self) -> None:
        rows, is_wary = self.scanned, self.effort.is_wary
        attempt = self._skim if is_wary and len(rows) > FEW_ROWS else self._try
        for knee in self._extremes:
            attempt([(power_law(rows, rows.y, log_weights(rows, knee)),)], knee, 1)
        attempt(sparse_sums(self._views[0], self.pursuit, self._calm_knee, 3 if is_wary else 7), self._calm_knee, 2)
        if not is_wary or (len(rows) > FEW_ROWS and self._looks_lawful()):
            self._try(self.products.proposals(self.pool.best.knee, is_wide=False), self.pool.best.knee, 2)
        if not self.is_over and (len(rows) <= FEW_ROWS or rows.width <= 2 or not is_wary):
            self._trace_curves()

    def _skim(self, proposals: Iterable[Sum], knee: float, keep: int) -> None:
        """Polishing is most of the work, and is wasted on formulas that are far from the rows."""
        rows = self.scanned
        fits = [fit for terms in proposals if (fit := Fit(terms, rows, knee, 4)).is_sound] if not self.is_over else []
        if not fits:
            return
        fit = min(fits, key=_misfit)
        if fit.variance < 0.1 * np.var(rows.targets[knee]) or self._spans_decades:
            self._try((fit.terms for fit in fits), knee, keep)
        elif fit.misfit < rows.misfit(self.pool.best.predictions[: len(rows)], self.pool.best.knee):
            self.pool.record(with_round_powers(fit, len(rows) / 20, is_forced=True), knee, 4)

    def _solve(self) -> None:
        pool, rows, effort = self.pool, self.scanned, self.effort
        for view in exponential_views(rows, self.functions):
            self._try([view.undo((power_law(rows, view.values, rows.roots),))], rows.knees[-1], 1)
        waiting, idle = self._views[not effort.is_wary :], 0
        self._sum_up(waiting, 3)
        for knee in dict.fromkeys((pool.best.knee, rows.knees[0])):
            self._try(self.products.joint_proposals(knee), knee, 2)
        for knee in self._extremes:
            self._try(self.products.proposals(knee), knee, 4)
        if rows.width == 1 and not self.is_over:
            self._mix_curves()
        for n_rows in cycle(_PRETENDED_ROWS):
            before = pool.best.length
            self._sum_up(waiting, 2)
            self._grow(n_rows)
            self._rethink()
            idle = 0 if pool.best.length < before - 1 - effort.least_gain * len(self.rows) else idle + 1
            if self.is_over or idle >= effort.patience * (1 + (pool.best.cost > _CONTRIVED)):
                return

    def _sum_up(self, waiting: list[View], count: int) -> None:
        """Takes the next views of the target off the list, and solves them."""
        for view in waiting[:count]:
            self._try(sparse_sums(view, self.pursuit, self._calm_knee), self._calm_knee, 2)
        del waiting[:count]

    def _try(self, proposals: Iterable[Sum], knee: float, keep: int, rows: Rows | None = None) -> None:
        if not self.is_over:
            self.pool.consider(takewhile(lambda _: not self.is_over, proposals), knee, keep, rows)

    @property
    def _calm_knee(self) -> float:
        """Under purely relative noise, the rows where a sum passes through 0 would count for everything."""
        knees = self.rows.knees
        return max(self.pool.best.knee, knees[2] if len(knees) > 3 else knees[0])

    @property
    def _unexplained(self) -> float:
        """The share of the target's variance that the best formula leaves, under its own noise or under absolute."""
        best, rows = self.pool.best, self.rows
        if not best.is_sound:
            return 1.0
        plain = np.mean((rows.roots * (rows.y - best.predictions)) ** 2) / np.var(rows.roots * rows.y)
        return float(max(best.variance / np.var(rows.targets[best.knee]), plain))

    def _looks_lawful(self) -> bool:
        """Noise hides laws from a quick search, so it goes on only where there seems to be little."""
        if self._unexplained < 0.002 or len(self.rows) <= FEW_ROWS:
            return self._unexplained < 0.002
        return self._unexplained < 0.04 or self._spans_decades or self._is_smooth

    @cached_property
    def _spans_decades(self) -> bool:
        return bool(self.rows.y.all() and logarithm(self.rows.y).std() > 1.6)

    @cached_property
    def _is_smooth(self) -> bool:
        return roughness(self.scanned) < 0.035

    @cached_property
    def _curves(self) -> list[Curves]:
        is_wide = not self.effort.is_wary and self.rows.width <= 2
        return [Curves(self.scanned, column, self.functions, is_wide) for column in range(self.rows.width)]

    def _trace_curves(self) -> None:
        """The best curve of each family, over all columns, with an offset and without."""
        rows, knee = self.scanned, self.rows.knees[-1]
        for start in ((), (Term(float(np.mean(rows.y))),)):
            options: dict[str, list[Sum]] = {}
            for curves in self._curves:
                for name in curves.families:
                    options.setdefault(name, []).extend(curves.added(start, name, knee))
            for found in options.values():
                best = min(found, key=lambda terms: rows.misfit(rows.total(terms), knee))
                self.pool.record(best, knee, PATIENT_STEPS if self._curves[0].is_wide else 20, is_familiar=True)

    def _mix_curves(self) -> None:
        """Adds curves one at a time, and refits all their constants after each."""
        curves, rows, knee = self._curves[0], self.scanned, self.rows.knees[-1]
        for terms in curves.ratios(knee) if curves.families else ():
            self.pool.record(terms, knee, 60, is_familiar=True)
        for names in (["decay"], ["decay", "peak"], ["resonance"], ["wave"]):
            for terms in ((), (Term(float(np.mean(rows.y))),)) if set(names) <= set(curves.families) else ():
                slopes, misfit = None, math.inf
                while len(terms) < 5 and not self.is_over:
                    found = [new for name in names for new in curves.added(terms, name, knee, 3, slopes)]
                    fits = sorted((Fit(new, rows, knee, 30) for new in found + curves.split(terms)), key=_misfit)
                    fits = [fit for fit in fits if fit.is_sound and not fit.has_spike][:2]
                    fits = [Fit(fit.terms, rows, knee, PATIENT_STEPS) for fit in fits]
                    fit = min((fit for fit in fits if fit.is_sound and not fit.has_spike), key=_misfit, default=None)
                    if fit is None or fit.misfit > misfit - 4:
                        break
                    terms, slopes, misfit = fit.terms, fit.jacobian, fit.misfit
                    self.pool.record(terms, knee, is_familiar=True)

    @cached_property
    def _full_pursuit(self) -> Pursuit:
        return self.pursuit if self.rows is self.scanned else Pursuit(self.rows, self._factors)

    def _grow(self, n_rows: float) -> None:
        pool, discount = self.pool, 1 - min(1, n_rows / len(self.rows))
        waiting = [fit for fit in pool.fits.values() if round(fit.misfit) not in self._grown and fit.cost < DEAREST]
        if self.is_over or not waiting:
            return
        fit = min(waiting, key=lambda fit: fit.length - discount * (fit.misfit + fit.digits.sum()))
        self._grown.add(round(fit.misfit))
        pool.shorten(fit, 3)
        self._try(self._refactored(fit), fit.knee, 3)
        self._try(self.products.summed_series(fit.knee, _corrections(fit)), fit.knee, 2)
        if fit is pool.best and fit.cost < 40 and len(self._grown) > 1:  # a weak term shows only on all rows
            pursuit, products = self._full_pursuit, None
        else:
            pursuit, products = self.pursuit, self.products
        self._try(Growth(fit, pursuit, self.functions, products).proposals(), fit.knee, 4, pursuit.rows)

    def _refactored(self, fit: Fit) -> Iterator[Sum]:
        """Scans for one more factor of the whole formula, and for a better one in place of each that it has."""
        whole = fit.terms[0].factors if len(fit.terms) == 1 else None
        bases = [Group("sum", fit.terms)] if whole is None else [f.base for f in whole if isinstance(f.base, Group)]
        hints = [term.factors for path, _, terms in sums_in(fit.terms) for term in terms if path][:4]
        for rest in [bases, *combinations(bases, max(len(bases) - 1, 0))][: min(3, len(bases) + 1)]:
            yield from self.products.proposals(fit.knee, rest, hints)


def _corrections(fit: Fit, most: float = 0.3) -> list[Term]:
    """The largest product of columns, if any, that is small in an exponent or beside another term."""
    found: list[Term] = []
    for _, function, terms in sums_in(fit.terms):
        found += terms * (function == "exp")
        for main, other in permutations([term for term in terms if term.coefficient], 2):  # one may have underflowed
            found.append(Term(other.coefficient / main.coefficient, merged(other.factors + power_of(main.factors, -1))))
    sizes = {
        term: np.quantile(abs(fit.rows.total((term,))), 0.75)
        for term in found
        if not any(f.function for f in term.factors)
    }
    return sorted((term for term in sizes if term.factors and sizes[term] < most), key=lambda term: -sizes[term])[:1]


def _letters(group: Term) -> frozenset:
    return frozenset(factor.base for factor in group.factors)


def _misfit(fit: Fit) -> float:
    return fit.misfit
