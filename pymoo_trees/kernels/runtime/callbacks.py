"""Answers a kernel's calls to users' Python functions, through one C function that needs no compiling."""

from __future__ import annotations

import ctypes
from collections.abc import Iterator, Sequence
from functools import cache
from typing import Any

import numpy as np

from pymoo_trees.kernels.runtime.workspace import VALUE


class PythonCalls:
    """Serves one workspace. No exception can pass through a kernel, so the first is kept for `raise_failure`."""

    def __init__(self, tape: Any, primitives: Sequence[Any]) -> None:
        for index, primitive in enumerate(primitives):
            tape["call_arities"][index], tape["has_derivatives"][index] = primitive.arity, bool(primitive.derivatives)
        self._failures: list[BaseException] = []
        answers = _answers(tape["request"], tape["call_columns"], primitives, self._failures)
        next(answers)
        self._entry = ctypes.CFUNCTYPE(None)(answers.__next__)
        if not all(primitive.body for primitive in primitives):
            tape["callback"] = ctypes.cast(self._entry, ctypes.c_void_p).value

    def raise_failure(self) -> None:
        if self._failures:
            raise self._failures.pop()


def _answers(
    request: np.ndarray, columns: np.ndarray, primitives: Sequence[Any], failures: list[BaseException]
) -> Iterator[None]:
    """A generator resumes inside its `try`. A function would meet a pending Ctrl-C before that, and lose it."""

    @cache
    def prepared(index: int, place: int, rows: int) -> tuple[Any, ...]:
        primitive = primitives[index]
        rule = primitive.value if place == VALUE else primitive.partials[place]
        return rule.on_columns, list(columns[: primitive.arity, :rows]), columns[-1, :rows]

    while True:
        try:
            while True:
                yield
                function, arguments, out = prepared(*request.tolist())
                out[:] = np.nan if failures else function(arguments)
        except GeneratorExit:
            return
        except BaseException as error:
            failures.append(error)
            columns[-1] = np.nan
