"""The recipes of pymoo's manual, each under a stock algorithm and under ours."""

import pickle

import cloudpickle
import numpy as np
import pandas as pd
import pytest
from pymoo.algorithms.moo.nsga2 import NSGA2
from pymoo.algorithms.soo.nonconvex.ga import GA
from pymoo.constraints.as_obj import ConstraintsAsObjective
from pymoo.constraints.as_penalty import ConstraintsAsPenalty
from pymoo.constraints.eps import AdaptiveEpsilonConstraintHandling
from pymoo.core.callback import Callback
from pymoo.core.evaluator import Evaluator
from pymoo.optimize import minimize
from pymoo.problems.static import StaticProblem
from pymoo.termination import get_termination
from pymoo.termination.collection import TerminationCollection
from pymoo.termination.default import DefaultMultiObjectiveTermination
from pymoo.util.archive import MultiObjectiveArchive
from pymoo.util.display.column import Column
from pymoo.util.display.output import Output

import pymoo_trees as pt

X = np.random.default_rng(0).uniform(1, 3, (40, 2))
Y = X[:, 0] * np.sin(X[:, 1]) + np.random.default_rng(1).normal(0, 0.1, 40)


class Setting:
    def __init__(self, name):
        self.name, self.kind = name, pt.ClassificationProblem if name == "MONT" else pt.RegressionProblem

    def problem(self, objectives=("error", "size"), constraints=None, kind=None):
        y, space = (
            (np.where(Y > 1, "high", "low"), pt.NeuralTrees()) if self.name == "MONT" else (Y, pt.ModularTrees(4))
        )
        return (kind or self.kind)(X, y, space, objectives, constraints)

    def algorithm(self, n_obj=2, **keywords):
        if self.name == "stock":
            return (NSGA2 if n_obj > 1 else GA)(12, **pt.tree_operators() | keywords)
        return getattr(pt, self.name)(pop_size=12, **{"sampling": pt.TreeSampling()} | keywords)

    def run(self, problem, termination=("n_gen", 4), **keywords):
        return minimize(problem, self.algorithm(problem.n_obj), termination, seed=1, **keywords)


@pytest.fixture(params=["stock", "MMTGP", "MONT"])
def setting(request):
    return Setting(request.param)


def genomes(pop):
    return pop.get("X")[:, 0].tolist()


def test_an_override_of_evaluate_sets_the_objectives(setting):
    class Dearer(setting.kind):
        def _evaluate(self, X, out, *args, **kwargs):
            super()._evaluate(X, out, *args, **kwargs)
            out["F"][:, 1] += 1000
            out["note"] = np.full(len(X), 7)

    result = setting.run(setting.problem(kind=Dearer))
    np.testing.assert_array_equal(result.pop.get("F")[:, 1], result.pop.get("size") + 1000)
    assert (result.pop.get("note") == 7).all()


def test_an_override_may_give_nothing_but_objectives(setting):
    class Bare(setting.kind):
        def _evaluate(self, X, out, *args, **kwargs):
            out["F"] = np.array([[len(x.positions()), hash(len(x.positions())) % 3] for x in X[:, 0]])

    result = setting.run(setting.problem(kind=Bare))
    assert result.pop.get("F")[:, 0].tolist() == [len(genome.positions()) for genome in genomes(result.pop)]


def test_the_problems_callback_sees_every_evaluation_and_changes_nothing(setting):
    problem, counts = setting.problem(), []
    problem.callback = lambda X, out: counts.append(len(out["F"]))
    result = setting.run(problem)
    assert sum(counts) == result.algorithm.evaluator.n_eval
    assert genomes(result.pop) == genomes(setting.run(setting.problem()).pop)


def test_constraints_as_a_penalty(setting):
    result = setting.run(ConstraintsAsPenalty(setting.problem(["error"], {"size": 4}), penalty=0.001))
    errors, sizes = result.pop.get("error", "size")
    assert sizes.max() > 4
    np.testing.assert_allclose(result.pop.get("F")[:, 0], errors + 0.001 * (sizes - 4).clip(0))


def test_constraints_as_an_objective(setting):
    history = pt.History()
    result = setting.run(ConstraintsAsObjective(setting.problem(["error"], {"size": 9})), callback=history)
    np.testing.assert_array_equal(result.pop.get("F")[:, 0], (result.pop.get("size") - 9).clip(0))
    assert history.F[-1].shape[1] == 2
    assert max(model.size for model in pt.Front.from_result(result)) <= 9


def test_constraints_that_tighten(setting):
    algorithm = AdaptiveEpsilonConstraintHandling(setting.algorithm(), perc_eps_until=0.5)
    result = minimize(setting.problem(constraints={"size": 9}), algorithm, ("n_gen", 6), seed=1)
    assert result.opt.get("size").max() <= 9


def test_the_least_infeasible_is_returned_on_request(setting):
    problem = setting.problem(constraints={"size": -1})
    assert setting.run(problem).X is None
    result = setting.run(problem, return_least_infeasible=True)
    assert result.CV.min() == result.pop.get("size").min() + 1


def test_objectives_told_through_a_static_problem(setting):
    problem = setting.problem()
    algorithm = setting.algorithm().setup(problem, termination=("n_gen", 3), seed=1)
    while algorithm.has_next():
        pop = algorithm.ask()
        F = problem.evaluate(pop.get("X")) + np.array([0, 1000])
        algorithm.evaluator.eval(StaticProblem(problem, F=F), pop)
        algorithm.tell(infills=pop)
    assert algorithm.result().F[:, 1].min() >= 1000
    assert len(pt.Front.from_result(algorithm.result()))


