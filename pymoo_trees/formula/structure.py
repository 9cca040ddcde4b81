"""The nats that a formula's form takes: a prior over forms, under which those that people publish are short.

Each part has a price, as in Guimerà et al. (2020, Science Advances 6, eaav6971), who fit theirs to published formulas.
"""

from __future__ import annotations

import math
from collections import Counter
from typing import NamedTuple

from pymoo_trees.formula.formula import Formula
from pymoo_trees.formula.origins import origin_of
from pymoo_trees.formula.program import columns_of
from pymoo_trees.formula.units.balance import unit_length
from pymoo_trees.functions.table import OPS
from pymoo_trees.statistics import coding
from pymoo_trees.statistics.coding import COSTS

_LARGEST_CURVE = 24  # nodes


class _Place(NamedTuple):
    """A node, with the number of functions around it, and whether it lies inside anything but a term's product."""

    node: int
    depth: int = 0
    is_inner: bool = False


def form_length(formula: Formula) -> float:
    if formula.parameters.are_ridge:  # nothing was searched for, and all the columns are no choice
        columns = float(coding.members(len(columns_of(formula)), len(formula.inputs.columns)))
        return COSTS.ridge + columns + unit_length(formula)
    return _Pricing(formula).total() + unit_length(formula)


class _Pricing:
    """One walk over a formula. A part that is shared is paid for once, and then named wherever it is used again."""

    def __init__(self, formula: Formula) -> None:
        self.formula = formula
        self.nodes = formula.expression.nodes
        self.columns: Counter[int] = Counter()
        self.seen: set[int] = set()
        self.pending: list[_Place] = []

    def total(self) -> float:
        expression = self.formula.expression
        terms = [term for root in expression.roots for term in expression.terms(root)]
        nats = COSTS.term * len(terms)
        nats += COSTS.through_origin * all(map(self._is_multiple, terms))
        if len(terms) > 1 == len(expression.roots):  # one more curve of a kind costs just a term
            terms = list({self._kind_of_curve(term): term for term in terms}.values())
        self.pending = [_Place(term) for term in terms]
        while self.pending:
            place = self.pending.pop()
            nats += self._price(place)
            self.seen.add(place.node)
        n_used = len(self.columns)
        nats += coding.choosing(n_used, len(self.formula.inputs.columns))
        return nats + (self.columns.total() - n_used) * math.log(max(n_used, 1))

    def _price(self, place: _Place) -> float:
        """That of one node. Its children join those that are pending."""
        at = self._leaf_within(place.node)
        kind, children, value = self.nodes[at]
        if kind == "number":
            return 0.0 if value == -1 else COSTS.one if value == 1 else COSTS.number
        if kind == "input":
            return self._input_price(at)
        if kind == "parameter":
            return self._parameter_price(place)
        if at in self.seen and self.formula.expression.sizes[at] > 3:
            return 2 * COSTS.factor
        varying = [child for child in children if not self._is_constant(child)]
        if kind == "add":
            self.pending += [_Place(child, place.depth, True) for child in children]
            return COSTS.inner_term * (len(varying) - 1)
        if kind == "mul":
            self.pending += [place._replace(node=child) for child in children]
            return COSTS.factor * max(len(varying) - 1, 0)
        if kind == "pow" and self.nodes[children[1]][0] == "number":
            self.pending.append(_Place(children[0], place.depth, True))
            return coding.fixed_power(self.nodes[children[1]][2])
        self.pending += [_Place(child, place.depth + 1, True) for child in children]
        return OPS[kind].price + COSTS.nesting * place.depth

    def _input_price(self, at: int) -> float:
        inputs = self.formula.inputs
        column = inputs.column_of[int(self.nodes[at][2])]
        self.columns[column] += 1
        return math.log(max(len(inputs.schema[column].categories) - 1, 1))

    def _parameter_price(self, place: _Place) -> float:
        parameter = self.formula.parameters.constants[int(self.nodes[place.node][2])]
        if parameter.column is not None:
            self.columns[parameter.column] += 1
        is_new = place.node not in self.seen
        return COSTS.level * len(parameter.levels) + COSTS.inner_constant * (place.is_inner and is_new)

    def _leaf_within(self, at: int) -> int:
        """The table settles how a column's gaps are filled and where its origin lies, so neither costs anything."""
        kind, children, _ = self.nodes[at]
        if kind == "add" and len(children) == 2 and self.nodes[children[1]][0] == "number":
            leaf = self._leaf_within(children[0])
            leaf_kind, _, index = self.nodes[leaf]
            if leaf_kind == "input" and self.nodes[children[1]][2] == -origin_of(self.formula.inputs, int(index)):
                return leaf
        return children[0] if kind == "fill" else at

    def _factors(self, at: int) -> tuple[int, ...]:
        return self.nodes[at][1] if self.nodes[at][0] == "mul" else (at,)

    def _is_constant(self, at: int) -> bool:
        kind, _, index = self.nodes[at]
        return kind == "number" or (
            kind == "parameter" and self.formula.parameters.constants[int(index)].column is None
        )

    def _is_multiple(self, term: int) -> bool:
        kinds = [self.nodes[at][0] for at in self._factors(term) if not self._is_constant(at)]
        return kinds in (["input"], ["fill"])

    def _kind_of_curve(self, term: int) -> str:
        """Text that is the same for curves in one column that differ only in constants and signs."""

        def text(at: int) -> str:
            kind, children, value = self.nodes[at]
            if kind == "parameter" and self._is_constant(at):
                return "#"
            inner = [text(child) for child in children if kind != "mul" or self.nodes[child] != ("number", (), -1)]
            return inner[0] if kind == "mul" and len(inner) == 1 else f"{kind}{value}({','.join(sorted(inner))})"

        found = text(term) if self.formula.expression.sizes[term] <= _LARGEST_CURVE else ""
        is_curve = found.count("#") > 1 and found.count("input") + found.count("parameter") == 1
        return found if is_curve else str(term)
