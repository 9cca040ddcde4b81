"""A fit's uncertainty as JSON data."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np

from pymoo_trees.errors import InputError, unknown
from pymoo_trees.formula.formula import Formula
from pymoo_trees.results.storage.json_trees import (
    expect,
    expect_list,
    number_from_json,
    number_to_json,
    numbers_from_json,
)
from pymoo_trees.statistics.covariance import MOST_CORRELATED, Covariance
from pymoo_trees.statistics.likelihood import REGRESSION_LOSSES
from pymoo_trees.statistics.uncertainty import TAIL_SCORES, Uncertainty

_NUMBERS = ("n_rows", "search_dof", "mean_weight", "chi_squared", "quantile")
_BY_TARGET = ("noise", "dof", "rmse", "r_squared")


def uncertainty_to_json(fit: Uncertainty) -> dict[str, Any]:
    covariance = fit.covariance
    data: dict[str, Any] = {
        "loss": fit.loss,
        "converged": fit.converged,
        **{name: number_to_json(getattr(fit, name)) for name in _NUMBERS},
        **{name: _listed(getattr(fit, name)) for name in (*_BY_TARGET, "tails")},
        "stderr": _listed(covariance.stderr),
    }
    data |= {"knee": number_to_json(fit.knee)} if fit.loss == "mixed" else {}
    data |= {"noise_chosen": True} if fit.is_noise_chosen else {}
    if covariance.root is not None and covariance.blind is not None:
        data["root"] = [_listed(column[at:]) for at, column in enumerate(covariance.root.T)]
        data["blind"] = [_listed(column) for column in covariance.blind.T]
    return data


def uncertainty_from_json(data: dict[str, Any], formula: Formula) -> Uncertainty:
    loss, n_targets = expect(data.get("loss"), str, "the loss"), len(formula.expression.roots)
    if loss not in (losses := [*REGRESSION_LOSSES, "mixed", "custom"]):
        raise unknown("loss", loss, losses)
    n_tails = 1 + len(TAIL_SCORES) if loss in REGRESSION_LOSSES and REGRESSION_LOSSES[loss].is_robust else 0
    fields: dict[str, Any] = {name: number_from_json(data.get(name), f"the fit's {name}") for name in _NUMBERS}
    for name, count in (dict.fromkeys(_BY_TARGET, n_targets) | {"tails": n_tails}).items():
        fields[name] = np.array(numbers_from_json(data.get(name), count, f"the fit's {name}"))
    if loss == "mixed":
        fields["knee"] = number_from_json(data.get("knee"), "the noise's knee")
        if not 0 < fields["knee"] < np.inf:
            raise InputError("the noise's knee should be above 0.")
    is_chosen = expect(data.get("noise_chosen", False), bool, "noise_chosen")
    fields["is_noise_chosen"] = is_chosen and loss in ("squared", "relative", "mixed")
    covariance = _covariance(data, len(formula.parameters.values))
    sizes = [fields[name] for name in ("n_rows", "search_dof", "mean_weight", "chi_squared", "noise", "dof")]
    if (np.hstack([*sizes, covariance.stderr]) < 0).any():
        raise InputError("a fit's errors, weights and degrees of freedom cannot be negative.")
    return Uncertainty(loss, covariance, converged=expect(data.get("converged"), bool, "converged"), **fields)


def _covariance(data: dict[str, Any], count: int) -> Covariance:
    stderr = np.array(numbers_from_json(data.get("stderr"), count, "the standard errors"))
    if "root" not in data:
        return Covariance(stderr)
    if count > MOST_CORRELATED:
        raise InputError(f"a covariance is past the limit of {MOST_CORRELATED} constants.")
    columns = expect_list(data["root"], list, "the columns of root", count)
    root = [[0.0] * at + numbers_from_json(each, count - at, "a column of root") for at, each in enumerate(columns)]
    columns = expect_list(data.get("blind"), list, "the columns of blind", count)
    blind = [numbers_from_json(each, count, "a column of blind") for each in columns]
    return Covariance(stderr, np.reshape(root, (len(root), count)).T, np.reshape(blind, (len(blind), count)).T)


def _listed(values: Iterable[float]) -> list[float | str]:
    return list(map(number_to_json, values))
