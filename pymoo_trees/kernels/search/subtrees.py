"""Small random subtrees whose constants suit the data. One grows in `subtree` and on the tape together."""

import math
from typing import Any

from pymoo_trees.kernels.genomes.growth import draw_own_input, may_read
from pymoo_trees.kernels.genomes.limits import is_legal
from pymoo_trees.kernels.genomes.tidy import rescale
from pymoo_trees.kernels.runtime.buffer import append, extend, move, splice, subtree_end, tree_at
from pymoo_trees.kernels.runtime.chance import below, log_uniform, sign, uniform
from pymoo_trees.kernels.runtime.jit import inner
from pymoo_trees.kernels.runtime.linear import total
from pymoo_trees.kernels.runtime.simd import pointer, rowsum
from pymoo_trees.kernels.tape.functions import COPY
from pymoo_trees.kernels.tape.steps import bound, emit, emit_function, emit_primitive, run
from pymoo_trees.trees import nodes as op

_SAMPLE = 64  # rows that give a mean and a spread
_EXPONENTS = (-2.0, -2.0, -1.0, -0.5, 1.5, 3.0, 3.0, 4.0)
_squares = rowsum(lambda value, mean: (value - mean) * (value - mean))


@inner
def moments(work: Any, step: int) -> tuple[float, float]:
    rows, value = min(work.table.n_rows, _SAMPLE), work.tape.steps[step].value
    mean = total(rows, pointer(value.address, 0)) / rows
    spread = abs(value.scale) * math.sqrt(_squares(rows, pointer(value.address, 0), mean) / rows)
    mean = value.scale * mean + value.shift
    return mean, spread if spread > 1e-9 * abs(mean) else (work.tape.steps[step].high - work.tape.steps[step].low) / 4


@inner
def _settle_from(work: Any, first: int) -> int:
    work.tape.height = 0
    if not bound(work.tape, work.table.near, first, work.tape.n_steps):
        return -1
    run(work.table, work.tape, 0, first, work.tape.n_steps)
    return work.tape.n_steps - 1


@inner
def settle(work: Any) -> int:
    """Compute the newest step, and return it. It is -1 if the step may be undefined."""
    return _settle_from(work, work.tape.n_steps - 1)


@inner
def adjust(work: Any, buffer: Any, step: int, factor: float, addend: float) -> int:
    """Scale and shift the subtree in a buffer, whose values are this step's."""
    if step < 0 or (factor == 1 and addend == 0):
        return step
    rescale(buffer.nodes[0], factor, addend)
    emit(work.tape, COPY, step, step, factor, addend)
    return settle(work)


@inner
def _typical(work: Any, step: int) -> float:
    """The value in a random row, moved a little so that tuning takes it for a free constant."""
    value = work.tape.steps[step].value
    typical = value.scale * pointer(value.address, 0)[below(work.rng, work.table.n_rows)] + value.shift
    return typical + 0.05 * (uniform(work.rng) - 0.5) * moments(work, step)[1]


@inner
def start_constant(work: Any, buffer: Any, value: float) -> int:
    buffer.length = 0
    append(buffer, op.CONSTANT, 0, 0).offset = value
    emit(work.tape, op.CONSTANT, 0, 0, 1.0, value)
    return settle(work)


@inner
def start_copy(work: Any, buffer: Any, position: int, tree: int) -> int:
    """Start from a subtree of the child, if this tree may hold it."""
    for at in range(position, subtree_end(work.child, position)):
        if not is_legal(work.space, work.child.nodes[at], tree):
            return -1
    buffer.length = 0
    extend(buffer, work.child, position)
    return work.tape.step_of[position]


@inner
def start_atom(work: Any, buffer: Any, tree: int, n_base_steps: int) -> int:
    """Start from an input, a module or a subtree of the child. Inputs that the child reads already are favoured."""
    space, rng, child, tape = work.space, work.rng, work.child, work.tape
    index, choice = draw_own_input(space, rng, tree), uniform(rng)
    position = tape.steps[below(rng, n_base_steps)].weight_node if n_base_steps else -1
    if position >= 0 and (choice < 0.55 or tree >= space.first_layer):
        source = tree_at(child, position)
        is_module = position == child.roots[source] and child.nodes[position].arity > 0
        wants_module = tree >= space.first_layer or (is_module and uniform(rng) < 0.2)
        if wants_module and space.first_module[tree] <= source < space.end_module[tree]:
            buffer.length = 0
            append(buffer, op.MODULE, 0, source)
            return tape.root_steps[source]
        if choice < 0.25 and child.nodes[position].op != op.CONSTANT:
            return start_copy(work, buffer, position, tree)
        while child.nodes[position].arity:
            takes_first = child.nodes[position].arity < 2 or below(rng, 2) > 0
            position = position + 1 if takes_first else subtree_end(child, position + 1)
        if child.nodes[position].op == op.INPUT and may_read(space, tree, int(child.nodes[position].index)):
            index = int(child.nodes[position].index)
    if tree >= space.first_layer:
        return -1
    buffer.length = 0
    append(buffer, op.INPUT, 0, index)
    emit(tape, op.INPUT, index, 0, 1.0, 0.0)
    return settle(work)


