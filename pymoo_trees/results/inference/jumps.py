"""Errors for the thresholds that no gradient fixes, from the likelihood of each gap between rows."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from pymoo_trees.formula.formula import Formula
from pymoo_trees.formula.program import MOST_DENSE, Program
from pymoo_trees.formula.sample import Sample
from pymoo_trees.formula.thresholds import crossings
from pymoo_trees.statistics.covariance import Covariance
from pymoo_trees.statistics.uncertainty import Uncertainty

_NEAR = 100  # gaps on each side of the best that count


class Jumps(Program):
    """A formula with those thresholds held. Each has a valley: a change of the values that only moves its jump."""

    def __init__(self, formula: Formula, sample: Sample) -> None:
        super().__init__(formula, sample.matrix)
        values = formula.parameters.values
        self.sample = sample
        self.edges = crossings(formula, sample.matrix) if len(values) <= MOST_DENSE else {}
        self.valleys: dict[int, np.ndarray] = {}
        for place, edges in self.edges.items():
            jacobian = self.jacobian(values)
            own = jacobian[:, place].copy()
            jacobian[:, place] = 0.0
            valley = -np.linalg.lstsq(jacobian, own)[0]
            is_flat = np.linalg.norm(own + jacobian @ valley) <= 1e-8 * np.linalg.norm(own)
            if is_flat and edges.min(initial=np.inf) < values[place] < edges.max(initial=-np.inf):
                valley[place] = 1.0
                self.valleys[place] = valley

    def jacobian(self, constants: np.ndarray, factors: Any = 1.0) -> Any:
        jacobian = super().jacobian(constants, factors)
        for place in self.valleys:
            jacobian[:, place] = 0.0
        return jacobian

    def added_to(self, fit: Uncertainty) -> Uncertainty:
        """Under a flat prior along each valley."""
        stderr, root, blind = fit.covariance.stderr.copy(), fit.covariance.root, fit.covariance.blind
        if not self.valleys or root is None or blind is None:
            return fit
        places, profiled = list(self.valleys), dict(fit.profiled)
        stderr[places] = blind[places] = 0.0
        for place, valley in self.valleys.items():
            value = self.formula.parameters.values[place]
            edges, shares = self._posterior(place, valley, fit)
            squares = ((edges[1:] + edges[:-1]) / 2 - value) ** 2 + np.diff(edges) ** 2 / 12
            spread = valley * np.sqrt(shares @ squares)
            stderr, root = np.hypot(stderr, spread), np.column_stack([root, spread])
            low, high = np.interp([0.025, 0.975], np.cumsum([0, *shares]), edges)
            profiled = {at: ends for at, ends in profiled.items() if not valley[at]}
            profiled[place] = min(low, value), max(high, value)
        root = np.transpose(np.linalg.qr(root.T, mode="r"))
        return replace(fit, covariance=Covariance(stderr, root, blind), profiled=profiled)

    def _posterior(self, place: int, valley: np.ndarray, fit: Uncertainty) -> tuple[np.ndarray, np.ndarray]:
        """The edges of the gaps near a threshold, and the chance of each gap."""
        values = self.formula.parameters.values
        own = np.searchsorted(self.edges[place], values[place])
        edges = self.edges[place][max(own - _NEAR, 0) : own + _NEAR]
        shifts = (edges[1:] + edges[:-1]) / 2 - values[place]
        losses = np.array([self.sample.observations.loss(self.values(values + shift * valley)) for shift in shifts])
        with np.errstate(all="ignore"):
            rises = np.where(losses > losses.min(), losses / losses.min() - 1, 0.0)
            shares = np.diff(edges) * np.exp(-0.5 * np.maximum(fit.dof.min(), 1) * rises)
        return edges, shares / shares.sum()
