"""A fitted curve among its rows, with its bands and the residuals."""

from __future__ import annotations

import datetime
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib import colormaps, dates
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from pymoo_trees.plots.style import BLUE, GREEN, GREY, INK, PURPLE, RED, label_axes, plain
from pymoo_trees.statistics.domain import Domain

COLOURS = (BLUE, RED, GREEN, PURPLE, "#dd8a00", "#0aa5b5", "#8c564b")
_MARKERS = "os^Dv<>"
_MOST_NAMED, _MOST_DOSES = 16, 12
_MEAN_ALPHA, _ROWS_ALPHA = 0.25, 0.09


class ShownRows(NamedTuple):
    """`groups` has each row's place in `group_names`. Noise that `is_proportional` is shown as a share of the value.

    The rows of each of the `subjects` are joined by a line.
    """

    target: str
    y: np.ndarray
    predictions: np.ndarray
    sigma: np.ndarray | None
    groups: np.ndarray
    group_names: Sequence[str]
    is_proportional: bool
    subjects: np.ndarray | None = None


class Curve(NamedTuple):
    """Each band, of the mean and of new rows, is a row of lower limits and a row of upper ones."""

    x: np.ndarray
    y: np.ndarray
    mean_band: np.ndarray | None
    rows_band: np.ndarray | None


class Panel(NamedTuple):
    """The rows and a curve for each group, along one input. With `labels`, x counts its categories.

    From `log_start` on, x has a logarithmic scale.
    """

    name: str
    x: np.ndarray
    y: np.ndarray
    curves: Sequence[Curve]
    log_start: float | None = None
    labels: Sequence[str] | None = None


def draw_fit(
    figure: Figure | None,
    rows: ShownRows,
    panels: Sequence[Panel],
    note: str,
    order: tuple[str, np.ndarray] | None = None,
) -> Figure:
    """One input has its residuals below it. Several have a panel each, and a last one for the residuals.

    Given the name and the values of an `order`, the residuals are joined in that order.
    """
    if figure is None:
        from matplotlib import pyplot

        figure = pyplot.figure()
    figure.set_layout_engine("constrained")
    if len(panels) == 1:
        figure.set_size_inches(6.4, 5.4)
        name, x = order or (panels[0].name, _spread(panels[0], rows))
        axes = list(figure.subplots(2, sharex=name == panels[0].name, height_ratios=[3, 1]))
    else:
        count = len(panels) + 1
        width = count if count < 4 else 2 if count == 4 else 3 if count in (5, 6, 9) else 4
        height = math.ceil(count / width)
        figure.set_size_inches(max(3.1 * width, 6.4), 2.6 * height + 0.9)
        axes = [figure.add_subplot(height, width, at + 1) for at in range(count)]
        name, x = order or (f"predicted {rows.target}", rows.predictions)
        axes[-1].set_xscale("log" if order is None and suits_logarithms(x) else "linear")
    _draw_residuals(axes[-1], rows, x, name, is_joined=order is not None)
    for at, (ax, panel) in enumerate(zip(axes, panels, strict=False)):
        is_first = len(panels) == 1 or at % width == 0
        label_axes(ax, panel.name if len(panels) > 1 or panel.name != name else "", rows.target if is_first else "")
        _draw_panel(ax, rows, panel)
        if panel.labels is not None:
            is_long = sum(map(len, panel.labels)) > (60 if len(panels) == 1 else 24)
            slant: dict[str, Any] = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"} if is_long else {}
            lowest = axes[1] if len(panels) == 1 and order is None else ax
            lowest.set_xticks(range(len(panel.labels)), [plain(label, 14) for label in panel.labels], size=8, **slant)
    if panels:
        _share_heights(axes[:-1], rows, panels)
        _add_legend(figure, rows, panels[0])
    if note:
        figure.suptitle(note[0].upper() + note[1:], size=9, wrap=True)
    return figure


def label_times(figure: Figure, name: str, origin: datetime.date | None) -> None:
    """Dates on the axes of this column, whose values are days since the origin. With none, they are durations."""
    for ax in figure.axes:
        if ax.get_xlabel() != plain(name, 70):
            continue
        unit = "days"
        if origin:
            offset = dates.date2num(origin)
            limits = np.array(ax.get_xlim())
            locator = dates.AutoDateLocator(minticks=2, maxticks=5)
            ticks = locator.tick_values(*dates.num2date(limits + offset))
            formatter = dates.ConciseDateFormatter(locator)
            ax.set_xticks(ticks - offset, formatter.format_ticks(ticks))
            ax.set_xlim(*limits)
            unit = formatter.get_offset()
        ax.set_xlabel(ax.get_xlabel() + f" ({unit})" * bool(unit))


def _draw_panel(ax: Axes, rows: ShownRows, panel: Panel) -> None:
    for group, (curve, colour) in enumerate(zip(panel.curves, _colours(rows), strict=True)):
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
    if rows.subjects is not None and panel.labels is None:
        _join(ax, panel.x, panel.y, rows.subjects)
    if panel.log_start is not None and panel.x.min() > 0:
        ax.set_xscale("log")
    elif panel.log_start is not None:  # a control's dose of 0 stands a short way to the left
        ax.set_xscale("symlog", linthresh=panel.log_start, linscale=0.4)
        doses = np.unique(panel.x)
        if len(doses) <= _MOST_DOSES + 1:
            ax.set_xticks(doses, [f"{dose:.3g}" for dose in doses])


