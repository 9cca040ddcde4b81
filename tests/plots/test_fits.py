import io

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from model_helpers import model_of

import pymoo_trees as pt

RANDOM = np.random.default_rng(0)
X = pd.DataFrame({"x": np.geomspace(1, 1000, 30), "z": RANDOM.uniform(0, 1, 30), "$run^$": ["$a^$", "b", "c"] * 10})
Y = 2 * np.log(X.x) + 3 * X.z + np.arange(30) % 3 + RANDOM.normal(0, 0.1, 30)

pytestmark = pytest.mark.filterwarnings("error", "ignore::DeprecationWarning:matplotlib", "ignore:.parseAll. argument")


def points(ax, group=0):
    return ax.containers[group].lines[0].get_xydata().astype(float)


def test_one_input_shows_the_rows_the_curve_its_band_and_the_residuals():
    model = pt.fit_formula("a*log(x) + b", X, Y, sigma=0.5)
    top, bottom = model.plot_fit(X, Y, 0.5, figure=Figure()).axes
    np.testing.assert_allclose(points(top), np.c_[X.x, Y])
    np.testing.assert_allclose(points(bottom)[:, 1], Y - model.predict(X))
    x, y = top.lines[0].get_data()
    np.testing.assert_allclose(y, model.predict({"x": x}))
    heights, limits = top.collections[0].get_paths()[0].vertices[:, 1], model.predict_interval(X, kind="confidence")
    assert (heights.min(), heights.max()) == pytest.approx((limits.low.min(), limits.high.max()))
    assert top.get_xscale() == "log" and top.containers[0].has_yerr


def test_several_inputs_show_partial_residuals_by_group_and_names_stay_text():
    model = pt.fit_formula("a*log(x) + b*z + c[`$run^$`]", X, Y)
    figure = model.plot_fit(X, Y, figure=Figure())
    assert [ax.get_xlabel() for ax in figure.axes] == ["x", "z", "predicted y"]
    moved = Y - model.constants.value["a"] * np.log(X.x / X.x[15])
    np.testing.assert_allclose(points(figure.axes[1], 1), np.c_[X.z, moved][1::3])
    figure.savefig(io.BytesIO(), dpi=30)


@pytest.mark.parametrize(("text", "n_axes"), [("a", 1), ("c[`$run^$`]", 2)])
def test_formulas_without_a_numeric_input(text, n_axes):
    figure = pt.fit_formula(text, X, Y).plot_fit(X, Y, figure=Figure())
    assert len(figure.axes) == n_axes and len(points(figure.axes[-1])) == 30
    figure.savefig(io.BytesIO(), dpi=30)


def test_a_model_without_uncertainty_has_no_band():
    assert not model_of("2*x").plot_fit(X, Y, figure=Figure()).axes[0].collections
    with pytest.raises(pt.InputError, match="30 rows"):
        model_of("2*x").plot_fit(X, Y[:5])
