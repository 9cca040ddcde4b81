"""Fitted systems that compete under one noise and one cut into segments, both of which adapt to the best."""

from __future__ import annotations

import math
import time
from collections.abc import Callable, Collection
from dataclasses import replace

import numpy as np

from pymoo_trees.dynamics.settings import SETTINGS
from pymoo_trees.dynamics.shooting import Shooting, SystemFit
from pymoo_trees.dynamics.smoothing import noise_of
from pymoo_trees.dynamics.systems import structure_length
from pymoo_trees.formula.expression.dag import Expression
from pymoo_trees.formula.formula import Formula


class Ranking:
    """`fits` has the best fit of each outline that `is_allowed`. `given` has, by outline, the user's own rates."""

    def __init__(
        self, shooting: Shooting, is_allowed: Callable[[SystemFit, Shooting], bool], deadline: float | None
    ) -> None:
        self.is_allowed = is_allowed
        self.deadline = deadline
        self.given: dict[str, Collection[int]] = {}
        self.restart(shooting)

    def restart(self, shooting: Shooting) -> None:
        self.shooting = shooting
        self.fits: dict[str, SystemFit] = {}
        self.tried: set[str] = set()

    @property
    def ranked(self) -> list[SystemFit]:
        return sorted(self.fits.values(), key=lambda fit: fit.length)

    @property
    def finalists(self) -> list[SystemFit]:
        """The few best, the user's own, and the best of each smaller size."""
        ranked = self.ranked
        least = np.minimum.accumulate([fit.formula.expression.size for fit in ranked])
        return [
            fit
            for at, fit in enumerate(ranked)
            if at < SETTINGS.refitted // 2 or least[at] < least[at - 1] or fit.formula.outline in self.given
        ]

    @property
    def least_length(self) -> float:
        return min((fit.length for fit in self.fits.values()), default=math.inf)

    @property
    def is_late(self) -> bool:
        return self.deadline is not None and time.monotonic() > self.deadline

    def consider(
        self, formula: Formula, near: np.ndarray, most_steps: int = 12, margin: float = math.inf
    ) -> SystemFit | None:
        """Its fit is cut short once it promises to end more than `margin` behind the best."""
        self.tried.add(formula.outline)
        fit = self.shooting.fit(formula, near, most_steps, self._structure(formula), self.least_length + margin)
        if fit is None or not self.is_allowed(fit, self.shooting) or _has_new_pole(formula, fit.formula):
            return None
        if formula.outline not in self.fits or fit.length < self.fits[formula.outline].length:
            self.fits[formula.outline] = fit
        return fit

    def adapt(self, most_growth: float = math.inf) -> bool:
        """Take the noise from the best fit, and make the segments as long as pays. Whether anything changed."""
        if not self.fits or self.is_late:
            return False
        old, ranked = self.shooting, self.ranked
        series = old.series
        fit = ranked[0]
        noise = noise_of(series, fit.paths, old.spreads)
        horizon = old.horizon
        trials: list[tuple[SystemFit, Shooting]] = []
        while True:
            shooting = Shooting(series, noise, old.spreads, horizon)
            longer = shooting.fit(fit.formula, fit.paths, structure=self._structure(fit.formula))
            old.work += shooting.work
            if longer is None or (trials and longer.growth > most_growth):
                break
            fit = longer
            trials.append((fit, shooting))
            if horizon >= series.longest or fit.length > min(each.length for each, _ in trials) + SETTINGS.hopeless:
                break
            horizon = series.longest if 3 * horizon > series.longest else 2 * horizon
        fit, shooting = min(trials, key=lambda trial: trial[0].length, default=(fit, old))
        if shooting.horizon == old.horizon and abs(np.log(shooting.noise / old.noise)).mean() < 0.1:
            return False
        shooting.work = old.work
        self.restart(shooting)
        self.fits[fit.formula.outline] = fit
        for other in ranked[1 : SETTINGS.refitted]:
            if not self.is_late:
                self.consider(other.formula, fit.paths, margin=SETTINGS.hopeless)
        return True

    def discount(self) -> None:
        """Where the best fit's residuals are autocorrelated, the effective sample size shrinks for every system."""
        best = self.ranked[0]
        shooting = self.shooting
        series = shooting.series
        count = shooting.counts.sum()
        residuals = shooting.residuals(best.paths)[:, : series.n_rates] / np.sqrt(best.misfits)
        products = (residuals[1:] * residuals[:-1])[~series.is_first[1:]]
        correlation = np.clip(products.sum() / max(np.count_nonzero(products), 1) - count**-0.5, 0, 1)
        share = max((1 - correlation) / (1 + correlation), min(SETTINGS.least_effective_rows / len(series), 1))
        n_fitted = len(best.formula.parameters.values) + len(shooting.firsts) * series.n_states
        left = max(1 - n_fitted / count, 0.5)
        for outline, fit in self.fits.items():
            # Autocorrelation can account for a gap as large as the residuals themselves, and no more.
            gap = min(fit.residual_cost - best.residual_cost, 0.5 * count * math.log(2))
            self.fits[outline] = replace(fit, residual_cost=fit.residual_cost - (1 - share * left) * gap)

    def _structure(self, formula: Formula) -> float:
        given = self.given.get(formula.outline, ())
        return structure_length(formula, [rate for rate in range(self.shooting.series.n_rates) if rate not in given])


def _has_new_pole(before: Formula, after: Formula) -> bool:
    """Whether fitting has changed the sign of a constant in a divisor, such as the K of x/(K + x)."""
    nodes = before.expression.nodes
    powers = [nodes[at][1] for at in before.expression.order if nodes[at][0] == "pow"]
    inside = Expression(before.expression, [base for base, exponent in powers if nodes[exponent][2] < 0]).parameters
    return bool((before.parameters.values[inside] * after.parameters.values[inside] < 0).any())
