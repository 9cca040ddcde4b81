"""Finishing steps for classifiers: their scores are fitted to the likelihood, and their terms chosen on it."""

from __future__ import annotations

import math

import numpy as np
from sklearn.linear_model import LogisticRegression
from threadpoolctl import threadpool_limits

from pymoo_trees.choice.class_solver import Proposal, best_by_size, class_solver
from pymoo_trees.choice.pipeline import Finalist, Finalists, Finishing
from pymoo_trees.scoring.scorer import Scorer
from pymoo_trees.statistics.likelihood import Custom
from pymoo_trees.statistics.threads import one_thread
from pymoo_trees.trees.genome import Genome
from pymoo_trees.trees.modular import ModularTrees

_SIZES = "size", "formula_size", "features", "depth"
_SIZE_SPAN = 1.2
_ROWS = 20_000
_MOST_ITERATIONS = 5000  # enough to converge, so that scikit-learn has nothing to warn of


def choose_terms(run: Finishing, candidates: Finalists) -> Finalists:
    """The search's models refitted, the best of them edited stepwise, and the sums that were solved for.

    A fit knows nothing of a user's loss or of limits on anything but size, so with those the search has the last word.
    """
    solver, limited = class_solver(run.scorer), run.goals.measures[run.goals.n_obj :]
    if solver is None or isinstance(run.scorer.targets.loss, Custom) or not all(name in _SIZES for name in limited):
        is_modular = isinstance(run.scorer.engine.space, ModularTrees)
        yield from refit_logistic(run, candidates) if is_modular else candidates
        return
    finished: list[Finalist] = []
    restated: list[Proposal] = []
    with one_thread():
        for candidate in _thinned(run, candidates):
            if candidate.is_polished and not run.is_late:
                restated.append(proposal := solver.restated(candidate.genome))
                candidate = solver.finished(proposal) or candidate
            finished.append(candidate)
        proposals = list(solver.proposals) if solver.has_proposals or not run.is_late else []
        if restated and not run.is_late:
            best = min(restated, key=lambda one: one.scores.length)
            proposals += [one for one in best_by_size(best.improved()) if one.scores.length < best.scores.length]
        for at, proposal in enumerate(best_by_size(proposals)):
            if not (at and run.is_late) and (solved := solver.finished(proposal)):
                finished.append(solved)
    yield from finished


def refit_logistic(run: Finishing, candidates: Finalists) -> Finalists:
    """For modular trees that `choose_terms` cannot edit. Least squares finds them, but gives poor probabilities."""
    is_free = not len(run.goals.limits) and not isinstance(run.scorer.targets.loss, Custom)
    with threadpool_limits(1):  # BLAS rounds differently in more threads
        for candidate in candidates:
            genome, model = candidate.genome, candidate.model
            if candidate.is_polished and model.outputs and is_free:
                model = run.scorer.model(genome, _coefficients(run.scorer, genome), model.error, 0.0)
            yield Finalist(genome, model, candidate.is_polished)


def count_mistakes(run: Finishing, candidates: Finalists) -> Finalists:
    """A classifier's `train_error` is its error rate. Kernels count it only for a neural tree as it was scored."""
    rows = run.scorer.rows
    labels = run.scorer.targets.fields["classes"][rows.y]
    for candidate in candidates:
        if (model := candidate.model).coefficients is not None or math.isnan(model.train_error):
            model.train_error = float(np.average(model.train_predictions != labels, weights=rows.weights))
        yield candidate


def keep_the_shortest(run: Finishing, candidates: Finalists) -> Finalists:
    """Drops what would push the shortest description off the front, with an error that tuning has flattered."""
    candidates, goals = list(candidates), run.goals
    lengths = np.array([one.model.description_length for one in candidates])
    if np.isnan(lengths).all() or "error" not in goals.names:
        return candidates
    values = np.array([goals.exact(one.model) for one in candidates], float)
    is_feasible = [goals.are_met(row) for row in values]
    if np.isnan(lengths := np.where(is_feasible, lengths, np.nan)).all():
        return candidates
    shortest, F = int(np.nanargmin(lengths)), values[:, : goals.n_obj]
    return [one for at, one in enumerate(candidates) if at == shortest or not (F[at] <= F[shortest]).all()]


def _thinned(run: Finishing, candidates: Finalists) -> Finalists:
    """On a front of error and size, a model that one of about its size has beaten is not worth a fit."""
    is_plain = run.goals.n_obj == 2 and run.goals.measures[:2] in (["error", "size"], ["error", "formula_size"])
    least: dict[int, float] = {}
    for candidate in candidates:
        span = int(math.log(candidate.model.size + 1, _SIZE_SPAN))
        if not is_plain or len(run.goals.limits) or candidate.model.error < least.get(span, math.inf):
            least[span] = candidate.model.error
            yield candidate


def _coefficients(scorer: Scorer, genome: Genome) -> np.ndarray:
    rows, n_classes = scorer.rows, scorer.targets.settings["n_classes"]
    chosen, weights = rows.subset(_ROWS)
    features = scorer.results(genome, None)[chosen]
    centres, spreads = features.mean(axis=0), features.std(axis=0)
    spreads[spreads <= 1e-10 * abs(centres)] = np.inf
    # A weightless row of every class, since a rare one may be missing from these rows.
    standard = np.vstack([(features - centres) / spreads, np.zeros((n_classes, len(centres)))])
    # Rows that come twice at half the weight fit the same, and do not look to scikit-learn like a regression's.
    copies = 2 if 2 * n_classes > len(standard) else 1
    labels, weights = (
        np.r_[rows.y[chosen], :n_classes],
        np.pad(weights / weights.mean(), (0, n_classes), constant_values=1e-9),
    )
    head = LogisticRegression(tol=1e-3, max_iter=_MOST_ITERATIONS)
    head.fit(*(np.repeat(part, copies, axis=0) for part in (standard, labels, weights / copies)))
    coefficients = np.zeros((scorer.engine.n_trees + 1, n_classes))
    scored = slice(n_classes - len(head.coef_), None)
    coefficients[np.flatnonzero(genome.gates), scored] = slopes = head.coef_.T / spreads[:, None]
    coefficients[-1, scored] = head.intercept_ - centres @ slopes
    return coefficients
