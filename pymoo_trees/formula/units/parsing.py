"""Units as people write them. pint is asked only about single names, since it would work out ``m**9**9**9``."""

from __future__ import annotations

import math
import re
import reprlib
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache, lru_cache
from typing import Any

from pymoo_trees.errors import InputError

MAX_LENGTH, MAX_POWER = 100, 24
PURE = "dimensionless"
_SUPERSCRIPTS = str.maketrans("⁰¹²³⁴⁵⁶⁷⁸⁹⁻\N{MINUS SIGN}", "0123456789--")
_NUMBER = r"[-+]?[0-9]+(?:\.[0-9]+)?"
_POWER = re.compile(rf"\s*(?:\^|\*\*)\s*(?:({_NUMBER})|\(({_NUMBER})(?:/([1-9][0-9]*))?\))|(-?[0-9]+)")
_NAME = re.compile(r"°?[^\W\d]\w*|[°%‰]|1(?![0-9.])")
_JOINT = re.compile(r"\s*([*/·⋅]?)\s*")


@dataclass(frozen=True)
class Unit:
    """`powers` are those of the names in `text`, and `dimensions` those of length, time and so on.

    `log_size` is the logarithm of the unit's size in pint's root units.
    """

    text: str
    powers: Mapping[str, float]
    dimensions: Mapping[str, float]
    log_size: float


def parse_unit(text: object, owner: str) -> Unit:
    """`owner` says, in a message, whose unit it is."""
    if not isinstance(text, str):
        raise InputError(f"The unit of {owner} must be text, such as 'm/s', not {reprlib.repr(text)}.")
    try:
        if len(text) > MAX_LENGTH:
            raise InputError(f"it is past the limit of {MAX_LENGTH} characters.")
        powers = _powers(text.strip().translate(_SUPERSCRIPTS))
    except InputError as error:
        raise InputError(f"Cannot use {reprlib.repr(text)} as the unit of {owner}: {error}") from None
    dimensions: dict[str, float] = {}
    for name, power in powers.items():
        for dimension, own in _named(name)[0].items():
            dimensions[dimension] = dimensions.get(dimension, 0.0) + power * own
    log_size = sum(power * _named(name)[1] for name, power in powers.items())
    return Unit(" ".join(text.split()) or PURE, powers, dimensions, log_size)


def unit_text(powers: Mapping[str, float]) -> str:
    """Text that both `parse_unit` and pint read."""

    def factors(sign: int) -> list[str]:
        sizes = {name: f"{sign * power:.6f}".rstrip("0").rstrip(".") for name, power in powers.items()}
        return [name if size == "1" else f"{name}**{size}" for name, size in sizes.items() if float(size) > 0]

    above, below = "*".join(factors(1)), factors(-1)
    if not below:
        return above or PURE
    return f"{above or 1}/{below[0]}" if len(below) == 1 else f"{above or 1}/({'*'.join(below)})"


def _powers(text: str) -> dict[str, float]:
    powers, end = _product(text, 0) if text else ({}, 0)
    if end < len(text):
        raise InputError("a bracket is closed that was not opened.")
    if any(abs(power) > MAX_POWER for power in powers.values()):
        raise InputError(f"a power is past the limit of {MAX_POWER}.")
    return {name: power for name, power in powers.items() if power and name not in ("1", PURE)}


def _product(text: str, at: int) -> tuple[dict[str, float], int]:
    """The powers of the names up to the end or a closing bracket, and where that is."""
    powers: Any = Counter()
    joint = "*"
    while True:
        inner, at = _factor(text, at)
        powers.update({name: -power if joint == "/" else power for name, power in inner.items()})
        gap = _JOINT.match(text, at)
        assert gap is not None
        if not gap[1] and text[gap.end() : gap.end() + 1] in ("", ")"):
            return powers, gap.end()
        if joint == "/" and gap[1] not in ("*", "/"):
            raise InputError("it is not clear how much of it is divided by. Use brackets, as in 'J/(kg K)'.")
        joint, at = gap[1], gap.end()


def _factor(text: str, at: int) -> tuple[dict[str, float], int]:
    if text.startswith("(", at):
        powers, at = _product(text, at + 1)
        if not text.startswith(")", at):
            raise InputError("a bracket is not closed.")
        at += 1
    elif word := _NAME.match(text, at):
        name = word[0] if word[0] == "1" or _is_known(word[0]) else word[0].rstrip("0123456789")
        if name not in ("1", PURE):
            _named(name)
        powers, at = {name: 1.0}, at + len(name)
    else:
        raise InputError("write names of units with *, / and powers, as in 'kg*m/s^2'.")
    if not (raised := _POWER.match(text, at)):
        return powers, at
    exponent = float(raised[1] or raised[2] or raised[4]) / float(raised[3] or 1)
    return {name: power * exponent for name, power in powers.items()}, raised.end()


@cache
def _registry() -> Any:
    import pint

    return pint.UnitRegistry()


def _is_known(name: str) -> bool:
    return bool(_registry().parse_unit_name(_spelled(name)))


def _spelled(name: str) -> str:
    return {"°": "degree", "%": "percent", "‰": "permille"}.get(name, name)


@lru_cache(1024)
def _named(name: str) -> tuple[dict[str, float], float]:
    """One unit's dimensions, and the logarithm of its size."""
    import pint

    if not _is_known(name):
        raise InputError(f"there is no unit {name!r}. A column that is left out may have any unit.")
    registry = _registry()
    try:
        unit = registry.UnitsContainer({registry.get_name(_spelled(name)): 1})
        zero, one = (registry.Quantity(value, unit).to_root_units().magnitude for value in (0.0, 1.0))
    except pint.PintError:  # such as a prefix on a unit with an offset
        zero = one = math.nan
    if zero != 0 or not one > 0:
        raise InputError(
            f"the scale of {name!r} does not start at 0, so products and powers of it mean nothing. Convert the values,"
            " as from °C to K. For a difference of temperatures, write K or delta_degC."
        )
    return dict(registry.get_dimensionality(unit)), math.log(one)
