"""A smooth correction to a formula that a search chose, which shows how far its mean may be from the true one.

The formula's own band takes its form as right. So a few polynomials in the prediction and in the inputs are fitted
beside its constants, and the band of the mean covers both fits.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from pymoo_trees.statistics.covariance import Covariance

MOST_INPUTS = 4
MOST_CONSTANTS = 30
PRIOR = 0.6  # a polynomial's coefficient is shrunk as if it were about so many times the noise
_DEGREE, _INPUT_DEGREE = 3, 2


@dataclass(frozen=True, eq=False)
class Polynomials:
    """Chebyshev's, of the prediction and of some `columns`. Each is held within its row of `edges`."""

    columns: tuple[int, ...]
    edges: np.ndarray

    @classmethod
    def over(cls, predictions: np.ndarray, matrix: np.ndarray, columns: list[int]) -> Polynomials:
        variables = np.column_stack([predictions, matrix[:, columns]])
        return cls(tuple(columns), np.column_stack([variables.min(axis=0), variables.max(axis=0)]))

    def __len__(self) -> int:
        return 1 + _DEGREE + _INPUT_DEGREE * len(self.columns)

    def at(self, predictions: np.ndarray, matrix: np.ndarray) -> np.ndarray:
        low, high = self.edges.T
        variables = np.column_stack([predictions, matrix[:, list(self.columns)]])
        scaled = np.nan_to_num((2 * variables - low - high) / (high - low)).clip(-1, 1)
        values = np.polynomial.chebyshev.chebvander(scaled, _DEGREE)
        return np.hstack([values[:, 0], *(values[:, 1:, degree] for degree in range(1, _INPUT_DEGREE + 1))])


@dataclass(frozen=True, eq=False)
class Correction:
    """The `shifts` of the constants and then the polynomials' coefficients, which are in units of the noise's shape."""

    polynomials: Polynomials
    shifts: np.ndarray
    covariance: Covariance

    def moments(
        self, predictions: np.ndarray, jacobian: np.ndarray, matrix: np.ndarray, shape: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """The corrected predictions, and their variances. `shape` is how the noise's variance depends on them."""
        design = np.hstack([jacobian, np.sqrt(shape)[:, None] * self.polynomials.at(predictions, matrix)])
        return predictions + design @ self.shifts, self.covariance.variances(design)
