"""What a user already knows about the answer: a formula, or constraints that are feasible at or below 0."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from math import inf, sqrt, tau
from typing import TypeVar

import numpy as np

from pymoo_trees.errors import InputError, unknown
from pymoo_trees.formula.inputs import Inputs
from pymoo_trees.functions.bounds import derivative_bounds, value_bounds
from pymoo_trees.functions.intervals import Interval, interval
from pymoo_trees.functions.namespaces import NUMBERS
from pymoo_trees.results.model import Model
from pymoo_trees.trees.genome import Genome, nodes_of, root_positions
from pymoo_trees.trees.nodes import (
    ACTIVATION_OF,
    CODES,
    CONSTANT,
    FUNCTION_ARITIES,
    FUNCTIONS,
    GAUSSIAN_NEURON,
    INPUT,
    MODULE,
    NAMES,
    NEURONS,
    PRIMITIVE,
)
from pymoo_trees.trees.parser import parse_formula
from pymoo_trees.trees.primitive import Primitive

Value = TypeVar("Value")
Bounds = tuple[Interval, Interval]  # of a value, and of its derivative by one input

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
        """0 if proven; otherwise the share of the derivative's interval that has the wrong sign."""
        ranges = model.inputs.ranges
        column, nodes = self.input_of(model.inputs), nodes_of(model.genome)
        if not np.any((nodes["index"] == column) & (nodes["op"] == INPUT)):
            return 0.0
        box = [[-inf, inf]] * len(model.inputs) if ranges is None else ranges.tolist()

        def violation(low: float, high: float, halvings: int) -> float:
            box[column] = [low, high]
            share = max(map(self._violation, _derivatives(model, box, column)))
            if not (share and halvings):
                return share
            middle = (low + high) / 2
            return share if violation(low, middle, halvings - 1) or violation(middle, high, halvings - 1) else 0.0

        with np.errstate(all="ignore"):
            return violation(box[column][0], box[column][1], 0 if ranges is None else HALVINGS)

    def input_of(self, inputs: Inputs) -> int:
        if self.column not in (names := list(inputs.names)):
            raise unknown("numeric column", self.column, names)
        return names.index(self.column)

    def _violation(self, derivative: Interval) -> float:
        low, high, _ = _affine(derivative, 1.0 if self.increasing else -1.0)
        if low >= 0:
            return 0.0
        return float(max(-low / (high - low), 1e-9)) if 0 < high < inf and low > -inf else 1.0


def _derivatives(model: Model, box: Sequence[Sequence[float]], column: int) -> list[Interval]:
    def of_input(index: int) -> Bounds:
        return interval(NUMBERS, *box[index]), _point(float(index == column))

    derivatives = [derivative for _, derivative in _fold(model, of_input, _node_bounds)]
    if model.coefficients is None and model.classes is None:
        return derivatives
    mixing = np.eye(len(derivatives)) if model.coefficients is None else np.asarray(model.coefficients)
    weights = (mixing if model.classes is None else np.diff(mixing, axis=1)).T.tolist()
    return [_total(map(_affine, derivatives, factors)) for factors in weights] or [_point(0.0)]


def _node_bounds(code: int, children: list[Bounds], weight: float, offset: float, width: float) -> Bounds:
    """A leaf, or a primitive with a body, has what it stands for as its one child."""
    if code == CONSTANT:
        return _point(offset), _point(0.0)
    values, derivatives = map(list, zip(*children, strict=True))
    if code in ACTIVATION_OF:
        per_width = 1 / width if code == GAUSSIAN_NEURON else 1.0
        values = [_affine(_total(values), per_width, offset * per_width)]
        derivatives = [_affine(_total(derivatives), per_width)]
        weight, offset = weight * (per_width / sqrt(tau) if code == GAUSSIAN_NEURON else 1.0), 0.0
    op = FUNCTIONS.get(code) or ACTIVATION_OF.get(code)
    value = value_bounds(NUMBERS, op, *values) if op else values[0] if code <= MODULE else interval(NUMBERS, -inf, inf)
    if not any(each.low or each.high for each in derivatives):
        derivative = _point(0.0)
    elif code >= len(NAMES):  # nothing is known of a callable
        derivative = value
    else:
        derivative = derivative_bounds(NUMBERS, op, value, values, derivatives) if op else derivatives[0]
    return _affine(value, weight, offset), _affine(derivative, weight)


def _point(value: float) -> Interval:
    return interval(NUMBERS, value, value)


def _affine(a: Interval, factor: float, addend: float = 0.0) -> Interval:
    """What may be undefined becomes unbounded."""
    if not factor:
        return _point(addend)
    low, high = sorted([factor * a.low, factor * a.high]) if a.low <= a.high else (-inf, inf)
    return interval(NUMBERS, low + addend, high + addend)


def _total(parts: Iterable[Interval]) -> Interval:
    low, high, _ = np.sum([_point(0.0), *parts], axis=0)
    return interval(NUMBERS, low, high)


@dataclass(frozen=True)
class NoNesting:
    """No `inner` function anywhere inside an `outer` one, through modules and primitives too.

    Each is a name or several: of functions, primitives or activations. `inner` defaults to `outer`.
    """

    outer: str | Sequence[str]
    inner: str | Sequence[str] | None = None

    def __call__(self, model: Model) -> float:
        """The number of `outer` nodes that hold an `inner` one."""
        outer, inner = self.codes(model.primitives)
        count = 0

        def holds_inner(op: int, children: list[bool], *_: float) -> bool:
            nonlocal count
            count += op in outer and any(children)
            return op in inner or any(children)

        def of_primitive(index: int, arguments: list[bool]) -> bool:
            return holds_inner(len(NAMES) + index, arguments)

        _fold(model, lambda index: False, holds_inner, of_primitive)
        return float(count)

    def codes(self, primitives: Sequence[Primitive]) -> list[frozenset[int]]:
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
                op = len(NAMES) + index
                if model.primitives[index].body:
                    marks = [of_primitive(index, children)] if of_primitive else []
                    op, children = MODULE, [run(_body(model.primitives[index]), children.__getitem__), *marks]
            stack.append(of_node(op, children, weight, offset, width))
        return stack[0]

    def of_tree(tree: int) -> Value:
        if tree not in done:
            done[tree] = run(nodes[starts[tree] : starts[tree + 1]].tolist(), of_input)
        return done[tree]

    return [of_tree(tree) for tree in model.outputs]


@lru_cache(maxsize=64)
def _body(primitive: Primitive) -> list[tuple]:
    return nodes_of(Genome([primitive.body] if primitive.body else [])).tolist()
