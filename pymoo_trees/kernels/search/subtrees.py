"""Small random subtrees whose constants suit the data. A piece grows in `work.piece` and on the tape together."""

import math
from typing import Any

from pymoo_trees.kernels.genomes.buffer import append, extend, move, splice, subtree_end, tree_at
from pymoo_trees.kernels.genomes.limits import is_legal
from pymoo_trees.kernels.genomes.tidy import rescale
from pymoo_trees.kernels.runtime.chance import below, log_uniform, sign, uniform
from pymoo_trees.kernels.runtime.jit import inner
from pymoo_trees.kernels.runtime.simd import rowsum
from pymoo_trees.kernels.solve.linear import total
from pymoo_trees.kernels.tape.functions import COPY
from pymoo_trees.kernels.tape.steps import bound, emit, emit_primitive, run, values_of
from pymoo_trees.trees import nodes as op

_SAMPLE = 64  # rows that give a mean and a spread
_EXPONENTS = (-2.0, -2.0, -1.0, -0.5, 1.5, 3.0, 3.0, 4.0)
_squares = rowsum(lambda value, mean: (value - mean) * (value - mean))


@inner
def moments(work: Any, step: int) -> tuple[float, float]:
    rows = min(work.n_rows, _SAMPLE)
    mean = total(rows, values_of(work, step)) / rows
    spread = math.sqrt(_squares(rows, values_of(work, step), mean) / rows)
    return mean, spread if spread > 1e-9 * abs(mean) else (work.steps[step].high - work.steps[step].low) / 4


@inner
def settle(work: Any) -> int:
    """Compute the newest step, and return it. It is -1 if the step may be undefined."""
    at, work.height = work.n_steps - 1, 0
    if not bound(work, work.near, at, at + 1):
        return -1
    run(work, 0, at, at + 1)
    return at


@inner
def adjust(work: Any, draft: Any, step: int, factor: float, addend: float) -> int:
    """Scale and shift the subtree in a draft, whose values are this step's."""
    if step < 0 or (factor == 1 and addend == 0):
        return step
    rescale(draft.nodes[0], factor, addend)
    emit(work, COPY, step, step, factor, addend)
    return settle(work)


@inner
def _typical(work: Any, step: int) -> float:
    """The value in a random row, moved a little so that tuning takes it for a free constant."""
    return values_of(work, step)[below(work, work.n_rows)] + 0.05 * (uniform(work) - 0.5) * moments(work, step)[1]


@inner
def start_constant(work: Any, draft: Any, value: float) -> int:
    draft.length = 0
    append(draft, op.CONSTANT, 0, 0).offset = value
    emit(work, op.CONSTANT, 0, 0, 1.0, value)
    return settle(work)


@inner
def start_copy(work: Any, draft: Any, position: int, tree: int) -> int:
    """Start from a subtree of the child, if this tree may hold it."""
    for at in range(position, subtree_end(work.child, position)):
        if not is_legal(work, work.child.nodes[at], tree):
            return -1
    draft.length = 0
    extend(draft, work.child, position)
    return work.step_of[position]


@inner
def start_atom(work: Any, draft: Any, tree: int, n_base_steps: int) -> int:
    """Start from an input, a module or a subtree of the child. Inputs that the child reads already are favoured."""
    index, choice = below(work, work.n_inputs), uniform(work)
    position = work.steps[below(work, n_base_steps)].weight_node if n_base_steps else -1
    if position >= 0 and (choice < 0.55 or tree >= work.first_layer):
        source = tree_at(work.child, position)
        is_module = position == work.child.roots[source] and work.child.nodes[position].arity > 0
        wants_module = tree >= work.first_layer or (is_module and uniform(work) < 0.2)
        if wants_module and work.first_module[tree] <= source < work.end_module[tree]:
            draft.length = 0
            append(draft, op.MODULE, 0, source)
            return work.root_steps[source]
        if choice < 0.25 and work.child.nodes[position].op != op.CONSTANT:
            return start_copy(work, draft, position, tree)
        while work.child.nodes[position].arity:
            takes_first = work.child.nodes[position].arity < 2 or below(work, 2) > 0
            position = position + 1 if takes_first else subtree_end(work.child, position + 1)
        if work.child.nodes[position].op == op.INPUT:
            index = int(work.child.nodes[position].index)
    if tree >= work.first_layer:
        return -1
    draft.length = 0
    append(draft, op.INPUT, 0, index)
    emit(work, op.INPUT, index, 0, 1.0, 0.0)
    return settle(work)


