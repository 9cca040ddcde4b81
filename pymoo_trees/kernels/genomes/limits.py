"""Bringing a genome back within its space."""

from typing import Any

from pymoo_trees.kernels.genomes.growth import append_neural_leaf, append_terminal, draw_terminal, may_read
from pymoo_trees.kernels.genomes.outer_form import n_searched, restore_outer_form
from pymoo_trees.kernels.runtime.buffer import (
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
from pymoo_trees.kernels.runtime.chance import below
from pymoo_trees.kernels.runtime.jit import inner, kernel
from pymoo_trees.trees import nodes as op
from pymoo_trees.trees.nodes import MAX_FUNCTIONS


@inner
def is_legal(space: Any, node: Any, tree: int) -> bool:
    if node.op == op.MODULE:
        return space.first_module[tree] <= node.index < space.end_module[tree]
    if node.op <= op.INPUT:
        return tree < space.first_layer and (node.op == op.CONSTANT or may_read(space, tree, int(node.index)))
    if node.op == op.PRIMITIVE:
        return 0 <= node.index < MAX_FUNCTIONS and space.body_arities[node.index] == node.arity
    return space.allowed[node.op] > 0


@inner
def limit_modular(work: Any) -> bool:
    """Put a leaf in place of whatever is too deep or not allowed: one of its own leaves if it can. True if it did."""
    space, editing = work.space, work.editing
    child, subtree, has_changed = work.child, work.subtree, space.n_unknowns > 0 and restore_outer_form(work)
    for tree in range(n_searched(space)):
        at = child.roots[tree]
        if child.nodes[at].closed and not space.gates:
            child.nodes[at].closed, has_changed = 0, True
        measure_depths(editing, child, at)
        while at < child.roots[tree + 1]:
            is_too_deep = child.nodes[at].arity > 0 and editing.depths[at] >= space.max_depth
            if is_too_deep or not is_legal(space, child.nodes[at], tree):
                leaf, subtree.length, has_changed = at, 0, True
                while child.nodes[leaf].arity:
                    leaf += 1
                if is_legal(space, child.nodes[leaf], tree):
                    extend(subtree, child, leaf)
                else:
                    append_terminal(space, work.rng, subtree, draw_terminal(space, work.rng, tree))
                graft(child, at, subtree, 0)
                measure_depths(editing, child, child.roots[tree])
            at += 1
    return has_changed


@inner
def limit_neural(work: Any) -> None:
    """Drop surplus children, draw missing ones, and make leaves of neurons that lie too deep."""
    space, subtree, editing = work.space, work.subtree, work.editing
    child = work.child
    for tree in range(child.n_trees):
        if not op.LINEAR_NEURON <= child.nodes[child.roots[tree]].op < op.PRIMITIVE:
            subtree.length = 0
            append(subtree, op.LINEAR_NEURON if space.fitted else space.function_ops[0], 1, 0)
            extend(subtree, child, child.roots[tree])
            graft(child, child.roots[tree], subtree, 0)
        at = child.roots[tree]
        child.nodes[at].closed = 0
        measure_depths(editing, child, at)
        while at < child.roots[tree + 1]:
            node, subtree.length = child.nodes[at], 0
            is_neuron = op.LINEAR_NEURON <= node.op < op.PRIMITIVE and editing.depths[at] < space.max_depth
            if is_neuron and node.arity > space.max_arity:
                node.arity -= 1
                splice(child, at + 1, subtree_end(child, at + 1), child, 0, 0)
            elif is_neuron and node.arity < space.min_arity:
                append_neural_leaf(space, work.rng, subtree)
                if splice(child, at + 1, at + 1, subtree, 0, 1):
                    node.arity += 1
                else:
                    graft(child, at, subtree, 0)
            elif not is_neuron and (node.op != op.INPUT or not 0 <= node.index < space.n_inputs):
                append_neural_leaf(space, work.rng, subtree)
                graft(child, at, subtree, 0)
            else:
                at += 1
                continue
            measure_depths(editing, child, child.roots[tree])


@kernel
def enforce_limits(works: Any, nodes: Any, starts: Any, first: int, last: int, seeds: Any) -> None:
    work = works[0]
    for job in range(first, last):
        work.rng.seed = seeds[job]
        load(work, work.child, nodes, starts, job)
        if work.space.neural:
            limit_neural(work)
        finish_if(work.child, work.output, work.space.neural > 0 or limit_modular(work))


@inner
def restore_from_parents(work: Any) -> bool:
    """A tree of the child that is too deep gives way to one of the two parents'. True if any did."""
    space, child, has_changed = work.space, work.child, False
    for tree in range(space.n_trees):
        root = child.roots[tree]
        size = child.roots[tree + 1] - root
        if size > space.max_depth + 1 and measure_depths(work.editing, child, root) > space.max_depth:
            copy_tree(child, tree, work.parent if below(work.rng, 2) else work.other_parent, tree)
            has_changed = True
    return has_changed


@kernel
def restore_deep_trees(works: Any, nodes: Any, starts: Any, first: int, last: int, seeds: Any, parents: Any) -> None:
    """`parents` has the index of each child's pair."""
    work = works[0]
    for job in range(first, last):
        work.rng.seed = seeds[job]
        load(work, work.child, nodes, starts, job)
        load(work, work.parent, nodes, starts, parents[job])
        load(work, work.other_parent, nodes, starts, parents[job] + 1)
        finish_if(work.child, work.output, restore_from_parents(work))
