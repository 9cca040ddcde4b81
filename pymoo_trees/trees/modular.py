"""The space of modular multi-tree individuals."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from pymoo_trees.errors import InputError, check_integer, unknown
from pymoo_trees.functions.table import COMPARISONS, FUNCTION_SETS, OPS
from pymoo_trees.trees.genome import Genome, Tree
from pymoo_trees.trees.nodes import FUNCTION_ARITIES, MAX_DEPTH, MAX_FUNCTIONS, MAX_NODES, MAX_TREES
from pymoo_trees.trees.primitive import Primitive


@dataclass(frozen=True)
class ModularTrees:
    """Several trees, of which later ones may read the outputs of earlier ones.

    Parameters
    ----------
    n_trees, max_depth
        The number of trees, and the most edges from a root to a leaf.
    init_depth
        The range of depths of the first trees.
    functions
        Built-in functions, `Primitive` objects, and the sets "science", "paper", "paper-code" and "logic".
    scope
        How many earlier trees a tree may read. None is all of them, and 0 makes the trees independent.
    layer
        Trees from this index on read no inputs and no constants. None lets every tree read them.
    sliding
        If false, trees form fixed layers of `scope` trees, and each layer reads only the one before.
    gates
        Whether a tree's output can be left out of the model.
    fit_constants
        Whether nodes carry real scales and offsets, which are tuned. If false, inputs are standardised and the only
        constants are -1, 0 and 1. It is false in a space of logic alone.
    """

    n_trees: int = 20
    max_depth: int = 8
    init_depth: tuple[int, int] = (0, 2)
    functions: Sequence[str | Primitive] = ("science",)
    scope: int | None = None
    layer: int | None = None
    sliding: bool = True
    gates: bool = True
    fit_constants: bool = True

    def __post_init__(self) -> None:
        check_integer("n_trees", self.n_trees, 1, MAX_TREES)
        check_integer("max_depth", self.max_depth, 0, MAX_DEPTH)
        if not isinstance(self.init_depth, tuple | list) or len(self.init_depth) != 2:
            raise InputError(f"init_depth must be a lowest and a highest depth, not {self.init_depth!r}.")
        check_integer("The lowest init_depth", self.init_depth[0], 0, 8)
        check_integer("The highest init_depth", self.init_depth[1], self.init_depth[0], 8)
        if self.scope is not None:
            check_integer("scope", self.scope, 0)
        if self.layer is not None:
            check_integer("layer", self.layer, 1)
        if not self.sliding and not self.scope:
            raise InputError("Fixed layers (sliding=False) need a scope: the number of trees in a layer.")
        for tree in range(self.n_trees):
            if not self.reads_inputs(tree) and not self.modules(tree):
                raise InputError(f"With scope={self.scope} and layer={self.layer}, tree {tree} has nothing to read.")
        object.__setattr__(self, "init_depth", tuple(self.init_depth))
        object.__setattr__(self, "functions", _expand(self.functions))
        if self.is_logic:
            object.__setattr__(self, "fit_constants", False)

    @classmethod
    def paper(cls, **changes: Any) -> ModularTrees:
        """The space of the MMTGP paper, with the function set that its authors ran."""
        settings = {"max_depth": 2, "init_depth": (1, 2), "functions": ("paper-code",), "scope": 10, "layer": 10}
        return cls(**{**settings, "gates": False, "fit_constants": False, **changes})

    @property
    def primitives(self) -> tuple[Primitive, ...]:
        return tuple(function for function in self.functions if isinstance(function, Primitive))

    @property
    def is_logic(self) -> bool:
        """Whether it has only `where` and logic, so that its inputs are truths, and are taken as they are."""
        return set(self.functions) <= set(FUNCTION_SETS["logic"])

    def reads_inputs(self, tree: int) -> bool:
        """Whether this tree may read inputs and constants."""
        return self.layer is None or tree < self.layer

    def modules(self, tree: int) -> range:
        """The earlier trees that this tree may read."""
        scope = self.n_trees if self.scope is None else self.scope
        end = tree if self.sliding else tree - tree % scope
        return range(max(0, end - scope), end)

    def random_tree(self, n_inputs: int, random_state: np.random.Generator, tree: int = 0, depth: int = 2) -> Tree:
        """A full tree of this depth, made of what the tree with index `tree` may read."""
        if depth > 0:
            return self._random_call(self.functions, n_inputs, random_state, tree, depth)
        modules = self.modules(tree)
        choice = int(random_state.integers(len(modules) + (n_inputs + 1) * self.reads_inputs(tree))) - len(modules)
        if choice < 0:
            return Tree("module", index=modules[choice])
        if choice < n_inputs:
            return Tree("input", index=choice)
        value = random_state.normal() if self.fit_constants else random_state.integers(-1, 2)
        return Tree("constant", offset=float(value))

    def _random_call(
        self, choices: Sequence[Any], n_inputs: int, random_state: np.random.Generator, tree: int, depth: int
    ) -> Tree:
        function = choices[int(random_state.integers(len(choices)))]
        op = function if isinstance(function, Primitive) else OPS[function]
        comparisons = [name for name in COMPARISONS.values() if name in self.functions and depth > 1]
        children = [
            self._random_call(comparisons, n_inputs, random_state, tree, depth - 1)
            if comparisons and place in op.conditions
            else self.random_tree(n_inputs, random_state, tree, depth - 1)
            for place in range(op.arity)
        ]
        if isinstance(function, Primitive):
            return Tree("primitive", tuple(children), self.primitives.index(function))
        return Tree(function, tuple(children))

    def validate(self, genome: Genome, n_inputs: int) -> None:
        """Raise an `InputError` that names the first limit that the genome breaks."""
        trees = genome.trees
        if len(trees) != self.n_trees:
            raise InputError(f"The genome has {len(trees)} trees, not {self.n_trees}.")
        if len(genome.positions()) > MAX_NODES:
            raise InputError(f"The genome has more than {MAX_NODES} nodes.")
        if not self.gates and not all(genome.gates):
            raise InputError("The genome closes a gate, but the space has no gates.")
        for index, tree in enumerate(trees):
            if tree.depth > self.max_depth:
                raise InputError(f"Tree {index} has depth {tree.depth}, over the limit of {self.max_depth}.")
            for node in tree.walk():
                if not self._allows(node, index, n_inputs):
                    which = f" {node.index}" if node.name in ("input", "module", "primitive") else ""
                    raise InputError(f"Tree {index} may not hold {node.name}{which}.")

    def _allows(self, node: Tree, tree: int, n_inputs: int) -> bool:
        if node.name == "module":
            return node.index in self.modules(tree)
        if node.name == "primitive":
            return node.index in range(len(self.primitives)) and len(node.children) == self.primitives[node.index].arity
        if node.name in ("input", "constant"):
            return self.reads_inputs(tree) and (node.name == "constant" or 0 <= node.index < n_inputs)
        return node.name in self.functions


def _expand(functions: Sequence[str | Primitive]) -> tuple[str | Primitive, ...]:
    expanded: list[str | Primitive] = []
    for function in [functions] if isinstance(functions, str | Primitive) else functions:
        if isinstance(function, str) and function in FUNCTION_SETS:
            expanded += FUNCTION_SETS[function]
        elif isinstance(function, Primitive) or (isinstance(function, str) and function in FUNCTION_ARITIES):
            expanded.append(function)
        elif isinstance(function, str) and function in COMPARISONS:
            expanded.append(COMPARISONS[function])
        else:
            raise unknown("function", function, [*FUNCTION_ARITIES, *FUNCTION_SETS])
    distinct = tuple(dict.fromkeys(expanded))
    check_integer("The number of functions", len(distinct), 1, MAX_FUNCTIONS)
    names = [function.name for function in distinct if isinstance(function, Primitive)]
    if len(set(names)) < len(names):
        raise InputError(f"Two primitives share a name: {', '.join(names)}.")
    return distinct
