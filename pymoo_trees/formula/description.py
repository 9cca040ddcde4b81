"""A formula's description length: the nats that it takes to send its form, its constants and its residuals."""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from pymoo_trees.formula.formula import Formula
from pymoo_trees.formula.program import Program
from pymoo_trees.formula.sample import Sample
from pymoo_trees.formula.units.balance import unit_length
from pymoo_trees.statistics import coding
from pymoo_trees.statistics.coding import COSTS
from pymoo_trees.statistics.likelihood import Likelihood
from pymoo_trees.statistics.noise import Observations

_WILDEST = 30.0  # times the overshoot that is allowed; no probe counts as further out, though it be undefined
_LEAST_OFFSET = 0.1  # of the median size of what a constant is added to
_LARGEST_CURVE = 24  # nodes
_POWERS = {1.0: None, 2.0: "square", 0.5: "root"}
_FUNCTIONS = {"log": "log", "exp": "exp", "tanh": "tanh", "sin": "wave", "cos": "wave"}
_KINKS = dict.fromkeys(("max", "min", "abs"), "kink")


class Description(NamedTuple):
    """`excursion` is the charge for leaving the targets' range near the rows, as few true formulas do."""

    structure: float
    constants: float
    residuals: float
    loss: float
    noise: Likelihood
    excursion: float = 0.0

    @property
    def length(self) -> float:
        return self.structure + self.constants + self.excursion + self.residuals


def description_length(formula: Formula, sample: Sample) -> float:
    return describe(formula, sample).length


def describe(formula: Formula, sample: Sample, whole: tuple[Observations, np.ndarray] | None = None) -> Description:
    """If the sample stands for a larger table, `whole` has all its observations, and the predictions for them."""
    program = Program(formula, sample.matrix)
    observations, predictions = whole or (sample.observations, program.values(formula.parameters.values))
    n_rows, n_values = len(observations.y), len(formula.parameters.values) / len(formula.expression.roots)
    outline = form_length(formula, sample.two_valued) * coding.scarcity(n_rows, n_values) * (not formula.is_given)
    with np.errstate(all="ignore"):
        rest = coding.residuals(observations, predictions)
        if not rest.nats < math.inf:
            return Description(outline, 0.0, math.inf, rest.loss, rest.likelihood)
        constants = _constants_length(formula, program, sample, rest, n_rows / len(sample))
        return Description(outline, constants, rest.nats, rest.loss, rest.likelihood, _excursion(formula, sample))


def _excursion(formula: Formula, sample: Sample) -> float:
    y = sample.observations.y.reshape(len(sample), -1)
    low, high = y.min(axis=0)[:, None], y.max(axis=0)[:, None]

    def overshoot(probes: np.ndarray, allowed: float) -> float:
        values = Program(formula, probes).values(formula.parameters.values).reshape(len(low), -1)
        beyond = np.maximum(values - high, low - values) / np.maximum(high - low, 1e-6 * abs(high) + 1e-300)
        return math.log(min(max(float(np.nan_to_num(beyond, nan=np.inf).max()) / allowed, 1.0), _WILDEST))

    return COSTS.excursion * overshoot(sample.probes, 1.0) + COSTS.far_excursion * overshoot(sample.far_probes, 1.25)


def form_length(formula: Formula, two_valued: Collection[int] = ()) -> float:
    parts, columns = parts_of(formula, two_valued)
    n_uses, n_columns = sum(columns.values()), len(formula.inputs.columns)
    picks = coding.choosing(len(columns), n_columns) + (n_uses - len(columns)) * math.log(max(len(columns), 1))
    picks += unit_length(formula)
    return picks + parts.pop("pick", 0.0) + sum(getattr(COSTS, part) * count for part, count in parts.items())


