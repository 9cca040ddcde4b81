"""The ways in which rows' noise is correlated: in series, within groups, or by a matrix that the user knows."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

_ROUNDS = 8  # of the update of a variance component
_WIDEST_RATIO = 1e8  # of several effects' variance to the noise's, so that their equations stay solvable


class Correlation:
    """The covariance C of residuals that are already weighted. `kind` is its name in files."""

    kind: str
    log_determinant: float
    effective_rows: float  # so many independent rows would fix a mean as well
    strength: float  # the correlation of two neighbours, or of two rows of one group
    mean_variance = 1.0

    def whiten(self, rows: np.ndarray) -> np.ndarray:
        """Residuals, or a matrix A, made independent: the result's cross product is ``A.T @ inv(C) @ A``."""
        raise NotImplementedError

    def coloured(self, rows: np.ndarray) -> np.ndarray:
        """A matrix whose cross product is ``A.T @ C @ A``, for the filling of a sandwich."""
        raise NotImplementedError

    def refitted(self, residuals: np.ndarray, floor: float) -> Correlation:
        """As strong as is likeliest for these residuals, whose mean square cannot be told from 0 below `floor`."""
        return self

    def unbiased(self, n_constants: float) -> Correlation:
        """Allowing for what fitted constants take out of the residuals."""
        return self

    def with_strength(self, strength: float) -> Correlation:
        raise NotImplementedError

    def take(self, rows: np.ndarray) -> Correlation:
        raise NotImplementedError


@dataclass(frozen=True, eq=False)
class Serial(Correlation):
    """Autoregression of order 1 within each of the `series`, in the order of the `times`, which are one `column`."""

    kind = "serial"
    times: np.ndarray
    series: np.ndarray
    order: np.ndarray
    column: int
    strength: float = 0.0
    ceiling: float = 0.999

    @classmethod
    def along(cls, times: np.ndarray, series: np.ndarray, column: int) -> Serial:
        return cls(times, series, np.lexsort((times, series)), column)

    @property
    def _follows(self) -> np.ndarray:
        """For each row in order but the first, whether it is of the same series as the one before."""
        return np.diff(self.series[self.order]) == 0

    @property
    def log_determinant(self) -> float:  # type: ignore[override]
        return np.count_nonzero(self._follows) * math.log1p(-(self.strength**2))

    @property
    def effective_rows(self) -> float:  # type: ignore[override]
        n_links = np.count_nonzero(self._follows)
        return float(len(self.order) - n_links + n_links * (1 - self.strength) / (1 + self.strength))

    def whiten(self, rows: np.ndarray) -> np.ndarray:
        ordered, carried = rows[self.order].T, self.strength * self._follows
        ordered[..., 1:] = (ordered[..., 1:] - carried * ordered[..., :-1]) / np.sqrt(1 - carried**2)
        return ordered.T

    def coloured(self, rows: np.ndarray) -> np.ndarray:
        from scipy.linalg import solve_banded

        carried = np.r_[0.0, self.strength * self._follows]
        bands = np.array([-carried, np.ones(len(carried))]) / np.sqrt(1 - carried**2)
        return solve_banded((0, 1), bands, rows[self.order], check_finite=False)

    def refitted(self, residuals: np.ndarray, floor: float) -> Serial:
        ordered, follows = residuals[self.order], self._follows
        before, after = ordered[:-1][follows], ordered[1:][follows]
        lagged = 2 * (before @ after) / (before @ before + after @ after + floor * len(ordered))  # Burg's estimate
        return replace(self, strength=float(np.clip(lagged, 0.0, self.ceiling)))

    def unbiased(self, n_constants: float) -> Serial:
        """The bias is about that of a trend (Marriott and Pope 1954). A few effective rows must be left."""
        count, rho = len(self.order), self.strength
        rho += (n_constants * (1 + rho) + 2 * rho) / count
        return replace(self, strength=max(min(rho, (count - n_constants - 2) / (count + n_constants + 2)), 0.0))

    def with_strength(self, strength: float) -> Serial:
        return replace(self, strength=strength)

    def take(self, rows: np.ndarray) -> Serial:
        return replace(self.along(self.times[rows], self.series[rows], self.column), ceiling=self.ceiling)


