"""Both kinds of tree as one flat list of instructions, run forwards for values and backwards for derivatives."""

import math
from typing import Any

from pymoo_trees.kernels.genomes.buffer import mark_live
from pymoo_trees.kernels.runtime.jit import inner
from pymoo_trees.kernels.runtime.simd import address, pointer
from pymoo_trees.kernels.runtime.workspace import BLOCK, MAX_STEPS, SLOTS
from pymoo_trees.kernels.tape.functions import BELL, COPY, apply, interval, pull_back
from pymoo_trees.trees import nodes as op
from pymoo_trees.trees.nodes import MAX_FUNCTIONS
from pymoo_trees.trees.primitive import MAX_BODY_SIZE

_ROOT_TWO_PI = math.sqrt(2 * math.pi)


@inner
def emit(work: Any, code: int, a: int, b: int, weight: float, offset: float) -> Any:
    """Add a step, and push it on the stack."""
    step = work.steps[work.n_steps]
    step.code, step.a, step.b, step.weight, step.offset, step.unit = code, a, b, weight, offset, 1.0
    step.weight_node = step.offset_node = step.weight_param = step.offset_param = -1
    step.slot = work.n_steps if work.keeps_values else work.height
    work.stack[work.height] = work.n_steps
    work.height += 1
    work.n_steps += 1
    return step


@inner
def _emit_function(work: Any, code: int, arity: int, weight: float, offset: float) -> Any:
    """A step on the top of the stack. The first argument is uppermost."""
    work.height -= arity
    a, b = (work.stack[work.height + arity - 1], work.stack[work.height]) if arity else (0, 0)
    return emit(work, code, a, b, weight, offset)


@inner
def emit_primitive(work: Any, index: int, weight: float, offset: float) -> Any:
    top = work.height - 1
    for at in range(work.body_sizes[index] - 1, -1, -1):
        node = work.bodies[index, at]
        if node.op == op.INPUT:
            argument = work.stack[top - node.index]
            emit(work, COPY, argument, argument, node.weight, node.offset)
        else:
            _emit_function(work, int(node.op), int(node.arity), node.weight, node.offset)
    work.height = top + 1 - work.body_arities[index]
    return emit(work, COPY, work.n_steps - 1, work.n_steps - 1, weight, offset)


@inner
def _emit_neuron(work: Any, node: Any, position: int) -> Any:
    for _ in range(node.arity - 2):
        _emit_function(work, op.ADD, 2, 1.0, 0.0)
    width = node.width if node.op == op.GAUSSIAN_NEURON else 1.0
    total = _emit_function(work, op.ADD if node.arity > 1 else COPY, min(node.arity, 2), 1 / width, node.offset / width)
    total.offset_node, total.unit = position, width
    code, unit = COPY, 1.0
    if node.op == op.GAUSSIAN_NEURON:
        code, unit = BELL, width * _ROOT_TWO_PI
    elif node.op != op.LINEAR_NEURON:
        code = op.TANH if node.op == op.TANH_NEURON else op.SIGMOID
    step = _emit_function(work, code, 1, node.weight / unit, 0.0)
    step.unit = unit
    return step


@inner
def has_room(work: Any, n_steps: int) -> bool:
    return work.n_steps + n_steps < MAX_STEPS and (work.n_steps if work.keeps_values else work.height) + n_steps < SLOTS


@inner
def lower_range(work: Any, draft: Any, start: int, end: int, tree: int) -> bool:
    """Append the steps of one subtree. False if it reads what does not exist, or is too large."""
    for at in range(end - 1, start - 1, -1):
        node = draft.nodes[at]
        if not has_room(work, node.arity + MAX_BODY_SIZE + 2):
            return False
        if node.op == op.INPUT:
            if not 0 <= node.index < work.n_inputs:
                return False
            step = emit(work, op.INPUT, int(node.index), 0, node.weight, node.offset)
        elif node.op == op.MODULE:
            if not 0 <= node.index < tree:
                return False
            step = emit(work, COPY, work.root_steps[node.index], work.root_steps[node.index], node.weight, node.offset)
        elif node.op == op.PRIMITIVE:
            if not (0 <= node.index < MAX_FUNCTIONS and work.body_arities[node.index] == node.arity):
                return False
            step = emit_primitive(work, int(node.index), node.weight, node.offset)
        elif node.op >= op.LINEAR_NEURON:
            step = _emit_neuron(work, node, at)
        else:
            step = _emit_function(work, int(node.op), int(node.arity), node.weight, node.offset)
        step.weight_node = at
        if not op.LINEAR_NEURON <= node.op < op.PRIMITIVE:
            step.offset_node = at
        work.step_of[at] = work.n_steps - 1
    return True


