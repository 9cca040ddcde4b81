"""The kernels' pool of formulas, on some rows of a table and under one loss."""

from __future__ import annotations

import math
from functools import cache, cached_property
from typing import Any, NamedTuple

import numpy as np

from pymoo_trees.functions.table import OPS
from pymoo_trees.kernels.edits import search
from pymoo_trees.kernels.edits.records import EXACT, FORBIDDEN, POWER_STEPS, PRICES, TREE, WORK
from pymoo_trees.kernels.runtime.workspace import ROW_MULTIPLE
from pymoo_trees.proposers.edits.parts import Part, bracket, call, pack, term, unpack
from pymoo_trees.proposers.edits.table import CALLED_NAMES, Columns
from pymoo_trees.proposers.settings import EDITS
from pymoo_trees.statistics import coding
from pymoo_trees.statistics.coding import COSTS
from pymoo_trees.trees.nodes import CODES


class Loss(NamedTuple):
    """Each row's residual is ``weights*(asinh(scale*(y - offset)) - asinh(scale*(prediction - offset)))``."""

    y: np.ndarray
    weights: np.ndarray
    scale: np.ndarray
    offset: np.ndarray
    is_robust: bool = False

    @classmethod
    def relative(cls, y: np.ndarray, weights: np.ndarray, knee: float) -> Loss:
        """For noise that is in proportion to values well above the `knee`, and even below it."""
        return cls(y, weights, np.full(len(y), 1 / knee), np.zeros(len(y)))

    @classmethod
    def absolute(cls, y: np.ndarray, weights: np.ndarray, reach: float = 1e4) -> Loss:
        """Least squares, but a miss beyond `reach` typical deviations of the target counts by its logarithm."""
        deviations = weights * abs(y - np.median(y))
        typical = float(np.median(deviations) if reach < 1 else deviations.max()) or float(deviations.max())
        return cls(y, np.ones(len(y)), weights / (reach * typical + 1e-300), y, is_robust=reach < 1)

    def evened(self, values: np.ndarray | float) -> np.ndarray:
        return np.arcsinh(self.scale * (values - self.offset))

    def slopes(self, values: np.ndarray | None = None) -> np.ndarray:
        """One over the noise in each row."""
        return (
            self.weights * self.scale / np.hypot(1, self.scale * ((self.y if values is None else values) - self.offset))
        )

    def misfit(self, predictions: np.ndarray) -> float:
        """The negative log-likelihood, up to a constant."""
        squares = np.mean((self.weights * (self.evened(self.y) - self.evened(predictions))) ** 2)
        slopes = self.slopes(predictions if self.is_robust else self.y)
        return float(np.nan_to_num(0.5 * len(self.y) * np.log(squares + 1e-300) - np.log(slopes).sum(), nan=np.inf))


class Member:
    """A fitted formula, as the kernels' record. Its `loss` is a share of a constant's."""

    def __init__(self, tree: Any) -> None:
        self.tree = tree.copy()
        self.loss = float(tree["loss"])
        self.price = float(tree["price"])
        self.is_exact = self.loss <= EXACT

    @cached_property
    def part(self) -> Part:
        return unpack(self.tree)


