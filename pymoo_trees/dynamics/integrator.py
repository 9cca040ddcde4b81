"""A form, laid out for the compiled integrator."""

from __future__ import annotations

from functools import reduce

import numpy as np

from pymoo_trees.formula.formula import Formula
from pymoo_trees.kernels.dynamics.integration import N_STAGES, OPERATIONS, integrate

_NUDGE = 1e-7  # the relative change from which a derivative is taken
_STEPS_A_ROW, _SPARE_STEPS = 12, 400  # a system that needs more is stiff or explodes, and is given up


class Integrator:
    """`work` counts the operations done so far, as a measure of time that is the same on every machine."""

    def __init__(self, formula: Formula, spreads: np.ndarray, tolerance: float) -> None:
        self.spreads, self.tolerance, self.work = spreads, tolerance, 0.0
        self._first = len(formula.inputs)
        contents = [0.0] * (self._first + len(formula.parameters.values))
        code: list[tuple[int, int, int, int]] = []
        places: dict[int, int] = {}
        nodes = formula.expression.nodes

        def emit(name: str, a: int, b: int) -> int:
            code.append((OPERATIONS.index(name), len(contents), a, b))
            contents.append(0.0)
            return len(contents) - 1

        for at in formula.expression.order:
            kind, children, value = nodes[at]
            arguments = [places[child] for child in children]
            if kind == "input":
                places[at] = int(value)
            elif kind == "parameter":
                places[at] = self._first + int(value)
            elif kind == "number":
                places[at] = len(contents)
                contents.append(value)
            elif kind == "pow" and nodes[children[1]] == ("number", (), -1):
                places[at] = emit("reciprocal", arguments[0], arguments[0])
            elif kind == "pow" and nodes[children[1]] in (("number", (), 2), ("number", (), 3)):
                places[at] = reduce(lambda a, b: emit("mul", a, b), arguments[:1] * int(nodes[children[1]][2]))
            else:
                places[at] = emit(kind, arguments[0], arguments[:2][-1])
                for argument in arguments[2:]:
                    places[at] = emit(kind, places[at], argument)
        self._code, self._contents = np.array(code, np.int64).reshape(-1, 4), np.array(contents)[:, None]
        self._results = np.array([places[root] for root in formula.expression.roots], np.int64)
        self._cost = 4 * len(spreads) + sum(1 if operation < 3 else 12 for operation, *_ in code)

    def run(
        self, values: np.ndarray, starts: np.ndarray, times: np.ndarray, forcing: np.ndarray, is_start: np.ndarray
    ) -> np.ndarray | None:
        """By row and state: the path, then its derivatives by the constants and by the last start. None on failure."""
        n_values, n_states = len(values), len(self.spreads)
        n_lanes = 1 + n_values + n_states
        nudges = _NUDGE * np.concatenate([np.where(values, abs(values), 1.0), self.spreads])
        changes = np.eye(n_lanes - 1, n_lanes, 1) * nudges[:, None]
        registers, paths = self._contents.repeat(n_lanes, axis=1), np.empty((len(times), n_states, n_lanes))
        registers[self._first : self._first + n_values] = values[:, None] + changes[:n_values]
        paths[is_start] = starts[:, :, None] + changes[n_values:]
        slopes, most_steps = np.empty((N_STAGES, n_states, n_lanes)), _STEPS_A_ROW * len(times) + _SPARE_STEPS
        rows = np.array(times), np.array(forcing, order="C"), is_start
        limits = 0.01 * self.spreads, self.tolerance, most_steps
        n_steps = integrate(self._code, self._results, registers, slopes, *rows, *limits, paths)
        self.work += abs(n_steps) * self._cost * (n_lanes + 4) + 3e4
        if n_steps < 0:
            return None
        paths[:, :, 1:] = (paths[:, :, 1:] - paths[:, :, :1]) / nudges
        return paths if np.isfinite(paths).all() else None