def _colours(rows: ShownRows) -> list[Any]:
    count = len(rows.group_names)
    return list(COLOURS[:count] if count <= len(COLOURS) else colormaps["turbo"](np.linspace(0.03, 0.97, count)))


def _join(ax: Axes, x: np.ndarray, y: np.ndarray, series: np.ndarray) -> None:
    order = np.lexsort((x, series))
    breaks = np.flatnonzero(np.diff(series[order])) + 1
    ax.plot(*(np.insert(each[order], breaks, np.nan) for each in (x, y)), color=GREY, linewidth=0.6, zorder=1)


def _bands(curve: Curve, rows: ShownRows) -> list[tuple[np.ndarray, float]]:
    """The band of new rows would hide other groups' bands, and says less than error bars do."""
    is_plain = len(rows.group_names) == 1 and rows.sigma is None
    bands = (curve.mean_band, _MEAN_ALPHA), (curve.rows_band if is_plain else None, _ROWS_ALPHA)
    return [(band, alpha) for band, alpha in bands if band is not None]


def _draw_rows(ax: Axes, rows: ShownRows, x: np.ndarray, y: np.ndarray, sigma: np.ndarray | None) -> None:
    size, alpha = (4.5, 0.9) if len(y) <= 60 else (3.0, 0.55) if len(y) <= 400 else (2.0, 0.35)
    for group, colour in enumerate(_colours(rows) if len(rows.group_names) > 1 else [INK]):
        own = (rows.groups == group) & np.isfinite(x) & np.isfinite(y)
        style: dict[str, Any] = {"markersize": size, "markeredgewidth": 0, "elinewidth": 0.8, "alpha": alpha}
        errors = None if sigma is None else sigma[own]
        ax.errorbar(
            x[own], y[own], errors, fmt=_MARKERS[group % len(_MARKERS)], color=colour, rasterized=len(y) > 400, **style
        )


def _draw_residuals(ax: Axes, rows: ShownRows, x: np.ndarray, name: str, is_joined: bool) -> None:
    with np.errstate(all="ignore"):
        unit = abs(rows.predictions) / 100 if rows.is_proportional else 1.0
        residuals = (rows.y - rows.predictions) / unit
        _draw_rows(ax, rows, x, residuals, None if rows.sigma is None else rows.sigma / unit)
    if is_joined or rows.subjects is not None:
        _join(ax, x, residuals, rows.groups if rows.subjects is None else rows.subjects)
    ax.axhline(0, color=INK, linewidth=0.8)
    label_axes(ax, name, "residual (%)" if rows.is_proportional else "residual")


def _spread(panel: Panel, rows: ShownRows) -> np.ndarray:
    """The rows of one category stand side by side."""
    if panel.labels is None:
        return panel.x
    count = len(rows.group_names)
    return panel.x + _shift(rows.groups, count) + (np.arange(len(panel.x)) * 0.6180339887 % 1 - 0.5) * 0.5 / count


def _shift(group: Any, count: int) -> Any:
    return (group - (count - 1) / 2) * 0.8 / count


def _share_heights(axes: Sequence[Axes], rows: ShownRows, panels: Sequence[Panel]) -> None:
    """All panels have one scale, so that effects compare. The rows set it: a pole or a wide band would flatten them."""
    values = np.concatenate([panel.y for panel in panels])
    if not len(values := values[np.isfinite(values)]):
        return
    is_logarithmic = suits_logarithms(values) and (rows.is_proportional or any(each.log_start for each in panels))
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


def logarithms_from(values: np.ndarray) -> float | None:
    """The least positive value, if an axis should be logarithmic from there on, as for a series of doses."""
    doses = np.unique(values[values > 0])
    if values.min() < 0 or len(doses) < 4:
        return None
    steps, ratios = np.diff(doses), np.diff(np.log(doses))
    is_series = len(doses) <= _MOST_DOSES and doses[-1] > 10 * doses[0]
    is_series &= ratios.std() / ratios.mean() < 0.5 * steps.std() / steps.mean()
    return float(doses[0]) if is_series or suits_logarithms(values[values > 0]) else None


def _add_legend(figure: Figure, rows: ShownRows, panel: Panel) -> None:
    names, is_grouped = rows.group_names, len(rows.group_names) > 1
    handles: list[Any] = [
        Line2D(
            [],
            [],
            color=colour,
            marker=_MARKERS[at % len(_MARKERS)] if is_grouped else "",
            markersize=4,
            label=f" {plain(name or 'fit', 30)}",
        )
        for at, (name, colour) in enumerate(zip(names, _colours(rows), strict=True))
    ]
    for _, alpha in _bands(panel.curves[0], rows):
        label = "95% band of the mean" if alpha == _MEAN_ALPHA else "95% band of new rows"
        handles.append(Patch(color=INK if is_grouped else BLUE, alpha=alpha, linewidth=0, label=label))
    if len(names) <= _MOST_NAMED:
        n_columns = min(len(handles), 3 if len(names) < len(COLOURS) or max(map(len, names)) > 12 else 4)
        figure.legend(handles=handles, loc="outside lower center", ncols=n_columns, frameon=False, fontsize=9)
