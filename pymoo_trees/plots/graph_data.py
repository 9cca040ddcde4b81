"""A drawing's nodes and edges as plain data."""

from dataclasses import dataclass


@dataclass(frozen=True)
class GraphNode:
    """`kind` is "input", "constant", "function", "neuron" or "output". `group` is the node's tree, if it has one."""

    label: str
    kind: str
    group: int | None = None


@dataclass(frozen=True)
class Graph:
    """Each edge is (child, parent, label), by position in `nodes`. Children come before their parents."""

    nodes: list[GraphNode]
    edges: list[tuple[int, int, str]]
