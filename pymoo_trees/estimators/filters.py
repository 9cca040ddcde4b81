"""Changing the warnings filters for a while, in a way that several threads can do at once."""

import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

_lock = threading.Lock()
_inside: list[list[Any]] = []  # for each entry, the filters that the first one found


@contextmanager
def filters_restored() -> Iterator[None]:
    """The last to leave restores what the first found. With `catch_warnings`, each restores another's changes."""
    with _lock:
        _inside.append(_inside[0] if _inside else list(warnings.filters))
    try:
        yield
    finally:
        with _lock:
            found = _inside.pop()
            if not _inside and warnings.filters != found:
                warnings.resetwarnings()
                warnings.filters.extend(found)  # type: ignore[attr-defined]
