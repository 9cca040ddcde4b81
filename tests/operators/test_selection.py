from itertools import permutations

import numpy as np
import pytest
from model_helpers import leaf, node
from pymoo.core.problem import Problem
from scipy.stats import median_abs_deviation, wilcoxon
from search_helpers import (
    FirstTwo,
    Steering,
    evaluated,
    genome,
    genomes,
    independent_trees,
    scored,
    seeded,
    shares,
)

import pymoo_trees as pt


def with_cases(cases, sizes=None, **columns):
    return scored(np.mean(cases, axis=1), np.ones(len(cases)) if sizes is None else sizes, cases=cases, **columns)


def test_lexicase_takes_epsilon_from_those_still_in_the_pool():
    # The first case's deviation is 4, which keeps a specialist and [1, 1]. Between those two, the second's is 4 again.
    assert shares(pt.EpsilonLexicase(), with_cases([[0, 9], [9, 0], [1, 1], [8, 8]])).tolist() == [0, 0, 1, 0]


def test_lexicase_keeps_specialists_and_shares_ties():
    pop = with_cases([[0, 5], [5, 0], [5, 0], [4, 4], [5, 5], [5, 4], [4, 5]])
    assert shares(pt.EpsilonLexicase(), pop) == pytest.approx([0.5, 0.25, 0.25, 0, 0, 0, 0], abs=0.015)


@pytest.mark.parametrize("size", [2, 7, 12, 40])
def test_lexicase_against_every_order_of_the_cases(size):
    cases, chances = np.random.default_rng(size).integers(0, 12, (size, 4)), np.zeros(size)
    for order in permutations(cases.T):
        pool = np.arange(size)
        for errors in order:
            pool = pool[errors[pool] <= errors[pool].min() + median_abs_deviation(errors[pool])]
        chances[pool] += 1 / len(pool) / 24
    picked = shares(pt.EpsilonLexicase(), with_cases(cases))
    assert picked == pytest.approx(chances, abs=0.015) and not picked[chances == 0].any()


@pytest.mark.parametrize("kind", [pt.EpsilonLexicase, pt.DoubleTournament, pt.SemanticTournament])
def test_an_infeasible_individual_is_no_parent(kind):
    pop = with_cases([[0] * 9, [1] * 9, [2] * 9], G=[[1], [0], [-1]])
    assert shares(kind(), pop, problem=Problem(n_ieq_constr=1))[0] == 0


def test_lexicase_needs_cases():
    with pytest.raises(pt.InputError, match=r'EpsilonLexicase needs .*out\["cases"\]'):
        shares(pt.EpsilonLexicase(), scored([1, 2], [1, 1]))


def test_uniform_selection_ignores_fitness():
    assert shares(pt.UniformSelection(), scored([0, 1, 9, 99], [1, 1, 1, 1])) == pytest.approx([0.25] * 4, abs=0.015)


def test_double_tournament():
    # The worse wins a tournament of two with chance 1/4. If the two winners differ, the smaller has 0.7.
    for sizes, when_they_differ in ([9, 1], 0.7), ([1, 9], 0.3), ([5, 5], 0.5):
        worse = shares(pt.DoubleTournament(size=2), scored([0, 1], sizes))[1]
        assert worse == pytest.approx(1 / 16 + 6 / 16 * when_they_differ, abs=0.015)


@pytest.mark.parametrize("seed", range(4))
def test_semantic_tournament_takes_the_fitter_only_if_wilcoxons_test_tells_them_apart(seed):
    fitter, smaller = np.random.default_rng(seed).integers(0, 8, (2, 40)) + np.array([[0], [1]])
    assert fitter.mean() < smaller.mean()
    p, pop = wilcoxon(fitter, smaller, method="approx").pvalue, with_cases([fitter, smaller], [9, 1])
    # The loser is picked only if all eight draws are of it.
    assert shares(pt.SemanticTournament(significance=1.01 * p), pop, 4000)[1] == pytest.approx(2**-8, abs=0.004)
    assert shares(pt.SemanticTournament(significance=0.99 * p), pop, 4000)[0] == pytest.approx(2**-8, abs=0.004)


def test_the_holder_keeps_a_bout_between_equal_errors():
    pop = with_cases([[1, 2, 3]] * 2, [9, 1])
    assert shares(pt.SemanticTournament(), pop) == pytest.approx([0.5, 0.5], abs=0.015)


@pytest.mark.parametrize(
    ("halves", "donated"),
    [({}, {1, 2}), ({"irrelevant": False}, {1}), ({"redundant": False}, {2})],
)
def test_parent_repair(halves, donated):
    rows = np.random.default_rng(0).normal(size=(300, 3))
    problem = pt.RegressionProblem(rows, rows[:, 0] + rows[:, 1], independent_trees(5))
    # Tree 1 repeats tree 0 in other words. Trees 2 and 4 are irrelevant, but only at 2 has the donor a better one.
    parent = genome("x0", node("max", leaf(0), leaf(0)), "x2", "x1", "cos(x2)")
    donor = genome("sin(x2)", "x2*x2", "x1", "x0", "1")
    pop = evaluated(problem, [parent, donor])
    repaired = pt.MacroParentRepair(FirstTwo(), **halves)(problem, pop, 1, 2, **seeded())
    expected = genome(*((donor if at in donated else parent).trees[at] for at in range(5)))
    assert genomes(repaired) == [expected, expected] and genomes(pop) == [parent, donor]


def test_all_constants_count_as_one_output():
    rows = np.random.default_rng(0).normal(size=(50, 3))
    problem = pt.RegressionProblem(rows, rows[:, 0], independent_trees(4))
    pop = evaluated(problem, [genome("1", "x0", "-1", node("neg", leaf(0))), genome(*["x2"] * 4)])
    repaired = pt.MacroParentRepair(FirstTwo(), irrelevant=False)(problem, pop, 1, 1, **seeded())
    assert genomes(repaired) == [genome("1", "x0", "x2", node("neg", leaf(0)))]


def test_parent_repair_needs_a_table():
    problem = Steering()
    with pytest.raises(pt.InputError, match="MacroParentRepair needs modular trees on a table"):
        pt.MacroParentRepair()(problem, evaluated(problem, [genome("x0", "x1", "x2")]), 1, 2, **seeded())
