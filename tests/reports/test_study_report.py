import numpy as np
import pandas as pd
import pytest
from browser import open_page
from sklearn.linear_model import Ridge
from sklearn.neighbors import KNeighborsRegressor

import pymoo_trees as pt
from pymoo_trees.plots.study import attainment, plot_curves
from pymoo_trees.plots.style import new_axes

MARKUP = "<b>a & b</b>"


def test_in_a_browser_names_stay_text_and_nothing_is_fetched(tmp_path):
    X = pd.DataFrame(np.random.default_rng(0).uniform(1, 2, (40, 2)), columns=[MARKUP, "c"])
    methods = {
        f"{MARKUP} $x": {"algorithm": "nsga2", "params": {"pop_size": 10}},
        "ridge": Ridge(),
        "too few rows": KNeighborsRegressor(99),
    }
    study = pt.Study(data={MARKUP: (X, X.prod(axis=1))}, methods=methods, n_evals=30, seeds=2, title=MARKUP)
    results = study.run(tmp_path, jobs=0)
    page = open_page(tmp_path / "report.html")
    assert page.errors == []
    assert "b" not in page.tags
    assert f"{MARKUP} $x" in page.text
    assert "Failed runs: 2" in page.text
    assert "Hypervolume on test error" in page.text
    assert "compare them by the ranks below" in page.text
    links = [value for _, found in page.elements for key, value in found.items() if key.endswith(("src", "href"))]
    assert all(link.startswith(("#", "data:")) for link in links)
    means = pd.read_csv(tmp_path / "tables" / "test_score-means.csv")
    assert means["ridge"][0] == pytest.approx(results.runs.query("method == 'ridge'")["test_score"].mean())


def test_attainment_is_what_a_share_of_the_fronts_reach():
    fronts = [np.array([[1, 5.0], [4, 1.0]]), np.array([[2, 3.0]]), np.array([[3, 4.0], [4, 2.0]])]
    sizes, (best, median) = attainment(fronts, [0.25, 0.5])
    assert (list(sizes), list(best), list(median)) == ([1, 2, 3, 4], [5, 3, 3, 1], [np.inf, 5, 4, 2])


def test_a_curve_is_the_mean_in_students_band():
    runs = pd.DataFrame({"method": "m", "seed": [0, 0, 1, 1], "n_evals": [10, 20] * 2, "size": [4.0, 1.0, 6.0, 3.0]})
    ax = plot_curves(runs, "size", ["m"], new_axes())
    assert list(ax.lines[0].get_ydata()) == [5, 2]
    assert ax.collections[0].get_paths()[0].vertices[:, 1].max() == pytest.approx(5 + 12.7062, abs=1e-3)