@inner
def _perhaps_centred(work: Any, draft: Any, step: int, chance: float) -> int:
    if step < 0:
        return step
    mean, spread = moments(work, step)
    is_far = abs(mean) > 10 * spread  # such as a year
    return adjust(work, draft, step, 1.0, -_typical(work, step)) if uniform(work) < max(chance, 0.7 * is_far) else step


@inner
def _positive(work: Any, draft: Any, step: int) -> int:
    if step < 0 or (work.steps[step].low > 0 and uniform(work) < 0.75):
        return step
    low, high = work.steps[step].low, work.steps[step].high
    gap = log_uniform(work, 0.01, 1.0) * (high - low)
    if uniform(work) < 0.7:
        return adjust(work, draft, step, 1.0, gap - low)
    return adjust(work, draft, step, -1.0, high + gap)


@inner
def _as_argument(work: Any, draft: Any, step: int, code: int) -> int:
    """Bring the values to where a function of one argument bends."""
    if step < 0:
        return step
    mean, spread = moments(work, step)
    if code == op.LOG or code == op.SQRT:
        return _positive(work, draft, step)
    if code in (op.SQUARE, op.ABS, op.SQRT_ABS, op.NEG):
        return _perhaps_centred(work, draft, step, 0.5)
    if 0.2 < spread < 4 and abs(mean) < 10 and uniform(work) < 0.25:
        return step
    if code == op.EXP:
        factor = sign(work) * log_uniform(work, 0.2, 2.5) / spread
        return adjust(work, draft, step, factor, -factor * mean if abs(factor * mean) > 20 else 0.0)
    factor = log_uniform(work, 0.4, 3.0) / spread
    has_offset = abs(mean) > 5 * spread or uniform(work) < (0.5 if code == op.SIN or code == op.COS else 0.8)
    return adjust(work, draft, step, factor, -factor * _typical(work, step) if has_offset else 0.0)


@inner
def _preference(code: int) -> float:
    if code == op.MUL or code == op.PRIMITIVE:
        return 1.0
    if code == op.DIV or code == op.ADD:
        return 0.45
    return 0.02 if code == op.NEG else 0.1 if code == op.SUB else 0.2


@inner
def join(work: Any, code: int, arity: int, index: int, other_first: bool) -> None:
    """Put a function above the piece, with the subtree in `mate`, if any, as its other argument."""
    piece, other = work.piece, work.mate
    place = 0 if other_first else piece.length
    splice(piece, place, place, other, 0, other.length)
    other.length = 0
    append(other, code, arity, index)
    splice(piece, 0, 0, other, 0, 1)


@inner
def _wrap_primitive(work: Any, step: int, function: int, tree: int, n_base_steps: int) -> int:
    arity, index = work.function_arities[function], work.function_indices[function]
    place, typical = below(work, arity) if uniform(work) < 0.4 else 0, _typical(work, step)
    work.depths[place] = _as_argument(work, work.piece, step, op.TANH) if uniform(work) < 0.25 else step
    for turn in range(1, arity):
        argument = place - turn if turn <= place else turn
        if uniform(work) < 0.5:
            value = typical if uniform(work) < 0.5 else log_uniform(work, 0.2, 5.0)
            work.depths[argument] = start_constant(work, work.mate, value)
        else:
            work.depths[argument] = start_atom(work, work.mate, tree, n_base_steps)
        at = 0 if argument < place else work.piece.length
        splice(work.piece, at, at, work.mate, 0, work.mate.length)
    work.mate.length = 0
    join(work, op.PRIMITIVE, arity, index, False)
    for argument in range(arity):
        work.stack[arity - 1 - argument] = work.depths[argument]
        if work.depths[argument] < 0:
            return -1
    first, work.height = work.n_steps, arity
    emit_primitive(work, index, 1.0, 0.0)
    work.height = 0
    if not bound(work, work.near, first, work.n_steps):
        return -1
    run(work, 0, first, work.n_steps)
    return work.n_steps - 1


