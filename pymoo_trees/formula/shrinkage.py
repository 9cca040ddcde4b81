"""The marginal likelihood of a formula's shrunken constants, by Laplace's method (MacKay 1992).

Their shrinkages count only relative to one another. The common factor is the one with the most evidence, so a formula
keeps its length when the unit or the kind of its noise changes.
"""

from __future__ import annotations

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from pymoo_trees.formula.formula import Formula
from pymoo_trees.formula.program import Program
from pymoo_trees.formula.sample import Sample
from pymoo_trees.statistics import coding

_N_UPDATES = 12
_LEAST_LEFT = 0.05
_FAR_OFF = 3.0


class Evidence(NamedTuple):
    """`dof` is how many constants the rows determine. `precision` times the rows' variance is the common factor."""

    nats: float = 0.0
    dof: float = 0.0
    precision: float = 0.0


def evidence(program: Program, precisions: np.ndarray, n_rows: float) -> Evidence:
    """`precisions` are one over the rows' variances. The other constants make up for these where they can."""
    values = program.formula.parameters.values
    shrinkages = program.formula.parameters.each("shrinkage")
    is_shrunken = shrinkages > 0
    penalty = float(shrinkages @ values**2)
    if not penalty:
        return Evidence()
    jacobian = program.jacobian(values, np.sqrt(precisions))
    if isinstance(jacobian, np.ndarray):
        if not np.isfinite(jacobian).all():
            return Evidence(np.inf)
        own = jacobian[:, is_shrunken] / np.sqrt(shrinkages[is_shrunken])
        others = np.linalg.qr(jacobian[:, ~is_shrunken])[0]
        own -= others @ (others.T @ own)
        sizes = np.linalg.eigvalsh(own.T @ own).clip(0)
    else:  # so many values are those of levels, which share few rows
        sizes = jacobian.power(2).sum(axis=0)[is_shrunken] / shrinkages[is_shrunken]
    dof = min(len(sizes), n_rows / 2)
    for _ in range(_N_UPDATES):
        # Fitted constants leave the residuals smaller than the noise, by the share of the rows that they use up.
        left = max(1 - dof / n_rows, _LEAST_LEFT)
        precision = dof / penalty / left
        dof = max(float(np.sum(sizes / (sizes + precision))), 1e-9)
    wider_noise = 0.5 * n_rows * (left - 1 - math.log(left))
    return Evidence(coding.digits(sizes / precision) + 0.5 * precision * left * penalty + wider_noise, dof, precision)


def row_precisions(sample: Sample, predictions: np.ndarray, variance: float) -> np.ndarray:
    """One over each row's variance, given that of a mean row."""
    observations = sample.observations
    return observations.stacked.unit_weights / (variance * observations.likelihood.variances(predictions) + 1e-300)


def reshrunk(formula: Formula, sample: Sample) -> Formula:
    """With the shrinkages that these rows ask for, if its own are far off, as they are under another likelihood."""
    parameters = formula.parameters
    are_fitted = [values.any() for parameter, values in parameters.items() if parameter.shrinkage]
    if not (are_fitted and all(are_fitted)):  # new ones stand at 0, which says nothing of their spread
        return formula
    with np.errstate(all="ignore"):
        program = Program(formula, sample.matrix)
        predictions = program.values(parameters.values)
        variance = sample.observations.code(predictions).variance
        factor = variance * evidence(program, row_precisions(sample, predictions, variance), len(predictions)).precision
    if not 0 < factor < np.inf or 1 / _FAR_OFF < factor < _FAR_OFF:
        return formula
    constants = tuple(replace(each, shrinkage=factor * each.shrinkage) for each in parameters.constants)
    return replace(formula, parameters=replace(parameters, constants=constants))
