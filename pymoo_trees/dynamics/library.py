"""Plain terms to try in any rate: low powers of the columns, times at most two functions of them."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from itertools import combinations, combinations_with_replacement

import numpy as np

from pymoo_trees.dynamics.systems import ONE, Part, System, Term, constant, product, shape_of
from pymoo_trees.formula.inputs import Inputs
from pymoo_trees.formula.program import Program

_MOST_PARTS = 500
_DIGITS = 3.0  # nats; about what an inner constant's value will cost


class Library:
    """Knows what each part costs to describe. `plain` are the cheapest that the `functions` can write."""

    def __init__(self, inputs: Inputs, columns: np.ndarray, functions: Collection[str]) -> None:
        self.inputs = inputs
        self._costs: dict[Part, float] = {}
        parts = dict.fromkeys(product(factors) for factors in _products(columns, functions))
        self.plain = sorted(parts, key=self.cost)[:_MOST_PARTS]

    def cost(self, part: Part) -> float:
        if (shape := shape_of(part)) not in self._costs:
            system = System([Term(0, part, constant(1.0))], self.inputs, 1)
            self._costs[shape] = system.form_length + _DIGITS * (len(system.sizes) - 1)
        return self._costs[shape]

    def values(self, parts: list[Part], columns: np.ndarray) -> np.ndarray:
        """A column for each part."""
        formula = System([Term(at, part, ONE) for at, part in enumerate(parts)], self.inputs, len(parts)).formula
        return Program(formula, columns).values(formula.parameters.values).reshape(len(parts), -1).T


def _products(columns: np.ndarray, functions: Collection[str]) -> Iterator[list[Part]]:
    varying = np.flatnonzero(np.ptp(columns, axis=0) > 0).tolist()
    has_products = "mul" in functions

    def monomials(most: int) -> Iterator[list[Part]]:
        for degree in range(most + 1):
            for chosen in combinations_with_replacement(varying, degree):
                if has_products or degree < 2:
                    yield [_power(_column(at), chosen.count(at)) for at in set(chosen)]

    yield from monomials(3 if len(varying) <= 8 else 2)
    curves = {at: list(_curves(_column(at), columns[:, at], functions)) for at in varying}
    for at in varying:
        for curve, degree in curves[at]:
            for factors in monomials(min(degree, 2 if len(varying) <= 4 else 1) if has_products else 0):
                is_power = curve.kind == "pow" and curve.children[0] == _column(at)
                if not (is_power and any(_column(at) in factor.walk() for factor in factors)):
                    yield [*factors, curve]
    bare = [curve for at in varying for curve, _ in curves[at] if curve.kind in ("sin", "cos") or _is_reciprocal(curve)]
    yield from map(list, combinations(bare if has_products else [], 2))
    if "sin" in functions and ("sub" in functions or "add" in functions):
        for a, b in combinations(varying, 2):
            yield [Part("sin", (Part("add", (_column(a), Part("mul", (Part("number", (), -1.0), _column(b))))),))]


def _curves(x: Part, values: np.ndarray, functions: Collection[str]) -> Iterator[tuple[Part, int]]:
    """Functions of one column, with their constants on its scale, and the highest degree that may multiply each."""
    size, lowest = float(np.sqrt(np.mean(values**2))), values.min()
    if "div" in functions:
        if lowest > 0 or values.max() < 0:
            yield _power(x, -1), 2
        for share in 0.3, 1.1:
            if lowest > -0.1 * size:
                yield _power(Part("add", (constant(share * size), x)), -1), 2
            yield _power(Part("add", (constant((share * size) ** 2), _power(x, 2))), -1), 2
    if lowest > 0:
        if "log" in functions:
            yield Part("log", (x,)), 1
        if "sqrt" in functions:
            yield _power(x, 0.5), 1
        if "pow" in functions:
            yield from ((Part("pow", (x, constant(power))), 0) for power in (0.7, 1.4))
    if "exp" in functions:
        yield from ((Part("exp", (Part("mul", (constant(rate / size), x)),)), 1) for rate in (-2.1, -0.7, 0.9))
    if "tanh" in functions:
        yield Part("tanh", (Part("mul", (constant(1.3 / size), x)),)), 0
    for name in "sin", "cos":
        if name in functions:
            yield Part(name, (x,)), 1


def _is_reciprocal(part: Part) -> bool:
    return part.kind == "pow" and part.children[0].kind == "input" and part.children[1].value == -1


def _column(at: int) -> Part:
    return Part("input", (), at)


def _power(base: Part, exponent: float) -> Part:
    return base if exponent == 1 else Part("pow", (base, Part("number", (), float(exponent))))
