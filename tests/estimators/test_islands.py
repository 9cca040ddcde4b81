"""`effort`: the result depends on it and on the seed, and never on where the islands run."""

import json
import os
import pickle
import threading
from concurrent.futures.process import BrokenProcessPool

import numpy as np
import pytest
from estimator_helpers import Interrupter, outcome, table, tiny
from pymoo.optimize import minimize
from pymoo.parallelization import DaskParallelization, JoblibParallelization
from scipy.special import j0
from search_helpers import Steering, genomes
from sklearn.base import clone

import pymoo_trees as pt
from pymoo_trees.algorithms import islands

X, y = table(noise=0.1)
BESSEL = pt.Primitive.from_callable("j0", j0, arity=1)
PAPER = {"preset": "paper"}  # it proposes nothing, so its islands are quick


def backwards(function, numbers):
    """A runner that works as another process would: on a pickled copy, and in another order."""
    return [pickle.loads(pickle.dumps(function))(number) for number in reversed(numbers)][::-1]


@pytest.mark.parametrize(
    ("kind", "params"),
    [
        ("ModularTreeRegressor", {"effort": 3, "space": {"functions": ["add", "mul", BESSEL]}}),
        ("ModularTreeRegressor", {"effort": 7, **PAPER}),
        ("ModularTreeRegressor", {"effort": 3, "algorithm": "nsga3", **PAPER, "objectives": ["error", "size"]}),
        ("NeuralTreeClassifier", {"effort": 3}),
    ],
    ids=["default", "paper", "stock", "neural"],
)
def test_threads_and_runners_change_nothing(kind, params):
    rows = table(kind, noise=0.1)
    serial, *others = (tiny(kind, **params, **way).fit(*rows) for way in ({}, {"n_jobs": 2}, {"runner": backwards}))
    assert all(outcome(other) == outcome(serial) for other in others)
    assert serial.stop_reason_ == "effort"
    assert serial.n_evals_ >= params["effort"] * 4 * 12


def test_more_effort_goes_on_from_less_and_finds_more():
    less, more = (tiny(effort=effort, **PAPER).fit(X, y) for effort in (1, 10))
    assert outcome(more)[2][:4] == outcome(less)[2]
    assert more.model_.error < less.model_.error


def test_an_effort_may_be_a_float_and_is_rounded_up():
    whole, *others = (outcome(tiny(effort=effort, **PAPER).fit(X, y)) for effort in (3, 3.0, 2.5))
    assert others == [whole, whole]


def test_minimize_and_ask_and_tell_are_the_estimators_search():
    problem = pt.RegressionProblem(X, y, pt.ModularTrees.paper(), ["error"])
    algorithm = pt.MMTGP("paper", 12, effort=3, runner=JoblibParallelization(2, backend="threading"))
    result = minimize(problem, algorithm, ("n_gen", 4), seed=0)
    assert pt.Front.from_result(result).F.tolist() == tiny(effort=3, **PAPER).fit(X, y).front_.F.tolist()
    algorithm.setup(problem, termination=("n_gen", 4), seed=0)
    while algorithm.has_next():
        algorithm.tell(algorithm.evaluator.eval(problem, algorithm.ask()))
        algorithm = pickle.loads(pickle.dumps(algorithm))
    assert genomes(algorithm.pop) == genomes(result.pop)


def test_a_simulation_has_islands():
    one, many = (minimize(Steering(), pt.MMTGP(pop_size=8, effort=each), ("n_gen", 2), seed=0) for each in (1, 20))
    assert many.F[:, 0].min() < one.F[:, 0].min()


def test_the_islands_of_a_long_table_see_other_rows():
    problem = pt.RegressionProblem(*table(n_rows=30_000))
    assert len({problem.replica(island=number).tree_engine.rows for number in range(3)}) == 3


