"""A fit as a paper would report it: the formula, a table of constants, and what to beware of."""

from __future__ import annotations

import math
import textwrap
from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd
from scipy import special

from pymoo_trees.exports import text
from pymoo_trees.exports.reading import Reading
from pymoo_trees.exports.typed import typed_texts
from pymoo_trees.formula.formula import Formula
from pymoo_trees.formula.inputs import TimeColumn
from pymoo_trees.formula.units.parsing import PURE
from pymoo_trees.results.base import ModelBase
from pymoo_trees.results.inference import tables
from pymoo_trees.results.noise_words import LAWS, noise_sentences
from pymoo_trees.statistics.uncertainty import LEAST_DOF, Uncertainty
from pymoo_trees.trees.parser import one_line

MOST_ROWS = 60
HEADINGS = {"stderr": "std. error", "low": "95% low", "high": "95% high"}
_FAR = 100.0  # errors; a limit so far off is not written to the error's last place
_SURPRISE = 0.05  # a χ² in either tail of this size gets a sentence


def summary(model: ModelBase) -> str:
    facts = [] if model.uncertainty is None else list(fit_facts(model, model.uncertainty))
    width = max((len(name) for name, _ in facts), default=0)
    parts = [
        named_formula(model),
        _table(model),
        "\n".join(f"{name:{width}}  {value}" for name, value in facts),
        "\n".join(textwrap.fill(note, 100) for note in notes(model)),
    ]
    return "\n\n".join(filter(None, parts))


def named_formula(model: ModelBase) -> str:
    """The formula with its constants' names in place of their values, a line for each result."""
    lines = zip(model.result_names, named_results(model.formula), strict=True)
    return "\n".join(f"{one_line(name)} = {result}" for name, result in lines)


def named_results(formula: Formula) -> list[str]:
    if formula.expression.size > text.MAX_WRITTEN_SIZE:
        return [text.TOO_LONG] * len(formula.expression.roots)
    typed = [" ".join(each.split()) for each in typed_texts(formula)]
    return typed or text.TextPrinter(Reading.named(formula), 12 if formula.is_given else 6).equations()[1]


def missed_law(model: ModelBase) -> Iterator[str]:
    if model.uncertainty is not None and model.uncertainty.is_approximation:
        rmse = model.uncertainty.rmse[0]
        yield (
            f"The law was not found. This is only an approximation, with an RMSE of {rmse:.3g}: its misses follow a "
            "pattern, which noise would not. The front may hold finer ones, and more effort may find the law."
        )


def alarms(model: ModelBase) -> Iterator[str]:
    """What went wrong in the fit."""
    if (fit := model.uncertainty) is None:
        return
    if not fit.converged:
        yield "The fit did not converge, so trust neither the constants nor their errors. Try a guess or bounds."
    yield from missed_law(model)
    yield from model.cautions()
    if len(labels := np.array(model.formula.parameters.labels, object)[np.isinf(fit.covariance.stderr)]):
        yield f"Undetermined: {_listed(labels)}. Other values of these constants fit the rows equally well."


def notes(model: ModelBase) -> Iterator[str]:
    """Whatever a reader must know before believing the table of constants."""
    fit, parameters = model.uncertainty, model.formula.parameters
    yield from alarms(model)
    yield from map(one_line, model.inputs.legend(model.expression.inputs))
    yield from _expected_units(model)
    if (reason := tables.why_no_uncertainty(model)) is not None or fit is None:
        yield str(reason)
        return
    labels, values, stderr = np.array(parameters.labels, object), parameters.values, fit.covariance.stderr
    gaps = np.minimum(values - parameters.each("low"), parameters.each("high") - values)
    if (is_held := gaps <= 1e-6 * np.where(np.isfinite(stderr), stderr, abs(values))).any():
        yield f"At a bound: {_listed(labels[is_held])}. The errors are worked out as if there were no bounds."
    if shrunken := [constant.name for constant in parameters.constants if constant.shrinkage]:
        yield f"Shrunk towards 0: {_listed(shrunken)}. Each such value costs less than one degree of freedom."
    if model.classes is not None:
        yield "The errors are those of a logistic regression. The constants are shrunk a little, and so err towards 0."
    elif fit.dof.min() < LEAST_DOF and not fit.has_known_scale:
        yield "The constants use up all the rows, so none is left to measure the noise. Add rows, or give sigma."
    elif fit.has_known_scale and fit.dof.sum() >= LEAST_DOF:
        yield from _verdict(fit)
    yield from noise_sentences(model)
    if fit.profiled:
        names = _listed(labels[list(fit.profiled)])
        yield f"The limits of {names} are by profile likelihood, since the formula is too curved for symmetric ones."
    if fit.search_dof or not model.formula.is_given:
        yield "A search chose this form on these rows. The constants' errors take the form as given."
    else:
        yield "The errors take the form as given."


def _expected_units(model: ModelBase) -> Iterator[str]:
    if (units := model.inputs.units) is None:
        return
    by_name = dict(zip(model.inputs.columns, units.columns, strict=True))
    given = [(name, by_name[name]) for name in model.features]
    for verb, pairs in ("expects", given), ("gives", zip(model.result_names, units.targets, strict=True)):
        texts = [f"{name} {'as a pure number' if u.text == PURE else f'in {u.text}'}" for name, u in pairs if u]
        if texts:
            yield f"The formula {verb} {', '.join(map(one_line, texts))}."


def constant_rows(model: ModelBase) -> list[list[str]]:
    """The headings, and a row of text for each of the first `MOST_ROWS` constants."""
    constants = tables.constants(model)
    has_errors, has_units = constants.stderr.notna().any(), "units" in constants
    rows = [["constant", "value", *(HEADINGS.values() if has_errors else []), *["units"] * has_units]]
    for label, row in constants.head(MOST_ROWS).iterrows():
        cells = _cells(row.value, row.stderr, row.low, row.high)[: 4 if has_errors else 1]
        rows.append([one_line(label), *cells, *([one_line(row.units)] if has_units else [])])
    return rows