class Pool:
    """It is `reset` for each round of a search, so that its memory is used again."""

    def __init__(self, columns: Columns, seed: int) -> None:
        memory = np.zeros(WORK.itemsize + 64, np.uint8)
        start = -memory.ctypes.data % 64
        self._works = memory[start : start + WORK.itemsize].view(WORK)
        self._work = self._works[0]
        self._work["seed"] = seed
        self.read(columns)

    def read(self, columns: Columns) -> None:
        """From the next `reset` on."""
        self._columns, work, count = columns, self._work, len(columns.values)
        work["n_columns"], work["n_simple"], work["n_plain"] = count, columns.n_simple, columns.n_plain
        work["has_zero"][:count] = ~columns.values.all(axis=1)
        work["column_signs"][:count] = columns.signs

    def reset(self, rows: np.ndarray, loss: Loss, evidence: float, without: frozenset[str] = frozenset()) -> None:
        """Empty, on these rows and `without` some functions. A factor of e in the loss is worth `evidence` nats."""
        self.rows, work, n_rows = rows, self._work, len(rows)
        work["prices"], shapes = _vocabulary(self._columns.functions - without)
        work["prices"]["columns"][: len(self._columns.prices)] = self._columns.prices
        work["shapes"][: len(shapes)] = shapes
        work["n_shapes"] = len(shapes)
        padded = np.resize(rows, -(-n_rows // ROW_MULTIPLE) * ROW_MULTIPLE)
        stride = len(padded) + 8
        work["n_rows"], work["rows"], work["stride"] = n_rows, len(padded), stride
        values = self._columns.values
        work["columns"][: len(values) * stride].reshape(-1, stride)[:, : len(padded)] = values[:, padded]
        target = loss.evened(loss.y)
        spread = np.mean((loss.weights * (target - loss.evened(np.median(loss.y[rows]))))[rows] ** 2)
        rounding = np.mean((loss.slopes() * loss.y)[rows] ** 2)
        weights = loss.weights / np.sqrt(spread + 1e-8 * rounding + 1e-300)
        for name, field in ("target", target), ("scale", loss.scale), ("offset", loss.offset), ("weights", weights):
            work[name][: len(padded)] = field[padded]
        work["weights"][n_rows:] = 0.0
        work["is_relative"] = np.median(abs(target)) > 2
        work["evidence"] = evidence
        work["pool"]["loss"] = math.inf
        search.run(self._works, search.PREPARE, 0)
        self._is_stocked = False

    @property
    def spent(self) -> float:
        """Work, in about seconds, but counted."""
        return 1e-9 * float(self._work["spent"])

    @property
    def is_exact(self) -> bool:
        return bool(self._work["pool"]["loss"].min() <= EXACT)

    @property
    def length(self) -> float:
        """The shortest description, roughly."""
        return float(self._scores(self._work["evidence"]).min())

    def values(self, part: Part | Member) -> np.ndarray:
        self._run(search.EVALUATE, part)
        return self._work["result"][: self._work["n_rows"]].copy()

    def adopt(self, formula: Part | Member, prunes: bool = True) -> None:
        self._run(search.ADOPT, formula, int(prunes))

    def shorten(self, count: int) -> None:
        """Try other spellings of the best few formulas."""
        for member in self.best(count):
            self._run(search.SHORTEN, member)

    def grow(self, n_parents: int) -> None:
        if not self._is_stocked:
            search.run(self._works, search.STOCK, 0)
            self._is_stocked = True
        search.run(self._works, search.GROW, n_parents)

    def best(self, count: int = 1, evidence: float | None = None) -> list[Member]:
        pool = self._work["pool"]
        scores = self._scores(evidence or self._work["evidence"])
        return [Member(pool[at]) for at in np.argsort(scores, kind="stable")[:count] if scores[at] < math.inf]

    def front(self, step: float = 0.9) -> list[Member]:
        """From the cheapest on, those whose loss is below this share of the last one's."""
        pool, found, bar = self._work["pool"], [], math.inf
        losses = pool["loss"].tolist()
        for at in np.argsort(pool["price"], kind="stable").tolist():
            if losses[at] < bar:
                found.append(Member(pool[at]))
                bar = step * losses[at]
        return found

    def _scores(self, evidence: float) -> np.ndarray:
        return evidence * np.log(self._work["pool"]["loss"]) + self._work["pool"]["price"]

    def _run(self, job: int, formula: Part | Member, count: int = 0) -> None:
        if isinstance(formula, Member):
            self._work["parent"] = formula.tree
        else:
            pack(formula, self._work["parent"])
        search.run(self._works, job, count)


@cache
def _vocabulary(functions: frozenset[str]) -> tuple[Any, np.ndarray]:
    """The prices of what these functions can write, and the shapes of the bank."""
    prices = np.zeros(1, PRICES)[0]
    prices["term"] = COSTS.inner_term
    prices["number"] = COSTS.number
    prices["nesting"] = COSTS.nesting
    prices["constant"] = EDITS.digits
    prices["kink"] = EDITS.kink
    prices["bracket"] = 0.5 * COSTS.inner_term
    has_powers = "pow" in functions
    prices["free_power"] = OPS["pow"].price + COSTS.inner_constant + EDITS.digits if has_powers else FORBIDDEN
    prices["reciprocal"] = EDITS.reciprocal if has_powers or "div" in functions else FORBIDDEN
    for steps in range(len(prices["powers"])):
        power = steps / POWER_STEPS
        is_product = "mul" in functions or power <= 1 or (power == 2 and "square" in functions)
        is_written = has_powers or (is_product and (power % 1 == 0 or (power % 1 == 0.5 and "sqrt" in functions)))
        denominator = POWER_STEPS // math.gcd(steps, POWER_STEPS)
        price = coding.fixed_power(power) + EDITS.rare_power * max(denominator - 2, 0)
        prices["powers"][steps] = price if is_written and denominator <= 4 else FORBIDDEN
    prices["calls"] = FORBIDDEN
    for name in CALLED_NAMES & functions:
        prices["calls"][CODES[name]] = OPS[name].price + COSTS.factor
    shapes = shapes_of(functions)
    trees = np.zeros(len(shapes), TREE)
    for shape, tree in zip(shapes, trees, strict=True):
        pack(shape, tree)
    return prices, trees


def shapes_of(functions: frozenset[str]) -> list[Part]:
    """The bank's factors that take an argument. The last sum of each is left open for it."""
    names = sorted(CALLED_NAMES & functions)
    one, square = term(1), bracket(power=2)
    rise = term(1, call("exp"))
    shapes = [*(bracket(one, power=power) for power in (-1, 0.5, -0.5)), square, *map(call, names)]
    shapes += [call("log", one)] * ("log" in names) + [bracket(term(-1), rise)] * ("exp" in names)
    shapes.append(bracket(one, term(1, square), power=-1))
    if "exp" in names:
        shapes += [bracket(one, rise, power=-1), call("exp", term(-1, square))]
    return shapes
