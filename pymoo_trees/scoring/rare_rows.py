"""Samples of a large table that keep its rare rows, weighted so that a mean loss stays the table's."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

_FEWEST = 8  # a level is rare if a plain sample would hold fewer of its rows
_QUOTA = 32  # the rows that a rare level then gets, if there is room
_HEAVY = 25  # a row is heavy if it holds this many times a mean row's share
_NOTABLE = 0.2  # the share that heavy rows must hold between them
_GOLDEN = 0.6180339887498949


class UnequalSampling:
    """Systematic samples of `count` rows, in which each row has its own chance."""

    def __init__(self, chances: np.ndarray, count: int) -> None:
        shuffled = np.random.default_rng(0).permutation(len(chances))
        order = shuffled[np.argsort(chances[shuffled], kind="stable")]
        self.chances = chances
        self._certain = order[chances[order] >= 1]
        self._others = order[chances[order] < 1]
        self._n_drawn = count - len(self._certain)
        totals = np.cumsum(chances[self._others])
        self._totals = totals * (self._n_drawn / totals[-1])

    def rows(self, draw: int) -> np.ndarray:
        points = np.arange(self._n_drawn) + (0.5 + draw * _GOLDEN) % 1
        drawn = self._others[np.searchsorted(self._totals[:-1], points)]
        return np.random.default_rng(draw).permutation(np.concatenate([self._certain, drawn]))


def sampling_for(count: int, levels: Sequence[np.ndarray], masses: Sequence[np.ndarray]) -> UnequalSampling | None:
    """None if a plain sample will do. Each of `levels` has a code for every row, and each of `masses` an amount.

    Rare rows take at most half of a sample.
    """
    counted = [(codes, np.bincount(codes)) for codes in levels]
    groups = [(codes, sizes) for codes, sizes in counted if _is_rare(sizes, count).any()]
    heavy = [mass for mass in map(_heavy_part, masses) if mass.any()]
    if not groups and not heavy:
        return None
    room = count / 2 / (len(groups) + len(heavy))
    wanted = np.zeros(len(heavy[0] if heavy else groups[0][0]))
    for codes, sizes in groups:
        is_rare = _is_rare(sizes, count)
        quota = float(_QUOTA)
        while np.minimum(sizes[is_rare], quota).sum() > room:
            quota *= 0.8
        np.maximum(wanted, (is_rare * quota / np.maximum(sizes, quota))[codes], out=wanted)
    for mass in heavy:
        is_few = np.count_nonzero(mass) <= room
        np.maximum(wanted, mass > 0 if is_few else np.minimum(room * mass / mass.sum(), 1), out=wanted)
    usual = count / len(wanted)
    if wanted.max() <= usual:
        return None
    for _ in range(8):  # the other rows share what is left
        is_raised = wanted > usual
        usual = (count - wanted[is_raised].sum()) / np.count_nonzero(~is_raised)
    return UnequalSampling(np.maximum(wanted, usual), count)


def _is_rare(sizes: np.ndarray, count: int) -> np.ndarray:
    return (sizes > 0) & (sizes * count < _FEWEST * sizes.sum())


def _heavy_part(mass: np.ndarray) -> np.ndarray:
    part = np.where(mass > _HEAVY * mass.mean(), mass, 0.0)
    return part * (part.sum() > _NOTABLE * mass.sum())
