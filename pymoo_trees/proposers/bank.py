"""The bank of candidate terms that additive models and class scores are chosen from.

Lines and smooth curves are listed at the start. Thresholds and products are too many for that, so those are offered
that explain most of a model's residuals, by the score test, as in MARS (Friedman 1991).
"""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from itertools import islice
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from pymoo_trees.formula.formula import Formula
from pymoo_trees.formula.inputs import Inputs
from pymoo_trees.formula.structure import form_length
from pymoo_trees.statistics.scaling import standard_scale
from pymoo_trees.statistics.stepwise import Family
from pymoo_trees.trees.algebra import affine, constant
from pymoo_trees.trees.genome import Tree
from pymoo_trees.trees.nodes import NEURONS


@dataclass(frozen=True)
class BankSettings:
    most_bent: int = 40  # inputs that are also tried in curves, thresholds and products
    most_offered: int = 24  # thresholds, or products, for one model's residuals
    least_gain: float = 3.0  # nats that one of them must promise
    most_factors: int = 3  # inputs of a product
    far: float = 8.0  # spreads between 0 and a column's centre, past which it is measured from an origin of its own
    least_ratio: float = 3.0  # of a column's ends; within less, a square bends as well, and has no pole
    most_leverage: float = 0.5  # the share of a curve's variance that one row may hold
    n_bins: int = 32  # between which thresholds are tried
    least_rows: int = 5  # on either side of a threshold
    n_knots: int = 4  # that the rows can tell apart in one input, for the price of choosing one
    steepness: tuple[float, ...] = (2.0, 6.0)  # of a smooth step, by the standardised input
    bell_slope: float = 0.9
    crossing_slope: float = 0.6  # of each input of a bell that has two


SETTINGS = BankSettings()
_FUNCTIONS: dict[str, Callable[..., np.ndarray]] = {
    "mul": np.multiply,
    "div": np.divide,
    "max": np.maximum,
    "min": np.minimum,
    "square": np.square,
    "sqrt": np.sqrt,
    "log": np.log,
    "tanh": np.tanh,
    "linear_neuron": np.positive,
    "tanh_neuron": np.tanh,
    "sigmoid_neuron": expit,
    "gaussian_neuron": lambda total: np.exp(-0.5 * total**2) / math.sqrt(2 * math.pi),
}
_HINGES = "max", "min"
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


class _Grid(NamedTuple):
    """An input in bins. `curves` has the value in each bin, for each shape and knot."""

    codes: np.ndarray
    line: np.ndarray
    knots: np.ndarray
    curves: np.ndarray


