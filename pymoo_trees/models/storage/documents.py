"""Model and front files: versioned JSON, which loading checks and never runs."""

from __future__ import annotations

import json
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from pymoo_trees.errors import InputError
from pymoo_trees.files import write_text
from pymoo_trees.models.front import Front
from pymoo_trees.models.inputs import MAX_CATEGORIES, Column, Inputs
from pymoo_trees.models.model import Model
from pymoo_trees.models.storage import json_trees
from pymoo_trees.models.storage.json_trees import expect, expect_index, expect_list, number_from_json, number_to_json
from pymoo_trees.trees.nodes import MAX_FUNCTIONS, MAX_TREES, MODULE, PRIMITIVE
from pymoo_trees.trees.primitive import Primitive

VERSION = 1
MODEL, FRONT = "pymoo-trees model", "pymoo-trees front"
MAX_BYTES = 64 * 2**20
MAX_MODELS = 10_000
MAX_OBJECTIVES = 16


def save(result: Model | Front, path: str | os.PathLike[str]) -> None:
    document = to_document(result)
    text = _layout(document) + "\n"
    try:
        _check_size(len(text))
        from_document(json.loads(text))  # never write what could not be loaded
    except InputError as error:
        raise InputError(f"Cannot save {path}: {error}") from None
    write_text(path, text)


def load(path: str | os.PathLike[str]) -> Any:
    """The `Model` or `Front` in a file that `save` wrote."""
    with Path(path).open("rb") as stream:
        data = stream.read(MAX_BYTES + 1)
    try:
        _check_size(len(data))
        return from_document(_parsed(data))
    except InputError as error:
        raise InputError(f"Cannot load {path}: {error}") from None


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
        raise InputError("it is nested too deeply. A model file has 7 levels at most.") from None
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


def to_document(result: Model | Front) -> dict[str, Any]:
    models = list(result) if isinstance(result, Front) else [result]
    inputs = list(dict.fromkeys(model.inputs for model in models))
    document = {
        "format": FRONT if isinstance(result, Front) else MODEL,
        "version": VERSION,
        "inputs": [_inputs_to_json(each) for each in inputs],
        "models": [_model_to_json(model, inputs.index(model.inputs)) for model in models],
    }
    if isinstance(result, Front):
        document["ref_point"] = [number_to_json(value) for value in result.ref_point]
    return document


def from_document(document: Any) -> Model | Front:
    if type(document) is not dict or document.get("format") not in (MODEL, FRONT):
        raise InputError("it is not a pymoo-trees model or front.")
    version = expect(document.get("version"), int, "the version")
    if version > VERSION:
        raise InputError(f"it comes from a newer version of pymoo-trees (format {version}, not {VERSION}). Upgrade.")
    if version < 1:
        raise InputError(f"there is no format version {version}.")
    inputs = [_inputs_from_json(each) for each in expect_list(document.get("inputs"), dict, "the inputs")]
    entries = expect_list(document.get("models"), dict, "the models", MAX_MODELS)
    models = [_model_from_json(entry, inputs) for entry in entries]
    if document["format"] == FRONT:
        front = Front(models)
        front.ref_point = np.array(
            json_trees.numbers_from_json(document.get("ref_point"), front.F.shape[1], "ref_point")
        )
        return front
    if len(models) != 1:
        raise InputError(f"a model file should hold one model, not {len(models)}.")
    return models[0]


def _inputs_to_json(inputs: Inputs) -> dict[str, Any]:
    columns: list[dict[str, Any]] = [{"name": column.name} for column in inputs.schema]
    for entry, column in zip(columns, inputs.schema, strict=True):
        if column.categories:
            entry["categories"] = list(column.categories)
        elif column.fill is not None:
            entry["fill"] = number_to_json(column.fill)
    if inputs.ranges is not None:
        for at, (low, high) in zip(inputs.column_of, np.asarray(inputs.ranges).tolist(), strict=True):
            if "categories" not in columns[at]:
                columns[at].update(low=low, high=high)
    return {"by_name": inputs.by_name, "columns": columns}


def _inputs_from_json(data: dict[str, Any]) -> Inputs:
    schema, ranges = [], []
    for entry in expect_list(data.get("columns"), dict, "the columns"):
        name = expect(entry.get("name"), str, "a column's name")
        categories = tuple(expect_list(entry.get("categories", []), str, "a column's categories", MAX_CATEGORIES))
        if categories and len(name) > MAX_CATEGORIES:  # the name is repeated for each category
            raise InputError(f"a text column's name is past the limit of {MAX_CATEGORIES:,} characters.")
        if len(set(categories)) < len(categories):
            raise InputError("a column repeats a category.")
        fill = number_from_json(entry["fill"], "a column's fill") if "fill" in entry and not categories else None
        schema.append(Column(name, fill, categories))
        bounds = [number_from_json(entry.get(end, "nan"), f"a column's {end}") for end in ("low", "high")]
        ranges += [[0.0, 1.0]] * len(categories) or [bounds]
    if not schema or len({column.name for column in schema}) < len(schema):
        raise InputError("the columns should be at least one, with different names.")
    known = np.array(ranges) if np.isfinite(ranges).all() else None
    return Inputs(schema, known, expect(data.get("by_name"), bool, "by_name"))


