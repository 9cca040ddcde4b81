"""A whole mating in one compiled call, where all its parts are our own. Singly, they do the same a stage at a time."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from pymoo_trees.kernels.papers.modular_mating import mate_modular
from pymoo_trees.kernels.search.breeding import NO_MATE
from pymoo_trees.operators.automatic import TreeCrossover
from pymoo_trees.operators.base import is_tunable
from pymoo_trees.operators.crossover import MacroCrossover, SubtreeCrossover, TermCrossover, rates_for
from pymoo_trees.operators.duplicates import TreeDuplicateElimination
from pymoo_trees.operators.mutation import GuidedMutation, ScreenedMutation, SubtreeMutation
from pymoo_trees.operators.parent_repair import MacroParentRepair
from pymoo_trees.operators.population import genomes_of, population_of
from pymoo_trees.operators.repair import ConstantTuning, TreeRepair
from pymoo_trees.operators.selection import EpsilonLexicase, UniformSelection
from pymoo_trees.problems.base import TreeProblem
from pymoo_trees.scoring.kernel_calls import Results, breed
from pymoo_trees.trees.genome import Genome
from pymoo_trees.trees.modular import ModularTrees

_ATTEMPTS = 3  # at a child that differs from the population, before other parents are drawn
_SELECTIONS = UniformSelection, EpsilonLexicase


class Brood(NamedTuple):
    children: list[Genome]
    credits: list[dict[str, str]]  # for each, the operators that made it
    results: Results | None = None


Breeder = Callable[..., Brood]
"""Called with the population, its genomes, a count of children and pymoo's keywords."""


def screened_breeder(mating: Any, problem: Any) -> Breeder | None:
    """For `EitherMating`, if it has the default search's operators."""
    is_own = (
        _has_own_basics(mating, problem)
        and is_tunable(problem)
        and _is_plain(mating.selection, *_SELECTIONS)
        and _is_plain(mating.crossover, TreeCrossover, TermCrossover)
        and mating.crossover.share(problem) == 1
        and _is_plain(mating.mutation, ScreenedMutation)
        and _is_plain(mating.repair, ConstantTuning)
    )
    return partial(_screened_brood, mating, problem) if is_own and not mating.macro_rate else None


def paper_breeder(mating: Any, problem: Any) -> Breeder | None:
    """For `TreeMating`, if it has MMTGP's operators."""
    selection = mating.selection.selection if _is_plain(mating.selection, MacroParentRepair) else mating.selection
    is_own = (
        _has_own_basics(mating, problem)
        and _is_plain(selection, *_SELECTIONS)
        and _is_plain(mating.crossover, SubtreeCrossover)
        and _is_plain(mating.mutation, SubtreeMutation, GuidedMutation)
        and _is_plain(mating.repair, TreeRepair, *([] if is_tunable(problem) else [ConstantTuning]))
    )
    return partial(_paper_brood, mating, problem) if is_own else None


def offspring(mating: Any, breeder: Breeder, problem: Any, pop: Any, count: int, **kwargs: Any) -> Any:
    """Breeds again in place of duplicates, until the mating's rounds are used up."""
    genomes = genomes_of(pop)
    duplicates = mating.eliminate_duplicates
    known = duplicates.known_keys(genomes)
    children: list[Genome] = []
    credits = []
    results = []
    for rounds_left in range(mating.n_max_iterations, -1, -1):
        missing = count - len(children)
        brood = breeder(pop, genomes, missing, **kwargs)
        kept = (duplicates.new_places(brood.children, known) if rounds_left else list(range(missing)))[:missing]
        children += [brood.children[at] for at in kept]
        credits += [brood.credits[at] for at in kept]
        if brood.results:
            results.append([array[kept] for array in brood.results])
        if len(children) == count:
            break
    if results:
        problem.scorer.expect(children, Results(*map(np.concatenate, zip(*results, strict=True))))
    return population_of(children, credits)


def _screened_brood(mating: Any, problem: Any, pop: Any, genomes: list[Genome], count: int, **kwargs: Any) -> Brood:
    random_state = kwargs["random_state"]
    results = problem.scorer.blank_results(count)
    parents = mating.selection.do(problem, pop, count, 2, to_pop=False, **kwargs)
    is_crossed = random_state.random(count) < mating.crossover_share
    parents[~is_crossed, 1] = NO_MATE
    stages = {"n_trials": mating.mutation.n_trials, "turns": mating.repair.n_steps, "n_attempts": _ATTEMPTS}
    children = breed(
        problem.tree_engine,
        genomes,
        random_state,
        parents,
        tolerance=problem.search_settings.tolerance,
        results=results,
        **stages,
    )
    credits = {"mutation": mating.mutation.name}, {"crossover": mating.crossover.name}
    return Brood(children, [credits[crossed] for crossed in is_crossed.tolist()], results)


def _paper_brood(mating: Any, problem: Any, pop: Any, genomes: list[Genome], count: int, **kwargs: Any) -> Brood:
    random_state = kwargs["random_state"]
    engine = problem.tree_engine
    n_pairs = -(-count // 2)
    if isinstance(mating.selection, MacroParentRepair):
        parents, taken = mating.selection.plan(problem, pop, 2 * n_pairs, **kwargs)
    else:
        parents = mating.selection.do(problem, pop, n_pairs, 2, to_pop=False, **kwargs).repeat(2)
        taken = np.zeros((2 * n_pairs, engine.n_trees), bool)
    is_macro = random_state.random(n_pairs) < mating.macro_rate
    chosen, parents = np.unique(parents, return_inverse=True)
    children = engine.vary(
        mate_modular,
        [genomes[at] for at in chosen.tolist()],
        n_pairs,
        random_state,
        parents.reshape(n_pairs, 2, 2),
        taken.reshape(n_pairs, 2, -1),
        is_macro,
        *mating.crossover.rates_and_layer(problem.space),
        rates_for(mating.mutation.rate, engine.n_trees),
        mating.mutation.guide(problem, kwargs.get("algorithm")),
    )
    both = {"crossover": mating.crossover.name, "mutation": mating.mutation.name}
    credits = both, {"crossover": MacroCrossover.__name__}
    return Brood(children, [credits[macro] for macro in is_macro.repeat(2).tolist()])


def _has_own_basics(mating: Any, problem: Any) -> bool:
    is_modular = isinstance(problem, TreeProblem) and isinstance(problem.space, ModularTrees)
    return is_modular and _is_plain(mating.eliminate_duplicates, TreeDuplicateElimination)


def _is_plain(operator: Any, *kinds: type) -> bool:
    """Whether it is exactly of such a kind, always applies, and has neither a repair nor a method of its own."""
    if type(operator) not in kinds or any(callable(getattr(type(operator), name, None)) for name in vars(operator)):
        return False
    prob = getattr(operator, "prob", 1.0)
    return getattr(operator, "repair", None) is None and getattr(prob, "value", prob) == 1
