"""The default search, which is the same for both kinds of tree."""

from functools import partial
from typing import Any

from pymoo_trees.operators import tree_operators
from pymoo_trees.operators.automatic import TreeCrossover, crossover_share
from pymoo_trees.operators.mating import EitherMating
from pymoo_trees.operators.selection import UniformSelection
from pymoo_trees.operators.survival import FittestSurvival, FrontSurvival

POP_SIZE = 100
N_GEN = 60


def default_parts(problem: Any) -> tuple[dict[str, Any], Any]:
    """The operators, and what makes a mating of them."""
    survival = FrontSurvival() if problem.n_obj > 1 else FittestSurvival()
    parts = tree_operators(selection=UniformSelection(), crossover=TreeCrossover(prob=1.0), survival=survival)
    return parts, partial(EitherMating, crossover_share=crossover_share(problem))
