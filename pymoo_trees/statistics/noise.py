"""How rows scatter about a formula: a likelihood, with the rows' weights, groups and correlation."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from pymoo_trees.statistics.correlation import Correlation, Given
from pymoo_trees.statistics.likelihood import Counts, Custom, Likelihood, Power, Relative, Squared

EXACT = 1e-21  # a loss below this share of a constant's is rounding


@dataclass(frozen=True)
class NoiseSettings:
    """A price is the nats that a kind of noise must save before it is believed."""

    heavy_tails_price: float = 2.0
    tail_dof: int = 5  # of Student's t, for heavy tails
    robust_dof: int = 2  # the same under a robust loss
    growth_price: float = 4.0  # for noise as a power of the value, in errors and intervals
    weighting_price: float = 12.0  # the same before a search weights the rows by it, which suits only a true formula
    weighting_price_a_row: float = 0.1  # more, since mild weights gain little and cost a rough formula its accuracy
    close_price: float = 2.5  # in place of both, for a searched formula so close to the rows that it may be true
    close_share: float = 0.01  # of a constant's loss, that such a formula leaves
    free_power_price: float = 2.0  # more, unless the noise is simply in proportion
    serial_price: float = 4.0
    replicates_price: float = 3.0
    effect_price: float = 1.5  # for each variance or covariance of the groups' further effects
    most_effects: int = 4
    least_sloping_groups: int = 10  # with fewer, a search could pass the slope that all groups have off as theirs
    wandering: float = 2.5  # another formula's serial noise may remember this many times longer than the best one's
    overdispersion_chance: float = 0.01  # of a χ² so high, below which counts scatter more than their law says
    most_rows: int = 4096  # from which a scale or a power is estimated


NOISE = NoiseSettings()


@dataclass(frozen=True, eq=False)
class Noise:
    """Constants are fitted by the `likelihood` and the `weights`. The rest bears on the choice and on the errors.

    If the noise `is_known`, each row's weight is one over its variance. `groups` numbers each row's subject or batch.
    For counts, the target times its weight is a number of `count_unit`s. If the noise `is_open`, `choose_noise` lets
    the rows decide its `growth` with the value, which may become the likelihood too, and its `correlation`.
    """

    likelihood: Likelihood
    weights: np.ndarray | None = None
    is_known: bool = False
    groups: np.ndarray | None = None
    correlation: Correlation | None = None
    growth: Likelihood | None = None
    count_unit: float = 1.0
    is_open: bool = True

    def whiten(self, rows: Any) -> Any:
        """Weighted residuals or Jacobian, as a fit takes them.

        Only a known correlation moves the constants. Least squares predicts better under one that is merely found.
        """
        return self.correlation.whiten(rows) if isinstance(self.correlation, Given) else rows

    @property
    def found_correlation(self) -> Correlation | None:
        return None if isinstance(self.correlation, Given) else self.correlation


class Residuals(NamedTuple):
    """Their length, and their mean loss.

    Independent noise of this `variance` in a mean row would fix constants as well as theirs, which is worth
    `effective_rows` rows.
    """

    nats: float
    loss: float
    variance: float
    effective_rows: float


@dataclass(frozen=True, eq=False)
class Observations:
    """Targets, and their noise. With several targets, the noise's correlation is that of the `stacked` rows."""

    y: np.ndarray
    noise: Noise

    @property
    def likelihood(self) -> Likelihood:
        return self.noise.likelihood

    @property
    def weights(self) -> np.ndarray | None:
        return self.noise.weights

    @property
    def is_known(self) -> bool:
        return self.noise.is_known

    @cached_property
    def stacked(self) -> Observations:
        """Several targets as one, each after the other."""
        if not isinstance(self.likelihood, Squared) or self.y.ndim == 1:
            return self
        shares = np.array(self.likelihood.shares) * self.y.shape[1]
        weights = np.outer(shares, np.ones(len(self.y)) if self.weights is None else self.weights).ravel()
        return Observations(self.y.T.ravel(), replace(self.noise, likelihood=Squared(), weights=weights, groups=None))

    @cached_property
    def unit_weights(self) -> np.ndarray:
        """The weights, with a mean of 1."""
        return np.ones(len(self.y)) if self.weights is None else self.weights / self.weights.mean()

    @cached_property
    def root_weights(self) -> np.ndarray:
        return np.sqrt(self.unit_weights)

    @cached_property
    def mean_weight(self) -> float:
        return 1.0 if self.weights is None else float(self.weights.mean())

    @cached_property
    def effective_share(self) -> float:
        """What a row is worth beside an independent one."""
        correlation = self.noise.correlation
        return 1.0 if correlation is None else correlation.effective_rows / self.y.size

    @cached_property
    def rough_means(self) -> np.ndarray:
        """What stands in for predictions before there are any. Half a count keeps a row off the end of its range."""
        if not isinstance(self.likelihood, Counts):
            return self.stacked.y
        half = 0.5 * self.noise.count_unit / (self.mean_weight * self.unit_weights + 1e-300)
        return (self.y + half) / (1 + 2 * half) if self.likelihood.link == "logit" else self.y + half

    @cached_property
    def least_loss(self) -> float:
        """The loss below which a fit counts as exact."""
        y, likelihood = self.stacked.y, self.likelihood
        if isinstance(likelihood, Relative | Power):
            spread = float(np.mean(y**2 / likelihood.variances(y)))
        else:
            centres = np.broadcast_to(np.median(self.y, axis=0), self.y.shape).T.ravel()
            spread = self.loss(np.where(centres == 0, y.mean(), centres))
        is_usable = 0 < spread < math.inf
        return (EXACT ** (likelihood.degree / 2) * spread if is_usable else 1e-30 * float(np.mean(y**2))) + 1e-300

    def under(self, **changes: Any) -> Observations:
        """The same targets, with these fields of the noise changed."""
        return Observations(self.y, replace(self.noise, **changes))

    def take(self, rows: np.ndarray | slice) -> Observations:
        noise = self.noise
        changes = {
            name: getattr(noise, name)[rows] for name in ("weights", "groups") if getattr(noise, name) is not None
        }
        if noise.correlation is not None:
            places = np.arange(self.y.size).reshape(-1, len(self.y))
            changes["correlation"] = noise.correlation.take(places[:, rows].ravel())
        return Observations(self.y[rows], replace(noise, **changes))

    def residuals(self, predictions: np.ndarray) -> np.ndarray:
        """Of one target: the signed root of each row's weighted loss, known as its deviance residual."""
        return self.root_weights * self.likelihood.residuals(self.y, predictions)

    def loss(self, predictions: np.ndarray) -> float:
        """The mean loss of predictions that are stacked as a `Function` gives them. Infinite if one is not finite."""
        if not np.isfinite(predictions).all():
            return math.inf
        with np.errstate(all="ignore"):
            if isinstance(self.noise.correlation, Given):
                loss = float(np.mean(self.noise.whiten(self.residuals(predictions)) ** 2))
            else:
                loss = self.likelihood.mean(self.y, predictions.reshape(self.y.T.shape).T, self.weights)
        return math.inf if math.isnan(loss) else loss

    def code(self, predictions: np.ndarray, jacobian: Callable[[np.ndarray], Any] | None = None) -> Residuals:
        """The negative log-likelihood of all rows, with the noise's size and the correlation's strength fitted.

        Unknown noise may be sent as having heavy tails, at a price, so that a few rows do not decide every comparison.
        `jacobian` gives the formula's, times a factor for each row. With it, correlated residuals are sent as they
        would be if the constants had been fitted under their correlation.
        """
        stacked, likelihood, count = self.stacked, self.likelihood, self.y.size
        loss = self.loss(predictions)
        if not 0 <= loss < math.inf:  # a user's loss may be negative
            return Residuals(math.inf, loss, math.inf, len(self.y))
        loss = max(loss, self.least_loss)
        if likelihood.is_robust or isinstance(likelihood, Custom):
            return self._tempered_code(predictions, loss)
        residuals, correlation = stacked.residuals(predictions), self.noise.correlation
        size, share, nats = loss, 1.0, 0.0
        if self.noise.found_correlation is not None:
            residuals, correlation = stacked.decorrelated(predictions, self.least_loss, jacobian)
            size = float(np.mean(residuals**2)) + self.least_loss
        if correlation is not None:
            share, nats = correlation.effective_rows / count, 0.5 * correlation.log_determinant
        if isinstance(likelihood, Counts):
            # Counts often scatter more than their law says, and then so do chance gains.
            unit = self.noise.count_unit / self.mean_weight
            nats += 0.5 * count * (min(size / unit, 1.0) + math.log(max(size / unit, 1.0))) + self.saturated_nats
            return Residuals(nats, loss, max(loss, unit) / share, share * len(self.y))
        if self.is_known and self.noise.found_correlation is None:
            nats += 0.5 * count * loss * self.mean_weight + self.saturated_nats
            return Residuals(nats, loss, 1 / self.mean_weight, len(self.y))
        nats += count * likelihood.nats(stacked.y, size) + self.unevenness
        variance = loss
        if self.y.ndim == 1:
            tailed, tailed_variance = heavy_tailed(residuals**2, NOISE.tail_dof, self.least_loss)
            gain = share * (0.5 * count * math.log(2 * math.pi * math.e * size) - tailed) - NOISE.heavy_tails_price
            if gain > 0:
                nats, variance = nats - gain, loss * tailed_variance / size
        return Residuals(nats, loss, variance / share, share * len(self.y))

    def decorrelated(
        self, predictions: np.ndarray, floor: float, jacobian: Callable[[np.ndarray], Any] | None = None
    ) -> tuple[np.ndarray, Correlation]:
        """The whitened residuals after a step of generalised least squares, and the correlation that suits them.

        The step would also mend constants that were never fitted. So the residuals grow by what an ordinary fit
        would gain, which then costs as much as it would on the effective number of independent rows.
        """
        assert self.noise.correlation is not None
        residuals = self.residuals(predictions)
        correlation = self.noise.correlation.refitted(residuals, floor)
        matrix = jacobian and jacobian(self.root_weights * self.likelihood.residual_slopes(self.y, predictions))
        if isinstance(matrix, np.ndarray) and matrix.size and np.isfinite(matrix).all():
            matrix = matrix / (abs(matrix).max(axis=0) + 1e-300)
            step = np.linalg.lstsq(correlation.whiten(matrix), correlation.whiten(residuals), rcond=1e-9)[0]
            least = residuals - matrix @ np.linalg.lstsq(matrix, residuals, rcond=1e-9)[0]
            excess = (np.mean(residuals**2) + floor) / (np.mean(least**2) + floor)
            residuals = (residuals - matrix @ step) * excess ** (self.effective_share / 2)
            correlation = correlation.refitted(residuals, floor)
        return correlation.whiten(residuals), correlation

    def _tempered_code(self, predictions: np.ndarray, loss: float) -> Residuals:
        """Whitening would spread an outlier over its neighbours, so here correlated rows just count for less."""
        likelihood, share = self.likelihood, self.effective_share
        variance = loss ** (2 / likelihood.degree) + 1e-300
        if likelihood.is_robust and getattr(likelihood, "level", 0.5) == 0.5:
            squares = self.unit_weights * (self.y - predictions) ** 2
            nats, variance = heavy_tailed(squares, NOISE.robust_dof, self.least_loss ** (2 / likelihood.degree))
        else:
            nats = self.y.size * likelihood.nats(self.y, loss)
        return Residuals(share * (nats + self.unevenness), loss, variance / share, share * len(self.y))

    @cached_property
    def unevenness(self) -> float:
        """What the weights add to a negative log-likelihood."""
        return -0.5 * float(np.log(self.stacked.unit_weights).sum())

    @cached_property
    def saturated_nats(self) -> float:
        """Where the noise's size is known, the negative log-likelihood of predictions that equal the targets."""
        sizes = self.unit_weights * self.mean_weight / self.noise.count_unit
        if isinstance(self.likelihood, Counts):
            return float(self.likelihood.saturated_nats(self.y, sizes.clip(max=1e9)).sum())
        return 0.5 * float(np.log(2 * math.pi / sizes).sum())


def heavy_tailed(squares: np.ndarray, dof: int, floor: float) -> tuple[Any, Any]:
    """Along the last axis: the length under Student's t, and the variance of normal noise that is as telling."""
    some = squares[..., :: squares.shape[-1] // NOISE.most_rows + 1]
    middle = some.shape[-1] // 2
    scale = 1.8 * np.partition(some, middle)[..., middle, None] + floor + 1e-300
    for _ in range(3):
        scale = np.mean((dof + 1) * some / (dof + some / scale), axis=-1, keepdims=True) + floor + 1e-300
    tails = (dof + 1) / 2 * np.log1p(squares / (dof * scale)).sum(axis=-1)
    level = 0.5 * np.log(dof * math.pi * scale[..., 0]) + math.lgamma(dof / 2) - math.lgamma((dof + 1) / 2)
    return squares.shape[-1] * level + tails, scale[..., 0] * (dof + 3) / (dof + 1)
