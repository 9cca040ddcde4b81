"""Wilcoxon's signed-rank test where values tie. SciPy then approximates, which finds wins that are not there."""

from functools import lru_cache

import numpy as np
from scipy import stats

ROUNDING = 1e-13  # values that differ by less than this share of their size are equal
_MOST_UNTIED = 50  # beyond this the normal approximation is good, if no ranks tie
_MOST_STEPS = 10_000_000


def differences(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """a - b, with 0 where only rounding tells them apart."""
    return np.subtract(a, b, out=np.zeros(len(a)), where=~np.isclose(a, b, rtol=ROUNDING, atol=0))


def tied_ranks(values: np.ndarray, sizes: np.ndarray | None = None) -> np.ndarray:
    """Ranks from 1, shared by values that are equal but for the rounding of numbers of these `sizes`."""
    order = np.argsort(values)
    values, slack = values[order], ROUNDING * np.nan_to_num(abs(values if sizes is None else sizes)[order], posinf=0)
    rises = values[1:] > values[:-1] + np.maximum(np.nan_to_num(slack[1:]), slack[:-1])
    counts = np.bincount(np.r_[0, np.cumsum(rises)][: len(values)])
    ranks = np.empty(len(values))
    ranks[order] = np.repeat(np.cumsum(counts) - (counts - 1) / 2, counts)
    return ranks


def signed_rank_test(a: np.ndarray, b: np.ndarray) -> tuple[float, float]:
    """The two-sided p-value, and the sum of the signed ranks of a - b. Equal pairs are left out."""
    gaps = differences(a, b)
    if not (differ := gaps != 0).any():
        return 1.0, 0.0
    ranks = tied_ranks(abs(gaps[differ]), np.maximum(abs(a), abs(b))[differ])
    signed = ranks * np.sign(gaps[differ])
    steps = (2 * ranks).astype(np.int64)
    steps //= np.gcd.reduce(steps)
    has_ties = len(np.unique(steps)) < len(steps)
    if len(steps) > _MOST_UNTIED and not (has_ties and len(steps) * steps.sum() <= _MOST_STEPS):
        return float(stats.wilcoxon(signed, correction=has_ties).pvalue), signed.sum()
    lesser = min(steps[signed > 0].sum(), steps[signed < 0].sum())
    return min(1.0, 2 * _lower_tail(tuple(np.sort(steps).tolist()))[lesser]), signed.sum()


@lru_cache(maxsize=64)
def _lower_tail(steps: tuple[int, ...]) -> np.ndarray:
    """The chance of each sum or less, up to the middle, when a coin decides whether each step counts."""
    chances = np.zeros(sum(steps) // 2 + 1)
    chances[0] = 1.0
    for step in steps:
        chances[step:] += chances[:-step].copy()
        chances /= 2
    return np.cumsum(chances)
