"""Differential equations for measured trajectories."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from pymoo_trees.choice.pipeline import add_finalists
from pymoo_trees.dynamics import measuring
from pymoo_trees.dynamics.refinement import Refinement
from pymoo_trees.dynamics.shooting import Fit, Shooting
from pymoo_trees.dynamics.smoothing import smoothed
from pymoo_trees.dynamics.systems import System
from pymoo_trees.errors import InputError, unknown
from pymoo_trees.formula.formula import Formula
from pymoo_trees.problems.base import require_any
from pymoo_trees.problems.regression import RegressionProblem
from pymoo_trees.results.dynamics.equations import DynamicsModel, rate_name
from pymoo_trees.results.dynamics.series import Series
from pymoo_trees.results.model import Model
from pymoo_trees.scoring.goals import Measure
from pymoo_trees.scoring.search_settings import DEFAULT
from pymoo_trees.scoring.starts import start_genome
from pymoo_trees.trees.algebra import balanced
from pymoo_trees.trees.genome import Tree, nodes_of
from pymoo_trees.trees.modular import ModularTrees
from pymoo_trees.trees.parser import parse_formula

MOST_STATES, MOST_FORCING = 12, 8
LEAST_ROWS, LEAST_ROWS_EACH = 8, 4
_LARGEST_RATE = 40  # nodes; what the search finds beyond that fits the errors of smoothing

Start = str | Mapping[str, str]


class DynamicsProblem(RegressionProblem):
    """Each state's rate as a formula of the states and the forcing inputs. The rates share their trees.

    The population is scored against smoothed rates. `Front.from_result` then tunes, varies and ranks the best systems
    by integrating them, and its models are of the class `DynamicsModel`.

    Parameters
    ----------
    t, states, forcing
        Rising times, a table of the states at each, and one of any known inputs; or lists, for several trajectories.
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
        start: Start | Sequence[Start] | None = None,
        n_jobs: int | None = 1,
    ) -> None:
        self._series = series = checked_series(t, states, forcing)
        self._smooth = smooth, rates = smoothed(series)
        self._columns = pd.DataFrame(np.hstack([smooth, series.forcing]), columns=list(series.names))
        targets = pd.DataFrame(rates, columns=list(map(rate_name, series.names[: series.n_states])))
        super().__init__(self._columns, targets, space, objectives, constraints, n_jobs=n_jobs)
        self._finishing_steps = [add_finalists]
        seen = np.vstack([self._columns, series.columns])  # no row that was given is outside the training ranges
        self.inputs.ranges = np.column_stack([seen.min(axis=0), seen.max(axis=0)])
        given: Any = [] if start is None else start if isinstance(start, list | tuple) else [start]
        formulas = [self._parsed(one) for one in given]
        self._start_systems = [self._system(one) for one in formulas]
        self.start_genomes = [
            start_genome(balanced("add", list(one.values())), self.space, self.scorer) for one in formulas
        ]
        self.tree_engine.allow({op for genome in self.start_genomes for op in nodes_of(genome)["op"].tolist()})

    def final_models(self, result: Any, deadline: float | None = None) -> list[Model]:
        found: list[Model] = []
        with suppress(InputError):  # none is feasible on smoothed rates, but a refined one may be
            found = super().final_models(result, deadline)
        small = [model for model in found if model.formula_size <= _LARGEST_RATE * self._series.n_states]
        systems = [System.of(model.formula) for model in sorted(small, key=lambda model: model.formula_size)]
        functions = [name for name in self.space.functions if isinstance(name, str)]
        with np.errstate(all="ignore"):
            refinement = Refinement(self._series, self._smooth, self.inputs, functions, self._is_feasible, deadline)
            refinement.run(systems, self._start_systems)
            return require_any(self._front(refinement), len(self._goals.limits) > 0)

    def _front(self, refinement: Refinement) -> list[Model]:
        """A system gives way to one with a shorter description that it would beat, or that beats it. A start stays."""
        models: list[Model] = []
        kept, shooting = np.empty((0, max(self._goals.n_obj, 2))), refinement.shooting
        for fit in refinement.ranked:
            model, values = self._measured(fit, shooting)
            if self._goals.are_met(values):
                self._label(model, values[: self._goals.n_obj].tolist())
                point = list(model.objectives.values())
                is_clear = not ((kept <= point).all(axis=1) | (kept >= point).all(axis=1)).any()
                if is_clear or fit.system.shape in refinement.given_shapes:
                    measuring.assess(model, fit, shooting)
                    models.append(model)
                    kept = np.vstack([kept, np.broadcast_to(point, kept.shape[1])])
        return models

    def _is_feasible(self, fit: Fit, shooting: Shooting) -> bool:
        limits = self._goals.limits
        return not len(limits) or bool((self._measured(fit, shooting)[1][self._goals.n_obj :] <= limits).all())

    def _measured(self, fit: Fit, shooting: Shooting) -> tuple[DynamicsModel, np.ndarray]:
        model = measuring.model_of(fit, shooting)
        model.predictions = partial(model.predict, self._columns)
        values = np.array(self._goals.exact(model), float)
        model.predictions = None
        return model, values

    def _parsed(self, start: Start) -> dict[int, Tree]:
        states = self._series.names[: self._series.n_states]
        start = {states[0]: start} if isinstance(start, str) and len(states) == 1 else start
        if not (isinstance(start, Mapping) and start):
            raise InputError(f"start must give rates by state, such as {{{states[0]!r}: 'formula'}}, not {start!r}.")
        for name in start:
            if name not in states:
                raise unknown("state", name, states)
        names, primitives = self.inputs.names, self.space.primitives
        return {states.index(name): parse_formula(text, names, primitives) for name, text in start.items()}

    def _system(self, formulas: dict[int, Tree]) -> System:
        terms = []
        for rate, tree in formulas.items():
            formula = Formula.of_guesses(tree, self.inputs, self.space.primitives)
            apart = formula.at(formula.parameters.values * (1 + 1e-9 * rate))  # guesses agree only by chance
            terms += [term._replace(rate=rate) for term in System.of(apart).terms]
        return System(terms, self.inputs, self._series.n_states)


def checked_series(t: Any, states: Any, forcing: Any) -> Series:
    series = t if isinstance(t, Series) else Series.of(t, states, forcing, LEAST_ROWS_EACH)
    if len(series) < LEAST_ROWS:
        raise InputError(f"Finding differential equations needs at least {LEAST_ROWS} rows, not {len(series)}.")
    counts = {"states": (series.n_states, MOST_STATES), "forcing inputs": (series.forcing.shape[1], MOST_FORCING)}
    for kind, (count, limit) in counts.items():
        if count > limit:
            raise InputError(f"There are {count:,} {kind}, and the limit is {limit}.")
    return series
