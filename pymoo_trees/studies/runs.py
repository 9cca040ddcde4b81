"""One run: a method on a data set with a seed, measured into a record of plain data."""

import math
import platform
import time
import traceback
import warnings
from dataclasses import dataclass
from functools import cache
from importlib import metadata
from typing import Any

import numpy as np
import pandas as pd
from pymoo.algorithms.moo.moead import MOEAD
from pymoo.algorithms.moo.rvea import RVEA
from pymoo.optimize import minimize
from pymoo.termination.max_eval import MaximumFunctionCallTermination
from sklearn.base import clone
from sklearn.compose import ColumnTransformer
from sklearn.impute import SimpleImputer
from sklearn.metrics import r2_score
from sklearn.model_selection import GridSearchCV, GroupKFold
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler
from sklearn.utils.validation import has_fit_parameter

from pymoo_trees import __version__
from pymoo_trees.results.front import Front
from pymoo_trees.results.history import History
from pymoo_trees.results.storage.json_files import to_document
from pymoo_trees.studies.known import verdicts
from pymoo_trees.studies.known.draws import Known, System
from pymoo_trees.studies.methods import AlgorithmMethod, EstimatorMethod, Method
from pymoo_trees.studies.records import front_record, history_record, prediction_error
from pymoo_trees.studies.sources import Dataset

_PACKAGES = ("pymoo", "numpy", "numba", "scipy", "scikit-learn", "pandas", "sympy", "numexpr")


@dataclass(frozen=True, eq=False)
class Run:
    dataset_name: str
    method_name: str
    seed: int
    dataset: Dataset
    method: Method

    def __call__(self) -> dict[str, Any]:
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("default")
            try:
                measured = _measure(self.dataset.drawn(self.seed), self.method, self.seed)
            except (Exception, SystemExit) as error:
                return self.failure(error)
        notes = dict.fromkeys(f"{note.category.__name__}: {note.message}" for note in caught)
        return self._header("ok") | {"warnings": list(notes)[:10]} | measured

    def failure(self, error: BaseException) -> dict[str, Any]:
        cause = " ".join(f"{type(error).__name__}: {error}".split())
        return self._header("failed") | {"cause": cause[:1000], "traceback": "".join(traceback.format_exception(error))}

    def _header(self, status: str) -> dict[str, Any]:
        names = {"dataset": self.dataset_name, "method": self.method_name, "seed": self.seed}
        return names | {"status": status, "settings": self.method.settings, "versions": versions()}


@cache
def versions() -> dict[str, str]:
    ours = {"python": platform.python_version(), "pymoo-trees": __version__}
    return ours | {name: metadata.version(name) for name in _PACKAGES}


@dataclass
class _Fitted:
    predictor: Any
    front: Any = None
    model: Any = None
    history: History | None = None
    n_evals: int | None = None
    tuned: dict[str, Any] | None = None
    prepare: Any = None  # the fitted steps in front of the trees


def _measure(dataset: Dataset, method: Method, seed: int) -> dict[str, Any]:
    train, test = (None, None) if dataset.problem else dataset.split(seed)
    started = time.perf_counter(), time.process_time()
    if isinstance(method, EstimatorMethod) and isinstance(dataset, System):
        fitted = _fit(*verdicts.training(dataset, method), seed)
    elif isinstance(method, EstimatorMethod):
        assert train is not None
        fitted = _fit(method, *dataset.rows(train), seed, dataset.groups_of(train))
    else:
        fitted = _search(method, method.search.problem(dataset, train), seed)
    measures: dict[str, Any] = {
        "seconds": time.perf_counter() - started[0],
        "cpu_seconds": time.process_time() - started[1],
        "n_evals": fitted.n_evals,
    }
    record: dict[str, Any] = {"measures": measures}
    if fitted.tuned:
        record["tuned"] = str(fitted.tuned)
    if isinstance(dataset, Known):
        model = fitted.model if fitted.prepare is None else None  # else its formula is of other columns
        record["formula"], recovered = verdicts.recovery(dataset, fitted.predictor, fitted.front, model)
        measures |= recovered
        if isinstance(dataset, System):
            measures |= verdicts.following(dataset, fitted.predictor, model)
            if model is not None:  # methods measure their errors on different things, so fronts cannot be compared
                measures |= {"size": model.size, "formula_size": model.formula_size}
                record["models"] = to_document(fitted.front)
            return record

    test_rows = None
    if train is not None and test is not None:
        test_rows = dataset.rows(test)
        for side, (X, y) in (("train", dataset.rows(train)), ("test", test_rows)):
            predicted = np.asarray(fitted.predictor.predict(X)).reshape(np.shape(y))
            measures[f"{side}_error"] = error = prediction_error(dataset.task, y, predicted)
            if dataset.task == "classification":
                measures[f"{side}_score"] = 1 - error
            elif math.isfinite(error):
                measures[f"{side}_score"] = r2_score(y, predicted)
            else:
                measures[f"{side}_score"] = -math.inf
                warnings.warn(f"Some predictions are NaN or overflow, so {side}_score is -inf.", stacklevel=1)
        if fitted.prepare is not None:
            test_rows = fitted.prepare.transform(test_rows[0]), test_rows[1]
    if fitted.front is not None and fitted.history is not None:
        model = fitted.model
        # A simulation has no error, so its first objective stands in.
        error = next(iter(model.objectives.values())) if math.isnan(model.error) else model.error
        measures |= {"size": model.size, "formula_size": model.formula_size, "error": error}
        own_axes = isinstance(method, AlgorithmMethod)
        record |= front_record(fitted.front, model, dataset.task, test_rows, own_axes)
        record |= history_record(fitted.history, record["axes"])
    return record


