"""Fitting a form from a guess, from part of one, or from none."""

from __future__ import annotations

import math
from collections.abc import Iterator

import numpy as np

from pymoo_trees.formula.formula import Formula
from pymoo_trees.formula.program import Program
from pymoo_trees.formula.sample import Fitted, Sample
from pymoo_trees.formula.thresholds import crossings, scanned
from pymoo_trees.results.inference.projection import Projection, linear_constants
from pymoo_trees.results.inference.proposals import Proposals
from pymoo_trees.results.inference.waves import plainest_waves
from pymoo_trees.statistics import fitting
from pymoo_trees.statistics.covariance import decomposed
from pymoo_trees.statistics.likelihood import Custom

_MOST_ROWS = 500  # on which starts are compared
_MOST_SEARCHED = 40  # constants; a larger form is only fitted from where it stands
_MOST_LEVELS = 100  # that get starts of their own
_MAX_STEPS, _TRIAL_STEPS = 1000, 100
_DRAWS, _WAVE_DRAWS = 16, 80  # for one constant in one sweep; a frequency has many narrow valleys
_SAME = 1e-6  # losses that differ by a smaller share are one optimum


def solve(formula: Formula, sample: Sample, is_guessed: np.ndarray) -> Fitted:
    """The best fit that is found. `is_guessed` marks the values of `formula` that are worth starting from."""
    with np.errstate(all="ignore"):
        guessed = {at for at, span in enumerate(formula.parameters.spans) if is_guessed[span].all()}
        if len(formula.parameters.constants) > _MOST_SEARCHED or not len(is_guessed):
            fit = sample.fit(formula, _MAX_STEPS)
        else:
            fit = _best_fit(formula, sample, guessed, is_guessed)
            if guessed and not _is_sound(fit, sample):
                fit = _better(fit, _best_fit(formula, sample, set(), np.zeros_like(is_guessed)), sample)
            fit = _with_best_thresholds(fit, sample)
            if fit.loss < math.inf:
                fit = plainest_waves(fit, sample, is_guessed)
        if isinstance(sample.observations.likelihood, Custom) and fit.loss < math.inf:
            parameters = fit.formula.parameters
            bounds = parameters.each("low"), parameters.each("high")
            found = fitting.fit_directly(
                Program(formula, sample.matrix), parameters.values, sample.observations, bounds
            )
            fit = Fitted(formula.at(found.values), found.loss, found.converged)
    return fit


def _with_best_thresholds(fit: Fitted, sample: Sample) -> Fitted:
    """A threshold that is far off may look best until the other constants follow it, so here they do."""

    def trial(values: np.ndarray, place: int) -> tuple[float, np.ndarray]:
        found = few.descend(fit.formula.at(values), 20, _SAME, held=place)
        return found.loss, found.formula.parameters.values

    few = _thinned(sample)
    moved = scanned(fit.formula, few.matrix, trial)
    return fit if moved is None else _better(fit, sample.fit(moved, _MAX_STEPS), sample)


def _best_fit(formula: Formula, sample: Sample, guessed: set[int], is_guessed: np.ndarray) -> Fitted:
    """Starts are sought with the `guessed` constants held. Then all constants are fitted."""
    everything = list(range(len(formula.parameters.constants)))
    if is_guessed.all() and _is_sound(fit := sample.fit(formula, _MAX_STEPS), sample):
        return fit
    random, few = np.random.default_rng(0), _thinned(sample)
    linear = linear_constants(formula, sorted(everything, key=guessed.__contains__))
    nonlinear = [at for at in everything if at not in linear]
    sought = [at for at in nonlinear if at not in guessed]
    starts = _starts(Projection(formula, few, sought, linear), random, rounds=8 * len(sought))[:3]
    plain = [at for at in nonlinear if at not in guessed or formula.parameters.constants[at].column is None]
    if plain != sought:  # from a poor guess, the projected form is far easier to fit
        projection = Projection(starts[0], few, plain, linear)
        starts.insert(0, projection.at(projection.improved(_point(projection), 200)))
    if is_guessed.any():
        starts.append(formula.at(np.where(is_guessed, formula.parameters.values, starts[0].parameters.values)))
    best = Fitted(starts[0], math.inf, False)
    for start in starts:
        if sample.observations.loss(sample.predictions(start)) == math.inf:  # as for a mean count below 0
            start = _with_positive(start, linear)
        best = _better(best, sample.fit(start, min(_TRIAL_STEPS, _MAX_STEPS)), sample)
    if not best.converged:
        best = sample.fit(best.formula, _MAX_STEPS - _TRIAL_STEPS)
    by_level = [at for at in everything if at not in guessed and formula.parameters.constants[at].column is not None]
    if set(by_level) & set(sought) and best.loss < math.inf:
        best = _better(best, sample.fit(_by_level(best.formula, sample, by_level, linear, random), _MAX_STEPS), sample)
    return best


