"""The child's free constants, and the outputs' derivatives by them."""

import math
from typing import Any

from pymoo_trees.kernels.runtime.chance import below
from pymoo_trees.kernels.runtime.jit import inner
from pymoo_trees.kernels.runtime.linear import design_column, total
from pymoo_trees.kernels.runtime.simd import pointer, rowwise
from pymoo_trees.kernels.runtime.workspace import MAX_DERIVATIVES, ROW_MULTIPLE
from pymoo_trees.kernels.tape.functions import argument_of
from pymoo_trees.kernels.tape.instructions import values_of
from pymoo_trees.kernels.tape.steps import adjoint_of, backward, spread_wanted
from pymoo_trees.trees import nodes as op

_derivative = rowwise(lambda adjoint, value, centre, factor: adjoint * (value - centre) * factor)


@inner
def is_round(value: float) -> bool:
    """A whole or half number, and not one so large that it is bound to be."""
    return abs(value) < 1e12 and 2 * value == math.floor(2 * value)


@inner
def is_free(step: Any, is_weight: int) -> bool:
    """The one rule for whether tuning may move a step's weight, or its offset.

    A template's named constants are free. A number that is no node's, as in a primitive's body, is fixed. So is one
    that stands for structure: a weight of 0, 1 or -1, an offset of 0, and a constant node that is a whole or half
    number. All others are free, until pruning fixes one by rounding it.
    """
    if step.is_named:
        return not is_weight
    if is_weight:
        return step.weight_node >= 0 and step.code != op.CONSTANT and abs(step.weight) != 1 and step.weight != 0
    return step.offset_node >= 0 and step.offset != 0 and not (step.code == op.CONSTANT and is_round(step.offset))


@inner
def find_params(work: Any, first_step: int, end_step: int) -> None:
    """List the free constants of these steps. Of too many, a run from a random start is taken."""
    tape, constants = work.tape, work.constants
    count = 0
    for at in range(tape.n_steps):
        step = tape.steps[at]
        step.wanted, step.weight_param, step.offset_param = 0, -1, -1
        count += (first_step <= at < end_step) * (is_free(step, 0) + is_free(step, 1))
    skipped = below(work.rng, count) if count > MAX_DERIVATIVES else 0
    constants.n_params = seen = 0
    for at in range(first_step, end_step):
        step = tape.steps[at]
        for is_weight in range(2):
            if is_free(step, is_weight):
                if (seen + count - skipped) % count < MAX_DERIVATIVES:
                    param, step.wanted = constants.params[constants.n_params], 1
                    param.step, param.is_weight = at, is_weight
                    if is_weight:
                        step.weight_param = constants.n_params
                    else:
                        step.offset_param = constants.n_params
                    constants.n_params += 1
                seen += 1
    spread_wanted(tape)


@inner
def set_pivots(tape: Any, constants: Any, pivoted: bool) -> None:
    """A weight that has a free offset beside it turns about the step's mean, or the two would be nearly collinear."""
    for at in range(constants.n_params):
        param = constants.params[at]
        step = tape.steps[param.step]
        param.centre, param.pivot = step.offset, 0.0
        if pivoted and param.is_weight and step.offset_param >= 0:
            param.centre = total(ROW_MULTIPLE, values_of(tape, param.step)) / ROW_MULTIPLE
            param.pivot = (param.centre - step.offset) / step.weight


@inner
def write_derivative(work: Any, rows: int, out: Any, at: int) -> None:
    """After `backward`: the derivative by one constant."""
    param = work.constants.params[at]
    if param.is_weight:
        factor = 1 / work.tape.steps[param.step].weight
        _derivative(
            rows, out, adjoint_of(work.tape, param.step), values_of(work.tape, param.step), param.centre, factor
        )
    else:
        _derivative(rows, out, adjoint_of(work.tape, param.step), pointer(work.table.ones, 0), 0.0, 1.0)


@inner
def list_derivatives(tape: Any, constants: Any) -> None:
    """The Jacobian has a column for each output and each constant that it reaches."""
    constants.n_derivatives = 0
    for at in range(tape.n_steps):
        constants.last_reader[at] = -1
    for output in range(tape.n_outputs):
        root = tape.root_steps[tape.outputs[output]]
        constants.last_reader[root] = output
        for at in range(root, -1, -1):
            step = tape.steps[at]
            if constants.last_reader[at] == output and step.wanted:
                for place in range(step.arity):
                    constants.last_reader[argument_of(step, place)] = output
                for param in (step.offset_param, step.weight_param):
                    if param >= 0 and constants.n_derivatives < MAX_DERIVATIVES:
                        constants.derivative_params[constants.n_derivatives] = param
                        constants.derivative_outputs[constants.n_derivatives] = output
                        constants.n_derivatives += 1


@inner
def write_jacobian(work: Any, rows: int) -> None:
    """Fill the design's columns after the outputs."""
    tape, constants = work.tape, work.constants
    for column in range(constants.n_derivatives):
        if not column or constants.derivative_outputs[column] != constants.derivative_outputs[column - 1]:
            backward(
                work.table,
                tape,
                rows,
                tape.root_steps[tape.outputs[constants.derivative_outputs[column]]],
                design_column(work.solver, 0),
            )
        write_derivative(
            work, rows, design_column(work.solver, 1 + tape.n_outputs + column), constants.derivative_params[column]
        )
