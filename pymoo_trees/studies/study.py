"""A study: its settings, checked, and the runs that are still to be made."""

import inspect
import json
import os
import sys
import tomllib
import warnings
from collections.abc import Iterable, Mapping, Sequence
from contextlib import closing, nullcontext
from dataclasses import replace
from fnmatch import fnmatchcase
from itertools import product
from pathlib import Path
from typing import Any

import joblib
import pandas as pd
from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeElapsedColumn, TimeRemainingColumn
from sklearn.base import is_classifier

from pymoo_trees.errors import InputError, check_integer, unknown
from pymoo_trees.studies import workers
from pymoo_trees.studies.fingerprint import digest
from pymoo_trees.studies.keys import as_list, as_table, at_key, check_switch
from pymoo_trees.studies.known.entries import find_laws, find_systems
from pymoo_trees.studies.methods import AlgorithmMethod, EstimatorMethod, Method, Search, parse_methods
from pymoo_trees.studies.results import StudyResults
from pymoo_trees.studies.runs import Run, versions
from pymoo_trees.studies.sources import READ_OPTIONS, Dataset, Loading, find_sources
from pymoo_trees.studies.store import read_run, run_path, write_plan, write_run
from pymoo_trees.studies.volumes import check_ref_names, ref_point_of
from pymoo_trees.tables.training import count_possible_classes

MAX_FILE_BYTES = 1_000_000
MAX_SEEDS = 100_000


