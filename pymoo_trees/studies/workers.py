"""Where runs happen: in this process, in joblib's worker processes, or on a Dask cluster.

Each `run_*` function takes jobs, callables of no arguments, and yields `(job, outcome)` as they finish. The outcome is
the job's return value, or the exception that says why its worker gave none.
"""

import os
import pickle
import signal
import sys
import threading
import time
import warnings
from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Future, wait
from contextlib import suppress
from functools import lru_cache, partial
from pathlib import Path
from typing import Any, TypeVar

import cloudpickle
import joblib
from joblib.externals.loky import ProcessPoolExecutor
from threadpoolctl import ThreadpoolController

from pymoo_trees.errors import InputError
from pymoo_trees.studies.fingerprint import is_own

Job = TypeVar("Job", bound=Callable[[], Any])

_THREAD_LIMITS = ("OMP", "OPENBLAS", "MKL", "BLIS", "NUMEXPR")
_CONNECT_SECONDS = 15


def run_here(jobs: Iterable[Job]) -> Generator[tuple[Job, Any], None, None]:
    for job in jobs:
        yield job, _on_one_thread(job)


def run_in_processes(jobs: Iterable[Job], n_workers: int) -> Generator[tuple[Job, Any], None, None]:
    """A pool for each worker: a death in a shared pool fails every run in it, and hides which was at fault."""
    share = str(max(1, joblib.cpu_count() // n_workers))
    limits = {f"{name}_NUM_THREADS": "1" for name in _THREAD_LIMITS}
    limits |= {"VECLIB_MAXIMUM_THREADS": "1", "NUMBA_NUM_THREADS": share, "LOKY_MAX_CPU_COUNT": share}
    new_pool = partial(ProcessPoolExecutor, 1, initializer=_follow_parent, initargs=(os.getpid(),), env=limits)
    waiting = deque(jobs)
    idle: list[ProcessPoolExecutor] = []
    busy: dict[Future, tuple[Job, ProcessPoolExecutor]] = {}
    try:
        while waiting or busy:
            while waiting and len(busy) < n_workers:
                pool = idle.pop() if idle else new_pool()
                try:
                    future = pool.submit(_run_pickled, cloudpickle.dumps(waiting[0]))
                except BrokenExecutor:
                    pool.shutdown()
                else:
                    busy[future] = waiting.popleft(), pool
            # On Windows, Ctrl-C cannot end a wait that has no timeout.
            for future in wait(busy, timeout=0.5, return_when=FIRST_COMPLETED).done:
                job, pool = busy.pop(future)
                idle.append(pool)
                yield job, future.exception() or future.result()
    finally:
        for pool in idle:
            pool.shutdown()
        for _, pool in busy.values():
            pool.shutdown(kill_workers=True)


def connect(address: str) -> Any:
    """A client of the Dask scheduler at this address."""
    try:
        from distributed import Client
    except ImportError:
        raise InputError('A scheduler needs Dask: pip install "pymoo-trees[dask]".') from None
    try:
        return Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot reach a Dask scheduler at {address!r}: {error}") from None


def run_on_cluster(jobs: Iterable[Job], address: str, folder: Path | None) -> Generator[tuple[Job, Any], None, None]:
    """Each job travels with its data, so the scheduler can hand it to another worker when one is lost."""
    client = connect(address)
    modules = {module for module in list(sys.modules.values()) if _travels(module, folder)}
    waiting = deque(jobs)
    busy: dict[Future, Job] = {}
    try:
        for module in modules:
            cloudpickle.register_pickle_by_value(module)
        executor = client.get_executor(pure=False)
        if not client.nthreads():
            warnings.warn(f"The scheduler at {address!r} has no workers. The study waits for one.", stacklevel=1)
        while waiting or busy:
            if client.status != "running":
                raise InputError(f"Lost the Dask scheduler at {address!r}. Finished runs are stored.")
            # One job a thread: Dask blames a death on every job that the worker held, started or not.
            n_threads = max(1, sum(client.nthreads().values()))
            while waiting and len(busy) < n_threads:
                future = executor.submit(_run_pickled, cloudpickle.dumps(waiting[0]))
                busy[future] = waiting.popleft()
            for future in wait(busy, timeout=2, return_when=FIRST_COMPLETED).done:
                job = busy.pop(future)
                if future.cancelled():
                    raise InputError(f"The Dask scheduler at {address!r} dropped a run. Finished runs are stored.")
                yield job, future.exception() or future.result()
    except OSError as error:
        raise InputError(f"Lost the Dask scheduler at {address!r}: {error}. Finished runs are stored.") from None
    finally:
        for module in modules:
            cloudpickle.unregister_pickle_by_value(module)
        client.close()


def _travels(module: Any, folder: Path | None) -> bool:
    """Workers cannot import the user's single-file modules, nor anything else from the study file's folder."""
    if not (is_own(module) and getattr(module, "__file__", None)):
        return False
    if module.__name__ not in sys.modules:  # cloudpickle refuses a module that is known only by an alias
        return False
    single_file = "." not in module.__name__ and not hasattr(module, "__path__")
    return single_file or (folder is not None and Path(module.__file__).is_relative_to(folder))


def _run_pickled(job: bytes) -> Any:
    return _on_one_thread(pickle.loads(job))


def _on_one_thread(job: Callable[[], Any]) -> Any:
    """Sums split over threads round differently, and a score must not depend on where it was run."""
    with _thread_pools(len(sys.modules)).limit(limits=1):
        return job()


@lru_cache(maxsize=1)
def _thread_pools(n_modules: int) -> ThreadpoolController:
    """Finding the loaded libraries takes milliseconds, so look again only after an import."""
    return ThreadpoolController()


def _follow_parent(parent: int) -> None:
    """Leave Ctrl-C to the study, and end when the study does, even if it was killed."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)

    def watch() -> None:
        if sys.platform == "win32":  # there, an orphan keeps its parent's id
            import _winapi

            with suppress(OSError):  # it has gone already
                _winapi.WaitForSingleObject(_winapi.OpenProcess(_winapi.SYNCHRONIZE, False, parent), _winapi.INFINITE)
        else:
            while os.getppid() == parent:
                time.sleep(0.5)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()
