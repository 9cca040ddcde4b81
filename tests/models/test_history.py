import pickle
from types import SimpleNamespace

import numpy as np
import pytest
from pymoo.algorithms.moo.nsga2 import NSGA2
from pymoo.core.callback import CallbackCollection
from pymoo.core.population import Population
from pymoo.core.problem import Problem
from pymoo.optimize import minimize
from pymoo.problems import get_problem

import pymoo_trees as pt
from pymoo_trees.plots.style import new_axes


def recorded(*generations, names=None, diagnostics=None):
    history = pt.History()
    for n_gen, columns in enumerate(generations, 1):
        columns = {name: np.array(values, float) for name, values in columns.items()}
        problem = Problem(n_obj=columns["F"].shape[1], n_ieq_constr=int("G" in columns))
        problem.objective_names = names
        evaluator, data = SimpleNamespace(n_eval=10 * n_gen), {"diagnostics": diagnostics}
        history(
            SimpleNamespace(pop=Population.new(**columns), problem=problem, n_gen=n_gen, evaluator=evaluator, data=data)
        )
    return history


def test_hypervolume_is_the_area_worked_out_on_paper():
    history = recorded({"F": [[2, 2], [3, 3]]}, {"F": [[1, 3], [3, 1]]})
    assert history.hypervolume([4, 4]).tolist() == [4, 5]
    assert history.hypervolume([4, 4], normalize=True).tolist() == [4 / 16, 5 / 16]
    assert history.hypervolume() == pytest.approx([1.3**2, 2 * 2.3 * 0.3 - 0.3**2])
    with pytest.raises(pt.InputError, match="f1, f2"):
        history.hypervolume([4])


def test_overflowed_and_infeasible_individuals_do_not_count():
    history = recorded(
        {"F": [[0, 0]], "G": [[1]]},
        {"F": [[1, 3], [3, 5], [1e30, 1], [0, 0]], "G": [[0], [-1], [0], [1]]},
        names=("error", "size"),
    )
    first, second = history.to_frame().to_dict("records")
    assert np.isnan(first["best_error"])
    assert second == {"generation": 2, "n_evals": 20, "best_error": 1, "mean_error": 2, "best_size": 3, "mean_size": 4}
    assert history.hypervolume([4, 6]).tolist() == [0, 9]


def test_one_objective_is_measured_on_error_and_size():
    history = recorded({"F": [[1], [3]], "error": [1, 3], "size": [3, 1]}, names=("error",))
    assert history.F[0].tolist() == [[1], [3]]
    assert history.values("size")[0].tolist() == [3, 1]
    assert history.hypervolume([4, 4]).tolist() == [5]


def test_it_survives_pickle_and_a_checkpoint():
    diagnostics = {"rate": [np.ones(2), np.zeros(2)]}
    history = recorded({"F": [[1e30]], "size": [3]}, {"F": [[0.1]], "size": [3]}, diagnostics=diagnostics)
    resumed = pt.History()
    resumed.set_state(history.get_state())
    for copy in pickle.loads(pickle.dumps(history)), resumed:
        assert copy.to_frame().equals(history.to_frame())
        assert np.array_equal(copy.diagnostics["rate"], [[1, 1], [0, 0]])


@pytest.mark.parametrize("wrap", [lambda history: history, CallbackCollection])
def test_it_follows_a_stock_run(wrap):
    history = pt.History()
    result = minimize(get_problem("zdt1"), NSGA2(pop_size=10), ("n_gen", 3), seed=1, callback=wrap(history))
    assert history.n_evals == [10, 20, 30]
    assert np.array_equal(history.F[-1], result.pop.get("F"))
    line = history.plot("hypervolume", new_axes(), ref_point=[2, 9]).lines[0]
    assert np.array_equal(line.get_ydata(), history.hypervolume([2, 9]))
    assert history.plot(ax=new_axes()).lines[0].get_ydata()[-1] == result.F[:, 0].min()
