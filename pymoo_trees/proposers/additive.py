"""The models that a statistician tries first: a few plain terms, added up or, for a positive target, multiplied."""

from __future__ import annotations

import copy
import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from pymoo_trees.formula.formula import Formula
from pymoo_trees.formula.inputs import Column
from pymoo_trees.formula.origins import origin_of
from pymoo_trees.formula.parameters import Parameter, Parameters
from pymoo_trees.formula.sample import Sample
from pymoo_trees.formula.shrinkage import reshrunk
from pymoo_trees.functions.table import OPS
from pymoo_trees.proposers.bank import Bank, BasisFunction, has_middle
from pymoo_trees.proposers.pruning import refitted
from pymoo_trees.statistics.coding import COSTS
from pymoo_trees.statistics.scaling import standard_scale
from pymoo_trees.statistics.stepwise import Family, LeastSquares, SquaresFit, stepwise
from pymoo_trees.trees import algebra
from pymoo_trees.trees.genome import Tree


@dataclass(frozen=True)
class AdditiveSettings:
    n_rounds: int = 2  # in which the bank offers terms for the best model's residuals
    patience: int = 2  # terms that do not pay for themselves, since later ones may
    curve_novelty: float = 3e-3  # the share of its variance that must be its own, so that none only cancels others
    least_novelty: float = 0.02  # the same for a threshold, a product or a wave
    most_nodes: int = 90  # past it, nobody reads a sparse sum
    longest_tail: float = 5.0  # standard deviations, of a term in an exponential
    most_singled: int = 4  # levels of a category, that are tried as terms of their own
    widest: int = 64  # levels of a category whose effects are one term
    most_levels: int = 400  # of all such categories
    fewest_shrunken: int = 3  # columns of a shrunken sum
    fewest_rows: int = 16  # for it; on fewer, it beats true laws of one or two columns
    most_shrunken: int = 128  # its values
    shrunken_within: float = 10.0  # nats of the best sparse sum, for it to be proposed
    least_evidence: float = 3.0  # nats that it must also gain over a constant
    least_skewness: float = 1.0  # of a column that it may take the logarithm or the root of


SETTINGS = AdditiveSettings()


class _Effects(NamedTuple):
    """A term with an effect for each level of a column."""

    column: int


class _Shrunken(NamedTuple):
    """A term whose coefficient is shrunken as that of its values over `spread`."""

    tree: Tree
    spread: float


def additive_forms(
    sample: Sample, functions: Collection[str], most_terms: int, has_intercept: bool = True
) -> list[Formula]:
    """Sums of ever more terms, and a shrunken sum of all columns. For a skewed target, also their exponentials."""
    y, link = sample.observations.y, sample.observations.likelihood.link
    formulas: list[Formula] = []
    with np.errstate(all="ignore"):
        models = [_AdditiveModel(sample, functions, most_terms, link == "log", has_intercept)]
        if link == "identity" and y.min() > 0 and y.mean() > np.median(y) and {"exp", "mul"} <= set(functions):
            models.append(_AdditiveModel(sample, functions, most_terms, in_logs=True, has_intercept=True))
        for model in models:
            fits = _some_sizes(model.sparse_fits())
            formulas += map(model.formula, fits)
            if len(sample) >= SETTINGS.fewest_rows:
                formulas += model.shrunken_sums(min((fit.length for fit in fits), default=math.inf))
    return formulas


def reference_forms(sample: Sample, has_intercept: bool = True) -> list[Formula]:
    """The constant and the best straight line in one input, near enough to be fitted: what any formula must beat."""
    with np.errstate(all="ignore"):
        model = _AdditiveModel(sample, (), 1, sample.observations.likelihood.link == "log", has_intercept)
        model.offer(model.bank.lines[:1])
        subsets = [()] * has_intercept + [(0,)] * len(model.terms)
        return [model.formula(model.squares.fit(terms)) for terms in subsets]


