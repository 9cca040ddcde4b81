"""A fitted curve among its rows, with its bands and the residuals."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from pymoo_trees.plots.style import BLUE, GREEN, INK, PURPLE, RED, label_axes, plain
from pymoo_trees.statistics.domain import Domain

COLOURS = (BLUE, RED, GREEN, PURPLE, "#dd8a00", "#0aa5b5", "#8c564b")
_MARKERS = "os^Dv<>"
_MEAN_ALPHA, _ROWS_ALPHA = 0.25, 0.09


class Rows(NamedTuple):
    """`groups` has each row's place in `group_names`. Noise that `is_proportional` is shown as a share of the value."""

    target: str
    y: np.ndarray
    predictions: np.ndarray
    sigma: np.ndarray | None
    groups: np.ndarray
    group_names: Sequence[str]
    is_proportional: bool


class Curve(NamedTuple):
    """Each band, of the mean and of new rows, is a row of lower limits and a row of upper ones."""

    x: np.ndarray
    y: np.ndarray
    mean_band: np.ndarray | None
    rows_band: np.ndarray | None


class Panel(NamedTuple):
    """The rows and a curve for each group, along one input. With `labels`, x counts its categories."""

    name: str
    x: np.ndarray
    y: np.ndarray
    curves: Sequence[Curve]
    is_logarithmic: bool = False
    labels: Sequence[str] | None = None


def draw_fit(figure: Figure | None, rows: Rows, panels: Sequence[Panel], note: str) -> Figure:
    """One input has its residuals below it. Several have a panel each, and a last one for the residuals."""
    if figure is None:
        from matplotlib import pyplot

        figure = pyplot.figure()
    figure.set_layout_engine("constrained")
    if len(panels) == 1:
        figure.set_size_inches(6.4, 5.4)
        axes = list(figure.subplots(2, sharex=True, height_ratios=[3, 1]))
        _draw_residuals(axes[1], rows, _spread(panels[0], rows), panels[0].name)
    else:
        count = len(panels) + 1
        width = count if count < 4 else 2 if count == 4 else 3 if count in (5, 6, 9) else 4
        height = math.ceil(count / width)
        figure.set_size_inches(max(3.1 * width, 6.4), 2.6 * height + 0.9)
        axes = [figure.add_subplot(height, width, at + 1) for at in range(count)]
        _draw_residuals(axes[-1], rows, rows.predictions, f"predicted {rows.target}")
        axes[-1].set_xscale("log" if suits_logarithms(rows.predictions) else "linear")
    for at, (ax, panel) in enumerate(zip(axes, panels, strict=False)):
        is_first = len(panels) == 1 or at % width == 0
        label_axes(ax, panel.name if len(panels) > 1 else "", rows.target if is_first else "")
        _draw_panel(ax, rows, panel)
        if panel.labels is not None:
            is_long = sum(map(len, panel.labels)) > (60 if len(panels) == 1 else 24)
            slant: dict[str, Any] = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"} if is_long else {}
            lowest = axes[1] if len(panels) == 1 else ax
            lowest.set_xticks(range(len(panel.labels)), [plain(label, 14) for label in panel.labels], size=8, **slant)
    if panels:
        _share_heights(axes[:-1], rows, panels)
        _add_legend(figure, rows, panels[0])
    if note:
        figure.suptitle(note[0].upper() + note[1:], size=9, wrap=True)
    return figure


def _draw_panel(ax: Axes, rows: Rows, panel: Panel) -> None:
    for group, (curve, colour) in enumerate(zip(panel.curves, COLOURS, strict=False)):
        if panel.labels is not None:
            x = curve.x + _shift(group, len(panel.curves))
            half = 0.35 / len(panel.curves)
            ax.hlines(curve.y, x - half, x + half, color=colour, linewidth=1.8, zorder=3)
        else:
            ax.plot(curve.x, curve.y, color=colour, linewidth=1.6, zorder=3)
        for band, alpha in _bands(curve, rows):
            low, high = np.where(np.isfinite(band), band, np.nan)
            if panel.labels is not None:
                ax.bar(x, high - low, 2 * half, low, color=colour, alpha=alpha, linewidth=0)
            else:
                ax.fill_between(curve.x, low, high, color=colour, alpha=alpha, linewidth=0)
    _draw_rows(ax, rows, _spread(panel, rows), panel.y, rows.sigma)
    if panel.is_logarithmic:
        ax.set_xscale("log")


