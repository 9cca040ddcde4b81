"""Constants that the rows cannot tell from 0, from a round exponent, or from each other.

No coefficient is rounded, since its value depends on the unit of time. In each case, Wald's test picks what is worth
fitting, and the other constants move to make up for the change.
"""

from __future__ import annotations

from dataclasses import replace
from itertools import combinations

import numpy as np

from pymoo_trees.dynamics.shooting import SystemFit
from pymoo_trees.dynamics.systems import Assembly, RateTerm, degree_of, shape_of, system_of, terms_of
from pymoo_trees.formula.expression.dag import Expression
from pymoo_trees.formula.formula import Formula

Simpler = list[tuple[Formula, np.ndarray]]
"""Systems, the likeliest first, each with how far the fit's constants have moved."""

_LEAST_EVIDENCE = 40.0  # the squared z-score of a coefficient that surely pays for its term
_MOST_EVIDENCE = 9.0  # that of a difference which may be chance
_WIDEST_ERROR = 0.033  # of a value; with a wider error, any value would be in reach


def thinner(fit: SystemFit) -> Simpler:
    """Systems without the term of a doubtful coefficient."""
    formula = fit.formula
    values = formula.parameters.values
    free = list(_coefficients(formula))
    covariance = _inverse(fit.information[np.ix_(free, free)])
    evidence = values[free] ** 2 / abs(covariance.diagonal())
    found = []
    for at in np.argsort(evidence)[:2]:
        if evidence[at] < _LEAST_EVIDENCE:
            moves = np.zeros(len(values))
            moves[free] = -covariance[at] / covariance[at, at] * values[free[at]]
            terms = terms_of(formula.at(values + moves))
            found.append((system_of(terms, formula.inputs, len(formula.expression.roots)), moves))
    return found


def tidier(fit: SystemFit) -> Simpler:
    """Systems with a round exponent, or with one coefficient for two terms that may have the same dimension."""
    formula = fit.formula
    values = formula.parameters.values
    nodes = formula.expression.nodes
    exponents = [nodes[nodes[at][1][1]] for at in formula.expression.order if nodes[at][0] == "pow"]
    halves = {int(index): round(2 * values[int(index)]) / 2 for kind, _, index in exponents if kind == "parameter"}
    # Each option sets a constant to a number or, if it has a twin, to that number times the twin.
    options: list[tuple[int, float, int | None]] = [
        (at, half, None) for at, half in halves.items() if half not in (0, 1)
    ]
    for (a, first), (b, second) in combinations(_coefficients(formula).items(), 2):
        is_alike = first.rate == second.rate and degree_of(first.product) == degree_of(second.product) < np.inf
        if is_alike or shape_of(first.product) == shape_of(second.product):
            options.append((a, np.sign(values[a] * values[b]), b))
    covariance = _inverse(fit.information)
    axes = np.eye(len(values))
    found = []
    for at, number, twin in options:
        direction = axes[at] if twin is None else axes[at] - number * axes[twin]
        gap = direction @ values - number * (twin is None)
        variance = direction @ covariance @ direction
        if gap**2 / _MOST_EVIDENCE < variance < (_WIDEST_ERROR * values[at]) ** 2:
            moves = -covariance @ direction * gap / variance
            found.append((gap**2 / variance, (_fixed(formula.at(values + moves), at, number, twin), moves)))
    return [simpler for _, simpler in sorted(found, key=lambda pair: pair[0])[:4]]


def _coefficients(formula: Formula) -> dict[int, RateTerm]:
    """By index, the parameters that multiply whole terms, each with one of its terms."""
    expression = formula.expression
    found = {}
    for rate, root in enumerate(expression.roots):
        for at in expression.terms(root):
            factors = expression.nodes[at][1] if expression.nodes[at][0] == "mul" else [at]
            indices = [
                int(index) for kind, _, index in map(expression.nodes.__getitem__, factors) if kind == "parameter"
            ]
            terms = terms_of(replace(formula, expression=Expression(expression, [at])))
            if len(indices) == len(terms) == 1:
                found[indices[0]] = terms[0]._replace(rate=rate)
    return found


def _fixed(formula: Formula, index: int, number: float, twin: int | None) -> Formula:
    assembly = Assembly()
    factors = [assembly.number(number)]
    if twin is not None:
        factors.append(assembly.parameter((formula, twin), formula.parameters.values[twin]))
    assembly.leaves[formula, index] = assembly.operation("mul", factors)
    return assembly.whole(formula)


def _inverse(information: np.ndarray) -> np.ndarray:
    norms = np.sqrt(information.diagonal().clip(1e-150))
    scales = np.outer(norms, norms)
    return np.linalg.pinv(information / scales + 1e-12 * np.eye(len(norms)), hermitian=True) / scales
