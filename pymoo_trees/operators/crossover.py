"""Crossovers. `prob` is the chance that a pair of parents is crossed at all."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from pymoo_trees.errors import InputError, check_share
from pymoo_trees.kernels.genomes.variation import cross_subtrees, take_trees
from pymoo_trees.kernels.papers.neural_variation import cross_neurons
from pymoo_trees.operators.base import Generator, GenomeCrossover, engine_of
from pymoo_trees.scoring.kernel_calls import breed
from pymoo_trees.trees.genome import Genome
from pymoo_trees.trees.modular import ModularTrees

Rate = float | Sequence[float] | np.ndarray


class SubtreeCrossover(GenomeCrossover):
    """Swaps subtrees.

    Modular genomes have a round for each tree: with the chance `rate`, two trees at a random index swap a subtree.
    With a `rate` for each index, every index has one round. Neural trees swap one pair of neurons.
    """

    def __init__(self, rate: Rate = 0.9, prob: float = 1.0) -> None:
        super().__init__(prob)
        self.rate = check_rates(rate)

    def cross(self, problem: Any, pairs: Sequence[Genome], random_state: Generator) -> list[Genome]:
        engine = engine_of(problem, self)
        space = problem.space
        if not isinstance(space, ModularTrees):
            return engine.vary(cross_neurons, pairs, len(pairs) // 2, random_state)
        return engine.vary(cross_subtrees, pairs, len(pairs) // 2, random_state, *self.rates_and_layer(space))

    def rates_and_layer(self, space: Any) -> tuple[np.ndarray, int]:
        return rates_for(self.rate, space.n_trees), 1 if space.sliding else space.scope


class MacroCrossover(GenomeCrossover):
    """Swaps a run of whole trees."""

    def __init__(self, prob: float = 1.0) -> None:
        super().__init__(prob)

    def cross(self, problem: Any, pairs: Sequence[Genome], random_state: Generator) -> list[Genome]:
        engine = engine_of(problem, self)
        ends = np.sort(random_state.integers(engine.n_trees, size=(len(pairs) // 2, 2))).repeat(2, axis=0)
        trees = np.arange(engine.n_trees)
        return engine.run(
            take_trees, both_ways(pairs), len(pairs), (ends[:, :1] <= trees) & (trees <= ends[:, 1:]), shared=False
        )


class TermCrossover(GenomeCrossover):
    """Gives each parent up to three of the other's terms, then drops about as many that help least."""

    def __init__(self, prob: float = 1.0) -> None:
        super().__init__(prob)

    def cross(self, problem: Any, pairs: Sequence[Genome], random_state: Generator) -> list[Genome]:
        engine = engine_of(problem, self, ModularTrees, fitted=True)
        places = np.arange(len(pairs))
        return breed(engine, pairs, random_state, np.column_stack([places, places ^ 1]))


def both_ways(pairs: Sequence[Genome]) -> list[Genome]:
    return [genome for a, b in zip(pairs[::2], pairs[1::2], strict=True) for genome in (a, b, b, a)]


def check_rates(rate: Rate) -> Rate:
    for value in np.ravel(rate).tolist():
        check_share("rate", value)
    return rate


def rates_for(rate: Rate, n_trees: int) -> np.ndarray:
    rates = np.array(rate, float).ravel()
    if len(rates) not in (1, n_trees):
        raise InputError(f"rate must be one number, or one for each of the {n_trees} trees, not {len(rates)}.")
    return rates
