"""The covariance of fitted constants, from the derivatives of the predictions by them."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from pymoo_trees.statistics.correlation import Correlation
from pymoo_trees.statistics.fitting import column_lengths

MOST_CORRELATED = 300  # values; with more, only their variances are kept
_MOST_JOINT = 1200  # values that are inverted together; shrunken ones beyond that are each taken alone
_MOST_UNSHRUNK = 3000  # values; those beyond get no error
_LEAST_SINGULAR = 1e-11  # of the Jacobian with columns of length 1; rounding alone gives about 1e-16
_JITTER = 1e-10  # makes singular normal equations solvable


@dataclass(frozen=True, eq=False)
class Covariance:
    """`stderr` is infinite for a constant that the rows do not determine.

    The matrix is ``root @ root.T``: such a triangular factor keeps the digits that the matrix loses where constants are
    strongly correlated. The columns of `blind` are changes of the constants that move no training row.
    """

    stderr: np.ndarray
    root: np.ndarray | None = None
    blind: np.ndarray | None = None

    @property
    def matrix(self) -> np.ndarray:
        """NaN where an entry is not known."""
        is_known = np.isfinite(self.stderr)
        matrix = np.where(
            np.outer(is_known, is_known), np.nan if self.root is None else self.root @ self.root.T, np.nan
        )
        np.fill_diagonal(matrix, self.stderr**2)
        return matrix

    def variances(self, jacobian: Any) -> np.ndarray:
        """Of the prediction in each row. Infinite where it depends on what the training rows left open."""
        is_open = (abs(jacobian @ self.blind) > 1e3).any(axis=1)  # in a training row it is about 1 at most
        return np.where(is_open, np.inf, ((jacobian @ self.root) ** 2).sum(axis=1))

    def error_of(self, gradient: np.ndarray) -> float:
        """Of a function of the constants. It may be finite though theirs are not, as that of a*b may."""
        used = np.flatnonzero(gradient)
        if self.root is None or self.blind is None:
            return float(abs(gradient[used]) @ self.stderr[used]) if len(used) < 2 else np.nan
        is_open = (abs(gradient @ self.blind) > 1e-6 * (abs(gradient) @ abs(self.blind))).any()
        return np.inf if is_open and np.isinf(self.stderr[used]).any() else float(np.hypot.reduce(gradient @ self.root))

    def without_errors(self) -> Covariance:
        return replace(self, stderr=np.where(np.isinf(self.stderr), np.inf, np.nan), root=None, blind=None)


def decomposed(jacobian: Any, ridge: np.ndarray) -> _Singular | _Normal:
    """`jacobian` is weighted and may be sparse. `ridge` is added to the diagonal of its normal equations."""
    return (_Singular if len(ridge) <= MOST_CORRELATED else _Normal)(jacobian, ridge)


class _Singular:
    """By singular values. `leverages` has each row's share of the degrees of freedom that the constants take."""

    def __init__(self, jacobian: Any, ridge: np.ndarray) -> None:
        from scipy.linalg import svd

        matrix = jacobian if isinstance(jacobian, np.ndarray) else jacobian.toarray()
        shrunk = np.diag(np.sqrt(ridge))[ridge > 0]
        padding = np.zeros((max(len(ridge) - len(matrix), 0), len(ridge)))  # so that every blind direction comes out
        whole = np.vstack([matrix, shrunk, padding])
        lengths = column_lengths(whole)
        self._scales = np.where(lengths > 1e-250, lengths, 1.0)[:, None]
        whole /= self._scales.T
        left, values, right = svd(whole, full_matrices=False, lapack_driver="gesvd" if len(ridge) < 25 else "gesdd")
        is_kept = values > _LEAST_SINGULAR
        self._left, self._root = left[:, is_kept], right[is_kept].T / values[is_kept]
        self._blind = right[~is_kept].T / _LEAST_SINGULAR
        self.leverages = (self._left[: len(matrix)] ** 2).sum(axis=1)

    def design_effect(self, correlation: Correlation) -> float:
        """How many times more of the rows' scatter the constants take up, for the correlation."""
        taken = np.sum(correlation.coloured(self._left[: len(self.leverages)]) ** 2) / correlation.mean_variance
        return float(taken / self.leverages.sum()) if self.leverages.any() else 1.0

    def solved(self, residuals: np.ndarray) -> np.ndarray:
        """The step of least squares."""
        return self._root @ (residuals @ self._left[: len(residuals)]) / self._scales[:, 0]

    def covariance(self, variances: np.ndarray, correlation: Correlation | None = None) -> Covariance:
        """The sandwich, given the variance of each weighted row. The ridge counts as a prior."""
        if np.ptp(variances) or correlation is not None:
            rows, prior = np.split(self._left, [len(variances)])
            rows = rows * np.sqrt(variances)[:, None]
            if correlation is not None:
                rows = correlation.coloured(rows) / np.sqrt(correlation.mean_variance)
            root = self._root @ _triangular(np.vstack([rows, prior * np.sqrt(variances.mean())]).T)
        else:
            root = self._root * np.sqrt(variances[0])
        is_open = np.linalg.norm(self._blind, axis=1) > 10 * np.linalg.norm(self._root, axis=1)
        stderr = np.where(is_open, np.inf, np.linalg.norm(root, axis=1) / self._scales[:, 0])
        # Two random blends of the blind directions show any row that has a part along one of them.
        count = self._blind.shape[1]
        blind = self._blind @ np.random.default_rng(0).normal(size=(count, min(count, 2)))
        return Covariance(stderr, _triangular(root) / self._scales, blind / self._scales)


class _Normal:
    """By the normal equations, which stay small for many levels. The rows are taken to be equally noisy."""

    def __init__(self, jacobian: Any, ridge: np.ndarray) -> None:
        from scipy.linalg import lapack

        lengths = np.hypot(column_lengths(jacobian), np.sqrt(ridge))
        self._scales = np.where(lengths > 0, lengths, 1.0)
        count = max(_MOST_JOINT, min(np.count_nonzero(ridge == 0), _MOST_UNSHRUNK))
        joint = np.argsort(ridge > 0, kind="stable")[:count]
        part = jacobian[:, joint] * (1 / self._scales[joint])
        gram = part.T @ part
        gram = gram if isinstance(gram, np.ndarray) else gram.toarray(order="C")
        priors = ridge / self._scales / self._scales + _JITTER
        gram[np.diag_indices_from(gram)] += priors[joint]
        factor, failed = lapack.dpotrf(gram.T, overwrite_a=True)
        self._inflations = np.where(ridge > 0, 1.0, np.nan)
        self._inflations[joint] = np.nan if failed else lapack.dpotri(factor, overwrite_c=True)[0].diagonal()
        dof = len(ridge) - np.nansum(priors * self._inflations)
        self.leverages = np.full(jacobian.shape[0], min(dof / jacobian.shape[0], 1.0))

    def design_effect(self, correlation: Correlation) -> float:
        return 1.0

    def covariance(self, variances: np.ndarray, correlation: Correlation | None = None) -> Covariance:
        """Correlated rows count as fewer."""
        variance = variances.mean() * (1.0 if correlation is None else len(variances) / correlation.effective_rows)
        stderr = np.sqrt(variance * self._inflations) / self._scales
        return Covariance(np.where(self._inflations * _JITTER > 1e-4, np.inf, stderr))


def _triangular(factor: np.ndarray) -> np.ndarray:
    """The lower triangular matrix that has the same product with its own transpose."""
    return np.transpose(np.linalg.qr(factor.T, mode="r"))
