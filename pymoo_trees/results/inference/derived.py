"""Quantities that are worked out from a model's constants, with errors by the delta method."""

from __future__ import annotations

import re

import numpy as np
import pandas as pd

from pymoo_trees.errors import InputError, unknown
from pymoo_trees.formula.formula import Formula
from pymoo_trees.formula.inputs import Inputs
from pymoo_trees.formula.program import Program
from pymoo_trees.results.base import ModelBase
from pymoo_trees.results.inference import tables
from pymoo_trees.statistics.profiling import NEARLY_LINEAR
from pymoo_trees.trees.parser import parse_open_formula


def derived(model: ModelBase, text: str) -> pd.Series:
    constants, fit = tables.constants(model), model.uncertainty
    program, places = _program(text, constants.index.tolist())
    values = constants.value.to_numpy()[places]
    value = float(program.values(values)[0])
    if not np.isfinite(value):
        raise InputError(f"{text!r} has no finite value at the fitted constants.")
    stderr = low = high = np.nan
    if fit is not None:
        gradient = np.zeros(len(constants))
        gradient[places] = program.partials(values)[0]
        stderr = fit.covariance.error_of(gradient)
        low, high = value - fit.multiple() * stderr, value + fit.multiple() * stderr
    if len(places) == 1 and 0 < stderr < np.inf:
        ends = _carried_limits(program, values[0], *constants[["low", "high"]].to_numpy()[places[0]])
        if (abs(np.subtract(ends, [low, high])) > NEARLY_LINEAR * (high - value)).any():
            low, high = ends
    return pd.Series({"value": value, "stderr": stderr, "low": low, "high": high}, name=text)


def _program(text: str, labels: list[str]) -> tuple[Program, list[int]]:
    """The text as a formula in some of the constants, and their places among the `labels`."""
    places = {label: at for at, label in enumerate(labels)}

    def stand_in(match: re.Match[str]) -> str:
        """A level's name may hold anything, so the parser gets a plain name for it."""
        if match[0] not in labels:
            raise unknown("constant", match[0], labels)
        places[f"_level{places[match[0]]}"] = places[match[0]]
        return f"_level{places[match[0]]}"

    by_level = sorted((label for label in labels if not label.isidentifier()), key=len, reverse=True)
    pattern = "|".join([*(rf"(?<!\w){re.escape(label)}" for label in by_level), r"\w+\[[^]]*\]"])
    parsed = parse_open_formula(re.sub(pattern, stand_in, text) if isinstance(text, str) else text, [])
    for name, _ in parsed.constants:
        if name not in places:
            raise unknown("constant", name, labels)
    formula = Formula.written(parsed, Inputs([]))
    return Program(formula, np.empty((1, 0))), [places[name] for name, _ in parsed.constants]


def _carried_limits(program: Program, value: float, low: float, high: float) -> tuple[float, float]:
    """The least and the most that a function of one constant takes within that constant's limits.

    Past a pole, as 1/k has at 0, it has no limit.
    """
    ends = []
    for limit in np.clip([low, high], -1e300, 1e300):
        path = np.array([program.values(np.array([each]))[0] for each in np.linspace(value, limit, 65)])
        rises = np.nan_to_num(np.diff(path)) * np.sign(path[1] - path[0])
        has_pole = not np.isfinite(path).all() or rises.min() < -rises.max()
        ends += [np.copysign(np.inf, path[1] - path[0])] if has_pole else [path.min(), path.max()]
    return float(min(ends)), float(max(ends))
