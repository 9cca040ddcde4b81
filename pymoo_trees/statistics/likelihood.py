"""Each loss, with its link and its derivatives. `kernels/solve/likelihood.py` has the compiled twins."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from numbers import Real
from typing import Any, ClassVar

import numpy as np

from pymoo_trees.errors import InputError, unknown

LossChoice = str | Callable[[np.ndarray, np.ndarray], Any]

_HUBER_SHARE = 0.15  # of the target's median absolute deviation
LEAST_RATIO = 1e-6  # of a prediction to its target; below it, the relative loss goes on as a parabola


@dataclass(frozen=True)
class Likelihood:
    """How the rows scatter about a prediction. With a `link`, the trees give its "log" or its "logit"."""

    name: ClassVar[str]
    link: ClassVar[str] = "identity"
    degree: ClassVar[int] = 2  # a miss twice as large costs 2**degree times as much
    is_robust: ClassVar[bool] = False

    def losses(self, y: np.ndarray, predictions: np.ndarray) -> Any:
        """The loss of each row."""
        raise NotImplementedError

    def curvatures(self, y: np.ndarray, predictions: np.ndarray) -> np.ndarray:
        """Each row's weight in the least squares that stands in for this loss near these predictions."""
        raise NotImplementedError

    def gradients(self, y: np.ndarray, predictions: np.ndarray) -> np.ndarray:
        """The derivative of each row's loss by its prediction."""
        return 2 * self.curvatures(y, predictions) * (predictions - y)

    def residuals(self, y: np.ndarray, predictions: np.ndarray) -> np.ndarray:
        """The signed root of each row's loss."""
        return np.copysign(np.sqrt(self.losses(y, predictions)), y - predictions)

    def residual_slopes(self, y: np.ndarray, predictions: np.ndarray) -> Any:
        """How fast each of the `residuals` falls as its prediction rises."""
        exact = -self.gradients(y, predictions) / (2 * self.residuals(y, predictions))
        is_close = abs(predictions - y) <= 1e-6 * abs(y)
        return np.nan_to_num(np.where(is_close, np.sqrt(self.curvatures(y, predictions)), exact))

    def variances(self, predictions: np.ndarray) -> np.ndarray:
        """The noise's variance at each prediction, up to a common factor."""
        return np.ones(np.shape(predictions))

    def check(self, y: np.ndarray) -> None:
        """Refuse targets that this loss cannot describe."""

    def mean(self, y: np.ndarray, predictions: np.ndarray, weights: np.ndarray | None) -> float:
        losses, n_rows = np.asarray(self.losses(y, predictions), float), len(y)
        if losses.ndim and len(losses) == n_rows:
            return float(np.average(losses.reshape(n_rows, -1).mean(axis=1), weights=weights))
        if losses.size != 1:
            raise InputError(f"A loss must return one number, or one for each of {n_rows} rows, not {losses.shape}.")
        if weights is not None:
            raise InputError("With sample weights, a loss must return a number for each row, to be weighted.")
        return losses.item()

    def nats(self, y: np.ndarray, loss: float) -> float:
        """The negative log-likelihood of a mean row, from the mean loss, with the noise's size fitted."""
        return 0.5 * math.log(2 * math.pi * math.e * loss)


@dataclass(frozen=True)
class Squared(Likelihood):
    """Each of several targets counts by its entry in `shares`."""

    name = "squared"
    shares: tuple[float, ...] = (1.0,)

    def losses(self, y: np.ndarray, predictions: np.ndarray) -> Any:
        return ((y - predictions) ** 2).reshape(len(y), -1) @ np.array(self.shares)

    def curvatures(self, y: np.ndarray, predictions: np.ndarray) -> np.ndarray:
        return np.ones(len(y))

    def residuals(self, y: np.ndarray, predictions: np.ndarray) -> np.ndarray:
        return y - predictions

    def residual_slopes(self, y: np.ndarray, predictions: np.ndarray) -> Any:
        return 1.0


