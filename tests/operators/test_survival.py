from types import SimpleNamespace

import numpy as np
import pytest
from pymoo.core.evaluator import Evaluator
from pymoo.core.problem import Problem
from search_helpers import NO_TREES, Steering, Y, classification, regression, scored, seeded

import pymoo_trees as pt


def survivors(survival, pop, count, problem=NO_TREES, **context):
    """Their positions in the population, with None for a newcomer."""
    kept = survival.do(problem, pop, n_survive=count, **seeded(), **context)
    return [dict(zip(pop, range(len(pop)), strict=True)).get(member) for member in kept]


def test_offspring_replace_their_parents_and_the_best_so_far_takes_no_place():
    pop = scored([2, 1, 3, 8, 9, 7], [1] * 6)
    assert survivors(pt.GenerationalSurvival(), pop, 3, algorithm=SimpleNamespace(off=pop[3:])) == [1, 3, 4, 5]


def test_the_fittest_survive_the_smaller_first_and_the_infeasible_last():
    pop = scored([2, 1, 1, 3, 0], [1, 9, 5, 1, 1], G=[[0], [0], [0], [0], [1]])
    assert survivors(pt.FittestSurvival(), pop, 3, Problem(n_ieq_constr=1)) == [2, 1, 0]


def test_front_survival_keeps_the_front_then_the_dominated_then_the_copies():
    pop = scored([0.1, 0.1, 1.0, 2.0, 0.001, 1.0], [5, 6, 1, 7, 9, 1], complexity_penalty=[0] * 6)
    kept = survivors(pt.FrontSurvival(), pop, 4, regression())
    assert set(kept[:2]) == {2, 4} and kept[2:] == [0, 3]


def test_front_survival_ranks_copies_last_with_no_table_too():
    assert survivors(pt.FrontSurvival(), scored([1, 1, 2], [1, 1, 5]), 3, Steering()) == [0, 2, 1]


def test_front_survival_makes_a_larger_model_pay_for_its_nodes():
    pop = scored([1.0, 0.9999, 0.01], [1, 50, 60], complexity_penalty=[0.01, 0.5, 0.6])
    assert survivors(pt.FrontSurvival(), pop, 3, regression())[2] == 1
    assert pop.get("rank").tolist() == [0, 1, 0]


@pytest.mark.filterwarnings("error")
def test_front_survival_takes_a_model_with_no_nodes_and_one_with_no_error():
    pop = scored([1.0, 0.5, 0.4, 0.0], [0, 1, 3, 5], complexity_penalty=[0] * 4)
    assert set(survivors(pt.FrontSurvival(), pop, 2, regression())) == {0, 3}


@pytest.mark.parametrize("before", [False, True])
def test_the_diversity_step_keeps_one_of_a_kind_and_evaluates_newcomers(before):
    problem = classification(pt.NeuralTrees.paper(max_depth=3))
    algorithm = SimpleNamespace(repair=pt.TreeRepair(), evaluator=Evaluator())
    pop = scored([0.004, 0.001, 0.004, 0.02, 0.002], [10, 10, 13, 10, 10])
    kept = survivors(pt.DiversityStep(pt.FittestSurvival(), before), pop, 5, problem, algorithm=algorithm)
    assert kept == [1, 2, 3, None, None] and algorithm.evaluator.n_eval == 2


def test_alpha_dominance_favours_accuracy_once_the_front_is_small():
    problem, survival = regression(objectives=["error"]), pt.AlphaSurvival()

    def ranks(errors, sizes):
        pop = scored(np.array(errors) * Y.var(), sizes)
        survivors(survival, pop, len(pop), problem)
        return pop.get("rank").tolist()

    # The first call only learns that sizes run from 10 to 110. The second's front has the mean size 35, so the
    # angle turns from 0 by 90 * (110 + 10 - 2 * 35) / 100 = 45 degrees.
    assert ranks([0.9, 0.1], [10, 110]) == [0, 0]
    assert ranks([0.9, 0.1, 0.95], [20, 50, 60]) == [0, 0, 1]
    state = survival.get_state()
    # Size over the largest, plus error: 0.5 + 0.61 is more than 1 + 0.1, and 0.5 + 0.59 is less.
    assert ranks([0.61, 0.1], [50, 100]) == [1, 0]
    survival.set_state(state)
    assert ranks([0.59, 0.1], [50, 100]) == [0, 0]
