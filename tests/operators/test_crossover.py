from collections import Counter

import numpy as np
import pytest
from model_helpers import leaf, module, node
from search_helpers import Steering, X, classification, crossed, genome, independent_trees, regression

import pymoo_trees as pt


def taken(pairs, first):
    """For each pair and each index, whether the first child's tree is no longer its parent's."""
    return np.array([[a != b for a, b in zip(child.trees, first.trees, strict=True)] for child, _ in pairs])


def test_every_pair_of_nodes_is_as_likely_a_crossing_point():
    problem = regression(independent_trees(1))
    counts = Counter(crossed(pt.SubtreeCrossover(1), problem, genome("sin(x0)"), genome("x1*x2"), 3000))
    expected = [
        ("x1*x2", "sin(x0)"),
        ("x1", "sin(x0)*x2"),
        ("x2", "x1*sin(x0)"),
        ("sin(x1*x2)", "x0"),
        ("sin(x1)", "x0*x2"),
        ("sin(x2)", "x1*x0"),
    ]
    assert counts == pytest.approx({(genome(a), genome(b)): 500 for a, b in expected}, abs=70)


def test_one_rate_means_twenty_rounds_at_random_indices():
    first, second = genome(*["x0"] * 20), genome(*["x1"] * 20)
    pairs = crossed(pt.SubtreeCrossover(0.9), regression(independent_trees(20)), first, second, 500)
    # Lone leaves have changed places if they were crossed an odd number of times.
    assert taken(pairs, first).mean() == pytest.approx((1 - (1 - 2 * 0.9 / 20) ** 20) / 2, abs=0.02)
    assert all(a != b for one, other in pairs for a, b in zip(one.trees, other.trees, strict=True))


def test_a_rate_for_each_index_means_one_round_each():
    first, second, problem = genome(*["x0"] * 3), genome(*["x1"] * 3), regression(independent_trees(3))
    shares = taken(crossed(pt.SubtreeCrossover([0, 0.3, 1]), problem, first, second, 1000), first).mean(axis=0)
    assert shares.tolist() == [0, pytest.approx(0.3, abs=0.05), 1]
    with pytest.raises(pt.InputError, match="one for each of the 3 trees"):
        crossed(pt.SubtreeCrossover([0, 1]), problem, first, second, 1)


def test_fixed_layers_cross_within_a_layer():
    problem = regression(pt.ModularTrees.paper(n_trees=4, scope=2, layer=2, sliding=False))
    first, second = genome("x0", "x0", module(0), module(0)), genome("x1", "x2", module(1), module(1))
    pairs = crossed(pt.SubtreeCrossover([1, 0, 0, 0]), problem, first, second, 50)
    assert {(a.trees[0], *b.trees[:2]) for a, b in pairs} == {(leaf(1), leaf(0), leaf(2)), (leaf(2), leaf(1), leaf(0))}


def test_macro_crossover_swaps_trees_i_to_j():
    first, second = genome(*["sin(x0)"] * 3), genome(*["x1*x2"] * 3)
    pairs = crossed(pt.MacroCrossover(), regression(independent_trees(3)), first, second, 1800)
    assert all(
        {a, b} == {first.trees[0], second.trees[0]} for x, y in pairs for a, b in zip(x.trees, y.trees, strict=True)
    )
    runs = {(1, 0, 0): 200, (0, 1, 0): 200, (0, 0, 1): 200, (1, 1, 0): 400, (0, 1, 1): 400, (1, 1, 1): 400}
    assert Counter(map(tuple, taken(pairs, first).tolist())) == pytest.approx(runs, abs=55)


def test_prob_is_the_share_of_pairs_crossed():
    first, second = genome("x0"), genome("x1")
    counts = Counter(crossed(pt.MacroCrossover(prob=0.25), regression(independent_trees(1)), first, second, 1000))
    assert counts == pytest.approx({(first, second): 750, (second, first): 250}, abs=45)


def test_neural_trees_swap_neurons_with_their_weights_and_never_leaves():
    def neuron(mark, *children):
        return node("gaussian_neuron", *children, leaf(0, mark), leaf(1, mark), weight=mark, width=mark)

    problem = classification(pt.NeuralTrees.paper())
    first = genome(neuron(0.1, neuron(0.2)), neuron(0.3), neuron(0.4))
    second = genome(neuron(0.5), neuron(0.6), neuron(0.7, neuron(0.8)))
    points = [[at for at in parent.positions() if parent.subtree(at).children] for parent in (first, second)]
    expected = {
        (first.replace(a, second.subtree(b)), second.replace(b, first.subtree(a))) for a in points[0] for b in points[1]
    }
    assert set(crossed(pt.SubtreeCrossover(), problem, first, second, 200)) == expected and len(expected) == 16
    smallest = genome(neuron(0.5), neuron(0.6), neuron(0.7))
    assert set(crossed(pt.SubtreeCrossover(), problem, first, smallest, 20)) == {(first, smallest)}


def test_term_crossover_brings_useful_terms_together():
    y = np.sin(X[:, 0]) + X[:, 1] * X[:, 2]
    problem = pt.RegressionProblem(X, y, pt.ModularTrees(n_trees=3))
    first, second = (genome(term, "0", "0").with_gate(1, False).with_gate(2, False) for term in ("sin(x0)", "x1*x2"))
    pairs = crossed(pt.TermCrossover(), problem, first, second, 20)
    assert min(problem.to_model(child).train_error for pair in pairs for child in pair) < 1e-12


def test_term_crossover_needs_a_table():
    with pytest.raises(pt.InputError, match="TermCrossover needs a problem with a table"):
        crossed(pt.TermCrossover(), Steering(), genome("x0", "x0", "x0"), genome("x1", "x1", "x1"), 1)
