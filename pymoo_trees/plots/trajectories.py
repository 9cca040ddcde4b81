"""Integrated trajectories over the rows that were measured."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from matplotlib.figure import Figure

from pymoo_trees.plots.fits import COLOURS
from pymoo_trees.plots.style import label_axes


class Track(NamedTuple):
    """A column of `states` for each state. `trajectory` counts from 0."""

    trajectory: int
    times: np.ndarray
    states: np.ndarray


def draw_trajectories(
    figure: Figure | None, names: Sequence[str], time_name: str, rows: Sequence[Track], curves: Sequence[Track]
) -> Figure:
    """A panel for each state, and a colour for each trajectory. A ring marks each fitted start."""
    if figure is None:
        from matplotlib import pyplot

        figure = pyplot.figure(figsize=(7.0, 1.4 + 1.8 * len(names)))
    figure.set_layout_engine("constrained")
    axes = figure.subplots(len(names), sharex=True, squeeze=False)[:, 0]
    size = 4.5 if sum(len(track.times) for track in rows) < 100 else 2.5
    for at, (ax, name) in enumerate(zip(axes, names, strict=True)):
        for number, times, states in rows:
            colour, label = COLOURS[number % len(COLOURS)], f"trajectory {number + 1}"
            ax.plot(times, states[:, at], "o", color=colour, markersize=size, alpha=0.55, mew=0, label=label)
        measured = ax.get_ylim()
        for number, times, states in curves:
            ax.plot(times, states[:, at], "-o", color=COLOURS[number % len(COLOURS)], markevery=[0], mfc="white")
        low, high = np.clip(ax.get_ylim(), measured[0] - np.ptp(measured), measured[1] + np.ptp(measured))
        ax.set_ylim(low, high)  # a curve that runs away must not flatten the rows
        label_axes(ax, time_name if ax is axes[-1] else "", name)
    if 1 < len(rows) <= len(COLOURS):
        handles = axes[0].get_legend_handles_labels()
        figure.legend(*handles, loc="outside upper center", ncols=min(len(rows), 4), frameon=False, markerscale=2)
    return figure
