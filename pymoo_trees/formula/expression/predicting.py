"""Computing an expression: on whole columns through numexpr, and on floats or small arrays as a Python function."""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Sequence
from functools import cache, lru_cache
from typing import Any

import numpy as np

from pymoo_trees.formula.columns import Table, label_of, meaning_of
from pymoo_trees.formula.expression.dag import Expression
from pymoo_trees.formula.expression.printing import ATOM, Printer, Text
from pymoo_trees.formula.expression.spelling import is_lacking, spelt_in
from pymoo_trees.formula.inputs import Inputs, _find
from pymoo_trees.functions.op import Op
from pymoo_trees.functions.table import OPS

BLOCK_ROWS = 65_536
LARGEST_STEP = 60  # numexpr takes 63 operands
LARGEST_BASE = 20  # numexpr writes out the base of a square twice, so nested squares would grow exponentially
LARGEST_LINE = 120  # Python's parser takes 200 nested brackets

_SPECIAL_NUMBERS = {"nan": math.nan, "inf": math.inf}


class _CallingPrinter(Printer):
    """A function with no spelling is called by a generated name, which `called` has."""

    def __init__(self, expression: Expression) -> None:
        super().__init__({index: f"x{index}" for index in expression.inputs})
        self.called: dict[str, Op] = {}

    def name_of(self, kind: str) -> str:
        self.called[name := f"f{len(self.called)}"] = OPS[kind]
        return name


class ColumnProgram:
    """An expression as numexpr steps, run on a block of rows at a time. Values are dropped after their last use."""

    def __init__(self, expression: Expression) -> None:
        expression = spelt_in(expression, "numexpr")
        apart = []
        for at in expression.order:
            kind, children, _ = expression.nodes[at]
            if kind == "pow" and expression.sizes[children[0]] > LARGEST_BASE:
                apart.append(children[0])
            elif is_lacking(kind, "numexpr"):
                apart += [at, *children]
        printer = _CallingPrinter(expression)
        assignments, results = printer.lines(*expression.in_steps(LARGEST_STEP, apart))
        self.inputs, self.called = expression.inputs, printer.called
        self.n_results = len(results)
        self.steps: list[tuple[str | int, str]] = [*assignments, *enumerate(results)]
        self.operands = [set(re.findall(r"\b[xt]\d+", text)) for _, text in self.steps]
        self.last_use = {name: at for at, names in enumerate(self.operands) for name in names}

    def __call__(self, inputs: Inputs, X: Any) -> np.ndarray:
        table = Table(X)
        columns = list(inputs.read(table, self.inputs))
        results = np.empty((table.n_rows, self.n_results))
        for start in range(0, table.n_rows, BLOCK_ROWS):
            rows = slice(start, start + BLOCK_ROWS)
            self._fill(results[rows], [column[rows] for column in columns])
        return results

    def _fill(self, results: np.ndarray, columns: Sequence[np.ndarray]) -> None:
        import numexpr

        values: dict[str, Any] = {f"x{index}": column for index, column in zip(self.inputs, columns, strict=True)}
        for at, (target, text) in enumerate(self.steps):
            # Indicators stay one byte a row until they are read, since there may be thousands.
            operands = {name: np.asarray(values[name], np.float64) for name in self.operands[at]}
            head, _, arguments = text.removesuffix(")").partition("(")
            if head in self.called:
                given = [operands[each] if each in operands else float(each) for each in arguments.split(", ")]
                with np.errstate(all="ignore"):
                    value = self.called[head].evaluate(*given)
            else:
                value = numexpr.evaluate(text, operands, _SPECIAL_NUMBERS, optimization="moderate")
            if isinstance(target, str):
                values[target] = value
            else:
                results[:, target] = value
            for name in self.operands[at]:
                if self.last_use[name] == at:
                    del values[name]


class _FloatPrinter(_CallingPrinter):
    languages = ("floats",)

    def power(self, base: Text, exponent: Text) -> Text:
        return f"pow({base[0]}, {exponent[0]})", ATOM  # ** would give a complex number

    def fixed_power(self, base: Text, exponent: float) -> Text:
        return super().power(base, self.number(exponent)) if exponent % 1 == 0 else super().fixed_power(base, exponent)

    def fill(self, value: str, default: str) -> str:
        return f"({value} if {value} == {value} else {default})"


