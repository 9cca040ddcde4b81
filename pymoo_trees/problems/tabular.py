"""What regression and classification share: pymoo's view of a `Scorer`, and the running of the finishing steps."""

from __future__ import annotations

from collections.abc import Sequence
from numbers import Integral
from typing import Any

import joblib
import numpy as np

from pymoo_trees.choice.migration import formulas_of
from pymoo_trees.choice.pipeline import Finalists, Finishing, Step
from pymoo_trees.errors import InputError
from pymoo_trees.kernels.runtime.engine import Engine, Space
from pymoo_trees.kernels.runtime.workspace import ERROR, FAILED, SIZE
from pymoo_trees.problems.base import TreeProblem, require_any
from pymoo_trees.problems.pymoo_internals import layers
from pymoo_trees.results.model import Model
from pymoo_trees.scoring.compiled_knowledge import compiled_values
from pymoo_trees.scoring.goals import Goals, Measure
from pymoo_trees.scoring.scorer import Scorer
from pymoo_trees.scoring.scores import MIGRANTS, PROPOSAL_DEPTH, Scores
from pymoo_trees.scoring.search_settings import DEFAULT
from pymoo_trees.scoring.targets import Targets
from pymoo_trees.scoring.template import Template
from pymoo_trees.scoring.training_rows import EncodedRows, TrainingRows
from pymoo_trees.statistics.threads import collection_paused
from pymoo_trees.trees.genome import Genome


class TabularProblem(TreeProblem):
    """A subclass checks the targets, calls `_lay_out`, and lists its `_finishing_steps`."""

    search_settings = DEFAULT
    _finishing_steps: list[Step]
    proposals: Any = None  # what the proposers found in the table, kept as values so that it pickles with the problem

    def __init__(
        self, rows: TrainingRows, space: Space, n_outputs: int, objectives: Any, constraints: Any, n_jobs: int | None
    ) -> None:
        self._n_threads = count_threads(n_jobs)
        self._goals = Goals(objectives, constraints)
        self.objective_names = self._goals.names
        super().__init__(space, rows.inputs, n_outputs, self._goals.n_obj, len(self._goals.limits))
        self._rows = rows
        self.y = rows.y
        self.X: Any = EncodedRows(rows) if (rows.sources[:, 1] >= 0).any() else rows.columns

    @property
    def measures(self) -> list[Measure]:
        """The objectives, and then the constrained quantities."""
        return self._goals.measures

    def to_model(self, genome: Genome) -> Model:
        """The model that a genome stands for, with its linear part fitted to all rows."""
        self.validate(genome)
        (model,) = self.scorer.models_on_all_rows([genome])
        if model is None:
            raise InputError("This genome overflows, or may be undefined near the training rows, so it has no model.")
        return model

    @collection_paused()
    def final_models(self, result: Any, deadline: float | None = None) -> list[Model]:
        proposals = self.proposals
        if migrants := result.data.get(MIGRANTS):
            proposals = proposals.including(result.data[PROPOSAL_DEPTH], formulas_of(migrants, proposals))
        run = Finishing(self.scorer, self._goals, result, deadline, self._start_models(), self.start_genomes, proposals)
        candidates: Finalists = ()
        for step in self._finishing_steps:
            candidates = step(run, candidates)
        feasible = []
        for model in [candidate.model for candidate in candidates]:
            values = self._goals.exact(model)
            model.predictions = None
            if self._goals.are_met(values):
                self._label(model, values[: self._goals.n_obj])
                feasible.append(model)
        return require_any(feasible, len(self._goals.limits) > 0)

    def _lay_out(self, targets: Targets, template: Template | None = None) -> None:
        self.tree_engine = Engine(self.space, self._rows.n_inputs, self.tree_engine.n_trees, self._n_threads)
        self.scorer = Scorer(self.tree_engine, self._rows, targets, self.search_settings, template)
        self.loss = targets.loss
        self.n_batches = self.scorer.n_batches
        self.error_unit = targets.error_unit
        classes = targets.fields.get("classes")
        if self._goals.need_models:
            self._goals.rows = self._rows.given, self._rows.y if classes is None else classes[self._rows.y]
        self._rows.given = None  # or else every copy of the problem would hold the table twice

    def prepare(self, algorithm: Any) -> None:
        """A stock algorithm knows nothing of batches, so its population is scored here when the next one is due."""
        super().prepare(algorithm)
        if self.n_batches == 1 or algorithm is None or not algorithm.is_initialized or not algorithm.pop[0].evaluated:
            return
        batch = algorithm.n_gen // self.search_settings.generations_a_batch
        if batch != self.batch:
            self.use_batch(batch)
            for member in algorithm.pop.tolist():
                member.CV = None
            algorithm.evaluator.eval(algorithm.problem, algorithm.pop, skip_already_evaluated=False)

    def _start_run(self, algorithm: Any) -> None:
        super()._start_run(algorithm)
        if self.batch:  # the last run ended on other rows
            self.use_batch(0)

    def detach(self, n_threads: int, island: int) -> None:
        self.scorer = self.scorer.replica(n_threads, island)
        self.tree_engine = self.scorer.engine
        self.batch = 0

    def use_batch(self, batch: int) -> None:
        for problem in layers(self):
            problem.batch = batch
            problem.scorer.use_batch(batch)

    def extra_scores(self, genomes: Sequence[Genome], F: np.ndarray) -> Scores:
        return {key: values for key, values in self.score(genomes).items() if key not in ("F", "G")}

    def score(self, genomes: Sequence[Genome]) -> Scores:
        scorer = self.scorer
        results = scorer.run(genomes)
        candidates = scorer.candidates(genomes, results)
        measured = results.measured
        scores = scorer.scores(results)
        values = self._goals.estimated(
            measured,
            lambda rule: compiled_values(rule, scorer, genomes, results),
            lambda: candidates.each(candidates.lazy_model),
        )
        values[:, self._goals.n_obj :] -= self._goals.limits
        failed = ~(np.isfinite(values).all(axis=1) & np.isfinite(measured[:, ERROR]))
        values[failed] = measured[failed, ERROR] = max(FAILED, 1e6 * self.error_unit)
        F = values[:, : self._goals.n_obj]
        G = values[:, self._goals.n_obj :]
        return {"F": F, "G": G, "error": measured[:, ERROR], "size": measured[:, SIZE], **scores}

    def _start_models(self) -> list[Model]:
        return []


def count_threads(n_jobs: Any) -> int:
    """As in scikit-learn: None is one, -1 is one for each core, -2 is one fewer, and so on."""
    if n_jobs is None:
        return 1
    if not isinstance(n_jobs, Integral) or isinstance(n_jobs, bool) or n_jobs == 0:
        raise InputError(f"n_jobs must be a whole number other than 0, such as -1 for every core, not {n_jobs!r}.")
    return int(n_jobs) if int(n_jobs) > 0 else max(1, joblib.cpu_count() + 1 + int(n_jobs))
