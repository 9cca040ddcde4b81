"""Logistic regression for any number of classes, with as much ridge as the evidence asks for."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.linalg import lapack

_INTERCEPT_RIDGE = 0.01  # keeps the intercept of a class without rows finite
_RIDGES = 3e-3, 1e3  # the floor keeps classes that can be parted exactly from infinite scores
_COUPLED_WORK = 2e8  # rows times coefficients squared; past it, the curvature between far classes is left out
_LEAST_CHANCE = 1e-9  # one step is a poor guide to a row that the fit depends on so much
_PRIOR_DOF = 6.0  # of the coefficients' prior, whose tails let a few strong terms stand among many weak ones
_MOST_STEPS = 25


@dataclass(frozen=True)
class Labels:
    """Each row's class, as a code, and its weight. The weights' mean is 1.

    A sample may favour rare classes, as a case-control study does. A logistic model then needs no more than `offsets`
    added to its intercepts: the logarithm of what each class's rows should count for (Prentice and Pyke 1979).
    """

    codes: np.ndarray
    weights: np.ndarray
    n_classes: int
    offsets: np.ndarray | float = 0.0

    @cached_property
    def indicators(self) -> np.ndarray:
        """A row for each class."""
        return (np.arange(self.n_classes)[:, None] == self.codes).astype(float)

    def derivatives(self, chances: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The log-likelihood's slope and curvature by each class's score in each row."""
        return self.weights * (self.indicators - chances), self.weights * chances * (1 - chances)


