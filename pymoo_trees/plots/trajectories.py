"""Integrated trajectories over the rows that were measured."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib.figure import Figure

from pymoo_trees.plots.fits import COLOURS
from pymoo_trees.plots.style import label_axes


class Track(NamedTuple):
    """A column of `states` for each state, and likewise for each end of a `band`. `trajectory` counts from 0."""

    trajectory: int
    times: np.ndarray
    states: np.ndarray
    band: Any = None


def draw_trajectories(
    figure: Figure | None,
    names: Sequence[str],
    time_name: str,
    labels: Sequence[str],
    rows: Sequence[Track],
    curves: Sequence[Track],
) -> Figure:
    """A panel for each state, and a colour for each trajectory. A ring marks each start."""
    if figure is None:
        from matplotlib import pyplot

        figure = pyplot.figure(figsize=(7.0, 1.4 + 1.8 * len(names)))
    figure.set_layout_engine("constrained")
    axes = figure.subplots(len(names), sharex=True, squeeze=False)[:, 0]
    size = 4.5 if sum(len(track.times) for track in rows) < 100 else 2.5
    for at, (ax, name) in enumerate(zip(axes, names, strict=True)):
        for number, times, states, _ in rows:
            colour = COLOURS[number % len(COLOURS)]
            label = f"trajectory {labels[number]}".replace("$", r"\$")
            ax.plot(times, states[:, at], "o", color=colour, markersize=size, alpha=0.55, mew=0, label=label)
        is_measured = any(np.isfinite(track.states[:, at]).any() for track in rows)
        measured = ax.get_ylim()
        for number, times, states, band in curves:
            colour = COLOURS[number % len(COLOURS)]
            ax.plot(times, states[:, at], "-o", color=colour, markevery=[0], mfc="white")
            if band is not None:
                ax.fill_between(times, band[0][:, at], band[1][:, at], color=colour, alpha=0.3 / len(rows) ** 0.5, lw=0)
        if is_measured:  # a curve that runs away must not flatten the rows
            ax.set_ylim(*np.clip(ax.get_ylim(), measured[0] - np.ptp(measured), measured[1] + np.ptp(measured)))
        label_axes(ax, time_name if ax is axes[-1] else "", name if is_measured else f"{name} (not measured)")
    if 1 < len(rows) <= len(COLOURS):
        handles = axes[0].get_legend_handles_labels()
        figure.legend(*handles, loc="outside upper center", ncols=min(len(rows), 4), frameon=False, markerscale=2)
    return figure