class Study:
    """Every method on every data set with every seed. The keywords are the keys of a study file.

    Args:
        methods: By name: an estimator, a pymoo algorithm, or a dict with the key "estimator" or "algorithm" and
            optionally "params", "grid", "tune" and "preprocess".
        data: File names or patterns, or a dict from names to files or to pairs (X, y).
        pmlb: Names of PMLB data sets.
        problems: Names of built-in problems, and users' own as classes, instances or import paths.
        laws, systems: Known formulas and differential equations, from which each seed draws rows: names or patterns
            of built-in ones, or dicts with the key "name".
        task: "regression" or "classification". By default, the target and the estimators tell.
        target: The files' target column, or several.
        read: Options for reading the files, such as "sep" and "ignore".
        seeds: How many, counted from 0, or a list. A seed sets both the split and the search.
        test_size: The share of rows kept for testing.
        test_by: The column whose latest rows are kept for testing, or "random". By default a table's dates, if any.
        stratify: Whether splits keep the classes' shares.
        groups: The tables' column of subjects, batches or sites. It is no input, and the test rows are whole groups.
        max_train_rows: A larger training side is cut to a random sample of this many rows.
        n_evals, objectives, constraints, space: What the algorithms share. Estimators have their own.
        ref_point: The hypervolumes' reference point, or a dict of them by data set.
        title: The report's heading.
        folder: Where relative file names start.
    """

    def __init__(
        self,
        *,
        methods: Mapping[str, Any] | None = None,
        data: Any = None,
        pmlb: str | Sequence[str] | None = None,
        problems: Any = None,
        laws: Any = None,
        systems: Any = None,
        task: str | None = None,
        target: str | Sequence[str] = "target",
        read: Mapping[str, Any] | None = None,
        seeds: int | Sequence[int] = 10,
        test_size: float = 0.2,
        test_by: str | None = None,
        stratify: bool = False,
        groups: str | None = None,
        max_train_rows: int | None = None,
        n_evals: int | None = None,
        objectives: Sequence[Any] = ("error", "size"),
        constraints: Any = None,
        space: Any = None,
        ref_point: Any = None,
        title: str = "Study",
        folder: str | os.PathLike[str] = ".",
    ) -> None:
        if task not in (None, "regression", "classification"):
            raise unknown("task", task, ["regression", "classification"])
        if not (isinstance(test_size, float) and 0 < test_size < 1):
            raise InputError(f"test_size must be a share between 0 and 1, not {test_size!r}.")
        if not (as_list(target) and all(isinstance(name, str) for name in as_list(target))):
            raise InputError(f"target must be a column's name or a list of names, not {target!r}.")
        if not isinstance(test_by, str | None):
            raise InputError(f'test_by must be a column\'s name or "random", not {test_by!r}.')
        check_switch("stratify", stratify)
        if groups is not None and (stratify or not isinstance(groups, str)):
            raise InputError(f"groups must be a column's name, and cannot go with stratify, but it is {groups!r}.")
        if max_train_rows is not None:
            check_integer("max_train_rows", max_train_rows, 2)
        with at_key("read"):
            read = _read_options(read or {})

        self._folder = Path(folder).resolve()
        self._seeds = _seed_list(seeds)
        self._sources = find_sources(
            data, pmlb, problems, self._folder, laws=find_laws(laws), systems=find_systems(systems)
        )
        self._search = Search.parse(n_evals, objectives, constraints, space)
        self._methods = parse_methods({} if methods is None else methods, self._search)
        check_ref_names(ref_point, list(self._sources))
        estimators = [method.estimator for method in self._methods.values() if isinstance(method, EstimatorMethod)]
        usual_task = "classification" if estimators and all(map(is_classifier, estimators)) else "regression"
        self._loading = Loading(task, usual_task, target, read, cache=None, groups=groups)
        self._is_task_guessed = task is None and not estimators
        self._splitting: dict[str, Any] = {
            "test_size": float(test_size),
            "test_by": test_by,
            "stratify": stratify,
            "max_train_rows": max_train_rows,
        }
        self._ref_point = ref_point
        self._title = str(title)
        self._file: Path | None = None

    @classmethod
    def from_file(cls, path: str | os.PathLike[str]) -> "Study":
        """Read a TOML file. It names code to import, also from its own folder, so trust it as you would a script."""
        path = Path(path)
        with at_key(path):
            try:
                if path.stat().st_size > MAX_FILE_BYTES:
                    raise InputError(f"A study file may have at most {MAX_FILE_BYTES:,} bytes.")
                settings = tomllib.loads(path.read_text(encoding="utf-8-sig"))
            except OSError as error:
                raise InputError(f"Cannot read the file: {error.strerror}.") from error
            except (UnicodeDecodeError, tomllib.TOMLDecodeError) as error:
                raise InputError(f"This is not TOML in UTF-8: {error}.") from error
            except RecursionError:
                raise InputError("The file's lists or tables are nested too deeply.") from None
            _check_keys(settings, [key for key in inspect.signature(cls).parameters if key != "folder"])
            folder = path.resolve().parent
            if str(folder) not in sys.path:
                sys.path.append(str(folder))  # last, so that a file beside the study never hides a library
            study = cls(**{"title": path.stem, **settings}, folder=folder)
        study._file = path
        return study

    def run(
        self,
        out: str | os.PathLike[str],
        *,
        jobs: int = 1,
        scheduler: str | None = None,
        datasets: str | Sequence[str] | None = None,
        methods: str | Sequence[str] | None = None,
        seeds: int | Sequence[int] | None = None,
        cache: str | os.PathLike[str] | None = None,
        stored_only: bool = False,
        report: bool = True,
        progress: bool = False,
    ) -> StudyResults:
        """Make the runs that `out` does not hold yet, failed ones included, then write the tables and the report.

        Args:
            jobs: Worker processes; -1 is one for each core. With 0, runs are made in this process, for debugging.
            scheduler: The address of a Dask scheduler, whose workers then make the runs.
            datasets, methods: Names or patterns such as "*_fri_*", to narrow the study.
            seeds: Only the first so many of the study's seeds, or a list.
            cache: The folder for PMLB's files.
            stored_only: Make no runs, and report on those that are stored.
            report: Whether to write `tables/` and `report.html`.
            progress: Whether to show a progress bar and failures on standard error.
        """
        check_integer("jobs", jobs, -1)
        if scheduler is not None and jobs != 1:
            raise InputError("Give jobs or a scheduler, not both: a cluster has its own workers.")
        out = Path(out)
        chosen = {name: self._methods[name] for name in _narrowed("method", methods, list(self._methods))}
        names = _narrowed("data set", datasets, list(self._sources))
        seed_list = self._narrowed_seeds(seeds)
        with at_key(self._file) if self._file else nullcontext():
            loaded = {name: self._load(name, chosen, cache) for name in names}
        plan = self._plan(loaded, chosen, seed_list)
        try:
            write_plan(out, plan)
        except OSError as error:
            raise InputError(f"Cannot write to the folder {out}: {error.strerror}.") from error

        if not stored_only:
            # Seed by seed, so that a study stopped early is balanced. Equal settings under two names share their runs.
            wanted = {}
            for seed, name, label in product(seed_list, loaded, chosen):
                path = run_path(out, loaded[name].digest, plan["methods"][label]["digest"], seed)
                wanted[path] = Run(name, label, seed, loaded[name], chosen[label])
            pending = {run: path for path, run in wanted.items() if (read_run(path) or {}).get("status") != "ok"}
            self._execute(pending, len(wanted), jobs, scheduler, progress)
            write_plan(out, plan)  # in case another command reported on this folder meanwhile
        results = StudyResults(out)
        results.write(report)
        return results

    def _narrowed_seeds(self, seeds: int | Sequence[int] | None) -> list[int]:
        if seeds is None:
            return self._seeds
        listed = _seed_list(seeds)
        if isinstance(seeds, Iterable) or self._seeds == list(range(len(self._seeds))):
            return listed
        check_integer("seeds", seeds, 1, len(self._seeds))
        return self._seeds[: len(listed)]

    def _load(self, name: str, methods: dict[str, Method], cache: str | os.PathLike[str] | None) -> Dataset:
        """Read a data set, and check that every method can start on it."""
        with at_key(f"data set {name}"):
            dataset = self._sources[name](replace(self._loading, cache=cache))
            dataset = replace(dataset, **self._splitting)
            rows = None if dataset.problem else dataset.split(0)[0]
            searches = any(isinstance(method, AlgorithmMethod) for method in methods.values())
            problem = self._search.problem(dataset, rows) if searches else None
        is_in_doubt = self._is_task_guessed and dataset.task == "regression"
        count = count_possible_classes(pd.DataFrame(dataset.y)) if is_in_doubt else 0
        if count:
            advice = 'If they are classes, set task = "classification".'
            warnings.warn(f"{name} is taken for regression, but its target has {count} values. {advice}", stacklevel=1)
        ref_point_of(self._ref_point, name, max(2, problem.n_obj) if problem is not None else 2)
        for label, method in methods.items():
            with at_key(f"methods.{label}, on {name}"):
                if isinstance(method, AlgorithmMethod):
                    method.check(problem)
                else:
                    method.check(dataset)
        return dataset

    def _plan(self, datasets: dict[str, Dataset], methods: dict[str, Method], seeds: list[int]) -> dict[str, Any]:
        return {
            "title": self._title,
            "seeds": seeds,
            **self._splitting,
            "ref_point": json.loads(json.dumps(self._ref_point, default=lambda array: array.tolist())),
            "versions": versions(),
            "datasets": {name: dataset.facts() for name, dataset in datasets.items()},
            "methods": {
                name: {"digest": digest(method.settings), **method.settings} for name, method in methods.items()
            },
        }

    def _execute(self, pending: dict[Run, Path], total: int, jobs: int, scheduler: str | None, progress: bool) -> None:
        console = Console(stderr=True, quiet=not progress, markup=False, highlight=False, emoji=False, soft_wrap=True)
        console.print(f"{total - len(pending)} of {total} runs are stored; {len(pending)} to make.")
        if not pending:
            return
        if scheduler is not None:
            outcomes = workers.run_on_cluster(pending, scheduler, self._folder if self._file else None)
        elif jobs == 0:
            outcomes = workers.run_here(pending)
        else:
            outcomes = workers.run_in_processes(pending, joblib.effective_n_jobs(jobs))
        columns = BarColumn(), MofNCompleteColumn(), TimeElapsedColumn(), TimeRemainingColumn()
        with closing(outcomes), Progress(*columns, console=console, disable=not progress, refresh_per_second=2) as bar:
            task = bar.add_task("", total=total, completed=total - len(pending))
            for run, outcome in outcomes:
                record = run.failure(outcome) if isinstance(outcome, BaseException) else outcome
                write_run(pending[run], record)
                if "cause" in record:
                    console.print(
                        f"Failed: {run.method_name} on {run.dataset_name}, seed {run.seed}: {record['cause']}"
                    )
                bar.advance(task)


