"""A system of equations, solved along a series, as a function that can be fitted."""

from __future__ import annotations

from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from pymoo_trees.formula.expression.dag import Expression
from pymoo_trees.formula.expression.spelling import spelt_in
from pymoo_trees.formula.formula import Formula
from pymoo_trees.functions.op import Op, UserKind
from pymoo_trees.functions.table import OPS
from pymoo_trees.kernels.dynamics.integration import N_STAGES, evaluate_rates, integrate
from pymoo_trees.results.dynamics.series import Series
from pymoo_trees.results.dynamics.solving import solved
from pymoo_trees.trees.nodes import CODES, MUL

_STEPS_A_ROW = 12
_STIFF_CALLS = 20_000, 1_000_000  # of the rates, in one solution and in all
_MOST_DENSE = 120  # columns of a Jacobian


class _Call(NamedTuple):
    """Of a user's Python function, before this `line` of the compiled code."""

    line: int
    op: Op
    register: int
    arguments: list[int]

    def run(self, registers: np.ndarray) -> None:
        lanes = registers[self.arguments]
        point = list(lanes[:, :1])
        value = self.op.evaluate(*point)
        registers[self.register] = np.eye(1, lanes.shape[1]) * value
        for place in np.flatnonzero(lanes[:, 1:].any(axis=1)).tolist():
            registers[self.register, 1:] += self.op.partial(place, point, value) * lanes[place, 1:]


class Integrator:
    """Each row that `is_start` begins a segment. `work` is a measure of the time spent that is the same everywhere.

    A formula with fewer results than there are states has the highest derivatives: the rate of each earlier state is
    a later state. A system that needs more than `spare_steps` beyond a few for each row is given up or, if it
    `may_be_stiff`, handed to SciPy for as long as `stiff_calls` are left. So is any that calls a Python function.
    """

    def __init__(
        self,
        formula: Formula,
        series: Series,
        is_start: np.ndarray,
        spreads: np.ndarray,
        tolerance: float,
        spare_steps: int = 400,
        may_be_stiff: bool = False,
    ) -> None:
        self.series = series
        self.is_start = is_start
        self.spreads = spreads
        self.work = 0.0
        self._limits = tolerance, _STEPS_A_ROW * len(series) + spare_steps
        self.was_stiff = False
        parameters = formula.parameters
        is_by_run = np.array([constant.column is not None for constant in parameters.constants], int)
        self.places = np.array([span.start for span in parameters.spans], int) + np.outer(series.runs, is_by_run)
        """Where each constant's value is, in each row."""
        self._contents = [0.0] * (len(series.names) + len(parameters.constants))
        self._lines: list[list[int]] = []
        self._calls: list[_Call] = []
        expression = spelt_in(formula.expression, "compiled")
        registers = self._lay_out(expression)
        roots = [registers[root] for root in expression.roots]
        self._results = np.array([*range(len(roots), series.n_states), *roots], np.int64)
        self._code = np.array(self._lines, np.int64).reshape(-1, 7)
        self.stiff_calls: float = _STIFF_CALLS[1] * (may_be_stiff or bool(self._calls))

    def run(self, values: np.ndarray, starts: np.ndarray, with_derivatives: bool = True) -> np.ndarray:
        """By row and state: the path, then its derivatives by each constant and by the last start. NaN on failure."""
        series = self.series
        n_constants = self.places.shape[1]
        n_lanes = 1 + with_derivatives * (n_constants + series.n_states)
        registers = np.zeros((len(self._contents), n_lanes))
        registers[:, 0] = self._contents
        registers[len(series.names) :][:n_constants] = np.eye(n_constants, n_lanes, 1)
        paths = np.empty((len(series), series.n_states, n_lanes))
        paths[self.is_start] = np.eye(series.n_states, n_lanes, 1 + n_constants)
        paths[self.is_start, :, 0] = starts
        known = np.ascontiguousarray(np.hstack([series.forcing, values[self.places]]))
        # A start far below a state's spread may grow, and any error in it would too.
        floors = np.where(starts, abs(starts), np.inf).min(axis=0).clip(1e-12 * self.spreads, 0.01 * self.spreads)
        stages = np.empty((N_STAGES, series.n_states, n_lanes))
        rows = np.array(series.times), known, np.array(series.ramps, order="C"), self.is_start
        n_steps = -1
        if not self._calls:
            n_steps = integrate(self._code, self._results, registers, stages, *rows, floors, *self._limits, paths)
        self.work += abs(n_steps) * (4 * series.n_states + 3 * len(self._code)) * (n_lanes + 4) + 3e4
        self.was_stiff = n_steps < 0
        if n_steps < 0 < self.stiff_calls:
            self._run_stiff(registers, known, floors, paths)
        elif n_steps < 0:
            paths[:] = np.nan
        return paths

    def _run_stiff(self, registers: np.ndarray, known: np.ndarray, floors: np.ndarray, paths: np.ndarray) -> None:
        n_states, n_lanes = paths.shape[1:]
        n_columns = len(self.series.names)
        found = np.empty((n_states, n_lanes))

        def rates(lanes: np.ndarray, forcing: np.ndarray) -> np.ndarray:
            self.stiff_calls -= 1
            registers[:n_states] = lanes.reshape(n_states, n_lanes)
            registers[n_states:n_columns, 0] = forcing
            done = 0
            for call in self._calls:
                evaluate_rates(self._code[done : call.line], self._results, registers, found)
                call.run(registers)
                done = call.line
            evaluate_rates(self._code[done:], self._results, registers, found)
            return found.flatten()

        for rows in np.split(np.arange(len(paths)), np.flatnonzero(self.is_start)[1:]):
            registers[n_states:][: known.shape[1], 0] = known[rows[0]]
            units = abs(np.r_[1.0, known[rows[0], n_columns - n_states :], self.spreads])[:n_lanes]
            lane_floors = np.outer(floors, 1 / np.where(units > 0, units, 1.0)).ravel()
            lanes = solved(rates, self.series.take([rows]), paths[rows[0]].ravel(), lane_floors, _STIFF_CALLS[0])[0]
            paths[rows] = lanes.reshape(-1, n_states, n_lanes)

    def _lay_out(self, expression: Expression) -> dict[int, int]:
        """Each node's register."""
        nodes = expression.nodes
        registers: dict[int, int] = {}
        for at in expression.order:
            kind, children, value = nodes[at]
            arguments = [registers[child] for child in children]
            if kind in ("input", "parameter"):
                registers[at] = int(value) + len(self.series.names) * (kind == "parameter")
            elif kind == "number":
                registers[at] = self._register(value)
            elif isinstance(kind, UserKind):
                registers[at] = self._register(0.0)
                self._calls.append(_Call(len(self._lines), kind.op, registers[at], arguments))
            elif kind == "pow" and nodes[children[1]] == ("number", (), -1):
                registers[at] = self._emit(CODES["div"], self._register(1.0), arguments[0])
            elif kind == "pow" and nodes[children[1]] in (("number", (), 2), ("number", (), 3)):
                registers[at] = self._chain(MUL, arguments[:1] * int(nodes[children[1]][2]))
            elif OPS[kind].is_associative:
                registers[at] = self._chain(CODES[kind], arguments)
            else:
                registers[at] = self._emit(CODES[kind], *arguments)
        return registers

    def _register(self, content: float) -> int:
        self._contents.append(content)
        return len(self._contents) - 1

    def _emit(self, code: int, *arguments: int) -> int:
        self._lines.append([code, len(arguments), self._register(0.0), *arguments, 0, 0, 0][:7])
        return self._lines[-1][2]

    def _chain(self, code: int, arguments: list[int]) -> int:
        return reduce(lambda left, right: self._emit(code, left, right), arguments)


