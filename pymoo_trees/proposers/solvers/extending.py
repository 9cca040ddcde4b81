"""Growing a formula where its residuals point: its derivative by each part tells what that part lacks."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from functools import partial
from itertools import islice

import numpy as np

from pymoo_trees.proposers.quick_fits import Fit
from pymoo_trees.proposers.rewriting import freed
from pymoo_trees.proposers.solver_rows import logarithm, regress
from pymoo_trees.proposers.solvers.products import Products
from pymoo_trees.proposers.solvers.pursuit import Pursuit, Remainder, unit
from pymoo_trees.proposers.solvers.sparse_sums import View, sparse_sums
from pymoo_trees.proposers.terms import (
    ONE,
    Factor,
    Monomial,
    Sum,
    Term,
    applied,
    cost_of,
    merged,
    plain,
    raised,
    spliced,
    sums_in,
    with_sum,
)

_DEAR_SUM = 15.0  # nats
_FEWEST_ROWS = 60  # to free every power while growing


class Growth:
    """The proposals for one fitted formula. With `products`, factors from their library are tried too."""

    def __init__(
        self, fit: Fit, pursuit: Pursuit, functions: Collection[str], products: Products | None = None
    ) -> None:
        self.rows, self.pursuit, self.functions, self.products = pursuit.rows, pursuit, functions, products
        self.formula = fit.terms if len(fit.terms) == 1 else (plain(applied("sum", *fit.terms)),)
        self.fit = Fit(self.formula, self.rows, fit.knee, 0, is_open=True)
        self.is_loose = len(self.rows) >= _FEWEST_ROWS

    def proposals(self) -> Iterator[Sum]:
        if not self.fit.is_sound:
            return
        formula, rows, residuals = self.formula, self.rows, self.fit.residuals
        # Wrong powers may be making up for what is missing, so it must stand out from all that powers can do.
        loose = Fit(freed(formula, rows.nonzero), rows, self.fit.knee, 0) if self.is_loose else self.fit
        tight = Remainder.of(residuals, self.fit.jacobian)
        wide = Remainder.of(residuals, loose.jacobian) if loose.is_sound else tight
        known = [term.factors for _, _, terms in sums_in(formula) for term in terms]
        known += [(raised(f.base, sign),) for factors in known for f in factors if f.function for sign in (1, -1)]
        for path, _, terms in sums_in(formula):
            pull = self.fit.pulls[path]
            addends = [*self.pursuit.best(wide, pull, 2, known), *self.pursuit.best(tight, pull, 2, known), ()]
            for monomial in dict.fromkeys(addends):
                new = Term(self._step(pull * rows.product(monomial)), monomial)
                yield self._loosened(with_sum(formula, path, (*terms, new)))
            for solved in self._resolved(terms, pull):
                yield with_sum(formula, path, solved)
            for at, term in enumerate(terms):
                for changed in self._multiples(term, pull * rows.total((term,)), wide) if term.factors else ():
                    yield self._loosened(with_sum(formula, path, spliced(terms, at, changed)))

    def _resolved(self, terms: Sum, pull: np.ndarray) -> Iterator[Sum]:
        """Where a sum depends on one column in a contrived way, that part is solved for afresh.

        It becomes a constant plus a multiple of one small factor, or a ratio of two straight lines.
        """
        rows = self.rows
        for column in dict.fromkeys(at for term in terms for f in term.factors if (at := _contrived_in(f)) is not None):
            struck = [term for term in terms if any(_contrived_in(factor) == column for factor in term.factors)]
            kept = tuple(term for term in terms if term not in struck)
            largest = max(struck, key=lambda term: float(abs(pull * rows.total((term,))).sum()))
            rest = tuple(factor for factor in largest.factors if _columns_in(factor) != {column})
            wanted, carrier = self.fit.residuals + pull * rows.total(tuple(struck)), pull * rows.product(rest)
            others = [pull * rows.product(term.factors) for term in kept]
            steps = [at for at, step in enumerate(self.pursuit.steps) if step and _columns_in(step[0]) == {column}]
            if not steps:
                continue
            remainder = Remainder.of(wanted, np.array([carrier, *others]))
            gains = remainder.gains(unit(carrier)[None], self.pursuit.values[steps], self.pursuit.squares[steps])
            step = self.pursuit.steps[steps[gains.argmax()]]
            a, b = regress(np.array([carrier, carrier * rows.product(step)]), wanted).tolist()
            yield (*kept, plain(*rest, applied("sum", Term(a), Term(b, step))))
            x, values = (raised(column),), rows.columns[column]
            a, b, c = regress(np.array([carrier, carrier * values, -wanted * values]), wanted).tolist()
            yield (*kept, plain(*rest, applied("sum", Term(a), Term(b, x)), applied("sum", ONE, Term(c, x), power=-1)))

    def _multiples(self, term: Term, share: np.ndarray, remainder: Remainder) -> Iterator[Term]:
        """A term times a new factor. `share` is the derivative by the term's logarithm."""
        rows = self.rows
        found = self.pursuit.best(remainder, share, 2)
        columns = sorted({column for factor in found[0] for column in _columns_in(factor)})
        found += [(raised(columns[0]),)] if len(columns) == 1 else []  # a large residual distorts the factor's shape
        for monomial in filter(None, dict.fromkeys(found)):
            yield from self._corrections(term.scaled(1, True), monomial, share)
        for base in self.products.library.best(remainder, share, 2) if self.products else ():
            logs = logarithm(rows.base(base))
            power = float(np.clip(self._step(share * logs), -2, 2))
            is_odd = bool(np.mean(rows.base(base) > 0) > 0.5)
            yield term.scaled(float(np.exp(-power * np.median(logs))), True).times(Factor(base, power, is_odd, True))

    def _corrections(self, term: Term, monomial: Monomial, share: np.ndarray) -> Iterator[Term]:
        """The factors that all begin as ``1 + slope*monomial``, and the monomial itself."""
        values = self.rows.product(monomial)
        slope = self._step(share * values)
        if "exp" in self.functions:
            yield term.times(applied("exp", *self._loosened((Term(slope, monomial),), ())))
        for power in (1, -1, -0.5):
            lowest = float((slope / power * values).min())
            size = slope / power * (0.9 / -lowest if power < 0 and lowest < -0.9 else 1)  # short of a pole
            yield term.times(applied("sum", ONE, Term(size, monomial), power=power))
        yield Term(term.coefficient * float(regress((share * values)[None], share)[0]), merged(term.factors + monomial))

    def _step(self, vector: np.ndarray) -> float:
        return float(regress(np.vstack([self.fit.jacobian, vector]), self.fit.residuals)[-1]) or 1e-12

    def _loosened(self, formula: Sum, columns: Sequence[int] | None = None) -> Sum:
        return (
            freed(formula, self.rows.nonzero if columns is None else columns, is_deep=False)
            if self.is_loose
            else formula
        )


