"""A known formula as it was typed, with values for its constants.

The formula's own graph has 2*pi as 6.28 and x/3.06 as 0.327*x. This one is only for printing, and folds nothing.
"""

from __future__ import annotations

import ast
from dataclasses import replace
from functools import reduce
from itertools import pairwise

from pymoo_trees.errors import InputError
from pymoo_trees.exports.reading import Reading, Symbol
from pymoo_trees.exports.text import TextPrinter
from pymoo_trees.formula.expression.dag import Expression
from pymoo_trees.formula.expression.folding import input_node
from pymoo_trees.formula.expression.literal import LiteralWriter
from pymoo_trees.formula.formula import Formula
from pymoo_trees.trees import parser


def typed_texts(formula: Formula) -> tuple[str, ...]:
    """The formula's `texts` if they still say what it computes. They outlast a change, and a file may have any."""
    inputs, functions = formula.inputs, formula.expression.primitives
    try:
        parsed = [parser.parse_open_formula(text, inputs.names, functions) for text in formula.texts]
        said = [_in_names(Formula.written(each, inputs, functions))[0] for each in parsed]
    except InputError:
        return ()
    return formula.texts if said and said == _in_names(formula) else ()


def as_typed(formula: Formula, in_names: bool = False) -> Reading | None:
    writer = _TypedWriter(formula, in_names)
    roots = [writer.text(text) for text in typed_texts(formula)]
    if not roots:
        return None
    return Reading(Expression(writer, roots), formula.inputs, tuple(writer.symbols), frozenset(writer.typed))


def _in_names(formula: Formula) -> list[str]:
    return TextPrinter(Reading.named(formula), None).equations()[1]


class _TypedWriter(LiteralWriter):
    def __init__(self, formula: Formula, in_names: bool) -> None:
        super().__init__()
        self.formula = formula
        self.in_names = in_names
        self.constants = {constant.name: index for index, constant in enumerate(formula.parameters.constants)}
        self.symbols: list[Symbol] = []
        self.typed: set[float] = set()

    def text(self, text: str) -> int:
        syntax, self.words = parser.syntax_of(text)
        return self._write(syntax)

    def _write(self, syntax: ast.expr) -> int:
        match syntax:
            case ast.Constant(value=float(value)):
                self.typed.add(value)
                return self.number(value)
            case ast.Name(id=word) | ast.Subscript(value=ast.Name(id=word)):
                return self._name(self.words[word])
            case ast.UnaryOp(op=sign, operand=operand):
                node = self._write(operand)
                if isinstance(sign, ast.Not):
                    return self.node("not", (node,))
                return self._negated(node) if isinstance(sign, ast.USub) else node
            case ast.BinOp(op=ast.Pow(), left=ast.Name(id=word), right=exponent) if self._is_euler(self.words[word]):
                return self.node("pow", (self._symbol(Symbol("e")), self._write(exponent)))
            case ast.BinOp(op=ast.Pow(), left=base, right=exponent):
                return self.node("pow", (self._write(base), self._write(exponent)))
            case ast.BinOp():
                return self._chain(syntax)
            case ast.BoolOp(op=word, values=operands):
                return self._joined(type(word).__name__.lower(), list(map(self._write, operands)))
            case ast.Compare(left=left, ops=signs, comparators=others):
                pairs = zip(signs, pairwise(map(self._write, (left, *others))), strict=True)
                return self._joined(
                    "and", [self.node(parser.COMPARISON_SIGNS[type(sign)], pair) for sign, pair in pairs]
                )
        assert isinstance(syntax, ast.Call) and isinstance(syntax.func, ast.Name)
        name, arguments = self.words[syntax.func.id], tuple(map(self._write, syntax.args))
        return arguments[0] if name == "fill" else self.node(parser.ALIASES.get(name, name), arguments)

    def _chain(self, syntax: ast.expr) -> int:
        """Python nests a + b + c to the left, and a long sum too deeply to recurse into."""
        steps = []
        while isinstance(syntax, ast.BinOp) and not isinstance(syntax.op, ast.Pow):
            steps.append((type(syntax.op), syntax.right))
            syntax = syntax.left
        node = self._write(syntax)
        last = None
        for sign, operand in reversed(steps):
            other = self._write(operand)
            if sign in (ast.Add, ast.Sub):
                node = self.node("add", (*self._parts("add", node), self._negated(other) if sign is ast.Sub else other))
            else:
                node = self._times(node, other, sign is ast.Div, is_open=last is ast.Mult or last is sign)
            last = sign
        return node

    def _times(self, left: int, right: int, divides: bool, is_open: bool) -> int:
        """Signs go to the front. An open product takes one more factor; any other keeps its brackets."""
        is_negative = self._is_negative(left) != self._is_negative(right)
        left, right = (self._negated(at) if self._is_negative(at) else at for at in (left, right))
        right = self.node("pow", (right, self.number(-1))) if divides else right
        product = self.node("mul", (*(self._parts("mul", left) if is_open else [left]), right))
        return self._negated(product) if is_negative else product

    def _is_negative(self, at: int) -> bool:
        kind, _, value = self.nodes[self._parts("mul", at)[0]]
        return kind == "number" and value < 0

    def _negated(self, at: int) -> int:
        first, *rest = self._parts("mul", at)
        kind, _, value = self.nodes[first]
        if kind != "number":
            factors = [self.number(-1), first, *rest]
        else:
            factors = rest if value == -1 and rest else [self.number(-value), *rest]
        return factors[0] if len(factors) == 1 else self.node("mul", tuple(factors))

    def _joined(self, kind: str, operands: list[int]) -> int:
        return reduce(lambda left, right: self.node(kind, (left, right)), operands)

    def _is_euler(self, name: str) -> bool:
        return name == "e" and name not in self.formula.inputs.names

    def _name(self, name: str) -> int:
        formula = self.formula
        if name in self.constants and self.in_names:
            return self._symbol(Reading.named(formula).symbols[self.constants[name]])
        if name in self.constants:
            store = LiteralWriter()
            alone = Expression(store, [store.node("parameter", (), self.constants[name])])
            return self.copy(replace(formula, expression=alone).bound, lambda at: None)[0]
        leaf = parser.parse_formula(f"`{name.replace('`', '``')}`", formula.inputs.names)
        return input_node(self, formula.inputs, leaf.index) if leaf.name == "input" else self._symbol(Symbol(name))

    def _symbol(self, symbol: Symbol) -> int:
        if symbol not in self.symbols:
            self.symbols.append(symbol)
        return self.node("parameter", (), self.symbols.index(symbol))
