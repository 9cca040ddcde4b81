"""Whether residuals are noise, or what an approximation leaves of a law."""

import math

import numpy as np

_MOST_ROWS = 2000
_LEAST_LIKENESS = 0.15
_LEAST_SCORE = 4.0  # standard errors


def has_pattern(points: np.ndarray, residuals: np.ndarray) -> bool:
    """Whether each row's residual is like its nearest neighbour's, which noise is not. All is taken by rank.

    The idea is the Gamma test's (Stefánsson, Končar and Jones 1997). Rows at one point count once.
    """
    from scipy.spatial import KDTree

    rows = np.random.default_rng(0).permutation(len(points))[:_MOST_ROWS]
    rows = rows[np.unique(points[rows], axis=0, return_index=True)[1]]
    if len(rows) < 3 or not np.ptp(residuals[rows]) > 0:
        return False
    places, misses = ranks(points[rows].T).T, ranks(residuals[None, rows])[0]
    nearest = KDTree(places).query(places, k=2)[1][:, 1]
    likeness = misses @ misses[nearest] / (misses @ misses)
    return bool(likeness > max(_LEAST_LIKENESS, _LEAST_SCORE / math.sqrt(len(rows))))


def ranks(values: np.ndarray) -> np.ndarray:
    """Along each row, between -1/2 and 1/2. Equal values share a rank."""
    ordered = np.sort(values, axis=1)
    ranks = [np.searchsorted(o, v) + np.searchsorted(o, v, "right") for o, v in zip(ordered, values, strict=True)]
    return np.array(ranks) / (2 * values.shape[1]) - 0.5
