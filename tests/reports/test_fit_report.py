import json

import numpy as np
import pandas as pd
import pytest
from browser import Page, open_page
from fit_helpers import LABELS, MARKUP, classification_front, regression_front, rows_of_classes, rows_of_numbers
from model_helpers import model_of
from sklearn.metrics import accuracy_score, log_loss, recall_score, roc_auc_score
from statsmodels.stats.proportion import proportion_confint

import pymoo_trees as pt
from pymoo_trees import Front
from pymoo_trees.formula.head import Head
from pymoo_trees.formula.inputs import Inputs
from pymoo_trees.reports import classes, scores
from pymoo_trees.reports.baseline import LinearModel
from pymoo_trees.reports.fit_report import FitReport, write_fit_report
from pymoo_trees.tables import TrainingTable

CLICKS = """<script>
const open = () => [...document.querySelectorAll(".more")].filter(row => row.offsetHeight).map(row => row.id);
const seen = [open()];
for (const place of [".member", "#point-1", ".member"]) {
  document.querySelector(place).dispatchEvent(new MouseEvent("click"));
  seen.push(open());
}
document.body.dataset.seen = JSON.stringify(seen);
</script>"""


def written(folder, front, chosen, train, test=None):
    fit = FitReport(front, chosen, scores.scored_front(front, train, test), train, test, facts={"data": MARKUP})
    write_fit_report(folder / "report.html", fit)
    return (folder / "report.html").read_text(encoding="utf-8")


def test_in_a_browser_names_stay_text_and_each_model_is_a_click_away(tmp_path):
    rows = rows_of_numbers()
    front = regression_front(rows)
    (tmp_path / "clicked.html").write_text(written(tmp_path, front, front[-1], rows) + CLICKS, encoding="utf-8")
    page = open_page(tmp_path / "clicked.html")
    assert page.errors == []
    assert json.loads(dict(page.elements)["body"]["data-seen"]) == [
        [],
        ["model-0"],
        ["model-0", "model-1"],
        ["model-1"],
    ]
    assert MARKUP in page.text
    assert "predicted cost $ <y>" in page.text
    assert "<b>a " not in page.html
    addresses = [value for _, given in page.elements for name, value in given.items() if name.endswith(("href", "src"))]
    assert all(address.startswith(("#", "data:")) for address in addresses)


def test_a_classifier_is_judged_on_the_test_rows(tmp_path):
    train = rows_of_classes()
    test = TrainingTable(train.X[:30], train.y[30:].set_axis(range(30)))
    front = classification_front(train)
    text = Page(written(tmp_path, front, front[0], train, test)).text
    assert "confusion matrix, on the 30 test rows" in text
    assert f"test accuracy: {accuracy_score(test.y, front[0].predict(test.X)):.4g}" in text
    for label, probability in zip(LABELS, front[0].predict_proba(test.X).T, strict=True):
        assert f"{label} (area {roc_auc_score(test.y == label, probability):.3f})" in text


def test_a_classifier_s_scores_are_scikit_learn_s():
    rows = rows_of_classes()
    rows = TrainingTable(rows.X, rows.y, pd.Series(np.linspace(0, 2, len(rows.X))))
    model = classification_front(rows)[0]
    order = np.argsort(model.classes)
    probabilities, weights = model.predict_proba(rows.X)[:, order], {"sample_weight": rows.weights}
    expected = [
        log_loss(rows.y, probabilities, **weights),
        roc_auc_score(rows.y, probabilities, multi_class="ovr", **weights),
        recall_score(rows.y, model.predict(rows.X), average="macro", **weights),
    ]
    assert scores.scores([model], rows, None).iloc[0, :3].tolist() == pytest.approx(expected)


def test_the_mean_scores_zero_and_not_a_rounding_error():
    rows = rows_of_numbers()
    nearly_the_mean = model_of(repr(float(rows.y.mean() + 1e-7 * rows.y.std())), inputs=Inputs.fit(rows.X))
    assert scores.scores([nearly_the_mean], rows, None)["train R²"][0] == 0


def test_the_linear_model_is_least_squares_with_an_effect_for_each_level():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"x": 1e6 + rng.normal(size=40), "kind": rng.choice(list("abc"), 40)})
    rows = TrainingTable(X, pd.Series(rng.normal(size=40)) + (X.kind == "b"), sigma=pd.Series(rng.uniform(1, 3, 40)))
    line, peer = (
        LinearModel(rows, list(X), Head()),
        pt.fit_formula("a*(x - 1e6) + b[kind]", X, rows.y, sigma=rows.sigma),
    )
    np.testing.assert_allclose(line.predict(X).ravel(), peer.predict(X), atol=1e-6)
    assert line.expected_error == pytest.approx(peer.expected_error, rel=0.02)


def test_calibration_has_wilsons_limits():
    stated, is_true = np.repeat([0.1, 0.8], [20, 25]), np.r_[np.arange(20) < 3, np.arange(25) < 25]
    means, shares, limits = classes.calibration(stated, is_true)
    np.testing.assert_allclose([means, shares], [[0.1, 0.8], [0.15, 1]])
    np.testing.assert_allclose(limits, proportion_confint([3, 25], [20, 25], method="wilson"), atol=1e-4)


def test_two_classes_in_a_plane_show_their_border():
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(50, 2)), columns=["x", "y"])
    model = model_of("x^2 + y^2", "1", inputs=Inputs.fit(X), outputs=[0, 1], classes=["out", "in"])
    (ax, caption), *others = classes.pictures(model, TrainingTable(X, pd.Series(model.predict(X))), (5, 4))
    border = next(each for each in ax.collections if not each.filled).get_paths()[0].vertices
    np.testing.assert_allclose(np.hypot(*border.T), 1, atol=1e-3)
    assert ("border" in caption, len(others)) == (True, 3)


def test_a_constant_model_has_a_report(tmp_path):
    rows = rows_of_numbers()
    front = Front([model_of("2", inputs=Inputs.fit(rows.X), error=0.0, objectives={"error": 0.0, "size": 1})])
    text = Page(written(tmp_path, front, front[0], TrainingTable(rows.X, rows.y * 0 + 2))).text
    assert "train R²: 1" in text
    assert "inputs that matter" not in text


def test_shuffling_a_term_costs_twice_its_share_of_the_variance():
    X = rows_of_numbers(3000).X.dropna()
    model = model_of(f"`{MARKUP}` + 2*`mass (kg)`", inputs=Inputs.fit(X))
    falls = scores.importances(model, TrainingTable(X, X[MARKUP] + 2 * X["mass (kg)"]))
    assert list(falls) == ["mass (kg)", MARKUP]
    assert list(falls.values()) == pytest.approx([2 * 4 / 5, 2 * 1 / 5], rel=0.1)


def test_a_model_that_is_undefined_on_a_row_has_no_score():
    rows = rows_of_numbers()
    assert np.isnan(scores.score(model_of(f"log(`{MARKUP}` - 1.5)", inputs=Inputs.fit(rows.X)), rows)["R²"])
