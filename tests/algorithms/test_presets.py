import copy
import pickle

import numpy as np
import pytest
from pymoo.algorithms.moo.nsga2 import NSGA2
from pymoo.optimize import minimize
from search_helpers import X, check_run, classification, genomes, outcome, regression, run

import pymoo_trees as pt
from pymoo_trees.algorithms.presets import MODULAR_PRESETS, NEURAL_PRESETS
from pymoo_trees.problems.pymoo_internals import note_fallback

PAPER = pt.ModularTrees.paper()


def paper_run(preset, n_gen=4, pop_size=20, callback=None, **switches):
    problem = regression(PAPER, objectives=["error"])
    return run(problem, pt.MMTGP(preset, pop_size, **switches), n_gen, callback=callback or (lambda _: None))


@pytest.mark.parametrize(
    ("make", "preset"),
    [pytest.param(regression, preset, id=name) for name, preset in MODULAR_PRESETS.items()]
    + [pytest.param(classification, preset, id=f"neural-{name}") for name, preset in NEURAL_PRESETS.items()],
)
def test_every_preset_runs_and_repeats(make, preset):
    problem, algorithm = make(preset.space, objectives=preset.objectives), preset.algorithm(pop_size=8)
    first, again = run(problem, algorithm, 3), run(problem, algorithm, 3)
    assert genomes(first.pop) == genomes(again.pop)
    check_run(problem, first)


def test_a_variant_is_plain_mmtgp_with_its_switches():
    repair = {"repair_redundant": True, "repair_irrelevant": True}
    variants = {
        "mmtgp": {},
        "mpr": repair,
        "mcr": {"macro_rate": 0.25},
        "acmr": {"adaptive_rates": True},
        "iagm": {"guided_mutation": True},
        "paper": {**repair, "macro_rate": 0.25, "adaptive_rates": True, "guided_mutation": True},
    }
    ends = {name: tuple(genomes(paper_run(name).pop)) for name in variants}
    assert ends == {name: tuple(genomes(paper_run("mmtgp", **switches).pop)) for name, switches in variants.items()}
    assert len(set(ends.values())) == len(variants)


@pytest.mark.parametrize(
    ("preset", "tree", "reads_inputs", "modules"),
    [
        ("paper", 9, True, range(9)),
        ("paper", 15, False, range(5, 15)),
        ("no-layer", 15, True, range(5, 15)),
        ("no-scope", 15, False, range(15)),
        ("no-sliding", 4, True, range(0)),
        ("no-sliding", 12, False, range(5, 10)),
        ("depth-limit", 15, True, range(0)),
    ],
)
def test_what_a_tree_may_read(preset, tree, reads_inputs, modules):
    space = MODULAR_PRESETS[preset].space
    assert (space.reads_inputs(tree), space.modules(tree)) == (reads_inputs, modules)


def test_the_papers_budget():
    rows = np.random.default_rng(0).normal(size=(20, 11))
    result = minimize(pt.RegressionProblem(rows[:, :1], rows[:, 1], PAPER, ["error"]), pt.MMTGP("paper"), seed=1)
    assert result.algorithm.evaluator.n_eval == 30 * (100 + 1)
    assert pt.MMTGP("paper").setup(pt.RegressionProblem(rows, rows[:, 1], PAPER)).pop_size == 300


def test_one_objective_gives_the_front_of_all_that_was_evaluated():
    seen = []
    result = paper_run("paper", 10, callback=lambda algorithm: seen.extend(algorithm.off))
    assert len(set(genomes(seen))) == len(seen) == 200
    points = {(one.get("size"), one.F[0]) for one in seen}
    best = sorted(a for a in points if not any(b != a and b[0] <= a[0] and b[1] <= a[1] for b in points))
    np.testing.assert_allclose([(model.size, model.error) for model in pt.Front.from_result(result)], best)
    assert pytest.approx([best[-1][1]]) == result.F


