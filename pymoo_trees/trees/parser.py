"""Formula text to a tree. The text is only parsed, never run."""

from __future__ import annotations

import ast
import math
import re
import unicodedata
from collections.abc import Sequence
from functools import reduce
from itertools import pairwise
from typing import NamedTuple

from pymoo_trees.errors import InputError, unknown
from pymoo_trees.functions.op import Op
from pymoo_trees.functions.table import OPS
from pymoo_trees.trees import algebra
from pymoo_trees.trees.genome import Tree
from pymoo_trees.trees.nodes import MAX_DEPTH

MAX_LENGTH = 20_000
MAX_OPERANDS = 1_000

ALIASES = (
    {"ln": "log", "gammaln": "lgamma"}
    | {op.spelling("sympy"): name for name, op in OPS.items() if name not in ("add", "mul", "pow", "where")}
    | {op.spelling("numexpr"): name for name, op in OPS.items()}
)
"""What NumPy and SymPy call the functions."""
COMPARISON_SIGNS = {ast.Lt: "lt", ast.LtE: "le", ast.Gt: "gt", ast.GtE: "ge", ast.Eq: "eq", ast.NotEq: "ne"}
_CONSTANTS = {"pi": math.pi, "π": math.pi, "e": math.e}
_SIGNS = {"^": "**", "−": "-", "×": "*", "·": "*", "÷": "/", "&": "and", "|": "or", "~": "not"}
_TOKEN = re.compile(
    r"""
      `(?P<quoted>(?:[^`]|``)*+)`
    | (?P<number>(?:[0-9]++\.?[0-9]*+|\.[0-9]++)(?:[eE][-+]?[0-9]++)?)
    | (?P<sign>\*\*|[<>=!]=|[-+*/(),^−×·÷\[\]<>&|~])
    | (?P<name>(?:[\w.]|[^\x00-\x7f\s−×·÷])++)
    | (?P<other>\S)
    """,
    re.VERBOSE,
)


class OpenFormula(NamedTuple):
    """A formula with parts left to find.

    In `tree`, the inputs after the named ones are the `constants`, each with the column by whose level it varies, if
    any. Module j is the unknown function j of `functions`, which come with the inputs that they read.
    """

    tree: Tree
    constants: list[tuple[str, str | None]]
    functions: list[tuple[str, tuple[str, ...]]]


def parse_formula(text: str, names: Sequence[str], primitives: Sequence[Op] = ()) -> Tree:
    """The tree of a formula in the inputs called `names`. A name with spaces or signs goes in backticks."""
    return _Builder(text, names, primitives).tree()


def parse_open_formula(
    text: str, names: Sequence[str], primitives: Sequence[Op] = (), with_functions: bool = False
) -> OpenFormula:
    """As `parse_formula`, but other names are constants to fit and, `with_functions`, functions to search for."""
    builder = _OpenBuilder(text, names, primitives)
    builder.constants, builder.functions, builder.with_functions = {}, {}, with_functions
    return OpenFormula(builder.tree(), list(builder.constants.items()), list(builder.functions.items()))


def one_line(text: object) -> str:
    return "".join(character if character.isprintable() else " " for character in str(text))


def syntax_of(text: str) -> tuple[ast.expr, dict[str, str]]:
    if not isinstance(text, str):
        raise InputError(
            f"A formula must be text, such as '2*x0 + sin(x1)', not {type(text).__name__}. "
            "Use str(expression) or model.to_text()."
        )
    if len(text) > MAX_LENGTH:
        raise InputError(f"The formula has {len(text):,} characters; the limit is {MAX_LENGTH:,}.")
    source, words = _to_python(text)
    try:
        return ast.parse(source, mode="eval").body, words
    except (RecursionError, MemoryError):  # how Python's parser reports its own limit of depth
        raise _too_deep() from None
    except SyntaxError:
        raise _unreadable(text) from None