class Bank:
    """`inputs` has the values of each, the most promising first, and `categories` the column of each indicator.

    `functions` are those that a term may use. If the terms' coefficients will be shrunken, the bank `is_centred`, so
    that a curve or a product says what the lines do not.
    """

    def __init__(
        self,
        inputs: Mapping[int, np.ndarray],
        categories: Mapping[int, int],
        functions: Collection[str],
        is_centred: bool,
    ) -> None:
        self._inputs = inputs
        self._categories = categories
        self._functions = functions
        self._is_centred = is_centred
        self._offered: set[Tree] = set()
        self._centred: dict[Tree, Tree] = {}
        steps = [name for name in _STEPS if name in functions][:1]
        self._shapes = [(name, slope) for name in steps for slope in SETTINGS.steepness]
        self._shapes += [(name, 1.0) for name in _HINGES if name in functions]

    @cached_property
    def lines(self) -> list[BasisFunction]:
        """Each input. The levels of one column are a family, and so are the numeric columns."""
        columns = [self._categories.get(at) for at in self._inputs]
        return [
            BasisFunction(Tree("input", index=at), values, Family(column, columns.count(column)))
            for (at, values), column in zip(self._inputs.items(), columns, strict=True)
        ]

    def curves(self) -> list[BasisFunction]:
        """Squares, bells, logarithms, roots and reciprocals, but none that rests on one row."""
        found = []
        for at in self._scales:
            for tree in self._curves_of(at):
                term = self._term(tree, Family(tree.name, len(self._scales)), _shape_price(tree.name))
                squares = (term.values - term.values.mean()) ** 2
                if squares.max() < max(SETTINGS.most_leverage, 10 / len(squares)) * squares.sum():
                    found.append(term)
        return found

    def thresholds(self, residuals: np.ndarray, weights: np.ndarray) -> list[BasisFunction]:
        """Steps and hinges. By each row's score, `residuals` are the likelihood's slopes and `weights` its curvatures.

        Both have a row for each score.
        """
        found = []
        for at, grid in self._grids.items():
            alone, beside = _threshold_gains(grid, residuals, weights)
            for place in np.flatnonzero(beside.max(axis=1) > SETTINGS.least_gain).tolist():
                for knot in {alone[place].argmax(), beside[place].argmax()}:
                    found.append((-beside[place, knot], at, *self._shapes[place], float(grid.knots[knot])))
        best = sorted(found)[: SETTINGS.most_offered]
        trees = [_bend(name, at, slope / self._scales[at][1], knot) for _, at, name, slope, knot in best]
        family = Family("threshold", SETTINGS.n_knots * len(self._grids))
        return [self._term(tree, family, _shape_price(tree.name)) for tree in trees if tree not in self._offered]

    def products(
        self, chosen: Sequence[BasisFunction], residuals: np.ndarray, weights: np.ndarray
    ) -> list[BasisFunction]:
        """Of two of the lines and the `chosen` terms. Among neurons, a bell of two inputs stands in for a product."""
        factors = self.lines[: SETTINGS.most_bent]
        if "mul" in self._functions:
            factors = list({term.tree: term for term in [*factors, *chosen] if term.family}.values())
        elif "crossing" in self._functions:
            factors = [term for term in factors if term.tree.index in self._scales]
        else:
            return []
        values = np.reshape([term.values - term.values.mean() for term in factors], (len(factors), weights.shape[1]))
        values /= abs(values).max(axis=1, keepdims=True).clip(1e-300)
        gains = np.zeros((len(factors), len(factors)))
        for own_residuals, own_weights in zip(residuals, weights, strict=True):
            gains += ((values * own_residuals) @ values.T) ** 2 / ((values**2 * own_weights) @ values.T**2 + 1e-300)
        rows, columns = np.nonzero(np.triu(0.5 * gains, 1) > SETTINGS.least_gain)
        order = np.argsort(-gains[rows, columns], kind="stable")
        pairs = ((factors[rows[at]], factors[columns[at]]) for at in order)
        found = []
        for first, second in islice(filter(self._can_multiply, pairs), SETTINGS.most_offered):
            for tree in self._products_of(first, second):
                if tree not in self._offered:
                    price = first.price + second.price + _shape_price(tree.name)
                    found.append(self._term(tree, self._product_family(tree), price))
        return found

    @cached_property
    def _scales(self) -> dict[int, tuple[float, float]]:
        """The centre and the spread of each input that can be bent."""
        bendable = (
            at for at, values in self._inputs.items() if ((values > values.min()) & (values < values.max())).any()
        )
        return {at: standard_scale(self._inputs[at]) for at in list(bendable)[: SETTINGS.most_bent]}

    @cached_property
    def _grids(self) -> dict[int, _Grid]:
        grids = {}
        for at, (centre, spread) in self._scales.items() if self._shapes else {}:
            values = self._inputs[at]
            ordered = np.sort(values)
            # Knots lie between the values of a score or a count.
            above = np.searchsorted(ordered, ordered[len(ordered) * np.arange(1, SETTINGS.n_bins) // SETTINGS.n_bins])
            above = np.unique([above, np.searchsorted(ordered, ordered[above[:1]].repeat(len(above)), "right")])
            above = above[np.minimum(above, len(values) - above) >= SETTINGS.least_rows]
            if len(above):
                knots = ordered[above - 1] / 2 + ordered[above] / 2
                codes = np.searchsorted(knots, values)
                line = np.bincount(codes, (values - centre) / spread) / np.bincount(codes).clip(1)
                distances = line - (knots[:, None] - centre) / spread
                curves = [_FUNCTIONS[name](slope * distances, *[0] * (name in _HINGES)) for name, slope in self._shapes]
                grids[at] = _Grid(codes, line, knots, np.array(curves))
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

    def _can_multiply(self, pair: tuple[BasisFunction, BasisFunction]) -> bool:
        read = [*pair[0].inputs, *pair[1].inputs]
        columns = {("column", self._categories[at]) if at in self._categories else at for at in read}
        return len(columns) == len(read) <= SETTINGS.most_factors

    def _products_of(self, first: BasisFunction, second: BasisFunction) -> Iterator[Tree]:
        if "mul" in self._functions:
            yield Tree("mul", tuple(self._from_origin(term.tree, term.values) for term in (first, second)))
            return
        read = [first.tree.index, second.tree.index]
        centres, spreads = np.transpose([self._scales[at] for at in read])
        for sign in 1, -1:  # near its top, a bell is a square
            slopes = SETTINGS.crossing_slope * np.array([1, sign]) / spreads
            leaves = [Tree("input", index=at, weight=slope) for at, slope in zip(read, slopes.tolist(), strict=True)]
            yield Tree("gaussian_neuron", tuple(leaves), offset=-float(slopes @ centres))

    def _product_family(self, tree: Tree) -> Family:
        """Products of as many inputs, of which as many are bent."""
        names = [node.name for node in tree.walk()]
        n_inputs = names.count("input")
        n_bent = sum(name not in ("input", "constant", "mul") for name in names[1:])
        n_ways = (2 * SETTINGS.n_knots) ** n_bent * (2 if tree.name in NEURONS else 1)
        return Family(("product", n_inputs, n_bent), math.comb(len(self._inputs), n_inputs) * n_ways)

    def _from_origin(self, tree: Tree, values: np.ndarray) -> Tree:
        """Less its centre, where that is wanted. The centre is printed, so it has no needless digits."""
        if tree.name == "mul" or (tree.name == "input" and tree.index in self._categories):
            return tree
        if tree not in self._centred:
            centre, spread = standard_scale(values)
            is_wanted = spread > 0 and (self._is_centred or abs(centre) > SETTINGS.far * spread)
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
    if tree.name in NEURONS:
        width = tree.width if tree.name == "gaussian_neuron" else 1.0
        return tree.weight / width * _FUNCTIONS[tree.name]((np.sum(children, axis=0) + tree.offset) / width)
    return tree.weight * _FUNCTIONS[tree.name](*children) + tree.offset


def _bend(name: str, index: int, slope: float, knot: float) -> Tree:
    if name in _HINGES:
        return Tree(name, (Tree("input", index=index), constant(knot)))
    if name in NEURONS:
        return Tree(name, (Tree("input", index=index, weight=slope),), offset=-slope * knot)
    return Tree(name, (Tree("input", index=index, weight=slope, offset=-slope * knot),))


def _threshold_gains(grid: _Grid, residuals: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The nats that each shape and knot promises: in the place of the input's line, and beside it."""
    pulls = np.transpose([np.bincount(grid.codes, each) for each in residuals])
    masses = np.transpose([np.bincount(grid.codes, each) for each in weights]) + 1e-300
    totals = masses.sum(axis=0)
    pulls -= masses * pulls.sum(axis=0) / totals
    line = grid.line[:, None] - grid.line @ masses / totals
    line /= np.sqrt((masses * line**2).sum(axis=0)) + 1e-300
    scores = grid.curves @ pulls
    sizes = grid.curves**2 @ masses - (grid.curves @ masses) ** 2 / totals + 1e-9 * totals
    overlaps = grid.curves @ (masses * line)
    beside = (scores - overlaps * (line * pulls).sum(axis=0)) ** 2 / np.maximum(sizes - overlaps**2, 1e-9 * totals)
    return 0.5 * (scores**2 / sizes).sum(axis=2), 0.5 * beside.sum(axis=2)


@cache
def _shape_price(name: str) -> float:
    """What the one price list asks for a term of this shape, beyond a line."""
    line = Tree("input")
    if name in ("square", "sqrt", "log"):
        shape = Tree(name, (line,))
    elif name in ("mul", "div"):
        shape = Tree(name, (constant(1) if name == "div" else Tree("input", index=1), line))
    else:
        shape = _bend(name, 0, 0.7, 0.3)
    inputs = Inputs.named(["u", "v"])
    bent, straight = (form_length(Formula.folded([affine(tree, 0.9, 0.1)], inputs)) for tree in (shape, line))
    return bent - straight