def test_the_rates_turn_after_three_quarters_of_the_generations():
    record = paper_run("paper", 8 + 1, diagnostics=True).algorithm.data["diagnostics"]
    counts = np.array(record["diversity"])
    shares = np.vstack(
        [counts[:6].min(axis=1, keepdims=True) / counts[:6], counts[6:] / counts[6:].max(axis=1, keepdims=True)]
    )
    assert counts.shape == (8, 20) and counts.max() <= 20
    np.testing.assert_allclose(record["crossover_rate"], 0.9 * shares**2)
    np.testing.assert_allclose(record["mutation_rate"], 0.1 * shares**2)


def test_parent_repair_leaves_fewer_redundant_trees():
    plain, repaired = (
        paper_run(name, 10, 60, diagnostics=True).algorithm.data["diagnostics"] for name in ("mmtgp", "mpr")
    )
    assert plain["redundant"][0] == repaired["redundant"][0]
    assert np.mean(repaired["redundant"][1:]) < np.mean(plain["redundant"][1:])


@pytest.mark.parametrize("preset", ["paper", "nsga2", "gp"])
def test_mont_keeps_its_population_full_and_never_adjusts_a_weight(preset):
    problem, sizes = classification(pt.NeuralTrees.paper(max_depth=3)), []
    algorithm = pt.MONT(preset, 12, mutation=pt.NeuronMutation("change_input"))
    result = run(problem, algorithm, 6, callback=lambda algorithm: sizes.append(len(algorithm.pop)))
    assert sizes == [12] * 6
    assert all(0 <= one.weight <= 1 for member in genomes(result.pop) for tree in member.trees for one in tree.walk())


class Watching(pt.UniformSelection):
    """Notes, for each pool of parents, its genomes and their ranks."""

    def __init__(self):
        super().__init__()
        self.pools = []

    def _do(self, problem, pop, *args, **kwargs):
        self.pools.append((set(genomes(pop)), pop.get("rank").tolist()))
        return super()._do(problem, pop, *args, **kwargs)


@pytest.mark.parametrize("preset", ["paper", "nsga2"])
def test_mont_replaces_look_alikes_as_a_generation_opens(preset):
    problem = classification(pt.NeuralTrees.paper(max_depth=3))
    algorithm = pt.MONT(preset, 12, selection=(selection := Watching())).setup(problem, seed=1)
    algorithm.next()
    n_replaced = 0
    for _ in range(15):
        errors, sizes = algorithm.pop.get("error", "size")
        n_look_alikes = 12 - len(set(zip(errors.round(2), sizes, strict=True)))
        survivors, n_evals = set(genomes(algorithm.pop)), algorithm.evaluator.n_eval
        children = algorithm.ask()
        pool, ranks = selection.pools[-1]
        assert len(pool - survivors) == algorithm.evaluator.n_eval - n_evals == n_look_alikes
        assert None not in ranks
        algorithm.tell(algorithm.evaluator.eval(problem, children))
        assert set(genomes(algorithm.pop)) <= pool | set(genomes(children))
        n_replaced += n_look_alikes
    assert n_replaced > 5


@pytest.mark.parametrize(
    ("make", "space", "algorithm"),
    [
        (regression, pt.ModularTrees(), pt.MMTGP()),
        (regression, PAPER, pt.MMTGP("paper")),
        (regression, pt.ModularTrees(), NSGA2(30, **pt.tree_operators())),
        (classification, pt.ModularTrees(), pt.MMTGP()),
        (classification, pt.NeuralTrees(), pt.MONT()),
        (classification, pt.NeuralTrees.paper(max_depth=4), pt.MONT("paper")),
    ],
    ids=["default", "paper", "NSGA2", "modular classifier", "neural", "neural paper"],
)
def test_threads_give_the_identical_front(make, space, algorithm):
    one, three = (outcome(run(make(space, n_jobs=n_jobs), algorithm, 6)) for n_jobs in (1, 3))
    assert one == three


