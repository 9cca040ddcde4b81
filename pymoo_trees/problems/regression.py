"""Formulas for numeric targets."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from pymoo_trees.errors import InputError
from pymoo_trees.models.columns import distinct
from pymoo_trees.models.model import Model
from pymoo_trees.problems.finishing.formulas import REGRESSION_STEPS
from pymoo_trees.problems.goals import Measure
from pymoo_trees.problems.starts import start_genome, start_model
from pymoo_trees.problems.tabular import TabularProblem
from pymoo_trees.problems.targets import NumberTargets
from pymoo_trees.problems.training_rows import TrainingRows
from pymoo_trees.statistics.likelihood import LossChoice, for_numbers
from pymoo_trees.trees.genome import nodes_of
from pymoo_trees.trees.modular import ModularTrees
from pymoo_trees.trees.nodes import MAX_TREES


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
    loss, quantile
        "squared", "absolute", "huber", "quantile" at the level `quantile`, or a function of ``(y_true, y_pred)``.
        Only the squared loss is left-one-out; the others are measured on the training rows.
    start
        A formula, or several, that the first population holds.
    n_jobs
        Threads, or -1 for one a core. They do not change the result.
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
        loss: LossChoice = "squared",
        quantile: float = 0.5,
        start: str | Sequence[str] | None = None,
        n_jobs: int = 1,
    ) -> None:
        if not isinstance(space, ModularTrees | None):
            raise InputError(f"The space of a regression must be a ModularTrees, not {space!r}.")
        y, names = _check_targets(y)
        rows = TrainingRows(X, y, sample_weight)
        super().__init__(rows, space or ModularTrees(), 1, objectives, constraints, n_jobs)
        self._lay_out(NumberTargets(rows, names, for_numbers(loss, rows.y, rows.weights, quantile)))
        self._finishing_steps = REGRESSION_STEPS
        self._starts: list[Any] = [] if start is None else list(start) if isinstance(start, list | tuple) else [start]
        if self._starts and len(names) > 1:
            raise InputError(f"A start formula predicts one target, but y has {len(names)}.")
        formulas = [model.genome.trees[0] for model in self._start_models()]
        self._start_genomes = [start_genome(formula, self.space, self._scorer) for formula in formulas]
        self._engine.allow({op for genome in self._start_genomes for op in nodes_of(genome)["op"].tolist()})

    def _start_models(self) -> list[Model]:
        return [start_model(text, self._scorer) for text in self._starts]


def _check_targets(y: Any) -> tuple[np.ndarray, tuple[str, ...]]:
    try:
        values = np.array(y, float)
    except (TypeError, ValueError) as error:
        raise InputError(f"y must hold numbers: {error}. For labels, use ClassificationProblem.") from None
    if values.ndim not in (1, 2) or (values.ndim == 2 and not 0 < values.shape[1] <= MAX_TREES):
        raise InputError(f"y must be one column of numbers, or up to {MAX_TREES}, not of shape {values.shape}.")
    if len(bad := np.argwhere(~(abs(values) < 1e100))):
        raise InputError(f"y must be finite and below 1e100, but row {bad[0][0]} holds {values[tuple(bad[0])]}.")
    values = values[:, 0] if values.shape[1:] == (1,) else values
    unnamed = ["y"] if values.ndim == 1 else [f"y{at}" for at in range(values.shape[1])]
    names = list(getattr(y, "columns", [getattr(y, "name", None)]))
    return values, tuple(distinct(names if all(isinstance(name, str) and name for name in names) else unnamed))
