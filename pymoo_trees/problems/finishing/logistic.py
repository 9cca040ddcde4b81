"""Finishing steps for modular classifiers. Least squares finds their trees, but gives poor probabilities."""

from __future__ import annotations

import numpy as np
from sklearn.linear_model import LogisticRegression
from threadpoolctl import threadpool_limits

from pymoo_trees.problems.finishing.pipeline import Candidate, Candidates, Finishing
from pymoo_trees.problems.scorer import Scorer
from pymoo_trees.statistics.likelihood import Custom
from pymoo_trees.trees.genome import Genome

_ROWS = 20_000
_MOST_ITERATIONS = 5000  # enough to converge, so that scikit-learn has nothing to warn of


def refit_logistic(run: Finishing, candidates: Candidates) -> Candidates:
    is_free = not len(run.goals.limits) and not isinstance(run.scorer.targets.loss, Custom)
    with threadpool_limits(1):  # BLAS rounds differently in more threads
        for candidate in candidates:
            genome, model = candidate.genome, candidate.model
            if candidate.is_polished and model.outputs and is_free:
                model = run.scorer.model(genome, _coefficients(run.scorer, genome), model.error, 0.0)
            yield Candidate(genome, model, candidate.is_polished)


def count_mistakes(run: Finishing, candidates: Candidates) -> Candidates:
    """A classifier's `train_error` is its error rate."""
    rows = run.scorer.rows
    labels = run.scorer.targets.fields["classes"][rows.y]
    for candidate in candidates:
        candidate.model.train_error = float(
            np.average(candidate.model.train_predictions != labels, weights=rows.weights)
        )
        yield candidate


def _coefficients(scorer: Scorer, genome: Genome) -> np.ndarray:
    rows, chosen, n_classes = scorer.rows, scorer.table.order[:_ROWS], scorer.targets.settings["n_classes"]
    features = scorer.outputs(genome, len(chosen))
    centres, spreads = features.mean(axis=0), features.std(axis=0)
    spreads[spreads <= 1e-10 * abs(centres)] = np.inf
    # A weightless row of every class, since a rare one may be missing from these rows.
    standard = np.vstack([(features - centres) / spreads, np.zeros((n_classes, len(centres)))])
    weights = np.ones(len(chosen)) if rows.weights is None else rows.weights[chosen] / rows.weights.mean()
    # Rows that come twice at half the weight fit the same, and do not look to scikit-learn like a regression's.
    copies = 2 if 2 * n_classes > len(standard) else 1
    labels, weights = np.r_[rows.y[chosen], :n_classes], np.pad(weights, (0, n_classes), constant_values=1e-9)
    head = LogisticRegression(tol=1e-3, max_iter=_MOST_ITERATIONS)
    head.fit(*(np.repeat(part, copies, axis=0) for part in (standard, labels, weights / copies)))
    coefficients = np.zeros((scorer.engine.n_trees + 1, n_classes))
    scored = slice(n_classes - len(head.coef_), None)
    coefficients[np.flatnonzero(genome.gates), scored] = slopes = head.coef_.T / spreads[:, None]
    coefficients[-1, scored] = head.intercept_ - centres @ slopes
    return coefficients
