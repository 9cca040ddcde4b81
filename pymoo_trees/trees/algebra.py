"""Arithmetic on trees that keeps them small: numbers are folded, or go into a node's weight and offset."""

import math
from collections.abc import Sequence
from dataclasses import replace

from pymoo_trees.errors import InputError
from pymoo_trees.functions.op import Op
from pymoo_trees.functions.table import OPS
from pymoo_trees.trees.genome import Tree


def constant(value: float) -> Tree:
    return Tree("constant", offset=_finite(value))


def affine(tree: Tree, factor: float = 1.0, addend: float = 0.0) -> Tree:
    """``factor * tree + addend``, with no new node."""
    offset = _finite(factor * tree.offset + addend)
    if tree.name == "constant" or factor * tree.weight == 0:
        return constant(offset)
    return replace(tree, weight=_finite(factor * tree.weight), offset=offset)


def total(added: Sequence[Tree], subtracted: Sequence[Tree] = ()) -> Tree:
    addend = sum(term.offset for term in added) - sum(term.offset for term in subtracted)
    plus, minus = (
        [replace(term, offset=0.0) for term in terms if term.name != "constant"] for terms in (added, subtracted)
    )
    if plus and minus:
        return affine(Tree("sub", (balanced("add", plus), balanced("add", minus))), addend=addend)
    if plus or minus:
        return affine(balanced("add", plus or minus), 1.0 if plus else -1.0, addend)
    return constant(addend)


def product(factors: Sequence[Tree], divisors: Sequence[Tree] = ()) -> Tree:
    (top, above), (bottom, below) = _split_factors(factors), _split_factors(divisors)
    factor = folded(OPS["div"], [top, bottom])
    if above and below:
        return affine(Tree("div", (balanced("mul", above), balanced("mul", below))), factor)
    if above:
        return affine(balanced("mul", above), factor)
    return Tree("div", (constant(factor), balanced("mul", below))) if below else constant(factor)


def power(base: Tree, exponent: Tree) -> Tree:
    if base == constant(math.e):
        return call("exp", [exponent])
    if exponent == constant(1):
        return base
    if exponent == constant(2):
        return call("square", [base])
    if exponent == constant(0.5):
        return call("sqrt", [base])
    return call("pow", [base, exponent])


def call(name: str, arguments: Sequence[Tree]) -> Tree:
    """A built-in function of its arguments. One that is associative takes any number."""
    if all(argument.name == "constant" for argument in arguments):
        return constant(folded(OPS[name], [argument.offset for argument in arguments]))
    return balanced(name, arguments) if OPS[name].is_associative else Tree(name, tuple(arguments))


def value_of(tree: Tree, inputs: Sequence[float]) -> float:
    """The value at one point of a tree of built-in functions."""
    if tree.name == "constant":
        return tree.offset
    if tree.name == "input":
        return tree.weight * inputs[tree.index] + tree.offset
    return tree.weight * folded(OPS[tree.name], [value_of(child, inputs) for child in tree.children]) + tree.offset


def _split_factors(factors: Sequence[Tree]) -> tuple[float, list[Tree]]:
    number, rest = 1.0, []
    for factor in factors:
        if factor.name == "constant":
            number *= factor.offset
        elif factor.offset == 0:
            number *= factor.weight
            rest.append(replace(factor, weight=1.0))
        else:
            rest.append(factor)
    return _finite(number), rest


def balanced(name: str, operands: Sequence[Tree]) -> Tree:
    if len(operands) == 1:
        return operands[0]
    half = (len(operands) + 1) // 2
    return Tree(name, (balanced(name, operands[:half]), balanced(name, operands[half:])))


def folded(op: Op, values: Sequence[float]) -> float:
    value = op.at(*values)
    if not math.isfinite(value):
        shown = ", ".join(f"{value:g}" for value in values)
        raise InputError(f"The formula holds {op.name}({shown}), which is not a finite real number.")
    return value


def _finite(value: float) -> float:
    if not math.isfinite(value):
        raise InputError("The formula holds a number that is too large for floating point.")
    return float(value) + 0.0  # turns -0.0 into 0.0, so that equal trees have equal bytes
