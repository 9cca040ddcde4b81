"""MMTGP's whole mating in one call, and what guides its mutation."""

from typing import Any

from pymoo_trees.kernels.genomes.limits import limit_modular, restore_from_parents
from pymoo_trees.kernels.genomes.variation import copy_trees, regrow_subtrees, swap_subtrees
from pymoo_trees.kernels.runtime.buffer import copy_genome, copy_tree, finish, load
from pymoo_trees.kernels.runtime.chance import below
from pymoo_trees.kernels.runtime.jit import kernel
from pymoo_trees.trees import nodes as op


@kernel
def mate_modular(works: Any, nodes: Any, starts: Any, first: int, last: int, *arguments: Any) -> None:
    """Two children for each job. Each of its two `parents` comes with a donor, whose `taken` trees it gets first."""
    seeds, parents, taken, is_macro, crossover_rates, layer, mutation_rates, guide = arguments
    work = works[0]
    rng, child, mate = work.rng, work.child, work.mate
    for job in range(first, last):
        rng.seed = seeds[job]
        for side, parent in enumerate((work.parent, work.other_parent)):
            load(work, parent, nodes, starts, parents[job, side, 0])
            load(work, mate, nodes, starts, parents[job, side, 1])
            copy_trees(parent, mate, taken[job, side])
        copy_genome(child, work.parent)
        copy_genome(mate, work.other_parent)
        if is_macro[job]:
            one, other = below(rng, work.space.n_trees), below(rng, work.space.n_trees)
            for tree in range(min(one, other), max(one, other) + 1):
                copy_tree(child, tree, work.other_parent, tree)
                copy_tree(mate, tree, work.parent, tree)
        else:
            swap_subtrees(work, crossover_rates, layer)
        for side in range(2):
            if side:
                copy_genome(child, mate)
            if not is_macro[job]:
                regrow_subtrees(work, mutation_rates, guide)
                restore_from_parents(work)
            limit_modular(work)
            finish(work.output, child)


@kernel
def weigh_terminals(works: Any, nodes: Any, starts: Any, first: int, last: int, importances: Any, totals: Any) -> None:
    """Add each tree's importance to its index's total for each of its leaves, numbered as in `append_terminal`."""
    work = works[0]
    child, n_inputs = work.child, work.space.n_inputs
    for job in range(first, last):
        load(work, child, nodes, starts, job)
        for tree in range(child.n_trees):
            for at in range(child.roots[tree], child.roots[tree + 1]):
                node = child.nodes[at]
                terminal = node.index + (0 if node.op == op.INPUT else n_inputs + (node.op == op.MODULE))
                if node.op <= op.MODULE and 0 <= terminal < totals.shape[1]:
                    totals[tree, terminal] += importances[job, tree]
