"""Dimensional analysis of a formula: the units that its constants must have, and where no constant can help."""

from __future__ import annotations

import math
from dataclasses import replace
from itertools import count

import numpy as np

from pymoo_trees.formula.expression.dag import Expression, NodeStore
from pymoo_trees.formula.formula import Formula
from pymoo_trees.formula.parameters import Parameter, Parameters
from pymoo_trees.formula.units.parsing import Unit
from pymoo_trees.formula.units.table_units import TOLERANCE
from pymoo_trees.functions.op import UnitRule
from pymoo_trees.functions.table import OPS

UNIT_COST = 4.0  # nats, for each constant that has a dimension
UNKNOWN = "unknown"

Edge = tuple[int, int]
"""A node and one of its children. The parent of a result is -1."""


class Balance:
    """A node's unit is a vector of `TableUnits`, followed by the power of each unit that is still to be found.

    Those are the units of the constants, and of the columns and targets that were left out. Each sum and function
    gives linear equations in them. `clashes` has the places whose equations cannot be met.
    """

    def __init__(self, formula: Formula) -> None:
        assert formula.inputs.units is not None
        self.formula, self.units, expression = formula, formula.inputs.units, formula.expression
        self.clashes: list[Edge] = []
        self._pivots: list[tuple[int, np.ndarray]] = []
        self._n_references = 0
        columns = dict.fromkeys(formula.inputs.column_of[at] for at in expression.inputs)
        n_constants, n_targets = len(formula.parameters.constants), len(expression.roots)
        self._pure = np.zeros(self.units.width + n_constants + len(columns) + n_targets)
        self._places = count(self.units.width)
        self._constants = [self._quantity() for _ in range(n_constants)]
        self._columns = {at: self._quantity(self.units.columns[at]) for at in columns}
        self._of: dict[int, np.ndarray] = {}
        inner = {child for at in expression.order for child in expression.nodes[at][1]}
        for at in expression.order:
            if at in inner or expression.nodes[at][0] != "add":
                self._of[at] = self._unit_of(at)
        for root, unit in zip(expression.roots, self.units.targets, strict=False):
            target = self._quantity(unit)
            for term in expression.terms(root):
                self._equate((-1 if term == root else root, term), target)

    @property
    def constant_units(self) -> list[str]:
        """`UNKNOWN` is for those that depend on a unit that was left out."""
        settled, names = self._settled(), []
        left_out = slice(self.units.width + len(self._constants), None)
        for vector in settled:
            names.append(UNKNOWN if abs(vector[left_out]).max() > TOLERANCE else self.units.text(vector))
        return names

    @property
    def n_dimensional(self) -> int:
        """The constants that must have a dimension. A logarithm of a quantity hides one: the unit that it is over."""
        pivots, n_dimensions = list(self._pivots), self.units.n_dimensions
        found = 0
        for constant in self._constants:
            vector = _reduced(constant, pivots)
            if not self._pivot(vector, pivots):
                found += abs(vector[:n_dimensions]).max(initial=0) > TOLERANCE
        return int(found) + self._n_references

    def _settled(self) -> list[np.ndarray]:
        """Of constants that do one job, the last carries the unit."""
        pivots, end = list(self._pivots), self.units.width + len(self._constants)
        for constant in self._constants:
            if abs((vector := _reduced(constant, pivots))[end:]).max() < TOLERANCE:
                self._pivot(vector, pivots)
        return [_reduced(constant, pivots) for constant in self._constants]

    def _quantity(self, unit: Unit | None = None) -> np.ndarray:
        vector = self._pure.copy()
        if unit is None:
            vector[next(self._places)] = 1.0
        else:
            vector[: self.units.width] = self.units.vector(unit)
        return vector

    def _unit_of(self, at: int) -> np.ndarray:
        inputs, nodes = self.formula.inputs, self.formula.expression.nodes
        kind, children, value = nodes[at]
        if kind == "parameter":
            return self._constants[int(value)]
        if kind == "input" and inputs.category_of[int(value)] is None:
            return self._columns[inputs.column_of[int(value)]]
        if kind == "mul":
            return sum((self._of[child] for child in children), self._pure)
        if not children or kind == "fill":
            return self._of[children[0]] if children else self._pure
        if kind == "pow" and (exponent := self._exponent(children[1])) is not None:
            self._equate((at, children[1]), self._pure)
            return exponent * self._of[children[0]]
        rules, result = OPS[kind].unit_rules(len(children))
        alike = [child for child, rule in zip(children, rules, strict=True) if rule is UnitRule.SAME]
        # A sum such as 1 + x sets the unit by its number; a limit on x takes x's unit.
        first = min(alike, key=lambda child: (nodes[child][0] == "number") != (kind == "add"), default=-1)
        for child, rule in zip(children, rules, strict=True):
            if rule is UnitRule.REFERENCE:
                vector = _reduced(self._of[child], self._pivots)
                self._n_references += not (self._pivot(vector, self._pivots) or self.units.is_pure(vector))
            elif rule is not UnitRule.ANY:
                self._equate((at, child), self._of[first] if rule is UnitRule.SAME else self._pure)
        return self._of[first] if result is UnitRule.SAME else self._pure

    def _exponent(self, at: int) -> float | None:
        """Its value, if that is the same in every row."""
        formula = self.formula
        kind, children, value = formula.expression.nodes[at]
        if kind == "parameter":
            index = int(value)
            is_plain = formula.parameters.constants[index].column is None
            return float(formula.parameters.values[formula.parameters.spans[index].start]) if is_plain else None
        if kind in ("mul", "add"):
            parts = [part for part in map(self._exponent, children) if part is not None]
            return None if len(parts) < len(children) else math.prod(parts) if kind == "mul" else sum(parts)
        return value if kind == "number" else None

    def _equate(self, edge: Edge, unit: np.ndarray) -> None:
        if self.formula.expression.nodes[edge[1]] != ("number", (), 0) and self._of[edge[1]] is not unit:
            gap = _reduced(self._of[edge[1]] - unit, self._pivots)
            if not (self._pivot(gap, self._pivots) or self.units.is_pure(gap)):
                self.clashes.append(edge)

    def _pivot(self, gap: np.ndarray, pivots: list[tuple[int, np.ndarray]]) -> bool:
        """Makes the gap 0 by fixing the first unknown unit in it, if there is any."""
        if len(places := np.flatnonzero(abs(gap[self.units.width :]) > TOLERANCE)):
            pivots.append((place := self.units.width + int(places[0]), gap / gap[place]))
        return bool(len(places))


