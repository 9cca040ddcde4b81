"""Indicators of stored fronts. They are taken when tables are made, so that a data set's runs share one reference."""

import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from pymoo.indicators.hv import HV
from pymoo.indicators.igd_plus import IGDPlus
from pymoo.util.nds.non_dominated_sorting import NonDominatedSorting

from pymoo_trees.errors import InputError, unknown
from pymoo_trees.studies.keys import at_key

SIDES = ("train", "test")


def ref_point_of(ref_point: Any, dataset: str, axes: Sequence[str] | int) -> np.ndarray | None:
    """The point that the user set for this data set, if any: one for all, or a table by name."""
    given = ref_point.get(dataset) if isinstance(ref_point, Mapping) else ref_point
    if given is None:
        return None
    count = axes if isinstance(axes, int) else len(axes)
    try:
        point = np.asarray(given, dtype=float)
    except (TypeError, ValueError):
        point = np.empty(0)
    if point.shape != (count,) or not np.isfinite(point).all():
        raise InputError(f"ref_point: {dataset} needs {count} finite numbers, one for each objective, not {given!r}.")
    return point


def check_ref_names(ref_point: Any, datasets: Sequence[str]) -> None:
    if not isinstance(ref_point, Mapping):
        return
    with at_key("ref_point"):
        for name in ref_point:
            if name not in datasets:
                raise unknown("data set", name, datasets)


class Volumes:
    """The hypervolumes of one data set's runs, and their IGD+ (Ishibuchi et al., 2015)."""

    def __init__(self, name: str, records: list[dict[str, Any]], constant_error: float | None, ref_point: Any) -> None:
        # An algorithm's objectives, if there is one; estimators are measured on error and size.
        own = (record["axes"] for record in records if "algorithm" in record["settings"])
        self.axes: list[str] = next(own, records[0]["axes"])
        self.has_table = constant_error is not None
        self._fronts = {side: self._pooled(records, side) for side in SIDES}
        given = ref_point_of(ref_point, name, self.axes)
        self.ref_point = self._beyond(constant_error) if given is None else given
        self._indicator = HV(ref_point=self.ref_point)
        self._best_known = {side: self._best_of(self._fronts[side]) for side in SIDES}
        if given is not None and not any(self.of_front(record, "train") > 0 for record in records):
            point = ", ".join(f"{axis} {value:g}" for axis, value in zip(self.axes, given, strict=True))
            warnings.warn(f"ref_point: no front on {name} gets below {point}, so its hypervolumes are 0.", stacklevel=1)

    def of_front(self, record: dict[str, Any], side: str) -> float:
        points = self._points(record, side)
        return np.nan if points is None else self._volume(points)

    def indicators(self, record: dict[str, Any], side: str) -> dict[str, float]:
        points = self._points(record, side)
        if points is None:
            return {}
        scaled = self._scaled(points, side)
        best_known = self._best_known[side]
        return {
            f"{side}_hv": self._volume(points),
            f"{side}_hv_normalized": HV(ref_point=np.ones(len(self.axes)))(scaled),
            f"{side}_igd_plus": IGDPlus(self._scaled(best_known, side))(scaled) if len(best_known) else np.nan,
        }

    def by_generation(self, record: dict[str, Any]) -> np.ndarray:
        n_evals = record["history"]["n_evals"]
        if "improvements" not in record or record["axes"] != self.axes:
            return np.full(len(n_evals), np.nan)
        found = np.array(record["improvements"], dtype=float).reshape(-1, len(self.axes) + 1)
        found = found[np.argsort(found[:, -1], kind="stable")]
        counts, positions = np.unique(np.searchsorted(found[:, -1], n_evals, side="right"), return_inverse=True)
        return np.array([self._volume(found[:count, :-1]) for count in counts])[positions]

    def _volume(self, points: np.ndarray) -> float:
        inside = points[(points < self.ref_point).all(axis=1)]
        return float(self._indicator(inside)) if len(inside) else 0.0

    def _scaled(self, points: np.ndarray, side: str) -> np.ndarray:
        """From 0 at the origin, or at any lower value that was reached, to 1 at the reference point or beyond it."""
        lowest = self._best_known[side].min(axis=0, initial=0)
        with np.errstate(all="ignore"):
            return np.where(points < self.ref_point, (points - lowest) / (self.ref_point - lowest), 1.0)

    def _best_of(self, points: np.ndarray) -> np.ndarray:
        points = np.unique(points[(points < self.ref_point).all(axis=1)], axis=0)
        return points[NonDominatedSorting().do(points, only_non_dominated_front=True)] if len(points) else points

    def _pooled(self, records: list[dict[str, Any]], side: str) -> np.ndarray:
        fronts = [self._points(record, side) for record in records]
        points = np.vstack([np.empty((0, len(self.axes))), *(front for front in fronts if front is not None)])
        return points[np.isfinite(points).all(axis=1)]

    def _points(self, record: dict[str, Any], side: str) -> np.ndarray | None:
        if side == "test" and not (self.has_table and "error" in self.axes):
            return None
        names = [f"{side}_error" if name == "error" and self.has_table else name for name in self.axes]
        if not record["front"].keys() >= set(names):
            return None
        return np.array([record["front"][name] for name in names], dtype=float).T

    def _beyond(self, constant_error: float | None) -> np.ndarray:
        """A tenth beyond the worst training value on any front, or for the error, beyond a constant prediction's."""
        points = self._fronts["train"]
        worst = points.max(axis=0) if len(points) else np.zeros(len(self.axes))
        margin = worst - points.min(axis=0, initial=0)
        if constant_error is not None and "error" in self.axes:
            worst[self.axes.index("error")] = margin[self.axes.index("error")] = constant_error
        return worst + 0.1 * np.where(margin > 0, margin, 1.0)
