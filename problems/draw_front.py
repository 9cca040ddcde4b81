"""Draw the README's picture: the front of `pymoo-trees fit --example diabetes`, with some of its formulas."""

import argparse
import textwrap
from pathlib import Path

import numpy as np

import pymoo_trees as pt
from pymoo_trees.datasets.loading import load_dataset
from pymoo_trees.plots.style import GREY, INK, RED, new_axes

LABELS = 5


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=Path(__file__).parents[1] / "docs/front.png")
    out = parser.parse_args().out

    X, y, _ = load_dataset("diabetes")
    regressor = pt.ModularTreeRegressor(random_state=0).fit(X, y)
    front, chosen = regressor.front_, regressor.front_.index(regressor.model_)
    ax = front.plot(new_axes((9, 4.2)), chosen=regressor.model_)
    ax.set(xlabel="nodes in the formula", ylabel="leave-one-out mean squared error", xscale="linear")
    ax.set_title("One fit of the diabetes data: the best formula found at each size", loc="left")

    # Geometric steps, since the smallest formulas differ most.
    labelled = np.unique(np.geomspace(1, max(chosen, 1), LABELS).round().astype(int))
    for step, at in enumerate(labelled):
        ax.annotate(
            textwrap.fill(str(front[at]), 66),
            front.F[at, ::-1],
            xytext=(0.2 + 0.05 * step, 0.88 - 0.115 * step),
            textcoords="axes fraction",
            va="top",
            family="monospace",
            fontsize=9,
            color=RED if at == chosen else INK,
            arrowprops={"arrowstyle": "-", "color": GREY, "relpos": (0, 0.5), "shrinkB": 5},
        )
    ax.figure.savefig(out, dpi=110)


if __name__ == "__main__":
    main()
