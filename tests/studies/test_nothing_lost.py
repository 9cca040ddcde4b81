"""Kills, failures and changed settings."""

import os
import signal
import subprocess
import sys
import time

import pandas as pd
import pytest
from cli_helpers import run
from sklearn.linear_model import Ridge

import pymoo_trees as pt

SCORES = ["dataset", "method", "seed", "train_score", "test_score"]
posix_only = pytest.mark.skipif(os.name != "posix", reason="needs signals")


def wait_for(condition):
    deadline = time.monotonic() + 90
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def is_running(pid):
    state = subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True, text=True).stdout.strip()
    return bool(state) and not state.startswith("Z")


def seeds_fitted(bench):
    return [seed for _, seed, _ in bench.fits()]


@posix_only
@pytest.mark.parametrize("stop", ["SIGKILL", "SIGINT"])
def test_a_stopped_study_goes_on_to_the_scores_of_an_unbroken_one(bench, stop):
    unbroken = bench.run(bench.folder / "unbroken").runs
    bench.fits()
    bench.plan(2, "hang")
    command = [sys.executable, "-m", "pymoo_trees", "study", bench.file, "--out", bench.out]
    log = bench.folder / "fits"
    # A shell ignores Ctrl-C in its background jobs, and children inherit that.
    heed = lambda: signal.signal(signal.SIGINT, signal.default_int_handler)  # noqa: E731
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, preexec_fn=heed) as process:
        try:
            wait_for(lambda: log.exists() and log.read_text().count("\n") == 3)
        finally:
            process.send_signal(getattr(signal, stop))
        err = process.communicate(timeout=30)[1]
    if stop == "SIGINT":
        assert process.returncode == 130
        assert "Finished runs are stored" in err
        assert "Traceback" not in err
    worker = bench.fits()[-1][2]
    wait_for(lambda: not is_running(worker))

    bench.plan(2, "")
    resumed = bench.run().runs
    assert seeds_fitted(bench) == [2, 3]
    pd.testing.assert_frame_equal(resumed[SCORES], unbroken[SCORES], check_exact=True)


@posix_only
def test_failures_and_deaths_are_recorded_while_the_others_go_on(bench):
    bench.write(seeds=6)
    serial = bench.run(bench.folder / "serial").runs
    bench.plan(1, "raise")
    bench.plan(2, "die")
    status, _, err = run("study", bench.file, "--out", bench.out, "--jobs", 2, "--no-report")
    assert status == 3
    assert "2 runs failed" in err
    results = pt.StudyResults(bench.out)
    assert list(results.runs["status"]) == ["ok", "failed", "failed", "ok", "ok", "ok"]
    assert results.runs["cause"][1] == "ArithmeticError: <b>no</b> luck"
    assert "SIGKILL" in results.runs["cause"][2]
    assert "in fit" in results.failures["traceback"][0]

    bench.plan(1, "")
    bench.plan(2, "")
    bench.fits()
    retried = bench.run().runs
    assert seeds_fitted(bench) == [1, 2]
    pd.testing.assert_frame_equal(retried[SCORES], serial[SCORES], check_exact=True)


def test_only_what_is_new_is_run(bench):
    bench.write(seeds=2)
    bench.run()
    bench.fits()
    twin = f"[methods.{{}}]\nestimator = 'own.Moody'\nparams = {{{{ folder = '{bench.folder}', depth = {{}} }}}}\n"
    bench.write(seeds=3, more=twin.format("deep", 6) + twin.format("same", 3))
    assert len(bench.run().runs) == 9
    assert sorted(fit[:2] for fit in bench.fits()) == [(3, 2), (6, 0), (6, 1), (6, 2)]


