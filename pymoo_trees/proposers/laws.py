"""Solving for a law: formulas read off a sample, the noise that they imply, and ways to improve any formula."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterable, Sequence
from functools import partial

import numpy as np

from pymoo_trees.errors import unknown
from pymoo_trees.formula.description import description_length
from pymoo_trees.formula.formula import Formula
from pymoo_trees.formula.program import columns_of
from pymoo_trees.formula.sample import Sample
from pymoo_trees.formula.units.balance import made_sound, unit_length
from pymoo_trees.functions.table import FUNCTION_SETS
from pymoo_trees.proposers.law_search import EFFORTS, FEW_ROWS, Effort, Search
from pymoo_trees.proposers.pool import DEAREST, Pool
from pymoo_trees.proposers.quick_fits import Fit
from pymoo_trees.proposers.solver_rows import ABSOLUTE, Rows, knees_for, telling_columns
from pymoo_trees.proposers.solvers.extending import Growth
from pymoo_trees.proposers.solvers.groups import find_groups
from pymoo_trees.proposers.solvers.pursuit import Pursuit, small_factors
from pymoo_trees.proposers.terms import Sum, Term, normal, plain, shape_of
from pymoo_trees.proposers.translation import Reading, Writing, can_write, column_form, values_of
from pymoo_trees.statistics.likelihood import Relative, Squared

MOST_ROWS = 1000
_LARGEST_FORM = 120  # nodes; a larger formula is no law
_ALL_FUNCTIONS = frozenset(FUNCTION_SETS["science"])


def propose(
    sample: Sample, functions: Collection[str], effort: str = "quick", island: int = 0, known: Sequence[Formula] = ()
) -> list[Formula]:
    """Fitted formulas for one target, a few at each size, with the shortest description first.

    Where the noise is unknown, a "thorough" search fits and ranks them under the noise that the best one leaves, and
    so does a "quick" one that has found an exact law.
    """
    if effort not in EFFORTS:
        raise unknown("effort", effort, EFFORTS)
    with np.errstate(all="ignore"):
        if island:
            sample = sample.take(np.random.default_rng(island).permutation(len(sample)))
        sample = _shuffled(sample, MOST_ROWS)
        is_noise_open = effort == "thorough" or len(sample) > FEW_ROWS
        table = _Table(sample, _columns(sample, EFFORTS[effort].most_columns), functions, is_noise_open)
        if not table.is_usable:
            return []
        pool = table.pool()
        grouped: list[Formula] = []
        Search(pool, functions, EFFORTS[effort], partial(table.search_groups, pool, EFFORTS[effort], grouped)).run()
        formulas = table.formulas(fit.terms for fit in pool.front()) + grouped
        for formula in known[:1]:
            formulas += extend(formula, sample, functions)
        if formulas and (effort == "thorough" or pool.is_exact):
            sample = sample.choose_noise(formulas[0])
        return _ranked(formulas, sample)


def refine(formula: Formula, sample: Sample, functions: Collection[str] = _ALL_FUNCTIONS) -> list[Formula]:
    """Fitted rewritings of any formula, best first: with its powers freed and then rounded, and its parts tidied.

    They need not beat the formula itself.
    """
    with np.errstate(all="ignore"):
        if not _is_readable(formula):
            return []
        sample, reading = _shuffled(sample, MOST_ROWS), Reading(formula)
        table = _Table(sample, reading.leaves, functions)
        if not table.is_usable:
            return []
        pool, terms = table.pool(), normal(reading.terms, table.rows.signed)
        pool.record(terms, table.rows.knees[0])
        pool.consider([terms], table.rows.knees[0], 1)
        pool.settle()
        return _ranked(table.formulas(fit.terms for fit in pool.front(1)[:3]), sample)


def extend(formula: Formula, sample: Sample, functions: Collection[str]) -> list[Formula]:
    """Up to three fitted formulas with one more term or factor, where the residuals point, best first."""
    with np.errstate(all="ignore"):
        if not _is_readable(formula):
            return []
        sample, reading = _shuffled(sample, 250), Reading(formula)
        misses = sample.observations.y - sample.predictions(formula) if sample.observations.y.ndim == 1 else None
        table = _Table(sample, reading.leaves + _columns(sample, 6, reading.columns, misses), functions)
        if not table.is_usable:
            return []
        pool, rows = table.pool(), table.rows
        if (fit := Fit(normal(reading.terms, rows.signed), rows, rows.knees[0], 5)).is_sound:
            growth = Growth(fit, Pursuit(rows, small_factors(rows, functions)), functions)
            pool.consider(growth.proposals(), fit.knee, 2)
        better = sorted((new for new in pool.fits.values() if new.misfit < fit.misfit - 1), key=lambda new: new.length)
        return _ranked(table.formulas(new.terms for new in better[:3]), sample)


class _Table:
    """A sample as the solvers see it. They know only least squares, so other losses come in with the final fit."""

    def __init__(
        self, sample: Sample, leaves: Sequence[Formula], functions: Collection[str], is_noise_open: bool = False
    ) -> None:
        self.sample, self.leaves, self.functions = sample, leaves, functions
        observations, columns = sample.observations, values_of(leaves, sample.matrix)
        y, likelihood = observations.y, observations.likelihood
        self.is_usable = bool(y.ndim == 1 and len(y) > 2 and leaves and np.isfinite(columns).all())
        self.is_usable &= bool(np.ptp(y) > 1e-140 and abs(y).max() < 1e140)  # or else its squares are out of range
        if not self.is_usable:
            return
        weights = observations.unit_weights
        if isinstance(likelihood, Relative):
            knees = knees_for(y)[:1]
        else:
            weights = weights / likelihood.variances(observations.rough_means)
            knees = knees_for(y) if is_noise_open and is_noise_unknown(sample) else (ABSOLUTE,)
        self.rows = Rows(columns, y, np.sqrt(weights), knees)
        self._surcharges: dict[str, float] = {}
        if sample.inputs.units is not None:
            self.rows.surcharge = self._surcharge

    def pool(self) -> Pool:
        return Pool(self.rows, lambda terms: can_write(terms, self.functions))

    def formulas(self, formulas: Iterable[Sum]) -> list[Formula]:
        return [made_sound(self._written(terms)) for terms in formulas]

    def search_groups(self, pool: Pool, effort: Effort, grouped: list[Formula], knee: float) -> None:
        """Gives the pool the laws that are found among the dimensionless groups. The leaves must be columns.

        Written out in columns, a group's fitted power would be several, so such a law joins `grouped` instead.
        """
        if (units := self.sample.inputs.units) is None:
            return
        found = find_groups(self.rows, units, [units.columns[min(columns_of(leaf))] for leaf in self.leaves])
        if found is None:
            return
        pool.record(found.restored((Term(1.0),)), knee)
        if not found.groups or pool.is_exact:
            return
        inner = Search(pool, self.functions, effort).within(found, knee)
        if inner and any(slot.role == "power" for slot in inner.best.slots):
            leaves = [self._written((plain(*term.factors),)) for term in (*found.groups, found.scale)]
            table = _Table(self.sample, leaves, self.functions)
            if table.is_usable:
                grouped += table.formulas([normal(found.as_columns().restored(inner.best.terms), table.rows.signed)])

    def _written(self, terms: Sum) -> Formula:
        return Writing(self.sample.inputs, self.leaves, self.rows, self.functions).formula(terms)

    def _surcharge(self, terms: Sum) -> float:
        if (shape := shape_of(terms)) not in self._surcharges:
            self._surcharges[shape] = min(unit_length(self.formulas([terms])[0]), DEAREST)
        return self._surcharges[shape]


def _shuffled(sample: Sample, most: int) -> Sample:
    """Some of the rows that have any weight, in an order in which the first few stand for all."""
    order, weights = np.random.default_rng(0).permutation(len(sample)), sample.observations.weights
    return sample.take((order if weights is None else order[weights[order] > 0])[:most])


def _columns(
    sample: Sample, most: int, besides: Collection[int] = (), target: np.ndarray | None = None
) -> list[Formula]:
    """The numeric columns that vary or, of many, those that say most about the target."""
    varies = np.ptp(sample.matrix, axis=0) > 0
    columns = [at for at, c in enumerate(sample.inputs.schema) if varies[at] and not c.categories and at not in besides]
    if sample.observations.y.ndim > 1:
        return []
    target = sample.observations.y if target is None else target
    return [column_form(sample.inputs, columns[at]) for at in telling_columns(sample.matrix.T[columns], target, most)]


def _is_readable(formula: Formula) -> bool:
    return len(formula.expression.roots) == 1 and formula.expression.size <= _LARGEST_FORM


def is_noise_unknown(sample: Sample) -> bool:
    observations = sample.observations
    return isinstance(observations.likelihood, Squared) and not observations.is_known and observations.y.ndim == 1


def _ranked(formulas: Iterable[Formula], sample: Sample) -> list[Formula]:
    fitted = [sample.fit(formula, 20, 1e-10).formula for formula in formulas]
    lengths = [description_length(formula, sample) for formula in fitted]
    return [fitted[at] for at in np.argsort(lengths, kind="stable") if lengths[at] < math.inf]
