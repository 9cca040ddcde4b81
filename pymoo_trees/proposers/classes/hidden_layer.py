"""Neurons that several classes read, with all their weights fitted together and most of them pruned.

One class at a time, a search pays for each border as often as it has classes on it.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np

from pymoo_trees.statistics.logistic import Labels, softmax_rows
from pymoo_trees.trees.genome import Tree
from pymoo_trees.trees.neural import NeuralTrees

_SPARE_NEURONS, _FEWEST_NEURONS = 3, 12  # beyond one for each class
_PENALTIES = 1.0, 2.0, 4.0  # about what a weight of the usual size must gain, in nats
_DECAY = 0.5
_READING = 7.0  # how many times larger than a neuron's own weights those of its readers tend to be
_SLIGHT = 0.055  # below this, the penalty of a weight falls to nothing
_FIRST_STEPS, _PRUNING_STEPS, _LAST_STEPS = 60, 120, 50
_WIDEST = 10.0  # standard deviations, past which a cell counts as no further out


def shared_neurons(
    indices: Sequence[int], features: np.ndarray, scales: np.ndarray, labels: Labels, space: NeuralTrees
) -> Iterator[list[list[Tree]]]:
    """Ever sparser networks, each as the neurons that each class reads.

    `features` has a row for each of the inputs at `indices`, standardised by the centre and spread in `scales`.
    """
    activation = next(name for name in ("gaussian", "tanh", "sigmoid") if name in space.activations)
    network = HiddenLayer(features.clip(-_WIDEST, _WIDEST), labels, is_bell=activation == "gaussian")
    values = network.fit(network.drawn(), 0.0, _FIRST_STEPS)
    for penalty in _PENALTIES:
        values = network.fit(values, penalty, _PRUNING_STEPS)
        kept = network.kept(values, space.max_arity)
        inner, outer = network.split(network.fit(values * kept, 0.0, _LAST_STEPS, kept))
        inner = inner * (2 if activation == "sigmoid" else 1)  # which makes it a tanh, scaled and shifted
        slopes, neurons = inner[:, :-1] / scales[:, 1], {}
        for at in np.flatnonzero(slopes.any(axis=1)).tolist():
            pairs = sorted(zip(indices, slopes[at].tolist(), strict=True))
            leaves = tuple(Tree("input", index=index, weight=slope) for index, slope in pairs if slope)
            offset = float(inner[at, -1] - slopes[at] @ scales[:, 0])
            neurons[at] = Tree(f"{activation}_neuron", leaves, offset=offset)
        yield [[neuron for at, neuron in neurons.items() if weights[at]] for weights in outer]


class HiddenLayer:
    """A softmax of neurons, which are bells or else tanh steps. All its weights are one flat array of values."""

    def __init__(self, features: np.ndarray, labels: Labels, is_bell: bool) -> None:
        self._design, self._labels, self._is_bell = np.vstack([features, np.ones(len(labels.codes))]), labels, is_bell
        self._n_neurons = max(labels.n_classes + _SPARE_NEURONS, _FEWEST_NEURONS)
        self._is_weight = np.ones(self._n_neurons * len(self._design) + labels.n_classes * (self._n_neurons + 1), bool)
        for table in self.split(self._is_weight):
            table[:, -1] = False

    def split(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Views with a row for each neuron, and with a row for each class. Each row ends with its bias."""
        cut = self._n_neurons * len(self._design)
        return values[:cut].reshape(self._n_neurons, -1), values[cut:].reshape(self._labels.n_classes, -1)

    def drawn(self) -> np.ndarray:
        return np.random.default_rng(0).normal(0, 0.7 / len(self._design) ** 0.5, len(self._is_weight))

    def fit(self, values: np.ndarray, penalty: float, steps: int, kept: np.ndarray | bool = True) -> np.ndarray:
        from scipy.optimize import minimize  # slow to import, and a regression imports this file too

        return minimize(self.cost, values, (penalty, kept), "L-BFGS-B", jac=True, options={"maxiter": steps}).x

    def kept(self, values: np.ndarray, max_arity: int) -> np.ndarray:
        """The biases, and the weights that are not slight, up to `max_arity` for each neuron."""
        kept = ~self._is_weight | (abs(values) > 1.5 * _SLIGHT)
        ranks = np.argsort(np.argsort(-abs(self.split(values)[0][:, :-1]), axis=1, kind="stable"), axis=1)
        self.split(kept)[0][:, :-1] &= ranks < max_arity
        return kept

    def cost(self, values: np.ndarray, penalty: float, kept: np.ndarray | bool) -> tuple[float, np.ndarray]:
        """The labels' nats and the weights', and the gradient by the values that are `kept`."""
        labels, (inner, outer) = self._labels, self.split(values)
        totals, readings = inner @ self._design, _READING * outer[:, :-1]
        signals = np.exp(-0.5 * np.minimum(totals**2, 100)) if self._is_bell else np.tanh(totals)
        chances, logarithms = softmax_rows(readings @ signals + outer[:, -1:])
        misses = labels.weights * (chances - labels.indicators)
        inner_misses = readings.T @ misses * (-totals * signals if self._is_bell else 1 - signals**2)
        by_outer = np.column_stack([_READING * misses @ signals.T, misses.sum(axis=1)])
        gradient = np.concatenate([inner_misses @ self._design.T, by_outer], axis=None)
        weights = values * self._is_weight
        gradient += weights * (_DECAY + penalty / 2 / (_SLIGHT**2 + weights**2))
        prior = _DECAY / 2 * weights @ weights + penalty / 4 * np.log1p((weights / _SLIGHT) ** 2).sum()
        return prior - (logarithms * labels.indicators).sum(axis=0) @ labels.weights, gradient * kept
