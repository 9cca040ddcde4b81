"""Fitting a formula's coefficients and powers by Levenberg-Marquardt, and the pool of the best at each price."""

import math
from typing import Any

from pymoo_trees.kernels.edits.evaluation import (
    add_multiple,
    appraise,
    column,
    differentiate,
    logs_of,
    loss_of,
    multiply,
    write,
)
from pymoo_trees.kernels.edits.records import BAND_SIZE, BAND_WIDTH, EXACT, MOST_FREE, N_BANDS, TERM
from pymoo_trees.kernels.edits.structure import copy, is_call, n_children, normalise
from pymoo_trees.kernels.runtime import linear
from pymoo_trees.kernels.runtime.jit import inner
from pymoo_trees.kernels.runtime.simd import pointer
from pymoo_trees.trees.nodes import EXP

_SETTLED = 0.1  # in rows' worth of loss: a gain that is not worth another step
_FIRST_DAMPING = 1e-7
_FORESIGHT = 8  # a fit is given up if so many more steps like its last would leave it above the bar


@inner
def linearise(work: Any, tree: Any) -> int:
    """After `loss_of`, the design gets the Jacobian and then the residuals. Returns the number of free numbers.

    A coefficient moves by shares of itself. A power or a rate turns about the centre of the rows, with its term's
    coefficient making up the difference, or else the valley would be curved wherever a column is far from 1.
    """
    rows, count = work.rows, 0
    for at in range(1, tree.length):
        node = tree.nodes[at]
        if not node.is_free:
            continue
        slope, site = column(work, work.design, count), tree.nodes[node.parent]
        if node.kind == TERM:
            write(rows, slope, column(work, work.adjoints, at))
            owner = site.parent if is_call(site, EXP) or site.value != 1 else 0
        else:
            multiply(rows, slope, column(work, work.adjoints, node.parent), logs_of(work, node, at))
            owner = node.parent
        work.centres[count] = 0.0
        if tree.nodes[owner].is_free:
            share = column(work, work.adjoints, owner)
            work.centres[count] = linear.dot(rows, slope, share) / (linear.dot(rows, share, share) + 1e-300)
            add_multiple(rows, slope, slope, share, -work.centres[count])
        work.free[count] = at
        work.owners[count] = owner
        count += 1
    write(rows, column(work, work.design, count), pointer(work.residuals, 0))
    return count


@inner
def form_equations(work: Any, tree: Any) -> int:
    """After `loss_of`, fill the `normal` equations."""
    differentiate(work, tree, False)
    count = linearise(work, tree)
    linear.clear(work.normal, count + 1)
    linear.add_products(work, work.rows, work.normal, count + 1)
    work.spent += (0.025 * work.rows + 2) * (count + 4) ** 2
    return count


@inner
def factorise(work: Any, count: int, damping: float) -> None:
    linear.copy(work.factor, work.normal, count + 1)
    for at in range(count):
        work.factor[at, at] *= 1 + damping
        work.floors[at] = 1e-15 * work.factor[at, at] + 1e-60
    work.spent += 100 + count * (20 + 0.05 * count**2)
    linear.eliminate(work.factor, count, count + 1, count + 1, work.floors)


@inner
def move(work: Any, tree: Any, count: int) -> None:
    """By `step`."""
    is_product = work.is_relative and n_children(tree.nodes[0]) == 1
    for place in range(count):
        node, step = tree.nodes[work.free[place]], work.step[place]
        if node.kind != TERM:
            node.value += step
        else:
            node.value *= math.exp(step) if is_product and node.parent == 0 else 1 + step
        if work.centres[place]:
            tree.nodes[work.owners[place]].value *= math.exp(-work.centres[place] * step)


@inner
def fit(work: Any, tree: Any, most_steps: int, bar: float) -> bool:
    """Normalise, fit and appraise. `bar` is a loss that the formula must promise to come near. False if it fails."""
    tree.loss = math.inf
    if not normalise(work, tree):
        return False
    count = 0
    for at in range(tree.length):
        count += tree.nodes[at].is_free
    loss = loss_of(work, tree) if count <= min(MOST_FREE, work.n_rows - 2) else math.inf
    damping = _FIRST_DAMPING
    for turn in range(most_steps if count and loss < math.inf else 0):
        form_equations(work, tree)
        factorise(work, count, 1e-14)
        if not work.factor[count, count] < loss * (work.n_rows - _SETTLED):  # even if the formula were linear
            break
        before = loss
        loss, damping = _descend(work, tree, count, loss, damping)
        is_slow = turn >= 3 and loss * (loss / before) ** _FORESIGHT > min(bar, 0.99 * loss)
        if loss == before or is_slow or loss < 1e-7 * EXACT:
            break
    if not loss < math.inf:
        return False
    appraise(work, tree)
    tree.loss = max(loss * (work.n_rows / (work.n_rows - count)) ** 2, EXACT)  # generalised cross-validation
    return True


@inner
def _descend(work: Any, tree: Any, count: int, loss: float, damping: float) -> tuple[float, float]:
    """One step, with as much damping as it needs. Returns the new loss and damping."""
    for at in range(tree.length):
        work.saved[at] = tree.nodes[at].value
    for attempt in range(7):
        factorise(work, count, damping)
        linear.solution(work.factor, count, count, work.step)
        move(work, tree, count)
        trial = loss_of(work, tree)
        if trial < loss:
            return trial, max(damping / (30 if not attempt else 3), 1e-15)
        for at in range(tree.length):
            tree.nodes[at].value = work.saved[at]
        damping = max(damping, 1e-12) * (20 if damping > 1e-4 else 200)
    loss_of(work, tree)
    return loss, damping


@inner
def least_loss(work: Any, price: float) -> float:
    """Of the pool's formulas up to about this price."""
    least = math.inf
    for at in range(min(int(price / BAND_WIDTH) + 1, N_BANDS) * BAND_SIZE):
        least = min(least, work.pool[at].loss)
    return least


@inner
def score(tree: Any, evidence: float) -> float:
    return evidence * math.log(tree.loss) + tree.price


@inner
def keep(work: Any, tree: Any) -> None:
    """The pool takes a formula in place of its like, or else of the worst in its band of prices."""
    if not (tree.loss < math.inf and tree.price < N_BANDS * BAND_WIDTH):
        return
    first = int(tree.price / BAND_WIDTH) * BAND_SIZE
    worst = work.pool[first]
    for at in range(first, first + BAND_SIZE):
        member = work.pool[at]
        if abs(member.loss / tree.loss - 1) < (0.1 if abs(member.price - tree.price) < 1e-9 else 1e-3):
            if score(tree, work.evidence) < score(member, work.evidence):
                copy(member, tree)
            return
        if member.loss > worst.loss:
            worst = member
    if tree.loss < worst.loss:
        copy(worst, tree)
        worst.visits = 0
