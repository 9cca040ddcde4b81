"""Between a `Formula` and its sum of products. Formulas are written here as a textbook would arrange them."""

from __future__ import annotations

import math
from collections.abc import Collection
from dataclasses import replace
from itertools import count

import numpy as np
from numpy.polynomial import Polynomial

from pymoo_trees.formula.expression.dag import Expression
from pymoo_trees.formula.expression.literal import LiteralWriter
from pymoo_trees.formula.formula import Formula
from pymoo_trees.formula.parameters import Parameter, Parameters
from pymoo_trees.formula.structure import form_length
from pymoo_trees.formula.units.balance import made_sound
from pymoo_trees.functions.table import OPS
from pymoo_trees.kernels.edits.records import BRACKET, CALL, COLUMN, TERM
from pymoo_trees.proposers.edits.parts import Part, bracket, call, column, term
from pymoo_trees.proposers.edits.pool import Member
from pymoo_trees.proposers.edits.table import CALLED_NAMES, Columns


def read(formula: Formula, columns: Columns) -> Part:
    """What a sum of products cannot express, such as a maximum or a constant by level, joins the columns as a leaf."""
    expression, parameters = formula.expression, formula.parameters.items()

    def terms(at: int) -> list[Part]:
        return [product(each) for each in expression.terms(at)]

    def product(at: int) -> Part:
        kind, children, value = expression.nodes[at]
        if kind == "number":
            return term(value)
        if kind == "parameter" and parameters[int(value)][0].is_plain:
            return term(parameters[int(value)][1][0], is_free=True)
        if kind == "mul":
            return term(1, *(bracket(product(child)) for child in children))
        if kind == "add":
            return term(1, bracket(*terms(at)))
        if kind in CALLED_NAMES:
            return term(1, call(kind, *terms(children[0])))
        if kind == "pow" and not (power := product(children[1])).children:
            return term(1, bracket(*terms(children[0]), power=power.value)._replace(is_free=power.is_free))
        leaf = replace(formula, expression=Expression(expression, [at]))
        place = columns.place(leaf, form_length(leaf))
        return term(1) if place is None else term(1, column(place))

    return _flat(bracket(*terms(expression.roots[0])))


def _flat(part: Part) -> Part:
    """Without brackets of one term, which would take up the kernels' room."""
    children: list[Part] = []
    for child in map(_flat, part.children):
        if child.kind == BRACKET and child.value == 1 and child.is_natural and len(child.children) == 1:
            (inner,) = child.children
            part = part._replace(value=part.value * inner.value, is_free=part.is_free or inner.is_free)
            children += inner.children
        else:
            children.append(child)
    return part.holding(*children)


def written(member: Member, columns: Columns) -> Formula:
    """One that reads a column far from zero is folded afresh, which puts each origin where it belongs."""
    formula = _Writing(columns, member.is_exact).formula(member.part)
    far = {at for place, near in enumerate(columns.nearest_zero) if near != place for at in (place, near)}
    is_far = any(each.kind == COLUMN and each.code in far for each in member.part.walk())
    return made_sound(formula.simplified() if is_far else formula)