def _fit(method: EstimatorMethod, X: Any, y: Any, seed: int, groups: Any = None) -> _Fitted:
    estimator = clone(method.estimator)
    unset = [name for name, value in estimator.get_params().items() if name.endswith("random_state") and value is None]
    estimator.set_params(**dict.fromkeys(unset, seed))
    takes_groups = groups is not None and has_fit_parameter(estimator, "groups")
    extras = {"method__groups": groups} if takes_groups else {}
    prefix = ""
    if method.preprocess or takes_groups:
        preparation = [("prepare", _preparation(X))] if method.preprocess else []
        estimator = Pipeline([*preparation, ("method", estimator)])
        prefix = "method__"
    tuned = None
    if method.tune:
        grid = {prefix + name: list(values) for name, values in method.tune.items()}
        search = GridSearchCV(estimator, grid, cv=None if groups is None else GroupKFold())
        search.fit(X, y, groups=groups, **extras)
        estimator = search.best_estimator_
        tuned = {name: search.best_params_[prefix + name] for name in method.tune}
    else:
        estimator.fit(X, y, **extras)

    trees = estimator
    prepare = None
    if isinstance(estimator, Pipeline):
        trees = estimator[-1]
        prepare = estimator[:-1] if len(estimator) > 1 else None
    if not isinstance(getattr(trees, "history_", None), History):
        return _Fitted(estimator, tuned=tuned)
    return _Fitted(estimator, trees.front_, trees.model_, trees.history_, trees.n_evals_, tuned, prepare)


def _times_as_numbers(X: Any) -> pd.DataFrame:
    def seconds(column: pd.Series) -> pd.Series:
        if column.dtype.kind == "M":
            column = column - pd.Timestamp(0, tz=column.dt.tz)
        return column.dt.total_seconds() if column.dtype.kind == "m" else column

    return pd.DataFrame({name: seconds(column) for name, column in pd.DataFrame(X).items()})


def _preparation(X: Any) -> ColumnTransformer:
    """Fill gaps, standardise numbers and one-hot encode the rest, all learnt from the training rows."""
    numeric = np.array([dtype.kind in "iufbmM" for dtype in pd.DataFrame(X).dtypes])
    numbers = make_pipeline(FunctionTransformer(_times_as_numbers), SimpleImputer(strategy="median"), StandardScaler())
    labels = OneHotEncoder(handle_unknown="ignore", sparse_output=False)
    return ColumnTransformer([("numbers", numbers, numeric), ("labels", labels, ~numeric)])


def _search(method: AlgorithmMethod, problem: Any, seed: int) -> _Fitted:
    algorithm = method.build(problem)
    history = History()
    budget = method.search.n_evals
    assert budget is not None
    termination: Any = _Budget(budget)
    if isinstance(algorithm, RVEA):  # it would turn a budget into generations, one too few
        termination = ("n_gen", 1 + (budget - algorithm.pop_size) // algorithm.n_offsprings)
    result = minimize(problem, algorithm, termination, seed=seed, callback=history, copy_algorithm=False)
    front = Front.from_result(result)
    model = front.best()
    return _Fitted(model, front, model, history, int(result.algorithm.evaluator.n_eval))


class _Budget(MaximumFunctionCallTermination):
    """pymoo finishes the generation that crosses the budget, which favours large populations. This never crosses."""

    def _update(self, algorithm: Any) -> float:
        left = self.n_max_evals - algorithm.evaluator.n_eval
        if isinstance(algorithm, MOEAD) and left < algorithm.pop_size:  # its generations cannot be cut short
            return 1.0
        if 0 < left < (getattr(algorithm, "n_offsprings", None) or 0):
            algorithm.n_offsprings = left
        return super()._update(algorithm)
