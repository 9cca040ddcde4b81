"""Saying nearly the same more briefly: by deleting and rounding what the fit hardly needs, and by other brackets."""

import math
from typing import Any

from pymoo_trees.kernels.edits.evaluation import base_of, column, compute, loss_of, power_price
from pymoo_trees.kernels.edits.fitting import factorise, fit, form_equations, keep, move, score
from pymoo_trees.kernels.edits.records import BRACKET, CALL, COLUMN, DELETED, EXACT, MOST_FREE, TERM
from pymoo_trees.kernels.edits.structure import (
    add_term,
    children,
    copy,
    enclose,
    graft,
    is_natural,
    loosen,
    n_children,
    raised,
)
from pymoo_trees.kernels.runtime import chance, linear
from pymoo_trees.kernels.runtime.jit import inner

DROP, GATHER, FACTOR_OUT, MULTIPLY_OUT, TIE, REANCHOR, FLIP, SWAP, STRAIGHTEN, N_REWRITINGS = range(10)
_STEPS = 25
_NEAR_ONE = 0.02  # a coefficient that is further from 1 is so by chance
_DENOMINATORS = (1.0, 2.0, 3.0, 4.0)  # of powers


@inner
def prune(work: Any, tree: Any, evidence: float, patience: int) -> None:
    """Backward elimination of a fitted formula. Many numbers go at once, and fewer if the refit disappoints."""
    trial, most = work.trial, MOST_FREE
    for at in range(tree.length):
        tree.nodes[at].is_held = False
    while patience:
        copy(trial, tree)
        n_fixed, first = _fix_numbers(work, trial, evidence, most)
        if not n_fixed:
            return
        if fit(work, trial, _STEPS, tree.loss * math.exp(max(tree.price - trial.price, 8.0) / evidence)):
            keep(work, trial)
        if score(trial, evidence) < score(tree, evidence):
            copy(tree, trial)
            most *= 2
        elif n_fixed > 1:
            most = n_fixed // 2
        else:
            tree.nodes[first].is_held = True
            patience -= 1


@inner
def _fix_numbers(work: Any, tree: Any, evidence: float, most: int) -> tuple[int, int]:
    """Fix the number that saves most, move the others as their covariance says, and so on (Hassibi and Stork 1993).

    Returns how many were fixed, and the node of the first.
    """
    squares = max(loss_of(work, tree), EXACT) * work.n_rows
    count = form_equations(work, tree)
    _invert(work, count)
    n_fixed = first = 0
    while n_fixed < most:
        best, best_gain, best_goal, best_gap = -1, 0.0, 0.0, 0.0
        for place in range(count):
            node = tree.nodes[work.free[place]]
            if node.is_free and not node.is_held and work.covariance[place, place] > 0:
                gain, goal, gap = _best_goal(work, tree, place, evidence, squares)
                if gain > best_gain:
                    best, best_gain, best_goal, best_gap = place, gain, goal, gap
        if best < 0:
            break
        variance = work.covariance[best, best]
        squares += best_gap**2 / variance
        for place in range(count):
            work.lever[place] = work.covariance[best, place]
            work.step[place] += work.lever[place] * best_gap / variance
        for place in range(count):
            for other in range(count):
                work.covariance[place, other] -= work.lever[place] * work.lever[other] / variance
        at = work.free[best]
        _fix(tree, at, best_goal)
        work.saved[at] = best_goal
        first = first if n_fixed else at
        n_fixed += 1
    move(work, tree, count)
    for place in range(count):
        at = work.free[place]
        if not tree.nodes[at].is_free:
            tree.nodes[at].value = work.saved[at]
    work.spent += count * (count * (count + n_fixed) + 60 * (n_fixed + 1))
    return n_fixed, first


