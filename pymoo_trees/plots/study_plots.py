"""Pictures of many runs. Each takes a frame with the columns method and seed, or one with a column for each method."""

from collections.abc import Sequence
from typing import Any

import matplotlib
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from scipy import stats

from pymoo_trees.plots.style import BLUE, GREEN, RED, axes_or_new, label_axes, method_labels, spans_decades

_CURVE_POINTS = 60
_DASHES = ("-", "--", ":", "-.")


def method_style(method: str, methods: Sequence[str]) -> dict[str, Any]:
    """The same colour and dashes for a method in every picture of a study."""
    turn, colour = divmod(list(methods).index(method), 10)
    return {"color": matplotlib.colormaps["tab10"](colour), "linestyle": _DASHES[turn % len(_DASHES)]}


def boxes_size(n_methods: int) -> tuple[float, float]:
    return 6.0, max(2.2, 0.9 + 0.25 * n_methods)


def plot_boxes(table: pd.DataFrame, label: str, higher_is_better: bool, ax: Axes | None = None) -> Axes:
    """A box for each column, with its median as a line and its mean as a triangle."""
    ax = axes_or_new(ax, boxes_size(table.shape[1]))
    samples = [values[np.isfinite(values)] for values in table.to_numpy(dtype=float).T]
    ax.boxplot(
        samples,
        orientation="horizontal",
        widths=0.6,
        showmeans=True,
        boxprops={"color": BLUE},
        medianprops={"color": RED},
        meanprops={"markerfacecolor": GREEN, "markeredgecolor": GREEN, "markersize": 4},
        flierprops={"markersize": 2.5},
    )
    ax.set_yticks(range(1, len(samples) + 1), method_labels(table.columns), fontsize=9)
    ax.invert_yaxis()
    pooled = np.concatenate(samples)
    if spans_decades(pooled) and not higher_is_better:  # a logarithmic axis would squeeze the good scores together
        ax.set_xscale("log")
    elif len(pooled):
        # One run that blew up would flatten every box.
        low, high = np.quantile(pooled, [0.1, 0.9])
        near = pooled[(pooled >= low - 10 * (high - low)) & (pooled <= high + 10 * (high - low))]
        if len(near) < len(pooled) and high > low:
            ax.set_xlim(near.min() - 0.05 * np.ptp(near), near.max() + 0.05 * np.ptp(near))
            pooled = near
    hidden = int(table.notna().to_numpy().sum()) - len(pooled)
    label_axes(ax, f"{label} ({hidden} off the scale)" if hidden else label, "")
    return ax


def plot_shares(shares: pd.DataFrame, label: str, ax: Axes | None = None) -> Axes:
    """A dot for each row's `share`, on a line from `low` to `high`."""
    ax, rows = axes_or_new(ax, boxes_size(len(shares))), np.arange(len(shares))
    ax.hlines(rows, shares["low"], shares["high"], color=BLUE, linewidth=1.2)
    ax.plot(shares["share"], rows, "o", color=BLUE, markersize=4.5)
    ax.set_yticks(rows, method_labels(shares.index), fontsize=9)
    ax.set(xlim=(-0.02, 1.02), ylim=(len(shares) - 0.4, -0.6))
    label_axes(ax, label, "")
    return ax


def plot_curves(histories: pd.DataFrame, measure: str, methods: Sequence[str], ax: Axes | None = None) -> Axes:
    """The mean over seeds against evaluations, in a 95% confidence band from Student's t."""
    ax = axes_or_new(ax)
    drawn, means, seen = [], [], []
    for method, frame in histories.dropna(subset=measure).groupby("method", sort=False):
        n_evals, values = frame["n_evals"].to_numpy(), frame[measure].to_numpy()
        runs = list(frame.groupby("seed").indices.values())
        grid = np.unique(n_evals[n_evals >= max(n_evals[rows[0]] for rows in runs)])
        grid = grid[np.unique(np.linspace(0, len(grid) - 1, _CURVE_POINTS).round().astype(int))]
        # A run keeps its last value until its next generation, and after it has stopped.
        curves = np.array([values[rows][np.searchsorted(n_evals[rows], grid, side="right") - 1] for rows in runs])
        style, mean = method_style(str(method), methods), curves.mean(axis=0)
        ax.plot(grid, mean, linewidth=1.3, marker="o" if len(grid) == 1 else "", **style)
        if len(runs) > 1:
            half = stats.t.ppf(0.975, len(runs) - 1) * curves.std(axis=0, ddof=1) / np.sqrt(len(runs))
            ax.fill_between(grid, mean - half, mean + half, color=style["color"], alpha=0.15, linewidth=0)
        drawn.append(str(method))
        means.extend(mean)
        seen.extend(curves[np.isfinite(curves)])
    if spans_decades(means):
        ax.set_yscale("log")
        ax.set_ylim(min(means) / 1.5, max(means) * 1.5)
    elif seen and (span := np.ptp(seen)):  # the band of two or three seeds can dwarf every value
        low, high = ax.get_ylim()
        ax.set_ylim(max(low, min(seen) - 0.1 * span), min(high, max(seen) + 0.1 * span))
    label_axes(ax, "evaluations", measure)
    add_legend(ax, drawn, methods)
    return ax


