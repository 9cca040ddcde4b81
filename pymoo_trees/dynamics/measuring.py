"""From a fit to a model, and from a model back to its paths along any rows."""

from __future__ import annotations

import numpy as np
import pandas as pd

from pymoo_trees.dynamics.shooting import SHORTEST, Fit, Shooting
from pymoo_trees.dynamics.smoothing import noise_of, smoothed
from pymoo_trees.dynamics.systems import System
from pymoo_trees.formula.formula import Formula
from pymoo_trees.results.dynamics.equations import DynamicsModel, rate_name
from pymoo_trees.results.dynamics.series import Series
from pymoo_trees.results.model import Model
from pymoo_trees.statistics.covariance import Covariance, decomposed
from pymoo_trees.statistics.uncertainty import Uncertainty


def model_of(fit: Fit, shooting: Shooting) -> DynamicsModel:
    """Its `error` is the geometric mean of the states' mean squared residuals, each row weighted by its noise."""
    series = shooting.series
    targets = tuple(map(rate_name, series.names[: series.n_states]))
    model = DynamicsModel.of(Model.of_formula(fit.system.formula, targets))
    model.error = float(np.exp(np.log(fit.misfits).mean() + 2 * np.log(shooting.noise).mean()))
    model.train_error = float(np.mean((series.states - fit.paths) ** 2))
    model.n_rows, model.description_length = len(series), float(fit.length)
    return model


def assess(model: DynamicsModel, fit: Fit, shooting: Shooting) -> None:
    """Give a model its starts, and errors for its constants that allow for those being fitted too."""
    series, firsts, values = shooting.series, shooting.firsts, fit.system.formula.parameters.values
    places = [np.cumsum(series.is_first)[firsts], series.times[firsts]]
    index = pd.MultiIndex.from_arrays(places, names=["trajectory", "t"])
    model.starts = pd.DataFrame(fit.paths[firsts], index, model.states)
    model.horizon = shooting.horizon if shooting.horizon < series.longest else None

    count, spent = len(series), len(values) / series.n_states + len(firsts)
    dof, squares = max(count - spent, 0.0), np.mean((series.states - fit.paths) ** 2, axis=0)
    inflation = count / dof if dof else np.nan
    covariance = Covariance(np.empty(0), np.empty((0, 0)), np.empty((0, 0)))
    if len(values):
        sizes, axes = np.linalg.eigh(fit.information * np.outer(values, values))
        root = np.sqrt(sizes.clip(0))[:, None] * axes.T / values
        covariance = decomposed(root, np.zeros(len(values))).covariance(np.full(len(values), inflation if dof else 1))
    variances = series.states.var(axis=0)
    model.uncertainty = Uncertainty(
        "squared",
        covariance if dof else covariance.without_errors(),
        noise=squares * inflation,
        dof=np.full(series.n_states, dof),
        rmse=np.sqrt(squares),
        r_squared=1 - squares / np.where(variances > 0, variances, np.nan),
        tails=np.empty(0),
        n_rows=float(count),
        search_dof=0.0,
        mean_weight=1.0,
        chi_squared=np.nan,
        quantile=np.nan,
        converged=True,
    )
    model.expected_error = model.train_error * (count + spent) / dof if dof else np.inf


def followed(formula: Formula, series: Series, horizon: int | None) -> tuple[np.ndarray, np.ndarray] | None:
    """The paths with only their starts fitted, and the rows of those starts. None if the system explodes."""
    system, paths = System.of(formula), smoothed(series)[0]
    noise, longest, length = noise_of(series.states, paths), min(horizon or series.longest, series.longest), SHORTEST
    while True:
        shooting = Shooting(series, noise, min(length, longest))
        if (fit := shooting.fit(system, paths, 30, is_fixed=True)) is None:
            return None
        if length >= longest:
            return fit.paths, shooting.firsts
        paths, length = fit.paths, 4 * length
