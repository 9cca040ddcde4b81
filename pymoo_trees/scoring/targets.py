"""The targets as kernels see them, and the way back from the kernels' results to the user's units."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from scipy.special import softmax

from pymoo_trees.kernels.solve.likelihood import compiled_loss, loss_settings
from pymoo_trees.kernels.solve.ridge import SHARPNESS
from pymoo_trees.scoring.search_settings import SearchSettings
from pymoo_trees.scoring.training_rows import TrainingRows
from pymoo_trees.statistics.likelihood import Likelihood, spreads_of, typical_deviation
from pymoo_trees.trees.nodes import MAX_TREES

_EXACT = 1e-15  # an error below this share of a constant model's is rounding
_LOGIT_RANGE = 10.0  # from a share of about 1% to 99%
_USUAL_PEAK = 10.0  # a target's largest magnitude over its median one, unless it spans decades


class Targets:
    """`columns` and `settings` go to the kernels, and `fields` to each `Model`.

    An error of the kernels, times `error_unit`, is the user's. Below `negligible_error` it counts as 0.
    """

    loss: Likelihood
    columns: np.ndarray
    settings: dict[str, Any]
    fields: dict[str, Any]
    error_unit, negligible_error = 1.0, -math.inf
    has_intercept = True

    def guards(self, decades: float, settings: SearchSettings) -> dict[str, float]:
        """What spans are measured in, on a table whose columns span so many decades between them."""
        return {"target_range": max(np.ptp(self.columns, axis=0).max(), 1.0)}

    def coefficients(self, fitted: np.ndarray, error: float) -> np.ndarray:
        """The kernels' row for each tree, and then the intercepts, as a model holds them."""
        raise NotImplementedError

    def predictions(self, results: np.ndarray) -> np.ndarray:
        """From a model's values or class scores on the training rows."""
        raise NotImplementedError

    def mean_loss(self, results: np.ndarray) -> float:
        raise NotImplementedError


class NumberTargets(Targets):
    """Each is held as ``(y - centre) / spread``."""

    def __init__(
        self, rows: TrainingRows, names: tuple[str, ...], has_intercept: bool = True, is_fixed: bool = False
    ) -> None:
        """`is_fixed` says that a template stands in place of the linear model."""
        self._rows, self.fields, self.has_intercept = rows, {"targets": names}, has_intercept and not is_fixed
        self.loss = loss = rows.observations.likelihood
        targets = rows.y.reshape(len(rows), -1)
        ranges = np.ptp(targets, axis=0)
        if not (compiled := compiled_loss(loss)).is_scaled:
            self.centres, self.spreads = np.zeros(len(names)), np.ones(len(names))
        elif loss.is_robust:  # outliers must not set the scale
            self.centres = np.median(targets, axis=0)
            self.spreads = np.array([1.5 * typical_deviation(rows.y, rows.weights)])
        else:
            self.centres = np.where(ranges > 0, np.average(targets, axis=0, weights=rows.weights), targets[0])
            self.spreads = spreads_of(rows.y, rows.weights)
        if is_uncentred := not (compiled.is_centred and self.has_intercept):
            self.centres = np.zeros(len(names))
        self.columns, variances = (targets - self.centres) / self.spreads, self.spreads**2
        self.error_unit, self.settings = compiled.error_unit(self.spreads), loss_settings(loss, self.spreads[0])
        self.negligible_error = _EXACT ** (loss.degree / 2) * self.error_unit
        self.settings |= {"n_targets": len(names), "target_variances": np.pad(variances, (0, MAX_TREES - len(names)))}
        self.settings |= {"lacks_intercept": not (has_intercept or is_fixed), "unshifted": is_uncentred}
        self._rounding = _EXACT**0.5 * self.spreads  # an exact fit's intercept is 0 if it is below this
        if loss.name == "relative":
            self._rounding = _EXACT**0.5 * np.sqrt(loss.variances(targets).min(axis=0))
        if loss.link == "log":  # the parameter stands in for a count of 0
            self.settings |= {"parameter": min(targets[targets > 0].min() / 2, targets.mean())}
            self.negligible_error *= targets.mean()
        if loss.link == "logit":  # and here for a share of 0
            trials = rows.observations.mean_weight / rows.observations.noise.count_unit
            self.settings |= {"parameter": 0.5 / (1 + max(trials, 1.0))}
        if is_fixed:  # it is scored as it stands, like a loss that is not left-one-out
            self.settings |= {"is_reweighted": True, "is_smooth": compiled.rounds is not None}
            self.settings |= {"outer_coefficient": 1 / self.spreads[0]}
        if compiled.rounds is not None:
            self.settings |= {"reweightings": compiled.rounds}

    def guards(self, decades: float, settings: SearchSettings) -> dict[str, float]:
        """Where the columns and the target span decades, no row lies near the corner at which a law peaks.

        So the target's range is widened by as much again as its peak stands above its median.
        """
        if self.loss.link == "logit":
            return {"target_range": _LOGIT_RANGE}
        sizes = abs(self._rows.y[self._rows.y != 0])
        peak = sizes.max() / np.median(sizes) if len(sizes) and self._rows.y.ndim == 1 else 1.0
        slack = float(np.clip(peak / _USUAL_PEAK, 1.0, 10 ** min(decades, 100)))
        if self.loss.link != "log":
            return {"target_range": slack * super().guards(decades, settings)["target_range"]}
        span = max(float(np.ptp(np.log(self.columns.clip(self.settings["parameter"])))), 1.0)
        return {"target_range": span, "ceiling": math.log(settings.widest_span * slack * sizes.max()) + span}

    def coefficients(self, fitted: np.ndarray, error: float) -> np.ndarray:
        coefficients = fitted * self.spreads
        coefficients[-1] += self.centres
        if not error:
            coefficients[-1, abs(coefficients[-1]) < self._rounding] = 0.0
        return coefficients

    def predictions(self, results: np.ndarray) -> np.ndarray:
        return results.reshape(self._rows.y.shape)

    def mean_loss(self, results: np.ndarray) -> float:
        return self.loss.mean(self._rows.y, self.predictions(results), self._rows.weights)


class LabelTargets(Targets):
    """One column of codes. A linear model needs a score for each class or, with two classes, only the second's."""

    def __init__(self, rows: TrainingRows, name: str, classes: np.ndarray, loss: Likelihood) -> None:
        self._rows, self._classes, self.loss = rows, classes, loss
        self.columns, self.fields = rows.y[:, None].astype(float), {"targets": (name,), "classes": classes}
        self.settings = loss_settings(loss)
        self.settings |= {"n_classes": len(classes), "n_targets": len(classes) if len(classes) > 2 else 1}

    def coefficients(self, fitted: np.ndarray, error: float) -> np.ndarray:
        return SHARPNESS * fitted if len(self._classes) > 2 else SHARPNESS * fitted * [0, 2]

    def predictions(self, results: np.ndarray) -> np.ndarray:
        return self._classes[results.argmax(axis=1)]

    def mean_loss(self, results: np.ndarray) -> float:
        return self.loss.mean(self._classes[self._rows.y], softmax(results, axis=1), self._rows.weights)