def parts_of(formula: Formula, two_valued: Collection[int] = ()) -> tuple[dict[str, float], Counter[int]]:
    """How many of each part of `FormCosts` the form has, and how often it names each column.

    A part that is shared counts once, and then as a factor wherever it is used again. The entry "pick" is the cost
    of picking single levels of categories. Numeric columns that are `two_valued` count as indicators.
    """
    expression, inputs, nodes, outermost = (
        formula.expression,
        formula.inputs,
        formula.expression.nodes,
        _scaled_results(formula),
    )
    parts: dict[str, float] = defaultdict(float)
    columns: Counter[int] = Counter()
    seen: set[int] = set()
    pending = [(term, 0, False) for root in expression.roots for term in expression.terms(root)]
    parts["term"] = len(pending)

    def is_named(at: int) -> bool:
        return nodes[at][0] in ("number", "parameter")

    def is_number(at: int) -> bool:
        kind, _, index = nodes[at]
        return kind == "number" or (is_named(at) and formula.parameters.constants[int(index)].column is None)

    def is_indicator(node: tuple) -> bool:
        if node[0] != "input":
            return False
        index = int(node[2])
        return inputs.category_of[index] is not None or inputs.column_of[index] in two_valued

    products = [nodes[term][1] if nodes[term][0] == "mul" else [term] for term, _, _ in pending]
    parts["unscaled"] = sum(not any(nodes[at] != ("number", (), -1) and is_named(at) for at in p) for p in products)
    rests = [[nodes[at][0] for at in factors if not is_number(at)] for factors in products]
    parts["through_origin"] = all(rest in (["input"], ["fill"], ["parameter"]) for rest in rests)
    if len(pending) > 1 == len(expression.roots):  # one more curve of a kind costs just a term
        pending = list({_kind_of(formula, term[0]): term for term in pending}.values())
    while pending:
        at, depth, is_inner = pending.pop()
        kind, children, value = nodes[at]
        if kind == "fill":
            kind, children, value = nodes[children[0]]
        if kind == "number":
            parts["one" if abs(value) == 1 else "number"] += value != -1
        elif kind == "input":
            columns[column := inputs.column_of[int(value)]] += 1
            parts["bent_indicator"] += depth > 0 and is_indicator((kind, children, value))
            parts["pick"] += math.log(max(len(inputs.schema[column].categories) - 1, 1))
        elif kind == "parameter":
            if (constant := formula.parameters.constants[int(value)]).column is not None:
                columns[constant.column] += 1
                parts["level"] += len(constant.levels)
            parts["inner_constant"] += is_inner and at not in seen
        elif at in seen and expression.sizes[at] > 3:
            parts["factor"] += 2
        elif kind == "add":
            parts["inner_term"] += sum(not is_number(child) for child in children) - 1
            varying = [nodes[child] for child in children if not is_number(child)]
            # An effect that equals another term's coefficient does so by chance.
            parts["unscaled"] += len(varying) > 1 and any(map(is_indicator, varying))
            pending += [(child, depth, True) for child in children]
        elif kind == "mul":
            parts["factor"] += max(sum(not is_number(child) for child in children) - 1, 0)
            pending += [(child, depth, is_inner) for child in children]
        elif kind == "pow" and nodes[children[1]][0] == "number":
            exponent = nodes[children[1]][2]
            parts["reciprocal"] += exponent < 0
            parts["high_power"] += min(max(abs(exponent) - 3, 0), 6)
            if part := _POWERS.get(abs(exponent), "power"):
                parts[part] += 1
            pending.append((children[0], depth, True))
        elif kind == "exp" and at in outermost:  # a sum in the logarithm is as plain as a sum
            parts["exp"] += 1
            parts["term"] += len(terms := expression.terms(children[0])) - 1
            is_bare = nodes[children[0]][0] in ("input", "parameter")
            pending += [(term, depth + is_bare, len(terms) == 1) for term in terms]
        else:
            parts["free_power" if kind == "pow" else (_FUNCTIONS | _KINKS)[kind]] += 1
            parts["nesting"] += depth
            pending += [(child, depth + 1, True) for child in children]
        seen.add(at)
    return parts, columns


def _kind_of(formula: Formula, at: int) -> str:
    """Text that is the same for curves that differ only in their constants and signs. Any other term's is its own."""
    nodes, count = formula.expression.nodes, 0

    def text(at: int) -> str:
        nonlocal count
        kind, children, value = nodes[at]
        if kind == "parameter" and formula.parameters.constants[int(value)].column is None:
            count += 1
            return "c"
        inner = [text(child) for child in children if kind != "mul" or nodes[child] != ("number", (), -1)]
        return inner[0] if kind == "mul" and len(inner) == 1 else f"{kind}{value}({','.join(sorted(inner))})"

    found = text(at) if formula.expression.sizes[at] <= _LARGEST_CURVE else ""
    return found if count > 1 and found.count("input") + found.count("parameter") == 1 else str(at)


def _scaled_results(formula: Formula) -> list[int]:
    """The factors of the results that are products."""
    nodes = formula.expression.nodes
    return [at for root in formula.expression.roots for at in (nodes[root][1] if nodes[root][0] == "mul" else [root])]


