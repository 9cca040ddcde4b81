"""A study's report: its tables, and pictures of the whole and of single data sets."""

import json
import os
from collections.abc import Callable, Container, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import pandas as pd
from markupsafe import Markup
from matplotlib.figure import Figure

from pymoo_trees.plots.ranks import ranks_size
from pymoo_trees.plots.study_plots import add_legend, boxes_size, plot_shares, plot_trade_off
from pymoo_trees.plots.style import new_axes
from pymoo_trees.reports.page import inline_svg, write_page

# Studies import this module, so it knows their classes only by their public members, as its template does.
StudyResults: TypeAlias = Any
Comparison: TypeAlias = Any

MAX_DRAWN_DATASETS = 10
_TITLES = {
    "recovered": "Recovered",
    "recovered_on_front": "Recovered on the front",
    "follows_seen": "Followed from the seen start",
    "follows_unseen": "Followed from unseen starts",
    "test_score": "Test score",
    "test_hv": "Hypervolume on test error",
    "train_hv": "Hypervolume in training",
    "test_hv_normalized": "Normalised hypervolume on test error",
    "test_igd_plus": "IGD+ on test error",
    "train_hv_normalized": "Normalised hypervolume in training",
    "train_igd_plus": "IGD+ in training",
    "size": "Size",
    "formula_size": "Formula size",
    "seconds": "Time",
}
_MEANINGS = {
    "recovered": "The chosen formula is at most twice as large as the true one, and equals it with refitted constants.",
    "recovered_on_front": "Some member of the front is recovered.",
    "follows_seen": "Integrated from the training trajectory's start, the equations have an R² above 0.9.",
    "follows_unseen": "Integrated from another start, the equations have an R² above 0.9.",
}


class Coverage(NamedTuple):
    finished: list[str]  # the data sets with a finished run
    shared: list[str]  # those with one of every method
    curves: Callable[[str], Container[str]]  # the measures that a data set has by generation


def write_study_report(
    path: str | os.PathLike[str], results: StudyResults, comparisons: Sequence[Comparison], coverage: Coverage
) -> None:
    by_measure = {comparison.measure: comparison for comparison in comparisons if not comparison.is_share}
    finished = coverage.finished
    drawn = [
        finished[at] for at in np.linspace(0, len(finished) - 1, min(len(finished), MAX_DRAWN_DATASETS)).astype(int)
    ]
    failures = results.failures.groupby(["method", "dataset", "cause"], sort=False).size().rename("runs").reset_index()
    write_page(
        path,
        "study.html",
        title=results.settings["title"],
        results=results,
        n_failed=int(failures["runs"].sum()),
        failures=failures.head(200),
        mixed=[package for package, versions in results.versions.items() if len(versions) > 1],
        medians=results.summary().reset_index(),
        trade_off=_trade_off(by_measure, coverage.shared),
        n_shared=len(coverage.shared),
        sections=[_section(comparison) for comparison in comparisons],
        panels={name: _panels(results, by_measure, name, coverage) for name in drawn},
        n_finished=len(finished),
        datasets=_datasets(results),
        truths=_truths(results),
        n_split=sum("truth" not in facts for facts in results.settings["datasets"].values()),
        methods=_methods(results),
    )


def _trade_off(comparisons: dict[str, Comparison], datasets: list[str]) -> Markup | None:
    shared = {name: [one for one in found.datasets if one in datasets] for name, found in comparisons.items()}
    quality = next((name for name in shared if shared[name]), None)
    if quality is None:
        return None
    several = len(shared[quality]) > 1
    columns = {
        f"{name}, normalised" if several and name == quality else name: (
            found.table("median", normalize=name == quality) if several else found.values
        ).loc[shared[name]]
        for name, found in comparisons.items()
        if name in (quality, "size", "seconds") and shared[name]
    }
    figure = Figure(figsize=(10, boxes_size(len(comparisons["seconds"].methods))[1]), layout="constrained")
    plot_trade_off(pd.concat(columns, axis=1), list(figure.subplots(1, len(columns), squeeze=False)[0]))
    return inline_svg(figure)