@dataclass(frozen=True, eq=False)
class GroupEffects:
    """Each group adds the columns of `loadings` to its rows, times standard normal numbers of its own."""

    groups: np.ndarray
    loadings: np.ndarray

    def mixed(self, residuals: np.ndarray, floor: float) -> GroupEffects:
        """The effects in the proportions, and with the correlations, that are likeliest, by the EM algorithm."""
        width = self.loadings.shape[1]
        if width == 1:
            return self
        grams, scores = self._grams, _group_sums(self.groups, self.loadings * residuals[:, None])[:, :, None]
        within = self.split(residuals)[1]
        noise = within @ within / max(len(residuals) - np.count_nonzero(self.axes[1]), 1) + floor
        identity = np.eye(width)
        ratios = identity * min(np.mean(residuals**2) / noise, _WIDEST_RATIO)
        for _ in range(_ROUNDS):
            spreads = np.linalg.inv(grams + np.linalg.inv(ratios + 1e-10 * np.trace(ratios) * identity))
            means = (spreads @ scores)[:, :, 0]
            ratios = means.T @ means / (len(means) * noise) + spreads.mean(axis=0)
            ratios *= min(_WIDEST_RATIO / np.trace(ratios), 1.0)
        variances, axes = np.linalg.eigh(ratios)
        return GroupEffects(self.groups, self.loadings @ (axes * np.sqrt(variances.clip(0) / variances.max())))

    @cached_property
    def _grams(self) -> np.ndarray:
        return _group_sums(self.groups, self.loadings[:, :, None] * self.loadings[:, None])

    @cached_property
    def axes(self) -> tuple[Any, np.ndarray]:
        """A sparse matrix with an orthonormal column for each group and effect, and the variance along each."""
        from scipy import sparse

        count, width = self.loadings.shape
        variances, turns = np.linalg.eigh(self._grams)
        variances[variances <= 1e-9 * variances[:, -1:]] = 0.0
        lengths = np.sqrt(np.where(variances > 0, variances, np.inf))
        entries = np.einsum("ni,nij->nj", self.loadings, turns[self.groups]) / lengths[self.groups]
        columns = self.groups[:, None] * width + np.arange(width)
        starts = np.arange(count + 1) * width
        return sparse.csr_array((entries.ravel(), columns.ravel(), starts), (count, variances.size)), variances.ravel()

    def split(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The parts along the `axes`, and what is left within the groups."""
        between = self.axes[0].T @ rows
        return between, rows - self.axes[0] @ between


@dataclass(frozen=True, eq=False)
class Shared(Correlation):
    """A mixed model (Laird and Ware 1982): the `effects` have `ratio` times the variance of a row's own noise.

    They are mixtures of the `basis`.
    """

    kind: str
    basis: GroupEffects
    effects: GroupEffects
    ratio: float = 1.0

    @classmethod
    def on(cls, kind: str, groups: np.ndarray, basis: np.ndarray) -> Shared:
        effects = GroupEffects(groups, basis)
        return cls(kind, effects, effects)

    @property
    def _variances(self) -> np.ndarray:
        return self.ratio * self.effects.axes[1]

    @property
    def mean_variance(self) -> float:  # type: ignore[override]
        return 1 + float(self._variances.sum()) / len(self.effects.groups)

    @property
    def strength(self) -> float:  # type: ignore[override]
        return 1 - 1 / self.mean_variance

    @property
    def log_determinant(self) -> float:  # type: ignore[override]
        return float(np.log1p(self._variances).sum())

    @property
    def effective_rows(self) -> float:  # type: ignore[override]
        groups = self.effects.groups
        largest = self._variances.reshape(-1, self.effects.loadings.shape[1])[groups, -1]
        return len(groups) * min(self.mean_variance / (1 + float(largest.mean())), 1.0)

    def whiten(self, rows: np.ndarray) -> np.ndarray:
        between, within = self.effects.split(rows)
        return within + self.effects.axes[0] @ (between.T / np.sqrt(1 + self._variances)).T

    def coloured(self, rows: np.ndarray) -> np.ndarray:
        return np.concatenate([rows, np.sqrt(self._variances)[:, None] * (self.effects.axes[0].T @ rows)])

    def refitted(self, residuals: np.ndarray, floor: float) -> Shared:
        """By the fixed point of Fellner (1986) and Schall (1991)."""
        effects = self.basis.mixed(residuals, floor)
        between, within = effects.split(residuals)
        squares, sizes = between**2, effects.axes[1]
        inner = float(within @ within) + floor * len(residuals)
        if not sizes.any() or np.count_nonzero(sizes) == len(residuals):
            return replace(self, ratio=0.0)
        ratio = len(residuals) * squares.sum() / (inner * sizes.sum())
        for _ in range(_ROUNDS):
            kept = 1 / (1 + ratio * sizes)
            noise = (inner + squares @ kept**2) / (len(residuals) - np.sum(1 - kept))
            ratio *= (squares @ (sizes * kept**2)) / (sizes @ kept) / noise
        return replace(self, effects=effects, ratio=float(ratio))

    def with_strength(self, strength: float) -> Shared:
        odds = strength / max(1 - strength, 1 / _WIDEST_RATIO)
        return replace(self, ratio=odds * len(self.effects.groups) / float(self.effects.axes[1].sum()))

    def take(self, rows: np.ndarray) -> Shared:
        groups = np.unique(self.effects.groups[rows], return_inverse=True)[1]
        basis, effects = (GroupEffects(groups, each.loadings[rows]) for each in (self.basis, self.effects))
        return Shared(self.kind, basis, effects, self.ratio)


@dataclass(frozen=True, eq=False)
class Given(Correlation):
    """A correlation matrix that is known, as its Cholesky `factor`."""

    kind, strength = "given", math.nan
    factor: np.ndarray

    @property
    def log_determinant(self) -> float:  # type: ignore[override]
        return 2 * float(np.log(self.factor.diagonal()).sum())

    @property
    def effective_rows(self) -> float:  # type: ignore[override]
        return len(self.factor)

    def whiten(self, rows: Any) -> np.ndarray:
        from scipy.linalg import solve_triangular

        dense = rows if isinstance(rows, np.ndarray) else rows.toarray()
        return solve_triangular(self.factor, dense, lower=True, check_finite=False)

    def take(self, rows: np.ndarray) -> Given:
        return Given(np.linalg.cholesky(self.factor[rows] @ self.factor[rows].T))


def _group_sums(groups: np.ndarray, rows: np.ndarray) -> np.ndarray:
    sums = [np.bincount(groups, column) for column in rows.reshape(len(rows), -1).T]
    return np.transpose(sums).reshape(-1, *rows.shape[1:])
