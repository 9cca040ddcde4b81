"""A formula whose constants are named, so that they can be fitted and given errors."""

from __future__ import annotations

import hashlib
import math
from collections import Counter
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from itertools import count, permutations
from typing import Any

import numpy as np

from pymoo_trees.errors import InputError, unknown
from pymoo_trees.formula.expression.dag import Expression
from pymoo_trees.formula.expression.fitted import is_fitted, parameter_value
from pymoo_trees.formula.expression.folding import fold, input_node, input_sum, trees_in_use
from pymoo_trees.formula.expression.literal import LiteralWriter, to_trees
from pymoo_trees.formula.expression.simplifying import Algebra, constant
from pymoo_trees.formula.expression.sums import Sum
from pymoo_trees.formula.inputs import Inputs
from pymoo_trees.formula.origins import origin_of
from pymoo_trees.formula.outputs import Outputs, WeightedSum
from pymoo_trees.formula.parameters import Parameter, Parameters
from pymoo_trees.functions.op import Op
from pymoo_trees.functions.table import OPS
from pymoo_trees.trees.genome import Genome, Tree
from pymoo_trees.trees.parser import OpenFormula

Swap = Callable[[LiteralWriter, int], int | None]


@dataclass(frozen=True, eq=False)
class Formula:
    """A graph of inputs, fixed numbers, parameters and calls, with what its inputs and parameters stand for.

    One that `is_given` came from a person, and not from a search of the rows. It may have the `texts` that they typed,
    one for each result.
    """

    expression: Expression
    inputs: Inputs
    parameters: Parameters
    is_given: bool = field(default=False, kw_only=True)
    texts: tuple[str, ...] = field(default=(), kw_only=True)

    @classmethod
    def written(cls, parsed: OpenFormula, inputs: Inputs, primitives: Sequence[Op] = ()) -> Formula:
        """A formula as a person wrote it, with each constant at 1."""
        constants = [named_constant(name, column, inputs) for name, column in parsed.constants]
        expression = literal(parsed.tree, inputs, primitives)
        return cls(expression, inputs, Parameters.of((each, 1.0) for each in constants), is_given=True)

    @classmethod
    def of_numbers(cls, expression: Expression, inputs: Inputs, named: Parameters | None = None) -> Formula:
        """Reads the parameters off an expression of folded trees, which hold only numbers: c1, c2 and so on.

        As in the kernels, a number is fitted unless it is whole or half. The results' coefficients and intercepts
        always are. The expression may hold `named` parameters already.
        """
        nodes = expression.nodes
        terms = {term for root in expression.roots for term in expression.terms(root)}
        outermost = {-1, *(at for at in (*terms, *expression.roots) if nodes[at][0] in ("add", "mul"))}

        def identity(parent: int, child: int) -> Hashable:
            kind, children, _ = nodes[parent] if parent >= 0 else ("add", (), 0)
            value = nodes[child][2]
            if kind == "fill" or (kind == "mul" and value == -1) or not math.isfinite(value):
                return None
            is_exponent = kind == "pow" and children[1] == child
            if not is_simple(value, is_exponent):
                return child  # folding copies a shared tree's numbers
            return (parent, child) if parent in outermost and not is_exponent else None

        return _Naming(expression, inputs, named or Parameters.of([]), identity).formula()

    @classmethod
    def of_guesses(cls, tree: Tree, inputs: Inputs, primitives: Sequence[Op] = ()) -> Formula:
        """A formula as a person wrote it, whose numbers are first guesses. Signs and round exponents stay fixed."""
        guesses: list[float] = []

        def guess(value: float) -> Tree:
            guesses.append(value)
            return Tree("input", index=len(inputs) + len(guesses) - 1)

        def freed(node: Tree, is_exponent: bool = False) -> Tree:
            if node.name == "constant":
                return node if is_exponent and is_simple(node.offset, True) else guess(node.offset)
            factor = None if abs(node.weight) == 1 else guess(node.weight)
            children = [freed(child, node.name == "pow" and at == 1) for at, child in enumerate(node.children)]
            new = replace(node, children=tuple(children), weight=1.0 if factor else node.weight, offset=0.0)
            new = Tree("mul", (factor, new)) if factor else new
            return Tree("add", (new, guess(node.offset))) if node.offset else new

        expression = literal(freed(tree), inputs, primitives)
        constants = map(Parameter, _free_names(inputs.columns))
        return cls(expression, inputs, Parameters.of(zip(constants, guesses, strict=False)), is_given=True)

    @classmethod
    def folded(
        cls, results: Sequence[Tree], inputs: Inputs, named: Parameters | None = None, modules: Sequence[Tree] = ()
    ) -> Formula:
        """The form of these trees once they are simplified."""
        outputs = range(len(modules), len(modules) + len(results))
        trees = trees_in_use(Genome([*modules, *results]), outputs)
        return cls.of_numbers(fold(trees, Outputs(tuple(outputs)).results, inputs, ()), inputs, named)

    def at(self, values: np.ndarray) -> Formula:
        return replace(self, parameters=self.parameters.at(values))

    def scaled(self, factor: float) -> Formula:
        """The formula times a new parameter, which joins any that already set its scale."""
        writer = LiteralWriter()
        leaf = writer.node("parameter", (), len(self.parameters.constants))
        roots = [writer.operation("mul", [leaf, root]) for root in writer.copy(self.expression, _keep)]
        parameters = Parameters.of([*self.parameters.items(), (Parameter(""), factor)])
        return Formula(Expression(writer, roots), self.inputs, parameters).simplified()

    def rewritten(self, swap: Swap, added: Iterable[tuple[Parameter, Any]] = ()) -> Formula:
        """The formula, simplified, with other nodes where `swap` writes one for a node of its expression.

        Those may read the `added` parameters, which are numbered on from the present ones.
        """
        writer = LiteralWriter()
        roots = writer.copy(self.expression, partial(swap, writer))
        parameters = Parameters.of([*self.parameters.items(), *added])
        return Formula(Expression(writer, roots), self.inputs, parameters).simplified()

    def fixing(self, numbers: Mapping[int, float]) -> Formula:
        """The formula, simplified, with fixed numbers in place of the parameters that have these indices."""
        folded = self._folded(lambda index, value: numbers.get(index, parameter_value(value, index)))

        def identity(parent: int, child: int) -> Hashable:
            value = folded.nodes[child][2]
            return abs(value) if is_fitted(value) else None

        return _absorbed_by_levels(_Naming(folded, self.inputs, self.parameters, identity).formula())

    def simplified(self) -> Formula:
        """The formula folded afresh: parameters that do one job become one, and all are named anew.

        Their values decide nothing. One that happens to be 1 stays free, and two that happen to agree stay two.
        """
        return self.fixing({})

    def rounded(self) -> Formula:
        """For an exact fit, where nothing is so by chance: constants that are whole or half numbers become fixed."""
        folded = self._folded(lambda index, value: value)
        return Formula.of_numbers(folded, self.inputs, self.parameters).simplified()

    def _folded(self, number: Callable[[int, float], float]) -> Expression:
        """`number` stands in for each parameter that is one unconstrained value, so that it can merge with others."""
        algebra, pairs = Algebra(), self.parameters.items()
        sums: dict[int, Sum] = {}
        for at in self.expression.order:
            kind, children, value = self.expression.nodes[at]
            if kind == "number":
                sums[at] = constant(value)
            elif kind == "parameter" and pairs[int(value)][0].is_plain:
                sums[at] = constant(number(int(value), float(pairs[int(value)][1][0])))
            elif kind == "parameter":
                sums[at] = {((algebra.node(kind, (), value), 1.0),): 1.0}
            elif kind == "input":
                sums[at] = input_sum(algebra, self.inputs, int(value))
                algebra.origins[input_node(algebra, self.inputs, int(value))] = origin_of(self.inputs, int(value))
            elif kind == "fill":
                sums[at] = sums[children[0]]
            else:
                sums[at] = algebra.call(kind, [sums[child] for child in children])
        return Expression(algebra, [algebra.write(sums[root], is_result=True) for root in self.expression.roots])

    @cached_property
    def outline(self) -> str:
        """The same for formulas that differ only in their parameters' values, or in the order of terms or factors."""
        expression, keys = self.expression, dict[int, bytes]()
        uses = Counter(child for at in expression.order for child in expression.nodes[at][1])
        for at in expression.order:
            kind, children, value = expression.nodes[at]
            parts = [keys[child] for child in children]
            if kind in OPS and OPS[kind].is_associative:
                parts.sort()
            if kind == "parameter":
                parameter = self.parameters.constants[int(value)]
                own: Any = parameter.column, bool(parameter.shrinkage), uses[at]
            else:
                own = float(value)
            keys[at] = hashlib.blake2b(f"{kind}{own}".encode() + b"".join(parts), digest_size=8).digest()
        return f"{len(self.parameters.constants)}:{b''.join(keys[root] for root in expression.roots).hex()}"

    @cached_property
    def bound(self) -> Expression:
        """The formula with numbers for its constants. One that varies by level becomes a sum over the indicators."""
        writer, pairs = LiteralWriter(), self.parameters.items()

        def value(index: int) -> int:
            parameter, values = pairs[index]
            if parameter.column is None:
                return writer.number(values[0])
            levels = enumerate(values.tolist(), self.inputs.column_of.index(parameter.column))
            terms = [[writer.number(number), writer.node("input", (), at)] for at, number in levels if number]
            return writer.operation("add", [writer.operation("mul", term) for term in terms] or [writer.number(0)])

        return Expression(writer, self._copy(writer, value))

    def as_trees(self, primitives: Sequence[Op] = ()) -> tuple[Genome, WeightedSum]:
        """The same formula as a sum of trees, one for each term, in numbers. `primitives` numbers the callables."""
        writer = LiteralWriter()
        terms: dict[int, list[int]] = {}
        roots = writer.copy(self.expression, _keep)
        for result, root in enumerate(roots):
            for term in Expression(writer, roots).terms(root):
                terms.setdefault(term, []).append(result)
        modules, parts = to_trees(
            replace(self, expression=Expression(writer, terms)).bound, 0, primitives or self.expression.primitives
        )
        weights: dict[Tree, np.ndarray] = {}  # terms that differ only in their coefficients are one tree
        intercepts = np.zeros(len(roots))
        for part, results in zip(parts, terms.values(), strict=True):
            shares = np.bincount(results, minlength=len(roots))
            intercepts += shares * part.offset
            if part.name != "constant":
                tree = replace(part, weight=1.0, offset=0.0)
                weights[tree] = weights.get(tree, 0.0) + shares * part.weight
        trees, coefficients = list(weights), list(weights.values())
        gates = [False] * len(modules) + [True] * len(trees)
        genome = Genome([*modules, *trees], gates) if trees else Genome([Tree("constant")], [False])
        outputs = tuple(range(len(modules), len(gates)))
        return genome, WeightedSum(outputs, np.reshape(coefficients, (len(trees), len(roots))), intercepts)

    def _copy(self, writer: LiteralWriter, constant: Callable[[int], int]) -> list[int]:
        def swap(at: int) -> int | None:
            kind, _, index = self.expression.nodes[at]
            return constant(int(index)) if kind == "parameter" else None

        return writer.copy(self.expression, swap)


