"""The gradients that tune constants and weights, against finite differences of a loss in NumPy."""

import numpy as np
import pytest
from kernel_helpers import SPACE, fitted_values, numpy_outputs, tuned
from model_helpers import leaf, module, node
from scipy.special import log_softmax

import pymoo_trees as pt
from pymoo_trees.functions.table import OPS
from pymoo_trees.kernels.runtime.workspace import BLOCK
from pymoo_trees.trees.genome import from_bytes, nodes_of
from pymoo_trees.trees.nodes import FUNCTION_ARITIES

STEP = 1e-6


def rows(count):
    rng = np.random.default_rng(0)
    return rng.uniform(1, 2, (count, 3)), rng.normal(size=(count, 2)), rng.uniform(0.5, 2, count)


def standardised(values, weights=None):
    centred = values - np.average(values, axis=0, weights=weights)
    return centred / np.sqrt(np.average(centred**2, axis=0, weights=weights))


def moved(genome, work, at, change):
    """The genome after tuning's own move of one constant, in which a weight may turn about a pivot."""
    nodes, param = nodes_of(genome).copy(), work["constants"]["params"][at]
    step, field = work["tape"]["steps"][param["step"]], "weight" if param["is_weight"] else "offset"
    nodes[field][step[f"{field}_node"]] += change * step["unit"]
    nodes["offset"][step["offset_node"]] -= change * param["pivot"]
    return from_bytes(nodes.tobytes())


def check_gradient(problem, genome, loss, n_constants):
    with problem.scorer.first_rows(len(problem.X)):
        genome, work = tuned(problem, genome, turns=1)
    assert work["constants"]["n_params"] >= n_constants
    downhill = [
        (loss(moved(genome, work, at, -STEP)) - loss(moved(genome, work, at, STEP))) / (2 * STEP)
        for at in range(work["constants"]["n_params"])
    ]
    assert np.abs(downhill).max() > 1e-3
    np.testing.assert_allclose(
        work["solver"]["gradient"][: work["constants"]["n_params"]], downhill, rtol=1e-4, atol=1e-6
    )


def check_modular(trees, n_constants, n_rows=50, n_targets=1, space=SPACE):
    X, y, weights = rows(n_rows)
    y, weights = standardised(y[:, :n_targets], weights), weights / weights.mean()

    def half_the_squares(genome):
        outputs = numpy_outputs(genome, X, primitives=space.primitives)
        return weights @ ((y - fitted_values(outputs, y, weights)) ** 2).sum(axis=1) / 2

    problem = pt.RegressionProblem(X, y, space, sample_weight=weights)
    check_gradient(problem, pt.Genome(trees), half_the_squares, n_constants)


@pytest.mark.parametrize("name", [name for name, op in OPS.items() if not op.jumps] + ["mod", "atan2"])
def test_each_function(name):
    # Tidying cannot lift a constant out of a sine, so these reach the gradient through the function.
    first, second = (node("sin", leaf(at, 2.3, 0.4)) for at in range(2))
    if name in ("div", "pow", "sqrt", "log", "log10", "log2", "lgamma", "mod"):
        first, second = (node("sin", leaf(at, 2.3, 0.4), offset=2.1) for at in range(2))
    inner = node(name, *[first, second][: FUNCTION_ARITIES[name]])
    check_modular([node("mul", inner, leaf(2)), leaf(0), leaf(1)], 2 * FUNCTION_ARITIES[name])


def test_both_branches_of_a_condition():
    branches = (node("sin", leaf(at, 2.3, 0.4)) for at in range(2))
    check_modular([node("where", node("lt", leaf(0), leaf(2)), *branches), leaf(0), leaf(1)], 4)


@pytest.mark.parametrize("derivatives", [None, [lambda a, b, c: b * c, lambda a, b, c: a * c, lambda a, b, c: a * b]])
def test_a_callable(derivatives):
    volume = pt.Primitive.from_callable("volume", lambda a, b, c: a * b * c, 3, derivatives)
    tree = node("primitive", *(node("sin", leaf(at, 2.3, 0.4)) for at in range(3)), weight=-1.0)
    check_modular([tree, leaf(0), leaf(1)], 6, 300, space=pt.ModularTrees(n_trees=3, functions=["sin", volume]))


def test_an_exponent():
    check_modular([node("pow", leaf(0, offset=-0.6), pt.Tree("constant", offset=2.7)), leaf(1), leaf(2)], 2)


def test_a_primitive():
    space = pt.ModularTrees(n_trees=1, functions=[pt.Primitive.parse("hill(a, k) = a^2/(k^2 + a^2)")])
    check_modular([node("primitive", leaf(0, 1.2, -0.3), leaf(1, 0.7))], 3, space=space)


@pytest.mark.parametrize(("n_rows", "n_targets"), [(50, 1), (50, 2), (BLOCK + 70, 1)])
def test_a_tree_that_others_read(n_rows, n_targets):
    shared = node("sin", leaf(0, 2.3, 0.4))
    trees = [shared, node("mul", module(0), leaf(1, offset=-1.3)), node("tanh", module(0), weight=1.1)]
    check_modular(trees, 3, n_rows, n_targets)


@pytest.mark.parametrize(
    ("activation", "n_rows", "n_classes"),
    [("tanh", 50, 2), ("sigmoid", 50, 3), ("gaussian", 50, 3), ("tanh", BLOCK + 70, 3)],
)
def test_each_activation(activation, n_rows, n_classes):
    (X, _, weights), rng = rows(n_rows), np.random.default_rng(1)
    labels, weights = np.arange(n_rows) % n_classes, weights / weights.mean()

    def neuron(*children):
        width = rng.uniform(0.5, 2) if activation == "gaussian" else 1.0
        return node(f"{activation}_neuron", *children, weight=rng.normal(), offset=rng.normal(), width=width)

    def class_tree():
        leaves = [leaf(at % 3, rng.normal()) for at in range(4)]
        return node("linear_neuron", neuron(neuron(leaves[0]), *leaves[1:3]), leaves[3], offset=rng.normal())

    def cross_entropy(genome):
        chances = log_softmax(numpy_outputs(genome, standardised(X)), axis=1)
        return -weights @ chances[np.arange(n_rows), labels]

    problem = pt.ClassificationProblem(X, labels, pt.NeuralTrees(activations=activation), sample_weight=weights)
    problem.tree_engine.configure(weight_decay=0.0)
    check_gradient(problem, pt.Genome(class_tree() for _ in range(n_classes)), cross_entropy, 9 * n_classes)
