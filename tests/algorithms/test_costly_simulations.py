"""Runners, and what is remembered of a simulation."""

import multiprocessing
from contextlib import contextmanager
from multiprocessing.pool import ThreadPool

import numpy as np
import pytest
from joblib.externals.loky import get_reusable_executor
from pymoo.algorithms.moo.nsga2 import NSGA2
from pymoo.constraints.as_obj import ConstraintsAsObjective
from pymoo.core.evaluator import Evaluator
from pymoo.optimize import minimize
from pymoo.parallelization import DaskParallelization, JoblibParallelization, StarmapParallelization
from pymoo.problems.static import StaticProblem

import pymoo_trees as pt
from pymoo_trees.problems.simulations.cart import Cart

ALGORITHMS = pytest.mark.parametrize("algorithm", [pt.MMTGP(pop_size=12), NSGA2(12, **pt.tree_operators())])


class Counted(pt.TreeProblem):
    def __init__(self, **keywords):
        super().__init__(pt.ModularTrees(n_trees=3), ["x"], **{"n_obj": 2} | keywords)
        self.formulas, self.goal = [], 3.0

    def evaluate_model(self, model, out):
        self.formulas.append(repr(model.trees))
        value = model.function()(2.0)
        out["F"], out["value"], out["words"] = [abs(value - self.goal), model.size][: self.n_obj], value, "not numbers"
        out["G"], out["H"] = [model.size - 5] * self.n_ieq_constr, [model.size - 1] * self.n_eq_constr


def run(problem, algorithm, n_gen=4):
    return minimize(problem, algorithm, ("n_gen", n_gen), seed=0)


@contextmanager
def processes():
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        yield StarmapParallelization(pool.starmap)


@contextmanager
def threads():
    with ThreadPool(2) as pool:
        yield StarmapParallelization(pool.starmap)


@contextmanager
def joblib():
    yield JoblibParallelization(n_jobs=2)
    get_reusable_executor().shutdown()


@contextmanager
def dask():
    from distributed import Client

    loopback = {"protocol": "tcp://", "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with Client(processes=False, n_workers=2, **loopback) as client:
        yield DaskParallelization(client)


@pytest.mark.parametrize("workers", [processes, threads, joblib, dask])
def test_a_runner_gives_the_result_of_one_process(workers):
    with workers() as runner:
        for algorithm in pt.MMTGP(pop_size=8), NSGA2(8, **pt.tree_operators()):
            alone, shared = (run(Cart(**keywords), algorithm, 3) for keywords in ({}, {"elementwise_runner": runner}))
            np.testing.assert_array_equal(shared.pop.get("cases"), alone.pop.get("cases"))
            assert repr(pt.Front.from_result(shared)) == repr(pt.Front.from_result(alone))


@ALGORITHMS
def test_a_formula_is_simulated_once_unless_the_problem_is_noisy(algorithm):
    sent = []

    def runner(function, items):
        sent.extend(items)
        return [function(item) for item in items]

    quiet, noisy = Counted(elementwise_runner=runner), Counted(noisy=True)
    first, second = run(quiet, algorithm), run(noisy, algorithm)
    pt.Front.from_result(first)
    assert len(sent) == len(quiet.formulas) == len(set(noisy.formulas)) < len(noisy.formulas) == 48
    np.testing.assert_array_equal(first.pop.get("F"), second.pop.get("F"))


@ALGORITHMS
def test_a_new_run_forgets_the_last_and_other_numbers_reach_individuals(algorithm):
    run(problem := Counted(), algorithm)
    problem.goal = -1.0
    pop = run(problem, algorithm).pop
    np.testing.assert_allclose(pop.get("F")[:, 0], abs(pop.get("value") + 1))


@ALGORITHMS
def test_equality_constraints_and_wrappers_leave_a_feasible_front(algorithm):
    assert {model.size for model in pt.Front.from_result(run(Counted(n_eq_constr=1), algorithm))} == {1}
    front = pt.Front.from_result(run(ConstraintsAsObjective(Counted(n_obj=1, n_ieq_constr=1)), algorithm))
    assert all(m.size <= 5 and m.objectives["f1"] == abs(m.function()(2.0) - 3) for m in front)


def test_a_simulation_that_is_run_elsewhere_needs_no_evaluate_model():
    problem = pt.TreeProblem(pt.ModularTrees(n_trees=1), ["x"])
    algorithm = pt.MMTGP(pop_size=12).setup(problem, termination=("n_gen", 8), seed=0)
    while algorithm.has_next():
        pop = algorithm.ask()
        F = np.nan_to_num([[abs(problem.to_model(x).function()(2.0) - 3)] for x in pop.get("X")[:, 0]], nan=1e9)
        algorithm.tell(infills=Evaluator().eval(StaticProblem(problem, F=F), pop))
    assert pt.Front.from_result(algorithm.result()).F[:, 0].min() == algorithm.result().F.min()


@ALGORITHMS
def test_a_simulation_that_raises_names_the_formula(algorithm):
    class Failing(Counted):
        def evaluate_model(self, model, out):
            self.formulas.append(model.to_text())
            raise ZeroDivisionError

    with pytest.raises(ZeroDivisionError) as caught:
        run(problem := Failing(), algorithm)
    assert f"formula {problem.formulas[0]} was" in caught.value.__notes__[0]


def test_a_misspelt_keyword_is_refused():
    with pytest.raises(pt.InputError, match="Did you mean 'elementwise_runner'"):
        Counted(elementwise_runer=None)
