"""Answers a kernel's calls to users' Python functions, through one C function that needs no compiling."""

from __future__ import annotations

import ctypes
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from pymoo_trees.functions.op import Op
from pymoo_trees.kernels.runtime.workspace import VALUE


class Callback:
    """Serves one workspace. No exception can pass through a kernel, so the first is kept for `raise_failure`."""

    def __init__(self, tape: Any, functions: Sequence[Op]) -> None:
        self._failures: list[BaseException] = []
        answers = _answers(tape["request"], tape["call_columns"], functions, self._failures)
        next(answers)
        self._entry = ctypes.CFUNCTYPE(None)(answers.__next__)
        tape["callback"] = ctypes.cast(self._entry, ctypes.c_void_p).value

    def raise_failure(self) -> None:
        if self._failures:
            raise self._failures.pop()


def _answers(
    request: np.ndarray, columns: np.ndarray, functions: Sequence[Op], failures: list[BaseException]
) -> Iterator[None]:
    """A generator resumes inside its `try`. A function would meet a pending Ctrl-C before that, and lose it."""
    while True:
        try:
            while True:
                yield
                index, place, rows = request.tolist()
                function = functions[index]
                arguments = list(columns[: function.arity, :rows])
                if failures:
                    columns[-1, :rows] = np.nan
                elif place == VALUE:
                    columns[-1, :rows] = function.evaluate(*arguments)
                else:
                    columns[-1, :rows] = function.partial(place, arguments, None)
        except GeneratorExit:
            return
        except BaseException as error:
            failures.append(error)
            columns[-1] = np.nan
