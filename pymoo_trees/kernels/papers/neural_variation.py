"""MONT's crossover and mutations. None changes an existing weight."""

from typing import Any

from pymoo_trees.kernels.genomes.buffer import (
    exchange,
    finish,
    graft,
    load,
    measure_depths,
    splice,
    subtree_end,
    tree_at,
)
from pymoo_trees.kernels.genomes.growth import append_neural_leaf, grow_neuron
from pymoo_trees.kernels.runtime.chance import below
from pymoo_trees.kernels.runtime.jit import inner, kernel
from pymoo_trees.trees import nodes as op

MUTATIONS = ("change_input", "change_all_inputs", "neuron_to_leaf", "leaf_to_subtree", "delete_leaf", "replace_neuron")
_CHANGE_INPUT, _CHANGE_ALL_INPUTS, _NEURON_TO_LEAF, _LEAF_TO_SUBTREE, _DELETE_LEAF, _REPLACE_NEURON = range(6)


@inner
def count_neurons(draft: Any) -> int:
    count = 0
    for at in range(draft.length):
        count += draft.nodes[at].op != op.INPUT
    return count


@inner
def _draw(work: Any, draft: Any, is_leaf: bool) -> int:
    while True:
        at = below(work, draft.length)
        if (draft.nodes[at].arity == 0) == is_leaf:
            return at


@inner
def parent_of(draft: Any, position: int) -> int:
    """The position of the parent of a node that is not a root."""
    pending = 0
    while True:
        position -= 1
        pending += 1 - draft.nodes[position].arity
        if pending <= 0:
            return position


@inner
def remove_child(work: Any, draft: Any, position: int) -> bool:
    parent = draft.nodes[parent_of(draft, position)]
    if parent.arity <= work.min_arity:
        return False
    parent.arity -= 1
    return splice(draft, position, subtree_end(draft, position), draft, 0, 0)


@kernel
def cross_neurons(works: Any, nodes: Any, starts: Any, first: int, last: int, seeds: Any) -> None:
    work = works[0]
    for job in range(first, last):
        work.seed = seeds[job]
        load(work, work.child, nodes, starts, 2 * job)
        load(work, work.mate, nodes, starts, 2 * job + 1)
        if not work.misfit and min(count_neurons(work.child), count_neurons(work.mate)) > work.n_trees:
            exchange(work, _draw(work, work.child, False), _draw(work, work.mate, False))
        finish(work, work.child)
        finish(work, work.mate)


@kernel
def mutate_neurons(works: Any, nodes: Any, starts: Any, first: int, last: int, seeds: Any, kinds: Any) -> None:
    work = works[0]
    child, piece = work.child, work.piece
    for job in range(first, last):
        work.seed, piece.length = seeds[job], 0
        load(work, child, nodes, starts, job)
        kind = kinds[below(work, len(kinds))]
        at_leaf = kind not in (_NEURON_TO_LEAF, _REPLACE_NEURON) or not count_neurons(child) or work.misfit > 0
        at = _draw(work, child, at_leaf)
        root = child.roots[tree_at(child, at)]
        measure_depths(work, child, root)
        if kind == _CHANGE_INPUT:
            child.nodes[at].index = below(work, work.n_inputs)
        elif kind == _CHANGE_ALL_INPUTS:
            for leaf in range(child.length):
                if child.nodes[leaf].op == op.INPUT:
                    child.nodes[leaf].index = below(work, work.n_inputs)
        elif kind == _NEURON_TO_LEAF and at != root:
            append_neural_leaf(work, piece)
        elif kind == _DELETE_LEAF and at != root:
            remove_child(work, child, at)
        elif kind in (_LEAF_TO_SUBTREE, _REPLACE_NEURON) and work.depths[at] < work.max_depth:
            grow_neuron(work, piece, min(work.max_depth - work.depths[at], work.init_high), at == root)
        if piece.length:
            graft(child, at, piece, 0)
        finish(work, child)