def _constants_length(
    formula: Formula, program: Program, sample: Sample, rest: coding.Residuals, scale: float
) -> float:
    """Each constant is sent as if the others were known, but for the one that sets the overall level or size."""
    values, observations = formula.parameters.values, sample.observations.stacked
    if not len(values):
        return 0.0
    weights, predictions = observations.unit_weights * scale / rest.variance, program.values(values)
    weights = weights / np.maximum(rest.likelihood.variances(predictions), 1e-300)
    slopes, nats, leeway = program.partials(values), 0.0, 0.0
    anchor, least = _anchor(formula, slopes, predictions), _least_offsets(formula, program)
    if anchor is None:
        slopes = _within_levels(formula, sample, slopes, weights, predictions)
    for at, (constant, own) in enumerate(formula.parameters.items()):
        slope = slopes[:, at]
        if constant.column is not None:
            codes = np.resize(sample.matrix[:, constant.column], len(slope)).astype(int) + 1
            precisions = np.bincount(codes, weights * slope**2, len(own) + 1)[1:]
            if prior := constant.shrinkage / rest.variance:
                nats += coding.digits(precisions / prior) + 0.5 * prior * float(own @ own)
            else:
                nats += coding.digits(precisions * ((own - own.mean()) ** 2 + own.var())) + 0.5 * len(own)
                nats += coding.digits(precisions.sum() * own.mean() ** 2)
            continue
        if anchor is not None and anchor != at:
            level = slopes[:, anchor]
            shared = np.sum(weights * level * slope) / max(np.sum(weights * level**2), 1e-300)
            slope = slope - level * shared
            leeway += min(shared**2 / max(np.sum(weights * slope**2), 1e-300), (shared * own[0]) ** 2)
        if anchor != at:
            nats += coding.digits(np.sum(weights * (max(abs(own[0]), least[at]) * slope) ** 2))
    if anchor is not None:  # it takes up the others' rounding, so it is not free even where it is 0
        value = max(abs(values[formula.parameters.spans[anchor].start]), least[anchor])
        nats += coding.digits((value**2 + leeway) * np.sum(weights * slopes[:, anchor] ** 2))
    return nats if math.isfinite(nats) else math.inf


def _within_levels(
    formula: Formula, sample: Sample, slopes: np.ndarray, weights: np.ndarray, predictions: np.ndarray
) -> np.ndarray:
    """Where each level has its own intercept or scale, that takes up what it can of the plain constants' rounding."""
    plain = [at for at, constant in enumerate(formula.parameters.constants) if constant.column is None]
    for at, (constant, own) in enumerate(formula.parameters.items()):
        if constant.column is not None and not constant.shrinkage:
            codes, level = np.resize(sample.matrix[:, constant.column], len(slopes)).astype(int) + 1, slopes[:, at]
            if (level == 1).all() or np.allclose(level * np.append(0, own)[codes], predictions, 1e-9, 0):
                slopes, sizes = slopes.copy(), np.bincount(codes, weights * level**2).clip(1e-300)
                for other in plain:
                    slopes[:, other] -= level * (np.bincount(codes, weights * level * slopes[:, other]) / sizes)[codes]
                break
    return slopes


def _least_offsets(formula: Formula, program: Program) -> np.ndarray:
    """A true offset is seldom far smaller than what it is added to, so a tiny one is sent as if it were not."""
    nodes, least = formula.expression.nodes, np.zeros(len(formula.parameters.constants))
    values = program.node_values(formula.parameters.values)
    for at in formula.expression.order:
        for child in nodes[at][1] if nodes[at][0] == "add" else ():
            if nodes[child][0] == "parameter":
                sizes = np.sort(abs(np.ravel(values[at] - values[child])[:256]))
                least[int(nodes[child][2])] = _LEAST_OFFSET * sizes[len(sizes) // 2]
    return least


def _anchor(formula: Formula, slopes: np.ndarray, predictions: np.ndarray) -> int | None:
    """The intercept or, without one, the constant that multiplies everything."""
    plain = [at for at, constant in enumerate(formula.parameters.constants) if constant.column is None]
    values = formula.parameters.values
    for at in plain:
        if (slopes[:, at] == 1).all():
            return at
    for at in plain:
        if np.allclose(slopes[:8, at] * values[formula.parameters.spans[at].start], predictions[:8], 1e-9, 0):
            return at
    return None
