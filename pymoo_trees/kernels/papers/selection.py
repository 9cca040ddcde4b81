"""Parent selection on case errors, which hold a row for each case and a column for each individual."""

import math
from typing import Any

import numpy as np
from numba import types

from pymoo_trees.kernels.runtime.chance import below
from pymoo_trees.kernels.runtime.jit import inner, kernel
from pymoo_trees.kernels.runtime.simd import WIDTH, Variable, generated, load, loop, pointer, rowwise
from pymoo_trees.kernels.runtime.workspace import WORK

STATE = WORK["rng"]
_FEW = 32
_ROWS = 2 * WIDTH  # that are ranked at once
_fill = rowwise(lambda value: value)
_deviations = rowwise(lambda value, centre: abs(value - centre))


@generated(types.float64)
def _middle(builder: Any, count: Any, values: Any, rank: Any, lower_rank: Any, lower: Any) -> Any:
    """The mean of the values of two ranks, found by comparing all pairs. `lower` has the rank -1."""
    found = [Variable(builder, load(builder, lower)) for _ in range(2)]
    with loop(builder, count, _ROWS) as row:
        parts = [load(builder, values, builder.add(row, row.type(at))) for at in range(0, _ROWS, WIDTH)]
        places = [Variable(builder) for _ in parts]
        with loop(builder, count, 1) as at:
            other = load(builder, builder.load(builder.gep(values, [at])))
            for part, place in zip(parts, places, strict=True):
                place.set((other < part).pick(place.get() + 1.0, place.get()))
        for part, place in zip(parts, places, strict=True):
            for best, limit in zip(found, (rank, lower_rank), strict=True):
                best.set(((load(builder, limit) >= place.get()) & (part > best.get())).pick(part, best.get()))
    return builder.fmul(builder.fadd(*(best.get().largest() for best in found)), rank.type(0.5))


@inner
def _median(values: Any, spare: Any, count: int) -> float:
    """Quickselect with no branch on the data, until few values are left. It overwrites both columns."""
    rank, lower, gap = count // 2, -math.inf, 1 - count % 2
    while count > _FEW:
        a, b, c = values[0], values[count // 2], values[count - 1]
        pivot, n_less, n_more = max(min(a, b), min(max(a, b), c)), 0, 0
        for at in range(count):
            value = values[at]
            values[n_less] = spare[n_more] = value
            n_less += value < pivot
            n_more += value > pivot
        if rank < n_less:
            count = n_less
        elif rank >= count - n_more:
            rank, count, lower, values, spare = rank - (count - n_more), n_more, pivot, spare, values
        elif rank - gap >= n_less:
            return pivot
        else:
            values[n_less], count = pivot, n_less + 1
            break
    _fill(_ROWS, pointer(values, count), math.inf)
    return _middle(count, values, float(rank), float(rank - gap), lower)


@inner
def _threshold(errors: Any, pool: Any, count: int, floats: Any) -> float:
    """The least error in the pool, plus the pool's median absolute deviation."""
    own, values, spare = pointer(floats[0], 0), pointer(floats[1], 0), pointer(floats[2], 0)
    least = most = errors[pool[0]]
    for at in range(count):
        value = errors[pool[at]]
        own[at] = values[at] = value
        least, most = min(least, value), max(most, value)
    if least == most:
        return float(least)
    _deviations(count, values, own, _median(values, spare, count))
    return least + _median(values, spare, count)


@kernel
def lexicase(states: Any, errors: Any, chosen: Any, order: Any, pool: Any, floats: Any, first_thresholds: Any) -> None:
    """`order` holds each case once. The rest is scratch space, with `first_thresholds` all NaN."""
    state, (n_cases, size) = states[0], errors.shape
    for pick in range(len(chosen)):
        count = size
        for at in range(size):
            pool[at] = at
        for turn in range(n_cases):
            other = turn + below(state, n_cases - turn)
            order[turn], order[other] = order[other], order[turn]
            case = errors[order[turn]]
            threshold = first_thresholds[order[turn]] if count == size else math.nan
            if threshold != threshold:
                threshold = _threshold(case, pool, count, floats)
                if count == size:
                    first_thresholds[order[turn]] = threshold
            kept = 0
            for at in range(count):
                member = pool[np.uint64(kept)] = pool[at]
                kept += case[member] <= threshold
            count = max(kept, 1)
            if count == 1:
                break
        chosen[pick] = pool[below(state, count)]


@kernel
def signed_rank_scores(keys: Any, scores: Any) -> None:
    """Wilcoxon's z for each row of sorted keys. A key is the bits of an absolute difference, then one for its sign."""
    for row in range(len(keys)):
        size, start = keys.shape[1], 0
        while start < size and keys[row, start] < 2:
            start += 1
        n_zeros, positive, ties = start, 0.0, 0.0
        while start < size:
            end, n_positive = start, 0
            while end < size and keys[row, end] >> 1 == keys[row, start] >> 1:
                n_positive += keys[row, end] & 1
                end += 1
            positive += n_positive * ((start + end + 1) / 2 - n_zeros)
            ties += (end - start) ** 3 - (end - start)
            start = end
        n = float(size - n_zeros)
        scores[row] = (positive - n * (n + 1) / 4) / math.sqrt(n * (n + 1) * (2 * n + 1) / 24 - ties / 48)