class _AdditiveModel:
    """Least squares on the terms of a bank, and on the effects of categories."""

    def __init__(
        self, sample: Sample, functions: Collection[str], most_terms: int, in_logs: bool, has_intercept: bool
    ) -> None:
        self.sample = sample
        self.functions = functions
        self.in_logs = in_logs
        self.has_intercept = has_intercept
        self.y, self.weights = _working_target(sample, in_logs)
        self.squares = LeastSquares(self.y, min(most_terms, len(sample) - 2), self.weights, has_intercept)
        self.terms: list[BasisFunction | _Effects | _Shrunken] = []
        inputs = _promising_inputs(sample, self.y, self.weights, has_intercept)
        categories = {at: sample.inputs.column_of[at] for at in inputs if sample.inputs.category_of[at] is not None}
        self.bank = Bank(inputs, categories, functions, is_centred=False)
        self._family = Family("column", len(sample.inputs.columns))

    def offer(self, terms: Sequence[BasisFunction], **options: Any) -> None:
        if self.in_logs and self.sample.observations.likelihood.link == "identity":
            terms = [term for term in terms if not _has_long_tail(term)]
        if not terms:
            return
        inputs = self.sample.inputs
        prices = []
        for term in terms:
            n_levels = [len(inputs.schema[inputs.column_of[at]].categories) for at in term.inputs]
            picks = sum(math.log(max(count - 1, 1)) for count in n_levels)
            picks += (len(n_levels) - 1) * math.log(len(inputs.columns))
            prices.append(COSTS.term + term.price + picks)
        self.squares.offer(np.array([term.values for term in terms]), prices, [self._family] * len(terms), **options)
        self.terms += terms

    def sparse_fits(self) -> list[SquaresFit]:
        self.offer(self.bank.lines)
        self.offer(self.bank.curves(), least_novelty=SETTINGS.curve_novelty)
        coupled = _categories(self.sample, SETTINGS.most_levels)
        first = len(self.terms)
        for column in coupled:
            n_levels = len(self.sample.inputs.schema[column].categories)
            self._offer_effects(column, COSTS.term + COSTS.level * n_levels, self._family)
        best = self.squares.fit(())
        fits = []
        for turn in range(SETTINGS.n_rounds + 1):
            if turn < 2:
                self._shrink(range(first, first + len(coupled)), best)
            if turn:
                self._offer_for(best)
            found = stepwise(self.squares, [best.terms], SETTINGS.patience, n_turns=int(turn == 1))
            found = [fit for fit in found if self._nodes(fit) <= SETTINGS.most_nodes]
            fits += found
            if not found or (turn and found[0].terms == best.terms):
                break
            best = found[0]
        return fits

    def _nodes(self, fit: SquaresFit) -> int:
        """A category prints as one term and a table."""
        terms = (self.terms[at] for at in fit.terms)
        return sum(1 if isinstance(term, _Effects) else 2 * term.tree.size + 1 for term in terms)

    def _offer_for(self, fit: SquaresFit) -> None:
        weights = self.weights[None] * len(self.y) / fit.rss
        chosen = [term for at in fit.terms if isinstance(term := self.terms[at], BasisFunction)]
        new = self.bank.offers(chosen, weights * self.squares.residuals(fit), weights)
        self.offer(new, least_novelty=SETTINGS.least_novelty)

    def shrunken_sums(self, rival: float) -> list[Formula]:
        """Ridge regression (Hoerl and Kennard 1970) on the columns, or on the skewed ones' logarithms if that fits
        better; none if it is far behind the `rival` length.
        """
        lines = [line for line in self.bank.lines if len(self._column_of(line).categories) <= 2 and np.ptp(line.values)]
        lines = lines[: SETTINGS.most_shrunken]
        categories = _categories(self.sample, SETTINGS.most_shrunken - len(lines))
        if not lines or len(lines) + len(categories) < SETTINGS.fewest_shrunken or "add" not in self.functions:
            return []
        unskewed = [self._unskewed(line) for line in lines]
        variants = [lines, unskewed] if any(line.tree.children for line in unskewed) else [lines]
        trials = [copy.copy(self) for _ in variants]
        fits = [trial.ridge(own, categories) for trial, own in zip(trials, variants, strict=True)]
        best = int(np.argmin([fit.length for fit in fits]))
        bar = min(rival + SETTINGS.shrunken_within, self.squares.fit(()).length - SETTINGS.least_evidence)
        if not fits[best].length < bar:
            return []
        formula = trials[best].formula(fits[best])
        return [refitted(formula, self.sample).formula if self.in_logs else formula]

    def ridge(self, lines: Sequence[BasisFunction], categories: Sequence[int]) -> SquaresFit:
        """Start again, with only these terms and one shrinkage for them all."""
        self.squares = LeastSquares(self.y, 0, self.weights, self.has_intercept)
        spreads = [
            standard_scale(line.values)[1] if has_middle(line.values) else np.ptp(line.values) / 2 for line in lines
        ]
        columns = np.reshape([line.values for line in lines], (len(lines), len(self.y)))
        self.squares.offer(columns / np.array(spreads)[:, None], np.zeros(len(lines)))
        self.terms = [_Shrunken(line.tree, spread) for line, spread in zip(lines, spreads, strict=True)]
        for column in categories:
            self._offer_effects(column, 0.0, None)
        everything = tuple(range(len(self.terms)))
        self.squares.shrink(everything, self.squares.fit(()))
        return self.squares.fit(everything)

    def formula(self, fit: SquaresFit) -> Formula:
        inputs = self.sample.inputs
        fit = self.squares.fit(fit.terms)  # the shrinkages may have changed since
        intercept, slopes = self.squares.coefficients(fit)
        if self.in_logs and self.has_intercept:  # a fit in logarithms gives the median, and this gives the mean
            observations = self.sample.observations
            medians = np.exp(self.y - self.squares.residuals(fit))
            ratio = observations.unit_weights @ observations.y / (observations.unit_weights @ medians)
            intercept += math.log(ratio) if 0 < ratio < math.inf else 0.0
        trees = [algebra.constant(intercept)]
        named: list[tuple[Parameter, np.ndarray]] = []
        for at in fit.terms:
            term, shrinkage = self.terms[at], self.squares.shrinkages[at]
            leaf = Tree("input", index=len(inputs) + len(named))
            levels = inputs.schema[term.column].categories if isinstance(term, _Effects) else ()
            own, slopes = np.split(slopes, [len(levels) or 1])
            if isinstance(term, BasisFunction):
                trees.append(algebra.affine(term.tree, float(own[0])))
            elif isinstance(term, _Shrunken):
                trees.append(Tree("mul", (leaf, term.tree)))
                named.append((Parameter("", shrinkage=shrinkage * term.spread**2), own / term.spread))
            else:
                trees.append(leaf)
                named.append((Parameter("", term.column, levels, shrinkage=shrinkage), own))
        total = algebra.total(trees)
        if self.sample.observations.likelihood.link == "logit":
            total = algebra.call("sigmoid", [total])
        total = algebra.call("exp", [total]) if self.in_logs else total
        formula = Formula.folded([total], inputs, Parameters.of(named))
        if any(origin_of(inputs, index) for index in formula.expression.inputs):
            formula = formula.simplified()  # which measures an exponential or a wave from the column's origin
        is_same_loss = self.sample.observations.likelihood.name == "squared" and not self.in_logs
        return formula if is_same_loss else reshrunk(formula, self.sample)

    def _column_of(self, line: BasisFunction) -> Column:
        return self.sample.inputs.schema[self.sample.inputs.column_of[line.tree.index]]

    def _unskewed(self, line: BasisFunction) -> BasisFunction:
        scores = (line.values - line.values.mean()) / line.values.std()
        name = "log" if line.values.min() > 0 else "sqrt"
        is_skewed = np.mean(scores**3) > SETTINGS.least_skewness and has_middle(line.values)
        if not (is_skewed and line.values.min() >= 0 and name in self.functions):
            return line
        return line._replace(tree=Tree(name, (line.tree,)), values=OPS[name].evaluate(line.values))

    def _offer_effects(self, column: int, price: float, family: Family | None) -> None:
        n_levels = len(self.sample.inputs.schema[column].categories)
        indicators = np.arange(n_levels)[:, None] == self.sample.matrix[:, column]
        self.squares.offer(indicators, [price], [family], n_levels)
        self.terms.append(_Effects(column))

    def _shrink(self, terms: range, fit: SquaresFit) -> None:
        """Each category's effects, as far as the evidence asks, given the fit's other terms."""
        for at in terms:
            others = tuple(other for other in fit.terms if other != at)
            self.squares.shrink([at], self.squares.fit(others) if at in fit.terms else fit)


