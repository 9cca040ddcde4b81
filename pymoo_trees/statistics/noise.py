"""How rows scatter about a formula: a likelihood, with the rows' weights, groups and correlation."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Protocol

import numpy as np

from pymoo_trees.statistics.likelihood import Likelihood, Squared


class Correlation(Protocol):
    def whiten(self, rows: Any) -> Any: ...
    def take(self, rows: np.ndarray | slice) -> Correlation: ...


@dataclass(frozen=True, eq=False)
class Noise:
    """If it `is_known`, each row's weight is one over its variance. `groups` numbers each row's subject or batch."""

    likelihood: Likelihood
    weights: np.ndarray | None = None
    is_known: bool = False
    groups: np.ndarray | None = None
    correlation: Correlation | None = None

    def whiten(self, rows: Any) -> Any:
        """Residuals, or rows of a Jacobian, of one variance, with their correlation taken out."""
        return rows if self.correlation is None else self.correlation.whiten(rows)

    def take(self, rows: np.ndarray | slice) -> Noise:
        return replace(
            self,
            weights=None if self.weights is None else self.weights[rows],
            groups=None if self.groups is None else self.groups[rows],
            correlation=None if self.correlation is None else self.correlation.take(rows),
        )


@dataclass(frozen=True, eq=False)
class Observations:
    """Targets, and their noise."""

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
        return Observations(self.y.T.ravel(), replace(self.noise, likelihood=Squared(), weights=weights))

    @cached_property
    def unit_weights(self) -> np.ndarray:
        """The weights, with a mean of 1."""
        return np.ones(len(self.y)) if self.weights is None else self.weights / self.weights.mean()

    @cached_property
    def root_weights(self) -> np.ndarray:
        return np.sqrt(self.unit_weights)

    def under(self, **changes: Any) -> Observations:
        """The same targets, with these fields of the noise changed."""
        return Observations(self.y, replace(self.noise, **changes))

    def take(self, rows: np.ndarray | slice) -> Observations:
        return Observations(self.y[rows], self.noise.take(rows))

    def residuals(self, predictions: np.ndarray) -> np.ndarray:
        """Of one target: the signed root of each row's weighted loss, known as its deviance residual."""
        return self.root_weights * self.likelihood.residuals(self.y, predictions)

    def loss(self, predictions: np.ndarray) -> float:
        """The mean loss of predictions that are stacked as a `Function` gives them. Infinite if one is not finite."""
        if not np.isfinite(predictions).all():
            return math.inf
        with np.errstate(all="ignore"):
            if self.noise.correlation is None:
                loss = self.likelihood.mean(self.y, predictions.reshape(self.y.T.shape).T, self.weights)
            else:
                loss = float(np.mean(self.noise.whiten(self.stacked.residuals(predictions)) ** 2))
        return math.inf if math.isnan(loss) else loss
