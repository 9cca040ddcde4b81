"""Both kinds of tree as one flat list of steps, run forwards for values and backwards for derivatives."""

import math
from typing import Any

from pymoo_trees.kernels.runtime.buffer import mark_live
from pymoo_trees.kernels.runtime.jit import inner
from pymoo_trees.kernels.runtime.simd import pointer, rowsum, rowwise
from pymoo_trees.kernels.runtime.table import rows_in
from pymoo_trees.kernels.runtime.workspace import BOX_WIDTH, GAP, HIGH, LOW, MAX_STEPS, SLOTS, VALUE
from pymoo_trees.kernels.tape.callables import argument_column, call_back, probed_interval
from pymoo_trees.kernels.tape.functions import (
    ACTIVATION_CODES,
    BELL,
    COPY,
    FIRST_CALLABLE,
    argument_of,
    interval,
    pull_back,
)
from pymoo_trees.kernels.tape.instructions import affine, execute, link, values_of
from pymoo_trees.trees import nodes as op
from pymoo_trees.trees.nodes import MAX_ARITY, MAX_BODY_SIZE, MAX_FUNCTIONS

_ROOT_TWO_PI = math.sqrt(2 * math.pi)
_WIDEST_ANGLE = 1e4  # past it, a periodic function is a source of noise
_CLEARANCE = 1e-6  # how near to zero a divisor may come, as a share of the offset that brings it there
_STEP = 1e-7  # of a forward difference, as a share of the argument

_total_size = rowsum(abs)
_nudged = rowwise(lambda x, least: x + _STEP * (abs(x) + least))
_difference = rowwise(
    lambda new, old, weight, offset, x, least: (new - (old - offset) / weight) / (_STEP * (abs(x) + least))
)


@inner
def emit(tape: Any, code: int, a: int, b: int, weight: float, offset: float) -> Any:
    """Add a step of up to two arguments, and push it on the stack."""
    step = tape.steps[tape.n_steps]
    step.code, step.a, step.b, step.weight, step.offset, step.unit = code, a, b, weight, offset, 1.0
    step.arity = 0 if code <= op.INPUT else max(op.ARITIES[code], 1)
    step.c, step.d, step.is_named = b, b, 0
    step.weight_node = step.offset_node = step.weight_param = step.offset_param = -1
    step.slot, step.is_kept, step.is_stale = tape.n_steps if tape.keeps_values else tape.height, tape.keeps_values, 0
    tape.stack[tape.height] = tape.n_steps
    tape.height += 1
    tape.n_steps += 1
    return step


@inner
def emit_function(tape: Any, code: int, arity: int, weight: float, offset: float) -> Any:
    """A step on the top of the stack. The first argument is uppermost."""
    if not arity:
        return emit(tape, code, 0, 0, weight, offset)
    top, last = tape.height - 1, tape.height - arity
    a, b, c, d = tape.stack[top], tape.stack[max(top - 1, last)], tape.stack[max(top - 2, last)], tape.stack[last]
    tape.height = last
    step = emit(tape, code, a, b, weight, offset)
    step.arity, step.c, step.d = arity, c, d
    return step


@inner
def emit_primitive(space: Any, tape: Any, index: int, weight: float, offset: float) -> Any:
    if not space.body_sizes[index]:
        return emit_function(tape, FIRST_CALLABLE + index, space.body_arities[index], weight, offset)
    top = tape.height - 1
    for at in range(space.body_sizes[index] - 1, -1, -1):
        node = space.bodies[index, at]
        if node.op == op.INPUT:
            argument = tape.stack[top - node.index]
            emit(tape, COPY, argument, argument, node.weight, node.offset)
        else:
            emit_function(tape, int(node.op), int(node.arity), node.weight, node.offset)
    tape.height = top + 1 - space.body_arities[index]
    return emit(tape, COPY, tape.n_steps - 1, tape.n_steps - 1, weight, offset)


@inner
def _emit_neuron(tape: Any, node: Any, position: int) -> Any:
    for _ in range(node.arity - 2):
        emit_function(tape, op.ADD, 2, 1.0, 0.0)
    width = node.width if node.op == op.GAUSSIAN_NEURON else 1.0
    total = emit_function(tape, op.ADD if node.arity > 1 else COPY, min(node.arity, 2), 1 / width, node.offset / width)
    total.offset_node, total.unit = position, width
    code = ACTIVATION_CODES[node.op - op.LINEAR_NEURON]
    unit = width * _ROOT_TWO_PI if code == BELL else 1.0
    step = emit_function(tape, code, 1, node.weight / unit, 0.0)
    step.unit = unit
    return step


