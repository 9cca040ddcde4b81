"""Fewer columns, by symmetry. A contrived formula that fits well has nearly the law's gradient."""

from __future__ import annotations

from itertools import combinations, product

import numpy as np

from pymoo_trees.proposers.quick_fits import Fit
from pymoo_trees.proposers.solver_rows import TINY, Rows, regress
from pymoo_trees.proposers.solvers.groups import Groups
from pymoo_trees.proposers.terms import Factor, applied, plain, raised

_STEP = 1e-6


def symmetric_groups(fit: Fit, rows: Rows, tolerance: float) -> Groups | None:
    """A scale, and a few products and differences of which the rest of the formula is a function.

    `tolerance` is the share of a slope that a symmetry may leave unexplained.
    """
    values = rows.total(fit.terms)
    slopes = np.array([_nudged(fit, rows, column) - values for column in range(rows.width)]) / _STEP
    weights = rows.slopes(rows.y, fit.knee)
    sizes = np.hypot(values, np.linalg.norm(slopes, axis=0)) * weights
    weights = weights / np.maximum(sizes, np.median(sizes) + TINY)  # no few rows decide
    if not np.isfinite(slopes * weights).all():
        return None
    bases, slopes = _with_differences(rows, slopes * weights, tolerance)
    values = values * weights
    bends = slopes - np.outer(slopes @ values / (values @ values + TINY), values)  # what no power accounts for
    norms = np.linalg.norm(bends, axis=1)
    pivots: list[int] = []
    powers = np.zeros((1 + len(bases), len(bases)))  # of each base: in the scale, and then in each group
    for at in np.argsort(-norms, kind="stable").tolist():
        known = np.array([values, *slopes[pivots]])
        shares = np.round(2 * regress(known, slopes[at])) / 2
        allowed = tolerance * max(norms[at], 0.3 * norms.max())
        if np.linalg.norm(slopes[at] - shares @ known) <= allowed and abs(shares).max() <= 8:
            powers[: len(shares), at] = shares
        else:
            pivots.append(at)
            powers[len(pivots), at] = 1
    powers[1:] *= 1 + (powers[1:] % 1).any(axis=1, keepdims=True)
    scale, *groups = (
        plain(*(raised(base.base, power) for base, power in zip(bases, row, strict=True) if power))
        for row in powers[: 1 + len(pivots)].tolist()
    )
    has_signed_root = any(f.power % 1 and rows.base(f.base).min() < 0 for f in scale.factors)
    return Groups(scale, groups) if 0 < len(groups) < rows.width and not has_signed_root else None


def _nudged(fit: Fit, rows: Rows, column: int) -> np.ndarray:
    """The formula's values with one column a little larger."""
    columns = rows.columns * (1 + _STEP * (np.arange(rows.width) == column))[:, None]
    return Rows(columns, rows.y, rows.roots, ()).total(fit.terms)


def _with_differences(rows: Rows, slopes: np.ndarray, tolerance: float) -> tuple[list[Factor], np.ndarray]:
    """Columns that act only by their sum or difference become one. `slopes` are by the logarithms, in and out."""
    found = {at: (raised(at), slopes[at]) for at in range(rows.width)}
    plain_slopes, single = slopes / (rows.columns + TINY), set(rows.nonzero)
    for (a, b), sign in product(combinations(rows.nonzero, 2), (1, -1)):
        gap = np.linalg.norm(plain_slopes[a] - sign * plain_slopes[b])
        if {a, b} <= single and gap < tolerance * np.linalg.norm(plain_slopes[a]):
            found[a] = applied("sum", plain(raised(a)), plain(raised(b), sign=sign)), slopes[a] + found.pop(b)[1]
            single -= {a, b}
    return [base for base, _ in found.values()], np.array([own for _, own in found.values()])
