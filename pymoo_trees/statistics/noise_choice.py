"""Letting the rows decide their noise, from the residuals of one fitted formula.

Each kind of noise must save its price in nats, so plain rows stay plain.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.special import chdtrc

from pymoo_trees.statistics.correlation import Correlation, Given, Serial, Shared
from pymoo_trees.statistics.likelihood import Custom, Likelihood, Poisson, Power, Relative, Squared
from pymoo_trees.statistics.noise import EXACT, NOISE, Observations, heavy_tailed

_POWERS = np.arange(0.5, 3.1, 0.25)  # of the variance
_FLOOR_QUANTILES = (0.02, 0.1, 0.25, 0.5, 0.625, 0.75)  # of the predictions' sizes
_LEAST_ROWS = 8  # left over by the constants, before the residuals are asked anything
_LEAST_SETTINGS = 8  # of an input, before a search takes them for a sample of many more
_MOST_DISTINCT = 0.8  # the share of distinct rows, above which there are too few replicates to matter
_LEAST_DISTINCT = 0.9  # the share of distinct times in a series
_MOST_COVARIATES = 6
_MOST_SORTED = 2**18  # cells; in a larger table, only a column that is in order already is taken for time
_NEARLY_NORMAL = 30  # degrees of freedom
_NEARLY_EXACT = 1e3  # times the least loss
_ROUNDING = 1e-12  # of a target


class Design(NamedTuple):
    """Where the rows lie. The formula has `n_constants`, and reads the columns `used` of the `matrix`.

    Unless the formula `is_given`, what it misses is for the search to find. Then only a column that looks like time
    can carry serial noise, and only inputs that new rows would not repeat make replicates.
    """

    matrix: np.ndarray
    categories: Sequence[int]
    used: Sequence[int]
    n_constants: int
    is_given: bool = True


def choose_noise(
    observations: Observations, predictions: np.ndarray, design: Design, refit: Callable[[Likelihood], np.ndarray]
) -> Observations:
    """The observations under the noise that these predictions leave. `refit` gives those under another likelihood."""
    noise = observations.noise
    if isinstance(noise.correlation, Given):
        return observations
    likelihood = Squared() if noise.likelihood is noise.growth else noise.likelihood
    plain = observations.under(likelihood=likelihood, growth=None, correlation=None)
    if noise.growth is None and noise.correlation is None:
        plain = observations
    with np.errstate(all="ignore"):
        loss = plain.loss(predictions)
        is_exact = loss <= _NEARLY_EXACT * plain.least_loss
        if not loss < math.inf or (is_exact and design.is_given):
            return plain
        is_close = loss * EXACT < NOISE.close_share * plain.least_loss and not design.is_given
        growth, gain, weighted = _growth(plain, predictions, design.n_constants, refit, is_close)
        growth_price = NOISE.close_price if is_close else NOISE.growth_price
        weighting_price = NOISE.weighting_price + NOISE.weighting_price_a_row * min(len(plain.y), NOISE.most_rows)
        weighting_price = NOISE.close_price if is_close else weighting_price
        if is_exact:  # rounding is relative, and only a fit that knows so gets the small values right
            return plain.under(likelihood=growth, growth=growth) if gain > NOISE.weighting_price else plain
        if gain > growth_price:
            correlation = _correlation(plain.under(likelihood=growth), weighted, design)
            chosen = plain.under(growth=growth, correlation=correlation)
            gain *= chosen.effective_share  # correlated rows give less evidence of this too
            if gain > weighting_price and isinstance(likelihood, Squared):
                return chosen.under(likelihood=growth)
            if gain > growth_price:
                return chosen
        correlation = _correlation(plain, predictions, design)
    return plain if correlation is None else plain.under(correlation=correlation)


def may_be_correlated(observations: Observations, design: Design) -> bool:
    """Whether the rows lie so that some formula's residuals could show a correlation."""
    if observations.noise.groups is not None or not observations.noise.is_open:
        return observations.noise.groups is not None
    return replicates_of(observations.y, design) is not None or any(_orders(design))


def is_overdispersed(chi_squared: float, dof: float) -> bool:
    return dof >= 1 and chdtrc(dof, chi_squared) < NOISE.overdispersion_chance


