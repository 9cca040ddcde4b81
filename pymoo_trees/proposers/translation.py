"""Between forms and the solvers' terms. Forms are written here as a textbook would arrange them."""

from __future__ import annotations

import math
from collections.abc import Collection, Sequence
from dataclasses import replace
from itertools import count

import numpy as np

from pymoo_trees.formula.expression.dag import Expression
from pymoo_trees.formula.expression.folding import input_node
from pymoo_trees.formula.expression.literal import LiteralWriter
from pymoo_trees.formula.formula import Formula, is_simple
from pymoo_trees.formula.inputs import Inputs
from pymoo_trees.formula.parameters import Parameter, Parameters
from pymoo_trees.formula.program import Program
from pymoo_trees.proposers.solver_rows import Rows, sign_of
from pymoo_trees.proposers.terms import (
    ONE,
    Factor,
    Group,
    Sum,
    Term,
    applied,
    merged,
    plain,
    power_of,
    raised,
    spliced,
    sums_in,
)

_SMOOTH = ("exp", "log", "sin", "cos", "tanh")


def column_form(inputs: Inputs, column: int) -> Formula:
    writer = LiteralWriter()
    root = input_node(writer, inputs, inputs.column_of.index(column))
    return Formula(Expression(writer, [root]), inputs, Parameters.of([]))


def can_write(terms: Sum, functions: Collection[str]) -> bool:
    """Whether trees of these functions can compute a formula. Any tree can be scaled, shifted and added to others."""
    for path, function, parts in sums_in(terms):
        if function not in ("sum", *functions):
            return False
        if path and sum(bool(part.factors) for part in parts) > 1 and not ("add" in functions or "sub" in functions):
            return False
        for part in parts:
            if sum(factor.power > 0 for factor in part.factors) > 1 and "mul" not in functions:
                return False
            if "pow" not in functions and not all(_can_raise(factor, functions) for factor in part.factors):
                return False
    return True


def _can_raise(factor: Factor, functions: Collection[str]) -> bool:
    size = abs(factor.power)
    if factor.is_free or size % 0.5 or (factor.power < 0 and "div" not in functions):
        return False
    has_root = size % 1 == 0 or "sqrt" in functions
    return has_root and (size <= 1 or "mul" in functions or (size == 2 and "square" in functions))


class Reading:
    """A form as `terms`, whose columns stand for the `leaves`.

    A leaf is a column of the table, or a part that terms cannot express, such as a maximum or a constant by level.
    """

    def __init__(self, formula: Formula) -> None:
        self.formula, self.nodes = formula, formula.expression.nodes
        self.leaves: list[Formula] = []
        self.columns: list[int] = []  # those of the table that are leaves
        self._places: dict[int, int] = {}
        self.terms = self._sum(formula.expression.roots[0])

    def _sum(self, at: int) -> Sum:
        return tuple(self._term(part) for part in self.formula.expression.terms(at))

    def _term(self, at: int) -> Term:
        kind, children, _ = self.nodes[at]
        if (number := self._number(at)) is not None:
            return number
        if kind != "mul":
            return plain(self._factor(at))
        whole = plain()
        for part in map(self._term, children):
            whole = whole.scaled(part.coefficient, part.is_free).times(*part.factors)
        return whole

    def _number(self, at: int) -> Term | None:
        kind, _, value = self.nodes[at]
        if kind == "parameter":
            constant, values = self.formula.parameters.items()[int(value)]
            is_plain = constant == Parameter(constant.name)
            return Term(float(values[0])) if is_plain else None
        return Term(value, (), not is_simple(value, True)) if kind == "number" else None

    def _factor(self, at: int) -> Factor:
        kind, children, _ = self.nodes[at]
        if kind == "add":
            return applied("sum", *self._sum(at))
        if kind in _SMOOTH:
            return applied(kind, *self._sum(children[0]))
        if kind == "pow":
            base, power = (self._term(child) for child in children)
            if not power.factors:
                return applied("sum", *self._sum(children[0]), power=power.coefficient)._replace(is_free=power.is_free)
            if not base.factors and base.coefficient > 0:
                return applied("exp", power.scaled(math.log(base.coefficient), base.is_free))
        if at not in self._places:
            self._places[at] = len(self.leaves)
            expression = Expression(self.formula.expression, [at])
            self.leaves.append(replace(self.formula, expression=expression))
            inner_kind, _, index = self.nodes[children[0] if kind == "fill" else at]
            if inner_kind == "input":
                self.columns.append(self.formula.inputs.column_of[int(index)])
        return raised(self._places[at])


