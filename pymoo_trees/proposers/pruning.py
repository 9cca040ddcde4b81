"""Backward elimination: terms, offsets and odd exponents go, one at a time, while that shortens the description.

Which to try is foreseen from the Gauss-Newton approximation, as in Optimal Brain Surgeon (Hassibi and Stork 1993).
"""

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
from pymoo_trees.formula.program import Program, input_values
from pymoo_trees.formula.sample import Sample
from pymoo_trees.formula.shrinkage import reshrunk
from pymoo_trees.proposers.settings import PRUNING


class Tangent(NamedTuple):
    """The fit near its constants, as plain least squares. Each row is scaled by the root of its weight."""

    program: Program
    root_weights: np.ndarray
    residuals: np.ndarray
    variance: float


class _Goal(NamedTuple):
    """A value for one of the parameters' values, with which the formula would need fewer nodes."""

    place: int
    value: float


def tangent(formula: Formula, sample: Sample) -> Tangent:
    program, stacked = Program(formula, sample.matrix), sample.observations.stacked
    predictions = program.values(formula.parameters.values)
    rest = sample.observations.code(predictions)
    misses = stacked.y - predictions
    if stacked.likelihood.is_robust:
        weights = 1 / (1 + misses**2 / (2 * rest.variance))
    else:
        weights = 1 / np.maximum(stacked.likelihood.variances(predictions), 1e-300)
    root_weights = np.sqrt(stacked.unit_weights * weights)
    return Tangent(program, root_weights, root_weights * misses, rest.variance)


def refitted(formula: Formula, sample: Sample) -> Candidate:
    found = sample.fit(reshrunk(formula, sample), PRUNING.fit_steps, PRUNING.fit_tolerance).formula
    return Candidate(found, describe(found, sample).length)


def is_affordable(formula: Formula, sample: Sample) -> bool:
    """Whether it can be refitted many times. Each step of a fit takes the rows times the square of the constants."""
    work = sample.observations.y.size * len(formula.parameters.values) ** 2
    return work <= PRUNING.most_work and formula.expression.size <= PRUNING.most_nodes


def pruned(best: Candidate, sample: Sample) -> Candidate:
    """The shortest description that dropping and rounding lead to. A ridge regression shrinks instead."""
    if best.formula.parameters.are_ridge or not is_affordable(best.formula, sample):
        return best
    with np.errstate(all="ignore"):
        for _ in range(PRUNING.most_rounds):
            trials = (refitted(formula, sample) for formula in _simpler_formulas(best.formula, sample))
            better = next((trial for trial in trials if trial.length < best.length), None)
            if better is None:
                break
            best = better._replace(proposer=best.proposer)
    return best


def has_negligible_terms(formula: Formula, sample: Sample) -> bool:
    """Whether a sum has a term that hardly moves it, or terms that nearly cancel. Pruning decides what is so."""
    expression = formula.expression
    values = Program(formula, sample.matrix).node_values(formula.parameters.values)
    for at in expression.order:
        kind, children, _ = expression.nodes[at]
        if kind != "add":
            continue
        size = np.ptp(values[at]) if at in expression.roots else np.max(abs(values[at]))
        offsets = [abs(values[child]) for child in children if not np.ndim(values[child])]
        if offsets and min(offsets) < PRUNING.negligible_term**2 * size:
            return True
        spans = [np.ptp(values[child]) for child in children if np.ndim(values[child])]
        if spans and min(spans) < PRUNING.negligible_term * size:
            return True
        if spans and PRUNING.cancelled_sum * max(spans) > np.ptp(values[at]):
            return True
    return False


def _simpler_formulas(formula: Formula, sample: Sample) -> Iterator[Formula]:
    """The least harmful first, with the other constants moved to make up for the change."""
    switched, n_own = with_switches(formula), len(formula.parameters.values)
    near = tangent(switched, sample)
    starts = [span.start for span in switched.parameters.spans]
    for goal, values in _best_moves(switched, n_own, near):
        fixed = {at: float(values[start]) for at, start in enumerate(starts) if start == goal.place or start >= n_own}
        yield switched.at(values).fixing(fixed)
    yield from _straightened(formula, sample, near)
    yield from _grouped(formula, sample)