@dataclass(frozen=True)
class Relative(Likelihood):
    """Noise in proportion to the value: the gamma deviance, which is close to the squared relative miss."""

    name = "relative"

    def losses(self, y: np.ndarray, predictions: np.ndarray) -> Any:
        ratio, miss = np.maximum(predictions / y, LEAST_RATIO), (predictions - y) / y
        gap = np.maximum(miss, LEAST_RATIO - 1)
        series = gap**2 * (1 - gap * (4 / 3 - 1.5 * gap))  # where the closed form would cancel
        deviance = np.where(abs(gap) < 1e-4, series, 2 * (np.log(ratio) - gap / ratio))
        return deviance + (miss**2 - gap**2) / LEAST_RATIO**2

    def curvatures(self, y: np.ndarray, predictions: np.ndarray) -> np.ndarray:
        return (y * np.maximum(predictions / y, LEAST_RATIO)) ** -2.0

    def variances(self, predictions: np.ndarray) -> np.ndarray:
        return predictions**2

    def check(self, y: np.ndarray) -> None:
        if not y.all():
            raise InputError(f"The loss 'relative' divides by the target, which is 0 in row {np.argmin(y != 0)}.")

    def nats(self, y: np.ndarray, loss: float) -> float:
        return super().nats(y, loss) + float(np.log(abs(y)).mean())


@dataclass(frozen=True)
class Power(Likelihood):
    """Noise whose variance is in proportion to ``(floor + abs(value))**power``, by Wedderburn's (1974) quasi-deviance.

    Like the gamma deviance it fits the mean, but it takes targets of 0 and of either sign.
    """

    name = "power"
    power: float
    floor: float

    def losses(self, y: np.ndarray, predictions: np.ndarray) -> Any:
        seen, foreseen = self.floor + abs(y), self.floor + abs(predictions)
        deviance = self._deviance(seen, foreseen)
        is_opposite = y * predictions < 0
        if is_opposite.any():  # by way of 0
            crossing = 2 * abs(y) * self.floor ** (1 - self.power) * _box_cox(foreseen / self.floor, 1 - self.power)
            both = self._deviance(seen, self.floor) + self._deviance(self.floor, foreseen) + crossing
            deviance = np.where(is_opposite, both, deviance)
        misses = y - predictions
        is_close = abs(misses) < 1e-4 * foreseen  # where the closed form would cancel
        return np.where(is_close, misses**2 / self.variances(predictions + misses / 3), deviance.clip(0))

    def curvatures(self, y: np.ndarray, predictions: np.ndarray) -> np.ndarray:
        return 1 / self.variances(predictions)

    def variances(self, predictions: np.ndarray) -> np.ndarray:
        return (self.floor + abs(predictions)) ** self.power

    def nats(self, y: np.ndarray, loss: float) -> float:
        """The extended quasi-likelihood of Nelder and Pregibon (1987)."""
        return super().nats(y, loss) + 0.5 * self.power * float(np.log(self.floor + abs(y)).mean())

    def _deviance(self, seen: Any, foreseen: Any) -> np.ndarray:
        ratios = seen / foreseen
        parts = ratios * _box_cox(ratios, 1 - self.power) - _box_cox(ratios, 2 - self.power)
        return 2 * foreseen ** (2 - self.power) * parts


def _box_cox(values: np.ndarray, power: float) -> np.ndarray:
    return np.expm1(power * np.log(values)) / power if power else np.log(values)


@dataclass(frozen=True)
class Counts(Likelihood):
    """The prediction alone says how large the noise is. A row's weight is its exposure, or its number of trials."""

    def curvatures(self, y: np.ndarray, predictions: np.ndarray) -> np.ndarray:
        return 1 / np.maximum(self.variances(predictions), 1e-300)

    def saturated_nats(self, y: np.ndarray, sizes: np.ndarray) -> np.ndarray:
        """The negative log-likelihood of each row, of this exposure or so many trials, if it is predicted exactly."""
        raise NotImplementedError


