"""The estimator for differential equations."""

from __future__ import annotations

import copy
import os
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from sklearn.metrics import r2_score
from sklearn.utils.validation import check_is_fitted

from pymoo_trees.algorithms.islands import Runner
from pymoo_trees.algorithms.presets import MODULAR_PRESETS, Preset
from pymoo_trees.dynamics.measuring import followed, smoothable
from pymoo_trees.dynamics.problem import DynamicsProblem, Start, searchable
from pymoo_trees.errors import InputError
from pymoo_trees.estimators.base import TreeEstimator
from pymoo_trees.estimators.rows import Rows
from pymoo_trees.results.dynamics.equations import DynamicsModel
from pymoo_trees.results.dynamics.series import Series
from pymoo_trees.results.model import Model
from pymoo_trees.results.rules import Rule
from pymoo_trees.trees.modular import ModularTrees


class DynamicsRegressor(TreeEstimator):
    """Finds a front of differential equations for measured trajectories, and simulates one of them.

    Parameters
    ----------
    order
        2 finds the states' accelerations, from their positions alone. The velocity of `x` is named `x_dot`.
    start
        A dict from states to formulas for their rates, or a list of such dicts. One state needs only the formula.
    select
        The rule of `Front.best` that chooses `model_`. By default it is "description_length".
    space, objectives, constraints, algorithm, algorithm_params, pop_size, n_gen, max_time, patience
        As for `ModularTreeRegressor`.
    warm_start, checkpoint, effort, runner, n_jobs, random_state, verbose
        Likewise.

    Attributes
    ----------
    model_, front_, history_
        The chosen `DynamicsModel`, the `Front`, and the `History` of the search on smoothed rates.
    n_evals_, n_gen_, stop_reason_
        The evaluations and generations of that search, and what ended it.
    """

    _presets: ClassVar[Mapping[str, Preset]] = {"default": MODULAR_PRESETS["default"]}
    preset = "default"
    validation_fraction = 0.2  # what the steps of every fit read, though nothing here sets them
    model_: DynamicsModel

    def __init__(
        self,
        *,
        order: int = 1,
        space: ModularTrees | Mapping[str, Any] | None = None,
        objectives: Sequence[str | Callable[[Model], float]] | None = None,
        constraints: Any = None,
        start: Start | Sequence[Start] | None = None,
        algorithm: str | Callable[..., Any] | None = None,
        algorithm_params: Mapping[str, Any] | None = None,
        pop_size: int | None = None,
        n_gen: int | None = None,
        effort: float = 1,
        max_time: float | None = None,
        patience: int | None = None,
        select: Rule | None = None,
        warm_start: bool = False,
        checkpoint: str | os.PathLike[str] | None = None,
        n_jobs: int | None = None,
        runner: Runner | None = None,
        random_state: int | np.random.RandomState | np.random.Generator | None = None,
        verbose: int = 0,
    ) -> None:
        self.order = order
        self.space = space
        self.objectives = objectives
        self.constraints = constraints
        self.start = start
        self.algorithm = algorithm
        self.algorithm_params = algorithm_params
        self.pop_size = pop_size
        self.n_gen = n_gen
        self.effort = effort
        self.max_time = max_time
        self.patience = patience
        self.select = select
        self.warm_start = warm_start
        self.checkpoint = checkpoint
        self.n_jobs = n_jobs
        self.runner = runner
        self.random_state = random_state
        self.verbose = verbose

    def fit(self, t: Any, states: Any, forcing: Any = None) -> Self:
        """From rising times, a table of the states and one of any known inputs; or lists, for several trajectories."""
        if self.select == "validation":
            raise InputError(
                "Rows of a trajectory cannot be set aside. Fit, then call choose('validation', t, states) with"
                " another trajectory."
            )
        self._fit(None, searchable(Series.of(t, states, forcing), self.order), None)
        if self.model_.unfollowed:
            warnings.warn(next(self.model_.cautions()), RuntimeWarning, stacklevel=2)
        return self

    def fit_transform(self, t: Any, states: Any = None, forcing: Any = None) -> np.ndarray:
        """Fit, and give the chosen model's constructed features at each row, one trajectory after another."""
        series = self.fit(t, states, forcing).model_.series(t, states, forcing)
        return self.transform(pd.DataFrame(np.hstack([series.states, series.forcing]), columns=list(series.names)))

    def simulate(self, t: Any, start: Any, forcing: Any = None) -> pd.DataFrame:
        """The chosen model's states at the times `t`, from `start` at the first."""
        check_is_fitted(self)
        return self.model_.simulate(t, start, forcing)

    def score(self, t: Any, states: Any, forcing: Any = None) -> float:
        """The states' mean R² along these trajectories, each integrated whole from a fitted start."""
        series = self._series(t, states, forcing)
        found = followed(self.model_.formula, series, None)
        if found is None:
            return -np.inf
        columns = zip(series.states.T, found[0].T, series.is_measured.T, strict=True)
        return float(np.mean([r2_score(values[rows], path[rows]) for values, path, rows in columns if rows.any()]))

    def choose(self, rule: Rule, t: Any = None, states: Any = None, forcing: Any = None) -> Self:
        """Make another member of the front `model_`. Given trajectories, the rule "validation" can judge by them."""
        if t is not None:
            series = self._series(t, states, forcing)
            for model in self.front_:
                found = followed(model.formula, series, None)
                model.validation_error = np.inf if found is None else float(np.nanmean((series.states - found[0]) ** 2))
        return super().choose(rule)

    def plot_trajectories(self, t: Any, states: Any, forcing: Any = None, *, figure: Any = None) -> Any:
        """A Matplotlib figure of these rows, and of the chosen model's solutions from starts fitted to them.

        If the fit cut its trajectories into segments, so does the figure. It draws on the empty `figure`, if given.
        """
        series = self._series(t, states, forcing)
        model = copy.copy(self.model_)
        found = followed(model.formula, series, model.horizon)
        if found is None:
            raise InputError("The chosen equations explode, or are undefined, along these trajectories.")
        paths, firsts = found
        model.set_starts(series.runs[firsts] + 1, series.times[firsts], paths[firsts])
        return model.plot_trajectories(t, states, forcing, figure=figure)

    def _series(self, t: Any, states: Any, forcing: Any) -> Series:
        check_is_fitted(self)
        return smoothable(self.model_.series(t, states, forcing))

    def _stand_in(self) -> Rows:
        return self._rows(None, searchable(Series.of(np.arange(8), np.arange(8) ** 2), self.order))

    def _rows(self, X: Any, y: Any, *weights: Any, **others: Any) -> Rows:
        """`y` is the checked series."""
        return Rows(pd.DataFrame(y.columns, columns=list(y.names)), y, None)

    def _problem(self, rows: Rows, preset: Preset) -> DynamicsProblem:
        options = {"start": self.start, "n_jobs": self.n_jobs}
        return DynamicsProblem(rows.y, None, preset.space, preset.objectives, self.constraints, **options)  # type: ignore[arg-type]
