"""Mutation that looks before it leaps: many random edits are scored on the residuals, and the best one is made."""

from typing import Any

from pymoo_trees.kernels.genomes.buffer import finish, graft, load
from pymoo_trees.kernels.runtime.chance import below, uniform
from pymoo_trees.kernels.runtime.jit import inner, kernel
from pymoo_trees.kernels.search.edits import add_term, insert_piece, rewrite_term
from pymoo_trees.kernels.search.gains import prepare
from pymoo_trees.kernels.search.pruning import drop_term, round_constant
from pymoo_trees.kernels.search.terms import free_tree, merge_terms
from pymoo_trees.kernels.tape.steps import has_room, lower

_ROOM = 320  # steps that one candidate may take
# Running totals of each edit's share. The rest round a constant.
_ADD, _SWAP, _MERGE, _REWRITE, _SHRINK, _INSERT, _DROP = 0.25, 0.35, 0.41, 0.6, 0.67, 0.87, 0.94
_ONE_MORE = 0.1  # the chance of a further edit


@inner
def _new_term(work: Any, n_trials: int, thrift: float, replaces: bool) -> None:
    tree = free_tree(work)
    if work.n_outputs and (tree < 0 or replaces):
        tree = drop_term(work)
        if not lower(work, True):
            return
    if tree >= 0 and prepare(work):
        add_term(work, tree, n_trials, thrift)
        if _apply_best(work):
            work.child.nodes[work.best_position].closed = 0


@inner
def _change_term(work: Any, n_trials: int, thrift: float, shrinks: bool, merges: bool) -> None:
    merged = merge_terms(work) if merges else -1
    if merged >= 0 and not (lower(work, True) and work.n_outputs):
        return
    output = below(work, work.n_outputs)
    for at in range(work.n_outputs):
        output = at if work.outputs[at] == merged else output
    tree, work.n_outputs = work.outputs[output], work.n_outputs - 1
    work.outputs[output] = work.outputs[work.n_outputs]
    if prepare(work):
        rewrite_term(work, tree, n_trials // 3 + 1 if shrinks else n_trials, thrift, shrinks, merged >= 0)
        _apply_best(work)


@inner
def _apply_best(work: Any) -> bool:
    return work.best_position >= 0 and graft(work.child, work.best_position, work.best, 0)


@inner
def _edit(work: Any, n_trials: int) -> None:
    if not lower(work, True) or not has_room(work, _ROOM):
        return
    choice, thrift = uniform(work), uniform(work)  # thrift is how much this edit minds its size
    if not work.n_outputs or choice < _SWAP:
        _new_term(work, n_trials, thrift, choice >= _ADD)
    elif choice < _SHRINK:
        _change_term(work, n_trials, thrift, choice >= _REWRITE, choice < _MERGE)
    elif choice < _INSERT:
        if prepare(work):
            base = work.n_steps
            for _ in range(1 + n_trials // 8):
                insert_piece(work, base, 5, thrift)
            _apply_best(work)
    elif choice < _DROP or not round_constant(work):
        drop_term(work)


@kernel
def mutate_screened(works: Any, nodes: Any, starts: Any, first: int, last: int, seeds: Any, n_trials: int) -> None:
    work = works[0]
    for job in range(first, last):
        work.seed = seeds[job]
        load(work, work.child, nodes, starts, job)
        work.mate.n_trees = 0
        _edit(work, n_trials)
        while uniform(work) < _ONE_MORE:
            _edit(work, n_trials)
        finish(work, work.child)