@inner
def _perhaps_centred(work: Any, buffer: Any, step: int, chance: float) -> int:
    if step < 0:
        return step
    mean, spread = moments(work, step)
    is_far = abs(mean) > 10 * spread  # such as a year
    return (
        adjust(work, buffer, step, 1.0, -_typical(work, step))
        if uniform(work.rng) < max(chance, 0.7 * is_far)
        else step
    )


@inner
def _positive(work: Any, buffer: Any, step: int) -> int:
    rng, tape = work.rng, work.tape
    if step < 0 or (tape.steps[step].low > 0 and uniform(rng) < 0.75):
        return step
    low, high = tape.steps[step].low, tape.steps[step].high
    gap = log_uniform(rng, 0.01, 1.0) * (high - low)
    if uniform(rng) < 0.7:
        return adjust(work, buffer, step, 1.0, gap - low)
    return adjust(work, buffer, step, -1.0, high + gap)


@inner
def _as_argument(work: Any, buffer: Any, step: int, code: int) -> int:
    """Bring the values to where a function of one argument bends."""
    rng = work.rng
    if step < 0:
        return step
    mean, spread = moments(work, step)
    low, high = work.tape.steps[step].low, work.tape.steps[step].high
    if op.DOMAINS[code] == op.POSITIVE:
        return _positive(work, buffer, step)
    if op.DOMAINS[code] == op.WITHIN_ONE:
        factor = uniform(rng) * 2 / (high - low) if max(-low, high) > 1 else 1.0
        return adjust(work, buffer, step, factor, -factor * (low + high) / 2 if max(-low, high) * factor > 1 else 0.0)
    if code in (op.SQUARE, op.ABS, op.SQRT_ABS, op.NEG):
        return _perhaps_centred(work, buffer, step, 0.5)
    if 0.2 < spread < 4 and abs(mean) < 10 and uniform(rng) < 0.25:
        return step
    if code == op.EXP:
        factor = sign(rng) * log_uniform(rng, 0.2, 2.5) / spread
        return adjust(work, buffer, step, factor, -factor * mean if abs(factor * mean) > 20 else 0.0)
    factor = log_uniform(rng, 0.4, 3.0) / spread
    has_offset = abs(mean) > 5 * spread or uniform(rng) < (0.5 if code == op.SIN or code == op.COS else 0.8)
    return adjust(work, buffer, step, factor, -factor * _typical(work, step) if has_offset else 0.0)


@inner
def join(work: Any, code: int, arity: int, index: int, other_first: bool) -> None:
    """Put a function above `subtree`, with `operand`, unless it is empty, as its other argument."""
    subtree, other = work.subtree, work.operand
    place = 0 if other_first else subtree.length
    splice(subtree, place, place, other, 0, other.length)
    other.length = 0
    append(other, code, arity, index)
    splice(subtree, 0, 0, other, 0, 1)


@inner
def _put_above(buffer: Any, code: int, arity: int) -> None:
    move(buffer.nodes, 1, buffer.nodes, 0, buffer.length)
    length, buffer.length = buffer.length + 1, 0
    append(buffer, code, arity, 0)
    buffer.length = length


@inner
def _as_condition(work: Any, buffer: Any, step: int) -> int:
    """Unless the values are truths, set them against a typical one: by a comparison, if the space has any."""
    space, tape = work.space, work.tape
    if step < 0 or op.GIVES_TRUTH[tape.steps[step].code] or tape.steps[step].code == op.CONSTANT:
        return step
    threshold = _typical(work, step)
    if not space.n_comparisons:
        return adjust(work, buffer, step, 1.0, -threshold)
    code = space.function_ops[space.truth_functions[below(work.rng, space.n_comparisons)]]
    _put_above(buffer, code, 2)
    append(buffer, op.CONSTANT, 0, 0).offset = threshold
    emit(tape, op.CONSTANT, 0, 0, 1.0, threshold)
    emit(tape, code, step, tape.n_steps - 1, 1.0, 0.0)
    return _settle_from(work, tape.n_steps - 2)


