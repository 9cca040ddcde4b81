"""A model as an ONNX graph, in double precision."""

from __future__ import annotations

import json
from functools import reduce
from typing import Any

import numpy as np

from pymoo_trees.errors import InputError
from pymoo_trees.exports.categories import levels_of
from pymoo_trees.formula.columns import distinct
from pymoo_trees.formula.expression.dag import Expression
from pymoo_trees.formula.expression.spelling import spelt_in
from pymoo_trees.formula.inputs import Inputs
from pymoo_trees.functions.namespaces import trace
from pymoo_trees.functions.table import OPS

try:
    from onnx import TensorProto, helper, numpy_helper
except ImportError:
    raise InputError("The ONNX export needs the package onnx: pip install 'pymoo-trees[onnx]'.") from None

_OPERATOR_SETS = {"": 17, "ai.onnx.ml": 2}
_GAP = -2  # in place of an indicator's index
_IR_VERSION = 8  # the oldest for those sets, so that older runtimes load the file
_CASTS = {"Single": TensorProto.FLOAT, "Double": TensorProto.DOUBLE}


class _Graph:
    """Values are named by numbers, after a prefix with which none of the `taken` names begins."""

    def __init__(self, taken: list[str]) -> None:
        self.prefix = "_" * (1 + max(len(name) - len(name.lstrip("_")) for name in taken))
        self.nodes: list[Any] = []

    def add(self, operator: str, *arguments: str, name: str = "", **attributes: Any) -> str:
        name = name or f"{self.prefix}{len(self.nodes)}"
        self.nodes.append(helper.make_node(operator, arguments, [name], **attributes))
        return name

    def constant(self, value: Any) -> str:
        return self.add("Constant", value=numpy_helper.from_array(np.asarray(value)))

    def number(self, value: float, shape: str) -> str:
        """onnxruntime drops a term or a factor that is 0 or 1 in single precision, unless it is a whole column."""
        is_lost = value not in (0, 1) and (abs(value) < 1e-37 or abs(value - 1) < 1e-6)
        return self.add("Expand", self.constant(value), shape) if is_lost else self.constant(value)

    def operation(self, kind: str, arguments: list[str]) -> str:
        """A function of the table or, in one of its rules, an operator of ONNX, which has a capital."""
        if kind == "fill":
            return self.add("Where", self.add("IsNaN", arguments[0]), arguments[1], arguments[0])
        if kind in _CASTS:
            return self.add("Cast", *arguments, to=_CASTS[kind])
        if kind not in OPS:
            return self.add(kind, *arguments)
        op, spelling = OPS[kind], OPS[kind].spelling("onnx")
        if op.is_associative:
            return reduce(lambda a, b: self.add(spelling, a, b), arguments)
        if isinstance(spelling, str):
            return self.add(spelling, *arguments)
        rule: Any = spelling or op.definition
        return trace(rule, lambda name, *operands: self.operation(name, list(operands)), self.constant, *arguments)


def model_proto(expression: Expression, inputs: Inputs, classes: list | None, results: list[str], margin: float) -> Any:
    """An input of shape [rows] for each column in use. The first output is `predict`, and a second `predict_proba`."""
    expression = spelt_in(expression, "onnx")
    columns = sorted({inputs.column_of[index] for index in expression.inputs})
    outputs = ["prediction"] if classes is None else ["label", "probabilities"]
    names = distinct([*(inputs.columns[at] or "_" for at in columns), *outputs], "_")
    graph, name_of, outputs = _Graph(names), dict(zip(columns, names, strict=False)), names[len(columns) :]
    values = _input_values(graph, inputs, expression.inputs, name_of)
    shape = graph.add("Shape", names[0]) if columns else graph.constant(np.ones(1, np.int64))
    made: dict[int, str] = {}
    for at in expression.order:
        kind, children, value = expression.nodes[at]
        if children:
            made[at] = graph.operation(kind, [made[child] for child in children])
        else:
            made[at] = values[int(value)] if kind == "input" else graph.number(float(value), shape)

    values_by_row = [graph.add("Expand", made[root], shape) for root in expression.roots]  # it may be constant
    described = [
        helper.make_tensor_value_info(name, _type_of(bool(inputs.schema[at].categories)), ["rows"])
        for at, name in name_of.items()
    ]
    body = _outputs(graph, values_by_row, classes, outputs, margin)
    proto = helper.make_model(
        helper.make_graph(graph.nodes, "model", described, body),
        producer_name="pymoo-trees",
        ir_version=_IR_VERSION,
        opset_imports=[helper.make_opsetid(*pair) for pair in _OPERATOR_SETS.items()],
    )
    # Whoever serves the file has nothing else to tell the order of the outputs' columns, or what text to send.
    categories = {name: inputs.schema[at].categories for at, name in name_of.items() if inputs.schema[at].categories}
    notes = {"targets": results} if classes is None else {"classes": classes}
    days = inputs.legend(expression.inputs)
    described_as = {**notes, "categories": categories} | ({"days": days} if days else {})
    helper.set_model_props(proto, {key: json.dumps(value, default=str) for key, value in described_as.items()})
    return proto


