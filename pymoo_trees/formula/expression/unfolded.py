"""Trees as a Python function, just as they stand. A simulation needs thousands, and folding each would take longer."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import cache, lru_cache, partial
from types import CodeType, FunctionType
from typing import Any

import numpy as np

from pymoo_trees.formula.expression.dag import Expression
from pymoo_trees.formula.expression.folding import Record
from pymoo_trees.formula.expression.literal import LiteralWriter
from pymoo_trees.formula.expression.predicting import float_function, shaped
from pymoo_trees.formula.gaps import can_hide_gaps
from pymoo_trees.formula.inputs import Inputs
from pymoo_trees.functions.namespaces import ARRAYS
from pymoo_trees.functions.op import Op
from pymoo_trees.trees import nodes

_SIGNS = {nodes.ADD: "+", nodes.SUB: "-", nodes.MUL: "*", nodes.DIV: "/"}
_LEAVES = {nodes.CONSTANT, nodes.INPUT, nodes.MODULE}
_NUMBERS = {float, int, bool, np.float64}
_NUMBERS_OR_ARRAYS = {*_NUMBERS, np.ndarray}
_ON_ARRAYS = {code: partial(op.value, ARRAYS) for code, op in nodes.FUNCTIONS.items()}


def tree_function(
    trees: dict[int, list[Record]], outputs: Sequence[int], n_inputs: int, fold: Callable[[], Callable[..., Any]]
) -> Callable[..., Any]:
    """`float_function` up to rounding, for inputs that are plain numbers.

    Folding may give a value where the trees have none, as for x/x. Only then is `fold` asked for the folded function.
    """
    codes = {record[0] for tree in trees.values() for record in tree} - _LEAVES
    if not codes <= nodes.FUNCTIONS.keys():
        return fold()
    called = codes - _SIGNS.keys()
    guards = any(can_hide_gaps(nodes.NAMES[code]) for code in called)
    source, numbers = _source(trees, outputs, n_inputs, guards)
    program = _compiled(source)
    on_floats = FunctionType(program, numbers | {f"f{code}": _on_floats(nodes.FUNCTIONS[code]) for code in called})
    on_arrays = FunctionType(program, numbers | {f"f{code}": _ON_ARRAYS[code] for code in called})
    folded: list[Callable[..., Any]] = []

    def results_of(cells: Sequence[Any]) -> Sequence[Any] | None:
        kinds = set(map(type, cells))
        if kinds <= _NUMBERS:
            results = on_floats(*map(float, cells))
            return None if math.isnan(sum(results)) else results
        if not kinds <= _NUMBERS_OR_ARRAYS:
            return None
        arrays = [np.asarray(cell, float) for cell in cells]
        shapes = {array.shape for array in arrays}
        shape = shapes.pop() if len(shapes) == 1 else np.broadcast_shapes(*shapes)
        with np.errstate(all="ignore"):
            results = [shaped(result, shape) for result in on_arrays(*arrays)]
        return None if any(np.count_nonzero(result != result) for result in results) else results

    def function(*cells: Any) -> Any:
        try:
            results = results_of(cells)
        except (ArithmeticError, TypeError, ValueError):
            results = None
        if results is not None:
            return results[0] if len(results) == 1 else tuple(results)
        if not folded:
            folded.append(fold())
        return folded[0](*cells)

    return function


def _source(
    trees: dict[int, list[Record]], outputs: Sequence[int], n_inputs: int, guards: bool
) -> tuple[str, dict[str, Any]]:
    """The numbers come apart, so that trees which differ only in them are compiled once.

    With `guards`, a gap in any input that is read makes the results NaN.
    """
    numbers: dict[str, Any] = {}

    def named(number: float) -> str:
        name = f"k{len(numbers)}"
        numbers[name] = number
        return name

    lines = []
    read = set()
    for index, tree in trees.items():
        stack: list[str] = []
        for code, _, arity, place, weight, offset, _ in reversed(tree):
            if code == nodes.CONSTANT:
                stack.append(named(offset))
                continue
            if code in _SIGNS:
                text = f"({stack.pop()}{_SIGNS[code]}{stack.pop()})"
            elif arity:
                text = f"f{code}({','.join([stack.pop() for _ in range(arity)])})"
            elif code == nodes.INPUT:
                text = f"x{place}"
                read.add(text)
            else:
                text = f"t{place}"
            text = text if weight == 1 else f"{named(weight)}*{text}"
            text = f"{text}+{named(offset)}" if offset else text
            stack.append(text if weight == 1 and not offset else f"({text})")
        lines.append(f"t{index}={stack[0]}")
    guard = f"+0*({'+'.join(sorted(read))})" if guards and read else ""
    lines.append("return " + "".join(f"t{index}{guard}," for index in outputs))
    return f"def function({','.join(f'x{at}' for at in range(n_inputs))}): {';'.join(lines)}", numbers


@lru_cache(maxsize=1024)
def _compiled(source: str) -> CodeType:
    """The source holds only generated names, never a user's text."""
    return next(each for each in compile(source, "<model>", "exec").co_consts if isinstance(each, CodeType))


@cache
def _on_floats(op: Op) -> Callable[..., Any]:
    writer = LiteralWriter()
    call = writer.operation(op.kind, [writer.node("input", (), at) for at in range(op.arity)])
    return float_function(Expression(writer, [call]), Inputs.named(map(str, range(op.arity))))