def _working_target(sample: Sample, in_logs: bool) -> tuple[np.ndarray, np.ndarray]:
    """A target and weights for which least squares comes near to the sample's likelihood."""
    y, weights = sample.observations.y, sample.observations.unit_weights
    if sample.observations.likelihood.link != "identity":
        y = sample.observations.rough_means
        weights = weights * sample.observations.likelihood.variances(y)
        y = np.log(y / (1 - y)) if sample.observations.likelihood.link == "logit" else y
    elif sample.observations.likelihood.name == "relative" and not in_logs:
        weights = weights * (abs(y).min() / y) ** 2
    return np.log(y) if in_logs else y, weights / weights.mean()


def _promising_inputs(sample: Sample, y: np.ndarray, weights: np.ndarray, has_intercept: bool) -> dict[int, np.ndarray]:
    """Each numeric column that varies, and the levels of each category that stand out most. The best line is first."""
    averaging = weights / weights.sum() * has_intercept
    y = y - averaging @ y
    inputs = {}
    first = 0
    for column, schema in enumerate(sample.inputs.schema):
        values = sample.matrix[:, column]
        if not schema.categories:
            inputs[first] = values
        elif len(schema.categories) == 2 and (values >= 0).all():
            inputs[first + 1] = values
        else:
            counts, sums = _by_level(sample, column, weights, y)
            sizes = counts * (1 - has_intercept * counts / weights.sum()) + 1e-9
            for level in np.argsort(-(sums**2) / sizes, kind="stable")[: SETTINGS.most_singled].tolist():
                inputs[first + level] = (values == level).astype(float)
        first += len(schema.categories) or 1
    explained = {}
    for at, values in inputs.items():
        centred = values - averaging @ values
        if np.ptp(values) or (values.any() and not has_intercept):
            centred /= abs(centred).max()
            explained[at] = abs(weights * centred @ y) / math.sqrt(weights @ centred**2)
    return {at: inputs[at] for at in sorted(explained, key=lambda at: -explained[at])}


