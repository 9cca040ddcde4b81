"""A classification problem's table as `discovery/classes` sees it, and the classifiers that it proposes."""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any
from weakref import WeakKeyDictionary, proxy

import numpy as np

from pymoo_trees.choice.pipeline import Finalist
from pymoo_trees.errors import InputError
from pymoo_trees.kernels.runtime.workspace import EXTRAPOLATION
from pymoo_trees.proposers.classes import layout
from pymoo_trees.proposers.classes.candidates import CURVE, Term, bare, plain_terms, values_of
from pymoo_trees.proposers.classes.forward import COSTS, Scores, TermPool
from pymoo_trees.proposers.classes.hidden_layer import shared_neurons
from pymoo_trees.results.model import Model
from pymoo_trees.scoring.scorer import Scorer
from pymoo_trees.statistics.logistic import Labels
from pymoo_trees.statistics.scaling import standard_scale
from pymoo_trees.statistics.threads import one_thread
from pymoo_trees.trees.genome import Genome, Tree
from pymoo_trees.trees.modular import ModularTrees
from pymoo_trees.trees.neural import NeuralTrees

_CHOOSING_SCORES, _FITTING_SCORES = 16_384, 100_000  # rows times classes
_LEAST_ROWS = 2048
_MOST_CLASSES = 32  # leaving rows out takes their number cubed
_LARGEST_SEED = 60  # nodes
_SIZE_STEP = 1.3
_MOST_INPUTS, _MOST_LAYER_INPUTS = 200, 64
_MOST_DENSE = 400  # coefficients of a model that has every input
_SOLVERS: WeakKeyDictionary[Scorer, ClassSolver] = WeakKeyDictionary()


def class_solver(scorer: Scorer) -> ClassSolver | None:
    """None for a space that cannot hold just any sum of terms, such as a paper's, and for very many classes."""
    space = scorer.engine.space
    if isinstance(space, ModularTrees):
        holds_sums = space.fit_constants and space.gates and space.layer is None
    else:
        holds_sums = space.fit_weights and space.bias and space.min_arity == 1
    if holds_sums and scorer.targets.settings["n_classes"] <= _MOST_CLASSES and scorer not in _SOLVERS:
        _SOLVERS[scorer] = ClassSolver(proxy(scorer))
    return _SOLVERS.get(scorer)


@dataclass(frozen=True)
class Proposal:
    """`base` has the trees of the modular genome that the pool's found terms came from."""

    pool: TermPool
    scores: Scores
    base: tuple[Tree, ...] = ()

    @property
    def trees(self) -> list[Tree]:
        return [self.pool.terms[at].tree for at in self.scores.terms]

    def improved(self) -> Iterator[Proposal]:
        for scores in self.pool.improve(self.pool.mask(self.scores), self.scores):
            yield Proposal(self.pool, scores, self.base)