def _growth(
    observations: Observations,
    predictions: np.ndarray,
    n_constants: int,
    refit: Callable[[Likelihood], np.ndarray],
    is_close: bool,
) -> tuple[Likelihood, float, np.ndarray]:
    """The likeliest variance function (Carroll and Ruppert 1988), the nats that it saves, and the predictions by it."""
    y, likelihood = observations.y, observations.likelihood
    dof = len(y) - n_constants
    is_open = isinstance(likelihood, Squared) and not observations.is_known and y.ndim == 1
    if isinstance(likelihood, Poisson):
        pearson = observations.unit_weights @ ((y - predictions) ** 2 / predictions.clip(1e-300))
        is_open = is_overdispersed(pearson * observations.mean_weight / observations.noise.count_unit, dof)
    if not (is_open and observations.noise.is_open and dof >= (3 if is_close else _LEAST_ROWS) and predictions.any()):
        return likelihood, 0.0, predictions
    rows = np.arange(len(y))
    if len(y) > NOISE.most_rows:
        rows = np.random.default_rng(0).choice(len(y), NOISE.most_rows, replace=False)

    def lengths(means: np.ndarray, log_variances: np.ndarray, tail_dof: int = NOISE.tail_dof) -> np.ndarray:
        """With heavy tails, so that an outlier at a large value is no evidence."""
        logs = log_variances - log_variances.mean(axis=-1, keepdims=True)
        squares = observations.unit_weights[rows] * ((y[rows] - means) ** 2 + (_ROUNDING * y[rows]) ** 2)
        return np.nan_to_num(heavy_tailed(squares * np.exp(-logs), tail_dof, 0.0)[0], nan=np.inf)

    def likeliest(means: np.ndarray, tail_dof: int = NOISE.tail_dof) -> tuple[float, Likelihood]:
        sizes = abs(means[means != 0])
        floors = np.quantile(sizes, _FLOOR_QUANTILES).tolist()
        if (y[rows] * means > 0).all():
            floors.insert(0, 0.01 * float(sizes.min()))
        table = lengths(means, _POWERS[:, None, None] * np.log(np.add.outer(floors, abs(means))), tail_dof)
        power, floor = np.unravel_index(table.argmin(), table.shape)
        price = NOISE.free_power_price if dof >= _LEAST_ROWS else math.inf
        options: list[tuple[float, Likelihood]] = [(table.min() + price, Power(float(_POWERS[power]), floors[floor]))]
        if np.mean(y * predictions > 0) > 0.98 and y.all():
            options.append((float(lengths(means, 2 * np.log(abs(means)), tail_dof)), Relative()))
        return min(options, key=lambda option: option[0])

    baseline = float(lengths(predictions[rows], np.log(likelihood.variances(predictions[rows]).clip(1e-300))))
    least, growth = likeliest(predictions[rows])
    # Least squares neglects the quiet rows, so their noise shows only as they get their weight.
    for _ in range(4 if least < baseline or (is_close and least < math.inf) else 0):
        weighted = refit(growth)
        if not (np.isfinite(weighted).all() and weighted[rows].any()):
            break
        length, other = likeliest(weighted[rows])
        is_settled = length > least - 2
        if length < least:
            least, growth, predictions = length, other, weighted
        if is_settled:
            break
    if least < baseline:  # limits rest on the variance, and so on the tails too
        growth = likeliest(predictions[rows], _NEARLY_NORMAL)[1]
    return growth, (baseline - least) * dof / len(y), predictions


