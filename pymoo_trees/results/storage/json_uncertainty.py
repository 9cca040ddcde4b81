"""A fit's uncertainty as JSON data."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np

from pymoo_trees.errors import InputError, unknown
from pymoo_trees.formula.formula import Formula
from pymoo_trees.results.storage.json_trees import (
    expect,
    expect_index,
    expect_list,
    number_from_json,
    number_to_json,
    numbers_from_json,
)
from pymoo_trees.statistics.correction import MOST_CONSTANTS, MOST_INPUTS, Correction, Polynomials
from pymoo_trees.statistics.covariance import MOST_CORRELATED, Covariance
from pymoo_trees.statistics.likelihood import REGRESSION_LOSSES
from pymoo_trees.statistics.uncertainty import N_QUANTILES, TAIL_SCORES, Dependence, Uncertainty

_NUMBERS = ("n_rows", "search_dof", "mean_weight", "chi_squared", "quantile")
_LATER_NUMBERS = ("power", "floor", "trials", "effective_dof")
_SWITCHES = ("skewed", "overdispersed", "approximation")
_LOSSES = (*REGRESSION_LOSSES, "power", "mixed", "custom", "log_loss")
_DEPENDENCES = ("serial", "replicates", "groups")
_BY_TARGET = ("noise", "dof", "rmse", "r_squared")


def uncertainty_to_json(fit: Uncertainty) -> dict[str, Any]:
    data: dict[str, Any] = {
        "loss": fit.loss,
        "converged": fit.converged,
        **{name: number_to_json(getattr(fit, name)) for name in (*_NUMBERS, *_LATER_NUMBERS)},
        **{name: getattr(fit, f"is_{name}") for name in _SWITCHES},
        **{name: _listed(getattr(fit, name)) for name in (*_BY_TARGET, "tails")},
        **_covariance_to_json(fit.covariance),
        "profiled": [{"constant": at, "limits": _listed(ends)} for at, ends in fit.profiled.items()],
        "gaps": [{"column": at, "quantiles": _listed(quantiles)} for at, quantiles in fit.gaps.items()],
    }
    if fit.dependence is not None:
        data["dependence"] = fit.dependence._asdict()
    if fit.correction is not None:
        polynomials = fit.correction.polynomials
        data["correction"] = {
            "columns": list(polynomials.columns),
            "edges": _listed(polynomials.edges.ravel()),
            "shifts": _listed(fit.correction.shifts),
            **_covariance_to_json(fit.correction.covariance),
        }
    return data


def uncertainty_from_json(data: dict[str, Any], formula: Formula, is_system: bool = False) -> Uncertainty:
    loss, n_targets = expect(data.get("loss"), str, "the loss"), len(formula.expression.roots)
    if is_system:  # only the measured states have noise
        n_targets = len(expect(data.get("dof"), list, "the fit's dof")) or 1
    if loss not in _LOSSES:
        raise unknown("loss", loss, _LOSSES)
    n_tails = 1 + len(TAIL_SCORES) if loss in REGRESSION_LOSSES and REGRESSION_LOSSES[loss].is_robust else 0
    n_values, n_columns = len(formula.parameters.values), len(formula.inputs.columns)
    if loss == "mixed" and "floor" not in data:
        data = data | {"floor": data.get("knee")}
    names = [*_NUMBERS, *(name for name in _LATER_NUMBERS if name in data)]
    fields: dict[str, Any] = {name: number_from_json(data.get(name), f"the fit's {name}") for name in names}
    fields |= {f"is_{name}": expect(data.get(name, False), bool, name) for name in _SWITCHES}
    for name, count in (dict.fromkeys(_BY_TARGET, n_targets) | {"tails": n_tails}).items():
        fields[name] = np.array(numbers_from_json(data.get(name), count, f"the fit's {name}"))
    covariance = _covariance(data, n_values)
    sizes = [fields[name] for name in (*names, "noise", "dof")]
    if (np.hstack([*sizes, covariance.stderr]) < 0).any() or (loss == "mixed" and not 0 < fields["floor"] < np.inf):
        raise InputError("a fit's errors, weights and degrees of freedom cannot be negative.")
    fields["profiled"] = {
        expect_index(each.get("constant"), n_values, "a profiled constant"): tuple(
            numbers_from_json(each.get("limits"), 2, "a constant's limits")
        )
        for each in expect_list(data.get("profiled", []), dict, "the profiled constants", n_values)
    }
    fields["gaps"] = {
        expect_index(each.get("column"), n_columns, "a column with gaps"): np.array(
            numbers_from_json(each.get("quantiles"), N_QUANTILES, "a column's quantiles")
        )
        for each in expect_list(data.get("gaps", []), dict, "the columns with gaps", n_columns)
    }
    if "dependence" in data:
        fields["dependence"] = _dependence(expect(data["dependence"], dict, "the dependence"), n_columns)
    if "correction" in data:
        fields["correction"] = _correction(expect(data["correction"], dict, "the correction"), formula)
    return Uncertainty(loss, covariance, converged=expect(data.get("converged"), bool, "converged"), **fields)


def _dependence(data: dict[str, Any], n_columns: int) -> Dependence:
    if data.get("kind") not in _DEPENDENCES:
        raise unknown("kind of dependence", data.get("kind"), _DEPENDENCES)
    return Dependence(
        data["kind"],
        number_from_json(data.get("strength"), "the dependence's strength"),
        number_from_json(data.get("effective_rows"), "the effective rows"),
        data.get("column") and expect_index(data["column"], n_columns, "the dependence's column"),
        expect_index(data.get("n_groups"), 2**63, "n_groups"),
    )


def _correction(data: dict[str, Any], formula: Formula) -> Correction:
    listed = expect_list(data.get("columns"), int, "the correction's columns", MOST_INPUTS)
    columns = tuple(expect_index(at, len(formula.inputs.columns), "a column of the correction") for at in listed)
    edges = numbers_from_json(data.get("edges"), 2 + 2 * len(columns), "the correction's edges")
    polynomials = Polynomials(columns, np.reshape(edges, (-1, 2)))
    count = len(formula.parameters.values) + len(polynomials)
    if "root" not in data or len(formula.expression.roots) > 1 or len(formula.parameters.values) > MOST_CONSTANTS:
        raise InputError(f"a correction needs a root, one target, and at most {MOST_CONSTANTS} constants.")
    shifts = np.array(numbers_from_json(data.get("shifts"), count, "the correction's shifts"))
    return Correction(polynomials, shifts, _covariance(data, count))


def _covariance_to_json(covariance: Covariance) -> dict[str, Any]:
    data: dict[str, Any] = {"stderr": _listed(covariance.stderr)}
    if covariance.root is not None and covariance.blind is not None:
        data["root"] = [_listed(column[at:]) for at, column in enumerate(covariance.root.T)]
        data["blind"] = [_listed(column) for column in covariance.blind.T]
    return data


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
