"""The space of multi-output neural trees."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from pymoo_trees.errors import InputError, check_integer, unknown
from pymoo_trees.functions.table import ACTIVATIONS
from pymoo_trees.trees.genome import Genome, Tree
from pymoo_trees.trees.nodes import MAX_DEPTH, MAX_NODES, NEURONS
from pymoo_trees.trees.primitive import Primitive

_ACTIVATIONS = sorted(ACTIVATIONS.keys() - {"linear"})


@dataclass(frozen=True)
class NeuralTrees:
    """One tree of neurons for each class, whose leaves are inputs.

    Parameters
    ----------
    min_arity, max_arity
        The fewest and the most children of a neuron.
    max_depth, init_depth
        The most edges from a class node to a leaf: at any time, and in a new random tree.
    activations
        Any of "gaussian", "sigmoid" and "tanh". With several, each neuron draws its own.
    bias
        Whether sigmoid, tanh and linear neurons have a bias.
    fit_weights
        Whether weights are tuned. If true, class nodes are linear and inputs are standardised. If false, weights
        keep the values drawn from [0, 1], and inputs are scaled to [0, 1].
    """

    min_arity: int = 1
    max_arity: int = 16
    max_depth: int = 4
    init_depth: int = 2
    activations: Sequence[str] = ("tanh", "gaussian")
    bias: bool = True
    fit_weights: bool = True

    def __post_init__(self) -> None:
        check_integer("min_arity", self.min_arity, 1, 8)
        check_integer("max_arity", self.max_arity, self.min_arity, 256)
        check_integer("max_depth", self.max_depth, 1, MAX_DEPTH)
        check_integer("init_depth", self.init_depth, 1, MAX_DEPTH)
        activations = (self.activations,) if isinstance(self.activations, str) else tuple(self.activations)
        for activation in activations or (None,):
            if activation not in _ACTIVATIONS:
                raise unknown("activation", activation, _ACTIVATIONS)
        object.__setattr__(self, "activations", tuple(dict.fromkeys(activations)))

    @classmethod
    def paper(cls, **changes: Any) -> NeuralTrees:
        """The space of the MONT paper."""
        settings = {"min_arity": 2, "max_arity": 5, "max_depth": 10, "init_depth": 10, "activations": ("gaussian",)}
        return cls(**{**settings, "fit_weights": False, **changes})

    @property
    def primitives(self) -> tuple[Primitive, ...]:
        return ()

    def random_tree(self, n_inputs: int, random_state: np.random.Generator, tree: int = 0, depth: int = 2) -> Tree:
        """A full tree of this depth, with the fewest children allowed. Every class has the same choices."""
        weight = random_state.normal() if self.fit_weights else random_state.random()
        if depth <= 0:
            return Tree("input", index=int(random_state.integers(n_inputs)), weight=weight)
        children = tuple(self.random_tree(n_inputs, random_state, tree, depth - 1) for _ in range(self.min_arity))
        activation = self.activations[int(random_state.integers(len(self.activations)))]
        if activation == "gaussian":
            centre, width = random_state.random(), random_state.uniform(0.1, 1)
            return Tree("gaussian_neuron", children, weight=weight, offset=-centre, width=width)
        return Tree(f"{activation}_neuron", children, weight=weight, offset=random_state.random() * self.bias)

    def validate(self, genome: Genome, n_inputs: int) -> None:
        """Raise an `InputError` that names the first limit that the genome breaks."""
        if len(genome.positions()) > MAX_NODES:
            raise InputError(f"The genome has more than {MAX_NODES} nodes.")
        if not all(genome.gates):
            raise InputError("The genome closes a gate, but neural trees have no gates.")
        for index, tree in enumerate(genome.trees):
            if tree.name not in NEURONS:
                raise InputError(f"The root of tree {index} must be a neuron, not {tree.name}.")
            if tree.depth > self.max_depth:
                raise InputError(f"Tree {index} has depth {tree.depth}, over the limit of {self.max_depth}.")
            for node in tree.walk():
                if node.name not in NEURONS:
                    if node.name != "input" or not 0 <= node.index < n_inputs:
                        raise InputError(f"Tree {index} may not hold {node.name} {node.index}.")
                elif not self.min_arity <= len(node.children) <= self.max_arity:
                    limits = f"{self.min_arity} to {self.max_arity}"
                    raise InputError(f"A neuron of tree {index} has {len(node.children)} children, not {limits}.")