def _bands(curve: Curve, rows: Rows) -> list[tuple[np.ndarray, float]]:
    """The band of new rows would hide other groups' bands, and says less than error bars do."""
    is_plain = len(rows.group_names) == 1 and rows.sigma is None
    bands = (curve.mean_band, _MEAN_ALPHA), (curve.rows_band if is_plain else None, _ROWS_ALPHA)
    return [(band, alpha) for band, alpha in bands if band is not None]


def _draw_rows(ax: Axes, rows: Rows, x: np.ndarray, y: np.ndarray, sigma: np.ndarray | None) -> None:
    size, alpha = (4.5, 0.9) if len(y) <= 60 else (3.0, 0.55) if len(y) <= 400 else (2.0, 0.35)
    for group in range(len(rows.group_names)):
        own = (rows.groups == group) & np.isfinite(x) & np.isfinite(y)
        colour = COLOURS[group] if len(rows.group_names) > 1 else INK
        style: dict[str, Any] = {"markersize": size, "markeredgewidth": 0, "elinewidth": 0.8, "alpha": alpha}
        errors = None if sigma is None else sigma[own]
        ax.errorbar(x[own], y[own], errors, fmt=_MARKERS[group], color=colour, rasterized=len(y) > 400, **style)


def _draw_residuals(ax: Axes, rows: Rows, x: np.ndarray, name: str) -> None:
    with np.errstate(all="ignore"):
        unit = abs(rows.predictions) / 100 if rows.is_proportional else 1.0
        _draw_rows(ax, rows, x, (rows.y - rows.predictions) / unit, None if rows.sigma is None else rows.sigma / unit)
    ax.axhline(0, color=INK, linewidth=0.8)
    label_axes(ax, name, "residual (%)" if rows.is_proportional else "residual")


def _spread(panel: Panel, rows: Rows) -> np.ndarray:
    """The rows of one category stand side by side."""
    if panel.labels is None:
        return panel.x
    count = len(rows.group_names)
    return panel.x + _shift(rows.groups, count) + (np.arange(len(panel.x)) * 0.6180339887 % 1 - 0.5) * 0.5 / count


def _shift(group: Any, count: int) -> Any:
    return (group - (count - 1) / 2) * 0.8 / count


def _share_heights(axes: Sequence[Axes], rows: Rows, panels: Sequence[Panel]) -> None:
    """All panels have one scale, so that effects compare. The rows set it: a pole or a wide band would flatten them."""
    values = np.concatenate([panel.y for panel in panels])
    if not len(values := values[np.isfinite(values)]):
        return
    is_logarithmic = suits_logarithms(values) and (rows.is_proportional or any(each.is_logarithmic for each in panels))
    if is_logarithmic:
        values = np.log(values)
    elif rows.sigma is not None:
        values = np.array([values.min() - np.median(rows.sigma), values.max() + np.median(rows.sigma)])
    margin = 0.1 * (np.ptp(values) or abs(values[0]) or 1.0)
    ends = np.array([values.min() - margin, values.max() + margin])
    for ax in axes:
        ax.set_ylim(*(np.exp(ends) if is_logarithmic else ends))
        ax.set_yscale("log" if is_logarithmic else "linear")


def suits_logarithms(values: np.ndarray) -> bool:
    """Whether values span decades, and fill them: evenly spread ones may also come close to 0."""
    domain = Domain(values.min(keepdims=True), values.max(keepdims=True))
    return bool(domain.low[0] > 0 and domain.is_logarithmic[0] and np.median(values) < domain.high[0] / 4)


def _add_legend(figure: Figure, rows: Rows, panel: Panel) -> None:
    names, is_grouped = rows.group_names, len(rows.group_names) > 1
    handles: list[Any] = [
        Line2D(
            [],
            [],
            color=COLOURS[at],
            marker=_MARKERS[at] if is_grouped else "",
            markersize=4,
            label=f" {plain(name or 'fit', 30)}",
        )
        for at, name in enumerate(names)
    ]
    for _, alpha in _bands(panel.curves[0], rows):
        label = "95% band of the mean" if alpha == _MEAN_ALPHA else "95% band of new rows"
        handles.append(Patch(color=INK if is_grouped else BLUE, alpha=alpha, linewidth=0, label=label))
    figure.legend(handles=handles, loc="outside lower center", ncols=min(len(handles), 3), frameon=False, fontsize=9)
