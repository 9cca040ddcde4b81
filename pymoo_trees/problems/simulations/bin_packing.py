"""A rule for packing items into bins as they come."""

from typing import Any

import numpy as np

from pymoo_trees.errors import check_integer
from pymoo_trees.problems.simulations.instances import LOWEST, InstanceProblem, Rule
from pymoo_trees.trees.modular import ModularTrees

CAPACITY, SMALLEST, LARGEST = 30, 6, 15
N_ITEMS = 120


class BinPacking(InstanceProblem):
    """Each item goes into the bin, open or new, that scores highest for the `item` and the `gap` that it would leave.

    Both are in tenths of a bin. The cost is the bins used, over the fewest that could hold the items' volume.
    Best fit is ``-gap``.
    """

    def __init__(
        self, space: ModularTrees | None = None, seed: int = 0, n_instances: int = 32, **keywords: Any
    ) -> None:
        check_integer("n_instances", n_instances, 1)
        space = space or ModularTrees(n_trees=1, functions=["add", "sub", "mul", "div", "max", "min"])
        super().__init__(space, ["item", "gap"], n_obj=2, **keywords)
        self.items = np.random.default_rng(seed).integers(SMALLEST, LARGEST + 1, (N_ITEMS, n_instances))

    def costs(self, rule: Rule) -> np.ndarray:
        # Sizes are whole numbers, so the rule is asked once about each item and each room that a bin may have.
        item, room = np.mgrid[: LARGEST + 1, : CAPACITY + 1]
        scores = np.fmax(rule(10 * item / CAPACITY, 10 * (room - item) / CAPACITY), LOWEST)
        scores = np.where(room >= item, scores, -np.inf)
        counts = np.zeros((self.items.shape[1], CAPACITY + 1), int)  # of the bins with each room
        counts[:, CAPACITY] = N_ITEMS
        flat = counts.ravel()
        firsts = np.arange(0, counts.size, CAPACITY + 1)
        for sizes in self.items:
            chosen = firsts + np.where(counts, scores.take(sizes, axis=0), -np.inf).argmax(axis=1)
            flat[chosen] -= 1
            flat[chosen - sizes] += 1
        return (N_ITEMS - counts[:, CAPACITY]) / (self.items.sum(axis=0) / CAPACITY)
