"""Curves against the number of evaluations."""

from collections.abc import Mapping

import numpy as np
from matplotlib.axes import Axes
from numpy.typing import ArrayLike

from pymoo_trees.plots.style import BLUE, GREEN, GREY, label_axes, spans_decades


def draw_convergence(ax: Axes, n_evals: ArrayLike, curves: Mapping[str, ArrayLike], measure: str) -> Axes:
    for (name, values), colour in zip(curves.items(), (BLUE, GREY, GREEN), strict=False):
        ax.plot(n_evals, values, color=colour, label=name, marker="o" if np.size(values) == 1 else "")
    if spans_decades(np.concatenate([np.asarray(values) for values in curves.values()])):
        ax.set_yscale("log")
    label_axes(ax, "evaluations", measure)
    if len(curves) > 1:
        ax.legend(frameon=False)
    return ax
