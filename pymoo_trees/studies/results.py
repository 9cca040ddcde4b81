"""What a study found, read from its folder."""

import os
from collections.abc import Callable, Iterable
from functools import cached_property
from itertools import product
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

import numpy as np
import pandas as pd

from pymoo_trees.errors import InputError, unknown
from pymoo_trees.results.loading import from_document
from pymoo_trees.studies.comparison import KEYS, SHARES, TABLE_NAMES, Comparison
from pymoo_trees.studies.store import read_plan, read_run, run_path
from pymoo_trees.studies.volumes import SIDES, Volumes, check_ref_names
from pymoo_trees.tables import write_csv

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from pymoo_trees.results.front import Front

_MEASURES = [
    *("train_score", "test_score", "size", "formula_size", "error", "train_error", "test_error", "train_hv", "test_hv"),
    *("front_size", "mean_error", "mean_size", "n_evals", "seconds", "cpu_seconds"),
    *("train_hv_normalized", "test_hv_normalized", "train_igd_plus", "test_igd_plus"),
]
REPORTED = (
    *(*SHARES, "test_score", "test_hv", "train_hv"),
    *("test_hv_normalized", "test_igd_plus", "train_hv_normalized", "train_igd_plus"),
    *("size", "formula_size", "seconds"),
)
Key = tuple[str, str, int]


