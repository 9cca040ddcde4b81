"""Between trees and expressions, with nothing rearranged: a formula that a person wrote stays as they wrote it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from pymoo_trees.formula.expression.dag import Expression, NodeStore
from pymoo_trees.functions.namespaces import trace
from pymoo_trees.functions.op import Op, UserKind
from pymoo_trees.functions.table import OPS
from pymoo_trees.trees.algebra import balanced
from pymoo_trees.trees.genome import Tree

_LARGEST_TREE = 200  # nodes; larger parts become trees of their own


class LiteralWriter(NodeStore):
    """Makes nodes. It only computes with plain numbers, and joins sums to sums and products to products."""

    def number(self, value: float) -> int:
        return self.node("number", (), float(value) + 0.0)

    def operation(self, kind: str, children: Sequence[int]) -> int:
        op = OPS[kind]
        if op.is_shorthand:
            return self.defined(op.definition, children)
        if all(self.nodes[child][0] == "number" for child in children):
            return self.number(op.at(*(self.nodes[child][2] for child in children)))
        if kind in ("add", "mul"):
            children = [part for child in children for part in self._parts(kind, child)]
            return self._sum(children) if kind == "add" else self._product(children)
        if kind == "pow" and self.nodes[children[1]] == ("number", (), -1) and self.nodes[children[0]][0] == "pow":
            base, exponent = self.nodes[children[0]][1]
            if self.nodes[exponent][0] == "number":
                return self.node("pow", (base, self.number(-self.nodes[exponent][2])))
        return self.node(kind, tuple(children))

    def defined(self, rule: Any, children: Sequence[int]) -> int:
        return trace(rule, lambda kind, *operands: self.operation(kind, operands), self.number, *children)

    def tree(self, tree: Tree, leaf: Callable[[Tree], int], primitives: Sequence[Op] = ()) -> int:
        """`leaf` gives the node of an input or a module."""
        if tree.name == "constant":
            return self.number(tree.offset)
        children = [self.tree(child, leaf, primitives) for child in tree.children]
        kind = primitives[tree.index].kind if tree.name == "primitive" else tree.name
        node = self.operation(kind, children) if children else leaf(tree)
        node = node if tree.weight == 1 else self._scaled(node, tree.weight)
        if tree.offset > 0 > tree.weight:  # 1 - x reads better than -x + 1
            return self.operation("add", [self.number(tree.offset), node])
        return self.operation("add", [node, self.number(tree.offset)]) if tree.offset else node

    def copy(self, expression: Expression, swap: Callable[[int], int | None]) -> list[int]:
        """The roots of another expression, made here. `swap` may give a node to stand in for one of the other's."""
        made: dict[int, int] = {}
        for at in expression.order:
            kind, children, value = expression.nodes[at]
            if (other := swap(at)) is not None:
                made[at] = other
            elif children and kind != "fill":
                made[at] = self.operation(kind, [made[child] for child in children])
            else:
                made[at] = self.node(kind, tuple(made[child] for child in children), value)
        return [made[root] for root in expression.roots]

    def _scaled(self, node: int, factor: float) -> int:
        return self.operation("mul", [self.number(factor), node])

    def _parts(self, kind: str, node: int) -> Sequence[int]:
        return self.nodes[node][1] if self.nodes[node][0] == kind else [node]

    def _sum(self, terms: list[int]) -> int:
        if len(places := [at for at, term in enumerate(terms) if self.nodes[term][0] == "number"]) > 1:
            terms[places[0]] = self.operation("add", [terms[at] for at in places])
            terms = [term for at, term in enumerate(terms) if at not in places[1:]]
        return terms[0] if len(terms) == 1 else self.node("add", tuple(terms))

    def _product(self, factors: list[int]) -> int:
        numbers = [factor for factor in factors if self.nodes[factor][0] == "number"]
        rest = [factor for factor in factors if factor not in numbers]
        if numbers and self.nodes[number := self.operation("mul", numbers)][2] != 1:
            rest.insert(0, number)
        return rest[0] if len(rest) == 1 else self.node("mul", tuple(rest))


def to_trees(expression: Expression, n_inputs: int = 0, primitives: Sequence[Op] = ()) -> tuple[list[Tree], list[Tree]]:
    """Trees for the large parts that are shared, which later ones read as modules; and a tree for each result.

    Parameters become the inputs from `n_inputs` on. Callables are numbered as in `primitives`, or in the expression's.
    """
    names = [primitive.name for primitive in primitives or expression.primitives]
    steps: list[int] = []
    if expression.size > _LARGEST_TREE:
        expression, steps = expression.in_steps(expression.size + 4)
    made: dict[int, Tree] = {}
    modules: list[Tree] = []
    for at in expression.order:
        kind, children, value = expression.nodes[at]
        if isinstance(kind, UserKind):
            made[at] = Tree("primitive", tuple(made[child] for child in children), names.index(str(kind)))
        else:
            made[at] = _tree(kind, [made[child] for child in children], value + n_inputs * (kind == "parameter"))
        if at in steps and expression.sizes[at] > 8:
            modules.append(made[at])
            made[at] = Tree("module", index=len(modules) - 1)
    return modules, [made[root] for root in expression.roots]


def _tree(kind: str, children: list[Tree], value: float) -> Tree:
    if not children:
        return Tree("constant", offset=value) if kind == "number" else Tree("input", index=int(value))
    if kind == "fill":
        return children[0]
    numbers = [child.offset for child in children if child.name == "constant"]
    rest = [child for child in children if child.name != "constant"]
    if kind == "add" and rest:
        whole = balanced("add", rest)
        return replace(whole, offset=whole.offset + sum(numbers))
    if kind == "mul" and rest:
        above = [factor for factor in rest if not _is_reciprocal(factor)]
        below = [factor.children[1] for factor in rest if _is_reciprocal(factor)]
        whole = balanced("mul", above or [Tree("constant", offset=1.0)])
        whole = Tree("div", (whole, balanced("mul", below))) if below else whole
        factor = float(np.prod(numbers))
        return replace(whole, weight=whole.weight * factor, offset=whole.offset * factor)
    if kind == "pow" and children[1].name == "constant":
        return _power(children[0], children[1].offset)
    return balanced(kind, children) if OPS[kind].is_associative else Tree(kind, tuple(children))


def _power(base: Tree, exponent: float) -> Tree:
    if exponent in (-2, -1, -0.5):
        return Tree("div", (Tree("constant", offset=1.0), _power(base, -exponent)))
    if exponent in (2, 0.5):
        return Tree("square" if exponent == 2 else "sqrt", (base,))
    return base if exponent == 1 else Tree("pow", (base, Tree("constant", offset=exponent)))


def _is_reciprocal(tree: Tree) -> bool:
    return tree.name == "div" and (tree.weight, tree.offset, tree.children[0]) == (1, 0, Tree("constant", offset=1.0))
