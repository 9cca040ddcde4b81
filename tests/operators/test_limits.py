"""On random spaces, no operator breaks a limit or changes a parent, and each repeats under a seed."""

from contextlib import suppress
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from model_helpers import random_tree
from search_helpers import Steering, classification, evaluated, genomes, population, regression, sample, seeded

import pymoo_trees as pt
from pymoo_trees.trees.nodes import FUNCTION_ARITIES, NEURONS

BLEND = pt.Primitive.parse("blend(a, b, c) = a*b + c")
SEEDS = st.integers(0, 2**32)
examples = settings(max_examples=25, derandomize=True, deadline=None)


@st.composite
def modular_spaces(draw, **fixed):
    scope, sliding, layer = draw(st.sampled_from([None, 0, 1, 2])), True, None
    if scope != 0:
        sliding = scope is None or draw(st.booleans())
        layer = draw(st.sampled_from([None, 1, 3] if sliding else [None, scope]))
    drawn = {
        **{"scope": scope, "sliding": sliding, "layer": layer},
        "n_trees": draw(st.integers(1, 7)),
        "max_depth": draw(st.integers(0, 5)),
        "init_depth": draw(st.sampled_from([(0, 0), (0, 2), (2, 4)])),
        "functions": draw(st.sampled_from([["science"], ["paper"], ["sin"], ["div"], ["add", BLEND]])),
        "gates": draw(st.booleans()),
        "fit_constants": draw(st.booleans()),
    }
    return pt.ModularTrees(**drawn | fixed)


@st.composite
def neural_spaces(draw, **fixed):
    min_arity = draw(st.integers(1, 3))
    drawn = {
        "max_arity": min_arity + draw(st.integers(0, 3)),
        "max_depth": draw(st.integers(1, 4)),
        "init_depth": draw(st.integers(1, 5)),
        "activations": draw(st.sampled_from([["gaussian"], ["tanh"], ["sigmoid", "gaussian"]])),
        "bias": draw(st.booleans()),
        "fit_weights": draw(st.booleans()),
    }
    return pt.NeuralTrees(min_arity, **drawn | fixed)


MODULAR, NEURAL = modular_spaces().map(regression), neural_spaces().map(classification)
TUNED_MODULAR = modular_spaces(fit_constants=True).map(regression)
TUNED = TUNED_MODULAR | neural_spaces(fit_weights=True).map(classification)
ANY = MODULAR | NEURAL | (modular_spaces() | neural_spaces()).map(Steering) | modular_spaces().map(classification)
ALL_KINDS = ["change_input", "change_all_inputs", "neuron_to_leaf", "leaf_to_subtree", "delete_leaf", "replace_neuron"]

# The paper lets trees grow too deep, and restores the depth once for each child.
MAY_DEEPEN = (pt.SubtreeCrossover, pt.SubtreeMutation)
NEED_REPAIR = (pt.TermCrossover, pt.ScreenedMutation, pt.TreeCrossover, pt.TreeMutation, pt.LocalMutation)
VARIATIONS = [
    (pt.SubtreeCrossover(), ANY),
    (pt.MacroCrossover(), ANY),
    (pt.TermCrossover(), TUNED_MODULAR),
    (pt.TreeCrossover(prob=1), ANY),
    (pt.SubtreeMutation(0.8), ANY),
    (pt.GuidedMutation(0.8), MODULAR),
    (pt.GateMutation(), modular_spaces(gates=True).map(regression)),
    (pt.ConstantMutation(), TUNED),
    (pt.NeuronMutation(ALL_KINDS), NEURAL),
    (pt.ScreenedMutation(), TUNED),
    (pt.TreeMutation(), ANY),
    (pt.LocalMutation(), modular_spaces().map(Steering)),
    (pt.ConstantSearch(), TUNED),
    (pt.LawMutation(0.1), ANY),
    (pt.ConstantTuning(), ANY),
    (pt.UnitRepair(), ANY),
]
MATINGS = [
    (pt.TreeMating(macro_rate=0.25), ANY),
    (pt.TreeMating(pt.MacroParentRepair(), mutation=pt.GuidedMutation()), MODULAR),
    (pt.AdaptiveRates(), MODULAR),
    (pt.EitherMating(), NEURAL),
    (pt.Tarpeian(), ANY),
    (pt.PruneAndPlant(), MODULAR),
    (pt.SubtreeApproximation(), modular_spaces(layer=None, functions=["paper"]).map(regression)),
]


