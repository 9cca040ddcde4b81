"""A form's values on some rows, and its exact derivatives by its constants."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np

from pymoo_trees.formula.formula import Formula
from pymoo_trees.formula.inputs import Inputs
from pymoo_trees.functions.table import OPS

MOST_DENSE = 200  # values; with more, as when a column has many levels, the Jacobian is sparse
MANY_ROWS = 2**15  # a longer table is worked on in parts of this length


class Program:
    """`matrix` is from `Inputs.compact`. With several results, the rows of one follow those of the other."""

    def __init__(self, formula: Formula, matrix: np.ndarray) -> None:
        self.formula, self.n_rows, self._nodes = formula, len(matrix), formula.expression.nodes
        self._known: dict[int, Any] = {}
        self._leaves: dict[int, tuple[slice, np.ndarray | None]] = {}  # a constant's values, and each row's level
        self._varying: list[int] = []
        self._last: bytes | None = None
        inputs, parameters = formula.inputs, formula.parameters
        with np.errstate(all="ignore"):
            for at in formula.expression.order:
                kind, children, value = self._nodes[at]
                if kind == "parameter":
                    index = int(value)
                    column = parameters.constants[index].column
                    codes = None if column is None else matrix[:, column].astype(int)
                    self._leaves[at] = parameters.spans[index], codes
                elif kind == "input":
                    self._known[at] = input_values(inputs, matrix, int(value))
                elif all(child in self._known for child in children):
                    self._known[at] = self._compute(at, self._known)
                else:
                    self._varying.append(at)
        self._values = dict(self._known)
        self._has_jumps = any(OPS[self._nodes[at][0]].jumps for at in self._varying)

    def values(self, constants: np.ndarray) -> np.ndarray:
        if constants.tobytes() != self._last:
            self._last, values = constants.tobytes(), self._values
            for at, (span, codes) in self._leaves.items():
                values[at] = constants[span.start] if codes is None else np.append(constants[span], 0.0)[codes]
            with np.errstate(all="ignore"):
                for at in self._varying:
                    values[at] = self._compute(at, values)
        results = np.empty((len(self.formula.expression.roots), self.n_rows))
        for result, root in zip(results, self.formula.expression.roots, strict=True):
            result[:] = self._values[root]
        return results.ravel()

    def node_values(self, constants: np.ndarray) -> dict[int, Any]:
        """Each node's value, as one number or one for each row."""
        self.values(constants)
        return dict(self._values)

    def partials(self, constants: np.ndarray) -> np.ndarray:
        """A column for each constant: the derivative by the value that it has in that row."""
        self.values(constants)
        roots = self.formula.expression.roots
        partials = np.zeros((len(self.formula.parameters.constants), len(roots), self.n_rows))
        with np.errstate(all="ignore"):
            for result, root in enumerate(roots):
                adjoints = self._backward(root)
                for at in self._leaves.keys() & adjoints.keys():
                    partials[int(self._nodes[at][2]), result] = adjoints[at]
        partials[~np.isfinite(partials)] = 0.0  # as at the 0 of a root, where no step can be taken anyway
        return partials.reshape(len(partials), len(roots) * self.n_rows).T

    def jacobian(self, constants: np.ndarray, factors: Any = 1.0) -> Any:
        """A column for each value, with each row times its factor. Past `MOST_DENSE` columns it is a sparse array."""
        partials = self.partials(constants) * np.reshape(factors, (-1, 1))
        if partials.shape[1] == len(constants) and all(codes is None for _, codes in self._leaves.values()):
            return partials
        from scipy import sparse

        columns = np.tile([span.start for span in self.formula.parameters.spans], (len(partials), 1))
        for at, (_, codes) in self._leaves.items():
            if codes is not None:
                index, codes = int(self._nodes[at][2]), np.resize(codes, len(partials))
                columns[:, index] += codes.clip(0)
                partials[codes < 0, index] = 0.0
        starts = np.arange(len(partials) + 1) * partials.shape[1]
        matrix = sparse.csr_array((partials.ravel(), columns.ravel(), starts), (len(partials), len(constants)))
        return matrix if len(constants) > MOST_DENSE else matrix.toarray()

    @cached_property
    def couplings(self) -> list[tuple[slice, np.ndarray]]:
        return couplings(self.formula)

    def _compute(self, at: int, values: dict[int, Any]) -> Any:
        kind, children, value = self._nodes[at]
        if kind in ("number", "fill"):  # the matrix has its gaps filled
            return values[children[0]] if children else np.float64(value)
        return OPS[kind].evaluate(*(values[child] for child in children))

    def _backward(self, root: int) -> dict[int, Any]:
        adjoints: dict[int, Any] = {root: 1.0}
        for at in reversed(self._varying):
            if at in adjoints:
                kind, children, _ = self._nodes[at]
                arguments = [self._values[child] for child in children]
                for place, child in enumerate(children):
                    if child not in self._known:
                        adjoint = adjoints[at]
                        if kind != "add":
                            adjoint = adjoint * OPS[kind].partial(place, arguments, self._values[at])
                            if self._has_jumps:  # a branch that is not taken may have no value
                                adjoint = np.where(adjoints[at] == 0, 0.0, adjoint)
                        adjoints[child] = adjoints[child] + adjoint if child in adjoints else adjoint
        return adjoints


