import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from browser import Page
from cli_helpers import run

import pymoo_trees as pt

FIT = ("fit", "claims.csv", "--target", "kind", "--n-gen", 0, "--pop-size", 10, "--space", "modular")
RANDOM = np.random.default_rng(0)
CLAIMS = pd.DataFrame({"amount": RANDOM.normal(size=600)})
CLAIMS["kind"] = np.where(RANDOM.logistic(size=600) < 2 * CLAIMS.amount - 4, "fraud", "honest")


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    CLAIMS.to_csv("claims.csv", index=False)


def test_the_scores_lead_with_the_rare_class_and_the_threshold_is_for_it():
    _, out, _ = run(*FIT, "--threshold", 0.1, "--test-size", 0.3)
    model = pt.load("results/model.json")
    assert re.search(r"^model +test log loss +test AUC +test recall ", out, re.MULTILINE)
    assert (model.predict(CLAIMS) == "fraud").tolist() == (model.predict_proba(CLAIMS)[:, 0] > 0.1).tolist()
    page = Page(Path("results/report.html").read_text("utf-8")).text
    assert "class fraud that is found" in page and page.index("test log loss") < page.index("accuracy")


def test_class_weights_raise_the_recall():
    def recall(*options):
        out = run(*FIT, "--no-report", *options).out
        return float(re.search(r"On the training rows: .*recall ([\d.]+)", out)[1])

    assert recall("--class-weight", "balanced") > 0.7 > recall("--class-weight", "Fraud=1.01")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--threshold 20", "between 0 and 1"),
        ("--threshold frawd=0.2", "Did you mean 'fraud'"),
        ("--class-weight fraud", "a name and a value"),
        ("--class-weight fraud=-1", "not negative"),
    ],
)
def test_what_is_refused(options, message):
    status, _, err = run(*FIT, *options.split())
    assert (status, message in err) == (1, True)