def each(cases):
    return pytest.mark.parametrize(("operator", "problems"), cases, ids=[type(one).__name__ for one, _ in cases])


def context(pop, seed):
    algorithm = SimpleNamespace(pop=pop, pop_size=len(pop), termination=SimpleNamespace(perc=0.5))
    return {"algorithm": algorithm, **seeded(seed)}


def validate(space, pop):
    for member in genomes(pop):
        space.validate(member, 3)


def contents(pop):
    return [(member.X[0].trees, member.X[0].gates, member.F.tolist()) for member in pop]


@examples
@given(ANY, SEEDS)
def test_samples_are_within_the_space(problem, seed):
    pop = sample(problem, 10, seed)
    validate(problem.space, pop)
    assert genomes(sample(problem, 10, seed)) == genomes(pt.TreeRepair()(problem, pop, **seeded()))


@each(VARIATIONS)
@examples
@given(data=st.data(), seed=SEEDS)
def test_variation(operator, problems, data, seed):
    problem = data.draw(problems)
    pop = sample(problem, 6, seed)

    def vary():
        is_crossover = hasattr(operator, "n_parents")
        subjects = parents.reshape(-1, 2) if is_crossover else population(genomes(parents))
        return operator(problem, subjects, **context(parents, seed))

    for _ in range(3):
        parents = evaluated(problem, genomes(pop))
        before, pop = contents(parents), vary()
        assert genomes(vary()) == genomes(pop) and contents(parents) == before
        if not isinstance(operator, NEED_REPAIR):
            validate(replace(problem.space, max_depth=64) if isinstance(operator, MAY_DEEPEN) else problem.space, pop)
        validate(problem.space, pt.TreeRepair()(problem, pop, **seeded(seed)))


@each(MATINGS)
@settings(examples, max_examples=15)
@given(data=st.data(), seed=SEEDS)
def test_mating(operator, problems, data, seed):
    problem = data.draw(problems)
    parents = evaluated(problem, genomes(sample(problem, 6, seed)))
    before = contents(parents)
    children, again = (operator(problem, parents, 7, **context(parents, seed)) for _ in range(2))
    assert genomes(children) == genomes(again) and contents(parents) == before
    assert len(children) == 7 or isinstance(operator, pt.Tarpeian)
    assert not set(children) & set(parents)
    validate(problem.space, children)


@pytest.mark.parametrize("repair", [pt.TreeRepair(), pt.ConstantTuning()], ids=["TreeRepair", "ConstantTuning"])
@settings(examples, max_examples=60)
@given(problem=ANY, seed=SEEDS)
def test_repair_takes_any_trees(repair, problem, seed):
    """Whatever a user's operator makes: too deep, of other functions, with inputs and modules that do not exist."""
    rng, n_trees = np.random.default_rng(seed), len(sample(problem, 1)[0].X[0].trees)
    trees = [random_tree(rng, 4, 9, [*FUNCTION_ARITIES, *NEURONS]) for _ in range(n_trees)]
    wild = pt.Genome(trees, rng.random(n_trees) < 0.7)
    for stray in pt.Tree("input", index=3), pt.Tree("input", index=-1), pt.Tree("primitive", trees[:1], index=70):
        with suppress(IndexError):
            wild = wild.replace(rng.integers(20), stray)
    validate(problem.space, repair(problem, population([wild]), **seeded(seed)))
