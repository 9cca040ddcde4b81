"""All that is known of one function."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum
from functools import reduce
from typing import Any

import numpy as np

from pymoo_trees.functions.namespaces import ARRAYS, NUMBERS

Rule = Callable[..., Any]
"""Its first argument is a namespace of elementary functions, so one rule serves arrays and compiled code alike."""


class UnitRule(Enum):
    """What a function asks of an argument's unit, or says of its result's."""

    PURE = "none"
    SAME = "that of the others which are so marked"
    ANY = "any"
    REFERENCE = "any, over a reference unit, which only shifts the result"


@dataclass(frozen=True, eq=False)
class Op:
    """A function of any number of arguments.

    Attributes
    ----------
    value, partials
        `value` takes the arguments. Each of `partials`, one for each argument, takes the arguments and then the value.
    price
        In nats.
    spellings
        By language: a function's name there, or a template such as ``"{0} < {1}"``. For ONNX it may be a rule.
    definition
        The same function in terms of others, for the back ends that have no spelling for it.
    is_shorthand
        Whether only trees hold it. A formula holds its definition instead.
    is_associative, selects
        Whether it takes any number of arguments in a formula, and whether its value is always one of them.
    trend
        1 for each argument that it never falls with, and -1 for each that it never rises with; empty if that does not
        hold for all. An even function's is that on the positive side.
    bounds
        Its `Interval` from those of its arguments, unless that follows from `trend` or from `definition`.
    parity, period
        1 if it is even and -1 if it is odd. The period is 0 if there is none.
    jumps
        The places of the arguments in which it is not continuous.
    conditions, gives_truth
        The places of the arguments that it reads as true, if above 0, or false; and whether it gives only 1 and 0.
    units
        For each argument and then for the result. Empty is all pure. Products and powers have their own algebra.
    """

    name: str
    value: Rule = field(repr=False)
    partials: tuple[Rule, ...] = field(repr=False)
    price: float
    spellings: Mapping[str, Any] = field(default_factory=dict, repr=False)
    definition: Rule | None = field(default=None, repr=False)
    is_shorthand: bool = False
    is_associative: bool = False
    selects: bool = False
    trend: tuple[int, ...] = ()
    bounds: Rule | None = field(default=None, repr=False)
    parity: int = 0
    period: float = 0.0
    jumps: tuple[int, ...] = ()
    conditions: tuple[int, ...] = ()
    gives_truth: bool = False
    units: tuple[UnitRule, ...] = ()

    @property
    def arity(self) -> int:
        return len(self.partials)

    @property
    def kind(self) -> str:
        """What a formula's node holds, and `OPS` looks up."""
        return self.name

    @property
    def is_comparison(self) -> bool:
        return self.gives_truth and not self.conditions

    @property
    def has_threshold(self) -> bool:
        """Whether it jumps at one point: where its first argument passes the second in a comparison, or else 0."""
        return bool(self.conditions or (self.jumps and self.trend and (self.gives_truth or self.parity)))

    def evaluate(self, *arguments: Any) -> Any:
        if self.is_associative:
            return reduce(lambda left, right: self.value(ARRAYS, left, right), arguments)
        return self.value(ARRAYS, *arguments)

    def at(self, *numbers: float) -> float:
        """The value at one point: NaN or infinite where there is no other."""
        with np.errstate(all="ignore"):
            if self.is_associative:
                return float(self.evaluate(*numbers))
            return float(self.value(NUMBERS, *map(np.float64, numbers)))

    def partial(self, place: int, arguments: Sequence[Any], value: Any) -> Any:
        """The derivative by one argument, on arrays. It is 0 at a jump, and need not be finite at a domain's edge."""
        if self.is_associative:
            others = self.evaluate(*arguments[:place], *arguments[place + 1 :])
            return self.partials[0](ARRAYS, arguments[place], others, value)
        return self.partials[place](ARRAYS, *arguments, value)

    def spelling(self, *languages: str) -> Any:
        """That of the first of these languages to have an entry. None if it is lacking."""
        return next((self.spellings[language] for language in languages if language in self.spellings), None)

    def unit_rules(self, n_arguments: int) -> tuple[Sequence[UnitRule], UnitRule]:
        """For each of so many arguments, and for the result."""
        *arguments, result = self.units or (UnitRule.PURE, UnitRule.PURE)
        return arguments + arguments[-1:] * (n_arguments - len(arguments)), result


class UserKind(str):
    """The name of a user's function in a formula. It carries the function, so formulas need no list of their own."""

    op: Op

    def __eq__(self, other: object) -> bool:
        return type(other) is UserKind and str.__eq__(self, other)  # a built-in function may have the same name

    def __ne__(self, other: object) -> bool:
        return not self == other

    __hash__ = str.__hash__


class OpTable(dict[str, Op]):
    """Lists the built-in functions, and finds users' as well."""

    def __missing__(self, kind: str) -> Op:
        if not isinstance(kind, UserKind):
            raise KeyError(kind)
        return kind.op
