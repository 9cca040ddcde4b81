"""Mutation that looks before it leaps: many random edits are scored on the residuals, and the best one is made."""

import math
from typing import Any

from pymoo_trees.kernels import elementary, linear, ridge
from pymoo_trees.kernels.chance import below, knob, log_uniform, uniform
from pymoo_trees.kernels.draft import append, extend, finish, graft, load, subtree_end
from pymoo_trees.kernels.jit import inner, kernel
from pymoo_trees.kernels.linear import design_column
from pymoo_trees.kernels.pieces import adjust, join, moments, settle, start_atom, start_constant, start_copy, wrap
from pymoo_trees.kernels.pruning import drop_term, round_constant
from pymoo_trees.kernels.simd import pointer, rowwise
from pymoo_trees.kernels.sizes import estimate_sizes
from pymoo_trees.kernels.tape import adjoint_of, backward, bound, emit, has_room, lower, spread_wanted, values_of
from pymoo_trees.kernels.tidy import rescale, tidy
from pymoo_trees.kernels.tuning import SOFTNESS
from pymoo_trees.kernels.variation import draw_position
from pymoo_trees.kernels.workspace import SIDE
from pymoo_trees.trees import nodes as op

_ROOM = 320  # steps that one candidate may take
_times_log = rowwise(lambda carrier, value: carrier * elementary.log(value))


@inner
def _prepare(work: Any) -> bool:
    """Fit the outputs, factor them, and put the residuals in place of the targets in the design."""
    if not bound(work, work.near, 0, work.n_steps) or not ridge.fit(work) < math.inf:
        return False
    k, rows = 1 + work.n_outputs, work.n_rows
    for target in range(work.n_targets):
        y, beta = design_column(work, k + target), pointer(work.beta, target * SIDE)
        linear.subtract_columns(rows, y, y, design_column(work, 0), work.stride, beta, 1, k)
    estimate_sizes(work, 0)
    work.best_score, work.best_position = -math.inf, -1
    return True


@inner
def _novelty(work: Any, carrier: Any, values: Any, shift: float) -> float:
    """The sum of squares that a column adds to the outputs. Its products with the residuals are left in `dots`."""
    k, column = 1 + work.n_outputs, pointer(work.spare, 0)
    linear.shifted(work.n_rows, column, carrier, values, shift)
    linear.products_of(work, work.n_rows, column, 0, k + work.n_targets)
    linear.solve_lower(work.factor, k, work.dots)
    novelty = whole = linear.dot(work.n_rows, column, column)
    for j in range(k):
        novelty -= work.dots[j] * work.dots[j]
    return novelty if novelty > 1e-9 * whole else math.inf


@inner
def _gain_as_term(work: Any, step: int) -> float:
    values, gain = values_of(work, step), 0.0
    novelty = _novelty(work, design_column(work, 0), values, values[0])
    for target in range(work.n_targets):
        gain += work.dots[1 + work.n_outputs + target] ** 2 / novelty
    return gain


@inner
def _gain_within(work: Any, output: int, carrier: Any, values: Any, shift: float) -> tuple[float, float]:
    """To first order, the gain from adding a multiple of ``carrier * (values - shift)`` to an output; and that multiple."""
    novelty, pull, weight = _novelty(work, carrier, values, shift), 0.0, 1e-300
    for target in range(work.n_targets):
        pull += work.beta[target, 1 + output] * work.dots[1 + work.n_outputs + target]
        weight += work.beta[target, 1 + output] ** 2
    return pull * pull / (novelty * weight), pull / (novelty * weight)


@inner
def _is_best(work: Any, score: float, position: int) -> bool:
    if not score > work.best_score:
        return False
    work.best_score, work.best_position, work.best.length = score, position, 0
    return True


@inner
def _grow(work: Any, step: int, n_wraps: int, tree: int, base: int) -> int:
    for _ in range(n_wraps):
        if step >= 0:
            step = wrap(work, step, tree, base)
    return step


@inner
def _n_wraps(work: Any, more: float) -> int:
    count = 0
    while count < 3 and uniform(work) < more:
        count += 1
    return count


