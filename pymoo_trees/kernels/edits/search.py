"""A pool of formulas, in which one after another is grown by the best edits, and its best children are pruned."""

import math
from typing import Any

from pymoo_trees.kernels.edits import bank, screening
from pymoo_trees.kernels.edits.evaluation import column, compute, log_size
from pymoo_trees.kernels.edits.fitting import fit, keep, least_loss, score
from pymoo_trees.kernels.edits.pruning import DROP, N_REWRITINGS, drop, polish, prune, rewrite, shorten
from pymoo_trees.kernels.edits.records import (
    BRACKET,
    CALL,
    COLUMN,
    EXACT,
    FORBIDDEN,
    N_POLISHED,
)
from pymoo_trees.kernels.edits.screening import ADD, BEND, MULTIPLY, RAISE
from pymoo_trees.kernels.edits.structure import (
    add_bracket,
    add_columns,
    add_term,
    append,
    children,
    copy,
    enclose,
    graft,
    loosen,
)
from pymoo_trees.kernels.runtime import chance
from pymoo_trees.kernels.runtime.jit import inner, kernel
from pymoo_trees.trees.nodes import EXP

PREPARE, STOCK, EVALUATE, ADOPT, GROW, SHORTEN = range(6)
_DROPPED_SHARE = 0.35  # of the parents
_N_TRIED = 5  # edits of a parent
_STEPS = 20
_NEAR = 2.0  # times the best loss at a price
_LEAST_CAP, _MOST_CAP = 14.0, 95.0  # on a parent's price
_MOST_ADDED = 8  # terms at once
_CORRECTIONS = (1.0, -1.0, -0.5)  # powers of 1 + c*g
_EXPONENTIAL, _REPLACED, _BESIDE, _N_VARIANTS = range(len(_CORRECTIONS), len(_CORRECTIONS) + 4)


@kernel
def run(works: Any, job: int, count: int) -> None:
    """EVALUATE, ADOPT and SHORTEN act on `parent`. GROW takes `count` parents, or fewer if a child is exact."""
    work = works[0]
    if job == PREPARE:
        for at in range(work.n_columns):
            log_size(work.rows, column(work, work.column_logs, at), column(work, work.columns, at))
    elif job == STOCK:
        bank.stock(work)
    elif job == EVALUATE:
        compute(work, work.parent)
    elif job == ADOPT:
        _adopt(work, work.parent, count)
    elif job == SHORTEN and fit(work, work.parent, _STEPS, math.inf):
        shorten(work, work.parent)
    for _ in range(count if job == GROW else 0):
        if _choose_parent(work) and _grow(work):
            return


@inner
def _adopt(work: Any, tree: Any, prunes: int) -> None:
    """A formula from elsewhere. If it `prunes`, that is only where it comes near the pool's best."""
    if fit(work, tree, 4, math.inf) and loosen(work, tree, False, False):
        bar = _NEAR * least_loss(work, tree.price) if prunes else math.inf
        if fit(work, tree, 4 * _STEPS, bar):
            keep(work, tree)
        if prunes and tree.loss < bar:
            prune(work, tree, work.evidence, 2)


@inner
def _choose_parent(work: Any) -> bool:
    """The best under a random cap on price, so that small formulas get work while large approximations fit better."""
    cap = chance.log_uniform(work, _LEAST_CAP, _MOST_CAP)
    evidence = work.evidence * chance.log_uniform(work, 0.2, 1.5)
    best, least = 0, math.inf
    for at in range(len(work.pool)):
        member = work.pool[at]
        value = score(member, evidence) + member.visits * (3 + 0.2 * evidence)
        if value < least and (member.price < cap or least == math.inf):
            best, least = at, value
    work.pool[best].visits += 1
    copy(work.parent, work.pool[best])
    return least < math.inf


