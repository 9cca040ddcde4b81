"""The papers' study files and their scripts, shrunk to a few generations on small tables."""

import gzip
import importlib
import re
import tomllib
from pathlib import Path

import pandas as pd
import pytest
from matplotlib.figure import Figure
from sklearn.datasets import load_iris

import pymoo_trees as pt

ROOT = Path(__file__).parents[2]


@pytest.fixture
def shrunk(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "problems")
    monkeypatch.setattr(Figure, "savefig", lambda self, path, **_: path.touch())  # rendering is most of the time

    def run(file, name, table):
        (tmp_path / "cache").mkdir()
        (tmp_path / "cache" / f"{name}.tsv.gz").write_bytes(gzip.compress(table.to_csv(sep="\t", index=False).encode()))
        settings = tomllib.loads((ROOT / "problems" / file).read_text())
        for method in settings["methods"].values():
            if method["estimator"].startswith("pymoo_trees"):
                method["params"] |= {"pop_size": 12, "n_gen": 2}
        results = pt.Study(**settings).run(tmp_path / "out", datasets=name, seeds=2, jobs=0, report=False)
        assert list(results.failures["traceback"]) == []
        return results

    return run


def table_of(results, name):
    return pd.read_csv(results.folder / "paper" / f"{name}.csv", index_col=0)


def numbers_of(results, kind):
    return {int(re.findall(r"\d+", path.name)[0]) for path in (results.folder / "paper").glob(f"{kind}-*")}


def test_mmtgp(bench, shrunk):
    results = shrunk("mmtgp.toml", "1027_ESL", bench.table)
    importlib.import_module("mmtgp_tables").main([str(results.folder)])
    assert numbers_of(results, "table") == set(range(3, 10))
    assert numbers_of(results, "figure") == {*range(7, 11), *range(13, 20)}
    ranks = table_of(results, "table-5")["R2 rank"]
    expected = results.runs.groupby("method")["test_score"].median()[ranks.index].rank(ascending=False)
    assert list(ranks) == list(expected)


def test_ranks_are_split_between_synthetic_and_real_sets(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "problems")
    scores = {"1_fri_a": (0.9, 0.8), "2_fri_b": (0.7, 0.6), "3_cars": (0.1, 0.2)}
    rows = [(name, method, 0, score) for name, pair in scores.items() for method, score in zip("ab", pair, strict=True)]
    runs = pd.DataFrame(rows, columns=["dataset", "method", "seed", "test_score"])
    ranks = importlib.import_module("mmtgp_tables").ranks_by_kind(runs, "test_score")
    assert ranks.loc["a"].to_dict() == pytest.approx({"rank": 4 / 3, "rank, synthetic": 1, "rank, real": 2})


def test_mmtgp_beside_published_results(bench, shrunk):
    results = shrunk("mmtgp-srbench.toml", "1027_ESL", bench.table)
    published = bench.folder / "published.csv"
    published.write_text(
        "algorithm,dataset,r2_test,model_size,seconds\nbest,1027_ESL,1,5,9\nworst,1027_ESL,-1,5,9\nbest,other,0,5,9\n"
    )
    importlib.import_module("mmtgp_tables").main([str(results.folder), "--published", str(published)])
    score = results.runs.query("method == 'mmtgp'")["test_score"].median()
    normalised = table_of(results, "figure-11")["normalised R2"]
    assert list(normalised[["worst", "mmtgp", "best"]]) == pytest.approx([0, (score + 1) / 2, 1])


@pytest.mark.filterwarnings("ignore:ref_point")  # two generations leave every tree beyond it
def test_mont(shrunk):
    results = shrunk("mont.toml", "iris", load_iris(as_frame=True).frame)
    importlib.import_module("mont_tables").main([str(results.folder)])
    assert (numbers_of(results, "table"), numbers_of(results, "figure")) == (set(range(2, 7)), {5, 6})
    error = results.runs.query("method == 'nsga3'")["test_error"].mean()
    assert table_of(results, "table-3").loc["mean", "nsga3"] == pytest.approx(error)
    assert table_of(results, "table-3-rules").loc["iris", "error"] == pytest.approx(error)


def test_the_manuals_study_files_start(bench):
    (bench.folder / "data").mkdir()
    bench.table.to_csv(bench.folder / "data" / "table.csv", index=False)
    wanted = []
    for text in re.findall(r"^```toml\n(.*?)^```$", (ROOT / "docs/studies.md").read_text("utf-8"), re.DOTALL | re.M):
        bench.file.write_text(text)
        wanted.append(bench.run(stored_only=True).n_missing)
    assert wanted == [2 * 3 * 6, 3 * 10, 14 * 2 * 5, 24 * 2 * 10]
