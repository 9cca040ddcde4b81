"""Checking what was measured: the targets, and how much each row counts."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from pymoo_trees.errors import InputError, unknown
from pymoo_trees.formula.columns import distinct, refuse_gaps
from pymoo_trees.statistics.correlation import Given
from pymoo_trees.statistics.likelihood import Binomial, Counts, LossChoice, for_numbers
from pymoo_trees.statistics.noise import Noise, Observations
from pymoo_trees.trees.nodes import MAX_TREES

NOISES = "auto", "independent"


class Measurements(NamedTuple):
    """`observations` holds only the rows that `is_kept` marks: those that have any weight."""

    observations: Observations
    targets: tuple[str, ...]
    is_kept: np.ndarray


def checked_measurements(
    y: Any,
    n_rows: int,
    sample_weight: Any = None,
    sigma: Any = None,
    loss: LossChoice = "squared",
    quantile: float = 0.5,
    *,
    groups: Any = None,
    exposure: Any = None,
    noise: str = "auto",
) -> Measurements:
    """A user's arguments for a table of `n_rows` rows, or an `InputError`."""
    values, targets = checked_targets(y)
    if len(values) != n_rows:
        raise InputError(f"X and y have inconsistent numbers of samples: {n_rows:,} and {len(values):,}.")
    if n_rows and ((ranges := np.ptp(values, axis=0)) < 1e-100).any(where=ranges > 0):  # squares would underflow
        raise InputError("y varies by less than 1e-100, which is too little to fit. Give it in a smaller unit.")
    if not (isinstance(noise, str) and noise in NOISES):
        raise unknown("noise", noise, NOISES)
    weights = None if sample_weight is None else checked_weights(sample_weight, n_rows)
    codes = None if groups is None else checked_groups(groups, n_rows)
    correlation = None
    if sigma is not None:
        if weights is not None:
            raise InputError("Give sigma or sample_weight, not both: sigma already weights each row, by 1/sigma².")
        if loss != "squared":
            name = "A loss of your own" if callable(loss) else f"The loss {loss!r}"
            raise InputError(f"{name} cannot use sigma, which describes normal noise. Drop one of the two.")
        if values.ndim > 1:
            raise InputError("sigma is for one target. Fit each target on its own.")
        if is_covariance(sigma, n_rows):
            if codes is not None:
                raise InputError("A matrix as sigma says how the rows are correlated already. Drop it, or groups.")
            sigma, correlation = _checked_covariance(sigma)
        weights = checked_sigma(sigma, n_rows) ** -2.0
    if exposure is not None:
        if loss != "poisson" or values.ndim > 1:
            raise InputError("exposure is for one column of counts, with loss='poisson'.")
        sizes = checked_exposure(exposure, n_rows)
        _require((sizes > 0) | (values == 0), exposure, sizes, "exposure must be above 0 where there is a count")
        values, weights = values / np.where(sizes > 0, sizes, 1.0), sizes * (1.0 if weights is None else weights)
    is_kept = np.ones(n_rows, bool) if weights is None else weights > 0
    if weights is not None and not is_kept.all():
        # With a harmless target in the rows that are left out, a refusal names the user's own row.
        for_numbers(loss, values[np.where(is_kept, np.arange(n_rows), is_kept.argmax())], weights, quantile)
        values, weights = values[is_kept], weights[is_kept]
    likelihood = for_numbers(loss, values, weights, quantile)
    kept_groups = None if codes is None or noise != "auto" else codes[is_kept]
    unit = _count_unit(likelihood, values, weights) if isinstance(likelihood, Counts) else 1.0
    known = Noise(likelihood, weights, sigma is not None, kept_groups, correlation, None, unit, noise == "auto")
    return Measurements(Observations(values, known), targets, is_kept)


def checked_groups(groups: Any, n_rows: int) -> np.ndarray:
    """A number for each row's group."""
    import pandas as pd

    if np.shape(groups) not in ((n_rows,), (n_rows, 1)):
        raise InputError(f"groups needs a label for each of {n_rows:,} rows, such as a column of the table.")
    refuse_gaps(groups, "groups")
    codes = pd.factorize(np.asarray(groups, object).ravel())[0]
    if n_rows and not codes.any():
        raise InputError("groups puts every row in one group, so nothing shows how groups differ.")
    return codes


def checked_exposure(exposure: Any, n_rows: int) -> np.ndarray:
    values = _by_row(exposure, n_rows, "exposure")
    _require(np.isfinite(values) & (values >= 0), exposure, values, "exposure must be finite and at least 0")
    if n_rows and not values.any():
        raise InputError("exposure cannot be all zero.")
    return values