@inner
def _invert(work: Any, count: int) -> None:
    factorise(work, count, 1e-12)
    for place in range(count):
        row = work.covariance[place]
        for other in range(count):
            row[other] = place == other
        linear.solve_lower(work.factor, count, row)
        linear.solve_upper(work.factor, count, row)
        if not row[place] > 0:  # it does nothing that the others cannot
            row[place] = 1e100
        work.step[place] = 0.0


@inner
def _best_goal(work: Any, tree: Any, place: int, evidence: float, squares: float) -> tuple[float, float, float]:
    """The nats foreseen from fixing a number, its new value, and the step to that."""
    node, step = tree.nodes[work.free[place]], work.step[place]
    scale = work.covariance[place, place] * squares
    gap = -1 - step if node.kind == TERM else -node.value - step
    is_last = node.kind == TERM and node.parent == 0 and n_children(tree.nodes[0]) == 1
    best = -1.0 if is_last else node.price - evidence * math.log1p(gap * gap / scale), 0.0, gap
    if node.kind == TERM:
        gap = 1 / abs(node.value) - 1 - step
        gain = work.prices.constant - evidence * math.log1p(gap * gap / scale)
        if abs(gap) < _NEAR_ONE and gain > best[0] and (node.parent or tree.loss <= EXACT):
            return gain, math.copysign(1.0, node.value), gap
        return best
    kink = work.prices.kink * (not node.sign)
    for denominator in _DENOMINATORS:
        goal = round((node.value + step) * denominator) / denominator
        gap = goal - node.value - step
        gain = power_price(work, node.value, True) - power_price(work, goal, False) + kink * (goal % 2 == node.is_odd)
        gain -= evidence * math.log1p(gap * gap / scale)
        if goal and gain > best[0]:
            best = gain, goal, gap
    return best


@inner
def _fix(tree: Any, at: int, goal: float) -> None:
    node = tree.nodes[at]
    node.is_free = False
    tree.price -= node.price if goal == 0 else 0.0
    if node.kind == TERM or not node.sign:
        return
    if node.is_odd != (goal % 2 == 1):
        node.is_odd = not node.is_odd
        tree.nodes[node.parent].value *= node.sign


@inner
def polish(work: Any, tree: Any, evidence: float, adds_columns: bool) -> None:
    """Overshoot with free powers, and then prune."""
    if loosen(work, tree, True, adds_columns) and fit(work, tree, 2 * _STEPS, math.inf):
        keep(work, tree)
        prune(work, tree, evidence, 2)


@inner
def shorten(work: Any, tree: Any) -> None:
    """Try every rewriting of every node, for as long as one pays."""
    other, turn, idle = work.rewritten, 0, 0
    while idle < tree.length * N_REWRITINGS:
        turn += 1
        idle += 1
        at = turn // N_REWRITINGS % tree.length
        if rewrite(work, other, tree, turn % N_REWRITINGS, at) and fit(work, other, _STEPS, 2 * tree.loss):
            if other.loss < 2 * tree.loss:
                prune(work, other, work.evidence, 1)
            keep(work, other)
            if score(other, work.evidence) < score(tree, work.evidence) - 0.05:
                copy(tree, other)
                idle = 0


@inner
def rewrite(work: Any, tree: Any, source: Any, kind: int, at: int) -> bool:
    """`tree` becomes the source with one node rewritten, if that rewriting applies to it. It is still to be fitted."""
    if not at:
        return False
    copy(tree, source)
    node = tree.nodes[at]
    if kind == DROP:
        compute(work, source)
        drop(work, tree, at)
        return node.kind != TERM or n_children(tree.nodes[node.parent]) > 1
    if node.kind == TERM:
        return _rewrite_term(tree, kind, at)
    if kind == FLIP:
        node.is_odd = not node.is_odd
        return not node.sign and not is_natural(source.nodes[at])
    if kind == STRAIGHTEN:
        return node.kind == CALL and _straighten(work, tree, source, at)
    if kind == SWAP:
        return node.kind != COLUMN and _swap_function(work, tree, node)
    if kind == MULTIPLY_OUT:
        return node.kind == BRACKET and is_natural(node) and 0 < node.value <= 2 and _distribute(tree, source, at)
    return kind in (GATHER, FACTOR_OUT) and _gather(tree, source, at, kind == FACTOR_OUT)