def _type_of(is_text: bool) -> int:
    return TensorProto.STRING if is_text else TensorProto.DOUBLE


def _input_values(graph: _Graph, inputs: Inputs, used: list[int], name_of: dict[int, str]) -> dict[int, str]:
    """A column of categories is looked up once, for the index of its row's indicator."""
    levels, values = levels_of(inputs, used), {index: name_of[inputs.column_of[index]] for index in used}
    for column in sorted({inputs.column_of[index] for index in levels}):
        own = [index for index in levels if inputs.column_of[index] == column]
        table = {text: index for index in own for text in levels[index].spellings}
        refuses_gaps = levels[own[0]].refuses_gaps
        table |= dict.fromkeys(("", " ") if refuses_gaps else (), _GAP)
        lookup: dict[str, Any] = {"keys_strings": list(table), "values_int64s": list(table.values())}
        found = graph.add("LabelEncoder", name_of[column], domain="ai.onnx.ml", default_int64=-1, **lookup)
        is_gap = graph.add("Equal", found, graph.constant(np.int64(_GAP))) if refuses_gaps else ""
        for index in own:
            is_level = graph.add("Equal", found, graph.constant(np.int64(index)))
            values[index] = graph.add("Cast", is_level, to=TensorProto.DOUBLE)
            if refuses_gaps:
                values[index] = graph.add("Where", is_gap, graph.constant(np.nan), values[index])
    return values


def _outputs(graph: _Graph, results: list[str], classes: list | None, names: list[str], margin: float) -> list[Any]:
    describe = helper.make_tensor_value_info
    if classes is None and len(results) == 1:
        return [describe(graph.add("Identity", results[0], name=names[0]), TensorProto.DOUBLE, ["rows"])]
    axis, shape = graph.constant(np.ones(1, np.int64)), ("rows", len(results))
    matrix = graph.add("Concat", *(graph.add("Unsqueeze", result, axis) for result in results), axis=1)
    if classes is None:
        return [describe(graph.add("Identity", matrix, name=names[0]), TensorProto.DOUBLE, shape)]
    # A row with no class has NaN, which no integer could hold, or empty text.
    is_numeric = all(isinstance(label, int | float) and float(label) == label for label in classes)
    labels = np.array([*classes, np.nan], float) if is_numeric else np.array([*map(str, classes), ""], object)
    is_undefined = graph.add("IsNaN", graph.add("ReduceSum", graph.add("Abs", matrix), axis))
    leads = graph.add("Sub", matrix, graph.constant([0, margin])) if margin else matrix
    best = graph.add("Where", is_undefined, graph.constant(np.int64(len(classes))), graph.add("ArgMax", leads, axis=1))
    graph.add("Gather", graph.constant(labels), graph.add("Squeeze", best, axis), name=names[0])
    shares = graph.add("Softmax", graph.add("Clip", matrix, *map(graph.constant, (-1e300, 1e300))), axis=1)
    graph.add("Where", is_undefined, graph.constant(np.nan), shares, name=names[1])
    kind = helper.np_dtype_to_tensor_dtype(labels.dtype)
    return [describe(names[0], kind, ["rows"]), describe(names[1], TensorProto.DOUBLE, shape)]
