"""Class scores as sums of terms under a softmax, as a model that the stepwise search can edit."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from pymoo_trees.proposers.bank import Bank, BasisFunction
from pymoo_trees.statistics import coding
from pymoo_trees.statistics.likelihood import Likelihood
from pymoo_trees.statistics.logistic import Labels, LogisticFit
from pymoo_trees.statistics.scaling import standard_scale
from pymoo_trees.statistics.stepwise import Moves, Prices, Subset, Terms, stepwise
from pymoo_trees.trees.genome import Tree


@dataclass(frozen=True)
class ScoreSettings:
    patience: int = 2  # steps that gain nothing
    n_rounds: int = 3  # in which the bank offers terms for the best model's residuals
    stride: int = 7  # a step edits one more term for each so many in use
    most_work: float = 4e10  # multiplications in the fits of one model
    tolerance: float = 0.2  # nats
    bent_spread: float = 0.5  # of the prior of a bent term's coefficient, over a line's
    negligible: float = 0.01  # log odds, that a term must move the scores by
    size_step: float = 1.2  # of the spans of sizes, in each of which the two best fits have rows left out
    widest_margin: float = 25.0  # nats behind the best, past which only the best of a span has


SETTINGS = ScoreSettings()
_TOO_MANY = 1e6  # nats for each term that there is no room for


@dataclass(frozen=True, eq=False)
class ClassScores:
    """`used` and `coefficients` have a row for each term and a column for each class; the intercepts come last.

    `length` is that of its form, and of each label as the other rows predict it. `base` has the trees of
    the modular genome that a search's terms came from.
    """

    terms: tuple[BasisFunction, ...]
    used: np.ndarray
    coefficients: np.ndarray
    ridges: np.ndarray
    size: int
    length: float
    labels: Labels
    left_out_chances: np.ndarray
    base: tuple[Tree, ...] = ()

    @property
    def trees(self) -> list[Tree]:
        return [term.tree for term in self.terms]

    def with_reference_level(self, levels: Sequence[Tree], centres: np.ndarray, spreads: np.ndarray) -> ClassScores:
        """The same scores with one of a column's levels in the intercept, so that the others' effects are determined.

        It is the level of least effect, since a new level will share its score. Inputs are scaled by the arrays.
        """
        places = [self.trees.index(level) for level in levels]
        inputs = [level.index for level in levels]
        effects = self.coefficients[places] / spreads[inputs, None]
        reference = int(np.argmin((effects**2).sum(axis=1)))
        shift = effects[reference] * effects.all(axis=0)
        coefficients = self.coefficients.copy()
        coefficients[places] = (effects - shift) * spreads[inputs, None]
        coefficients[-1] += shift * (1 - centres[inputs].sum())
        kept = [at for at in range(len(self.terms)) if at != places[reference] or coefficients[at].any()]
        terms = tuple(self.terms[at] for at in kept)
        return replace(
            self, terms=terms, used=self.used[kept], coefficients=coefficients[[*kept, -1]], ridges=self.ridges[kept]
        )

    def left_out_error(self, loss: Likelihood, classes: np.ndarray) -> float:
        """The mean loss to expect on the whole table, if each row is predicted from the others."""
        codes = self.labels.codes
        shares = np.exp(self.labels.offsets) * np.ones(len(classes))
        odds = self.left_out_chances * shares
        return loss.mean(classes[codes], odds / odds.sum(axis=1, keepdims=True), self.labels.weights * shares[codes])


@dataclass(frozen=True, eq=False)
class SoftmaxFit(Subset):
    """Its terms number the pairs of a basis function and a class that reads it. The rest is as in `LogisticFit`."""

    form_length: float
    size: int
    coefficients: np.ndarray
    variances: np.ndarray
    chances: np.ndarray
    ridges: np.ndarray


class SoftmaxModel:
    """Its lengths are the terms' prices less the log evidence. If it `is_dense`, a term enters every class's score."""

    def __init__(self, labels: Labels, is_dense: bool, most_terms: int) -> None:
        self.labels = labels
        self.most_terms = most_terms
        self.is_dense = is_dense or labels.n_classes == 2
        self.scored = np.arange(labels.n_classes) >= (labels.n_classes == 2)
        self.terms: list[BasisFunction] = []
        self.features = np.empty((0, len(labels.codes)))
        self.scales = np.empty((0, 2))
        self._has_neurons = not is_dense
        self._places: dict[Tree, int] = {}
        self._sizes = np.empty(0, int)
        self._prices = Prices(coding.COSTS.selection)
        self._fits: dict[Terms, SoftmaxFit] = {}
        self._work = 0.0

    def offer(self, terms: Sequence[BasisFunction]) -> list[int]:
        """The place of each term, which it may have had already."""
        new = list({term.tree: term for term in terms if term.tree not in self._places}.values())
        if new:
            scales = np.array([_scale(term) for term in new])
            features = (np.array([term.values for term in new]) - scales[:, :1]) / scales[:, 1:]
            self._places |= {term.tree: at for at, term in enumerate(new, len(self.terms))}
            self.terms += [term._replace(values=np.empty(0)) for term in new]
            self.features = np.vstack([self.features, features])
            self.scales = np.vstack([self.scales, scales])
            self._sizes = np.append(self._sizes, [term.tree.size for term in new])
            self._prices.extend([0.0 if term.family else term.price for term in new], [term.family for term in new])
        return [self._places[term.tree] for term in terms]

    def pairs(self, places: Sequence[int], used: np.ndarray | None = None) -> Terms:
        """The subset in which the classes read these terms as `used` says, or else all of them."""
        mask = self._mask(())
        np.logical_or.at(mask, list(places), self.scored if used is None else used)
        return tuple(np.flatnonzero(mask).tolist())

    def adopt(self, scores: ClassScores, values: Iterable[np.ndarray]) -> SoftmaxFit:
        """The same terms, fitted to their `values` on these rows."""
        places = self.offer([term._replace(values=own) for term, own in zip(scores.terms, values, strict=True)])
        centres, spreads = self.scales[places].T
        start = np.zeros((len(self.terms) + 1, self.labels.n_classes))
        start[places] = scores.coefficients[:-1] * np.where(np.isfinite(spreads), spreads, 0.0)[:, None]
        start[-1] = scores.coefficients[-1] + centres @ scores.coefficients[:-1] - self.labels.offsets
        ridges = np.ones(len(self.terms))
        ridges[places] = scores.ridges
        return self._fitted(self.pairs(places, scores.used), start, ridges)

    def fit(self, terms: Terms, near: SoftmaxFit | None = None) -> SoftmaxFit:
        if terms in self._fits:
            return self._fits[terms]
        start = np.zeros((len(self.terms) + 1, self.labels.n_classes))
        if near is not None:
            start[[*self._read(near.terms), -1]] = near.coefficients
        return self._fitted(terms, start, self._ridges(near))

    def grown(self, bank: Bank, starts: Iterable[Terms]) -> list[SoftmaxFit]:
        """The fits on the way from these starts, and then from the best with the terms that its residuals ask for."""
        fits = stepwise(self, starts, SETTINGS.patience)
        for _ in range(SETTINGS.n_rounds):
            best = fits[0]
            self.offer(self.asked_for(bank, best))
            fits = list(dict.fromkeys(stepwise(self, [best.terms], SETTINGS.patience) + fits))
            fits.sort(key=lambda fit: fit.length)
            if fits[0] is best:
                break
        return fits

    def asked_for(self, bank: Bank, fit: SoftmaxFit) -> list[BasisFunction]:
        residuals, weights = (each[self.scored] for each in self.labels.derivatives(fit.chances))
        chosen = [self.terms[at] for at in self._read(fit.terms)]
        return bank.offers(chosen, residuals, weights)

    def shortlisted(self, fits: Iterable[SoftmaxFit]) -> list[ClassScores]:
        """The best few of each size. The evidence has led the steps, since it is smooth and cheap to foresee."""
        spans: Counter[int] = Counter()
        found = []
        fits = sorted(dict.fromkeys(fits), key=lambda fit: fit.length)
        for fit in fits:
            span = int(math.log(fit.size + 1, SETTINGS.size_step))
            spans[span] += 1
            if spans[span] <= 1 + (fit.length < fits[0].length + SETTINGS.widest_margin):
                found.append(self.scores(fit))
        return found

    def scores(self, fit: SoftmaxFit) -> ClassScores:
        read = np.array(self._read(fit.terms), int)
        used = self._mask(fit.terms)[read]
        logistic = LogisticFit(self.features[read], self.labels, used, fit.coefficients, fit.ridges, is_fixed=True)
        sizes = abs(logistic.coefficients[:-1])
        # A coefficient is sent only as finely as it matters, so a negligible one is 0.
        used &= (sizes > SETTINGS.negligible) | self.is_dense
        is_kept = sizes.max(axis=1) > SETTINGS.negligible
        read, used = read[is_kept], used[is_kept]
        centres, spreads = self.scales[read].T
        slopes = used * logistic.coefficients[:-1][is_kept] / spreads[:, None]
        # Only differences between scores matter, so the first class gives up each term that every class reads.
        slopes -= slopes[:, :1] * used.all(axis=1, keepdims=True)
        intercepts = logistic.coefficients[-1] - centres @ slopes + self.labels.offsets
        intercepts -= intercepts[0]
        coefficients = np.vstack([slopes, np.where(abs(intercepts) > 1e-9, intercepts, 0.0)])
        return ClassScores(
            tuple(self.terms[at] for at in read),
            used,
            coefficients,
            fit.ridges[is_kept],
            int(self._nodes(self._sizes[read], used.sum(axis=1)).sum()),
            fit.form_length + logistic.left_out_nats,
            self.labels,
            logistic.left_out_chances,
        )

    def additions(self, fit: SoftmaxFit) -> Moves:
        """By the score test, in each class against the terms that it has."""
        used = self._mask(fit.terms)
        residuals, curvatures = self.labels.derivatives(fit.chances)
        ridges = self._ridges(fit)[:, None]
        novelties = self.features**2 @ curvatures.T
        for label in np.flatnonzero(self.scored):
            own = np.vstack([self.features[used[:, label]], np.ones(len(self.labels.codes))])
            weighted = own * curvatures[label]
            gram = weighted @ own.T
            gram += np.diag(np.append(ridges[used[:, label]], 0.01) + 1e-9 * gram.diagonal())
            overlaps = weighted @ self.features.T
            novelties[:, label] -= (np.linalg.inv(gram) @ overlaps * overlaps).sum(axis=0)
        novelties = novelties.clip(0)
        gains = 0.5 * ((self.features @ residuals.T) ** 2 / (novelties + ridges) - np.log1p(novelties / ridges))
        gains = self._by_edit(gains) - self._margins(used, 1)[:, None]
        gains[used[:, -gains.shape[1] :] | np.isinf(self.scales[:, 1:])] = -np.inf
        room = self.most_terms - len(self._read(fit.terms))
        if room <= 0:
            gains[~used.any(axis=1)] = -np.inf
        return self._stride(fit, gains, max(room, 1))

    def removals(self, fit: SoftmaxFit) -> Moves:
        """By the Savage-Dickey ratio: how much denser the posterior is at 0 than the prior."""
        used = self._mask(fit.terms)
        read = self._read(fit.terms)
        n_classes = self.labels.n_classes
        ridges = fit.ridges[:, None]
        variances = np.where(used[read], fit.variances[:-1], 1 / ridges)
        if n_classes > 2 and self.is_dense:  # a shift of all classes together is held by the prior alone
            variances = (n_classes * variances - 1 / ridges) / (n_classes - 1)
        variances = variances.clip(1e-100)
        gains = np.zeros(used.shape)
        gains[read] = -0.5 * (fit.coefficients[:-1] ** 2 / variances + np.log(variances * ridges))
        gains = self._by_edit(gains) + self._margins(used, -1)[:, None]
        gains[~used[:, -gains.shape[1] :]] = -np.inf
        return self._stride(fit, gains, len(used))

    def _fitted(self, terms: Terms, start: np.ndarray, ridges: np.ndarray) -> SoftmaxFit:
        read = self._read(terms)
        used = self._mask(terms)[read]
        fit = LogisticFit(self.features[read], self.labels, used, start[[*read, -1]], ridges[read], SETTINGS.tolerance)
        self._work += fit.work
        size = int(self._nodes(self._sizes[read], used.sum(axis=1)).sum())
        form = self._prices.total(read) + coding.reading(size) + self._which_classes(used.sum(axis=1)).sum()
        form += _TOO_MANY * max(len(read) - self.most_terms, 0)
        fitted = fit.coefficients, fit.variances, fit.chances, fit.ridges
        self._fits[terms] = SoftmaxFit(terms, form + fit.nats, form, size, *fitted)
        return self._fits[terms]

    def _ridges(self, fit: SoftmaxFit | None) -> np.ndarray:
        """For every term, its ridge in a fit or, if it has none there, the middle one."""
        ridges = np.ones(len(self.terms))
        if fit is not None and fit.terms:
            ridges[:] = np.median(fit.ridges)
            ridges[self._read(fit.terms)] = fit.ridges
        return ridges

    def _mask(self, terms: Terms) -> np.ndarray:
        mask = np.zeros((len(self.terms), self.labels.n_classes), bool)
        mask.flat[list(terms)] = True
        return mask

    def _read(self, terms: Terms) -> list[int]:
        return sorted({pair // self.labels.n_classes for pair in terms})

    def _nodes(self, sizes: np.ndarray, readers: np.ndarray) -> np.ndarray:
        """A neuron that several classes read counts once, and each reading as one node."""
        readers = readers.clip(max=self.labels.n_classes - 1)
        if not self._has_neurons:
            return sizes * (readers > 0)
        return np.where((readers > 1) & (sizes > 1), sizes + readers, sizes * readers)

    def _which_classes(self, readers: np.ndarray) -> np.ndarray:
        return coding.COSTS.readers * coding.members(readers, self.labels.n_classes) * (not self.is_dense)

    def _margins(self, used: np.ndarray, change: int) -> np.ndarray:
        """What one more reader of each term would cost, or what one fewer would save."""
        readers = used.sum(axis=1)
        after = (readers + change * (self.scored.sum() if self.is_dense else 1)).clip(0, used.shape[1])
        nodes = self._nodes(self._sizes, readers)
        growth = coding.reading(nodes.sum() + self._nodes(self._sizes, after) - nodes) - coding.reading(nodes.sum())
        naming = self._prices.margins(np.flatnonzero(readers).tolist()) * ((readers == 0) | (after == 0))
        return naming + change * (growth + self._which_classes(after) - self._which_classes(readers))

    def _by_edit(self, gains: np.ndarray) -> np.ndarray:
        """One column, if an edit takes a term for all classes at once."""
        share = (self.labels.n_classes - 1) / self.scored.sum()
        return share * gains[:, self.scored].sum(axis=1, keepdims=True) if self.is_dense else gains

    def _stride(self, fit: SoftmaxFit, gains: np.ndarray, room: int) -> Moves:
        """The best edit, with some more that gain and are unlike it. Like terms would each claim the same gain."""
        count = min(1 + len(self._read(fit.terms) if self.is_dense else fit.terms) // SETTINGS.stride, room)
        used = self._mask(fit.terms)
        edits: list[tuple[int, int]] = []
        for place in np.argsort(-gains, axis=None, kind="stable")[: 4 * count].tolist():
            term, label = divmod(place, gains.shape[1])
            if gains[term, label] <= (0 if edits else -np.inf) or len(edits) == count:
                break
            rivals = [other for other, owner in edits if owner == label]
            if not (abs(self.features[rivals] @ self.features[term]) > 0.5 * self.features.shape[1]).any():
                edits.append((term, label))
                used[term, self.scored if self.is_dense else label] ^= True
        if not edits or self._work > SETTINGS.most_work:
            return []
        return [(fit.length - sum(gains[edit] for edit in edits), tuple(np.flatnonzero(used).tolist()))]


def _scale(term: BasisFunction) -> tuple[float, float]:
    """Every level of a category has the same spread, so that the effects of rare levels shrink the most."""
    centre, spread = standard_scale(term.values)
    if not spread > 1e-10 * abs(centre):
        return centre, math.inf
    is_level = term.family is not None and isinstance(term.family.name, int)
    if term.tree.children:
        spread /= SETTINGS.bent_spread
    return centre, 0.5 * np.ptp(term.values) if is_level else spread
