"""Opening a saved model or front."""

from __future__ import annotations

import os
from typing import Any

from pymoo_trees.errors import InputError
from pymoo_trees.results.base import ModelBase
from pymoo_trees.results.dynamics.equations import DynamicsModel
from pymoo_trees.results.front import Front
from pymoo_trees.results.model import Model
from pymoo_trees.results.storage import json_files


def load(path: str | os.PathLike[str]) -> Any:
    """The `Model` or `Front` in a file that `save` wrote."""
    try:
        return from_document(json_files.read(path))
    except InputError as error:
        raise InputError(f"Cannot load {path}: {error}") from None


def from_document(document: Any) -> Model | Front:
    formulas, ref_point = json_files.contents_of(document)
    if ref_point is None:
        return _model_of(formulas[0])
    return Front.restored(map(_model_of, formulas), ref_point)


def _model_of(formula: ModelBase) -> Model:
    model = Model._of(formula)
    return DynamicsModel.of(model) if formula._is_system else model