def attainment(fronts: Sequence[np.ndarray], shares: Sequence[float]) -> tuple[np.ndarray, np.ndarray]:
    """For fronts of (x, y) points: every x, and the lowest y that each share of the fronts reaches within that x."""
    grid = np.unique(np.concatenate([front[:, 0] for front in fronts]))
    if len(grid) > 200:
        grid = grid[np.linspace(0, len(grid) - 1, 200).round().astype(int)]
    reached = np.array([np.where(front[:, :1] <= grid, front[:, 1:], np.inf).min(axis=0) for front in fronts])
    return grid, np.quantile(reached, shares, axis=0, method="inverted_cdf")


def plot_attainment(fronts: pd.DataFrame, x: str, y: str, methods: Sequence[str], ax: Axes | None = None) -> Axes:
    """Each method's 50% attainment curve, between its 25% and 75% curves."""
    ax = axes_or_new(ax)
    fronts = fronts.dropna(subset=[x, y])
    drawn, medians = [], []
    for method, frame in fronts.groupby("method", sort=False):
        points = frame[[x, y]].to_numpy()
        grid, levels = attainment([points[rows] for rows in frame.groupby("seed").indices.values()], [0.25, 0.5, 0.75])
        grid, levels = np.append(grid, fronts[x].max()), np.column_stack([levels, levels[:, -1]])
        low, median, high = np.where(np.isfinite(levels), levels, np.nan)
        style = method_style(str(method), methods)
        ax.step(grid, median, where="post", linewidth=1.3, marker="o" if np.ptp(grid) == 0 else "", **style)
        ax.fill_between(grid, low, high, step="post", color=style["color"], alpha=0.15, linewidth=0)
        drawn.append(str(method))
        medians.extend(median)
    if spans_decades(fronts[x]):
        ax.set_xscale("log")
    if spans_decades(medians):
        ax.set_yscale("log")
    label_axes(ax, x, y)
    add_legend(ax, drawn, methods)
    return ax


def plot_trade_off(summary: pd.DataFrame, axes: Sequence[Axes]) -> None:
    """A panel for each measure of `summary`, whose columns are (measure, method) and whose rows are data sets or runs.

    Methods share their rows, ordered by the first measure. A dot marks the median and a line the quartiles.
    """
    measures = list(summary.columns.unique(0))
    order = summary[measures[0]].median().sort_values(kind="stable", na_position="first").index
    rows = np.arange(len(order))
    for ax, measure in zip(axes, measures, strict=True):
        values = summary[measure].reindex(columns=order)
        low, median, high = values.where(np.isfinite(values)).quantile([0.25, 0.5, 0.75]).to_numpy()
        ax.hlines(rows, low, high, color=BLUE, linewidth=1.2)
        ax.plot(median, rows, "o", color=BLUE, markersize=4.5)
        if measure != measures[0] and spans_decades(np.concatenate([low, high])):
            ax.set_xscale("log")
        ax.set_yticks(rows, method_labels(order) if measure == measures[0] else [""] * len(order), fontsize=9)
        ax.set_ylim(-0.6, len(order) - 0.4)
        label_axes(ax, measure, "")


def add_legend(ax: Axes, drawn: Sequence[str], methods: Sequence[str]) -> None:
    if drawn:
        # Given outright, since Matplotlib leaves out labels that start with an underscore.
        lines = [Line2D([], [], **method_style(method, methods)) for method in drawn]
        labels = method_labels(drawn)
        ax.legend(lines, labels, fontsize=8, frameon=False, loc="upper left", bbox_to_anchor=(1, 1))
