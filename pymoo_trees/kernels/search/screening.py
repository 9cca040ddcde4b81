"""Mutation that looks before it leaps: many random edits are scored on the residuals, and the best one is made."""

from typing import Any

from pymoo_trees.kernels.genomes.limits import limit_modular
from pymoo_trees.kernels.runtime.buffer import graft
from pymoo_trees.kernels.runtime.chance import below, uniform
from pymoo_trees.kernels.runtime.jit import inner
from pymoo_trees.kernels.search.edits import add_term, insert_subtree, replace_function, rewrite_term
from pymoo_trees.kernels.search.gains import prepare
from pymoo_trees.kernels.search.pruning import drop_term, round_constant
from pymoo_trees.kernels.search.term_moves import free_tree, merge_terms
from pymoo_trees.kernels.tape.steps import has_room, lower
from pymoo_trees.trees.nodes import INPUT

_ROOM = 320  # steps that one candidate may take
_ADD, _SWAP, _MERGE, _REWRITE, _SHRINK, _INSERT, _DROP = range(7)  # as in `EditShares`; the rest round a constant


@inner
def _new_term(work: Any, n_trials: int, thrift: float, replaces: bool) -> None:
    tree = free_tree(work)
    if work.tape.n_outputs and (tree < 0 or replaces):
        tree = drop_term(work)
        if not lower(work, True):
            return
    if tree >= 0 and prepare(work):
        add_term(work, tree, n_trials, thrift)
        if _apply_best(work):
            work.child.nodes[work.screening.best_position].closed = 0


@inner
def _change_term(work: Any, n_trials: int, thrift: float, shrinks: bool, merges: bool) -> None:
    tape = work.tape
    merged = merge_terms(work) if merges else -1
    if merged >= 0 and not (lower(work, True) and tape.n_outputs):
        return
    output = below(work.rng, tape.n_outputs)
    for at in range(tape.n_outputs):
        output = at if tape.outputs[at] == merged else output
    tree, tape.n_outputs = tape.outputs[output], tape.n_outputs - 1
    tape.outputs[output] = tape.outputs[tape.n_outputs]
    if prepare(work):
        rewrite_term(work, tree, n_trials // 3 + 1 if shrinks else n_trials, thrift, shrinks, merged >= 0)
        _apply_best(work)


@inner
def _change_function(work: Any, n_trials: int, thrift: float, choice: float) -> None:
    """Trials are judged as if the template had a coefficient and an intercept, for what tuning will make up."""
    tree, work.tape.n_outputs = below(work.rng, work.space.n_unknowns), 0
    if work.tape.live[tree] and prepare(work):
        totals = work.search.edit_totals
        if choice < totals[_SWAP]:
            replace_function(work, tree, 2 * n_trials, thrift)
        else:
            rewrite_term(work, tree, n_trials, thrift, choice >= totals[_REWRITE], choice < totals[_MERGE])
        _apply_best(work)


@inner
def _insert(work: Any, n_trials: int, thrift: float) -> None:
    if prepare(work):
        base = work.tape.n_steps
        for _ in range(1 + n_trials // 8):
            insert_subtree(work, base, 5, thrift)
        _apply_best(work)


@inner
def _apply_best(work: Any) -> bool:
    return work.screening.best_position >= 0 and graft(work.child, work.screening.best_position, work.best, 0)


@inner
def _edit(work: Any, n_trials: int) -> None:
    if not lower(work, True) or not has_room(work.tape, _ROOM):
        return
    choice, thrift = uniform(work.rng), uniform(work.rng)  # thrift is how much this edit minds its size
    totals = work.search.edit_totals
    if work.space.n_unknowns:  # a template has no terms to add or to drop
        if totals[_ADD] / 2 <= choice < totals[_SHRINK]:
            _change_function(work, n_trials, thrift, choice)
        elif choice < totals[_INSERT] or not round_constant(work):
            _insert(work, n_trials, thrift)
    elif not work.tape.n_outputs or choice < totals[_SWAP]:
        _new_term(work, n_trials, thrift, choice >= totals[_ADD])
    elif choice < totals[_SHRINK]:
        _change_term(work, n_trials, thrift, choice >= totals[_REWRITE], choice < totals[_MERGE])
    elif choice < totals[_INSERT]:
        _insert(work, n_trials, thrift)
    elif choice < totals[_DROP] or not round_constant(work):
        drop_term(work)


@inner
def mutate_screened(work: Any, n_trials: int) -> None:
    if work.space.n_unknowns:
        limit_modular(work)
    work.subtree.nodes[0].op = INPUT  # a failed trial looks at it, and must not see the thread's last job
    _edit(work, n_trials)
    while uniform(work.rng) < work.search.further_edit:
        _edit(work, n_trials)