@inner
def _vary_parent(work: Any) -> None:
    """A parent is often seen otherwise before it is grown: with other brackets, less a part, or with free powers."""
    parent, other = work.parent, work.rewritten
    n_changes = chance.below(work, 4) - 1
    for _ in range(20):
        kind, at = chance.below(work, N_REWRITINGS), chance.below(work, parent.length)
        if n_changes > 0 and rewrite(work, other, parent, kind, at) and fit(work, other, _STEPS, math.inf):
            keep(work, other)
            copy(parent, other)
            n_changes -= 1
    if chance.uniform(work) < _DROPPED_SHARE and _drop_dear_part(work):
        return
    draw = chance.uniform(work)
    copy(other, parent)
    is_loose = draw < 0.45 and loosen(work, other, draw < 0.3, _has_room(work, other) and draw < 0.2)
    if is_loose and fit(work, other, _STEPS, math.inf):
        copy(parent, other)


@inner
def _drop_dear_part(work: Any) -> bool:
    """The rest is not refitted, so the residuals show what that part stood for."""
    parent, other = work.parent, work.rewritten
    dearest, most = 0, 0.0
    for at in range(1, parent.length):
        price = parent.nodes[at].price * chance.uniform(work) ** 2
        if price > most:
            dearest, most = at, price
    if not rewrite(work, other, parent, DROP, dearest):
        return False
    columns = screening.bent_columns(parent, dearest) if chance.uniform(work) < 0.7 else 0
    for at in children(parent.nodes[parent.nodes[dearest].parent]):
        if at != dearest and screening.bent_columns(parent, at) & columns:  # it helped the other to imitate something
            drop(work, other, at)
    if fit(work, other, 0, math.inf):
        copy(parent, other)
        return True
    return False


@inner
def _has_room(work: Any, tree: Any) -> bool:
    """For every column in every term."""
    return (work.n_plain + 2) * tree.length < min(2 * work.n_rows, 180)


@inner
def _grow(work: Any) -> bool:
    """Returns whether it has found an exact formula that the parent was not."""
    bar = work.parent.loss
    _vary_parent(work)
    screening.span_parent(work)
    worst_row = 0
    for row in range(work.n_rows):
        if abs(work.residuals[row]) > abs(work.residuals[worst_row]):
            worst_row = row
    bank.restock(work, worst_row)
    work.thrift = chance.log_uniform(work, 4.0, 60.0)
    screening.screen(work)
    for place in range(N_POLISHED):
        work.polished[place].loss = math.inf
    n_ranked = work.n_edits
    screening.screen_shapes(work)
    screening.span_parent(work)
    _add_many(work)
    for at in range(n_ranked, work.n_edits):
        _apply(work, work.edits[at], _REPLACED if chance.uniform(work) < 0.6 else 0)
        _try_child(work)
    work.n_edits = n_ranked
    for _ in range(min(_N_TRIED, work.n_edits)):
        edit = _best_edit(work)
        for variant in range(_N_VARIANTS if edit.kind == MULTIPLY else 1):
            _apply(work, edit, variant)
            _try_child(work)
    is_exact = False
    for place in range(N_POLISHED):
        child = work.polished[place]
        if child.loss < math.inf:
            prune(work, child, work.evidence, 1)
            if child.loss > EXACT:
                evidence = work.evidence * chance.log_uniform(work, 0.15, 1.0)
                polish(work, child, evidence, _has_room(work, child) and chance.uniform(work) < 0.5)
            is_exact |= child.loss <= EXACT
    return is_exact and bar > EXACT


@inner
def _best_edit(work: Any) -> Any:
    """The best that is left, give or take chance."""
    best, most = 0, -1.0
    for at in range(work.n_edits):
        worth = work.edits[at].worth * chance.log_uniform(work, 0.6, 1.0)
        if worth > most:
            best, most = at, worth
    work.edits[best].worth = -1.0
    return work.edits[best]


@inner
def _try_child(work: Any) -> None:
    child = work.child
    if not fit(work, child, _STEPS, work.parent.loss):
        return
    keep(work, child)
    worst = work.polished[0]
    for place in range(N_POLISHED):
        other = work.polished[place]
        if abs(other.loss / child.loss - 1) < 1e-3:
            worst = other
            break
        if score(other, work.evidence) > score(worst, work.evidence):
            worst = other
    if score(child, work.evidence) < score(worst, work.evidence):
        copy(worst, child)


