"""From a table to the task, and to the rows that train and test."""

import warnings
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from importlib import import_module

import pandas as pd

from pymoo_trees.cli import held_out
from pymoo_trees.cli.options import Given
from pymoo_trees.cli.terminal import counted, note, tell
from pymoo_trees.errors import InputError
from pymoo_trees.tables import TrainingTable, find_column, read_table, split_table
from pymoo_trees.tables.leaks import warn_of_leaks
from pymoo_trees.tables.names import matching
from pymoo_trees.tables.training import count_possible_classes

_MOST_LISTED = 8
_LONG_FILE = 10_000_000  # bytes


@dataclass(frozen=True)
class Job:
    is_classification: bool
    train: TrainingTable
    test: TrainingTable | None

    @property
    def rows(self) -> str:
        return f"{len(self.train.X):,}" + (f", and {len(self.test.X):,} for testing" if self.test else "")


def read(given: Given) -> pd.DataFrame:
    for name in given.target:
        if matching(given.ignore, name):
            raise InputError(f"The column {name!r} is given to both --target and --ignore.")
    if given.data is None:
        return _example(given)
    is_long = given.data.is_file() and given.data.stat().st_size > _LONG_FILE
    with warnings.catch_warnings(), ThreadPoolExecutor(1) as thread:  # two threads can leave the filters in disorder
        if is_long and not given.formula:  # pandas parses without Python's lock, so the kernels can load meanwhile
            thread.submit(import_module, "pymoo_trees.estimators.regression_search")
        return read_table(given.data, targets=given.target, ignore=given.ignore, text=given.text, **given.reading)


def _example(given: Given) -> pd.DataFrame:
    from pymoo_trees.datasets.loading import load_dataset

    X, y, task = load_dataset(given.example, given.seed)
    y = pd.DataFrame(y).astype("category") if task == "classification" else pd.DataFrame(y)
    given.target = given.target or list(y)
    table = pd.concat([X, y], axis=1)
    table = table.astype({find_column(list(table), column): "category" for column in given.text})
    return table.drop(columns=[find_column(list(table), column) for column in given.ignore])


def prepare(table: pd.DataFrame, given: Given) -> Job:
    """A formula reads only the columns that it names, whatever they look like."""
    formula = given.formula
    if not given.target:
        raise InputError(f"Name the column to predict with --target. The columns are: {', '.join(table.columns[:40])}.")
    if not 0 <= given.test_size < 1:
        raise InputError(f"--test-size is a share of the rows, from 0 up to 1, not {given.test_size:g}.")
    if given.sigma and given.weights:
        raise InputError("Give --sigma or --weights, not both: sigma already weights each row, by 1/sigma².")
    named = [name for name in table if formula and name in formula]
    rows = split_table(table, given.target, keep=[*given.text, *named], **given.chosen("weights sigma groups exposure"))
    task = given.task or ("classification" if given.class_weight or given.threshold else None)
    is_classification = _choose_task(pd.DataFrame(rows.y), "regression" if formula or given.exposure else task)
    if given.exposure:
        note(f"The formula gives a rate: the count for each unit of {given.exposure!r}.")
    job = Job(is_classification, rows, None)
    if given.test_size:
        job = Job(
            is_classification, *held_out.split(rows, given.test_size, given.test_by, given.seed, is_classification)
        )
    tested = "" if job.test is None else f", and testing on {len(job.test.X):,} more"
    inputs = "" if formula else f" of {counted(rows.X.shape[1], 'input')}"
    tell(f"Fitting {counted(len(job.train.X), 'row')}{inputs}{tested}.")
    if not formula:
        _describe_inputs(job.train.X)
        warn_of_leaks(job.train)
    return job


def _describe_inputs(X: pd.DataFrame) -> None:
    """What the search will make of text, times and gaps, so that a misread column is noticed at once."""
    texts = X.select_dtypes("category")
    gaps = X.drop(columns=texts.columns).isna().sum()
    dates = {name: column for name, column in X.items() if column.dtype.kind == "M"}
    kinds = {
        "Categories": [f"{count:,} in {name!r}" for name, count in texts.nunique().items()],
        "Dates, as days": [f"{name!r} from {days.min().date()} to {days.max().date()}" for name, days in dates.items()],
        "Durations, as days": [f"{name!r} up to {spans.max()}" for name, spans in X.select_dtypes("timedelta").items()],
        "Gaps, filled with the median": [f"{count:,} in {name!r}" for name, count in gaps[gaps > 0].items()],
    }
    for heading, items in kinds.items():
        if items:
            note(f"{heading}: {', '.join(items[:_MOST_LISTED])}{', ...' if len(items) > _MOST_LISTED else '.'}")


def _choose_task(y: pd.DataFrame, task: str | None) -> bool:
    """Whether to classify. Says which it chose, and why."""
    names = " and ".join(map(repr, y))
    labelled = [name for name in y if y[name].dtype.kind not in "iuf"]
    if task == "regression" and (words := [name for name in labelled if y[name].dtype.kind != "b"]):
        raise InputError(f"Regression needs numbers, but {words[0]!r} holds labels such as {y[words[0]].iloc[0]!r}.")
    if task == "classification" or (task is None and labelled):
        if y.shape[1] > 1:
            raise InputError(f"Classification takes one target, not {names}. Fit them one at a time.")
        reason = "" if task else ", since it holds labels"
        tell(f"Task: classification of {names} into {counted(y.iloc[:, 0].nunique(), 'class', 'classes')}{reason}.")
        return True
    tell(f"Task: regression of {names}.")
    if task is None and (count := count_possible_classes(y)):
        tell(f"It has only {count} values. If they are classes, pass --task classification.")
    return False