def _model_to_json(model: Model, inputs: int) -> dict[str, Any]:
    """Only the trees and primitives in use, numbered afresh."""
    trees = model._trees
    primitives = sorted({record[3] for tree in trees.values() for record in tree if record[0] == PRIMITIVE})
    moved = {op: {old: new for new, old in enumerate(kept)} for op, kept in ((MODULE, trees), (PRIMITIVE, primitives))}
    nodes = json_trees.trees_to_json(trees.values())
    for tree, entries in zip(trees.values(), nodes, strict=True):
        for record, entry in zip(tree, entries, strict=True):
            if record[0] in moved:
                entry["index"] = moved[record[0]][record[3]]
    data = {
        "inputs": inputs,
        "targets": [str(target) for target in model.targets],
        "classes": None if model.classes is None else [_label(label) for label in model.classes.tolist()],
        "n_rows": int(model.n_rows),
        "error": number_to_json(model.error),
        "train_error": number_to_json(model.train_error),
        "validation_error": None if model.validation_error is None else number_to_json(model.validation_error),
        "objectives": [{"name": name, "value": number_to_json(value)} for name, value in model.objectives.items()],
        "primitives": [json_trees.primitive_to_json(model.primitives[index]) for index in primitives],
        "trees": nodes,
        "outputs": [moved[MODULE][tree] for tree in model.outputs],
    }
    if model.coefficients is not None:
        data["intercepts"] = [number_to_json(intercept) for _, intercept in model._results]
        data["coefficients"] = [[number_to_json(weight) for weight, _ in terms] for terms, _ in model._results]
    return data


def _model_from_json(data: dict[str, Any], all_inputs: Sequence[Inputs]) -> Model:
    inputs = all_inputs[expect_index(data.get("inputs"), len(all_inputs), "a model's inputs")]
    entries = expect_list(data.get("primitives"), dict, "the primitives", MAX_FUNCTIONS)
    primitives: tuple[Primitive, ...] = tuple(map(json_trees.primitive_from_json, entries))
    genome = json_trees.genome_from_json(data.get("trees"), len(inputs), primitives)
    outputs = [
        expect_index(tree, len(data["trees"]), "an output")
        for tree in expect_list(data.get("outputs"), int, "the outputs", MAX_TREES)
    ]
    coefficients = intercepts = None
    if "coefficients" in data:
        rows = expect_list(data["coefficients"], list, "the rows of coefficients", MAX_TREES)
        coefficients = np.array([json_trees.numbers_from_json(row, len(outputs), "the coefficients") for row in rows]).T
        intercepts = np.array(json_trees.numbers_from_json(data.get("intercepts"), len(rows), "the intercepts"))
    n_results = len(outputs if intercepts is None else intercepts)
    if not n_results:
        raise InputError("a model has no result.")
    model = Model(
        genome,
        inputs,
        outputs=outputs,
        coefficients=coefficients,
        intercepts=intercepts,
        targets=tuple(expect_list(data.get("targets"), str, "the targets")),
        classes=None if data.get("classes") is None else _classes(data["classes"], n_results),
        primitives=primitives,
        error=number_from_json(data.get("error"), "the error"),
        train_error=number_from_json(data.get("train_error"), "the train_error"),
        n_rows=expect_index(data.get("n_rows"), 2**63, "n_rows"),
        objectives=_objectives(data.get("objectives")),
    )
    if data.get("validation_error") is not None:
        model.validation_error = number_from_json(data["validation_error"], "the validation_error")
    return model


def _label(label: Any) -> Any:
    label = label.item() if isinstance(label, np.generic) else label
    if not isinstance(label, str | int) and not (isinstance(label, float) and np.isfinite(label)):
        raise InputError(f"A model file holds class labels that are text or numbers, not {label!r}.")
    return label


def _classes(labels: Any, count: int) -> np.ndarray:
    kinds = set(map(type, expect(labels, list, "the classes")))
    if not kinds <= {str, int, float, bool} or not len(labels) == len(set(labels)) == count:
        raise InputError(f"the classes should be {count} different labels, each text or a number.")
    return np.array(labels, None if len(kinds) == 1 and str not in kinds else object)


def _objectives(entries: Any) -> dict[str, float]:
    return {
        expect(entry.get("name"), str, "an objective's name"): number_from_json(entry.get("value"), "an objective")
        for entry in expect_list(entries, dict, "the objectives", MAX_OBJECTIVES)
    }