@inner
def _add_many(work: Any) -> None:
    """Add far more terms than are needed, and eliminate backwards, since single steps lock onto approximations."""
    child, parent = work.child, work.parent
    site = chance.below(work, parent.length)
    if parent.nodes[site].kind != BRACKET and parent.nodes[site].kind != CALL:
        site = 0
    copy(child, parent)
    is_wide = chance.uniform(work) < 0.5
    for _ in range(min(2 + chance.below(work, _MOST_ADDED - 1), (work.n_rows - 3 * parent.n_free) // 6)):
        edit = screening.pursue_term(work, site, is_wide)
        if edit.worth > 0 and work.residual_squares > EXACT:
            _add_product(work, child, site, 1e-3 * edit.coefficient, edit)
            screening.accept(work)
    if fit(work, child, _STEPS, 0.3 * parent.loss):
        prune(work, child, work.evidence, 1)
        _try_child(work)


@inner
def _add_product(work: Any, tree: Any, site: int, coefficient: float, edit: Any) -> None:
    _multiply(work, tree, add_term(tree, site, coefficient, True), edit)


@inner
def _multiply(work: Any, tree: Any, term: int, edit: Any) -> None:
    for place in range(edit.n_atoms):
        graft(tree, term, work.atoms[edit.atoms[place]], 0)


@inner
def _apply(work: Any, edit: Any, variant: int) -> None:
    """The child becomes the parent with an edit. It starts close to the parent, and its fit does the rest."""
    child = work.child
    copy(child, work.parent)
    site = child.nodes[edit.site]
    if edit.kind == ADD:
        if site.kind == COLUMN:
            append(child, add_term(child, edit.site, 1.0, False), COLUMN, site.code, 1.0, False)
            site.kind = BRACKET
            site.code = 0
        _add_product(work, child, edit.site, 1e-3 * edit.coefficient, edit)
        return
    if edit.kind == BEND:
        if edit.terms:
            child.nodes[enclose(child, edit.site, edit.terms)].value = 0.0
        else:
            site.value = 0.0
        home = edit.site if edit.terms else add_bracket(child, site.parent, 1.0)
        _add_product(work, child, home, edit.coefficient, edit)
        add_term(child, home, edit.centre, True)
        return
    whole = enclose(child, edit.site, edit.terms)
    term = child.nodes[whole]
    term.is_free = True
    if edit.kind == RAISE:
        power = max(-2.0, min(edit.coefficient, 2.0))
        bracket = append(child, whole, BRACKET, 0, power, True)
        child.nodes[bracket].is_odd = False
        first = child.length
        _add_product(work, child, bracket, 1.0, edit)
        for at in range(first, child.length):  # the scale waits until the powers have found their place
            child.nodes[at].is_held = child.nodes[at].is_free
            child.nodes[at].is_free = False
        term.value = math.exp(-power * edit.centre)
        add_columns(work, child, whole)
        fit(work, child, 3, math.inf)
        for at in range(child.length):
            child.nodes[at].is_free |= child.nodes[at].is_held
            child.nodes[at].is_held = False
    elif variant < len(_CORRECTIONS):
        power = _CORRECTIONS[variant]
        slope = edit.coefficient / power
        slope *= min(1.0, (0.7 if power < 0 else 3.0) / abs(slope * edit.reach))  # short of a pole
        bracket = add_bracket(child, whole, power)
        child.nodes[bracket].is_free = power % 1 != 0
        add_term(child, bracket, 1 - slope * edit.centre, True)
        _add_product(work, child, bracket, slope, edit)
    elif variant == _EXPONENTIAL and work.prices.calls[EXP] < FORBIDDEN:
        slope = edit.coefficient * min(1.0, (30.0 if work.is_relative else 2.0) / abs(edit.coefficient * edit.reach))
        _add_product(work, child, append(child, whole, CALL, EXP, 1.0, False), slope, edit)
        term.value = math.exp(-slope * edit.centre)
    else:
        term.value = edit.ratio
        _multiply(work, child, whole, edit)
        if variant == _BESIDE:
            term.value = 1e-3 * edit.coefficient
            for at in children(site):
                if edit.terms >> (at - site.first) & 1:
                    graft(child, edit.site, work.parent, at)
