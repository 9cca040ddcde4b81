"""The kernels' side of a call to a user's Python function. `runtime/callbacks.py` answers it."""

import math
from typing import Any

from pymoo_trees.kernels.runtime.jit import inner
from pymoo_trees.kernels.runtime.simd import call_at, pointer
from pymoo_trees.kernels.runtime.workspace import BLOCK, VALUE
from pymoo_trees.kernels.tape.functions import FIRST_CALLABLE, argument_of
from pymoo_trees.trees.nodes import MAX_ARITY

_N_PROBES = 64
_STRIDES = (math.sqrt(5) / 2 - 0.5, math.sqrt(2), math.sqrt(3), math.sqrt(7))  # of a Kronecker sequence


@inner
def argument_column(tape: Any, place: int) -> Any:
    return pointer(tape.call_columns, place * BLOCK)


@inner
def call_back(tape: Any, code: int, place: int, rows: int) -> Any:
    """The derivative by this place, or the `VALUE`, on the rows that stand in the argument columns."""
    tape.request[0], tape.request[1], tape.request[2] = code - FIRST_CALLABLE, place, rows
    call_at(tape.callback)
    return argument_column(tape, MAX_ARITY)


@inner
def probed_interval(tape: Any, step: Any) -> tuple[float, float, float]:
    """Nothing is known of a callable, so it is tried at the corners of its arguments' box and at points within."""
    for place in range(step.arity):
        argument, column = tape.steps[argument_of(step, place)], argument_column(tape, place)
        for at in range(_N_PROBES):
            turns = at * _STRIDES[place]
            share = turns - int(turns) if at >> step.arity else float(at >> place & 1)
            column[at] = argument.low + share * (argument.high - argument.low)
    values = call_back(tape, step.code, VALUE, _N_PROBES)
    low, high = math.inf, -math.inf
    for at in range(_N_PROBES):
        if math.isnan(values[at]):
            return math.nan, math.nan, 0.0
        low, high = min(low, values[at]), max(high, values[at])
    return low, high, 0.0
