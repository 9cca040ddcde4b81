"""A formula as the kernels' edits see it, a sum of products, in a form that Python can take apart."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple

from pymoo_trees.kernels.edits.records import BRACKET, CALL, COLUMN, MOST_NODES, NO_PARENT, TERM
from pymoo_trees.trees.nodes import CODES, NAMES


class Part(NamedTuple):
    """A node of `kernels.edits.records`, with all below it. `value` is a term's coefficient, or a factor's power."""

    kind: int
    code: int
    value: float
    is_free: bool = False
    is_odd: bool = True
    sign: int = 0
    inner_sign: int = 0
    price: float = 0.0
    children: tuple[Part, ...] = ()

    @property
    def function(self) -> str:
        return NAMES[self.code] if self.kind == CALL else ""

    @property
    def is_natural(self) -> bool:
        return not self.is_free and self.value % 2 == self.is_odd

    def holding(self, *children: Part) -> Part:
        return self._replace(children=children)

    def scaled(self, number: float) -> Part:
        return self._replace(value=self.value * number)

    def raised(self, power: float) -> Part:
        """The factor at another power, which is fixed."""
        return self._replace(value=power, is_free=False, is_odd=power % 2 == 1)

    def walk(self) -> Iterator[Part]:
        yield self
        for child in self.children:
            yield from child.walk()


_STORED = list(Part._fields[:-1])


def term(coefficient: float, *factors: Part, is_free: bool = False) -> Part:
    return Part(TERM, 0, float(coefficient), is_free, children=factors)


def column(at: int, power: float = 1.0) -> Part:
    return Part(COLUMN, at, 1.0).raised(power)


def bracket(*terms: Part, power: float = 1.0) -> Part:
    return Part(BRACKET, 0, 1.0, children=terms).raised(power)


def call(name: str, *terms: Part, power: float = 1.0) -> Part:
    return Part(CALL, CODES[name], 1.0, children=terms).raised(power)


def pack(part: Part, tree: Any) -> None:
    """Into a kernel's record, breadth first. One that is too large fills the record, and so is refused."""
    parts, parents = [part], [NO_PARENT]
    for at, each in enumerate(parts):
        parts += each.children
        parents += [at] * len(each.children)
    tree["length"] = length = min(len(parts), MOST_NODES)
    nodes = tree["nodes"][:length]
    nodes[_STORED] = [each[:-1] for each in parts[:length]]
    nodes["parent"] = parents[:length]
    nodes["size"] = 0.0


def unpack(tree: Any) -> Part:
    nodes = tree["nodes"][: tree["length"]]
    fields, spans = nodes[_STORED].tolist(), nodes[["first", "last"]].tolist()

    def part(at: int) -> Part:
        return Part._make((*fields[at], tuple(map(part, range(*spans[at])))))

    return part(0)
