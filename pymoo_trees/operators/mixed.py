"""A tree as one of pymoo's variables, beside real, integer, binary and choice ones."""

from collections.abc import Sequence
from types import SimpleNamespace
from typing import Any

import numpy as np
from pymoo.core.crossover import Crossover
from pymoo.core.duplicate import DuplicateElimination
from pymoo.core.evaluator import Evaluator
from pymoo.core.mixed import MixedVariableMating, MixedVariableSampling
from pymoo.core.mutation import Mutation
from pymoo.core.population import Population
from pymoo.core.variable import Variable

from pymoo_trees.errors import InputError
from pymoo_trees.kernels.runtime.engine import Space
from pymoo_trees.kernels.runtime.workspace import FAILED
from pymoo_trees.operators.automatic import TreeCrossover, TreeMutation
from pymoo_trees.operators.base import Generator
from pymoo_trees.operators.population import column, genomes_of, population_of
from pymoo_trees.operators.repair import TreeRepair
from pymoo_trees.operators.sampling import TreeSampling
from pymoo_trees.problems.base import TreeProblem
from pymoo_trees.problems.simulation import Starts
from pymoo_trees.results.model import Model
from pymoo_trees.trees.genome import Genome

_MUTATED_SHARE = 0.7  # of the children's trees; the rest try the other variables with a tree that works


class TreeVariable(Variable):
    """A variable whose value is a `Genome`. The parameters are those of `TreeProblem`."""

    vtype = object

    def __init__(self, space: Space, inputs: Sequence[str], n_outputs: int = 1, *, start: Starts | None = None) -> None:
        super().__init__()
        self.trees = TreeProblem(space, inputs, n_outputs, start=start)  # what operators read; it is never evaluated

    def to_model(self, genome: Genome) -> Model:
        """The model that a value of this variable stands for."""
        if not isinstance(genome, Genome):
            raise InputError(f"A tree variable's value is a Genome, such as x['rule'], not a {type(genome).__name__}.")
        return self.trees.to_model(genome)

    def _sample(self, n: int, random_state: Any = None) -> np.ndarray:
        return column(genomes_of(TreeSampling()(self.trees, n, random_state=random_state)))[:, 0]


def mixed_operators(crossover: Any = None, mutation: Any = None, selection: Any = None) -> dict[str, Any]:
    """Keywords for pymoo's `MixedVariableGA`, or for `NSGA2` and its kin, on variables of which some are trees.

    `crossover` and `mutation` are for the trees. The other variables have pymoo's own operators.
    """
    mating = MixedVariableMating(eliminate_duplicates=_EqualValues())
    mating.selection = selection or mating.selection
    mating.crossover[TreeVariable] = _CrossEachTree(crossover or TreeCrossover())
    mating.mutation[TreeVariable] = _MutateEachTree(mutation or TreeMutation(_MUTATED_SHARE))
    return {
        "sampling": MixedVariableSampling(),
        "mating": mating,
        "eliminate_duplicates": _EqualValues(),
        "evaluator": _FiniteEvaluator(),
    }


class _CrossEachTree(Crossover):
    def __init__(self, operator: Any) -> None:
        super().__init__(2, 2, prob=1.0)
        self.operator = operator

    def _do(self, problem: Any, X: np.ndarray, *args: Any, random_state: Generator, **kwargs: Any) -> np.ndarray:
        X = X.copy()
        for at, variable in enumerate(problem.vars.values()):
            parents = population_of(X[:, :, at].T.ravel()).reshape(-1, 2)
            children = self.operator(variable.trees, parents, random_state=random_state)
            X[:, :, at] = column(genomes_of(children)).reshape(2, -1)
        return X


class _MutateEachTree(Mutation):
    def __init__(self, operator: Any) -> None:
        super().__init__()
        self.operator = operator

    def _do(self, problem: Any, X: np.ndarray, *args: Any, random_state: Generator, **kwargs: Any) -> np.ndarray:
        X = X.copy()
        for at, (name, variable) in enumerate(problem.vars.items()):
            view = _trees_alone(kwargs.get("algorithm"), name)
            children = self.operator(variable.trees, population_of(X[:, at]), random_state=random_state, algorithm=view)
            X[:, at] = genomes_of(TreeRepair()(variable.trees, children, random_state=random_state))
        return X


def _trees_alone(algorithm: Any, name: str) -> Any:
    """The algorithm as a tree operator reads it: a population of this variable's genomes."""
    if algorithm is None:
        return None
    X, F, CV = algorithm.pop.get("X", "F", "CV")
    return SimpleNamespace(pop=Population.new(X=column(x[name] for x in X), F=F, CV=CV))


class _EqualValues(DuplicateElimination):
    """pymoo's own compares every pair."""

    def _do(self, pop: Any, other: Any, is_duplicate: np.ndarray) -> np.ndarray:
        known = set() if other is None else set(map(_values, other))
        for at, values in enumerate(map(_values, pop)):
            is_duplicate[at] = values in known
            known.add(values)
        return is_duplicate


def _values(member: Any) -> frozenset[tuple[str, Any]]:
    """A choice may be of things that cannot be hashed."""
    return frozenset((name, value if isinstance(value, Genome) else str(value)) for name, value in member.X.items())


class _FiniteEvaluator(Evaluator):
    """Random trees are often undefined, and pymoo would take a NaN for the optimum."""

    def _eval(self, problem: Any, pop: Any, evaluate_values_of: Sequence[str], **kwargs: Any) -> None:
        super()._eval(problem, pop, evaluate_values_of, **kwargs)
        F, G, H = pop.get("F", "G", "H")
        F[~np.isfinite(F).all(axis=1)] = FAILED
        pop.set(F=F.clip(max=FAILED), G=np.where(np.isfinite(G), G, FAILED), H=np.where(np.isfinite(H), H, FAILED))
