"""The columns that the edits read. Each holds the values of a leaf, a formula that the edits do not look into."""

from __future__ import annotations

import copy
import math
from collections.abc import Collection, Sequence
from functools import partial
from itertools import combinations, islice, permutations

import numpy as np

from pymoo_trees.formula.expression.dag import Expression
from pymoo_trees.formula.expression.folding import input_node
from pymoo_trees.formula.expression.literal import LiteralWriter
from pymoo_trees.formula.formula import Formula
from pymoo_trees.formula.origins import origin_of
from pymoo_trees.formula.parameters import Parameter, Parameters
from pymoo_trees.formula.program import input_values
from pymoo_trees.formula.sample import Sample
from pymoo_trees.functions.op import UserKind
from pymoo_trees.functions.table import OPS
from pymoo_trees.kernels.edits.evaluation import CALLED
from pymoo_trees.kernels.edits.records import MOST_COLUMNS
from pymoo_trees.proposers.settings import EDITS
from pymoo_trees.statistics.coding import COSTS
from pymoo_trees.statistics.pattern import ranks

CALLED_NAMES = frozenset(op.name for op in CALLED.values())
_EDITED = CALLED_NAMES | {"add", "mul", "pow", "abs"}


class Columns:
    """The first `n_plain` are the table's. Up to `n_simple`, those far from zero follow, less their origins.

    Then come the functions that the kernels do not edit, such as a minimum or a user's own, and whatever else a formula
    that was read holds. `nearest_zero` has each of the table's columns once, less its origin if it has one.
    """

    def __init__(self, sample: Sample, functions: Collection[str], indices: Sequence[int]) -> None:
        self.sample = sample
        self.inputs = sample.inputs
        self.functions = frozenset(functions)
        self.leaves: list[Formula] = []
        self.prices: list[float] = []
        self._values = np.empty((MOST_COLUMNS, len(sample)))
        self._writer = LiteralWriter()
        self._price = COSTS.factor + math.log(max(len(indices), 2))
        read = partial(input_values, self.inputs, sample.matrix)
        nodes = {index: input_node(self._writer, self.inputs, index) for index in indices}
        nodes = {index: node for index, node in nodes.items() if self._add(node, 0.0, read(index))}
        self.n_plain = len(self.leaves)
        self.nearest_zero = list(range(self.n_plain))
        for at, (index, node) in enumerate(nodes.items()):
            origin = origin_of(self.inputs, index)
            shifted = self._writer.operation("add", [node, self._writer.number(-origin)])
            if origin and self._add(shifted, COSTS.inner_term, self.values[at] - origin):
                self.nearest_zero[at] = len(self.leaves) - 1
        self.n_simple = len(self.leaves)
        for name in sorted(functions):
            self._add_calls(name, list(nodes.values()))

    @property
    def values(self) -> np.ndarray:
        return self._values[: len(self.leaves)]

    @property
    def signs(self) -> np.ndarray:
        """0 for a column that has both."""
        return (self.values.min(axis=1) >= 0) * 1 - (self.values.max(axis=1) <= 0)

    @property
    def has_constants(self) -> bool:
        return any(leaf.parameters.constants for leaf in self.leaves)

    def only(self, values: np.ndarray) -> Columns:
        """A table of one column, whose formulas cannot be written out."""
        single = copy.copy(self)
        single._values, single.leaves, single.prices = values[None], self.leaves[:1], self.prices[:1]
        single.n_plain = single.n_simple = 1
        return single

    def place(self, leaf: Formula, price: float, values: np.ndarray | None = None) -> int | None:
        """Its column, which is added unless another has the same values. None if it cannot have one."""
        values = self.sample.predictions(leaf) if values is None else values
        for at in np.flatnonzero(self.values[:, 0] == values[0]).tolist():
            if np.array_equal(self.values[at], values):
                return at
        if len(self.leaves) == MOST_COLUMNS or not 0 < np.ptp(values) < math.inf:
            return None
        self._values[len(self.leaves)] = values
        self.leaves.append(leaf)
        self.prices.append(self._price + price)
        return len(self.leaves) - 1

    def _add(self, node: int, price: float, values: np.ndarray, constants: Sequence[float] = ()) -> bool:
        count = len(self.leaves)
        parameters = Parameters(tuple(Parameter("") for _ in constants), np.array(constants, float))
        return self.place(Formula(Expression(self._writer, [node]), self.inputs, parameters), price, values) == count

    def _add_calls(self, name: str, nodes: list[int]) -> None:
        op, writer = OPS[name], self._writer
        is_users = isinstance(name, UserKind)
        if not is_users and (op.is_shorthand or op.conditions or name in _EDITED):
            return
        choices = (combinations if op.is_associative else permutations)(range(len(nodes)), op.arity)
        for places in map(list, islice(choices, EDITS.most_leaves)):
            node = writer.operation(name, [nodes[at] for at in places])
            self._add(node, op.price + self._price * (op.arity - 1), op.evaluate(*self.values[places]))
        for at, node in enumerate(nodes if is_users and op.arity == 1 else ()):
            scaled = writer.operation(name, [writer.operation("mul", [writer.node("parameter", (), 0), node])])
            for scale in np.array(EDITS.leaf_scales) / abs(self.values[at]).max():
                self._add(scaled, op.price + EDITS.digits, op.evaluate(scale * self.values[at]), [scale])


def telling_inputs(sample: Sample, target: np.ndarray, most: int) -> list[int]:
    """The numeric inputs that vary or, of many, those that say most of the target's rank or its size's.

    Each is judged given those before it.
    """
    inputs, varies = sample.inputs, np.ptp(sample.matrix, axis=0) > 0
    indices = [at for at, place in enumerate(inputs.column_of) if inputs.category_of[at] is None and varies[place]]
    if len(indices) <= most:
        return indices
    columns = sample.matrix.T[[inputs.column_of[at] for at in indices]]
    level = ranks(columns)
    curves = np.stack([level, level**2, level**3, ranks(abs(columns))], axis=1)
    curves -= curves.mean(axis=2, keepdims=True)
    left = ranks(np.array([target, abs(target)]))
    chosen: list[int] = []
    for _ in range(most):
        gains = ((curves @ left.T) ** 2 / ((curves**2).sum(axis=2, keepdims=True) + 1e-9)).max(axis=1).sum(axis=1)
        gains[chosen] = -1
        chosen.append(int(gains.argmax()))
        axes = np.linalg.qr(curves[chosen[-1], :2].T)[0]
        left = left - left @ axes @ axes.T
        curves = curves - curves @ axes @ axes.T
    return [indices[at] for at in sorted(chosen)]
