"""Computing steps. Each function is one pass over the rows, which also scales and shifts its arguments.

So a leaf, a constant or a copy takes no pass, unless someone asks for its values as they are.
"""

import math
from typing import Any

from pymoo_trees.kernels.runtime.jit import inner
from pymoo_trees.kernels.runtime.simd import address, pointer, rowwise
from pymoo_trees.kernels.runtime.table import source_of, table_column
from pymoo_trees.kernels.runtime.workspace import BLOCK, COLUMN, LEVEL, OFF, ON, TILE, VALUE
from pymoo_trees.kernels.tape.callables import argument_column, call_back
from pymoo_trees.kernels.tape.functions import COPY, FIRST_CALLABLE, INDICATOR, SHORT_EXPONENTS, SHORT_POWER, apply
from pymoo_trees.trees import nodes as op

affine = rowwise(lambda column, scale, shift: scale * column + shift)


@inner
def describe(operand: Any, start: int, moves: int, scale: float, shift: float) -> None:
    operand.address, operand.moves, operand.scale, operand.shift = start, moves, scale, shift


@inner
def rescaled(operand: Any, source: Any, scale: float, shift: float) -> None:
    describe(operand, source.address, source.moves, scale * source.scale, scale * source.shift + shift)


@inner
def instruct(tape: Any, code: int, out: Any, a: Any, b: Any) -> Any:
    """Add an instruction, with copies of these operands."""
    instruction = tape.instructions[tape.n_instructions]
    tape.n_instructions += 1
    instruction.code, instruction.out, instruction.a, instruction.b = code, out, a, b
    return instruction


@inner
def _instruct_power(tape: Any, out: Any, base: Any, exponent: Any) -> Any:
    if exponent.scale == 0:
        for at, short in enumerate(SHORT_EXPONENTS):
            if exponent.shift == short:
                return instruct(tape, SHORT_POWER + at, out, base, base)
        if exponent.shift != math.floor(exponent.shift):
            instruct(tape, op.LOG, out, base, base).out.scale = exponent.shift
            return instruct(tape, op.EXP, out, out, out)
    return instruct(tape, op.POW, out, base, exponent)


@inner
def link(table: Any, tape: Any, block: int, step: Any) -> None:
    """Say where a step's values will be, and add the instructions that put them there."""
    value, code, weight, offset = step.value, step.code, step.weight, step.offset
    step.home = -1
    if code == op.CONSTANT:
        describe(value, address(pointer(table.zeros, 0)), 0, 0.0, offset)
    elif code == op.INPUT and source_of(table, step.a)[LEVEL] < 0:
        describe(value, address(table_column(table, int(source_of(table, step.a)[COLUMN]), block)), 1, weight, offset)
    elif code == COPY and _outlives(tape.steps[step.a], step):
        rescaled(value, tape.steps[step.a].value, weight, offset)
        step.home = tape.steps[step.a].home
    else:
        room = pointer(tape.values, step.slot * tape.stride) if step.is_kept else pointer(tape.tiles, step.slot * TILE)
        describe(value, address(room), step.is_kept, 1.0, 0.0)
        step.home = step.slot
        if code == op.INPUT:
            source, last = source_of(table, step.a), instruct(tape, INDICATOR, value, value, value)
            describe(last.a, address(table_column(table, int(source[COLUMN]), block)), 1, 1.0, -source[LEVEL])
            weight, offset = weight * (source[ON] - source[OFF]), weight * source[OFF] + offset
        elif code == op.POW:
            last = _instruct_power(tape, value, tape.steps[step.a].value, tape.steps[step.b].value)
        else:
            last = instruct(tape, code, value, tape.steps[step.a].value, tape.steps[step.b].value)
            if step.arity > 2 or code >= FIRST_CALLABLE:
                last.c, last.d = tape.steps[step.c].value, tape.steps[step.d].value
        last.out.scale, last.out.shift = weight, offset
    step.out = value.address if value.scale == 1 and value.shift == 0 else 0


@inner
def _outlives(source: Any, copy: Any) -> bool:
    """Whether one step's column is there for as long as another step's values are needed."""
    return source.home < 0 or (source.home <= copy.slot and source.value.moves >= copy.is_kept)


@inner
def _tile_of(operand: Any, start: int) -> tuple[Any, float, float]:
    return pointer(operand.address, start * operand.moves), operand.scale, operand.shift


@inner
def _call(tape: Any, instruction: Any, start: int, rows: int) -> None:
    for place, operand in enumerate((instruction.a, instruction.b, instruction.c, instruction.d)):
        if place < tape.call_arities[instruction.code - FIRST_CALLABLE]:
            affine(rows, argument_column(tape, place), *_tile_of(operand, start))
    out, scale, shift = _tile_of(instruction.out, start)
    affine(rows, out, call_back(tape, instruction.code, VALUE, rows), scale, shift)


@inner
def execute(tape: Any, rows: int) -> None:
    """Carry out the instructions, and forget them."""
    tile = BLOCK if tape.callback and tape.keeps_values else TILE  # a call to Python costs more than the cache saves
    for start in range(0, rows, tile):
        length = min(tile, rows - start)
        for at in range(tape.n_instructions):
            instruction = tape.instructions[at]
            if instruction.code >= FIRST_CALLABLE:
                _call(tape, instruction, start, length)
            else:
                usual = (
                    _tile_of(instruction.out, start) + _tile_of(instruction.a, start) + _tile_of(instruction.b, start)
                )
                rare = _tile_of(instruction.c, start) + _tile_of(instruction.d, start)
                apply(instruction.code, length, *(usual + rare))
    tape.n_instructions = 0


@inner
def values_of(tape: Any, at: int) -> Any:
    """The column of a step that is kept."""
    step = tape.steps[at]
    if not step.out:
        room = pointer(tape.values, step.slot * tape.stride)
        affine(tape.rows, room, pointer(step.value.address, 0), step.value.scale, step.value.shift)
        step.out = address(room)
    return pointer(step.out, 0)