@inner
def lower(work: Any, keeps_values: bool) -> bool:
    """Turn the child's live trees into steps. With `keeps_values`, no step overwrites another's values."""
    mark_live(work)
    child = work.child
    work.n_steps, work.height, work.keeps_values, work.block_in_slots = 0, 0, keeps_values, -1
    for tree in range(child.n_trees):
        if work.live[tree]:
            if not lower_range(work, child, child.roots[tree], child.roots[tree + 1], tree):
                return False
            work.root_steps[tree] = work.n_steps - 1
    return True


@inner
def rows_in(work: Any, block: int) -> int:
    return min(BLOCK, work.n_rows - block)


@inner
def table_column(work: Any, column: int, block: int) -> Any:
    return pointer(work.table, column * work.table_stride + work.first_row + block)


@inner
def root_weights(work: Any, block: int) -> Any:
    return table_column(work, work.n_inputs + (1 if work.n_classes else work.n_targets), block)


@inner
def values_of(work: Any, step: int) -> Any:
    return pointer(work.steps[step].out, 0)


@inner
def output_of(work: Any, output: int) -> Any:
    return values_of(work, work.root_steps[work.outputs[output]])


@inner
def adjoint_of(work: Any, step: int) -> Any:
    return pointer(work.adjoints, step * work.stride)


@inner
def run(work: Any, block: int, first_step: int, end_step: int) -> None:
    rows = rows_in(work, block)
    for at in range(first_step, end_step):
        step = work.steps[at]
        is_input = step.code == op.INPUT
        a = table_column(work, step.a, block) if is_input else values_of(work, step.a)
        outlives_it = is_input or (step.code == COPY and work.steps[step.a].slot < step.slot)
        if outlives_it and step.weight == 1 and step.offset == 0:
            step.out = address(a)
        else:
            out, b = pointer(work.values, step.slot * work.stride), values_of(work, step.b)
            apply(COPY if is_input else step.code, rows, out, a, b, step.weight, step.offset)
            step.out = address(out)


@inner
def forward(work: Any, block: int) -> int:
    """Make the steps' values those of the block that starts at this row, and return its length."""
    if work.block_in_slots != block:
        run(work, block, 0, work.n_steps)
        work.block_in_slots = block
    return rows_in(work, block)


@inner
def backward(work: Any, rows: int, root: int, seed: Any) -> None:
    """For each `wanted` step that the root `reached`: the root's derivative by that step, times the seed column."""
    for at in range(root):
        work.steps[at].reached = 0
    work.steps[root].reached = 1
    out = adjoint_of(work, root)
    for row in range(rows):
        out[row] = seed[row]
    for at in range(root, -1, -1):
        step = work.steps[at]
        if step.reached and step.code > op.INPUT:
            a, b = values_of(work, step.a), values_of(work, step.b)
            value, adjoint = values_of(work, at), adjoint_of(work, at)
            for side in range(2 if op.ADD <= step.code <= op.POW else 1):
                argument = step.b if side else step.a
                if work.steps[argument].wanted:
                    out = adjoint_of(work, argument)
                    sofar = out if work.steps[argument].reached else pointer(work.zeros, 0)
                    pull_back(2 * step.code + side, rows, out, sofar, adjoint, a, b, value, step.weight, step.offset)
                    work.steps[argument].reached = 1


@inner
def spread_wanted(work: Any) -> None:
    """A derivative can only reach a wanted step through the steps that read it."""
    for at in range(work.n_steps):
        step = work.steps[at]
        if step.code > op.INPUT:
            step.wanted |= work.steps[step.a].wanted | work.steps[step.b].wanted


@inner
def bound(work: Any, box: int, first_step: int, end_step: int) -> bool:
    """Give the steps their `low` and `high` over a box of inputs. False if one may be infinite or undefined."""
    for at in range(first_step, end_step):
        step = work.steps[at]
        if step.code == op.CONSTANT:
            low = high = 0.0
        elif step.code == op.INPUT:
            ranges = pointer(box, 2 * step.a)
            low, high = ranges[0], ranges[1]
        else:
            low, high = interval(step.code, work.steps[step.a], work.steps[step.b])
        low, high = step.weight * low + step.offset, step.weight * high + step.offset
        if not (abs(low) < 1e150 and abs(high) < 1e150):
            return False
        step.low, step.high = min(low, high), max(low, high)
    return True
