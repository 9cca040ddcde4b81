"""Crossover and mutation of modular genomes that need no table. A pair of parents is two genomes in a row."""

from typing import Any

from pymoo_trees.kernels.genomes.buffer import copy_tree, exchange, finish, finish_if, graft, load
from pymoo_trees.kernels.genomes.growth import grow
from pymoo_trees.kernels.runtime.chance import below, log_uniform, normal, uniform
from pymoo_trees.kernels.runtime.jit import inner, kernel
from pymoo_trees.trees import nodes as op


@inner
def draw_position(work: Any, draft: Any, tree: int) -> int:
    return draft.roots[tree] + below(work, draft.roots[tree + 1] - draft.roots[tree])


@inner
def _tree_of_round(work: Any, rates: Any, turn: int) -> int:
    """One rate means as many rounds as trees, each at a random tree; else each tree has its own rate. -1 is none."""
    if uniform(work) >= rates[turn % len(rates)]:
        return -1
    return turn if len(rates) > 1 else below(work, work.n_trees)


@kernel
def cross_subtrees(
    works: Any, nodes: Any, starts: Any, first: int, last: int, seeds: Any, rates: Any, layer: int
) -> None:
    """A tree crosses with one from the same run of `layer` trees."""
    work = works[0]
    for job in range(first, last):
        work.seed = seeds[job]
        load(work, work.child, nodes, starts, 2 * job)
        load(work, work.mate, nodes, starts, 2 * job + 1)
        for turn in range(work.n_trees):
            tree = _tree_of_round(work, rates, turn)
            if tree >= 0:
                lowest = tree - tree % layer
                partner = lowest + below(work, min(layer, work.n_trees - lowest))
                exchange(work, draw_position(work, work.child, tree), draw_position(work, work.mate, partner))
        finish(work, work.child)
        finish(work, work.mate)


@kernel
def mutate_subtrees(
    works: Any, nodes: Any, starts: Any, first: int, last: int, seeds: Any, rates: Any, guide: Any
) -> None:
    work = works[0]
    for job in range(first, last):
        work.seed = seeds[job]
        has_changed = False
        for turn in range(work.n_trees):
            tree = _tree_of_round(work, rates, turn)
            if tree >= 0:
                if not has_changed:
                    load(work, work.child, nodes, starts, job)
                work.piece.length, has_changed = 0, True
                grow(work, work.piece, tree, below(work, 3), True, guide)
                graft(work.child, draw_position(work, work.child, tree), work.piece, 0)
        finish_if(work, has_changed)


@kernel
def take_trees(works: Any, nodes: Any, starts: Any, first: int, last: int, taken: Any) -> None:
    """The first of each pair, with the second's trees where `taken` says so."""
    work = works[0]
    for job in range(first, last):
        load(work, work.child, nodes, starts, 2 * job)
        load(work, work.mate, nodes, starts, 2 * job + 1)
        for tree in range(work.n_trees):
            if taken[job, tree]:
                copy_tree(work.child, tree, work.mate, tree)
        finish(work, work.child)


@kernel
def mutate_constants(works: Any, nodes: Any, starts: Any, first: int, last: int, seeds: Any) -> None:
    """Nudge about two weights or offsets, by steps of many sizes."""
    work = works[0]
    child = work.child
    for job in range(first, last):
        work.seed = seeds[job]
        load(work, child, nodes, starts, job)
        for _ in range(1 + below(work, 3)):
            node, step = child.nodes[below(work, child.length)], log_uniform(work, 0.01, 1.0) * normal(work)
            has_offset = node.op == op.CONSTANT or (node.offset != 0 or uniform(work) < 0.2)
            if work.neural:
                has_offset = node.op != op.INPUT and (work.bias or node.op == op.GAUSSIAN_NEURON)
            if node.op == op.CONSTANT or (has_offset and uniform(work) < 0.5):
                node.offset += step * (abs(node.offset) + 0.5)
            else:
                node.weight += step * (abs(node.weight) + 0.1)
        finish(work, child)
