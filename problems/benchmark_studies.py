"""How studies scale: `jobs` times two jobs against one, and `runs` times 20,000 trivial runs against 2,000."""

import argparse
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.dummy import DummyRegressor

import pymoo_trees as pt


def time_jobs(folder, seeds):
    methods = {"paper": pt.ModularTreeRegressor(preset="paper"), "default": pt.ModularTreeRegressor()}
    study = pt.Study(problems=["friedman1", "friedman2", "diabetes"], methods=methods, seeds=seeds)
    study.run(folder / "warm-up", seeds=1, datasets="friedman2", report=False)  # so that nothing compiles on the clock
    seconds, scores = {}, {}
    for jobs in 1, 2:
        started = time.perf_counter()
        scores[jobs] = study.run(folder / str(jobs), jobs=jobs, report=False).runs["test_score"]
        seconds[jobs] = time.perf_counter() - started
        print(f"{len(scores[jobs])} runs with --jobs {jobs}: {seconds[jobs]:.1f} s")
    print(f"Two jobs are {seconds[1] / seconds[2]:.2f} times as fast. Equal scores: {scores[1].equals(scores[2])}")


def time_runs(folder, grow):
    """CPU seconds, in this process, so that other work on the machine disturbs them little."""
    methods = {strategy: DummyRegressor(strategy=strategy) for strategy in ("mean", "median")}
    random, seconds = np.random.default_rng(0), {}
    for n_runs in 20, 2_000, 20_000:
        n_datasets = n_runs // 20 if grow == "datasets" else 10
        data = {f"table{at}": (random.random((20, 2)), random.random(20)) for at in range(n_datasets)}
        study = pt.Study(data=data, methods=methods, seeds=n_runs // (2 * n_datasets))
        run = partial(study.run, folder / str(n_runs), jobs=0)
        seconds[n_runs] = {}
        for step, report in ("run", False), ("resume", False), ("resume and report", True):
            started = time.process_time()
            assert len(run(report=report).runs) == n_runs
            seconds[n_runs][step] = time.process_time() - started
    table = pd.DataFrame(seconds).drop(columns=20)  # that round only loads the libraries
    print(table.assign(ratio=table[20_000] / table[2_000]).round(2))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["jobs", "runs"])
    parser.add_argument("--seeds", type=int, default=16, help="for jobs: each seed is six runs")
    parser.add_argument(
        "--grow", choices=["seeds", "datasets"], default="seeds", help="for runs: what there is more of"
    )
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        if given.what == "jobs":
            time_jobs(Path(scratch), given.seeds)
        else:
            time_runs(Path(scratch), given.grow)