def test_a_problem_of_many_rows_can_be_used_again():
    rows = np.random.default_rng(0).uniform(1, 2, (5000, 2))
    problem, stock = pt.RegressionProblem(rows, np.exp(rows[:, 0] * rows[:, 1])), NSGA2(8, **pt.tree_operators())
    expected = outcome(run(problem, stock))
    assert outcome(run(problem, pt.MMTGP(pop_size=8), 12)) == outcome(run(problem, pt.MMTGP(pop_size=8), 12))
    assert outcome(run(problem, stock)) == expected


@pytest.mark.parametrize(
    ("problem", "algorithm"),
    [(regression(), pt.MMTGP()), (regression(PAPER), pt.MMTGP("paper", 10)), (classification(), pt.MONT("paper", 10))],
    ids=["default", "paper", "neural"],
)
@pytest.mark.parametrize("seed", [1, 2])
def test_a_pickled_search_goes_on_exactly(problem, algorithm, seed):
    expected = outcome(run(problem, algorithm, 5, seed))
    algorithm = copy.deepcopy(algorithm).setup(problem, termination=("n_gen", 5), seed=seed)
    algorithm.next()
    algorithm.next()
    assert outcome(pickle.loads(pickle.dumps(algorithm)).run()) == expected


def test_an_earlier_run_leaves_no_trace_in_the_problem():
    def stepped(problem):
        return outcome(NSGA2(8, **pt.tree_operators()).setup(problem, termination=("n_gen", 2), seed=1).run())

    used = regression()
    run(used, pt.MMTGP(pop_size=8), 2)
    assert stepped(used) == stepped(regression())


@pytest.mark.parametrize(("noise", "reason"), [(0.0, "solved"), (0.5, "settled")])
def test_minimize_and_the_estimator_are_the_same_search(noise, reason):
    y = X[:, 0] * X[:, 1] + np.random.default_rng(1).normal(0, noise, len(X))
    result = minimize(pt.RegressionProblem(X, y), pt.MMTGP(), seed=3)
    fitted = pt.ModularTreeRegressor(random_state=3).fit(X, y)
    assert result.algorithm.termination.reason == fitted.stop_reason_ == reason
    assert result.algorithm.evaluator.n_eval == fitted.n_evals_
    assert pt.Front.from_result(result).F.tolist() == fitted.front_.F.tolist()


def test_a_slower_way_is_noted_in_the_log(caplog):
    note_fallback.cache_clear()
    with caplog.at_level("INFO", "pymoo_trees"):
        run(regression(), pt.MMTGP(pop_size=8), 3)
        assert not caplog.messages
        run(regression(), pt.MMTGP(pop_size=8, mutation=pt.GateMutation()), 3)
    assert len(caplog.messages) == 1 and "in turn" in caplog.text


@pytest.mark.parametrize(
    "make", [lambda: (regression(), pt.MMTGP()), lambda: (regression(PAPER, objectives=["error"]), pt.MMTGP("paper"))]
)
def test_pymoos_progress_table(make, capsys):
    run(*make(), 3, verbose=True)
    assert [line.split()[0] for line in capsys.readouterr().out.splitlines()[-3:]] == ["1", "2", "3"]


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: pt.MMTGP("papers"), "Did you mean 'paper'"),
        (lambda: pt.MONT("nsga4"), "Unknown preset"),
        (lambda: pt.MMTGP("paper", macro_rat=0.5), "Did you mean 'macro_rate'"),
        (lambda: pt.MMTGP("paper", macro_rate=25), "from 0 to 1"),
        (lambda: pt.MMTGP(guided_mutation=True), "technique of the paper"),
        (lambda: pt.MONT(pop_size=1), "pop_size"),
        (lambda: run(classification(), pt.MMTGP()), "MMTGP works on ModularTrees"),
        (lambda: run(regression(), pt.MONT()), "MONT works on NeuralTrees"),
    ],
)
def test_bad_settings_are_refused_by_cause(make, message):
    with pytest.raises(pt.InputError, match=message):
        make()
