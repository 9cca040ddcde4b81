"""Scored genomes as the user's functions see them. Nothing is built or computed until it is asked for."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cached_property, partial
from typing import Any

import numpy as np

from pymoo_trees.kernels.runtime.workspace import ERROR, TRAIN_ERROR
from pymoo_trees.results.model import Model
from pymoo_trees.scoring.kernel_calls import Results
from pymoo_trees.trees.genome import Genome

_VALUES_AT_ONCE = 2**19


class Candidates:
    def __init__(self, scorer: Any, genomes: Sequence[Genome], results: Results) -> None:
        self.scorer = scorer
        self._genomes = genomes
        self._results = results
        self._errors = results.measured[:, ERROR].copy()  # the kernels', which a user's loss replaces
        self._at_hand: dict[int, np.ndarray] = {}

    @cached_property
    def sound(self) -> list[int]:
        """The places of those that did not fail."""
        return np.flatnonzero(np.isfinite(self._errors)).tolist()

    def each(self, make: Callable[[int], Model]) -> list[Model | None]:
        models: list[Model | None] = [None] * len(self._genomes)
        for at in self.sound:
            models[at] = make(at)
        return models

    def model(self, at: int) -> Model:
        error, train_error = self._results.measured[at, [ERROR, TRAIN_ERROR]].tolist()
        return self.scorer.model(self._genomes[at], self._coefficients(at), error, train_error)

    def lazy_model(self, at: int) -> Model:
        model = _LazyModel.__new__(_LazyModel)
        model.build = partial(self.model, at)
        model.predictions = partial(self._predictions, at)
        return model

    def values(self, at: int) -> np.ndarray:
        """One's results on the training rows. The same call computes those of the next few."""
        if at not in self._at_hand:
            scorer = self.scorer
            start = self.sound.index(at)
            n_values = len(scorer.rows) * self._weights(at).shape[1]
            some = self.sound[start : start + max(1, _VALUES_AT_ONCE // n_values)]
            weights = np.array([self._weights(each) for each in some])
            sums = scorer.sums([self._genomes[each] for each in some], weights, len(scorer.rows))
            self._at_hand = dict(zip(some, sums, strict=True))
        return self.scorer.in_user_order(self._at_hand[at])

    def _predictions(self, at: int) -> np.ndarray:
        return self.scorer.targets.predictions(self.values(at))

    def _coefficients(self, at: int) -> np.ndarray | None:
        if not self.scorer.has_linear_model:
            return None
        return self.scorer.targets.coefficients(self._results.coefficients[at], self._errors[at])

    def _weights(self, at: int) -> np.ndarray:
        coefficients = self._coefficients(at)
        n_trees = self.scorer.engine.n_trees
        return np.eye(n_trees + 1, n_trees) if coefficients is None else coefficients


class _LazyModel(Model):
    """It becomes a `Model` when anything but its training predictions is read."""

    build: Callable[[], Model]

    def _become_model(self) -> None:
        vars(self).update(vars(vars(self).pop("build")()) | vars(self))
        self.__class__ = Model  # type: ignore[assignment]

    def __getattr__(self, name: str) -> Any:
        self._become_model()
        return getattr(self, name)

    def __reduce_ex__(self, protocol: Any) -> Any:
        self._become_model()
        return self.__reduce_ex__(protocol)
