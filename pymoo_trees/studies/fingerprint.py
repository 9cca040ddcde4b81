"""Digests of data, settings and users' own code, so that a stored run is reused only for the very same job."""

import hashlib
import inspect
import json
import sys
import sysconfig
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np
import pandas as pd

_NO_EFFECT = {"n_jobs", "verbose"}  # they change how a fit runs, never its result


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
    if module is None or module.__name__.partition(".")[0] == "pymoo_trees":
        return False
    if not getattr(module, "__file__", None):
        return module.__name__ == "__main__"
    path = Path(str(module.__file__))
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
        names = _names(value.__code__)
        used = {key: item for key, item in value.__globals__.items() if key in names}
        for key, item in used.items():
            if isinstance(item, ModuleType) and is_own(item):
                used[key] = {member: found for member, found in vars(item).items() if member in names}
        closure = [cell.cell_contents for cell in value.__closure__ or ()]
        content = [value.__code__, value.__defaults__, value.__kwdefaults__, closure, used]
    return f"{name} {digest(describe(content, above))}"


def _names(code: CodeType) -> set[str]:
    return set(code.co_names).union(*(_names(inner) for inner in code.co_consts if isinstance(inner, CodeType)))


def _hash(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]