class _Writing:
    """Writes one formula that the kernels have appraised. Only one that `is_exact` may lack a coefficient."""

    def __init__(self, columns: Columns, is_exact: bool) -> None:
        self.columns = columns
        self.functions = columns.functions
        self.is_exact = is_exact
        self.writer = LiteralWriter()
        self.constants: list[tuple[Parameter, float | np.ndarray]] = []
        self._copied: dict[tuple[Parameters, int], int] = {}

    def formula(self, whole: Part) -> Formula:
        terms = [each._replace(is_free=each.is_free or not self.is_exact) for each in whole.children]
        root = self._sum(terms, is_result=True)
        inputs = self.columns.inputs
        taken = {*inputs.columns, *(constant.name for constant, _ in self.constants)}
        names = (name for number in count(1) if (name := f"c{number}") not in taken)
        pairs = [(each if each.name else replace(each, name=next(names)), value) for each, value in self.constants]
        return Formula(Expression(self.writer, [root]), inputs, Parameters.of(pairs))

    def _sum(self, terms: Collection[Part], is_result: bool = False, is_angle: bool = False) -> int:
        """What is added comes before what is taken away. An intercept or a phase comes last."""
        terms = [_upright(_as_peak(_as_saturation(each))) for each in terms]
        ends_in_number = is_result or is_angle
        terms.sort(key=lambda each: (each.value < 0, bool(each.children) != ends_in_number, _order(each)))
        return self.writer.operation("add", [self._term(each, is_result) for each in terms])

    def _term(self, product: Part, is_result: bool = False) -> int:
        if not is_result and (scaled := self._over_a_scale(product)) is not None:
            return scaled
        is_step = product.is_free and product.value > 0 and [each.function for each in product.children] == ["exp"]
        if is_step and not is_result:  # exp(a - b*x), whose constants are of a size
            (rise,) = product.children
            return self._factor(rise.holding(*rise.children, term(math.log(product.value), is_free=True)))
        if not product.is_free:
            front = [self.writer.number(product.value)]
        elif is_result or product.value > 0:
            front = [self._constant(product.value)]
        else:
            front = [self.writer.number(-1), self._constant(-product.value)]
        factors = sorted(product.children, key=_order)
        roots = [each for each in factors if abs(each.value) == 0.5 and not each.is_free and each.sign > 0]
        signed = [each for each in factors if each.value % 1 == 0.5 and not (each.is_free or each.sign or each.is_odd)]
        sign = product.inner_sign if product.inner_sign in (1, -1) and signed else 0
        roots += signed * abs(sign)
        if len(roots) > 1:  # sqrt(a/b), and not sqrt(a)/sqrt(b)
            power = math.copysign(0.5, max(root.value for root in roots))
            whole = bracket(term(sign or 1, *(root.raised(root.value / power) for root in roots)), power=power)
            factors = [*(each for each in factors if each not in roots), whole._replace(sign=1)]
        factors.sort(key=lambda factor: factor.value < 0)
        return self.writer.operation("mul", front + [self._factor(factor) for factor in factors])

    def _over_a_scale(self, product: Part) -> int | None:
        """``(x/b)**p``, and not ``c*x**p``, so that `b` is a value of the column or the width of a peak."""
        if len(product.children) != 1 or not product.is_free:
            return None
        (factor,) = product.children
        scale = float(np.float_power(abs(product.value), -1 / factor.value))
        if factor.kind == COLUMN:
            values = self.columns.values[factor.code]
            if not (factor.is_free and 0 < values.min() < scale < values.max()):
                return None
        elif not (factor.value == 2 and factor.is_natural and _is_shift(factor)):
            return None
        above, below = (self._base(factor), self._constant(scale))[:: 1 if factor.value > 0 else -1]
        ratio = self.writer.operation("mul", [above, self._power(below, -1)])
        whole = self._power(ratio, abs(factor.value), factor.is_free)
        return whole if product.value > 0 else self._negated(whole)

    def _factor(self, factor: Part) -> int:
        base = self._base(factor)
        if factor.is_natural or factor.sign:
            is_turned = factor.sign < 0 and not factor.is_natural
            whole = self._power(self._negated(base) if is_turned else base, factor.value, factor.is_free)
            return self._negated(whole) if is_turned and factor.is_odd else whole
        has_zero = factor.kind == COLUMN and not self.columns.values[factor.code].all()
        if factor.is_odd and has_zero and "max" in self.functions and not factor.is_free:
            zero = self.writer.number(0)
            up, down = (self.writer.operation("max", [side, zero]) for side in (base, self._negated(base)))
            sides = [self._power(up, factor.value), self._negated(self._power(down, factor.value))]
            return self.writer.operation("add", sides)
        power = factor.value - factor.is_odd
        is_twelfths = not factor.is_free and abs(12 * power - round(12 * power)) < 1e-6
        size = self._size(base, round(12 * power) / 12 if is_twelfths else power, factor.is_free)
        return self.writer.operation("mul", [base, size]) if factor.is_odd else size

    def _size(self, node: int, power: float = 1.0, is_free: bool = False) -> int:
        if "abs" in self.functions:
            return self._power(self.writer.operation("abs", [node]), power, is_free)
        return self._power(self._power(node, 2), power / 2, is_free)

    def _base(self, factor: Part) -> int:
        if factor.kind == COLUMN:
            return self._leaf(self.columns.leaves[factor.code])
        if factor.kind == BRACKET:
            return self._sum(factor.children)
        if factor.function == "exp":
            return self._exponential(factor.children)
        if factor.function == "log":
            inner = self._sum([each.scaled(factor.inner_sign or 1) for each in factor.children])
            return self.writer.operation("log", [inner if factor.inner_sign else self._size(inner)])
        return self.writer.operation(factor.function, [self._sum(factor.children, is_angle=True)])

    def _exponential(self, terms: Collection[Part]) -> int:
        """Whole bases are shown, as in 2**n."""
        factors, rest = [], []
        for each in terms:
            base = math.exp(min(abs(each.value), 5))
            logs = [f for f in each.children if f.function == "log" and f.value == 1 and f.is_natural and f.inner_sign]
            if self.is_exact and base > 1.5 and abs(base - round(base)) < 1e-10 and "pow" in self.functions:
                exponent = self._term(term(math.copysign(1, each.value), *each.children))
                factors.append(self.writer.operation("pow", [self.writer.number(round(base)), exponent]))
            elif logs and len(each.children) > 1 and "pow" in self.functions:
                base = self._sum([inner.scaled(logs[0].inner_sign) for inner in logs[0].children])
                exponent = self._term(each.holding(*(factor for factor in each.children if factor is not logs[0])))
                factors.append(self.writer.operation("pow", [base, exponent]))
            else:
                rest.append(each)
        if rest:
            factors.append(self.writer.operation("exp", [self._sum(rest)]))
        return self.writer.operation("mul", factors)

    def _leaf(self, leaf: Formula) -> int:
        def swap(at: int) -> int | None:
            kind, _, index = leaf.expression.nodes[at]
            if kind != "parameter":
                return None
            key = leaf.parameters, int(index)
            if key not in self._copied:
                constant, values = leaf.parameters.items()[int(index)]
                self._copied[key] = self._constant(values, replace(constant, name=""))
            return self._copied[key]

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


