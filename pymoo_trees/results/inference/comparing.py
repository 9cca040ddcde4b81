"""Rival formulas side by side on one table: information criteria, and the F-tests of Bates and Watts (1988)."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import chdtrc, fdtrc

from pymoo_trees.errors import InputError
from pymoo_trees.formula.columns import Table
from pymoo_trees.formula.description import description_length
from pymoo_trees.formula.formula import Formula
from pymoo_trees.formula.program import columns_of
from pymoo_trees.formula.sample import Sample
from pymoo_trees.results.base import ModelBase
from pymoo_trees.results.inference import known, summary
from pymoo_trees.results.inference.measurements import checked_measurements
from pymoo_trees.results.inference.solving import solve
from pymoo_trees.statistics.likelihood import Counts, Squared
from pymoo_trees.statistics.noise import Noise, Observations
from pymoo_trees.statistics.noise_choice import is_overdispersed, row_codes

_NESTED = 1e-8  # of the spread of a formula's predictions: another that comes this close contains it
_MOST_ROWS = 500  # on which that is tried


def compare_models(
    models: Sequence[ModelBase | str], X: Any, y: Any, *, loss: str | None = None, **noise: Any
) -> pd.DataFrame:
    """A row for each of the rival `models`, which were fitted to these rows. A formula as text is fitted first.

    The columns are `formula`, `constants`, `description_length`, `aic` and `bic`, of which less is better, and:

    `nested_in_it`, `p_nested`
        The row of the largest rival that is a special case of this one, and the chance of so large a gain over it if
        that rival were true. It is an F-test or, where the noise's size is known, a likelihood ratio.
    `p_lack_of_fit`
        Where rows have identical inputs: the chance of missing their means by so much, if this formula were true.

    `loss` is the models' own by default. `sigma`, `sample_weight`, `groups`, `exposure` and `noise` are as in
    `fit_formula`. All rivals are judged under the correlation that the closest one leaves.
    """
    if isinstance(models, str | ModelBase) or not len(models):
        raise InputError("Give a list of models, or of formulas as text.")
    loss = loss or _shared_loss([each for each in models if not isinstance(each, str)])
    fitted = [
        known.fit_text(each, X, y, None, None, loss=loss, **noise) if isinstance(each, str) else each for each in models
    ]
    table = Table(X)
    measured = checked_measurements(y, table.n_rows, loss=loss, **noise)
    if measured.observations.likelihood.is_robust or callable(loss) or len(measured.targets) > 1:
        raise InputError("These tests need one target, and the loss 'squared', 'relative', 'poisson' or 'binomial'.")
    formulas = [model.formula for model in fitted]
    samples = [known.sample_for(formula, table, measured) for formula in formulas]
    plain = measured.observations
    with np.errstate(all="ignore"):
        predictions = [sample.predictions(formula) for sample, formula in zip(samples, formulas, strict=True)]
        best = int(np.argmin([plain.loss(each) for each in predictions]))
        inputs = np.hstack([sample.matrix[:, columns_of(each)] for sample, each in zip(samples, formulas, strict=True)])
        chosen = known.with_times(samples[best], table, measured.is_kept).choose_noise(formulas[best]).observations
        tested = plain.under(correlation=chosen.noise.correlation)
        rivals = [_Rival(*each, tested) for each in zip(formulas, samples, strict=True)]
        rows = [
            {
                "formula": summary.named_formula(model),
                "constants": rival.n_constants,
                "description_length": description_length(rival.formula, replace(rival.sample, observations=chosen)),
                "aic": 2 * rival.nats + 2 * rival.n_constants,
                "bic": 2 * rival.nats + math.log(len(plain.y)) * rival.n_constants,
                **_nested_test(rival, rivals),
                "p_lack_of_fit": _lack_of_fit(rival, row_codes(inputs)),
            }
            for model, rival in zip(fitted, rivals, strict=True)
        ]
    return pd.DataFrame(rows).astype({"nested_in_it": "Int64"})


def _shared_loss(models: list[ModelBase]) -> str:
    if not all(isinstance(model, ModelBase) and model.classes is None for model in models):
        raise InputError("Only regression models, and formulas as text, can be compared.")
    fits = [model.uncertainty for model in models if model.uncertainty is not None]
    losses = sorted({"squared" if fit.is_weighting_chosen else fit.loss for fit in fits})
    if len(losses) > 1:
        raise InputError(f"The models were fitted by different losses: {', '.join(losses)}. Choose one, as loss=.")
    return losses[0] if losses else "squared"


class _Rival:
    """`squares` is the sum of the squared deviance residuals, whitened. `nats` is the negative log-likelihood."""

    def __init__(self, formula: Formula, sample: Sample, observations: Observations) -> None:
        self.formula, self.sample, self.observations = formula, sample, observations
        self.n_constants, count = len(formula.parameters.values), len(sample)
        self.predictions = sample.predictions(formula)
        noise, correlation = observations.noise, observations.noise.correlation
        self.squares = count * observations.loss(self.predictions)
        if noise.found_correlation is not None:
            program, values = sample.program(formula), formula.parameters.values
            residuals, correlation = observations.decorrelated(
                self.predictions, observations.least_loss, lambda factors: program.jacobian(values, factors)
            )
            self.squares = float(residuals @ residuals) + count * observations.least_loss
        # The variance of a mean row, if it is known.
        self.variance = noise.count_unit / observations.mean_weight
        is_counted = isinstance(noise.likelihood, Counts)
        self.nats = 0.0 if correlation is None else 0.5 * correlation.log_determinant
        if noise.found_correlation is None and (is_counted or noise.is_known):
            self.nats += 0.5 * self.squares / self.variance + observations.saturated_nats
        else:
            self.nats += count * noise.likelihood.nats(observations.y, self.squares / count) + observations.unevenness
        pearson = observations.unit_weights @ (
            (observations.y - self.predictions) ** 2 / noise.likelihood.variances(self.predictions).clip(1e-300)
        )
        is_wider = is_counted and noise.is_open and is_overdispersed(pearson / self.variance, count - self.n_constants)
        self.has_known_scale = (is_counted or noise.is_known) and not is_wider

    def contains(self, other: _Rival) -> bool:
        """Whether some constants make this formula equal to the other in the rows."""
        rows = np.random.default_rng(0).permutation(len(self.sample))[:_MOST_ROWS]
        wanted = other.predictions[rows]
        copy = replace(self.sample.take(rows), observations=Observations(wanted, Noise(Squared())))
        allowed = _NESTED * max(wanted.var(), _NESTED * np.mean(wanted**2))
        is_guessed = np.ones(self.n_constants, bool)
        return any(solve(self.formula, copy, each).loss <= allowed for each in (is_guessed, ~is_guessed))


def _nested_test(rival: _Rival, rivals: list[_Rival]) -> dict[str, Any]:
    smaller = [at for at, other in enumerate(rivals) if other.n_constants < rival.n_constants]
    smaller.sort(key=lambda at: (-rivals[at].n_constants, rivals[at].nats))
    at = next((at for at in smaller if rival.contains(rivals[at])), None)
    if at is None:
        return {"nested_in_it": None, "p_nested": math.nan}
    other, observations = rivals[at], rival.observations
    added, count = rival.n_constants - other.n_constants, float(len(observations.y))
    if observations.noise.found_correlation is not None:  # a likelihood ratio, as an F on the effective rows
        count = max(count * observations.effective_share, rival.n_constants + 1)
        gain = math.expm1(2 * (other.nats - rival.nats) / count)
    elif rival.has_known_scale:
        return {"nested_in_it": at, "p_nested": chdtrc(added, max(other.squares - rival.squares, 0.0) / rival.variance)}
    else:
        gain = np.divide(other.squares, rival.squares) - 1
    dof = count - rival.n_constants
    return {"nested_in_it": at, "p_nested": fdtrc(added, dof, max(gain, 0.0) * dof / added)}


def _lack_of_fit(rival: _Rival, cells: np.ndarray) -> float:
    observations, n_cells = rival.sample.observations, cells.max() + 1
    dof, pure_dof = n_cells - rival.n_constants, len(cells) - n_cells
    if dof < 1 or pure_dof < 1 or observations.noise.groups is not None or observations.noise.correlation is not None:
        return math.nan
    weights = observations.unit_weights
    means = np.bincount(cells, weights * observations.y) / np.bincount(cells, weights)
    pure, whole = (len(cells) * observations.loss(each) for each in (means[cells], rival.predictions))
    if rival.has_known_scale:
        return chdtrc(dof, max(whole - pure, 0.0) / rival.variance)
    return fdtrc(dof, pure_dof, np.divide(max(whole - pure, 0.0) / dof, pure / pure_dof))
