"""The two baselines that edit trees: prune-and-plant and dynamic subtree approximation."""

import math
from typing import Any

from pymoo_trees.kernels.genomes.buffer import append, finish, graft, load, measure_depths, subtree_end
from pymoo_trees.kernels.genomes.growth import append_terminal, draw_terminal, grow
from pymoo_trees.kernels.genomes.variation import draw_position
from pymoo_trees.kernels.runtime.chance import below
from pymoo_trees.kernels.runtime.jit import inner, kernel
from pymoo_trees.kernels.runtime.simd import rowsum
from pymoo_trees.kernels.tape.steps import lower, lower_range, root_weights, rows_in, run, values_of
from pymoo_trees.trees import nodes as op

_dot = rowsum(lambda s, a, b: s * s * a * b)


@kernel
def prune_and_plant(works: Any, nodes: Any, starts: Any, first: int, last: int, seeds: Any) -> None:
    """Two genomes from each: one that loses a branch of every tree, and one whose trees are those branches."""
    work = works[0]
    child, clone = work.child, work.mate
    for job in range(first, last):
        work.seed = seeds[job]
        load(work, child, nodes, starts, job)
        load(work, clone, nodes, starts, job)
        for tree in range(work.n_trees):
            branch = count = 0
            for at in range(child.roots[tree] + 1, child.roots[tree + 1]):
                count += child.nodes[at].arity > 0
                branch = at if child.nodes[at].arity and not below(work, count) else branch
            if count:
                graft(clone, clone.roots[tree], child, branch)
                work.piece.length = 0
                append_terminal(work, work.piece, draw_terminal(work, tree))
                graft(child, branch, work.piece, 0)
        finish(work, child)
        finish(work, clone)


@inner
def _evaluate(work: Any, draft: Any, start: int, tree: int) -> int:
    first = work.n_steps
    if not lower_range(work, draft, start, subtree_end(draft, start), tree):
        return -1
    run(work, 0, first, work.n_steps)
    return work.n_steps - 1


@kernel
def approximate_subtrees(
    works: Any, nodes: Any, starts: Any, first: int, last: int, seeds: Any, size: float, no_guide: Any
) -> None:
    """In each tree of more than `size` nodes, a scaled random tree takes the place of a larger subtree."""
    work = works[0]
    child, piece, rows = work.child, work.piece, rows_in(work, 0)
    for job in range(first, last):
        work.seed = seeds[job]
        load(work, child, nodes, starts, job)
        for tree in range(work.n_trees):
            position = draw_position(work, child, tree)
            old_size = subtree_end(child, position) - position
            if child.roots[tree + 1] - child.roots[tree] <= size or old_size <= 3:
                continue
            for _ in range(1000):
                piece.length = 0
                append(piece, op.MUL, 2, 0)
                append(piece, op.CONSTANT, 0, 0)
                grow(work, piece, tree, below(work, 3), True, no_guide)
                if piece.length - 2 <= old_size - 3:
                    break
            work.n_steps = work.height = work.keeps_values = 0
            if work.end_module[tree] > work.first_module[tree]:
                if not lower(work, False) or not work.live[tree]:
                    continue
                run(work, 0, 0, work.n_steps)
            old, new = _evaluate(work, child, position, tree), _evaluate(work, piece, 2, tree)
            if min(old, new) >= 0:
                s, values = root_weights(work, 0), values_of(work, new)
                scale = _dot(rows, s, values, values_of(work, old)) / _dot(rows, s, values, values)
                piece.nodes[1].offset = scale if abs(scale) < math.inf else 0.0
                measure_depths(work, child, child.roots[tree])
                depth = work.depths[position]
                if depth + measure_depths(work, piece, 0) <= work.max_depth:
                    graft(child, position, piece, 0)
        finish(work, child)