def _order(part: Part) -> list[tuple[int, int]]:
    return [(each.kind, each.code) for each in part.walk()]


def _is_shift(factor: Part) -> bool:
    """Whether a bracket holds a column and a number."""
    inner = [(each.kind, each.value) for product in factor.children for each in product.children]
    return factor.kind == BRACKET and len(factor.children) == 2 and inner == [(COLUMN, 1)]


def _upright(product: Part) -> Part:
    """Each bracket with its 1 where one expects it, and turned to be positive. Each function of a rising argument."""
    value, factors = product.value, []
    for factor in product.children:
        terms, scale = factor.children, 1.0
        if factor.kind == BRACKET:
            anchor = max(terms, key=lambda each: (bool(each.children) == _is_shift(factor), not each.is_free))
            if product.is_free and sum(not each.is_free for each in terms) == 1:
                scale = abs(anchor.value)
                terms = tuple(each._replace(is_free=each is not anchor) for each in terms)
            is_mixed = not factor.sign and min(each.value for each in terms) < 0
            if factor.sign < 0 or (is_mixed and (value if factor.is_odd else anchor.value) < 0):
                scale = -scale
            value *= float(np.float_power(abs(scale), factor.value)) * (-1 if scale < 0 and factor.is_odd else 1)
            factor = factor._replace(sign=abs(factor.sign))
        elif factor.function:
            op = OPS[factor.function]
            if op.parity and all(each.value < 0 for each in terms if each.children):
                scale = -1.0
                value *= op.parity if factor.is_odd else 1
                factor = factor._replace(sign=op.parity * factor.sign)
            if op.period:
                terms = tuple(_within_a_turn(each, op.period) for each in terms)
        factors.append(factor.holding(*(each._replace(value=each.value / scale) for each in terms)))
    return product._replace(value=value, children=tuple(factors))


def _within_a_turn(angle: Part, period: float) -> Part:
    return angle if angle.children else angle._replace(value=math.remainder(angle.value, period))


def _as_peak(product: Part) -> Part:
    """``exp(-a*(x - b)**2)``, and not ``exp(c*x - a*x**2)``, so that `b` is a value of the column."""
    for factor in product.children if product.is_free else ():
        inner = list(factor.walk())[1:]
        columns = {each.code for each in inner if each.kind == COLUMN}
        is_polynomial = all(
            each.kind == TERM or (each.kind != CALL and each.is_natural and each.value > 0) for each in inner
        )
        if (
            factor.function == "exp"
            and len(columns) == 1
            and is_polynomial
            and sum(each.is_free for each in inner) == 2
        ):
            level, *slopes = map(float, _polynomial(bracket(*factor.children)).coef)
            if len(slopes) == 2 and slopes[1] < 0:
                centre = -slopes[0] / (2 * slopes[1])
                distance = bracket(term(1, column(*columns)), term(-centre, is_free=True), power=2)
                peak = factor.holding(term(slopes[1], distance, is_free=True))
                others = [each for each in product.children if each is not factor]
                return product.holding(*others, peak).scaled(np.exp(level - slopes[1] * centre**2))
    return product


def _polynomial(part: Part) -> Polynomial:
    inner = list(map(_polynomial, part.children))
    if part.kind == TERM:
        return math.prod(inner, start=Polynomial([part.value]))
    return (Polynomial([0, 1]) if part.kind == COLUMN else sum(inner)) ** int(part.value)


def _as_saturation(product: Part) -> Part:
    """``x/(b + x)``, and not ``1/(1 + b/x)``."""
    for factor in product.children:
        if factor.kind == BRACKET and factor.value == -1 and factor.is_natural and len(factor.children) == 2:
            one, ratio = sorted(factor.children, key=lambda each: len(each.children))
            below = [each for each in ratio.children if each.value < 0]
            is_plain = len(below) == 1 and below[0].is_natural and below[0].kind == COLUMN and len(ratio.children) <= 2
            if is_plain and not one.children and one.value * ratio.value > 0:
                x = below[0].raised(-below[0].value)
                above = ratio.holding(*(each for each in ratio.children if each.value > 0))
                cleared = factor.holding(above, one.holding(x))._replace(sign=factor.sign * x.sign**x.is_odd)
                others = [each for each in product.children if each is not factor]
                if not any(each.kind == COLUMN and each.code == x.code for each in others):
                    return product.holding(*others, x, cleared)
    return product