def values_of(leaves: Sequence[Formula], matrix: np.ndarray) -> np.ndarray:
    values = [Program(leaf, matrix).values(leaf.parameters.values) for leaf in leaves]
    return np.reshape(values, (len(leaves), len(matrix)))


class Writing:
    """Writes one formula. The `rows`, whose columns are the values of the `leaves`, tell which bases are negative."""

    def __init__(self, inputs: Inputs, leaves: Sequence[Formula], rows: Rows, functions: Collection[str]) -> None:
        self.inputs, self.leaves, self.rows, self.functions = inputs, leaves, rows, functions
        self.writer = LiteralWriter()
        self.constants: list[tuple[Parameter, float | np.ndarray]] = []
        self._copied: dict[Parameter, int] = {}

    def formula(self, terms: Sum) -> Formula:
        root = self._sum(terms, is_result=True)
        taken = {*self.inputs.columns, *(constant.name for constant, _ in self.constants)}
        names = (name for number in count(1) if (name := f"c{number}") not in taken)
        pairs = [(c if c.name else replace(c, name=next(names)), value) for c, value in self.constants]
        return Formula(Expression(self.writer, [root]), self.inputs, Parameters.of(pairs))

    def _sum(self, terms: Sum, is_result: bool = False, is_angle: bool = False) -> int:
        """What is added comes before what is taken away. An intercept or a phase comes last."""
        is_last = is_result or is_angle
        ordered = sorted(terms, key=lambda term: (term.coefficient < 0, bool(term.factors) != is_last))
        return self.writer.operation("add", [self._term(term, is_result) for term in ordered])

    def _term(self, term: Term, is_result: bool = False) -> int:
        if not is_result and (scaled := self._over_a_scale(term)) is not None:
            return scaled
        term = _as_saturation(term)
        coefficient, factors = term.coefficient, []
        for factor in sorted(term.factors, key=lambda factor: factor.power < 0):
            factor, sign = self._upright(factor)
            coefficient *= sign
            factors.append(factor)
        differences = [
            f for f in factors if f.function == "sum" and f.is_natural and f.is_odd and self._changes_sign(f)
        ]
        if coefficient < 0 and differences:  # a*(c - b), and not -a*(b - c)
            coefficient, factors[factors.index(differences[0])] = -coefficient, _turned(differences[0])
        if not term.is_free:
            front = [self.writer.number(coefficient)]
        elif is_result or coefficient > 0:
            front = [self._constant(coefficient)]
        else:
            front = [self.writer.number(-1), self._constant(-coefficient)]
        roots = [f for f in factors if abs(f.power) == 0.5 and not f.is_free and sign_of(self.rows.base(f.base)) > 0]
        if len(roots) > 1:  # sqrt(a/b), and not sqrt(a)/sqrt(b)
            power = max(root.power for root in roots)
            whole = applied("sum", plain(*(raised(root.base, root.power / power) for root in roots)), power=power)
            factors = sorted([*(f for f in factors if f not in roots), whole], key=lambda factor: factor.power < 0)
        return self.writer.operation("mul", front + [self._factor(factor) for factor in factors])

    def _over_a_scale(self, term: Term) -> int | None:
        """``(x/b)**p``, and not ``c*x**p``, so that `b` is a value of the column, such as a half-life."""
        if len(term.factors) != 1 or (factor := term.factors[0]).function or not (factor.is_free and factor.power):
            return None
        column, scale = self.rows.base(factor.base), float(np.float_power(abs(term.coefficient), -1 / factor.power))
        if not 0 <= column.min() < scale < column.max() or (factor.power < 0 and not column.all()):
            return None
        above, below = (self._base(factor.base), self._constant(scale))[:: 1 if factor.power > 0 else -1]
        whole = self._power(self.writer.operation("mul", [above, self._power(below, -1)]), abs(factor.power), True)
        return whole if term.coefficient > 0 else self._negated(whole)

    def _changes_sign(self, factor: Factor) -> bool:
        return not sign_of(self.rows.base(factor.base)) and min(term.coefficient for term in factor.terms) < 0

    def _upright(self, factor: Factor) -> tuple[Factor, int]:
        """A bracket that is mostly negative is turned round. Also gives the sign that this leaves over."""
        if factor.function == "sum":
            sign = sign_of(self.rows.base(factor.base))
            if sign < 0 or (not sign and factor.terms[-1].coefficient < 0 and factor.terms[0].is_free):
                return _turned(factor), -1 if factor.is_odd else 1
        elif not factor.is_natural and factor.is_odd and sign_of(self.rows.base(factor.base)) < 0:
            return factor._replace(is_odd=False), -1
        return factor, 1

    def _factor(self, factor: Factor) -> int:
        writer, base = self.writer, self._base(factor.base)
        sign = 1 if factor.is_natural else sign_of(values := self.rows.base(factor.base))
        if sign:
            return self._power(base if sign > 0 else self._negated(base), factor.power, factor.is_free)
        if factor.is_odd and not values.all() and "max" in self.functions and not factor.is_free:
            up, down = (writer.operation("max", [side, writer.number(0)]) for side in (base, self._negated(base)))
            return writer.operation(
                "add", [self._power(up, factor.power), self._negated(self._power(down, factor.power))]
            )
        power = factor.power - factor.is_odd
        power = power if factor.is_free else round(12 * power) / 12
        if "abs" in self.functions:
            size = self._power(writer.operation("abs", [base]), power, factor.is_free)
        else:
            size = self._power(self._power(base, 2), power / 2, factor.is_free)
        return writer.operation("mul", [base, size]) if factor.is_odd else size

    def _base(self, base: int | Group) -> int:
        if not isinstance(base, Group):
            return self._leaf(self.leaves[base])
        if base.function == "exp":
            return self._exponential(base.terms)
        inner = self._sum(base.terms, is_angle=base.function in ("sin", "cos"))
        return inner if base.function == "sum" else self.writer.operation(base.function, [inner])

    def _exponential(self, terms: Sum) -> int:
        """Whole bases are shown, as in 2**n, and so are the centre and the width of a peak."""
        writer, factors, rest = self.writer, [], []
        for term in terms:
            base = math.exp(min(abs(term.coefficient), 10))
            if not term.is_free and abs(base - round(base)) < 1e-12 and "pow" in self.functions:
                exponent = self._term(plain(*term.factors, sign=math.copysign(1, term.coefficient)))
                factors.append(writer.operation("pow", [writer.number(round(base)), exponent]))
            elif _is_peak(term):
                distance = self._base(self._upright(term.factors[0])[0].base)
                scaled = writer.operation(
                    "mul", [distance, self._power(self._constant((-term.coefficient) ** -0.5), -1)]
                )
                factors.append(writer.operation("exp", [self._negated(self._power(scaled, 2))]))
            else:
                rest.append(term)
        return writer.operation("mul", factors + ([writer.operation("exp", [self._sum(tuple(rest))])] if rest else []))

    def _leaf(self, leaf: Formula) -> int:
        def swap(at: int) -> int | None:
            kind, _, index = leaf.expression.nodes[at]
            if kind != "parameter":
                return None
            constant, values = leaf.parameters.items()[int(index)]
            if constant not in self._copied:
                is_numbered = constant.name[0] == "c" and constant.name[1:].isdigit()
                self._copied[constant] = self._constant(values, replace(constant, name="") if is_numbered else constant)
            return self._copied[constant]

        return self.writer.copy(leaf.expression, swap)[0]

    def _constant(self, value: float | np.ndarray, constant: Parameter | None = None) -> int:
        self.constants.append((constant or Parameter(""), value))
        return self.writer.node("parameter", (), len(self.constants) - 1)

    def _power(self, base: int, power: float, is_free: bool = False) -> int:
        if power == 1 and not is_free:
            return base
        return self.writer.operation("pow", [base, self._constant(power) if is_free else self.writer.number(power)])

    def _negated(self, node: int) -> int:
        return self.writer.operation("mul", [self.writer.number(-1), node])


def _as_saturation(term: Term) -> Term:
    """``x/(b + x)``, and not ``1/(1 + b/x)``."""
    for at, factor in enumerate(term.factors):
        if factor.function == "sum" and factor[1:] == (-1, True, False) and len(factor.terms) == 2:
            one, ratio = factor.terms
            below = [f for f in ratio.factors if f.power < 0]
            is_plain = len(below) == 1 and below[0].is_natural and not below[0].function and len(ratio.factors) <= 2
            if one == ONE and ratio.coefficient > 0 and is_plain:
                (x,) = power_of(below, -1)
                bracket = applied("sum", ratio._replace(factors=merged((*ratio.factors, x))), plain(x), power=-1)
                return term._replace(factors=merged(spliced(term.factors, at, x, bracket)))
    return term


def _turned(bracket: Factor) -> Factor:
    return bracket._replace(base=Group("sum", tuple(term.scaled(-1) for term in bracket.terms)))


def _is_peak(exponent: Term) -> bool:
    is_square = [(factor.function, factor.power, factor.is_free) for factor in exponent.factors] == [("sum", 2, False)]
    return is_square and exponent.is_free and exponent.coefficient < 0
