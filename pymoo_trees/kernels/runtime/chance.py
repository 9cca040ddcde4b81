"""Random numbers from the `seed` field of a record (SplitMix64). Each job sets it, so threads change nothing."""

import math
from typing import Any

import numpy as np

from pymoo_trees.kernels.runtime.jit import inner

_STEP, _FIRST, _SECOND = np.uint64(0x9E3779B97F4A7C15), np.uint64(0xBF58476D1CE4E5B9), np.uint64(0x94D049BB133111EB)


@inner
def uniform(state: Any) -> float:
    state.seed += _STEP
    bits = (state.seed ^ (state.seed >> np.uint64(30))) * _FIRST
    bits = (bits ^ (bits >> np.uint64(27))) * _SECOND
    return np.int64((bits ^ (bits >> np.uint64(31))) >> np.uint64(11)) * 2.0**-53


@inner
def below(state: Any, stop: int) -> int:
    return int(uniform(state) * stop)


@inner
def sign(state: Any) -> float:
    return 1.0 if uniform(state) < 0.5 else -1.0


@inner
def log_uniform(state: Any, low: float, high: float) -> float:
    return low * math.exp(uniform(state) * math.log(high / low))


@inner
def normal(state: Any) -> float:
    return math.sqrt(-2 * math.log(1 - uniform(state))) * math.cos(2 * math.pi * uniform(state))
