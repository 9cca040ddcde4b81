"""The one kernel for modular trees on a table. It varies, tunes and scores a child while its rows are in the cache."""

from typing import Any

from pymoo_trees.kernels.runtime.buffer import finish, load
from pymoo_trees.kernels.runtime.jit import inner, kernel
from pymoo_trees.kernels.search.screening import mutate_screened
from pymoo_trees.kernels.search.term_moves import cross_terms
from pymoo_trees.kernels.solve.scoring import score_modular
from pymoo_trees.kernels.solve.tuning import tune_modular

NO_MATE = SKIPPED = -1


@inner
def _is_among(child: Any, nodes: Any, starts: Any) -> bool:
    for genome in range(len(starts) - 1):
        is_same, at = starts[genome + 1] - starts[genome] == child.length, 0
        while is_same and at < child.length:
            a, b = child.nodes[at], nodes[starts[genome] + at]
            is_same = a.op == b.op and a.index == b.index and a.weight == b.weight and a.offset == b.offset
            at += 1
        if is_same:
            return True
    return False


@kernel
def breed_modular(works: Any, nodes: Any, starts: Any, first: int, last: int, *arguments: Any) -> None:
    """A job names a parent and its mate. With `NO_MATE`, the parent is mutated if there are trials.

    Tuning is left out if its turns are `SKIPPED`, and scoring if the results have no rows. A child that is one of the
    given genomes is bred again, while attempts are left. With no seeds, the parents are only scored.
    """
    seeds, parents, n_trials, turns, tolerance, n_attempts, results = arguments
    measures, cases, importances, signatures, coefficients = results
    work = works[0]
    for job in range(first, last):
        load(work, work.child, nodes, starts, parents[job, 0])
        is_lowered = False
        if len(seeds):
            work.rng.seed = seeds[job]
            for attempts_left in range(n_attempts - 1, -1, -1):
                if parents[job, 1] != NO_MATE:
                    load(work, work.mate, nodes, starts, parents[job, 1])
                    cross_terms(work)
                elif n_trials:
                    mutate_screened(work, n_trials)
                if turns != SKIPPED:
                    is_lowered = tune_modular(work, turns, tolerance)
                if not (attempts_left and _is_among(work.child, nodes, starts)):
                    break
                load(work, work.child, nodes, starts, parents[job, 0])
            finish(work.output, work.child)
        if len(measures):
            own = measures[job], cases[job], importances[job], signatures[job], coefficients[job]
            score_modular(work, is_lowered, own)
