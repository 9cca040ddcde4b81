"""The terms that class scores are made of: plain ones for any table, and those that a search found."""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import combinations, product

import numpy as np
from scipy.special import expit

from pymoo_trees.statistics.scaling import standard_scale
from pymoo_trees.trees.genome import Tree
from pymoo_trees.trees.modular import ModularTrees
from pymoo_trees.trees.neural import NeuralTrees
from pymoo_trees.trees.nodes import NEURONS

LINE, CURVE, STEP, PRODUCT = "line", "curve", "step", "product"

_MOST_BENT, _MOST_PAIRED, _MOST_CROSSED = 36, 20, 16  # inputs
_KNOTS = 0.15, 0.5, 0.85  # quantiles
_STEEPNESS = 2.0  # of a step, by the standardised input
_CROSSING = 0.6  # the slope of each input of a bell that has two
_FUNCTIONS: dict[str, Callable[..., np.ndarray]] = {
    "square": np.square,
    "tanh": np.tanh,
    "mul": np.multiply,
    "linear_neuron": np.positive,
    "tanh_neuron": np.tanh,
    "sigmoid_neuron": expit,
    "gaussian_neuron": lambda total: np.exp(-0.5 * total**2) / math.sqrt(2 * math.pi),
}


@dataclass(frozen=True)
class Term:
    """A tree whose root has the weight 1. A plain term is one of a `family`, and a found term has none."""

    tree: Tree
    family: Hashable = None


def plain_terms(
    inputs: Mapping[int, np.ndarray], categories: Mapping[int, int], space: ModularTrees | NeuralTrees
) -> list[Term]:
    """Each input, and such curves, steps and products as the space can hold. `inputs` has the most promising first.

    `categories` has the column of each input that is an indicator. The levels of one column are a family.
    """
    terms = [Term(Tree("input", index=at), categories.get(at, LINE)) for at in inputs]
    scales = {at: _round_scale(values) for at, values in inputs.items()}
    bent = [at for at, values in inputs.items() if len(np.unique(values)) > 2][:_MOST_BENT]
    for at in bent:
        terms += _bends(at, inputs[at], *scales[at], space)
    if isinstance(space, ModularTrees) and "mul" in space.functions and space.max_depth:
        for pair in combinations(list(inputs)[:_MOST_PAIRED], 2):
            if pair[0] not in categories or categories[pair[0]] != categories.get(pair[1]):
                factors = (Tree("input", index=at, offset=0.0 if at in categories else -scales[at][0]) for at in pair)
                terms.append(Term(Tree("mul", tuple(factors)), PRODUCT))
    elif (
        isinstance(space, NeuralTrees) and "gaussian" in space.activations and min(space.max_depth, space.max_arity) > 1
    ):
        for pair, sign in product(combinations(bent[:_MOST_CROSSED], 2), (1, -1)):  # near its top, a bell is a square
            slopes = np.array([_CROSSING, sign * _CROSSING]) / [scales[at][1] for at in pair]
            leaves = tuple(
                Tree("input", index=at, weight=slope) for at, slope in zip(pair, slopes.tolist(), strict=True)
            )
            offset = -float(slopes @ [scales[at][0] for at in pair])
            terms.append(Term(Tree("gaussian_neuron", leaves, offset=offset), PRODUCT))
    return terms


def values_of(tree: Tree, read: Callable[[int], np.ndarray]) -> np.ndarray:
    """Of a plain term or any neural tree. `read` gives an input's values."""
    if tree.name == "input":
        return tree.weight * read(tree.index) + tree.offset
    children = [values_of(child, read) for child in tree.children]
    if tree.name in NEURONS:
        width = tree.width if tree.name == "gaussian_neuron" else 1.0
        return tree.weight / width * _FUNCTIONS[tree.name]((np.sum(children, axis=0) + tree.offset) / width)
    return tree.weight * _FUNCTIONS[tree.name](*children) + tree.offset


def bare(tree: Tree) -> Tree:
    """Without the scale and the shift that a linear model makes up for."""
    return replace(tree, weight=1.0, offset=tree.offset if tree.name in NEURONS else 0.0)


def _round_scale(values: np.ndarray) -> tuple[float, float]:
    """The centre is printed, so it has no needless digits."""
    centre, spread = standard_scale(values)
    return round(float(centre), -math.floor(math.log10(spread / 2))), spread


def _bends(
    index: int, values: np.ndarray, centre: float, spread: float, space: ModularTrees | NeuralTrees
) -> Iterator[Term]:
    def bend(name: str, slope: float, knot: float) -> Tree:
        if name in NEURONS:
            return Tree(name, (Tree("input", index=index, weight=slope),), offset=-slope * knot)
        return Tree(name, (Tree("input", index=index, weight=slope, offset=-slope * knot),))

    if isinstance(space, ModularTrees):
        names = [*space.functions] if space.max_depth else []
    else:
        names = [f"{name}_neuron" for name in space.activations if space.max_depth > 1]
    if "square" in names:
        yield Term(bend("square", 1.0, centre), CURVE)
    if "gaussian_neuron" in names:
        yield Term(bend("gaussian_neuron", 0.9 / spread, centre), CURVE)
    if step := next((name for name in ("tanh", "tanh_neuron", "sigmoid_neuron") if name in names), None):
        distinct = np.unique(values)
        above = np.unique(np.searchsorted(distinct, np.quantile(values, _KNOTS)).clip(1))
        for knot in ((distinct[above - 1] + distinct[above]) / 2).tolist():  # between the values of a score or a count
            yield Term(bend(step, _STEEPNESS / spread, knot), STEP)
