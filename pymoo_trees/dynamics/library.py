"""Terms to try in any rate, as in SINDy (Brunton et al. 2016): low powers of the columns, times functions of them."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import chain, combinations, combinations_with_replacement

import numpy as np

from pymoo_trees.dynamics.settings import SETTINGS
from pymoo_trees.dynamics.systems import (
    Product,
    RateTerm,
    angles_length,
    degree_of,
    product_of,
    shape_of,
    structure_length,
    system_of,
    terms_of,
)
from pymoo_trees.formula.formula import Formula
from pymoo_trees.formula.inputs import Inputs
from pymoo_trees.functions.table import OPS
from pymoo_trees.trees.parser import parse_open_formula


class Library:
    """Knows what each product costs to describe. `plain` are the cheapest that the `functions` can write."""

    def __init__(self, inputs: Inputs, columns: np.ndarray, functions: Collection[str]) -> None:
        self.inputs = inputs
        self.functions = functions
        self._costs: dict[tuple[str, ...], float] = {}
        varying = np.flatnonzero(np.ptp(columns, axis=0) > 0).tolist()
        self._columns = [self._product(f"x{at}") for at in varying]
        self._curves = [
            (self._product(text.replace("X", f"x{at}"), value), degree)
            for at in varying
            for function, text, value, degree in _curves(columns[:, at], functions)
            if function in functions
        ]
        products = [product_of(chain(*parts)) for parts in self._products()]
        if "sin" in functions and ("sub" in functions or "add" in functions):
            products += [self._product(f"sin(x{a} - x{b})") for a, b in combinations(varying, 2)]
        self.plain = sorted(filter(_is_reduced, products), key=self.cost)[: SETTINGS.library_size]

    def cost(self, product: Product) -> float:
        shape = shape_of(product)
        if shape not in self._costs:
            formula = system_of([RateTerm(0, product, 1.0)], self.inputs, 1)
            n_inner = len(formula.parameters.values) - 1
            self._costs[shape] = structure_length(formula, [0]) + SETTINGS.inner_digits * n_inner
        return self._costs[shape]

    def costs_beside(self, products: Sequence[Product], present: Sequence[Product]) -> np.ndarray:
        """In a system whose other rates have the products that are `present`."""
        known = frozenset(chain(*map(shape_of, present)))
        shapes = [frozenset(shape_of(product)) for product in products]
        changes = [angles_length(own | known) - angles_length(own) - angles_length(known) for own in shapes]
        costs = np.add(list(map(self.cost, products)), changes)
        shared = set(present)
        return np.where([product in shared for product in products], np.minimum(costs, SETTINGS.shared_term), costs)

    def variations(self, products: Iterable[Product]) -> list[Product]:
        """Of the products that hold a curve: each with one factor more, one fewer, or one in the place of another."""
        curved = {product for product in products if degree_of(product) > 3}
        stems = {product[:at] + product[at + 1 :] for product in curved for at in range(len(product) + 1)}
        factors = [(), *self._columns, *(curve for curve, _ in self._curves)] * ("mul" in self.functions)
        found = (
            product_of(stem + factor)
            for stem in sorted(stems, key=shape_of)
            if degree_of(stem) > 3
            for factor in factors
        )
        return list(filter(_is_reduced, found))[: SETTINGS.library_size]

    def _products(self) -> Iterator[Sequence[Product]]:
        count = len(self._columns)
        has_products = "mul" in self.functions
        yield from self._monomials((3 if count <= 8 else 2) if has_products else 1)
        for curve, degree in self._curves:
            for monomial in self._monomials(min(degree, 2 if count <= 4 else 1) * has_products):
                yield *monomial, curve
        if has_products:
            yield from combinations([curve for curve, degree in self._curves if degree and not curve[0].owner], 2)

    def _monomials(self, most: int) -> Iterator[Sequence[Product]]:
        for degree in range(most + 1):
            yield from combinations_with_replacement(self._columns, degree)

    def _product(self, text: str, value: float = 0.0) -> Product:
        names = [f"x{at}" for at in range(len(self.inputs))]
        formula = Formula.written(parse_open_formula(text, names), self.inputs)
        formula = formula.at(np.full(len(formula.parameters.values), value))
        return terms_of(formula)[0].product


def _is_reduced(product: Product) -> bool:
    """Whether no factor stands beside a power of itself, as in x/x."""
    bases = [re.sub(r"^pow\((.*),[^,]*\)$", r"\1", shape) for shape in set(shape_of(product))]
    return len(set(bases)) == len(bases)


def _curves(values: np.ndarray, functions: Collection[str]) -> Iterator[tuple[str, str, float, int]]:
    """Functions of a column X: what each needs, its text, its c, and the highest degree that may multiply it."""
    size = float(np.sqrt(np.mean(values**2)))
    if values.min() > 0 or values.max() < 0:
        yield "div", "1/X", 0, 2
    for share in SETTINGS.half_saturations:
        if values.min() > -0.1 * size:
            yield "div", "1/(c + X)", share * size, 2
        yield "div", "1/(c + X^2)", (share * size) ** 2, 2
    if values.min() > 0:
        yield "log", "log(X)", 0, 1
        yield "sqrt", "sqrt(X)", 0, 1
        for power in 0.7, 1.4:
            yield "pow", "X^c", power, 0
    for rate in -2.1, -0.7, 0.9:
        yield "exp", "exp(c*X)", rate / size, 1
    for above, below in ("sin", "cos"), ("cos", "sin"):
        if {"sin", "cos"} <= set(functions) and np.ptp(np.sign(OPS[below].evaluate(values))) == 0:
            yield "div", f"{above}(X)/{below}(X)", 0, 1
    for name in "sin", "cos", "abs", "sign":
        yield name, f"{name}(X)", 0, 1
    for name in sorted(set(functions) - {"log", "sqrt", "exp", "sin", "cos", "abs", "sign", "square", "neg"}):
        if OPS[name].arity == 1:
            yield name, f"{name}(c*X)", 1.3 / size, 0
