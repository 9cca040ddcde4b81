"""Cutting a graph into separate trees, in which a shared part appears by name."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, field

from pymoo_trees.plots.graph_data import Graph

_MOST_OUTPUT_EDGES = 60
_MOST_NODES_IN_ONE = 30  # in so small a drawing, only a part that is used twice needs a name


@dataclass
class Branch:
    """A drawn node. `kind` is a graph node's, or "module" for a name. `edge` labels the line to its parent."""

    label: str
    kind: str
    children: list[Branch] = field(default_factory=list)
    edge: str = ""


def panels_of(graph: Graph) -> list[Branch]:
    """The outputs first, then each module under its name. A module that is a lone leaf is drawn where it is used."""
    children: list[list[tuple[int, str]]] = [[] for _ in graph.nodes]
    for child, parent, label in graph.edges:
        children[parent].append((child, label))
    uses = Counter(child for child, _, _ in graph.edges)
    is_neural = any(node.kind == "neuron" for node in graph.nodes)
    crossing = {c for c, p, _ in graph.edges if graph.nodes[c].group != graph.nodes[p].group and not is_neural}
    if len(graph.nodes) <= _MOST_NODES_IN_ONE:
        crossing = set()
    modules = [at for at in range(len(graph.nodes)) if children[at] and (uses[at] > 1 or at in crossing)]
    names = {at: f"φ{number}" for number, at in enumerate(modules)}

    branches: list[Branch] = []
    for node, below in zip(graph.nodes, children, strict=True):
        branch = Branch(node.label, node.kind)
        for child, edge in below:
            shown = Branch(names[child], "module") if child in names else branches[child]
            branch.children.append(Branch(shown.label, shown.kind, shown.children, edge))
        branches.append(branch)

    roots = [branch for at, branch in enumerate(branches) if not uses[at]]
    if not is_neural and len(roots) > 3 and sum(len(root.children) for root in roots) > _MOST_OUTPUT_EDGES:
        terms = {term.label: Branch(term.label, term.kind) for root in roots for term in root.children}
        roots = [Branch(f"{len(roots)} weighted sums", "output", list(terms.values()))]
    return roots + [Branch(name, "module", [branches[at]]) for at, name in names.items()]
