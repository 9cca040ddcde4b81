"""Who uses the cores: linear algebra keeps to one thread, and independent jobs may run side by side."""

import gc
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from typing import Any, TypeVar

import numpy as np
from threadpoolctl import ThreadpoolController

Result = TypeVar("Result")

_lock = threading.Lock()
_entries: list[Any] = []  # for each entry, the limit that the first one set


@contextmanager
def one_thread() -> Iterator[None]:
    """BLAS rounds differently in more threads, and is slower on matrices this small. The last to leave restores it."""
    with _lock:
        _entries.append(_entries[0] if _entries else _thread_pools().limit(limits=1, user_api="blas"))
    try:
        yield
    finally:
        with _lock:
            limit = _entries.pop()
            if not _entries:
                limit.restore_original_limits()


def side_by_side(function: Callable[[Any], Result], items: Iterable[Any], n_threads: int) -> list[Result]:
    """`map`, for a pure function that spends its time in kernels or on long arrays."""
    items = list(items)
    if min(n_threads, len(items)) < 2:
        return list(map(function, items))
    handling: Any = np.geterr()

    def call(item: Any) -> Result:
        with np.errstate(**handling):
            return function(item)

    with ThreadPoolExecutor(n_threads) as pool:
        return list(pool.map(call, items))


@contextmanager
def collection_paused() -> Iterator[None]:
    """For work with many short-lived objects. Collecting ages them, which sets off sweeps of the whole process."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


@cache
def _thread_pools() -> ThreadpoolController:
    import scipy.linalg  # noqa: F401  (it brings a BLAS of its own)

    return ThreadpoolController()
