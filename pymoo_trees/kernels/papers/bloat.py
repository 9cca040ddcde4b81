"""The two baselines that edit trees: prune-and-plant and dynamic subtree approximation."""

import math
from typing import Any

from pymoo_trees.kernels.genomes.growth import append_terminal, draw_terminal, grow
from pymoo_trees.kernels.genomes.variation import draw_position
from pymoo_trees.kernels.runtime.buffer import append, finish, graft, load, measure_depths, subtree_end
from pymoo_trees.kernels.runtime.chance import below
from pymoo_trees.kernels.runtime.jit import inner, kernel
from pymoo_trees.kernels.runtime.simd import rowsum
from pymoo_trees.kernels.runtime.table import root_weights, rows_in
from pymoo_trees.kernels.tape.instructions import values_of
from pymoo_trees.kernels.tape.steps import lower, lower_range, run
from pymoo_trees.trees import nodes as op

_dot = rowsum(lambda s, a, b: s * s * a * b)


@kernel
def prune_and_plant(works: Any, nodes: Any, starts: Any, first: int, last: int, seeds: Any) -> None:
    """Two genomes from each: one that loses a branch of every tree, and one whose trees are those branches."""
    work = works[0]
    space, rng, subtree = work.space, work.rng, work.subtree
    child, clone = work.child, work.mate
    for job in range(first, last):
        rng.seed = seeds[job]
        load(work, child, nodes, starts, job)
        load(work, clone, nodes, starts, job)
        for tree in range(space.n_trees):
            branch = count = 0
            for at in range(child.roots[tree] + 1, child.roots[tree + 1]):
                count += child.nodes[at].arity > 0
                branch = at if child.nodes[at].arity and not below(rng, count) else branch
            if count:
                graft(clone, clone.roots[tree], child, branch)
                subtree.length = 0
                append_terminal(space, rng, subtree, draw_terminal(space, rng, tree))
                graft(child, branch, subtree, 0)
        finish(work.output, child)
        finish(work.output, clone)


@inner
def _evaluate(work: Any, buffer: Any, start: int, tree: int) -> int:
    tape = work.tape
    first = tape.n_steps
    if not lower_range(work.space, tape, buffer, start, subtree_end(buffer, start), tree):
        return -1
    run(work.table, tape, 0, first, tape.n_steps)
    return tape.n_steps - 1


@kernel
def approximate_subtrees(
    works: Any, nodes: Any, starts: Any, first: int, last: int, seeds: Any, size: float, no_guide: Any
) -> None:
    """In each tree of more than `size` nodes, a scaled random tree takes the place of a larger subtree."""
    work = works[0]
    space, table, rng, editing, tape = work.space, work.table, work.rng, work.editing, work.tape
    child, subtree, rows = work.child, work.subtree, rows_in(table, 0)
    for job in range(first, last):
        rng.seed = seeds[job]
        load(work, child, nodes, starts, job)
        for tree in range(space.n_trees):
            position = draw_position(rng, child, tree)
            old_size = subtree_end(child, position) - position
            if child.roots[tree + 1] - child.roots[tree] <= size or old_size <= 3:
                continue
            for _ in range(1000):
                subtree.length = 0
                append(subtree, op.MUL, 2, 0)
                append(subtree, op.CONSTANT, 0, 0)
                grow(work, subtree, tree, below(rng, 3), True, no_guide, False)
                if subtree.length - 2 <= old_size - 3:
                    break
            tape.n_steps = tape.height = tape.keeps_values = 0
            if space.end_module[tree] > space.first_module[tree]:
                if not lower(work, False) or not tape.live[tree]:
                    continue
                run(table, tape, 0, 0, tape.n_steps)
            old, new = _evaluate(work, child, position, tree), _evaluate(work, subtree, 2, tree)
            if min(old, new) >= 0:
                s, values = root_weights(table, 0), values_of(tape, new)
                scale = _dot(rows, s, values, values_of(tape, old)) / _dot(rows, s, values, values)
                subtree.nodes[1].offset = scale if abs(scale) < math.inf else 0.0
                measure_depths(editing, child, child.roots[tree])
                depth = editing.depths[position]
                if depth + measure_depths(editing, subtree, 0) <= space.max_depth:
                    graft(child, position, subtree, 0)
        finish(work.output, child)
