"""Known formulas, and the test of whether a method has found them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.optimize import least_squares
from sklearn.multioutput import MultiOutputRegressor

from pymoo_trees.formula.formula import Formula
from pymoo_trees.formula.inputs import Inputs
from pymoo_trees.formula.program import Program
from pymoo_trees.studies.keys import as_list
from pymoo_trees.trees.parser import parse_formula

_SIZE_MARGIN = 2
_EQUAL = 1e-8  # the relative miss that rounding may cause
_LARGEST_MOVE = 10.0  # the factor by which a refit may change a constant


def form_of(formulas: Sequence[str], names: Sequence[str]) -> Formula:
    return Formula.folded([parse_formula(text, names) for text in formulas], Inputs.named(names))


def values_of(formula: Formula, rows: np.ndarray) -> np.ndarray:
    """A column for each result."""
    return Program(formula, rows).values(formula.parameters.values).reshape(-1, len(rows)).T


def exported(estimator: Any) -> list[str]:
    """The formulas of an estimator that has a method `to_sympy` or `sympy`, as text."""
    if isinstance(estimator, MultiOutputRegressor):
        return [text for part in estimator.estimators_ for text in exported(part)]
    export = getattr(estimator, "to_sympy", None) or getattr(estimator, "sympy", list)
    found: Any = export()
    found = list(found.values()) if isinstance(found, dict) else found
    return [str(one) for one in as_list(found)]


def is_recovered(truth: Formula, found: Formula, rows: np.ndarray) -> bool:
    """Whether `found` is about as short as the truth, and equals it once its constants are refitted to clean rows.

    A constant that the refit changes beyond recognition marks a term too many, or a limit such as ``x**c - 1`` for a
    logarithm. Only an added constant may vanish, since many methods always fit one.
    """
    expression = found.expression
    values = found.parameters.values
    if len(expression.roots) != len(truth.expression.roots) or found.bound.size > _SIZE_MARGIN * truth.bound.size:
        return False
    wanted = values_of(truth, rows)
    program = Program(found, rows)
    scales = (abs(wanted) + 1e-3 * np.median(abs(wanted), axis=0) + 1e-300).T.ravel()

    def misses(factors: np.ndarray) -> np.ndarray:
        relative = (program.values(values * factors) - wanted.T.ravel()) / scales
        return np.nan_to_num(relative, nan=1e6).clip(-1e6, 1e6)

    factors = np.ones(len(values))
    with np.errstate(all="ignore"):
        if len(values):
            limits = {"xtol": 1e-15, "ftol": 1e-15, "gtol": 1e-15, "max_nfev": 60 * (len(values) + 1)}
            factors = least_squares(misses, factors, method="lm", **limits).x
        is_equal = abs(misses(factors)).max() < _EQUAL
    terms = (expression.nodes[at] for root in expression.roots for at in expression.terms(root))
    added = {int(index) for kind, _, index in terms if kind == "parameter"}
    is_kept = (factors > 1 / _LARGEST_MOVE) & (factors < _LARGEST_MOVE)
    return bool(is_equal) and all(kept or at in added for at, kept in enumerate(is_kept))