def _correlation(observations: Observations, predictions: np.ndarray, design: Design) -> Correlation | None:
    stacked, noise = observations.stacked, observations.noise
    if noise.groups is None and not (noise.is_open and len(observations.y) - design.n_constants >= _LEAST_ROWS):
        return None
    if isinstance(stacked.likelihood, Custom) or stacked.likelihood.is_robust:
        residuals = np.sign(observations.y.T.ravel() - predictions)
        residuals -= residuals.mean()
    else:
        residuals = stacked.residuals(predictions)
    floor = 1e-18 * float(np.mean(residuals**2)) + 1e-300
    n_targets = len(residuals) // len(observations.y)
    level = np.resize(stacked.root_weights, len(residuals))[:, None]

    def by_target(codes: np.ndarray) -> np.ndarray:
        return np.add.outer(np.arange(n_targets) * (codes.max() + 1), codes).ravel()

    def length(correlation: Correlation) -> float:
        size = np.mean(correlation.whiten(residuals) ** 2) + floor
        return 0.5 * (len(residuals) * math.log(size) + correlation.log_determinant)

    def grouped(groups: np.ndarray, basis: np.ndarray) -> Shared:
        return Shared.on("groups", groups, basis).refitted(residuals, floor)

    if noise.groups is not None:
        # Groups may differ in more than their level: in their slopes, say.
        groups, basis = by_target(np.unique(noise.groups, return_inverse=True)[1]), level
        best = grouped(groups, basis)
        most_effects = min(NOISE.most_effects, len(groups) / (groups.max() + 1) - 1)
        if not design.is_given and groups.max() + 1 < NOISE.least_sloping_groups * n_targets:
            return best
        for covariate in _covariates(predictions, design, n_targets):
            if basis.shape[1] < most_effects:
                wider = np.column_stack([basis, level[:, 0] * covariate])
                other = grouped(groups, wider)
                if length(other) + NOISE.effect_price * wider.shape[1] < length(best):
                    best, basis = other, wider
        return best
    options: list[tuple[float, Correlation | None]] = [(0.5 * len(residuals) * math.log(1e18 * floor), None)]
    replicates = replicates_of(observations.y, design)
    if replicates is not None:
        shared = Shared.on("replicates", by_target(replicates), level).refitted(residuals, floor)
        options.append((length(shared) + NOISE.replicates_price, shared))
    orders = list(_orders(design))
    for column, series in orders:
        serial = Serial.along(np.tile(design.matrix[:, column], n_targets), by_target(series), column)
        serial = serial.refitted(residuals, floor)
        # Without a ceiling, a plain constant could pass any trend off as a random walk.
        serial = replace(serial, ceiling=1 - (1 - serial.strength) / NOISE.wandering)
        options.append((length(serial) + NOISE.serial_price + math.log(len(orders)), serial))
    return min(options, key=lambda option: option[0])[1]


def _covariates(predictions: np.ndarray, design: Design, n_targets: int) -> Iterator[np.ndarray]:
    """What a group's own effect may follow: the prediction, its square and each numeric input, standardised."""
    means = predictions.reshape(n_targets, -1)
    scores = ((means.T - means.mean(axis=1)) / means.std(axis=1)).T.ravel()
    columns = [np.tile(design.matrix[:, at], n_targets) for at in design.used if at not in design.categories]
    for values in [scores, scores**2, *columns][:_MOST_COVARIATES]:
        if 0 < values.std() < math.inf:
            yield (values - values.mean()) / values.std()


def row_codes(matrix: np.ndarray) -> np.ndarray:
    """The same number for equal rows, from 0 up."""
    codes = np.zeros(len(matrix), int)
    for column in matrix.T:
        if codes.max() + 1 < len(codes):
            own = np.unique(column, return_inverse=True)[1]
            codes = np.unique(codes * (own.max() + 1) + own, return_inverse=True)[1]
    return codes


def replicates_of(y: np.ndarray, design: Design) -> np.ndarray | None:
    """A number for each row that rows with identical inputs share, if there are enough such rows."""
    codes = row_codes(design.matrix[:, design.used] if design.is_given else design.matrix)
    count = codes.max() + 1
    if count > _MOST_DISTINCT * len(codes) or count < min(design.n_constants + 2, _LEAST_SETTINGS):
        return None
    firsts = np.unique(codes, return_index=True)[1]
    if design.is_given or (y == y[firsts][codes]).all():
        return codes
    numeric = (column for at, column in enumerate(design.matrix[firsts].T) if at not in design.categories)
    return codes if any(len(np.unique(column)) >= max(_LEAST_SETTINGS, count / 2) for column in numeric) else None


def _orders(design: Design) -> Iterator[tuple[int, np.ndarray]]:
    """Each column that can order the rows, with the series that it runs in: one, or one for each level."""
    matrix = design.matrix
    whole = np.zeros(len(matrix), int)
    by_level = row_codes(matrix[:, [at for at in design.used if at in design.categories]])
    head = np.diff(matrix[: NOISE.most_rows], axis=0)
    is_sorted = np.maximum((head > 0).mean(axis=0), (head < 0).mean(axis=0)) > _MOST_DISTINCT
    unsorted = design.used if design.is_given or matrix.size <= _MOST_SORTED else ()
    for column in sorted({*unsorted, *np.flatnonzero(is_sorted).tolist()} - set(design.categories)):
        for series in [whole, by_level] if by_level.any() else [whole]:
            order = np.lexsort((matrix[:, column], series)) if series is by_level else np.argsort(matrix[:, column])
            gaps = np.diff(matrix[order, column])[np.diff(series[order]) == 0]
            if len(gaps) >= _LEAST_ROWS and np.mean(gaps > 0) >= _LEAST_DISTINCT:
                is_even = np.mean(abs(gaps / np.median(gaps) - 1) < 0.11) > 0.5  # months differ by a tenth
                if design.is_given or is_sorted[column] or is_even:
                    yield column, series
