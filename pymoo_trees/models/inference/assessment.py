"""Giving a fitted model its uncertainty."""

from __future__ import annotations

from pymoo_trees.models.derivatives import Evaluator
from pymoo_trees.models.formula import Formula
from pymoo_trees.models.sample import Sample
from pymoo_trees.statistics.uncertainty import estimate


def assess(
    model: Formula, sample: Sample, *, search_dof: float = 0.0, n_rows: int | None = None, converged: bool = True
) -> None:
    """Set a regression model's uncertainty and `expected_error`, from the rows that it was fitted to.

    `search_dof` is the degrees of freedom that a search spent on choosing the form. If `sample` is a weighted part of a
    table, `n_rows` is that table's length, and the sample's mean weight must be the table's.
    """
    form = model._assessed_form = model._named_form
    model._uncertainty, model.expected_error = estimate(
        Evaluator(form, sample.matrix),
        form.parameters.values,
        sample.observations,
        form.parameters.each("shrinkage"),
        search_dof=search_dof,
        n_rows=n_rows,
        converged=converged,
    )
