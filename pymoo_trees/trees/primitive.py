"""Users' own functions, kept as trees of built-in ones."""

from dataclasses import dataclass

from pymoo_trees.trees.genome import Tree


@dataclass(frozen=True)
class Primitive:
    """A user's function. In `body`, input i stands for argument i."""

    name: str
    arity: int
    body: Tree
