"""Objectives with no unit, for those of pymoo's algorithms that weigh one objective against another.

The population's F stays in the user's units. Only the part that compares individuals sees it rescaled.
"""

from typing import Any

import numpy as np
from pymoo.core.population import Population

from pymoo_trees.kernels.runtime.workspace import FAILED

# The other survivals normalise for themselves, or work with reference points in the user's units.
_WEIGHING = {f"pymoo.algorithms.moo.{name}" for name in ("age", "age2", "ctaea", "nsga3", "rvea", "spea2")}


def weigh_without_units(algorithm: Any) -> None:
    if type(getattr(algorithm, "survival", None)).__module__ in _WEIGHING:
        algorithm.survival = _UnitFreeSurvival(algorithm.survival)
    if not isinstance(getattr(algorithm, "decomposition", None), _UnitFree | None):
        algorithm.decomposition = _UnitFreeDecomposition(algorithm.decomposition)


class _UnitFree:
    """Stands in for a `part`. An objective's unit is its typical distance from the best, where it is first seen."""

    part: Any = None

    def __init__(self, part: Any) -> None:
        self.part = part
        self.units: Any = None

    def _rescaled(self, F: np.ndarray) -> np.ndarray:
        if self.units is None:
            sound = F[(F < FAILED).all(axis=1)]
            self.units = np.array([_typical_excess(values) for values in sound.T])
        return np.where(F < FAILED, F / self.units, FAILED)

    def __getattr__(self, name: str) -> Any:
        return getattr(self.part, name)

    def get_state(self) -> dict[str, Any]:
        return {"units": self.units}

    def set_state(self, state: dict[str, Any]) -> None:
        self.units = state["units"]


class _UnitFreeDecomposition(_UnitFree):
    def do(self, F: np.ndarray, weights: np.ndarray, ideal_point: np.ndarray) -> np.ndarray:
        return self.part.do(self._rescaled(F), weights, ideal_point=self._rescaled(ideal_point))


class _UnitFreeSurvival(_UnitFree):
    @property
    def opt(self) -> Any:
        return self.part.opt

    @opt.setter
    def opt(self, value: Any) -> None:
        self.part.opt = value

    def do(self, problem: Any, *args: Any, **kwargs: Any) -> Any:
        """C-TAEA gives two populations."""
        members = Population.create(*(one for pop in args if isinstance(pop, Population) for one in pop))
        F = members.get("F")
        members.set("F", self._rescaled(F))
        try:
            return self.part.do(problem, *args, **kwargs)
        finally:
            members.set("F", F)


def _typical_excess(values: np.ndarray) -> float:
    excess = values - values.min(initial=FAILED)
    return float(np.median(excess[excess > 0])) if excess.any() else 1.0
