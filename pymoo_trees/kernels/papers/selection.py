"""Parent selection on case errors, which hold a row for each case and a column for each individual."""

import math
from typing import Any

import numpy as np

from pymoo_trees.kernels.runtime.chance import below
from pymoo_trees.kernels.runtime.jit import inner, kernel
from pymoo_trees.kernels.runtime.workspace import WORK

STATE = WORK["rng"]


@inner
def _median(values: Any, spare: Any, count: int) -> float:
    """Quickselect with no branch on the data. It overwrites both arrays."""
    rank, lower, is_even = count // 2, -math.inf, count % 2 == 0
    while True:
        a, b, c = values[0], values[count // 2], values[count - 1]
        pivot, n_less, n_more = max(min(a, b), min(max(a, b), c)), 0, 0
        for at in range(count):
            value = values[at]
            values[np.uint64(n_less)] = spare[np.uint64(n_more)] = value
            n_less += value < pivot
            n_more += value > pivot
        if rank < n_less:
            count = n_less
        elif rank >= count - n_more:
            rank, count, lower, values, spare = rank - (count - n_more), n_more, float(pivot), spare, values
        elif not is_even or rank > n_less:
            return float(pivot)
        else:
            for at in range(n_less):
                lower = max(lower, float(values[at]))
            return (lower + pivot) / 2


@inner
def _threshold(errors: Any, pool: Any, count: int, values: Any, spare: Any) -> float:
    """The least error in the pool, plus the pool's median absolute deviation."""
    least = most = errors[pool[0]]
    for at in range(count):
        value = values[at] = errors[pool[at]]
        least, most = min(least, value), max(most, value)
    if least == most:
        return float(least)
    median = _median(values, spare, count)
    for at in range(count):
        values[at] = abs(errors[pool[at]] - median)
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
                threshold = _threshold(case, pool, count, floats[0], floats[1])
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
