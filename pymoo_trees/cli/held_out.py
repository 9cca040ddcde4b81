"""`fit --test-size`: the rows that are set aside to test on."""

import warnings

import numpy as np
import pandas as pd

from pymoo_trees.cli.terminal import counted, note
from pymoo_trees.errors import InputError
from pymoo_trees.tables import TrainingTable
from pymoo_trees.tables.latest import is_latest, time_column


def split(
    rows: TrainingTable, share: float, by: str | None, seed: int, by_class: bool
) -> tuple[TrainingTable, TrainingTable]:
    """The training rows and the test rows. `by` is "random", or the column whose highest values are the latest."""
    too_few = f"--test-size {share:g} of {len(rows.X)} rows leaves fewer than two rows on one side."
    if not 2 <= round(share * len(rows.X)) <= len(rows.X) - 2:
        raise InputError(too_few)
    time = time_column(rows.X, by) if by or rows.groups is None else None
    is_test = _random(rows, share, seed, by_class) if time is None else is_latest(rows.X[time], share)
    train = rows.take(np.flatnonzero(~is_test))
    test = _predictable(rows.take(np.flatnonzero(is_test)), train)
    if min(len(train.X), len(test.X)) < 2:
        raise InputError(too_few if time is None else f"{too_few} Try --test-by random.")
    if time is None and rows.groups is not None:
        note(f"The test rows are whole groups of {rows.groups.name!r}.")
    elif time is not None:
        start = str(test.X[time].min()).removesuffix(" 00:00:00")
        note(f"The test rows are the latest {len(test.X):,}, with {time!r} from {start} on.")
    return train, test


def _random(rows: TrainingTable, share: float, seed: int, by_class: bool) -> np.ndarray:
    """Every class, category and kind of gap stays in training, so that the model can predict each test row."""
    from pymoo_trees.estimators.rows import Rows, set_aside

    positions = np.arange(len(rows.X))
    strata = pd.factorize(rows.y)[0] if by_class else np.zeros_like(positions)
    groups = None if rows.groups is None else pd.factorize(rows.groups)[0]
    return np.isin(positions, set_aside(Rows(rows.X, positions, None), share, strata, seed, groups)[1].y)


def _predictable(test: TrainingTable, train: TrainingTable) -> TrainingTable:
    is_new_gap = test.X.isna() & train.X.notna().all()
    is_lost = is_new_gap.any(axis=1).to_numpy()
    if is_lost.any():
        warnings.warn(
            f"Left out {counted(is_lost.sum(), 'test row')} for a gap in a column that has none in training, such as "
            f"{is_new_gap.any().idxmax()!r}. The model has no value for such rows.",
            stacklevel=2,
        )
    return test.take(np.flatnonzero(~is_lost))