@inner
def _bend_other(work: Any, step: int) -> int:
    """Put a function of one argument above the subtree in `mate`: the piece's own if it has one, for symmetry."""
    code, mate = int(work.piece.nodes[0].op), work.mate
    if not op.NEG < code < op.LINEAR_NEURON:
        code = op.SQUARE if uniform(work) < 0.3 else work.function_ops[below(work, work.n_functions)]
    if not op.NEG < code < op.LINEAR_NEURON or not work.allowed[code]:
        return step
    step = step if code == op.SQUARE else _as_argument(work, mate, step, code)
    if step < 0:
        return step
    move(mate.nodes, 1, mate.nodes, 0, mate.length)
    length, mate.length = mate.length + 1, 0
    append(mate, code, 1, 0)
    mate.length = length
    emit(work, code, step, step, 1.0, 0.0)
    return settle(work)


@inner
def wrap(work: Any, step: int, tree: int, n_base_steps: int) -> int:
    """Put a random function above the piece, whose values are this step's."""
    piece, mate, function = work.piece, work.mate, below(work, work.n_functions)
    while uniform(work) > _preference(work.function_ops[function]):
        function = below(work, work.n_functions)
    code, other_first, mate.length = work.function_ops[function], False, 0
    if code == op.PRIMITIVE:
        return _wrap_primitive(work, step, function, tree, n_base_steps)
    if code > op.POW:
        step = other = _as_argument(work, piece, step, code)
    elif code == op.POW:
        if uniform(work) < 0.6:
            exponent = _EXPONENTS[below(work, len(_EXPONENTS))]
        else:
            exponent = sign(work) * log_uniform(work, 0.3, 3.0)
        step = _perhaps_centred(work, piece, step, 0.3) if exponent >= 3 else _positive(work, piece, step)
        other = start_constant(work, mate, exponent)
    elif (code == op.MAX or code == op.MIN) and uniform(work) < 0.65:
        other = start_constant(work, mate, _typical(work, step))
    elif code == op.DIV and uniform(work) < 0.2:
        step, other, other_first = _positive(work, piece, step), start_constant(work, mate, 1.0), True
    else:
        other = start_atom(work, mate, tree, n_base_steps)
        if other >= 0 and uniform(work) < 0.2:
            other = _bend_other(work, other)
        if other < 0:
            return -1
        if code == op.MUL:
            step, other = _perhaps_centred(work, piece, step, 0.25), _perhaps_centred(work, mate, other, 0.25)
        elif code == op.AQ:
            other = _as_argument(work, mate, other, op.TANH)
        elif code == op.DIV and uniform(work) < 0.35:
            step, other, other_first = _positive(work, piece, step), _perhaps_centred(work, mate, other, 0.15), True
        elif code == op.DIV:
            step, other = _perhaps_centred(work, piece, step, 0.15), _positive(work, mate, other)
        else:
            (mean, spread), (other_mean, other_spread) = moments(work, step), moments(work, other)
            if not 0.3 < spread / other_spread < 3 or uniform(work) < 0.6:
                factor = sign(work) * log_uniform(work, 0.3, 3.0) * spread / other_spread
                other = adjust(work, mate, other, factor, mean - factor * other_mean if code >= op.MAX else 0.0)
    if step < 0 or other < 0:
        return -1
    join(work, code, work.function_arities[function], 0, other_first)
    emit(work, code, other if other_first else step, step if other_first else other, 1.0, 0.0)
    return settle(work)
