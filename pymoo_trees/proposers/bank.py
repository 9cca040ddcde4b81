"""The bank of candidate terms that additive models and class scores are chosen from.

Lines and smooth curves are listed at the start. Thresholds and products are too many for that, so those are offered
that explain most of a model's residuals, by the score test, as in MARS (Friedman 1991).
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice
from typing import NamedTuple

import numpy as np

from pymoo_trees.functions.op import Op
from pymoo_trees.functions.table import OPS
from pymoo_trees.statistics.coding import COSTS
from pymoo_trees.statistics.periodogram import strongest_wave
from pymoo_trees.statistics.scaling import standard_scale
from pymoo_trees.statistics.stepwise import Family
from pymoo_trees.trees.algebra import affine, balanced, constant
from pymoo_trees.trees.genome import Tree
from pymoo_trees.trees.nodes import ACTIVATION_OF, CODES, NEURONS


@dataclass(frozen=True)
class BankSettings:
    most_bent: int = 40  # inputs that are also tried in curves, thresholds and products
    most_offered: int = 48  # thresholds, or products, for one model's residuals
    least_gain: float = 2.5  # nats that one of them must promise, beyond a half for each score
    most_factors: int = 4  # of a product in a centred bank; in another, two
    most_signs: int = 6  # of a parity
    beam: int = 64  # products that are tried with one more factor
    far: float = 8.0  # spreads between 0 and a column's centre, past which it is measured from an origin of its own
    least_ratio: float = 3.0  # of a column's ends; within less, a square bends as well, and has no pole
    most_leverage: float = 0.5  # the share of a curve's variance that one row may hold
    n_bins: int = 64  # between which thresholds are tried
    least_rows: int = 5  # on either side of a threshold
    least_share: float = 0.03  # of the rows, likewise
    most_knots: int = 3  # of one input in a model, after which it is offered no more
    n_sharpened: int = 3  # knots near a gentle step, at which a steep one is tried
    n_knots: int = 4  # that the rows can tell apart in one input, for the price of choosing one
    constant_digits: float = 1.5  # nats; about what a knot, a steepness or a phase will cost
    steepness: tuple[float, ...] = (2.0, 6.0, 24.0)  # of a smooth step, by the standardised input
    long_tail: float = 5.0  # the kurtosis past which an input is also tried softened
    softening: float = 2.5  # mean deviations, within which a softened input is about straight
    rule_slope: float = 6.0  # of a step of literals
    bell_slope: float = 0.9
    crossing_slope: float = 0.6  # of each input of a bell that has two
    most_waves: int = 4  # for one model's residuals
    least_cycles: float = 1.5  # of a wave; fewer only bend a line
    least_evidence: float = 4.0  # of a wave in nats, and of the serial correlation that it is sought in, in errors


SETTINGS = BankSettings()
_COMPARISONS = "gt", "lt", "ge", "le"
_HINGES = "max", "min", *_COMPARISONS  # each takes the input and the knot
_STEPS = "tanh", "tanh_neuron", "sigmoid_neuron"


class BasisFunction(NamedTuple):
    """A candidate term with its values. `price` is what its shape costs beyond a line's. A search's has no `family`."""

    tree: Tree
    values: np.ndarray
    family: Family | None
    price: float = 0.0

    @property
    def inputs(self) -> set[int]:
        return {node.index for node in self.tree.walk() if node.name == "input"}


class _Factor(NamedTuple):
    """`columns` has a bit set for the column that it reads."""

    tree: Tree
    values: np.ndarray
    columns: int
    price: float
    is_literal: bool = False


class _Grid(NamedTuple):
    """An input in bins. `curves` has the value in each bin, for each shape and knot."""

    codes: np.ndarray
    line: np.ndarray
    knots: np.ndarray
    curves: np.ndarray
    squares: np.ndarray


class Bank:
    """`inputs` has the values of each, the most promising first, and `categories` the column of each indicator.

    `functions` are those that a term may use. If the terms' coefficients will be shrunken, the bank `is_centred`, so
    that a curve or a product says what the lines do not. `has_room` tells whether a product fits in the space.
    """

    def __init__(
        self,
        inputs: Mapping[int, np.ndarray],
        categories: Mapping[int, int],
        functions: Collection[str],
        is_centred: bool,
        has_room: Callable[[Tree], bool] = bool,
    ) -> None:
        self._inputs = inputs
        self._categories = categories
        self._functions = functions
        self._is_centred = is_centred
        self._has_room = has_room
        self._offered: set[Tree] = set()
        self._centred: dict[Tree, Tree] = {}
        hard = [(name, 1.0) for name in _COMPARISONS if name in functions]
        smooth = [(name, slope) for name in _STEPS if name in functions for slope in SETTINGS.steepness]
        self._shapes = hard[:1] or smooth[: len(SETTINGS.steepness)]
        self._shapes += [(name, 1.0) for name in ("max", "min") if name in functions]

    @cached_property
    def lines(self) -> list[BasisFunction]:
        """Each input. The levels of one column are a family, and so are the numeric columns."""
        columns = [self._categories.get(at, "tailed" if at in self._tailed else "line") for at in self._inputs]
        return [
            BasisFunction(Tree("input", index=at), values, Family(column, columns.count(column)))
            for (at, values), column in zip(self._inputs.items(), columns, strict=True)
        ]

    def softened(self) -> list[BasisFunction]:
        """The lines, but a gentle step for each input with a long tail, whose far rows would set its slope."""
        found = []
        for line in self.lines:
            if line.tree.index in self._tailed:
                centre = float(np.median(line.values))
                slope = 1 / (SETTINGS.softening * float(np.mean(abs(line.values - centre))))
                step = _bend(self._shapes[0][0], line.tree.index, slope, centre)
                line = self._term(step, Family("softened", len(self._tailed)), _shape_price(step))
            found.append(line)
        return found

    @cached_property
    def _tailed(self) -> set[int]:
        if not (self._is_centred and self._shapes and self._shapes[0][0] in _STEPS):
            return set()
        scores = {at: (self._inputs[at] - centre) / spread for at, (centre, spread) in self._scales.items()}
        return {at for at, values in scores.items() if np.mean(values**4) > SETTINGS.long_tail}

    def curves(self) -> list[BasisFunction]:
        """Squares, bells, logarithms, roots and reciprocals, but none that rests on one row."""
        found = []
        for at in self._scales:
            for tree in self._curves_of(at):
                term = self._term(tree, Family(tree.name, len(self._scales)), _shape_price(tree))
                squares = (term.values - term.values.mean()) ** 2
                if squares.max() < max(SETTINGS.most_leverage, 10 / len(squares)) * squares.sum():
                    found.append(term)
        return found

    def offers(
        self, chosen: Sequence[BasisFunction], residuals: np.ndarray, weights: np.ndarray
    ) -> list[BasisFunction]:
        """New terms for a model that has the `chosen` ones.

        `residuals` are its log-likelihood's slopes by each row's score, and `weights` the curvatures. Both have a row
        for each score.
        """
        waves = list(self._waves(residuals, weights)) if "sin" in self._functions and self._scales else []
        return self._thresholds(chosen, residuals, weights) + self._products(chosen, residuals, weights) + waves

    def is_rule(self, term: BasisFunction) -> bool:
        """Whether it joins several inputs that have only two values."""
        return len(term.inputs) > 1 and not any(has_middle(self._inputs[at]) for at in term.inputs)

    def _thresholds(
        self, chosen: Sequence[BasisFunction], residuals: np.ndarray, weights: np.ndarray
    ) -> list[BasisFunction]:
        """Each input's best hinges, and its best step."""
        counts = Counter(term.tree.children[0].index for term in chosen if term.tree.name in _HINGES + _STEPS)
        is_step = np.array([name in _STEPS for name, _ in self._shapes])
        found = []
        for at, grid in self._grids.items():
            alone, beside = _threshold_gains(grid, residuals, weights)
            gains = beside.max(axis=1) * (counts[at] < SETTINGS.most_knots)
            gains[is_step & (gains < gains[is_step].max(initial=0))] = 0.0
            for place in np.flatnonzero(gains > SETTINGS.least_gain + 0.5 * len(weights)).tolist():
                for knot in {alone[place].argmax(), beside[place].argmax()}:
                    found.append((-beside[place, knot], at, *self._shapes[place], float(grid.knots[knot])))
        best = sorted(found)[: SETTINGS.most_offered]
        trees = [_bend(name, at, slope / self._scales[at][1], knot) for _, at, name, slope, knot in best]
        trees = list(dict.fromkeys([*trees, *(tree for term in chosen for tree in self._sharpened(term))]))
        family = Family("threshold", SETTINGS.n_knots * len(self._grids))
        return [self._term(tree, family, _shape_price(tree)) for tree in trees if tree not in self._offered]

    def _sharpened(self, term: BasisFunction) -> Iterator[Tree]:
        """The steepest steps within a gentler one. They pay only in its place, so no gain shows them."""
        if term.tree.name not in _STEPS or term.family is None or term.family.name != "threshold":
            return
        leaf = term.tree.children[0]
        steepest = max(SETTINGS.steepness) / self._scales[leaf.index][1]
        if leaf.weight < steepest:
            knots = self._grids[leaf.index].knots
            distances = abs(leaf.weight * knots + leaf.offset + term.tree.offset)
            for knot in knots[np.argsort(distances, kind="stable")[: SETTINGS.n_sharpened]].tolist():
                yield _bend(term.tree.name, leaf.index, steepest, knot)

    def _waves(self, residuals: np.ndarray, weights: np.ndarray) -> Iterator[BasisFunction]:
        """The periodogram's peaks, along the input in whose order the residuals run most in series."""
        serial = []
        for at, order in self._orders.items():
            ordered = residuals[:, order]
            neighbours = ordered[:, 1:] * ordered[:, :-1] * (np.diff(self._inputs[at][order]) > 0)
            scores = neighbours.sum(axis=1) / np.sqrt((neighbours**2).sum(axis=1) + 1e-300)
            serial.append((scores.max(), at, scores.argmax()))
        score, at, label = max(serial)
        times = self._inputs[at]
        scaled = (times - self._scales[at][0]) / self._scales[at][1]
        own = weights[label] + 1e-9 * weights[label].mean()
        left = residuals[label] / own
        for _ in range(SETTINGS.most_waves if score > SETTINGS.least_evidence else 0):
            wave = strongest_wave(times, left, own, np.column_stack([scaled, scaled**2]))
            if wave is None or wave.evidence < SETTINGS.least_evidence:
                return
            tree = Tree("sin", (Tree("input", index=at, weight=wave.rate, offset=wave.phase),))
            left = left - wave.amplitude * values_of(tree, self._inputs.__getitem__)
            turn = wave.rate * np.ptp(times)
            chance = wave.gain - wave.evidence
            gain = wave.gain / _redness((left * np.sqrt(own))[self._orders[at]], turn / len(times))
            if turn > 2 * math.pi * SETTINGS.least_cycles and gain > chance + SETTINGS.least_evidence:
                yield self._term(tree, Family("wave", len(times)), _shape_price(tree))

    def _products(
        self, chosen: Sequence[BasisFunction], residuals: np.ndarray, weights: np.ndarray
    ) -> list[BasisFunction]:
        """Of the lines and the chosen terms. No part of a parity explains anything, so it has its own beam."""
        factors = self._factors(chosen)
        found = self._beam_search(factors, SETTINGS.most_factors if self._is_centred else 2, residuals, weights)
        if self._is_centred:
            signs = [factor for factor in factors if not (factor.is_literal or has_middle(factor.values))]
            found += self._beam_search(signs, SETTINGS.most_signs, residuals, weights)
        terms = (term for _, whole in sorted(found, key=lambda each: each[0]) for term in self._product(whole))
        best = islice((term for term in terms if self._has_room(term[0])), SETTINGS.most_offered)
        return [self._term(*term) for term in best if term[0] not in self._offered]

    def _beam_search(
        self, factors: list[_Factor], most_factors: int, residuals: np.ndarray, weights: np.ndarray
    ) -> list[tuple[float, list[_Factor]]]:
        """Products that promise more than chance would, each after its rank. The best get one more factor at a time."""
        if len(factors) < 2:
            return []
        values = np.array([factor.values for factor in factors])
        values /= abs(values).max(axis=1, keepdims=True).clip(1e-300)
        masks = [factor.columns for factor in factors]
        beam = {(at,): mask for at, mask in enumerate(masks)}
        found = []
        for n_factors in range(2, most_factors + 1):
            parts = list(beam.items())
            gains = _product_gains(
                np.array([values[list(part)].prod(axis=0) for part in beam]), values, residuals, weights
            )
            beam = {}
            for place in np.argsort(-gains, axis=None, kind="stable")[: 16 * SETTINGS.beam].tolist():
                row, at = divmod(place, len(factors))
                part, mask = parts[row]
                whole = tuple(sorted((*part, at)))
                if len(beam) < SETTINGS.beam and whole not in beam and not mask & masks[at]:
                    beam[whole] = mask | masks[at]
                    chance = math.log(math.comb(len(factors), n_factors)) / 2
                    if gains[row, at] > max(SETTINGS.least_gain, chance) + 0.5 * len(weights):
                        found.append((chance - gains[row, at], [factors[at] for at in whole]))
            if not beam:
                break
        return found

    def _factors(self, chosen: Sequence[BasisFunction]) -> list[_Factor]:
        """Each centred. A centred bank also has a two-valued input's literals: 1 at one value, 0 at the other."""
        if not self._functions:
            return []
        bent = [term for term in chosen if term.family and term.tree.name in ("log", "sqrt", "div", *_HINGES, *_STEPS)]
        factors = []
        for term in self.lines[: SETTINGS.most_bent] + (bent if "mul" in self._functions and self._is_centred else []):
            (at,) = term.inputs
            values = term.values if len(term.values) else values_of(term.tree, self._inputs.__getitem__)
            column = 1 << (self._categories[at] * 2 + 1 if at in self._categories else at * 2)
            low, high = values.min(), values.max()
            has_literals = self._is_centred and not term.tree.children and not has_middle(values)
            if has_literals:
                for start, end in (low, high), (high, low):
                    literal = affine(term.tree, 1 / (end - start), start / (start - end))
                    factors.append(_Factor(literal, (values == end).astype(float), column, 0.0, True))
            if not (has_literals and at in self._categories):
                centred = self._from_origin(term.tree, values)
                factors.append(_Factor(centred, values - values.mean(), column, term.price))
        return factors

    def _product(self, factors: list[_Factor]) -> Iterator[tuple[Tree, Family, float]]:
        """Among neurons, a step stands in for a product of literals, and a bell for that of two other inputs."""
        trees = [factor.tree for factor in factors]
        n_literals = sum(factor.is_literal for factor in factors)
        n_bent = sum(bool(tree.children) for tree in trees)
        n_ways = math.comb(len(self._inputs), len(trees)) * 2**n_literals * SETTINGS.n_knots**n_bent
        family = Family(("product", len(trees), n_literals, n_bent), n_ways)
        steps = [name for name in _STEPS if name in self._functions]
        if "mul" in self._functions:
            price = sum(factor.price for factor in factors) + (len(trees) - 1) * COSTS.factor
            yield balanced("mul", trees), family, price
        elif n_literals == len(trees) and steps and steps[0] in NEURONS:
            slope = SETTINGS.rule_slope
            leaves = tuple(replace(tree, weight=slope * tree.weight, offset=0.0) for tree in trees)
            offset = slope * (sum(tree.offset for tree in trees) - len(trees) + 0.5)
            yield Tree(steps[0], leaves, offset=offset), family, 0.0
        elif len(trees) == 2 and not n_literals and "gaussian_neuron" in self._functions:
            centres, spreads = np.transpose([standard_scale(self._inputs[tree.index]) for tree in trees])
            for sign in 1, -1:  # near its top, a bell is a square
                slopes = (SETTINGS.crossing_slope * np.array([1, sign]) / spreads).tolist()
                leaves = tuple(Tree("input", index=tree.index, weight=slopes[at]) for at, tree in enumerate(trees))
                bell = Tree("gaussian_neuron", leaves, offset=-float(centres @ slopes))
                yield bell, family._replace(size=2 * n_ways), 0.0

    @cached_property
    def _scales(self) -> dict[int, tuple[float, float]]:
        """The centre and the spread of each input that can be bent."""
        bendable = [at for at, values in self._inputs.items() if has_middle(values)]
        scales = {at: standard_scale(self._inputs[at]) for at in bendable[: SETTINGS.most_bent]}
        return {at: scale for at, scale in scales.items() if 0 < scale[1] < math.inf}

    @cached_property
    def _orders(self) -> dict[int, np.ndarray]:
        return {at: np.argsort(self._inputs[at], kind="stable") for at in self._scales}

    @cached_property
    def _grids(self) -> dict[int, _Grid]:
        grids: dict[int, _Grid] = {}
        if not self._shapes:
            return grids
        for at, (centre, spread) in self._scales.items():
            values = self._inputs[at]
            ordered = values[self._orders[at]]
            n_bins = min(SETTINGS.n_bins, len(values) // SETTINGS.least_rows + 2)
            edges = ordered[len(values) * np.arange(1, n_bins) // n_bins]
            # Knots lie between the values of a score or a count, and the first may follow very many zeros.
            above = np.union1d(np.searchsorted(ordered, edges), np.searchsorted(ordered, edges[:1], "right"))
            fewest = max(SETTINGS.least_rows, SETTINGS.least_share * len(values))
            above = above[np.minimum(above, len(values) - above) >= fewest]
            if len(above):
                knots = ordered[above - 1] / 2 + ordered[above] / 2
                codes = np.searchsorted(knots, values)
                line = np.bincount(codes, (values - centre) / spread) / np.bincount(codes).clip(1)
                distances = line - (knots[:, None] - centre) / spread
                curves = [
                    _op(name).evaluate(slope * distances, *[0.0] * (name in _HINGES)) for name, slope in self._shapes
                ]
                grids[at] = _Grid(codes, line, knots, np.array(curves), np.square(curves))
        return grids

    def _curves_of(self, at: int) -> Iterator[Tree]:
        values = self._inputs[at]
        centre, spread = self._scales[at]
        leaf = Tree("input", index=at)
        trees = [Tree("square", (self._from_origin(leaf, values),))]
        trees.append(_bend("gaussian_neuron", at, SETTINGS.bell_slope / spread, centre))
        if values.max() > SETTINGS.least_ratio * values.min():
            if values.min() >= 0:
                trees.append(Tree("sqrt", (leaf,)))
            if values.min() > 0:
                trees += [Tree("log", (leaf,)), Tree("div", (constant(1), leaf))]
        return (tree for tree in trees if tree.name in self._functions)

    def _from_origin(self, tree: Tree, values: np.ndarray) -> Tree:
        """Less its centre, where that is wanted. The centre is printed, so it has no needless digits."""
        if tree.name == "input" and tree.index in self._categories:
            return tree
        if tree not in self._centred:
            is_known = not tree.children and tree.index in self._scales
            centre, spread = self._scales[tree.index] if is_known else standard_scale(values)
            is_wanted = 0 < spread < math.inf and (self._is_centred or abs(centre) > SETTINGS.far * spread)
            origin = round(float(centre), -math.floor(math.log10(spread / 4))) if is_wanted else 0.0
            self._centred[tree] = affine(tree, addend=-origin)
        return self._centred[tree]

    def _term(self, tree: Tree, family: Family, price: float) -> BasisFunction:
        self._offered.add(tree)
        return BasisFunction(tree, values_of(tree, self._inputs.__getitem__), family, price)


def values_of(tree: Tree, read: Callable[[int], np.ndarray]) -> np.ndarray:
    """Of a term of the bank or any neural tree. `read` gives an input's values."""
    if tree.name == "constant":
        return np.array(tree.offset)
    if tree.name == "input":
        return tree.weight * read(tree.index) + tree.offset
    children = [values_of(child, read) for child in tree.children]
    if tree.name not in NEURONS:
        return tree.weight * _op(tree.name).evaluate(*children) + tree.offset
    total = np.sum(children, axis=0) + tree.offset
    if tree.name == "gaussian_neuron":
        return tree.weight * _op(tree.name).evaluate(total / tree.width) / (tree.width * math.sqrt(2 * math.pi))
    return tree.weight * _op(tree.name).evaluate(total)


def has_middle(values: np.ndarray) -> bool:
    """Whether they are more than two."""
    return bool(((values > values.min()) & (values < values.max())).any())


def _op(name: str) -> Op:
    return ACTIVATION_OF[CODES[name]] if name in NEURONS else OPS[name]


def _bend(name: str, index: int, slope: float, knot: float) -> Tree:
    if name in _HINGES:
        return Tree(name, (Tree("input", index=index), constant(knot)))
    if name in NEURONS:
        return Tree(name, (Tree("input", index=index, weight=slope),), offset=-slope * knot)
    return Tree(name, (Tree("input", index=index, weight=slope, offset=-slope * knot),))


def _threshold_gains(grid: _Grid, residuals: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The nats that each shape and knot promises: in the place of the input's line, and beside it."""
    sums = np.transpose([np.bincount(grid.codes, each) for each in residuals])
    masses = np.transpose([np.bincount(grid.codes, each) for each in weights]) + 1e-300
    totals = masses.sum(axis=0)
    sums -= masses * sums.sum(axis=0) / totals
    line = grid.line[:, None] - grid.line @ masses / totals
    line /= np.sqrt((masses * line**2).sum(axis=0)) + 1e-300
    scores = grid.curves @ sums
    sizes = grid.squares @ masses - (grid.curves @ masses) ** 2 / totals + 1e-9 * totals
    overlaps = grid.curves @ (masses * line)
    beside = (scores - overlaps * (line * sums).sum(axis=0)) ** 2 / np.maximum(sizes - overlaps**2, 1e-9 * totals)
    return 0.5 * (scores**2 / sizes).sum(axis=2), 0.5 * beside.sum(axis=2)


def _redness(noise: np.ndarray, angle: float) -> float:
    """How much higher its spectrum is than white noise's at this angle a row, as an AR(1) process (Gilman 1963)."""
    memory = noise[1:] @ noise[:-1] / (noise @ noise + 1e-300)
    return max((1 - memory**2) / (1 + memory**2 - 2 * memory * math.cos(angle)), 1.0)


def _product_gains(left: np.ndarray, right: np.ndarray, residuals: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The nats that the product of each row of `left` with each of `right` promises."""
    gains = np.zeros((len(left), len(right)))
    for own_residuals, own_weights in zip(residuals, weights, strict=True):
        total = own_weights.sum() + 1e-300
        means = (left * own_weights) @ right.T / total
        sizes = (left**2 * own_weights) @ right.T**2 - total * means**2
        scores = (left * own_residuals) @ right.T - means * own_residuals.sum()
        gains += 0.5 * scores**2 / (sizes + 1e-9 * total)
    return gains


def _shape_price(tree: Tree) -> float:
    """Of a function of one input: its own price, and that of the constants within it."""
    inner = tree.children[0]
    n_constants = (tree.name in _HINGES) + (inner.weight != 1) + (inner.name == "input" and inner.offset != 0)
    return _op(tree.name).price + n_constants * (COSTS.inner_constant + SETTINGS.constant_digits)
