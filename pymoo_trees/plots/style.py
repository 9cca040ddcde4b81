"""What all pictures share: colours, plain axes, and labels that stay text."""

from __future__ import annotations

import re
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

if TYPE_CHECKING:  # Matplotlib is slow to import, and formulas are printed without it
    from matplotlib.axes import Axes

BLUE, RED, PURPLE, GREEN, GREY, INK = "#2b6cb0", "#c53030", "#6b46c1", "#2f855a", "#a0aec0", "#1a202c"


def new_axes(size: tuple[float, float] = (6.0, 4.0), projection: str | None = None) -> Axes:
    """Axes on a figure that pyplot knows nothing of, for reports."""
    from matplotlib.figure import Figure

    return Figure(figsize=size, layout="constrained").add_subplot(projection=projection)


def axes_or_new(ax: Axes | None, size: tuple[float, float] = (6.0, 4.0), projection: str | None = None) -> Axes:
    """The user's axes, or new ones that `pyplot.show` and notebooks will display."""
    if ax is not None:
        return ax
    from matplotlib import pyplot

    return pyplot.figure(figsize=size, layout="constrained").add_subplot(projection=projection)


def shortened(text: Any, longest: int) -> str:
    """A user's text on one line, cut in the middle if it is too long."""
    line = "".join(letter if letter.isprintable() else " " for letter in str(text))
    return line if len(line) <= longest else f"{line[: longest // 2]}…{line[-((longest - 1) // 2) :]}"


def plain(text: Any, longest: int = 40) -> str:
    """A user's text as a label that Matplotlib never reads as mathematics."""
    return shortened(text, longest).replace("$", r"\$")


def method_labels(methods: Iterable[Any]) -> list[str]:
    """Short labels that still tell the methods apart. A long name from a grid first loses its keys, not its values."""
    names = list(map(str, methods))
    bare = [re.sub(r"(?<=[( ])\w+=", "", name) if len(name) > 30 else name for name in names]
    for longest in 30, 45, 60:
        labels = [plain(name, longest) for name in bare]
        if len(set(labels)) == len(labels):
            return labels
    return [plain(name, 90) for name in names]


def label_axes(ax: Axes, x: str, y: str) -> None:
    ax.set_xlabel(plain(x, 70))
    ax.set_ylabel(plain(y, 50))
    ax.spines[["top", "right"]].set_visible(False)
    ax.grid(alpha=0.25, linewidth=0.6)
    ax.set_axisbelow(True)


def spans_decades(values: ArrayLike) -> bool:
    """Whether a logarithmic axis shows these values better."""
    finite = np.asarray(values, dtype=float)
    finite = finite[np.isfinite(finite)]
    return bool(len(finite) and finite.min() > 0 and finite.max() > 30 * finite.min())