def _reduced(vector: np.ndarray, pivots: list[tuple[int, np.ndarray]]) -> np.ndarray:
    for place, equation in pivots:
        if vector[place]:
            vector = vector - vector[place] * equation
    return vector


def is_sound(formula: Formula) -> bool:
    return formula.inputs.units is None or not Balance(formula).clashes


def unit_length(formula: Formula) -> float:
    """What the constants' units add to a description length. No length is too long for an unsound formula."""
    if formula.inputs.units is None:
        return 0.0
    balance = Balance(formula)
    return math.inf if balance.clashes else UNIT_COST * balance.n_dimensional


def made_sound(formula: Formula) -> Formula:
    """The same values, with a constant to carry the unit wherever units clash."""
    if formula.inputs.units is None or not (clashes := Balance(formula).clashes):
        return formula
    nodes, store, pairs = formula.expression.nodes, NodeStore(), formula.parameters.items()
    taken = {*formula.inputs.columns, *(constant.name for constant, _ in pairs)}
    names = (name for number in count(1) if (name := f"c{number}") not in taken)
    made: dict[int, int] = {}

    def linked(parent: int, child: int) -> int:
        if (parent, child) not in clashes:
            return made[child]
        factors = nodes[child][1] if nodes[child][0] == "mul" else (child,)
        number = math.prod(nodes[at][2] for at in factors if nodes[at][0] == "number")
        pairs.append((Parameter(next(names)), np.array([number], float)))
        constant = store.node("parameter", (), len(pairs) - 1)
        others = [made[at] for at in factors if nodes[at][0] != "number"]
        return store.node("mul", (constant, *others)) if others else constant

    for at in formula.expression.order:
        kind, children, value = nodes[at]
        made[at] = store.node(kind, tuple(linked(at, child) for child in children), value)
    expression = Expression(store, [linked(-1, root) for root in formula.expression.roots])
    return replace(formula, expression=expression, parameters=Parameters.of(pairs))
