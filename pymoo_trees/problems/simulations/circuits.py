"""Boolean circuits (Koza, 1992). The cost is the share of a truth table's rows that are wrong."""

from typing import Any

import numpy as np

from pymoo_trees.errors import check_integer
from pymoo_trees.problems.simulations.instances import InstanceProblem, Rule
from pymoo_trees.trees.modular import ModularTrees


class Circuit(InstanceProblem):
    """`bits` has a row for each input. With `n_rows`, its columns are that many rows of the table, drawn by `seed`."""

    def __init__(self, space: ModularTrees, inputs: list[str], n_rows: int | None, seed: int, **keywords: Any) -> None:
        super().__init__(space, inputs, n_obj=2, **keywords)
        self.rows = np.arange(2 ** len(inputs))
        if n_rows is not None:
            check_integer("n_rows", n_rows, 1, len(self.rows))
            self.rows = np.random.default_rng(seed).choice(self.rows, n_rows, replace=False)
        self.bits = (self.rows >> np.arange(len(inputs))[:, None] & 1).astype(float)
        self.wanted = np.zeros(len(self.rows), bool)

    def costs(self, rule: Rule) -> np.ndarray:
        return ((rule(*self.bits) > 0) != self.wanted).astype(float)


class Multiplexer(Circuit):
    """The address bits, lowest first, choose which data bit to pass on. Three of them make the 11-multiplexer."""

    def __init__(
        self,
        space: ModularTrees | None = None,
        seed: int = 0,
        n_address_bits: int = 2,
        n_rows: int | None = None,
        **keywords: Any,
    ) -> None:
        check_integer("n_address_bits", n_address_bits, 1, 4)
        inputs = [f"a{at}" for at in range(n_address_bits)] + [f"d{at}" for at in range(2**n_address_bits)]
        space = space or ModularTrees(n_trees=1, functions=["and", "or", "not", "where"])
        super().__init__(space, inputs, n_rows, seed, **keywords)
        address = self.rows % 2**n_address_bits
        self.wanted = self.rows >> (n_address_bits + address) & 1 == 1


class EvenParity(Circuit):
    """True where an even number of the bits are."""

    def __init__(
        self,
        space: ModularTrees | None = None,
        seed: int = 0,
        n_bits: int = 6,
        n_rows: int | None = None,
        **keywords: Any,
    ) -> None:
        check_integer("n_bits", n_bits, 2, 20)
        space = space or ModularTrees(n_trees=1, functions="logic")
        super().__init__(space, [f"b{at}" for at in range(n_bits)], n_rows, seed, **keywords)
        self.wanted = self.bits.sum(axis=0) % 2 == 0
