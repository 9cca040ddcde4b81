"""Rewriting a modular genome so that each constant stands once, as high in its tree as it can."""

import math
from typing import Any

from pymoo_trees.kernels.genomes.growth import append_blank
from pymoo_trees.kernels.genomes.outer_form import n_searched
from pymoo_trees.kernels.runtime.buffer import graft, mark_live, splice, subtree_end
from pymoo_trees.kernels.runtime.jit import inner
from pymoo_trees.kernels.tape.functions import scalar_value
from pymoo_trees.trees import nodes as op

_LARGEST_EXPONENT = 20.0  # past it, exp(x + b) keeps its b, or the factor would overflow


@inner
def rescale(node: Any, factor: float, addend: float) -> None:
    node.offset = factor * node.offset + addend
    if node.op != op.CONSTANT:
        node.weight *= factor


@inner
def _hoist(buffer: Any, at: int, kept: int, factor: float, addend: float) -> None:
    """The node's function is ``factor * kept + addend``, so `kept` takes its place."""
    node, child = buffer.nodes[at], buffer.nodes[kept]
    rescale(child, factor * node.weight, addend * node.weight + node.offset)
    child.closed = node.closed
    splice(buffer, subtree_end(buffer, kept), subtree_end(buffer, at), buffer, 0, 0)
    splice(buffer, at, kept, buffer, 0, 0)


@inner
def _make_constant(buffer: Any, at: int, value: float) -> None:
    splice(buffer, at + 1, subtree_end(buffer, at), buffer, 0, 0)
    node = buffer.nodes[at]
    node.op, node.arity, node.index, node.weight, node.offset = op.CONSTANT, 0, 0, 1.0, value + 0.0


@inner
def _divide(node: Any, divisor: float) -> float:
    node.offset /= divisor
    if node.op != op.CONSTANT:
        node.weight /= divisor
    return divisor


@inner
def _fold_constants(buffer: Any, at: int) -> bool:
    node, second = buffer.nodes[at], subtree_end(buffer, at + 1) if buffer.nodes[at].arity > 1 else at + 1
    a, b = buffer.nodes[at + 1], buffer.nodes[second]
    if node.op == op.WHERE and a.op == op.CONSTANT:
        _hoist(buffer, at, second if a.offset > 0 else subtree_end(buffer, second), 1.0, 0.0)
    elif a.op == op.CONSTANT and b.op == op.CONSTANT and node.arity < 3:
        value = node.weight * scalar_value(int(node.op), a.offset, b.offset, 0.0, 0.0) + node.offset
        _make_constant(buffer, at, value if abs(value) < math.inf else 1.0)
    elif node.op == op.NEG:
        _hoist(buffer, at, at + 1, -1.0, 0.0)
    elif b.op == op.CONSTANT and (node.op == op.ADD or node.op == op.SUB):
        _hoist(buffer, at, at + 1, 1.0, b.offset if node.op == op.ADD else -b.offset)
    elif a.op == op.CONSTANT and (node.op == op.ADD or node.op == op.SUB):
        _hoist(buffer, at, second, 1.0 if node.op == op.ADD else -1.0, a.offset)
    elif b.op == op.CONSTANT and (node.op == op.MUL or (node.op == op.DIV and b.offset != 0)):
        _hoist(buffer, at, at + 1, b.offset if node.op == op.MUL else 1 / b.offset, 0.0)
    elif a.op == op.CONSTANT and node.op == op.MUL:
        _hoist(buffer, at, second, a.offset, 0.0)
    elif b.op == op.CONSTANT and node.op == op.POW and b.offset == 1:
        _hoist(buffer, at, at + 1, 1.0, 0.0)
    else:
        return False
    return True