@dataclass(frozen=True)
class Poisson(Counts):
    name, link = "poisson", "log"

    def losses(self, y: np.ndarray, predictions: np.ndarray) -> Any:
        return np.where(predictions >= 0, _count_deviance(y, predictions), np.inf)

    def variances(self, predictions: np.ndarray) -> np.ndarray:
        return predictions

    def check(self, y: np.ndarray) -> None:
        if (y < 0).any():
            raise InputError(f"The loss 'poisson' is for counts, but row {np.argmax(y < 0)} holds {y[y < 0][0]:g}.")
        if not y.any():
            raise InputError("The loss 'poisson' needs at least one count above 0.")

    def saturated_nats(self, y: np.ndarray, sizes: np.ndarray) -> np.ndarray:
        return _exact_count_nats(y * sizes)


@dataclass(frozen=True)
class Binomial(Counts):
    """The target is the share of its row's trials that succeeded."""

    name, link = "binomial", "logit"

    def losses(self, y: np.ndarray, predictions: np.ndarray) -> Any:
        chances = predictions.clip(0, 1 - 1e-16)  # a chance that has been rounded to 1 may still fail
        deviance = _count_deviance(y, chances) + _count_deviance(1 - y, 1 - chances)
        return np.where((predictions >= 0) & (predictions <= 1), deviance, np.inf)

    def variances(self, predictions: np.ndarray) -> np.ndarray:
        return predictions * np.maximum(1 - predictions, 1e-16)

    def check(self, y: np.ndarray) -> None:
        is_beyond = (y < 0) | (y > 1)
        if is_beyond.any():
            raise InputError(
                f"The loss 'binomial' is for shares from 0 to 1, but row {is_beyond.argmax()} holds"
                f" {y[is_beyond][0]:g}. Divide counts by their trials, and give those as sample_weight."
            )
        if not y.any() or (y == 1).all():
            raise InputError("The loss 'binomial' needs at least one success and one failure.")

    def saturated_nats(self, y: np.ndarray, sizes: np.ndarray) -> np.ndarray:
        return _exact_count_nats(y * sizes) + _exact_count_nats((1 - y) * sizes) - _exact_count_nats(sizes)


def _count_deviance(y: np.ndarray, means: np.ndarray) -> np.ndarray:
    with np.errstate(all="ignore"):
        return np.maximum(2 * (np.where(y > 0, y * np.log1p((y - means) / means), 0.0) - (y - means)), 0.0)


def _exact_count_nats(counts: np.ndarray) -> np.ndarray:
    from scipy.special import gammaln, xlogy

    return counts - xlogy(counts, counts) + gammaln(counts + 1)


@dataclass(frozen=True)
class Huber(Likelihood):
    """The square up to a miss of `delta`, and a straight line beyond it."""

    name, is_robust = "huber", True
    delta: float

    def losses(self, y: np.ndarray, predictions: np.ndarray) -> Any:
        miss = abs(y - predictions)
        return np.where(miss > self.delta, self.delta * (2 * miss - self.delta), miss**2)

    def curvatures(self, y: np.ndarray, predictions: np.ndarray) -> np.ndarray:
        return self.delta / np.maximum(abs(y - predictions), self.delta)

    def nats(self, y: np.ndarray, loss: float) -> float:
        return super().nats(y, max(loss, (loss / (2 * self.delta)) ** 2))  # far out, the loss is linear in the noise


@dataclass(frozen=True)
class Quantile(Likelihood):
    """The pinball loss at this `level`."""

    name, degree, is_robust = "quantile", 1, True
    level: float = 0.5

    def losses(self, y: np.ndarray, predictions: np.ndarray) -> Any:
        return abs(y - predictions) * self._slopes(y, predictions)

    def curvatures(self, y: np.ndarray, predictions: np.ndarray) -> np.ndarray:
        return self._slopes(y, predictions) / np.maximum(2 * abs(y - predictions), 1e-300)

    def nats(self, y: np.ndarray, loss: float) -> float:
        return 1 + math.log(loss / (self.level * (1 - self.level)))

    def _slopes(self, y: np.ndarray, predictions: np.ndarray) -> Any:
        return np.where(y > predictions, self.level, 1 - self.level)


