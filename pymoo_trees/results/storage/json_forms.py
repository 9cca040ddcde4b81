"""A formula with named constants as JSON data."""

from __future__ import annotations

import math
import reprlib
from collections.abc import Sequence
from typing import Any

import numpy as np

from pymoo_trees.errors import InputError
from pymoo_trees.formula.expression.dag import Expression, NodeStore
from pymoo_trees.formula.expression.folding import input_node
from pymoo_trees.formula.formula import Formula
from pymoo_trees.formula.inputs import Inputs
from pymoo_trees.formula.parameters import Parameter, Parameters
from pymoo_trees.formula.template_formula import TemplateFormula
from pymoo_trees.functions.op import UserKind
from pymoo_trees.functions.table import OPS
from pymoo_trees.results.storage.json_trees import (
    MAX_NODES,
    MAX_TREE_DEPTH,
    callable_named,
    expect,
    expect_index,
    expect_list,
    number_from_json,
    number_to_json,
    numbers_from_json,
)
from pymoo_trees.trees.nodes import MAX_TREES
from pymoo_trees.trees.primitive import Primitive

_DEFAULTS = {"low": -math.inf, "high": math.inf, "shrinkage": 0.0}
_KINDS = {"number", "input", "constant", *(name for name, op in OPS.items() if not op.is_shorthand)}


def _graph_to_json(expression: Expression) -> dict[str, Any]:
    nodes: list[dict[str, Any]] = []
    places: dict[int, int] = {}
    for at in expression.order:
        kind, children, value = expression.nodes[at]
        places[at] = places[children[0]] if kind == "fill" else len(nodes)  # the columns say how gaps are filled
        if kind == "number":
            nodes.append({"number": number_to_json(value)})
        elif not children:
            nodes.append({"input" if kind == "input" else "constant": int(value)})
        elif kind != "fill":
            nodes.append({f"{kind}()" if isinstance(kind, UserKind) else kind: [places[child] for child in children]})
    return {"nodes": nodes, "results": [places[root] for root in expression.roots]}


def form_to_json(formula: Formula) -> dict[str, Any]:
    constants = [
        {"name": constant.name, "values": [number_to_json(value) for value in values]}
        | ({} if constant.column is None else {"column": constant.column})
        | {key: _setting(value) for key, usual in _DEFAULTS.items() if (value := getattr(constant, key)) != usual}
        for constant, values in formula.parameters.items()
    ]
    data = {"constants": constants, **_graph_to_json(formula.expression), "given": formula.is_given}
    if formula.texts:
        data["texts"] = list(formula.texts)
    if isinstance(formula, TemplateFormula):
        data["functions"] = {name: _graph_to_json(function) for name, function in formula.functions.items()}
    return data


def form_from_json(
    data: Any, inputs: Inputs, max_depth: float = MAX_TREE_DEPTH, primitives: Sequence[Primitive] = ()
) -> Formula:
    entries = expect_list(expect(data, dict, "a form").get("constants"), dict, "the constants", MAX_NODES)
    parameters = Parameters.of(_constant(entry, inputs) for entry in entries)
    expression = _graph_from_json(data, inputs, len(entries), max_depth, primitives)
    is_given = expect(data.get("given", False), bool, "given")
    if "functions" not in data:
        texts = expect_list(data.get("texts", []), str, "a form's texts", len(expression.roots))
        return Formula(expression, inputs, parameters, is_given=is_given, texts=tuple(texts))
    graphs = expect(data["functions"], dict, "a template's functions")
    if len(graphs) > MAX_TREES:
        raise InputError(f"a template is past the limit of {MAX_TREES} functions.")
    functions = {
        name: _graph_from_json(
            expect(graph, dict, "a template's function"), inputs, len(entries), max_depth, primitives
        )
        for name, graph in graphs.items()
    }
    return TemplateFormula(expression, inputs, parameters, functions, is_given=is_given)


def _graph_from_json(
    data: dict[str, Any], inputs: Inputs, n_constants: int, max_depth: float, primitives: Sequence[Primitive]
) -> Expression:
    store = NodeStore()
    made: list[int] = []
    depths: list[int] = []
    for node in expect_list(data.get("nodes"), dict, "a form's nodes", MAX_NODES):
        if len(node) != 1 or not ((kind := next(iter(node))) in _KINDS or kind.endswith("()")):
            raise InputError(f"a form has no node like {reprlib.repr(node)}.")
        children = []
        if kind == "number":
            made.append(store.node(kind, (), number_from_json(node[kind], "a form's number")))
        elif kind in ("input", "constant"):
            index = expect_index(node[kind], len(inputs) if kind == "input" else n_constants, f"the {kind}'s index")
            made.append(input_node(store, inputs, index if kind == "input" else len(inputs) + index))
        else:
            children = _places(node[kind], len(made), f"the children of {kind}", MAX_NODES)
            op = OPS.get(kind) or callable_named(kind.removesuffix("()"), len(children), primitives)
            if len(children) != op.arity and (len(children) < 2 or not op.is_associative):
                raise InputError(f"{kind} cannot have {len(children)} children.")
            made.append(store.node(op.kind, tuple(made[child] for child in children)))
        depths.append(1 + max((depths[child] for child in children), default=-1))
        if depths[-1] > max_depth:
            raise InputError(f"a form is nested past the limit of {MAX_TREE_DEPTH} levels.")
    roots = _places(data.get("results"), len(made), "a form's results", MAX_TREES)
    if not roots:
        raise InputError("a model has no result.")
    return Expression(store, (made[root] for root in roots))


def _setting(value: float | tuple[float, ...]) -> Any:
    return list(map(number_to_json, value)) if isinstance(value, tuple) else number_to_json(value)


def _places(value: Any, count: int, what: str, limit: int) -> list[int]:
    return [expect_index(place, count, f"each of {what}") for place in expect_list(value, int, what, limit)]


def _constant(entry: dict[str, Any], inputs: Inputs) -> tuple[Parameter, np.ndarray]:
    column = entry.get("column")
    levels: tuple[str, ...] = ()
    if column is not None:
        levels = inputs.schema[expect_index(column, len(inputs.schema), "a constant's column")].categories
        if not levels:
            raise InputError("a constant varies by a column that has no categories.")
    settings: dict[str, Any] = {
        key: tuple(numbers_from_json(entry[key], len(levels), f"a constant's {key}"))
        if levels and key != "shrinkage" and type(entry[key]) is list
        else number_from_json(entry[key], f"a constant's {key}")
        for key in _DEFAULTS
        if key in entry
    }
    constant = Parameter(expect(entry.get("name"), str, "a constant's name"), column, levels, **settings)
    return constant, np.array(numbers_from_json(entry.get("values"), len(levels) or 1, "a constant's values"))
