"""How well a model fits: predictions against the truth, and which inputs matter."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes

from pymoo_trees.plots.style import BLUE, GREY, INK, label_axes, plain

MOST_NAMED_CLASSES = 10
_MOST_NUMBERED_CLASSES = 15


def draw_predictions(ax: Axes, actual: np.ndarray, predicted: np.ndarray, target: str) -> Axes:
    ends = [actual.min(), actual.max()]
    ax.plot(ends, ends, color=GREY, linewidth=1)
    many = len(actual) > 200
    ax.plot(actual, predicted, ".", color=BLUE, alpha=0.35 if many else 0.7, markeredgewidth=0, rasterized=many)
    label_axes(ax, f"actual {target}", f"predicted {target}")
    return ax


def draw_confusion(ax: Axes, counts: np.ndarray, classes: Sequence[object]) -> Axes:
    """`counts[i, j]` rows of class i were predicted as class j."""
    shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    ax.imshow(shares, cmap="Blues", vmin=0, vmax=1, interpolation="none")
    few = len(classes) <= _MOST_NUMBERED_CLASSES
    named = range(0, len(classes), -(-len(classes) // 50))
    labels = [plain(classes[at], 16) for at in named]
    size = 9 if few else max(5, 220 // len(labels) // 2 + 3)
    ax.set_xticks(named, labels, fontsize=size, rotation=90 if sum(map(len, labels)) > 36 else 0)
    ax.set_yticks(named, labels, fontsize=size)
    ax.set(xlabel="predicted", ylabel="actual")
    if few:
        for (row, column), count in np.ndenumerate(counts):
            if count:
                colour = "white" if shares[row, column] > 0.55 else INK
                ax.text(column, row, count, ha="center", va="center", color=colour, fontsize=11 - len(classes) / 3)
    return ax


def draw_roc(ax: Axes, curves: Mapping[object, tuple[np.ndarray, np.ndarray, float]]) -> Axes:
    """Each class against the rest: its false positive rates, its true positive rates and the area under them."""
    ax.plot([0, 1], [0, 1], color=GREY, linewidth=1, linestyle=":")
    named = len(curves) <= MOST_NAMED_CLASSES
    lines = [
        ax.plot(false, true, color=colormaps["tab10"](at) if named else BLUE, alpha=0.9 if named else 0.3)[0]
        for at, (false, true, _) in enumerate(curves.values())
    ]
    labels = [f"{plain(name, 22)} (area {area:.3f})" for name, (_, _, area) in curves.items()]
    if not named:
        mean = np.mean([area for _, _, area in curves.values()])
        lines, labels = lines[:1], [f"{len(curves)} classes (mean area {mean:.3f})"]
    ax.legend(lines, labels, loc="lower right", frameon=False, fontsize="small")
    label_axes(ax, "false positive rate", "true positive rate")
    return ax


def draw_calibration(ax: Axes, stated: np.ndarray, shares: np.ndarray, limits: np.ndarray, event: str) -> Axes:
    """For each bin of rows, the mean probability of the event and how often it happened."""
    ax.plot([0, 1], [0, 1], color=GREY, linewidth=1, linestyle=":")
    ax.errorbar(stated, shares, abs(limits - shares), fmt="o", color=BLUE, elinewidth=1, markersize=5)
    label_axes(ax, f"probability of {event}", "share of rows in that class")
    return ax


def draw_border(
    ax: Axes,
    x: np.ndarray,
    y: np.ndarray,
    scores: np.ndarray,
    points: np.ndarray,
    actual: np.ndarray,
    classes: Sequence[object],
    names: Sequence[str],
) -> Axes:
    """`scores[k]` is class k's score on the grid of x and y. `actual` has each point's place in `classes`."""
    for at, label in enumerate(classes):
        colour = colormaps["tab10"](at)
        if at < len(scores):
            with np.errstate(all="ignore"):
                lead = np.ma.masked_invalid(scores[at] - np.delete(scores, at, axis=0).max(axis=0))
            if lead.max() > 0:
                ax.contourf(x, y, lead, [0, np.inf], colors=[colour], alpha=0.16)
            if lead.max() > 0 > lead.min():
                ax.contour(x, y, lead, [0], colors=INK, linewidths=0.8)
        style: dict[str, Any] = {"markersize": 4.5 if len(points) < 400 else 2.5, "rasterized": len(points) >= 400}
        ax.plot(*points[actual == at].T, "os^Dv<>pPX"[at], color=colour, mew=0, label=f" {plain(label, 22)}", **style)
    ax.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=min(len(classes), 4), frameon=False, fontsize="small")
    label_axes(ax, *names)
    ax.grid(False)
    return ax


def draw_importances(ax: Axes, importances: Mapping[str, float], measure: str) -> Axes:
    """Bars, the first at the top."""
    ax.barh(range(len(importances)), list(importances.values()), color=BLUE, height=0.65)
    ax.set_yticks(range(len(importances)), [plain(name, 28) for name in importances])
    ax.set_ylim(len(importances) - 0.5, -0.5)
    label_axes(ax, measure, "")
    ax.grid(False, axis="y")
    return ax
