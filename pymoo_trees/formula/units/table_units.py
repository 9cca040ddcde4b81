"""The units of a table's columns and targets."""

from __future__ import annotations

import reprlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from pymoo_trees.errors import InputError, unknown
from pymoo_trees.formula.units.parsing import PURE, Unit, parse_unit, unit_text

TOLERANCE = 1e-7  # powers that differ by less are equal


@dataclass(frozen=True, eq=False)
class TableUnits:
    """None is a unit that was left out, and may be anything.

    As a vector, a unit has its `n_dimensions` powers, then the logarithm of its size, then the powers of its names.
    So multiplying quantities adds their vectors.
    """

    columns: tuple[Unit | None, ...]
    targets: tuple[Unit | None, ...]

    @classmethod
    def given(cls, units: Any, target_units: Any, columns: Sequence[str], targets: Sequence[str]) -> TableUnits:
        """From a user's settings."""
        if isinstance(target_units, str):
            target_units = [target_units] * len(targets)
        return cls(_parsed(units, columns, "units", "column"), _parsed(target_units, targets, "target_units", "target"))

    @cached_property
    def _axes(self) -> tuple[list[str], list[str]]:
        known = [unit for unit in (*self.targets, *self.columns) if unit]
        dimensions = sorted({dimension for unit in known for dimension in unit.dimensions})
        return dimensions, list(dict.fromkeys(name for unit in known for name in unit.powers))

    @property
    def n_dimensions(self) -> int:
        return len(self._axes[0])

    @property
    def width(self) -> int:
        return self.n_dimensions + 1 + len(self._axes[1])

    def vector(self, unit: Unit) -> np.ndarray:
        dimensions, names = self._axes
        powers = [unit.powers.get(name, 0.0) for name in names]
        return np.array([*(unit.dimensions.get(each, 0.0) for each in dimensions), unit.log_size, *powers])

    def is_pure(self, vector: np.ndarray) -> bool:
        """Whether this is the unit of a plain number, as J/(N*m) is and cm/m is not."""
        return bool(abs(vector[: self.n_dimensions + 1]).max() < TOLERANCE)

    def text(self, vector: np.ndarray) -> str:
        """In the names that the user wrote."""
        powers = dict(zip(self._axes[1], vector[self.n_dimensions + 1 : self.width].tolist(), strict=True))
        return PURE if self.is_pure(vector) else unit_text(powers)


def _parsed(given: Any, names: Sequence[str], setting: str, kind: str) -> tuple[Unit | None, ...]:
    if isinstance(given, list | tuple) and len(given) == len(names):
        given = dict(zip(names, given, strict=True))
    if not isinstance(given, Mapping | None):
        raise InputError(
            f"{setting} must be a dict such as {{{names[0]!r}: 'm/s'}}, or a list with a unit for each of the"
            f" {len(names)} {kind}(s), not {reprlib.repr(given)}."
        )
    found: dict[str, Unit | None] = dict.fromkeys(names)
    for key, text in (given or {}).items():
        if (name := key if isinstance(key, str) else f"x{key}") not in found:
            raise unknown(f"{kind} in {setting}", key, names)
        found[name] = None if text is None else parse_unit(text, f"the {kind} {name!r}")
    return tuple(found.values())