@inner
def has_room(tape: Any, n_steps: int) -> bool:
    return tape.n_steps + n_steps < MAX_STEPS and (tape.n_steps if tape.keeps_values else tape.height) + n_steps < SLOTS


@inner
def lower_range(space: Any, tape: Any, buffer: Any, start: int, end: int, tree: int) -> bool:
    """Append the steps of one subtree. False if it reads what does not exist, or is too large."""
    for at in range(end - 1, start - 1, -1):
        node = buffer.nodes[at]
        if not has_room(tape, node.arity + MAX_BODY_SIZE + 2):
            return False
        if node.op == op.INPUT:
            if not 0 <= node.index < space.n_inputs:
                return False
            step = emit(tape, op.INPUT, int(node.index), 0, node.weight, node.offset)
        elif node.op == op.MODULE:
            if not 0 <= node.index < tree:
                return False
            step = emit(tape, COPY, tape.root_steps[node.index], tape.root_steps[node.index], node.weight, node.offset)
        elif node.op == op.PRIMITIVE:
            if not (0 <= node.index < MAX_FUNCTIONS and space.body_arities[node.index] == node.arity):
                return False
            step = emit_primitive(space, tape, int(node.index), node.weight, node.offset)
        elif node.op >= op.LINEAR_NEURON:
            step = _emit_neuron(tape, node, at)
        else:
            step = emit_function(tape, int(node.op), int(node.arity), node.weight, node.offset)
        step.weight_node = at
        if not op.LINEAR_NEURON <= node.op < op.PRIMITIVE:
            step.offset_node = at
        tape.step_of[at] = tape.n_steps - 1
    tape.steps[tape.n_steps - 1].is_kept = 1
    return True


@inner
def lower(work: Any, keeps_values: bool) -> bool:
    """Turn the child's live trees into steps. With `keeps_values`, no step overwrites another's values."""
    tape = work.tape
    mark_live(work.child, tape)
    child = work.child
    tape.n_steps, tape.height, tape.keeps_values, tape.block_in_slots = 0, 0, keeps_values, -1
    for tree in range(child.n_trees):
        if tape.live[tree]:
            if not lower_range(work.space, tape, child, child.roots[tree], child.roots[tree + 1], tree):
                return False
            tape.root_steps[tree] = tape.n_steps - 1
            tape.steps[tape.n_steps - 1].is_named = 0 < work.space.n_unknowns <= tree < child.n_trees - 1
    if work.space.n_unknowns:  # the outer tree's numbers are fixed
        for at in range(tape.n_steps):
            if max(tape.steps[at].weight_node, tape.steps[at].offset_node) >= child.roots[child.n_trees - 1]:
                tape.steps[at].weight_node = tape.steps[at].offset_node = -1
    return True


@inner
def output_of(tape: Any, output: int) -> Any:
    return values_of(tape, tape.root_steps[tape.outputs[output]])


@inner
def adjoint_of(tape: Any, step: int) -> Any:
    return pointer(tape.adjoints, step * tape.stride)


@inner
def run(table: Any, tape: Any, block: int, first_step: int, end_step: int) -> None:
    tape.rows = rows_in(table, block)
    for at in range(first_step, end_step):
        link(table, tape, block, tape.steps[at])
    if tape.n_instructions:
        execute(tape, tape.rows)


@inner
def forward(table: Any, tape: Any, block: int) -> int:
    """Make the steps' values those of the block that starts at this row, and return its length."""
    is_new = tape.block_in_slots != block or (tape.has_stale and not tape.keeps_values)
    if is_new or tape.has_stale:
        tape.rows = rows_in(table, block)
        for at in range(tape.n_steps):
            step = tape.steps[at]
            for place in range(step.arity):
                step.is_stale |= tape.steps[argument_of(step, place)].is_stale
            if is_new or step.is_stale:
                link(table, tape, block, step)
        for at in range(tape.n_steps):
            tape.steps[at].is_stale = 0
        execute(tape, tape.rows)
        tape.block_in_slots, tape.has_stale = block, 0
    return rows_in(table, block)


