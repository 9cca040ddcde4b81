"""A formula whose constants are named, so that they can be fitted and given errors."""

from __future__ import annotations

import zlib
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import count

import numpy as np

from pymoo_trees.errors import InputError, unknown
from pymoo_trees.formula.expression.dag import Expression
from pymoo_trees.formula.expression.folding import fold, input_node, trees_in_use
from pymoo_trees.formula.expression.literal import LiteralWriter, to_trees
from pymoo_trees.formula.head import Head, WeightedSum
from pymoo_trees.formula.inputs import Inputs
from pymoo_trees.formula.parameters import Parameter, Parameters
from pymoo_trees.trees.genome import Genome, Tree
from pymoo_trees.trees.parser import Function, OpenFormula


@dataclass(frozen=True, eq=False)
class Formula:
    """A graph of inputs, fixed numbers, parameters and calls, with what its inputs and parameters stand for.

    One that `is_given` came from a person, and not from a search of the rows.
    """

    expression: Expression
    inputs: Inputs
    parameters: Parameters
    is_given: bool = field(default=False, kw_only=True)

    @classmethod
    def written(cls, parsed: OpenFormula, inputs: Inputs, primitives: Sequence[Function] = ()) -> Formula:
        """A formula as a person wrote it, with each constant at 1."""
        constants = [named_constant(name, column, inputs) for name, column in parsed.constants]
        expression = literal(parsed.tree, inputs, primitives)
        return cls(expression, inputs, Parameters.of((constant, 1.0) for constant in constants), is_given=True)

    @classmethod
    def of_numbers(cls, expression: Expression, inputs: Inputs, named: Parameters | None = None) -> Formula:
        """The form in which an expression's fitted numbers are constants: c1, c2 and so on, as they are printed.

        Those are the numbers that are not whole or half, and the results' coefficients and intercepts. The expression
        may hold `named` constants already.
        """
        return _Naming(expression, inputs, named or Parameters.of([])).formula()

    @classmethod
    def of_guesses(cls, tree: Tree, inputs: Inputs, primitives: Sequence[Function] = ()) -> Formula:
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
        return cls.of_numbers(fold(trees, Head(tuple(outputs)).results, inputs, ()), inputs, named)

    def at(self, values: np.ndarray) -> Formula:
        return replace(self, parameters=self.parameters.at(values))

    def scaled(self, factor: float) -> Formula:
        """The form times a number, which joins its constants."""
        writer = LiteralWriter()
        roots = (writer.operation("mul", [writer.number(factor), at]) for at in writer.copy(self.expression, _keep))
        return replace(self, expression=Expression(writer, roots)).simplified()

    def with_coefficients(self) -> Formula:
        """The form with a constant of its own for each term of its results. The values move by parts in a million."""
        writer = LiteralWriter()
        roots, factors = writer.copy(self.expression, _keep), (writer.number(1 + 1e-7 * at) for at in count(1))
        sums = map(Expression(writer, roots).terms, roots)
        roots = [
            writer.operation("add", [writer.operation("mul", [next(factors), at]) for at in each]) for each in sums
        ]
        return replace(self, expression=Expression(writer, roots)).simplified()

    @cached_property
    def outline(self) -> str:
        """Text that is the same for forms that differ only in the values of their constants."""
        expression, places = self.expression, dict[int, int]()
        for at in expression.order:
            kind, children, value = expression.nodes[at]
            places[at] = zlib.crc32(repr((kind, [places[child] for child in children], float(value))).encode())
        return repr(([places[root] for root in expression.roots], [each.column for each in self.parameters.constants]))

    @cached_property
    def bound(self) -> Expression:
        """The formula with numbers for its constants. One that varies by level becomes a sum over the indicators."""
        writer, pairs = LiteralWriter(), self.parameters.items()

        def value(index: int) -> int:
            constant, values = pairs[index]
            if constant.column is None:
                return writer.number(values[0])
            levels = enumerate(values.tolist(), self.inputs.column_of.index(constant.column))
            terms = [[writer.number(number), writer.node("input", (), at)] for at, number in levels if number]
            return writer.operation("add", [writer.operation("mul", term) for term in terms] or [writer.number(0)])

        return Expression(writer, self._copy(writer, value))

    def simplified(self, changes: Mapping[int, Callable[[LiteralWriter], int]] = {}, added: Sequence = ()) -> Formula:
        """The form folded afresh, so that constants which do one job become one, and named anew.

        `changes` writes what stands in for some constants, and may read the `added` pairs of constant and values,
        which are numbered on from the present ones.
        """
        writer, pairs = LiteralWriter(), [*self.parameters.items(), *added]

        def leaf(index: int) -> int:
            if index in changes:
                return changes[index](writer)
            constant, values = pairs[index]
            return writer.number(values[0]) if constant.column is None else writer.node("parameter", (), index)

        modules, results = to_trees(Expression(writer, self._copy(writer, leaf)), len(self.inputs))
        return Formula.folded(results, self.inputs, Parameters.of(pairs), modules)

    def as_trees(self) -> tuple[Genome, WeightedSum]:
        """The same formula as a sum of trees, one for each term, in numbers."""
        writer = LiteralWriter()
        terms: dict[int, list[int]] = {}
        roots = writer.copy(self.expression, _keep)
        for result, root in enumerate(roots):
            for term in Expression(writer, roots).terms(root):
                terms.setdefault(term, []).append(result)
        modules, parts = to_trees(replace(self, expression=Expression(writer, terms)).bound)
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