def test_changed_settings_never_mix_and_the_old_runs_are_kept(bench):
    before = bench.run().runs
    bench.write(depth=1)
    after, fresh = bench.run().runs, bench.run(bench.folder / "fresh").runs
    pd.testing.assert_frame_equal(after[SCORES], fresh[SCORES])
    assert (after["train_score"] < before["train_score"]).all()
    bench.fits()
    bench.write(depth=3)
    pd.testing.assert_frame_equal(bench.run().runs, before)
    assert bench.fits() == []


@pytest.mark.parametrize(("change", "rerun"), [("cell", 4), ("split", 4), ("code", 4), ("comment", 0), ("title", 0)])
def test_runs_are_made_again_only_if_their_result_could_differ(bench, change, rerun, monkeypatch):
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    bench.run()
    bench.fits()
    code = (bench.folder / "own.py").read_text()
    if change == "cell":
        bench.table.iloc[7, 1] += 1e-9
        bench.table.to_csv(bench.folder / "table.csv", index=False)
    elif change in ("split", "title"):
        bench.write(top="test_size = 0.5" if change == "split" else "title = 'New'")
    else:
        edited = code.replace("predict(X)", "predict(X) + 1") if change == "code" else "# A comment.\n" + code
        (bench.folder / "own.py").write_text(edited)
        del sys.modules["own"]
    bench.run()
    assert len(bench.fits()) == rerun


def test_lambdas_that_differ_are_different_settings(bench):
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import FunctionTransformer

    def powered(power):
        return make_pipeline(FunctionTransformer(lambda X: X**power), Ridge())

    study = pt.Study(data=bench.folder / "table.csv", methods={"one": powered(1), "nine": powered(9)}, seeds=1)
    assert study.run(bench.out, jobs=0, report=False).runs["test_score"].nunique() == 2


@pytest.mark.parametrize("damage", [b"", b'{"format":"pymoo-trees run","version":1,"stat', b"[]", b"\xff\xfe\x00"])
def test_a_damaged_run_is_made_again(bench, damage):
    before = bench.run().runs
    bench.fits()
    next(bench.out.glob("runs/*/*-1.json")).write_bytes(damage)
    assert pt.StudyResults(bench.out).n_missing == 1
    pd.testing.assert_frame_equal(bench.run().runs[SCORES], before[SCORES])
    assert seeds_fitted(bench) == [1]


def test_a_newer_format_is_refused_and_left_alone(bench):
    bench.run()
    path = next(bench.out.glob("runs/*/*-1.json"))
    path.write_text(newer := path.read_text().replace('"version":1', '"version":2'))
    with pytest.raises(pt.InputError, match=r"format version 2.*Upgrade"):
        bench.run()
    assert path.read_text() == newer


def test_a_folder_that_holds_no_study_says_so(bench):
    with pytest.raises(pt.InputError, match="holds no study"):
        pt.StudyResults(bench.folder)
    (bench.folder / "study.json").write_text('{"format": "pymoo-trees study", "version": 1}')
    with pytest.raises(pt.InputError, match="damaged"):
        pt.StudyResults(bench.folder)


@pytest.mark.parametrize(
    "use",
    [
        "from kit.parts import shift; return shift()",
        "from kit import parts; return parts.shift()",
        "import kit.parts; return kit.parts.shift()",
        "import kit.parts as parts; return parts.shift()",
    ],
)
def test_a_module_imported_inside_a_function_counts_as_code(bench, use, monkeypatch):
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    own, parts = bench.folder / "own.py", bench.folder / "kit" / "parts.py"
    own.write_text(own.read_text().replace("predict(X)", "predict(X) + offset()") + f"def offset(): {use}\n")
    parts.parent.mkdir()

    def fits_with(code):
        parts.write_text(code)
        bench.run()
        for name in "own", "kit", "kit.parts":
            sys.modules.pop(name, None)
        return len(bench.fits())

    assert fits_with("def shift(): return 0") == 4
    assert fits_with("def shift(): return 0\ndef unused(): pass") == 0
    assert fits_with("def shift(): return 1") == 4
