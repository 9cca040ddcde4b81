"""What turns the values of a genome's trees into a formula's results."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from pymoo_trees.formula.expression.folding import Result


@dataclass(frozen=True)
class Outputs:
    """Result k is the tree ``outputs[k]`` itself."""

    outputs: tuple[int, ...]

    @property
    def results(self) -> list[Result]:
        return [([(1.0, tree)], 0.0) for tree in self.outputs]


@dataclass(frozen=True)
class WeightedSum(Outputs):
    """Result k is ``intercepts[k]`` plus the outputs weighted by ``coefficients[:, k]``."""

    coefficients: Any
    intercepts: Any

    @property
    def results(self) -> list[Result]:
        intercepts = np.asarray(self.intercepts, float).reshape(-1).tolist()
        weights = np.asarray(self.coefficients, float).reshape(len(self.outputs), len(intercepts)).T.tolist()
        return [(list(zip(row, self.outputs, strict=True)), b) for row, b in zip(weights, intercepts, strict=True)]


def weights_of(outputs: Any, coefficients: Any = None, intercepts: Any = None) -> Outputs:
    outputs = tuple(map(int, outputs))
    return Outputs(outputs) if coefficients is None else WeightedSum(outputs, coefficients, intercepts)
