"""Constants that say where a formula jumps. The loss is flat between two rows, so they are scanned, not followed.

This is the grid search of threshold regression (Hansen 2000), from coarse to fine.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from pymoo_trees.formula.expression.dag import Expression
from pymoo_trees.formula.formula import Formula
from pymoo_trees.formula.program import Program
from pymoo_trees.functions.table import OPS

_GRID = 12  # gaps that are tried at each level of fineness
_STEPS = {name for name, op in OPS.items() if op.jumps and (op.trend or op.conditions)}

Trial = Callable[[np.ndarray, int], tuple[float, np.ndarray]]
"""From values, of which the one in this place must stay: their loss, and the values with any others refitted."""


def crossings(formula: Formula, matrix: np.ndarray) -> dict[int, np.ndarray]:
    """For each place among the values that moves a jump: where it takes each row across, in order and once each."""
    values, found = formula.parameters.values, dict[int, list[np.ndarray]]()
    for margins, jacobian in _margins(formula, matrix):
        for place in np.flatnonzero(abs(jacobian).sum(axis=0)).tolist():
            derivatives = jacobian[:, place] if isinstance(jacobian, np.ndarray) else jacobian[:, [place]].toarray()
            with np.errstate(all="ignore"):
                points = values[place] - margins / derivatives.ravel()
            found.setdefault(place, []).append(points[np.isfinite(points)])
    return {place: _distinct(np.concatenate(parts)) for place, parts in sorted(found.items())}


def _margins(formula: Formula, matrix: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """How far each row is from each jump, and the Jacobian of that."""
    expression, values = formula.expression, formula.parameters.values
    for kind, children, _ in map(expression.nodes.__getitem__, expression.order):
        if kind not in _STEPS:
            continue
        op = OPS[kind]
        for sides in [children] if op.is_comparison else [(children[place],) for place in op.jumps]:
            program = Program(replace(formula, expression=Expression(expression, sides)), matrix)
            margins, jacobian, count = program.values(values), program.jacobian(values), len(matrix)
            if op.is_comparison:
                margins, jacobian = margins[:count] - margins[count:], jacobian[:count] - jacobian[count:]
            yield margins if op.has_threshold else margins - margins.round(), jacobian


def _distinct(points: np.ndarray) -> np.ndarray:
    points = np.sort(points)
    return points[np.diff(points, prepend=-np.inf) > 1e-12 * abs(points)]


def scanned(formula: Formula, matrix: np.ndarray, trial: Trial) -> Formula | None:
    """With each threshold in turn in its best gap between rows. None if nothing moves."""
    start = formula.parameters.values
    for place in crossings(formula, matrix):
        bounds = (formula.parameters.each(end)[place] for end in ("low", "high"))
        edges = crossings(formula, matrix).get(place, np.empty(0)).clip(*bounds)
        formula = formula.at(_best_gap(formula.parameters.values, place, np.unique(edges), trial))
    return None if np.array_equal(formula.parameters.values, start) else formula


def _best_gap(start: np.ndarray, place: int, edges: np.ndarray, trial: Trial) -> np.ndarray:
    tried: dict[int, tuple[float, np.ndarray]] = {}
    own = int(np.searchsorted(edges, start[place])) - 1
    first, last = 0, len(edges) - 2
    gaps = [own] if first <= own <= last else []
    while first <= last:
        grid = np.unique(np.linspace(first, last, _GRID).round().astype(int)).tolist()
        for gap in [*gaps, *grid]:
            if gap not in tried:
                tried[gap] = trial(_with(start, place, _roundest(edges[gap], edges[gap + 1])), place)
        best = min(tried, key=lambda gap: tried[gap][0])
        if last - first < _GRID:
            least, values = trial(start, place)
            return tried[best][1] if tried[best][0] <= least * (1 + 1e-12) else values
        reach = math.ceil((last - first) / (_GRID - 1))
        first, last = max(best - reach, 0), min(best + reach, len(edges) - 2)
    return start


def _with(values: np.ndarray, place: int, value: float) -> np.ndarray:
    return np.where(np.arange(len(values)) == place, value, values)


def _roundest(low: float, high: float) -> float:
    """Within the middle half of a gap, so that a printed formula puts every row on the same side."""
    middle, room = (low + high) / 2, (high - low) / 4
    coarsest = -math.ceil(math.log10(2 * room))
    return next(
        (near for digits in range(coarsest, 17) if abs((near := round(middle, digits)) - middle) <= room), middle
    )
