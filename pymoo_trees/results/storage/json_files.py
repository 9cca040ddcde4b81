"""Model and front files: versioned JSON, which loading checks and never runs."""

from __future__ import annotations

import json
import math
import os
from collections.abc import Sequence
from dataclasses import replace
from datetime import date
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple
from zoneinfo import ZoneInfo

import numpy as np

from pymoo_trees.errors import InputError
from pymoo_trees.files import write_text
from pymoo_trees.formula.inputs import MAX_CATEGORIES, WEEKDAYS, Column, Inputs, TimeColumn, WeekdayColumn
from pymoo_trees.formula.units.table_units import TableUnits
from pymoo_trees.results.base import ModelBase
from pymoo_trees.results.rules import Candidates
from pymoo_trees.results.storage.json_models import model_from_json, model_to_json
from pymoo_trees.results.storage.json_trees import (
    expect,
    expect_index,
    expect_list,
    number_from_json,
    number_to_json,
    numbers_from_json,
)
from pymoo_trees.trees.primitive import Primitive

VERSION = 3
MODEL, FRONT = "pymoo-trees model", "pymoo-trees front"
MAX_BYTES = 64 * 2**20
MAX_MODELS = 10_000
MAX_OBJECTIVES = 16


class Contents(NamedTuple):
    """`entries` has each model's JSON, for the fields of its subclass. Only a front has a `ref_point`."""

    models: list[ModelBase]
    entries: list[dict[str, Any]]
    ref_point: np.ndarray | None


def save(result: ModelBase | Candidates, path: str | os.PathLike[str]) -> None:
    text = _layout(to_document(result)) + "\n"
    try:
        _check_size(len(text))
        models = [result] if isinstance(result, ModelBase) else result
        contents_of(
            json.loads(text), [each for model in models for each in model.primitives]
        )  # never write what could not be loaded
    except InputError as error:
        raise InputError(f"Cannot save {path}: {error}") from None
    write_text(path, text)


def read(path: str | os.PathLike[str]) -> Any:
    with Path(path).open("rb") as stream:
        data = stream.read(MAX_BYTES + 1)
    _check_size(len(data))
    return _parsed(data)


def _check_size(size: int) -> None:
    if size > MAX_BYTES:
        raise InputError(f"the file is past the limit of {MAX_BYTES // 2**20} MB.")


def _parsed(data: bytes) -> Any:
    try:
        return json.loads(data)
    except json.JSONDecodeError as error:
        text = error.doc.strip()
        at_end = error.msg.startswith("Unterminated") or not set(error.doc[error.pos :]) & set(",:]}\n")
        if not text or (text[0] == "{" and at_end and not error.msg.startswith("Extra")):
            raise InputError("the file is cut short.") from None
        raise InputError(f"it is not valid JSON ({error}).") from None
    except RecursionError:
        raise InputError("it is nested too deeply. A model file has 8 levels at most.") from None
    except ValueError:
        raise InputError("it is not a model file, which is JSON text.") from None


def _layout(value: Any, indent: str = "") -> str:
    """JSON with a line for each node and column, so that people can read and compare files."""
    items = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    if not any(isinstance(item, dict | list) for item in items):
        return json.dumps(value, allow_nan=False)
    keys = [f"{json.dumps(key)}: " for key in value] if isinstance(value, dict) else [""] * len(value)
    lines = ",\n".join(f"{indent} {key}{_layout(item, indent + ' ')}" for key, item in zip(keys, items, strict=True))
    return f"{{\n{lines}\n{indent}}}" if isinstance(value, dict) else f"[\n{lines}\n{indent}]"


def to_document(result: ModelBase | Candidates) -> dict[str, Any]:
    models, ref_point = ([result], None) if isinstance(result, ModelBase) else (list(result), result.ref_point)
    inputs = list(dict.fromkeys(model.inputs for model in models))
    document = {
        "format": MODEL if ref_point is None else FRONT,
        "version": VERSION,
        "inputs": [_inputs_to_json(each) for each in inputs],
        "models": [model_to_json(model) | {"inputs": inputs.index(model.inputs)} for model in models],
    }
    return document if ref_point is None else document | {"ref_point": [number_to_json(value) for value in ref_point]}


def contents_of(document: Any, callables: Sequence[Primitive] = ()) -> Contents:
    if type(document) is not dict or document.get("format") not in (MODEL, FRONT):
        raise InputError("it is not a pymoo-trees model or front.")
    _check_version(expect(document.get("version"), int, "the version"))
    inputs = [_inputs_from_json(each) for each in expect_list(document.get("inputs"), dict, "the inputs")]
    entries = expect_list(document.get("models"), dict, "the models", MAX_MODELS)
    for entry in entries:
        expect_list(entry.get("objectives"), dict, "the objectives", MAX_OBJECTIVES)
    models = [
        model_from_json(
            entry, inputs[expect_index(entry.get("inputs"), len(inputs), "a model's inputs")], callables=callables
        )
        for entry in entries
    ]
    if document["format"] == FRONT:
        count = len(models[0].objectives) if models else 0
        return Contents(models, entries, np.array(numbers_from_json(document.get("ref_point"), count, "ref_point")))
    if len(models) != 1:
        raise InputError(f"a model file should hold one model, not {len(models)}.")
    return Contents(models, entries, None)


