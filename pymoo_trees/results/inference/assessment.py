"""Giving a fitted model its uncertainty."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
from scipy.special import softmax

from pymoo_trees.formula.program import Program, columns_of
from pymoo_trees.formula.sample import Sample
from pymoo_trees.results.base import ModelBase
from pymoo_trees.results.inference.jumps import Jumps
from pymoo_trees.statistics.covariance import decomposed
from pymoo_trees.statistics.fitting import Function
from pymoo_trees.statistics.likelihood import Squared
from pymoo_trees.statistics.uncertainty import N_QUANTILES, Uncertainty, estimate

_LEAST_COMPLETE = 10  # rows without a gap, besides one for each constant, from which the noise is measured


def assess(
    model: ModelBase,
    sample: Sample,
    *,
    search_dof: float = 0.0,
    n_rows: int | None = None,
    converged: bool = True,
    with_profiles: bool = True,
    function: Function | None = None,
    least_correlation: float = 0.0,
) -> None:
    """Set a regression model's uncertainty and `expected_error`, from the rows that it was fitted to and their noise.

    `search_dof` is the degrees of freedom that a search spent on choosing the form. If `sample` is a weighted part of a
    table, `n_rows` is that table's length, and the sample's mean weight must be the table's. `function` is what was
    fitted, if not the formula itself.
    """
    formula = model.formula
    parameters, schema = formula.parameters, sample.inputs.schema
    numeric = [at for at in columns_of(formula) if not schema[at].categories]
    gaps = {at: sample.matrix[:, at] == schema[at].fill for at in numeric if schema[at].fill is not None}
    is_filled = np.any([*gaps.values(), np.zeros(len(sample), bool)], axis=0)
    has_both_kinds = is_filled.any() and np.sum(~is_filled) >= len(parameters.values) + _LEAST_COMPLETE
    function = function or Jumps(formula, sample)
    fit, model.expected_error = estimate(
        function,
        parameters.values,
        sample.observations,
        parameters.each("shrinkage"),
        search_dof=search_dof,
        n_rows=n_rows,
        converged=converged,
        bounds=(parameters.each("low"), parameters.each("high")) if with_profiles else None,
        is_filled=is_filled if has_both_kinds else None,
        corrected_along=(sample.matrix, numeric) if search_dof and model.error else None,
        least_correlation=least_correlation,
    )
    shares = np.linspace(0, 1, N_QUANTILES)
    quantiles = {at: np.quantile(sample.matrix[~is_gap, at], shares) for at, is_gap in gaps.items() if not is_gap.all()}
    model.uncertainty = replace(function.added_to(fit) if isinstance(function, Jumps) else fit, gaps=quantiles)


def assess_classifier(model: ModelBase, sample: Sample, n_rows: int) -> None:
    """Give the constants of the scores the errors of a logistic regression. The sample's targets are class codes.

    Weights may stand for classes and not for rows, so with them the errors are a sandwich of each row's own miss.
    """
    formula, observations, count = model.formula, sample.observations, len(sample)
    tops = [formula.expression.nodes[root] for root in formula.expression.roots]
    zeros = {int(at): 0.0 for kind, _, at in tops if kind == "parameter" and not formula.parameters.values[int(at)]}
    if zeros and model.is_folded:  # the score of the class that the others are measured against
        formula = model.formula = formula.fixing(zeros)
    if not len(formula.parameters.values):
        return
    program, values = Program(formula, sample.matrix), formula.parameters.values
    with np.errstate(all="ignore"):
        chances = softmax(program.values(values).reshape(-1, count), axis=0)
        jacobian = program.jacobian(values).reshape(len(chances), count, len(values))
        jacobian -= np.einsum("kn,knp->np", chances, jacobian)  # what moves every score moves no probability
        jacobian *= np.sqrt(chances * observations.unit_weights * n_rows / count)[:, :, None]
        variances = np.ones(count)
        if observations.weights is not None and np.ptp(observations.weights):
            own = chances[observations.y, np.arange(count)].clip(1e-12)
            variances = observations.unit_weights * (1 / own - 1) / (len(chances) - 1)
    if not np.isfinite(jacobian).all():
        return
    parts = decomposed(jacobian.reshape(-1, len(values)), np.zeros(len(values)))
    covariance = parts.covariance(np.tile(variances, len(chances)))
    if len(chances) > 2 and covariance.root is not None:  # a term of every score is taken about its mean
        covariance = replace(
            covariance, stderr=np.where(jacobian.any(axis=(0, 1)), np.hypot.reduce(covariance.root, 1), np.inf)
        )
    unknown = np.full(len(chances), np.nan)
    model.uncertainty = Uncertainty(
        "log_loss",
        covariance,
        noise=unknown,
        dof=np.full(len(chances), max(n_rows - len(values), 0.0)),
        rmse=unknown,
        r_squared=unknown,
        tails=np.empty(0),
        n_rows=float(n_rows),
        search_dof=0.0,
        mean_weight=observations.mean_weight,
        chi_squared=np.nan,
        quantile=np.nan,
        converged=True,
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
