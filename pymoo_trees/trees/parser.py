"""Formula text to a tree. The text is only parsed, never run."""

from __future__ import annotations

import ast
import math
import re
import unicodedata
from collections.abc import Sequence
from typing import TYPE_CHECKING

from pymoo_trees.errors import InputError, unknown
from pymoo_trees.trees import algebra
from pymoo_trees.trees.genome import Tree
from pymoo_trees.trees.nodes import FUNCTION_ARITIES, MAX_DEPTH

if TYPE_CHECKING:
    from pymoo_trees.trees.primitive import Primitive

MAX_LENGTH = 20_000
MAX_OPERANDS = 1_000

ALIASES = {"ln": "log", "Abs": "abs", "Max": "max", "Min": "min"}  # the capitals are how SymPy prints them
_CONSTANTS = {"pi": math.pi, "π": math.pi, "e": math.e}
_SIGNS = {"^": "**", "−": "-", "×": "*", "·": "*", "÷": "/"}
_TOKEN = re.compile(
    r"""
      `(?P<quoted>(?:[^`]|``)*+)`
    | (?P<number>(?:[0-9]++\.?[0-9]*+|\.[0-9]++)(?:[eE][-+]?[0-9]++)?)
    | (?P<sign>\*\*|[-+*/(),^−×·÷])
    | (?P<name>(?:[\w.]|[^\x00-\x7f\s−×·÷])++)
    | (?P<other>\S)
    """,
    re.VERBOSE,
)


def parse_formula(text: str, names: Sequence[str], primitives: Sequence[Primitive] = ()) -> Tree:
    """The tree of a formula in the inputs called `names`. A name with spaces or signs goes in backticks."""
    if not isinstance(text, str):
        raise InputError(
            f"A formula must be text, such as '2*x0 + sin(x1)', not {type(text).__name__}. "
            "Use str(expression) or model.to_text()."
        )
    if len(text) > MAX_LENGTH:
        raise InputError(f"The formula has {len(text):,} characters; the limit is {MAX_LENGTH:,}.")
    source, words = _to_python(text)
    try:
        syntax = ast.parse(source, mode="eval").body
    except (RecursionError, MemoryError):  # how Python's parser reports its own limit of depth
        raise _too_deep() from None
    except SyntaxError:
        raise _unreadable(text) from None
    tree = _Builder(text, words, names, primitives).build(syntax, 0)
    if tree.depth > MAX_DEPTH:
        raise _too_deep()
    return tree


def _to_python(text: str) -> tuple[str, dict[str, str]]:
    """Python source with a stand-in for each name, since Python would refuse `lambda` and rewrite `µ`."""
    tokens: list[str] = []
    words: dict[str, str] = {}
    operands = brackets = 0
    for match in _TOKEN.finditer(text):
        token = match[0]
        if match.lastgroup == "other":
            raise InputError(
                f"The formula cannot hold {token!r} (character {match.start() + 1}). Give one expression of numbers, "
                "names, functions and + - * / ^, and put an awkward name in backticks: `mass (kg)`."
            )
        if match.lastgroup == "sign":
            tokens.append(_SIGNS.get(token, token))
            brackets += (token == "(") - (token == ")")
            if brackets > MAX_DEPTH:
                raise _too_deep()
            continue
        operands += 1
        if operands > MAX_OPERANDS:
            raise InputError(f"The formula is past the limit of {MAX_OPERANDS:,} names and numbers.")
        if match.lastgroup == "number":
            tokens.append(repr(algebra.constant(float(token)).offset))
        else:
            tokens.append(f"word{operands}")
            words[tokens[-1]] = token if match["name"] else match["quoted"].replace("``", "`")
    if not tokens:
        raise InputError("The formula is empty.")
    return " ".join(tokens), words


