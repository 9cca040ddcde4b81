"""The MMTGP paper's tables and figures, from the folder of mmtgp.toml or mmtgp-srbench.toml.

Tables are printed, and saved with the figures in the folder's `paper`. A cell such as 5/9/2 counts the data sets on
which the row's method is better than, level with and worse than the column's. The paper's fitness is `error`.
"""

import argparse

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from paper_tables import Paper

import pymoo_trees as pt
from pymoo_trees.plots.study_plots import plot_trade_off

BLOAT = ["mmtgp", "alpha-mogp", "tarpeian", "double-tournament", "prune-and-plant", "ts-s", "dsa", "depth-limit"]
REPAIRS = ["mmtgp", "redundant-repair", "irrelevant-repair"]
# A title, the methods, and the measure of each table.
COUNTS = [
    ("Bloat control", BLOAT, {"table-3": "test_score", "table-4": "size"}),
    ("Constraints", ["mmtgp", "no-layer", "no-scope", "no-sliding"], {"table-6": "test_score"}),
    ("Repair", REPAIRS, {"table-7": "test_score"}),
    ("Macro crossover", ["mmtgp", "macro-10", "mcr", "macro-50"], {"table-8": "test_score", "table-9": "error"}),
    ("Adaptive rates", ["mmtgp", "acmr"], {"figure-15a": "test_score", "figure-15b": "error"}),
]
VARIANTS = ["mmtgp-all", "mpr", "mcr", "acmr", "iagm", "mmtgp"]
EARLY_GENERATIONS = 10  # Figure 8's claim is about "the early stages"
PUBLISHED = {"algorithm": "method", "r2_test": "test_score", "model_size": "formula_size"}


def counts(paper):
    for title, methods, tables in COUNTS:
        if len(runs := paper.runs(title, methods)):
            for name, measure in tables.items():
                comparison = pt.Comparison(runs, measure, over="datasets")
                paper.table(name, comparison.win_tie_loss())
                paper.table(f"{name}-overall", overall(comparison))


def overall(comparison):
    """Each method against the first, over the data sets' medians. This can tell them apart with few seeds."""
    medians = comparison.table("median")
    leads = medians.sub(medians.iloc[:, 0], axis=0) * (1 if comparison.higher_is_better else -1)
    columns = {"median": medians.median(), "ahead": (leads > 0).sum(), "behind": (leads < 0).sum()}
    return pd.DataFrame(columns | {"p": comparison.pairwise(None).iloc[0]})


def ranks_by_kind(runs, measure):
    """Mean ranks over all sets, over Friedman's synthetic ones and over the others. Methods differ between the two."""
    is_synthetic = runs.dataset.str.contains("_fri_")
    kinds = {"rank": runs, "rank, synthetic": runs[is_synthetic], "rank, real": runs[~is_synthetic]}
    ranks = {name: pt.Comparison(part, measure, over="datasets").ranks() for name, part in kinds.items() if len(part)}
    return pd.DataFrame(ranks).sort_values("rank")


def bloat(paper):
    if not len(runs := paper.runs("Ranks and growth", BLOAT)):
        return
    score, size = (pt.Comparison(runs, measure, over="datasets") for measure in ("test_score", "size"))
    histories = paper.results.histories.merge(runs[["dataset", "method", "seed"]])
    sizes = histories.groupby(["method", "dataset", "seed"]).mean_size.agg(["first", "last"]).groupby("method").median()
    ranks = ranks_by_kind(runs, "test_score").add_prefix("R2 ").assign(**{"size rank": size.ranks()})
    paper.table("table-5", ranks.join(sizes.add_suffix(" mean size")).sort_values("R2 rank"))
    early = histories[histories.generation <= 1 + EARLY_GENERATIONS].groupby(["dataset", "method", "seed"]).last()
    paper.table("figure-8", ranks_by_kind(early.reset_index().rename(columns={"best_error": "error"}), "error"))
    shown, curves = examples(runs), paper.results.plot_curves
    paper.panels("figure-7", shown, score.plot_boxes)
    paper.panels("figure-8", shown, lambda name, ax: curves(name, "best_error", BLOAT, ax))
    paper.panels("figure-9", shown, size.plot_boxes)
    paper.panels("figure-10", shown, lambda name, ax: curves(name, "mean_size", BLOAT, ax))