@inner
def drop(work: Any, tree: Any, at: int) -> None:
    """After `compute`. A factor leaves its value in some row to its term."""
    node = tree.nodes[at]
    if node.kind != TERM:
        tree.nodes[node.parent].value *= raised(base_of(work, node, at)[chance.below(work, work.n_rows)], node)
        tree.nodes[node.parent].is_free = True
    node.value = 0.0


@inner
def _rewrite_term(tree: Any, kind: int, at: int) -> bool:
    term = tree.nodes[at]
    site = tree.nodes[term.parent]
    if kind == REANCHOR and term.is_free and term.parent and site.kind == BRACKET:
        for other in children(site):
            tree.nodes[other].is_free = True
        term.size = math.inf
        return True
    if kind != TIE or not term.is_free:
        return False
    terms, size = 0, abs(term.value)
    for place in range(at, site.last):
        other = tree.nodes[place]
        if other.is_free and abs(abs(other.value) - size) < _NEAR_ONE * size:
            terms |= 1 << (place - site.first)
            other.value = math.copysign(1.0, other.value)
            other.is_free = False
    whole = tree.nodes[enclose(tree, term.parent, terms)]
    whole.value = size
    whole.is_free = True
    return terms & (terms - 1) > 0


@inner
def _gather(tree: Any, source: Any, at: int, from_all: bool) -> bool:
    """Take a factor out of the terms that have its base, or out of all the terms of its sum."""
    factor = source.nodes[at]
    site = source.nodes[factor.parent].parent
    terms = 0
    for term in children(source.nodes[site]):
        has_it = from_all
        for other in children(source.nodes[term]):
            has_it |= source.nodes[other].content == factor.content
        if has_it:
            terms |= 1 << (term - source.nodes[site].first)
            tree.nodes[graft(tree, term, source, at)].value *= -1
    graft(tree, enclose(tree, site, terms), source, at)
    return terms & (terms - 1) > 0


@inner
def _distribute(tree: Any, source: Any, at: int) -> bool:
    bracket = source.nodes[at]
    for part in children(bracket):
        term = graft(tree, source.nodes[bracket.parent].parent, source, bracket.parent)
        tree.nodes[bracket.copy].value -= 1
        tree.nodes[bracket.copy].is_odd = not bracket.is_odd
        tree.nodes[term].value *= source.nodes[part].value
        tree.nodes[term].is_free |= source.nodes[part].is_free
        for factor in children(source.nodes[part]):
            graft(tree, term, source, factor)
    tree.nodes[bracket.parent].parent = DELETED
    return True


@inner
def _straighten(work: Any, tree: Any, source: Any, at: int) -> bool:
    """A function gives way to the line through its values in two rows."""
    compute(work, source)
    factor, row = tree.nodes[at], chance.below(work, work.n_rows - 1)
    inside, outside = column(work, work.values, at), base_of(work, factor, at)
    slope = (outside[row + 1] - outside[row]) / (inside[row + 1] - inside[row])
    for term in children(factor):
        tree.nodes[term].value *= slope
        tree.nodes[term].is_free = True
    add_term(tree, at, outside[row] - slope * inside[row], True)
    factor.kind = BRACKET
    factor.code = 0
    return abs(slope) < math.inf


@inner
def _swap_function(work: Any, tree: Any, factor: Any) -> bool:
    """For another function or a bracket. A function loses its phase, which may be all that sets it apart."""
    shape = work.shapes[chance.below(work, work.n_shapes)].nodes[0]
    for at in children(factor):
        if factor.kind == CALL and not n_children(tree.nodes[at]):
            tree.nodes[at].value = 0.0
    factor.kind = shape.kind
    factor.code = shape.code
    tree.nodes[factor.parent].is_free = True
    return True
