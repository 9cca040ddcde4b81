import importlib.util
from pathlib import Path

import numpy as np
import pytest
import sympy
from pymoo.algorithms.moo.nsga2 import NSGA2
from pymoo.optimize import minimize

import pymoo_trees as pt
from pymoo_trees.datasets.known_laws import LAWS, REALISTIC_LAWS
from pymoo_trees.datasets.loading import load_dataset


def test_every_name_builds_a_problem():
    kinds = {name: type(pt.get_problem(name)).__name__ for name in pt.list_problems()}
    assert {kinds[name] for name in ("diabetes", "friedman1", "nguyen7", *LAWS)} == {"RegressionProblem"}
    assert (kinds["iris"], kinds["cart"]) == ("ClassificationProblem", "Cart")


@pytest.mark.parametrize("name", LAWS)
def test_a_law_s_rows_agree_with_sympy(name):
    X, y, _ = load_dataset(name)
    assert X.shape == (200, 4) and X.min().min() >= 1 and X.max().max() <= 5
    np.testing.assert_allclose(y, sympy.lambdify(list(X), sympy.parse_expr(LAWS[name]))(*X.to_numpy().T), atol=1e-12)


def test_seed_and_noise():
    (X, clean, _), (same_X, noisy, _) = load_dataset("gravity", 3), load_dataset("gravity", 3, noise=0.1)
    assert X.equals(same_X) and not X.equals(load_dataset("gravity", 4)[0])
    assert (noisy - clean).std() / clean.std() == pytest.approx(0.1, rel=0.2)


@pytest.mark.parametrize(
    ("name", "keywords", "message"),
    [
        ("irsi", {}, "Did you mean 'iris'"),
        ("iris", {"noise": 0.1}, "has classes"),
        ("cart", {"noise": -1}, "noise must be"),
        ("gravity", {"objective": "error"}, "Did you mean 'objectives'"),
    ],
)
def test_bad_requests(name, keywords, message):
    with pytest.raises(pt.InputError, match=message):
        pt.get_problem(name, **keywords)


def test_a_cart_with_no_force_coasts():
    cart = pt.get_problem("cart")
    coasting = [np.mean((position + speed * 0.1 * np.arange(1, 51)) ** 2) for position, speed in cart.starts]
    assert cart.simulate(lambda position, speed: 0.0) == pytest.approx(coasting)


def test_a_search_brakes_the_cart():
    cart = pt.get_problem("cart")
    front = pt.Front.from_result(minimize(cart, NSGA2(pop_size=30, **pt.tree_operators()), ("n_gen", 10), seed=0))
    best = front.best()
    assert best.objectives["cost"] == pytest.approx(np.mean(cart.simulate(best.function())))
    assert best.objectives["cost"] < 0.3 * np.mean(cart.simulate(lambda position, speed: 0.0))


def test_the_script_that_scores_the_laws():
    spec = importlib.util.spec_from_file_location("score_laws", Path(__file__).parents[2] / "problems/score_laws.py")
    spec.loader.exec_module(script := importlib.util.module_from_spec(spec))
    assert script.law_size("gravity") == 7
    budget = {"laws": ["coulomb-si"], "noise": [0.0], "pop_size": 8, "n_gen": 0}
    assert script.score(**budget).found.tolist() == [1]
    assert script.score(**budget, space={"functions": ["add"]}).found.tolist() == [0]


@pytest.mark.parametrize("name", REALISTIC_LAWS)
def test_a_realistic_law_s_rows_agree_with_sympy(name):
    (formula, ranges), (X, y, _) = REALISTIC_LAWS[name], load_dataset(name)
    assert all(X[column].between(*ends).all() for column, ends in ranges.items())
    law = sympy.parse_expr(formula, {column: sympy.Symbol(column) for column in X})
    np.testing.assert_allclose(y, sympy.lambdify(list(X), law)(*X.to_numpy().T), rtol=1e-9)


@pytest.mark.parametrize(
    ("name", "formula", "keywords"),
    [
        ("multiplexer", "where(a1, where(a0, d3, d2), where(a0, d1, d0))", {}),
        ("even_parity", "not xor(xor(b0, b1), b2)", {"n_bits": 3, "n_rows": 6}),
    ],
)
def test_the_right_circuit_costs_nothing(name, formula, keywords):
    problem = pt.get_problem(name, start=formula, **keywords)
    assert problem.evaluate(np.array([problem.start_genomes]))[0, 0] == 0


def test_a_search_solves_the_multiplexer():
    result = minimize(pt.get_problem("multiplexer"), pt.MMTGP(), ("n_gen", 20), seed=0)
    assert pt.Front.from_result(result)[-1].objectives["cost"] == 0


def test_the_job_shop_agrees_with_a_plain_schedule():
    problem = pt.get_problem("job_shop", n_instances=3)
    all_durations = problem.facts[0].reshape(problem.machines.shape)
    for at, cost in enumerate(problem.costs(lambda duration, *others: -duration)):
        jobs = [list(zip(*job, strict=True))[:-1] for job in zip(problem.machines[at], all_durations[at], strict=True)]
        job_free, machine_free = [0.0] * 6, dict.fromkeys(problem.machines[at].ravel(), 0.0)
        while any(jobs):
            offers = [(max(job_free[j], machine_free[job[0][0]]), job[0][1], j) for j, job in enumerate(jobs) if job]
            start, duration, chosen = min(offers)
            job_free[chosen] = machine_free[jobs[chosen].pop(0)[0]] = start + duration
        assert cost == max(job_free) / problem.least_times[at] >= 1


def test_bin_packing_agrees_with_a_plain_best_fit():
    problem = pt.get_problem("bin_packing", n_instances=3)
    for items, cost in zip(problem.items.T, problem.costs(lambda item, gap: -gap), strict=True):
        rooms = []
        for item in items:
            room = min((room for room in rooms if room >= item), default=None)
            rooms.append((30 if room is None else rooms.pop(rooms.index(room))) - item)
        assert cost == pytest.approx(30 * len(rooms) / items.sum())


def test_a_pendulum_at_rest_stays_there():
    problem = pt.get_problem("swing_up")
    problem.starts = np.array([[0, np.pi], [0, 0]])
    assert problem.costs(lambda height, side, speed: 0.0) == pytest.approx([0, 1])
