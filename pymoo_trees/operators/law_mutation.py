"""The general edits as a mutation."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.special import softmax

from pymoo_trees.errors import check_share
from pymoo_trees.formula.expression.dag import Expression
from pymoo_trees.formula.expression.literal import to_trees
from pymoo_trees.formula.formula import Formula
from pymoo_trees.formula.sample import Sample
from pymoo_trees.operators.automatic import TreeMutation
from pymoo_trees.operators.base import Generator, engine_of
from pymoo_trees.problems.tabular import TabularProblem
from pymoo_trees.proposers import laws
from pymoo_trees.statistics.likelihood import Squared
from pymoo_trees.statistics.noise import Noise, Observations
from pymoo_trees.statistics.threads import one_thread
from pymoo_trees.trees.genome import Genome
from pymoo_trees.trees.modular import ModularTrees

_MOST_ROWS = 2048
_NUDGE = 1e-6  # of a template's function, as a share of its size


class LawMutation(TreeMutation):
    """For a `share` of the individuals, makes the edits that the residuals point to, fits them, and prunes the result.

    It edits one target's formula, one class's score, or one function of a template. That takes as long as hundreds of
    other mutations. The rest get `TreeMutation`, as do those for which nothing is found, and all on anything but
    modular trees with fitted constants on a table.
    """

    def __init__(self, share: float = 0.02, prob: float = 1.0) -> None:
        super().__init__(prob)
        check_share("share", share)
        self.share = share

    def mutate(self, problem: Any, genomes: Sequence[Genome], random_state: Generator, algorithm: Any) -> list[Genome]:
        space = engine_of(problem, self).space
        mutants = super().mutate(problem, genomes, random_state, algorithm)
        is_modular = isinstance(space, ModularTrees) and space.fit_constants and space.layer is None
        if isinstance(problem, TabularProblem) and is_modular:
            for at in np.flatnonzero(random_state.random(len(genomes)) < self.share).tolist():
                edit = _edited_function if problem.scorer.template else _edited_result
                with one_thread(), np.errstate(all="ignore"):
                    mutants[at] = edit(problem, genomes[at], random_state) or mutants[at]
        return mutants


def _edited_result(problem: Any, genome: Genome, random: Generator) -> Genome | None:
    """The trees of a lone result are all replaced. Those of one of several take closed places first."""
    model, sample = problem.scorer.measure([genome], with_models=True)[2][0], _some_rows(problem, random)
    if model is None or sample.observations.likelihood.link in ("log", "logit"):
        return None
    expression, y = model.formula.expression, sample.observations.y
    results = sample.predictions(model.formula).reshape(-1, len(sample))
    at = random.integers(len(results))
    if model.classes is None:
        working = y.reshape(len(y), -1)[:, at], np.ones(len(y))
    else:  # Newton's step on the log loss is least squares. A first class may have no score of its own.
        label = at + len(model.classes) - len(results)
        chances = softmax(np.vstack([np.zeros((label - at, len(y))), results]), axis=0)[label]
        curvatures = np.maximum(chances * (1 - chances), 1e-3)
        working = results[at] + ((y == label) - chances) / curvatures, curvatures
    formula = replace(model.formula, expression=Expression(expression, [expression.roots[at]]))
    better = _extended(problem, formula, sample, *working, random)
    if better is None:
        return None
    new = better.as_trees(problem.space.primitives)[0]
    if not all(new.gates):
        return None
    trees = list(genome.trees)
    gates = [is_open and len(results) > 1 for is_open in genome.gates]
    places = np.argsort(gates + random.random(len(gates)))
    for place, tree in zip(places, new.trees, strict=False):
        trees[place], gates[place] = tree, True
    return Genome(trees, gates if problem.space.gates else None)


def _edited_function(problem: Any, genome: Genome, random: Generator) -> Genome | None:
    """The template is taken to be linear in that function, near its present values."""
    template, sample = problem.scorer.template, _some_rows(problem, random)
    at, whole = int(random.integers(len(template.arguments))), template.formula(genome)
    function = Formula(list(whole.functions.values())[at], whole.inputs, whole.parameters)
    values, predictions = sample.predictions(function), sample.predictions(whole)
    root, nudge = genome.positions(at).start, _NUDGE * (abs(values).mean() or 1.0)
    nudged = genome.replace(root, replace(genome.trees[at], offset=genome.trees[at].offset + nudge))
    slopes = (sample.predictions(template.formula(nudged)) - predictions) / nudge
    wanted = values + np.where(slopes == 0, 0.0, (sample.observations.y - predictions) / slopes)
    weights = slopes**2 / sample.observations.likelihood.variances(predictions)
    inputs = [index for group in template.arguments[at] for index in group]
    better = _extended(problem, function, sample, wanted, weights, random, inputs)
    if better is None:
        return None
    modules, (tree,) = to_trees(better.bound, primitives=problem.space.primitives)
    return None if modules else genome.replace(root, tree)


def _some_rows(problem: Any, random: Generator) -> Sample:
    rows = problem.scorer.rows
    return Sample(rows.inputs, rows.columns, rows.observations).take(random.permutation(len(rows))[:_MOST_ROWS])


def _extended(
    problem: Any, formula: Formula, sample: Sample, y: Any, weights: Any, random: Generator, inputs: Any = None
) -> Formula | None:
    """By weighted least squares on this working response."""
    if not (np.isfinite([y, weights]).all() and weights.any()):
        return None
    working = replace(
        sample, observations=Observations(y, Noise(Squared(), weights * sample.observations.unit_weights))
    )
    functions = {each if isinstance(each, str) else each.kind for each in problem.space.functions}
    return next(iter(laws.extend(formula, working, functions, int(random.integers(2**31)), inputs)), None)
