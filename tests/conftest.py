"""Settings that only make the tests quicker."""

import gc
import os

import pytest

if "PYTEST_XDIST_WORKER" in os.environ:  # every core has a worker already, so idle threads would spin in its way
    for name in "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS":
        os.environ.setdefault(name, "1")

gc.set_threshold(50_000, 20, 20)


@pytest.fixture(autouse=True, scope="session")
def _spare_the_collector():
    """It would sweep all that the libraries and the collected tests hold, thousands of times."""
    gc.freeze()
