"""pymoo operators for trees. Each reads the space from the problem."""

from typing import Any

from pymoo_trees.errors import InputError, unknown
from pymoo_trees.operators.automatic import TreeCrossover, TreeMutation, with_mixtures
from pymoo_trees.operators.duplicates import TreeDuplicateElimination
from pymoo_trees.operators.repair import ConstantTuning
from pymoo_trees.operators.sampling import TreeSampling

_OTHER_KEYWORDS = ("selection", "survival", "mating", "evaluator")


def tree_operators(**overrides: Any) -> dict[str, Any]:
    """Keywords for any of pymoo's genetic algorithms. An override replaces or adds an entry, and None omits one.

    Of a list of crossovers or of mutations, one is drawn for each mating or child.
    """
    operators = {
        "sampling": TreeSampling(),
        "crossover": TreeCrossover(),
        "mutation": TreeMutation(),
        "repair": ConstantTuning(),
        "eliminate_duplicates": TreeDuplicateElimination(),
    }
    for name in overrides:  # pymoo would swallow a misspelt one
        if name not in (*operators, *_OTHER_KEYWORDS):
            raise unknown("operator", name, [*operators, *_OTHER_KEYWORDS])
        given = overrides[name]
        if isinstance(given, type):
            raise InputError(f"{name} must be an operator, not its class: write {given.__name__}().")
    return {name: operator for name, operator in with_mixtures(operators | overrides).items() if operator is not None}
