from collections import Counter
from types import SimpleNamespace

import numpy as np
import pytest
from model_helpers import leaf, node
from search_helpers import Steering, classification, evaluated, genome, independent_trees, mutants, regression

import pymoo_trees as pt


def neuron(*children):
    return node("gaussian_neuron", *children, weight=0.5, offset=-0.5, width=0.5)


NEURAL = genome(
    neuron(leaf(0, 0.1), neuron(leaf(0, 0.2), leaf(0, 0.3), leaf(0, 0.4))), *[neuron(leaf(0, 0.6), leaf(0, 0.7))] * 2
)
LEAVES, INNER_NEURON = [1, 3, 4, 5, 7, 8, 10, 11], 2


def neural_mutants(kind):
    return mutants(pt.NeuronMutation(kind), classification(pt.NeuralTrees.paper(max_depth=3)), NEURAL, 200)


def nodes(member):
    return [one for tree in member.trees for one in tree.walk()]


def replaced_at(parent, child):
    """The deepest position at which one new subtree makes the child of the parent."""
    fits = (at for at in parent.positions()[: len(child.positions())] if parent.replace(at, child.subtree(at)) == child)
    return max(fits)


def test_new_subtrees_are_full_and_of_depth_0_to_2():
    problem = regression(independent_trees(1, functions=["add"]))
    sizes = Counter(child.trees[0].size for child in mutants(pt.SubtreeMutation(1), problem, genome("x0"), 1500))
    assert sizes == pytest.approx({1: 500, 3: 500, 7: 500}, abs=60)


def test_every_node_is_as_likely_to_be_replaced():
    parent = genome(node("sin", node("cos", pt.Tree("constant", offset=7.0))))
    problem = regression(independent_trees(1, functions=["add"]))
    places = Counter(replaced_at(parent, child) for child in mutants(pt.SubtreeMutation(1), problem, parent, 900))
    assert places == pytest.approx({0: 300, 1: 300, 2: 300}, abs=50)


def test_the_papers_rate_changes_about_two_trees_in_twenty():
    parent = genome(*["7"] * 20)
    children = mutants(pt.SubtreeMutation(), regression(independent_trees(20)), parent, 500)
    changed = [sum(tree != parent.trees[0] for tree in child.trees) for child in children]
    assert np.mean(changed) == pytest.approx(20 * (1 - (1 - 0.1 / 20) ** 20), abs=0.2)


def test_guided_leaves_follow_their_importance_at_each_index_in_the_better_half():
    rows = np.tile([[1, 1, 0], [1, -1, 0], [-1, 1, 0], [-1, -1, 0]], (10, 1))
    problem = pt.RegressionProblem(rows, 3 * rows[:, 0] + rows[:, 1], independent_trees(2), ["error"])
    # The importances are (3/4, 1/4) and (1/4, 3/4), and a leaf that occurs twice counts twice.
    pop = evaluated(
        problem,
        [genome("x2", "x2"), genome("x0", "x1"), genome("1", "x2"), genome(node("max", leaf(1), leaf(1)), "x0")],
    )
    children = mutants(
        pt.GuidedMutation([1, 1]), problem, genome("7", "7"), 1500, algorithm=SimpleNamespace(pop=pop, pop_size=4)
    )
    for index, share_of_x0 in enumerate([3 / 5, 3 / 4]):
        leaves = Counter(one for child in children for one in child.trees[index].walk() if not one.children)
        assert set(leaves) == {leaf(0), leaf(1)}
        assert leaves[leaf(0)] / leaves.total() == pytest.approx(share_of_x0, abs=0.03)


def test_one_gate_changes_and_the_last_stays_open():
    problem, trees = regression(pt.ModularTrees(n_trees=3)), genome("x0", "x1", "x2").trees

    def gates_after(*gates):
        children = mutants(pt.GateMutation(), problem, pt.Genome(trees, gates), 400)
        assert {child.trees for child in children} == {trees}
        return Counter(child.gates for child in children)

    assert gates_after(1, 1, 0) == pytest.approx({(1, 1, 1): 200, (1, 0, 0): 100, (0, 1, 0): 100}, abs=35)
    assert set(gates_after(1, 0, 0)) == {(1, 1, 0), (1, 0, 1)}


def test_constant_mutation_changes_numbers_only():
    parent = genome("sin(2*x0) + x1", "3", "x2")
    for child in mutants(pt.ConstantMutation(), Steering(), parent, 50):
        assert child != parent
        assert [(one.name, one.index) for one in nodes(child)] == [(one.name, one.index) for one in nodes(parent)]


@pytest.mark.parametrize(("kind", "most"), [("change_input", 1), ("change_all_inputs", 8)])
def test_new_inputs_keep_their_weights(kind, most):
    children = neural_mutants(kind)
    assert all([one.weight for one in nodes(child)] == [one.weight for one in nodes(NEURAL)] for child in children)
    assert max(sum(one.index != 0 for one in nodes(child)) for child in children) == most


def test_a_neuron_becomes_a_leaf_unless_it_is_a_class_node():
    changed = [child for child in neural_mutants("neuron_to_leaf") if child != NEURAL]
    assert len(changed) == pytest.approx(200 / 4, abs=20)
    assert all(replaced_at(NEURAL, child) == INNER_NEURON and len(nodes(child)) == 9 for child in changed)


def test_a_leaf_becomes_a_subtree():
    places = [(child, replaced_at(NEURAL, child)) for child in neural_mutants("leaf_to_subtree")]
    assert {at for _, at in places} == set(LEAVES) and all(child.subtree(at).children for child, at in places)


def test_a_neuron_gives_way_to_a_new_one():
    places = [(child, replaced_at(NEURAL, child)) for child in neural_mutants("replace_neuron")]
    assert {at for _, at in places} == {0, 2, 6, 9} and all(child.subtree(at).children for child, at in places)


def test_a_leaf_is_deleted_only_where_two_remain():
    shorter = {NEURAL.replace(2, neuron(leaf(0, a), leaf(0, b))) for a, b in [(0.2, 0.3), (0.2, 0.4), (0.3, 0.4)]}
    assert set(neural_mutants("delete_leaf")) == {NEURAL, *shorter}


def test_more_trials_make_better_children():
    problem = regression(pt.ModularTrees(n_trees=3))
    parent = pt.Genome(genome("x2", "0", "0").trees, [True, False, False])
    few, many = (evaluated(problem, mutants(pt.ScreenedMutation(n), problem, parent, 100)) for n in (1, 50))
    assert np.median(many.get("error")) < np.median(few.get("error")) <= problem.to_model(parent).error * 1.001


@pytest.mark.parametrize(
    ("mutation", "problem", "message"),
    [
        (pt.ScreenedMutation(), Steering(), "needs a problem with a table"),
        (pt.GuidedMutation(), Steering(), "on a table"),
        (pt.GateMutation(), Steering(), "needs a problem with a table"),
        (pt.ConstantMutation(), regression(independent_trees(3)), "constants or weights are fitted"),
        (pt.NeuronMutation(), Steering(), "works on NeuralTrees, but this problem has ModularTrees"),
    ],
)
def test_a_mutation_that_cannot_work_says_why(mutation, problem, message):
    with pytest.raises(pt.InputError, match=f"{type(mutation).__name__} .*{message}"):
        mutants(mutation, problem, genome("x0", "x1", "x2"), 1)