@pytest.mark.parametrize(("params", "efforts"), [(PAPER, (1, 3, 6, 10)), ({}, (2, 3))])
def test_a_checkpoint_goes_on_to_a_higher_effort(params, efforts, tmp_path):
    for effort in efforts:
        resumed = tiny(effort=effort, checkpoint=tmp_path / "search", **params).fit(X, y)
    assert outcome(resumed) == outcome(tiny(effort=efforts[-1], **params).fit(X, y))
    body = json.loads((tmp_path / "search").read_text().splitlines()[1])
    assert body["state"]["parts"]["termination"]["islands"]["n_arrived"] == efforts[-1] - 1


def test_an_exact_law_ends_it_early():
    fitted = tiny(effort=1000, n_gen=None).fit(*table())
    assert (fitted.stop_reason_, fitted.n_gen_) == ("solved", 3)


@pytest.mark.parametrize("n_jobs", [1, 2])
def test_a_law_on_an_island_ends_it_there(n_jobs, monkeypatch):
    run = islands._Island.__call__
    monkeypatch.setattr(
        islands._Island, "__call__", lambda self, number, *rest: run(self, number, *rest)._replace(is_solved=number > 1)
    )
    fitted = tiny(effort=50, n_jobs=n_jobs, **PAPER).fit(X, y)
    assert (fitted.stop_reason_, fitted.n_gen_) == ("solved", 3 + 2)


def test_max_time_ends_the_islands():
    assert tiny(effort=100_000, max_time=0.3, **PAPER).fit(X, y).stop_reason_ == "max_time"


@pytest.mark.parametrize("n_jobs", [1, 2])
def test_ctrl_c_keeps_the_front_and_ends_the_threads(n_jobs):
    before = set(threading.enumerate())
    estimator = tiny(effort=1000, n_jobs=n_jobs, constraints=Interrupter(at=400), **PAPER)
    with pytest.raises(KeyboardInterrupt):
        estimator.fit(X, y)
    assert estimator.stop_reason_ == "interrupt"
    assert estimator.model_.error < tiny(**PAPER).fit(X, y).model_.error
    for thread in set(threading.enumerate()) - before:
        thread.join(0.2)
    assert estimator.constraints.calls < 1000


def test_a_round_that_loses_a_worker_is_run_again():
    calls = []

    def unlucky(function, numbers):
        calls.append(numbers)
        if len(calls) == 1:
            raise BrokenProcessPool
        return list(map(function, numbers))

    assert outcome(tiny(effort=3, runner=unlucky, **PAPER).fit(X, y)) == outcome(tiny(effort=3, **PAPER).fit(X, y))
    assert calls == [range(1, 3)] * 2


def test_a_runner_survives_a_clone_and_stays_out_of_a_pickle():
    estimator = tiny(runner=JoblibParallelization(2))
    assert clone(estimator).runner is estimator.runner
    assert pickle.loads(pickle.dumps(estimator)).runner is None


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"effort": 0}, "effort"),
        ({"effort": 0.5}, "lower n_gen"),
        ({"effort": "3"}, "effort"),
        ({"runner": "dask"}, "runner must be"),
        ({"effort": 2, "algorithm": "moead"}, "no islands"),
        ({"algorithm_params": {"effort": 2}}, "estimator itself"),
        ({"algorithm": lambda **operators: pt.MMTGP(effort=2)}, "estimator itself"),
    ],
)
def test_bad_settings_are_refused(params, message):
    with pytest.raises(pt.InputError, match=message):
        tiny(**params).fit(X, y)


@pytest.mark.skipif(os.name != "posix", reason="needs signals")
def test_a_cluster_that_loses_a_worker_gives_the_serial_front(cluster, tmp_path):
    from distributed import Client

    home, grave = os.getpid(), str(tmp_path / "grave")

    def die_once(model):
        if os.getpid() != home:
            try:
                os.mkdir(grave)
            except FileExistsError:
                return 0.0
            os._exit(1)
        return 0.0

    with Client(cluster[0]) as client:
        shared = tiny(effort=4, constraints=die_once, runner=DaskParallelization(client), **PAPER).fit(X, y)
    assert os.path.isdir(grave)
    assert outcome(shared) == outcome(tiny(effort=4, constraints=die_once, **PAPER).fit(X, y))
    assert np.isfinite(shared.predict(X)).all()
