"""Methods compared on one measure. The tests are SciPy's, but for the exact one of signed ranks."""

import math
import os
from collections.abc import Sequence
from functools import cached_property
from itertools import combinations
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from scipy import stats

from pymoo_trees.errors import InputError, check_integer, check_share, unknown
from pymoo_trees.files import write_text
from pymoo_trees.statistics.signed_ranks import differences, signed_rank_test, tied_ranks
from pymoo_trees.studies.latex_tables import latex_table
from pymoo_trees.tables import write_csv

if TYPE_CHECKING:
    from matplotlib.axes import Axes

KEYS = ["dataset", "method", "seed"]
ENOUGH_DATASETS = 10
MAX_PAIRED_METHODS = 40  # for `tables`: the pairs, and so the tests, grow with the square of the methods
SHARES = ("recovered", "recovered_on_front", "follows_seen", "follows_unseen")  # a run succeeds, or it does not
TABLE_NAMES = ("shares", "paper", "means", "ranks", "t_tests", "win_tie_loss", "pairwise")
_HIGHER_IS_BETTER = {"train_score", "test_score", "train_hv", "test_hv", "front_size", *SHARES}
_HIGHER_IS_BETTER |= {"train_hv_normalized", "test_hv_normalized"}
_LOWER_IS_BETTER = {
    *("error", "train_error", "test_error", "mean_error", "size", "formula_size", "mean_size"),
    *("n_evals", "seconds", "cpu_seconds", "train_igd_plus", "test_igd_plus"),
}


