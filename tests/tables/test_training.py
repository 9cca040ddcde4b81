import re

import numpy as np
import pandas as pd
import pytest

from pymoo_trees import InputError
from pymoo_trees.tables import TrainingTable, split_table
from pymoo_trees.tables.leaks import warn_of_leaks


@pytest.fixture
def table():
    return pd.DataFrame({"x": np.linspace(0, 1, 12), "Yield": np.arange(12.0) % 3}, index=range(2, 14))


def test_rows_without_a_target_are_dropped_and_counted(table):
    table.loc[[5, 9], "Yield"] = np.nan
    with pytest.warns(UserWarning, match="Dropped 2 of 12 rows.*row 5"):
        split = split_table(table, "yield")
    assert (len(split.X), list(split.X), split.y.name, split.y.dtype) == (10, ["x"], "Yield", np.int64)


@pytest.mark.parametrize(
    ("name", "values", "message", "kept"),
    [
        ("sample", range(1, 13), "looks like an identifier", True),
        ("Patient ID", [n * 37 % 101 for n in range(12)], "--ignore 'Patient ID'", True),
        ("name", list("abcdefghijkl"), "like an identifier", False),
        ("unnamed 1", range(12), "no heading", False),
        ("soil", ["peat", "PEAT."] * 6, "different categories", True),
        ("soil", ["peat", "n/a"] * 6, "--missing 'n/a'", True),
        ("notes", ["hail", "deer", *[None] * 10], "or notes", False),
        ("notes", np.nan, "is empty", False),
    ],
)
def test_suspect_columns_get_a_warning(table, name, values, message, kept):
    table[name] = values
    with pytest.warns(UserWarning, match=message):
        assert (name in split_table(table, "Yield").X) == kept


def test_several_targets_and_weights(table):
    split = split_table(table.assign(z=0.5, w=2), ["z", "YIELD"], weights="W")
    assert (list(split.X), list(split.y), split.weights.sum()) == (["x"], ["z", "Yield"], 24)
    with pytest.raises(InputError, match="row 2, is missing or negative"):
        split_table(table.assign(w=-1), "Yield", weights="w")


def test_a_wrong_target_is_named(table):
    with pytest.raises(InputError, match="Did you mean 'Yield'"):
        split_table(table, "Yeild")
    with pytest.raises(InputError, match="could be 'Yield' or 'YIELD'"):
        split_table(table.assign(YIELD=1), "yield")


@pytest.mark.parametrize(
    ("target", "message"),
    [
        (lambda X: X.a + X.b - X.c, "y = a \\+ b - c"),
        (lambda X: (X.a + X.c).round(3), "y = a \\+ c"),
        (lambda X: np.exp(-X.b), "'b' puts the rows in just the order"),
        (lambda X: np.where(X.c > 0.5, "late", "early"), "'c' alone tells the class"),
        (lambda X: X.reason.isna(), "'reason' alone tells the class"),
        (lambda X: 2 * X.a + 3 * X.b, None),
        (lambda X: X.a + X.b + 0.05 * np.sin(99 * X.c), None),
        (lambda X: X.a + X.b > 0, None),
    ],
)
def test_columns_that_give_the_target_away(target, message, recwarn):
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(60, 4)), columns=list("abcd"))
    X = X.assign(twice=2 * X.d, reason=pd.Categorical(["price", "moved", None] * 20))
    warn_of_leaks(TrainingTable(X, pd.Series(target(X), name="y")))
    assert [bool(re.search(message or "", str(each.message))) for each in recwarn] == [True] * bool(message)
