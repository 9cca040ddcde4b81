"""Genomes under a template: a tree for each unknown function, one for each named constant, and the outer tree."""

from typing import Any

from pymoo_trees.kernels.runtime.buffer import append, graft
from pymoo_trees.kernels.runtime.chance import below, log_uniform, uniform
from pymoo_trees.kernels.runtime.jit import inner
from pymoo_trees.trees import nodes as op


@inner
def n_searched(space: Any) -> int:
    """How many of the first trees a search may change."""
    return space.n_unknowns if space.n_unknowns else space.n_trees


@inner
def _has_outer_tree(child: Any, outer: Any) -> bool:
    root = child.roots[child.n_trees - 1]
    is_same = child.length - root == outer.length
    for at in range(outer.length * is_same):
        a, b = child.nodes[root + at], outer.nodes[at]
        is_same &= a.op == b.op and a.index == b.index and a.weight == b.weight and a.offset == b.offset
    return is_same


@inner
def restore_outer_form(work: Any) -> bool:
    """True if anything had to change, beyond rounding."""
    child, subtree, last = work.child, work.subtree, work.space.n_trees - 1
    has_changed = not _has_outer_tree(child, work.outer)
    if has_changed:
        graft(child, child.roots[last], work.outer, 0)
    for tree in range(last + 1):
        root = child.nodes[child.roots[tree]]
        is_named = work.space.n_unknowns <= tree < last
        if is_named and root.op != op.CONSTANT:
            subtree.length, has_changed = 0, True
            append(subtree, op.CONSTANT, 0, 0).offset = log_uniform(work.rng, 0.1, 10.0)
            graft(child, child.roots[tree], subtree, 0)
        has_changed |= root.closed != (tree < last)
        root.closed = tree < last
    return has_changed


@inner
def free_scales(work: Any) -> None:
    """With no linear model above them, new functions need constants of their own to reach the target's size."""
    chosen = below(work.rng, work.space.n_unknowns)
    for tree in range(work.space.n_unknowns):
        root = work.child.nodes[work.child.roots[tree]]
        if root.op != op.CONSTANT and (tree == chosen or uniform(work.rng) < 0.3):
            root.weight, root.offset = log_uniform(work.rng, 0.5, 2.0), uniform(work.rng) * below(work.rng, 2)
