"""A formula for several rates, seen as terms that are easy to add, drop and swap."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from itertools import combinations, count
from typing import Any, NamedTuple

import numpy as np

from pymoo_trees.dynamics.settings import SETTINGS
from pymoo_trees.formula.expression.dag import Expression
from pymoo_trees.formula.expression.literal import LiteralWriter
from pymoo_trees.formula.formula import Formula
from pymoo_trees.formula.inputs import Inputs
from pymoo_trees.formula.parameters import Parameter, Parameters
from pymoo_trees.formula.program import Program
from pymoo_trees.formula.structure import form_length

_WAVE = r"(pow\()?(sin|cos)\(input\d+\)(,number-1\))?"
_SATURATION = r"pow\(add\(#.*\),number-1\)"


@dataclass(frozen=True)
class Factor:
    """A node of a formula. Its `shape` leaves out the parameters: one that has none is the same in any formula."""

    size: int
    shape: str
    owner: tuple[int, ...]
    formula: Formula = field(compare=False)
    node: int = field(compare=False)

    @classmethod
    def of(cls, formula: Formula, node: int) -> Factor:
        shape = _shape(formula.expression, node)
        return cls(formula.expression.sizes[node], shape, (id(formula), node) if "#" in shape else (), formula, node)


Product = tuple[Factor, ...]
"""In order, with a factor repeated for its powers."""


class RateTerm(NamedTuple):
    rate: int
    product: Product
    coefficient: float


def product_of(factors: Iterable[Factor]) -> Product:
    return tuple(sorted(factors, key=lambda factor: (factor.size, factor.shape)))


def shape_of(product: Product) -> tuple[str, ...]:
    return tuple(factor.shape for factor in product)


def degree_of(product: Product) -> float:
    """As a monomial; infinite for any other product."""
    return len(product) if all(factor.size == 1 for factor in product) else float("inf")


def is_saturation(product: Product) -> bool:
    """Whether it is at most two columns, over a constant plus a column or its square."""
    return bool(product and degree_of(product[:-1]) <= 2 and re.fullmatch(_SATURATION, product[-1].shape))


def terms_of(formula: Formula) -> list[RateTerm]:
    """With products of sums multiplied out."""
    coefficients: dict[tuple[int, Product], float] = defaultdict(float)
    for rate, root in enumerate(formula.expression.roots):
        for coefficient, factors in _expanded(formula, root):
            coefficients[rate, product_of(factors)] += coefficient
    return [RateTerm(*key, coefficient) for key, coefficient in coefficients.items() if coefficient]


def system_of(terms: Iterable[RateTerm], inputs: Inputs, n_rates: int) -> Formula:
    """Each term has a parameter of its own. Factors from one formula keep the parameters that they share."""
    assembly = Assembly()
    sums: list[list[int]] = [[] for _ in range(n_rates)]
    for rate, product, coefficient in sorted(terms, key=lambda term: (len(term.product), shape_of(term.product))):
        nodes = [assembly.parameter(object(), coefficient)]
        for factor, power in Counter(product).items():
            node = assembly.part(factor.formula, factor.node)
            nodes.append(node if power == 1 else assembly.operation("pow", [node, assembly.number(power)]))
        sums[rate].append(assembly.operation("mul", nodes))
    return assembly.formula([assembly.operation("add", nodes or [assembly.number(0)]) for nodes in sums], inputs)


def mirrored(formula: Formula, rate: int, other: int) -> list[RateTerm]:
    """The system's terms, with the `other` rate made like `rate`: the two states change places."""
    assembly = Assembly()
    assembly.columns = {rate: other, other: rate}
    images = [term._replace(rate=other) for term in terms_of(assembly.whole(formula)) if term.rate == rate]
    return [term for term in terms_of(formula) if term.rate != other] + images


def values_of(products: Sequence[Product], columns: np.ndarray) -> np.ndarray:
    """A column for each product."""
    formulas = {factor.formula for product in products for factor in product}
    nodes = {formula: Program(formula, columns).node_values(formula.parameters.values) for formula in formulas}
    values = np.ones((len(products), len(columns)))
    for row, product in zip(values, products, strict=True):
        for factor in product:
            row *= nodes[factor.formula][factor.node]
    return values.T


def structure_length(formula: Formula, rates: Iterable[int]) -> float:
    """The nats for the form of these rates. One with no terms costs nothing.

    Along one path many terms look alike. Rates are mostly of mass action, or saturate as x/(K + x) does.
    Like units obey like equations, so the form of a rate that mirrors another is sent only once.
    """
    expression = formula.expression
    rates = [rate for rate in rates if expression.nodes[expression.roots[rate]][0] != "number"]
    terms = terms_of(formula)
    mirrors = {rate for other, rate in combinations(rates, 2) if _is_mirror(terms, rate, other)}
    roots = [expression.roots[rate] for rate in rates if rate not in mirrors]
    if not roots:
        return 0.0
    formula = replace(formula, expression=Expression(expression, roots))
    products = {term.product for term in terms if term.rate in rates and term.rate not in mirrors}
    shapes = [factor.shape for factor in set().union(*products) if factor.size > 1]
    n_rare = sum(not re.fullmatch(f"{_WAVE}|{_SATURATION}", shape) for shape in shapes)
    n_rare += sum(sum(factor.size == 1 for factor in product) > 2 for product in products)
    angles = angles_length(frozenset(factor.shape for product in products for factor in product))
    return form_length(formula) + SETTINGS.rare_part * n_rare + angles + SETTINGS.mirror * len(mirrors)


