import numpy as np
import pytest
from model_helpers import leaf, module, node
from pymoo.problems import get_problem
from search_helpers import X, classification, genome, genomes, independent_trees, population, regression, sample, seeded

import pymoo_trees as pt


def repaired(problem, member, repair=None):
    return genomes((repair or pt.TreeRepair())(problem, population([member]), **seeded()))[0]


def test_the_papers_first_trees():
    members = [member.trees for member in genomes(sample(regression(pt.ModularTrees.paper()), 300))]

    def leaves(index):
        return {(n.name, n.index, n.offset) for trees in members for n in trees[index].walk() if not n.children}

    raw = {("input", at, 0) for at in range(3)} | {("constant", 0, value) for value in (-1, 0, 1)}
    assert leaves(0) == raw
    assert leaves(9) == raw | {("module", at, 0) for at in range(9)}
    assert leaves(15) == {("module", at, 0) for at in range(5, 15)}
    depths = [tree.depth for trees in members for tree in trees[10:]]
    # Half aim at depth 2. In the half of those that grow, a child is a leaf with chance 1/2; 6 roots in 10 have two.
    assert set(depths) == {1, 2}
    assert depths.count(2) / len(depths) == pytest.approx(0.25 + 0.25 * (0.4 * 0.5 + 0.6 * 0.75), abs=0.03)


def test_the_papers_first_neural_trees():
    members = genomes(sample(classification(pt.NeuralTrees.paper(max_depth=4)), 100))
    assert {len(member.trees) for member in members} == {3}
    nodes = [one for member in members for tree in member.trees for one in tree.walk()]
    neurons = [one for one in nodes if one.children]
    assert {one.name for one in neurons} == {"gaussian_neuron"} and {len(one.children) for one in neurons} == {2, 3, 4}
    assert all(0 <= one.weight <= 1 for one in nodes)
    assert all(0 <= -one.offset <= 1 and 0.1 <= one.width <= 1 for one in neurons)
    below_classes = [child for member in members for tree in member.trees for child in tree.children]
    assert np.mean([not child.children for child in below_classes]) == pytest.approx(0.5, abs=0.05)


def test_repair_cuts_only_what_is_too_deep():
    problem = regression(independent_trees(2))
    assert repaired(problem, genome("sin(cos(x1*x2)) + x0", "x2")) == genome("sin(x1) + x0", "x2")


def test_repair_restores_the_connections():
    problem = regression(pt.ModularTrees.paper(n_trees=3, scope=1, layer=1))
    broken = genome("x0", node("add", leaf(0), module(1)), node("sin", module(0)))
    assert repaired(problem, broken) == genome("x0", node("add", module(0), module(0)), node("sin", module(1)))


def test_repair_restores_a_neurons_arity():
    problem = classification(pt.NeuralTrees.paper(max_arity=3))
    trees = [node("gaussian_neuron", *(leaf(at % 3, 0.1 * at) for at in range(arity))) for arity in (1, 2, 6)]
    few, fine, many = repaired(problem, genome(*trees)).trees
    assert len(few.children) == 2 and set(trees[0].children) < set(few.children)
    assert len(many.children) == 3 and set(many.children) < set(trees[2].children)
    assert fine == trees[1]


def test_tuning_finds_an_inner_constant():
    y = np.sin(1.7 * X[:, 0])
    problem = pt.RegressionProblem(X, y, pt.ModularTrees(n_trees=1))
    guess = genome("sin(1.5*x0)")
    assert np.abs(problem.to_model(guess).predict(X) - y).max() > 1e-2
    assert np.abs(problem.to_model(repaired(problem, guess, pt.ConstantTuning(20))).predict(X) - y).max() < 1e-5


def test_a_genome_with_the_wrong_number_of_trees_is_refused():
    problem = regression(independent_trees(2))
    with pytest.raises(pt.InputError, match="must have 2 trees"):
        repaired(problem, genome("x0"))
    assert repaired(problem, genome("x0", "x1")) == genome("x0", "x1")


def test_another_kind_of_problem_is_refused():
    with pytest.raises(pt.InputError, match="TreeSampling needs a TreeProblem, not a ZDT1"):
        sample(get_problem("zdt1"), 5)


def test_duplicates_are_equal_trees_in_the_same_order():
    ab, ba, c = genome("x0", "x1"), genome("x1", "x0"), genome("x2", "x2")
    elimination = pt.TreeDuplicateElimination()
    for _ in range(2):
        assert genomes(elimination.do(population([ab, ba, genome("x0", "x1"), c]), population([c]))) == [ab, ba]


def test_remembered_duplicates_outlast_a_checkpoint():
    a, b, c = genome("x0"), genome("x1"), genome("x2")
    elimination, restored = (pt.TreeDuplicateElimination(remember=True) for _ in range(2))
    elimination.do(population([a]))
    assert genomes(elimination.do(population([a, b]), population([]))) == [b]
    restored.set_state(elimination.get_state())
    assert genomes(restored.do(population([a, b, c]), population([]))) == [c]
