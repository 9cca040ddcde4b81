"""Values worth trying for a constant, whatever the units of the table.

A constant is of a natural size when it makes its part of the formula so: the whole as large as the target, a term as
large as the term beside it, a function's argument near 1. Each proposal does that for one row, drawn at random.
"""

from __future__ import annotations

from functools import reduce
from itertools import pairwise
from typing import Any

import numpy as np

from pymoo_trees.formula.formula import Formula
from pymoo_trees.functions.op import UnitRule
from pymoo_trees.functions.table import OPS
from pymoo_trees.statistics.periodogram import strongest_wave

WAVES = ("sin", "cos")


class Proposals:
    def __init__(self, formula: Formula, random: np.random.Generator) -> None:
        self._nodes, self._random = formula.expression.nodes, random
        parents: dict[int, int] = {}
        leaves: dict[int, int] = {}
        for at in formula.expression.order:
            kind, children, value = self._nodes[at]
            parents |= dict.fromkeys(children, at)
            if kind == "parameter":
                leaves[int(value)] = at
        self._paths: dict[int, list[int]] = {}  # from a root down to each constant
        for constant, at in leaves.items():
            path = self._paths[constant] = [at]
            while path[0] in parents:
                path.insert(0, parents[path[0]])

    def depth(self, constant: int) -> int:
        return len(self._paths[constant])

    def is_in_wave(self, constant: int) -> bool:
        return any(self._nodes[at][0] in WAVES for at in self._paths[constant])

    def retuned(self, constant: int, values: dict[int, Any], residuals: np.ndarray) -> list[float]:
        """What gives its wave the residuals' strongest frequency, whether the constant is a frequency or a period."""
        path = self._paths[constant]
        angles = next(values[child] for parent, child in pairwise(path) if self._nodes[parent][0] in WAVES)
        is_usable = np.ndim(angles) and np.isfinite(angles).all() and not np.ndim(values[path[-1]])
        wave = strongest_wave(angles, residuals) if is_usable else None
        return [] if wave is None else [values[path[-1]] * wave.rate, values[path[-1]] / wave.rate]

    def draw(self, constant: int, values: dict[int, Any], y: np.ndarray, count: int) -> np.ndarray:
        """`values` holds each node's values in the rows of `y`, at the present constants."""
        random, path = self._random, self._paths[constant]
        rows = random.integers(len(y), size=count)

        def size(at: int) -> np.ndarray:
            return abs(np.broadcast_to(values[at], len(y))[rows])

        def either(share: float, first: Any, second: Any) -> np.ndarray:
            return np.where(random.random(count) < share, first, second)

        wanted = abs(y[rows])
        with np.errstate(all="ignore"):
            for parent, child in pairwise(path):
                kind, children, _ = self._nodes[parent]
                others = [other for other in children if other != child] or [child]
                if kind == "mul":
                    wanted = wanted / reduce(np.multiply, map(size, others))
                elif UnitRule.SAME in OPS[kind].units and len(children) > 1:
                    beside = np.array([size(other) for other in others])
                    wanted = either(0.7, beside[random.integers(len(others), size=count), np.arange(count)], wanted)
                elif kind == "pow" and self._nodes[children[1]][0] == "number":
                    wanted = wanted ** np.divide(1, self._nodes[children[1]][2])
                elif kind in WAVES:  # from part of a wave up to one in every other row
                    wanted = np.exp(random.uniform(-1, np.log(np.pi * len(y) / 2), count))
                elif kind == "exp":
                    wanted = either(0.3, abs(np.log(wanted)), 10 ** random.normal(0, 0.4, count))
                elif kind == "log":
                    wanted = either(0.3, np.exp(wanted * random.choice([-1, 1], count)), 1.0)
                elif kind != "abs":
                    wanted = 10 ** random.normal(0, 0.4, count)
            wanted = either(0.9, wanted, 1.0) * either(0.5, 1.0, 10 ** random.normal(0, 0.6, count))
            wanted = np.where(np.isfinite(wanted) & (wanted > 0), wanted, 10 ** random.normal(0, 1, count))
        return either(0.7, wanted, -wanted)
