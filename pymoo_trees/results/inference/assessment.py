"""Giving a fitted model its uncertainty."""

from __future__ import annotations

import numpy as np

from pymoo_trees.formula.program import Program
from pymoo_trees.formula.sample import Sample
from pymoo_trees.results.base import ModelBase
from pymoo_trees.statistics.covariance import decomposed
from pymoo_trees.statistics.likelihood import Squared
from pymoo_trees.statistics.uncertainty import estimate


def assess(
    model: ModelBase, sample: Sample, *, search_dof: float = 0.0, n_rows: int | None = None, converged: bool = True
) -> None:
    """Set a regression model's uncertainty and `expected_error`, from the rows that it was fitted to.

    `search_dof` is the degrees of freedom that a search spent on choosing the form. If `sample` is a weighted part of a
    table, `n_rows` is that table's length, and the sample's mean weight must be the table's.
    """
    formula = model._assessed_form = model.formula
    model.uncertainty, model.expected_error = estimate(
        Program(formula, sample.matrix),
        formula.parameters.values,
        sample.observations,
        formula.parameters.each("shrinkage"),
        search_dof=search_dof,
        n_rows=n_rows,
        converged=converged,
    )


def measure_errors(model: ModelBase, sample: Sample, is_large: bool = False) -> None:
    """Set `error` and `train_error` as a search does. Leaving a row out is exact where the constants enter linearly.

    If the table `is_large`, every row is taken to have the mean leverage.
    """
    formula, observations = model.formula, sample.observations.stacked
    y, predictions, values = sample.observations.y.T, sample.predictions(formula), formula.parameters.values
    with np.errstate(all="ignore"):
        squares = ((predictions.reshape(y.shape) - y) ** 2).reshape(-1, len(sample)).mean(axis=0)
        model.train_error = float(np.average(squares, weights=sample.observations.weights))
        model.n_rows, model.error = len(sample), sample.observations.loss(predictions)
        if isinstance(observations.likelihood, Squared) and model.error < np.inf:
            left = np.full(y.size, 1 - len(values) / y.size)
            if len(values) and not is_large:
                jacobian = Program(formula, sample.matrix).jacobian(values, np.sqrt(observations.unit_weights))
                left = 1 - decomposed(jacobian, formula.parameters.each("shrinkage")).leverages
            # A row that has a constant to itself tells nothing of others, so it counts as not predicted at all.
            means = np.repeat(y.reshape(-1, len(sample)).mean(axis=1), len(sample))
            misses = np.where(left > 1e-7, (predictions - observations.y) / left, means - observations.y)
            model.error = sample.observations.loss(observations.y + misses)