def _check_keys(settings: dict[str, Any], keys: list[str]) -> None:
    """In TOML, a key that is added at the end of the file falls into the last table."""
    methods = as_table(settings, keys).get("methods")
    if not isinstance(methods, dict):
        return
    for name, entry in methods.items():
        for key in entry if isinstance(entry, dict) else [name]:
            if key in keys:
                place = f"methods.{name}" if isinstance(entry, dict) else "methods"
                raise InputError(f"{place}: {key} is a key of the whole study. Move it above the first [table].")


def _seed_list(seeds: Any) -> list[int]:
    if isinstance(seeds, str) or not isinstance(seeds, Iterable):
        check_integer("seeds", seeds, 1, MAX_SEEDS)
        return list(range(int(seeds)))
    seeds = list(seeds)
    for seed in seeds:
        check_integer("Each of seeds", seed, 0, 2**32 - 1)
    if not 0 < len(seeds) == len(set(seeds)) <= MAX_SEEDS:
        raise InputError(f"seeds must list from 1 to {MAX_SEEDS:,} different numbers.")
    return [int(seed) for seed in seeds]


def _read_options(read: Any) -> dict[str, Any]:
    options = as_table(read, READ_OPTIONS)
    for name, value in options.items():
        if name == "header_row":
            check_integer(name, value, 0)
        elif name in ("missing", "ignore", "text", "numbers"):
            options[name] = [str(item) for item in as_list(value)]
        else:
            options[name] = str(value)
    return options


def _narrowed(kind: str, patterns: str | Sequence[str] | None, names: list[str]) -> list[str]:
    if patterns is None:
        return names
    kept = set()
    for pattern in as_list(patterns) or [""]:
        # A method's own name also selects the members of its grid.
        found = {name for name in names if pattern in (name, name.partition("(")[0]) or fnmatchcase(name, pattern)}
        if not found:
            raise unknown(kind, pattern, names)
        kept |= found
    return [name for name in names if name in kept]
