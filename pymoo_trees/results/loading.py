"""Opening a saved model or front."""

from __future__ import annotations

import os
from collections.abc import Sequence
from typing import Any

from pymoo_trees.errors import InputError
from pymoo_trees.results.base import ModelBase
from pymoo_trees.results.dynamics.equations import DynamicsModel
from pymoo_trees.results.front import Front
from pymoo_trees.results.model import Model
from pymoo_trees.results.storage import json_files
from pymoo_trees.results.storage.json_trees import expect
from pymoo_trees.trees.primitive import Primitive, checked_primitives


def load(path: str | os.PathLike[str], primitives: Sequence[Primitive] = ()) -> Any:
    """The `Model` or `Front` in a file that `save` wrote. `primitives` has the Python functions that it names."""
    primitives = checked_primitives(primitives)
    try:
        return from_document(json_files.read(path), primitives)
    except InputError as error:
        raise InputError(f"Cannot load {path}: {error}") from None


def from_document(document: Any, primitives: Sequence[Primitive] = ()) -> Model | Front:
    bases, entries, ref_point = json_files.contents_of(document, primitives)
    models = list(map(_model_of, bases, entries))
    return models[0] if ref_point is None else Front.restored(models, ref_point)


def _model_of(base: ModelBase, entry: dict[str, Any]) -> Model:
    model = Model.from_base(base)
    if expect(entry.get("system", False), bool, "system"):
        model = DynamicsModel.of(model)
    model.read_extra_fields(entry)
    return model
