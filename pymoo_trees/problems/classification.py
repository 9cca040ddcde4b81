"""Classifiers: a neural tree for each class, or shared modular trees with a linear score for each."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from pymoo_trees.choice.class_proposals import ClassProposals, can_propose
from pymoo_trees.choice.class_steps import choose_terms, count_mistakes, give_errors
from pymoo_trees.choice.pipeline import add_finalists
from pymoo_trees.errors import InputError
from pymoo_trees.formula.columns import Table, refuse_gaps
from pymoo_trees.kernels.runtime.engine import Space
from pymoo_trees.problems.tabular import TabularProblem
from pymoo_trees.results.inference.measurements import checked_measurements
from pymoo_trees.scoring.goals import Measure
from pymoo_trees.scoring.space_kinds import kind_of
from pymoo_trees.scoring.targets import LabelTargets
from pymoo_trees.scoring.training_rows import TrainingRows
from pymoo_trees.statistics.likelihood import LossChoice, for_labels
from pymoo_trees.statistics.noise import Noise, Observations
from pymoo_trees.trees.modular import ModularTrees
from pymoo_trees.trees.neural import NeuralTrees
from pymoo_trees.trees.nodes import MAX_TREES


class ClassificationProblem(TabularProblem):
    """Trees that score classes. `classes` holds the labels, which may be text, in the order of the scores.

    The parameters are those of `RegressionProblem`. The default space is `NeuralTrees()`. `loss` is "error_rate",
    "log_loss", "squared", or a function of ``(y_true, probabilities)``. In the default
    spaces, a finished model's error is left-one-out.
    """

    def __init__(
        self,
        X: Any,
        y: Any,
        space: Space | None = None,
        objectives: Sequence[Measure] = ("error", "size"),
        constraints: Any = None,
        *,
        sample_weight: Any = None,
        loss: LossChoice = "error_rate",
        n_jobs: int | None = 1,
    ) -> None:
        self.classes, codes = _encode(y)
        target = name if isinstance(name := getattr(y, "name", None), str) else "y"
        likelihood, measured = (
            for_labels(loss, self.classes),
            checked_measurements(codes, Table(X).n_rows, sample_weight),
        )
        observations = Observations(codes[measured.is_kept], Noise(likelihood, measured.observations.weights))
        rows = TrainingRows(X, observations, measured.is_kept, has_labels=True)
        space = NeuralTrees() if space is None else space
        n_outputs = 1 if isinstance(space, ModularTrees) else len(self.classes)
        super().__init__(rows, space, n_outputs, objectives, constraints, n_jobs)
        self.search_settings = kind_of(space).classifier_settings
        self._finishing_steps = [add_finalists, choose_terms, count_mistakes, give_errors]
        self._lay_out(LabelTargets(rows, target, self.classes, likelihood))
        self.proposals = ClassProposals(self.scorer) if can_propose(self.scorer) else None


def _encode(y: Any) -> tuple[np.ndarray, np.ndarray]:
    labels = np.asarray(y)
    labels = labels[:, 0] if labels.shape[1:] == (1,) else labels
    if labels.ndim != 1:
        raise InputError(f"y must be one column of labels, not of shape {labels.shape}.")
    refuse_gaps(y, "y")
    if labels.dtype.kind == "f" and (labels % 1 != 0).any():
        raise InputError("y is continuous, not a column of labels. Use a regression.")
    try:
        classes, codes = np.unique(labels, return_inverse=True)
    except TypeError:
        raise InputError("y mixes text with other labels. Make them all text, as with y.astype(str).") from None
    if len(classes) == 1:
        raise InputError(f"y has only one class, {classes.tolist()[0]!r}, so there is nothing to tell apart.")
    if len(classes) > MAX_TREES:
        raise InputError(f"y has {len(classes):,} classes, and the limit is {MAX_TREES}. Is it a number to regress on?")
    return classes, codes
