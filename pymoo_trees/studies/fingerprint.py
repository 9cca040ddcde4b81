"""Digests of data, settings and users' own code, so that a stored run is reused only for the very same job."""

import dis
import hashlib
import importlib.util
import inspect
import json
import sys
import sysconfig
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np
import pandas as pd

_NO_EFFECT = {"n_jobs", "runner", "verbose"}  # they change how a fit runs, never its result


def digest(value: Any) -> str:
    return _hash(json.dumps(describe(value), sort_keys=True).encode())


def describe(value: Any, above: frozenset[int] = frozenset()) -> Any:
    """`value` as JSON data that is the same in every process. `above` holds the objects being described, for cycles."""
    if isinstance(value, np.generic):
        value = value.item()
    if value is None or isinstance(value, bool | int | str):
        return value
    if isinstance(value, float):
        return value if np.isfinite(value) else repr(value)
    if isinstance(value, bytes):
        return _hash(value)
    if id(value) in above:
        return "..."
    return _describe_object(value, above | {id(value)})


def is_own(module: ModuleType | None) -> bool:
    """Whether a module is the user's own code, which changes without a version number to show it."""
    if module is None:
        return False
    return _is_own_place(module.__name__, getattr(module, "__file__", None), getattr(module, "__path__", None))


def _is_own_place(name: str, file: str | None, folders: Iterable[str] | None) -> bool:
    place = file or next(iter(folders or ()), None)  # a folder without __init__.py is a package with no file
    if place is None or name.partition(".")[0] == "pymoo_trees":
        return name == "__main__"
    path = Path(place)
    return not (
        {"site-packages", "dist-packages"} & set(path.parts) or path.is_relative_to(sysconfig.get_path("stdlib"))
    )


def _describe_object(value: Any, above: frozenset[int]) -> Any:
    if isinstance(value, Mapping):
        return {key if isinstance(key, str) else digest(key): describe(item, above) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [describe(item, above) for item in value]
    if isinstance(value, set | frozenset):
        return sorted((describe(item, above) for item in value), key=str)
    if isinstance(value, np.ndarray) and value.dtype != object:
        return f"array {value.shape} {_hash(str(value.dtype).encode() + value.tobytes())}"
    if isinstance(value, pd.DataFrame | pd.Series):
        table = pd.DataFrame(value)
        rows = pd.util.hash_pandas_object(table, index=False).to_numpy()
        return {"columns": [f"{name}:{dtype.kind}" for name, dtype in table.dtypes.items()], "rows": describe(rows)}
    if isinstance(value, ModuleType):
        return value.__name__
    if isinstance(value, CodeType):
        return describe([value.co_code, value.co_consts, value.co_names], above)
    if isinstance(value, type | FunctionType):
        return _describe_code(value, above)
    if isinstance(value, property):
        return describe(value.fget, above)
    if hasattr(value, "get_params"):
        return {"estimator": describe(type(value), above), "params": _changed_params(value, above)}
    if hasattr(value, "__wrapped__"):
        return describe(value.__wrapped__, above)
    with suppress(TypeError):  # what pickle would keep; locks and open files have no state that matters
        parts = value.__reduce_ex__(2)
        return describe([list(part) if isinstance(part, Iterator) else part for part in parts], above)
    return describe(type(value), above)


def _changed_params(estimator: Any, above: frozenset[int]) -> dict[str, Any]:
    """Parameters that differ from their defaults, so that a release with a new parameter keeps the stored runs."""
    defaults = {name: found.default for name, found in inspect.signature(type(estimator)).parameters.items()}
    params = {name: describe(value, above) for name, value in estimator.get_params(deep=False).items()}
    return {
        name: value
        for name, value in params.items()
        if name not in _NO_EFFECT and (name not in defaults or repr(value) != repr(describe(defaults[name])))
    }


def _describe_code(value: type | FunctionType, above: frozenset[int]) -> str:
    """A library's code is known by its name. A user's own is also known by its bytecode and all that it refers to."""
    module = value.__module__ or ""
    name = f"{module.partition('.')[0]}.{value.__qualname__}"
    if module in sys.modules and not is_own(sys.modules[module]):
        return name
    if isinstance(value, type):
        members = vars(value).items()
        kept = {
            key: item for key, item in members if isinstance(item, FunctionType) or not key.startswith(("__", "_abc"))
        }
        content: list[Any] = [value.__bases__, kept]
    else:
        names = {name for code in _nested(value.__code__) for name in code.co_names}
        imported = [_used(vars(module), names) for module in _imported_inside(value)]
        closure = [cell.cell_contents for cell in value.__closure__ or ()]
        used = _used(value.__globals__, names)
        content = [value.__code__, value.__defaults__, value.__kwdefaults__, closure, used, *imported]
    return f"{name} {digest(describe(content, above))}"


def _used(members: dict[str, Any], names: set[str], above: frozenset[int] = frozenset()) -> dict[str, Any]:
    """The members that go by one of `names`, followed into the user's own modules."""
    used = {key: item for key, item in members.items() if key in names}
    for key, item in used.items():
        if isinstance(item, ModuleType) and is_own(item) and id(item) not in above:
            used[key] = _used(vars(item), names, above | {id(item)})
    return used


def _imported_inside(function: FunctionType) -> list[ModuleType]:
    """The user's own modules that a function imports in its body, where its globals do not show them."""
    modules = []
    for code in _nested(function.__code__):
        steps = [step for step in dis.get_instructions(code) if step.opname != "EXTENDED_ARG"]
        for level, members, step in zip(steps, steps[1:], steps[2:], strict=False):
            with suppress(Exception):  # an import that fails is for the run to report
                if step.opname == "IMPORT_NAME" and (level.argval or _is_own_name(step.argval.partition(".")[0])):
                    modules.append(__import__(step.argval, function.__globals__, None, members.argval, level.argval))
                    if not members.argval:  # `import a.b as c` gives a, and never names b apart
                        modules.append(sys.modules[step.argval])
    return modules


def _is_own_name(name: str) -> bool:
    """Found without importing, since a library may be slow to load, or meant only for the workers."""
    spec = importlib.util.find_spec(name)
    file = spec.origin if spec and spec.has_location else None
    return spec is not None and _is_own_place(name, file, spec.submodule_search_locations)


def _nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield from _nested(inner)


def _hash(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]
