"""Small dense linear algebra. A matrix is the upper triangle of a SIDE by SIDE array; a design is columns of rows."""

import math
from typing import Any

from llvmlite import ir
from numba import types

from pymoo_trees.kernels.runtime.jit import inner
from pymoo_trees.kernels.runtime.simd import WIDTH, Variable, generated, load, loop, pointer, rowsum, rowwise, store
from pymoo_trees.kernels.runtime.workspace import ROW_MULTIPLE, SIDE

_PARTS = range(0, ROW_MULTIPLE, WIDTH)
# A loop keeps five or six sums. More would not fit in AVX2's registers, and fewer would wait for one another.
_TILE_HEIGHT, _TILE_WIDTH = 2, 3
_SOLVED_COLUMNS = 5

shifted = rowwise(lambda s, z, shift: s * (z - shift))
dot = rowsum(lambda a, b: a * b)
total = rowsum(lambda a: a)
_write = rowwise(lambda a: a)


def _at(builder: ir.IRBuilder, base: ir.Value, index: ir.Value | int, stride: ir.Value | int = 1) -> ir.Value:
    whole = ir.IntType(64)
    factors = (whole(value) if isinstance(value, int) else value for value in (index, stride))
    return builder.gep(base, [builder.mul(*factors)])


def _products(height: int, width: int) -> Any:
    """Add the dot products of `height` columns with `width` others to a tile of a matrix."""

    def emit(builder: ir.IRBuilder, rows: Any, left: Any, right: Any, stride: Any, tile: Any) -> None:
        sums = {(i, j): Variable(builder) for i in range(height) for j in range(width)}
        with loop(builder, rows) as row:
            lefts = [load(builder, _at(builder, left, i, stride), row) for i in range(height)]
            rights = [load(builder, _at(builder, right, j, stride), row) for j in range(width)]
            for (i, j), total in sums.items():
                total.add(lefts[i] * rights[j])
        for (i, j), total in sums.items():
            cell = _at(builder, tile, i * SIDE + j)
            builder.store(builder.fadd(builder.load(cell), total.get().total()), cell)

    return generated()(emit)


_tile, _strip = _products(_TILE_HEIGHT, _TILE_WIDTH), _products(1, 4)


def _shifted_strip(width: int) -> Any:
    """The dot products of ``carrier * (values - shift)`` with `width` columns. It returns that with itself."""

    def emit(builder: ir.IRBuilder, rows: Any, carrier: Any, values: Any, shift: Any, *rest: Any) -> Any:
        columns, stride, dots = rest
        square, *sums = (Variable(builder) for _ in range(1 + width))
        with loop(builder, rows) as row:
            own = load(builder, carrier, row) * (load(builder, values, row) - load(builder, shift))
            square.add(own * own)
            for j, total in enumerate(sums):
                total.add(own * load(builder, _at(builder, columns, j, stride), row))
        for j, total in enumerate(sums):
            builder.store(total.get().total(), _at(builder, dots, j))
        return square.get().total()

    return generated(types.float64)(emit)


_shifted_four, _shifted_six, _shifted_eight = map(_shifted_strip, (4, 6, 8))


def _subtract(parts: range) -> Any:
    """out = start - sum of weights[j * step] * column j, for j below `count`."""

    def emit(builder: ir.IRBuilder, rows: Any, out: Any, start: Any, columns: Any, stride: Any, *rest: Any) -> None:
        weights, step, count = rest
        with loop(builder, rows, WIDTH * len(parts)) as row:
            sums = [Variable(builder, load(builder, _at(builder, start, part), row)) for part in parts]
            with loop(builder, count, 1) as j:
                weight = load(builder, builder.load(_at(builder, weights, j, step)))
                column = _at(builder, columns, j, stride)
                for part, total in zip(parts, sums, strict=True):
                    total.set(total.get() - weight * load(builder, _at(builder, column, part), row))
            for part, total in zip(parts, sums, strict=True):
                store(total.get(), _at(builder, out, part), row)

    return generated()(emit)


subtract_columns, _subtract_rows = _subtract(_PARTS), _subtract(_PARTS[:1])


@generated()
def _scale(builder: ir.IRBuilder, rows: Any, column: Any, factor: Any) -> None:
    with loop(builder, rows) as row:
        store(load(builder, column, row) * load(builder, factor), column, row)


def _substitute(height: int) -> Any:
    """Forward substitution for `height` more columns of 8 rows. The results join `lanes`, and their squares a sum."""

    def emit(
        builder: ir.IRBuilder, done: Any, columns: Any, stride: Any, factor: Any, lanes: Any, squares: Any
    ) -> None:
        def entry(row: Any, column: int) -> Any:
            return load(builder, builder.load(_at(builder, _at(builder, factor, row, SIDE), column)))

        start = done.type(0)
        sums = [Variable(builder, load(builder, _at(builder, columns, i, stride), start)) for i in range(height)]
        with loop(builder, done, 1) as j:
            earlier = load(builder, _at(builder, lanes, j, WIDTH), start)
            for i, total in enumerate(sums):
                total.set(total.get() - entry(j, i) * earlier)
        square = load(builder, squares, start)
        for i in range(height):
            row = builder.add(done, done.type(i))
            value = sums[i].get() * entry(row, i)
            store(value, _at(builder, lanes, row, WIDTH), start)
            square += value * value
            for later in range(i + 1, height):
                sums[later].set(sums[later].get() - entry(row, later) * value)
        store(square, squares, start)

    return generated()(emit)


