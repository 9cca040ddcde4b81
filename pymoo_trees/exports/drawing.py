"""A model's trees as nodes and edges, for Matplotlib and for Graphviz."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from pymoo_trees.exports.text import rounded
from pymoo_trees.formula.expression.folding import Record, Result
from pymoo_trees.plots.graph_data import Graph, GraphNode
from pymoo_trees.trees import nodes
from pymoo_trees.trees.parser import one_line
from pymoo_trees.trees.primitive import Primitive

DIGITS = 3

_SIGNS = {"add": "+", "sub": "−", "mul": "×", "div": "÷"}
_STYLES = {
    "input": 'shape=box, fillcolor="#dbe9f6"',
    "constant": 'shape=box, fillcolor="#eeeeee"',
    "function": 'shape=ellipse, fillcolor="white"',
    "neuron": 'shape=ellipse, fillcolor="#fde7c8"',
    "output": 'shape=box, style="filled,rounded,bold", fillcolor="#d5ecd4"',
}

Signal = tuple[int, float, float]
"""A drawn node, with the weight and the offset that apply on the way to its parent."""


def graph(
    trees: dict[int, list[Record]],
    results: Iterable[tuple[str, Result]],
    input_names: Sequence[str],
    primitives: Sequence[Primitive],
    has_choice: bool,
) -> Graph:
    """Each tree in use, drawn once. A reference to a tree is an edge from its root. Operands run from left to right."""
    drawn = Graph([], [])

    def add(label: str, kind: str, group: int | None, children: Iterable[Signal] = ()) -> int:
        drawn.edges.extend((child, len(drawn.nodes), _affine(weight, offset)) for child, weight, offset in children)
        drawn.nodes.append(GraphNode(one_line(label), kind, group))
        return len(drawn.nodes) - 1

    roots: dict[int, Signal] = {}
    for tree, records in trees.items():
        stack: list[Signal] = []
        for op, _, arity, index, weight, offset, width in _postorder(records):
            children, name = [stack.pop() for _ in range(arity)][::-1], nodes.NAMES[op]
            if op == nodes.MODULE:
                stack.append(_scaled(roots[index], weight, offset))
            elif op == nodes.CONSTANT:
                stack.append((add(rounded(offset, DIGITS), "constant", tree), 1.0, 0.0))
            elif op == nodes.INPUT:
                stack.append((add(input_names[index], "input", tree), weight, offset))
            elif name in nodes.NEURONS:
                stack.append((add(_neuron(name, offset, width), "neuron", tree, children), weight, 0.0))
            else:
                label = primitives[index].name if op == nodes.PRIMITIVE else _SIGNS.get(name, name)
                stack.append((add(label, "function", tree, children), weight, offset))
        roots[tree] = stack[0]
    outputs = []
    for name, (terms, intercept) in results:
        children = [_scaled(roots[tree], weight, 0.0) for weight, tree in terms if weight]
        label = f"{name} = Σ{_added(intercept)}" if intercept else name
        label = label if children else f"{name} = {rounded(intercept, DIGITS)}"
        outputs.append((add(label, "output", None, children), 1.0, 0.0))
    if has_choice:
        add("argmax", "output", None, outputs)
    return drawn


def dot(drawn: Graph, boxed: bool) -> str:
    """Graphviz source. With `boxed`, each tree has a frame."""
    groups: dict[int | None, list[str]] = {}
    for at, node in enumerate(drawn.nodes):
        groups.setdefault(node.group if boxed else None, []).append(
            f"n{at} [label={_quoted(node.label)}, {_STYLES[node.kind]}];"
        )
    lines = [
        'graph [rankdir=BT, ordering=in, fontname="Helvetica", fontsize=10, labeljust=l, color="#999999"];',
        'node [style=filled, fontname="Helvetica", fontsize=11, height=0.3, width=0.4];',
        'edge [fontname="Helvetica", fontsize=9, arrowsize=0.6];',
    ]
    for group, members in groups.items():
        frame = [f"subgraph cluster_{group} {{", f'  label="tree {group}";', *(f"  {line}" for line in members), "}"]
        lines += members if group is None else frame
    lines += [
        f"n{child} -> n{parent} [label={_quoted(label and f' {label}')}];" for child, parent, label in drawn.edges
    ]
    return "\n  ".join(["digraph model {", *lines]) + "\n}\n"


def _postorder(records: Sequence[Record]) -> list[Record]:
    ordered: list[Record] = []
    open_nodes: list[Record] = []
    lacking: list[int] = []
    for record in records:
        open_nodes.append(record)
        lacking.append(record[2])
        while lacking and not lacking[-1]:
            lacking.pop()
            ordered.append(open_nodes.pop())
            if lacking:
                lacking[-1] -= 1
    return ordered


def _scaled(signal: Signal, weight: float, offset: float) -> Signal:
    return signal[0], weight * signal[1], weight * signal[2] + offset


def _added(offset: float) -> str:
    return f" {'−' if offset < 0 else '+'} {rounded(abs(offset), DIGITS)}" if offset else ""


def _affine(weight: float, offset: float) -> str:
    return (("" if weight == 1 else f"×{rounded(weight, DIGITS)}") + _added(offset)).strip()


def _neuron(name: str, bias: float, width: float) -> str:
    total = f"Σ{_added(bias)}" + ("" if width == 1 else f", σ={rounded(width, DIGITS)}")
    return total if name == "linear_neuron" else f"{name.removesuffix('_neuron')}({total})"


def _quoted(text: str) -> str:
    # Graphviz reads entities such as &lt; even in plain labels.
    return '"' + text.replace("\\", "\\\\").replace('"', '\\"').replace("&", "&amp;") + '"'
