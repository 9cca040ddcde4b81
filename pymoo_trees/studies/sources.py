"""What a study runs on: tables from files, PMLB or memory, and problems that are built in or the user's own."""

import glob
import inspect
import os
import re
import warnings
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from copy import deepcopy
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.model_selection import GroupShuffleSplit, train_test_split

from pymoo_trees.datasets.loading import DATASET_NAMES, load_dataset
from pymoo_trees.errors import InputError, unknown
from pymoo_trees.formula.columns import unmasked
from pymoo_trees.results.inference.measurements import checked_groups
from pymoo_trees.studies.fingerprint import digest
from pymoo_trees.studies.keys import as_list, as_table, at_key, import_name
from pymoo_trees.studies.pmlb import check_pmlb_name, fetch_pmlb
from pymoo_trees.tables import read_table, split_table
from pymoo_trees.tables.latest import is_latest, time_column

READ_OPTIONS = (
    "sep",
    "decimal",
    "header_row",
    "data_rows",
    "date_order",
    "sheet",
    "encoding",
    "missing",
    "ignore",
    "text",
    "numbers",
)
_SUFFIXES = re.compile(r"\.\w+(\.(gz|bz2|xz|zip|zst))?$")


@dataclass(frozen=True)
class Dataset:
    """A table, which each seed splits, or a problem, which is searched as it stands."""

    task: str  # "regression", "classification", "dynamics" or "problem"
    X: Any = None
    y: Any = None
    problem: Callable[[], Any] | None = None
    problem_digest: str = ""
    test_size: float = 0.2
    stratify: bool = False
    max_train_rows: int | None = None
    groups: np.ndarray | None = None
    test_by: str | None = None

    @cached_property
    def time(self) -> str | None:
        """The column whose latest rows are the test rows."""
        if self.X is None or (self.test_by is None and self.groups is not None):
            return None
        return time_column(pd.DataFrame(self.X), self.test_by)

    @cached_property
    def digest(self) -> str:
        splitting = self.test_size, self.stratify, self.max_train_rows
        apart_by = [part for part in (self.groups, self.time) if part is not None]
        return self.problem_digest or digest([self.task, self.X, self.y, *splitting, *apart_by])

    def drawn(self, seed: int) -> Self:
        """The rows that a run with this seed gets."""
        return self

    def split(self, seed: int) -> tuple[np.ndarray, np.ndarray]:
        """The training and test rows: by time, by whole groups, or as `train_test_split(random_state=seed)` has it."""
        labels = self.y if self.stratify and self.task == "classification" else None
        places = np.arange(len(self.y))
        try:
            if self.time is not None:
                is_test = is_latest(self.X[self.time], self.test_size)
                rows = np.random.default_rng(seed).permutation(places[~is_test]), places[is_test]
            elif self.groups is None:
                rows = train_test_split(places, test_size=self.test_size, random_state=seed, stratify=labels)
            else:
                splitter = GroupShuffleSplit(1, test_size=self.test_size, random_state=seed)
                rows = next(splitter.split(places, groups=self.groups))
        except ValueError as error:
            raise InputError(f"Cannot split the rows: {error}") from error
        if min(map(len, rows)) < 2:
            raise InputError(
                f"test_size = {self.test_size} leaves a side of the {len(self.y)} rows with fewer than two."
            )
        return rows[0][: self.max_train_rows], rows[1]

    def rows(self, indices: np.ndarray) -> tuple[Any, Any]:
        return self.X.take(indices, axis=0), self.y.take(indices, axis=0)

    def groups_of(self, indices: np.ndarray) -> np.ndarray | None:
        return None if self.groups is None else self.groups[indices]

    def facts(self) -> dict[str, Any]:
        """What the tables need to know, so that they can be made without the data."""
        facts: dict[str, Any] = {"digest": self.digest, "task": self.task, "constant_error": None}
        if self.problem is not None:
            return facts
        if self.time is not None:
            facts["latest_by"] = str(self.time)
        if self.task == "classification":
            error = 1 - pd.Series(self.y).value_counts(normalize=True).max()
        else:
            error = np.asarray(self.y, dtype=float).var(axis=0).mean()
        return facts | {"constant_error": float(error), "rows": self.X.shape[0], "columns": self.X.shape[1]}