def literal(tree: Tree, inputs: Inputs, primitives: Sequence[Op] = ()) -> Expression:
    """One tree as an expression, with nothing rearranged."""
    writer = LiteralWriter()
    return Expression(writer, [writer.tree(tree, lambda leaf: input_node(writer, inputs, leaf.index), primitives)])


def named_constant(name: str, column: str | None, inputs: Inputs) -> Parameter:
    if column is None:
        return Parameter(name)
    if column not in inputs.columns:
        raise unknown("column", column, inputs.columns)
    position = inputs.columns.index(column)
    if not (levels := inputs.schema[position].categories):
        raise InputError(f"{name}[{column}] needs a column of categories, but {column!r} holds numbers. Make it text.")
    return Parameter(name, position, levels)


def _absorbed_by_levels(formula: Formula) -> Formula:
    """A parameter that varies by level takes in a plain factor and, unless it is shrunk, a plain addend."""
    if all(parameter.column is None for parameter in formula.parameters.constants):
        return formula
    nodes, order, pairs = formula.expression.nodes, formula.expression.order, formula.parameters.items()
    uses = Counter(child for at in order for child in nodes[at][1])
    for kind, children, _ in (nodes[at] for at in order):
        own = [int(nodes[child][2]) for child in children if nodes[child][0] == "parameter" and uses[child] == 1]
        for plain, varying in permutations(own if kind in ("add", "mul") else [], 2):
            (parameter, values), number = pairs[varying], float(pairs[plain][1][0])
            if not pairs[plain][0].is_plain or parameter.column is None:
                continue
            if kind == "mul" and 1e-50 < abs(number) < 1e50:
                pairs[varying] = replace(parameter, shrinkage=parameter.shrinkage / number**2), values * number
            elif kind == "add" and not parameter.shrinkage:
                pairs[varying] = parameter, values + number
            else:
                continue
            return replace(formula, parameters=Parameters.of(pairs)).fixing({plain: float(kind == "mul")})
    return formula


