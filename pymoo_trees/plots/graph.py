"""Drawing a laid-out graph with Matplotlib."""

from typing import Any

from matplotlib.axes import Axes
from matplotlib.collections import LineCollection, PatchCollection
from matplotlib.patches import FancyBboxPatch

from pymoo_trees.plots.graph_layout import EDGE_FONT, FONT, STROKE, Layout
from pymoo_trees.plots.style import INK


def draw_graph(ax: Axes, layout: Layout) -> Axes:
    """Fill the axes, scaling the text with the boxes."""
    ax.set(xlim=(0, layout.width), ylim=(layout.height, 0), aspect="equal")
    ax.set_axis_off()
    room = ax.get_window_extent()
    scale = min(room.width / layout.width, room.height / layout.height) * 72 / ax.figure.dpi

    def write(x: float, y: float, text: str, size: float, **style: Any) -> None:
        ax.text(x, y, text, fontsize=size * scale, ha="center", va="center", parse_math=False, color=INK, **style)

    lines = [link.points for link in layout.links]
    ax.add_collection(LineCollection(lines, colors=STROKE, linewidths=0.7 * scale, zorder=1))
    shapes = [
        FancyBboxPatch((b.x - b.width / 2, b.y - b.height / 2), b.width, b.height, "round,pad=0,rounding_size=5")
        for b in layout.boxes
    ]
    fills = [box.fill for box in layout.boxes]
    ax.add_collection(PatchCollection(shapes, facecolors=fills, edgecolors=STROKE, linewidths=0.6 * scale, zorder=2))
    for box in layout.boxes:
        write(box.x, box.y, "\n".join(box.lines), FONT)
    for link in layout.links:
        if link.label:
            write(*link.ends[2:], link.label, EDGE_FONT, bbox={"facecolor": "white", "edgecolor": "none", "pad": 0.5})
    return ax
