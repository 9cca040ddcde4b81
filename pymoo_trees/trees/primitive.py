"""Users' own functions, kept as trees of built-in ones, so that they need no compiling and save as data."""

from __future__ import annotations

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

from pymoo_trees.errors import InputError, check_integer
from pymoo_trees.trees import algebra
from pymoo_trees.trees.genome import Tree
from pymoo_trees.trees.nodes import CODES, FUNCTION_ARITIES, MAX_BODY_SIZE
from pymoo_trees.trees.parser import ALIASES, parse_formula

MAX_ARITY = 4


@dataclass(frozen=True, init=False)
class Primitive:
    """A user's function, for the `functions` of a space.

    `expression` is a SymPy expression or ``Lambda`` over the built-in functions. `arguments` orders an expression's
    symbols, which are otherwise sorted by name. In `body`, input i stands for argument i.
    """

    name: str
    arity: int
    body: Tree = field(repr=False)

    def __init__(self, name: str, expression: Any, arguments: Sequence[Any] | None = None) -> None:
        import sympy  # slow to import, and loading a saved model does not need it

        if isinstance(expression, sympy.Lambda):
            expression, arguments = expression.expr, expression.variables if arguments is None else arguments
        if not isinstance(expression, sympy.Expr):
            raise InputError(
                f"A primitive needs a SymPy expression, not {type(expression).__name__}. "
                'For text, use Primitive.parse("name(a, b) = formula").'
            )
        # A number takes two SymPy nodes and none of ours, hence the margin.
        if len(list(islice(sympy.preorder_traversal(expression), 8 * MAX_BODY_SIZE))) == 8 * MAX_BODY_SIZE:
            raise _too_large(name)
        names = sorted(map(str, expression.free_symbols)) if arguments is None else list(map(str, arguments))
        _check_distinct(names)
        self._set(name, len(names), _from_sympy(expression, names))

    @classmethod
    def parse(cls, definition: str) -> Primitive:
        """A primitive from text such as ``"hill(x, k) = x^2 / (k^2 + x^2)"``."""
        match = re.fullmatch(r"\s*+(\w++)\s*+\(([^()]*+)\)\s*+=(.*)", str(definition), re.DOTALL)
        names = [name.strip() for name in match[2].split(",")] if match else []
        if not match or not all(name.isidentifier() for name in names):
            raise InputError(f"Write a primitive as 'name(a, b) = formula', not {str(definition)[:80]!r}.")
        _check_distinct(names)
        return cls.from_tree(match[1], len(names), parse_formula(match[3], names))

    @classmethod
    def from_tree(cls, name: str, arity: int, body: Tree) -> Primitive:
        """A primitive from its three attributes, which are checked."""
        primitive = cls.__new__(cls)
        primitive._set(name, arity, body)
        return primitive

    def _set(self, name: str, arity: int, body: Tree) -> None:
        if not (isinstance(name, str) and name.isidentifier()):
            raise InputError(f"A primitive's name must be one word of letters, digits and underscores, not {name!r}.")
        if name in CODES or name in ALIASES:
            raise InputError(f"{name!r} is built in; give the primitive another name.")
        check_integer(f"The number of arguments of {name}", arity, 1, MAX_ARITY)
        if body.size > MAX_BODY_SIZE:
            raise _too_large(name)
        for node in body.walk():
            is_argument = node.name == "input" and 0 <= node.index < arity
            if not (is_argument or node.name == "constant" or node.name in FUNCTION_ARITIES):
                raise InputError(f"The primitive {name} may hold only its arguments, numbers and built-in functions.")
            if not (math.isfinite(node.weight) and math.isfinite(node.offset)):
                raise InputError(f"The primitive {name} holds a number that is not finite.")
        for attribute, value in ("name", name), ("arity", int(arity)), ("body", body):
            object.__setattr__(self, attribute, value)


def _from_sympy(expression: Any, names: list[str]) -> Tree:
    import sympy

    def convert(parts: Sequence[Any]) -> list[Tree]:
        return [_from_sympy(part, names) for part in parts]

    if expression.is_Symbol:
        if str(expression) not in names:
            raise InputError(f"The symbol {expression} is not among the arguments: {', '.join(names)}.")
        return Tree("input", index=names.index(str(expression)))
    if expression.is_number:
        if not expression.is_real:
            raise InputError(f"A primitive cannot hold {expression}, which is not a finite real number.")
        return algebra.constant(float(expression))
    if expression.is_Add:
        return algebra.total(convert(expression.args))
    if expression.is_Mul or expression.is_Pow:
        parts = sympy.Mul.make_args(expression)
        divisors = [part for part in parts if part.is_Pow and part.exp.is_number and part.exp.is_negative]
        if expression.is_Pow and not divisors:
            return algebra.power(*convert(expression.args))
        factors = convert([part for part in parts if part not in divisors])
        return algebra.product(factors, [algebra.power(*convert([part.base, -part.exp])) for part in divisors])
    if isinstance(expression, sympy.re):  # SymPy writes Abs(exp(x)) as exp(re(x))
        return _from_sympy(expression.args[0], names)
    functions = sympy.exp, sympy.log, sympy.sin, sympy.cos, sympy.tanh, sympy.Abs, sympy.Max, sympy.Min
    if type(expression) not in functions:
        allowed = ", ".join(function.__name__ for function in functions)
        raise InputError(f"A primitive cannot use {type(expression).__name__}. Use + - * / **, sqrt, {allowed}.")
    return algebra.call(type(expression).__name__.lower(), convert(expression.args))


def _check_distinct(names: list[str]) -> None:
    if len(set(names)) < len(names):
        raise InputError(f"A primitive's arguments need distinct names, not {', '.join(names[:10])}.")


def _too_large(name: str) -> InputError:
    return InputError(f"The primitive {name} is past the limit of {MAX_BODY_SIZE} nodes.")
