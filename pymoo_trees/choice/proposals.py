"""A regression problem's table as the proposers see it, and the formulas that they propose for it."""

from __future__ import annotations

import copy
from dataclasses import replace
from functools import cached_property
from itertools import chain
from operator import call

import numpy as np

from pymoo_trees.choice.settings import CHOICE
from pymoo_trees.formula.description import describe
from pymoo_trees.formula.formula import Formula
from pymoo_trees.formula.sample import Sample, design_of
from pymoo_trees.functions.table import OPS
from pymoo_trees.proposers import laws
from pymoo_trees.proposers.additive import additive_forms, reference_forms
from pymoo_trees.proposers.pruning import refitted, with_switches
from pymoo_trees.scoring.scorer import Scorer
from pymoo_trees.statistics.correlation import Correlation
from pymoo_trees.statistics.likelihood import Squared
from pymoo_trees.statistics.noise_choice import may_be_correlated
from pymoo_trees.statistics.threads import collection_paused, one_thread, side_by_side
from pymoo_trees.trees.algebra import affine, constant, total
from pymoo_trees.trees.genome import Genome, Tree
from pymoo_trees.trees.modular import ModularTrees


class Proposals:
    """`whole` has every row. `sample` is the same or, of a large table, a part that stands for it."""

    def __init__(self, scorer: Scorer) -> None:
        rows = scorer.rows
        self.space: ModularTrees = scorer.engine.space  # type: ignore[assignment]
        self.has_intercept = scorer.targets.has_intercept
        self.whole = Sample(rows.inputs, rows.columns, rows.observations)
        self._part = rows.subset(CHOICE.most_rows) if len(rows) > CHOICE.most_rows else None
        self.sample = self.part_of(self.whole)
        self.functions = {each if isinstance(each, str) else each.kind for each in self.space.functions}
        self.can_refine = self.space.fit_constants and self.space.layer is None and scorer.template is None
        self.can_solve = self.can_refine and rows.y.ndim == 1
        self._proposals: dict[str, list[Formula]] = {}
        self._is_solved: dict[str, bool] = {}
        self._seeds: dict[str, list[Genome]] = {}
        self._n_threads = scorer.engine.n_threads
        self._negligible_error = scorer.targets.negligible_error

    def part_of(self, whole: Sample) -> Sample:
        if self._part is None:
            return whole
        chosen, weights = self._part
        part = whole.take(chosen)
        return replace(part, observations=part.observations.under(weights=weights))

    @cached_property
    def correlation(self) -> Correlation | None:
        """That which the best additive model leaves: what is known of it before the search."""
        design = design_of(self.sample.inputs, self.sample.matrix)
        if not (self.can_solve and may_be_correlated(self.sample.observations, design)):
            return None
        with one_thread():
            pilot = min([*self.references, *self._additive], key=self.length)
            return self.sample.choose_noise(pilot).observations.noise.correlation

    @property
    def effective_share(self) -> float:
        """What a row is worth in the search's survival. A smooth curve that the sums missed looks serial too."""
        if self.correlation is None:
            return 1.0
        share = self.correlation.effective_rows / len(self.sample)
        return max(share, CHOICE.least_serial_share) if self.correlation.kind == "serial" else share

    @cached_property
    def _independent(self) -> Sample:
        """The rows for the proposers, which take each as fresh evidence."""
        is_shared = self.correlation is not None and self.correlation.kind == "replicates"
        return self.sample.merged() if is_shared and not self.sample.observations.likelihood.is_robust else self.sample

    @cached_property
    def references(self) -> list[Formula]:
        """The constant and the best straight line."""
        return self._fitted(reference_forms(self.sample, self.has_intercept)) if self.can_solve else []

    def formulas(self, effort: str) -> list[Formula]:
        """Laws, and sparse additive models, that the space can hold."""
        if effort not in self._proposals and self.can_solve:
            rows = self._independent
            proposers = [
                lambda: self._laws(rows, effort),
                lambda: self._additive if rows is self.sample else self._sums(rows),
            ]
            with one_thread(), collection_paused():
                self._proposals[effort] = list(chain(*side_by_side(call, proposers, self._n_threads)))
        return self._proposals.get(effort, [])

    def _laws(self, sample: Sample, effort: str) -> list[Formula]:
        found = laws.propose(sample, self.functions, effort)
        return list(filter(self.allows, found if effort == "thorough" else map(self._unit_free, found)))

    def _unit_free(self, formula: Formula) -> Formula:
        """Only a law's terms lack coefficients. In any other formula a 1 is so by chance, in these units alone."""
        sample = self._independent
        if formula.inputs.units is not None or self.is_exact(formula, sample):
            return formula
        freed = with_switches(formula).simplified()
        is_freed = len(freed.parameters.values) > len(formula.parameters.values)
        return refitted(freed, sample).formula if is_freed else formula

    def on_island(self, depth: str, number: int, known: list[Formula]) -> Proposals:
        """A copy that holds what the law proposer finds on this island."""
        known = sorted([*self.formulas(depth), *known], key=self.length)
        with one_thread():
            found = laws.propose(self._independent, self.functions, depth, island=number, known=known)
        return self._holding(depth, list(filter(self.allows, found)))

    def including(self, depth: str, formulas: list[Formula]) -> Proposals:
        """A copy that holds these formulas too."""
        return self._holding(depth, sorted([*self.formulas(depth), *formulas], key=self.length))

    def length(self, formula: Formula) -> float:
        with one_thread():
            return describe(formula, self.sample).length

    def _holding(self, depth: str, formulas: list[Formula]) -> Proposals:
        twin = copy.copy(self)
        twin._proposals = {depth: formulas}
        twin._is_solved = {}
        twin._seeds = {}
        return twin

    def has_exact_law(self, effort: str) -> bool:
        """Whether a proposal passes through many more rows than it has constants."""
        if effort not in self._is_solved:
            self._is_solved[effort] = any(
                3 * len(formula.parameters.values) + 5 < len(self.sample) and self.is_exact(formula, self.sample)
                for formula in self.formulas(effort)[:1]
            )
        return self._is_solved[effort]

    def is_exact(self, formula: Formula, rows: Sample) -> bool:
        with one_thread(), np.errstate(all="ignore"):
            is_negligible = 0 <= rows.observations.loss(rows.predictions(formula)) < self._negligible_error
            return is_negligible and not self.sample.only_approximates(formula)

    def seeds(self, effort: str) -> list[Genome]:
        if effort not in self._seeds:
            self._seeds[effort] = self.genomes(self.formulas(effort))
        return self._seeds[effort]

    def genomes(self, formulas: list[Formula]) -> list[Genome]:
        """Of those that fit in one. Under a link, trees give a formula's logarithm or logit, so there are none."""
        formulas = formulas if self.sample.observations.likelihood.link == "identity" else []
        genomes = (self.genome(formula) for formula in formulas if formula.bound.size <= CHOICE.largest_seed)
        return list(dict.fromkeys(genome for genome in genomes if genome is not None))

    def genome(self, formula: Formula) -> Genome | None:
        """A tree for each term, as far as there are trees."""
        genome, head = formula.as_trees(self.space.primitives)
        trees, spare = list(genome.trees), self.space.n_trees - len(genome.gates)
        if spare < 0 and len(head.outputs) == len(trees) and head.coefficients.shape[1] == 1:
            last = self.space.n_trees - 1
            trees[last:] = [total(list(map(affine, trees[last:], head.coefficients[last:, 0])))]
        elif spare < 0:
            return None
        gates = [*genome.gates[: len(trees)], *[False] * spare]
        return Genome(trees + [constant(0)] * spare, gates if self.space.gates else None)

    def allows(self, formula: Formula) -> bool:
        """Whether the space has the functions and the room for a form. Constants by level count as plain ones."""
        expression = formula.expression
        plain = [(replace(each, column=None, levels=()), 1.5) for each in formula.parameters.constants]
        genome, _ = replace(formula, parameters=formula.parameters.of(plain)).as_trees(self.space.primitives)
        tops = [expression.nodes[term] for root in expression.roots for term in expression.terms(root)]
        has_offset = any(kind in ("number", "parameter") for kind, _, _ in tops)
        is_deep = self.space.max_depth >= ModularTrees.max_depth  # only a long sum, two at a time, would be deeper
        # One tree can hold a ridge regression, unless the user has asked for few terms.
        is_one_sum = formula.parameters.are_ridge and is_deep and self.space.n_trees >= ModularTrees.n_trees
        return (
            (self.has_intercept or not has_offset)
            and (is_one_sum or len(genome.gates) <= self.space.n_trees)
            and (is_deep or all(tree.depth <= self.space.max_depth for tree in genome.trees))
            and all(self._has(node) for tree in genome.trees for node in tree.walk())
        )

    def _has(self, node: Tree) -> bool:
        """A product of one thing with itself is written as a power, and a difference as a sum."""
        ways = {node.name, *{"square": ["mul", "pow"], "sqrt": ["pow"], "add": ["sub"]}.get(node.name, [])}
        if node.name == "pow" and node.children[1].name == "constant" and node.children[1].offset % 1 == 0:
            ways.add("mul" if node.children[1].offset > 0 else "div")
        if node.name in OPS and OPS[node.name].gives_truth:  # folding turns a condition round, or makes it explicit
            ways |= {name for name, op in OPS.items() if op.gives_truth or op.conditions}
        return not node.children or node.name == "primitive" or not ways.isdisjoint(self.functions)

    @cached_property
    def _additive(self) -> list[Formula]:
        return self._sums(self.sample)

    def _sums(self, sample: Sample) -> list[Formula]:
        formulas = additive_forms(sample, self.functions, self.space.n_trees, self.has_intercept)
        return list(filter(self.allows, self._fitted(formulas)))

    def _fitted(self, formulas: list[Formula]) -> list[Formula]:
        """Least squares has fitted them already, so only another loss has more to do."""
        is_done = isinstance(self.sample.observations.likelihood, Squared)
        return formulas if is_done else [self.sample.fit(formula, 15, 1e-8).formula for formula in formulas]
