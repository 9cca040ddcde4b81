"""Immutable trees, and the genome that holds several of them as one flat array."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np

from pymoo_trees import legacy
from pymoo_trees.errors import InputError, unknown
from pymoo_trees.trees.nodes import CODES, FUNCTION_ARITIES, NAMES, NEURONS, NODE


@dataclass(frozen=True)
class Tree:
    """A node with its children.

    `name` is a built-in function, a kind of neuron, or ``"input"``, ``"module"``, ``"primitive"`` (each told apart
    by `index`) or ``"constant"`` (whose value is `offset`).
    """

    name: str
    children: tuple[Tree, ...] = ()
    index: int = 0
    weight: float = 1.0
    offset: float = 0.0
    width: float = 1.0

    def __post_init__(self) -> None:
        if self.name not in CODES:
            raise unknown("node", self.name, NAMES)
        object.__setattr__(self, "children", tuple(self.children))
        if self.name in NEURONS or self.name == "primitive":
            if not self.children:
                raise InputError(f"A {self.name} needs at least one child.")
        elif len(self.children) != (arity := FUNCTION_ARITIES.get(self.name, 0)):
            raise InputError(f"{self.name!r} takes {arity} children, not {len(self.children)}.")

    def walk(self) -> Iterator[Tree]:
        """Every subtree, in preorder."""
        pending = [self]
        while pending:
            tree = pending.pop()
            yield tree
            pending.extend(reversed(tree.children))

    @property
    def size(self) -> int:
        return sum(1 for _ in self.walk())

    @property
    def depth(self) -> int:
        """Edges on the longest path, so a lone leaf has depth 0."""
        return 1 + max((child.depth for child in self.children), default=-1)


class Genome:
    """An immutable, hashable sequence of trees, each with an output gate.

    A *position* numbers a node in preorder, counting through all the trees.
    """

    __slots__ = ("_data",)
    _data: bytes

    def __init__(self, trees: Iterable[Tree], gates: Sequence[bool] | None = None) -> None:
        trees = list(trees)
        gates = [True] * len(trees) if gates is None else gates
        if len(gates) != len(trees):
            raise InputError(f"{len(trees)} trees need as many gates, not {len(gates)}.")
        records = [
            (CODES[n.name], at == 0 and not gate, len(n.children), n.index, n.weight, n.offset, n.width)
            for tree, gate in zip(trees, gates, strict=True)
            for at, n in enumerate(tree.walk())
        ]
        self._data = np.array(records, NODE).tobytes()

    @property
    def trees(self) -> tuple[Tree, ...]:
        return _build(nodes_of(self))

    @property
    def gates(self) -> tuple[bool, ...]:
        """For each tree, whether its output enters the model."""
        nodes = nodes_of(self)
        return tuple((nodes["closed"][root_positions(nodes)] == 0).tolist())

    def positions(self, tree: int | None = None) -> range:
        """The positions of one tree's nodes, or of all nodes."""
        nodes = nodes_of(self)
        if tree is None:
            return range(len(nodes))
        bounds = [*root_positions(nodes).tolist(), len(nodes)]
        tree = range(len(bounds) - 1)[tree]
        return range(bounds[tree], bounds[tree + 1])

    def tree_index(self, position: int) -> int:
        """The tree that holds this position."""
        start, _ = self._span(position)
        return int(np.searchsorted(root_positions(nodes_of(self)), start, side="right")) - 1

    def subtree(self, position: int) -> Tree:
        start, end = self._span(position)
        return _build(nodes_of(self)[start:end])[0]

    def replace(self, position: int, subtree: Tree) -> Genome:
        """A copy with another subtree at this position. The gates stay as they are."""
        start, end = self._span(position)
        nodes = nodes_of(self)
        new = Genome([subtree], [not nodes["closed"][start]])
        return from_bytes(nodes[:start].tobytes() + new._data + nodes[end:].tobytes())

    def with_gate(self, tree: int, is_open: bool) -> Genome:
        """A copy with one tree's output gate opened or closed."""
        nodes = nodes_of(self).copy()
        nodes["closed"][root_positions(nodes)[tree]] = not is_open
        return from_bytes(nodes.tobytes())

    def _span(self, position: int) -> tuple[int, int]:
        arities = nodes_of(self)["arity"].astype(int)
        if not 0 <= position < len(arities):
            raise IndexError(f"Position {position} is outside this genome of {len(arities)} nodes.")
        return position, position + 1 + int(np.argmax(np.cumsum(arities[position:] - 1) < 0))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Genome) and self._data == other._data

    def __hash__(self) -> int:
        return hash(self._data)

    def __deepcopy__(self, memo: dict[int, object]) -> Genome:
        return self

    def __getstate__(self) -> tuple[tuple[str, ...], bytes]:
        """The nodes' names travel too, since their codes change between releases."""
        return NAMES, self._data

    def __setstate__(self, state: tuple[Any, Any]) -> None:
        names, self._data = state if state[0] else (legacy.NODE_NAMES, state[1]["_data"])
        if names != NAMES[: len(names)]:
            nodes = nodes_of(self).copy()
            nodes["op"] = [CODES[names[code]] for code in nodes["op"].tolist()]
            self._data = np.array(nodes.tolist(), NODE).tobytes()

    def __float__(self) -> float:
        """pymoo's default operators come here, so the error says what to do."""
        raise TypeError("A genome is not a number. Pass all of **tree_operators() to the algorithm.")

    def __repr__(self) -> str:
        return f"<Genome of {len(self.gates)} trees, {len(self.positions())} nodes>"


def nodes_of(genome: Genome) -> np.ndarray:
    """The genome's read-only node records, in preorder."""
    return np.frombuffer(genome._data, NODE)


def from_bytes(data: bytes) -> Genome:
    genome = Genome.__new__(Genome)
    genome._data = data
    return genome


def root_positions(nodes: np.ndarray) -> np.ndarray:
    # The running sum of (arity - 1) reaches a new low exactly where a tree ends.
    lowest = np.minimum.accumulate(np.cumsum(nodes["arity"].astype(np.int64) - 1).clip(max=0))
    return np.concatenate([[0], np.flatnonzero(np.diff(lowest, prepend=0))[:-1] + 1])


def pack(genomes: Iterable[Genome]) -> tuple[np.ndarray, np.ndarray]:
    """Many genomes as the kernels take them: all nodes end to end, and where each genome starts."""
    parts = [genome._data for genome in genomes]
    starts = np.zeros(len(parts) + 1, np.int64)
    np.cumsum(np.fromiter(map(len, parts), np.int64, len(parts)) // NODE.itemsize, out=starts[1:])
    return np.frombuffer(bytearray().join(parts), NODE), starts


def unpack(nodes: np.ndarray, starts: np.ndarray, unchanged: Sequence[Genome] = ()) -> list[Genome]:
    """The reverse of `pack`. Where a genome has no nodes, the one in that place of `unchanged` stands in."""
    data = nodes[: starts[-1]].view(np.uint8).data
    bounds = enumerate(pairwise((starts * NODE.itemsize).tolist()))
    return [from_bytes(data[start:end].tobytes()) if end > start else unchanged[at] for at, (start, end) in bounds]


def _build(nodes: np.ndarray) -> tuple[Tree, ...]:
    stack: list[Tree] = []
    for op, _, arity, index, weight, offset, width in reversed(nodes.tolist()):
        children = tuple(stack.pop() for _ in range(arity))
        stack.append(Tree(NAMES[op], children, index, weight, offset, width))
    return tuple(reversed(stack))
