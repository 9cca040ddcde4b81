"""What mmtgp_tables.py and mont_tables.py share."""

from matplotlib.figure import Figure

import pymoo_trees as pt
from pymoo_trees.tables import write_csv


class Paper:
    """A study's results, and the folder `paper` inside it for the tables and figures."""

    def __init__(self, folder):
        self.results = pt.StudyResults(folder)
        self.folder = self.results.folder / "paper"
        self.folder.mkdir(exist_ok=True)

    def runs(self, title, methods):
        """The runs on those splits that every one of the methods has finished, so that a partial study is fair."""
        runs = self.results.runs
        runs = runs[runs.method.isin(methods) & (runs.status == "ok")]
        runs = runs[runs.groupby(["dataset", "seed"]).method.transform("size") == len(methods)]
        runs = runs.sort_values("method", key=lambda names: names.map(methods.index), kind="stable")
        extent = f"{runs.dataset.nunique()} data sets, {runs.seed.nunique()} seeds, {len(runs)} runs"
        absent = [name for name in methods if name not in set(self.results.runs.method)]
        lack = f"not run: it needs {', '.join(absent)}" if absent else "not run on any split by all of its methods"
        print(f"\n== {title}: {extent if len(runs) else lack}")
        return runs

    def table(self, name, table):
        print(f"\n{name}\n{table.to_string(float_format='{:.4g}'.format)}")
        write_csv(table.reset_index(), self.folder / f"{name}.csv")

    def panels(self, name, titles, draw, columns=2):
        """A figure with a panel for each title, drawn by `draw(title, ax)`."""
        rows = -(-len(titles) // columns)
        figure = Figure(figsize=(6.5 * columns, 3.4 * rows), layout="constrained")
        for at, title in enumerate(titles, 1):
            ax = figure.add_subplot(rows, columns, at)
            draw(title, ax)
            ax.set_title(title)
        self.save(name, figure)

    def save(self, name, figure):
        figure.savefig(self.folder / f"{name}.png", dpi=110)
