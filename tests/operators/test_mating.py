from collections import Counter
from types import SimpleNamespace

import numpy as np
import pytest
from model_helpers import leaf, node
from pymoo.core.duplicate import NoDuplicateElimination
from pymoo.core.mutation import Mutation
from search_helpers import FirstTwo, X, evaluated, genome, genomes, independent_trees, regression, sample, seeded

import pymoo_trees as pt


class Overwrite(Mutation):
    """Makes its mark: the last tree becomes the given one."""

    def __init__(self, formula):
        super().__init__()
        self.formula = formula

    def _do(self, problem, X, **kwargs):
        return np.array([[genome(*member.trees[:-1], self.formula)] for member in X[:, 0]])


def bred(kind, first, second, count, **options):
    """Children of two parents, with no variation but what the options bring."""
    problem = regression(independent_trees(len(first.trees), max_depth=3))
    idle = {"crossover": pt.SubtreeCrossover(0), "mutation": pt.SubtreeMutation(0)}
    mating = kind(FirstTwo(), **{**idle, "eliminate_duplicates": NoDuplicateElimination(), **options})
    return genomes(mating(problem, evaluated(problem, [first, second]), count, **seeded()))


def test_a_tree_that_grows_too_deep_gives_way_to_either_parents():
    children = bred(
        pt.TreeMating, genome("x0", "x0"), genome("x1", "x1"), 800, mutation=Overwrite("sin(sin(sin(sin(x2))))")
    )
    expected = {genome(own, restored): 200 for own in ("x0", "x1") for restored in ("x0", "x1")}
    assert Counter(children) == pytest.approx(expected, abs=35)


def test_macro_crossover_excludes_mutation():
    children = bred(pt.TreeMating, genome("x0"), genome("x1"), 2000, mutation=Overwrite("x2"), macro_rate=0.25)
    assert Counter(children) == pytest.approx({genome("x0"): 250, genome("x1"): 250, genome("x2"): 1500}, abs=85)


def test_duplicates_fill_a_generation_only_when_nothing_new_is_found():
    options = {"eliminate_duplicates": pt.TreeDuplicateElimination(), "crossover": pt.SubtreeCrossover([0.5, 0.5])}
    children = bred(pt.TreeMating, genome("x0", "x0"), genome("x1", "x1"), 5, **options)
    assert len(children) == 5 and set(children[:2]) == {genome("x0", "x1"), genome("x1", "x0")}


def test_a_child_comes_from_crossover_or_mutation_never_both():
    options = {"crossover": pt.SubtreeCrossover([1, 0]), "mutation": Overwrite("x2"), "crossover_share": 0.2}
    children = bred(pt.EitherMating, genome("x0", "x0"), genome("x1", "x1"), 1000, **options)
    expected = {genome("x1", "x0"): 100, genome("x0", "x1"): 100, genome("x0", "x2"): 400, genome("x1", "x2"): 400}
    assert Counter(children) == pytest.approx(expected, abs=30)


@pytest.mark.parametrize(("done", "shares"), [(0.75, [1, 1 / 4, 1 / 16]), (0.76, [1 / 16, 1 / 4, 1])])
def test_adaptive_rates(done, shares):
    problem = regression(independent_trees(3))
    # One, two and four distinct outputs, however the trees are written.
    trees = [("x0", "1", "x0"), ("x0", "0", "x1"), (node("max", leaf(0), leaf(0)), "x1", "x2"), ("x0", "x1", "x0*x1")]
    pop, mating = evaluated(problem, [genome(*each) for each in trees]), pt.AdaptiveRates()
    for _ in range(2):
        mating(
            problem, pop, 4, algorithm=SimpleNamespace(pop_size=4, termination=SimpleNamespace(perc=done)), **seeded()
        )
        assert mating.crossover.rate == pytest.approx(0.9 * np.array(shares))
        assert mating.mutation.rate == pytest.approx(0.1 * np.array(shares))


def test_adaptive_rates_need_a_rate():
    with pytest.raises(pt.InputError, match="with a rate"):
        pt.AdaptiveRates(crossover=pt.MacroCrossover(), mutation=pt.GateMutation())


def test_tarpeian_deletes_three_in_ten_of_the_large():
    counts = Counter(bred(pt.Tarpeian, genome("x0"), genome("sin(x0)"), 2000))
    assert counts == {genome("x0"): 1000, genome("sin(x0)"): pytest.approx(700, abs=45)}


def test_prune_and_plant():
    parent = genome("sin(x0) + cos(x1)", "sin(x2)")
    children = Counter(bred(pt.PruneAndPlant, parent, parent, 1500))
    # Half of the pairs stay as they are, and the others become four individuals.
    assert children.pop(parent) == pytest.approx(500, abs=90)
    assert {child.trees[1] for child in children} == {parent.trees[1]}
    planted = [children.pop(genome(branch, "sin(x2)")) for branch in ("sin(x0)", "cos(x1)")]
    assert planted == pytest.approx([250, 250], abs=50) and sum(planted) == pytest.approx(children.total(), abs=25)
    for pruned in children:
        left, right = pruned.trees[0].children
        assert (left == parent.subtree(1) and not right.children) or (right == parent.subtree(3) and not left.children)


def test_subtree_approximation_scales_a_leaf_by_least_squares():
    # The mean tree has 2.5 nodes. Only the first tree's root has over 3, and only a leaf has 3 fewer.
    parent = genome("sin(cos(sin(x0)))", "x1")
    children = Counter(bred(pt.SubtreeApproximation, parent, parent, 800))
    assert children.pop(parent) == pytest.approx(600, abs=40)
    standard = (X - X.mean(axis=0)) / X.std(axis=0)
    old = np.sin(np.cos(np.sin(standard[:, 0])))
    for child in children:
        scale, new = child.trees[0].children
        values = standard[:, new.index] if new.name == "input" else np.full(len(X), new.offset)
        assert child.trees[0].name == "mul" and not new.children and child.trees[1] == leaf(1)
        assert scale.offset == pytest.approx(np.linalg.lstsq(values[:, None], old)[0].item())


@pytest.mark.parametrize(("threshold", "n_kinds"), [(3, 2), (4, 1)])
def test_subtree_approximation_leaves_trees_within_its_threshold(threshold, n_kinds):
    parent = genome("sin(cos(sin(x0)))", "x1")
    children = bred(pt.SubtreeApproximation, parent, parent, 40, threshold=threshold)
    assert len({child == parent for child in children}) == n_kinds and parent in children


def test_subtree_approximation_refuses_trees_that_may_hold_no_constant():
    problem = regression(pt.ModularTrees.paper())
    with pytest.raises(pt.InputError, match="constants"):
        pt.SubtreeApproximation()(problem, evaluated(problem, genomes(sample(problem, 4))), 4, **seeded())