class SolvedSystem:
    """The measured values, state after state, as a `fitting.Function` of the constants and then the starts."""

    def __init__(self, integrator: Integrator) -> None:
        self.integrator = integrator
        self.states, self.rows = np.nonzero(integrator.series.is_measured.T)
        self.segments = np.cumsum(integrator.is_start)[self.rows] - 1
        self._n_starts = integrator.is_start.sum() * integrator.series.n_states
        self._last: dict[bool, tuple[bytes, np.ndarray]] = {}

    def starts(self, constants: np.ndarray) -> np.ndarray:
        return constants[-self._n_starts :].reshape(-1, self.integrator.series.n_states)

    def lanes(self, constants: np.ndarray, with_derivatives: bool = True) -> np.ndarray:
        key = constants.tobytes()
        if with_derivatives not in self._last or self._last[with_derivatives][0] != key:
            self._last[with_derivatives] = key, self.integrator.run(constants, self.starts(constants), with_derivatives)
        return self._last[with_derivatives][1]

    def values(self, constants: np.ndarray) -> np.ndarray:
        return self.lanes(constants, False)[self.rows, self.states, 0]

    def jacobian(self, constants: np.ndarray, factors: Any = 1.0) -> Any:
        from scipy import sparse

        entries, columns = self._derivatives(constants, self.lanes(constants)[self.rows, self.states, 1:])
        entries = entries * np.reshape(factors, (-1, 1))
        if len(constants) > _MOST_DENSE:
            ends = np.arange(len(entries) + 1) * entries.shape[1]
            return sparse.csr_array((entries.ravel(), columns.ravel(), ends), (len(entries), len(constants)))
        matrix = np.zeros((len(entries), len(constants)))
        np.put_along_axis(matrix, columns, entries, axis=1)
        return matrix

    def _derivatives(self, constants: np.ndarray, lanes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each value's derivatives, and the columns of the Jacobian that they belong in."""
        of_starts = self.starts(np.arange(len(constants)))[self.segments]
        return lanes, np.hstack([self.integrator.places[self.rows], of_starts])
