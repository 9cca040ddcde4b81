"""`Monotonic` and `NoNesting` for a search. `models/knowledge.py` has their twins, which judge the final models."""

import math
from typing import Any

from pymoo_trees.kernels.runtime.buffer import load
from pymoo_trees.kernels.runtime.jit import inner, kernel
from pymoo_trees.kernels.tape.functions import BELL, COPY, interval, product, sine_bounds
from pymoo_trees.kernels.tape.steps import lower
from pymoo_trees.trees import nodes as op

_INF = math.inf


@inner
def _times(a: float, b: float, c: float, d: float) -> tuple[float, float]:
    """A product of intervals whose ends may be infinite."""
    if a == b == 0 or c == d == 0:
        return 0.0, 0.0
    return product(max(a, -1e150), min(b, 1e150), max(c, -1e150), min(d, 1e150))


@inner
def _partial(code: int, side: int, a: Any, b: Any, low: float, high: float) -> tuple[float, float]:
    """Bounds on an operation's derivative by one argument, given those on its value."""
    near, far = max(max(low, -high), 0.0), max(-low, high)
    if code == COPY or code == op.ADD or (code == op.SUB and not side):
        return 1.0, 1.0
    if code == op.SUB or code == op.NEG:
        return -1.0, -1.0
    if code == op.MUL:
        return (a.low, a.high) if side else (b.low, b.high)
    if code == op.DIV and b.least > 0:
        if side:
            return _times(a.low, a.high, -1 / b.least**2, -1 / max(-b.low, b.high) ** 2)
        return 1 / b.high, 1 / b.low
    if code == op.AQ:
        least, most = 1 / math.sqrt(1 + max(-b.low, b.high) ** 2), 1 / math.sqrt(1 + b.least**2)
        if side:
            low, high = _times(a.low, a.high, b.low, b.high)
            return _times(low, high, -(most**3), -(least**3))
        return least, most
    if code == op.POW and side and a.low > 0:
        return _times(low, high, math.log(a.low), math.log(a.high))
    if code == op.POW and not side and b.low == b.high == math.floor(b.low) and (b.low > 0 or a.least > 0):
        low, high = (a.least, max(-a.low, a.high)) if b.low % 2 else (a.low, a.high)
        low, high = b.low * low ** (b.low - 1), b.low * high ** (b.low - 1)
        return min(low, high), max(low, high)
    if code == op.POW and not side and a.low >= 0:
        low, high = _times(low, high, 1 / a.high, 1 / abs(a.low))
        return _times(low, high, b.low, b.high)
    if code == op.ABS or code == op.SQRT_ABS or (code == op.SQRT and a.low >= 0):
        low, high = (1.0, 1.0) if code == op.ABS else (0.5 / far, 0.5 / near)
        return (low, high) if a.low >= 0 else (-high, -low) if a.high <= 0 else (-high, high)
    if code == op.SQUARE:
        return 2 * a.low, 2 * a.high
    if code == op.EXP:
        return low, high
    if code == op.LOG and a.low >= 0:
        return 1 / a.high, 1 / abs(a.low)
    if code == op.SIN or code == op.COS:
        turn = math.pi / 2 if code == op.SIN else math.pi
        return sine_bounds(a.low + turn, a.high + turn)
    if code == op.TANH:
        return 1 - far * far, 1 - near * near
    if code == op.SIGMOID:
        return 0.25 - max(0.5 - low, high - 0.5) ** 2, 0.25 - max(max(low - 0.5, 0.5 - high), 0.0) ** 2
    if code == BELL:
        return _times(low, high, -a.high, -a.low)
    return -_INF, _INF


@inner
def _slope(code: int, a: Any, b: Any, low: float, high: float) -> tuple[float, float]:
    if code == op.MAX or code == op.MIN:
        upper, under = (a, b) if code == op.MAX else (b, a)
        if upper.low >= under.high or under.low >= upper.high:
            leader = a if upper.low >= under.high else b
            return leader.least_slope, leader.most_slope
        return min(a.least_slope, b.least_slope), max(a.most_slope, b.most_slope)
    least = most = 0.0
    for side in range(2 if op.ADD <= code <= op.POW else 1):
        argument = b if side else a
        if argument.least_slope or argument.most_slope:
            lowest, highest = _partial(code, side, a, b, low, high)
            if not lowest <= highest:
                return -_INF, _INF
            lowest, highest = _times(lowest, highest, argument.least_slope, argument.most_slope)
            least, most = least + lowest, most + highest
    return least, most


