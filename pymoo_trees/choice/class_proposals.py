"""The classifiers that are solved for on a problem's table, and the way between them, genomes and models."""

from __future__ import annotations

import itertools
import math
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property, partial

import numpy as np

from pymoo_trees.choice.pipeline import Finalist
from pymoo_trees.errors import InputError
from pymoo_trees.formula.expression.dag import Expression
from pymoo_trees.formula.expression.fitted import is_fitted, parameter_value
from pymoo_trees.formula.expression.folding import Record, fold
from pymoo_trees.formula.expression.literal import LiteralWriter
from pymoo_trees.formula.formula import Formula, is_simple
from pymoo_trees.formula.origins import origin_of
from pymoo_trees.formula.parameters import Parameter, Parameters
from pymoo_trees.functions.table import OPS
from pymoo_trees.kernels.runtime.workspace import EXTRAPOLATION
from pymoo_trees.proposers.bank import Bank, BasisFunction, values_of
from pymoo_trees.proposers.classes import layout
from pymoo_trees.proposers.classes.hidden_layer import shared_neurons
from pymoo_trees.proposers.classes.scores import ClassScores, SoftmaxFit, SoftmaxModel
from pymoo_trees.proposers.settings import PRUNING
from pymoo_trees.results.model import Model
from pymoo_trees.scoring.complexity import NODE_COSTS
from pymoo_trees.scoring.scorer import Scorer
from pymoo_trees.scoring.training_rows import input_groups
from pymoo_trees.statistics import coding
from pymoo_trees.statistics.logistic import Labels
from pymoo_trees.statistics.scaling import standard_scale
from pymoo_trees.statistics.stepwise import Terms
from pymoo_trees.statistics.threads import one_thread
from pymoo_trees.trees.genome import Genome, Tree
from pymoo_trees.trees.modular import ModularTrees
from pymoo_trees.trees.neural import NeuralTrees
from pymoo_trees.trees.nodes import CODES, NEURONS

_CHOOSING_SCORES = 16_384  # rows times classes
_FITTING_SCORES = 100_000
_LEAST_ROWS = 2048
_MOST_CLASSES = 32  # leaving rows out takes their number cubed
_LARGEST_SEED = 60  # nodes
_SIZE_STEP = 1.25
_MOST_INPUTS = 200
_MOST_LAYER_INPUTS = 64
_MOST_DENSE = 400  # coefficients of a model that has every input
_MOST_IMPROVED = 6  # of the stepwise edits of a search's best model, that have rows left out
_TINY = 1e-9  # of a coefficient
_MOST_RULES = 16  # that one start has


def can_propose(scorer: Scorer) -> bool:
    """Not for a space that cannot hold just any sum of terms, such as a paper's, nor for very many classes."""
    space = scorer.engine.space
    if isinstance(space, ModularTrees):
        holds_sums = space.fit_constants and space.gates and space.layer is None
    else:
        holds_sums = space.fit_weights and space.bias and space.min_arity == 1
    return holds_sums and scorer.targets.settings["n_classes"] <= _MOST_CLASSES