class Comparison:
    """Tables and tests of one column of `runs`, a frame that also has the columns dataset, method and seed.

    Runs are paired by data set and seed, and missing values are left out. Tests across data sets (`ranks`, `friedman`,
    `pairwise`) take each data set's median when `over` is "datasets", and each pair of data set and seed when it is
    "runs"; the default is "datasets" from ten data sets on. For a share of successes they take the mean. A measure that
    studies do not record needs `higher_is_better`.
    """

    def __init__(
        self, runs: pd.DataFrame, measure: str, *, higher_is_better: bool | None = None, over: str | None = None
    ) -> None:
        for key in KEYS:
            if key not in runs:
                raise InputError(f"The runs have no column {key!r}.")
        measures = [str(name) for name in runs.select_dtypes("number") if name not in KEYS]
        if measure not in measures:
            raise unknown("measure", measure, measures)
        if over not in (None, "datasets", "runs"):
            raise unknown("value of over", over, ["datasets", "runs"])
        runs = runs.loc[runs[measure].notna(), [*KEYS, measure]]
        if runs.empty:
            raise InputError(f"No run has a value of {measure!r}.")
        if runs.duplicated(KEYS).any():
            raise InputError("The runs hold the same data set, method and seed more than once.")
        if higher_is_better is None and measure not in _HIGHER_IS_BETTER | _LOWER_IS_BETTER:
            raise InputError(f"Studies do not record {measure!r}, so give higher_is_better=True or False.")
        self.measure = measure
        self.is_share = measure in SHARES
        self.higher_is_better = measure in _HIGHER_IS_BETTER if higher_is_better is None else higher_is_better
        self.methods = list(runs["method"].unique())
        self.datasets = list(runs["dataset"].unique())
        self.over = over or ("datasets" if len(self.datasets) >= ENOUGH_DATASETS else "runs")
        values = runs.pivot(index=["dataset", "seed"], columns="method", values=measure)
        self.values = values.loc[self.datasets, self.methods].astype(float)

    def table(self, statistic: str = "mean", normalize: bool = False) -> pd.DataFrame:
        """A statistic over the seeds, with a row for each data set and a column for each method.

        `normalize` maps each row's lowest value to 0 and its highest to 1.
        """
        choices = ["mean", "var", "std", "median", "min", "max", "count"]
        if statistic not in choices:
            raise unknown("statistic", statistic, choices)
        groups = self.values.groupby(level="dataset", sort=False)
        table = groups.agg(statistic)
        if normalize:
            finite = table.where(np.isfinite(table))
            low = finite.min(axis=1)
            span = finite.max(axis=1) - finite.min(axis=1)
            flat = table.eq(low, axis=0).mul(span == 0, axis=0)
            table = table.sub(low, axis=0).div(span, axis=0).clip(0, 1).mask(flat, 1.0)
        return table

    def means(self) -> pd.DataFrame:
        """The mean and the sample variance over the seeds, in two rows for each data set."""
        both = pd.concat({"mean": self.table("mean"), "variance": self.table("var")}, names=["statistic"])
        return both.swaplevel().loc[self.datasets]

    def paper_table(self, method: str | None = None, alpha: float = 0.05, digits: int = 3) -> pd.DataFrame:
        """The mean ± the standard deviation over the seeds, as text. A star marks each data set's best mean.

        Each other method is better (+) than `method`, by default the first, level with it (=) or worse (-), by the
        test of `win_tie_loss`. The last row counts those verdicts.
        """
        check_share("alpha", alpha)
        check_integer("digits", digits, 1)
        method = self._named(method)
        means = self.table("mean")
        deviations = self.table("std")
        best = means.max(axis=1) if self.higher_is_better else means.min(axis=1)
        verdicts = {other: self._verdicts(other, method, alpha) for other in self.methods if other != method}
        table = pd.DataFrame("", means.index, means.columns, object)
        for (dataset, name), mean in means.stack().dropna().items():
            cell = _with_deviation(mean, deviations.at[dataset, name], digits) + "*" * bool(mean == best[dataset])
            verdict = verdicts.get(name, {}).get(dataset)
            table.at[dataset, name] = f"{cell} ({verdict})" if verdict else cell
        if verdicts:
            signs = {name: list(found.values()) for name, found in verdicts.items()}
            table.loc["+/=/-"] = {method: ""} | {
                name: "/".join(str(found.count(sign)) for sign in "+=-") for name, found in signs.items()
            }
        return table

    def shares(self) -> pd.DataFrame:
        """Each method's share of successes, with Wilson's 95% limits, over the runs that every method has."""
        values = self.values.dropna()
        if not ((values >= 0) & (values <= 1)).all(axis=None):
            raise InputError(f"{self.measure!r} is no share: its values are not all from 0 to 1.")
        share = values.mean()
        n = len(values)
        z = stats.norm.isf(0.025)
        # SciPy's interval needs whole counts, and a run from several unseen starts may succeed in part.
        centre = n * share + z**2 / 2
        half = z * np.sqrt(n * share * (1 - share) + z**2 / 4)
        limits = {"low": (centre - half) / (n + z**2), "high": (centre + half) / (n + z**2)}
        return pd.DataFrame({"share": share, **limits}).round(12).assign(runs=n)

    def win_tie_loss(self, alpha: float = 0.05) -> pd.DataFrame:
        """On how many data sets the row's method is better than, level with, and worse than the column's.

        Each data set gets one two-sided Wilcoxon signed-rank test over its seeds, with no correction.
        """
        check_share("alpha", alpha)
        counts = np.zeros((len(self.methods), len(self.methods), 3), dtype=int)
        for _, values in self.values.groupby(level="dataset"):
            p, lead = self._signed_ranks(values)
            significant = p < alpha
            counts += np.dstack([significant & (lead > 0), p >= alpha, significant & (lead < 0)])
        return self._square([["/".join(map(str, cell)) if cell.any() else "" for cell in row] for row in counts])

    def pairwise(self, correction: str | None = "holm") -> pd.DataFrame:
        """Wilcoxon p-values for every two methods, after Holm's or Bonferroni's correction, or none."""
        if correction not in ("holm", "bonferroni", None):
            raise unknown("correction", correction, ["holm", "bonferroni"])
        p = self._overall_p.copy()
        rows, columns = np.nonzero(np.triu(~np.isnan(p)))
        raw = p[rows, columns]
        if correction == "bonferroni":
            raw *= len(raw)
        elif correction == "holm":
            order = np.argsort(raw)
            raw[order] = np.maximum.accumulate(raw[order] * np.arange(len(raw), 0, -1))
        p[rows, columns] = p[columns, rows] = np.minimum(raw, 1)
        return self._square(p)

    def ranks(self) -> pd.Series:
        """Friedman's mean rank of each method, best first, over the data sets or runs that every method has."""
        return self._block_ranks.mean().sort_values(kind="stable").rename("rank")

    def friedman(self, alpha: float = 0.05) -> pd.Series:
        """Friedman's statistic and p-value (from three methods on), and Nemenyi's critical difference of ranks."""
        check_share("alpha", alpha)
        ranks = self._block_ranks.to_numpy()
        n, k = ranks.shape
        statistic = p = difference = np.nan
        if n and k >= 3:
            statistic, p = stats.friedmanchisquare(*ranks.T) if np.ptp(ranks) else (0.0, 1.0)
        if n and k >= 2:
            difference = stats.studentized_range.isf(alpha, k, np.inf) * np.sqrt(k * (k + 1) / (12 * n))
        return pd.Series({"statistic": statistic, "p": p, "critical_difference": difference, "n": n})

    def t_tests(self, method: str | None = None, paired: bool = True) -> pd.DataFrame:
        """Two-sided t-tests of one method, by default the first, against each other one, in two rows a data set.

        `t` is positive where `method` has the higher mean. With `paired=False` the test is Welch's.
        """
        method = self._named(method)
        others = [name for name in self.methods if name != method]
        rows = {}
        for dataset, values in self.values.groupby(level="dataset", sort=False):
            tests = [_t_test(values[method].to_numpy(), values[other].to_numpy(), paired) for other in others]
            rows[dataset, "t"], rows[dataset, "p"] = np.reshape(tests, (-1, 2)).T
        index = pd.MultiIndex.from_tuples(rows, names=["dataset", "statistic"])
        return pd.DataFrame(list(rows.values()), index=index, columns=pd.Index(others, name="method"))

    @cached_property
    def tables(self) -> dict[str, pd.DataFrame]:
        """The usual tables by name. Those of all pairs are left out beyond 40 methods."""
        tables = ({"shares": self.shares()} if self.is_share else {}) | {
            "paper": self.paper_table(),
            "means": self.means(),
        }
        if len(self.methods) > 1:
            tables |= {"ranks": self.ranks().to_frame(), "t_tests": self.t_tests()}
        if 1 < len(self.methods) <= MAX_PAIRED_METHODS:
            tables |= {"win_tie_loss": self.win_tie_loss(), "pairwise": self.pairwise()}
        return tables

    def write(self, folder: str | os.PathLike[str]) -> None:
        """Save each of `tables` as CSV at full precision, and as LaTeX for the booktabs package."""
        Path(folder).mkdir(parents=True, exist_ok=True)
        for name, table in self.tables.items():
            write_csv(table.reset_index(allow_duplicates=True), Path(folder, f"{self.measure}-{name}.csv"))
            write_text(Path(folder, f"{self.measure}-{name}.tex"), latex_table(table, name == "paper"))

    def plot_ranks(self, alpha: float = 0.05, ax: "Axes | None" = None) -> "Axes":
        """A critical-difference diagram. Bars join methods that `pairwise` cannot separate at `alpha`."""
        from pymoo_trees.plots.ranks import plot_ranks

        ranks = self.ranks().dropna()
        if ranks.empty:
            raise InputError(f"No data set has a value of {self.measure!r} for every method.")
        test = self.friedman(alpha)
        separated = self.pairwise() < alpha
        caption = f"Bars join methods that Wilcoxon-Holm tests cannot separate at {alpha:g}"
        # Wilcoxon's least p-value for n pairs is 2 / 2**n, and Holm multiplies it by the number of tests.
        if math.comb(len(ranks), 2) * 2 ** (1 - test["n"]) >= alpha and not separated.any(axis=None):
            caption += f". With n = {test['n']:.0f} they can separate none"
        return plot_ranks(ranks, separated, test["critical_difference"], caption, ax)

    def plot_boxes(self, dataset: str | None = None, ax: "Axes | None" = None) -> "Axes":
        """A box for each method: of one data set's runs, or of all data sets' normalised medians."""
        from pymoo_trees.plots.study_plots import plot_boxes

        if dataset is None and len(self.datasets) > 1:
            label = f"{self.measure}, normalised by data set"
            return plot_boxes(self.table("median", normalize=True), label, self.higher_is_better, ax)
        if dataset is not None and dataset not in self.datasets:
            raise unknown("data set", dataset, self.datasets)
        return plot_boxes(self.values.loc[dataset or self.datasets[0]], self.measure, self.higher_is_better, ax)

    @cached_property
    def _blocks(self) -> pd.DataFrame:
        return self.table("mean" if self.is_share else "median") if self.over == "datasets" else self.values

    @cached_property
    def _block_ranks(self) -> pd.DataFrame:
        blocks = self._blocks.dropna() * (-1 if self.higher_is_better else 1)
        return pd.DataFrame([tied_ranks(row) for row in blocks.to_numpy()], blocks.index, blocks.columns, float)

    @cached_property
    def _overall_p(self) -> np.ndarray:
        return self._signed_ranks(self._blocks)[0]

    def _named(self, method: str | None) -> str:
        if method is not None and method not in self.methods:
            raise unknown("method", method, self.methods)
        return self.methods[0] if method is None else method

    def _verdicts(self, method: str, rival: str, alpha: float) -> dict[str, str]:
        verdicts = {}
        for dataset, values in self.values[[method, rival]].dropna().groupby(level="dataset"):
            p, lead = self._signed_ranks(values)
            verdicts[dataset] = "=" if p[0, 1] >= alpha else "+" if lead[0, 1] > 0 else "-"
        return verdicts

    def _square(self, cells: Sequence | np.ndarray) -> pd.DataFrame:
        return pd.DataFrame(cells, index=pd.Index(self.methods, name="method"), columns=self.methods)

    def _signed_ranks(self, table: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
        """For every two columns, the p-value, and a sum of signed ranks that is positive if the first is better."""
        values = table.to_numpy() * (1 if self.higher_is_better else -1)
        p, lead = np.full((2, table.shape[1], table.shape[1]), np.nan)
        for i, j in combinations(range(table.shape[1]), 2):
            a, b = values[~np.isnan(values[:, [i, j]]).any(axis=1)][:, [i, j]].T
            if len(a):
                p[i, j], lead[i, j] = signed_rank_test(a, b)
                p[j, i] = p[i, j]
                lead[j, i] = -lead[i, j]
        return p, lead


def _with_deviation(mean: float, deviation: float, digits: int) -> str:
    """Both to the same decimal place: that of the larger one's last digit."""
    if not math.isfinite(mean + deviation):  # one seed has no deviation
        return f"{mean:.{digits}g}"
    power = math.floor(math.log10(max(abs(mean), deviation) or 1))
    if not -4 < power < 6:
        return f"{mean:.{digits - 1}e} ± {deviation:.1e}"
    decimals = max(digits - 1 - power, 0)
    return f"{mean:.{decimals}f} ± {deviation:.{decimals}f}"


def _t_test(a: np.ndarray, b: np.ndarray, paired: bool) -> tuple[float, float]:
    if paired:
        both = np.isfinite(a) & np.isfinite(b)
        a = differences(a[both], b[both])
        b = np.zeros(len(a))
    a = a[np.isfinite(a)]
    b = b[np.isfinite(b)]
    if min(len(a), len(b)) < 2:
        return np.nan, np.nan
    if not any(differences(side, side[:1]).any() for side in (a, b)):  # no spread, so no ratio to take
        gap = differences(a[:1], b[:1])[0]
        return (np.copysign(np.inf, gap), 0.0) if gap else (0.0, 1.0)
    if paired:
        return stats.ttest_1samp(a, 0.0)
    return stats.ttest_ind_from_stats(a.mean(), a.std(ddof=1), len(a), b.mean(), b.std(ddof=1), len(b), equal_var=False)