@dataclass(frozen=True)
class Absolute(Quantile):
    name = "absolute"

    def nats(self, y: np.ndarray, loss: float) -> float:
        return super().nats(y, loss / 2)

    def _slopes(self, y: np.ndarray, predictions: np.ndarray) -> Any:
        return 1.0


@dataclass(frozen=True)
class Custom(Likelihood):
    """A user's function of the targets and the predictions. Nothing is known of its derivatives."""

    name = "custom"
    function: Callable[[np.ndarray, np.ndarray], Any]

    def losses(self, y: np.ndarray, predictions: np.ndarray) -> Any:
        return self.function(y, predictions)


@dataclass(frozen=True)
class ClassLikelihood(Likelihood):
    """The targets are labels, and the predictions are the probabilities of `classes`."""

    link = "softmax"
    classes: np.ndarray


class ErrorRate(ClassLikelihood):
    name = "error_rate"

    def losses(self, y: np.ndarray, predictions: np.ndarray) -> Any:
        return self.classes[predictions.argmax(axis=1)] != y


class LogLoss(ClassLikelihood):
    name = "log_loss"

    def losses(self, y: np.ndarray, predictions: np.ndarray) -> Any:
        return -np.log((predictions * (y[:, None] == self.classes)).sum(axis=1) + 1e-100)

    def nats(self, y: np.ndarray, loss: float) -> float:
        return loss


class Brier(ClassLikelihood):
    name = "squared"

    def losses(self, y: np.ndarray, predictions: np.ndarray) -> Any:
        return ((predictions - (y[:, None] == self.classes)) ** 2).mean(axis=1)


REGRESSION_LOSSES = {kind.name: kind for kind in (Squared, Absolute, Huber, Quantile, Relative, Poisson, Binomial)}
CLASSIFICATION_LOSSES = {kind.name: kind for kind in (ErrorRate, LogLoss, Brier)}


def for_numbers(choice: LossChoice, y: np.ndarray, weights: np.ndarray | None = None, level: float = 0.5) -> Likelihood:
    """The likelihood that a user's `loss` names, scaled to these targets."""
    if not (isinstance(level, Real) and 0 < level < 1):
        raise InputError(f"quantile must lie between 0 and 1, not {level!r}.")
    if callable(choice):
        return Custom(choice)
    kind = _named(choice, REGRESSION_LOSSES)
    if kind is Squared:
        variances = spreads_of(y, weights) ** 2
        return Squared(tuple((variances.mean() / variances / len(variances)).tolist()))
    if y.ndim > 1:
        raise InputError(f"The loss {choice!r} takes one target. Fit each target on its own.")
    settings = {Huber: (_HUBER_SHARE * typical_deviation(y, weights),), Quantile: (level,)}.get(kind, ())
    likelihood = kind(*settings)
    likelihood.check(y)
    return likelihood


def for_labels(choice: LossChoice, classes: np.ndarray) -> Likelihood:
    return Custom(choice) if callable(choice) else _named(choice, CLASSIFICATION_LOSSES)(classes)


def spreads_of(y: np.ndarray, weights: np.ndarray | None) -> np.ndarray:
    """Each target's standard deviation, or 1 if it is constant."""
    targets = y.reshape(len(y), -1)
    centres = np.average(targets, axis=0, weights=weights)
    spreads = np.sqrt(np.average((targets - centres) ** 2, axis=0, weights=weights))
    return np.where((np.ptp(targets, axis=0) > 0) & (spreads > 0), spreads, 1.0)


def typical_deviation(y: np.ndarray, weights: np.ndarray | None) -> float:
    """A scale that outliers do not set."""
    return float(np.median(abs(y - np.median(y))) or spreads_of(y, weights)[0])


def _named(choice: object, kinds: dict[str, Any]) -> Any:
    if not (isinstance(choice, str) and choice in kinds):
        raise unknown("loss", choice, kinds)
    return kinds[choice]
