"""Computing an expression: on whole columns through numexpr, and on single floats as a Python function."""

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
from pymoo_trees.formula.inputs import Inputs, _find

BLOCK_ROWS = 65_536
LARGEST_STEP = 60  # numexpr takes 63 operands
LARGEST_BASE = 20  # numexpr writes out the base of a square twice, so nested squares would grow exponentially
LARGEST_LINE = 120  # Python's parser takes 200 nested brackets

_SPECIAL_NUMBERS = {"nan": math.nan, "inf": math.inf}
_FUNCTIONS = "exp", "log", "sin", "cos", "tanh", "sqrt", "pow"
_ON_FLOATS = {
    **_SPECIAL_NUMBERS,
    **{name: getattr(math, name) for name in _FUNCTIONS},
    "number": float,
    "maximum": lambda a, b: a if a > b or a != a else b,
    "minimum": lambda a, b: a if a < b or a != a else b,
}
_ON_NUMPY = {
    **_SPECIAL_NUMBERS,
    **{name: getattr(np, name) for name in (*_FUNCTIONS, "maximum", "minimum")},
    "number": np.float64,
}


class ColumnProgram:
    """An expression as numexpr steps, run on a block of rows at a time. Values are dropped after their last use."""

    def __init__(self, expression: Expression) -> None:
        nodes, sizes = expression.nodes, expression.sizes
        bases = [nodes[at][1][0] for at in expression.order if nodes[at][0] == "pow"]
        in_steps = expression.in_steps(LARGEST_STEP, [base for base in bases if sizes[base] > LARGEST_BASE])
        self.inputs = expression.inputs
        assignments, results = Printer({index: f"x{index}" for index in self.inputs}).lines(*in_steps)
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
            value = numexpr.evaluate(text, operands, _SPECIAL_NUMBERS, optimization="moderate")
            if isinstance(target, str):
                values[target] = value
            else:
                results[:, target] = value
            for name in self.operands[at]:
                if self.last_use[name] == at:
                    del values[name]


class _FloatPrinter(Printer):
    def power(self, base: Text, exponent: Text) -> Text:
        return f"pow({base[0]}, {exponent[0]})", ATOM  # ** would give a complex number

    def fixed_power(self, base: Text, exponent: float) -> Text:
        return super().power(base, self.number(exponent)) if exponent % 1 == 0 else super().fixed_power(base, exponent)

    def fill(self, value: str, default: str) -> str:
        return f"({value} if {value} == {value} else {default})"


def float_function(expression: Expression, inputs: Inputs) -> Callable[..., Any]:
    """A function of every column's value, which returns a float or, for several results, a tuple.

    The source holds only generated names and numbers, never a user's text.
    """
    in_steps = expression.in_steps(LARGEST_LINE) if expression.size > LARGEST_LINE else (expression, [])
    assignments, results = _FloatPrinter({index: f"x{index}" for index in expression.inputs}).lines(*in_steps)
    arguments = ", ".join(f"c{at}" for at in range(len(inputs.columns)))
    texts = sorted({inputs.column_of[index] for index in expression.inputs if inputs.category_of[index] is not None})
    body = [f"k{at} = input_of({at}, label_of(c{at}))" for at in texts]
    body += [*(_conversion(inputs, index) for index in expression.inputs), *map(" = ".join, assignments)]
    source = (
        f"def function({arguments}, /):\n"
        f" try: {'; '.join([*body, 'return ' + ', '.join(results)])}\n"
        f" except (ArithmeticError, ValueError) as error: return fall_back(error, {arguments})"
    )
    code = compile(source, "<model>", "exec")

    @lru_cache(maxsize=4096)
    def input_of(column: int, label: str | None) -> float | None:
        if label is None and inputs.schema[column].is_complete:
            return math.nan
        found = _find([label], inputs.schema[column].categories, meaning_of)
        return inputs.column_of.index(column) + found[0] if found else None

    def define(names: dict[str, Any], fall_back: Callable[..., Any]) -> Callable[..., Any]:
        scope = {**names, "input_of": input_of, "label_of": label_of, "fall_back": fall_back}
        exec(code, scope)
        return scope["function"]

    @cache
    def on_numpy() -> Callable[..., Any]:
        return define(_ON_NUMPY, _give_up)

    def without_raising(_: Exception, *values: Sequence[Any]) -> Any:
        with np.errstate(all="ignore"):
            result = on_numpy()(*values)
        return tuple(map(float, result)) if len(results) > 1 else float(result)

    return define(_ON_FLOATS, without_raising)


def _conversion(inputs: Inputs, index: int) -> str:
    cell = f"c{inputs.column_of[index]}"
    if inputs.category_of[index] is not None:
        code = f"k{inputs.column_of[index]}"
        cell = f"{code} == {index} if {code} == {code} else nan"
    else:
        cell = f"{cell} if type({cell}) is float or label_of({cell}) is not None else nan"
    return f"x{index} = number({cell})"


def _give_up(error: Exception, *_: object) -> None:
    raise error from None
