"""Lists of operators, and the record of whose children survive."""

import numpy as np
import pytest
from pymoo.algorithms.moo.nsga2 import NSGA2
from pymoo.core.crossover import Crossover
from pymoo.core.mutation import Mutation
from pymoo.optimize import minimize

import pymoo_trees as pt

X = np.random.default_rng(0).uniform(1, 3, (30, 2))


class Fill(Mutation):
    def __init__(self, value, **keywords):
        super().__init__(**keywords)
        self.value = value

    def _do(self, problem, X, **kwargs):
        return np.array([[pt.Genome([pt.Tree("constant", offset=self.value)] * 3)] for _ in X])


class Swap(Crossover):
    def __init__(self, n_parents=2):
        super().__init__(n_parents, 2, prob=1.0)

    def _do(self, problem, X, **kwargs):
        return np.array([[[pt.Genome(row[0].trees, row[0].gates)] for row in parents] for parents in X[::-1]])


@pytest.fixture(scope="module")
def problem():
    return pt.RegressionProblem(X, X[:, 0] * np.sin(3 * X[:, 1]), pt.ModularTrees(3), ["error", "size"])


def test_each_child_meets_one_mutation_at_its_own_rate(problem):
    pop = pt.TreeSampling()(problem, 600, random_state=np.random.default_rng(0))
    mutation = pt.tree_operators(mutation=[Fill(7.0), Fill(9.0, prob=0.5)])["mutation"]
    pop = mutation(problem, pop, random_state=np.random.default_rng(0))
    values = np.array([genome.trees[0].offset for genome in pop.get("X")[:, 0]])
    assert np.mean(values == 7) == pytest.approx(0.5, abs=0.06)
    assert np.mean(values == 9) == pytest.approx(0.25, abs=0.06)
    assert [one.get("mutation") for one in pop] == [{7: "Fill", 9: "Fill #1"}.get(value) for value in values]


def test_children_of_mixed_crossovers_stay_in_their_matings_places(problem):
    pop, parents = pt.TreeSampling()(problem, 40, random_state=np.random.default_rng(0)), np.arange(40).reshape(20, 2)
    crossover = pt.tree_operators(crossover=[Swap(), pt.SubtreeCrossover(prob=0.0)])["crossover"]
    children = crossover(problem, pop, parents, random_state=np.random.default_rng(0)).reshape(2, 20)
    assert {child.get("crossover") for child in children[0]} == {"Swap", None}
    for (a, b), first, second in zip(parents, *children, strict=True):
        a, b = (b, a) if first.get("crossover") else (a, b)
        assert (first.X[0], second.X[0]) == (pop[a].X[0], pop[b].X[0])


@pytest.mark.parametrize(
    "make",
    [
        lambda **operators: NSGA2(20, **pt.tree_operators(**operators)),
        lambda **operators: pt.MMTGP(pop_size=20, sampling=pt.TreeSampling(), **operators),
        lambda **operators: NSGA2(20, **pt.tree_operators(mating=pt.AdaptiveRates(**operators))),
    ],
)
def test_history_counts_each_operators_survivors(problem, make):
    history, counts = pt.History(), np.zeros(2, int)

    def callback(algorithm):
        history(algorithm)
        own = [child for child in algorithm.off if child.get("mutation") == "SubtreeMutation"]
        counts[:] += len(own), sum(any(child is member for member in algorithm.pop) for child in own)

    algorithm = make(mutation=[pt.SubtreeMutation(0.5), pt.TreeMutation()], crossover=[pt.SubtreeCrossover(), Swap()])
    minimize(problem, algorithm, ("n_gen", 6), seed=0, callback=callback)
    table = history.survival()
    assert {"SubtreeCrossover", "SubtreeMutation", "TreeMutation"} <= set(table.index)
    assert table.loc["SubtreeMutation"].tolist() == [*counts, counts[1] / counts[0]]
    (restored := pt.History()).set_state(history.get_state())
    assert restored.survival().equals(table)
    assert pt.History().survival().empty


@pytest.mark.parametrize("lists", [{"mutation": []}, {"mutation": [Swap()]}, {"crossover": [Swap(), Swap(3)]}])
def test_a_bad_list_is_refused(lists):
    with pytest.raises(pt.InputError, match="list"):
        pt.tree_operators(**lists)
