"""A formula's description length: the nats that it takes to send its form, its constants and its residuals."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from pymoo_trees.formula.formula import Formula
from pymoo_trees.formula.program import Program
from pymoo_trees.formula.sample import Sample
from pymoo_trees.formula.structure import form_length
from pymoo_trees.statistics import coding
from pymoo_trees.statistics.coding import COSTS
from pymoo_trees.statistics.likelihood import Likelihood
from pymoo_trees.statistics.noise import Observations

_WILDEST = 30.0  # times the overshoot that is allowed; no probe counts as further out, though it be undefined


class Description(NamedTuple):
    """`excursion` is the charge for leaving the targets' range near the rows, as few true formulas do."""

    structure: float
    constants: float
    residuals: float
    loss: float
    noise: Likelihood
    excursion: float = 0.0

    @property
    def length(self) -> float:
        return self.structure + self.constants + self.excursion + self.residuals


def description_length(formula: Formula, sample: Sample) -> float:
    return describe(formula, sample).length


def describe(formula: Formula, sample: Sample, whole: tuple[Observations, np.ndarray] | None = None) -> Description:
    """If the sample stands for a larger table, `whole` has all its observations, and the predictions for them."""
    program = Program(formula, sample.matrix)
    observations, predictions = whole or (sample.observations, program.values(formula.parameters.values))
    n_rows, n_values = len(observations.y), len(formula.parameters.values) / len(formula.expression.roots)
    outline = 0.0 if formula.is_given else form_length(formula, sample.two_valued) * coding.scarcity(n_rows, n_values)
    with np.errstate(all="ignore"):
        rest = coding.residuals(observations, predictions)
        if not rest.nats < math.inf:
            return Description(outline, 0.0, math.inf, rest.loss, rest.likelihood)
        if formula.is_given:
            constants = _given_constants_length(formula, program, sample, rest, n_rows / len(sample))
            return Description(outline, constants, rest.nats, rest.loss, rest.likelihood)
        constants = _constants_length(formula, program, sample, rest, n_rows / len(sample))
        return Description(outline, constants, rest.nats, rest.loss, rest.likelihood, _excursion(formula, sample))


def _excursion(formula: Formula, sample: Sample) -> float:
    y = sample.observations.y.reshape(len(sample), -1)
    low, high = y.min(axis=0)[:, None], y.max(axis=0)[:, None]

    def overshoot(probes: np.ndarray, allowed: float) -> float:
        values = Program(formula, probes).values(formula.parameters.values).reshape(len(low), -1)
        beyond = np.maximum(values - high, low - values) / np.maximum(high - low, 1e-6 * abs(high) + 1e-300)
        return math.log(min(max(float(np.nan_to_num(beyond, nan=np.inf).max()) / allowed, 1.0), _WILDEST))

    return COSTS.excursion * overshoot(sample.probes, 1.0) + COSTS.far_excursion * overshoot(sample.far_probes, 1.25)


def _given_constants_length(
    formula: Formula, program: Program, sample: Sample, rest: coding.Residuals, scale: float
) -> float:
    """From the predictions alone, so that every spelling of one curve pays the same.

    One constant sets their level, and the others share their spread equally: a g-prior (Zellner 1986).
    """
    count = len(formula.parameters.values)
    predictions = program.values(formula.parameters.values)
    precisions = _precisions(sample, predictions, rest, scale)
    spread = precisions @ (predictions - np.average(predictions, weights=precisions)) ** 2
    shares = [precisions @ predictions**2, *[spread / max(count - 1, 1)] * (count - 1)]
    return coding.digits(np.array(shares[:count]))


def _precisions(sample: Sample, predictions: np.ndarray, rest: coding.Residuals, scale: float) -> np.ndarray:
    """One over each row's variance. A row of the sample stands for `scale` of the table."""
    variances = np.maximum(rest.likelihood.variances(predictions), 1e-300)
    return sample.observations.stacked.unit_weights * scale / rest.variance / variances