def repairs(paper):
    if not len(runs := paper.runs("Redundant and irrelevant trees", REPAIRS)):
        return
    means = {}
    for figure, measure in ("figure-13", "redundant"), ("figure-14", "irrelevant"):
        found = {key: diagnostic(paper, group, measure) for key, group in runs.groupby(["dataset", "method"])}
        curves = pd.DataFrame(found).rename_axis("generation")
        means[measure] = curves.mean().groupby(level=1).mean()
        paper.panels(figure, examples(runs), lambda name, ax, y=measure, all=curves: all[name].plot(ax=ax, ylabel=y))
    paper.table("figures-13-14", pd.DataFrame(means).rename_axis("method"))


def rates(paper):
    if not len(runs := paper.runs("Rates and diversity by index", ["acmr"])):
        return

    def draw_rates(name, ax):
        rate = diagnostic(paper, runs[runs.dataset == name], "crossover_rate")
        curves = pd.DataFrame({"first tree": rate[:, 0], "last tree": rate[:, -1]})
        curves.plot(ax=ax, xlabel="generation", ylabel="crossover rate")

    paper.panels("figure-16", examples(runs), draw_rates)
    rate, diversity = (diagnostic(paper, runs, measure) for measure in ("crossover_rate", "diversity"))
    by_tree = {"early rate": rate[: len(rate) * 3 // 4].mean(axis=0), "final rate": rate[-1]}
    table = pd.DataFrame(by_tree | {"final diversity": diversity[-1]}).rename_axis("tree")
    paper.table("figures-16-17", table)
    paper.panels("figure-17", ["final diversity", "final rate"], lambda name, ax: table[name].plot.bar(ax=ax, rot=0))


def variants(paper):
    if len(runs := paper.runs("Variants", VARIANTS)):
        score = overview(paper, "figure-18", runs, "size", "holm")
        paper.panels("figure-19", ["Test R²"], lambda _, ax: score.plot_ranks(ax=ax), columns=1)


def srbench(paper, path):
    made = set(paper.results.runs.method)
    if not len(runs := paper.runs("SRBench", [name for name in ("mmtgp-all", "mmtgp", "depth-limit") if name in made])):
        return
    paper.table("figure-11-nodes", pt.Comparison(runs, "size").table("median").median().to_frame("size"))
    published = pd.read_csv(path).rename(columns=PUBLISHED)
    published = published[published.dataset.isin(runs.dataset)]
    published = published.assign(seed=published.groupby(["dataset", "method"]).cumcount())
    # Ranks need every method on every data set.
    published = published[published.groupby("method").dataset.transform("nunique") == published.dataset.nunique()]
    runs = pd.concat([runs[runs.dataset.isin(published.dataset)], published])
    paper.table("figure-12", overview(paper, "figure-11", runs, "formula_size", "bonferroni").pairwise("bonferroni"))


def overview(paper, name, runs, size, correction):
    """Normalised R², size and time over the data sets' medians, with each method's p-value against the first."""
    score, *costs = (pt.Comparison(runs, measure, over="datasets") for measure in ("test_score", size, "seconds"))
    medians = {"normalised R2": score.table("median", normalize=True)}
    medians |= {cost.measure: cost.table("median") for cost in costs}
    figure = Figure(figsize=(11, 1.2 + 0.25 * len(score.methods)), layout="constrained")
    plot_trade_off(pd.concat(medians, axis=1), list(figure.subplots(1, 3)))
    paper.save(name, figure)
    table = pd.DataFrame({title: values.median() for title, values in medians.items()})
    table = table.join(ranks_by_kind(runs, "test_score")).assign(p=score.pairwise(correction).iloc[0])
    paper.table(name, table.sort_values("rank"))
    return score


def diagnostic(paper, runs, measure):
    """The mean over these runs, with a row for each generation."""
    keys = zip(runs.dataset, runs.method, runs.seed, strict=True)
    return np.mean([paper.results.diagnostics(*key)[measure] for key in keys], axis=0)


def examples(runs):
    """Four data sets, evenly spaced, so that none is picked for its looks."""
    names = runs.dataset.unique()
    return list(dict.fromkeys(names[np.linspace(0, len(names) - 1, 4).astype(int)]))


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder")
    columns = "algorithm, dataset, r2_test, model_size and seconds"
    parser.add_argument(
        "--published", metavar="CSV", help=f"for mmtgp-srbench.toml: results with the columns {columns}"
    )
    given = parser.parse_args(arguments)
    paper = Paper(given.folder)
    if given.published:
        srbench(paper, given.published)
    else:
        for part in counts, bloat, repairs, rates:
            part(paper)
    variants(paper)


if __name__ == "__main__":
    main()