_substitute_one, _substitute_several = _substitute(1), _substitute(_SOLVED_COLUMNS)


@inner
def design_column(solver: Any, index: int) -> Any:
    return pointer(solver.design, index * solver.stride)


@inner
def clear(matrix: Any, size: int) -> None:
    for i in range(size + 3):
        first = i & -WIDTH
        _write(size + 1 - first, pointer(matrix, i * SIDE + first), 0.0)


@inner
def copy(target: Any, source: Any, size: int) -> None:
    for i in range(size):
        first = i & -WIDTH
        _write(size - first, pointer(target, i * SIDE + first), pointer(source, i * SIDE + first))


@inner
def add_products(solver: Any, rows: int, matrix: Any, size: int) -> None:
    """Add the dot products of the design's first columns to the matrix."""
    for i in range(0, size, _TILE_HEIGHT):
        for j in range(i, size, _TILE_WIDTH):
            _tile(
                rows, design_column(solver, i), design_column(solver, j), solver.stride, pointer(matrix, i * SIDE + j)
            )


@inner
def products_of(solver: Any, rows: int, column: Any, start: int, end: int) -> None:
    """A range of `solver.dots` becomes one column's dot products with that range of the design's columns."""
    for j in range(start, end, 4):
        solver.dots[j] = solver.dots[j + 1] = solver.dots[j + 2] = solver.dots[j + 3] = 0.0
        _strip(rows, column, design_column(solver, j), solver.stride, pointer(solver.dots, j))


@inner
def shifted_products(solver: Any, rows: int, carrier: Any, values: Any, shift: float, count: int) -> float:
    """`products_of` from the start, for a `shifted` column that is never written. Returns its sum of squares."""
    square = 0.0
    for j in range(0, count, 8):
        columns, dots = design_column(solver, j), pointer(solver.dots, j)
        if count - j <= 4:
            square = _shifted_four(rows, carrier, values, shift, columns, solver.stride, dots)
        elif count - j <= 6:
            square = _shifted_six(rows, carrier, values, shift, columns, solver.stride, dots)
        else:
            square = _shifted_eight(rows, carrier, values, shift, columns, solver.stride, dots)
    return square


@inner
def eliminate(matrix: Any, n_pivots: int, n_rows: int, size: int, floors: Any) -> None:
    """Cholesky on the first `n_pivots` rows, with reciprocals on the diagonal; later rows become what those leave.

    A pivot at or below its floor adds nothing new: its row becomes 0, and so does its share of any solution.
    """
    for i in range(n_rows):
        first = i & -WIDTH
        row = pointer(matrix, i * SIDE + first)
        _subtract_rows(size - first, row, row, pointer(matrix, first), SIDE, pointer(matrix, i), SIDE, min(i, n_pivots))
        if i < n_pivots:
            reciprocal = 1 / math.sqrt(matrix[i, i]) if matrix[i, i] > floors[i] else 0.0
            _scale(size - first, row, reciprocal)
            matrix[i, i] = reciprocal


@inner
def solve_lower(factor: Any, size: int, vector: Any) -> None:
    for i in range(size):
        value = vector[i] = vector[i] * factor[i, i]
        for j in range(i + 1, size):
            vector[j] -= value * factor[i, j]


@inner
def solve_upper(factor: Any, size: int, vector: Any) -> None:
    for i in range(size - 1, -1, -1):
        value = vector[i] = vector[i] * factor[i, i]
        for j in range(i):
            vector[j] -= value * factor[j, i]


@inner
def solution(factor: Any, size: int, column: int, out: Any) -> None:
    """The least-squares coefficients for a later column of an eliminated matrix."""
    for i in range(size):
        out[i] = factor[i, column]
    solve_upper(factor, size, out)


@inner
def leverages(solver: Any, rows: int, factor: Any, size: int) -> None:
    """`solver.leverage` becomes the diagonal of the hat matrix, by forward substitution on eight rows at a time."""
    lanes = pointer(solver.lanes, 0)
    for row in range(rows):
        solver.leverage[row] = 0.0
    for row in range(0, rows, WIDTH):
        squares = pointer(solver.leverage, row)
        for i in range(size % _SOLVED_COLUMNS):
            _substitute_one(
                i, pointer(design_column(solver, i), row), solver.stride, pointer(factor, i), lanes, squares
            )
        for i in range(size % _SOLVED_COLUMNS, size, _SOLVED_COLUMNS):
            _substitute_several(
                i, pointer(design_column(solver, i), row), solver.stride, pointer(factor, i), lanes, squares
            )
