"""Between terms with their coefficients and the trees of a genome."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from pymoo_trees.trees.algebra import affine, constant, total
from pymoo_trees.trees.genome import Genome, Tree
from pymoo_trees.trees.modular import ModularTrees
from pymoo_trees.trees.neural import NeuralTrees
from pymoo_trees.trees.nodes import NEURONS

_MOST_TERMS = 100


def term_functions(space: ModularTrees | NeuralTrees) -> set[str]:
    """Those that the bank may use, if the space has the room for its terms."""
    if isinstance(space, ModularTrees):
        return {name for name in space.functions if isinstance(name, str) and space.max_depth}
    return {f"{name}_neuron" for name in space.activations if space.max_depth > 1}


def has_room(space: ModularTrees | NeuralTrees, term: Tree) -> bool:
    if isinstance(space, ModularTrees):
        return term.depth <= space.max_depth
    return len(term.children) <= space.max_arity


def bare(tree: Tree) -> Tree:
    """Without the scale and the shift that a linear model makes up for."""
    return replace(tree, weight=1.0, offset=tree.offset if tree.name in NEURONS else 0.0)


def most_terms(space: ModularTrees | NeuralTrees, n_classes: int) -> int:
    """How many plain terms a model may have. With two classes, one modular tree can be a sum of many."""
    if isinstance(space, NeuralTrees):
        return min(space.max_arity**2, _MOST_TERMS)
    can_sum = n_classes == 2 and "add" in space.functions and 2 ** (space.max_depth - 1) >= _MOST_TERMS
    return max(space.n_trees, min(3 * space.n_trees, _MOST_TERMS) * can_sum)


def with_a_sum(trees: Sequence[Tree], coefficients: np.ndarray, count: int) -> tuple[list[Tree], np.ndarray]:
    """The same log odds in `count` trees, of which the last adds up those that have no room."""
    rest = total([affine(tree, slope) for tree, slope in zip(trees, coefficients[:-1, 1], strict=True)][count - 1 :])
    return [*trees[: count - 1], rest], np.vstack([coefficients[: count - 1], [0.0, 1.0], coefficients[-1]])


def class_terms(genome: Genome) -> list[list[Tree]]:
    """What each class's neural tree adds up."""

    def parts(tree: Tree) -> list[Tree]:
        return [part for child in tree.children for part in parts(child)] if tree.name == "linear_neuron" else [tree]

    return [[bare(part) for part in parts(tree)] for tree in genome.trees]


def neural_genome(trees: Sequence[Tree], coefficients: np.ndarray, max_arity: int, shares: bool) -> Genome:
    """A linear neuron for each column of `coefficients`, whose last row has the intercepts.

    If it `shares`, it is a model's and not a search's. A neuron that several classes read then comes first, as a tree
    of its own whose gate is closed, and a class that reads nothing is a constant.
    """
    weights, intercepts = coefficients[:-1].copy(), coefficients[-1]
    full = np.flatnonzero(weights[:, 1:].all(axis=1))
    if not shares and len(full) > 1 and not weights[:, 0].any():  # a neuron needs a child, and only differences matter
        weights[full[0]] -= weights[full[0], -1]
    shared = [at for at, tree in enumerate(trees) if shares and tree.children and np.count_nonzero(weights[at]) > 1]
    leaves = [Tree("module", index=shared.index(at)) if at in shared else tree for at, tree in enumerate(trees)]
    scores = []
    for column, intercept in zip(weights.T.tolist(), intercepts.tolist(), strict=True):
        children = [replace(leaf, weight=weight) for leaf, weight in zip(leaves, column, strict=True) if weight]
        children.sort(key=lambda child: bool(child.children))  # inputs have the most room to move down
        while len(children) > max_arity > 1:
            children = [*children[max_arity:], Tree("linear_neuron", tuple(children[:max_arity]))]
        neuron = Tree("linear_neuron", tuple(children or [Tree("input", weight=0.0)]), offset=intercept)
        scores.append(constant(intercept) if shares and not children else neuron)
    return Genome([*(trees[at] for at in shared), *scores], [False] * len(shared) + [True] * len(scores))


def modular_genome(
    trees: Sequence[Tree], space: ModularTrees, base: Sequence[Tree] = ()
) -> tuple[Genome, list[int]] | None:
    """A genome whose open trees are these, and the place of each. None if there is no room.

    A tree of `base` stays where it is, with the trees that it reads.
    """
    homes = {bare(tree): at for at, tree in reversed(list(enumerate(base)))}
    placed, pending = {}, [homes[tree] for tree in trees if tree in homes]
    while pending:
        if (at := pending.pop()) not in placed:
            placed[at] = base[at]
            pending += [node.index for node in base[at].walk() if node.name == "module"]
    free, places = [at for at in range(space.n_trees) if at not in placed], []
    for tree in trees:
        if tree not in homes and not free:
            return None
        places.append(homes[tree] if tree in homes else free.pop(0))
        placed.setdefault(places[-1], tree)
    everywhere = range(space.n_trees)
    return Genome([placed.get(at, constant(0)) for at in everywhere], [at in places for at in everywhere]), places
