"""Where the training rows lie."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

_NEAR = 0.1  # of an input's range
_FAR = 1.5  # of the distance from an input's mean to its extreme, so that a long tail reaches further
_LOGARITHMIC_SPAN = 100.0


@dataclass(frozen=True)
class Domain:
    """The lowest and the highest value of each input."""

    low: np.ndarray
    high: np.ndarray

    @property
    def bounds(self) -> np.ndarray:
        """A row of low and high for each input."""
        return np.column_stack([self.low, self.high])

    @property
    def is_logarithmic(self) -> np.ndarray:
        """Which inputs keep one sign and span decades, so that ratios mean more than differences."""
        return (self.low > 0) & (self.high >= _LOGARITHMIC_SPAN * self.low) | (self.high < 0) & (
            self.low <= _LOGARITHMIC_SPAN * self.high
        )

    def near(self) -> Domain:
        """Where a formula must be finite."""
        margin = _NEAR * (self.high - self.low)
        return self._widened(margin, margin)

    def far(self, means: np.ndarray) -> Domain:
        """Where a formula should still be calm."""
        return self._widened(_FAR * (means - self.low), _FAR * (self.high - means))

    def grid(self, index: int, count: int) -> np.ndarray:
        """Values across one input's range, evenly spaced on its natural scale."""
        return (np.geomspace if self.is_logarithmic[index] else np.linspace)(self.low[index], self.high[index], count)

    def _widened(self, below: np.ndarray, above: np.ndarray) -> Domain:
        """An input that keeps one sign in training is taken to keep it."""
        return Domain(
            np.where(self.low >= 0, np.maximum(self.low - below, self.low / 2), self.low - below),
            np.where(self.high <= 0, np.minimum(self.high + above, self.high / 2), self.high + above),
        )
