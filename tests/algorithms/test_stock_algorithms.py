"""pymoo's own algorithms, built as its manual builds them, with our operators."""

import random
import warnings
from functools import cache

import numpy as np
import pytest
from pymoo.algorithms.moo.age import AGEMOEA
from pymoo.algorithms.moo.ctaea import CTAEA
from pymoo.algorithms.moo.moead import MOEAD
from pymoo.algorithms.moo.nsga2 import NSGA2
from pymoo.algorithms.moo.nsga3 import NSGA3
from pymoo.algorithms.moo.rnsga2 import RNSGA2
from pymoo.algorithms.moo.rvea import RVEA
from pymoo.algorithms.moo.sms import SMSEMOA
from pymoo.algorithms.moo.spea2 import SPEA2
from pymoo.algorithms.moo.unsga3 import UNSGA3
from pymoo.algorithms.soo.nonconvex.ga import GA
from pymoo.core.mutation import Mutation
from pymoo.util.ref_dirs import get_reference_directions
from search_helpers import Steering, X, Y, check_run, classification, genomes, outcome, regression, run

import pymoo_trees as pt

DIRECTIONS = get_reference_directions("das-dennis", 2, n_partitions=15)
ALGORITHMS = {
    "GA": lambda **operators: GA(16, **operators),
    "NSGA2": lambda **operators: NSGA2(16, **operators),
    "NSGA3": lambda **operators: NSGA3(DIRECTIONS, **operators),
    "UNSGA3": lambda **operators: UNSGA3(DIRECTIONS, **operators),
    "RNSGA2": lambda **operators: RNSGA2(np.zeros((1, 2)), pop_size=16, **operators),
    "SMSEMOA": lambda **operators: SMSEMOA(16, **operators),
    "SPEA2": lambda **operators: SPEA2(16, **operators),
    "AGEMOEA": lambda **operators: AGEMOEA(16, **operators),
    "RVEA": lambda **operators: RVEA(DIRECTIONS, **operators),
    "CTAEA": lambda **operators: CTAEA(DIRECTIONS, **operators),
    "MOEAD": lambda eliminate_duplicates, **operators: MOEAD(DIRECTIONS, 5, **operators),
}
PROBLEMS = {
    "modular": regression,
    "paper's modular": lambda **options: regression(pt.ModularTrees.paper(), **options),
    "neural": classification,
    "paper's neural": lambda **options: classification(pt.NeuralTrees.paper(max_depth=4), **options),
    "no table": lambda objectives: Steering(n_obj=len(objectives)),
}
# What an algorithm does with a genome does not depend on its kind, so only two of them meet every kind.
PAIRS = [
    (name, kind)
    for row, name in enumerate(ALGORITHMS)
    for column, kind in enumerate(PROBLEMS)
    if name in ("NSGA2", "MOEAD") or (row - column) % len(PROBLEMS) in (0, 2)
]


@pytest.mark.parametrize(("name", "kind"), PAIRS)
def test_runs_and_repeats_under_a_seed(name, kind):
    problem = PROBLEMS[kind](objectives=["error"] if name == "GA" else ["error", "size"])
    first, again, other = (run(problem, ALGORITHMS[name](**pt.tree_operators()), seed=seed) for seed in (1, 1, 2))
    assert outcome(first) == outcome(again) and genomes(first.pop) != genomes(other.pop)
    assert first.algorithm.evaluator.n_eval > 3 * 16
    check_run(problem, first)


@pytest.mark.parametrize("name", list(ALGORITHMS)[1:])
def test_the_targets_unit_changes_nothing(name):
    """A power of two rounds nothing differently, so the runs must be the very same."""
    small, large = (
        run(pt.RegressionProblem(X, unit * Y), ALGORITHMS[name](**pt.tree_operators()), 6).pop
        for unit in (2.0**-20, 2.0**20)
    )
    assert genomes(small) == genomes(large)
    assert small.get("F")[:, 0].tolist() == small.get("error").tolist()