def _starts(projection: Projection, random: np.random.Generator, rounds: int) -> list[Formula]:
    """The different optima that were found, best first."""
    if not projection.free:
        return [projection.at(np.empty(0))]
    proposals, count = Proposals(projection.formula, random), len(projection.free)
    found: list[tuple[float, np.ndarray]] = []
    n_best, floor = 0, 1e-24 * projection.total
    for turn in range(rounds):
        # Every other round keeps the best point but for two of its constants.
        is_fresh = count < 3 or turn % 2 == 0
        point = _point(projection) if is_fresh else found[0][1].copy()
        chosen = random.permutation(count)[: count if is_fresh else 2]
        places = sorted(chosen.tolist(), key=lambda place: -proposals.depth(projection.free[place]))
        for place in places:
            point = next(_varied(projection, proposals, point, place, 1, random))
        for place in [*places, *places[: (count > 1) * count * (turn % 4 < 2)]]:
            draws = _WAVE_DRAWS if proposals.is_in_wave(projection.free[place]) else _DRAWS
            point = min([point, *_varied(projection, proposals, point, place, draws, random)], key=projection.loss)
        point = _plainest(projection, projection.improved(point, 60))
        loss = projection.loss(point) + floor
        least = found[0][0] if found else math.inf
        n_best = is_fresh * 1 if loss < least * (1 - _SAME) else n_best + (is_fresh and loss < least * (1 + _SAME))
        if not any(math.isclose(loss, other, rel_tol=_SAME) for other, _ in found):
            found = sorted([*found, (loss, point)], key=lambda pair: pair[0])
        if n_best >= 2 + count or loss <= 2 * floor:
            break
    return [projection.at(point) for _, point in found]


def _varied(
    projection: Projection, proposals: Proposals, point: np.ndarray, place: int, count: int, random: np.random.Generator
) -> Iterator[np.ndarray]:
    """The point with other values in one place, all within its bounds."""
    residuals = (projection.y - projection.values(point))[: projection.program.n_rows]
    values = projection.program.node_values(projection.constants)
    drawn = proposals.draw(projection.free[place], values, projection.y[: projection.program.n_rows], count)
    if count == _WAVE_DRAWS:
        drawn = np.r_[proposals.retuned(projection.free[place], values, residuals), drawn][:count]
    low, high = (end[place] for end in projection.bounds)
    if math.isfinite(high - low):
        inside = random.uniform(low, high, count)
    else:
        inside = low + abs(drawn) if math.isfinite(low) else high - abs(drawn)
    for value in np.where((low < drawn) & (drawn < high), drawn, inside):
        yield np.where(np.arange(len(point)) == place, value, point)


def _plainest(projection: Projection, point: np.ndarray) -> np.ndarray:
    """A constant whose sign makes no difference, such as a width, is positive."""
    for place in np.flatnonzero((point < 0) & (-point < projection.bounds[1])):
        mirrored = np.where(np.arange(len(point)) == place, -point, point)
        if projection.loss(mirrored) <= projection.loss(point) * (1 + 1e-9):
            point = mirrored
    return point


def _by_level(
    formula: Formula, sample: Sample, sought: list[int], linear: list[int], random: np.random.Generator
) -> Formula:
    """Each level may lie in a valley of its own, so it gets its own starts, with the shared constants held."""
    constants, spans = formula.parameters.constants, formula.parameters.spans
    for column in dict.fromkeys(constants[at].column for at in sought):
        own = [at for at in sought if constants[at].column == column]
        free, count = [at for at in own if at not in linear], len(constants[own[0]].levels)
        for level in range(count) if free and count <= _MOST_LEVELS else ():
            if not len(rows := np.flatnonzero(sample.matrix[:, column] == level)):
                continue
            part = _thinned(sample.take(rows))
            projection = Projection(formula, part, free, [at for at in own if at in linear])
            found = _starts(projection, random, rounds=max(40 // count, 2))[0]
            now, then = (part.observations.loss(part.predictions(each)) for each in (formula, found))
            if then < now * (1 - _SAME):
                values, places = formula.parameters.values.copy(), [spans[at].start + level for at in own]
                values[places] = found.parameters.values[places]
                formula = formula.at(values)
    return formula


def _point(projection: Projection) -> np.ndarray:
    parameters = projection.formula.parameters
    return np.clip([parameters.values[parameters.spans[at].start] for at in projection.free], *projection.bounds)


def _with_positive(formula: Formula, linear: list[int]) -> Formula:
    values = formula.parameters.values.copy()
    for span in (formula.parameters.spans[at] for at in linear):
        values[span] = np.where(values[span] == 0, 1.0, abs(values[span]))
    return formula.at(values)


def _thinned(sample: Sample) -> Sample:
    if len(sample) <= _MOST_ROWS:
        return sample
    return sample.take(np.random.default_rng(0).choice(len(sample), _MOST_ROWS, replace=False))


def _is_sound(fit: Fitted, sample: Sample) -> bool:
    """Whether a fit came to rest where the rows determine every constant, and not on a plateau."""
    if not (fit.converged and fit.loss < math.inf):
        return False
    parameters, program = fit.formula.parameters, Program(fit.formula, sample.matrix)
    jacobian = program.jacobian(parameters.values)
    errors = decomposed(jacobian, parameters.each("shrinkage")).covariance(np.ones(jacobian.shape[0])).stderr
    # On a plateau, a change of many times a constant's own size moves no prediction.
    for place, edges in crossings(fit.formula, sample.matrix).items():  # a threshold among the rows is scanned
        if edges.min(initial=np.inf) < parameters.values[place] < edges.max(initial=-np.inf):
            errors[place] = 0.0
    reach = np.linalg.norm(sample.observations.y) * errors
    return bool(
        np.all((reach < 1e8 * abs(parameters.values)) | (np.isfinite(errors) & (abs(parameters.values) < 1e-6)))
    )


def _better(first: Fitted, second: Fitted, sample: Sample) -> Fitted:
    """The first, unless the second is clearly better."""
    rounding = sample.observations.loss(sample.observations.stacked.y * (1 + 1e-12))
    margin = 0.0 if first.loss == math.inf else _SAME * abs(first.loss) + abs(rounding)
    is_as_good = second.loss <= first.loss + margin and second.converged and not first.converged
    return second if is_as_good or second.loss < first.loss - margin else first
