"""An expression in the functions that a language has."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from pymoo_trees.errors import InputError
from pymoo_trees.formula.expression.dag import Expression
from pymoo_trees.formula.expression.literal import LiteralWriter
from pymoo_trees.functions.op import UserKind
from pymoo_trees.functions.table import OPS

_ARITHMETIC = ("add", "mul", "pow")  # every back end writes these itself
_SHOW_ANY = ("text", "latex")
_TAKE_MANY = (*_SHOW_ANY, "sympy", "excel")  # arguments of an associative function
_TITLES = {"numpy": "Python", "c": "C", "sql": "this dialect of SQL", "excel": "a spreadsheet", "onnx": "ONNX"}


def spelt_in(expression: Expression, *languages: str) -> Expression:
    """Each function that all these languages lack gives way to its definition, or else is refused by name."""
    writer = _Speller(languages)
    if all(writer.can_write(*expression.nodes[at][:2]) for at in expression.order):
        return expression
    made: dict[int, int] = {}
    for at in expression.order:
        kind, children, value = expression.nodes[at]
        moved = tuple(made[child] for child in children)
        made[at] = writer.node(kind, moved, value) if writer.can_write(kind, moved) else writer.operation(kind, moved)
    return Expression(writer, (made[root] for root in expression.roots))


def spelling_of(kind: str, *languages: str) -> Any:
    return OPS[kind].spelling(*languages) if _is_function(kind) else None


def is_lacking(kind: str, *languages: str) -> bool:
    return _is_function(kind) and kind not in _ARITHMETIC and OPS[kind].spelling(*languages) is None


def _is_callable(kind: str) -> bool:
    return isinstance(kind, UserKind) and getattr(kind.op, "body", None) is None


def _is_function(kind: str) -> bool:
    return kind in OPS or isinstance(kind, UserKind)


def is_template(spelling: Any) -> bool:
    return isinstance(spelling, str) and "{0}" in spelling


def repeated_arguments(expression: Expression, *languages: str) -> list[int]:
    """The nodes that a template writes more than once."""
    found = []
    for at in expression.order:
        kind, children, _ = expression.nodes[at]
        if is_template(spelling := spelling_of(kind, *languages)):
            found += [child for place, child in enumerate(children) if spelling.count(f"{{{place}}}") > 1]
    return found


class _Speller(LiteralWriter):
    def __init__(self, languages: Sequence[str]) -> None:
        super().__init__()
        self.languages = languages

    def can_write(self, kind: str, children: Sequence[int]) -> bool:
        if not _is_function(kind) or kind in _ARITHMETIC or self.languages[-1] in _SHOW_ANY:
            return True
        if self.languages[-1] == "compiled":
            return kind in OPS or OPS[kind].definition is None  # the integrator calls those
        if len(children) > OPS[kind].arity and self.languages[-1] not in _TAKE_MANY:
            return False
        can_call = self.languages[-1] == "numexpr" or (self.languages[-1] == "floats" and _is_callable(kind))
        return can_call or not is_lacking(kind, *self.languages)  # our own evaluators call what they lack

    def operation(self, kind: str, children: Sequence[int]) -> int:
        op = OPS[kind]
        if op.is_shorthand or self.can_write(kind, children):
            return super().operation(kind, children)
        if len(children) > op.arity:
            half = len(children) // 2
            parts = children[:half], children[half:]
            return self.operation(kind, [self.operation(kind, part) if part[1:] else part[0] for part in parts])
        if op.definition is None:
            hint = " It is a Python function; `sympy=` can give its formula." if isinstance(kind, UserKind) else ""
            raise InputError(f"The function {kind} cannot be written in {_TITLES[self.languages[-1]]}.{hint}")
        return self.defined(op.definition, children)