def training_ranges(model: ModelBase) -> pd.DataFrame:
    """A row for each column in use."""
    inputs, rows = model.inputs, []
    assert inputs.ranges is not None
    for at in map(inputs.columns.index, model.features):
        column = inputs.schema[at]
        ends = (math.nan, math.nan) if column.categories else inputs.ranges[inputs.column_of.index(at)].tolist()
        fill = math.nan if column.fill is None else column.fill
        unit = inputs.units and inputs.units.columns[at]
        meaning = column.meaning if isinstance(column, TimeColumn) else unit and unit.text
        rows.append([column.name, meaning, *ends, fill, _listed(column.categories) or None])
    table = pd.DataFrame(rows, columns=["column", "units", "lowest", "highest", "a gap counts as", "categories"])
    return table.dropna(axis=1, how="all")


def _table(model: ModelBase) -> str:
    rows, count = constant_rows(model), len(model.formula.parameters.values)
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = ["  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]).rstrip() for row in rows]
    if count > MOST_ROWS:
        lines.append(f"and {count - MOST_ROWS:,} more, in the model's constants")
    return "\n".join(lines) if count else ""


def _cells(value: float, stderr: float, low: float, high: float) -> list[str]:
    """The error has three digits, and the others end at the same place."""
    if not (math.isfinite(stderr) and math.isfinite(value)):
        return [f"{value:.6g}", "undetermined" if math.isinf(stderr) else "", "", ""]
    if stderr <= 1e-12 * abs(value):
        return [f"{value:.12g}", f"{stderr:.2g}", f"{low:.12g}", f"{high:.12g}"]
    if max(abs(low - value), abs(high - value)) > _FAR * stderr:  # by profile
        return [f"{value:.4g}", *(f"{number:.3g}" for number in (stderr, low, high))]
    last = math.floor(math.log10(stderr)) - 2
    first = math.floor(math.log10(max(abs(value), stderr)))
    if -5 < first < 7 and last < 3:
        return [f"{number:z.{max(-last, 0)}f}" for number in (value, stderr, low, high)]
    return [f"{number / 10.0**first:z.{first - last}f}e{first:+03}" for number in (value, stderr, low, high)]


def fit_facts(model: ModelBase, fit: Uncertainty) -> Iterator[tuple[str, str]]:
    def each(values: np.ndarray, style: str = ".4g") -> str:
        return ", ".join(f"{value:{style}}" for value in values)

    yield "rows", f"{fit.n_rows:,.0f}"
    if model.classes is not None:
        return
    has_lost_freedom = math.isfinite(fit.effective_dof) and round(fit.free_dof()) < round(fit.dof.min())
    effective = f" ({fit.free_dof():,.0f} effective)" if has_lost_freedom else ""
    yield "degrees of freedom", ", ".join(f"{dof:,.1f}".removesuffix(".0") for dof in fit.dof) + effective
    yield "loss", fit.loss + ("" if math.isnan(fit.quantile) else f" at {fit.quantile:g}")
    if not math.isnan(fit.chi_squared):
        chance = f" (p = {_chance(fit):.2g})" if fit.dof.sum() >= LEAST_DOF else ""
        yield "χ²", f"{fit.chi_squared:.5g} on {round(fit.dof.sum(), 1):.10g} degrees of freedom{chance}"
    elif np.isfinite(fit.noise).all() and not len(fit.tails):
        share = math.sqrt(fit.noise[0])
        if len(fit.noise) > 1:
            yield "residual std. dev.", each(np.sqrt(fit.noise))
        elif fit.loss == "mixed":
            yield "noise", f"{share * fit.floor:.3g} and {100 * share:.3g}% of the value, added in quadrature"
        elif fit.floor:
            yield "noise", f"{share:.3g}*({fit.floor:.3g} + |value|)^{fit.power / 2:g}"
        elif fit.loss == "relative" or fit.power == 2:
            yield "noise", f"{100 * share:.3g}% of the value"
        else:
            yield "residual std. dev.", each(np.sqrt(fit.noise))
    weighted = " (weighted by 1/sigma²)" if not math.isnan(fit.chi_squared) and fit.loss == "squared" else ""
    if np.isfinite(fit.r_squared).all():
        yield "R²", each(fit.r_squared, ".6g" if fit.r_squared.max() > 0.999 else ".4f") + weighted
    yield "RMSE", each(fit.rmse) + weighted
    yield "RMSE on new rows", f"{math.sqrt(model.expected_error):.4g} (expected)"
    if math.isfinite(model.description_length):
        yield "description length", f"{model.description_length:,.1f} nats"


def _chance(fit: Uncertainty) -> float:
    """Of a χ² at least this large."""
    return special.chdtrc(fit.dof.sum(), fit.chi_squared)


def _verdict(fit: Uncertainty) -> Iterator[str]:
    chance, ratio = _chance(fit), math.sqrt(fit.chi_squared / fit.dof.sum())
    source = LAWS[fit.loss]
    if chance < _SURPRISE:
        yield (
            f"χ² is high: the scatter is {ratio:.3g} times what {source} explains. Either the form misses"
            " something, or the noise is larger, and the errors should be multiplied by that."
        )
    elif chance > 1 - _SURPRISE:
        yield f"χ² is low: the scatter is {ratio:.2g} times what {source} explains, so the errors may be too large."


def _listed(names: Sequence[str] | np.ndarray) -> str:
    return ", ".join(map(one_line, names[:12])) + (f" and {len(names) - 12:,} more" if len(names) > 12 else "")