class LogisticFit:
    """The most probable coefficients under normal priors, whose precisions `ridges` are fitted, unless `is_fixed`.

    Each feature has a precision of its own, drawn towards the others', which comes near to Student's t as the prior.

    `features` has a row for each feature. `used` and `coefficients` have a row for each feature, and a column for each
    class. With two classes the first has no intercept. Newton's steps end when they promise under `tolerance` nats.
    `nats` is minus the logarithm of the evidence, by Laplace's method: the labels' cost, with the coefficients'.
    `work` counts the multiplications that the fit took.
    """

    def __init__(
        self,
        features: np.ndarray,
        labels: Labels,
        used: np.ndarray,
        start: np.ndarray | None = None,
        ridge: np.ndarray | float = 1.0,
        tolerance: float = 0.02,
        is_fixed: bool = False,
    ) -> None:
        self.labels = labels
        self.ridges = np.ones(len(features)) * ridge
        self.work = 0.0
        self._design = np.vstack([features, np.ones(len(labels.codes))])
        has_intercept = np.arange(labels.n_classes) >= (labels.n_classes == 2)
        self._owners, self._terms = np.nonzero(np.vstack([used, has_intercept]).T)
        self._is_slope = self._terms < len(features)
        self._jacobian = self._design[self._terms]
        self._blocks = _blocks(self._owners, int((_COUPLED_WORK / len(labels.codes)) ** 0.5))
        values = np.zeros(len(self._terms)) if start is None else start[self._terms, self._owners]
        if start is not None and self._loss(values)[0] > self._loss(0 * values)[0]:
            values = 0 * values
        self._descend(values, tolerance, is_fixed)

    @property
    def left_out_nats(self) -> float:
        """The labels' cost if each is predicted from the others."""
        own = self.left_out_chances[np.arange(len(self.labels.codes)), self.labels.codes]
        return -float(self.labels.weights @ np.log(own + _LEAST_CHANCE))

    @cached_property
    def left_out_chances(self) -> np.ndarray:
        """Each row's probabilities, a column for each class, one Newton step away from that row (Pregibon 1981)."""
        n_classes, weights, chances = self.labels.n_classes, self.labels.weights, self.chances.T
        spreads = np.zeros((len(weights), n_classes, n_classes))  # the covariance of each row's scores
        for block, inverse in zip(self._blocks, self._inverses, strict=True):
            jacobian, owners = self._jacobian[block], self._owners[block]
            classes, firsts = np.unique(owners, return_index=True)
            for label, first, end in zip(classes, firsts, [*firsts[1:], len(owners)], strict=True):
                products = inverse[first:, first:end] @ jacobian[first:end]
                products *= jacobian[first:]
                later = classes[classes >= label]
                sums = ((later[:, None] == owners[first:]) @ products).T
                spreads[:, label, later] = spreads[:, later, label] = sums
        curvatures = (weights[:, None] * chances)[:, :, None] * (np.eye(n_classes) - chances[:, None, :])
        gradient = (weights * (self.labels.indicators - self.chances)).T[:, :, None]
        moves = spreads @ np.linalg.solve((1 + 1e-9) * np.eye(n_classes) - curvatures @ spreads, gradient)
        return softmax_rows(self.coefficients.T @ self._design - moves[:, :, 0].T)[0].T

    def _descend(self, values: np.ndarray, tolerance: float, is_fixed: bool) -> None:
        labels = self.labels
        loss, self.chances = self._loss(values)
        for turn in range(_MOST_STEPS + 1):
            ridges = self._ridges()
            log_determinant = self._invert(ridges)
            variances = np.concatenate([np.diag(inverse) for inverse in self._inverses])
            self.nats = loss + 0.5 * (ridges @ values**2 + log_determinant - np.log(ridges).sum())
            gradient = (self._design @ (labels.weights * (labels.indicators - self.chances)).T)[
                self._terms, self._owners
            ]
            step = self._solve(gradient - ridges * values)
            promise = 0.5 * step @ (gradient - ridges * values)
            if not is_fixed and promise < 5 and values[self._is_slope].any():
                better, gain = self._better_ridges(values, variances)
                promise += gain
                if promise >= tolerance:
                    self.ridges = better
                    ridges = self._ridges()
                    step = self._solve(gradient - ridges * values)
            if promise < tolerance or turn == _MOST_STEPS:
                break
            for length in 0.5 ** np.arange(30):
                moved = values + length * step
                trial, chances = self._loss(moved)
                if trial + 0.5 * ridges @ moved**2 < loss + 0.5 * ridges @ values**2:
                    break
            else:
                break
            values, loss, self.chances = moved, trial, chances
        self.coefficients = self._table(values)
        self.variances = self._table(variances)

    def _better_ridges(self, values: np.ndarray, variances: np.ndarray) -> tuple[np.ndarray, float]:
        """MacKay's (1992) update for each feature, drawn towards that for all together; and the nats it promises."""
        determined = self._table(1 - self._ridges() * variances)[:-1].sum(axis=1).clip(1e-9)
        squares = self._table(values**2)[:-1].sum(axis=1)
        common = squares.sum() / determined.sum()
        ridges = ((determined + _PRIOR_DOF) / (squares + _PRIOR_DOF * common)).clip(*_RIDGES)
        return ridges, 0.25 * float(determined @ np.log(ridges / self.ridges) ** 2)

    def _ridges(self) -> np.ndarray:
        return np.append(self.ridges, _INTERCEPT_RIDGE)[self._terms]

    def _table(self, values: np.ndarray) -> np.ndarray:
        """A row for each feature and then one for the intercepts."""
        table = np.zeros((len(self._design), self.labels.n_classes))
        table[self._terms, self._owners] = values
        return table

    def _loss(self, values: np.ndarray) -> tuple[float, np.ndarray]:
        chances, logarithms = softmax_rows(self._table(values).T @ self._design)
        return -float((logarithms * self.labels.indicators).sum(axis=0) @ self.labels.weights), chances

    def _invert(self, ridges: np.ndarray) -> float:
        """Keep the inverse of each block of the curvature. Returns the logarithm of the whole determinant."""
        self._inverses: list[np.ndarray] = []
        log_determinant, weights = 0.0, self.labels.weights
        for block in self._blocks:
            jacobian, owners = self._jacobian[block], self._owners[block]
            classes, firsts = np.unique(owners, return_index=True)
            self.work += jacobian.size * len(jacobian)
            curvature = np.empty((len(owners), len(owners)))
            if len(classes) > 1:
                shared = jacobian * (np.sqrt(weights) * self.chances)[owners]
                curvature = -(shared @ shared.T)
            for label, first, end in zip(classes, firsts, [*firsts[1:], len(owners)], strict=True):
                own = jacobian[first:end] * np.sqrt(weights * self.chances[label] * (1 - self.chances[label]))
                curvature[first:end, first:end] = own @ own.T
            np.fill_diagonal(curvature, curvature.diagonal() * (1 + 1e-10) + ridges[block])
            factor = lapack.dpotrf(curvature, lower=True)[0]
            log_determinant += 2 * np.log(factor.diagonal()).sum()
            inverse = lapack.dpotri(factor, lower=True)[0]
            self._inverses.append(inverse + inverse.T - np.diag(inverse.diagonal()))
        return log_determinant

    def _solve(self, gradient: np.ndarray) -> np.ndarray:
        return np.concatenate(
            [part @ gradient[block] for block, part in zip(self._blocks, self._inverses, strict=True)]
        )


def softmax_rows(scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The chances and their logarithms, from a row for each class."""
    scores = scores - scores.max(axis=0)
    odds = np.exp(np.maximum(scores, -100.0))  # smaller odds would be slow, subnormal numbers in the curvature
    totals = odds.sum(axis=0)
    return odds / totals, scores - np.log(totals)


def _blocks(owners: np.ndarray, most: int) -> list[slice]:
    """Runs of whole classes with about `most` coefficients or fewer."""
    firsts = np.unique(owners, return_index=True)[1]
    firsts = firsts[np.unique(firsts // max(most, 1), return_index=True)[1]].tolist()
    return [slice(first, end) for first, end in zip(firsts, [*firsts[1:], len(owners)], strict=True)]
