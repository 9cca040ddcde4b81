"""A formula's fitted constants."""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate

import numpy as np


@dataclass(frozen=True)
class Parameter:
    """A number to fit or, with a `column`, one for each of that column's `levels`. Fixed numbers stay in the formula.

    `shrinkage` pulls each value towards 0, as strongly as so many rows of weight 1 with a slope of 1 would. A bound is
    one number, or one for each level.
    """

    name: str
    column: int | None = None
    levels: tuple[str, ...] = ()
    low: float | tuple[float, ...] = -math.inf
    high: float | tuple[float, ...] = math.inf
    shrinkage: float = 0.0

    @property
    def is_plain(self) -> bool:
        """Whether it is one value, with neither bounds nor shrinkage."""
        return self.column is None and (self.low, self.high, self.shrinkage) == (-math.inf, math.inf, 0.0)

    @property
    def labels(self) -> list[str]:
        return [f"{self.name}[{level}]" for level in self.levels] or [self.name]


@dataclass(frozen=True, eq=False)
class Parameters:
    """`values` holds the values of all `constants`, end to end."""

    constants: tuple[Parameter, ...]
    values: np.ndarray

    @classmethod
    def of(cls, pairs: Iterable[tuple[Parameter, float | np.ndarray]]) -> Parameters:
        pairs = list(pairs)
        constants = tuple(constant for constant, _ in pairs)
        parameters = cls(constants, np.empty(sum(len(constant.levels) or 1 for constant in constants)))
        for span, (_, value) in zip(parameters.spans, pairs, strict=True):
            parameters.values[span] = value
        return parameters

    @cached_property
    def spans(self) -> list[slice]:
        """Where each constant's values are."""
        ends = list(accumulate(len(constant.levels) or 1 for constant in self.constants))
        return [slice(start, end) for start, end in zip([0, *ends], ends, strict=False)]

    @property
    def labels(self) -> list[str]:
        return [label for constant in self.constants for label in constant.labels]

    @property
    def are_ridge(self) -> bool:
        """Whether they are a ridge regression's: all are shrunken but for its level, and some are slopes."""
        shrunken = [each for each in self.constants if each.shrinkage]
        return len(shrunken) >= len(self.constants) - 1 and any(each.column is None for each in shrunken)

    def items(self) -> list[tuple[Parameter, np.ndarray]]:
        return [(constant, self.values[span]) for constant, span in zip(self.constants, self.spans, strict=True)]

    def each(self, field: str) -> np.ndarray:
        """A field of `Parameter`, for each value."""
        values = np.empty(len(self.values))
        for constant, span in zip(self.constants, self.spans, strict=True):
            values[span] = getattr(constant, field)
        return values

    def at(self, values: np.ndarray) -> Parameters:
        return replace(self, values=np.asarray(values, float))
