"""Loops over rows, eight at a time.

A formula written on `Lanes` is traced straight into LLVM's vector instructions, so it vectorises on every processor,
and sums are added in one fixed order.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from llvmlite import ir
from numba import types

from pymoo_trees.kernels.runtime.jit import generated

WIDTH = 8
FLOAT = ir.DoubleType()
FLOATS = ir.VectorType(FLOAT, WIDTH)
INTEGERS = ir.VectorType(ir.IntType(64), WIDTH)
Formula = Callable[..., Any]


def _arithmetic(instruction: str) -> Any:
    return lambda self, other: self._emit(instruction, self, other)


def _relation(sign: str) -> Any:
    return lambda self, other: Lanes(self.builder, self.builder.fcmp_ordered(sign, self.value, self.lift(other)))


class Lanes:
    """Eight floats or truth values, or else a single one, in code that is being generated."""

    def __init__(self, builder: ir.IRBuilder, value: ir.Value) -> None:
        self.builder, self.value = builder, value

    @property
    def is_single(self) -> bool:
        return not isinstance(self.value.type, ir.VectorType)

    def lift(self, other: Lanes | float) -> ir.Value:
        if isinstance(other, Lanes):
            return other.value
        return FLOAT(float(other)) if self.is_single else FLOATS([float(other)] * WIDTH)

    def _emit(self, instruction: str, left: Lanes | float, right: Lanes | float) -> Lanes:
        emit = getattr(self.builder, instruction)
        return Lanes(self.builder, emit(self.lift(left), self.lift(right), flags=("contract",)))

    __add__, __sub__, __mul__, __truediv__ = map(_arithmetic, ("fadd", "fsub", "fmul", "fdiv"))
    __radd__, __rmul__ = __add__, __mul__
    __lt__, __le__, __gt__, __ge__, __eq__, __ne__ = map(_relation, ("<", "<=", ">", ">=", "==", "!="))

    def __rsub__(self, other: float) -> Lanes:
        return self._emit("fsub", other, self)

    def __rtruediv__(self, other: float) -> Lanes:
        return self._emit("fdiv", other, self)

    def __pow__(self, exponent: int) -> Lanes:
        return self if exponent == 1 else self * self ** (exponent - 1)

    def __neg__(self) -> Lanes:
        return self * -1.0

    def __abs__(self) -> Lanes:
        return self.call("fabs")

    def __or__(self, other: Lanes) -> Lanes:
        return Lanes(self.builder, self.builder.or_(self.value, other.value))

    def __and__(self, other: Lanes) -> Lanes:
        return Lanes(self.builder, self.builder.and_(self.value, other.value))

    def pick(self, if_true: Lanes | float, if_false: Lanes | float) -> Lanes:
        return Lanes(self.builder, self.builder.select(self.value, self.lift(if_true), self.lift(if_false)))

    def call(self, name: str, *others: Lanes) -> Lanes:
        """One of LLVM's own functions."""
        arguments = [self.value, *(other.value for other in others)]
        suffix = "f64" if self.is_single else f"v{WIDTH}f64"
        return Lanes(self.builder, _call(self.builder, f"llvm.{name}.{suffix}", arguments))

    def call_c(self, name: str, *others: Lanes | float) -> Lanes:
        """A function of the C library, for one lane after another."""
        builder, arguments = self.builder, [self.value, *map(self.lift, others)]
        if self.is_single:
            return Lanes(builder, _call(builder, name, arguments))
        result = FLOATS(None)
        for lane in map(ir.IntType(32), range(WIDTH)):
            value = _call(builder, name, [builder.extract_element(argument, lane) for argument in arguments])
            result = builder.insert_element(result, value, lane)
        return Lanes(builder, result)

    def bitwise(self, instruction: str, other: Lanes | int) -> Lanes:
        """An integer instruction on the floats' bit patterns."""
        builder = self.builder
        right = ir.Constant(INTEGERS, [other] * WIDTH) if isinstance(other, int) else other.value
        result = getattr(builder, instruction)(builder.bitcast(self.value, INTEGERS), builder.bitcast(right, INTEGERS))
        return Lanes(builder, builder.bitcast(result, FLOATS))

    def all_or(self, usual: Lanes, rare: Callable[[], Lanes]) -> Lanes:
        """`usual` if every lane is true. Only otherwise is `rare` computed, for the lanes that are false."""
        builder = self.builder
        result = Variable(builder, usual)
        mask = builder.bitcast(self.value, ir.IntType(WIDTH))
        with builder.if_then(builder.icmp_signed("!=", mask, mask.type(-1)), likely=False):
            result.set(self.pick(usual, rare()))
        return result.get()

    def total(self) -> ir.Value:
        return self._reduce(self.builder.fadd)

    def largest(self) -> ir.Value:
        return self._reduce(lambda a, b: self.builder.select(self.builder.fcmp_ordered(">", a, b), a, b))

    def _reduce(self, join: Callable[..., ir.Value]) -> ir.Value:
        builder, value, width = self.builder, self.value, WIDTH
        while width > 1:
            width //= 2
            halves = [ir.Constant(ir.VectorType(ir.IntType(32), width), [*range(k, k + width)]) for k in (0, width)]
            value = join(*(builder.shuffle_vector(value, value, half) for half in halves))
        return builder.extract_element(value, ir.IntType(32)(0))


