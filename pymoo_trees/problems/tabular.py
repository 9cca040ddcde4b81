"""What regression and classification share: scoring genomes on a table, and turning the last ones into a front."""

from __future__ import annotations

import math
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

import joblib
import numpy as np
from pymoo.util.nds.non_dominated_sorting import NonDominatedSorting

from pymoo_trees.errors import InputError, check_integer
from pymoo_trees.kernels.runtime.engine import Engine, Space
from pymoo_trees.kernels.runtime.table import Table, padded
from pymoo_trees.kernels.runtime.workspace import BLOCK, ERROR, FAILED, FORMULA_SIZE, N_MEASURES, SIZE, WILDNESS
from pymoo_trees.kernels.solve import scoring
from pymoo_trees.kernels.solve.neural_tuning import tune_neural
from pymoo_trees.kernels.solve.tuning import tune_modular
from pymoo_trees.models.inputs import Inputs
from pymoo_trees.models.model import Model
from pymoo_trees.problems.base import FINALISTS, Scores, TreeProblem, require_any
from pymoo_trees.problems.goals import Goals
from pymoo_trees.statistics.likelihood import Custom, Likelihood
from pymoo_trees.trees.genome import Genome, from_bytes, nodes_of
from pymoo_trees.trees.modular import ModularTrees
from pymoo_trees.trees.nodes import INPUT

_PAPER_BATCH = 10_000  # rows that a space with no fitted constants searches on at a time; fitted ones take one block
_FITTED_CASES = 256
_POLISH_ROWS = 16 * BLOCK
_WILDNESS_NODES = 16 / 3  # nodes that cost as much as one unit of wildness
_UNBOUNDED = {"div", "pow", "sqrt", "exp", "log"}


