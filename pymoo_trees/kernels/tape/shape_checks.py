"""`Monotonic` and `NoNesting` for a search. `results/knowledge.py` has their twins, which judge the final models."""

import math
from typing import Any

from pymoo_trees.functions.bounds import derivative_bounds
from pymoo_trees.functions.op import Op
from pymoo_trees.kernels.runtime.buffer import load
from pymoo_trees.kernels.runtime.jit import inner, kernel
from pymoo_trees.kernels.runtime.simd import Formula, Lanes, single_choice
from pymoo_trees.kernels.tape.elementary import Compiled
from pymoo_trees.kernels.tape.functions import STEP_FUNCTIONS, ends_of, interval, intervals_of
from pymoo_trees.kernels.tape.steps import lower
from pymoo_trees.trees import nodes as op


def _chain_rule(function: Op) -> Formula:
    def formula(*ends: Lanes) -> Any:
        value, *rest = intervals_of(ends)
        given = rest[: 2 * function.arity]
        return derivative_bounds(Compiled(ends[0]), function, value, given[::2], given[1::2])

    return formula


_derivative = single_choice({code: _chain_rule(function) for code, function in STEP_FUNCTIONS.items()}, 2)


@inner
def _with_derivative(step: Any) -> tuple[float, ...]:
    return (*ends_of(step), step.least_derivative, step.most_derivative, 0.0)


@inner
def _times(low: float, high: float, factor: float) -> tuple[float, float]:
    if not factor:
        return 0.0, 0.0
    if not low <= high:
        return -math.inf, math.inf
    return (factor * low, factor * high) if factor > 0 else (factor * high, factor * low)


@inner
def _bound_derivatives(tape: Any, ranges: Any, column: int, start: float, end: float, is_first: bool) -> None:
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
            a, b, c, d = tape.steps[step.a], tape.steps[step.b], tape.steps[step.c], tape.steps[step.d]
            step.wanted = a.wanted | b.wanted | c.wanted | d.wanted
            if not (is_first or step.wanted):
                continue
            low, high, gap = interval(tape, step)  # NaN for a callable, of which nothing can be proven
            if step.wanted:
                ends = _with_derivative(a) + _with_derivative(b) + _with_derivative(c) + _with_derivative(d)
                least, most = _derivative(step.code, low, high, gap, *ends)
        low, high = _times(low, high, step.weight)
        step.low, step.high = low + step.offset, high + step.offset
        step.least = abs(max(max(step.low, -step.high), 0.0))
        step.least_derivative, step.most_derivative = _times(least, most, step.weight)


@inner
def _wrong_share(tape: Any, mixing: Any) -> float:
    """The largest share of a result's derivative below zero. `mixing` has each tree's weight in each result."""
    share = 0.0
    for result in range(mixing.shape[1]):
        least = most = 0.0
        for output in range(tape.n_outputs):
            root, weight = tape.steps[tape.root_steps[tape.outputs[output]]], mixing[tape.outputs[output], result]
            low, high = _times(root.least_derivative, root.most_derivative, weight)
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
            _bound_derivatives(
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
                    inside = stack[height] if space.body_sizes[node.index] else 0
                count += _note(stack, height, int(node.arity), kind, outer, inner_kinds)
                height += 1 - node.arity
                stack[height - 1] |= holds[node.index] if node.op == op.MODULE else inside
            holds[tree] = stack[0]
        out[job] = count
