"""The models that a statistician tries first: a few plain terms, added up or, for a positive target, multiplied."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Collection, Iterator
from typing import Any, NamedTuple

import numpy as np

from pymoo_trees.formula.formula import Formula
from pymoo_trees.formula.parameters import Parameter, Parameters
from pymoo_trees.formula.program import input_values
from pymoo_trees.formula.sample import Sample
from pymoo_trees.statistics.coding import COSTS, choosing
from pymoo_trees.statistics.stepwise import Stepwise, Term
from pymoo_trees.trees import algebra
from pymoo_trees.trees.genome import Tree

_MOST_NODES = 140  # past it, nobody reads the formula
_PATIENCE = 3  # terms that do not pay for themselves, since later ones may
_MOST_BENT = 60  # columns; of more, only those that follow the target most closely are also tried bent
_MOST_LEVELS = 12  # of a category, that are tried singly
_N_CHECKED = 6  # of the best numbers at each step, for gains that rest on a row or two
_MOST_FACTORS = 8  # the first terms, whose products are tried


class _Feature(NamedTuple):
    tree: Tree
    columns: tuple[int, ...]
    cost: float


def additive_forms(
    sample: Sample, functions: Collection[str], most_terms: int, in_logs: bool = False, has_intercept: bool = True
) -> list[Formula]:
    """Sums of ever more terms, by least squares. `in_logs`, they are fitted to the target's logarithm, and raised."""
    y, weights = sample.observations.y, sample.observations.unit_weights
    if sample.observations.likelihood.name == "poisson":
        y = np.maximum(y, 0.5)
        weights = weights * y
    elif sample.observations.likelihood.name == "relative" and not in_logs:
        weights = weights * (abs(y).min() / y) ** 2
    with np.errstate(all="ignore"):
        search = _Search(sample, functions, np.log(y) if in_logs else y, weights / weights.mean(), has_intercept)
        return [search.formula(fitted, in_logs) for fitted in search.path(most_terms)]


def reference_forms(sample: Sample, has_intercept: bool = True) -> list[Formula]:
    """The constant and the best straight line in one input, near enough to be fitted: what any formula must beat."""
    observations = sample.observations
    is_log = observations.likelihood.link == "log"
    y = np.log(np.maximum(observations.y, 0.5)) if is_log else observations.y
    with np.errstate(all="ignore"):
        search = _Search(sample, (), y, observations.unit_weights, has_intercept)
        fitted: list[Any] = [([], *search.steps.coefficients())] * has_intercept
        if (gains := search.steps.number_gains(with_digits=False)).max(initial=-np.inf) > -np.inf:
            search.steps.add(Term(int(gains.argmax())))
            fitted.append((search.steps.terms, *search.steps.coefficients()))
    return [search.formula(each, is_log) for each in fitted]


