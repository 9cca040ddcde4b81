"""A system of equations as a set of terms, which are easy to add, drop and swap."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property, lru_cache
from itertools import count
from typing import NamedTuple

import numpy as np

from pymoo_trees.formula.expression.dag import Expression
from pymoo_trees.formula.expression.literal import LiteralWriter
from pymoo_trees.formula.formula import Formula
from pymoo_trees.formula.inputs import Inputs
from pymoo_trees.formula.parameters import Parameter, Parameters
from pymoo_trees.formula.structure import form_length


class Part(NamedTuple):
    """A node of an `Expression` with all below it. The kind "constant" is a number to fit."""

    kind: str
    children: tuple[Part, ...] = ()
    value: float = 0.0

    def walk(self) -> Iterator[Part]:
        yield self
        for child in self.children:
            yield from child.walk()


_SURCHARGE = 1.5  # nats for each degree of a term
_NESTING = 6.0  # nats for a function of a function
ONE = Part("number", (), 1.0)


class Term(NamedTuple):
    rate: int
    part: Part
    coefficient: Part


def constant(value: float) -> Part:
    return Part("constant", (), float(value))


def product(factors: Sequence[Part]) -> Part:
    """In one order, so that equal products are equal."""
    return Part("mul", tuple(sorted(factors, key=_rank))) if len(factors) > 1 else factors[0] if factors else ONE


@lru_cache(maxsize=4096)
def shape_of(part: Part) -> Part:
    """The part, but for the values of its constants."""
    return Part(part.kind, tuple(map(shape_of, part.children)), 0.0 if part.kind == "constant" else part.value)


@lru_cache(maxsize=4096)
def degree_of(part: Part) -> float:
    """As a monomial; infinite for any other part."""
    if part.kind == "pow" and part.children[1] in (Part("number", (), 2), Part("number", (), 3)):
        return degree_of(part.children[0]) * part.children[1].value
    if part.kind == "mul":
        return sum(map(degree_of, part.children))
    return {"input": 1, "number": 0}.get(part.kind, math.inf)


def _surcharge(part: Part) -> float:
    """Nats besides those of any formula. Along one trajectory many terms look alike, and elsewhere they part ways.

    So the first terms of a Taylor series go before the later ones, those before other functions, and those before
    functions of functions.
    """
    curves = [node for node in part.walk() if _is_curve(node)]
    n_nested = sum(any(map(_is_curve, list(curve.walk())[1:])) for curve in curves)
    return _SURCHARGE * float(np.clip(degree_of(part), 1, 4)) + _NESTING * n_nested


def _is_curve(part: Part) -> bool:
    """Whether a node does more than arithmetic."""
    if part.kind == "pow":
        return part.children[1].kind != "number" or part.children[1].value % 1 != 0
    return bool(part.children) and part.kind not in ("add", "mul")


class System:
    """Constants of one size are one constant, wherever they stand and whatever their signs."""

    def __init__(self, terms: Iterable[Term], inputs: Inputs, n_states: int) -> None:
        self.terms = tuple(sorted(terms, key=lambda term: (term.rate, _rank(term.part), shape_of(term.part))))
        self.inputs, self.n_states = inputs, n_states

    @classmethod
    def of(cls, formula: Formula) -> System:
        """The terms of a form with a result for each state. Each of its constants stays one of its own."""
        nodes = formula.expression.nodes
        values = formula.parameters.values * (1 + 1e-12 * np.arange(len(formula.parameters.values)))

        def read(at: int) -> Part:
            kind, children, value = nodes[at]
            if kind == "parameter":
                return constant(values[int(value)])
            return Part(kind, tuple(map(read, children)), value)

        terms = []
        for rate, root in enumerate(formula.expression.roots):
            for part in map(read, formula.expression.terms(root)):
                factors = part.children if part.kind == "mul" else (part,)
                numbers = [factor for factor in factors if factor.kind in ("constant", "number")]
                kind = "constant" if any(number.kind == "constant" for number in numbers) else "number"
                if value := float(np.prod([number.value for number in numbers])):
                    terms.append(Term(rate, product([f for f in factors if f not in numbers]), Part(kind, (), value)))
        return cls(terms, formula.inputs, len(formula.expression.roots))

    def of_terms(self, terms: Iterable[Term]) -> System:
        return System(terms, self.inputs, self.n_states)

    @cached_property
    def sizes(self) -> list[float]:
        """Of the constants, in the order of the form's."""
        terms = self._as_written()
        parts = (part for term in terms for whole in (term.coefficient, term.part) for part in whole.walk())
        return list(dict.fromkeys(abs(part.value) for part in parts if part.kind == "constant"))

    @cached_property
    def shape(self) -> tuple:
        return len(self.sizes), *((term.rate, shape_of(term.part), shape_of(term.coefficient)) for term in self.terms)

    @property
    def form_length(self) -> float:
        """In nats. A rate with no terms costs nothing."""
        roots = [self.formula.expression.roots[rate] for rate in {term.rate for term in self.terms}]
        written = replace(self.formula, expression=Expression(self.formula.expression, roots))
        return form_length(written) + sum(map(_surcharge, {term.part for term in self.terms}))

    @cached_property
    def formula(self) -> Formula:
        writer, places = LiteralWriter(), {size: at for at, size in enumerate(self.sizes)}

        def write(part: Part) -> int:
            if part.kind == "constant":
                leaf = writer.node("parameter", (), places[abs(part.value)])
                return writer.operation("mul", [writer.number(-1), leaf]) if part.value < 0 else leaf
            if part.children:
                return writer.operation(part.kind, [write(child) for child in part.children])
            return writer.node(part.kind, (), part.value)

        sums: list[list[int]] = [[] for _ in range(self.n_states)]
        for term in self._as_written():
            sums[term.rate].append(write(Part("mul", (term.coefficient, term.part))))
        roots = [writer.operation("add", terms or [writer.number(0)]) for terms in sums]
        names = (name for number in count(1) if (name := f"c{number}") not in self.inputs.columns)
        constants = tuple(Parameter(next(names)) for _ in self.sizes)
        return Formula(Expression(writer, roots), self.inputs, Parameters(constants, np.array(self.sizes, float)))

    def at(self, values: np.ndarray) -> System:
        return self.replaced(dict(zip(self.sizes, map(constant, values), strict=True)))

    def replaced(self, changes: Mapping[float, Part]) -> System:
        """With other constants or numbers for the constants of some sizes."""

        def change(part: Part) -> Part:
            if part.kind == "constant" and (new := changes.get(abs(part.value))):
                return Part(new.kind, (), -new.value if part.value < 0 else new.value)
            return Part(part.kind, tuple(map(change, part.children))) if part.children else part

        return self.of_terms(Term(term.rate, change(term.part), change(term.coefficient)) for term in self.terms)

    def _as_written(self) -> list[Term]:
        """Gains come before losses."""
        return sorted(self.terms, key=lambda term: (term.rate, term.coefficient.value < 0))


@lru_cache(maxsize=4096)
def _rank(part: Part) -> tuple[bool, int, float]:
    """Plain parts come first, and divisors last."""
    nodes = list(part.walk())
    is_divisor = part.kind == "pow" and part.children[1].value < 0
    first = min((node.value for node in nodes if node.kind == "input"), default=-1)
    return is_divisor, sum(node.kind not in ("number", "pow") for node in nodes), first