@inner
def _bound_slopes(tape: Any, ranges: Any, column: int, start: float, end: float, is_first: bool) -> None:
    """Over the ranges, with one input's cut down to a piece. After the first piece, only what reads it changes."""
    for at in range(tape.n_steps):
        step = tape.steps[at]
        low = high = least = most = 0.0
        if step.code == op.INPUT:
            step.wanted = step.a == column
            low, high = (start, end) if step.wanted else (ranges[step.a, 0], ranges[step.a, 1])
            least = most = float(step.wanted)
        elif step.code == op.CONSTANT:
            step.wanted = 0
        else:
            a, b = tape.steps[step.a], tape.steps[step.b]
            step.wanted = a.wanted | b.wanted
            if not (is_first or step.wanted):
                continue
            low, high = interval(step.code, a, b)
            if step.code == BELL:
                low, high = math.exp(-0.5 * max(-a.low, a.high) ** 2), math.exp(-0.5 * a.least**2)
            if not low <= high:
                low, high = -_INF, _INF
            least, most = _slope(step.code, a, b, low, high)
        low, high = _times(low, high, step.weight, step.weight)
        step.low, step.high = low + step.offset, high + step.offset
        step.least = max(max(step.low, -step.high), 0.0)
        step.least_slope, step.most_slope = _times(least, most, step.weight, step.weight)


@inner
def _wrong_share(tape: Any, mixing: Any) -> float:
    """The largest share of a result's slope that lies below zero. `mixing` has each tree's weight in each result."""
    share = 0.0
    for result in range(mixing.shape[1]):
        least = most = 0.0
        for output in range(tape.n_outputs):
            root, weight = tape.steps[tape.root_steps[tape.outputs[output]]], mixing[tape.outputs[output], result]
            low, high = _times(root.least_slope, root.most_slope, weight, weight)
            least, most = least + low, most + high
        if not least >= 0:
            share = max(share, max(-least / (most - least), 1e-9) if 0 < most < 1e100 and least > -1e100 else 1.0)
    return share


@kernel
def measure_falls(works: Any, nodes: Any, starts: Any, first: int, last: int, *arguments: Any) -> None:
    """`out` becomes 0 where no result can fall as the input rises, on the whole of its range or else on every piece."""
    ranges, column, n_pieces, mixings, out = arguments
    work = works[0]
    low, unit = ranges[column, 0], (ranges[column, 1] - ranges[column, 0]) / n_pieces
    for job in range(first, last):
        load(work, work.child, nodes, starts, job)
        done, length, out[job] = 0, n_pieces, 0.0
        if not lower(work, False):
            length, out[job] = 0, 1.0
        while length and done < n_pieces:
            _bound_slopes(
                work.tape, ranges, column, low + done * unit, low + (done + length) * unit, length == n_pieces
            )
            share = _wrong_share(work.tape, mixings[job])
            out[job] = share if length == n_pieces else out[job]
            if share:
                length //= 2
            else:
                done += length
                length = done & -done  # the next piece that halving would reach
        out[job] *= done < n_pieces


@inner
def _note(stack: Any, height: int, arity: int, kind: int, outer: Any, inner_kinds: Any) -> int:
    """Put whether a node holds an inner function in place of its arguments' flags. Returns 1 if it nests one."""
    holds = 0
    for at in range(height - arity, height):
        holds |= stack[at]
    stack[height - arity] = holds | inner_kinds[kind]
    return holds & outer[kind]


@kernel
def count_nestings(works: Any, nodes: Any, starts: Any, first: int, last: int, *arguments: Any) -> None:
    """The `outer` nodes that hold an inner one. Both are flags for each code, and then for each primitive."""
    outer, inner_kinds, out = arguments
    work = works[0]
    space, child, stack, holds = work.space, work.child, work.tape.stack, work.tape.root_steps
    for job in range(first, last):
        load(work, child, nodes, starts, job)
        is_sound, count = lower(work, False), 0
        for tree in range(child.n_trees * is_sound):
            height = 0
            for at in range(child.roots[tree + 1] - 1, child.roots[tree] - 1, -1) if work.tape.live[tree] else range(0):
                node, kind, inside = child.nodes[at], int(child.nodes[at].op), 0
                if node.op == op.PRIMITIVE:
                    top, kind = height, len(op.NAMES) + node.index
                    for place in range(space.body_sizes[node.index] - 1, -1, -1):
                        part = space.bodies[node.index, place]
                        count += _note(stack, top, int(part.arity), int(part.op), outer, inner_kinds)
                        top += 1 - part.arity
                        stack[top - 1] |= stack[height - 1 - part.index] if part.op == op.INPUT else 0
                    inside = stack[height]
                count += _note(stack, height, int(node.arity), kind, outer, inner_kinds)
                height += 1 - node.arity
                stack[height - 1] |= holds[node.index] if node.op == op.MODULE else inside
            holds[tree] = stack[0]
        out[job] = count
