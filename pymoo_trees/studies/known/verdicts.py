"""What a run found, held against the truth."""

from __future__ import annotations

import math
import warnings
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import count
from typing import Any

import numpy as np
import pandas as pd
from scipy.integrate import solve_ivp
from sklearn.metrics import r2_score
from sklearn.multioutput import MultiOutputRegressor
from sklearn.utils import get_tags

from pymoo_trees.dynamics.smoothing import smoothed
from pymoo_trees.errors import InputError
from pymoo_trees.results.dynamics.equations import DynamicsModel, rate_name
from pymoo_trees.results.dynamics.series import Series
from pymoo_trees.results.model import Model
from pymoo_trees.studies.known.draws import Known, System
from pymoo_trees.studies.known.truth import exported, form_of, is_recovered
from pymoo_trees.studies.methods import EstimatorMethod

FOLLOWED = 0.9  # the R² above which equations follow a trajectory
_MOST_CALLS = 10_000  # of an estimator's `predict`, along one trajectory


def recovery(known: Known, estimator: Any, front: Any, model: Model | None) -> tuple[str, dict[str, float]]:
    """The chosen formula, and whether the truth was found. Nothing, if there is none in the data set's own columns."""
    matches = partial(is_recovered, known.truth, rows=known.clean_rows())
    if model is not None:
        is_chosen = matches(model.formula)
        is_any = is_chosen or any(matches(other.formula) for other in front if other is not model)
        return model.in_one_line, {"recovered": float(is_chosen), "recovered_on_front": float(is_any)}
    texts = exported(estimator)
    if not texts:
        return "", {}
    try:
        is_chosen = matches(form_of(texts, known.names))
    except InputError as error:
        warnings.warn(f"The formula cannot be read, so it counts as not recovered: {error}", stacklevel=1)
        is_chosen = False
    return "; ".join(texts), {"recovered": float(is_chosen)}


def training(system: System, method: EstimatorMethod) -> tuple[EstimatorMethod, Any, Any]:
    """A method and the arguments of its `fit`. An ordinary regressor gets the states and their rates from splines."""
    if method.simulates:
        return method, system.X, system.y
    states, slopes = smoothed(Series.of(system.X, system.y))
    rates = pd.DataFrame(slopes, columns=list(map(rate_name, system.names)))
    if len(system.names) > 1 and not get_tags(method.estimator).target_tags.multi_output:
        tune = {f"estimator__{name}": values for name, values in method.tune.items()}
        method = replace(method, estimator=MultiOutputRegressor(method.estimator), tune=tune)
    return method, pd.DataFrame(states, columns=list(system.names)), rates.squeeze(axis="columns")


def following(system: System, predictor: Any, model: Model | None) -> dict[str, float]:
    """R² against the clean trajectories, from the start that was seen and from the others."""
    simulator = predictor if model is None else DynamicsModel.of(model)
    simulate = getattr(simulator, "simulate", None) or partial(_integrated, predictor.predict, system)
    seen, *unseen = (_score(simulate, system.X, path) for path in system.paths)
    shares = {"follows_seen": float(seen > FOLLOWED), "follows_unseen": float(np.mean(np.greater(unseen, FOLLOWED)))}
    return {"train_score": seen, "test_score": float(np.mean(unseen)), **shares}


def _score(simulate: Callable[..., Any], times: np.ndarray, path: np.ndarray) -> float:
    with suppress(InputError, ArithmeticError), np.errstate(all="ignore"):
        found = np.asarray(simulate(times, path[0]), float)
        if found.size == path.size and (abs(found) < 1e150).all():
            moving = np.ptp(path, axis=0) > 0
            return float(r2_score(path[:, moving], found.reshape(path.shape)[:, moving]))
    return -math.inf


def _integrated(predict: Callable[[Any], Any], system: System, times: np.ndarray, start: np.ndarray) -> np.ndarray:
    """The tolerance is loose, since the rates of a forest jump."""
    calls = count()

    def rates(_: float, state: np.ndarray) -> np.ndarray:
        if next(calls) > _MOST_CALLS or not (abs(state) < 1e30).all():
            raise FloatingPointError
        return np.ravel(predict(pd.DataFrame([state], columns=list(system.names))))

    floors = 1e-4 * system.paths.std(axis=(0, 1)) + 1e-300
    return np.transpose(solve_ivp(rates, times[[0, -1]], start, t_eval=times, rtol=1e-4, atol=floors).y)