class LongProgram:
    """The same for a long table, of which it holds only a part at a time."""

    def __init__(self, formula: Formula, matrix: np.ndarray) -> None:
        self.formula, self.matrix = formula, matrix
        self.couplings = couplings(formula)
        self._parts = [slice(start, start + MANY_ROWS) for start in range(0, len(matrix), MANY_ROWS)]

    def values(self, constants: np.ndarray) -> np.ndarray:
        results = np.empty((len(self.formula.expression.roots), len(self.matrix)))
        for part in self._parts:
            results[:, part] = Program(self.formula, self.matrix[part]).values(constants).reshape(len(results), -1)
        return results.ravel()

    def jacobian(self, constants: np.ndarray, factors: Any = 1.0) -> Any:
        return Program(self.formula, self.matrix).jacobian(constants, factors)

    def blocks(self, constants: np.ndarray, factors: np.ndarray) -> Iterator[tuple[np.ndarray, Any]]:
        places = np.arange(len(factors)).reshape(-1, len(self.matrix))
        for part in self._parts:
            rows = places[:, part].ravel()
            yield rows, Program(self.formula, self.matrix[part]).jacobian(constants, factors[rows])


def couplings(formula: Formula) -> list[tuple[slice, np.ndarray]]:
    """The places among the values of each factor of a power or an exponential, and of the constants in the exponent.

    In ``A*exp(k*t)`` those are A and k. Constants that have another job too are left out.
    """
    nodes, order, spans = formula.expression.nodes, formula.expression.order, formula.parameters.spans
    uses = Counter(child for at in order for child in nodes[at][1])

    def own_constants(top: int) -> list[slice]:
        found, pending = [], [top]
        while pending:
            at = pending.pop()
            if uses[at] == 1:
                pending += nodes[at][1]
                if nodes[at][0] == "parameter":
                    found.append(spans[int(nodes[at][2])])
        return found

    def in_exponents(at: int) -> list[slice]:
        kind, children, _ = nodes[at]
        if kind not in ("exp", "pow") or uses[at] > 1:
            return []
        return own_constants(children[-1]) + (in_exponents(children[0]) if kind == "pow" else [])

    pairs = []
    for kind, children, _ in map(nodes.__getitem__, order):
        if kind == "mul":
            factors = [span for at in children if nodes[at][0] == "parameter" for span in own_constants(at)]
            exponents = [span for at in children for span in in_exponents(at)]
            if factors and exponents:
                pairs.append((max(factors, key=lambda span: span.stop - span.start), np.r_[tuple(exponents)]))
    return pairs


def columns_of(formula: Formula) -> list[int]:
    """The positions of the columns that a form reads."""
    read = {formula.inputs.column_of[index] for index in formula.expression.inputs}
    return sorted(read | {constant.column for constant in formula.parameters.constants if constant.column is not None})


def input_values(inputs: Inputs, matrix: np.ndarray, index: int) -> np.ndarray:
    """One input's column of a compact matrix. An indicator is 1 or 0."""
    column = inputs.column_of[index]
    if inputs.category_of[index] is None:
        return matrix[:, column]
    return (matrix[:, column] == index - inputs.column_of.index(column)).astype(float)