def literal(tree: Tree, inputs: Inputs, primitives: Sequence[Function] = ()) -> Expression:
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


class _Naming:
    """Gives an expression's fitted numbers their names."""

    def __init__(self, expression: Expression, inputs: Inputs, named: Parameters) -> None:
        self.expression, self.inputs, self.named = expression, inputs, named.items()
        self.writer = LiteralWriter()
        self.found: dict[object, tuple[int, Parameter, np.ndarray]] = {}
        tops = {term for root in expression.roots for term in expression.terms(root)}
        self.tops = {-1, *(at for at in (*tops, *expression.roots) if expression.nodes[at][0] in ("add", "mul"))}

    def formula(self) -> Formula:
        nodes = self.expression.nodes
        made: dict[object, int] = {}  # by node, or by edge where a constant takes a node's place
        for parent, child in self._edges_as_printed():
            kind, _, value = nodes[child]
            if kind == "parameter":
                made[parent, child] = self._leaf(("named", value), *self.named[int(value)])
            elif kind == "number" and self._is_fitted(parent, child):
                # Folding copies a shared tree's numbers. Round ones agree only by chance.
                key = (parent, child) if value % 0.5 == 0 else child
                made[parent, child] = self._leaf(key, Parameter(""), np.array([value]))
        for at in self.expression.order:
            kind, children, value = nodes[at]
            made[at] = self.writer.node(kind, tuple(made.get((at, child), made[child]) for child in children), value)
        expression = Expression(self.writer, (made.get((-1, root), made[root]) for root in self.expression.roots))
        taken = {*self.inputs.columns, *(constant.name for _, constant, _ in self.found.values() if _is_own(constant))}
        names = _free_names(taken)
        pairs = [(c if _is_own(c) else replace(c, name=next(names)), values) for _, c, values in self.found.values()]
        return Formula(expression, self.inputs, Parameters.of(pairs))

    def _leaf(self, key: object, constant: Parameter, values: np.ndarray) -> int:
        number = self.found.setdefault(key, (len(self.found), constant, values))[0]
        return self.writer.node("parameter", (), number)

    def _is_fitted(self, parent: int, child: int) -> bool:
        kind, children, _ = self.expression.nodes[parent] if parent >= 0 else ("add", (), 0)
        value = self.expression.nodes[child][2]
        if kind == "fill" or (kind == "mul" and value == -1) or not np.isfinite(value):
            return False
        is_exponent = kind == "pow" and children[1] == child
        return not is_simple(value, is_exponent) or (not is_exponent and parent in self.tops)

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
