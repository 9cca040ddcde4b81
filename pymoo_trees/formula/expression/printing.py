"""An expression as infix text. Each language overrides how it spells numbers and powers; calls come from the table."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from pymoo_trees.formula.expression.dag import Expression
from pymoo_trees.formula.expression.spelling import is_template, repeated_arguments, spelling_of, spelt_in

RELATION, SUM, NEGATIVE, PRODUCT, POWER, ATOM = range(6)
Text = tuple[str, int]
"""Some text, and how tightly it binds."""


class Printer:
    """Prints for numexpr and NumPy. `inputs` and `parameters` give the text for each index."""

    languages: tuple[str, ...] = ("numexpr",)
    prefix = ""
    times = "*"

    def __init__(self, inputs: Mapping[int, str]) -> None:
        self.inputs = inputs
        self.parameters: Mapping[int, str] = {}

    def program(self, expression: Expression, largest: int) -> tuple[list[tuple[str, str]], list[str]]:
        """`lines`, in steps of at most `largest` nodes, and with nothing computed twice."""
        expression = spelt_in(expression, *self.languages)
        return self.lines(*expression.in_steps(largest, repeated_arguments(expression, *self.languages)))

    def lines(
        self, expression: Expression, steps: Sequence[int] = (), step_names: Sequence[str] = ()
    ) -> tuple[list[tuple[str, str]], list[str]]:
        """An assignment (name, text) for each step, by default to t1, t2 and so on, and the text of each result."""
        expression = expression if steps else spelt_in(expression, *self.languages)
        nodes = expression.nodes
        names = {at: step_names[number] if step_names else f"t{number + 1}" for number, at in enumerate(steps)}
        texts: dict[int, Text] = {}
        divisors: dict[int, Text] = {}  # for a negative power, the text to divide by
        assignments = []
        for at in expression.order:
            kind, children, value = nodes[at]
            if kind == "number":
                text = self.signed(value)
            elif kind == "input":
                text = self.inputs[int(value)], ATOM
            elif kind == "parameter":
                text = self.parameters[int(value)], ATOM
            elif kind == "add":
                text = self.sum([texts[child] for child in children])
            elif kind == "mul":
                has_number = nodes[children[0]][0] == "number"
                factors = children[has_number:]
                above = [texts[child] for child in factors if child not in divisors]
                below = [divisors[child] for child in factors if child in divisors]
                text = self._product(nodes[children[0]][2] if has_number else 1.0, above, below)
            elif kind == "pow" and nodes[children[1]][0] == "number":
                base, exponent = texts[children[0]], nodes[children[1]][2]
                text = base if abs(exponent) == 1 else self.fixed_power(base, abs(exponent))
                if exponent < 0:
                    divisors[at] = text
                    text = self._product(1.0, [], [text])
            elif kind == "pow":
                text = self.power(texts[children[0]], texts[children[1]])
            elif kind == "fill":
                text = self.fill(*(texts[child][0] for child in children)), ATOM
            else:
                text = self._function(kind, [texts[child] for child in children])
            if at in names:
                assignments.append((names[at], text[0]))
                divisors.pop(at, None)
                text = names[at], ATOM
            texts[at] = text
        return assignments, [texts[root][0] for root in expression.roots]

    def signed(self, value: float) -> Text:
        text, level = self.number(abs(value))
        return (f"-{text}", NEGATIVE) if value < 0 else (text, level)

    def number(self, value: float) -> Text:
        text = repr(float(value))
        return self.prefix + text if text.isalpha() else text, ATOM

    def bracketed(self, text: Text, least: int) -> str:
        return text[0] if text[1] >= least else f"({text[0]})"

    def power(self, base: Text, exponent: Text) -> Text:
        return f"{self.bracketed(base, ATOM)}**{self.bracketed(exponent, ATOM)}", POWER

    def fixed_power(self, base: Text, exponent: float) -> Text:
        return (self.call("sqrt", [base[0]]), ATOM) if exponent == 0.5 else self.power(base, self.number(exponent))

    def joined(self, factors: Sequence[Text]) -> Text:
        return (
            factors[0] if len(factors) == 1 else (self.times.join(self.bracketed(f, POWER) for f in factors), PRODUCT)
        )

    def quotient(self, above: Text, below: Text) -> str:
        return f"{self.bracketed(above, PRODUCT)}/{self.bracketed(below, POWER)}"

    def call(self, kind: str, arguments: Sequence[str]) -> str:
        spelling = spelling_of(kind, *self.languages) or self.name_of(kind)
        return spelling.format(*arguments) if is_template(spelling) else self.applied(spelling, arguments)

    def name_of(self, kind: str) -> str:
        """For a function with no spelling, in the languages that can show any."""
        return kind

    def applied(self, name: str, arguments: Sequence[str]) -> str:
        return f"{name}({', '.join(arguments)})"

    def fill(self, value: str, default: str) -> str:
        return f"{self.prefix}where({self.prefix}isnan({value}), {default}, {value})"

    def sum(self, terms: Sequence[Text]) -> Text:
        rest = (
            f" - {term[0][1:]}" if term[1] == NEGATIVE else f" + {self.bracketed(term, PRODUCT)}" for term in terms[1:]
        )
        return self.bracketed(terms[0], SUM) + "".join(rest), SUM

    def _function(self, kind: str, arguments: Sequence[Text]) -> Text:
        if (spelling_of(kind, *self.languages) or "").startswith("{0}"):
            return self.call(kind, [self.bracketed(argument, SUM) for argument in arguments]), RELATION
        return self.call(kind, [argument[0] for argument in arguments]), ATOM

    def _product(self, coefficient: float, above: list[Text], below: list[Text]) -> Text:
        if abs(coefficient) != 1 or not above:
            above = [self.number(abs(coefficient)), *above]
        top = self.joined(above)
        text = self.quotient(top, self.joined(below)) if below else self.bracketed(top, PRODUCT)
        return (f"-{text}", NEGATIVE) if coefficient < 0 else (text, PRODUCT)