@inner
def _lift_constants(space: Any, node: Any, a: Any, b: Any) -> None:
    size, both_scaled = abs(a.weight), abs(a.weight) != 1 and (abs(b.weight) != 1 or b.op == op.CONSTANT)
    if node.op == op.MUL:
        node.weight *= _divide(a, a.weight) * _divide(b, b.weight)
    elif node.op == op.DIV:
        node.weight *= _divide(a, a.offset if a.op == op.CONSTANT and a.offset else a.weight) / _divide(b, b.weight)
    elif node.op == op.AQ and a.op != op.CONSTANT:
        node.weight *= _divide(a, a.weight)
    elif node.op == op.SQUARE:
        node.weight *= _divide(a, a.weight) ** 2
    elif node.op == op.ABS:
        node.weight *= abs(_divide(a, a.weight))
    elif node.op == op.SQRT or node.op == op.SQRT_ABS:
        node.weight *= math.sqrt(_divide(a, size))
    elif node.op == op.POW and b.op == op.CONSTANT and abs(b.offset * math.log(size)) < _LARGEST_EXPONENT:
        node.weight *= _divide(a, size) ** b.offset
    elif node.op == op.LOG:
        node.offset += node.weight * math.log(_divide(a, size))
    elif node.op == op.EXP and abs(a.offset) < _LARGEST_EXPONENT:
        node.weight *= math.exp(a.offset)
        a.offset = 0.0
    elif node.op == op.ADD or node.op == op.SUB:
        node.offset += node.weight * (a.offset + b.offset if node.op == op.ADD else a.offset - b.offset)
        a.offset = b.offset = 0.0
        if both_scaled:
            node.weight *= _divide(a, _divide(b, a.weight))
    elif (node.op == op.MAX or node.op == op.MIN) and a.op != op.CONSTANT:
        if a.offset != 0 and b.offset != 0:
            node.offset += node.weight * a.offset
            a.offset, b.offset = 0.0, b.offset - a.offset
        opposite = op.MAX + op.MIN - node.op
        if both_scaled and (a.weight > 0 or space.allowed[opposite]):
            node.op = node.op if a.weight > 0 else opposite
            node.weight *= _divide(a, _divide(b, a.weight))
    elif op.GIVES_TRUTH[node.op] and not op.CONDITIONS[node.op] and a.op != op.CONSTANT:  # a comparison
        a.offset, b.offset = 0.0, b.offset - a.offset
        _divide(a, _divide(b, size))
    elif op.CONDITIONS[node.op] and a.op != op.CONSTANT:
        _divide(a, size)
        if op.GIVES_TRUTH[a.op] and a.weight > 0 and -1 < a.offset < 0:
            a.offset = 0.0


@inner
def blank_tree(work: Any, tree: int) -> None:
    child, subtree = work.child, work.subtree
    subtree.length = 0
    append_blank(work.space, subtree, tree)
    graft(child, child.roots[tree], subtree, 0)
    child.nodes[child.roots[tree]].closed = work.space.gates


@inner
def tidy(work: Any) -> None:
    """The child keeps its predictions, once the linear model is refitted. Trees that are not in use become blank."""
    tape = work.tape
    child = work.child
    mark_live(work.child, tape)
    for tree in range(n_searched(work.space)):
        root = child.roots[tree]
        if tape.live[tree] and tree < work.space.first_layer:
            for at in range(child.roots[tree + 1] - 1, root - 1, -1):
                node = child.nodes[at]
                if node.weight != 0 and op.ARITIES[node.op] and not _fold_constants(child, at):
                    second = subtree_end(child, at + 1) if node.arity > 1 else at + 1
                    _lift_constants(work.space, node, child.nodes[at + 1], child.nodes[second])
                if node.weight == 0:
                    _make_constant(child, at, node.offset)
        if not tape.is_read[tree] and not work.space.n_unknowns:
            child.nodes[root].weight, child.nodes[root].offset = 1.0, 0.0
            if not tape.live[tree] or child.nodes[root].op == op.CONSTANT:
                blank_tree(work, tree)
