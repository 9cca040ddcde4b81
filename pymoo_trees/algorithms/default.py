"""The default search, which is the same for both kinds of tree."""

from functools import partial
from typing import Any

from pymoo_trees.operators import tree_operators
from pymoo_trees.operators.archive import FrontArchive
from pymoo_trees.operators.automatic import TreeCrossover, crossover_share
from pymoo_trees.operators.base import is_tunable
from pymoo_trees.operators.mating import EitherMating
from pymoo_trees.operators.mutation import ScreenedMutation
from pymoo_trees.operators.repair import ConstantTuning
from pymoo_trees.operators.sampling import LawSampling, LogisticSampling
from pymoo_trees.operators.selection import UniformSelection
from pymoo_trees.operators.simulation import BehaviourSurvival, CaseSelection
from pymoo_trees.operators.survival import FittestSurvival, FrontSurvival
from pymoo_trees.operators.units import UnitRepair
from pymoo_trees.problems.regression import RegressionProblem

DEPTHS = {"default": "quick", "laws": "thorough"}
_LAW_GENERATIONS = 15  # more find no law that the solvers missed


def stock_operators(depth: str) -> dict[str, Any]:
    """What a stock algorithm gets in the default search's place."""
    return tree_operators(sampling=LawSampling(depth), repair=UnitRepair())


def class_operators() -> dict[str, Any]:
    """The same for a classifier."""
    return tree_operators(sampling=LogisticSampling())


def generations(problem: Any, preset: str = "default") -> int:
    return _LAW_GENERATIONS if preset == "laws" and is_tunable(problem) else problem.search_settings.n_gen


def default_parts(problem: Any, depth: str = "quick") -> tuple[dict[str, Any], Any, int]:
    """The operators, what makes a mating of them, and the size of the population."""
    survival = FrontSurvival() if problem.n_obj > 1 else FittestSurvival()
    parts = tree_operators(selection=UniformSelection(), crossover=TreeCrossover(prob=1.0), survival=survival)
    if problem.tree_engine.table is None:
        parts |= {"selection": CaseSelection(), "survival": BehaviourSurvival()}
    if is_tunable(problem):
        parts["repair"] = ConstantTuning(problem.search_settings.tuning_steps)
        parts["mutation"] = ScreenedMutation(problem.search_settings.n_trials)
    if is_tunable(problem) and isinstance(problem, RegressionProblem):
        parts |= {"sampling": LawSampling(depth), "archive": FrontArchive()}
    elif is_tunable(problem):
        parts |= {"sampling": LogisticSampling(), "archive": FrontArchive()}
    if problem.inputs.units is not None:
        parts["repair"] = UnitRepair(parts["repair"])
    return parts, partial(EitherMating, crossover_share=crossover_share(problem)), problem.search_settings.pop_size
