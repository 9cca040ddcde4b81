"""Exact fits, and targets in extreme units."""

import numpy as np
import pytest
from estimator_helpers import tiny
from search_helpers import X, Y

import pymoo_trees as pt


@pytest.mark.parametrize(
    ("start", "y", "formula"),
    [
        ("x1*(x0 + 0.2)**1.3", X[:, 0] * X[:, 1], "x0*x1"),
        ("x0**1.2/(x1 + 0.1)**2.2", X[:, 0] / X[:, 1] ** 2, "x0/x1**2"),
    ],
    ids=["product", "quotient"],
)
def test_an_exact_fit_keeps_no_trace_of_tuning(start, y, formula):
    assert tiny(n_gen=0, start=start).fit(X, y).model_.to_text() == formula


@pytest.mark.parametrize("unit", [1e-90, 1e90])
def test_the_targets_unit_changes_only_the_scale(unit):
    plain, scaled = (tiny(n_gen=0).fit(X, y).predict(X) for y in (Y, unit * Y))
    np.testing.assert_allclose(scaled / unit, plain, rtol=1e-6)


@pytest.mark.parametrize("y", [1e-200 * Y, np.c_[Y, 1e-200 * Y], 1e200 * Y], ids=["tiny", "one tiny", "huge"])
def test_a_target_whose_squares_do_not_fit_a_float_is_refused(y):
    with pytest.raises(pt.InputError, match=r"1e-?100"):
        pt.RegressionProblem(X, y)