@inner
def _wrap_any(work: Any, step: int, function: int, tree: int, n_base_steps: int) -> int:
    """For a function of any arity, of which only its conditions are known."""
    space, rng, operand, tape, screening = work.space, work.rng, work.operand, work.tape, work.screening
    code, arity, index = (
        space.function_ops[function],
        space.function_arities[function],
        space.function_indices[function],
    )
    place, typical = below(rng, arity) if uniform(rng) < 0.4 else 0, _typical(work, step)
    if op.CONDITIONS[code] >> place & 1:
        step = _as_condition(work, work.subtree, step)
    elif uniform(rng) < (0.75 if arity == 1 and not space.body_sizes[index] else 0.25):
        step = _as_argument(work, work.subtree, step, op.SIGMOID)
    screening.arguments[place] = step
    for turn in range(1, arity):
        argument = place - turn if turn <= place else turn
        if op.CONDITIONS[code] >> argument & 1:
            screening.arguments[argument] = _as_condition(work, operand, start_atom(work, operand, tree, n_base_steps))
        elif uniform(rng) < 0.5:
            value = typical if op.GIVES_TRUTH[code] or uniform(rng) < 0.5 else log_uniform(rng, 0.2, 5.0)
            screening.arguments[argument] = start_constant(work, operand, value)
        else:
            screening.arguments[argument] = start_atom(work, operand, tree, n_base_steps)
        at = 0 if argument < place else work.subtree.length
        splice(work.subtree, at, at, operand, 0, operand.length)
    operand.length = 0
    join(work, code, arity, index, False)
    for argument in range(arity):
        tape.stack[arity - 1 - argument] = screening.arguments[argument]
        if screening.arguments[argument] < 0:
            return -1
    first, tape.height = tape.n_steps, arity
    if code == op.PRIMITIVE:
        emit_primitive(space, tape, index, 1.0, 0.0)
    else:
        emit_function(tape, code, arity, 1.0, 0.0)
    return _settle_from(work, first)


@inner
def _bend_other(work: Any, step: int) -> int:
    """Put a function of one argument above `operand`: the one on top of `subtree` if there is one, for symmetry."""
    space = work.space
    code, operand = int(work.subtree.nodes[0].op), work.operand
    if op.ARITIES[code] != 1 or code == op.NEG:
        code = op.SQUARE if uniform(work.rng) < 0.3 else space.function_ops[below(work.rng, space.n_functions)]
    if op.ARITIES[code] != 1 or code == op.NEG or not space.allowed[code]:
        return step
    step = step if code == op.SQUARE else _as_argument(work, operand, step, code)
    if step < 0:
        return step
    _put_above(operand, code, 1)
    emit(work.tape, code, step, step, 1.0, 0.0)
    return settle(work)


@inner
def wrap(work: Any, step: int, tree: int, n_base_steps: int) -> int:
    """Put a random function above the subtree, whose values are this step's."""
    space, rng = work.space, work.rng
    subtree, operand, function = work.subtree, work.operand, below(rng, space.n_functions)
    while uniform(rng) > work.search.preferences[space.function_ops[function]]:
        function = below(rng, space.n_functions)
    code, other_first, operand.length = space.function_ops[function], False, 0
    if code == op.PRIMITIVE or (code > op.POW and (op.ARITIES[code] > 1 or op.CONDITIONS[code])):
        return _wrap_any(work, step, function, tree, n_base_steps)
    if op.ARITIES[code] == 1:
        step = other = _as_argument(work, subtree, step, code)
    elif code == op.POW:
        if uniform(rng) < 0.6:
            exponent = _EXPONENTS[below(rng, len(_EXPONENTS))]
        else:
            exponent = sign(rng) * log_uniform(rng, 0.3, 3.0)
        step = _perhaps_centred(work, subtree, step, 0.3) if exponent >= 3 else _positive(work, subtree, step)
        other = start_constant(work, operand, exponent)
    elif (code == op.MAX or code == op.MIN) and uniform(rng) < 0.65:
        other = start_constant(work, operand, _typical(work, step))
    elif code == op.DIV and uniform(rng) < 0.2:
        step, other, other_first = _positive(work, subtree, step), start_constant(work, operand, 1.0), True
    else:
        other = start_atom(work, operand, tree, n_base_steps)
        if other >= 0 and uniform(rng) < 0.2:
            other = _bend_other(work, other)
        if other < 0:
            return -1
        if code == op.MUL:
            step, other = _perhaps_centred(work, subtree, step, 0.25), _perhaps_centred(work, operand, other, 0.25)
        elif code == op.AQ:
            other = _as_argument(work, operand, other, op.SIGMOID)
        elif code == op.DIV and uniform(rng) < 0.35:
            step, other, other_first = (
                _positive(work, subtree, step),
                _perhaps_centred(work, operand, other, 0.15),
                True,
            )
        elif code == op.DIV:
            step, other = _perhaps_centred(work, subtree, step, 0.15), _positive(work, operand, other)
        else:
            (mean, spread), (other_mean, other_spread) = moments(work, step), moments(work, other)
            if not 0.3 < spread / other_spread < 3 or uniform(rng) < 0.6:
                factor = sign(rng) * log_uniform(rng, 0.3, 3.0) * spread / other_spread
                other = adjust(work, operand, other, factor, mean - factor * other_mean if code >= op.MAX else 0.0)
    if step < 0 or other < 0:
        return -1
    join(work, code, space.function_arities[function], 0, other_first)
    emit(work.tape, code, other if other_first else step, step if other_first else other, 1.0, 0.0)
    return settle(work)
