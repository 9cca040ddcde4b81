"""A user's Python function, and its derivatives, as rules."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

from pymoo_trees.functions.op import Rule

_STEP = 6e-6  # the cube root of a float's precision, which is best for a central difference
_MOST_RETRIES = 256


def guarded(name: str, function: Callable[..., Any], arity: int) -> Rule:
    """The function always gets columns of one length, which it may overwrite. Its failures name it."""

    def rule(m: Any, *given: Any) -> np.ndarray:
        arguments = np.broadcast_arrays(*given[:arity]) if arity > 1 else [np.asarray(given[0])]
        try:
            return _called(function, arguments)
        except Exception as error:
            cause = f"{type(error).__name__}: {error}"
            raise RuntimeError(f"The primitive {name} failed on {_culprit(function, arguments)}. {cause}") from error

    return rule


def _called(function: Callable[..., Any], arguments: Any) -> np.ndarray:
    with np.errstate(all="ignore"):
        values = np.asarray(function(*(np.array(argument, float).ravel() for argument in arguments)))
    if values.dtype.kind == "c":
        values = np.where(values.imag == 0, values.real, np.nan)
    if values.dtype.kind not in "fiub" or values.size != arguments[0].size:
        raise TypeError(f"It must return a number for each row, not {values.dtype} of shape {values.shape}.")
    return values.astype(float, copy=False).reshape(arguments[0].shape)


def _culprit(function: Callable[..., Any], arguments: Any) -> str:
    """The first row that fails on its own, or else all of them."""
    rows = np.column_stack([np.ravel(argument) for argument in arguments])
    for row in rows[:_MOST_RETRIES]:
        try:
            _called(function, row)
        except Exception:
            return f"the arguments ({', '.join(f'{value:g}' for value in row)})"
    return f"the arguments {np.array2string(rows.T, threshold=12, separator=', ')}"


def difference(value: Rule, place: int) -> Rule:
    """The derivative by one argument, by a central difference."""

    def rule(m: Any, *given: Any) -> np.ndarray:
        size = np.abs(given[place])
        step = _STEP * (size + 0.01 * (np.max(size, initial=0.0, where=size < np.inf) or 100.0))
        before, after = given[:place], given[place + 1 : -1]
        above, below = (value(m, *before, given[place] + shift, *after) for shift in (step, -step))
        with np.errstate(all="ignore"):
            return (above - below) / (2 * step)

    return rule


class Lambdified:
    """A SymPy ``Lambda`` as SciPy evaluates it. Unlike what `lambdify` returns, it pickles."""

    def __init__(self, symbolic: Any) -> None:
        self.symbolic = symbolic

    @cached_property
    def _function(self) -> Callable[..., Any]:
        import sympy

        return sympy.lambdify(self.symbolic.variables, self.symbolic.expr, ["scipy", "numpy"], dummify=True)

    def __call__(self, *arguments: np.ndarray) -> np.ndarray:
        return self._function(*arguments)

    def __reduce__(self) -> tuple[Any, ...]:
        return Lambdified, (self.symbolic,)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Lambdified) and self.symbolic == other.symbolic

    def __hash__(self) -> int:
        return hash(self.symbolic)
