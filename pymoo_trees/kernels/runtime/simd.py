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
from numba.core import cgutils

from pymoo_trees.kernels.runtime.jit import intrinsic

WIDTH = 8
FLOATS = ir.VectorType(ir.DoubleType(), WIDTH)
INTEGERS = ir.VectorType(ir.IntType(64), WIDTH)
Formula = Callable[..., Any]


class Lanes:
    """Eight floats, or eight truth values, in code that is being generated."""

    def __init__(self, builder: ir.IRBuilder, value: ir.Value) -> None:
        self.builder, self.value = builder, value

    def lift(self, other: Lanes | float) -> ir.Value:
        return other.value if isinstance(other, Lanes) else ir.Constant(FLOATS, [float(other)] * WIDTH)

    def _emit(self, instruction: str, left: Lanes | float, right: Lanes | float) -> Lanes:
        emit = getattr(self.builder, instruction)
        return Lanes(self.builder, emit(self.lift(left), self.lift(right), flags=("contract",)))

    def _compare(self, relation: str, other: Lanes | float) -> Lanes:
        return Lanes(self.builder, self.builder.fcmp_ordered(relation, self.value, self.lift(other)))

    def __add__(self, other: Lanes | float) -> Lanes:
        return self._emit("fadd", self, other)

    def __sub__(self, other: Lanes | float) -> Lanes:
        return self._emit("fsub", self, other)

    def __rsub__(self, other: float) -> Lanes:
        return self._emit("fsub", other, self)

    def __mul__(self, other: Lanes | float) -> Lanes:
        return self._emit("fmul", self, other)

    def __truediv__(self, other: Lanes | float) -> Lanes:
        return self._emit("fdiv", self, other)

    def __rtruediv__(self, other: float) -> Lanes:
        return self._emit("fdiv", other, self)

    __radd__, __rmul__ = __add__, __mul__

    def __neg__(self) -> Lanes:
        return self * -1.0

    def __abs__(self) -> Lanes:
        return self.call("fabs")

    def __gt__(self, other: Lanes | float) -> Lanes:
        return self._compare(">", other)

    def __ge__(self, other: Lanes | float) -> Lanes:
        return self._compare(">=", other)

    def __lt__(self, other: Lanes | float) -> Lanes:
        return self._compare("<", other)

    def equals(self, other: Lanes | float) -> Lanes:
        return self._compare("==", other)

    def __or__(self, other: Lanes) -> Lanes:
        return Lanes(self.builder, self.builder.or_(self.value, other.value))

    def __and__(self, other: Lanes) -> Lanes:
        return Lanes(self.builder, self.builder.and_(self.value, other.value))

    def pick(self, if_true: Lanes | float, if_false: Lanes | float) -> Lanes:
        return Lanes(self.builder, self.builder.select(self.value, self.lift(if_true), self.lift(if_false)))

    def call(self, name: str, *others: Lanes) -> Lanes:
        """One of LLVM's own functions."""
        arguments = [self.value, *(other.value for other in others)]
        signature = ir.FunctionType(FLOATS, [FLOATS] * len(arguments))
        function = cgutils.get_or_insert_function(self.builder.module, signature, f"llvm.{name}.v{WIDTH}f64")
        return Lanes(self.builder, self.builder.call(function, arguments))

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


class Variable:
    """Lanes that a loop updates. They start at zero."""

    def __init__(self, builder: ir.IRBuilder, start: Lanes | None = None) -> None:
        self.builder, self.slot = builder, cgutils.alloca_once(builder, FLOATS)
        self.set(start or Lanes(builder, ir.Constant(FLOATS, None)))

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
    with cgutils.for_range_slice(builder, stop.type(0), stop, stop.type(step)) as (index, _):
        yield index


def generated(returns: types.Type = types.void) -> Callable[[Formula], Any]:
    """Make `emit(builder, *values)` a function that kernels call with columns, floats and integers."""

    def decorate(emit: Formula) -> Any:
        def typer(_: Any, *given: Any) -> Any:
            members = [types.int64 if isinstance(kind, types.Integer) else kind for kind in given]
            pack = types.StarArgTuple.from_types(given)

            def generate(context: Any, builder: ir.IRBuilder, signature: Any, arguments: Sequence[ir.Value]) -> Any:
                values = cgutils.unpack_tuple(builder, arguments[0])
                result = emit(
                    builder, *(context.cast(builder, *each) for each in zip(values, given, members, strict=True))
                )
                return context.get_dummy_value() if result is None else result

            return returns(pack), generate

        return intrinsic(typer)

    return decorate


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
        done = builder.append_basic_block()
        switch = builder.switch(key, done)
        for case, formula in formulas.items():
            block = builder.append_basic_block()
            switch.add_case(case, block)
            builder.position_at_end(block)
            _map(builder, formula, rows, out, arguments)
            builder.branch(done)
        builder.position_at_end(done)

    return generated()(emit)


def _map(builder: ir.IRBuilder, formula: Formula, rows: ir.Value, out: ir.Value, arguments: Sequence[ir.Value]) -> None:
    with loop(builder, rows) as row:
        store(formula(*(load(builder, argument, row) for argument in arguments)), out, row)


@intrinsic
def pointer(_: Any, base: Any, offset: Any) -> Any:
    """The column of floats that starts `offset` places into an array, a column or an address."""
    result = types.CPointer(types.float64)

    def generate(context: Any, builder: ir.IRBuilder, signature: Any, arguments: Sequence[ir.Value]) -> ir.Value:
        start = arguments[0]
        if isinstance(base, types.Array):
            start = context.make_array(base)(context, builder, start).data
        elif isinstance(base, types.Integer):
            start = builder.inttoptr(start, context.get_value_type(result))
        return builder.gep(start, [arguments[1]])

    return result(base, types.int64), generate


@intrinsic
def address(_: Any, column: Any) -> Any:
    return types.int64(column), lambda context, builder, _, arguments: builder.ptrtoint(arguments[0], ir.IntType(64))
