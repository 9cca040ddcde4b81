"""Formulas for numeric targets."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from itertools import zip_longest
from typing import Any

import numpy as np

from pymoo_trees.choice.formulas import REGRESSION_STEPS
from pymoo_trees.choice.proposals import Proposals
from pymoo_trees.errors import InputError
from pymoo_trees.formula.columns import Table
from pymoo_trees.formula.inputs import Inputs, TimeColumn
from pymoo_trees.formula.units.parsing import parse_unit
from pymoo_trees.formula.units.table_units import TableUnits
from pymoo_trees.kernels.runtime.workspace import ERROR
from pymoo_trees.problems.tabular import TabularProblem
from pymoo_trees.problems.unit_free import weigh_without_units
from pymoo_trees.results.inference.measurements import Measurements, checked_measurements
from pymoo_trees.results.model import Model
from pymoo_trees.scoring.goals import Measure
from pymoo_trees.scoring.guard_warnings import warn_of_barred_primitives
from pymoo_trees.scoring.scores import PROPOSAL_DEPTH
from pymoo_trees.scoring.starts import start_genome, start_model
from pymoo_trees.scoring.targets import NumberTargets
from pymoo_trees.scoring.template import Template
from pymoo_trees.scoring.training_rows import TrainingRows
from pymoo_trees.statistics.likelihood import Likelihood, LossChoice
from pymoo_trees.trees.genome import Genome, Tree
from pymoo_trees.trees.modular import ModularTrees

UnitsGiven = Mapping[Any, str | None] | Sequence[str | None] | None


class RegressionProblem(TabularProblem):
    """Modular trees whose outputs feed a ridge model, scored by its leave-one-out error.

    Parameters
    ----------
    X, y
        The inputs, as an array or a DataFrame, and one target or a column for each of several.
    objectives
        Of "error", "size", "formula_size", "features", "depth" and functions of a `Model`.
    constraints
        Limits such as ``{"formula_size": 30}``, functions of a `Model` that are feasible at or below 0, or a list.
    sigma
        Each row's known standard deviation, in the target's unit, in place of `sample_weight`.
    groups, exposure, noise
        As in `fit_formula`. The choice of a formula follows them too.
    loss, quantile
        "squared", "relative", "poisson", "binomial", "absolute", "huber", "quantile" at the level `quantile`, or a
        function of ``(y_true, y_pred)``. Only the squared loss is left-one-out; the others are on the training rows.
    fit_intercept
        Whether the formula has an added constant.
    template
        An outer form, such as ``"f(T)*g(P) + c"``. Unknown functions are searched for, and unknown names fitted.
    units, target_units
        Such as ``{"mass": "kg", "speed": "m/s"}`` and ``"J"``. A column that is left out may have any unit.
    start
        A formula, or several, that the first population holds.
    n_jobs
        Threads, with -1 for one a core and -2 for one fewer. They do not change the result.
    """

    space: ModularTrees

    def __init__(
        self,
        X: Any,
        y: Any,
        space: ModularTrees | None = None,
        objectives: Sequence[Measure] = ("error", "formula_size"),
        constraints: Any = None,
        *,
        sample_weight: Any = None,
        sigma: Any = None,
        groups: Any = None,
        exposure: Any = None,
        noise: str = "auto",
        loss: LossChoice | Likelihood = "squared",
        quantile: float = 0.5,
        fit_intercept: bool = True,
        template: str | None = None,
        units: UnitsGiven = None,
        target_units: str | UnitsGiven = None,
        start: str | Sequence[str] | None = None,
        n_jobs: int | None = 1,
    ) -> None:
        if not isinstance(space, ModularTrees | None):
            raise InputError(f"The space of a regression must be a ModularTrees, not {space!r}.")
        if not isinstance(fit_intercept, bool | np.bool_):
            raise InputError(f"fit_intercept must be True or False, not {fit_intercept!r}.")
        observations, names, is_kept = _measurements(
            y, Table(X).n_rows, sample_weight, sigma, loss, quantile, groups=groups, exposure=exposure, noise=noise
        )
        if observations.noise.correlation is not None:
            raise InputError("A search takes one sigma for each row. Give the matrix to the refit of its model.")
        rows = TrainingRows(X, observations, is_kept)
        if units is not None or target_units is not None:
            rows.inputs.units = _table_units(units, target_units, rows.inputs, names)
        space, outer = space or ModularTrees(), None
        if not space.fit_constants and (template is not None or not fit_intercept):
            raise InputError("template and fit_intercept=False need a space with fit_constants, as the default has.")
        if template is not None:
            if start is not None or len(names) > 1:
                raise InputError("A template is for one target, and cannot be combined with start.")
            outer = Template(template, rows.inputs, space, observations.likelihood.link)
        super().__init__(rows, outer.space if outer else space, 1, objectives, constraints, n_jobs)
        self._lay_out(NumberTargets(rows, names, bool(fit_intercept), outer is not None), outer)
        self.proposals = Proposals(self.scorer)
        if self.scorer.kind.penalty:
            self.scorer.effective_share = self.proposals.effective_share
        self._finishing_steps = REGRESSION_STEPS
        self._starts: list[Any] = [] if start is None else list(start) if isinstance(start, list | tuple) else [start]
        if self._starts and len(names) > 1:
            raise InputError(f"A start formula predicts one target, but y has {len(names)}.")
        formulas = [model.genome.trees[0] for model in self._start_models()]
        self._start_from([start_genome(formula, self.space, self.scorer) for formula in formulas])
        if space.fit_constants and outer is None:
            warn_of_barred_primitives(self.scorer)

    def _start_run(self, algorithm: Any) -> None:
        super()._start_run(algorithm)
        sampling = getattr(getattr(algorithm, "initialization", None), "sampling", None)
        algorithm.data.setdefault(PROPOSAL_DEPTH, getattr(sampling, "effort", None))
        weigh_without_units(algorithm)
        self._allow_poles_if_shown(algorithm.data[PROPOSAL_DEPTH])

    def _allow_poles_if_shown(self, depth: str | None) -> None:
        """Rows show a pole if a proposal that the guard rules out fits far better than any that it lets through."""
        self.scorer.allow_poles(False)
        seeds = self.proposals.seeds(depth) if depth else []
        if not seeds or np.isfinite(guarded := self.scorer.measure(seeds, with_models=False)[0][:, ERROR]).all():
            return
        self.scorer.allow_poles(True)
        least = np.fmin.reduce(self.scorer.measure(seeds, with_models=False)[0][:, ERROR])
        self.scorer.allow_poles(bool(least < self.search_settings.pole_share * np.fmin.reduce(guarded, initial=np.inf)))

    def validate(self, genome: Genome) -> None:
        if template := self.scorer.template:
            template.validate(genome)
            genome = genome.replace(genome.positions(-1).start, Tree("constant"))  # no limit binds the outer tree
        super().validate(genome)

    def _start_models(self) -> list[Model]:
        return [start_model(text, self.scorer) for text in self._starts]


def _table_units(units: Any, target_units: Any, inputs: Inputs, targets: Sequence[str]) -> TableUnits:
    found = TableUnits.given(units, target_units, inputs.given, targets)
    day = parse_unit("day", "a date")
    columns = []
    for column, unit in zip_longest(inputs.schema, found.columns):
        if column.categories and unit and unit.powers:
            raise InputError(f"The column {column.name!r} holds categories, so it cannot be in {unit.text}.")
        if (
            isinstance(column, TimeColumn)
            and unit
            and (unit.dimensions, unit.log_size) != (day.dimensions, day.log_size)
        ):
            raise InputError(f"The column {column.name!r} is read as {column.meaning}, so it cannot be in {unit.text}.")
        columns.append(day if isinstance(column, TimeColumn) else unit)
    return TableUnits(tuple(columns), found.targets)


def _measurements(
    y: Any, n_rows: int, weights: Any, sigma: Any, loss: Any, quantile: float, **noise: Any
) -> Measurements:
    if not isinstance(loss, Likelihood):
        return checked_measurements(y, n_rows, weights, sigma, loss, quantile, **noise)
    measured = checked_measurements(y, n_rows, weights, sigma, "squared" if sigma is None else loss.name, **noise)
    if len(measured.targets) != len(getattr(loss, "shares", [1])):
        raise InputError(f"The loss {loss.name!r} does not suit {len(measured.targets)} target(s).")
    loss.check(measured.observations.y)
    return measured._replace(observations=measured.observations.under(likelihood=loss))
