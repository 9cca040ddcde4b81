"""Taking out of a formula whatever the rows do not pay for: terms, offsets, coefficients and odd exponents."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from pymoo_trees.formula.candidate import Candidate
from pymoo_trees.formula.description import describe
from pymoo_trees.formula.expression.dag import Expression, NodeStore
from pymoo_trees.formula.expression.folding import input_node
from pymoo_trees.formula.expression.literal import LiteralWriter
from pymoo_trees.formula.formula import Formula
from pymoo_trees.formula.parameters import Parameter, Parameters
from pymoo_trees.formula.program import MOST_DENSE, Program, input_values
from pymoo_trees.formula.sample import Sample
from pymoo_trees.proposers.settings import PRUNING
from pymoo_trees.statistics import coding


class Tangent(NamedTuple):
    """The fit near its constants, as plain least squares: each row of `slopes` and `residuals` times its `roots`."""

    program: Program
    roots: np.ndarray
    residuals: np.ndarray
    variance: float


def tangent(formula: Formula, sample: Sample) -> Tangent:
    program, stacked = Program(formula, sample.matrix), sample.observations.stacked
    predictions = program.values(formula.parameters.values)
    rest, misses = coding.residuals(sample.observations, predictions), stacked.y - predictions
    variance = rest.variance
    if rest.likelihood.is_robust:
        weights = 1 / (1 + misses**2 / (2 * variance))
    else:
        weights = 1 / np.maximum(rest.likelihood.variances(predictions), 1e-300)
    roots = np.sqrt(stacked.unit_weights * weights)
    return Tangent(program, roots, roots * misses, variance)


def refitted(formula: Formula, sample: Sample) -> Candidate:
    """Under the kind of noise that its residuals show."""
    with np.errstate(all="ignore"):
        noise = coding.residuals(sample.observations, sample.predictions(formula)).likelihood
    found = sample.under(noise).fit(formula, PRUNING.fit_steps, PRUNING.fit_tolerance).formula
    return Candidate(found, describe(found, sample).length)


def pruned(best: Candidate, sample: Sample) -> Candidate:
    """The shortest description that dropping and rounding lead to."""
    for _ in range(PRUNING.most_rounds if len(best.formula.parameters.values) <= MOST_DENSE else 0):
        with np.errstate(all="ignore"):
            trials = (refitted(formula, sample) for formula in _changes(best.formula, sample))
            better = next((trial for trial in trials if trial.length < best.length), None)
        if better is None:
            break
        best = better
    return best


def has_debris(formula: Formula, sample: Sample) -> bool:
    """Whether a sum has a term that hardly moves it, or terms that nearly cancel. Pruning decides what is so."""
    nodes, values = formula.expression.nodes, Program(formula, sample.matrix).node_values(formula.parameters.values)
    for at in formula.expression.order:
        if nodes[at][0] == "add":
            spans = [np.ptp(values[child]) for child in nodes[at][1] if np.ndim(values[child])]
            size = np.ptp(values[at]) if at in formula.expression.roots else np.max(abs(values[at]))
            if any(
                abs(values[child]) < PRUNING.negligible_term**2 * size
                for child in nodes[at][1]
                if not np.ndim(values[child])
            ):
                return True
            if spans and (
                min(spans) < PRUNING.negligible_term * size or PRUNING.cancelled_sum * max(spans) > np.ptp(values[at])
            ):
                return True
    return False


def _changes(formula: Formula, sample: Sample) -> Iterator[Formula]:
    """Simpler forms, the least harmful first, with the other constants moved to make up for the change."""
    loose, count = _loosened(formula), len(formula.parameters.values)
    near, values = tangent(loose, sample), loose.parameters.values
    jacobian = near.program.jacobian(values, near.roots)
    jacobian = jacobian if isinstance(jacobian, np.ndarray) else jacobian.toarray()
    lengths = np.linalg.norm(jacobian, axis=0) + 1e-300
    if not np.isfinite(lengths).all():
        return
    ridges = loose.parameters.each("shrinkage")[:count] / lengths[:count] ** 2
    whole = np.vstack([jacobian / lengths, np.eye(count, len(values)) * np.sqrt(ridges)[:, None]])
    slopes = np.asarray(np.linalg.qr(whole, "r"))
    goals, (bold, wary) = list(_goals(loose, count)), (_Mover(slopes, count, ridge) for ridge in PRUNING.ridges)
    foreseen = sorted((bold.move(at, (goal - values[at]) * lengths[at])[0], at, goal) for at, goal in goals)
    targets, moves = near.roots * near.program.values(values) + near.residuals, list[tuple[float, np.ndarray, int]]()
    for lost, at, goal in foreseen[: PRUNING.n_checked]:
        if lost < 2 * near.variance * PRUNING.most_lost:
            # Where constants can stand in for one another, a move that looks free may lead far astray.
            ends = [values + each.move(at, (goal - values[at]) * lengths[at])[1] / lengths for each in (bold, wary)]
            for end in ends:
                end[at] = goal
            misses = [np.sum((targets - near.roots * near.program.values(end)) ** 2) for end in ends]
            if np.isfinite(misses).any():
                moves.append((np.nanmin(misses), ends[np.nanargmin(misses)], at))
    starts = [span.start for span in loose.parameters.spans]
    for _, moved, at in sorted(moves, key=lambda move: move[0])[: PRUNING.n_refitted]:
        fixed = {index: float(moved[start]) for index, start in enumerate(starts) if start == at or start >= count}
        yield loose.at(moved).fixing(fixed)
    yield from _straightened(formula, sample, near)


class _Mover:
    """Moves one constant, and the first `count` to make up for it. `slopes` has a column of length 1 for each."""

    def __init__(self, slopes: np.ndarray, count: int, ridge: float) -> None:
        width = slopes.shape[1]
        self.factor = np.asarray(np.linalg.qr(np.vstack([slopes, np.diag(ridge * (np.arange(width) < count))]), "r"))
        self.count, self.inverse = count, np.linalg.inv(self.factor[:count, :count])

    def move(self, at: int, gap: float) -> tuple[float, np.ndarray]:
        """The foreseen rise in the sum of squares, and the shift of every constant."""
        count, inverse, shift = self.count, self.inverse, np.zeros(self.factor.shape[1])
        if at < count:
            variance = inverse[at] @ inverse[at]
            shift[:count] = inverse @ inverse[at] * gap / variance
            return gap**2 / variance, shift
        shift[:count] = -gap * inverse @ self.factor[:count, at]
        return gap**2 * np.sum(self.factor[count:, at] ** 2), shift


def _straightened(formula: Formula, sample: Sample, near: Tangent) -> Iterator[Formula]:
    """The form with a plain sum of inputs for a term that only imitates one, as (a + 200)*(b + 400) does."""
    expression = formula.expression
    if len(expression.roots) > 1 or any(constant.column is not None for constant in formula.parameters.constants):
        return
    values = Program(formula, sample.matrix).node_values(formula.parameters.values)
    for term in expression.terms(expression.roots[0]):
        read = Expression(expression, [term]).inputs
        if not read or expression.sizes[term] <= 3 * len(read):
            continue
        design = np.column_stack(
            [*(input_values(formula.inputs, sample.matrix, at) for at in read), np.ones(len(sample))]
        )
        design, wanted = design * near.roots[:, None], values[term] * near.roots + near.residuals
        if not np.isfinite(wanted).all():
            continue
        coefficients = np.linalg.lstsq(design, wanted)[0]
        if np.sum((wanted - design @ coefficients) ** 2 - near.residuals**2) < 2 * near.variance * PRUNING.most_lost:
            yield formula.rewritten(partial(_line, formula, term, read), [(Parameter(""), c) for c in coefficients])


def _line(formula: Formula, term: int, read: list[int], writer: LiteralWriter, at: int) -> int | None:
    if at != term:
        return None
    first = len(formula.parameters.constants)
    factors = [*(input_node(writer, formula.inputs, index) for index in read), writer.number(1)]
    terms = [[writer.node("parameter", (), first + place), factor] for place, factor in enumerate(factors)]
    return writer.operation("add", [writer.operation("mul", each) for each in terms])


def _goals(formula: Formula, count: int) -> Iterator[tuple[int, float]]:
    """Places among the values, each with a value that would need fewer nodes. Those past `count` are switches."""
    nodes = formula.expression.nodes
    places = {
        at: span.start
        for at, (constant, span) in enumerate(zip(formula.parameters.constants, formula.parameters.spans, strict=True))
        if constant.column is None
    }
    goals = set()
    for kind, children, _ in map(nodes.__getitem__, formula.expression.order):
        for position, child in enumerate(children):
            if nodes[child][0] == "parameter" and (at := places.get(int(nodes[child][2]))) is not None:
                value = formula.parameters.values[at]
                if kind == "pow" and position:
                    goals |= {(at, round(value)), (at, round(2 * value) / 2)}
                else:
                    goals.add((at, 0.0))
    yield from sorted(goals)


def _loosened(formula: Formula) -> Formula:
    """Each term with no constant of its own is multiplied by a new one, a switch that stands at 1."""
    nodes, pairs = formula.expression.nodes, formula.parameters.items()
    store, made = NodeStore(), dict[int, int]()

    def is_constant(at: int) -> bool:
        return nodes[at][0] == "parameter" and pairs[int(nodes[at][2])][0].column is None

    def switched(term: int) -> int:
        if is_constant(term) or (nodes[term][0] == "mul" and is_constant(nodes[term][1][0])):
            return made[term]
        pairs.append((Parameter(""), np.ones(1)))
        return store.node("mul", (store.node("parameter", (), len(pairs) - 1), made[term]))

    for at in formula.expression.order:
        kind, children, value = nodes[at]
        made[at] = store.node(kind, tuple(map(switched if kind == "add" else made.__getitem__, children)), value)
    return Formula(
        Expression(store, map(made.__getitem__, formula.expression.roots)), formula.inputs, Parameters.of(pairs)
    )