class TabularProblem(TreeProblem):
    """A subclass checks the targets, calls `_lay_out`, and says how scores become a model."""

    loss: Likelihood
    y: np.ndarray
    _node_price: float

    def __init__(
        self, X: Any, space: Space, n_outputs: int, objectives: Any, constraints: Any, sample_weight: Any, n_jobs: int
    ) -> None:
        if n_jobs != -1:
            check_integer("n_jobs, unless it is -1,", n_jobs, 1)
        self._goals = Goals(objectives, constraints)
        self.objective_names = self._goals.names
        inputs = Inputs.fit(X)
        super().__init__(space, inputs, n_outputs, self._goals.n_obj, len(self._goals.limits))
        self.X = inputs.encode(X)
        if len(self.y) != len(self.X):
            raise InputError(f"X and y have inconsistent numbers of samples: {len(self.X):,} and {len(self.y):,}.")
        self._weights = _check_weights(sample_weight, len(self.X))
        if self._weights is not None and not self._weights.all():
            kept = self._weights > 0
            self.X, self.y, self._weights = self.X[kept], self.y[kept], self._weights[kept]
        if len(self.X) < 2:
            raise InputError("A fit needs at least 2 rows, but there is only 1 sample.")
        n_threads = joblib.cpu_count() if n_jobs == -1 else n_jobs
        self._engine = Engine(space, len(inputs), self._engine.n_trees, n_threads)
        self._is_modular = isinstance(space, ModularTrees)
        self._is_fitted = space.fit_constants if isinstance(space, ModularTrees) else space.fit_weights
        self._error_unit = 1.0

    def to_model(self, genome: Genome) -> Model:
        """The model that a genome stands for, with its linear part fitted to all rows."""
        self._validate(genome)
        (model,) = self._models_on_all_rows([genome])
        if model is None:
            raise InputError("This genome overflows, or may be undefined near the training rows, so it has no model.")
        return model

    def final_models(self, result: Any, deadline: float | None = None) -> list[Model]:
        models = self._given_models()
        genomes = self._finalists(result)
        per_round = len(genomes) if deadline is None and len(self.X) <= BLOCK else self._engine.n_threads
        for start in range(0, len(genomes), max(1, per_round)):
            is_late = deadline is not None and time.monotonic() > deadline
            if is_late and len(self.X) > _POLISH_ROWS and models:
                break
            models += self._finish(genomes[start : start + per_round], polish=not is_late)
        feasible = []
        for model in models:
            values = self._goals.exact(model)
            model.predictions = None
            if np.isfinite(values).all() and (values[self.n_obj :] <= self._goals.limits).all():
                self._label(model, values[: self.n_obj])
                feasible.append(model)
        return require_any(feasible, self.n_ieq_constr > 0)

    def _lay_out(self, targets: np.ndarray, **settings: Any) -> None:
        """Give the kernels the table, and the settings that do not depend on the task."""
        n_rows, n_inputs = self.X.shape
        self._batch_size = min(n_rows, BLOCK if self._is_fitted else _PAPER_BATCH)
        self._n_batches = n_rows // padded(self._batch_size) or 1
        self._n_cases = min(self._batch_size, _FITTED_CASES) if self._is_fitted else self._batch_size
        is_shuffled = self._is_fitted or n_rows > self._batch_size
        order = np.random.default_rng(0).permutation(n_rows) if is_shuffled else np.arange(n_rows)
        self._is_rescaled = not (self._is_modular and self._is_fitted)
        centres, spreads = self._scaling() if self._is_rescaled else (np.zeros(n_inputs), np.ones(n_inputs))
        weights = None if self._weights is None else self._weights / self._weights.mean()
        self._engine.table = self._table = Table(
            self.X, targets, weights, order, centres, spreads, self.inputs.column_of
        )
        alphas = (1e-10, 0.1, 3.0) if self._is_fitted else (10, 100, 1000) if n_rows < 200 else (0.1, 1, 10)
        may_blow_up = bool(self.space.primitives) or not _UNBOUNDED.isdisjoint(getattr(self.space, "functions", ()))
        self._engine.configure(
            alphas=alphas,
            rescaled=self._is_rescaled,
            guarded=self._is_modular and (self._is_fitted or may_blow_up),
            target_range=max(np.ptp(targets, axis=0).max(), 1.0),
            reweightings=6,
            **settings,
        )
        self._use_batch(0)

    def _scaling(self) -> tuple[np.ndarray, np.ndarray]:
        if self._is_modular or self._is_fitted:
            centres, spreads = np.array([(column.mean(), column.std()) for column in self.X.T]).T
        else:
            centres, spreads = self.X.min(axis=0), np.ptp(self.X, axis=0)
        return centres, np.where(spreads > 1e-14 * abs(centres), spreads, 1.0)

    def _use_batch(self, batch: int) -> None:
        self._batch = batch
        start = batch % self._n_batches * padded(self._batch_size)
        self._engine.use_rows(range(start, start + self._batch_size))

    @contextmanager
    def _first_rows(self, count: int) -> Iterator[None]:
        """Step outside the search's batch, with time for a robust loss to converge."""
        rows, reweightings = self._engine.rows, self._engine.settings["reweightings"]
        self._engine.use_rows(range(min(count, len(self.X))))
        self._engine.configure(reweightings=40)
        try:
            yield
        finally:
            self._engine.use_rows(rows)
            self._engine.configure(reweightings=reweightings)

    def _tune(self, genomes: Sequence[Genome], turns: int, tolerance: float, random_state: Any) -> list[Genome]:
        kernel = tune_modular if self._is_modular else tune_neural
        return self._engine.vary(kernel, genomes, len(genomes), random_state, turns, tolerance, shared=True)

    def _score(self, genomes: Sequence[Genome]) -> Scores:
        scores, models = self._measure(genomes, with_models=self._goals.need_models)
        measured = scores.pop("measured")
        values = self._goals.estimated(measured, models)
        values[:, self.n_obj :] -= self._goals.limits
        failed = ~(np.isfinite(values).all(axis=1) & np.isfinite(measured[:, ERROR]))
        values[failed] = measured[failed, ERROR] = max(FAILED, 1e6 * self._baseline)
        F, G = values[:, : self.n_obj], values[:, self.n_obj :]
        if self._is_fitted:
            scores["price"] = self._price(measured, scores) / len(self._engine.rows)
        return {"F": F, "G": G, "error": measured[:, ERROR], "size": measured[:, SIZE], **scores}

    def _price(self, measured: np.ndarray, scores: Scores) -> np.ndarray:
        """What chance alone could gain for a model like this, in rows times the logarithm of the error."""
        if not self._is_modular:
            return self._node_price * measured[:, SIZE]
        inner_nodes = measured[:, SIZE] - np.count_nonzero(scores["importances"], axis=1)
        n_results = self._engine.settings["n_targets"]
        nodes = measured[:, FORMULA_SIZE] / n_results + inner_nodes
        return self._node_price * (nodes + _WILDNESS_NODES * measured[:, WILDNESS]) / n_results

    def _measure(self, genomes: Sequence[Genome], with_models: bool) -> tuple[Scores, list[Model | None]]:
        count, n_trees = len(genomes), self._engine.n_trees
        measured = np.zeros((count, N_MEASURES))
        scores: Scores = {"measured": measured, "cases": np.empty((count, self._n_cases), np.float32)}
        coefficients = np.zeros((count, n_trees + 1, self._engine.settings["n_targets"]))
        if self._is_modular:
            scores |= {name: np.zeros((count, n_trees)) for name in ("importances", "signatures")}
            self._engine.run(scoring.score_modular, genomes, count, *scores.values(), coefficients)
        else:
            self._engine.run(scoring.score_neural, genomes, count, *scores.values())
        measured[:, ERROR] *= self._error_unit
        measured[measured[:, ERROR] < self._negligible_error(), :2] = 0.0
        models: list[Model | None] = [None] * count
        if with_models or isinstance(self.loss, Custom):
            for at in np.flatnonzero(np.isfinite(measured[:, ERROR])).tolist():
                model = models[at] = self._model(genomes[at], coefficients[at], *measured[at, :2].tolist())
                if isinstance(self.loss, Custom):
                    model.error = measured[at, ERROR] = self._training_loss(model, genomes[at])
        return scores, models

    def _models_on_all_rows(self, genomes: Sequence[Genome]) -> list[Model | None]:
        with self._first_rows(len(self.X)):
            return self._measure(genomes, with_models=True)[1]

    def _new_model(self, genome: Genome, coefficients: np.ndarray | None, **fields: Any) -> Model:
        """`coefficients` has a row for every tree and then the intercepts."""
        outputs = np.flatnonzero(genome.gates)
        if coefficients is not None:
            fields |= {"coefficients": coefficients[outputs], "intercepts": coefficients[-1]}
        readable = self._in_user_units(genome) if self._is_rescaled else genome
        model = Model(
            readable, self.inputs, outputs=outputs, primitives=self.space.primitives, n_rows=len(self.X), **fields
        )
        model.predictions = partial(self._training_predictions, genome, outputs, model.coefficients, model.intercepts)
        return model

    def _in_user_units(self, genome: Genome) -> Genome:
        nodes = nodes_of(genome).copy()
        leaves = np.flatnonzero(nodes["op"] == INPUT)
        nodes["weight"][leaves] /= self._table.spreads[nodes["index"][leaves]]
        nodes["offset"][leaves] -= nodes["weight"][leaves] * self._table.centres[nodes["index"][leaves]]
        return from_bytes(nodes.tobytes())

    def _training_results(self, genome: Genome, outputs: Any, coefficients: Any, intercepts: Any) -> np.ndarray:
        """A model's values or class scores on the training rows, in the user's order."""
        values = self._outputs(genome, len(outputs), len(self.X))
        results = np.empty((len(self.X), len(values) if coefficients is None else len(intercepts)))
        results[self._table.order] = values.T if coefficients is None else values.T @ coefficients + intercepts
        return results

    def _outputs(self, genome: Genome, n_outputs: int, n_rows: int) -> np.ndarray:
        """The open trees' values on the table's first rows."""
        values = np.zeros((n_outputs, padded(n_rows)))
        with self._first_rows(n_rows):
            self._engine.run(scoring.write_outputs, [genome], 1, values)
        return values[:, :n_rows]

    def _finalists(self, result: Any) -> list[Genome]:
        """The genomes that are worth finishing. Any early part of the list is spread along the front."""
        members = [one for one in result.pop.tolist() if one.F[0] < FAILED]
        members = [one for one in members if one.feas] or members
        if self._is_fitted and self.n_obj > 1 and not self.n_ieq_constr:
            members = [one for one in members if not one.get("rank")]  # survival may know better than the objectives
        genomes = [one.X[0] for one in members]
        if members and (self._is_fitted or self._is_modular or len(self.X) > _POLISH_ROWS):
            F = np.array([one.F if self.n_obj > 1 else (one.F[0], one.get("size")) for one in members])
            F, distinct = np.unique(F, axis=0, return_index=True)
            n_fronts = None if self.n_ieq_constr else 1
            genomes = [
                genomes[at] for front in NonDominatedSorting().do(F)[:n_fronts] for at in distinct[_spread(front)]
            ]
        return list(dict.fromkeys([*genomes, *result.data.get(FINALISTS, ()), *self._seeds]))

    def _finish(self, genomes: list[Genome], polish: bool) -> list[Model]:
        if polish and self._is_fitted:
            with self._first_rows(_POLISH_ROWS):
                self._engine.configure(reweightings=12)
                tuned = self._tune(genomes, 30 if len(self.X) <= BLOCK else 8, 1e-5, np.random.default_rng(0))
            # Tuning knows nothing of constraints or of the user's functions, so it may have made those worse.
            is_blind = self.n_ieq_constr or self._goals.need_models or isinstance(self.loss, Custom)
            genomes = list(dict.fromkeys(tuned + genomes)) if is_blind else tuned
        pairs = zip(genomes, self._models_on_all_rows(genomes), strict=True)
        return [self._finished(genome, model, polish) for genome, model in pairs if model is not None]

    def _finished(self, genome: Genome, model: Model, polish: bool) -> Model:
        return model

    def _negligible_error(self) -> float:
        return -math.inf

    def _given_models(self) -> list[Model]:
        return []

    def _model(self, genome: Genome, coefficients: np.ndarray, error: float, train_error: float) -> Model:
        raise NotImplementedError

    def _training_predictions(self, genome: Genome, outputs: Any, coefficients: Any, intercepts: Any) -> np.ndarray:
        raise NotImplementedError

    def _training_loss(self, model: Model, genome: Genome) -> float:
        raise NotImplementedError


def _spread(front: np.ndarray) -> np.ndarray:
    """The lowest error first, then ever finer steps along the front."""
    return np.sort(front)[np.argsort(np.arange(len(front)) * 0.6180339887 % 1)]


def _check_weights(sample_weight: Any, n_rows: int) -> np.ndarray | None:
    if sample_weight is None:
        return None
    weights = np.asarray(sample_weight, float)
    if weights.shape != (n_rows,) or not (np.isfinite(weights) & (weights >= 0)).all() or not weights.any():
        raise InputError(f"sample_weight needs a finite number of at least 0 for each of {n_rows} rows, not all zero.")
    return weights
