"""The edits that a screened mutation tries on modular trees. Each leaves its best trial in `best`."""

import math
from typing import Any

from pymoo_trees.kernels.genomes.tidy import rescale
from pymoo_trees.kernels.genomes.variation import draw_position
from pymoo_trees.kernels.runtime import linear
from pymoo_trees.kernels.runtime.buffer import append, extend, subtree_end
from pymoo_trees.kernels.runtime.chance import below, uniform
from pymoo_trees.kernels.runtime.jit import inner
from pymoo_trees.kernels.runtime.linear import design_column
from pymoo_trees.kernels.runtime.simd import pointer, rowwise
from pymoo_trees.kernels.runtime.workspace import ROW_MULTIPLE
from pymoo_trees.kernels.search.gains import gain_as_term, gain_within, is_best
from pymoo_trees.kernels.search.subtrees import adjust, moments, settle, start_atom, start_constant, start_copy, wrap
from pymoo_trees.kernels.tape import elementary
from pymoo_trees.kernels.tape.functions import argument_of
from pymoo_trees.kernels.tape.instructions import values_of
from pymoo_trees.kernels.tape.sizes import estimate_sizes
from pymoo_trees.kernels.tape.steps import adjoint_of, backward, emit_function, has_room, spread_wanted
from pymoo_trees.trees import nodes as op

_times_log = rowwise(lambda carrier, value: carrier * elementary.log(value))


@inner
def _grow(work: Any, step: int, n_wraps: int, tree: int, base: int) -> int:
    for _ in range(n_wraps):
        if step >= 0:
            step = wrap(work, step, tree, base)
    return step


@inner
def _n_wraps(rng: Any, more: float) -> int:
    count = 0
    while count < 3 and uniform(rng) < more:
        count += 1
    return count


@inner
def _new_subtree(work: Any, nesting: float, tree: int, base: int) -> int:
    return _grow(work, start_atom(work, work.subtree, tree, base), _n_wraps(work.rng, nesting), tree, base)


@inner
def add_term(work: Any, tree: int, n_trials: int, thrift: float) -> None:
    base, root = work.tape.n_steps, work.child.roots[tree]
    for _ in range(n_trials):
        work.tape.n_steps = base
        step = _new_subtree(work, work.search.term_nesting, tree, base)
        if step >= 0:
            estimate_sizes(work, base)
            if is_best(work, gain_as_term(work, step) / (work.tape.steps[step].size + 2) ** thrift, root):
                extend(work.best, work.subtree, 0)


@inner
def _propagate(work: Any, old: int, new: int, root: int) -> int:
    """The step for a tree's root when `new` stands in for `old`."""
    tape, screening = work.tape, work.screening
    screening.twins[old] = new
    for at in range(old + 1, root + 1):
        step, screening.twins[at] = tape.steps[at], at
        has_changed, least = False, 0
        for place in range(step.arity):
            argument = argument_of(step, place)
            twin = tape.stack[step.arity - 1 - place] = screening.twins[argument] if argument >= old else argument
            has_changed, least = has_changed or twin != argument, min(least, twin)
        if has_changed:
            if least < 0 or not has_room(tape, 2):
                return -1
            tape.height = step.arity
            emit_function(tape, step.code, step.arity, step.weight, step.offset)
            screening.twins[at] = settle(work)
    return screening.twins[root]


@inner
def _match(work: Any, step: int, old: int, with_offset: bool) -> int:
    """Give the subtree the spread, the direction and perhaps the mean of what it replaces."""
    if step < 0:
        return step
    (mean, spread), (old_mean, old_spread) = moments(work, step), moments(work, old)
    rows, centred = ROW_MULTIPLE, pointer(work.screening.centred, 0)
    linear.shifted(rows, centred, pointer(work.table.ones, 0), values_of(work.tape, step), mean)
    covariance = linear.dot(rows, centred, values_of(work.tape, old)) - old_mean * linear.total(rows, centred)
    factor = math.copysign(old_spread / spread, covariance)
    if with_offset:
        return adjust(work, work.subtree, step, factor, old_mean - factor * mean)
    are_off_centre = abs(mean) > spread and abs(old_mean) > old_spread
    return adjust(work, work.subtree, step, old_mean / mean if are_off_centre else factor, 0.0)


@inner
def _output_above(work: Any, tree: int) -> int:
    return work.space.n_trees - 1 if work.space.n_unknowns else tree


