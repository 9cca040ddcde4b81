"""Stepwise choice of each class's terms.

The evidence leads the steps, since it is smooth and cheap to foresee. Models are compared by their description length:
the cost of their form, and of each label as the other rows predict it.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import gammaln

from pymoo_trees.proposers.classes.candidates import Term
from pymoo_trees.statistics.likelihood import Likelihood
from pymoo_trees.statistics.logistic import Labels, LogisticFit
from pymoo_trees.statistics.scaling import standard_scale
from pymoo_trees.trees.nodes import NEURONS

_PATIENCE = 2  # steps that gain nothing
_STRIDE = 7  # a step edits one more term for each so many in use
_MOST_WORK = 1.5e10  # multiplications in one run of steps
_TOLERANCE = 0.2  # nats
_TOO_MANY = 1e6  # nats for each term that there is no room for
_INDICATOR_SPREAD = 0.5  # the same for every level, so that the effects of rare levels shrink the most


@dataclass(frozen=True)
class ScoreCosts:
    """In nats."""

    node: float = 0.12
    long_size: float = 115.0  # at which a node costs twice as much on average, and ever more beyond
    choice: float = 2.0  # for each nat that says which plain terms; choosing has flattered the left-out rows as much
    readers: float = 0.5  # for each nat that says which classes read a term
    found_node: float = 1.5  # of a term whose form and constants a search has fitted to these rows
    few_rows: float = 100.0  # on which such a term costs twice as much, since tuning flatters it more

    def of_size(self, size: float) -> float:
        return self.node * size * (1 + (size / self.long_size) ** 2)


COSTS = ScoreCosts()


@dataclass(frozen=True)
class Scores:
    """`used` has a row for each of `terms`, and a column for each class. `coefficients` ends with the intercepts.

    The coefficients are those of the pool's standardised features. `cost` is the form's less the log evidence.
    """

    labels: Labels
    terms: tuple[int, ...]
    used: np.ndarray
    coefficients: np.ndarray
    ridge: float
    left_out_chances: np.ndarray
    size: int
    cost: float
    length: float

    @property
    def length_but_size(self) -> float:
        return self.length - COSTS.of_size(self.size)

    def left_out_error(self, loss: Likelihood, classes: np.ndarray) -> float:
        """The mean loss to expect on the whole table, if each row is predicted from the others."""
        codes, shares = self.labels.codes, np.ones(len(classes)) if self.labels.shares is None else self.labels.shares
        odds = self.left_out_chances * shares
        return loss.mean(classes[codes], odds / odds.sum(axis=1, keepdims=True), self.labels.weights * shares[codes])


class TermPool:
    """Terms with their values on some rows. With `is_dense`, every class reads every term that is in use."""

    def __init__(self, labels: Labels, n_inputs: int, is_dense: bool, most_terms: int) -> None:
        self.labels, self.n_inputs, self.most_terms = labels, n_inputs, most_terms
        self.is_dense = is_dense or labels.n_classes == 2
        self.scored = np.arange(labels.n_classes) >= (labels.n_classes == 2)
        self.terms: list[Term] = []
        self.features, self.scales = np.empty((0, len(labels.codes))), np.empty((0, 2))
        self._sizes, self._own_nats = np.empty(0), np.empty(0)
        self._has_neurons = not is_dense
        self._families: Counter[object] = Counter()

    def extend(self, terms: Sequence[Term], values: Sequence[np.ndarray]) -> None:
        scales = np.array([_scale(term, column) for term, column in zip(terms, values, strict=True)]).reshape(-1, 2)
        features = (np.reshape(values, (len(terms), self.features.shape[1])) - scales[:, :1]) / scales[:, 1:]
        self.terms = [*self.terms, *terms]
        self.features, self.scales = np.vstack([self.features, features]), np.vstack([self.scales, scales])
        self._sizes = np.r_[self._sizes, [term.tree.size for term in terms]]
        self._own_nats = np.r_[self._own_nats, [self._found_nats(term) for term in terms]]
        self._families = Counter(term.family for term in self.terms)

    def dense(self, terms: Sequence[int]) -> np.ndarray:
        """The mask over the whole pool in which every class reads these terms."""
        used = np.zeros((len(self.terms), self.labels.n_classes), bool)
        used[list(terms)] = self.scored
        return used

    def mask(self, scores: Scores) -> np.ndarray:
        used = self.dense([])
        used[list(scores.terms)] = scores.used
        return used

    def fit(self, used: np.ndarray, near: Scores | None = None) -> tuple[Scores, LogisticFit]:
        terms, start = np.flatnonzero(used.any(axis=1)), None
        if near is not None:
            start = np.zeros((len(used) + 1, used.shape[1]))
            start[[*near.terms, -1]] = near.coefficients
            start = start[[*terms, -1]]
        fit = LogisticFit(
            self.features[terms], self.labels, used[terms], start, near.ridge if near else 1.0, _TOLERANCE
        )
        return self._scores(terms, used[terms], fit), fit

    def refit(self, scores: Scores, values: np.ndarray, labels: Labels) -> Scores:
        """The same terms, fitted to their `values` on other rows."""
        terms = np.array(scores.terms, int)
        features = (values - self.scales[terms, :1]) / self.scales[terms, 1:]
        fit = LogisticFit(features, labels, scores.used, scores.coefficients, scores.ridge, _TOLERANCE)
        return self._scores(terms, scores.used, fit)

    def unscaled(self, scores: Scores) -> np.ndarray:
        """The coefficients of the terms as they stand, and then the intercepts.

        Only differences between scores matter, so the first class gives up each term that every class reads.
        """
        centres, spreads = self.scales[list(scores.terms)].T
        slopes = scores.coefficients[:-1] / spreads[:, None]
        slopes -= slopes[:, :1] * scores.used.all(axis=1, keepdims=True)
        intercepts = scores.coefficients[-1] - centres @ slopes
        if scores.labels.shares is not None:
            intercepts += np.log(scores.labels.shares)
        return np.vstack([slopes, intercepts - intercepts[0]])

    def improve(self, used: np.ndarray, near: Scores | None = None) -> Iterator[Scores]:
        """Every model on the way: terms are dropped while that pays, then added, then dropped."""
        best, work = self.fit(used, near), 0.0
        yield best[0]
        for edit in self._dropped, self._added, self._dropped:
            first = current = best
            misses = 0
            while misses < _PATIENCE and work < _MOST_WORK and (edited := edit(*current)) is not None:
                current = self.fit(edited, current[0])
                yield current[0]
                work += current[1].work
                best, misses = (current, 0) if current[0].cost < best[0].cost else (best, misses + 1)
            if edit == self._added and best is first:
                return

    def _scores(self, terms: np.ndarray, used: np.ndarray, fit: LogisticFit) -> Scores:
        size = int(self._nodes(terms, used.sum(axis=1)).sum())
        formula = (
            COSTS.of_size(size) + self._form_length(terms, used) + _TOO_MANY * max(len(terms) - self.most_terms, 0)
        )
        fitted = fit.coefficients, fit.ridge, fit.left_out_chances
        return Scores(
            fit.labels, tuple(terms.tolist()), used, *fitted, size, formula + fit.nats, formula + fit.left_out_nats
        )

    def _form_length(self, terms: np.ndarray, used: np.ndarray) -> float:
        """How many of each family, and which. All of them is little choice, which favours a sum of many weak inputs."""
        counts = Counter(family for at in terms if (family := self.terms[at].family) is not None)
        choices = COSTS.choice * sum(_choosing(count, self._families[name]) for name, count in counts.items())
        choices += sum(map(math.log1p, counts.values()))
        return choices + float(self._term_nats(terms, used.sum(axis=1)).sum())

    def _nodes(self, terms: np.ndarray, readers: np.ndarray) -> np.ndarray:
        """A neuron that several classes read counts once, and each reading as one node."""
        sizes, readers = self._sizes[terms], readers.clip(max=self.labels.n_classes - 1)
        if not self._has_neurons:
            return sizes * (readers > 0)
        return np.where((readers > 1) & (sizes > 1), sizes + readers, sizes * readers)

    def _term_nats(self, terms: np.ndarray, readers: np.ndarray) -> np.ndarray:
        which_classes = 0.0 if self.is_dense else COSTS.readers * _choosing(readers, self.labels.n_classes)
        return (readers > 0) * self._own_nats[terms] + which_classes

    def _found_nats(self, term: Term) -> float:
        if term.family is not None:
            return 0.0
        nodes = list(term.tree.walk())
        n_leaves = sum(node.name in ("input", "module") for node in nodes)
        orders = sum(math.lgamma(len(node.children) + 1) for node in nodes if node.name in NEURONS)  # all alike
        nats = COSTS.found_node * len(nodes) + n_leaves * math.log(self.n_inputs) - orders
        return nats * (1 + COSTS.few_rows / len(self.labels.codes))

    def _margins(self, used: np.ndarray, change: int) -> np.ndarray:
        """About what one more reader of each term would cost, or what one fewer would save."""
        terms, readers = np.arange(len(used)), used.sum(axis=1)
        after = (readers + change * (self.scored.sum() if self.is_dense else 1)).clip(0, used.shape[1])
        counts = Counter(self.terms[at].family for at in np.flatnonzero(readers))
        odds = {name: (n - counts[name] + 1) / (counts[name] + 1) for name, n in self._families.items()} | {None: 1}
        choices = COSTS.choice * np.log([odds[term.family] for term in self.terms]) * ((readers == 0) | (after == 0))
        size = (nodes := self._nodes(terms, readers)).sum()
        growth = COSTS.of_size(size + self._nodes(terms, after) - nodes) - COSTS.of_size(size)
        return change * (growth + self._term_nats(terms, after) - self._term_nats(terms, readers)) + choices

    def _added(self, scores: Scores, fit: LogisticFit) -> np.ndarray | None:
        """By the score test, in each class against the terms that it has."""
        used, labels = self.mask(scores), self.labels
        pulls = self.features @ (labels.weights * (labels.indicators - fit.chances)).T
        curvatures = labels.weights * fit.chances * (1 - fit.chances)
        novelties = self.features**2 @ curvatures.T
        for label in np.flatnonzero(self.scored):
            own = np.vstack([self.features[used[:, label]], np.ones(len(labels.codes))])
            gram = (weighted := own * curvatures[label]) @ own.T
            overlaps = weighted @ self.features.T
            gram += np.diag(fit.ridge + 1e-9 * gram.diagonal())
            novelties[:, label] -= (np.linalg.inv(gram) @ overlaps * overlaps).sum(axis=0)
        novelties = novelties.clip(0)
        gains = 0.5 * (pulls**2 / (novelties + fit.ridge) - np.log1p(novelties / fit.ridge))
        gains = self._by_edit(gains) - self._margins(used, 1)[:, None]
        gains[used[:, -gains.shape[1] :]] = -np.inf
        room = self.most_terms - len(scores.terms)
        if room <= 0:
            gains[~used.any(axis=1)] = -np.inf
        return self._edited(used, gains, True, room)

    def _dropped(self, scores: Scores, fit: LogisticFit) -> np.ndarray | None:
        """By the Savage-Dickey ratio: how much denser the posterior is at 0 than the prior."""
        used, values = self.mask(scores), fit.coefficients[:-1]
        variances = np.where(scores.used, fit.variances[:-1], 1 / fit.ridge)
        if (n_classes := self.labels.n_classes) > 2:  # a shift of all classes together is held by the prior alone
            is_full = scores.used.all(axis=1, keepdims=True) & self.is_dense
            variances = np.where(is_full, (n_classes * variances - 1 / fit.ridge) / (n_classes - 1), variances)
        variances, gains = variances.clip(1e-100), np.zeros(used.shape)
        gains[list(scores.terms)] = -0.5 * (values**2 / variances + np.log(variances * fit.ridge))
        gains = self._by_edit(gains) + self._margins(used, -1)[:, None]
        gains[~used[:, -gains.shape[1] :]] = -np.inf
        return self._edited(used, gains, False, len(used))

    def _by_edit(self, gains: np.ndarray) -> np.ndarray:
        """One column, if an edit takes a term for all classes at once."""
        share = (self.labels.n_classes - 1) / self.scored.sum()
        return share * gains[:, self.scored].sum(axis=1, keepdims=True) if self.is_dense else gains

    def _edited(self, used: np.ndarray, gains: np.ndarray, value: bool, room: int) -> np.ndarray | None:
        """The best edit, and some more that gain and are unlike it. Like terms would each claim the same gain."""
        count = 1 + (used.any(axis=1) if self.is_dense else used).sum() // _STRIDE
        edits: list[tuple[int, int]] = []
        for place in np.argsort(-gains, axis=None, kind="stable")[: 4 * count].tolist():
            term, label = divmod(place, gains.shape[1])
            if gains[term, label] <= (0 if edits else -np.inf) or len(edits) == min(count, max(room, 1)):
                break
            rivals = [other for other, owner in edits if owner == label]
            if not (abs(self.features[rivals] @ self.features[term]) > 0.5 * self.features.shape[1]).any():
                edits.append((term, label))
                used[term, self.scored if self.is_dense else label] = value
        return used if edits else None


def _scale(term: Term, values: np.ndarray) -> tuple[float, float]:
    centre, spread = standard_scale(values)
    if not spread > 1e-10 * abs(centre):
        return centre, math.inf
    return centre, _INDICATOR_SPREAD * np.ptp(values) if isinstance(term.family, int) else spread


def _choosing(count: np.ndarray | int, total: int) -> np.ndarray:
    return gammaln(total + 1) - gammaln(count + 1) - gammaln(total - count + 1)
