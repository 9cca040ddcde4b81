"""Fronts, from a matrix with a row a model and a column an objective. The first objective runs upwards."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import LogLocator, MaxNLocator, NullFormatter

from pymoo_trees.plots.style import BLUE, GREY, INK, RED, label_axes, plain, spans_decades

POINT_ID = "point-{}"  # in SVG, the group that holds a member's marker


def draw_front(
    ax: Axes, F: np.ndarray, names: Sequence[str], chosen: int | None = None, others: np.ndarray | None = None
) -> Axes:
    """Two objectives as a staircase; a third as colour, or as depth on 3-D axes; more as parallel coordinates."""
    if ax.name == "3d":
        return _draw_in_space(ax, F, names, chosen)
    if F.shape[1] not in (2, 3):
        return _draw_parallel(ax, F, names, chosen)
    _draw_others(ax, others)
    if F.shape[1] == 2:
        steps = _staircase(F)
        ax.step(steps[:, 1], steps[:, 0], where="post", color=BLUE, linewidth=1, alpha=0.5)
        for at, (y, x) in enumerate(F):
            ax.plot(x, y, "o", color=BLUE, markersize=6, gid=POINT_ID.format(at))
    else:
        colours = ax.scatter(
            F[:, 1], F[:, 0], c=F[:, 2], cmap="viridis", s=45, edgecolors=INK, linewidths=0.4, zorder=3
        )
        ticks = MaxNLocator(integer=_is_whole(F[:, 2]), min_n_ticks=1)
        ax.figure.colorbar(colours, ax=ax, label=plain(names[2]), ticks=ticks)
    _draw_chosen(ax, F, chosen)
    if spans_decades(F[:, 0]):
        ax.set_yscale("log")
    return _finish(ax, F[:, 1], names)


def add_errors(ax: Axes, F: np.ndarray, errors: Sequence[float], label: str, marker: str, colour: str) -> Axes:
    """Beside a front in the plane, another error of each member. One far above the rest is marked at the top."""
    values, top = np.asarray(errors, float), 3 * F[:, 0].max()
    is_shown = (values <= top) | (top <= 0)
    ax.plot(F[is_shown, 1], values[is_shown], marker, color=colour, markersize=7, mew=1.4, label=label)
    if not is_shown.all():
        place: dict[str, Any] = {"transform": ax.get_xaxis_transform(), "clip_on": False}
        ax.plot(F[~is_shown, 1], np.ones((~is_shown).sum()), "^", color=colour, label="off the scale", **place)
    _add_legend(ax)
    return ax


def draw_hypervolume(
    ax: Axes,
    F: np.ndarray,
    names: Sequence[str],
    ref_point: np.ndarray,
    volume: float,
    chosen: int | None = None,
    others: np.ndarray | None = None,
) -> Axes:
    """The area that a front of two objectives dominates, with the member that adds most to it."""
    top, right = ref_point
    inside = _staircase(F[(ref_point > F).all(axis=1)])
    if len(inside):
        x, y = [*inside[:, 1], right], [*inside[:, 0], inside[-1, 0]]
        ax.fill_between(x, y, top, step="post", color=BLUE, alpha=0.12, linewidth=0, label=f"hypervolume {volume:.4g}")
    _draw_others(ax, others)
    ax.plot(F[:, 1], F[:, 0], "o", color=RED, markersize=5, label="front")
    if len(inside):
        corners = np.column_stack([[top, *inside[:-1, 0]], [*inside[1:, 1], right]])
        greatest = (corners - inside).prod(axis=1).argmax()
        (y0, x0), (y1, x1) = inside[greatest], corners[greatest]
        ax.fill_between([x0, x1], y0, y1, color=BLUE, alpha=0.3, linewidth=0)
        ax.plot(x0, y0, "^", color=BLUE, markersize=10, label="greatest contribution")
    _draw_chosen(ax, F, chosen)
    ax.plot(right, top, "*", color=INK, markersize=12, label="reference point")
    return _finish(ax, F[:, 1], names, right)


def _staircase(F: np.ndarray) -> np.ndarray:
    """The points that no other beats on these two objectives, from left to right."""
    ordered = F[np.lexsort((F[:, 0], F[:, 1]))]
    return ordered[ordered[:, 0] == np.minimum.accumulate(ordered[:, 0])]


def _draw_chosen(ax: Axes, F: np.ndarray, chosen: int | None) -> None:
    if chosen is not None:
        ax.plot(*F[chosen, 1::-1], "o", color=RED, markersize=13, fillstyle="none", mew=1.6, zorder=4, label="chosen")


def _draw_others(ax: Axes, others: np.ndarray | None) -> None:
    if others is not None:
        ax.plot(others[:, 1], others[:, 0], ".", color=GREY, label="other solutions")


def _finish(ax: Axes, x: np.ndarray, names: Sequence[str], *more_x: float) -> Axes:
    label_axes(ax, names[1], names[0])
    if spans_decades(shown := [*x, *more_x]):
        ax.set_xscale("log")
        if max(shown) <= 500 * min(shown):
            ax.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
        ax.xaxis.set_major_formatter("{x:g}")
        ax.xaxis.set_minor_formatter(NullFormatter())
    elif _is_whole(x):
        ax.xaxis.set_major_locator(MaxNLocator("auto", steps=[1, 2, 5, 10], integer=True, min_n_ticks=1))
    _add_legend(ax)
    return ax


def _add_legend(ax: Axes) -> None:
    if ax.get_legend_handles_labels()[0]:
        ax.legend(loc="best", fontsize="small", framealpha=0.9, facecolor="#f7fafc", labelspacing=0.8, borderpad=0.7)


def _is_whole(values: np.ndarray) -> bool:
    return bool((values == np.rint(values)).all())


def _draw_in_space(ax: Any, F: np.ndarray, names: Sequence[str], chosen: int | None) -> Axes:
    for height, x, y in F:
        ax.plot([x, x], [y, y], [F[:, 0].min(), height], color=GREY, linewidth=0.7)
    ax.scatter(F[:, 1], F[:, 2], F[:, 0], c=[RED if at == chosen else BLUE for at in range(len(F))], depthshade=False)
    ax.set(xlabel=plain(names[1]), ylabel=plain(names[2]), zlabel=plain(names[0]))
    for axis, values in (ax.xaxis, F[:, 1]), (ax.yaxis, F[:, 2]):
        axis.set_major_locator(MaxNLocator(5, integer=_is_whole(values), min_n_ticks=1))
    ax.set_box_aspect(None, zoom=0.88)
    return ax


def _draw_parallel(ax: Axes, F: np.ndarray, names: Sequence[str], chosen: int | None) -> Axes:
    low, high = F.min(axis=0), F.max(axis=0)
    heights = np.divide(F - low, high - low, out=np.full(F.shape, 0.5), where=high > low)
    ax.plot(heights.T, color=BLUE, alpha=0.45, linewidth=1, marker=".")
    if chosen is not None:
        ax.plot(heights[chosen], color=RED, linewidth=2.2, marker="o", label="chosen")
        ax.legend(frameon=False, loc="lower center", bbox_to_anchor=(0.5, 1.0), fontsize="small")
    for at in range(len(names)):
        ax.plot([at, at], [0, 1], color=INK, linewidth=0.8, zorder=1)
        ax.text(at, 1.03, f"{high[at]:.4g}", ha="center", va="bottom", fontsize="small")
        ax.text(at, -0.03, f"{low[at]:.4g}", ha="center", va="top", fontsize="small")
    ax.set_xticks(range(len(names)), [plain(name, 18) for name in names])
    ax.set(yticks=[], ylim=(-0.1, 1.1))
    ax.tick_params(length=0)
    ax.spines[:].set_visible(False)
    return ax