class _Builder:
    """Turns the allowed syntax nodes into a tree, and refuses all others."""

    def __init__(self, text: str, words: dict[str, str], names: Sequence[str], primitives: Sequence[Primitive]) -> None:
        self.text, self.words, self.primitives = text, words, primitives
        self.inputs = {name: index for index, name in enumerate(names)}
        # An accent can be stored in two ways that look the same.
        self.composed = {unicodedata.normalize("NFC", name): index for name, index in self.inputs.items()}

    def build(self, node: ast.expr, depth: int) -> Tree:
        if depth > 2 * MAX_DEPTH:
            raise _too_deep()
        match node:
            case ast.Constant(value=float(value)):
                return algebra.constant(value)
            case ast.Name(id=word):
                return self._leaf(self.words[word])
            case ast.UnaryOp(op=ast.UAdd() | ast.USub() as sign, operand=operand):
                return algebra.affine(self.build(operand, depth + 1), -1.0 if isinstance(sign, ast.USub) else 1.0)
            case ast.BinOp(op=ast.Add() | ast.Sub()):
                return algebra.total(*self._chain(node, ast.Add, ast.Sub, depth))
            case ast.BinOp(op=ast.Mult() | ast.Div()):
                return algebra.product(*self._chain(node, ast.Mult, ast.Div, depth))
            case ast.BinOp(op=ast.Pow(), left=base, right=exponent):
                return algebra.power(self.build(base, depth + 1), self.build(exponent, depth + 1))
            case ast.Call(func=ast.Name(id=word), args=arguments, keywords=[]):
                return self._call(self.words[word], arguments, depth)
        raise _unreadable(self.text)

    def _chain(self, node: ast.expr, direct: type, inverse: type, depth: int) -> tuple[list[Tree], list[Tree]]:
        """The operands of ``a + b - c + ...``, gathered in a loop since Python nests such a chain to the left."""
        sides: tuple[list[Tree], list[Tree]] = [], []
        while isinstance(node, ast.BinOp) and isinstance(node.op, (direct, inverse)):
            sides[isinstance(node.op, inverse)].append(self.build(node.right, depth + 1))
            node = node.left
        sides[0].append(self.build(node, depth + 1))
        return sides[0][::-1], sides[1][::-1]

    def _leaf(self, name: str) -> Tree:
        index = self.inputs.get(name, self.composed.get(unicodedata.normalize("NFC", name)))
        if index is not None:
            return Tree("input", index=index)
        if name in _CONSTANTS:
            return algebra.constant(_CONSTANTS[name])
        raise self._unknown("name", name, list(self.inputs), "For a parameter, write a first guess as a number.")

    def _call(self, name: str, syntax: Sequence[ast.expr], depth: int) -> Tree:
        own = {primitive.name: index for index, primitive in enumerate(self.primitives)}
        name = ALIASES.get(name, name)
        arities = FUNCTION_ARITIES | {primitive.name: primitive.arity for primitive in self.primitives}
        if name not in arities:
            if name == "fill" and [type(part) for part in syntax[:1]] == [ast.Name] and len(syntax) == 2:
                return self.build(syntax[0], depth)  # how a column with gaps is printed; the inputs fill them
            raise self._unknown("function", name, list(arities), "A primitive must be among the space's functions.")
        if len(syntax) != arities[name] and not (name in ("max", "min") and len(syntax) > 2):
            noun = "argument" if arities[name] == 1 else "arguments"
            raise InputError(f"{name} takes {arities[name]} {noun}, not {len(syntax)}.")
        arguments = [self.build(argument, depth + 1) for argument in syntax]
        if name not in own:
            return algebra.call(name, arguments)
        if all(argument.name == "constant" for argument in arguments):
            return algebra.constant(algebra.value_of(self.primitives[own[name]].body, [a.offset for a in arguments]))
        return Tree("primitive", tuple(arguments), own[name])

    def _unknown(self, kind: str, name: str, choices: list[str], hint: str) -> InputError:
        meant = [column for column in self.inputs if column.startswith(name) and not column.isidentifier()]
        hint = f"Put an awkward name in backticks: `{meant[0]}`." if meant else hint
        return InputError(f"{unknown(kind, name, choices)} {hint}")


def _too_deep() -> InputError:
    return InputError(f"The formula is nested past the limit of {MAX_DEPTH} levels.")


def _unreadable(text: str) -> InputError:
    shown = text if len(text) <= 80 else text[:77] + "..."
    return InputError(
        f"Cannot read the formula {shown!r}. Check its brackets, write every product with * (2*x, not 2x) and "
        "decimals with a point, and put a name with spaces in backticks."
    )
