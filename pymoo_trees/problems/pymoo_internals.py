"""All that relies on what pymoo does not document, which is why its version has an upper limit."""

import copy
import logging
from collections.abc import Iterable, Mapping
from functools import cache
from itertools import repeat
from typing import Any

import numpy as np
from pymoo.constraints.adaptive import AdaptiveConstraintHandling
from pymoo.core.individual import Individual, calc_cv
from pymoo.core.population import Population

EVALUATION_METHODS = ("evaluate", "do", "_evaluate_vectorized", "_format_dict", "_evaluate")  # of a problem

_NOTHING: Mapping[str, Any] = {}


class _LightIndividual(Individual):
    """It shares the blank values that pymoo makes anew for each individual."""

    data: dict[str, Any]
    evaluated: set[str]

    def __init__(self, X: np.ndarray | None = None, data: Mapping[str, Any] = _NOTHING) -> None:
        self._X = X
        self.data = {**data}
        self.evaluated = set()


for _name, _blank in vars(Individual()).items():
    setattr(_LightIndividual, _name, _blank)


class LightPopulation(Population):
    """A population that is quick to stamp with its generation, as pymoo does twice."""

    def set(self, *args: Any, **kwargs: Any) -> Any:
        if kwargs or len(args) != 2 or args[0] not in ("n_gen", "n_iter") or not isinstance(args[1], int):
            return super().set(*args, **kwargs)
        key, value = args
        for member in self.tolist():
            member.data[key] = value
        return self


def light_population(X: np.ndarray, data: Iterable[Mapping[str, Any]]) -> Population:
    members: Iterable[Any] = map(_LightIndividual, X, data or repeat(_NOTHING))
    return np.fromiter(members, object).view(LightPopulation)


def set_scores(members: list[Any], F: Any, G: Any, violations: Any, names: set[str]) -> None:
    for member, objectives, constraints, violation in zip(members, F, G, violations, strict=True):
        member._F = objectives
        member._G = constraints
        member._CV = violation
        member.evaluated |= names


def own_scores(member: Any) -> tuple[np.ndarray, float]:
    """An individual's objectives and violation, as they were before any wrapper folded the one into the other."""
    if "__F__" not in member.data:
        return member.F, float(member.CV[0])
    return member.data["__F__"], float(calc_cv(member.data["__G__"], member.data["__H__"]))


def layers(problem: Any) -> list[Any]:
    """A problem and any that it wraps. pymoo's wrappers are copies that leave evaluation to the original."""
    return [problem, *layers(problem.__object__)] if hasattr(problem, "__object__") else [problem]


def copy_layers(problem: Any) -> Any:
    """A shallow copy of a problem, around one of any that it wraps."""
    twin = copy.copy(problem)
    if hasattr(problem, "__object__"):
        twin.__object__ = twin.__super__ = copy_layers(problem.__object__)
    return twin


def set_up_wrapped(algorithm: Any, problem: Any, **kwargs: Any) -> None:
    """pymoo's adaptive constraint handling never sets up the algorithm within it."""
    if isinstance(algorithm, AdaptiveConstraintHandling):
        type(algorithm.__super__)._setup(algorithm, problem, **kwargs)


def skip_first_population(algorithm: Any) -> None:
    algorithm._initialize()
    algorithm.is_initialized = True


def inherits(instance: object, kind: type, *methods: str) -> bool:
    """Whether these methods are still those of `kind`."""
    is_same = all(getattr(type(instance), name) is getattr(kind, name) for name in methods)
    return is_same and vars(instance).keys().isdisjoint(methods)


@cache
def note_fallback(message: str) -> None:
    """Say once, in the log, that a short cut round pymoo's own code could not be taken."""
    logging.getLogger("pymoo_trees").info(message)
