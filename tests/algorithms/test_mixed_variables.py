"""Trees beside pymoo's other variables."""

import pickle

import numpy as np
import pytest
from pymoo.algorithms.moo.nsga2 import NSGA2
from pymoo.core.mixed import MixedVariableGA
from pymoo.core.problem import ElementwiseProblem
from pymoo.core.variable import Binary, Choice, Integer, Real
from pymoo.operators.survival.rank_and_crowding import RankAndCrowding
from search_helpers import run

import pymoo_trees as pt

A, B = np.random.default_rng(0).uniform(1, 3, (2, 20))
SPACE = pt.ModularTrees(n_trees=1, max_depth=3, functions=["add", "mul", "log"], fit_constants=False)


class Plant(ElementwiseProblem):
    """Its optimum is a*b, 7, "b" and True, at a cost of 0. Many trees are undefined."""

    def __init__(self, n_obj=1, **more):
        variables = {"rule": pt.TreeVariable(SPACE, ["a", "b"]), "count": Integer(bounds=(0, 20))}
        super().__init__(vars=variables | {"kind": Choice(options=list("abc")), "on": Binary()} | more, n_obj=n_obj)

    def _evaluate(self, x, out, *args, **kwargs):
        model = self.vars["rule"].to_model(x["rule"])
        cost = np.abs(model.function()(A, B) - A * B).mean() + abs(x["count"] - 7) + (x["kind"] != "b") + (not x["on"])
        out["F"] = [cost, model.size][: self.n_obj]


def test_all_the_variables_reach_their_optimum_together():
    result = run(Plant(), MixedVariableGA(pop_size=40, **pt.mixed_operators()), 15)
    assert result.F[0] == 0
    assert (result.X["count"], result.X["kind"], result.X["on"]) == (7, "b", True)
    for member in result.pop:
        SPACE.validate(member.X["rule"], 2)


@pytest.mark.parametrize("kind", [lambda **given: MixedVariableGA(survival=RankAndCrowding(), **given), NSGA2])
def test_several_objectives_and_several_trees_repeat_under_a_seed(kind):
    others = {"net": pt.TreeVariable(pt.NeuralTrees(), ["u"]), "gain": pt.TreeVariable(pt.ModularTrees(2), ["v"])}
    problem = Plant(2, share=Real(bounds=(0, 1)), **others)
    first, again = (run(pickle.loads(pickle.dumps(problem)), kind(pop_size=11, **pt.mixed_operators())) for _ in "12")
    assert first.pop.get("X").tolist() == again.pop.get("X").tolist()
    assert np.isfinite(first.pop.get("F")).all()
    for member in first.pop:
        others["gain"].trees.validate(member.X["gain"])


def test_a_start_is_in_the_first_population():
    rule = pt.TreeVariable(SPACE, ["a", "b"], start="a*b")
    assert rule.to_model(rule.sample(3, seed=0)[0]).function()(2, 3) == 6
    with pytest.raises(pt.InputError, match="is a Genome"):
        rule.to_model({"rule": None})
