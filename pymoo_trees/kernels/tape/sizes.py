"""The sizes of a lowered genome. The formula's size is an estimate of what folding will give."""

from typing import Any

from pymoo_trees.kernels.runtime.buffer import measure_depths
from pymoo_trees.kernels.runtime.jit import inner
from pymoo_trees.kernels.runtime.table import source_of
from pymoo_trees.kernels.runtime.workspace import (
    DEPTH,
    FEATURE,
    FEATURES,
    FORMULA_SIZE,
    N_FREE,
    N_LEAVES,
    NODE_COST,
    SIZE,
)
from pymoo_trees.kernels.tape.functions import BELL, COPY, argument_of
from pymoo_trees.kernels.tape.jacobian import is_round
from pymoo_trees.trees import nodes as op

# What a formula is at its top. A sum takes in further terms, and a product further factors, with no new node.
_ATOM, _NUMBER, _POWER, _SUM, _PRODUCT, _SCALED = range(6)


@inner
def _scaled(shape: int, size: float) -> float:
    return size + (0 if shape in (_SCALED, _NUMBER) else 1 if shape == _PRODUCT else 2)


@inner
def _raised(step: Any) -> float:
    return step.size + (0 if step.shape == _POWER else 2)


@inner
def _core(tape: Any, step: Any) -> tuple[int, float]:
    code, a, b = step.code, tape.steps[step.a], tape.steps[step.b]
    if code == COPY:
        return a.shape, a.size
    if code == op.NEG:
        return _SCALED, _scaled(a.shape, a.size)
    if code == op.ADD or code == op.SUB:
        right = _scaled(b.shape, b.size) if code == op.SUB else b.size - (b.shape == _SUM)
        return _SUM, 1 + a.size - (a.shape == _SUM) + right
    if op.MUL <= code <= op.AQ:
        right = b.size - (b.shape >= _PRODUCT) if code == op.MUL else _raised(b) + 4 * (code == op.AQ)
        if code == op.DIV and a.shape == _NUMBER and a.offset == 1:
            return _POWER, right
        has_number = a.shape in (_SCALED, _NUMBER) or b.shape in (_SCALED, _NUMBER)
        return _SCALED if has_number else _PRODUCT, 1 + a.size - (a.shape >= _PRODUCT) + right
    if code in (op.SQRT, op.SQUARE, op.SQRT_ABS) or (code == op.POW and b.shape == _NUMBER):
        return _POWER, _raised(a) + (code == op.SQRT_ABS)
    if code == op.SIGMOID:
        return _POWER, _scaled(a.shape, a.size) + 5
    if code == BELL:
        return _ATOM, a.size + 5
    size = 1.0
    for place in range(step.arity):
        size += tape.steps[argument_of(step, place)].size
    return _ATOM, size


@inner
def estimate_sizes(work: Any, first_step: int) -> None:
    """Give each step the `size` and `shape` of its formula, written out in full."""
    tape = work.tape
    for at in range(first_step, tape.n_steps):
        step = tape.steps[at]
        shape, size = _NUMBER, 1.0
        if step.code != op.CONSTANT:
            is_input = step.code == op.INPUT
            shape, size = (_ATOM, 1.0) if is_input else _core(tape, step)
            if step.weight != 1 or (is_input and work.table.rescaled):
                shape, size = _SCALED, _scaled(shape, size)
            if step.offset != 0 or (is_input and work.table.rescaled and not work.space.neural):
                shape, size = _SUM, size + (1 if shape == _SUM else 2)
        step.shape, step.size = shape, size


@inner
def _formula_size(work: Any) -> float:
    estimate_sizes(work, 0)
    size = 0.0
    for output in range(work.tape.n_outputs):
        root = work.tape.steps[work.tape.root_steps[work.tape.outputs[output]]]
        size += root.size if work.space.neural or work.space.n_unknowns else _scaled(root.shape, root.size)
    if work.space.neural:
        return size
    if work.space.n_unknowns:
        return size - work.loss.has_log_link
    rest = 1 * (work.tape.n_outputs > 1) if work.loss.lacks_intercept else 2
    return work.table.n_targets * (size + rest + work.loss.has_log_link if size else 1.0) + (work.table.n_classes == 2)


@inner
def measure(work: Any, out: Any) -> None:
    """Write the child's four sizes."""
    tape = work.tape
    child, size, features, depth = work.child, work.space.neural, 0, 0
    for tree in range(child.n_trees):
        if tape.live[tree]:
            size += child.roots[tree + 1] - child.roots[tree]
            depth = max(depth, measure_depths(work.editing, child, child.roots[tree]))
    for at in range(tape.n_steps):
        if tape.steps[at].code == op.INPUT:
            tape.features[features], first = int(source_of(work.table, tape.steps[at].a)[FEATURE]), 0
            while tape.features[first] != tape.features[features]:
                first += 1
            features += first == features
    out[SIZE], out[FORMULA_SIZE], out[FEATURES], out[DEPTH] = size, _formula_size(work), features, depth


@inner
def count_parts(work: Any, out: Any) -> None:
    """Write what the child's functions cost, and how many free constants and inputs it holds."""
    cost, n_free, n_leaves = 0.0, 0, 0
    for at in range(work.child.length):
        node = work.child.nodes[at]
        cost += work.search.node_costs[node.op]
        n_free += (abs(node.weight) != 1) + (not is_round(node.offset) if node.op == op.CONSTANT else node.offset != 0)
        n_leaves += node.op == op.INPUT
    out[NODE_COST], out[N_FREE], out[N_LEAVES] = cost, n_free, n_leaves