def _is_mirror(terms: list[RateTerm], rate: int, other: int) -> bool:
    """Whether the two rates have one form, with their states exchanged."""
    names = {f"input{rate:02}": f"input{other:02}", f"input{other:02}": f"input{rate:02}"}

    def exchanged(shape: str) -> str:
        return re.sub(r"input\d+", lambda name: names.get(name[0], name[0]), shape)

    own = sorted(sorted(map(exchanged, shape_of(term.product))) for term in terms if term.rate == rate)
    return own == sorted(sorted(shape_of(term.product)) for term in terms if term.rate == other)


@lru_cache(4096)
def angles_length(shapes: frozenset[str]) -> float:
    """A column in a sine or cosine is an angle: likely to be in other waves, and unlikely to be elsewhere."""
    waves = {shape for shape in shapes if re.fullmatch(_WAVE, shape)}
    angles, others = (set(re.findall(r"input\d+", " ".join(part))) for part in (waves, shapes - waves))
    return SETTINGS.rare_part * len(angles) + SETTINGS.bare_angle * len(angles & others)


def as_published(formula: Formula, order: int) -> Formula:
    """A rate for every state, with positive constants that are numbered as they are read, and gains before losses."""
    signed = Assembly()
    for index, value in enumerate(formula.parameters.values):
        sign = signed.number(-1 if value < 0 else 1)
        signed.leaves[formula, index] = signed.operation("mul", [sign, signed.parameter(index, abs(value))])
    formula = signed.whole(formula)
    nodes = formula.expression.nodes
    assembly = Assembly()
    n_rates = len(formula.expression.roots)
    roots = [assembly.node("input", (), at) for at in range(n_rates, n_rates * order)]
    for root in formula.expression.roots:
        terms = sorted(formula.expression.terms(root), key=lambda at: any(nodes[c][2] < 0 for c in nodes[at][1]))
        roots.append(assembly.operation("add", [assembly.part(formula, term) for term in terms]))
    return assembly.formula(roots, formula.inputs)


class Assembly(LiteralWriter):
    """Writes one formula from parts of others. `leaves` has what stands for a parameter, by its formula and index."""

    def __init__(self) -> None:
        super().__init__()
        self.leaves: dict[Hashable, int] = {}
        self.columns: dict[int, int] = {}  # what stands for an input
        self.pairs: list[tuple[Parameter | None, Any]] = []

    def parameter(self, key: Hashable, value: Any, named: Parameter | None = None) -> int:
        if key not in self.leaves:
            self.leaves[key] = self.node("parameter", (), len(self.pairs))
            self.pairs.append((named, value))
        return self.leaves[key]

    def part(self, formula: Formula, at: int) -> int:
        kind, children, value = formula.expression.nodes[at]
        if kind == "parameter":
            return self.parameter((formula, int(value)), formula.parameters.values[int(value)])
        if kind == "input":
            return self.node(kind, (), self.columns.get(int(value), value))
        parts = [self.part(formula, child) for child in children]
        return self.operation(kind, parts) if parts else self.node(kind, (), value)

    def whole(self, formula: Formula) -> Formula:
        return self.formula([self.part(formula, root) for root in formula.expression.roots], formula.inputs)

    def formula(self, roots: list[int], inputs: Inputs) -> Formula:
        names = (f"c{number}" for number in count(1) if f"c{number}" not in inputs.columns)
        parameters = Parameters.of((named or Parameter(next(names)), value) for named, value in self.pairs)
        return Formula(Expression(self, roots), inputs, parameters)


def _shape(expression: Expression, at: int) -> str:
    kind, children, value = expression.nodes[at]
    if not children:
        return "#" if kind == "parameter" else f"{kind}{value:02g}"
    parts = [_shape(expression, child) for child in children]
    return f"{kind}({','.join(sorted(parts) if kind in ('add', 'mul') else parts)})"


def _expanded(formula: Formula, at: int) -> Iterator[tuple[float, list[Factor]]]:
    nodes = formula.expression.nodes
    kind, children, value = nodes[at]
    if kind in ("number", "parameter"):
        yield value if kind == "number" else formula.parameters.values[int(value)], []
    elif kind == "add":
        for child in children:
            yield from _expanded(formula, child)
    elif kind == "mul":
        terms: list[tuple[float, list[Factor]]] = [(1.0, [])]
        for child in children:
            terms = [(a * b, left + right) for b, right in _expanded(formula, child) for a, left in terms]
        yield from terms
    elif kind == "pow" and nodes[children[1]] in (("number", (), 2), ("number", (), 3)):
        yield 1.0, [Factor.of(formula, children[0])] * int(nodes[children[1]][2])
    else:
        yield 1.0, [Factor.of(formula, at)]
