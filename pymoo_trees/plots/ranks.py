"""The critical-difference diagram."""

import math

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from pymoo_trees.plots.style import BLUE, INK, axes_or_new, method_labels


def ranks_size(n_methods: int) -> tuple[float, float]:
    return 7.5, 1.5 + 0.17 * n_methods


def plot_ranks(
    ranks: pd.Series, separated: pd.DataFrame, critical_difference: float, caption: str, ax: Axes | None = None
) -> Axes:
    """Methods on an axis of mean rank, best first, with a bar over each group of which no two are `separated`."""
    ax = axes_or_new(ax, ranks_size(len(ranks)))
    last, values = max(2, len(ranks)), ranks.to_numpy()
    groups = _groups(separated.loc[ranks.index, ranks.index].to_numpy())
    reach, half = 0.04 * (last - 1), math.ceil(len(ranks) / 2)
    for row, (low, high) in enumerate(groups):
        ends = [values[low] - reach / 4, values[high] + reach / 4]
        ax.plot(ends, [-0.5 - 0.45 * row] * 2, color=BLUE, linewidth=3, zorder=3, clip_on=False)
    top = -0.9 - 0.45 * len(groups)
    for place, (name, rank) in enumerate(zip(method_labels(ranks.index), values, strict=True)):
        left = place < half
        depth, edge = top - (place if left else len(ranks) - 1 - place), 1 - reach if left else last + reach
        ax.plot([rank, rank, edge], [0, depth, depth], color=INK, linewidth=0.8, clip_on=False)
        label = f"{name}  {rank:.2f} " if left else f" {rank:.2f}  {name}"
        ax.text(edge, depth, label, ha="right" if left else "left", va="center", fontsize=9)
    ax.set(xlim=(1, last), ylim=(top - half + 0.5, 0), yticks=[], xticks=range(1, last + 1, math.ceil(last / 12)))
    ax.text(0.5, 0, caption, transform=ax.transAxes, ha="center", va="top", fontsize=8, color=BLUE)
    ax.xaxis.set_ticks_position("top")
    ax.xaxis.set_label_position("top")
    ax.spines[["left", "right", "bottom"]].set_visible(False)
    difference = (
        "" if math.isnan(critical_difference) else f" (Nemenyi's critical difference: {critical_difference:.2f})"
    )
    ax.set_xlabel(f"mean rank{difference}")
    return ax


def _groups(separated: np.ndarray) -> list[tuple[int, int]]:
    """The first and last place of each longest stretch of neighbours in which no pair is separated."""
    groups: list[tuple[int, int]] = []
    for low in range(len(separated)):
        high = low
        while high + 1 < len(separated) and not separated[low : high + 1, high + 1].any():
            high += 1
        if high > low and (not groups or high > groups[-1][1]):
            groups.append((low, high))
    return groups
