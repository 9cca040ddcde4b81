"""Dropping offspring that exist already."""

import zlib
from typing import Any

import numpy as np
from pymoo.core.duplicate import DuplicateElimination

from pymoo_trees.operators.population import genomes_of


class TreeDuplicateElimination(DuplicateElimination):
    """Drops offspring that repeat one another or the population. With `remember`, also any seen earlier in the run."""

    def __init__(self, remember: bool = False) -> None:
        super().__init__()
        self.remember = remember
        self._seen: set[int] = set()

    def do(self, pop: Any, *others: Any, **kwargs: Any) -> Any:
        kept = super().do(pop, *others, **kwargs)
        # The first population comes alone. pymoo never refills it, and C-TAEA loops for ever on a short one.
        return kept if others or kwargs or (len(pop) and pop[0].evaluated) else pop

    def _do(self, pop: Any, other: Any, is_duplicate: np.ndarray) -> np.ndarray:
        keys: list[Any] = [genome._data for genome in genomes_of(pop)]
        if other is not None:
            known = {genome._data for genome in genomes_of(other)}
            return np.array([key in known for key in keys])
        seen = self._seen if self.remember else set()
        for at, key in enumerate([zlib.crc32(key) | len(key) << 32 for key in keys] if self.remember else keys):
            is_duplicate[at] = key in seen  # a checksum, unlike Python's hash, is the same after a checkpoint
            seen.add(key)
        return is_duplicate

    def get_state(self) -> dict[str, Any]:
        return {"seen": np.sort(np.fromiter(self._seen, np.int64))}

    def set_state(self, state: dict[str, Any]) -> None:
        self._seen = set(np.asarray(state["seen"]).tolist())