@dataclass(frozen=True)
class Loading:
    """The study's settings for tables that do not carry their own."""

    task: str | None
    usual_task: str  # for a numeric target, if `task` is None
    target: Any
    read: Mapping[str, Any]
    cache: str | os.PathLike[str] | None
    groups: str | None = None


Source = Callable[[Loading], Dataset]


def find_sources(
    data: Any, pmlb: Any, problems: Any, folder: Path, **known: Iterable[tuple[str, Source]]
) -> dict[str, Source]:
    """A loader for each name. Nothing is read yet, so a narrowed study touches only its own data."""
    sources: dict[str, Source] = {}
    finders: dict[str, Callable] = {"data": partial(_tables, folder=folder), "pmlb": _pmlb, "problems": _problems}
    for key, given in {"data": data, "pmlb": pmlb, "problems": problems, **known}.items():
        with at_key(key):
            for name, source in finders.get(key, iter)(given):
                if name in sources:
                    raise InputError(f"Two data sets are named {name!r}.")
                sources[name] = source
    if not sources:
        raise InputError("A study needs data, pmlb, problems, laws or systems.")
    return sources


def _tables(data: Any, folder: Path) -> list[tuple[str, Source]]:
    if isinstance(data, Mapping):
        return [(str(name), _named_table(item, folder)) for name, item in data.items()]
    paths = list(dict.fromkeys(path for pattern in as_list(data) for path in _matches(pattern, folder)))
    stems = {path: _SUFFIXES.sub("", path.name) for path in paths}
    counts = Counter(stems.values())
    names = [stem if counts[stem] == 1 else _relative(path, folder) for path, stem in stems.items()]
    return [(name, partial(_load_file, path)) for name, path in zip(names, paths, strict=True)]


def _relative(path: Path, folder: Path) -> str:
    try:
        return Path(os.path.relpath(path, folder)).as_posix()
    except ValueError:  # on another drive of Windows
        return path.as_posix()


def _named_table(item: Any, folder: Path) -> Source:
    if isinstance(item, tuple) and len(item) == 2:
        return partial(_load_arrays, *item)
    paths = _matches(item, folder)
    if len(paths) > 1:
        raise InputError(f"{item!r} matches {len(paths)} files, but a name stands for one.")
    return partial(_load_file, paths[0])


def _matches(pattern: Any, folder: Path) -> list[Path]:
    if not isinstance(pattern, str | os.PathLike):
        raise InputError("Give file names or patterns, or a table that maps each name to a file or to a pair (X, y).")
    pattern = os.path.expanduser(pattern)
    if os.path.isfile(folder / pattern):  # a real name may hold [ or ?
        return [folder / pattern]
    paths = [folder / found for found in sorted(glob.glob(pattern, root_dir=folder, recursive=True))]
    files = [path for path in paths if path.is_file()]
    if not files:
        raise InputError(f"No file matches {pattern!r} in {folder}.")
    return files


def _pmlb(names: Any) -> list[tuple[str, Source]]:
    for name in as_list(names):
        check_pmlb_name(name)
    return [(name, partial(_load_pmlb, name)) for name in as_list(names)]


def _problems(problems: Any) -> list[tuple[str, Source]]:
    sources: list[tuple[str, Source]] = []
    for entry in as_list(problems):
        entry = as_table(entry, ("problem", "name", "params")) if isinstance(entry, Mapping) else {"problem": entry}
        if "problem" not in entry:
            raise InputError("A table in this list needs the key 'problem'.")
        problem = entry["problem"]
        params = as_table(entry.get("params", {}))
        name = problem if isinstance(problem, str) else getattr(problem, "__name__", type(problem).__name__)
        if isinstance(problem, str) and problem in DATASET_NAMES:
            source = partial(_load_built_in, problem, as_table(params, ("seed", "noise"), "parameter"))
        else:
            source = partial(_load_problem, _problem_maker(problem, params))
        sources.append((str(entry.get("name", name)), source))
    return sources


