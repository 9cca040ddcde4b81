"""The MONT paper's tables and figures, from the folder of mont.toml.

Tables are printed, and saved with the figures in the folder's `paper`.
"""

import argparse

import pandas as pd
from paper_tables import Paper
from pymoo.indicators.hv import HV
from sklearn.metrics import RocCurveDisplay
from sklearn.model_selection import train_test_split

import pymoo_trees as pt
from pymoo_trees.studies.pmlb import fetch_pmlb

OPTIMISERS = ["gp", "nsga2", "nsga3"]
ACTIVATIONS = ["nsga3", "sigmoid", "tanh"]
RIVALS = ["nsga3", "hfnt-like", "mlp", "rep-tree", "naive-bayes", "decision-tree", "svm"]
KEYS = ["dataset", "method", "seed"]


def optimisers(paper):
    if not len(runs := paper.runs("Optimisers", OPTIMISERS)):
        return
    volume = pt.Comparison(runs, "test_hv")
    paper.table("table-2", with_mean(volume.table()))
    paper.table("table-2-tests", volume.win_tie_loss())

    def pooled(fronts):
        reference = list(paper.results.ref_points[fronts.name[0]].values())
        return HV(ref_point=reference)(fronts[["test_error", "size"]].to_numpy())

    # The paper does not say how it combined its runs. Pooling them lets the test rows choose, so it flatters.
    fronts = paper.results.fronts.merge(runs[KEYS]).groupby(["dataset", "method"], sort=False)
    paper.table("table-2-pooled", with_mean(fronts[["test_error", "size"]].apply(pooled).unstack()[OPTIMISERS]))
    errors(paper, "figure-6a", runs)


def activations(paper):
    if len(runs := paper.runs("Activations", ACTIVATIONS)):
        errors(paper, "figure-6b", runs.replace({"method": {"nsga3": "gaussian"}}))


def rivals(paper):
    if not len(runs := paper.runs("Other classifiers", RIVALS)):
        return
    error = pt.Comparison(runs, "test_error")
    paper.table("table-3", with_mean(error.table()))
    paper.table("table-3-variance", error.table("var"))
    paper.table("table-4", error.t_tests())
    paper.table("table-5", error.table("min"))


def choices(paper):
    """The mean test error of the tree that each rule takes from a front. The last column cheats."""
    if not len(runs := paper.runs("Which tree is reported", ["nsga3"])):
        return
    rows = []
    for key, members in paper.results.fronts.merge(runs[KEYS]).groupby(KEYS, sort=False):
        front, test_errors = paper.results.front(*key), members.test_error.to_numpy()
        row = {rule: test_errors[front.index(front.best(rule))] for rule in ("error", "hypervolume", "box")}
        rows.append({"dataset": key[0], **row, "chosen on test rows": test_errors.min()})
    paper.table("table-3-rules", with_mean(pd.DataFrame(rows).groupby("dataset", sort=False).mean()))


def populations(paper):
    """Table VI seems to hold means over each final population. `size` is that of the chosen tree alone."""
    if len(runs := paper.runs("Final populations", [*OPTIMISERS, "hfnt-like"])):
        for measure in "mean_error", "mean_size", "size":
            paper.table(f"table-6-{measure}", with_mean(pt.Comparison(runs, measure).table()))


def learning(paper, cache):
    """The fall in error over all seeds, and the ROC curves of the first seed's tree."""
    runs = paper.runs("Learning", ["nsga3"])
    for name, group in runs[runs.dataset.isin(["iris", "wine_recognition"])].groupby("dataset"):
        draw_learning(paper, name, int(group.seed.iloc[0]), pd.read_csv(fetch_pmlb(name, cache), sep="\t"))


def draw_learning(paper, name, seed, table):
    model = paper.results.front(name, "nsga3", seed).best("error")
    train, test = train_test_split(table, test_size=paper.results.settings["test_size"], random_state=seed)
    sides = {"training rows": train, "test rows": test}

    def draw(title, ax):
        if title not in sides:
            return paper.results.plot_curves(name, "best_error", ["nsga3"], ax)
        rows = sides[title]
        for label, scores in zip(model.classes, model.predict_proba(rows.drop(columns="target")).T, strict=True):
            RocCurveDisplay.from_predictions(rows.target == label, scores, name=f"class {label}", ax=ax)
        return ax.set(xlabel="false positive rate", ylabel="true positive rate")

    paper.panels(f"figure-5-{name}", [name, *sides], draw, columns=3)


def errors(paper, name, runs):
    error = pt.Comparison(runs, "test_error")
    paper.table(name, with_mean(error.table()))
    paper.table(f"{name}-tests", error.win_tie_loss())
    paper.panels(name, error.datasets, error.plot_boxes, columns=3)


def with_mean(table):
    return pd.concat([table, table.mean().to_frame("mean").T]).rename_axis("dataset")


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder")
    parser.add_argument("--cache", metavar="DIR", help="the folder for PMLB's files")
    given = parser.parse_args(arguments)
    paper = Paper(given.folder)
    for part in optimisers, activations, rivals, choices, populations:
        part(paper)
    learning(paper, given.cache)


if __name__ == "__main__":
    main()
