"""Arithmetic on sums of products, which merges what is equal and moves constants to where they merge.

A rule may give a value where the original had none, as x/x does at 0, but never the reverse.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from functools import reduce
from typing import Any

from pymoo_trees.formula.expression.conditions import ConditionWriter
from pymoo_trees.formula.expression.fitted import computed, is_fitted
from pymoo_trees.formula.expression.sums import (
    MAX_TERMS,
    SNAP,
    Monomial,
    Sum,
    accumulate,
    best_divisor,
    constant,
    is_constant,
    is_tame,
    snapped,
    tidied,
)
from pymoo_trees.functions.namespaces import trace
from pymoo_trees.functions.op import Op
from pymoo_trees.functions.table import OPS

MAX_FACTORS = 32
# Past these, the parts of (x/y)**p and of exp(x + c) could overflow where the whole does not.
MAX_SPREAD_EXPONENT = 12
MAX_EXP_SHIFT = 20
_LARGEST_EXPONENT = 600  # of a float's e
_ORIGIN_FROM = 10.0  # an exponent or a phase that an input's origin alone makes this large is written from there


class Algebra(ConditionWriter):
    def __init__(self) -> None:
        super().__init__()
        self.origins: dict[int, float] = {}  # of the inputs' nodes that lie far from zero
        self._exponents: dict[int, Sum] = {}  # the argument of each exp node
        self._logarithms: dict[int, Sum] = {}
        self._magnitudes: dict[int, Monomial] = {}

    def call(self, kind: str, arguments: Sequence[Sum]) -> Sum:
        """Any function of the table."""
        line = None if kind in ("add", "mul") or OPS[kind].conditions else self.of_one_truth(kind, arguments)
        if line is not None:
            return line
        match kind:
            case "add":
                return self.combine((1.0, argument) for argument in arguments)
            case "mul":
                return reduce(self.multiply, arguments)
            case "pow":
                return self.general_power(*arguments)
            case "max" | "min":
                return reduce(lambda left, right: self.extreme(kind, left, right), arguments)
            case "abs":
                return self.absolute(*arguments)
            case "exp":
                return self.exp(*arguments)
            case "log":
                return self.log(*arguments)
        return self.applied(OPS[kind], arguments)

    def defined(self, op: Any, arguments: Sequence[Sum]) -> Sum:
        return trace(op.definition, lambda kind, *operands: self.call(kind, operands), constant, *arguments)

    def applied(self, op: Op, arguments: Sequence[Sum]) -> Sum:
        """A function that has no rule of its own, by what the table says of it."""
        if op.is_shorthand:
            return self.defined(op, arguments)
        if all(map(is_constant, arguments)):
            return constant(computed(op.kind, *(argument.get((), 0.0) for argument in arguments)))
        if op.is_comparison:
            return self.compare(op, *arguments)
        if op.conditions:
            return self.logic(op, arguments) if op.gives_truth else self.choose(*arguments)
        if op.has_threshold:  # only the argument's sign counts
            return self.symmetric(op.kind, self.unscaled(*arguments))
        return self.symmetric(op.kind, *arguments) if op.parity else self.called(op.kind, arguments)

    def combine(self, parts: Iterable[tuple[float, Sum]], offset: float = 0.0) -> Sum:
        """The offset plus each part times its weight."""
        total: Sum = {(): offset} if offset else {}
        for weight, part in parts:
            if weight:
                if len(part) > MAX_TERMS or (len(part) > 1 and not 1e-100 < abs(weight) < 1e100):
                    part = {self.sealed(part): 1.0}
                accumulate(total, part, weight)
        return total

    def multiply(self, left: Sum, right: Sum) -> Sum:
        if is_constant(left):
            return self.combine([(left.get((), 0.0), right)])
        if is_constant(right):
            return self.combine([(right.get((), 0.0), left)])
        (a, first), (b, second) = self.split(left), self.split(right)
        powers, is_safe = dict(first), is_tame(a * b)
        for base, exponent in second:
            if base in powers:
                exponent = snapped(exponent + powers[base])
                is_safe &= abs(exponent) <= MAX_SPREAD_EXPONENT or len(first) == len(second) == 1
            powers[base] = exponent
        if is_safe and len(powers) <= MAX_FACTORS:
            return self._product(a * b, powers)
        one, other = self.write(left), self.write(right)
        return {((one, 2.0),) if one == other else ((min(one, other), 1.0), (max(one, other), 1.0)): 1.0}

    def power(self, value: Sum, exponent: float) -> Sum:
        exponent = snapped(exponent)
        if is_constant(value) or exponent == 0:
            return constant(computed("pow", value.get((), 0.0), exponent))
        if exponent == 1:
            return value
        is_whole = exponent % 1 == 0 and not is_fitted(exponent)
        coefficient, monomial = self.split(value, positive=not is_whole)
        has_power = coefficient > 0 or (is_whole and coefficient < 0)
        if not (has_power and abs(float(exponent) * math.log(abs(coefficient))) < 200):
            return {((self.write(value), exponent),): 1.0}
        if len(monomial) == 1:
            base, inner = monomial[0]
            if inner % 2 == 0 and not is_whole:
                base = self._magnitude(((base, 1.0),))
            powers = {base: snapped(inner * exponent)}
        elif is_whole and all(abs(inner * exponent) <= MAX_SPREAD_EXPONENT for _, inner in monomial):
            powers = {base: snapped(inner * exponent) for base, inner in monomial}
        else:
            powers = {self.write({monomial: 1.0}): exponent}
        return self._product(1.0 if coefficient == 1 else computed("pow", coefficient, exponent), powers)

    def general_power(self, base: Sum, exponent: Sum) -> Sum:
        if is_constant(exponent):
            return self.power(base, exponent.get((), 0.0))
        if is_constant(base) and 0 < base.get((), 0.0) < math.inf and list(exponent.values()) != [1.0]:
            return self.exp(self.combine([(computed("log", base[()]), exponent)]))
        return {((self.node("pow", (self.write(base), self.write(exponent))), 1.0),): 1.0}

    def absolute(self, value: Sum) -> Sum:
        coefficient, monomial = self.split(value)
        signed = tuple(power for power in monomial if power[1] % 2 == 1 and not self._is_nonnegative(power[0]))
        powers = {base: exponent for base, exponent in monomial if (base, exponent) not in signed}
        if signed:
            exponent = signed[0][1] if len(signed) == 1 else 1.0
            base = self._magnitude(((signed[0][0], 1.0),) if len(signed) == 1 else signed)
            powers[base] = powers.get(base, 0.0) + exponent
        return self._product(abs(coefficient), powers)

    def exp(self, value: Sum) -> Sum:
        if is_constant(value):
            return constant(computed("exp", value.get((), 0.0)))
        rest, scale, powers = self._from_origins(value), 1.0, []
        largest_shift = MAX_EXP_SHIFT if rest.keys() == value.keys() else _LARGEST_EXPONENT
        if () in rest and abs(rest[()]) <= largest_shift:
            scale = computed("exp", rest.pop(()))
        if self._logarithms and () not in rest:
            for monomial, coefficient in list(rest.items()):
                is_logarithm = len(monomial) == 1 and monomial[0][1] == 1 and monomial[0][0] in self._logarithms
                if is_logarithm and (len(rest) == 1 or abs(coefficient) <= MAX_SPREAD_EXPONENT):
                    powers.append(self.power(self._logarithms[monomial[0][0]], rest.pop(monomial)))
        result: Sum = {((self._exponential(rest), 1.0),) if rest else (): scale}
        for power in powers:
            result = self.multiply(result, power)
        return result

    def log(self, value: Sum) -> Sum:
        if is_constant(value):
            return constant(computed("log", value.get((), 0.0)))
        coefficient, monomial = self.split(value, positive=True)
        if not (coefficient > 0 and is_tame(coefficient)):
            coefficient, monomial = 1.0, self.sealed(value)
        weight = 1.0
        if len(monomial) == 1:
            base, exponent = monomial[0]
            if base in self._exponents:
                return self.combine([(exponent, self._exponents[base])], computed("log", coefficient))
            if exponent % 2 or self._is_nonnegative(base):
                weight, monomial = exponent, ((base, 1.0),)
        node = self.node("log", (self.write({monomial: 1.0}),))
        self._logarithms[node] = {monomial: 1.0}
        return self.combine([(weight, {((node, 1.0),): 1.0})], computed("log", coefficient))

    def symmetric(self, kind: str, value: Sum) -> Sum:
        """An odd or even function, with the cheaper sign inside. A wave keeps no phase of whole quarter turns."""
        sign = 1.0
        if kind in ("sin", "cos"):
            kind, sign, value = self._with_least_phase(kind, value)
        balance, first = 0, max(value)
        for monomial, coefficient in value.items():
            if monomial and abs(abs(coefficient) - 1) <= SNAP:
                balance += 1 if coefficient > 0 else -1
            if monomial and monomial < first:
                first = monomial
        if (balance or value[first]) < 0:
            value = {monomial: -coefficient for monomial, coefficient in value.items()}
            sign = sign * OPS[kind].parity
        return {((self.node(kind, (self.write(value),)), 1.0),): sign}

    def _with_least_phase(self, kind: str, value: Sum) -> tuple[str, float, Sum]:
        """The same wave as a sign times a sine or a cosine. A fitted phase ends within an eighth of a turn of 0."""
        is_free = is_fitted(value.get((), 0.0))
        value = self._from_origins(value) if is_free else dict(value)
        turns = float(value.get((), 0.0)) / (math.pi / 2)
        if not (0.5 < abs(turns) < 1e9 if is_free else 0.5 < abs(turns) < 100 and abs(turns - round(turns)) < SNAP):
            return kind, 1.0, value
        phase = value.pop(()) - round(turns) * math.pi / 2
        quarter = (round(turns) + (kind == "cos")) % 4
        return "cos" if quarter % 2 else "sin", -1.0 if quarter > 1 else 1.0, value | ({(): phase} if is_free else {})

    def extreme(self, kind: str, left: Sum, right: Sum) -> Sum:
        """max or min, with what the two sides share moved outside."""
        shared = {monomial: weight for monomial, weight in left.items() if right.get(monomial) == weight}
        if () in left and () in right and () not in shared:
            if is_constant(left):
                left, right = right, left
            if not is_constant(right):
                shared[()] = min(left[()], right[()], key=abs)
            elif not is_constant(left) and abs(left[()]) < 100 * abs(right[()]):  # a bound near 0 must stay exact
                shared[()] = left[()]
        if shared:
            left, right = (self.combine([(1.0, side), (-1.0, shared)]) for side in (left, right))
        if is_constant(left) and is_constant(right):
            return self.combine([(1.0, shared)], computed(kind, left.get((), 0.0), right.get((), 0.0)))
        divisor, _ = best_divisor([*left.items(), *right.items()])
        if divisor < 0:
            kind = "min" if kind == "max" else "max"
        arguments: set[int] = set()
        for side in left, right:
            node = self.write(side if divisor == 1 else tidied(side, divisor))
            inner_kind, children, _ = self.nodes[node]
            arguments.update(children if inner_kind == kind and len(children) < MAX_FACTORS else [node])
        bounds = [node for node in arguments if self.nodes[node][0] == "number"]
        ordered = sorted(arguments.difference(bounds))
        if len(bounds) > 1:
            bounds = [self.node("number", (), computed(kind, *(self.nodes[at][2] for at in bounds)))]
        ordered += bounds
        node = ordered[0] if len(ordered) == 1 else self.node(kind, tuple(ordered))
        result: Sum = {((node, 1.0),): divisor}
        accumulate(result, shared, 1.0)
        return result

    def _from_origins(self, value: Sum) -> Sum:
        """k*t + c as k*(t - origin) + d, for each fitted k. A copy in any case."""
        result = dict(value)
        for monomial, slope in value.items():
            if len(monomial) == 1 and monomial[0][1] == 1 and is_fitted(slope):
                origin = self.origins.get(monomial[0][0], 0.0)
                if abs(slope * origin) > _ORIGIN_FROM:
                    del result[monomial]
                    accumulate(result, {self.sealed({monomial: 1.0, (): -origin}): 1.0, (): origin}, slope)
        return result

    def _product(self, coefficient: float, powers: dict[int, float]) -> Sum:
        exponentials = []
        for base, exponent in list(powers.items()):
            if base in self._exponents:
                exponentials.append(base)
            elif exponent > 0 and base in self.indicators:
                powers[base] = 1.0
            elif base in self._magnitudes and exponent % 2 == 0 and len(self._magnitudes[base]) == 1:
                inner = self._magnitudes[base][0][0]
                powers[inner] = powers.get(inner, 0.0) + powers.pop(base)
        if len(exponentials) > 1 or (exponentials and powers[exponentials[0]] != 1):
            argument = self.combine([(powers.pop(base), self._exponents[base]) for base in exponentials])
            if is_constant(argument):
                coefficient *= computed("exp", argument.get((), 0.0))
            else:
                base = self._exponential(argument)
                powers[base] = powers.get(base, 0.0) + 1.0
        return self.opened(coefficient, tuple(sorted([power for power in powers.items() if power[1]])))

    def _exponential(self, argument: Sum) -> int:
        node = self.node("exp", (self.write(argument),))
        self._exponents[node] = argument
        return node

    def _magnitude(self, monomial: Monomial) -> int:
        inner = self.write({monomial: 1.0})
        if self._is_nonnegative(inner):
            return inner
        node = self.node("abs", (inner,))
        self._magnitudes[node] = monomial
        return node

    def _is_nonnegative(self, node: int, depth: int = 3) -> bool:
        kind, children, value = self.nodes[node]
        if kind in ("exp", "abs") or node in self.indicators:
            return True
        if kind == "number":
            return value >= 0
        if kind == "pow" and self.nodes[children[1]][0] == "number" and self.nodes[children[1]][2] % 2 != 1:
            return True
        if kind not in ("add", "mul", "min", "max", "pow") or not depth or len(children) > 8:
            return False
        signs = (self._is_nonnegative(child, depth - 1) for child in (children[:1] if kind == "pow" else children))
        return any(signs) if kind == "max" else all(signs)