def _has_long_tail(term: BasisFunction) -> bool:
    """Its exponential would be vast in a new row that lies a little further out."""
    centred = term.values - term.values.mean()
    return abs(centred).max() > SETTINGS.longest_tail * centred.std() and has_middle(term.values)


def _by_level(sample: Sample, column: int, weights: np.ndarray, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each level's weight, and its weighted sum of the values."""
    codes = sample.matrix[:, column].astype(int) + 1
    width = len(sample.inputs.schema[column].categories) + 1
    return np.bincount(codes, weights, width)[1:], np.bincount(codes, weights * values, width)[1:]


def _categories(sample: Sample, most_levels: int) -> list[int]:
    """The columns of over two levels, as many as there is room for. `proposers.levels` adds larger ones later."""
    widths = {at: len(column.categories) for at, column in enumerate(sample.inputs.schema)}
    columns = sorted((at for at, width in widths.items() if 2 < width <= SETTINGS.widest), key=lambda at: widths[at])
    return columns[: np.searchsorted(np.cumsum([widths[at] for at in columns]), most_levels, "right")]


def _some_sizes(fits: list[SquaresFit]) -> list[SquaresFit]:
    """The best of the smallest sizes, for the front, and of those round the size that pays best."""
    best = {len(fit.terms): fit for fit in sorted(fits, key=lambda fit: -fit.length)}
    size = min(best, key=lambda size: best[size].length, default=0)
    sizes = {1, 2, size // 2, size, size + 1}
    return [best[size] for size in sorted(sizes & best.keys()) if size]
