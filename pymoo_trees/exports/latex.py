"""Formulas and tables in LaTeX, for math mode with amsmath."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence

from pymoo_trees.errors import InputError
from pymoo_trees.exports.text import MAX_WRITTEN_SIZE, TOO_LONG, TextPrinter, rounded
from pymoo_trees.formula.expression.dag import Expression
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
        text = number(value, self.digits)
        return text, POWER if "^" in text else ATOM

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
    expression: Expression,
    inputs: Inputs,
    result_names: Sequence[str],
    digits: int | None,
    steps: Sequence[int] = (),
    step_names: Sequence[str] = (),
) -> str:
    """One result on its own, or several as aligned equations, after those of the `steps`."""
    names = list(map(symbol, step_names))
    results = _results(expression, inputs, digits, steps, names)
    return results[0] if len(results) == 1 else _aligned([*names, *map(symbol, result_names)], results)


def rates(expression: Expression, inputs: Inputs, digits: int | None) -> str:
    """Differential equations for the first columns."""
    results = _results(expression, inputs, digits)
    sides = [rf"\frac{{d\,{symbol(name)}}}{{dt}}" for name in inputs.columns[: len(results)]]
    return f"{sides[0]} = {results[0]}" if len(results) == 1 else _aligned(sides, results)


def _results(
    expression: Expression, inputs: Inputs, digits: int | None, steps: Sequence[int] = (), names: Sequence[str] = ()
) -> list[str]:
    if expression.size > MAX_WRITTEN_SIZE:
        raise InputError(TOO_LONG)
    shared, results = _LatexPrinter(expression, inputs, digits).lines(expression, steps, names)
    return [*(text for _, text in shared), *results]


def _aligned(sides: Iterable[str], results: Sequence[str]) -> str:
    rows = (f"{side} &= {result}" for side, result in zip(sides, results, strict=True))
    return "\\begin{aligned}\n" + " \\\\\n".join(rows) + "\n\\end{aligned}"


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
