"""The steps of a fit. They need nothing of scikit-learn, which takes as long to import as a short search to run."""

from __future__ import annotations

import copy
import warnings
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np

from pymoo_trees.algorithms.islands import Runner
from pymoo_trees.algorithms.presets import Preset
from pymoo_trees.errors import InputError
from pymoo_trees.estimators import settings, snapshot
from pymoo_trees.estimators.checkpoint import Checkpoint
from pymoo_trees.estimators.filters import filters_restored
from pymoo_trees.estimators.rows import Rows, check_rows, dates_of, set_aside
from pymoo_trees.estimators.search import FitRun
from pymoo_trees.estimators.snapshot import Job, Snapshot
from pymoo_trees.formula.columns import Table
from pymoo_trees.kernels.runtime.jit import on_compile
from pymoo_trees.results.front import Front
from pymoo_trees.results.model import Model


class TableSearch:
    """A subclass stores the parameters, checks the target and builds the problem."""

    _presets: ClassVar[Mapping[str, Preset]]
    _snapshot: Snapshot
    runner: Runner | None
    max_time: float | None
    verbose: int
    warm_start: bool
    checkpoint: Any
    random_state: Any
    validation_fraction: float

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Search for a front and choose a model. Ctrl-C or an alarm keeps the front so far, and then raises."""
        return self._fit(X, y, sample_weight)

    def _fit(self, X: Any, y: Any, sample_weight: Any, **noise: Any) -> Self:
        preset = settings.resolve_preset(self, self._presets)
        search = FitRun(self.max_time, self.verbose)
        rows = self._rows(X, y, sample_weight, **noise)
        validation = None
        earlier = getattr(self, "_snapshot", None) if self.warm_start else None
        file = None if self.checkpoint is None else Checkpoint(self.checkpoint)
        seed = settings.draw_seed(self.random_state, earlier.seed if earlier else file.seed if file else None)
        if preset.select == "validation":
            share = self.validation_fraction
            rows, validation = set_aside(rows, share, self._strata(rows.y), seed, self._units(rows), dates_of(rows))

        with on_compile(search.note_compiling):
            problem = self._problem(rows, preset)
            algorithm = settings.build_algorithm(self, preset, problem, seed)
            job = snapshot.describe_job(self, preset, problem, rows.weights, rows.sigma, rows.groups)
            if earlier:
                if file:
                    file.check_job(Job(earlier.job, job.earlier))  # it is about to be overwritten
                snapshot.warm_start(earlier, algorithm, job)
            elif file:
                file.resume(algorithm, job)
            models = search.run(algorithm, partial(file.write, algorithm, job) if file else None)
            front = Front(list(map(self._finished, models)))

        def finish() -> None:
            self._loss = problem.loss
            self._primitives = problem.space.primitives
            if validation is not None:
                self._validate(front, validation)
            self.model_ = front.best(preset.select)
            self.front_ = front
            self.history_ = algorithm.callback
            self.stop_reason_ = search.stop_reason
            self.n_evals_ = int(algorithm.evaluator.n_eval)
            self.n_gen_ = max(0, algorithm.n_gen - 2)
            self._snapshot = snapshot.take(algorithm, job, exact=search.interrupt is None)
            self._note_columns(Table(rows.X))

        try:
            finish()
        except InputError:
            raise
        except BaseException as interrupt:  # a signal may come this late too
            search.note_interrupt(interrupt)
            with suppress(Exception):
                finish()
        if search.interrupt is not None:
            raise search.interrupt
        return self

    @property
    def loss_name(self) -> str:
        """The loss of the last fit, which may be the preset's."""
        return self._loss.name

    def front_errors(self, X: Any, y: Any, sample_weight: Any = None, *, sigma: Any = None) -> list[float]:
        """The loss on these rows of each member of the front."""
        return self._errors(self.front_, self._rows(X, y, sample_weight, sigma))

    def check_settings(self) -> None:
        """Refuse what `fit` would refuse on any table, by setting a search up on a stand-in."""
        probe = copy.copy(self)
        for name in "constraints", "start", "template", "units", "target_units":  # these name the real table's columns
            setattr(probe, name, None)
        vars(probe)["threshold"] = 0.5  # it may name a class
        preset = settings.resolve_preset(probe, self._presets)
        problem = probe._problem(self._stand_in(), preset)
        settings.build_algorithm(probe, preset, problem, seed=0)

    def _stand_in(self) -> Rows:
        return check_rows(np.eye(8), np.arange(8) % 2 + 1, None)

    def _rows(self, X: Any, y: Any, sample_weight: Any, sigma: Any = None) -> Rows:
        if y is None:
            raise InputError(f"{type(self).__name__} requires y to be passed, but the target y is None.")
        return self._weighted(check_rows(X, self._target(y), sample_weight, sigma)).without_zero_weights()

    def _target(self, y: Any) -> Any:
        raise NotImplementedError

    def _problem(self, rows: Rows, preset: Preset) -> Any:
        raise NotImplementedError

    def _weighted(self, rows: Rows) -> Rows:
        return rows

    def _finished(self, model: Model) -> Model:
        return model

    def _strata(self, y: Any) -> np.ndarray:
        return np.zeros(len(y), int)

    def _units(self, rows: Rows) -> np.ndarray | None:
        """A number for each row, if some rows must be drawn or set aside together."""
        return None

    def _errors(self, models: Sequence[Model], rows: Rows) -> list[float]:
        """Each model's loss on these rows. One that is not finite on them gets infinity."""
        models[0].inputs.check_gaps(rows.X, {name for model in models for name in model.features})
        with filters_restored(), np.errstate(all="ignore"):
            warnings.filterwarnings("ignore", "The formula is not finite", RuntimeWarning)
            errors = [self._error(model, rows) for model in models]
        return np.nan_to_num(errors, nan=np.inf, posinf=np.inf).tolist()

    def _error(self, model: Model, rows: Rows) -> float:
        if model.classes is not None:
            return self._loss.mean(np.ravel(rows.y), model.predict_proba(rows.X), rows.weights)
        predictions = model.predict(rows.X)
        return self._loss.mean(np.asarray(rows.y, float).reshape(predictions.shape), predictions, rows.loss_weights)

    def _validate(self, front: Front, rows: Rows) -> None:
        for model, error in zip(front, self._errors(front, rows), strict=True):
            model.validation_error = error

    def _note_columns(self, table: Table) -> None:
        self.n_features_in_ = table.n_columns
        self.__dict__.pop("feature_names_in_", None)
        if table.is_frame and all(isinstance(label, str) for label in table.data.columns):
            self.feature_names_in_ = np.array(table.data.columns, object)