@inner
def _called_derivative(tape: Any, at: int, place: int, rows: int) -> Any:
    """A callable's own derivative, or else a forward difference."""
    step = tape.steps[at]
    for other in range(step.arity):
        affine(rows, argument_column(tape, other), values_of(tape, argument_of(step, other)), 1.0, 0.0)
    if tape.has_derivatives[step.code - FIRST_CALLABLE]:
        return call_back(tape, step.code, place, rows)
    argument = values_of(tape, argument_of(step, place))
    least = 0.01 * _total_size(rows, argument) / rows or 1.0
    _nudged(rows, argument_column(tape, place), argument, least)
    moved = call_back(tape, step.code, VALUE, rows)
    _difference(rows, moved, moved, values_of(tape, at), step.weight, step.offset, argument, least)
    return moved


@inner
def _pull_back(tape: Any, at: int, place: int, rows: int, out: Any, sofar: Any) -> None:
    """Add what passes through one step to the adjoint of one of its arguments."""
    step, key = tape.steps[at], MAX_ARITY * tape.steps[at].code + place
    a = b = c = d = value = adjoint = adjoint_of(tape, at)
    if step.code >= FIRST_CALLABLE:
        key, b = MAX_ARITY * op.MUL, _called_derivative(tape, at, place, rows)  # a product's derivative is its b
    elif step.code > op.SUB:  # a sum's derivatives need no values
        a, b, value = values_of(tape, step.a), values_of(tape, step.b), values_of(tape, at)
        if step.arity > 2:
            c, d = values_of(tape, step.c), values_of(tape, step.d)
    pull_back(key, rows, out, sofar, adjoint, value, step.weight, step.offset, a, b, c, d)


@inner
def backward(table: Any, tape: Any, rows: int, root: int, seed: Any) -> None:
    """For each `wanted` step that the root `reached`: the root's derivative by that step, times the seed column."""
    for at in range(root):
        tape.steps[at].reached = 0
    tape.steps[root].reached = 1
    out = adjoint_of(tape, root)
    for row in range(rows):
        out[row] = seed[row]
    for at in range(root, -1, -1):
        step = tape.steps[at]
        for place in range(step.arity * step.reached):
            argument = argument_of(step, place)
            if tape.steps[argument].wanted:
                out = adjoint_of(tape, argument)
                _pull_back(tape, at, place, rows, out, out if tape.steps[argument].reached else pointer(table.zeros, 0))
                tape.steps[argument].reached = 1


@inner
def spread_wanted(tape: Any) -> None:
    """A derivative can only reach a wanted step through the steps that read it."""
    for at in range(tape.n_steps):
        step = tape.steps[at]
        for place in range(step.arity):
            step.wanted |= tape.steps[argument_of(step, place)].wanted


@inner
def bound(tape: Any, box: int, first_step: int, end_step: int) -> bool:
    """Give the steps their `low` and `high` over a box of inputs. False if one may be infinite or undefined."""
    for at in range(first_step, end_step):
        step = tape.steps[at]
        step.is_linear = step.code <= op.INPUT
        if step.code == op.CONSTANT:
            low = high = least = 0.0
        elif step.code == op.INPUT:
            ranges = pointer(box, BOX_WIDTH * step.a)
            low, high, least = ranges[LOW], ranges[HIGH], ranges[GAP]
        else:
            a, b = tape.steps[step.a], tape.steps[step.b]
            if step.code == op.DIV and not b.least > _CLEARANCE * abs(b.offset):
                return False
            if step.code < FIRST_CALLABLE and op.PERIODS[step.code] and not a.high - a.low < _WIDEST_ANGLE:
                return False
            low, high, least = interval(tape, step) if step.code < FIRST_CALLABLE else probed_interval(tape, step)
            step.is_linear = step.code <= op.SUB and a.is_linear > 0 and b.is_linear > 0
        low, high = step.weight * low + step.offset, step.weight * high + step.offset
        if not (abs(low) < 1e150 and abs(high) < 1e150):
            return False
        step.low, step.high = min(low, high), max(low, high)
        step.least = abs(max(max(step.low, -step.high), 0.0 if step.offset else abs(step.weight) * least))
    return True