def solved_afresh(fit: Fit, pursuit: Pursuit) -> Iterator[Sum]:
    """The formula with one of its dearest sums, or all but the plain terms of one, replaced by a sparse sum.

    The rest of the formula tells what values that part should have. They may also be a ratio, or the root of a sum.
    """
    rows = pursuit.rows
    formula = fit.terms  # the paths of `pulls` are in this, and a fit may reorder its factors
    fit = Fit(formula, rows, fit.knee, 0, is_open=True)
    dearest = sorted(sums_in(formula), key=lambda entry: -cost_of(entry[2]))[:3] if fit.is_sound else []
    for path, _, terms in dearest:
        pull, slopes = fit.pulls[path], rows.slopes(rows.y, fit.knee) / fit.pulls[path]
        simple = tuple(term for term in terms if all(f.is_natural and not f.function for f in term.factors))
        choices = [(), *((term,) for term in simple[:2]), simple] if len(simple) < len(terms) else [()]
        for kept in dict.fromkeys(choices) if cost_of(terms) > _DEAR_SUM else ():
            wanted = rows.total(terms) + fit.residuals / pull - rows.total(kept)
            sign = float(np.sign(np.median(wanted)))
            views = [View(wanted, slopes, tuple, is_ratio=True)] * (not kept)
            if path or kept:
                views.append(View(wanted, slopes, tuple))
                views.append(View(1 / wanted, slopes / wanted**2, partial(_raised_sum, -1, 1.0)))
                views += [View(wanted**2, slopes * wanted, partial(_raised_sum, 0.5, sign))] * bool(kept)
            for view in views:
                for new in islice(sparse_sums(view, pursuit, fit.knee, 4), 2):
                    yield with_sum(formula, path, kept + new)


def _raised_sum(power: float, sign: float, terms: Sum) -> Sum:
    return (plain(applied("sum", *terms, power=power), sign=sign),)


def _columns_in(factor: Factor) -> set[int]:
    if isinstance(factor.base, int):
        return {factor.base}
    return {column for term in factor.terms for inner in term.factors for column in _columns_in(inner)}


def _contrived_in(factor: Factor) -> int | None:
    """The column of a factor that depends on just one, and not by a whole power."""
    columns = _columns_in(factor)
    return columns.pop() if len(columns) == 1 and (factor.function or not factor.is_natural) else None