class _Search:
    def __init__(
        self, sample: Sample, functions: Collection[str], y: np.ndarray, weights: np.ndarray, has_intercept: bool
    ) -> None:
        self.sample, self.inputs, self.functions = sample, sample.inputs, functions
        self.categories = [at for at, column in enumerate(self.inputs.schema) if len(column.categories) > 2]
        self.steps = Stepwise(y, weights, [sample.matrix[:, at].astype(int) for at in self.categories], has_intercept)
        self.features: list[_Feature] = []
        self.values: list[np.ndarray] = []
        self.offer(list(self._plain(y)))
        closest = np.argsort(-self.steps.number_gains(), kind="stable")
        numeric = [at for at in closest if self.inputs.category_of[self.features[at].tree.index] is None]
        self.offer(
            [
                bent
                for at in numeric[: _MOST_BENT * bool(functions)]
                for bent in self._bent(self.features[at], self.values[at])
            ]
        )

    def offer(self, pairs: list[tuple[_Feature, np.ndarray]]) -> None:
        self.features += [feature for feature, _ in pairs]
        self.values += [values for _, values in pairs]
        if pairs:
            self.steps.offer(np.array([values for _, values in pairs]))

    def path(self, most_terms: int) -> list[tuple[list[Term], float, list[np.ndarray]]]:
        """The best terms found of each number, up to a little past the number that pays best, with coefficients."""
        steps, n_idle, total = self.steps, 0, 0.0
        found: dict[int, tuple[float, list[Term], float, list[np.ndarray]]] = {}

        def note() -> bool:
            if is_better := total > found.get(len(steps.terms), [-math.inf])[0] + 1e-6:
                found[len(steps.terms)] = (total, list(steps.terms), *steps.coefficients())
            return is_better

        for _ in range(2 * most_terms):
            gain, term = self._best_term()
            if gain == -math.inf or n_idle > _PATIENCE or len(steps.terms) >= min(most_terms, steps.n_rows - 2):
                break
            steps.add(term)
            n_idle, total = 0 if gain > 0 else n_idle + 1, total + gain
            self._offer_products(term)
            note()
            while len(steps.terms) > 1:  # a term goes if the rest beat the best of their number so far
                worths = steps.worths() - self._costs()
                weakest = int(worths.argmin())
                if not total - worths[weakest] > found[len(steps.terms) - 1][0] + 0.1:
                    break
                steps.keep(steps.terms[:weakest] + steps.terms[weakest + 1 :])
                total -= worths[weakest]
                note()
        best = max(found, key=lambda count: found[count][0], default=0)
        counts = {1, 2, 3, best // 2, 3 * best // 4, best - 1, best, best + 1, best + 3}
        return [found[count][1:] for count in sorted(counts & found.keys())]

    def formula(self, fitted: tuple[list[Term], float, list[np.ndarray]], in_logs: bool) -> Formula:
        terms, intercept, coefficients = fitted
        trees: list[Tree] = []
        effects: list[tuple[Parameter, np.ndarray]] = []
        for term, values in zip(terms, coefficients, strict=True):
            if term.shrinkage:
                column = self.categories[term.place]
                levels = self.inputs.schema[column].categories
                trees.append(Tree("input", index=len(self.inputs) + len(effects)))
                constant = Parameter("", column, levels, shrinkage=term.shrinkage)
                effects.append((constant, np.pad(values, (0, len(levels) - len(values)))))
            else:
                trees.append(algebra.affine(self.features[term.place].tree, float(values[0])))
        total = algebra.total([*trees, algebra.constant(intercept)])
        return Formula.folded([algebra.call("exp", [total]) if in_logs else total], self.inputs, Parameters.of(effects))

    def _best_term(self) -> tuple[float, Term]:
        """Of the terms that pay, the one that pays best for its length."""
        used = self._columns(self.steps.terms)
        new, again = self._pick_costs(len(used))
        picks = (sum(again if at in used else new for at in each.columns) + each.cost for each in self.features)
        costs = np.fromiter(picks, float) + COSTS.term
        gains = np.nan_to_num(self.steps.number_gains() - costs, nan=-np.inf, neginf=-np.inf)
        best = np.argsort(-gains, kind="stable")[:_N_CHECKED]
        best = best[gains[best] > -np.inf]
        choices = list(zip((gains[best] - self.steps.flattery(best)).tolist(), map(Term, best.tolist()), strict=True))
        choices += [
            (gain - self._own_cost(term) - (again if self.categories[term.place] in used else new), term)
            for gain, term in self.steps.category_gains()
        ]
        room = _MOST_NODES - sum(map(self._nodes, self.steps.terms))
        return max(
            ((gain, term) for gain, term in choices if self._nodes(term) <= room),
            key=lambda choice: choice[0] / (math.sqrt(self._nodes(choice[1])) if choice[0] > 0 else 1),
            default=(-math.inf, Term(0)),
        )

    def _nodes(self, term: Term) -> int:
        """A category counts up to a limit, so that one with any number of levels can come in."""
        if term.shrinkage:
            return min(3 * len(self.inputs.schema[self.categories[term.place]].categories), _MOST_NODES // 4)
        return 2 + self.features[term.place].tree.size

    def _own_cost(self, term: Term) -> float:
        if term.shrinkage:
            return COSTS.term + COSTS.level * len(self.inputs.schema[self.categories[term.place]].categories)
        return COSTS.term + self.features[term.place].cost

    def _costs(self) -> list[float]:
        """What each present term adds to the form that the others make."""
        uses = Counter(at for term in self.steps.terms for at in self._columns([term]))
        new, again = self._pick_costs(len(uses) - 1)
        return [
            self._own_cost(term) + sum(again if uses[at] > 1 else new for at in self._columns([term]))
            for term in self.steps.terms
        ]

    def _pick_costs(self, n_used: int) -> tuple[float, float]:
        n_columns = len(self.inputs.columns)
        return choosing(n_used + 1, n_columns) - choosing(n_used, n_columns), math.log(max(n_used, 1))

    def _columns(self, terms: list[Term]) -> set[int]:
        each = ([self.categories[t.place]] if t.shrinkage else self.features[t.place].columns for t in terms)
        return {at for columns in each for at in columns}

    def _plain(self, y: np.ndarray) -> Iterator[tuple[_Feature, np.ndarray]]:
        """Each numeric column, and the levels of each category that stand out most."""
        first = 0
        for at, column in enumerate(self.inputs.schema):
            levels, cost = [0], math.log(max(len(column.categories) - 1, 1))
            if column.categories:
                codes, width = self.sample.matrix[:, at].astype(int) + 1, len(column.categories) + 1
                pulls = np.bincount(codes, y - y.mean(), width) ** 2 / np.bincount(codes, minlength=width).clip(1)
                is_pair = width == 3 and codes.all()
                levels = [1] if is_pair else np.argsort(-pulls[1:], kind="stable")[:_MOST_LEVELS].tolist()
            for level in levels:
                values = input_values(self.inputs, self.sample.matrix, first + level)
                yield _Feature(Tree("input", index=first + level), (at,), cost), values
            first += len(column.categories) or 1

    def _bent(self, plain: _Feature, x: np.ndarray) -> Iterator[tuple[_Feature, np.ndarray]]:
        leaf, distinct = plain.tree, np.unique(x)
        if len(distinct) < 3:
            return
        shapes = [(Tree("square", (leaf,)), COSTS.square, x * x)]
        if distinct[0] > 0:
            shapes.append((Tree("log", (leaf,)), COSTS.log, np.log(x)))
            shapes.append((Tree("div", (algebra.constant(1), leaf)), COSTS.reciprocal, 1 / x))
        if distinct[0] >= 0:
            shapes.append((Tree("sqrt", (leaf,)), COSTS.root, np.sqrt(x)))
        hinge = COSTS.kink + COSTS.inner_constant + 1.5  # the last is for the knot's digits
        for knot in np.unique(np.quantile(x, [0.1, 0.25, 0.5, 0.75, 0.9], method="nearest")).tolist():
            if distinct[0] < knot < distinct[-1]:
                shapes.append((Tree("max", (leaf, algebra.constant(knot))), hinge, np.maximum(x, knot)))
                shapes.append((Tree("min", (leaf, algebra.constant(knot))), hinge, np.minimum(x, knot)))
        for tree, cost, values in shapes:
            if tree.name in self.functions:
                yield _Feature(tree, plain.columns, cost), values

    def _offer_products(self, term: Term) -> None:
        factors = [each.place for each in self.steps.terms if not each.shrinkage][:_MOST_FACTORS]
        if term.shrinkage or term.place not in factors or "mul" not in self.functions:
            return
        new, known = self.features[term.place], {each.tree for each in self.features if each.tree.name == "mul"}
        pairs = []
        for at in factors:
            old = self.features[at]
            tree, columns = Tree("mul", (old.tree, new.tree)), (*old.columns, *new.columns)
            if len(set(columns)) == len(columns) == 2 and tree not in known:
                product = _Feature(tree, columns, old.cost + new.cost + COSTS.factor)
                pairs.append((product, self.values[at] * self.values[term.place]))
        self.offer(pairs)
