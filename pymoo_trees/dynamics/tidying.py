"""Constants that the rows cannot tell from 0, from 1, from a round exponent, or from each other."""

from __future__ import annotations

from itertools import combinations

import numpy as np

from pymoo_trees.dynamics.shooting import Fit
from pymoo_trees.dynamics.systems import Part, System, constant

Simpler = list[tuple[System, np.ndarray]]
"""Systems, each with how far the fit's constants have moved."""

_LEAST_EVIDENCE = 40.0  # the squared z-score of a coefficient that surely pays for its term


def thinner(fit: Fit) -> Simpler:
    """Systems without the terms of one doubtful coefficient, the likeliest first. The others move to make up for it."""
    system, sizes = fit.system, np.array(fit.system.sizes)
    coefficients = {abs(term.coefficient.value) for term in system.terms if term.coefficient.kind == "constant"}
    if not len(free := np.flatnonzero([size in coefficients for size in sizes])):
        return []
    sizes, information = sizes[free], fit.information[np.ix_(free, free)]
    norms = np.sqrt(information.diagonal().clip(1e-300))
    scales = np.outer(norms, norms)
    covariance = np.linalg.inv(information / scales + 1e-12 * np.eye(len(free))) / scales
    evidence, found = sizes**2 / abs(covariance.diagonal()), []
    for at in np.argsort(evidence)[:2]:
        if evidence[at] < _LEAST_EVIDENCE:
            moves = np.zeros(len(system.sizes))
            moves[free] = -covariance[at] * sizes[at] / covariance[at, at]
            kept = system.of_terms(term for term in system.terms if abs(term.coefficient.value) != sizes[at])
            found.append(
                (kept.replaced(dict(zip(system.sizes, map(constant, system.sizes + moves), strict=True))), moves)
            )
    return found


def tidier(fit: Fit) -> Simpler:
    """Systems with one constant fewer that the errors allow, the likeliest first. The others move to make up for it."""
    system, sizes = fit.system, np.array(fit.system.sizes)
    if not len(sizes):
        return []
    scales = np.outer(sizes, sizes)
    covariance, unit = np.linalg.pinv(fit.information * scales, hermitian=True) * scales, np.eye(len(sizes))
    options: list[tuple[np.ndarray, float, int, int | None]] = [(unit[at], 1.0, at, None) for at in range(len(sizes))]
    exponents = {abs(p.children[1].value) for term in system.terms for p in term.part.walk() if p.kind == "pow"}
    options += [(unit[at], round(2 * size) / 2, at, None) for at, size in enumerate(sizes) if size in exponents]
    rates = [{t.rate for t in system.terms if abs(t.coefficient.value) == size} for size in sizes]
    parts = [{t.part for t in system.terms if abs(t.coefficient.value) == size} for size in sizes]
    pairs = [(a, b) for a, b in combinations(range(len(sizes)), 2) if rates[a] & rates[b] or parts[a] & parts[b]]
    options += [(unit[a] - unit[b], 0.0, a, b) for a, b in pairs]
    found = []
    for direction, goal, at, twin in options:
        gap, variance = direction @ sizes - goal, direction @ covariance @ direction
        if gap**2 < 9 * variance < (0.1 * sizes[at]) ** 2:  # with a wide error, any value would be in reach
            moved = sizes - covariance @ direction * gap / variance
            changes = dict(zip(system.sizes, map(constant, moved), strict=True))
            changes[sizes[at]] = Part("number", (), goal) if twin is None else constant(moved[twin])
            found.append((gap**2 / variance, (system.replaced(changes), moved - sizes)))
    return [one for _, one in sorted(found, key=lambda pair: pair[0])[:4]]