def _section(comparison: Comparison) -> dict[str, Any]:
    n_methods = len(comparison.methods)
    ranked = "pairwise" in comparison.tables and comparison.ranks().notna().all()
    tables = comparison.tables
    ax = new_axes(boxes_size(n_methods))
    if comparison.is_share:
        tables = tables | {"means": comparison.table("mean")}
        plot_shares(tables["shares"], comparison.measure, ax)
    else:
        comparison.plot_boxes(ax=ax)
    return {
        "title": _TITLES[comparison.measure],
        "meaning": _MEANINGS.get(comparison.measure),
        "comparison": comparison,
        "friedman": comparison.friedman() if ranked else None,
        "tables": {name: table.reset_index(allow_duplicates=True) for name, table in tables.items()},
        "boxes": inline_svg(ax),
        "ranks": inline_svg(comparison.plot_ranks(ax=new_axes(ranks_size(n_methods)))) if ranked else None,
    }


def _panels(results: StudyResults, comparisons: dict[str, Comparison], dataset: str, coverage: Coverage) -> Markup:
    """One data set: boxes of its quality and size, then what the searches attained and how they got there."""
    present = [name for name, comparison in comparisons.items() if dataset in comparison.datasets]
    boxes = list(dict.fromkeys([present[0], "size" if "size" in present else "seconds"]))
    axes = results.ref_points.get(dataset)
    heights = [boxes_size(len(results.methods))[1], *([5.6] if axes else [])]
    figure = Figure(figsize=(10.5, sum(heights)), layout="constrained")
    parts = figure.subfigures(len(heights), 1, height_ratios=heights, squeeze=False)[:, 0]
    for ax, measure in zip(parts[0].subplots(1, len(boxes), squeeze=False)[0], boxes, strict=True):
        comparisons[measure].plot_boxes(dataset, ax)
    if axes:
        first, second = list(axes)[:2]
        mosaic = parts[1].subplot_mosaic("abL;cdL", width_ratios=[1, 1, 0.01])
        grid = [mosaic[letter] for letter in "abcd"]
        results.plot_attainment(dataset, ax=grid[0])
        for ax, measure in zip(grid[1:], ["hypervolume", f"best_{first}", f"mean_{second}"], strict=True):
            if measure in coverage.curves(dataset):
                results.plot_curves(dataset, measure, ax=ax)
            else:
                ax.set_axis_off()
        for ax in grid:
            if legend := ax.get_legend():
                legend.remove()
        mosaic["L"].set_axis_off()
        add_legend(mosaic["L"], comparisons["size"].methods, results.methods)
    return inline_svg(figure)


def _datasets(results: StudyResults) -> pd.DataFrame:
    points = results.ref_points
    rows = [
        {
            "data set": name,
            "task": facts["task"],
            "rows": str(facts.get("rows", "")),
            "columns": str(facts.get("columns", "")),
            "reference point": ", ".join(f"{axis} {value:.4g}" for axis, value in points.get(name, {}).items()),
            **({"test rows": f"The latest by {facts['latest_by']}"} if "latest_by" in facts else {}),
        }
        for name, facts in results.settings["datasets"].items()
    ]
    return pd.DataFrame(rows).fillna("")


def _truths(results: StudyResults) -> dict[str, pd.DataFrame]:
    """For each known law or system, its formula and then what each method found with its first seed."""
    tables = {}
    for name, facts in results.settings["datasets"].items():
        if "truth" in facts:
            runs = results.runs[(results.runs["dataset"] == name) & (results.runs["formula"] != "")]
            found = runs.drop_duplicates("method")[["method", "recovered", "formula"]].itertuples(index=False)
            rows = [(method, "yes" if recovered else "no", formula) for method, recovered, formula in found]
            tables[name] = pd.DataFrame(
                [("The truth", "", facts["truth"]), *rows], columns=["", "recovered", "formula"], dtype=object
            )
    return tables


def _methods(results: StudyResults) -> dict[str, str]:
    return {
        name: json.dumps(
            {key: value for key, value in settings.items() if key != "digest" and value}, ensure_ascii=False
        )
        for name, settings in results.settings["methods"].items()
    }
