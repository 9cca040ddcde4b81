"""A real Dask scheduler and workers on loopback."""

import os

import pandas as pd
import pytest

import pymoo_trees as pt

distributed = pytest.importorskip("distributed")
LOOPBACK = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "scheduler_kwargs": {"dashboard": False}}
SCORES = ["dataset", "method", "seed", "train_score", "test_score"]


@pytest.mark.skipif(os.name != "posix", reason="needs signals")
def test_a_cluster_that_loses_a_worker_gives_the_serial_scores(bench, cluster):
    address, workers = cluster
    bench.write(seeds=10)
    serial = bench.run(bench.folder / "serial").runs
    bench.fits()
    bench.plan(4, "die once")
    bench.plan(7, "raise")
    runs = bench.run(jobs=1, scheduler=address).runs

    assert sorted(str(worker.poll()) for worker in workers) == ["-9", "None"]
    assert {pid for _, seed, pid in bench.fits() if seed == 4} == {worker.pid for worker in workers}
    assert runs["cause"][7] == "ArithmeticError: <b>no</b> luck"
    pd.testing.assert_frame_equal(runs[SCORES].drop(7), serial[SCORES].drop(7), check_exact=True)


def test_a_bad_address_is_refused(bench):
    with pytest.raises(pt.InputError, match="Cannot reach a Dask scheduler"):
        bench.run(jobs=1, scheduler="nonsense://127.0.0.1:1")
    with pytest.raises(pt.InputError, match="not both"):
        bench.run(jobs=2, scheduler="nonsense://127.0.0.1:1")


@pytest.mark.filterwarnings("error:The scheduler")
def test_a_scheduler_without_workers_is_warned_of(bench):
    with distributed.LocalCluster(n_workers=0, **LOOPBACK) as empty, pytest.raises(UserWarning, match="has no workers"):
        bench.run(jobs=1, scheduler=empty.scheduler_address)
