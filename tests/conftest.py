"""Settings that make the tests quicker, and a local cluster."""

import gc
import os
import subprocess
import sys
from dataclasses import replace

import pytest

if "PYTEST_XDIST_WORKER" in os.environ:  # every core has a worker already, so idle threads would spin in its way
    for name in "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS":
        os.environ.setdefault(name, "1")

LOOPBACK = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "scheduler_kwargs": {"dashboard": False}}

gc.set_threshold(50_000, 20, 20)


@pytest.fixture(autouse=True, scope="session")
def _spare_the_collector():
    """It would sweep all that the libraries and the collected tests hold, thousands of times."""
    gc.freeze()


@pytest.fixture
def brief_law_search():
    """For tests of what happens around a search, which need proposals but not the best that can be found."""
    from pymoo_trees.proposers.settings import DEPTHS

    with pytest.MonkeyPatch.context() as patch:
        for name, depth in list(DEPTHS.items()):
            patch.setitem(DEPTHS, name, replace(depth, work=0.02, patience=0.01, first_work=0.01))
        yield


@pytest.fixture
def cluster(tmp_path_factory):
    """The scheduler's address and two workers, which start elsewhere and so cannot import the study's module."""
    distributed = pytest.importorskip("distributed")
    elsewhere = tmp_path_factory.mktemp("workers")
    with distributed.LocalCluster(n_workers=0, **LOOPBACK) as scheduler:
        command = [sys.executable, "-m", "distributed.cli.dask_worker", scheduler.scheduler_address, "--nthreads=1"]
        command += ["--no-nanny", "--no-dashboard", "--host=127.0.0.1", "--dashboard-address=127.0.0.1:0"]
        workers = [subprocess.Popen(command, cwd=elsewhere, stderr=subprocess.DEVNULL) for _ in range(2)]
        try:
            scheduler.wait_for_workers(2, timeout=90)
            yield scheduler.scheduler_address, workers
        finally:
            for worker in workers:
                worker.kill()
                worker.wait()