@inner
def free_tree(work: Any) -> int:
    """A random tree that is not in use, or -1."""
    found, count = -1, 0
    for tree in range(work.n_trees):
        is_constant = work.child.nodes[work.child.roots[tree]].op == op.CONSTANT
        if not work.is_read[tree] and (not work.live[tree] or is_constant):
            count += 1
            found = tree if not below(work, count) else found
    return found


@inner
def _add_term(work: Any, tree: int, n_trials: int, thrift: float) -> None:
    base, more = work.n_steps, knob(work, 6, 0.6)
    for _ in range(n_trials):
        work.n_steps = base
        step = _grow(work, start_atom(work, work.piece, tree, base), _n_wraps(work, more), tree, base)
        if step >= 0:
            estimate_sizes(work, base)
            if _is_best(work, _gain_as_term(work, step) / (work.steps[step].size + 2) ** thrift, work.child.roots[tree]):
                extend(work.best, work.piece, 0)


@inner
def _propagate(work: Any, old: int, new: int, root: int) -> int:
    """The step for a tree's root when `new` stands in for `old`."""
    work.twins[old] = new
    for at in range(old + 1, root + 1):
        step, work.twins[at] = work.steps[at], at
        if step.code > op.INPUT:
            a, b = work.twins[step.a] if step.a >= old else step.a, work.twins[step.b] if step.b >= old else step.b
            if a != step.a or b != step.b:
                if min(a, b) < 0 or not has_room(work, 2):
                    return -1
                emit(work, step.code, a, b, step.weight, step.offset)
                work.twins[at] = settle(work)
    return work.twins[root]


@inner
def _match(work: Any, step: int, old: int, with_offset: bool) -> int:
    """Give the piece the spread, the direction and perhaps the mean of what it replaces."""
    if step < 0:
        return step
    (mean, spread), (old_mean, old_spread) = moments(work, step), moments(work, old)
    linear.shifted(32, pointer(work.spare, 0), pointer(work.ones, 0), values_of(work, step), mean)
    factor = math.copysign(old_spread / spread, linear.dot(32, pointer(work.spare, 0), values_of(work, old)) - old_mean * linear.total(32, pointer(work.spare, 0)))
    if with_offset:
        return adjust(work, work.piece, step, factor, old_mean - factor * mean)
    return adjust(work, work.piece, step, old_mean / mean if abs(mean) > spread and abs(old_mean) > old_spread else factor, 0.0)


@inner
def _rewrite_term(work: Any, tree: int, n_trials: int, thrift: float, shrinks: bool, at_root: bool) -> None:
    """Replace a subtree of a term that `_prepare` left out."""
    child, base, root = work.child, work.n_steps, work.root_steps[tree]
    old_gain, old_size = _gain_as_term(work, root), work.steps[root].size
    for _ in range(n_trials):
        work.n_steps, position, choice = base, draw_position(work, child, tree), uniform(work)
        if at_root and uniform(work) < 0.7:
            position, choice = child.roots[tree], 0.5
        node, old = child.nodes[position], work.step_of[position]
        if node.arity and choice < (0.7 if shrinks else 0.2):
            inside = position + 1 + below(work, subtree_end(child, position) - position - 1) * below(work, 2)
            step = _grow(work, start_copy(work, work.piece, inside, tree), 0 if shrinks else 1, tree, base)
        elif shrinks:
            step = start_constant(work, work.piece, moments(work, old)[0])
        elif choice < knob(work, 7, 0.7) and node.op != op.CONSTANT:
            step = _grow(work, start_copy(work, work.piece, position, tree), 1 + _n_wraps(work, 0.2), tree, base)
        else:
            step = _grow(work, start_atom(work, work.piece, tree, base), _n_wraps(work, 0.35), tree, base)
        is_scaled = abs(node.weight) != 1 or node.offset != 0
        is_inner = old != root and node.op != op.CONSTANT and work.piece.nodes[0].op != op.CONSTANT
        if is_inner and uniform(work) < (0.7 if is_scaled else 0.3):
            step = _match(work, step, old, node.offset != 0 or uniform(work) < 0.3)
        step = _propagate(work, old, step, root) if step >= 0 else step
        if step >= 0:
            estimate_sizes(work, base)
            gain, size = _gain_as_term(work, step), work.steps[step].size
            if size < old_size or (not shrinks and abs(gain - old_gain) > 1e-7 * old_gain):
                score = (gain - old_gain) / (old_size - size) if shrinks else (gain - old_gain) / (2 + max(size - old_size, 0)) ** math.copysign(thrift, gain - old_gain)
                if _is_best(work, score, position):
                    extend(work.best, work.piece, 0)


