"""Models and fronts as pictures, and as HTML for notebooks and reports."""

from __future__ import annotations

from html import escape
from typing import TYPE_CHECKING, Any

import numpy as np

from pymoo_trees.errors import InputError
from pymoo_trees.exports import html
from pymoo_trees.exports.text import TOO_LONG
from pymoo_trees.exports.typed import as_typed
from pymoo_trees.plots.graph_layout import arrange
from pymoo_trees.plots.graph_svg import graph_svg
from pymoo_trees.plots.style import axes_or_new
from pymoo_trees.results.base import ModelBase
from pymoo_trees.results.rules import OVERFLOW, Candidates

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_LARGEST_PICTURE = 60.0  # inches
_LARGEST_OPEN_FORMULA = 40  # nodes; in a front's table, a longer formula is a click away
_TABLE_STYLE = ".pt-front :is(th, td) { padding: 0 .6em; text-align: right; } .pt-front .pt-formula { margin: 0; }"


def plot_model(model: ModelBase, ax: Axes | None) -> Axes:
    from pymoo_trees.plots.graph import draw_graph

    layout = arrange(model.graph())
    inches = np.array([layout.width, layout.height]) / 72
    if ax is None:
        ax = axes_or_new(None, tuple(inches * min(1.0, _LARGEST_PICTURE / inches.max())))
        ax.set_position((0, 0, 1, 1))
    return draw_graph(ax, layout)


def plot_front(
    front: Candidates,
    ax: Axes | None,
    *,
    chosen: ModelBase | None = None,
    hypervolume: bool = False,
    ref_point: Any = None,
    others: Any = None,
) -> Axes:
    from pymoo_trees.plots import fronts

    F, names = front.F, front.objective_names
    if others is not None:
        others = np.asarray(others, float)
        if others.ndim != 2 or others.shape[1] != len(names):
            raise InputError(f"others needs a row for each solution and a column for each of {list(names)}.")
        others = others[(others < OVERFLOW).all(axis=1)]
    if getattr(ax, "name", "") == "3d" and len(names) != 3:
        raise InputError(f"3-D axes need three objectives, and this front has {len(names)}.")
    at = None if chosen is None else position(front, chosen)
    if not hypervolume and ref_point is None:
        return fronts.draw_front(axes_or_new(ax), F, names, at, others)
    if len(names) != 2:
        raise InputError(f"The hypervolume plot needs two objectives, and this front has {len(names)}.")
    volume = front.hypervolume(ref_point)
    point = np.ravel(front.ref_point if ref_point is None else ref_point).astype(float)
    return fronts.draw_hypervolume(axes_or_new(ax), F, names, point, volume, at, others)


def position(front: Candidates, model: ModelBase) -> int:
    if model not in (models := list(front)):
        raise InputError("The chosen model is not a member of this front.")
    return models.index(model)


def formula_html(model: ModelBase) -> str:
    """A known formula is shown with its constants' names, and then with their values."""
    if model.is_too_long:
        return f"<p>{TOO_LONG}</p>"
    names = list(map(str, model.classes.tolist())) if model.has_two_classes else model.result_names
    named = None if model.is_folded else as_typed(model.formula, in_names=True)
    return (html.formula(named, names) if named else "") + html.formula(model.short_reading, names, model.digits)


def drawing_svg(model: ModelBase) -> str:
    return graph_svg(arrange(model.graph()))


def model_html(model: ModelBase) -> str:
    facts = [f"size {model.size}", f"formula size {model.formula_size:,}"]
    facts += [] if np.isnan(model.error) else [f"error {model.error:.4g}"]
    drawing = f"<details><summary>{', '.join(facts)}; draw the trees</summary>{drawing_svg(model)}</details>"
    return f"<div><style>{html.STYLE}</style>{formula_html(model)}{drawing}</div>"


def front_html(front: Candidates) -> str:
    frame = front.to_frame().drop(columns="formula")
    head = "".join(f"<th>{escape(name)}</th>" for name in frame)
    rows = [f'<tr><th></th>{head}<th style="text-align: left">formula</th></tr>']
    for (at, *values), model in zip(frame.itertuples(name=None), front, strict=True):
        formula = formula_html(model)
        if (
            model.short_reading.expression.size > _LARGEST_OPEN_FORMULA
            or model.short_reading.tables
            or model.classes is not None
        ):
            formula = f"<details><summary>{escape(inputs_used(model))}</summary>{formula}</details>"
        cells = "".join(f"<td>{value:{'d' if isinstance(value, int) else '.4g'}}</td>" for value in values)
        rows.append(f'<tr><th>{at}</th>{cells}<td style="text-align: left">{formula}</td></tr>')
    return f"<div><style>{html.STYLE}{_TABLE_STYLE}</style><table class='pt-front'>{''.join(rows)}</table></div>"


def summary(model: ModelBase) -> str:
    """One line for a table: the formula, a system's rates, or else the columns that several formulas use."""
    if model.in_a_cell:
        return model.in_a_cell
    if len(model.reading.expression.roots) > 1:
        return inputs_used(model)
    return model.in_one_line.split("]) = ", 1)[-1] if model.has_two_classes else model.in_one_line


def inputs_used(model: ModelBase) -> str:
    names = model.features
    more = f" and {len(names) - 8} more" if len(names) > 8 else ""
    return f"uses {', '.join(names[:8])}{more}" if names else "constant"
