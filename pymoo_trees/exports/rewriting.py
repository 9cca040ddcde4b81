"""Rewriting an expression for engines that lack some of floating-point arithmetic."""

from __future__ import annotations

from collections.abc import Callable

from pymoo_trees.formula.expression.dag import Expression
from pymoo_trees.formula.expression.literal import LiteralWriter
from pymoo_trees.formula.inputs import WEEKDAYS, Inputs, WeekdayColumn

LARGEST_EXPONENT = 700.0  # exp of it is 1e304, which leaves room for a sum

Rule = Callable[[LiteralWriter, int, dict[int, int]], int | None]
"""From a writer, an old node, and the new node of each earlier one: a node to take its place, or None."""


def rewritten(expression: Expression, rule: Rule) -> Expression:
    writer = LiteralWriter()
    made: dict[int, int] = {}
    for at in expression.order:
        kind, children, value = expression.nodes[at]
        new = rule(writer, at, made)
        made[at] = writer.node(kind, tuple(made[child] for child in children), value) if new is None else new
    return Expression(writer, (made[root] for root in expression.roots))


def capped(expression: Expression) -> Expression:
    """Without infinity, 1/(1 + exp(800)) is an error, and not 0. This caps such exponents.

    Not so in exp(x)/(1 + exp(x)), where the other factor would outgrow the cap.
    """
    nodes = expression.nodes
    divisors: set[int] = set()
    growing: set[int] = set()
    for at in expression.order:
        kind, children, _ = nodes[at]
        is_power_of_sum = kind == "pow" and [nodes[child][0] for child in children] == ["add", "number"]
        if is_power_of_sum and nodes[children[1]][2] <= -1:
            divisors.add(at)
        elif kind == "exp" or not growing.isdisjoint(children):
            growing.add(at)
    for at in growing:
        divisors.difference_update(nodes[at][1] if nodes[at][0] == "mul" else ())

    def cap(writer: LiteralWriter, at: int, made: dict[int, int]) -> int | None:
        if at not in divisors:
            return None
        base, power = nodes[at][1]
        largest = writer.number(LARGEST_EXPONENT / -nodes[power][2])
        terms = [made[term] for term in nodes[base][1]]
        for place, term in enumerate(nodes[base][1]):
            if nodes[term][0] == "exp":
                terms[place] = writer.node("exp", (writer.node("min", (made[nodes[term][1][0]], largest)),))
        return writer.node("pow", (writer.node("add", tuple(terms)), made[power]))

    return rewritten(expression, cap)


def softmax(scores: Expression) -> Expression:
    """Each class's probability, as 1/(1 + exp(other - own) + ...), which no large score turns into inf/inf."""
    writer = LiteralWriter()
    roots = writer.copy(scores, lambda at: None)
    zero, one, minus_one = map(writer.number, (0, 1, -1))
    probabilities = []
    for place, own in enumerate(roots):
        odds = []
        for other in roots[:place] + roots[place + 1 :]:
            terms = [term for term in (other, writer.operation("mul", [minus_one, own])) if term != zero]
            odds.append(writer.operation("exp", [writer.operation("add", terms or [zero])]))
        probabilities.append(writer.operation("pow", [writer.operation("add", [one, *odds]), minus_one]))
    return Expression(writer, probabilities)


def handicapped(scores: Expression, margin: float) -> Expression:
    """With the last score lowered, so that the highest is that of the class which a threshold picks."""
    if not margin:
        return scores
    writer = LiteralWriter()
    *others, last = writer.copy(scores, lambda at: None)
    return Expression(writer, [*others, writer.node("add", (last, writer.number(-margin)))])


def without_weekdays(expression: Expression, inputs: Inputs) -> Expression:
    """Each weekday's indicator as a function of the days, so that an export needs only the date."""
    if len(inputs.given) == len(inputs.columns):
        return expression

    def from_days(writer: LiteralWriter, at: int, made: dict[int, int]) -> int | None:
        kind, _, index = expression.nodes[at]
        column = inputs.schema[inputs.column_of[int(index)]] if kind == "input" else None
        if not isinstance(column, WeekdayColumn):
            return None
        first = (WEEKDAYS.index(str(inputs.category_of[int(index)])) - column.first_weekday) % 7
        days = writer.node("input", (), inputs.column_of.index(column.source))
        if column.may_have_gaps:  # a gap is on no weekday
            days = writer.node("fill", (days, writer.number(first + 1)))
        since = writer.node("mod", (writer.node("add", (days, writer.number(-first))), writer.number(7)))
        return writer.node("lt", (since, writer.number(1)))

    return rewritten(expression, from_days)