@inner
def _loosen(work: Any, output: int, position: int, thrift: float) -> None:
    """Try an offset, a weight and an exponent on a node that has none."""
    node, at, ones = work.child.nodes[position], work.step_of[position], pointer(work.ones, 0)
    adjoint, values = adjoint_of(work, at), values_of(work, at)
    if node.offset == 0 or node.op == op.CONSTANT:
        gain, change = _gain_within(work, output, adjoint, ones, 0.0)
        if _is_best(work, gain / 2**thrift, position):
            rescale(extend(work.best, work.child, position), 1.0, 0.1 * change)
    if abs(node.weight) == 1 and node.op != op.CONSTANT:
        gain, change = _gain_within(work, output, adjoint, values, node.offset)
        if _is_best(work, gain / 2**thrift, position):
            extend(work.best, work.child, position).weight *= 1 + 0.1 * change
    if work.allowed[op.POW] and work.steps[at].low > 0 and node.op != op.CONSTANT and node.op != op.POW:
        _times_log(work.n_rows, pointer(work.residual, 0), values, values)
        gain, change = _gain_within(work, output, adjoint, pointer(work.residual, 0), 0.0)
        if _is_best(work, gain / 2**thrift, position):
            append(work.best, op.POW, 2, 0)
            extend(work.best, work.child, position)
            append(work.best, op.CONSTANT, 0, 0).offset = 1 + 0.1 * change


@inner
def _insert(work: Any, base: int, n_trials: int, thrift: float) -> None:
    """At one node, add a piece or multiply by one plus a piece."""
    output = below(work, work.n_outputs)
    tree, work.n_steps = work.outputs[output], base
    position = draw_position(work, work.child, tree)
    at, carrier = work.step_of[position], pointer(work.carrier, 0)
    for step in range(base):
        work.steps[step].wanted = step == at
    spread_wanted(work)
    backward(work, work.n_rows, work.root_steps[tree], design_column(work, 0))
    if not work.steps[at].reached:  # an argument that a primitive ignores
        return
    _loosen(work, output, position, thrift)
    code = op.MUL if at == work.root_steps[tree] or uniform(work) < 0.35 else op.ADD
    linear.shifted(work.n_rows, carrier, adjoint_of(work, at), values_of(work, at) if code == op.MUL else pointer(work.ones, 0), 0.0)
    for _ in range(n_trials * work.allowed[code]):
        work.n_steps = base
        step = _grow(work, start_atom(work, work.piece, tree, base), _n_wraps(work, 0.35), tree, base)
        if step >= 0:
            estimate_sizes(work, base)
            shift = moments(work, step)[0] if work.child.nodes[position].offset != 0 or below(work, 2) else 0.0
            gain, change = _gain_within(work, output, carrier, values_of(work, step), shift)
            if _is_best(work, gain / (work.steps[step].size + 3) ** thrift, position):
                append(work.best, code, 2, 0)
                extend(work.best, work.child, position)
                rescale(extend(work.best, work.piece, 0), change, (code == op.MUL) - change * shift)


@inner
def _merge_terms(work: Any) -> int:
    """Make a few terms one sum, so that a function can then act on them together. Returns its tree, or -1."""
    child, piece, n_left = work.child, work.piece, work.n_outputs
    wanted = 2 + below(work, min(n_left, 6) - 1) * below(work, 2)
    if n_left < 2 or not work.allowed[op.ADD] or not ridge.fit(work) < math.inf:
        return -1
    piece.length, target, tree = 0, below(work, work.n_targets), -1
    for output in range(work.n_outputs):
        if below(work, n_left - output) < wanted and not work.is_read[work.outputs[output]]:
            tree, wanted = work.outputs[output], wanted - 1
            work.mate.length = 0
            rescale(extend(work.mate if piece.length else piece, child, child.roots[tree]), work.beta[target, 1 + output], 0.0)
            if work.mate.length:
                join(work, op.ADD, 2, 0, False)
            child.nodes[child.roots[tree]].closed = 1
    if tree >= 0:
        graft(child, child.roots[tree], piece, 0)
        child.nodes[child.roots[tree]].closed = 0
        tidy(work)
    return tree