def _best_moves(formula: Formula, n_own: int, near: Tangent) -> list[tuple[_Goal, np.ndarray]]:
    """Goals, each with the values that reach it. Only the first `n_own` values may move to make up for a change."""
    values = formula.parameters.values
    jacobian = near.program.jacobian(values, near.root_weights)
    jacobian = jacobian if isinstance(jacobian, np.ndarray) else jacobian.toarray()
    scales = np.linalg.norm(jacobian, axis=0) + 1e-300
    if not np.isfinite(scales).all():
        return []
    priors = np.eye(n_own, len(values)) * np.sqrt(formula.parameters.each("shrinkage"))
    triangle = np.asarray(np.linalg.qr(np.vstack([jacobian, priors]) / scales, "r"))
    # Where constants can stand in for one another, a move that looks free may lead astray, so a damped one is tried.
    surgeons = [_Surgeon(triangle, values, scales, n_own, damping) for damping in PRUNING.ridges]
    foreseen = sorted((surgeons[0].move(goal)[0], goal) for goal in _goals(formula))
    targets = near.root_weights * near.program.values(values) + near.residuals
    moves = []
    for rise, goal in foreseen[: PRUNING.n_checked]:
        if rise < 2 * near.variance * PRUNING.most_lost:
            ends = [surgeon.move(goal)[1] for surgeon in surgeons]
            misses = [np.sum((targets - near.root_weights * near.program.values(end)) ** 2) for end in ends]
            if np.isfinite(misses).any():
                moves.append((np.nanmin(misses), goal, ends[np.nanargmin(misses)]))
    moves.sort(key=lambda move: move[0])
    return [(goal, end) for _, goal, end in moves[: PRUNING.n_refitted]]


class _Surgeon:
    """Moves one value, and the first `n_own` to make up for it. `triangle` is the R of the Jacobian over `scales`."""

    def __init__(
        self, triangle: np.ndarray, values: np.ndarray, scales: np.ndarray, n_own: int, damping: float
    ) -> None:
        self.values, self.scales, self.n_own = values, scales, n_own
        ridge = np.diag(damping * (np.arange(len(values)) < n_own))
        self.triangle = np.asarray(np.linalg.qr(np.vstack([triangle, ridge]), "r"))
        self.inverse = np.linalg.inv(self.triangle[:n_own, :n_own])

    def move(self, goal: _Goal) -> tuple[float, np.ndarray]:
        """The foreseen rise in the sum of squares, and all the values afterwards."""
        at, n_own = goal.place, self.n_own
        gap = (goal.value - self.values[at]) * self.scales[at]
        if at < n_own:
            variance = self.inverse[at] @ self.inverse[at]
            shift = self.inverse @ self.inverse[at] * gap / variance
            rise = gap**2 / variance
        else:
            shift = -gap * self.inverse @ self.triangle[:n_own, at]
            rise = gap**2 * np.sum(self.triangle[n_own:, at] ** 2)
        moved = self.values.copy()
        moved[:n_own] += shift / self.scales[:n_own]
        moved[at] = goal.value
        return rise, moved


def _goals(formula: Formula) -> set[_Goal]:
    """Only an exponent has no unit, so only it may be rounded to anything but 0."""
    nodes, parameters = formula.expression.nodes, formula.parameters
    goals = set()
    for at in formula.expression.order:
        kind, children, _ = nodes[at]
        for position, child in enumerate(children):
            if not _is_single_parameter(formula, child):
                continue
            place = parameters.spans[int(nodes[child][2])].start
            value = parameters.values[place]
            if kind == "pow" and position and np.isfinite(value):
                goals |= {_Goal(place, round(value)), _Goal(place, round(2 * value) / 2)}
            else:
                goals.add(_Goal(place, 0.0))
    return goals


def _is_single_parameter(formula: Formula, at: int) -> bool:
    kind, _, index = formula.expression.nodes[at]
    return kind == "parameter" and formula.parameters.constants[int(index)].column is None


