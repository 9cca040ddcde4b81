"""Fitness that comes from a simulation."""

import numpy as np
import pytest
from model_helpers import check_exports
from pymoo.algorithms.moo.nsga2 import NSGA2
from pymoo.problems.static import StaticProblem
from search_helpers import Steering, X, check_run, evaluated, genome, genomes, mutants, run, sample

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


class Wave(pt.TreeProblem):
    x = np.linspace(0, 3, 20)

    def evaluate_model(self, model, out):
        out["F"] = np.mean((model.function()(self.x) - 2.5 * np.sin(1.3 * self.x) - 0.7) ** 2)


def test_differential_evolution_pins_constants_down_where_nudges_do_not():
    problem = Wave(pt.ModularTrees(n_trees=1), ["x"], start="2*sin(1.1*x) + 0.3")

    def median_error(mutation):
        algorithm = pt.MMTGP(pop_size=20, mating=pt.EitherMating(mutation=mutation, crossover_share=0))
        return np.median([run(problem, algorithm, 40, seed).F[0] for seed in range(3)])

    assert median_error(pt.ConstantSearch()) < median_error(pt.ConstantMutation()) / 100


def test_a_start_reaches_the_front_with_functions_that_the_space_lacks():
    space = pt.ModularTrees(n_trees=2, functions=["add"])
    problem = Wave(space, ["x"], start=["x", "2.5*sin(1.3*x) + 0.7"])
    assert pt.Front.from_result(run(problem, pt.MMTGP(pop_size=8)))[-1].objectives["f1"] < 1e-30
    (start,) = Steering(n_outputs=2, start=["x0 + 1", "x1*x2"]).start_genomes
    assert Steering(n_outputs=2).to_model(start).function()(1, 2, 3) == (2, 6)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"start": "x9"}, "x9"),
        ({"start": 3}, "as text"),
        ({"start": "x0", "n_outputs": 2}, "each of 2"),
        ({"start": "sin(sin(sin(sin(x0))))"}, "does not fit the space.*depth"),
        ({"start": "x0", "space": pt.NeuralTrees()}, "ModularTrees"),
    ],
)
def test_a_bad_start_is_refused(options, message):
    with pytest.raises(pt.InputError, match=message):
        Steering(**options)


def test_a_stock_algorithm_may_be_told_nothing_but_objectives():
    problem = Steering()
    algorithm = NSGA2(12, **pt.tree_operators()).setup(problem, termination=("n_gen", 4), seed=1)
    while algorithm.has_next():
        pop = algorithm.ask()
        algorithm.tell(algorithm.evaluator.eval(StaticProblem(problem, F=problem.evaluate(pop.get("X"))), pop))
    assert genomes(algorithm.pop) == genomes(run(problem, NSGA2(12, **pt.tree_operators())).pop)


def test_local_edits_change_only_what_the_results_read():
    parent = genome("x0*x1", "x1 + x2", pt.Tree("sin", [pt.Tree("module", index=1)]))
    for mutation in pt.LocalMutation(), pt.ConstantSearch():
        children = mutants(mutation, Steering(), parent, 100)
        assert {child.trees[0] for child in children} == {parent.trees[0]}
        assert sum(child.trees[1] != parent.trees[1] for child in children) > 20


@pytest.mark.filterwarnings("ignore:The formula is not finite")
def test_a_function_of_unfolded_trees_equals_predict():
    """Zeros and gaps are where folding matters."""
    space = pt.ModularTrees(n_trees=2, init_depth=(1, 3), functions=["science", "logic", "<", "aq", "neg", "atan2"])
    problem = Steering(space)
    rows = np.vstack([X[:4] - 1.5, np.zeros(3), [1, np.nan, 0]])
    for member in [*genomes(sample(problem, 60)), genome("x0", "x0/x0 + x1")]:
        model = problem.to_model(member)
        function, expected = model.function(), model.predict(rows[:-1])
        is_finite = np.isfinite(expected)
        np.testing.assert_allclose(function(*rows[:-1].T)[is_finite], expected[is_finite], atol=1e-9)
        np.testing.assert_allclose([function(*row) for row in rows], function(*rows.T), atol=1e-9)
        assert np.isnan(function(*rows[-1])) or "x1" not in model.features
    assert function(0.0, np.zeros((2, 1)), np.zeros(3)).tolist() == [[1, 1, 1]] * 2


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
