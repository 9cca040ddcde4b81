"""Formulas and tables in LaTeX, for math mode with amsmath."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence

from pymoo_trees.errors import InputError
from pymoo_trees.exports.reading import Reading
from pymoo_trees.exports.text import MAX_WRITTEN_SIZE, TOO_LONG, TextPrinter, rounded
from pymoo_trees.formula.expression.printing import ATOM, POWER, PRODUCT, Text
from pymoo_trees.formula.inputs import Inputs
from pymoo_trees.trees.parser import one_line

_ESCAPES = {
    **{character: "\\" + character for character in "#$%&_{} "},
    **{
        "\\": r"\backslash ",
        "^": r"{\wedge}",
        "~": r"{\sim}",
        "<": "{<}",
        ">": "{>}",
        "-": r"\text{-}",
        "'": r"\text{'}",
    },
}
_SMALL = "alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi pi rho sigma tau upsilon phi chi psi"
_CAPITAL = "Gamma Delta Theta Lambda Xi Pi Sigma Upsilon Phi Psi Omega"  # LaTeX has no command for the others
_NAMES = [*_SMALL.split(), "omega", *_CAPITAL.split()]
_LETTERS = "αβγδεζηθικλμνξπρστυφχψωΓΔΘΛΞΠΣΥΦΨΩ"
_GREEK = {key: f"\\{name}" for name, letter in zip(_NAMES, _LETTERS, strict=True) for key in (name, letter)}


class _LatexPrinter(TextPrinter):
    languages = ("latex",)
    times = r" \, "

    def name(self, inputs: Inputs, index: int) -> str:
        name = symbol(inputs.names[index])
        return name if inputs.category_of[index] is None else rf"\left[{name}\right]"

    def number(self, value: float) -> Text:
        text = number(value, None if value in self.reading.typed else self.digits)
        return text, POWER if "^" in text else ATOM

    def symbol(self, name: str) -> str:
        return symbol(name)

    def bracketed(self, text: Text, least: int) -> str:
        return text[0] if text[1] >= least else rf"\left({text[0]}\right)"

    def power(self, base: Text, exponent: Text) -> Text:
        return f"{self.bracketed(base, ATOM)}^{{{exponent[0]}}}", POWER

    def joined(self, factors: Sequence[Text]) -> Text:
        if len(factors) == 1:
            return factors[0]
        first, *rest = (self.bracketed(factor, POWER) for factor in factors)
        return first + "".join((r" \cdot " if text[0].isdigit() else self.times) + text for text in rest), PRODUCT

    def quotient(self, above: Text, below: Text) -> str:
        return rf"\frac{{{above[0]}}}{{{below[0]}}}"

    def name_of(self, kind: str) -> str:
        return rf"\operatorname{{{_escaped(kind)}}}"

    def applied(self, name: str, arguments: Sequence[str]) -> str:
        return rf"{name}\left({', '.join(arguments)}\right)"


def formula(
    reading: Reading, result_names: Sequence[str], digits: int | None, sides: Sequence[str] | None = None
) -> str:
    """One result on its own, or aligned equations: shared parts, results, and tables of levels.

    With `sides`, each result is an equation for one of them.
    """
    if reading.expression.size > MAX_WRITTEN_SIZE:
        raise InputError(TOO_LONG)
    printer = _LatexPrinter(reading, digits)
    shared, results = printer.equations()
    equations = [*shared, *zip(sides or map(symbol, result_names), results, strict=True)]
    for table in reading.tables:
        rows = (f"{printer.signed(value)[0]} & {symbol(level)}" for level, value in table.values)
        equations.append((printer.constant(table), r"\begin{cases} " + r" \\ ".join(rows) + r" \end{cases}"))
    if len(equations) == 1:
        return " = ".join(equations[0]) if sides else results[0]
    return "\\begin{aligned}\n" + " \\\\\n".join(map(" &= ".join, equations)) + "\n\\end{aligned}"


def rates(reading: Reading, digits: int | None) -> str:
    """Differential equations for the first columns."""
    states = reading.inputs.columns[: len(reading.expression.roots)]
    return formula(reading, states, digits, [rf"\frac{{d\,{symbol(name)}}}{{dt}}" for name in states])


def log_odds(classes: Sequence[object]) -> str:
    first, second = (rf"P\left({symbol(str(label))}\right)" for label in classes)
    return rf"\log\frac{{{second}}}{{{first}}}"


def table(headings: Sequence[str], rows: Iterable[tuple[Sequence[float], str]], digits: int | None) -> str:
    """A tabular with a row of numbers and a formula for each model."""
    lines = [rf"\begin{{tabular}}{{{'r' * len(headings)}l}}", r"\hline"]
    lines += [" & ".join([*(f"${symbol(heading)}$" for heading in headings), "formula"]) + r" \\", r"\hline"]
    for values, text in rows:
        lines.append(" & ".join(f"${cell}$" for cell in [*(number(value, digits) for value in values), text]) + r" \\")
    return "\n".join([*lines, r"\hline", r"\end{tabular}", ""])


def number(value: float, digits: int | None) -> str:
    text = re.sub(r"e([-+]\d+)", lambda found: rf" \cdot 10^{{{int(found[1])}}}", rounded(value, digits))
    return text.replace("inf", r"\infty").replace("nan", r"\mathrm{NaN}")


def symbol(name: str) -> str:
    """A user's name as text that LaTeX cannot take for a command."""
    found = re.fullmatch(r"([A-Za-z]+|[^\x00-\x7f])(?:([0-9]+)|_([A-Za-z0-9]+))?", name)
    if found and (found[1] in _GREEK or (len(found[1]) == 1 and found[1].isascii() and not found[3])):
        letter, subscript = _GREEK.get(found[1], found[1]), found[2] or found[3]
        if not subscript:
            return letter
        return f"{letter}_{{{subscript if subscript.isdigit() else symbol(subscript)}}}"
    return rf"\mathrm{{{_escaped(name)}}}"


def _escaped(name: str) -> str:
    escaped = "".join(_ESCAPES.get(character, character) for character in one_line(name))
    return re.sub(r"[^\x00-\x7f]+", r"\\text{\g<0>}", escaped)