def _problem_maker(problem: Any, params: dict[str, Any]) -> Callable[[], Any]:
    if isinstance(problem, str) and "." not in problem:
        from pymoo_trees.problems.builtin import get_problem, list_problems

        if problem not in list_problems():
            raise unknown("problem", problem, list_problems())
        return partial(get_problem, problem, **params)
    if isinstance(problem, str):
        problem = import_name(problem)
    if not callable(problem):
        return partial(deepcopy, problem)
    try:
        inspect.signature(problem).bind(**params)
    except TypeError as error:
        raise InputError(
            f"Cannot call {getattr(problem, '__name__', problem)} with params = {params}: {error}."
        ) from error
    return partial(problem, **params)


def _load_file(path: Path, loading: Loading) -> Dataset:
    try:
        with warnings.catch_warnings(record=True) as notes:
            warnings.simplefilter("always", UserWarning)
            table = read_table(path, **loading.read)
            with at_key("target"):
                split = split_table(table, loading.target, **({"groups": loading.groups} if loading.groups else {}))
    except InputError as error:
        hint = " In a study, such flags are keys of the table 'read'." if " --" in str(error) else ""
        raise InputError(f"{error}{hint}") from error
    for note in notes:
        warnings.warn(f"{path.name}: {note.message}", UserWarning, stacklevel=2)
    return _load_arrays(split.X, split.y, loading, split.groups)


def _load_pmlb(name: str, loading: Loading) -> Dataset:
    table = read_table(fetch_pmlb(name, loading.cache), sep="\t", decimal=".", header_row=1)
    if "target" not in table:
        raise InputError("The file in the cache has no column 'target', so it is not PMLB's.")
    return _load_arrays(table.drop(columns="target"), table["target"], loading)


def _load_arrays(X: Any, y: Any, loading: Loading, groups: Any = None) -> Dataset:
    X = _as_rows(unmasked(X))
    if loading.groups and groups is None:
        if loading.groups not in getattr(X, "columns", ()):
            raise InputError(f"groups: there is no column {loading.groups!r}.")
        groups = X[loading.groups]
        X = X.drop(columns=loading.groups)
    y = _as_rows(unmasked(y))
    if X.ndim != 2 or y.ndim not in (1, 2) or len(X) != len(y):
        raise InputError(
            f"X must be a table with a row for each value of y, but their shapes are {X.shape} and {y.shape}."
        )
    if np.asarray(pd.isna(y)).any():
        raise InputError("The target has missing values.")
    numeric = all(dtype.kind in "iuf" for dtype in pd.DataFrame(y).dtypes)
    task = loading.task or (loading.usual_task if numeric else "classification")
    if task == "regression" and not numeric:
        raise InputError("task is 'regression', but the target holds labels.")
    if task == "classification" and (y.ndim != 1 or (numeric and (y % 1 != 0).any())):
        raise InputError("task is 'classification', but the target is not one column of labels or whole numbers.")
    return Dataset(task, X, y, groups=None if groups is None else checked_groups(groups, len(y)))


def _load_built_in(name: str, params: dict[str, Any], loading: Loading) -> Dataset:
    X, y, task = load_dataset(name, **params)
    if loading.task not in (None, task):
        raise InputError(f"task is {loading.task!r}, but this is a {task} problem.")
    return Dataset(task, X, y)


def _load_problem(make: Callable[[], Any], loading: Loading) -> Dataset:
    from pymoo_trees.problems.base import TreeProblem

    identity = digest(make)
    try:
        problem = make()
    except InputError:
        raise
    except Exception as error:  # the user's constructor may fail in any way
        raise InputError(f"Cannot create the problem: {type(error).__name__}: {error}") from error
    if not isinstance(problem, TreeProblem):
        raise InputError(f"This is a {type(problem).__name__}, not a TreeProblem.")
    # The instance too, for whatever its constructor read from a file.
    return Dataset("problem", problem=make, problem_digest=digest([identity, problem]))


def _as_rows(values: Any) -> Any:
    return values if isinstance(values, pd.DataFrame | pd.Series) else np.asarray(values)
