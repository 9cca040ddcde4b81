"""Which columns of a wide table are worth a search's time: sure independence screening, repeated on the residuals.

See Fan and Lv (2008), and Fan, Feng and Song (2011) for the curves.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

_MOST_PAIRED = 2048  # columns, of which every product of two is tried
_OUTLYING = 4.0  # standard deviations, past which a target counts as no further out


def shortlist(columns: np.ndarray, is_category: Sequence[bool], targets: np.ndarray, count: int) -> list[int]:
    """The `count` columns that say most about the targets, by a curve of their own, in a product, or by the scatter.

    Each is chosen on what the earlier ones leave unexplained, so copies of one column do not crowd out the rest.
    """
    targets = _standardised(targets.T).clip(-_OUTLYING, _OUTLYING)
    curves = np.stack([_curves(*each, targets[0]) for each in zip(columns.T, is_category, strict=True)])
    lines = curves[:, 0]
    residuals = _standardised(targets)
    chosen: list[int] = []
    chance = 2 * math.log(len(curves)) + 2 * len(targets) * curves.shape[1]  # about the most that noise would gain
    basis = np.full((1, len(columns)), len(columns) ** -0.5, np.float32)
    has_paired = False
    while len(chosen) < count:
        gains = _gains(curves, residuals, chosen)
        new = [int(gains.argmax())]
        if gains[new[0]] < chance:
            new = [] if has_paired else _best_pair(lines, residuals, gains, chosen)
            if not new:
                break
            has_paired = len(chosen) >= count // 2
        chosen += [at for at in new if at not in chosen]
        for at in new:
            for values in *curves[at], *(lines[at] * lines[other] for other in chosen[:4] + new if other != at):
                values = values - basis @ values @ basis
                length = np.linalg.norm(values)
                if length > 1e-2 * math.sqrt(len(values)):
                    basis = np.vstack([basis, values / length])
        residuals = _standardised(targets - targets @ basis.T @ basis)
    # A column that acts only together with others moves no mean, but it does move the scatter.
    gains = _gains(curves, residuals, chosen) + _gains(curves, _standardised(abs(residuals)), chosen)
    return sorted([*chosen, *np.argsort(-gains, kind="stable").tolist()][:count])


def _curves(values: np.ndarray, is_category: bool, target: np.ndarray) -> np.ndarray:
    """Legendre's first three polynomials of the ranks. A category's levels are ranked by their mean target."""
    _, codes, counts = np.unique(values, return_inverse=True, return_counts=True)
    order = np.argsort(np.bincount(codes, target) / counts, kind="stable") if is_category else np.arange(len(counts))
    ranks = np.empty(len(counts))
    ranks[order] = (2 * counts[order].cumsum() - counts[order]) / len(values) - 1
    curves = np.stack([ranks, 3 * ranks**2 - 1, 5 * ranks**3 - 3 * ranks])
    curves[max(len(counts) - 1, 0) :] = 0.0
    return _standardised(curves[:, codes])


def _gains(curves: np.ndarray, residuals: np.ndarray, chosen: list[int]) -> np.ndarray:
    products = curves.reshape(-1, curves.shape[2]) @ residuals.T
    gains = (products**2).reshape(len(curves), -1).sum(axis=1) / curves.shape[2]
    gains[chosen] = -np.inf
    return gains


def _best_pair(lines: np.ndarray, residuals: np.ndarray, gains: np.ndarray, chosen: list[int]) -> list[int]:
    """Two columns, not both chosen, whose product explains more than chance would."""
    among = np.array([*chosen, *np.argsort(-gains, kind="stable")][: min(len(lines), _MOST_PAIRED)])
    factors = lines[among]
    pairs = np.triu(sum(((factors * each) @ factors.T) ** 2 for each in residuals[:3]) / lines.shape[1], 1)
    pairs[: len(chosen), : len(chosen)] = 0.0
    is_real = pairs.max() > 4 * math.log(len(among)) + 4 * len(residuals[:3])
    return among[list(np.unravel_index(pairs.argmax(), pairs.shape))].tolist() if is_real else []


def _standardised(rows: np.ndarray) -> np.ndarray:
    centred = rows - rows.mean(axis=1, keepdims=True)
    largest = abs(centred).max(axis=1, keepdims=True)
    centred = centred / np.where(largest > 0, largest, 1)
    return (centred / centred.std(axis=1, keepdims=True).clip(1e-6)).astype(np.float32)