class _ArrayPrinter(_CallingPrinter):
    languages = ("numpy", "floats")
    prefix = "np."


def float_function(expression: Expression, inputs: Inputs) -> Callable[..., Any]:
    """A function of every column's value, which returns a float or, for several results, a tuple.

    Given any array, it returns arrays of their common shape. The source holds only generated names and numbers, never
    a user's text.
    """
    cells = ", ".join(f"c{at}" for at in range(len(inputs.columns)))
    is_single = len(expression.roots) == 1

    @lru_cache(maxsize=4096)
    def input_of(column: int, label: str | None) -> float:
        if label is None and inputs.schema[column].is_complete:
            return math.nan
        found = _find([label], inputs.schema[column].categories, meaning_of)
        return inputs.column_of.index(column) + found[0] if found else -1

    def level(column: int, cell: Any) -> float:
        return input_of(column, label_of(_single(cell)))

    @cache
    def on_numpy() -> Callable[..., Any]:
        printer = _ArrayPrinter(expression)
        body = _body(expression, inputs, printer, "numbers(c{0})", "np.where(k{0} == k{0}, k{0} == {1}, np.nan)")
        scope = {"np": np, "math": math, "numbers": _numbers, "level": np.vectorize(level, "d")}
        scope |= {name: op.evaluate for name, op in printer.called.items()}
        return np.errstate(all="ignore")(_defined(f"def function({cells}, /): {body}", scope))

    def on_arrays(*values: Any) -> Any:
        results = on_numpy()(*values)
        shapes = {value.shape if type(value) is np.ndarray else np.shape(value) for value in values}
        shape = shapes.pop() if len(shapes) == 1 else np.broadcast_shapes(*shapes)
        return shaped(results, shape) if is_single else tuple(shaped(result, shape) for result in results)

    printer = _FloatPrinter(expression)
    number = "c{0} if type(c{0}) is float else number(c{0})"
    body = _body(expression, inputs, printer, number, "float(k{0} == {1}) if k{0} == k{0} else nan")
    kinds = "".join(f"type(c{at}), " for at in range(len(inputs.columns)))
    source = (
        f"def function({cells}, /):\n"
        f" if np.ndarray in ({kinds}): return on_arrays({cells})\n"
        f" try: {body}\n"
        f" except (ArithmeticError, ValueError): pass\n"  # where NumPy gives NaN or infinity, or for a sequence
        f" return on_arrays({cells})"
    )
    scope = {**vars(math), "np": np, "number": _number, "level": level, "on_arrays": on_arrays}
    return _defined(source, scope | {name: op.at for name, op in printer.called.items()})


def _body(expression: Expression, inputs: Inputs, printer: Printer, number: str, indicator: str) -> str:
    """One line. The templates take a column's position and an input's index."""
    assignments, results = printer.program(expression, LARGEST_LINE)
    texts = sorted({inputs.column_of[index] for index in expression.inputs if inputs.category_of[index] is not None})
    lines = [f"k{at} = level({at}, c{at})" for at in texts]
    for index in expression.inputs:
        template = number if inputs.category_of[index] is None else indicator
        lines.append(f"x{index} = {template.format(inputs.column_of[index], index)}")
    return "; ".join([*lines, *map(" = ".join, assignments), "return " + ", ".join(results)])


def _defined(source: str, scope: dict[str, Any]) -> Callable[..., Any]:
    exec(compile(source, "<model>", "exec"), scope)
    return scope["function"]


def _single(cell: Any) -> Any:
    if hasattr(cell, "__len__") and not isinstance(cell, str):
        raise ValueError(f"A column's value must be a number, a category or an array, not {type(cell).__name__}.")
    return cell


def _number(cell: Any) -> float:
    if isinstance(cell, float | int):
        return float(cell)
    return math.nan if label_of(_single(cell)) is None else float(cell)


def _numbers(cells: Any) -> np.ndarray:
    try:
        return np.asarray(cells, float)
    except (TypeError, ValueError):  # gaps that NumPy does not know, such as blank text
        return np.vectorize(_number, "d")(cells)


def shaped(result: Any, shape: tuple[int, ...]) -> Any:
    if not shape:
        return float(result)
    return result if type(result) is np.ndarray and result.shape == shape else np.full(shape, result)
