"""Crossover and mutation of modular genomes that need no table. A pair of parents is two genomes in a row."""

from typing import Any

from pymoo_trees.kernels.genomes.growth import grow
from pymoo_trees.kernels.runtime.buffer import copy_tree, exchange, finish, finish_if, graft, is_condition, load
from pymoo_trees.kernels.runtime.chance import below, log_uniform, normal, uniform
from pymoo_trees.kernels.runtime.jit import inner, kernel
from pymoo_trees.trees import nodes as op


@inner
def draw_position(rng: Any, buffer: Any, tree: int) -> int:
    return buffer.roots[tree] + below(rng, buffer.roots[tree + 1] - buffer.roots[tree])


@inner
def _tree_of_round(space: Any, rng: Any, rates: Any, turn: int) -> int:
    """One rate means as many rounds as trees, each at a random tree; else each tree has its own rate. -1 is none."""
    if uniform(rng) >= rates[turn % len(rates)]:
        return -1
    return turn if len(rates) > 1 else below(rng, space.n_trees)


@inner
def swap_subtrees(work: Any, rates: Any, layer: int) -> None:
    """Between the child and the mate. A tree crosses with one from the same run of `layer` trees."""
    space, rng = work.space, work.rng
    for turn in range(space.n_trees):
        tree = _tree_of_round(space, rng, rates, turn)
        if tree >= 0:
            lowest = tree - tree % layer
            partner = lowest + below(rng, min(layer, space.n_trees - lowest))
            exchange(work, draw_position(rng, work.child, tree), draw_position(rng, work.mate, partner))


@kernel
def cross_subtrees(
    works: Any, nodes: Any, starts: Any, first: int, last: int, seeds: Any, rates: Any, layer: int
) -> None:
    work = works[0]
    for job in range(first, last):
        work.rng.seed = seeds[job]
        load(work, work.child, nodes, starts, 2 * job)
        load(work, work.mate, nodes, starts, 2 * job + 1)
        swap_subtrees(work, rates, layer)
        finish(work.output, work.child)
        finish(work.output, work.mate)


@inner
def regrow_subtrees(work: Any, rates: Any, guide: Any) -> bool:
    """True if the child was changed."""
    rng, subtree, has_changed = work.rng, work.subtree, False
    for turn in range(work.space.n_trees):
        tree = _tree_of_round(work.space, rng, rates, turn)
        if tree >= 0:
            subtree.length, has_changed = 0, True
            grow(work, subtree, tree, below(rng, 3), True, guide, False)
            position = draw_position(rng, work.child, tree)
            if work.space.n_comparisons and is_condition(work.child, work.child.roots[tree], position):
                subtree.length = 0
                grow(work, subtree, tree, below(rng, 3), True, guide, True)
            graft(work.child, position, subtree, 0)
    return has_changed


@kernel
def mutate_subtrees(
    works: Any, nodes: Any, starts: Any, first: int, last: int, seeds: Any, rates: Any, guide: Any
) -> None:
    work = works[0]
    for job in range(first, last):
        work.rng.seed = seeds[job]
        load(work, work.child, nodes, starts, job)
        finish_if(work.child, work.output, regrow_subtrees(work, rates, guide))


@inner
def copy_trees(buffer: Any, source: Any, taken: Any) -> None:
    for tree in range(len(taken)):
        if taken[tree]:
            copy_tree(buffer, tree, source, tree)


@kernel
def take_trees(works: Any, nodes: Any, starts: Any, first: int, last: int, taken: Any) -> None:
    """The first of each pair, with the second's trees where `taken` says so."""
    work = works[0]
    for job in range(first, last):
        load(work, work.child, nodes, starts, 2 * job)
        load(work, work.mate, nodes, starts, 2 * job + 1)
        copy_trees(work.child, work.mate, taken[job])
        finish(work.output, work.child)


@kernel
def mutate_constants(works: Any, nodes: Any, starts: Any, first: int, last: int, seeds: Any) -> None:
    """Nudge about two weights or offsets, by steps of many sizes."""
    work = works[0]
    rng = work.rng
    child = work.child
    for job in range(first, last):
        rng.seed = seeds[job]
        load(work, child, nodes, starts, job)
        for _ in range(1 + below(rng, 3)):
            node, step = child.nodes[below(rng, child.length)], log_uniform(rng, 0.01, 1.0) * normal(rng)
            has_offset = node.op == op.CONSTANT or (node.offset != 0 or uniform(rng) < 0.2)
            if work.space.neural:
                has_offset = node.op != op.INPUT and (work.space.bias or node.op == op.GAUSSIAN_NEURON)
            if node.op == op.CONSTANT or (has_offset and uniform(rng) < 0.5):
                node.offset += step * (abs(node.offset) + 0.5)
            else:
                node.weight += step * (abs(node.weight) + 0.1)
        finish(work.output, child)