class Rows:
    """A sample of the training rows, the smaller the more classes there are, with the rare classes among them."""

    def __init__(self, scorer: Scorer, n_scores: int) -> None:
        n_classes = scorer.targets.settings["n_classes"]
        self.scorer, (self._chosen, weights) = scorer, scorer.rows.subset(max(n_scores // n_classes, _LEAST_ROWS))
        codes, own = scorer.rows.y[self._chosen], scorer.rows.observations.unit_weights[self._chosen]
        # Weighted back to its share of the table, a rare class would have too little evidence for any term.
        due, held = (np.bincount(codes, each / each.mean(), n_classes) + 1e-300 for each in (weights, own))
        self.labels = Labels(codes, weights / weights.mean() * (held / due)[codes], n_classes, due / held)

    def read(self, index: int) -> np.ndarray:
        """An input, in the table's units."""
        rows, table = self.scorer.rows, self.scorer.table
        column, level, _ = rows.sources[index]
        values = rows.columns[self._chosen, column]
        return ((values if level < 0 else values == level) - table.centres[index]) / table.spreads[index]

    def values(self, trees: list[Tree]) -> list[np.ndarray]:
        """Of plain terms or neural trees."""
        return [values_of(tree, self.read) for tree in trees]

    def open_trees(self, genome: Genome) -> np.ndarray:
        """A row for each open tree of a modular genome, without its root's weight and offset."""
        scorer = self.scorer
        values = np.empty((len(scorer.rows), sum(genome.gates)))
        values[scorer.table.order] = scorer.outputs(genome, len(scorer.rows))
        weights, offsets = _root_constants(genome)[:, list(genome.gates)]
        return ((values[self._chosen] - offsets) / weights).T


class ClassSolver:
    """Terms are chosen on a sample of a large table, and their coefficients are fitted to a larger one."""

    def __init__(self, scorer: Scorer) -> None:
        self.scorer, self._space = scorer, scorer.engine.space
        self._is_modular = isinstance(self._space, ModularTrees)
        self._rows = Rows(scorer, _CHOOSING_SCORES)

    @cached_property
    def proposals(self) -> list[Proposal]:
        """Sums of plain terms: grown from nothing, and pruned from all inputs, with and without their curves.

        For neural trees of over two classes, also layers of shared neurons.
        """
        pool = self._pool
        lines = [at for at, term in enumerate(pool.terms) if term.tree.name == "input"]
        curves = [at for at, term in enumerate(pool.terms) if term.family == CURVE]
        most = min(_MOST_DENSE // pool.scored.sum(), 2 * pool.most_terms)
        starts = [[], lines[:most], *([lines + curves] if curves and len(lines + curves) <= most else [])]
        with one_thread():
            sums = [Proposal(pool, scores) for start in starts for scores in pool.improve(pool.dense(start))]
            return best_by_size([*sums, *self._networks(lines[:_MOST_LAYER_INPUTS])])

    @property
    def has_proposals(self) -> bool:
        return "proposals" in vars(self)

    def seeds(self) -> list[Genome]:
        """The proposals that are small enough for a search to work on."""
        genomes = (self.genome(one) for one in self.proposals if one.scores.size <= _LARGEST_SEED)
        return [genome for genome in genomes if genome is not None]

    def restated(self, genome: Genome) -> Proposal:
        """A genome of the search, with the coefficients of its terms fitted to the likelihood."""
        if not self._is_modular:
            return self._reading(layout.class_terms(genome))
        trees = [bare(tree) for tree, is_open in zip(genome.trees, genome.gates, strict=True) if is_open]
        values = dict(zip(trees, self._rows.open_trees(genome), strict=True))
        read = [tree for tree in trees if tree.name != "constant"]
        return replace(self._reading([read], values.__getitem__), base=genome.trees)

    def genome(self, proposal: Proposal) -> Genome | None:
        """None if the space cannot hold it."""
        space = self._space
        if isinstance(space, ModularTrees):
            placed = layout.modular_genome(proposal.trees, space, proposal.base)
            return placed and placed[0]
        coefficients = proposal.pool.unscaled(proposal.scores)
        genome = layout.neural_genome(proposal.trees, coefficients, space.max_arity, shares=False)
        try:
            space.validate(genome, self.scorer.rows.n_inputs)
        except InputError:
            return None
        return genome

    def finished(self, proposal: Proposal) -> Finalist | None:
        """Its model, with its left-out error and its description length. None if the space cannot hold it."""
        space, targets = self._space, self.scorer.targets
        built = self._formulas(proposal, space) if isinstance(space, ModularTrees) else self._network(proposal, space)
        if built is None:
            return None
        genome, model, scores = built
        model.error = scores.left_out_error(targets.loss, targets.fields["classes"])
        return Finalist(genome, model, True)

    def _reading(self, read: list[list[Tree]], values: Callable[[Tree], np.ndarray] | None = None) -> Proposal:
        """The model in which each class reads its list of trees or, in a dense pool, all of them."""
        pool = copy.copy(self._pool)
        if isinstance(self._space, ModularTrees):
            pool.most_terms = self._space.n_trees
        places = {term.tree: at for at, term in enumerate(pool.terms)}
        found = list(dict.fromkeys(tree for trees in read for tree in trees if tree not in places))
        places |= {tree: len(pool.terms) + at for at, tree in enumerate(found)}
        columns = [values(tree) if values else values_of(tree, self._rows.read) for tree in found]
        pool.extend([Term(tree) for tree in found], columns)
        used = pool.dense([])
        for label, trees in enumerate(read):
            used[[places[tree] for tree in trees]] |= pool.scored if pool.is_dense else np.arange(len(read)) == label
        return Proposal(pool, pool.fit(used)[0])

    def _networks(self, lines: list[int]) -> Iterator[Proposal]:
        """Hidden layers on these terms of the pool, and stepwise edits of the best."""
        pool, space = self._pool, self._space
        if isinstance(space, NeuralTrees) and space.max_depth > 1 and lines and not pool.is_dense:
            indices = [pool.terms[at].tree.index for at in lines]
            layers = shared_neurons(indices, pool.features[lines], pool.scales[lines], pool.labels, space)
            yield from (networks := [self._reading(read) for read in layers])
            yield from min(networks, key=lambda one: one.scores.length).improved()

    def _formulas(self, proposal: Proposal, space: ModularTrees) -> tuple[Genome, Model, Scores] | None:
        trees, pool, scorer = proposal.trees, proposal.pool, self.scorer
        if (n_added := max(len(trees) - space.n_trees, 0)) and not proposal.base:
            if (scores := self._refitted(proposal, lambda rows: rows.values(proposal.trees))) is None:
                return None
            trees, coefficients = layout.with_a_sum(trees, pool.unscaled(scores), space.n_trees)
            genome, places = Genome(trees), list(range(len(trees)))
        else:
            if (placed := layout.modular_genome(trees, space, proposal.base)) is None:
                return None
            genome, places = placed
            scores = self._refitted(proposal, lambda rows: rows.open_trees(genome)[np.argsort(np.argsort(places))])
            if scores is None:
                return None
            coefficients = pool.unscaled(scores)
        (weights, offsets), slopes = _root_constants(genome), np.zeros((space.n_trees, coefficients.shape[1]))
        slopes[places] = coefficients[:-1] / weights[places, None]
        model = scorer.model(genome, np.vstack([slopes, coefficients[-1] - offsets @ slopes]), np.nan, np.nan)
        # A sum's own nodes change nothing in the formula, so they are free.
        n_closed = model.size - scores.size - n_added  # nodes of the trees that only other trees read
        model.description_length = scores.length + n_closed * (COSTS.node + COSTS.found_node)
        if any(pool.terms[at].family is None for at in scores.terms):
            penalty = scorer.measure([genome], with_models=False)[0][0, EXTRAPOLATION]
            model.description_length += scorer.settings.extrapolation_nats * penalty
        return genome, model, scores

    def _network(self, proposal: Proposal, space: NeuralTrees) -> tuple[Genome, Model, Scores] | None:
        """Kernels run the genome in which each class has its own copies. The model has each shared neuron once."""
        scorer, trees = self.scorer, proposal.trees
        scores = self._refitted(proposal, lambda rows: rows.values(trees))
        if scores is None or (genome := self.genome(replace(proposal, scores=scores))) is None:
            return None
        shared = layout.neural_genome(trees, proposal.pool.unscaled(scores), space.max_arity, shares=True)
        model = scorer.model(shared, None, np.nan, np.nan)
        model.predictions, model.description_length = scorer.model(genome, None, 0, 0).predictions, scores.length
        return genome, model, scores

    def _refitted(self, proposal: Proposal, values_on: Callable[[Rows], Any]) -> Scores | None:
        """On the larger sample, if there is one."""
        if (rows := self._fitting_rows) is self._rows:
            return proposal.scores
        values = np.reshape(values_on(rows), (len(proposal.scores.terms), len(rows.labels.codes)))
        return proposal.pool.refit(proposal.scores, values, rows.labels) if np.isfinite(values).all() else None

    @cached_property
    def _fitting_rows(self) -> Rows:
        has_all = len(self._rows.labels.codes) == len(self.scorer.rows)
        return self._rows if has_all else Rows(self.scorer, _FITTING_SCORES)

    @cached_property
    def _pool(self) -> TermPool:
        rows, space, sources = self._rows, self._space, self.scorer.rows.sources
        promise = np.array([_promise(rows.read(at), rows.labels) for at in range(len(sources))])
        best = np.argsort(-promise, kind="stable")[:_MOST_INPUTS].tolist()
        inputs = {at: rows.read(at) for at in best if promise[at] >= 0}
        categories = {at: int(sources[at, 0]) for at in inputs if sources[at, 1] >= 0}
        pool = TermPool(rows.labels, len(sources), self._is_modular, layout.most_terms(space, rows.labels.n_classes))
        terms = plain_terms(inputs, categories, space)
        pool.extend(terms, [values_of(term.tree, inputs.__getitem__) for term in terms])
        return pool


def best_by_size(proposals: Iterable[Proposal]) -> list[Proposal]:
    """The shortest description, and then smaller and larger models at wide steps, each better than all below it."""
    kept: list[Proposal] = []
    for proposal in sorted(proposals, key=lambda one: (one.scores.size, one.scores.length)):
        if not kept or proposal.scores.length_but_size < kept[-1].scores.length_but_size:
            kept.append(proposal)
    best = sorted(kept, key=lambda one: one.scores.length)[:1]
    for proposal in reversed(kept):
        small, large = np.sort([(proposal.scores.size, one.scores.size) for one in best]).T
        if (_SIZE_STEP * small < large).all():
            best.append(proposal)
    return best


def _promise(values: np.ndarray, labels: Labels) -> float:
    """How far the classes' means of an input lie apart. It is -1 for a constant."""
    centre, spread = standard_scale(values)
    if not spread > 1e-10 * abs(centre):
        return -1.0
    totals = np.bincount(labels.codes, labels.weights * ((values - centre) / spread).clip(-5, 5))
    return float(np.sum(totals**2 / np.maximum(np.bincount(labels.codes, labels.weights), 1e-300)))


def _root_constants(genome: Genome) -> Any:
    """The trees' weights, with 1 in place of 0, and their offsets."""
    return np.array([(tree.weight or 1.0, tree.offset) for tree in genome.trees]).T
