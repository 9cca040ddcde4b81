"""Dropping offspring that exist already."""

import zlib
from collections.abc import Sequence
from typing import Any

import numpy as np
from pymoo.core.duplicate import DuplicateElimination

from pymoo_trees.operators.population import genomes_of
from pymoo_trees.trees.genome import Genome, nodes_of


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
        if other is not None:
            known = set(genomes_of(other))
            return np.array([genome in known for genome in genomes_of(pop)])
        is_duplicate[:] = True
        is_duplicate[self.new_places(genomes_of(pop), self._seen if self.remember else set())] = False
        return is_duplicate

    def known_keys(self, genomes: Sequence[Genome]) -> set[Any]:
        """What `new_places` needs to know of a population."""
        return self._seen if self.remember else set(genomes)

    def new_places(self, genomes: Sequence[Genome], known: set[Any]) -> list[int]:
        """Of the genomes that were not known, as they are from now on."""
        keys: list[Any] = list(genomes)
        if self.remember:  # a checksum, unlike Python's hash, is the same after a checkpoint
            keys = [zlib.crc32(nodes.data) | nodes.nbytes << 32 for nodes in map(nodes_of, genomes)]
        places = []
        for at, key in enumerate(keys):
            if key not in known:
                known.add(key)
                places.append(at)
        return places

    def get_state(self) -> dict[str, Any]:
        return {"seen": np.sort(np.fromiter(self._seen, np.int64))}

    def set_state(self, state: dict[str, Any]) -> None:
        self._seen = set(np.asarray(state["seen"]).tolist())
