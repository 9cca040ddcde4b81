"""Formulas typeset in plain HTML, which needs no script or special font, and breaks long sums into lines."""

from __future__ import annotations

from collections.abc import Sequence
from html import escape

from pymoo_trees.exports.reading import Reading
from pymoo_trees.exports.text import TextPrinter
from pymoo_trees.formula.expression.printing import ATOM, POWER, PRODUCT, Text
from pymoo_trees.formula.expression.spelling import spelling_of
from pymoo_trees.formula.inputs import Inputs
from pymoo_trees.trees.parser import one_line

# What is "flat" shows only where the style sheet is stripped, and keeps the formula right there.
STYLE = """
.pt-formula { font: 1.12em/1.5 Cambria, Georgia, serif; margin: .5em 0; padding: .15em 0 .15em 2em; text-indent: -2em;
  overflow-x: auto; }
.pt-formula * { text-indent: 0; }
.pt-formula dl { columns: 12em; column-gap: 2.5em; margin: 0; font-size: .85em; }
.pt-formula dl div { display: flex; justify-content: space-between; gap: 1em; break-inside: avoid; }
.pt-formula dd { margin: 0; }
.pt-formula .flat { display: none; }
.pt-formula .fraction { display: inline-flex; flex-direction: column; vertical-align: middle; text-align: center;
  margin: .15em; font-size: .95em; }
.pt-formula .fraction > :first-child { border-bottom: 1px solid; }
.pt-formula .root { display: inline-block; border-top: 1px solid; line-height: 1.15; margin-top: .15em; }
"""


class _HtmlPrinter(TextPrinter):
    times = "·"

    def name(self, inputs: Inputs, index: int) -> str:
        name = _symbol(inputs.names[index])
        return name if inputs.category_of[index] is None else f"[{name}]"

    def symbol(self, name: str) -> str:
        return _symbol(name)

    def number(self, value: float) -> Text:
        mantissa, _, exponent = self.rounded(value).partition("e")
        return (f"{mantissa}·10{_raised(str(int(exponent)))}", PRODUCT) if exponent else (mantissa, ATOM)

    def power(self, base: Text, exponent: Text) -> Text:
        return self.bracketed(base, ATOM) + _raised(exponent[0]), POWER

    def joined(self, factors: Sequence[Text]) -> Text:
        return factors[0] if len(factors) == 1 else ("·".join(self.bracketed(f, PRODUCT) for f in factors), PRODUCT)

    def quotient(self, above: Text, below: Text) -> str:
        over, under = _grouped(above[0]), _flat("/") + _grouped(below[0])
        return f'<span class="fraction"><span>{over}</span><span>{under}</span></span>'

    def call(self, name: str, arguments: Sequence[str]) -> str:
        if name == "sqrt":
            return f'√<span class="root">{_grouped(arguments[0])}</span>'
        spelling = spelling_of(name, "text")
        return escape(spelling).format(*arguments) if spelling else super().call(name, arguments)


def formula(reading: Reading, result_names: Sequence[str], digits: int = 4) -> str:
    """Equations, and then any tables of levels. One result with two names is the log odds of the second."""
    printer = _HtmlPrinter(reading, digits)
    shared, results = printer.equations()
    names = [_symbol(name) for name in result_names]
    if (len(results), len(names)) == (1, 2):
        names = [f"log(P[{names[1]}]/P[{names[0]}])"]
    equations = [*shared, *zip(names, results, strict=True)]
    parts = [f'<div class="pt-formula">{name} = {_spaced(side)}</div>' for name, side in equations]
    for table in reading.tables:
        cells = (
            f"<dt>{_symbol(level)}</dt><dd>{_spaced(printer.signed(value)[0])}</dd>" for level, value in table.values
        )
        rows = "".join(f"<div>{pair}</div>" for pair in cells)
        parts.append(f'<div class="pt-formula">{printer.constant(table)}:<dl>{rows}</dl></div>')
    return "".join(parts)


def _spaced(text: str) -> str:
    """A line may break before a sign, never after it."""
    return text.replace("-", "−").replace(" − ", " −&nbsp;").replace(" + ", " +&nbsp;")


def _symbol(name: str) -> str:
    """A name's hyphens are not minus signs, and its dollars must not start a notebook's LaTeX."""
    text = escape(one_line(name)).replace("-", "&#45;").replace(" ", "&nbsp;").replace("$", "<span>$</span>")
    return f"<i>{text}</i>"


def _raised(text: str) -> str:
    return f"<sup>{_flat('^')}{_grouped(text)}</sup>"


def _grouped(text: str) -> str:
    return _flat("(") + text + _flat(")")


def _flat(text: str) -> str:
    return f'<span class="flat">{text}</span>'