def _call(builder: ir.IRBuilder, name: str, arguments: Sequence[ir.Value]) -> ir.Value:
    signature = ir.FunctionType(arguments[0].type, [argument.type for argument in arguments])
    return builder.call(builder.module.globals.get(name) or ir.Function(builder.module, signature, name), arguments)


class Variable:
    """Lanes that a loop updates. They start at zero."""

    def __init__(self, builder: ir.IRBuilder, start: Lanes | None = None) -> None:
        self.builder = builder
        start = start or Lanes(builder, FLOATS(None))
        with builder.goto_entry_block():
            self.slot = builder.alloca(start.value.type)
        self.set(start)

    def get(self) -> Lanes:
        return Lanes(self.builder, self.builder.load(self.slot))

    def set(self, lanes: Lanes) -> None:
        self.builder.store(lanes.value, self.slot)

    def add(self, lanes: Lanes) -> None:
        self.set(self.get() + lanes)


def load(builder: ir.IRBuilder, source: ir.Value, row: ir.Value | None = None) -> Lanes:
    """Eight rows of a column, or eight copies of a number."""
    if isinstance(source.type, ir.PointerType):
        return Lanes(builder, builder.load(builder.bitcast(builder.gep(source, [row]), FLOATS.as_pointer()), align=8))
    first = builder.insert_element(ir.Constant(FLOATS, None), source, ir.IntType(32)(0))
    return Lanes(builder, builder.shuffle_vector(first, first, ir.Constant(ir.VectorType(ir.IntType(32), WIDTH), None)))


def store(lanes: Lanes, column: ir.Value, row: ir.Value) -> None:
    builder = lanes.builder
    builder.store(lanes.value, builder.bitcast(builder.gep(column, [row]), FLOATS.as_pointer()), align=8)


@contextmanager
def loop(builder: ir.IRBuilder, stop: ir.Value, step: int = WIDTH) -> Iterator[ir.Value]:
    before = builder.block
    head, body, done = (builder.append_basic_block() for _ in range(3))
    builder.branch(head)
    builder.position_at_end(head)
    index = builder.phi(stop.type)
    index.add_incoming(stop.type(0), before)
    builder.cbranch(builder.icmp_signed("<", index, stop), body, done)
    builder.position_at_end(body)
    yield index
    index.add_incoming(builder.add(index, stop.type(step), flags=("nsw",)), builder.block)
    builder.branch(head)
    builder.position_at_end(done)


