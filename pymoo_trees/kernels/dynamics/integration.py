"""Integrates a system with its forward sensitivities, by Dormand and Prince's (1980) method of order 5.

Every number is a row of lanes: its value, and then its derivative along each direction that the caller has seeded.
Only the values choose the steps, so the derivatives are exactly those of the path that is computed.
"""

import numpy as np

from pymoo_trees.kernels.runtime.jit import inner, kernel
from pymoo_trees.kernels.tape.functions import scalar_partial, scalar_value
from pymoo_trees.trees.nodes import ADD, MUL

N_STAGES = 7
_TIMES = np.array([0, 1 / 5, 3 / 10, 4 / 5, 8 / 9, 1, 1])
_WEIGHTS = np.array(
    [
        [0, 0, 0, 0, 0, 0],
        [1 / 5, 0, 0, 0, 0, 0],
        [3 / 40, 9 / 40, 0, 0, 0, 0],
        [44 / 45, -56 / 15, 32 / 9, 0, 0, 0],
        [19372 / 6561, -25360 / 2187, 64448 / 6561, -212 / 729, 0, 0],
        [9017 / 3168, -355 / 33, 46732 / 5247, 49 / 176, -5103 / 18656, 0],
        [35 / 384, 0, 500 / 1113, 125 / 192, -2187 / 6784, 11 / 84],
    ]
)
_ERRORS = np.array([71 / 57600, 0, -71 / 16695, 71 / 1920, -17253 / 339200, 22 / 525, -1 / 40])


@kernel
def integrate(
    code: np.ndarray,
    results: np.ndarray,
    registers: np.ndarray,
    stages: np.ndarray,
    times: np.ndarray,
    known: np.ndarray,
    ramps: np.ndarray,
    is_start: np.ndarray,
    floors: np.ndarray,
    tolerance: float,
    most_steps: int,
    paths: np.ndarray,
) -> int:
    """Fill `paths`, by row, state and lane, from its rows that are starts. Gives the steps taken, negated on failure.

    The first registers are the states. The next take a row of `known`, and the first of those move by their `ramps`
    on the way to the following row. A step may err by `tolerance` times the state's size plus its floor.
    """
    n_states = paths.shape[1]
    n_steps = 1
    step = np.inf
    for row in range(1, len(times)):
        if is_start[row]:
            continue
        _copy(paths[row - 1], paths[row])
        if is_start[row - 1] or ramps.shape[1]:  # otherwise the last stage has the rates already
            _copy(paths[row], registers)
            for at in range(known.shape[1]):
                registers[n_states + at, 0] = known[row - 1, at]
            _rates(code, results, registers, stages[0])
        span = left = times[row] - times[row - 1]
        while left > 0:
            n_steps += 1
            taken = left / max(np.ceil(left / step), 1.0)
            if n_steps > most_steps or not taken > 1e-13 * span:
                return -n_steps
            for stage in range(1, N_STAGES):
                _advance(paths[row], stages, stage, taken, registers)
                share = 1 - (left - _TIMES[stage] * taken) / span
                for at in range(ramps.shape[1]):
                    registers[n_states + at, 0] = known[row - 1, at] + share * ramps[row - 1, at]
                _rates(code, results, registers, stages[stage])
            error = _error(registers, stages, floors) * taken / tolerance
            step = taken * min(5.0, max(0.1, 0.9 * error**-0.2))
            if error <= 1:
                left -= taken
                _copy(registers[:n_states], paths[row])
                _copy(stages[N_STAGES - 1], stages[0])
    return n_steps


@kernel
def evaluate_rates(code: np.ndarray, results: np.ndarray, registers: np.ndarray, rates: np.ndarray) -> None:
    _rates(code, results, registers, rates)


@inner
def _copy(source: np.ndarray, target: np.ndarray) -> None:
    for state in range(source.shape[0]):
        for lane in range(source.shape[1]):
            target[state, lane] = source[state, lane]


@inner
def _advance(states: np.ndarray, stages: np.ndarray, stage: int, step: float, registers: np.ndarray) -> None:
    for state in range(states.shape[0]):
        for lane in range(states.shape[1]):
            rate = 0.0
            for earlier in range(stage):
                rate += _WEIGHTS[stage, earlier] * stages[earlier, state, lane]
            registers[state, lane] = states[state, lane] + step * rate


@inner
def _error(registers: np.ndarray, stages: np.ndarray, floors: np.ndarray) -> float:
    worst = 1e-300
    for state in range(len(floors)):
        error = 0.0
        for stage in range(N_STAGES):
            error += _ERRORS[stage] * stages[stage, state, 0]
        error = abs(error) / (abs(registers[state, 0]) + floors[state])
        if not (error < np.inf and abs(registers[state, 0]) < np.inf):
            return np.inf
        worst = max(worst, error)
    return worst


@inner
def _rates(code: np.ndarray, results: np.ndarray, registers: np.ndarray, rates: np.ndarray) -> None:
    """A row of `code` has a function's code, its arity, its register, and four registers of arguments."""
    n_lanes = registers.shape[1]
    for line in code:
        function, to, first, second = line[0], line[2], line[3], line[4]
        a = registers[first, 0]
        b = registers[second, 0]
        if function == ADD:
            for lane in range(n_lanes):
                registers[to, lane] = registers[first, lane] + registers[second, lane]
        elif function == MUL:
            for lane in range(n_lanes):
                registers[to, lane] = b * registers[first, lane] + a * registers[second, lane]
            registers[to, 0] = a * b
        else:
            _call(line, a, b, registers[line[5], 0], registers[line[6], 0], registers)
    for state in range(len(results)):
        for lane in range(n_lanes):
            rates[state, lane] = registers[results[state], lane]


@inner
def _call(line: np.ndarray, a: float, b: float, c: float, d: float, registers: np.ndarray) -> None:
    to = line[2]
    value = registers[to, 0] = scalar_value(line[0], a, b, c, d)
    if registers.shape[1] == 1:
        return
    for lane in range(1, registers.shape[1]):
        registers[to, lane] = 0.0
    for place in range(line[1]):
        partial = scalar_partial(line[0], place, a, b, c, d, value)
        if 0 < abs(partial) < np.inf:  # the branch not taken may be undefined, and a root has no slope at 0
            for lane in range(1, registers.shape[1]):
                registers[to, lane] += partial * registers[line[3 + place], lane]
