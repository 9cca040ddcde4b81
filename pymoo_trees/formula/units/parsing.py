"""Units as people write them, read by pint behind a guard: left alone, it would work out ``m**9**9**9``."""

from __future__ import annotations

import math
import re
import reprlib
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache, lru_cache
from itertools import accumulate
from typing import Any

from pymoo_trees.errors import InputError

MAX_LENGTH, MAX_POWER = 100, 24
PURE = "dimensionless"
_SUPERSCRIPTS = str.maketrans("⁰¹²³⁴⁵⁶⁷⁸⁹⁻\N{MINUS SIGN}⋅", "0123456789--·")
_NUMBER = r"[-+]?(?:0|[1-9][0-9]*)(?:\.[0-9]+)?"
_NAME = re.compile(r"(°?[^\W\d]\w*|[°%‰])")
_BARE_POWER = re.compile(r"(?<=[u)])(-?[0-9]+)")
# The guard sees each name as u. Any number but 1 is a power, and no power is raised again without brackets.
_POWER = rf"(?: ?(?:\^|\*\*) ?(?:{_NUMBER}|\({_NUMBER}(?:/[1-9][0-9]*)?\)))?"
_FACTOR = rf"\(*[u1]{_POWER}(?: ?\){_POWER})*"
_PRODUCT = re.compile(rf"{_FACTOR}(?:(?: ?[*/·] ?| ){_FACTOR})*")
_LOOSE_DIVISOR = re.compile(rf"/ ?(?:[u1]|\([^()]*\)){_POWER}[ ·]+[u(]")

# pint puts any prefix before any symbol, so that cfm is a centifermi and ppt a picopint. People prefix only these.
_METRIC = re.compile(
    "meter(_Hg|_H2O)?|gram|second|ampere(_hour)?|kelvin|mole|molar|candela|radian|steradian|hertz|newton|pascal|joule"
    "|watt(_hour)?|coulomb|volt(_ampere)?|farad|ohm|siemens|weber|tesla|henry|lumen|lux|becquerel|gray|sievert|katal"
    "|liter|metric_ton|electron_volt|dalton|bar|barn|torr|calorie|poise|stokes|gauss|oersted|curie|rem|parsec|year"
    "|light_year|arcsecond|galileo|byte|bit|baud|enzyme_unit|strain|force_gram|tonne_of_oil_equivalent"
)
# Symbols that commonly stand for something other than pint takes them for.
_MISLEADING = re.compile(r".?Pas|Nm|Tm|AU|PS|MT|mt|kt|gr|mils?|pH|pcs|pt|pp|bp|cps?|dpi|fl|rads|sv|k|[mkMG]b|[mp]a")
_MISREAD = {
    r"(°|\bdeg[a-z]*) [CFK]\b": "that would be an angle times another unit. For a temperature, use K.",
    r"\bms ?(\^|\*\*)? ?\(?-": "ms is a millisecond. Write 'm s-1' for metres per second, or else '1/ms'.",
    r"W ?/ ?\(?mK\b": "mK is a millikelvin. Write 'W/(m K)' for watts per metre and kelvin.",
}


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
        powers = _powers(" ".join(text.split()).translate(_SUPERSCRIPTS))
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

    above = "*".join(factors(1))
    below = factors(-1)
    if not below:
        return above or PURE
    return f"{above or 1}/{below[0]}" if len(below) == 1 else f"{above or 1}/({'*'.join(below)})"


def _powers(text: str) -> dict[str, float]:
    from pint.util import ParserHelper

    for pattern, cause in _MISREAD.items():
        if re.search(pattern, text):
            raise InputError(cause)
    names = []

    def masked(word: re.Match[str]) -> str:
        name = word[0] if _is_known(word[0]) else word[0].rstrip("0123456789")
        if name != PURE:
            _named(name)
        names.append(name)
        return "u" + word[0].removeprefix(name)

    shape = _BARE_POWER.sub(r"^\1", _NAME.sub(masked, text or "1"))
    if not _PRODUCT.fullmatch(shape):
        raise InputError("write names of units with *, / and powers, as in 'kg*m/s^2'.")
    depths = list(accumulate((sign == "(") - (sign == ")") for sign in shape))
    if depths[-1] or min(depths) < 0:
        raise InputError("a bracket is not closed, or was not opened.")
    if _LOOSE_DIVISOR.search(shape):
        raise InputError("it is not clear how much of it is divided by. Use brackets, as in 'J/(kg K)'.")
    symbols = iter(f"u{names.index(name)}" for name in names)
    numbered = re.sub("u", lambda _: next(symbols), shape)
    parsed: Any = ParserHelper.from_string(numbered)
    powers = {names[int(symbol[1:])]: float(power) for symbol, power in parsed.items()}
    if any(abs(power) > MAX_POWER for power in powers.values()):
        raise InputError(f"a power is past the limit of {MAX_POWER}.")
    return {name: power for name, power in powers.items() if power and name != PURE}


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
    prefix, base, _ = registry.parse_unit_name(_spelled(name))[0]
    is_stray_prefix = not (name.startswith(prefix) or _METRIC.fullmatch(base))
    if is_stray_prefix or _MISLEADING.fullmatch(name):
        raise InputError(
            f"{name!r} would be read as {prefix}{base}. Write the name in full, and a product as in 'N*m'."
        )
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
