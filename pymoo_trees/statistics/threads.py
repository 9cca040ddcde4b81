"""Keeping linear algebra to one thread."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

from threadpoolctl import ThreadpoolController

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


@cache
def _thread_pools() -> ThreadpoolController:
    import scipy.linalg  # noqa: F401  (it brings a BLAS of its own)

    return ThreadpoolController()
