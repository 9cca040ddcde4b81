"""Keeping trees dimensionally sound."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from pymoo.core.repair import Repair

from pymoo_trees.errors import InputError
from pymoo_trees.formula.inputs import Inputs
from pymoo_trees.functions.table import ANY, PURE, REFERENCE, SAME
from pymoo_trees.operators.base import Generator, engine_of
from pymoo_trees.operators.population import genomes_of, population_of
from pymoo_trees.operators.repair import ConstantTuning, TreeRepair
from pymoo_trees.trees import nodes as codes
from pymoo_trees.trees.genome import Genome, from_bytes, nodes_of

_POWERS = {codes.SQRT: 0.5, codes.SQRT_ABS: 0.5, codes.SQUARE: 2.0}
_NUDGE = 1 + 2.0**-20  # a round number is not tuned

Mark = float | None
"""A unit as one number, such that a product's is the sum of its factors'. None is a unit that can be chosen freely."""


class UnitRepair(TreeRepair):
    """Another `repair`, by default `ConstantTuning`, after which every tree is made dimensionally sound.

    Where a sum has unlike terms, or a function's argument has a unit, that part gains a constant to carry the unit.
    In a space that fits no constants, the sum or the function gives way to its first argument.
    """

    def __init__(self, repair: Repair | None = None) -> None:
        super().__init__()
        if not isinstance(repair, Repair | None):
            raise InputError(f"repair must be a pymoo Repair, such as ConstantTuning(), not {repair!r}.")
        self.repair = repair or ConstantTuning()

    def _repair(self, problem: Any, genomes: Sequence[Genome], random_state: Generator) -> list[Genome]:
        engine_of(problem, self)
        repaired = genomes_of(self.repair(problem, population_of(genomes), random_state=random_state))
        if problem.inputs.units is None or problem.scorer.template:  # its outer tree must stay as it is
            return repaired
        marks = _marks(problem.inputs)
        return [_Mending(genome, marks, problem.space.fit_constants).genome() for genome in repaired]


def _marks(inputs: Inputs) -> list[Mark]:
    """For each input. Each dimension counts as an unrelated number, so unlike units do not meet by chance."""
    units = inputs.units
    assert units is not None
    weights = np.random.default_rng(0).uniform(1, 2, units.n_dimensions + 1)
    marks = [float(units.vector(unit)[: len(weights)] @ weights) if unit else None for unit in units.columns]
    return [marks[at] if level is None else 0.0 for at, level in zip(inputs.column_of, inputs.category_of, strict=True)]


class _Mending:
    """One pass over a genome's nodes, which copies those that stay to `kept`."""

    def __init__(self, genome: Genome, inputs: Sequence[Mark], has_constants: bool) -> None:
        self.original = genome
        self.inputs = inputs
        self.has_constants = has_constants
        self.nodes = nodes_of(genome).tolist()
        self.kept: list[tuple[Any, ...]] = []
        self.modules: list[Mark] = []
        self.at = 0

    def genome(self) -> Genome:
        while self.at < len(self.nodes):
            root = len(self.kept)
            is_closed = self.nodes[self.at][1]
            mark = self._subtree()
            self.kept[root] = (self.kept[root][0], is_closed, *self.kept[root][2:])
            # A free unit cannot be chosen anew by each tree that reads this one, so it matches nothing.
            self.modules.append(math.nan if mark is None and self.has_constants else mark)
        if self.kept == self.nodes:
            return self.original
        records = np.zeros(len(self.kept), codes.NODE)
        records[:] = self.kept
        return from_bytes(records.tobytes())

    def _subtree(self) -> Mark:
        op, _, arity, index, weight, offset, _ = node = self.nodes[self.at]
        self.at += 1
        self.kept.append(node)
        if op == codes.CONSTANT:
            return None if self.has_constants or not offset else 0.0
        mark = self._function(op, arity) if arity else (self.inputs if op == codes.INPUT else self.modules)[index]
        return None if self.has_constants and abs(weight) != 1 else mark

    def _function(self, op: int, arity: int) -> Mark:
        starts = []
        marks = []
        for _ in range(arity):
            starts.append(len(self.kept))
            marks.append(self._subtree())
        first = marks[0]
        last = marks[-1]
        if op in (codes.MUL, codes.DIV):
            return None if first is None or last is None else first + last if op == codes.MUL else first - last
        if op in _POWERS or (op == codes.POW and self.kept[starts[1]][0] == codes.CONSTANT):
            return first and first * _POWERS.get(op, self.kept[starts[-1]][5])
        rules, own = codes.FUNCTIONS[op].unit_rules(arity) if op in codes.FUNCTIONS else ([PURE] * arity, PURE)
        alike = [mark for mark, rule in zip(marks, rules, strict=True) if rule is SAME and mark is not None]
        shared = alike[0] if alike else None
        result = shared if own is SAME else 0.0
        goals = {PURE: 0.0, SAME: shared, ANY: None, REFERENCE: None if self.has_constants else 0.0}
        wanted = map(goals.__getitem__, rules)
        for start, mark, goal in zip(starts, marks, wanted, strict=True):
            if mark is None or goal is None or abs(mark - goal) < 1e-9:
                continue
            if not self.has_constants:
                del self.kept[starts[1] if arity > 1 else len(self.kept) :], self.kept[starts[0] - 1]
                return first
            node = self.kept[start]
            self.kept[start] = (*node[:4], node[4] * _NUDGE, *node[5:])
        return result