@pytest.mark.filterwarnings("ignore::RuntimeWarning:pymoo\\.")  # it divides by the range of the sizes
@pytest.mark.parametrize("name", list(ALGORITHMS)[1:])
def test_a_space_with_fewer_genomes_than_the_population(name):
    problem = regression(pt.ModularTrees.paper(n_trees=1, max_depth=0), objectives=["error", "size"])
    front = pt.Front.from_result(run(problem, ALGORITHMS[name](**pt.tree_operators())))
    assert [model.size for model in front] == [1]


@pytest.mark.parametrize("kind", PROBLEMS)
def test_the_search_improves_the_front(kind):
    history = pt.History()
    run(PROBLEMS[kind](objectives=["error", "size"]), NSGA2(30, **pt.tree_operators()), 15, callback=history)
    volumes = history.hypervolume()
    assert volumes[-1] > volumes[0]


@pytest.mark.parametrize(
    ("problem", "make"),
    [
        (regression(), lambda: NSGA2(16, **pt.tree_operators())),
        (classification(), lambda: NSGA3(DIRECTIONS, **pt.tree_operators())),
        (regression(pt.ModularTrees.paper(), objectives=["error"]), lambda: pt.MMTGP("paper", 16)),
        (classification(pt.NeuralTrees.paper(max_depth=4)), lambda: pt.MONT("paper", 16)),
    ],
    ids=["NSGA2", "NSGA3", "MMTGP", "MONT"],
)
def test_ask_and_tell_equals_minimize(problem, make):
    expected = outcome(run(problem, make(), 5))
    algorithm = make().setup(problem, termination=("n_gen", 5), seed=1)
    while algorithm.has_next():
        offspring = algorithm.ask()
        algorithm.evaluator.eval(problem, offspring)
        algorithm.tell(infills=offspring)
    assert outcome(algorithm.result()) == expected


TECHNIQUES = {
    "lexicase": lambda: {"selection": pt.EpsilonLexicase()},
    "parent repair": lambda: {"selection": pt.MacroParentRepair()},
    "guided mutation": lambda: {"mutation": pt.GuidedMutation()},
    "adaptive rates": lambda: {"mating": pt.AdaptiveRates()},
    "all": lambda: {"mating": pt.AdaptiveRates(pt.MacroParentRepair(), mutation=pt.GuidedMutation(), macro_rate=0.25)},
}


@cache
def plain_outcome(name, kind):
    return outcome(run(PROBLEMS[kind](), ALGORITHMS[name](**pt.tree_operators())))


@pytest.mark.parametrize("technique", TECHNIQUES)
@pytest.mark.parametrize(("name", "kind"), [("NSGA2", "paper's modular"), ("NSGA3", "modular")])
def test_the_papers_techniques_work_in_stock_algorithms(name, technique, kind):
    problem = PROBLEMS[kind]()
    first, again = (run(problem, ALGORITHMS[name](**pt.tree_operators(**TECHNIQUES[technique]()))) for _ in range(2))
    assert outcome(first) == outcome(again) != plain_outcome(name, kind)
    check_run(problem, first)
    if isinstance(mating := first.algorithm.mating, pt.AdaptiveRates):
        assert mating.crossover.rate.max() == 0.9 > mating.crossover.rate.min()


class SwapInput(Mutation):
    """Points a random leaf at another input. It knows nothing of what each tree may read."""

    def _do(self, problem, X, random_state=None, **kwargs):
        X = X.copy()
        for row in X:
            genome = row[0]
            leaves = [at for at in genome.positions() if not genome.subtree(at).children]
            leaf = pt.Tree("input", index=random_state.integers(len(problem.inputs)))
            row[0] = genome.replace(random_state.choice(leaves), leaf)
        return X


