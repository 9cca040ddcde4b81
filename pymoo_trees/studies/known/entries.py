"""The keys `laws` and `systems` of a study: built-in ones by name or pattern, and the user's own."""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Iterator, Mapping
from fnmatch import fnmatchcase
from functools import partial
from numbers import Real
from typing import Any

import numpy as np

from pymoo_trees.datasets.known_laws import LAWS, REALISTIC_LAWS
from pymoo_trees.datasets.known_systems import SYSTEMS
from pymoo_trees.errors import InputError, check_amount, check_integer, unknown
from pymoo_trees.studies.keys import as_list, as_table, at_key, check_switch
from pymoo_trees.studies.known.draws import Known, Law, System
from pymoo_trees.studies.known.truth import form_of
from pymoo_trees.studies.sources import Loading, Source

_DRAWING = ("rows", "noise", "relative_noise")
_LEAST_ROWS = 8
_MOST_ROWS = 1_000_000
_PLAIN_RANGES = {f"x{at}": (1.0, 5.0) for at in range(4)}
_LAWS = {name: {"formula": formula, "ranges": _PLAIN_RANGES} for name, formula in LAWS.items()} | {
    name: {"formula": formula, "ranges": ranges, "log": True} for name, (formula, ranges) in REALISTIC_LAWS.items()
}
_SYSTEMS = {name: dict(zip(("rates", "starts", "duration"), parts, strict=True)) for name, parts in SYSTEMS.items()}


def find_laws(entries: Any) -> Iterator[tuple[str, Source]]:
    return _found(entries, "law", _LAWS, ("formula", "ranges", "log"), _law)


def find_systems(entries: Any) -> Iterator[tuple[str, Source]]:
    return _found(entries, "system", _SYSTEMS, ("rates", "starts", "duration"), _system)


def _found(
    entries: Any, kind: str, built_in: Mapping[str, Any], own: tuple[str, ...], make: Callable[[dict[str, Any]], Known]
) -> Iterator[tuple[str, Source]]:
    for entry in as_list(entries):
        entry = as_table(entry, ("name", *own, *_DRAWING)) if isinstance(entry, Mapping) else {"name": entry}
        pattern = entry.get("name")
        if not isinstance(pattern, str):
            raise InputError(f"Each {kind} needs a name, not {pattern!r}.")
        if entry.keys() & set(own):
            if missing := [key for key in own if key not in entry and key != "log"]:
                raise InputError(f"{pattern}: A {kind} of your own needs the key {missing[0]!r}.")
            tables = {pattern: entry}
        else:
            suffix = ", ".join(f"{key}={entry[key]}" for key in _DRAWING if key in entry)
            names = _matches(kind, pattern, built_in)
            tables = {f"{name}({suffix})" if suffix else name: built_in[name] | entry for name in names}
        for name, table in tables.items():
            with at_key(name):
                known = make(table)
                form_of(known.formulas, known.names)
            yield name, partial(_load, known)


def _matches(kind: str, pattern: str, names: Collection[str]) -> list[str]:
    if found := [name for name in names if fnmatchcase(name, pattern)]:
        return found
    raise unknown(kind, pattern, names)


def _load(known: Known, loading: Loading) -> Known:
    if loading.task == "classification":
        raise InputError("task is 'classification', but laws and systems have no classes.")
    return known.drawn(0)


def _law(table: dict[str, Any]) -> Law:
    with at_key("ranges"):
        ranges = as_table(table["ranges"])
    bounds = _numbers(list(ranges.values()), 2)
    log = table.get("log", False)
    check_switch("log", log)
    if bounds is None or not all(low < high and (low > 0 or not log) for low, high in bounds):
        above = ", both above 0" if log else ""
        raise InputError(f"ranges must give each column a lowest and a highest value{above}, not {ranges!r}.")
    formulas = _texts("formula", [table["formula"]])
    return Law("regression", formulas=formulas, names=tuple(ranges), ranges=bounds, log=log, **_drawing(table, 200))


def _system(table: dict[str, Any]) -> System:
    with at_key("rates"):
        rates = as_table(table["rates"])
    formulas = _texts("Each of rates", list(rates.values()))
    starts = _numbers(table["starts"], len(rates))
    if starts is None or len(starts) < 2:
        raise InputError(f"starts must list two or more starts, each with a number for each of {list(rates)}.")
    duration = table["duration"]
    if not (isinstance(duration, Real) and 0 < float(duration) < math.inf):
        raise InputError(f"duration must be a number above 0, not {duration!r}.")
    shape = {"names": tuple(rates), "starts": starts, "duration": float(duration)}
    return System("dynamics", formulas=formulas, **shape | _drawing(table, 150))


def _drawing(table: dict[str, Any], n_rows: int) -> dict[str, Any]:
    n_rows = table.get("rows", n_rows)
    check_integer("rows", n_rows, _LEAST_ROWS, _MOST_ROWS)
    noises = {key: table.get(key, 0.0) for key in _DRAWING[1:]}
    for key, value in noises.items():
        check_amount(key, value)
    return {"n_rows": int(n_rows)} | {key: float(value) for key, value in noises.items()}


def _texts(role: str, formulas: list[Any]) -> tuple[str, ...]:
    for formula in formulas:
        if not isinstance(formula, str):
            raise InputError(f"{role} must be text, not {formula!r}.")
    return tuple(formulas)


def _numbers(rows: Any, width: int) -> Any:
    """One or more rows of so many finite numbers, as tuples; or None."""
    try:
        array = np.array(rows, float)
    except (TypeError, ValueError):
        return None
    is_right = array.ndim == 2 and array.shape[1] == width and np.isfinite(array).all()
    return tuple(map(tuple, array.tolist())) if is_right else None
