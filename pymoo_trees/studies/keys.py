"""Helpers for checking a study's settings, so that every refusal names the key at fault."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from importlib import import_module
from typing import Any

from pymoo_trees.errors import InputError, unknown


@contextmanager
def at_key(key: object) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"{key}: {error}") from error


def as_table(value: Any, allowed: Iterable[str] | None = None, kind: str = "key") -> dict[str, Any]:
    if not isinstance(value, Mapping):
        raise InputError(f"This must be a table of names and values, not {value!r}.")
    if allowed is not None:
        allowed = list(allowed)
        for key in value:
            if key not in allowed:
                raise unknown(kind, key, allowed)
    return dict(value)


def as_list(value: Any) -> list[Any]:
    """One item may stand for a list of one."""
    if value is None:
        return []
    return list(value) if isinstance(value, list | tuple | range) else [value]


def check_switch(name: str, value: Any) -> None:
    if not isinstance(value, bool):
        raise InputError(f"{name} must be true or false, not {value!r}.")


def import_name(path: str) -> Any:
    module_name, _, name = path.rpartition(".")
    if not (module_name and all(part.isidentifier() for part in path.split("."))):
        raise InputError(f"{path!r} is not an import path, such as 'my_module.Name'.")
    try:
        module = import_module(module_name)
    except Exception as error:  # the user's module may fail in any way
        raise InputError(f"Cannot import {module_name!r}: {type(error).__name__}: {error}") from error
    if not hasattr(module, name):
        raise unknown(f"name in {module_name}", name, [found for found in dir(module) if not found.startswith("_")])
    return getattr(module, name)