@pytest.mark.parametrize(
    ("problem", "make"),
    [
        (regression(), lambda **given: NSGA2(8, **pt.tree_operators(**given))),
        (classification(), lambda **given: NSGA2(8, **pt.tree_operators(**given))),
        (regression(), lambda **given: pt.MMTGP("default", 8, **given)),
        (regression(pt.ModularTrees.paper()), lambda **given: pt.MMTGP("paper", 8, **given)),
        (classification(pt.NeuralTrees.paper(max_depth=3)), lambda **given: pt.MONT("paper", 8, **given)),
    ],
    ids=["NSGA2", "NSGA2 neural", "MMTGP", "MMTGP paper", "MONT paper"],
)
def test_a_users_own_mutation(problem, make):
    first, again, idle = (run(problem, make(mutation=SwapInput(prob=prob))) for prob in (1.0, 1.0, 0.0))
    assert outcome(first) == outcome(again) != outcome(idle)
    check_run(problem, first)


def test_nsga3_repeats_when_violations_tie():
    problem = regression(constraints=lambda model: float(model.size > 3))
    runs = [
        outcome(run(problem, NSGA3(DIRECTIONS, **pt.tree_operators(selection=pt.EpsilonLexicase())))) for _ in range(4)
    ]
    assert all(other == runs[0] for other in runs)


@pytest.mark.parametrize("algorithm", [NSGA2(16, **pt.tree_operators()), pt.MONT("paper", 16)], ids=["NSGA2", "MONT"])
def test_global_state_is_untouched(algorithm):
    def state():
        return random.getstate(), repr(np.random.get_state()), list(warnings.filters), np.geterr()

    problem, before = classification(), state()
    outcome(run(problem, algorithm))
    assert state() == before


@pytest.mark.parametrize(
    "objectives",
    [
        ["error"],
        ["error", "features", "depth"],
        ["size", "formula_size", "error", lambda model: model.train_predictions.max()],
    ],
    ids=["one", "three", "four"],
)
def test_any_mix_of_objectives_is_exact_on_the_front(objectives):
    front = pt.Front.from_result(run(regression(objectives=objectives), NSGA2(20, **pt.tree_operators())))
    assert len(front) > 1
    for model, values in zip(front, front.F, strict=True):
        exact = {"features": len(model.features), "f4": model.predict(X).max()}
        assert values == pytest.approx(
            [exact[name] if name in exact else getattr(model, name) for name in front.objective_names]
        )


@pytest.mark.parametrize("make", [lambda: NSGA2(20, **pt.tree_operators()), pt.MMTGP], ids=["NSGA2", "MMTGP"])
def test_constraints(make):
    limits = [{"formula_size": 9}, lambda model: "x2" in model.features]
    front = pt.Front.from_result(run(regression(constraints=limits), make(), 8))
    assert len(front) > 1 and all(model.formula_size <= 9 and "x2" not in model.features for model in front)
    with pytest.raises(pt.InputError, match="No feasible model"):
        pt.Front.from_result(run(regression(constraints={"formula_size": 0}), make()))


def test_tree_operators_takes_overrides():
    selection = pt.UniformSelection()
    operators = pt.tree_operators(selection=selection, eliminate_duplicates=None)
    assert set(operators) == {"sampling", "crossover", "mutation", "repair", "selection"}
    assert operators["selection"] is selection
    with pytest.raises(pt.InputError, match="Did you mean 'mutation'"):
        pt.tree_operators(mutaton=pt.GateMutation())
    with pytest.raises(pt.InputError, match=r"write GateMutation\(\)"):
        pt.tree_operators(mutation=pt.GateMutation)


def test_pymoos_numeric_defaults_fail_with_advice():
    with pytest.raises(TypeError, match="Pass all of"):
        run(regression(), NSGA2(10, sampling=pt.TreeSampling()))


def test_forgetting_the_operators_is_explained():
    with pytest.raises(pt.InputError, match="tree_operators"):
        run(regression(), NSGA2(8))