def _to_python(text: str) -> tuple[str, dict[str, str]]:
    """Python source with a stand-in for each name, since Python would refuse `lambda` and rewrite `µ`."""
    tokens: list[str] = []
    words: dict[str, str] = {}
    operands = brackets = 0
    for match in _TOKEN.finditer(text):
        token = match[0]
        if token == "=" and operands == 1:
            raise InputError(
                f"The formula cannot hold '='. Give only its right-hand side, without {text[: match.end()]!r}."
            )
        if match.lastgroup == "other":
            raise InputError(
                f"The formula cannot hold {token!r} (character {match.start() + 1}). Give one expression of numbers, "
                "names, functions and + - * / ^ < ==, and put an awkward name in backticks: `mass (kg)`."
            )
        if match.lastgroup == "sign" or _is_logic(match, tokens):
            tokens.append(_SIGNS.get(token, token))
            brackets += (token in "([") - (token in ")]")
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


def _is_logic(match: re.Match[str], before: list[str]) -> bool:
    """Whether a word stands where only an operator can. Elsewhere it is a function or a column of that name."""
    if match["name"] in ("and", "or"):
        return bool(before) and (before[-1] in (")", "]") or before[-1][-1].isdigit())
    return match["name"] == "not" and bool(re.match(r"\s+(?!and\b|or\b)[\w(`.]", match.string[match.end() :]))


class _Builder:
    """Turns the allowed syntax nodes into a tree, and refuses all others."""

    def __init__(self, text: str, names: Sequence[str], primitives: Sequence[Op]) -> None:
        self.text, self.primitives = text, primitives
        self.syntax, self.words = syntax_of(text)
        self.inputs = {name: index for index, name in enumerate(names)}
        self.printed = {_as_printed(name): index for name, index in self.inputs.items()}

    def tree(self) -> Tree:
        tree = self.build(self.syntax, 0)
        if tree.depth > MAX_DEPTH:
            raise _too_deep()
        return tree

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
            case ast.UnaryOp(op=ast.Not(), operand=operand):
                return algebra.call("not", [self.build(operand, depth + 1)])
            case ast.BoolOp(op=word, values=operands):
                return _joined(type(word).__name__.lower(), [self.build(each, depth + 1) for each in operands])
            case ast.Compare(left=left, ops=signs, comparators=others):
                sides = pairwise([self.build(side, depth + 1) for side in (left, *others)])
                tests = [
                    algebra.call(COMPARISON_SIGNS[type(sign)], pair) for sign, pair in zip(signs, sides, strict=True)
                ]
                return _joined("and", tests)
            case ast.Call(func=ast.Name(id=word), args=arguments, keywords=[]):
                return self._call(self.words[word], arguments, depth)
        raise _unreadable(self.text)

    def _chain(self, node: ast.expr, direct: type, inverse: type, depth: int) -> tuple[list[Tree], list[Tree]]:
        """The operands of ``a + b - c + ...``, gathered in a loop since Python nests such a chain to the left."""
        operands = []
        while isinstance(node, ast.BinOp) and isinstance(node.op, (direct, inverse)):
            operands.append((node.right, isinstance(node.op, inverse)))
            node = node.left
        sides: tuple[list[Tree], list[Tree]] = [], []
        for operand, is_inverse in [(node, False), *reversed(operands)]:
            sides[is_inverse].append(self.build(operand, depth + 1))
        return sides

    def _index(self, name: str) -> int | None:
        return self.inputs.get(name, self.printed.get(_as_printed(name)))

    def _leaf(self, name: str) -> Tree:
        if (index := self._index(name)) is not None:
            return Tree("input", index=index)
        if name in _CONSTANTS:
            return algebra.constant(_CONSTANTS[name])
        raise self._unknown("name", name, list(self.inputs), "For a parameter, write a first guess as a number.")

    def _call(self, name: str, syntax: Sequence[ast.expr], depth: int) -> Tree:
        own = {primitive.name: index for index, primitive in enumerate(self.primitives)}
        index = own.get(name)
        name = ALIASES.get(name, name) if index is None else name
        if index is None and name not in OPS:
            if name == "fill" and [type(part) for part in syntax[:1]] == [ast.Name] and len(syntax) == 2:
                return self.build(syntax[0], depth)  # how a column with gaps is printed; the inputs fill them
            return self._unknown_function(name, syntax, [*OPS, *own])
        op = OPS[name] if index is None else self.primitives[index]
        if len(syntax) != op.arity and not (op.is_associative and len(syntax) > 2):
            raise InputError(f"{name} takes {op.arity} argument{'s' * (op.arity > 1)}, not {len(syntax)}.")
        arguments = [self.build(argument, depth + 1) for argument in syntax]
        if index is None:
            return algebra.call(name, arguments)
        if all(argument.name == "constant" for argument in arguments):
            return algebra.constant(algebra.folded(op, [argument.offset for argument in arguments]))
        return Tree("primitive", tuple(arguments), index)

    def _unknown_function(self, name: str, syntax: Sequence[ast.expr], known: list[str]) -> Tree:
        raise self._unknown("function", name, known, "A primitive must be among the space's functions.")

    def _unknown(self, kind: str, name: str, choices: list[str], hint: str) -> InputError:
        meant = [column for column in self.inputs if column.startswith(name) and not column.isidentifier()]
        hint = f"Put an awkward name in backticks: `{meant[0]}`." if meant else hint
        return InputError(f"{unknown(kind, name, choices)} {hint}")


