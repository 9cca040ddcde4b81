"""The one criterion: the nats that it takes to send a formula's form, its constants and its residuals.

It is a two-part code (Rissanen 1978), in the manner of Bartlett, Desmond and Ferreira (2023, "Exhaustive Symbolic
Regression"): each constant is sent to the precision that the rows support.
"""

from __future__ import annotations

import math
from functools import partial
from typing import NamedTuple

import numpy as np

from pymoo_trees.formula.formula import Formula
from pymoo_trees.formula.program import Program
from pymoo_trees.formula.sample import Sample
from pymoo_trees.formula.shrinkage import evidence, row_precisions
from pymoo_trees.formula.structure import form_length
from pymoo_trees.formula.thresholds import crossings
from pymoo_trees.statistics import coding
from pymoo_trees.statistics.coding import COSTS
from pymoo_trees.statistics.noise import Observations


class Description(NamedTuple):
    """`excursion` is the charge for leaving the targets' range near the rows, as few true formulas do."""

    structure: float
    constants: float
    residuals: float
    loss: float
    excursion: float = 0.0

    @property
    def length(self) -> float:
        return self.structure + self.constants + self.excursion + self.residuals


def description_length(formula: Formula, sample: Sample) -> float:
    return describe(formula, sample).length


def describe(formula: Formula, sample: Sample, whole: tuple[Observations, np.ndarray] | None = None) -> Description:
    """A formula that was given, and not searched for, pays only for its constants and its residuals.

    If the sample stands for a larger table, `whole` has all its observations, and the predictions for them.
    """
    program = Program(formula, sample.matrix)
    predictions = program.values(formula.parameters.values)
    observations, all_predictions = whole or (sample.observations, predictions)
    n_rows = len(observations.y)
    with np.errstate(all="ignore"):
        rest = observations.code(
            all_predictions, None if whole else partial(program.jacobian, formula.parameters.values)
        )
        if not rest.nats < math.inf:
            return Description(0.0, 0.0, math.inf, rest.loss)
        precisions = row_precisions(sample, predictions, rest.variance) * (n_rows / len(sample))
        if formula.is_given:
            structure = excursion = 0.0
            constants = given_constants(len(formula.parameters.values), predictions, precisions)
        else:
            shrunken = evidence(program, precisions, observations.y.size)
            n_constants = np.count_nonzero(formula.parameters.each("shrinkage") == 0) + shrunken.dof
            factor = coding.small_sample_factor(
                max(round(rest.effective_rows), 2), n_constants / len(formula.expression.roots)
            )
            structure = form_length(formula) * factor
            constants = shrunken.nats + _found_constants(program, sample, precisions)
            excursion = _excursion(formula, sample)
    constants = constants if math.isfinite(constants) else math.inf
    return Description(structure, constants, rest.nats, rest.loss, excursion)


def _excursion(formula: Formula, sample: Sample) -> float:
    y = sample.observations.y.reshape(len(sample), -1)
    low, high = y.min(axis=0)[:, None], y.max(axis=0)[:, None]
    values = Program(formula, sample.probes).values(formula.parameters.values).reshape(len(low), -1)
    beyond = np.maximum(values - high, low - values) / np.maximum(high - low, 1e-6 * abs(high) + 1e-300)
    overshoot = float(beyond.max()) / COSTS.free_excursion
    is_wild = not overshoot < COSTS.wildest_excursion
    return COSTS.excursion * math.log(COSTS.wildest_excursion if is_wild else max(overshoot, 1.0))


def given_constants(count: int, predictions: np.ndarray, precisions: np.ndarray) -> float:
    """From the predictions alone, so that every spelling of one curve pays the same.

    One constant sets their level, and the others share their spread equally: a g-prior (Zellner 1986).
    """
    spread = precisions @ (predictions - precisions @ predictions / precisions.sum()) ** 2
    shares = [precisions @ predictions**2, *[spread / max(count - 1, 1)] * (count - 1)]
    return coding.digits(np.array(shares[:count]))


def _found_constants(program: Program, sample: Sample, precisions: np.ndarray) -> float:
    """Each that is not shrunken is sent as if the others were known, but for the one that sets the level or size.

    So terms that cancel are dear, and a weak term is cheap.
    """
    parameters = program.formula.parameters
    if not len(parameters.values):
        return 0.0
    partials = program.partials(parameters.values)
    information = precisions @ partials**2
    anchor = _anchor(program, partials)
    if anchor is not None:
        level = partials[:, anchor]
        shared = (precisions * level) @ partials / max(information[anchor], 1e-300)
        shared[anchor] = 0.0
        information = precisions @ (partials - level[:, None] * shared) ** 2
    # A threshold is sent as the gap between rows that it lies in.
    nats = sum(math.log(max(len(each) - 1, 1)) for each in crossings(program.formula, sample.matrix).values())
    squared_ratios = []
    least_sizes = _least_offsets(program)
    for at, (parameter, values) in enumerate(parameters.items()):
        if parameter.shrinkage:
            continue
        if parameter.column is None:
            squared_ratios.append(information[at] * max(abs(values[0]), least_sizes.get(at, 0.0)) ** 2)
        else:
            codes = np.resize(sample.matrix[:, parameter.column], len(partials)).astype(int) + 1
            by_level = np.bincount(codes, precisions * partials[:, at] ** 2, len(values) + 1)[1:]
            nats += _by_level(values, by_level)
    return nats + coding.digits(np.array(squared_ratios))


def _least_offsets(program: Program) -> dict[int, float]:
    """A true offset is seldom far smaller than what it is added to, so a tiny one is sent as if it were not."""
    expression, least = program.formula.expression, {}
    values = program.node_values(program.formula.parameters.values)
    for at in expression.order:
        kind, children, _ = expression.nodes[at]
        for child in children:
            if kind == "add" and expression.nodes[child][0] == "parameter":
                sizes = np.sort(abs(np.ravel(values[at] - values[child])[:256]))
                least[int(expression.nodes[child][2])] = COSTS.least_offset * sizes[len(sizes) // 2]
    return least


def _by_level(values: np.ndarray, information: np.ndarray) -> float:
    """They are sent as a mean, which their spread leaves uncertain, and their distances from it."""
    distances = coding.digits(information * values.var()) + 0.5 * len(values)
    return distances + coding.digits(values.mean() ** 2 * np.sum(1 / (values.var() + 1 / information)))


def _anchor(program: Program, partials: np.ndarray) -> int | None:
    """The intercept or, without one, the constant that multiplies everything."""
    parameters = program.formula.parameters
    is_single = np.array([parameter.column is None for parameter in parameters.constants])
    is_intercept = is_single & (partials == 1).all(axis=0)
    if is_intercept.any():
        return int(is_intercept.argmax())
    values = parameters.values[[span.start for span in parameters.spans]]
    predictions = program.values(parameters.values)[:8, None]
    is_scale = is_single & (abs(partials[:8] * values - predictions) <= 1e-9 * abs(predictions)).all(axis=0)
    return int(is_scale.argmax()) if is_scale.any() else None
