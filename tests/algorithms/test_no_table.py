"""Fitness that comes from a simulation."""

import numpy as np
import pytest
from model_helpers import check_exports
from pymoo.algorithms.moo.nsga2 import NSGA2
from search_helpers import Steering, X, check_run, evaluated, genome, run

import pymoo_trees as pt


class Scripted(Steering):
    def __init__(self, script, **options):
        super().__init__(**options)
        self.script = script

    def evaluate_model(self, model, out):
        super().evaluate_model(model, out)
        out.update(self.script(model))


@pytest.mark.parametrize(
    "algorithm",
    [pt.MMTGP(), NSGA2(40, **pt.tree_operators(selection=pt.EpsilonLexicase()))],
    ids=["MMTGP", "NSGA2 with lexicase"],
)
def test_a_constant_evolves_and_the_front_exports(algorithm, tmp_path):
    fronts = (pt.Front.from_result(run(Steering(), algorithm, 30, seed)) for seed in range(2, 12))  # half succeed
    front = next(front for front in fronts if np.allclose(front.best().predict(X), 1.7 * X[:, 0], rtol=0.05))
    front.save(tmp_path / "front.json")
    for model in pt.load(tmp_path / "front.json"):
        assert model.objectives["f1"] == pytest.approx(np.abs(model.predict(X[:6]) - 1.7 * X[:6, 0]).mean())
        check_exports(model, X[:6])


def test_the_last_trees_are_the_outputs():
    function = Steering(n_outputs=2).to_model(genome("x0", "x1 + 1", "x1*x2")).function()
    assert function(1.0, 2.0, 3.0) == (3.0, 6.0)


@pytest.mark.parametrize(
    ("space", "algorithm"),
    [
        (pt.NeuralTrees(), pt.MONT(pop_size=10)),
        (pt.NeuralTrees.paper(max_depth=3), pt.MONT("paper", 10)),
        (pt.ModularTrees.paper(n_trees=4), pt.MMTGP("mmtgp", 10)),
    ],
)
def test_ready_algorithms_run_without_a_table(space, algorithm):
    problem = Steering(space, n_outputs=2)
    result = run(problem, algorithm)
    check_run(problem, result)
    assert pt.Front.from_result(result).best().predict(X).shape == (len(X), 2)


def test_a_technique_that_needs_a_table_refuses():
    with pytest.raises(pt.InputError, match=r"needs modular trees on a table"):
        run(Steering(), pt.MMTGP("paper", 10))


def test_constraints():
    problem = Scripted(lambda model: {"G": ["x0" in model.features]}, n_ieq_constr=1)
    assert not any("x0" in model.features for model in pt.Front.from_result(run(problem, pt.MMTGP())))


def test_an_undefined_candidate_ranks_last():
    F = evaluated(Steering(), [genome("x0", "x0", last) for last in ("100*x1", "log(-x0)", "exp(1000*x0)")]).get("F")
    assert np.isfinite(F).all() and (F[0] < F[1:]).all()


def test_a_wrong_number_of_objectives_is_explained():
    with pytest.raises(pt.InputError, match=r"out\['F'\] to 2 number"):
        run(Scripted(lambda model: {"F": [1.0]}), pt.MMTGP())