def test_pymoos_own_evaluator_may_score_what_is_told(setting):
    problem = setting.problem()
    algorithm = setting.algorithm().setup(problem, termination=("n_gen", 4), seed=1)
    while algorithm.has_next():
        pop = algorithm.ask()
        algorithm.tell(infills=Evaluator().eval(StaticProblem(problem, F=problem.evaluate(pop.get("X"))), pop))
    assert genomes(algorithm.pop) == genomes(setting.run(setting.problem()).pop)


@pytest.mark.parametrize("options", [{}, {"duplicate_elimination": pt.TreeDuplicateElimination()}])
def test_an_archive_has_distinct_members(setting, options):
    algorithm = setting.algorithm(archive=MultiObjectiveArchive(**options))
    result = minimize(setting.problem(), algorithm, ("n_gen", 6), seed=1)
    assert 1 < len(result.archive) == len(set(genomes(result.archive)))
    assert len(pt.Front.from_result(result))


def test_callback_history_and_display(setting, capsys):
    class Smallest(Callback):
        def notify(self, algorithm):
            self.data.setdefault("size", []).append(algorithm.pop.get("size").min())

    class Sizes(Output):
        def __init__(self):
            super().__init__()
            self.size = Column("largest")
            self.columns += [self.size]

        def update(self, algorithm):
            super().update(algorithm)
            self.size.set(algorithm.pop.get("size").max())

    result = setting.run(setting.problem(), callback=Smallest(), output=Sizes(), verbose=True, save_history=True)
    assert result.algorithm.callback.data["size"] == [past.pop.get("size").min() for past in result.history]
    assert "largest" in capsys.readouterr().out
    setting.run(setting.problem(constraints={"size": 9}), verbose=True)
    assert "cv_min" in capsys.readouterr().out


@pytest.mark.parametrize(
    "termination",
    [
        ("n_eval", 30),
        DefaultMultiObjectiveTermination(n_max_gen=3),
        TerminationCollection(get_termination("time", "00:10:00"), get_termination("n_gen", 3)),
    ],
)
def test_terminations(setting, termination):
    assert setting.run(setting.problem(), termination).algorithm.evaluator.n_eval == 36


def test_a_checkpoint_goes_on_exactly(setting):
    algorithm = setting.algorithm().setup(setting.problem(), termination=("n_gen", 4), seed=1)
    algorithm.next()
    algorithm.next()
    assert genomes(pickle.loads(cloudpickle.dumps(algorithm)).run().pop) == genomes(algorithm.run().pop)


def test_a_population_may_start_another_run(setting):
    problem = setting.problem()
    first = setting.run(problem)
    for sampling in first.pop, first.pop.get("X"):
        again = minimize(problem, setting.algorithm(sampling=sampling), ("n_gen", 2), seed=2)
        assert again.F[:, 0].min() <= 1.05 * first.F[:, 0].min()


def test_a_wrapped_problem_moves_from_batch_to_batch():
    rows = np.random.default_rng(0).uniform(1, 3, (9000, 1))
    inner = pt.RegressionProblem(rows, np.sin(rows[:, 0]), pt.ModularTrees(2), ["error"], {"size": 9})
    algorithm = pt.MMTGP(pop_size=4, sampling=pt.TreeSampling())
    assert minimize(ConstraintsAsPenalty(inner), algorithm, ("n_gen", 12), seed=0).problem.batch == inner.batch == 1


@pytest.mark.parametrize("kind", [pt.ModularTreeRegressor, pt.NeuralTreeClassifier])
def test_train_targets_match_the_predictions_when_rows_are_set_aside(kind):
    y, gaps = Y if kind is pt.ModularTreeRegressor else np.where(Y > 1, "high", "low"), []

    def misses(model):
        assert len(model.train_targets) == 32 and set(model.train_targets) <= set(y)
        if y.dtype.kind == "f":
            gaps.append(np.mean((model.train_predictions - model.train_targets) ** 2) - model.train_error)
        else:
            gaps.append(np.mean(model.train_predictions != model.train_targets) - model.train_error)
        return 0.0

    fitted = kind(constraints=misses, select="validation", pop_size=6, n_gen=1, random_state=0).fit(X, y)
    assert np.median(np.abs(gaps)) < 1e-6
    with pytest.raises(pt.InputError, match="only"):
        _ = fitted.model_.train_targets


def test_train_inputs_match_the_predictions():
    table = pd.DataFrame({"a": X[:, 0], "b": X[:, 1], "site": np.resize(["north", "south"], 40)})

    def gap_between_sites(model):
        rows = model.train_inputs
        assert list(rows) == ["a", "b", "site"] and len(rows) == 30
        np.testing.assert_allclose(model.predict(rows), model.train_predictions, rtol=1e-6, atol=1e-9)
        return np.ptp(pd.Series(model.train_predictions).groupby(rows["site"].to_numpy()).mean())

    estimator = pt.ModularTreeRegressor(objectives=["error", gap_between_sites], pop_size=6, n_gen=1, random_state=0)
    assert "gap_between_sites" in estimator.fit(table, Y, np.arange(40) >= 10).front_.objective_names
