"""Fitting the thresholds of comparisons, steps and conditions. They have no gradient, so they are scanned."""

import math
from typing import Any

from pymoo_trees.kernels.runtime.chance import below
from pymoo_trees.kernels.runtime.jit import inner
from pymoo_trees.kernels.runtime.simd import pointer
from pymoo_trees.kernels.runtime.workspace import BLOCK
from pymoo_trees.kernels.tape.functions import COPY, FIRST_CALLABLE, argument_of
from pymoo_trees.kernels.tape.instructions import values_of
from pymoo_trees.kernels.tape.steps import forward
from pymoo_trees.trees import nodes as op


@inner
def _movable(tape: Any, at: int) -> int:
    """The step whose offset shifts this one's values and belongs to a node, or -1."""
    while tape.steps[at].offset_node < 0 and tape.steps[at].code == COPY and tape.steps[at].weight == 1:
        at = tape.steps[at].a
    return at if tape.steps[at].offset_node >= 0 else -1


@inner
def _move(work: Any, step: Any, offset: float) -> None:
    step.offset = work.child.nodes[step.offset_node].offset = offset
    step.is_stale = work.tape.has_stale = 1


@inner
def _draw_between(work: Any, rows: int, low: float, high: float) -> float:
    """The crossing of a random row among those between two values. NaN if there is none."""
    start = below(work.rng, rows)
    for row in range(start, start + rows):
        crossing = work.tape.crossings[row if row < rows else row - rows]
        if low < crossing < high:
            return crossing
    return math.nan


@inner
def _just_past(tape: Any, rows: int, crossing: float, direction: float) -> float:
    """Half way from one crossing to the next in this direction. It is infinite after the last."""
    nearest = math.inf
    for row in range(rows):
        distance = direction * (tape.crossings[row] - crossing)
        nearest = min(nearest, distance) if distance > 0 else nearest
    return crossing + direction * nearest / 2


def threshold_scan(loss_of: Any) -> Any:
    @inner
    def bisect(work: Any, step: Any, rows: int) -> None:
        """Each trial, in a gap between two rows, drops the rows beyond whichever is the worse of it and the best."""
        best, least, low, high = step.offset, loss_of(work), -math.inf, math.inf
        crossing = _draw_between(work, rows, low, high)
        while not math.isnan(crossing):
            is_above = crossing > best
            trial, loss = _just_past(work.tape, rows, crossing, 1.0 if is_above else -1.0), math.inf
            if low < trial < high:
                _move(work, step, trial)
                loss = loss_of(work)
            if loss < least:
                low, high = (best, high) if is_above else (low, best)
                best, least = trial, loss
            else:
                low, high = (low, crossing) if is_above else (crossing, high)
            crossing = _draw_between(work, rows, low, high)
        _move(work, step, best)

    @inner
    def scan(work: Any, side: int, other: int) -> None:
        """Move one side of a comparison past the other, or past 0 if that is -1."""
        tape, moved = work.tape, _movable(work.tape, side)
        rows = forward(work.table, tape, 0)
        values, against = values_of(tape, side), values_of(tape, other) if other >= 0 else pointer(work.table.zeros, 0)
        for row in range(rows):
            tape.crossings[row] = tape.steps[moved].offset + (against[row] - values[row])
        bisect(work, tape.steps[moved], rows)

    @inner
    def scan_thresholds(work: Any) -> bool:
        """True as soon as a branch is dead, which `tidy` will then remove."""
        tape = work.tape
        for at in range(tape.n_steps):
            step = tape.steps[at]
            if step.code >= FIRST_CALLABLE or not op.HAS_THRESHOLD[step.code]:
                continue
            conditions = op.CONDITIONS[step.code]
            for place in range(step.arity if conditions else 1):
                side, other = argument_of(step, place), -1
                if not conditions and step.arity == 2:
                    side, other = (step.b, step.a) if _movable(tape, step.b) >= 0 else (step.a, step.b)
                is_free = _movable(tape, side) >= 0 and not op.GIVES_TRUTH[tape.steps[side].code]
                if is_free and (not conditions or conditions >> place & 1):
                    scan(work, side, other)
            if _fix_if_settled(work, step.a if step.code == op.WHERE else at, step.code == op.WHERE):
                return True
        return False

    return scan_thresholds


@inner
def _fix_if_settled(work: Any, at: int, is_condition: bool) -> bool:
    """A step that has one value in all rows, or a condition that has one truth, becomes a constant."""
    step = work.tape.steps[at]
    if work.table.n_rows > BLOCK or min(step.weight_node, step.offset_node) < 0:
        return False
    rows, values = forward(work.table, work.tape, 0), values_of(work.tape, at)
    for row in range(rows):
        if ((values[row] > 0) != (values[0] > 0)) if is_condition else (values[row] != values[0]):
            return False
    node = work.child.nodes[step.weight_node]
    node.weight, node.offset = 0.0, values[0]
    return True
