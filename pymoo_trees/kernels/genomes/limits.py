"""Bringing a genome back within its space."""

from typing import Any

from pymoo_trees.kernels.genomes.buffer import (
    append,
    copy_tree,
    extend,
    finish_if,
    graft,
    load,
    measure_depths,
    splice,
    subtree_end,
)
from pymoo_trees.kernels.genomes.growth import append_neural_leaf, append_terminal, draw_terminal
from pymoo_trees.kernels.runtime.chance import below
from pymoo_trees.kernels.runtime.jit import inner, kernel
from pymoo_trees.trees import nodes as op
from pymoo_trees.trees.nodes import MAX_FUNCTIONS


@inner
def is_legal(work: Any, node: Any, tree: int) -> bool:
    if node.op == op.MODULE:
        return work.first_module[tree] <= node.index < work.end_module[tree]
    if node.op <= op.INPUT:
        return tree < work.first_layer and 0 <= node.index < work.n_inputs
    if node.op == op.PRIMITIVE:
        return 0 <= node.index < MAX_FUNCTIONS and work.body_arities[node.index] == node.arity
    return work.allowed[node.op] > 0


@inner
def limit_modular(work: Any) -> bool:
    """Put a leaf in place of whatever is too deep or not allowed: one of its own leaves if it can. True if it did."""
    child, piece, has_changed = work.child, work.piece, False
    for tree in range(child.n_trees):
        at = child.roots[tree]
        if child.nodes[at].closed and not work.gates:
            child.nodes[at].closed, has_changed = 0, True
        measure_depths(work, child, at)
        while at < child.roots[tree + 1]:
            is_too_deep = child.nodes[at].arity > 0 and work.depths[at] >= work.max_depth
            if is_too_deep or not is_legal(work, child.nodes[at], tree):
                leaf, piece.length, has_changed = at, 0, True
                while child.nodes[leaf].arity:
                    leaf += 1
                if is_legal(work, child.nodes[leaf], tree):
                    extend(piece, child, leaf)
                else:
                    append_terminal(work, piece, draw_terminal(work, tree))
                graft(child, at, piece, 0)
                measure_depths(work, child, child.roots[tree])
            at += 1
    return has_changed


@inner
def limit_neural(work: Any) -> None:
    """Drop surplus children, draw missing ones, and make leaves of neurons that lie too deep."""
    child = work.child
    for tree in range(child.n_trees):
        if not op.LINEAR_NEURON <= child.nodes[child.roots[tree]].op < op.PRIMITIVE:
            work.piece.length = 0
            append(work.piece, op.LINEAR_NEURON if work.fitted else work.function_ops[0], 1, 0)
            extend(work.piece, child, child.roots[tree])
            graft(child, child.roots[tree], work.piece, 0)
        at = child.roots[tree]
        child.nodes[at].closed = 0
        measure_depths(work, child, at)
        while at < child.roots[tree + 1]:
            node, work.piece.length = child.nodes[at], 0
            is_neuron = op.LINEAR_NEURON <= node.op < op.PRIMITIVE and work.depths[at] < work.max_depth
            if is_neuron and node.arity > work.max_arity:
                node.arity -= 1
                splice(child, at + 1, subtree_end(child, at + 1), child, 0, 0)
            elif is_neuron and node.arity < work.min_arity:
                append_neural_leaf(work, work.piece)
                if splice(child, at + 1, at + 1, work.piece, 0, 1):
                    node.arity += 1
                else:
                    graft(child, at, work.piece, 0)
            elif not is_neuron and (node.op != op.INPUT or not 0 <= node.index < work.n_inputs):
                append_neural_leaf(work, work.piece)
                graft(child, at, work.piece, 0)
            else:
                at += 1
                continue
            measure_depths(work, child, child.roots[tree])


@kernel
def enforce_limits(works: Any, nodes: Any, starts: Any, first: int, last: int, seeds: Any) -> None:
    work = works[0]
    for job in range(first, last):
        work.seed = seeds[job]
        load(work, work.child, nodes, starts, job)
        if work.neural:
            limit_neural(work)
        finish_if(work, work.neural > 0 or limit_modular(work))


@kernel
def restore_deep_trees(works: Any, nodes: Any, starts: Any, first: int, last: int, seeds: Any, parents: Any) -> None:
    """A tree that is too deep gives way to a parent's. `parents` has the index of each child's pair."""
    work = works[0]
    for job in range(first, last):
        work.seed = seeds[job]
        load(work, work.child, nodes, starts, job)
        has_changed = False
        for tree in range(work.n_trees):
            root = work.child.roots[tree]
            size = work.child.roots[tree + 1] - root
            if size > work.max_depth + 1 and measure_depths(work, work.child, root) > work.max_depth:
                if not has_changed:
                    load(work, work.mate, nodes, starts, parents[job])
                    load(work, work.best, nodes, starts, parents[job] + 1)
                copy_tree(work.child, tree, work.mate if below(work, 2) else work.best, tree)
                has_changed = True
        finish_if(work, has_changed)