class LabelledSample:
    """Some of the training rows, the fewer the more classes there are, with the rare classes among them."""

    def __init__(self, scorer: Scorer, n_scores: int) -> None:
        n_classes = scorer.targets.settings["n_classes"]
        self._scorer = scorer
        self._chosen, weights = scorer.rows.subset(max(n_scores // n_classes, _LEAST_ROWS))
        weights = weights / weights.mean()
        codes = scorer.rows.y[self._chosen]
        own = scorer.rows.observations.unit_weights[self._chosen]
        # Weighted back to its share of the table, a rare class would have too little evidence for any term.
        due = np.bincount(codes, weights, n_classes) + 1e-300
        held = np.bincount(codes, own / own.mean(), n_classes) + 1e-300
        self.labels = Labels(codes, weights * (held / due)[codes], n_classes, np.log(due / held))

    def read(self, index: int) -> np.ndarray:
        """An input, as the kernels scale it."""
        rows, table = self._scorer.rows, self._scorer.table
        column, level, _ = rows.sources[index]
        values = rows.columns[self._chosen, column]
        return ((values if level < 0 else values == level) - table.centres[index]) / table.spreads[index]

    def values(self, trees: Sequence[Tree], base: Sequence[Tree] = ()) -> list[np.ndarray]:
        """The kernels run those that are trees of the modular genome `base`, since they may hold any function."""
        known = {}
        if base:
            scorer = self._scorer
            genome = Genome(base, [layout.bare(tree) in trees for tree in base])
            outputs = np.empty((len(scorer.rows), sum(genome.gates)))
            outputs[scorer.table.order] = scorer.outputs(genome, len(scorer.rows))
            opened = [tree for tree, is_open in zip(base, genome.gates, strict=True) if is_open]
            for tree, own in zip(opened, outputs[self._chosen].T, strict=True):
                known[layout.bare(tree)] = (own - tree.offset) / (tree.weight or 1.0)
        return [known[tree] if tree in known else values_of(tree, self.read) for tree in trees]


class ClassProposals:
    """Terms are chosen on a sample of a large table, and their coefficients are fitted to a larger one."""

    def __init__(self, scorer: Scorer) -> None:
        self._scorer = scorer
        self._space = scorer.engine.space
        self._plain: dict[Tree, BasisFunction] = {}  # the terms that the bank has offered, without their values
        self.found: list[ClassScores] | None = None

    def solve(self) -> list[ClassScores]:
        """Sums of the bank's terms and, for neural trees of over two classes, layers of shared neurons."""
        if self.found is None:
            with one_thread(), np.errstate(all="ignore"):
                model, bank = self._stocked()
                fits = model.grown(bank, self._starts(model, bank))
                self._plain = {term.tree: term for term in model.terms}
                fits += self._networks(model, bank)
                self.found = best_by_size(model.shortlisted(fits))
        return self.found

    def seeds(self) -> list[Genome]:
        """The proposals that are small enough for a search to work on."""
        genomes = (self._genome(scores) for scores in self.solve() if scores.size <= _LARGEST_SEED)
        return [genome for genome in genomes if genome is not None]

    def restated(self, genome: Genome) -> ClassScores:
        """A genome of the search, with the coefficients of its terms fitted to the likelihood."""
        base: tuple[Tree, ...] = ()
        if isinstance(self._space, ModularTrees):
            base = genome.trees
            opened = (layout.bare(tree) for tree, is_open in zip(base, genome.gates, strict=True) if is_open)
            read = [[tree for tree in opened if tree.name != "constant"]]
        else:
            read = layout.class_terms(genome)
        model = self._model(self._sample)
        return replace(model.scores(self._reading(model, read, base)), base=base)

    def is_doubtful(self, scores: ClassScores) -> bool:
        """Whether a search's model has a wave, a high power or a vast term, as searches use merely to bend a line."""
        scorer = self._scorer
        placed = isinstance(self._space, ModularTrees) and layout.modular_genome(scores.trees, self._space, scores.base)
        if not placed:
            return False
        if (abs(scores.coefficients[:-1]).max(axis=1) < _TINY).any():
            return True
        expression = scorer.model(placed[0], None, np.nan, np.nan).expression
        nodes = expression.nodes
        for kind, children, _ in map(nodes.__getitem__, expression.order):
            if kind == "pow" and nodes[children[1]][0] == "number":
                base_kind, _, index = nodes[children[0]]
                is_far = base_kind == "input" and origin_of(scorer.rows.inputs, int(index))
                if abs(nodes[children[1]][2]) > (1 if is_far else PRUNING.highest_plain_power):
                    return True
            elif children and kind != "fill" and OPS[kind].period:
                return True
        return False

    def improved(self, scores: ClassScores) -> list[ClassScores]:
        """What stepwise edits make of it."""
        model, bank = self._stocked()
        if scores.base:
            model.most_terms = len(scores.base)
        start = model.adopt(scores, self._sample.values(scores.trees, scores.base))
        fits = model.grown(bank, [start.terms])
        return [replace(each, base=scores.base) for each in model.shortlisted(fits[:_MOST_IMPROVED])]

    def finished(self, scores: ClassScores) -> Finalist | None:
        """Its model, with its left-out error and its description length. None if the space cannot hold it."""
        space, targets = self._space, self._scorer.targets
        if len(scores.labels.codes) < len(self._scorer.rows):
            values = self._fitting_sample.values(scores.trees, scores.base)
            if not np.isfinite(values).all():
                return None
            model = self._model(self._fitting_sample)
            scores = replace(model.scores(model.adopt(scores, values)), base=scores.base)
        for levels in self._full_categories(scores):
            table = self._scorer.table
            scores = scores.with_reference_level(levels, table.centres, table.spreads)
        built = self._formulas(scores, space) if isinstance(space, ModularTrees) else self._network(scores, space)
        if built is not None:
            built.model.error = scores.left_out_error(targets.loss, targets.fields["classes"])
        return built

    def _full_categories(self, scores: ClassScores) -> list[list[Tree]]:
        """The indicators of each column whose levels are all terms, and so add up to the intercept's 1."""
        rows = self._scorer.rows
        full = []
        for column, group in enumerate(input_groups(rows.inputs)):
            levels = [Tree("input", index=at) for at in group]
            if len(levels) > 1 and set(levels) <= set(scores.trees) and (rows.columns[:, column] >= 0).all():
                full.append(levels)
        return full

    def _model(self, sample: LabelledSample) -> SoftmaxModel:
        most_terms = layout.most_terms(self._space, sample.labels.n_classes)
        return SoftmaxModel(sample.labels, isinstance(self._space, ModularTrees), most_terms)

    def _stocked(self) -> tuple[SoftmaxModel, Bank]:
        """A model that has been offered the bank's lines and curves."""
        sources = self._scorer.rows.sources
        inputs = {at: self._sample.read(at) for at in self._promising}
        categories = {at: int(sources[at, 0]) for at in inputs if sources[at, 1] >= 0}
        bank = Bank(inputs, categories, layout.term_functions(self._space), True, partial(layout.has_room, self._space))
        model = self._model(self._sample)
        model.offer(bank.lines + bank.curves())
        return model, bank

    def _starts(self, model: SoftmaxModel, bank: Bank) -> list[Terms]:
        """Weak terms, and those that pay only together, are found by pruning a model that has them all."""
        most = min(_MOST_DENSE // model.scored.sum(), 2 * model.most_terms)
        lines = model.offer(bank.lines)[:most]
        squares = [at for at, term in enumerate(model.terms) if term.tree.name in ("square", "gaussian_neuron")]
        softened = model.offer(bank.softened())[:most]
        asked = model.asked_for(bank, model.fit(()))
        model.offer(asked + model.asked_for(bank, model.fit(model.pairs(lines))))
        rules = model.offer([term for term in asked if bank.is_rule(term)])[:_MOST_RULES]
        return [model.pairs(places) for places in ([], lines, softened, lines + squares, rules) if len(places) <= most]

    def _reading(self, model: SoftmaxModel, read: list[list[Tree]], base: Sequence[Tree] = ()) -> SoftmaxFit:
        """The fit in which each class reads its list of trees or, in a dense model, all of them."""
        trees = list(dict.fromkeys(tree for own in read for tree in own))
        terms = []
        for tree, values in zip(trees, self._sample.values(trees, base), strict=True):
            known = self._plain.get(tree) or BasisFunction(tree, values, None, self._price(tree))
            terms.append(known._replace(values=values))
        used = np.array([[tree in own for own in read] for tree in trees], bool).reshape(len(trees), len(read))
        return model.fit(model.pairs(model.offer(terms), None if model.is_dense else used))

    def _price(self, tree: Tree) -> float:
        """Of a term that a search has made and tuned: its functions, the choice of its inputs, and its constants."""
        nats = coding.COSTS.term
        n_constants = -2 + (tree.name in NEURONS)  # the term's own scale and shift are the linear model's
        for node in replace(tree, weight=2.0, offset=1.0).walk():
            nats += NODE_COSTS[CODES[node.name]]
            nats += math.log(self._scorer.rows.n_inputs) * (node.name in ("input", "module"))
            nats -= math.lgamma(len(node.children) + 1) * (node.name in NEURONS)  # their order says nothing
            n_constants += (abs(node.weight) != 1) + (node.offset != 0)
        return nats + n_constants * coding.COSTS.tuned_constant

    def _networks(self, model: SoftmaxModel, bank: Bank) -> Iterator[SoftmaxFit]:
        """Hidden layers on the most promising inputs, and stepwise edits of the best."""
        space = self._space
        if isinstance(space, NeuralTrees) and space.max_depth > 1 and bank.lines and not model.is_dense:
            lines = model.offer(bank.lines[:_MOST_LAYER_INPUTS])
            indices = [model.terms[at].tree.index for at in lines]
            layers = shared_neurons(indices, model.features[lines], model.scales[lines], model.labels, space)
            networks = [self._reading(model, read) for read in layers]
            yield from networks
            yield from model.grown(bank, [min(networks, key=lambda fit: fit.length).terms])

    def _genome(self, scores: ClassScores) -> Genome | None:
        """None if the space cannot hold it."""
        space = self._space
        if isinstance(space, ModularTrees):
            placed = layout.modular_genome(scores.trees, space, scores.base)
            return placed and placed[0]
        genome = layout.neural_genome(scores.trees, scores.coefficients, space.max_arity, shares=False)
        try:
            space.validate(genome, self._scorer.rows.n_inputs)
        except InputError:
            return None
        return genome

    def _formulas(self, scores: ClassScores, space: ModularTrees) -> Finalist | None:
        scorer, trees, coefficients = self._scorer, scores.trees, scores.coefficients
        if len(trees) > space.n_trees and not scores.base:
            trees, coefficients = layout.with_a_sum(trees, coefficients, space.n_trees)
        placed = layout.modular_genome(trees, space, scores.base)
        if placed is None or max(tree.depth for tree in placed[0].trees) > space.max_depth:
            return None
        genome, places = placed
        slopes = np.zeros((space.n_trees, coefficients.shape[1]))
        intercepts = coefficients[-1].copy()
        for at, tree, own in zip(places, trees, coefficients, strict=False):
            home = genome.trees[at]  # a tree of the base has a scale and a shift, which the trees that read it need
            slopes[at] = own * tree.weight / (home.weight or 1.0)
            intercepts += own * tree.offset - slopes[at] * home.offset
        model = scorer.model(genome, np.vstack([slopes, intercepts]), np.nan, np.nan)
        closed = [tree for at, tree in enumerate(genome.trees) if at not in places and tree.name != "constant"]
        model.formula = _explicit(model, {at for at, term in zip(places, scores.terms, strict=False) if term.family})
        model.description_length = scores.length + sum(map(self._price, closed))
        if any(term.family is None for term in scores.terms):
            penalty = scorer.measure([genome], with_models=False)[0][0, EXTRAPOLATION]
            model.description_length += scorer.settings.extrapolation_nats * penalty
        return Finalist(genome, model, True)

    def _network(self, scores: ClassScores, space: NeuralTrees) -> Finalist | None:
        """Kernels run the genome in which each class has its own copies. The model has each shared neuron once."""
        genome = self._genome(scores)
        if genome is None:
            return None
        shared = layout.neural_genome(scores.trees, scores.coefficients, space.max_arity, shares=True)
        model: Model = self._scorer.model(shared, None, np.nan, np.nan)
        model.predictions = self._scorer.model(genome, None, 0, 0).predictions
        model.description_length = scores.length
        if scores.terms:
            weighted = self._scorer.model(Genome(scores.trees), scores.coefficients, np.nan, np.nan)
            model.formula = _explicit(weighted, {at for at, term in enumerate(scores.terms) if term.family})
        return Finalist(genome, model, True)

    @cached_property
    def _sample(self) -> LabelledSample:
        return LabelledSample(self._scorer, _CHOOSING_SCORES)

    @cached_property
    def _fitting_sample(self) -> LabelledSample:
        return LabelledSample(self._scorer, _FITTING_SCORES)

    @cached_property
    def _promising(self) -> list[int]:
        sample = self._sample
        indices = [at for group in input_groups(self._scorer.rows.inputs) for at in group]
        promise = {at: _promise(sample.read(at), sample.labels) for at in indices}
        return [at for at in sorted(indices, key=lambda at: -promise[at])[:_MOST_INPUTS] if promise[at] >= 0]


def best_by_size(proposals: Iterable[ClassScores]) -> list[ClassScores]:
    """The shortest description, and then smaller and larger models at wide steps, each better than all below it."""
    kept: list[ClassScores] = []
    for scores in sorted(proposals, key=lambda one: (one.size, one.length)):
        if not kept or scores.length - coding.reading(scores.size) < kept[-1].length - coding.reading(kept[-1].size):
            kept.append(scores)
    best = sorted(kept, key=lambda one: one.length)[:1]
    for scores in reversed(kept):
        if all(_SIZE_STEP * min(scores.size, one.size) < max(scores.size, one.size) for one in best):
            best.append(scores)
    return best


def _explicit(model: Model, plain: Collection[int]) -> Formula:
    """Its parameters are the scores' coefficients and what a search has tuned. The `plain` trees are the bank's."""
    indices = itertools.count()

    def fitted(value: float) -> float:
        return parameter_value(value, next(indices)) if value else value

    def tuned(record: Record) -> Record:
        weight, offset = (value if is_simple(value) else fitted(value) for value in record[4:6])
        return (*record[:4], weight, offset, record[6])

    trees = {at: tree if at in plain else list(map(tuned, tree)) for at, tree in model.trees.items()}
    results = [
        ([(fitted(weight), at) for weight, at in terms], fitted(intercept))
        for terms, intercept in model.weights.results
    ]
    folded = fold(trees, results, model.inputs, model.primitives, True)
    writer = LiteralWriter()
    values: dict[float, int] = {}

    def named(at: int) -> int | None:
        value = folded.nodes[at][2]
        return writer.node("parameter", (), values.setdefault(value, len(values))) if is_fitted(value) else None

    expression = Expression(writer, writer.copy(folded, named))
    return Formula(
        expression, model.inputs, Parameters.of((Parameter(""), float(each)) for each in values)
    ).simplified()


def _promise(values: np.ndarray, labels: Labels) -> float:
    """How far the classes' means of an input lie apart. It is -1 for a constant."""
    centre, spread = standard_scale(values)
    if not spread > 1e-10 * abs(centre):
        return -1.0
    totals = np.bincount(labels.codes, labels.weights * ((values - centre) / spread).clip(-5, 5))
    return float(np.sum(totals**2 / np.maximum(np.bincount(labels.codes, labels.weights), 1e-300)))
