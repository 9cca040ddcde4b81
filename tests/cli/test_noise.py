"""The options for noise give what the same keywords give in Python."""

import io

import numpy as np
import pandas as pd
import pytest
from cli_helpers import run

import pymoo_trees as pt
from pymoo_trees.cli import held_out
from pymoo_trees.tables import split_table

RANDOM = np.random.default_rng(0)
ROWS = pd.DataFrame({"site": np.repeat(range(12), 5), "x": RANDOM.uniform(1, 3, 60), "n": RANDOM.integers(20, 90, 60)})
ROWS["y"] = 2 * ROWS.x + np.repeat(RANDOM.normal(size=12), 5) + RANDOM.normal(0, 0.2, 60)
ROWS = ROWS.assign(claims=RANDOM.poisson(0.1 * ROWS.x * ROWS.n), sd=0.5, sx=ROWS.x / 20)
ROWS["share"] = RANDOM.binomial(ROWS.n, ROWS.x / 4) / ROWS.n


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    ROWS.to_csv("rows.csv", index=False)


@pytest.mark.parametrize(
    ("target", "options", "keywords"),
    [
        ("y", "--groups site", {"groups": ROWS.site}),
        ("y", "--noise independent", {"noise": "independent"}),
        ("y", "--sigma sd --x-sigma x=sx", {"sigma": ROWS.sd, "x_sigma": {"x": ROWS.sx}}),
        ("y", "--sigma sd --x-sigma X=0.2", {"sigma": ROWS.sd, "x_sigma": {"x": 0.2}}),
        ("share", "--loss binomial --weights n", {"loss": "binomial", "sample_weight": ROWS.n}),
        ("claims", "--exposure n", {"loss": "poisson", "exposure": ROWS.n}),
    ],
)
def test_a_known_formula(target, options, keywords):
    status, _, err = run("fit", "rows.csv", "--target", target, "--formula", "a*x", "--no-report", *options.split())
    assert status == 0, err
    expected = pt.fit_formula("a*x", ROWS[["x"]], ROWS[target], **keywords)
    pd.testing.assert_frame_equal(pt.load("results/model.json").constants, expected.constants, rtol=1e-5)
    if "exposure" in keywords:
        counts = pd.read_csv(
            io.StringIO(run("predict", "results", "rows.csv", *options.split(), "--interval", 0.9).out)
        )
        assert counts.iloc[:, 0].sum() == pytest.approx(ROWS.claims.sum())
        assert 0.8 < ROWS.claims.between(counts.low_claims, counts.high_claims).mean() < 1


def test_a_search_keeps_groups_whole_and_out_of_the_inputs():
    ROWS[["site", "x", "y"]].to_csv("rows.csv", index=False)
    status, _, err = run("fit", "rows.csv", "--target", "y", "--groups", "site", "--test-size", 0.25, "--n-gen", 0)
    assert (status, "45 rows of 1 input" in err, "whole groups of 'site'" in err) == (0, True, True)
    train, test = held_out.split(split_table(ROWS, "y", groups="site"), 0.25, None, 0, False)
    assert set(train.groups).isdisjoint(test.groups)
