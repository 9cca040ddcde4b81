"""The expression graph from which a model's predictions and all its exports come.

Its nodes match SymPy's one to one, so sizes are counted without SymPy. Equal nodes are stored once and children come
before their parents, so every pass is one loop, even where the written-out formula is exponentially large.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Any

from pymoo_trees.functions.op import UserKind
from pymoo_trees.functions.table import OPS

Node = tuple[str, tuple[int, ...], float]
"""A kind, the children, and a value: that of a "number", or the index of an "input" or of a "parameter".

The other kinds are those of `OPS` that are no shorthand, users' functions, and "fill", which gives its first child or,
where that is NaN, its second.
"""

_TRUTHS = {name for name, op in OPS.items() if op.gives_truth}
_LOGICAL = _TRUTHS | {name for name, op in OPS.items() if op.conditions}
_TRUTH_AS_NUMBER, _NUMBER_AS_TRUTH, _BRANCHES = 6, 2, 3  # SymPy's further nodes: a Piecewise of 1 and 0; > 0; two pairs

FILL_SIZE = 10  # Piecewise((x, Eq(x, re(x))), (value, True))
LARGEST_SIZE = 10**18


class NodeStore:
    """Nodes, each stored once, with the size that each has when written out in full."""

    def __init__(self) -> None:
        self.nodes: list[Node] = []
        self.sizes: list[int] = []
        self._ids: dict[Node, int] = {}

    def node(self, kind: str, children: tuple[int, ...] = (), value: float = 0) -> int:
        key, sizes = (kind, children, value), self.sizes
        found = self._ids.setdefault(key, len(sizes))
        if found == len(sizes):
            size = 1
            for child in children:
                size += sizes[child]
            if kind in _LOGICAL:
                size += _TRUTH_AS_NUMBER if kind in _TRUTHS else _BRANCHES
                for place in OPS[kind].conditions:
                    size += -_TRUTH_AS_NUMBER if self.nodes[children[place]][0] in _TRUTHS else _NUMBER_AS_TRUTH
            self.nodes.append(key)
            sizes.append(FILL_SIZE if kind == "fill" else size if size < LARGEST_SIZE else LARGEST_SIZE)
        return found


class Expression:
    """One or more results, which share their nodes."""

    nodes: list[Node]
    sizes: list[int]

    def __init__(self, store: NodeStore | Expression, roots: Iterable[int]) -> None:
        self.nodes, self.sizes = store.nodes, store.sizes
        self.roots = tuple(roots)
        self.size = sum(self.sizes[root] for root in self.roots)

    @cached_property
    def order(self) -> list[int]:
        """The nodes that the results need, children first."""
        needed = set(self.roots)
        for at in range(len(self.nodes) - 1, -1, -1):
            if at in needed:
                needed.update(self.nodes[at][1])
        return sorted(needed)

    @cached_property
    def inputs(self) -> list[int]:
        """The indices of the inputs that the results need."""
        return sorted(int(self.nodes[at][2]) for at in self.order if self.nodes[at][0] == "input")

    @cached_property
    def parameters(self) -> list[int]:
        """The indices of the parameters that the results need."""
        return sorted(int(self.nodes[at][2]) for at in self.order if self.nodes[at][0] == "parameter")

    @cached_property
    def primitives(self) -> tuple[Any, ...]:
        """The users' functions that the results need, by name."""
        kinds = {self.nodes[at][0] for at in self.order}
        return tuple(kind.op for kind in sorted(kinds) if isinstance(kind, UserKind))

    def in_steps(self, largest: int, also: Iterable[int] = ()) -> tuple[Expression, list[int]]:
        """The same results, and the nodes to compute on their own, in order.

        Those are the shared nodes, the nodes in `also`, and as many more as keep each step within `largest` nodes.
        Long sums are split, and still add up from left to right.
        """
        uses = Counter([*self.roots, *(child for at in self.order for child in self.nodes[at][1])])
        wanted = {at for at, count in uses.items() if count > 1 and not self._is_slight(at)}.union(also)
        store, steps = NodeStore(), set()
        moved: dict[int, int] = {}
        inline: dict[int, int] = {}

        def place(kind: str, children: Sequence[int], value: float) -> int:
            while (size := 1 + sum(map(inline.__getitem__, children))) > largest:
                cut(max(children, key=inline.__getitem__))
            new = store.node(kind, tuple(children), value)
            inline.setdefault(new, size)
            return new

        def cut(at: int) -> None:
            if store.nodes[at][1]:
                steps.add(at)
                inline[at] = 1

        widest = largest // 4
        for at in self.order:
            kind, old_children, value = self.nodes[at]
            children = [moved[child] for child in old_children]
            head = children[:widest]
            for start in range(widest, len(children), widest):
                partial = place(kind, head, value)
                cut(partial)
                head = [partial, *children[start : start + widest]]
            moved[at] = place(kind, head, value)
            if at in wanted:
                cut(moved[at])
        return Expression(store, (moved[root] for root in self.roots)), sorted(steps)

    def terms(self, root: int) -> tuple[int, ...]:
        """What a node adds up; the node itself if it is no sum."""
        return self.nodes[root][1] if self.nodes[root][0] == "add" else (root,)

    def shared_factors(self) -> list[int]:
        """The functions that stand in the terms of several results, children first."""
        uses: Counter[int] = Counter()
        for root in self.roots:
            parts = (self.nodes[term][1] if self.nodes[term][0] == "mul" else (term,) for term in self.terms(root))
            uses.update(list(dict.fromkeys(at for factors in parts for at in factors)))
        plain = "number", "input", "parameter", "fill", "add"
        return sorted(at for at, count in uses.items() if count > 1 and self.nodes[at][0] not in plain)

    def _is_slight(self, at: int) -> bool:
        """Whether a node is a sign or a reciprocal of a leaf, which reads better in place."""
        children = self.nodes[at][1]
        return self.sizes[at] == 3 and any(self.nodes[child] == ("number", (), -1) for child in children)
