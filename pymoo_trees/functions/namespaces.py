"""What a function's rules run on: arrays, single numbers, or whatever can be made of calls to other functions.

A namespace has C's elementary functions, with `where`, `maximum`, `minimum`, `sign`, `digamma` and `number`. The
kernels have one of their own, which writes machine code.
"""

from __future__ import annotations

from collections.abc import Callable
from importlib import import_module
from typing import Any

import numpy as np


class _Arrays:
    number = np.float64

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        library = np if hasattr(np, name) else import_module("scipy.special")
        vars(self)[name] = getattr(library, "gammaln" if name == "lgamma" else name)
        return vars(self)[name]


class _Numbers(_Arrays):
    """NumPy's own ways to choose take ten times as long on single numbers."""

    def where(self, condition: bool, if_true: float, if_false: float) -> np.float64:
        return np.float64(if_true if condition else if_false)

    def maximum(self, a: float, b: float) -> np.float64:
        return np.float64(a if a > b or a != a else b)

    def minimum(self, a: float, b: float) -> np.float64:
        return np.float64(a if a < b or a != a else b)


ARRAYS, NUMBERS = _Arrays(), _Numbers()


def trace(rule: Callable[..., Any], call: Callable[..., Any], number: Callable[[float], Any], *arguments: Any) -> Any:
    """Run a rule on values of any kind. ``call(kind, *values)`` applies a function, and `number` makes a constant."""
    tracer = _Tracer(call, number)
    return tracer.unwrap(rule(tracer, *(_Traced(tracer, argument) for argument in arguments)))


class _Tracer:
    def __init__(self, call: Callable[..., Any], number: Callable[[float], Any]) -> None:
        self._call, self._number = call, number

    def __getattr__(self, name: str) -> Callable[..., _Traced]:
        return lambda *arguments: self.call(name, *arguments)

    def call(self, kind: str, *arguments: _Traced | float) -> _Traced:
        return _Traced(self, self._call(kind, *map(self.unwrap, arguments)))

    def unwrap(self, operand: _Traced | float) -> Any:
        return operand.value if isinstance(operand, _Traced) else self._number(float(operand))


def _operator(kind: str, is_reflected: bool = False) -> Any:
    if is_reflected:
        return lambda self, other: self.tracer.call(kind, other, self)
    return lambda self, *others: self.tracer.call(kind, self, *others)


class _Traced:
    def __init__(self, tracer: _Tracer, value: Any) -> None:
        self.tracer, self.value = tracer, value

    def __pow__(self, exponent: float) -> _Traced:
        return self.tracer.call("square", self) if exponent == 2 else self.tracer.call("pow", self, exponent)

    __add__, __sub__, __mul__, __truediv__, __neg__, __abs__ = map(
        _operator, ("add", "sub", "mul", "div", "neg", "abs")
    )
    __radd__, __rsub__, __rmul__, __rtruediv__ = (_operator(kind, True) for kind in ("add", "sub", "mul", "div"))
    __lt__, __le__, __gt__, __ge__ = map(_operator, ("lt", "le", "gt", "ge"))