class _OpenBuilder(_Builder):
    constants: dict[str, str | None]
    functions: dict[str, tuple[str, ...]]
    with_functions: bool

    def build(self, node: ast.expr, depth: int) -> Tree:
        match node:
            case ast.Subscript(value=ast.Name(id=word), slice=ast.Name(id=column)):
                return self._constant(self.words[word], self.words[column])
            case ast.BinOp(op=ast.Pow(), left=ast.Name(id=word)) if self.words[word] == "e" and "e" not in self.inputs:
                return algebra.call("exp", [self.build(node.right, depth + 1)])
        return super().build(node, depth)

    def _leaf(self, name: str) -> Tree:
        # After a, b, c and d, an e is one more constant. Only a power's base is Euler's number.
        is_known = self._index(name) is not None or (name in _CONSTANTS and name != "e")
        return super()._leaf(name) if is_known else self._constant(name, None)

    def _constant(self, name: str, column: str | None) -> Tree:
        if self._index(name) is not None:
            raise InputError(f"{name!r} is a column, so it cannot be a constant for each level of {column!r}.")
        if self.constants.setdefault(name, column) != column:
            raise InputError(f"Write the constant {name} in the same way each time, with the same [column] or none.")
        return Tree("input", index=len(self.inputs) + list(self.constants).index(name))

    def _unknown_function(self, name: str, syntax: Sequence[ast.expr], known: list[str]) -> Tree:
        if not self.with_functions:
            return super()._unknown_function(name, syntax, known)
        arguments = tuple(self.words[part.id] for part in syntax if isinstance(part, ast.Name))
        if not arguments or len(arguments) < len(syntax):
            raise InputError(f"The arguments of the unknown function {name} must be columns, as in {name}(x0, x1).")
        if self.functions.setdefault(name, arguments) != arguments:
            raise InputError(f"The unknown function {name} must have the same arguments each time.")
        return Tree("module", index=list(self.functions).index(name))


def _joined(name: str, operands: Sequence[Tree]) -> Tree:
    return reduce(lambda left, right: algebra.call(name, [left, right]), operands)


def _as_printed(name: str) -> str:
    """An accent can be stored in two ways that look the same, and a line break in a name is printed as a space."""
    return unicodedata.normalize("NFC", one_line(name))


def _too_deep() -> InputError:
    return InputError(f"The formula is nested past the limit of {MAX_DEPTH} levels.")


def _unreadable(text: str) -> InputError:
    shown = text if len(text) <= 80 else text[:77] + "..."
    return InputError(
        f"Cannot read the formula {shown!r}. Check its brackets, write every product with * (2*x, not 2x) and "
        "decimals with a point, and put a name with spaces in backticks."
    )