def with_switches(formula: Formula) -> Formula:
    """Each term or branch with no constant of its own is multiplied by a new one, a switch that stands at 1."""
    nodes, pairs = formula.expression.nodes, formula.parameters.items()
    store, made = NodeStore(), dict[int, int]()

    def switched(term: int) -> int:
        if _is_single_parameter(formula, nodes[term][1][0] if nodes[term][0] == "mul" else term):
            return made[term]
        pairs.append((Parameter(""), np.ones(1)))
        return store.node("mul", (store.node("parameter", (), len(pairs) - 1), made[term]))

    for at in formula.expression.order:
        kind, children, value = nodes[at]
        first = {"add": 0, "where": 1}.get(kind, len(children))
        parts = [*(made[child] for child in children[:first]), *map(switched, children[first:])]
        made[at] = store.node(kind, tuple(parts), value)
    expression = Expression(store, (made[root] for root in formula.expression.roots))
    return Formula(expression, formula.inputs, Parameters.of(pairs))


def _straightened(formula: Formula, sample: Sample, near: Tangent) -> Iterator[Formula]:
    """The formula with a plain sum of inputs for a term that only imitates one, as (a + 200)*(b + 400) does."""
    expression = formula.expression
    if len(expression.roots) > 1 or any(parameter.column is not None for parameter in formula.parameters.constants):
        return
    values = Program(formula, sample.matrix).node_values(formula.parameters.values)
    for term in expression.terms(expression.roots[0]):
        read = Expression(expression, [term]).inputs
        wanted = values[term] * near.root_weights + near.residuals
        if not read or expression.sizes[term] <= 3 * len(read) or not np.isfinite(wanted).all():
            continue
        columns = [input_values(formula.inputs, sample.matrix, at) for at in read]
        design = np.column_stack([*columns, np.ones(len(sample))]) * near.root_weights[:, None]
        scales = np.linalg.norm(design, axis=0) + 1e-300
        coefficients = np.linalg.lstsq(design / scales, wanted)[0] / scales
        rise = np.sum((wanted - design @ coefficients) ** 2 - near.residuals**2)
        if rise < 2 * near.variance * PRUNING.most_lost:
            added = [(Parameter(""), coefficient) for coefficient in coefficients]
            yield formula.rewritten(partial(_line, formula, term, read), added)


def _line(formula: Formula, term: int, read: list[int], writer: LiteralWriter, at: int) -> int | None:
    if at != term:
        return None
    first = len(formula.parameters.constants)
    factors = [*(input_node(writer, formula.inputs, index) for index in read), writer.number(1)]
    terms = [[writer.node("parameter", (), first + place), factor] for place, factor in enumerate(factors)]
    return writer.operation("add", [writer.operation("mul", each) for each in terms])


def _grouped(formula: Formula, sample: Sample) -> Iterator[Formula]:
    """The formula with one fitted power of a group, as in (a/b)**c, for factors whose odd exponents nearly agree."""
    nodes = formula.expression.nodes
    values = Program(formula, sample.matrix).node_values(formula.parameters.values)
    for product in (at for at in formula.expression.order if nodes[at][0] == "mul"):
        powers = {factor: values[nodes[factor][1][1]] for factor in nodes[product][1] if nodes[factor][0] == "pow"}
        odd = {factor: float(power) for factor, power in powers.items() if not np.ndim(power) and power % 0.5}
        for first, power in odd.items():
            ratios = {factor: other / power for factor, other in odd.items()}
            signs = {at: np.sign(ratio) for at, ratio in ratios.items() if abs(abs(ratio) - 1) < PRUNING.like_powers}
            if len(signs) > 1 and first == max(signs, key=odd.__getitem__):
                yield formula.rewritten(partial(_power_of_group, formula, product, signs), [(Parameter(""), power)])


def _power_of_group(
    formula: Formula, product: int, signs: dict[int, float], writer: LiteralWriter, at: int
) -> int | None:
    if at != product:
        return None
    expression = formula.expression
    others = [factor for factor in expression.nodes[at][1] if factor not in signs]
    bases = [expression.nodes[factor][1][0] for factor in signs]
    copies = writer.copy(Expression(expression, bases + others), lambda _: None)
    group = [
        writer.operation("pow", [base, writer.number(sign)]) for base, sign in zip(copies, signs.values(), strict=False)
    ]
    exponent = writer.node("parameter", (), len(formula.parameters.constants))
    power = writer.operation("pow", [writer.operation("mul", group), exponent])
    return writer.operation("mul", [*copies[len(bases) :], power])
