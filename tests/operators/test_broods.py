"""A mating in one call does what its operators do singly, and passes over nothing of the user's."""

import pickle

import numpy as np
import pytest
from pymoo.core.repair import NoRepair
from pymoo.operators.survival.rank_and_crowding.metrics import calc_crowding_distance
from search_helpers import X, Y, evaluated, genome, genomes, regression, run, sample, scored, seeded

import pymoo_trees as pt
from pymoo_trees.kernels.genomes.variation import take_trees
from pymoo_trees.kernels.runtime.workspace import JOBS, SAFE_JOBS
from pymoo_trees.operators.population import TreeEvaluator
from pymoo_trees.trees.algebra import balanced
from pymoo_trees.trees.genome import nodes_of


def screened(**parts):
    own = {"crossover": pt.TermCrossover(), "mutation": pt.ScreenedMutation(), "repair": pt.ConstantTuning()}
    return pt.EitherMating(**own | parts, crossover_share=0.2)


def parents_for(problem, count=20):
    return evaluated(problem, genomes(pt.ConstantTuning()(problem, sample(problem, count), **seeded())))


@pytest.mark.parametrize("options", [{}, {"loss": "huber"}, {"template": "f(x0)*g(x1) + c*x2"}], ids=str)
def test_children_are_new_and_come_with_the_scores_that_they_would_get(options, monkeypatch):
    problem = regression(**options)
    pop = parents_for(problem)
    children = screened()(problem, pop, 60, **seeded())
    with monkeypatch.context() as patch:
        patch.setattr(problem.tree_engine, "run", None)
        TreeEvaluator().eval(problem, children)
    again = evaluated(problem, genomes(children))
    assert len(set(genomes(children)) - set(genomes(pop))) == 60
    for key in "F", "cases", "importances", "complexity_penalty":
        np.testing.assert_array_equal(children.get(key), again.get(key))


def test_threads_change_no_child():
    problems = regression(), regression(n_jobs=3)
    one, several = (screened()(problem, parents_for(problem), 50, **seeded()) for problem in problems)
    assert genomes(one) == genomes(several)


def test_scores_from_other_rows_are_not_used():
    problem = pt.RegressionProblem(X.repeat(70, axis=0), np.random.default_rng(0).normal(Y.repeat(70)))
    children = screened()(problem, parents_for(problem, 4), 4, **seeded())
    problem.use_batch(1)
    TreeEvaluator().eval(problem, children)
    np.testing.assert_array_equal(children.get("F"), evaluated(problem, genomes(children)).get("F"))


@pytest.mark.parametrize("how", ["subclass", "attribute", "repair"])
def test_nothing_of_the_users_is_passed_over(how):
    calls = []

    def note(*arguments, **keywords):
        calls.append(how)
        return arguments[-1]

    mutation = type("Own", (pt.ScreenedMutation,), {"_do": note} if how == "subclass" else {})()
    if how != "subclass":
        mutation = pt.ScreenedMutation()
        mutation.repair = NoRepair() if how == "repair" else None
        setattr(mutation.repair or mutation, "do", note)  # noqa: B010
    screened(mutation=mutation)(problem := regression(), parents_for(problem), 10, **seeded())
    assert calls


def test_the_papers_children_are_like_those_made_a_stage_at_a_time():
    problem = regression(pt.ModularTrees.paper(), objectives=["error"])
    pop = evaluated(problem, genomes(sample(problem, 30)))
    known = {tree for member in genomes(pop) for tree in enumerate(member.trees)}

    def traits(repair):
        mating = pt.TreeMating(pt.MacroParentRepair(), mutation=pt.SubtreeMutation(0.3), repair=repair, macro_rate=0.25)
        children = genomes(mating(problem, pop, 600, **seeded()))
        n_new = np.array([len(set(enumerate(child.trees)) - known) for child in children])
        return np.mean([len(nodes_of(child)) for child in children]), np.mean(n_new[n_new > 0]), np.mean(n_new > 0)

    assert traits(pt.TreeRepair()) == pytest.approx(traits(type("Own", (pt.TreeRepair,), {})()), rel=0.12)


def test_genomes_that_overflow_one_calls_output_all_come_back():
    problem = regression(pt.ModularTrees(n_trees=1))
    large = [genome(balanced("add", [pt.Tree("input", index=at)] * 1000)) for at in range(3)]
    pairs = [large[at % 3] for at in range(2 * (JOBS + SAFE_JOBS))]
    assert problem.tree_engine.run(take_trees, pairs, len(pairs) // 2, np.ones((len(pairs), 1), bool)) == pairs[1::2]


def test_crowding_is_pymoos():
    F = np.random.default_rng(0).integers(30, size=(60, 2))
    survivors = pt.FrontSurvival().do(regression(objectives=["size", "depth"]), scored(*F.T), n_survive=40)
    ranks, crowding, F = survivors.get("rank", "crowding", "F")
    whole_fronts = [ranks == rank for rank in range(ranks.max()) if (ranks == rank).sum() > 2]
    assert whole_fronts
    for front in whole_fronts:
        np.testing.assert_allclose(crowding[front], calc_crowding_distance(F[front]))


def test_an_objective_gets_a_whole_model_that_can_be_kept():
    kept = []

    def keep(model):
        kept.append((model, model.train_predictions))
        return 0.0

    run(regression(objectives=["error", keep]), pt.MMTGP(pop_size=6), 2)
    for model, predictions in kept:
        assert isinstance(model, pt.Model)
        np.testing.assert_allclose(pickle.loads(pickle.dumps(model)).predict(X), predictions, atol=1e-9)
