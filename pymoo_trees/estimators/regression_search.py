"""The regressor's parameters and its problem."""

from __future__ import annotations

import os
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Self

import numpy as np

from pymoo_trees.algorithms.islands import Runner
from pymoo_trees.algorithms.presets import MODULAR_PRESETS, Preset
from pymoo_trees.estimators.rows import Rows, check_rows
from pymoo_trees.estimators.table_search import TableSearch
from pymoo_trees.estimators.target_checks import check_numbers
from pymoo_trees.formula.inputs import Inputs
from pymoo_trees.formula.sample import design_of
from pymoo_trees.problems.regression import RegressionProblem, UnitsGiven
from pymoo_trees.results.inference.measurements import checked_exposure, checked_groups, checked_measurements
from pymoo_trees.results.inference.summary import missed_law
from pymoo_trees.results.model import Model
from pymoo_trees.results.rules import Rule
from pymoo_trees.statistics.noise_choice import replicates_of
from pymoo_trees.trees.modular import ModularTrees


class RegressionSearch(TableSearch):
    """`ModularTreeRegressor`, which describes the parameters, as far as the command needs it."""

    _presets = MODULAR_PRESETS

    def __init__(
        self,
        preset: str = "default",
        *,
        space: ModularTrees | Mapping[str, Any] | None = None,
        objectives: Sequence[str | Callable[[Model], float]] | None = None,
        constraints: Any = None,
        loss: str | Callable[..., Any] = "squared",
        quantile: float = 0.5,
        noise: str = "auto",
        fit_intercept: bool = True,
        template: str | None = None,
        units: UnitsGiven = None,
        target_units: str | UnitsGiven = None,
        start: str | Sequence[str] | None = None,
        algorithm: str | Callable[..., Any] | None = None,
        algorithm_params: Mapping[str, Any] | None = None,
        pop_size: int | None = None,
        n_gen: int | None = None,
        effort: float = 1,
        max_time: float | None = None,
        patience: int | None = None,
        select: Rule | None = None,
        validation_fraction: float = 0.2,
        warm_start: bool = False,
        checkpoint: str | os.PathLike[str] | None = None,
        n_jobs: int | None = None,
        runner: Runner | None = None,
        random_state: int | np.random.RandomState | np.random.Generator | None = None,
        verbose: int = 0,
    ) -> None:
        self.preset = preset
        self.space = space
        self.objectives = objectives
        self.constraints = constraints
        self.loss = loss
        self.quantile = quantile
        self.noise = noise
        self.start = start
        self.fit_intercept = fit_intercept
        self.template = template
        self.units = units
        self.target_units = target_units
        self.algorithm = algorithm
        self.algorithm_params = algorithm_params
        self.pop_size = pop_size
        self.n_gen = n_gen
        self.effort = effort
        self.max_time = max_time
        self.patience = patience
        self.select = select
        self.validation_fraction = validation_fraction
        self.warm_start = warm_start
        self.checkpoint = checkpoint
        self.n_jobs = n_jobs
        self.runner = runner
        self.random_state = random_state
        self.verbose = verbose

    def fit(
        self, X: Any, y: Any, sample_weight: Any = None, *, sigma: Any = None, groups: Any = None, exposure: Any = None
    ) -> Self:
        """Search for a front and choose a model. `sigma`, `groups` and `exposure` are as in `fit_formula`.

        Ctrl-C or an alarm keeps the front so far, and then raises.
        """
        self._fit(X, y, sample_weight, sigma=sigma, groups=groups, exposure=exposure)
        for note in missed_law(self.model_):
            warnings.warn(note, RuntimeWarning, stacklevel=2)
        return self

    def _rows(
        self, X: Any, y: Any, sample_weight: Any, sigma: Any = None, groups: Any = None, exposure: Any = None
    ) -> Rows:
        """Counts with an exposure become rates, which count by that exposure."""
        if y is None or (groups is None and exposure is None):
            return super()._rows(X, y, sample_weight, sigma)
        rows = check_rows(X, self._target(y), sample_weight, sigma)
        if groups is not None:
            rows = rows._replace(groups=checked_groups(groups, len(rows.y)))
        if exposure is not None:
            checked_measurements(rows.y, len(rows.y), rows.weights, sigma, self.loss, exposure=exposure)
            sizes = checked_exposure(exposure, len(rows.y))
            rates = (rows.y.T / np.where(sizes > 0, sizes, 1.0)).T
            rows = rows._replace(y=rates, weights=sizes * (1.0 if rows.weights is None else rows.weights))
        return rows.without_zero_weights()

    def _stand_in(self) -> Rows:
        rows = super()._stand_in()
        return rows._replace(y=rows.y / 2) if self.loss == "binomial" else rows

    def _units(self, rows: Rows) -> np.ndarray | None:
        if rows.groups is not None or self.noise != "auto":
            return rows.groups
        inputs = Inputs.fit(rows.X)
        return replicates_of(np.asarray(rows.y, float), design_of(inputs, inputs.compact(rows.X)))

    def _target(self, y: Any) -> Any:
        return check_numbers(y)

    def _problem(self, rows: Rows, preset: Preset) -> RegressionProblem:
        return RegressionProblem(
            rows.X,
            rows.y,
            preset.space,
            preset.objectives,
            self.constraints,
            sample_weight=rows.weights,
            sigma=rows.sigma,
            groups=rows.groups,
            noise=self.noise,
            loss=self.loss,
            quantile=self.quantile,
            fit_intercept=self.fit_intercept,
            template=self.template,
            units=self.units,
            target_units=self.target_units,
            start=self.start,
            n_jobs=self.n_jobs,
        )