@inner
def rewrite_term(work: Any, tree: int, n_trials: int, thrift: float, shrinks: bool, at_root: bool) -> None:
    """Replace a subtree of a term that `prepare` left out, or of a function in a template that it left out."""
    rng, subtree, tape = work.rng, work.subtree, work.tape
    child, base, root = work.child, tape.n_steps, tape.root_steps[_output_above(work, tree)]
    old_gain, old_size = gain_as_term(work, root), tape.steps[root].size
    for _ in range(n_trials):
        tape.n_steps, position, choice = base, draw_position(rng, child, tree), uniform(rng)
        if at_root and uniform(rng) < 0.7:
            position, choice = child.roots[tree], 0.5
        node, old = child.nodes[position], tape.step_of[position]
        if node.arity and choice < (0.7 if shrinks else 0.2):
            inside = position + 1 + below(rng, subtree_end(child, position) - position - 1) * below(rng, 2)
            step = _grow(work, start_copy(work, subtree, inside, tree), 0 if shrinks else 1, tree, base)
        elif shrinks:
            step = start_constant(work, subtree, moments(work, old)[0])
        elif choice < 0.7 and node.op != op.CONSTANT:
            step = _grow(work, start_copy(work, subtree, position, tree), 1 + _n_wraps(rng, 0.2), tree, base)
        else:
            step = _new_subtree(work, work.search.subtree_nesting, tree, base)
        is_scaled = abs(node.weight) != 1 or node.offset != 0
        is_inner = old != root and node.op != op.CONSTANT and subtree.nodes[0].op != op.CONSTANT
        if is_inner and position == child.roots[tree]:  # no coefficient will scale a template's function
            step = _match(work, step, old, uniform(rng) < 0.5)
        elif is_inner and uniform(rng) < (0.7 if is_scaled else 0.3):
            step = _match(work, step, old, node.offset != 0 or uniform(rng) < 0.3)
        step = _propagate(work, old, step, root) if step >= 0 else step
        if step >= 0:
            estimate_sizes(work, base)
            benefit, growth = gain_as_term(work, step) - old_gain, tape.steps[step].size - old_size
            if growth < 0 or (not shrinks and abs(benefit) > 1e-7 * old_gain):
                nodes = -growth if shrinks else (2 + max(growth, 0)) ** math.copysign(thrift, benefit)
                if is_best(work, benefit / nodes, position):
                    extend(work.best, subtree, 0)


@inner
def replace_function(work: Any, tree: int, n_trials: int, thrift: float) -> None:
    """Start one of a template's functions afresh. Trials are judged by the residuals that they leave."""
    tape, position, whole = work.tape, work.child.roots[tree], work.solver.factor[1, 1]
    base, old, root = tape.n_steps, tape.root_steps[tree], tape.root_steps[_output_above(work, tree)]
    for _ in range(n_trials):
        tape.n_steps = base
        step = _new_subtree(work, work.search.term_nesting, tree, base)
        if step >= 0:
            estimate_sizes(work, base)
            size = tape.steps[step].size
            step = _match(work, step, old, True)
            step = _propagate(work, old, step, root) if step >= 0 else step
            left = max(whole - gain_as_term(work, step), 1e-14 * whole) if step >= 0 else math.inf
            if is_best(work, -math.log(left) - 2 * thrift * math.log(size + 2), position):
                extend(work.best, work.subtree, 0)


@inner
def _loosen(work: Any, output: int, position: int, thrift: float) -> None:
    """Try an offset, a weight and an exponent on a node that has none."""
    child, best, tape = work.child, work.best, work.tape
    node, at, ones = child.nodes[position], tape.step_of[position], pointer(work.table.ones, 0)
    adjoint, values = adjoint_of(tape, at), values_of(tape, at)
    if node.offset == 0 or node.op == op.CONSTANT:
        gain, change = gain_within(work, output, adjoint, ones, 0.0)
        if is_best(work, gain / 2**thrift, position):
            rescale(extend(best, child, position), 1.0, 0.1 * change)
    if abs(node.weight) == 1 and node.op != op.CONSTANT:
        gain, change = gain_within(work, output, adjoint, values, node.offset)
        if is_best(work, gain / 2**thrift, position):
            extend(best, child, position).weight *= 1 + 0.1 * change
    if work.space.allowed[op.POW] and tape.steps[at].low > 0 and node.op != op.CONSTANT and node.op != op.POW:
        _times_log(work.table.n_rows, pointer(work.screening.by_exponent, 0), values, values)
        gain, change = gain_within(work, output, adjoint, pointer(work.screening.by_exponent, 0), 0.0)
        if is_best(work, gain / 2**thrift, position):
            append(best, op.POW, 2, 0)
            extend(best, child, position)
            append(best, op.CONSTANT, 0, 0).offset = 1 + 0.1 * change


@inner
def insert_subtree(work: Any, base: int, n_trials: int, thrift: float) -> None:
    """At one node, add a subtree or multiply by one plus a subtree."""
    table, rng, child, best, tape = work.table, work.rng, work.child, work.best, work.tape
    output = below(rng, tape.n_outputs)
    tree, tape.n_steps = tape.outputs[output], base
    root = tape.root_steps[tree]
    tree = below(rng, work.space.n_unknowns) if work.space.n_unknowns else tree
    position = draw_position(rng, child, tree)
    if not tape.live[tree]:
        return
    at, carrier = tape.step_of[position], pointer(work.screening.carrier, 0)
    for step in range(base):
        tape.steps[step].wanted = step == at
    spread_wanted(tape)
    backward(table, tape, table.n_rows, root, design_column(work.solver, 0))
    if not tape.steps[at].reached:  # an argument that a primitive ignores
        return
    _loosen(work, output, position, thrift)
    code = op.MUL if at == root or uniform(rng) < 0.35 else op.ADD
    multiplier = values_of(tape, at) if code == op.MUL else pointer(table.ones, 0)
    linear.shifted(table.n_rows, carrier, adjoint_of(tape, at), multiplier, 0.0)
    for _ in range(n_trials * work.space.allowed[code]):
        tape.n_steps = base
        step = _new_subtree(work, work.search.subtree_nesting, tree, base)
        if step >= 0:
            estimate_sizes(work, base)
            shift = moments(work, step)[0] if child.nodes[position].offset != 0 or below(rng, 2) else 0.0
            gain, change = gain_within(work, output, carrier, values_of(tape, step), shift)
            if is_best(work, gain / (tape.steps[step].size + 3) ** thrift, position):
                append(best, code, 2, 0)
                extend(best, child, position)
                rescale(extend(best, work.subtree, 0), change, (code == op.MUL) - change * shift)
