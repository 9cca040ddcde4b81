"""All that is known of one function."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np

Rule = Callable[..., Any]
"""Its first argument holds elementary functions by NumPy's names, so one rule serves arrays and compiled code alike."""


@dataclass(frozen=True)
class Op:
    """`value` takes the arguments. Each of `partials`, one for each argument, takes the arguments and then the value.

    `price` is in nats. A function that `is_associative` takes any number of arguments in a formula.
    """

    name: str
    value: Rule
    partials: tuple[Rule, ...]
    price: float
    is_associative: bool = False

    @property
    def arity(self) -> int:
        return len(self.partials)

    def evaluate(self, *arguments: Any) -> Any:
        if self.is_associative:
            return reduce(lambda left, right: self.value(np, left, right), arguments)
        return self.value(np, *arguments)

    def partial(self, place: int, arguments: Sequence[Any], value: Any) -> Any:
        """The derivative by one argument, on arrays."""
        if self.is_associative:
            others = self.evaluate(*arguments[:place], *arguments[place + 1 :])
            return self.partials[0](np, arguments[place], others, value)
        return self.partials[place](np, *arguments, value)
