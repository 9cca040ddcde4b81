"""A formula as people read it: with its shared parts named, and a table in place of a long sum over levels."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from pymoo_trees.exports.rewriting import rewritten
from pymoo_trees.formula.columns import distinct
from pymoo_trees.formula.expression.dag import Expression
from pymoo_trees.formula.expression.literal import LiteralWriter
from pymoo_trees.formula.formula import Formula
from pymoo_trees.formula.inputs import Inputs

MOST_LEVELS_IN_LINE = 5


class Symbol(NamedTuple):
    """A name such as k or, with a `column`, k[site]. It has `values` by level if a table is to show them."""

    name: str
    column: str | None = None
    values: tuple[tuple[str, float], ...] = ()


@dataclass(frozen=True)
class Reading:
    """The expression's parameters are the `symbols`. A person `typed` some of its numbers, which are never rounded.

    With `names_shared`, the functions that several results read are written first, as h1, h2 and so on.
    """

    expression: Expression
    inputs: Inputs
    symbols: tuple[Symbol, ...] = ()
    typed: frozenset[float] = field(default_factory=frozenset)
    names_shared: bool = False

    @classmethod
    def named(cls, formula: Formula) -> Reading:
        """With the constants' names in place of their values."""
        columns = formula.inputs.columns
        symbols = [
            Symbol(each.name, None if each.column is None else columns[each.column])
            for each in formula.parameters.constants
        ]
        return cls(formula.expression, formula.inputs, tuple(symbols))

    @property
    def shared(self) -> dict[int, str]:
        nodes = self.expression.shared_factors() if self.names_shared else []
        names = distinct([*self.inputs.names, *(f"h{at + 1}" for at in range(len(nodes)))], "_")
        return dict(zip(nodes, names[len(self.inputs) :], strict=True))

    @property
    def tables(self) -> list[Symbol]:
        return [symbol for symbol in self.symbols if symbol.values]

    def tabulated(self, formula: Formula) -> Reading:
        """Each sum over many levels as one symbol, named as the `formula` names those values if it does."""
        nodes, symbols = self.expression.nodes, list(self.symbols)

        def collect(writer: LiteralWriter, at: int, made: dict[int, int]) -> int | None:
            if nodes[at][0] != "add":
                return None
            terms = {term: made[term] for term in nodes[at][1]}
            for column, members in self._level_terms(at).items():
                if len(members) > MOST_LEVELS_IN_LINE:
                    symbol = self._symbol(column, dict(members.values()), formula, symbols)
                    if symbol not in symbols:
                        symbols.append(symbol)
                    first, *others = members
                    terms[first] = writer.node("parameter", (), symbols.index(symbol))
                    terms = {term: new for term, new in terms.items() if term not in others}
            if len(terms) == len(set(nodes[at][1])):
                return None
            kept = tuple(terms[term] for term in nodes[at][1] if term in terms)
            return kept[0] if len(kept) == 1 else writer.node("add", kept)

        return replace(self, expression=rewritten(self.expression, collect), symbols=tuple(symbols))

    def _level_terms(self, at: int) -> dict[int, dict[int, tuple[str, float]]]:
        """By column, the terms of a sum that are a number times an indicator, each with its level and that number."""
        nodes = self.expression.nodes
        found: dict[int, dict[int, tuple[str, float]]] = defaultdict(dict)
        seen = set()
        for term in nodes[at][1]:
            kind, children, _ = nodes[term]
            is_scaled = kind == "mul" and len(children) == 2 and nodes[children[0]][0] == "number"
            kind, _, index = nodes[children[1] if is_scaled else term]
            level = self.inputs.category_of[int(index)] if kind == "input" else None
            if level is not None and index not in seen and nodes[at][1].count(term) == 1:
                seen.add(index)
                found[self.inputs.column_of[int(index)]][term] = level, nodes[children[0]][2] if is_scaled else 1.0
        return found

    def _symbol(self, column: int, values: dict[str, float], formula: Formula, others: list[Symbol]) -> Symbol:
        table = tuple((level, values.get(level, 0.0)) for level in self.inputs.schema[column].categories)
        for constant, own in formula.parameters.items():
            if constant.column == column and own.tolist() == [value for _, value in table]:
                return Symbol(constant.name, self.inputs.columns[column], table)
        taken = {
            *self.inputs.columns,
            *(each.name for each in others),
            *(each.name for each in formula.parameters.constants),
        }
        name = next(name for number in range(1, len(taken) + 2) if (name := f"k{number}") not in taken)
        return Symbol(name, self.inputs.columns[column], table)
