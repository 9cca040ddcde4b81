"""Rules that choose one model from a front. Each gives every model a cost, and the least cost wins."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Protocol

import numpy as np

from pymoo_trees.errors import InputError, unknown
from pymoo_trees.results.base import ModelBase

Rule = str | Callable[[Any], Any]

OVERFLOW = 1e30  # the objectives of a candidate that overflowed
# Errors below this share of the front's largest are rounding noise, so they tie and the smallest formula wins.
EXACT_FIT = 1e-16
_TOO_CLOSE = 2.0  # nats, which is odds of about 7 to 1


class Candidates(Protocol):
    """What rules and pictures read of a `Front`."""

    F: np.ndarray
    ref_point: np.ndarray
    objective_names: tuple[str, ...]

    def __len__(self) -> int: ...
    def __iter__(self) -> Iterator[ModelBase]: ...
    def __getitem__(self, index: Any) -> Any: ...
    def hypervolume(self, ref_point: Any = None) -> float: ...
    def to_frame(self) -> Any: ...


def choose(front: Candidates, rule: Rule) -> Any:
    check_rule(rule)
    if callable(rule):
        chosen = rule(front)
        if not hasattr(chosen, "genome"):
            raise InputError(f"A rule must return a model of the front, not {chosen!r}.")
        return chosen
    costs = np.nan_to_num(RULES[rule](front), nan=np.inf, posinf=np.inf)
    return front[int(np.argmin(costs))]  # the front is smallest first, so the smallest wins a tie


def check_rule(rule: object) -> None:
    if not callable(rule) and not (isinstance(rule, str) and rule in RULES):
        raise unknown("rule", rule, RULES)


def errors(front: Candidates) -> np.ndarray:
    """The models' errors or, where they have none, as in a simulation, their first objective."""
    values = np.array([model.objectives.get("error", model.error) for model in front], float)
    return front.F[:, 0] if np.isnan(values).any() else values


def description_length(front: Candidates) -> np.ndarray:
    """Models that have none, such as those of a simulation or of an earlier release, are chosen as by "penalized"."""
    lengths = np.array([model.description_length for model in front], float)
    return penalized(front) if np.isnan(lengths).all() else lengths


def remarks(models: Sequence[ModelBase], chosen: ModelBase) -> list[str]:
    """Sentences on what the rows leave open."""
    sentences, lengths = [], np.array([model.description_length for model in models], float)
    if np.isnan(lengths).all():
        return []
    shortest = models[int(np.nanargmin(lengths))]
    rivals = [at for at, length in enumerate(lengths) if length < np.nanmin(lengths) + _TOO_CLOSE]
    if not shortest.features:
        sentences.append("These rows support nothing but a constant: no formula found in them does better than chance.")
    elif len(rivals) > 1:
        listed = f"{', '.join(map(str, rivals[:-1]))} and {rivals[-1]}"
        sentences.append(f"These rows cannot tell models {listed} apart. More rows, or a wider range, would.")
    return sentences


def penalized(front: Candidates) -> np.ndarray:
    values = errors(front)
    if not all(model.n_rows for model in front) or values.min() < 0:
        return values  # with no rows there is nothing to weigh size against
    if front[0].classes is not None:
        return np.array([classification_cost(model, error) for model, error in zip(front, values, strict=True)])
    values = np.maximum(values, max(EXACT_FIT * values.max(), np.finfo(float).tiny))
    return np.array([regression_cost(model, error) for model, error in zip(front, values, strict=True)])


def regression_cost(model: ModelBase, error: float) -> float:
    """Like Akaike's criterion. A node inside a term costs more, since the search chose it from many."""
    return model.n_rows * math.log(error) + model.formula_size + 1.5 * (model.size - len(model.outputs))


def classification_cost(model: ModelBase, error: float) -> float:
    """The error has a floor, or a model that already parts the classes would grow to become surer of itself."""
    if model.coefficients is not None:
        return math.log(error + 0.001) + model.size * 0.5 / model.n_rows
    return math.log(error + 0.1) + model.size * min(1 / 150, 10 / model.n_rows)


def knee(front: Candidates) -> np.ndarray:
    """With each objective scaled to [0, 1], the least sum lies farthest below the line between the extremes."""
    spans = np.ptp(front.F, axis=0)
    sums = ((front.F - front.F.min(axis=0)) / np.where(spans > 0, spans, 1)).sum(axis=1)
    return np.where(sums <= sums.min() + 1e-12, errors(front), np.inf)


def hypervolume(front: Candidates) -> np.ndarray:
    """The volume that only this model dominates."""
    import moocore  # pymoo's own hypervolume library; pymoo does not wrap this function

    if len(front) == 1:
        return np.zeros(1)
    return -moocore.hv_contributions(front.F, ref=front.ref_point)


def box(front: Candidates) -> np.ndarray:
    """The whole volume between the model and the reference point."""
    return -np.prod(front.ref_point - front.F, axis=1)


def validation(front: Candidates) -> np.ndarray:
    if any(model.validation_error is None for model in front):
        raise InputError("The rule 'validation' needs rows set aside. Fit an estimator with select='validation'.")
    return np.array([model.validation_error for model in front], float)


RULES: dict[str, Callable[[Candidates], np.ndarray]] = {
    "description_length": description_length,
    "penalized": penalized,
    "error": errors,
    "knee": knee,
    "hypervolume": hypervolume,
    "box": box,
    "validation": validation,
}
