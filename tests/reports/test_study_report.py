import numpy as np
import pandas as pd
import pytest
from browser import open_page
from sklearn.linear_model import Ridge
from sklearn.neighbors import KNeighborsRegressor

import pymoo_trees as pt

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


def test_the_overview_leaves_out_data_sets_on_which_a_method_failed(tmp_path):
    X = np.random.default_rng(0).uniform(1, 2, (40, 2))
    data = {"easy": (X, X.sum(axis=1)), "hard": (X[:10], np.sin(99 * X[:10, 0]))}
    # pandas would take a method of this name for the data sets.
    study = pt.Study(data=data, methods={"dataset": Ridge(), "near": KNeighborsRegressor(9)}, seeds=2)
    results = study.run(tmp_path, jobs=0)
    easy = results.runs.query("dataset == 'easy'").groupby("method")["test_score"].median()
    assert results.summary()["test_score"].to_dict() == easy.to_dict()
    assert "every method finished a run: 1 of 2" in (tmp_path / "report.html").read_text()
