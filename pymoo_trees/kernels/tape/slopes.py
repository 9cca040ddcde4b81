"""The child's free constants, and the outputs' derivatives by them."""

import math
from typing import Any

from pymoo_trees.kernels.runtime.chance import below
from pymoo_trees.kernels.runtime.jit import inner
from pymoo_trees.kernels.runtime.simd import pointer, rowwise
from pymoo_trees.kernels.runtime.workspace import MAX_SLOPES, ROW_MULTIPLE
from pymoo_trees.kernels.solve.linear import design_column, total
from pymoo_trees.kernels.tape.steps import adjoint_of, backward, spread_wanted, values_of
from pymoo_trees.trees import nodes as op

_slope = rowwise(lambda adjoint, value, centre, factor: adjoint * (value - centre) * factor)


@inner
def _is_free(step: Any, is_weight: int) -> bool:
    if is_weight:
        return step.weight_node >= 0 and step.code != op.CONSTANT and abs(step.weight) != 1 and step.weight != 0
    is_round = step.code == op.CONSTANT and 2 * step.offset == math.floor(2 * step.offset)
    return step.offset_node >= 0 and step.offset != 0 and not is_round


@inner
def find_params(work: Any, first_step: int, end_step: int) -> None:
    """List the free constants of these steps. Of too many, a run from a random start is taken."""
    count = 0
    for at in range(work.n_steps):
        step = work.steps[at]
        step.wanted, step.weight_param, step.offset_param = 0, -1, -1
        count += (first_step <= at < end_step) * (_is_free(step, 0) + _is_free(step, 1))
    skipped = below(work, count) if count > MAX_SLOPES else 0
    work.n_params = seen = 0
    for at in range(first_step, end_step):
        step = work.steps[at]
        for is_weight in range(2):
            if _is_free(step, is_weight):
                if (seen + count - skipped) % count < MAX_SLOPES:
                    param, step.wanted = work.params[work.n_params], 1
                    param.step, param.is_weight = at, is_weight
                    if is_weight:
                        step.weight_param = work.n_params
                    else:
                        step.offset_param = work.n_params
                    work.n_params += 1
                seen += 1
    spread_wanted(work)


@inner
def set_pivots(work: Any, pivoted: bool) -> None:
    """A weight that has a free offset beside it turns about the step's mean, or the two would be nearly collinear."""
    for at in range(work.n_params):
        param = work.params[at]
        step = work.steps[param.step]
        param.centre, param.pivot = step.offset, 0.0
        if pivoted and param.is_weight and step.offset_param >= 0:
            param.centre = total(ROW_MULTIPLE, values_of(work, param.step)) / ROW_MULTIPLE
            param.pivot = (param.centre - step.offset) / step.weight


@inner
def write_slope(work: Any, rows: int, out: Any, at: int) -> None:
    """After `backward`: the derivative by one constant."""
    param = work.params[at]
    if param.is_weight:
        factor = 1 / work.steps[param.step].weight
        _slope(rows, out, adjoint_of(work, param.step), values_of(work, param.step), param.centre, factor)
    else:
        _slope(rows, out, adjoint_of(work, param.step), pointer(work.ones, 0), 0.0, 1.0)


@inner
def list_slopes(work: Any) -> None:
    """A slope is one output's derivative by one constant that it reaches."""
    work.n_slopes = 0
    for at in range(work.n_steps):
        work.twins[at] = -1
    for output in range(work.n_outputs):
        root = work.root_steps[work.outputs[output]]
        work.twins[root] = output
        for at in range(root, -1, -1):
            step = work.steps[at]
            if work.twins[at] == output and step.wanted:
                if step.code > op.INPUT:
                    work.twins[step.a] = work.twins[step.b] = output
                for param in (step.offset_param, step.weight_param):
                    if param >= 0 and work.n_slopes < MAX_SLOPES:
                        work.slope_params[work.n_slopes], work.slope_outputs[work.n_slopes] = param, output
                        work.n_slopes += 1


@inner
def write_slopes(work: Any, rows: int) -> None:
    """Fill the design's columns after the outputs."""
    for slope in range(work.n_slopes):
        if not slope or work.slope_outputs[slope] != work.slope_outputs[slope - 1]:
            backward(work, rows, work.root_steps[work.outputs[work.slope_outputs[slope]]], design_column(work, 0))
        write_slope(work, rows, design_column(work, 1 + work.n_outputs + slope), work.slope_params[slope])
