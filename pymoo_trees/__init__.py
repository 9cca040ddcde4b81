"""Evolve trees with pymoo: small, accurate formulas from tables of data."""

from importlib import import_module
from typing import Any

from pymoo_trees import legacy

__version__ = "0.3.0"
legacy.register_modules()

# Names load on first use, so that the command starts fast and predicting never imports Numba.
_HOMES = {
    "InputError": "errors",
    "Genome": "trees.genome",
    "History": "results.history",
    "Front": "results.front",
    "Model": "results.model",
    "fit_formula": "results.fit_formula",
    "compare_models": "results.inference.comparing",
    "load": "results.loading",
    "Tree": "trees.genome",
    "Primitive": "trees.primitive",
    "Monotonic": "results.knowledge",
    "NoNesting": "results.knowledge",
    "ModularTrees": "trees.modular",
    "NeuralTrees": "trees.neural",
    "TreeProblem": "problems.base",
    "RegressionProblem": "problems.regression",
    "ClassificationProblem": "problems.classification",
    "fit_equations": "dynamics.known",
    "DynamicsProblem": "dynamics.problem",
    "DynamicsModel": "results.dynamics.equations",
    "DynamicsRegressor": "estimators.dynamics",
    "MMTGP": "algorithms.mmtgp",
    "MONT": "algorithms.mont",
    "SearchTermination": "algorithms.termination",
    "tree_operators": "operators",
    "mixed_operators": "operators.mixed",
    "TreeVariable": "operators.mixed",
    "TreeSampling": "operators.sampling",
    "LawSampling": "operators.sampling",
    "LogisticSampling": "operators.sampling",
    "FrontArchive": "operators.archive",
    "TreeCrossover": "operators.automatic",
    "TreeMutation": "operators.automatic",
    "SubtreeCrossover": "operators.crossover",
    "MacroCrossover": "operators.crossover",
    "TermCrossover": "operators.crossover",
    "SubtreeMutation": "operators.mutation",
    "GuidedMutation": "operators.mutation",
    "GateMutation": "operators.mutation",
    "ConstantMutation": "operators.mutation",
    "LocalMutation": "operators.simulation",
    "ConstantSearch": "operators.simulation",
    "NeuronMutation": "operators.mutation",
    "ScreenedMutation": "operators.mutation",
    "LawMutation": "operators.law_mutation",
    "TreeRepair": "operators.repair",
    "ConstantTuning": "operators.repair",
    "UnitRepair": "operators.units",
    "TreeDuplicateElimination": "operators.duplicates",
    "EpsilonLexicase": "operators.selection",
    "CaseSelection": "operators.simulation",
    "UniformSelection": "operators.selection",
    "MacroParentRepair": "operators.parent_repair",
    "TreeMating": "operators.mating",
    "AdaptiveRates": "operators.mating",
    "EitherMating": "operators.mating",
    "GenerationalSurvival": "operators.survival",
    "FittestSurvival": "operators.survival",
    "BehaviourSurvival": "operators.simulation",
    "FrontSurvival": "operators.survival",
    "DiversityStep": "operators.survival",
    "DoubleTournament": "operators.bloat",
    "SemanticTournament": "operators.bloat",
    "Tarpeian": "operators.bloat",
    "PruneAndPlant": "operators.bloat",
    "SubtreeApproximation": "operators.bloat",
    "AlphaSurvival": "operators.bloat",
    "get_problem": "problems.builtin",
    "list_problems": "problems.builtin",
    "ModularTreeRegressor": "estimators.regressor",
    "ModularTreeClassifier": "estimators.classifiers",
    "NeuralTreeClassifier": "estimators.classifiers",
    "Study": "studies.study",
    "StudyResults": "studies.results",
    "Comparison": "studies.comparison",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'pymoo_trees' has no attribute {name!r}")
    return getattr(import_module(f"pymoo_trees.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
