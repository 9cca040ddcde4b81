"""What a user already knows about the answer: a formula, or constraints that are feasible at or below 0."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from math import inf
from typing import TypeVar

import numpy as np

from pymoo_trees.errors import InputError, unknown
from pymoo_trees.formula.inputs import Inputs
from pymoo_trees.formula.interval_arithmetic import ANY, FLAT, Bounds, Interval, node_bounds, plus, scale
from pymoo_trees.results.model import Model
from pymoo_trees.trees.genome import Genome, nodes_of, root_positions
from pymoo_trees.trees.nodes import CODES, FUNCTION_ARITIES, INPUT, MODULE, NAMES, NEURONS, PRIMITIVE
from pymoo_trees.trees.parser import parse_formula
from pymoo_trees.trees.primitive import Primitive

Value = TypeVar("Value")

HALVINGS = 5  # of a column's range, where the whole of it proves nothing


def formula_model(text: str, inputs: Inputs, primitives: Sequence[Primitive] = (), target: str = "y") -> Model:
    """The model that is this formula, exactly as written."""
    genome = Genome([parse_formula(text, inputs.names, primitives)])
    return Model(genome, inputs, outputs=[0], targets=(target,), primitives=primitives)


@dataclass(frozen=True)
class Monotonic:
    """The prediction never falls (or never rises) with `column`, anywhere within the training ranges.

    Interval arithmetic proves it, and turns down some models that are in fact monotonic. With several targets it
    holds for each. For a classifier it holds for the odds of each class against the one before it in `classes`.
    """

    column: str
    increasing: bool = True

    def __post_init__(self) -> None:
        if not isinstance(self.increasing, (bool, np.bool_)):
            raise InputError(f"increasing must be True or False, not {self.increasing!r}.")

    def __call__(self, model: Model) -> float:
        """0 if proven; otherwise the share of the slope's interval that has the wrong sign."""
        names, ranges = list(model.inputs.names), model.inputs.ranges
        column, nodes = self._input(model.inputs), nodes_of(model.genome)
        if not np.any((nodes["index"] == column) & (nodes["op"] == INPUT)):
            return 0.0
        box = [ANY] * len(names) if ranges is None else ranges.tolist()

        def violation(low: float, high: float, halvings: int) -> float:
            share = max(map(self._violation, _slopes(model, box, column, (low, high))))
            if not (share and halvings):
                return share
            middle = (low + high) / 2
            return share if violation(low, middle, halvings - 1) or violation(middle, high, halvings - 1) else 0.0

        return violation(box[column][0], box[column][1], 0 if ranges is None else HALVINGS)

    def _input(self, inputs: Inputs) -> int:
        if self.column not in (names := list(inputs.names)):
            raise unknown("numeric column", self.column, names)
        return names.index(self.column)

    def _violation(self, slope: Interval) -> float:
        low, high = slope if self.increasing else scale(slope, -1.0)
        if low >= 0:
            return 0.0
        return max(-low / (high - low), 1e-9) if 0 < high < inf and low > -inf else 1.0


def _slopes(model: Model, box: Sequence[Interval], column: int, piece: Interval) -> list[Interval]:
    def of_input(index: int) -> Bounds:
        return (piece, (1.0, 1.0)) if index == column else ((box[index][0], box[index][1]), FLAT)

    slopes = [slope for _, slope in _fold(model, of_input, node_bounds)]
    if model.coefficients is None and model.classes is None:
        return slopes
    mixing = np.eye(len(slopes)) if model.coefficients is None else np.asarray(model.coefficients)
    results = []
    for factors in (mixing if model.classes is None else np.diff(mixing, axis=1)).T.tolist():
        result = FLAT
        for slope, factor in zip(slopes, factors, strict=True):
            result = plus(result, scale(slope, factor))
        results.append(result)
    return results or [FLAT]


@dataclass(frozen=True)
class NoNesting:
    """No `inner` function anywhere inside an `outer` one, through modules and primitives too.

    Each is a name or several: of functions, primitives or activations. `inner` defaults to `outer`.
    """

    outer: str | Sequence[str]
    inner: str | Sequence[str] | None = None

    def __call__(self, model: Model) -> float:
        """The number of `outer` nodes that hold an `inner` one."""
        outer, inner = self._codes(model.primitives)
        count = 0

        def holds_inner(op: int, children: list[bool], *_: float) -> bool:
            nonlocal count
            count += op in outer and any(children)
            return op in inner or any(children)

        def of_primitive(index: int, arguments: list[bool]) -> bool:
            return holds_inner(len(NAMES) + index, arguments)

        _fold(model, lambda index: False, holds_inner, of_primitive)
        return float(count)

    def _codes(self, primitives: Sequence[Primitive]) -> list[frozenset[int]]:
        """Of the outer functions, and of the inner."""
        known = tuple(primitive.name for primitive in primitives)
        given = self.outer, self.outer if self.inner is None else self.inner
        return [_kinds((names,) if isinstance(names, str) else tuple(names), known) for names in given]


@lru_cache(maxsize=64)
def _kinds(names: tuple[str, ...], primitives: tuple[str, ...]) -> frozenset[int]:
    """The operation codes that these names cover. Primitives are numbered on from the built-in codes."""
    known = {name: {CODES[name]} for name in FUNCTION_ARITIES}
    known["sqrt"].add(CODES["sqrt_abs"])
    for neuron in NEURONS:
        known.setdefault(neuron.removesuffix("_neuron"), set()).add(CODES[neuron])
    known |= {name: {len(NAMES) + index} for index, name in enumerate(primitives)}
    for name in names:
        if name not in known:
            raise unknown("function", name, known)
    return frozenset().union(*(known[name] for name in names))


def _fold(
    model: Model,
    of_input: Callable[[int], Value],
    of_node: Callable[[int, list[Value], float, float, float], Value],
    of_primitive: Callable[[int, list[Value]], Value] | None = None,
) -> list[Value]:
    """Carry a value from the leaves to each output, visiting only the trees in use, each once."""
    nodes = nodes_of(model.genome)
    starts = [*root_positions(nodes).tolist(), len(nodes)]
    done: dict[int, Value] = {}

    def run(records: list[tuple], of_leaf: Callable[[int], Value]) -> Value:
        stack: list[Value] = []
        for op, _, arity, index, weight, offset, width in reversed(records):
            children = [stack.pop() for _ in range(arity)] if arity else []
            if op in (INPUT, MODULE):
                children = [of_leaf(index) if op == INPUT else of_tree(index)]
            elif op == PRIMITIVE:
                marks = [of_primitive(index, children)] if of_primitive else []
                children = [run(_body(model.primitives[index]), children.__getitem__), *marks]
            stack.append(of_node(op, children, weight, offset, width))
        return stack[0]

    def of_tree(tree: int) -> Value:
        if tree not in done:
            done[tree] = run(nodes[starts[tree] : starts[tree + 1]].tolist(), of_input)
        return done[tree]

    return [of_tree(tree) for tree in model.outputs]


@lru_cache(maxsize=64)
def _body(primitive: Primitive) -> list[tuple]:
    return nodes_of(Genome([primitive.body])).tolist()
