"""A study's folder: `study.json` lists the runs that are wanted, and `runs/` holds a file for each finished one."""

import json
import math
import re
from pathlib import Path
from typing import Any

import numpy as np

from pymoo_trees.errors import InputError
from pymoo_trees.files import write_text

FORMAT_VERSION = 1
_PLAN = "pymoo-trees study"
_RUN = "pymoo-trees run"


def run_path(folder: Path, dataset_digest: str, method_digest: str, seed: int) -> Path:
    return folder / "runs" / dataset_digest / f"{method_digest}-{seed}.json"


def write_run(path: Path, record: dict[str, Any]) -> None:
    _write(path, _RUN, record)


def read_run(path: Path) -> dict[str, Any] | None:
    """The record, or None if the run is still to be made. A damaged file counts as none."""
    record = _read(path, _RUN)
    if record is None or not isinstance(record.get("versions"), dict):
        return None
    whole = isinstance(record.get("measures"), dict) if record.get("status") == "ok" else "cause" in record
    return record if whole else None


def write_plan(folder: Path, plan: dict[str, Any]) -> None:
    _write(folder / "study.json", _PLAN, plan, indent=1)


def read_plan(folder: Path) -> dict[str, Any]:
    path = folder / "study.json"
    if not path.is_file():
        raise InputError(f"{folder} holds no study: there is no {path.name}.")
    plan = _read(path, _PLAN) or {}
    try:
        digests = [entry["digest"] for key in ("datasets", "methods") for entry in plan[key].values()]
        whole = all(re.fullmatch("[0-9a-f]+", text) for text in digests)
        whole &= all(type(seed) is int for seed in plan["seeds"])
    except (AttributeError, KeyError, TypeError):
        whole = False
    if not whole:
        raise InputError(f"{path} is damaged. Run the study again to rewrite it; stored runs are kept.")
    return plan


def _write(path: Path, kind: str, content: dict[str, Any], indent: int | None = None) -> None:
    content = {"format": kind, "version": FORMAT_VERSION, **content}
    separators = None if indent else (",", ":")
    try:
        text = json.dumps(content, indent=indent, separators=separators, allow_nan=False)
    except (TypeError, ValueError):
        text = json.dumps(_strict(content), indent=indent, separators=separators)
    path.parent.mkdir(parents=True, exist_ok=True)
    write_text(path, text + "\n")


def _strict(value: Any) -> Any:
    """JSON has no infinity or NaN, so they are written as the texts that `float` reads."""
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, dict):
        return {key: _strict(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_strict(item) for item in value]
    return repr(value) if isinstance(value, float) and not math.isfinite(value) else value


def _read(path: Path, kind: str) -> dict[str, Any] | None:
    try:
        content = json.loads(path.read_bytes())
    except (FileNotFoundError, ValueError, RecursionError):
        return None
    if not isinstance(content, dict) or content.get("format") != kind or type(content.get("version")) is not int:
        return None
    if content["version"] > FORMAT_VERSION:
        raise InputError(
            f"{path} has format version {content['version']}, and this release reads up to {FORMAT_VERSION}. "
            "Upgrade pymoo-trees."
        )
    return content
