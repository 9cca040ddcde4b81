"""Integrates many variants of one system side by side, in lanes, by Dormand and Prince's method of order 5.

All lanes take the steps that the first one needs, so differences between lanes are smooth in what was varied.
"""

import numpy as np

from pymoo_trees.kernels.runtime.jit import inner, kernel

OPERATIONS = ("add", "mul", "reciprocal", "pow", "max", "min", "abs", "exp", "log", "sin", "cos", "tanh")
_ADD, _MUL, _RECIPROCAL, _POW, _MAX, _MIN, _ABS, _EXP, _LOG, _SIN, _COS, _TANH = range(len(OPERATIONS))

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
    slopes: np.ndarray,
    times: np.ndarray,
    forcing: np.ndarray,
    is_start: np.ndarray,
    floors: np.ndarray,
    tolerance: float,
    most_steps: int,
    paths: np.ndarray,
) -> int:
    """Fill `paths`, by row, state and lane, from its rows that are starts. Gives the steps taken, negated on failure.

    A row of `code` is an operation, its register and its two arguments'. The first registers are the states and then
    the forcing inputs, which run straight from row to row. A step may err by `tolerance` times the state's size plus
    its floor.
    """
    n_states, n_lanes = paths.shape[1], paths.shape[2]
    n_steps, step = 1, np.inf
    for row in range(len(times)):
        if is_start[row]:
            for state in range(n_states):
                for lane in range(n_lanes):
                    registers[state, lane] = paths[row, state, lane]
            _force(registers, n_states, forcing, row, 1.0)
            _rates(code, results, registers, slopes, 0)
            continue
        for state in range(n_states):
            for lane in range(n_lanes):
                paths[row, state, lane] = paths[row - 1, state, lane]
        span = left = times[row] - times[row - 1]
        while left > 0:
            n_steps += 1
            taken = left / max(np.ceil(left / step), 1.0)
            if n_steps > most_steps or not taken > 1e-7 * span:
                return -n_steps
            for stage in range(1, N_STAGES):
                _advance(paths, row, slopes, stage, taken, registers)
                _force(registers, n_states, forcing, row, 1 - (left - _TIMES[stage] * taken) / span)
                _rates(code, results, registers, slopes, stage)
            error = _error(registers, slopes, floors) * taken / tolerance
            step = taken * min(5.0, max(0.1, 0.9 * error**-0.2))
            if error <= 1:
                left -= taken
                for state in range(n_states):
                    for lane in range(n_lanes):
                        paths[row, state, lane] = registers[state, lane]
                        slopes[0, state, lane] = slopes[N_STAGES - 1, state, lane]
    return n_steps


@inner
def _advance(paths: np.ndarray, row: int, slopes: np.ndarray, stage: int, step: float, registers: np.ndarray) -> None:
    for state in range(paths.shape[1]):
        for lane in range(paths.shape[2]):
            slope = 0.0
            for earlier in range(stage):
                slope += _WEIGHTS[stage, earlier] * slopes[earlier, state, lane]
            registers[state, lane] = paths[row, state, lane] + step * slope


@inner
def _force(registers: np.ndarray, first: int, forcing: np.ndarray, row: int, share: float) -> None:
    for at in range(forcing.shape[1]):
        value = share * forcing[row, at] + (1 - share) * forcing[max(row - 1, 0), at]
        for lane in range(registers.shape[1]):
            registers[first + at, lane] = value


@inner
def _error(registers: np.ndarray, slopes: np.ndarray, floors: np.ndarray) -> float:
    worst = 1e-300
    for state in range(len(floors)):
        error = 0.0
        for stage in range(N_STAGES):
            error += _ERRORS[stage] * slopes[stage, state, 0]
        error = abs(error) / (abs(registers[state, 0]) + floors[state])
        if not (error < np.inf and abs(registers[state, 0]) < np.inf):
            return np.inf
        worst = max(worst, error)
    return worst


@inner
def _rates(code: np.ndarray, results: np.ndarray, registers: np.ndarray, slopes: np.ndarray, stage: int) -> None:
    n_lanes = registers.shape[1]
    for at in range(len(code)):
        operation, to, a, b = code[at, 0], code[at, 1], code[at, 2], code[at, 3]
        if operation == _ADD:
            for lane in range(n_lanes):
                registers[to, lane] = registers[a, lane] + registers[b, lane]
        elif operation == _MUL:
            for lane in range(n_lanes):
                registers[to, lane] = registers[a, lane] * registers[b, lane]
        else:
            for lane in range(n_lanes):
                registers[to, lane] = _apply(operation, registers[a, lane], registers[b, lane])
    for state in range(len(results)):
        for lane in range(n_lanes):
            slopes[stage, state, lane] = registers[results[state], lane]


@inner
def _apply(operation: int, a: float, b: float) -> float:
    if operation == _RECIPROCAL:
        return 1 / a
    if operation == _POW:
        return a**b
    if operation == _MAX:
        return np.maximum(a, b)
    if operation == _MIN:
        return np.minimum(a, b)
    if operation == _ABS:
        return abs(a)
    if operation == _EXP:
        return np.exp(a)
    if operation == _LOG:
        return np.log(a)
    if operation == _SIN:
        return np.sin(a)
    return np.cos(a) if operation == _COS else np.tanh(a)
