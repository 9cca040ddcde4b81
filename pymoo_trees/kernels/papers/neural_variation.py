"""MONT's crossover and mutations. None changes an existing weight."""

from typing import Any

from pymoo_trees.kernels.genomes.growth import append_neural_leaf, draw_input, grow_neuron
from pymoo_trees.kernels.runtime.buffer import (
    exchange,
    finish,
    graft,
    load,
    measure_depths,
    splice,
    subtree_end,
    tree_at,
)
from pymoo_trees.kernels.runtime.chance import below
from pymoo_trees.kernels.runtime.jit import inner, kernel
from pymoo_trees.trees import nodes as op

MUTATIONS = ("change_input", "change_all_inputs", "neuron_to_leaf", "leaf_to_subtree", "delete_leaf", "replace_neuron")
_CHANGE_INPUT, _CHANGE_ALL_INPUTS, _NEURON_TO_LEAF, _LEAF_TO_SUBTREE, _DELETE_LEAF, _REPLACE_NEURON = range(6)


@inner
def count_neurons(buffer: Any) -> int:
    count = 0
    for at in range(buffer.length):
        count += buffer.nodes[at].op != op.INPUT
    return count


@inner
def _draw(rng: Any, buffer: Any, is_leaf: bool) -> int:
    while True:
        at = below(rng, buffer.length)
        if (buffer.nodes[at].arity == 0) == is_leaf:
            return at


@inner
def parent_of(buffer: Any, position: int) -> int:
    """The position of the parent of a node that is not a root."""
    pending = 0
    while True:
        position -= 1
        pending += 1 - buffer.nodes[position].arity
        if pending <= 0:
            return position


@inner
def remove_child(space: Any, buffer: Any, position: int) -> bool:
    parent = buffer.nodes[parent_of(buffer, position)]
    if parent.arity <= space.min_arity:
        return False
    parent.arity -= 1
    return splice(buffer, position, subtree_end(buffer, position), buffer, 0, 0)


@kernel
def cross_neurons(works: Any, nodes: Any, starts: Any, first: int, last: int, seeds: Any) -> None:
    work = works[0]
    rng, child, mate, output = work.rng, work.child, work.mate, work.output
    for job in range(first, last):
        rng.seed = seeds[job]
        load(work, child, nodes, starts, 2 * job)
        load(work, mate, nodes, starts, 2 * job + 1)
        if not output.misfit and min(count_neurons(child), count_neurons(mate)) > work.space.n_trees:
            exchange(work, _draw(rng, child, False), _draw(rng, mate, False))
        finish(output, child)
        finish(output, mate)


@kernel
def mutate_neurons(works: Any, nodes: Any, starts: Any, first: int, last: int, seeds: Any, kinds: Any) -> None:
    work = works[0]
    space, rng, editing = work.space, work.rng, work.editing
    child, subtree = work.child, work.subtree
    for job in range(first, last):
        rng.seed, subtree.length = seeds[job], 0
        load(work, child, nodes, starts, job)
        kind = kinds[below(rng, len(kinds))]
        at_leaf = kind not in (_NEURON_TO_LEAF, _REPLACE_NEURON) or not count_neurons(child) or work.output.misfit > 0
        at = _draw(rng, child, at_leaf)
        root = child.roots[tree_at(child, at)]
        measure_depths(editing, child, root)
        if kind == _CHANGE_INPUT:
            child.nodes[at].index = draw_input(space, rng)
        elif kind == _CHANGE_ALL_INPUTS:
            for leaf in range(child.length):
                if child.nodes[leaf].op == op.INPUT:
                    child.nodes[leaf].index = draw_input(space, rng)
        elif kind == _NEURON_TO_LEAF and at != root:
            append_neural_leaf(space, rng, subtree)
        elif kind == _DELETE_LEAF and at != root:
            remove_child(space, child, at)
        elif kind in (_LEAF_TO_SUBTREE, _REPLACE_NEURON) and editing.depths[at] < space.max_depth:
            grow_neuron(work, subtree, min(space.max_depth - editing.depths[at], space.init_high), at == root)
        if subtree.length:
            graft(child, at, subtree, 0)
        finish(work.output, child)