def _constants_length(
    formula: Formula, program: Program, sample: Sample, rest: coding.Residuals, scale: float
) -> float:
    """Each constant is sent as if the others were known, but for the one that sets the overall level or size."""
    values = formula.parameters.values
    if not len(values):
        return 0.0
    predictions = program.values(values)
    weights = _precisions(sample, predictions, rest, scale)
    slopes, nats, leeway = program.partials(values), 0.0, 0.0
    anchor, least = _anchor(formula, slopes, predictions), _least_offsets(formula, program)
    if anchor is None and COSTS.within_levels:
        slopes = _within_levels(formula, sample, slopes, weights, predictions)
    for at, (constant, own) in enumerate(formula.parameters.items()):
        slope = slopes[:, at]
        if constant.column is not None:
            codes = np.resize(sample.matrix[:, constant.column], len(slope)).astype(int) + 1
            precisions = np.bincount(codes, weights * slope**2, len(own) + 1)[1:]
            if prior := constant.shrinkage / rest.variance:
                nats += coding.digits(precisions / prior) + 0.5 * prior * float(own @ own)
            else:
                nats += coding.digits(precisions * ((own - own.mean()) ** 2 + own.var())) + 0.5 * len(own)
                nats += coding.digits(precisions.sum() * own.mean() ** 2)
            continue
        if anchor is not None and anchor != at:
            level = slopes[:, anchor]
            shared = np.sum(weights * level * slope) / max(np.sum(weights * level**2), 1e-300)
            slope = slope - level * shared
            leeway += min(shared**2 / max(np.sum(weights * slope**2), 1e-300), (shared * own[0]) ** 2)
        if anchor != at:
            nats += coding.digits(np.sum(weights * (max(abs(own[0]), least[at]) * slope) ** 2))
    if anchor is not None:  # it takes up the others' rounding, so it is not free even where it is 0
        value = max(abs(values[formula.parameters.spans[anchor].start]), least[anchor])
        nats += coding.digits((value**2 + leeway * COSTS.leeway) * np.sum(weights * slopes[:, anchor] ** 2))
    return nats if math.isfinite(nats) else math.inf


def _within_levels(
    formula: Formula, sample: Sample, slopes: np.ndarray, weights: np.ndarray, predictions: np.ndarray
) -> np.ndarray:
    """Where each level has its own intercept or scale, that takes up what it can of the plain constants' rounding."""
    plain = [at for at, constant in enumerate(formula.parameters.constants) if constant.column is None]
    for at, (constant, own) in enumerate(formula.parameters.items()):
        if constant.column is not None and not constant.shrinkage:
            codes, level = np.resize(sample.matrix[:, constant.column], len(slopes)).astype(int) + 1, slopes[:, at]
            if (level == 1).all() or np.allclose(level * np.append(0, own)[codes], predictions, 1e-9, 0):
                slopes, sizes = slopes.copy(), np.bincount(codes, weights * level**2).clip(1e-300)
                for other in plain:
                    slopes[:, other] -= level * (np.bincount(codes, weights * level * slopes[:, other]) / sizes)[codes]
                break
    return slopes


def _least_offsets(formula: Formula, program: Program) -> np.ndarray:
    """A true offset is seldom far smaller than what it is added to, so a tiny one is sent as if it were not."""
    nodes, least = formula.expression.nodes, np.zeros(len(formula.parameters.constants))
    values = program.node_values(formula.parameters.values)
    for at in formula.expression.order:
        for child in nodes[at][1] if nodes[at][0] == "add" else ():
            if nodes[child][0] == "parameter":
                sizes = np.sort(abs(np.ravel(values[at] - values[child])[:256]))
                least[int(nodes[child][2])] = COSTS.least_offset * sizes[len(sizes) // 2]
    return least


def _anchor(formula: Formula, slopes: np.ndarray, predictions: np.ndarray) -> int | None:
    """The intercept or, without one, the constant that multiplies everything."""
    plain = [at for at, constant in enumerate(formula.parameters.constants) if constant.column is None]
    values = formula.parameters.values
    for at in plain:
        if (slopes[:, at] == 1).all():
            return at
    for at in plain:
        if np.allclose(slopes[:8, at] * values[formula.parameters.spans[at].start], predictions[:8], 1e-9, 0):
            return at
    return None