def is_covariance(sigma: Any, n_rows: int) -> bool:
    return n_rows > 1 and _numbers(sigma, "sigma").shape == (n_rows, n_rows)


def _checked_covariance(sigma: Any) -> tuple[np.ndarray, Given]:
    """The standard deviations, and the correlation."""
    matrix = _numbers(sigma, "sigma")
    rule = "A matrix as sigma is the rows' covariance, so it must be finite, symmetric and positive definite."
    if not (np.isfinite(matrix).all() and (matrix.diagonal() > 0).all()):
        raise InputError(rule)
    deviations = np.sqrt(matrix.diagonal())
    correlations = matrix / np.outer(deviations, deviations)
    if not np.allclose(correlations, correlations.T):
        raise InputError(rule)
    try:
        return deviations, Given(np.linalg.cholesky(correlations))
    except np.linalg.LinAlgError:
        raise InputError(rule) from None


def _count_unit(likelihood: Counts, y: np.ndarray, weights: np.ndarray | None) -> float:
    """What one count is in the target times its weight, which may be in any unit."""

    def are_whole(values: np.ndarray) -> bool:
        return np.allclose(values, values.round(), 1e-9, 1e-6) and values.max() > 0.5

    totals = y if weights is None else y * weights
    if are_whole(totals) or (isinstance(likelihood, Binomial) and weights is not None and are_whole(weights)):
        return 1.0
    if weights is not None and are_whole(y):
        return float(weights.mean())
    steps = np.diff(np.unique(totals), prepend=0.0)
    return float(steps[steps > 1e-9 * totals.max()].min())


def checked_targets(y: Any) -> tuple[np.ndarray, tuple[str, ...]]:
    """The values, as a vector if there is one target, and the targets' names."""
    values = _numbers(y, "y")
    if values.ndim not in (1, 2) or (values.ndim == 2 and not 0 < values.shape[1] <= MAX_TREES):
        raise InputError(f"y must be one column of numbers, or up to {MAX_TREES}, not of shape {values.shape}.")
    _require(abs(values) < 1e100, y, values, "y must be finite and below 1e100")
    values = values[:, 0] if values.shape[1:] == (1,) else values
    unnamed = ["y"] if values.ndim == 1 else [f"y{at}" for at in range(values.shape[1])]
    names = list(getattr(y, "columns", [getattr(y, "name", None)]))
    return values, tuple(distinct(names if all(isinstance(name, str) and name for name in names) else unnamed))


def checked_sigma(sigma: Any, n_rows: int) -> np.ndarray:
    values = _by_row(sigma, n_rows, "sigma")
    _require(values > 0, sigma, values, "sigma must be above 0")
    _require((values > 1e-100) & (values < 1e100), sigma, values, "sigma must lie between 1e-100 and 1e100")
    return values


def checked_x_sigma(x_sigma: Any, n_rows: int, name: str) -> np.ndarray:
    values = _by_row(x_sigma, n_rows, f"x_sigma of {name!r}")
    _require(np.isfinite(values) & (values >= 0), x_sigma, values, f"x_sigma of {name!r} must be finite and at least 0")
    return values


def checked_weights(sample_weight: Any, n_rows: int) -> np.ndarray:
    values = _by_row(sample_weight, n_rows, "sample_weight")
    _require(np.isfinite(values) & (values >= 0), sample_weight, values, "sample_weight must be finite and at least 0")
    if n_rows and not values.any():
        raise InputError("sample_weight cannot be all zero.")
    return values


def _by_row(given: Any, n_rows: int, name: str) -> np.ndarray:
    values = _numbers(given, name)
    if values.shape not in ((), (n_rows,), (n_rows, 1)):
        raise InputError(f"{name} must be one number, or one for each of {n_rows:,} rows, not of shape {values.shape}.")
    return np.resize(values, n_rows)


def _numbers(given: Any, name: str) -> np.ndarray:
    try:
        refuse_gaps(given, name)
        if (kind := np.asarray(given).dtype).kind in "cmM":
            raise TypeError(f"it holds {kind}")
        return np.array(given, float)
    except InputError:
        raise
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must hold numbers: {error}.") from None


def _require(is_good: np.ndarray, given: Any, values: np.ndarray, rule: str) -> None:
    if not is_good.all():
        place = tuple(np.argwhere(~is_good)[0])
        row = given.index[place[0]] if hasattr(given, "iloc") else place[0]
        raise InputError(f"{rule}, but row {row} holds {values[place]:g}.")
