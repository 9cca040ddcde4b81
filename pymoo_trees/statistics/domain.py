"""Where the training rows lie."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

_NEAR = 0.1  # of an input's range
_FAR = 1.5  # of the distance from an input's mean to its extreme, so that a long tail reaches further
_LOGARITHMIC_SPAN = 100.0
_SKEWED_SPAN = 30.0  # enough where the median shows that the rows crowd towards zero


@dataclass(frozen=True)
class Domain:
    """The lowest and the highest value of each input and, if the rows are at hand, its least and median magnitudes."""

    low: np.ndarray
    high: np.ndarray
    least: np.ndarray | None = None
    median: np.ndarray | None = None

    @property
    def box(self) -> np.ndarray:
        """A row for each input: low, high, and how near to zero it may come."""
        return np.column_stack([self.low, self.high, np.zeros(len(self.low)) if self.least is None else self.least])

    @property
    def decades(self) -> np.ndarray:
        """How many each input's magnitudes span, if ratios mean more to it than differences; otherwise 0.

        An even spread from near 0 also has a large ratio between its ends. Only the median tells the two apart.
        """
        most = np.maximum(-self.low, self.high)
        least = np.maximum(np.maximum(self.low, -self.high), 0.0) if self.least is None else self.least
        with np.errstate(all="ignore"):
            spans = np.where(least > 0, most / least, 1.0)
            if self.median is None:
                return np.log10(np.where(spans >= _LOGARITHMIC_SPAN, spans, 1.0))
            is_central = abs(np.log(self.median / least) / np.log(spans) - 0.5) < 0.2
            return np.log10(np.where((spans >= _SKEWED_SPAN) & is_central & (self.median < most / 4), spans, 1.0))

    @property
    def is_logarithmic(self) -> np.ndarray:
        """Which inputs keep one sign and span decades."""
        return (self.decades > 0) & ((self.low > 0) | (self.high < 0))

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
        """An input that keeps one sign in training is taken to keep it, and one that spans decades to stay off zero."""
        return Domain(
            np.where(self.low >= 0, np.maximum(self.low - below, self.low / 2), self.low - below),
            np.where(self.high <= 0, np.minimum(self.high + above, self.high / 2), self.high + above),
            None if self.least is None else np.where(self.decades > 0, self.least / 2, 0.0),
        )
