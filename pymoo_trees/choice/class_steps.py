"""Finishing steps for classifiers: their scores are fitted to the likelihood, and their terms chosen on it."""

from __future__ import annotations

import math

import numpy as np

from pymoo_trees.choice.class_proposals import best_by_size
from pymoo_trees.choice.pipeline import Finalist, Finalists, Finishing
from pymoo_trees.formula.sample import Sample
from pymoo_trees.results.inference.assessment import assess_classifier
from pymoo_trees.scoring.scorer import Scorer
from pymoo_trees.statistics.likelihood import Custom
from pymoo_trees.statistics.logistic import Labels, LogisticFit
from pymoo_trees.statistics.threads import one_thread
from pymoo_trees.trees.genome import Genome
from pymoo_trees.trees.modular import ModularTrees

_SIZES = "size", "formula_size", "features", "depth"
_LARGEST_ASSESSED = 60  # nodes, and constants
_ERROR_CELLS = 8000  # rows times classes, from which errors are worked out
_SIZE_SPAN = 1.2
_ROWS = 20_000


def choose_terms(run: Finishing, candidates: Finalists) -> Finalists:
    """The search's models refitted, the best of them edited stepwise, and the sums that were solved for.

    A fit knows nothing of a user's loss or of limits on anything but size, so with those the search has the last word.
    """
    proposals = run.proposals
    limited = run.goals.measures[run.goals.n_obj :]
    if proposals is None or isinstance(run.scorer.targets.loss, Custom) or not all(name in _SIZES for name in limited):
        is_modular = isinstance(run.scorer.engine.space, ModularTrees)
        return _until_parted(run, refit_logistic(run, candidates)) if is_modular else candidates
    finished: list[Finalist] = []
    restated = []
    with one_thread(), np.errstate(all="ignore"):
        solved = list(proposals.found or ()) if run.is_late else list(proposals.solve())
        # As for a periodogram's peak, the margin is the logarithm of the number of rows (Scargle 1982).
        bar = min((scores.length for scores in solved), default=math.inf) - math.log(len(run.scorer.rows))
        for candidate in _thinned(run, candidates):
            if not candidate.is_polished or run.is_late:
                finished.append(candidate)
                continue
            scores = proposals.restated(candidate.genome)
            if scores.length < bar or not proposals.is_doubtful(scores):
                restated.append(scores)
        # The best proposal is always finished, since a search's models have costs that show only then.
        worthy = solved[:1]
        if restated and not run.is_late:
            solved += proposals.improved(min(restated, key=lambda scores: scores.length))
        worthy += best_by_size(solved + restated) if _is_plain(run) else best_by_size(solved) + restated
        for at, scores in enumerate(dict.fromkeys(worthy)):
            if not (at and run.is_late) and (finalist := proposals.finished(scores)):
                finished.append(finalist)
    return finished


def refit_logistic(run: Finishing, candidates: Finalists) -> Finalists:
    """For modular trees that `choose_terms` cannot edit. Least squares finds them, but gives poor probabilities."""
    is_free = not len(run.goals.limits) and not isinstance(run.scorer.targets.loss, Custom)
    with one_thread():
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


def give_errors(run: Finishing, candidates: Finalists) -> Finalists:
    """To the constants of each small model whose scores were fitted to the likelihood."""
    rows = run.scorer.rows
    chosen, weights = rows.subset(_ERROR_CELLS // run.scorer.targets.settings["n_classes"])
    observations = rows.observations.take(chosen).under(weights=weights)
    sample = Sample(rows.inputs, np.asfortranarray(rows.columns[chosen]), observations)
    for candidate in candidates:
        model = candidate.model
        is_wanted = run.proposals is not None and model.size <= _LARGEST_ASSESSED and not run.is_late
        if is_wanted and 0 < len(model.formula.parameters.values) <= _LARGEST_ASSESSED:
            with one_thread():
                assess_classifier(model, sample, len(rows))
        yield candidate


def _until_parted(run: Finishing, candidates: Finalists) -> Finalists:
    """Past the smallest model that makes no mistake, more terms would only outweigh the ridge."""
    if not _is_plain(run) or isinstance(run.scorer.targets.loss, Custom):
        return candidates
    counted = list(count_mistakes(run, candidates))
    exact = [each.model.size for each in counted if not each.model.train_error]
    return [each for each in counted if each.model.size <= min(exact, default=math.inf)]


def _is_plain(run: Finishing) -> bool:
    return run.goals.measures in (["error", "size"], ["error", "formula_size"]) and run.goals.n_obj == 2


def _thinned(run: Finishing, candidates: Finalists) -> Finalists:
    """On a front of error and size, a model that one of about its size has beaten is not worth a fit."""
    least: dict[int, float] = {}
    for candidate in candidates:
        span = int(math.log(candidate.model.size + 1, _SIZE_SPAN))
        if not _is_plain(run) or candidate.model.error < least.get(span, math.inf):
            least[span] = candidate.model.error
            yield candidate


def _coefficients(scorer: Scorer, genome: Genome) -> np.ndarray:
    """Logistic regression on the standardised trees, with the ridge that is scikit-learn's default."""
    n_classes = scorer.targets.settings["n_classes"]
    chosen, weights = scorer.rows.subset(_ROWS)
    features = scorer.results(genome, None)[chosen]
    centres, spreads = features.mean(axis=0), features.std(axis=0)
    spreads[spreads <= 1e-10 * abs(centres)] = np.inf
    labels = Labels(scorer.rows.y[chosen], weights / weights.mean(), n_classes)
    used = np.tile(np.arange(n_classes) >= (n_classes == 2), (len(centres), 1))
    fitted = LogisticFit(((features - centres) / spreads).T, labels, used, tolerance=1e-3, is_fixed=True).coefficients
    coefficients = np.zeros((scorer.engine.n_trees + 1, n_classes))
    coefficients[np.flatnonzero(genome.gates)] = slopes = fitted[:-1] / spreads[:, None]
    coefficients[-1] = fitted[-1] - centres @ slopes
    return coefficients
