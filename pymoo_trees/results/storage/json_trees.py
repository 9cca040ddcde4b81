"""Genomes and primitives as JSON data, and checked access to such data."""

from __future__ import annotations

import math
import reprlib
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from pymoo_trees.errors import InputError
from pymoo_trees.formula.expression.folding import Record, depth_of, trees_in_use
from pymoo_trees.trees import nodes
from pymoo_trees.trees.genome import Genome, from_bytes
from pymoo_trees.trees.primitive import Primitive

MAX_TREE_DEPTH = 200
MAX_NODES = 100_000

_DEFAULTS = {"weight": 1.0, "offset": 0.0, "width": 1.0}
_WORDS = {dict: "an object", list: "a list", str: "text", int: "a whole number", bool: "true or false"}


def expect(value: Any, kind: type, what: str) -> Any:
    if type(value) is not kind:
        raise InputError(f"{what} should be {_WORDS[kind]}, not {reprlib.repr(value)}.")
    return value


def expect_list(value: Any, kind: type, what: str, limit: float = math.inf) -> list[Any]:
    if len(expect(value, list, what)) > limit:
        raise InputError(f"{what} number {len(value):,}, which is past the limit of {limit:,}.")
    return [expect(item, kind, f"each of {what}") for item in value]


def expect_index(value: Any, count: int, what: str) -> int:
    if not 0 <= expect(value, int, what) < count:
        raise InputError(f"{what} should be at least 0 and below {count}, not {reprlib.repr(value)}.")
    return value


def number_to_json(value: float) -> float | str:
    """JSON has no NaN or infinity, so they are written as text."""
    return float(value) if math.isfinite(value) else str(float(value))


def number_from_json(value: Any, what: str) -> float:
    if type(value) is float or (type(value) is int and abs(value) < 1e308) or value in ("nan", "inf", "-inf"):
        return float(value)
    raise InputError(f"{what} should be a number, not {reprlib.repr(value)}.")


def numbers_from_json(value: Any, count: int, what: str) -> list[float]:
    if len(expect(value, list, what)) != count:
        raise InputError(f"{what} should hold {count} numbers, not {len(value)}.")
    return [number_from_json(item, f"each of {what}") for item in value]


def genome_to_json(genome: Genome) -> list[list[dict[str, Any]]]:
    return trees_to_json(trees_in_use(genome, range(len(genome.gates))).values())


def trees_to_json(trees: Iterable[Sequence[Record]]) -> list[list[dict[str, Any]]]:
    """Each tree as a flat list of nodes in preorder, so that a deep tree makes no deep JSON."""
    return [[_node_to_json(record) for record in tree] for tree in trees]


def genome_from_json(data: Any, n_inputs: int, primitives: Sequence[Primitive] = ()) -> Genome:
    """The genome, once it is known to be whole and to refer only to what exists."""
    records: list[Record] = []
    costs, total = [primitive.body.size if primitive.body else 1 for primitive in primitives], 0
    for position, items in enumerate(expect_list(data, list, "the trees", nodes.MAX_TREES)):
        counts = {nodes.INPUT: n_inputs, nodes.MODULE: position, nodes.PRIMITIVE: len(primitives)}
        tree: list[Record] = []
        lacking = 1
        for item in items:
            if not lacking:
                raise InputError(f"tree {position} has nodes past its end.")
            tree.append(record := _node_from_json(item, counts, primitives, is_root=not tree))
            lacking += record[2] - 1
            total += costs[record[3]] if record[0] == nodes.PRIMITIVE else 1
            if total > MAX_NODES:
                raise InputError(f"a model is past the limit of {MAX_NODES:,} nodes.")
        if lacking:
            raise InputError(f"tree {position} lacks some of its nodes.")
        if depth_of(tree) > MAX_TREE_DEPTH:
            raise InputError(f"tree {position} is nested past the limit of {MAX_TREE_DEPTH} levels.")
        records += tree
    return from_bytes(np.array(records, nodes.NODE).tobytes())


def primitive_to_json(primitive: Primitive) -> dict[str, Any]:
    """Of a callable, only the name is stored, and never code."""
    body = {"body": genome_to_json(Genome([primitive.body]))[0]} if primitive.body else {}
    return {"name": primitive.name, "arity": primitive.arity, **body}


def callable_named(name: str, arity: int, callables: Sequence[Primitive]) -> Primitive:
    for primitive in callables:
        if (primitive.name, primitive.arity) == (name, arity):
            return primitive
    raise InputError(
        f"it calls the Python function {reprlib.repr(name)} with {arity} argument{'s' * (arity > 1)}, and a file holds"
        " no code. Give that primitive again: pt.load(path, primitives=[...])."
    )


def primitive_from_json(data: Any, callables: Sequence[Primitive] = ()) -> Primitive:
    arity = expect(expect(data, dict, "a primitive").get("arity"), int, "a primitive's arity")
    if "body" not in data:
        return callable_named(expect(data.get("name"), str, "a primitive's name"), arity, callables)
    body = genome_from_json([data.get("body")], min(arity, 1000)).trees[0]
    return Primitive.from_tree(expect(data.get("name"), str, "a primitive's name"), arity, body)


def _node_to_json(record: Record) -> dict[str, Any]:
    op, closed, arity, index, *numbers = record
    node: dict[str, Any] = {"op": nodes.NAMES[op]}
    if index or op in (nodes.INPUT, nodes.MODULE, nodes.PRIMITIVE):
        node["index"] = index
    if node["op"] in nodes.NEURONS:
        node["arity"] = arity
    for (name, default), number in zip(_DEFAULTS.items(), numbers, strict=True):
        if repr(number) != repr(default):  # -0.0 must come back too, for genomes are equal by their bytes
            node[name] = number_to_json(number)
    return {**node, "closed": True} if closed else node


def _node_from_json(node: Any, counts: dict[int, int], primitives: Sequence[Primitive], is_root: bool) -> Record:
    name = expect(expect(node, dict, "a node").get("op"), str, "a node's op")
    if name not in nodes.CODES:
        raise InputError(f"there is no node called {reprlib.repr(name)}.")
    if strange := node.keys() - {"op", "index", "arity", "closed", *_DEFAULTS}:
        raise InputError(f"a node has no field called {reprlib.repr(min(strange))}.")
    op = nodes.CODES[name]
    index = expect_index(node.get("index", None if op in counts else 0), counts.get(op, 2**31), f"the {name}'s index")
    arity = primitives[index].arity if op == nodes.PRIMITIVE else nodes.FUNCTION_ARITIES.get(name, 0)
    if name in nodes.NEURONS and not (arity := expect_index(node.get("arity"), 2**16, "a neuron's arity")):
        raise InputError("a neuron has no children.")
    weight, offset, width = (number_from_json(node.get(key, value), f"a {key}") for key, value in _DEFAULTS.items())
    return op, expect(node.get("closed", False), bool, "closed") and is_root, arity, index, weight, offset, width