def _cases(builder: ir.IRBuilder, key: ir.Value, formulas: Mapping[int, Formula]) -> Iterator[Formula]:
    """Each formula in turn, with the builder in the branch for its key."""
    done = builder.append_basic_block()
    switch = builder.switch(key, done)
    for case, formula in formulas.items():
        block = builder.append_basic_block()
        switch.add_case(case, block)
        builder.position_at_end(block)
        yield formula
        builder.branch(done)
    builder.position_at_end(done)


def rowwise(formula: Formula) -> Any:
    """`f(rows, out, *arguments)` stores the formula of each row. An argument is a column or a float."""
    return generated()(lambda builder, rows, out, *arguments: _map(builder, formula, rows, out, arguments))


def rowsum(formula: Formula) -> Any:
    """`f(rows, *arguments)` returns the formula's sum over the rows."""

    def emit(builder: ir.IRBuilder, rows: ir.Value, *arguments: ir.Value) -> ir.Value:
        sums = [Variable(builder) for _ in range(4)]  # independent chains hide the adder's latency
        with loop(builder, rows, 4 * WIDTH) as row:
            for part, partial in enumerate(sums):
                at = builder.add(row, row.type(part * WIDTH))
                partial.add(formula(*(load(builder, argument, at) for argument in arguments)))
        return ((sums[0].get() + sums[1].get()) + (sums[2].get() + sums[3].get())).total()

    return generated(types.float64)(emit)


def rowwise_choice(formulas: Mapping[int, Formula]) -> Any:
    """`f(key, rows, out, *arguments)` is `rowwise` for the formula with that key."""

    def emit(builder: ir.IRBuilder, key: ir.Value, rows: ir.Value, out: ir.Value, *arguments: ir.Value) -> None:
        for formula in _cases(builder, key, formulas):
            _map(builder, formula, rows, out, arguments)

    return generated()(emit)


def single_choice(formulas: Mapping[int, Formula], n_results: int) -> Any:
    """`f(key, *numbers)` is the tuple that the formula with that key gives for single floats, or else all NaN."""

    def emit(builder: ir.IRBuilder, key: ir.Value, *numbers: ir.Value) -> ir.Value:
        arguments = [Lanes(builder, number) for number in numbers]
        results = [Variable(builder, Lanes(builder, FLOAT(float("nan")))) for _ in range(n_results)]
        for formula in _cases(builder, key, formulas):
            for result, value in zip(results, formula(*arguments), strict=False):
                result.set(Lanes(builder, arguments[0].lift(value)))
        packed = ir.ArrayType(FLOAT, n_results)(None)
        for at, result in enumerate(results):
            packed = builder.insert_value(packed, result.get().value, at)
        return packed

    return generated(types.UniTuple(types.float64, n_results))(emit)


def _map(builder: ir.IRBuilder, formula: Formula, rows: ir.Value, out: ir.Value, arguments: Sequence[ir.Value]) -> None:
    with loop(builder, rows) as row:
        store(formula(*(load(builder, argument, row) for argument in arguments)), out, row)


@generated(types.CPointer(types.float64))
def pointer(builder: ir.IRBuilder, base: ir.Value, offset: ir.Value) -> ir.Value:
    """The column of floats that starts `offset` places into an array, a column or an address."""
    convert = builder.inttoptr if isinstance(base.type, ir.IntType) else builder.bitcast
    return builder.gep(convert(base, FLOAT.as_pointer()), [offset])


@generated(types.int64)
def address(builder: ir.IRBuilder, column: ir.Value) -> ir.Value:
    return builder.ptrtoint(column, ir.IntType(64))


@generated()
def call_at(builder: ir.IRBuilder, place: ir.Value) -> None:
    """Call the C function at this address, which takes and returns nothing."""
    builder.call(builder.inttoptr(place, ir.FunctionType(ir.VoidType(), []).as_pointer()), [])
