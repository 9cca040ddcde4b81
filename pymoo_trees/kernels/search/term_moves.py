"""Moving whole terms: within a child, or from its mate."""

import math
from typing import Any

from pymoo_trees.kernels.genomes.tidy import rescale, tidy
from pymoo_trees.kernels.runtime.buffer import copy_tree, extend, graft
from pymoo_trees.kernels.runtime.chance import below
from pymoo_trees.kernels.runtime.jit import inner
from pymoo_trees.kernels.search.pruning import drop_term
from pymoo_trees.kernels.search.subtrees import join
from pymoo_trees.kernels.solve import ridge
from pymoo_trees.kernels.tape.steps import lower
from pymoo_trees.trees import nodes as op


@inner
def free_tree(work: Any) -> int:
    """A random tree that is not in use, or -1."""
    found, count = -1, 0
    for tree in range(work.space.n_trees):
        is_constant = work.child.nodes[work.child.roots[tree]].op == op.CONSTANT
        if not work.tape.is_read[tree] and (not work.tape.live[tree] or is_constant):
            count += 1
            found = tree if not below(work.rng, count) else found
    return found


@inner
def merge_terms(work: Any) -> int:
    """Make a few terms one sum, so that a function can then act on them together. Returns its tree, or -1."""
    rng, operand, tape = work.rng, work.operand, work.tape
    child, subtree, n_left = work.child, work.subtree, tape.n_outputs
    wanted = 2 + below(rng, min(n_left, 6) - 1) * below(rng, 2)
    if n_left < 2 or not work.space.allowed[op.ADD] or not ridge.fit(work) < math.inf:
        return -1
    subtree.length, target, tree = 0, below(rng, work.table.n_targets), -1
    for output in range(tape.n_outputs):
        if below(rng, n_left - output) < wanted and not tape.is_read[tape.outputs[output]]:
            tree, wanted = tape.outputs[output], wanted - 1
            operand.length = 0
            term = extend(operand if subtree.length else subtree, child, child.roots[tree])
            rescale(term, work.solver.beta[target, 1 + output], 0.0)
            if operand.length:
                join(work, op.ADD, 2, 0, False)
            child.nodes[child.roots[tree]].closed = 1
    if tree >= 0:
        graft(child, child.roots[tree], subtree, 0)
        child.nodes[child.roots[tree]].closed = 0
        tidy(work)
    return tree


@inner
def _adopt_terms(work: Any, child: Any, mate: Any) -> int:
    """Give the child up to three of the mate's terms that read no module, and count them."""
    n_open = count = 0
    for tree in range(work.space.n_trees):
        n_open += not mate.nodes[mate.roots[tree]].closed
    wanted = 1 + below(work.rng, 3)
    for tree in range(work.space.n_trees):
        root = mate.roots[tree]
        if not mate.nodes[root].closed:
            is_taken, n_open = below(work.rng, n_open) < wanted - count, n_open - 1
            for at in range(root, mate.roots[tree + 1]):
                is_taken &= mate.nodes[at].op != op.MODULE
            place = free_tree(work) if is_taken else -1
            if place >= 0 and graft(child, child.roots[place], mate, root):
                child.nodes[child.roots[place]].closed, work.tape.live[place] = 0, 1
                count += 1
    return count


@inner
def cross_terms(work: Any) -> None:
    """The child takes some terms of the mate, and loses about as many that help least.

    Under a template, it takes one of the mate's functions.
    """
    if work.space.n_unknowns:
        tree = below(work.rng, work.space.n_unknowns)
        copy_tree(work.child, tree, work.mate, tree)
    elif lower(work, True):
        for _ in range(_adopt_terms(work, work.child, work.mate) - below(work.rng, 2)):
            if lower(work, True):
                drop_term(work)
