"""Layers of shared neurons, against finite differences and borders that are known."""

import numpy as np
import pytest
from scipy.optimize import approx_fprime
from sklearn.linear_model import LogisticRegression

import pymoo_trees as pt
from pymoo_trees.proposers.bank import values_of
from pymoo_trees.proposers.classes.hidden_layer import HiddenLayer, shared_neurons
from pymoo_trees.statistics.logistic import Labels


@pytest.mark.parametrize("is_bell", [True, False])
def test_the_gradient_is_that_of_the_cost(is_bell):
    rng = np.random.default_rng(0)
    layer = HiddenLayer(rng.normal(size=(2, 30)), Labels(np.arange(30) % 3, rng.uniform(0.5, 1.5, 30), 3), is_bell)
    numerical = approx_fprime(layer.drawn(), lambda values: layer.cost(values, 2.0, True)[0], 1e-7)
    assert layer.cost(layer.drawn(), 2.0, True)[1] == pytest.approx(numerical, rel=1e-3, abs=1e-3)


@pytest.mark.parametrize("activation", ["gaussian", "tanh", "sigmoid"])
def test_few_neurons_part_oblique_stripes_in_the_inputs_own_units(activation):
    features, scales = np.random.default_rng(0).normal(size=(4, 300)), np.array([(0, 1), (50, 10), (3, 0.1), (0, 1)])
    codes = np.array([0, 1, 2, 0])[np.digitize(features[1] + features[2], [-1, 0, 1])]
    space = pt.NeuralTrees(activations=activation, max_arity=2)
    *_, read = shared_neurons(range(4), features, scales, Labels(codes, np.ones(300), 3), space)
    neurons = list(dict.fromkeys(neuron for neurons in read for neuron in neurons))
    assert len(neurons) < 8
    assert max(len(neuron.children) for neuron in neurons) == 2
    signals = np.array([values_of(one, lambda at: scales[at, 0] + scales[at, 1] * features[at]) for one in neurons]).T
    assert LogisticRegression(C=1e3, max_iter=1000).fit(signals, codes).score(signals, codes) > 0.93
