"""A user's Python function, and its derivatives, as rules."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from pymoo_trees.functions.op import Rule

_STEP = 6e-6  # the cube root of a float's precision, which is best for a central difference
_MOST_RETRIES = 256


class Guarded:
    """As a rule, it gives the function columns of one length, which it may overwrite. Its failures name it."""

    def __init__(self, name: str, function: Callable[..., Any], arity: int) -> None:
        self.name, self.function, self.arity = name, function, arity

    def __call__(self, m: Any, *given: Any) -> np.ndarray:
        arguments = np.broadcast_arrays(*given[: self.arity])
        with np.errstate(all="ignore"):
            values = self.on_columns([np.array(argument, float).ravel() for argument in arguments])
        return np.array(values, float).reshape(arguments[0].shape)

    def on_columns(self, columns: Sequence[np.ndarray]) -> np.ndarray:
        try:
            return self._checked(columns)
        except Exception as error:
            where = self._culprit(np.column_stack(columns))
            raise RuntimeError(f"The primitive {self.name} failed on the arguments {where}: {error!r}") from error

    def _checked(self, columns: Sequence[np.ndarray]) -> np.ndarray:
        values = np.asarray(self.function(*columns))
        if values.shape == columns[0].shape and values.dtype.kind in "fiub":
            return values
        if values.dtype.kind not in "fiubc" or values.size != columns[0].size:
            raise TypeError(f"It must return a number for each row, not {values.dtype} of shape {values.shape}.")
        return np.where(values.imag == 0, values.real, np.nan).ravel()

    def _culprit(self, rows: np.ndarray) -> str:
        """The first row that fails on its own, or else all of them."""
        for row in rows[:_MOST_RETRIES]:
            try:
                self._checked(list(row[:, None].copy()))
            except Exception:
                return f"({', '.join(f'{value:g}' for value in row)})"
        return np.array2string(rows.T, threshold=12, separator=", ")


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
