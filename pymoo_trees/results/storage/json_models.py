"""One model as JSON data."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from pymoo_trees.errors import InputError
from pymoo_trees.formula.expression.folding import trees_in_use
from pymoo_trees.formula.head import Softmax, head_of
from pymoo_trees.formula.inputs import Inputs
from pymoo_trees.formula.outputs import weights_of
from pymoo_trees.results.base import ModelBase
from pymoo_trees.results.storage import json_trees
from pymoo_trees.results.storage.json_forms import form_from_json, form_to_json
from pymoo_trees.results.storage.json_trees import expect, expect_index, expect_list, number_from_json, number_to_json
from pymoo_trees.results.storage.json_uncertainty import uncertainty_from_json, uncertainty_to_json
from pymoo_trees.trees.nodes import MAX_FUNCTIONS, MAX_TREES, MODULE, PRIMITIVE
from pymoo_trees.trees.primitive import Primitive

_MEASURES = ("error", "train_error")
_LATER_MEASURES = ("expected_error", "description_length")  # version 1 lacks them


def model_to_json(model: ModelBase, is_pickle: bool = False) -> dict[str, Any]:
    """A pickle keeps the trees that are not in use too, and holds the classes as they are, outside the JSON."""
    has_labels = model.classes is not None and not is_pickle
    return {
        "inputs": None,
        "targets": [str(target) for target in model.targets],
        "classes": [_label(label) for label in model.classes.tolist()] if has_labels else None,
        **({"threshold": float(model.head.threshold)} if isinstance(model.head, Softmax) and model.head.margin else {}),
        **model.extra_fields(),
        "n_rows": int(model.n_rows),
        **{name: number_to_json(getattr(model, name)) for name in (*_MEASURES, *_LATER_MEASURES)},
        "validation_error": None if model.validation_error is None else number_to_json(model.validation_error),
        "objectives": [{"name": name, "value": number_to_json(value)} for name, value in model.objectives.items()],
        **(_trees_to_json(model, is_pickle) if model.is_folded else _form_to_json(model)),
        **_assessment_to_json(model),
    }


def model_from_json(
    data: dict[str, Any],
    inputs: Inputs,
    classes: Any = None,
    max_depth: float = json_trees.MAX_TREE_DEPTH,
    callables: Sequence[Primitive] = (),
) -> ModelBase:
    targets = tuple(expect_list(data.get("targets"), str, "the targets"))
    if data.get("classes") is not None:
        classes = _classes(data["classes"])
    entries = expect_list(data.get("primitives", []), dict, "the primitives", MAX_FUNCTIONS)
    primitives = tuple(json_trees.primitive_from_json(entry, callables) for entry in entries)
    if "form" in data:
        form = _with_origin(expect(data["form"], dict, "a form"), data)
        model = ModelBase.from_formula(form_from_json(form, inputs, max_depth, primitives), targets, classes)
    else:
        model = _from_trees(data, inputs, targets, classes, primitives)
    if classes is not None and len(classes) != model.n_results:
        raise InputError(f"the classes should be {model.n_results} different labels, one for each result.")
    if classes is not None and "threshold" in data:
        model.head = Softmax(model.classes, data["threshold"])
    if inputs.units is not None and len(inputs.units.targets) != model.n_results:
        raise InputError("target_units should have an entry for each of the model's results.")
    for name in (*_MEASURES, *_LATER_MEASURES):
        setattr(model, name, number_from_json(data.get(name, None if name in _MEASURES else "nan"), f"the {name}"))
    model.n_rows = expect_index(data.get("n_rows"), 2**63, "n_rows")
    model.objectives = _objectives(data.get("objectives"))
    if data.get("validation_error") is not None:
        model.validation_error = number_from_json(data["validation_error"], "the validation_error")
    if "uncertainty" in data:
        entry = expect(data["uncertainty"], dict, "the uncertainty")
        # Folding strings trees together, so their form may be deeper than any one of them.
        if model.is_folded:
            model.formula = form_from_json(entry.get("form"), inputs, math.inf, primitives)
        formula = model.formula
        if len(formula.expression.roots) != model.n_results:
            raise InputError("the uncertainty's form should have as many results as the model.")
        model.uncertainty = uncertainty_from_json(entry, formula, data.get("system") is True)
    return model


def _with_origin(form: dict[str, Any], data: dict[str, Any]) -> dict[str, Any]:
    """Version 2 does not say whether a form was given. It was if no search spent anything on it."""
    fit = data.get("uncertainty")
    return {"given": type(fit) is dict and fit.get("search_dof") == 0 and "system" not in data} | form


def _assessment_to_json(model: ModelBase) -> dict[str, Any]:
    """A model of trees also stores the form that names its constants, since a later release may fold them otherwise."""
    if model.uncertainty is None:
        return {}
    formula = {"form": form_to_json(model.formula)} if model.is_folded else {}
    return {"uncertainty": uncertainty_to_json(model.uncertainty) | formula}


def _form_to_json(model: ModelBase) -> dict[str, Any]:
    primitives = list(map(json_trees.primitive_to_json, model.formula.expression.primitives))
    return ({"primitives": primitives} if primitives else {}) | {"form": form_to_json(model.formula)}


def _trees_to_json(model: ModelBase, is_whole: bool) -> dict[str, Any]:
    """Unless `is_whole`, only the trees and primitives in use, numbered afresh."""
    trees = trees_in_use(model.genome, range(len(model.genome.gates)) if is_whole else model.outputs)
    in_use = {record[3] for tree in trees.values() for record in tree if record[0] == PRIMITIVE}
    primitives = range(len(model.primitives)) if is_whole else sorted(in_use)
    moved = {op: {old: new for new, old in enumerate(kept)} for op, kept in ((MODULE, trees), (PRIMITIVE, primitives))}
    nodes = json_trees.trees_to_json(trees.values())
    for tree, entries in zip(trees.values(), nodes, strict=True):
        for record, entry in zip(tree, entries, strict=True):
            if record[0] in moved:
                entry["index"] = moved[record[0]][record[3]]
    data = {
        "primitives": [json_trees.primitive_to_json(model.primitives[index]) for index in primitives],
        "trees": nodes,
        "outputs": [moved[MODULE][tree] for tree in model.outputs],
    }
    if model.coefficients is not None:
        results = model.weights.results
        data["intercepts"] = [number_to_json(intercept) for _, intercept in results]
        data["coefficients"] = [[number_to_json(weight) for weight, _ in terms] for terms, _ in results]
    return data


def _from_trees(
    data: dict[str, Any], inputs: Inputs, targets: tuple[str, ...], classes: Any, primitives: Sequence[Primitive]
) -> ModelBase:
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
    if not len(outputs if intercepts is None else intercepts):
        raise InputError("a model has no result.")
    model = ModelBase(inputs, targets, head_of(classes), primitives)
    model.hold_trees(genome, weights_of(outputs, coefficients, intercepts))
    return model


def _label(label: Any) -> Any:
    label = label.item() if isinstance(label, np.generic) else label
    if type(label).__name__ == "Interval":  # pandas' bins, as from qcut
        return str(label)
    if not isinstance(label, str | int) and not (isinstance(label, float) and np.isfinite(label)):
        raise InputError(f"A model file holds class labels that are text or numbers, not {label!r}.")
    return label


def _classes(labels: Any) -> np.ndarray:
    kinds = set(map(type, expect(labels, list, "the classes")))
    if not kinds <= {str, int, float, bool} or len(set(labels)) < len(labels):
        raise InputError("the classes should be different labels, each text or a number.")
    return np.array(labels, None if len(kinds) == 1 and str not in kinds else object)


def _objectives(entries: Any) -> dict[str, float]:
    return {
        expect(entry.get("name"), str, "an objective's name"): number_from_json(entry.get("value"), "an objective")
        for entry in expect_list(entries, dict, "the objectives")
    }