@inner
def _edit(work: Any, n_trials: int) -> None:
    child = work.child
    if not lower(work, True) or not has_room(work, _ROOM):
        return
    choice, thrift, tree = uniform(work), knob(work, 8, 1.0) * uniform(work), free_tree(work)
    add, swap, rewrite, insert, shrink, drop = knob(work, 10, 0.25), knob(work, 11, 0.1), knob(work, 12, 0.25), knob(work, 13, 0.2), knob(work, 14, 0.07), knob(work, 15, 0.07)
    choice *= add + swap + rewrite + insert + shrink + drop + knob(work, 16, 0.06)
    if not work.n_outputs or choice < add + swap:
        if work.n_outputs and (tree < 0 or choice >= add):
            tree = drop_term(work)
            if not lower(work, True):
                return
        if tree >= 0 and _prepare(work):
            _add_term(work, tree, n_trials, thrift)
            if work.best_position >= 0 and graft(child, work.best_position, work.best, 0):
                child.nodes[work.best_position].closed = 0
        return
    choice -= add + swap
    if choice < rewrite + shrink:
        merged = _merge_terms(work) if choice < knob(work, 18, 0.25) * rewrite else -1
        if merged >= 0 and not (lower(work, True) and work.n_outputs):
            return
        output = below(work, work.n_outputs)
        for at in range(work.n_outputs):
            output = at if work.outputs[at] == merged else output
        tree, work.n_outputs = work.outputs[output], work.n_outputs - 1
        work.outputs[output] = work.outputs[work.n_outputs]
        if not _prepare(work):
            return
        _rewrite_term(work, tree, n_trials if choice < rewrite else n_trials // 3 + 1, thrift, choice >= rewrite, merged >= 0)
    elif choice < rewrite + shrink + insert:
        if not _prepare(work):
            return
        base = work.n_steps
        for _ in range(1 + n_trials // 8):
            _insert(work, base, 5, thrift)
    else:
        if choice < rewrite + shrink + insert + drop or not round_constant(work):
            drop_term(work)
        return
    if work.best_position >= 0:
        graft(child, work.best_position, work.best, 0)


@kernel
def mutate_screened(works: Any, nodes: Any, starts: Any, first: int, last: int, seeds: Any, n_trials: int) -> None:
    work = works[0]
    for job in range(first, last):
        work.seed = seeds[job]
        load(work, work.child, nodes, starts, job)
        work.mate.n_trees = 0
        _edit(work, n_trials)
        while uniform(work) < knob(work, 17, 0.1):
            _edit(work, n_trials)
        finish(work, work.child)


@inner
def _adopt_terms(work: Any, child: Any, mate: Any) -> int:
    """Give the child up to three of the mate's terms that read no module, and count them."""
    n_open = count = 0
    for tree in range(work.n_trees):
        n_open += not mate.nodes[mate.roots[tree]].closed
    wanted = 1 + below(work, 3)
    for tree in range(work.n_trees):
        root = mate.roots[tree]
        if not mate.nodes[root].closed:
            is_taken, n_open = below(work, n_open) < wanted - count, n_open - 1
            for at in range(root, mate.roots[tree + 1]):
                is_taken &= mate.nodes[at].op != op.MODULE
            place = free_tree(work) if is_taken else -1
            if place >= 0 and graft(child, child.roots[place], mate, root):
                child.nodes[child.roots[place]].closed, work.live[place] = 0, 1
                count += 1
    return count


@kernel
def cross_terms(works: Any, nodes: Any, starts: Any, first: int, last: int, seeds: Any) -> None:
    """One child for each pair: the first parent with some terms of the second, less about as many that help least."""
    work = works[0]
    for job in range(first, last):
        work.seed = seeds[job]
        load(work, work.child, nodes, starts, 2 * job)
        load(work, work.mate, nodes, starts, 2 * job + 1)
        if lower(work, True):
            for _ in range(_adopt_terms(work, work.child, work.mate) - below(work, 2)):
                if lower(work, True):
                    drop_term(work)
        finish(work, work.child)