class StudyResults:
    """The stored runs of the study last started in `folder`. Opening them needs neither the data nor the methods' code.

    `ref_point` replaces the study's own: one point for all data sets, or a dict by name.

    Attributes:
        datasets, methods, seeds: What the study covers.
        settings: The study's settings, each method's, and each data set's task and shape.
        n_missing: How many of its runs have not been made yet.
    """

    def __init__(self, folder: str | os.PathLike[str], ref_point: Any = None) -> None:
        self.folder = Path(folder)
        self.settings = plan = read_plan(self.folder)
        self.datasets: list[str] = list(plan["datasets"])
        self.methods: list[str] = list(plan["methods"])
        self.seeds: list[int] = plan["seeds"]
        check_ref_names(ref_point, self.datasets)
        self._ref_point = plan.get("ref_point") if ref_point is None else ref_point
        self._has_truths = any("truth" in facts for facts in plan["datasets"].values())
        self._columns = [*SHARES, *_MEASURES] if self._has_truths else _MEASURES
        self._records: dict[Key, dict[str, Any]] = {}
        for key in ((data, method, seed) for data in self.datasets for method in self.methods for seed in self.seeds):
            record = read_run(self._path(*key))
            if record is not None:
                self._records[key] = _lightened(record)
        self.n_missing = len(self.datasets) * len(self.methods) * len(self.seeds) - len(self._records)

    def __repr__(self) -> str:
        return f"<StudyResults of {len(self._records)} runs, {len(self.failures)} failed, in {self.folder}>"

    @cached_property
    def runs(self) -> pd.DataFrame:
        """A row for each stored run, as in `runs.csv`."""
        rows = [(*key, *self._measures(key[0], record)) for key, record in self._records.items()]
        frame = pd.DataFrame(rows, columns=[*KEYS, *self._columns]).astype(dict.fromkeys(self._columns, float))
        for name in ("status", "cause", "tuned", *(["formula"] if self._has_truths else [])):
            frame[name] = [record.get(name, "") for record in self._records.values()]
        for name in frame.columns.intersection(SHARES):
            self._count_failures(frame, name)
        frame["warnings"] = ["; ".join(record.get("warnings", ())) for record in self._records.values()]
        return frame

    @property
    def failures(self) -> pd.DataFrame:
        """The runs that failed, each with its cause and traceback."""
        failed = [(*key, run["cause"], run.get("traceback")) for key, run in self._records.items() if "cause" in run]
        return pd.DataFrame(failed, columns=[*KEYS, "cause", "traceback"])

    @cached_property
    def fronts(self) -> pd.DataFrame:
        """A row for each member of each run's front, with its training and test error."""
        frame = self._stacked("front", lambda _, record: record["front"])
        return frame.astype({"chosen": bool}) if len(frame) else frame

    @cached_property
    def histories(self) -> pd.DataFrame:
        """A row for each generation of each run: best and mean values, and the hypervolume of all found by then."""
        return self._histories(self.datasets)

    @property
    def ref_points(self) -> dict[str, dict[str, float]]:
        """The reference point of each data set's hypervolumes, by objective."""
        return {
            name: dict(zip(found.axes, found.ref_point.tolist(), strict=True)) for name, found in self._volumes.items()
        }

    @property
    def versions(self) -> dict[str, list[str]]:
        """The versions of Python and of each package that made the runs. More than one means that they are mixed."""
        found: dict[str, dict[str, None]] = {}
        for record in self._records.values():
            for package, version in record["versions"].items():
                found.setdefault(package, {})[version] = None
        return {package: list(versions) for package, versions in found.items()}

    def summary(self) -> pd.DataFrame:
        """A row for each method: the median over the data sets of each one's median over the seeds.

        It leaves out data sets that some method has no finished run on, lest a method gain by failing on hard ones.
        Shares of successes are means, in which a run that failed counts as no success.
        """
        names = [name for name in self._reported if name not in SHARES]
        by_dataset = self.shared_runs.groupby(["method", "dataset"], sort=False)[names].median()
        shares = {name: self.compare(name).shares()["share"] for name in self._reported if name in SHARES}
        summary = by_dataset.groupby("method", sort=False).median().assign(**shares)[self._reported]
        return summary.dropna(axis=1, how="all").dropna(how="all")

    def front(self, dataset: str, method: str, seed: int, primitives: Any = ()) -> "Front":
        """One run's models. `primitives` has the Python functions that they name."""
        return cast("Front", from_document(self._part((dataset, method, seed), "models"), primitives))

    def diagnostics(self, dataset: str, method: str, seed: int) -> dict[str, np.ndarray]:
        """What an algorithm with `diagnostics=True` reported, with a row for each generation."""
        reported = self._part((dataset, method, seed), "diagnostics")
        return {name: np.array(values, dtype=float) for name, values in reported.items()}

    def compare(self, measure: str = "test_score", methods: Iterable[str] | None = None, **options: Any) -> Comparison:
        """Tables and tests of a column of `runs`, for all methods or for some. `options` go to `Comparison`."""
        runs = self.runs
        if methods is not None:
            runs = pd.concat([runs[runs["method"] == name] for name in self._known("method", methods, self.methods)])
        return Comparison(runs, measure, **options)

    def plot_curves(
        self, dataset: str, measure: str = "hypervolume", methods: Iterable[str] | None = None, ax: "Axes | None" = None
    ) -> "Axes":
        """A column of `histories` against evaluations: the mean over seeds, in its 95% confidence band."""
        from pymoo_trees.plots.study_plots import plot_curves

        frame = self._of_methods(self._histories(self._known("data set", [dataset], self.datasets)), methods)
        if measure not in frame.columns[len(KEYS) :]:
            raise unknown("measure", measure, frame.columns[len(KEYS) :])
        return plot_curves(frame, measure, self.methods, ax)

    def plot_attainment(
        self, dataset: str, side: str = "test", methods: Iterable[str] | None = None, ax: "Axes | None" = None
    ) -> "Axes":
        """What half of the runs' fronts attain, between the quartiles, on the first two objectives."""
        from pymoo_trees.plots.study_plots import plot_attainment

        self._known("data set with fronts", [dataset], list(self._volumes))
        self._known("side", [side], ["train", "test"])
        volumes = self._volumes[dataset]
        y, x = (f"{side}_error" if name == "error" and volumes.has_table else name for name in volumes.axes[:2])
        frame = self._of_methods(self.fronts[self.fronts["dataset"] == dataset], methods)
        return plot_attainment(frame, x, y, self.methods, ax)

    def write(self, report: bool = True) -> None:
        """Write `runs.csv` and `fronts.csv`, and with `report` also `tables/` and `report.html`."""
        write_csv(_whole_numbers(self.runs), self.folder / "runs.csv")
        write_csv(_whole_numbers(self.fronts), self.folder / "fronts.csv")
        if report:
            from pymoo_trees.reports.study_report import Coverage, write_study_report

            comparisons = [self.compare(measure) for measure in self._reported]
            current = {(comparison.measure, name) for comparison in comparisons for name in comparison.tables}
            # Tables of an earlier choice of methods must not pass for this one's.
            for (measure, name), suffix in product(set(product(REPORTED, TABLE_NAMES)) - current, ("csv", "tex")):
                (self.folder / "tables" / f"{measure}-{name}.{suffix}").unlink(missing_ok=True)
            for comparison in comparisons:
                comparison.write(self.folder / "tables")
            coverage = Coverage(self.finished_datasets, self.shared_datasets, lambda name: self._histories([name]))
            write_study_report(self.folder / "report.html", self, comparisons, coverage)

    @property
    def _reported(self) -> list[str]:
        names = [name for name in REPORTED if name in self.runs and self.runs[name].notna().any()]
        stand_ins = ("train_hv_normalized", "train_igd_plus") if "test_hv" in names else ()
        return [name for name in names if name not in stand_ins]

    @cached_property
    def _finished_runs(self) -> pd.DataFrame:
        return self.runs[self.runs["status"] == "ok"]

    @property
    def finished_datasets(self) -> list[str]:
        return list(self._finished_runs["dataset"].unique())

    @cached_property
    def shared_datasets(self) -> list[str]:
        """The data sets with a finished run of every method that has one anywhere."""
        counts = self._finished_runs.groupby("dataset", sort=False)["method"].nunique()
        return list(counts.index[counts == self._finished_runs["method"].nunique()])

    @property
    def shared_runs(self) -> pd.DataFrame:
        return self.runs[self.runs["dataset"].isin(self.shared_datasets)]

    @cached_property
    def _volumes(self) -> dict[str, Volumes]:
        groups: dict[str, list[dict[str, Any]]] = {}
        for (dataset, _, _), record in self._records.items():
            if "front" in record:
                groups.setdefault(dataset, []).append(record)
        facts = self.settings["datasets"]
        return {
            name: Volumes(name, found, facts[name]["constant_error"], self._ref_point) for name, found in groups.items()
        }

    def _count_failures(self, runs: pd.DataFrame, share: str) -> None:
        """A failed run is no success, unless its method has finished runs and none of them gives this share."""
        is_failed = runs["status"] != "ok"
        is_given = runs[share].notna()
        has_none = (~is_failed).groupby(runs["method"]).transform("any") & ~is_given.groupby(runs["method"]).transform(
            "any"
        )
        tasks = {name: facts["task"] for name, facts in self.settings["datasets"].items() if "truth" in facts}
        names = [name for name, task in tasks.items() if task == "dynamics" or share.startswith("recovered")]
        runs.loc[is_failed & ~has_none & runs["dataset"].isin(names), share] = 0.0

    def _measures(self, dataset: str, record: dict[str, Any]) -> list[float]:
        found = dict(record.get("measures", {}))
        if "front" in record:
            for side in SIDES:
                found |= self._volumes[dataset].indicators(record, side)
            found["front_size"] = len(record["front"]["size"])
            found |= {
                name: record["history"][name][-1] for name in ("mean_error", "mean_size") if name in record["history"]
            }
        return [np.nan if found.get(name) is None else float(found[name]) for name in self._columns]

    def _histories(self, datasets: list[str]) -> pd.DataFrame:
        def columns(dataset: str, record: dict[str, Any]) -> dict[str, Any]:
            if dataset not in datasets:
                return {}
            if "hypervolume" not in record["history"]:
                record["history"]["hypervolume"] = self._volumes[dataset].by_generation(record)
            return record["history"]

        return self._stacked("history", columns)

    def _stacked(self, part: str, columns_of: Callable[[str, dict[str, Any]], dict[str, Any]]) -> pd.DataFrame:
        """One long frame. Built a column at a time, since a frame for each of many thousand runs is slow."""
        parts = {key: columns_of(key[0], run) for key, run in self._records.items() if part in run}
        parts = {key: columns for key, columns in parts.items() if columns}
        lengths = [len(next(iter(columns.values()))) for columns in parts.values()]
        keys = pd.DataFrame(list(parts), columns=KEYS)
        frame = keys.loc[keys.index.repeat(lengths)].reset_index(drop=True)
        for name in dict.fromkeys(name for columns in parts.values() for name in columns):
            pieces = (columns.get(name, np.full(n, np.nan)) for columns, n in zip(parts.values(), lengths, strict=True))
            frame[name] = np.concatenate(list(pieces))
        return frame

    def _part(self, key: Key, name: str) -> Any:
        self._known("data set", [key[0]], self.datasets)
        self._known("method", [key[1]], self.methods)
        record = read_run(self._path(*key)) if key in self._records else None
        if record is None or name not in record:
            raise InputError(f"No {name} are stored for {key[1]} on {key[0]} with seed {key[2]!r}.")
        return record[name]

    def _path(self, dataset: str, method: str, seed: int) -> Path:
        digests = self.settings["datasets"][dataset]["digest"], self.settings["methods"][method]["digest"]
        return run_path(self.folder, *digests, seed)

    def _of_methods(self, frame: pd.DataFrame, methods: Iterable[str] | None) -> pd.DataFrame:
        return frame if methods is None else frame[frame["method"].isin(self._known("method", methods, self.methods))]

    @staticmethod
    def _known(kind: str, names: Iterable[str], choices: list[str]) -> list[str]:
        names = [names] if isinstance(names, str) else list(names)
        for name in names:
            if name not in choices:
                raise unknown(kind, name, choices)
        return names


def _lightened(record: dict[str, Any]) -> dict[str, Any]:
    """Without the bulky parts, which are read again on demand, and with arrays in place of lists."""
    light = {name: part for name, part in record.items() if name not in ("models", "diagnostics")}
    for name in {"front", "history"} & light.keys():
        light[name] = {column: np.array(values, dtype=float) for column, values in light[name].items()}
    if "improvements" in light:
        light["improvements"] = np.array(light["improvements"], dtype=float)
    return light


def _whole_numbers(frame: pd.DataFrame) -> pd.DataFrame:
    """Counts are floats in the frames, for the sake of NaN. A file shows them without the point."""
    counts = [
        name
        for name in (
            "recovered",
            "recovered_on_front",
            "follows_seen",
            "size",
            "formula_size",
            "features",
            "depth",
            "front_size",
            "n_evals",
        )
        if name in frame
    ]
    return frame.astype({name: "Int64" for name in counts if frame[name].max() < 2**53})
