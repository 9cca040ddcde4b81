"""Draw the README's picture: Kepler's table of 1619, and the law that a search finds in it."""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

import pymoo_trees as pt
from pymoo_trees.plots.style import BLUE, GREY, INK, label_axes

PLANETS = pd.DataFrame(
    {
        "distance": [0.389, 0.724, 1, 1.524, 5.20, 9.510],
        "period": [87.77, 224.70, 365.25, 686.95, 4332.62, 10759.2],
    },
    ["Mercury", "Venus", "Earth", "Mars", "Jupiter", "Saturn"],
)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=Path(__file__).parents[1] / "docs/law.png")
    out = parser.parse_args().out

    X, y = PLANETS[["distance"]], PLANETS.period
    model = pt.ModularTreeRegressor(loss="relative", random_state=0).fit(X, y).model_
    figure = Figure(figsize=(9, 3.6), layout="constrained")
    axes = figure.subplot_mosaic("TC\nTR", width_ratios=(1, 1.6), height_ratios=(2, 1))
    table, curve, misses = axes["T"], axes["C"], axes["R"]

    table.axis("off")
    table.set_title("Kepler's six planets", loc="left")
    table.text(0, 0.9, PLANETS.to_string(), family="monospace", fontsize=12, va="top", linespacing=1.9, color=INK)
    table.text(1.02, 0.55, "→", fontsize=28, color=GREY, ha="center")

    grid = pd.DataFrame({"distance": np.geomspace(0.33, 11, 200)})
    fitted, band = model.predict(grid), model.predict_interval(grid)
    errors = ",  ".join(f"{name} = {row.value:.1f} ± {row.stderr:.1f}" for name, row in model.constants.iterrows())
    curve.set_title(f"{model.summary().splitlines()[0]}     {errors}", loc="left", family="monospace", color=BLUE)
    curve.loglog(grid.distance, fitted, color=BLUE)
    curve.plot(X.distance, y, "o", color=INK)
    label_axes(curve, "", "period (days)")
    misses.set(xscale="log", xlim=curve.get_xlim())
    misses.fill_between(
        grid.distance, *(100 * (band[end] / fitted - 1) for end in band), color=BLUE, alpha=0.15, linewidth=0
    )
    misses.text(0.07, 0.72, "95% limits for a new row", transform=misses.transAxes, color=BLUE, fontsize=9)
    misses.plot(X.distance, 100 * (y / model.predict(X) - 1), "o", color=INK)
    misses.set_xticks([0.5, 1, 2, 5, 10], ["0.5", "1", "2", "5", "10"])
    label_axes(misses, "distance from the Sun (au)", "miss (%)")
    curve.tick_params(labelbottom=False)
    figure.savefig(out, dpi=110)


if __name__ == "__main__":
    main()