class _Naming:
    """Makes parameters of an expression's numbers, in the order in which they are printed.

    `identity` tells, for a node and its child that is a number, which parameter that is, or None if it is fixed.
    """

    def __init__(
        self, expression: Expression, inputs: Inputs, named: Parameters, identity: Callable[[int, int], Hashable]
    ) -> None:
        self.expression, self.inputs, self.named, self.identity = expression, inputs, named.items(), identity
        self.writer = LiteralWriter()
        self.places: dict[Hashable, int] = {}
        self.pairs: list[tuple[Parameter, Any]] = []

    def formula(self) -> Formula:
        nodes = self.expression.nodes
        made: dict[object, int] = {}  # by node, or by edge where a parameter takes a node's place
        for parent, child in self._edges_as_printed():
            kind, _, value = nodes[child]
            if kind == "parameter":
                made[parent, child] = self._leaf(("named", value), *self.named[int(value)])
            elif kind == "number" and (key := self.identity(parent, child)) is not None:
                made[parent, child] = self._signed_leaf(key, float(value))
        for at in self.expression.order:
            kind, children, value = nodes[at]
            parts = [made.get((at, child), made.get(child, -1)) for child in children]
            if kind == "mul":
                made[at] = self.writer.operation(kind, parts)
            elif not is_fitted(value):
                made[at] = self.writer.node(kind, tuple(parts), value)
        roots = [made.get((-1, root), made.get(root, -1)) for root in self.expression.roots]
        taken = {*self.inputs.columns, *(parameter.name for parameter, _ in self.pairs if _is_own(parameter))}
        names = _free_names(taken)
        pairs = [(each if _is_own(each) else replace(each, name=next(names)), values) for each, values in self.pairs]
        return Formula(Expression(self.writer, roots), self.inputs, Parameters.of(pairs))

    def _leaf(self, key: Hashable, parameter: Parameter, values: Any) -> int:
        if key not in self.places:
            self.places[key] = len(self.pairs)
            self.pairs.append((parameter, values))
        return self.writer.node("parameter", (), self.places[key])

    def _signed_leaf(self, key: Hashable, value: float) -> int:
        """One parameter may stand with both signs, as in c*a - c*b."""
        leaf = self._leaf(key, Parameter(""), value)
        if self.pairs[self.places[key]][1] * value < 0:
            return self.writer.operation("mul", [self.writer.number(-1), leaf])
        return leaf

    def _edges_as_printed(self) -> Iterator[tuple[int, int]]:
        nodes, seen = self.expression.nodes, set()

        def is_divisor(at: int) -> bool:
            kind, children, _ = nodes[at]
            return kind == "pow" and nodes[children[1]][0] == "number" and nodes[children[1]][2] < 0

        pending = [(-1, root) for root in reversed(self.expression.roots)]
        while pending:
            yield (edge := pending.pop())
            if (at := edge[1]) not in seen:
                seen.add(at)
                children = sorted(nodes[at][1], key=is_divisor) if nodes[at][0] == "mul" else nodes[at][1]
                pending += [(at, child) for child in reversed(children)]


def is_simple(number: float, is_exponent: bool = False) -> bool:
    """Whether a number is one that a person would write, and not one that was fitted."""
    steps = 12 if is_exponent else 2
    return abs(number) <= 1000 and round(steps * number) / steps == number


def _keep(at: int) -> None:
    return None


def _free_names(taken: Collection[str]) -> Iterator[str]:
    return (name for number in count(1) if (name := f"c{number}") not in taken)


def _is_own(constant: Parameter) -> bool:
    """Whether a user chose the name."""
    return bool(constant.name) and not (constant.name[0] == "c" and constant.name[1:].isdigit())
