"""The default search, which is the same for both kinds of tree."""

from functools import partial
from typing import Any, NamedTuple

from pymoo_trees.operators import tree_operators
from pymoo_trees.operators.automatic import TreeCrossover, crossover_share
from pymoo_trees.operators.base import is_tunable
from pymoo_trees.operators.mating import EitherMating
from pymoo_trees.operators.mutation import ScreenedMutation
from pymoo_trees.operators.repair import ConstantTuning
from pymoo_trees.operators.selection import UniformSelection
from pymoo_trees.operators.survival import FittestSurvival, FrontSurvival
from pymoo_trees.trees.neural import NeuralTrees


class _Effort(NamedTuple):
    pop_size: int
    n_gen: int


def _is_tuned_classifier(problem: Any) -> bool:
    return hasattr(problem, "classes") and is_tunable(problem)


def _effort(problem: Any) -> _Effort:
    """Classifiers need more nodes than formulas do, and a narrow, long search grows them sooner."""
    if not _is_tuned_classifier(problem):
        return _Effort(100, 60)
    return _Effort(32, 80 if isinstance(problem.space, NeuralTrees) else 160)


def generations(problem: Any) -> int:
    return _effort(problem).n_gen


def default_parts(problem: Any) -> tuple[dict[str, Any], Any, int]:
    """The operators, what makes a mating of them, and the size of the population."""
    survival = FrontSurvival() if problem.n_obj > 1 else FittestSurvival()
    parts = tree_operators(selection=UniformSelection(), crossover=TreeCrossover(prob=1.0), survival=survival)
    if _is_tuned_classifier(problem):
        parts["repair"] = ConstantTuning(3)
        if isinstance(problem.space, NeuralTrees):
            parts["mutation"] = ScreenedMutation(20)
    return parts, partial(EitherMating, crossover_share=crossover_share(problem)), _effort(problem).pop_size
