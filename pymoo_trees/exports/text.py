"""A formula for people to read, rounded, in the syntax that formula text is parsed from."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence

import numpy as np

from pymoo_trees.exports.reading import Reading, Symbol
from pymoo_trees.formula.expression.dag import Expression
from pymoo_trees.formula.expression.printing import ATOM, Printer, Text
from pymoo_trees.formula.inputs import Inputs
from pymoo_trees.trees.parser import one_line

MAX_WRITTEN_SIZE = 10_000
TOO_LONG = f"The formula has more than {MAX_WRITTEN_SIZE:,} nodes when written out. Use to_steps()."


class TextPrinter(Printer):
    languages: tuple[str, ...] = ("text",)

    def __init__(self, reading: Reading, digits: int | None) -> None:
        inputs, used = reading.inputs, reading.expression.inputs
        super().__init__({index: self.name(inputs, index) for index in used})
        self.reading = reading
        self.digits = None if digits is None else digits + cancelled_digits(inputs, used)
        self.parameters = dict(enumerate(map(self.constant, reading.symbols)))

    def equations(self) -> tuple[list[tuple[str, str]], list[str]]:
        """The name and text of each shared part, and the text of each result."""
        shared = self.reading.shared
        return self.lines(self.reading.expression, list(shared), list(map(self.symbol, shared.values())))

    def name(self, inputs: Inputs, index: int) -> str:
        name = inputs.names[index]
        is_ambiguous = not name.isprintable() and list(map(one_line, inputs.names)).count(one_line(name)) > 1
        return _quoted(name) if is_ambiguous else self.symbol(name)

    def symbol(self, name: str) -> str:
        return name if name.isidentifier() else _quoted(one_line(name))

    def constant(self, symbol: Symbol) -> str:
        return self.symbol(symbol.name) + ("" if symbol.column is None else f"[{self.symbol(symbol.column)}]")

    def rounded(self, value: float) -> str:
        return rounded(value, None if value in self.reading.typed else self.digits)

    def number(self, value: float) -> Text:
        return self.rounded(value), ATOM

    def fixed_power(self, base: Text, exponent: float) -> Text:
        if self.rounded(exponent) != "1":
            return super().fixed_power(base, exponent)
        # Rounded to 1, the power would look like one that folding had missed.
        return self.power(base, (rounded(exponent, 1 - math.floor(math.log10(abs(exponent - 1)))), ATOM))

    def fill(self, value: str, default: str) -> str:
        return self.call("fill", [value, default])


def formula_texts(expression: Expression, inputs: Inputs, digits: int | None = 4) -> list[str]:
    return TextPrinter(Reading(expression, inputs), digits).equations()[1]


def tables(reading: Reading, digits: int | None) -> Iterator[str]:
    printer = TextPrinter(reading, digits)
    for symbol in reading.tables:
        rows = [(symbol.column, symbol.name), *((level, printer.rounded(value)) for level, value in symbol.values)]
        left, right = (max(len(one_line(row[side])) for row in rows) for side in (0, 1))
        yield "\n".join(f"{one_line(level):{left}}  {one_line(value):>{right}}" for level, value in rows)


def _quoted(name: str) -> str:
    return f"`{name.replace('`', '``')}`"


def rounded(value: float, digits: int | None) -> str:
    """So many significant digits, or all of them. A number such as a year or a timestamp keeps its whole part."""
    if digits is None or digits > 15:
        return repr(float(value)).removesuffix(".0")
    return f"{value:.0f}" if 10**digits <= abs(value) < 1e10 and digits > 1 else f"{value:.{digits}g}"


def cancelled_digits(inputs: Inputs, used: Sequence[int]) -> int:
    """The leading digits that all values of some input share, as years do. Rounding must keep that many more."""
    if inputs.ranges is None:
        return 0
    bounds = np.asarray(inputs.ranges)[list(used)].tolist()
    return int(max([0, *(math.log10(max(abs(low) / (high - low), 1)) for low, high in bounds if high > low)]))
