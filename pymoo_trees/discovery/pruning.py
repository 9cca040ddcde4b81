"""Taking out of a formula whatever the rows do not pay for: terms, offsets, coefficients and odd exponents."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from pymoo_trees.models.expression.dag import Expression, NodeStore
from pymoo_trees.models.forms.derivatives import MOST_DENSE, Evaluator
from pymoo_trees.models.forms.description import describe
from pymoo_trees.models.forms.form import Form
from pymoo_trees.models.forms.parameters import Constant, Parameters
from pymoo_trees.models.forms.sample import Sample
from pymoo_trees.statistics import coding

_MOST_ROUNDS = 12
_TRIES = 3  # changes that are refitted in each round, of those that promise most
_MOST_LOST = 9.0  # nats of fit that a change may be foreseen to lose, and still be tried
_NEAR_ONE = 1e-4  # a coefficient has a unit, so one that is only roughly 1 is so by chance
_STEPS, _TOLERANCE = 15, 1e-7


class Scored(NamedTuple):
    form: Form
    length: float


class Tangent(NamedTuple):
    """The fit near its constants, as plain least squares: each row of `slopes` and `residuals` times its `roots`."""

    evaluator: Evaluator
    roots: np.ndarray
    residuals: np.ndarray
    variance: float


def tangent(form: Form, sample: Sample) -> Tangent:
    evaluator, stacked = Evaluator(form, sample.matrix), sample.observations.stacked
    predictions = evaluator.values(form.parameters.values)
    rest, misses = coding.residuals(sample.observations, predictions), stacked.y - predictions
    variance = rest.variance
    if rest.likelihood.is_robust:
        weights = 1 / (1 + misses**2 / (2 * variance))
    else:
        weights = 1 / np.maximum(rest.likelihood.variances(predictions), 1e-300)
    roots = np.sqrt(stacked.unit_weights * weights)
    return Tangent(evaluator, roots, roots * misses, variance)


def refitted(form: Form, sample: Sample) -> Scored:
    """Under the kind of noise that its residuals show."""
    with np.errstate(all="ignore"):
        noise = coding.residuals(sample.observations, sample.predictions(form)).likelihood
    found = sample.under(noise).fit(form, _STEPS, _TOLERANCE).form
    return Scored(found, describe(found, sample).length)


def pruned(best: Scored, sample: Sample) -> Scored:
    """The shortest description that dropping and rounding lead to."""
    for _ in range(_MOST_ROUNDS if len(best.form.parameters.values) <= MOST_DENSE else 0):
        with np.errstate(all="ignore"):
            trials = (refitted(form, sample) for form in _changes(best.form, sample))
            better = next((trial for trial in trials if trial.length < best.length), None)
        if better is None:
            break
        best = better
    return best


def _changes(form: Form, sample: Sample) -> Iterator[Form]:
    """Simpler forms, the least harmful first, with the other constants moved to make up for the change."""
    loose, count = _loosened(form), len(form.parameters.values)
    near, values = tangent(loose, sample), loose.parameters.values
    jacobian = near.evaluator.jacobian(values, near.roots)
    jacobian = jacobian if isinstance(jacobian, np.ndarray) else jacobian.toarray()
    lengths = np.linalg.norm(jacobian, axis=0) + 1e-300
    if not np.isfinite(lengths).all():
        return
    # The ridge makes constants that do one job cheap to change, where they would be singular.
    ridges = loose.parameters.each("shrinkage")[:count] / lengths[:count] ** 2 + 1e-24
    whole = np.vstack([jacobian / lengths, np.eye(count, len(values)) * np.sqrt(ridges)[:, None]])
    whole = np.pad(whole, ((0, max(len(values) - len(whole), 0)), (0, 0)))
    factor = np.asarray(np.linalg.qr(whole, mode="r"))
    inverse = np.linalg.inv(factor[:count, :count])
    moves: list[tuple[float, int, np.ndarray]] = []
    for at, goal in _goals(loose, count):
        gap, shift = (goal - values[at]) * lengths[at], np.zeros(len(values))
        if at < count:
            variance = inverse[at] @ inverse[at]
            lost, shift[:count] = gap**2 / variance, inverse @ inverse[at] * gap / variance
        else:
            lost, shift[:count] = gap**2 * np.sum(factor[count:, at] ** 2), -gap * inverse @ factor[:count, at]
        moved = values + shift / lengths
        moved[at] = goal
        moves.append((lost / (2 * near.variance), len(moves), moved))
    for lost, _, moved in sorted(moves)[:_TRIES]:
        if lost < _MOST_LOST and np.isfinite(moved).all():
            yield loose.at(moved).simplified()


def _goals(form: Form, count: int) -> Iterator[tuple[int, float]]:
    """Places among the values, each with a value that would need fewer nodes. Those past `count` are switches."""
    nodes, first = form.expression.nodes, len(form.inputs)
    places = {
        first + at: span.start
        for at, (constant, span) in enumerate(zip(form.parameters.constants, form.parameters.spans, strict=True))
        if constant.column is None
    }
    goals = set()
    for kind, children, _ in map(nodes.__getitem__, form.expression.order):
        for position, child in enumerate(children):
            if nodes[child][0] == "input" and (at := places.get(int(nodes[child][2]))) is not None:
                value = form.parameters.values[at]
                if kind == "pow" and position:
                    goals |= {(at, round(value)), (at, round(2 * value) / 2)}
                else:
                    goals.add((at, 0.0))
                    if kind == "mul" and at < count and abs(abs(value) - 1) < _NEAR_ONE:
                        goals.add((at, np.sign(value)))
    yield from sorted(goals)


def _loosened(form: Form) -> Form:
    """Each term with no constant of its own is multiplied by a new one, a switch that stands at 1."""
    nodes, first, pairs = form.expression.nodes, len(form.inputs), form.parameters.items()
    store, made = NodeStore(), dict[int, int]()

    def is_constant(at: int) -> bool:
        return nodes[at][0] == "input" and nodes[at][2] >= first and pairs[int(nodes[at][2]) - first][0].column is None

    def switched(term: int) -> int:
        if is_constant(term) or (nodes[term][0] == "mul" and is_constant(nodes[term][1][0])):
            return made[term]
        pairs.append((Constant(""), np.ones(1)))
        return store.node("mul", (store.node("input", (), first + len(pairs) - 1), made[term]))

    for at in form.expression.order:
        kind, children, value = nodes[at]
        made[at] = store.node(kind, tuple(map(switched if kind == "add" else made.__getitem__, children)), value)
    return Form(Expression(store, map(made.__getitem__, form.expression.roots)), form.inputs, Parameters.of(pairs))
