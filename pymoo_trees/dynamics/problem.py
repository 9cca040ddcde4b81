"""Differential equations for measured trajectories."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from pymoo_trees.choice.pipeline import Finishing, add_finalists
from pymoo_trees.dynamics import measuring
from pymoo_trees.dynamics.library import Library
from pymoo_trees.dynamics.ranking import Ranking
from pymoo_trees.dynamics.refinement import GivenRates, Refinement
from pymoo_trees.dynamics.settings import SETTINGS
from pymoo_trees.dynamics.shooting import Shooting, SystemFit
from pymoo_trees.dynamics.smoothing import smoothed
from pymoo_trees.errors import InputError, check_integer, unknown
from pymoo_trees.formula.expression.dag import Expression
from pymoo_trees.formula.formula import Formula
from pymoo_trees.problems.base import require_any
from pymoo_trees.problems.regression import RegressionProblem
from pymoo_trees.results.dynamics.equations import DynamicsModel, rate_name
from pymoo_trees.results.dynamics.series import Series
from pymoo_trees.results.front import members_of
from pymoo_trees.results.model import Model
from pymoo_trees.scoring.goals import Measure
from pymoo_trees.scoring.search_settings import DEFAULT
from pymoo_trees.scoring.starts import start_genome
from pymoo_trees.trees.algebra import balanced
from pymoo_trees.trees.genome import Tree, nodes_of
from pymoo_trees.trees.modular import ModularTrees
from pymoo_trees.trees.parser import parse_formula

MOST_STATES, MOST_FORCING = 12, 8
LEAST_ROWS = 8

Start = str | Mapping[str, str]


class DynamicsProblem(RegressionProblem):
    """Each state's rate as a formula of the states and the forcing inputs. The rates share their trees.

    The population is scored against smoothed rates. `Front.from_result` then tunes, varies and ranks the best systems
    by integrating them, and its models are of the class `DynamicsModel`.

    Parameters
    ----------
    t, states, forcing
        Rising times, a table of the states at each, and one of any known inputs; or lists, for several trajectories.
    order
        2 for the states' accelerations, as formulas that may also hold their velocities.
    start
        A dict from states to formulas for their rates, or a list of such dicts. One state needs only the formula.
    space, objectives, constraints, n_jobs
        As for `RegressionProblem`.
    """

    search_settings = replace(DEFAULT, n_gen=30)
    search_share = 0.25

    def __init__(
        self,
        t: Any,
        states: Any,
        space: ModularTrees | None = None,
        objectives: Sequence[Measure] = ("error", "formula_size"),
        constraints: Any = None,
        *,
        forcing: Any = None,
        order: int = 1,
        start: Start | Sequence[Start] | None = None,
        n_jobs: int | None = 1,
    ) -> None:
        self._series = series = t if isinstance(t, Series) else searchable(Series.of(t, states, forcing), order)
        self._smooth = smooth, rates = smoothed(series)
        self._columns = pd.DataFrame(np.hstack([smooth, series.forcing]), columns=list(series.names))
        targets = pd.DataFrame(rates, columns=list(map(rate_name, series.names[: series.n_states][-series.n_rates :])))
        super().__init__(self._columns, targets, space, objectives, constraints, n_jobs=n_jobs)
        for primitive in self.space.primitives:
            if primitive.body is None:
                raise InputError(
                    f"Differential equations cannot hold {primitive.name!r}: it is no formula of built-in functions."
                )
        seen = np.vstack([self._columns, series.columns])  # no row that was given is outside the training ranges
        self.inputs.ranges = np.column_stack([np.nanmin(seen, axis=0), np.nanmax(seen, axis=0)])
        given: Any = [] if start is None else start if isinstance(start, list | tuple) else [start]
        trees = [self._parsed(one) for one in given]
        self._given = [self._given_rates(one) for one in trees]
        self.start_genomes = [
            start_genome(balanced("add", list(one.values())), self.space, self.scorer) for one in trees
        ]
        self.tree_engine.allow({op for genome in self.start_genomes for op in nodes_of(genome)["op"].tolist()})

    def final_models(self, result: Any, deadline: float | None = None) -> list[Model]:
        run = Finishing(self.scorer, self._goals, result, deadline, [], self.start_genomes)
        found = sorted((each.model.formula for each in add_finalists(run, ())), key=lambda each: each.expression.size)
        largest = SETTINGS.largest_rate * self._series.n_rates
        functions = [name for name in self.space.functions if isinstance(name, str)]
        with np.errstate(all="ignore"):
            library = Library(
                self.inputs, np.where(np.isnan(self._series.columns), self._columns, self._series.columns), functions
            )
            refinement = Refinement(self._series, self._smooth, library, self._is_feasible, deadline)
            refinement.run([formula for formula in found if formula.expression.size <= largest], self._given)
            return self._front(refinement.ranking)

    def _front(self, ranking: Ranking) -> list[Model]:
        """Only the members of the front are worth their errors."""
        fits, models = [], []
        for fit in ranking.finalists:
            model, values = self._measured(fit, ranking.shooting)
            if self._goals.are_met(values):
                self._label(model, values[: self._goals.n_obj].tolist())
                fits.append(fit)
                models.append(model)
        members = members_of(require_any([*models], len(self._goals.limits) > 0))
        unfollowed = [] if len(self._goals.limits) else measuring.unfollowed(fits[0], ranking.shooting)
        for at in members:
            measuring.assess_found(models[at], fits[at], ranking.shooting)
            models[at].unfollowed = unfollowed
        return [models[at] for at in members]

    def _is_feasible(self, fit: SystemFit, shooting: Shooting) -> bool:
        limits = self._goals.limits
        return not len(limits) or bool((self._measured(fit, shooting)[1][self._goals.n_obj :] <= limits).all())

    def _measured(self, fit: SystemFit, shooting: Shooting) -> tuple[DynamicsModel, np.ndarray]:
        model = measuring.model_of(fit, shooting)
        model.predictions = partial(model.predict, self._columns)
        values = np.array(self._goals.exact(model), float)
        model.predictions = None
        return model, values

    def _parsed(self, start: Start) -> dict[int, Tree]:
        states = self._series.names[: self._series.n_rates]
        start = {states[0]: start} if isinstance(start, str) and len(states) == 1 else start
        if not (isinstance(start, Mapping) and start):
            raise InputError(f"start must give rates by state, such as {{{states[0]!r}: 'formula'}}, not {start!r}.")
        for name in start:
            if name not in states:
                raise unknown("state", name, states)
        names, primitives = self.inputs.names, self.space.primitives
        return {states.index(name): parse_formula(text, names, primitives) for name, text in start.items()}

    def _given_rates(self, trees: dict[int, Tree]) -> GivenRates:
        """Each formula has its result in every rate's place."""
        given = {}
        for rate, tree in trees.items():
            formula = Formula.of_guesses(tree, self.inputs, self.space.primitives)
            roots = formula.expression.roots * self._series.n_rates
            given[rate] = replace(formula, expression=Expression(formula.expression, roots))
        return given


def searchable(series: Series, order: int) -> Series:
    """A user's series as the search takes it, or an `InputError`."""
    check_integer("order", order, 1, 2)
    series = measuring.smoothable(series.of_order(order)).held_by_looks()
    if len(series) < LEAST_ROWS:
        raise InputError(f"Finding differential equations needs at least {LEAST_ROWS} rows, not {len(series)}.")
    counts = {"states": (series.n_states, MOST_STATES), "forcing inputs": (series.forcing.shape[1], MOST_FORCING)}
    for kind, (count, limit) in counts.items():
        if count > limit:
            raise InputError(f"There are {count:,} {kind}, and the limit is {limit}.")
    return series