def to_state(model: ModelBase) -> dict[str, Any]:
    """What a model pickles as."""
    inputs = _shared(json.dumps(_inputs_to_json(model.inputs)))
    state = {"version": VERSION, "inputs": inputs, "model": model_to_json(model, True), "classes": model.classes}
    return state | {"callables": [primitive for primitive in model.primitives if not primitive.body]}


def from_state(state: dict[str, Any]) -> ModelBase:
    _check_version(state["version"])
    return model_from_json(
        state["model"], _shared_inputs(state["inputs"]), state["classes"], math.inf, state.get("callables", ())
    )


@lru_cache(4)
def _shared(text: str) -> str:
    """One object for equal texts, so that a pickle holds the columns once for all the models of a front."""
    return text


@lru_cache(4)
def _shared_inputs(text: str) -> Inputs:
    return _inputs_from_json(json.loads(text), math.inf)


def _check_version(version: int) -> None:
    if version > VERSION:
        raise InputError(f"it comes from a newer version of pymoo-trees (format {version}, not {VERSION}). Upgrade.")
    if version < 1:
        raise InputError(f"there is no format version {version}.")


def _inputs_to_json(inputs: Inputs) -> dict[str, Any]:
    columns: list[dict[str, Any]] = [{"name": column.name} for column in inputs.schema]
    for entry, column in zip(columns, inputs.schema, strict=True):
        if column.categories:
            entry["categories"] = list(column.categories)
            entry.update({"complete": True} if column.is_complete else {})
        elif column.fill is not None:
            entry["fill"] = number_to_json(column.fill)
        if isinstance(column, TimeColumn):
            entry["days"] = {"origin": column.origin, "zone": column.zone}
        elif isinstance(column, WeekdayColumn):
            entry["weekday_of"] = column.source
    if inputs.ranges is not None:
        for at, (low, high) in zip(inputs.column_of, np.asarray(inputs.ranges).tolist(), strict=True):
            if "categories" not in columns[at]:
                columns[at].update(low=low, high=high)
    if inputs.units is None:
        return {"by_name": inputs.by_name, "columns": columns}
    for entry, unit in zip(columns, inputs.units.columns, strict=True):
        entry.update({"units": unit.text} if unit else {})
    targets = [unit and unit.text for unit in inputs.units.targets]
    return {"by_name": inputs.by_name, "columns": columns, "target_units": targets}


def _inputs_from_json(data: dict[str, Any], longest_name: float = MAX_CATEGORIES) -> Inputs:
    schema: list[Column] = []
    ranges = []
    for entry in expect_list(data.get("columns"), dict, "the columns"):
        name = expect(entry.get("name"), str, "a column's name")
        categories = tuple(expect_list(entry.get("categories", []), str, "a column's categories", MAX_CATEGORIES))
        if categories and len(name) > longest_name:  # the name is repeated for each category
            raise InputError(f"a text column's name is past the limit of {MAX_CATEGORIES:,} characters.")
        if len(set(categories)) < len(categories):
            raise InputError("a column repeats a category.")
        fill = number_from_json(entry["fill"], "a column's fill") if "fill" in entry and not categories else None
        is_complete = expect(entry.get("complete", False), bool, "complete") and bool(categories)
        schema.append(_timed(Column(name, fill, categories, is_complete), entry, schema))
        bounds = [number_from_json(entry.get(end, "nan"), f"a column's {end}") for end in ("low", "high")]
        ranges += [[0.0, 1.0]] * len(categories) or [bounds]
    if not schema or len({column.name for column in schema}) < len(schema):
        raise InputError("the columns should be at least one, with different names.")
    known = np.array(ranges) if np.isfinite(ranges).all() else None
    return Inputs(schema, known, expect(data.get("by_name"), bool, "by_name"), _units_from_json(data))


def _timed(column: Column, entry: dict[str, Any], earlier: list[Column]) -> Column:
    """The column as one of dates, durations or weekdays, if its entry says so."""
    if "weekday_of" in entry:
        source = expect_index(entry["weekday_of"], len(earlier), "a weekday's column")
        dates = earlier[source]
        if not (isinstance(dates, TimeColumn) and dates.origin and set() < set(column.categories) <= set(WEEKDAYS)):
            raise InputError("a column of weekdays should follow its dates, and have categories from Mon to Sun.")
        return WeekdayColumn(
            column.name, None, column.categories, dates.fill is None, source, replace(dates, fill=None)
        )
    if earlier and isinstance(earlier[-1], WeekdayColumn):
        raise InputError("the columns of weekdays should come last.")
    if "days" not in entry or column.categories:
        return column
    origin = expect(entry["days"], dict, "a column's days").get("origin")
    zone = entry["days"].get("zone")
    try:
        origin = None if origin is None else date.fromisoformat(origin).isoformat()
        return TimeColumn(column.name, column.fill, (), False, origin, None if zone is None else ZoneInfo(zone).key)
    except (TypeError, ValueError, KeyError, OSError):
        raise InputError("a column's origin should be a date such as 2024-01-31, in a known time zone.") from None


def _units_from_json(data: dict[str, Any]) -> TableUnits | None:
    if "target_units" not in data:
        return None
    targets, units = expect(data["target_units"], list, "target_units"), {}
    for entry in data["columns"]:
        units[entry["name"]] = entry.get("units")
    return TableUnits.given(units, targets, list(units), [f"y{at}" for at in range(len(targets))])
