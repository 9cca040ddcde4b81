"""Runs genomes on the table, a batch of rows at a time, and turns them into models."""

from __future__ import annotations

import copy
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np
from scipy.special import expit

from pymoo_trees.kernels.runtime.engine import Engine
from pymoo_trees.kernels.runtime.table import Table, padded
from pymoo_trees.kernels.runtime.workspace import BLOCK, ERROR
from pymoo_trees.kernels.solve.scoring import write_sums
from pymoo_trees.results.model import Model
from pymoo_trees.scoring.candidates import Candidates
from pymoo_trees.scoring.complexity import NODE_COSTS, description_penalty
from pymoo_trees.scoring.kernel_calls import Results, copy_engine
from pymoo_trees.scoring.scores import Scores
from pymoo_trees.scoring.search_settings import SearchSettings
from pymoo_trees.scoring.space_kinds import SpaceKind, kind_of
from pymoo_trees.scoring.targets import Targets
from pymoo_trees.scoring.template import Template
from pymoo_trees.scoring.training_rows import TrainingRows, input_groups
from pymoo_trees.statistics.likelihood import Custom, spreads_of
from pymoo_trees.trees.algebra import affine, balanced
from pymoo_trees.trees.genome import Genome, Tree, from_bytes, nodes_of
from pymoo_trees.trees.modular import ModularTrees
from pymoo_trees.trees.nodes import INPUT

_INVERSE_LINKS = {"log": ("exp", np.exp), "logit": ("sigmoid", expit)}
_LARGEST_SAMPLE = 16 * BLOCK


class Scorer:
    """It gives the `engine` its table. Kernels see the batch that was last asked for, of `n_batches`."""

    first_batch = 0
    _expected: tuple[list[Genome], Any, Results] | None = None
    effective_share = 1.0  # what a row is worth beside an independent one

    def __init__(
        self,
        engine: Engine,
        rows: TrainingRows,
        targets: Targets,
        settings: SearchSettings,
        template: Template | None = None,
    ) -> None:
        self.engine = engine
        self.rows = rows
        self.targets = targets
        self.settings = settings
        self.template = template
        self._variance = float(np.mean(spreads_of(rows.y, rows.weights) ** 2))
        kind = self.kind
        n_rows = len(rows)
        self._batch_size = min(n_rows, kind.batch_rows)
        self.n_batches = n_rows // padded(self._batch_size) or 1
        is_shuffled = kind.always_shuffles or n_rows > self._batch_size
        order = np.random.default_rng(0).permutation(n_rows) if is_shuffled else np.arange(n_rows)
        scales = np.array(
            [kind.scaling(rows.values(at)) if kind.scaling else (0.0, 1.0) for at in range(rows.n_inputs)]
        ).T
        scales[1, scales[1] <= 1e-14 * abs(scales[0])] = 1.0
        weights = None if rows.weights is None else rows.weights / rows.weights.mean()
        self._has_rare_rows = kind.minds_levels and rows.sampling(self._batch_size) is not None
        n_spare = min(n_rows, _LARGEST_SAMPLE) * self._has_rare_rows
        engine.table = self.table = Table(rows.columns, rows.sources, targets.columns, weights, order, scales, n_spare)
        if kind.minds_levels:
            engine.draw_from(map(input_groups(rows.inputs).__getitem__, rows.shortlist))
        if template:
            engine.fix_outer_tree(Genome([template.outer]), template.arguments)
        engine.configure(
            alphas=kind.alphas(n_rows, settings),
            rescaled=kind.scaling is not None,
            guarded=kind.is_guarded,
            node_costs=NODE_COSTS,
            **targets.guards(self.table.domain.decades.sum(), settings),
            **settings.for_kernels() | targets.settings,
        )
        self.use_batch(0)

    @property
    def kind(self) -> SpaceKind:
        return kind_of(self.engine.space)

    @property
    def has_linear_model(self) -> bool:
        return isinstance(self.engine.space, ModularTrees)

    @property
    def _conditions(self) -> Any:
        return self.engine.rows, self._batch, self.engine.settings["reweightings"]

    def replica(self, n_threads: int, island: int) -> Scorer:
        """A copy for another thread. Each island goes through the batches from where the last one stopped."""
        twin = copy.copy(self)
        twin.engine = copy_engine(self.engine, n_threads)
        copied = copy.deepcopy if self._has_rare_rows else copy.copy  # such rows' batches are written into the table
        twin.table = twin.engine.table = copied(self.table)
        twin.table.near = self.table.near.copy()
        twin.first_batch = island * (self.settings.n_gen // self.settings.generations_a_batch + 1)
        twin.use_batch(0)
        return twin

    def allow_poles(self, are_allowed: bool) -> None:
        """The guard asks for bounds on a box around the rows. Shrunk to one row, it lets a pole lie between them."""
        table, is_number = self.table, self.rows.sources[:, 1] < 0
        table.near[:] = table.domain.near().box
        if are_allowed:
            table.near[is_number, :2] = table.columns[self.rows.sources[is_number, 0].astype(int), :1]

    def use_batch(self, batch: int) -> None:
        self._batch = (self.first_batch + batch) % self.n_batches
        start = self._batch * padded(self._batch_size)
        self._use_rows(range(start, start + self._batch_size), self._batch)

    def _use_rows(self, rows: range, draw: int) -> None:
        """These rows or, if that might lose rare ones, a weighted sample of as many."""
        if self._has_rare_rows and len(rows) <= _LARGEST_SAMPLE and self.rows.sampling(len(rows)):
            chosen, weights = self.rows.subset(len(rows), draw)
            rows = self.table.hold(chosen, weights / weights.mean())
        self.engine.use_rows(rows)

    @contextmanager
    def first_rows(self, count: int, reweightings: int | None = None, in_order: bool = False) -> Iterator[None]:
        """Step outside the search's batch, with time for a reweighted loss to converge.

        Unless the rows must come `in_order`, they include the rare ones.
        """
        before = self.engine.rows
        usual = self.engine.settings["reweightings"]
        rows = range(min(count, len(self.rows)))
        if in_order:
            self.engine.use_rows(rows)
        else:
            self._use_rows(rows, 0)
        was_overwritten = self.engine.rows.start == before.start == self.table.spare_row
        self.engine.configure(reweightings=reweightings or self.settings.final_reweightings)
        try:
            yield
        finally:
            if was_overwritten:
                self._use_rows(before, self._batch)
            self.engine.use_rows(before)
            self.engine.configure(reweightings=usual)

    def tune(self, genomes: Sequence[Genome], turns: int, tolerance: float, random_state: Any) -> list[Genome]:
        return self.kind.tuner(self.engine, genomes, turns, tolerance, random_state)

    def blank_results(self, count: int) -> Results:
        n_cases = min(self._batch_size, self.kind.most_cases)
        engine = self.engine
        return Results.blank(count, n_cases, engine.n_trees * self.has_linear_model, engine.settings["n_targets"])

    def expect(self, genomes: list[Genome], results: Results) -> None:
        """Keep what breeding measured, in case exactly these genomes are scored next, and on the same rows."""
        self._expected = genomes, self._conditions, results

    def run(self, genomes: Sequence[Genome]) -> Results:
        """The kernels' results, with errors in the user's units and under the user's loss."""
        expected = self._expected
        self._expected = None
        if expected and expected[:2] == (genomes, self._conditions):
            results = expected[2]
        else:
            results = self.blank_results(len(genomes))
            self.kind.score(self.engine, genomes, results)
        measured = results.measured
        measured[:, ERROR] *= self.targets.error_unit
        measured[measured[:, ERROR] < self.targets.negligible_error, :2] = 0.0
        return results

    def candidates(self, genomes: Sequence[Genome], results: Results) -> Candidates:
        """For those that did not fail. A user's loss replaces the errors in the results."""
        candidates = Candidates(self, genomes, results)
        if isinstance(self.targets.loss, Custom):
            for at in candidates.sound:
                results.measured[at, ERROR] = self.targets.mean_loss(candidates.values(at))
        return candidates

    def scores(self, results: Results) -> Scores:
        """What operators read."""
        scores: Scores = {"cases": results.cases}
        if self.has_linear_model:
            scores |= {"importances": results.importances, "signatures": results.signatures}
        if penalty_of := self.kind.penalty:
            if "classes" in self.targets.fields:
                penalty = penalty_of(results.measured, scores, self.engine.settings["n_targets"], self.settings)
            else:
                penalty = description_penalty(results.measured, scores, self.engine, self._variance, self.settings)
            # A batch has fewer rows of each group than the table, so they repeat one another less.
            design_effect = 1 + (1 / self.effective_share - 1) * len(self.engine.rows) / len(self.rows)
            scores["complexity_penalty"] = penalty * design_effect / len(self.engine.rows)
        return scores

    def measure(self, genomes: Sequence[Genome], with_models: bool) -> tuple[np.ndarray, Scores, list[Model | None]]:
        """The kernels' measures, the scores that operators read, and the model of each genome that did not fail."""
        results = self.run(genomes)
        candidates = self.candidates(genomes, results)
        blanks: list[Model | None] = [None] * len(genomes)
        return results.measured, self.scores(results), candidates.each(candidates.model) if with_models else blanks

    def models_on_all_rows(self, genomes: Sequence[Genome]) -> list[Model | None]:
        with self.first_rows(len(self.rows)):
            return self.measure(genomes, with_models=True)[2]

    def model(self, genome: Genome, coefficients: np.ndarray | None, error: float, train_error: float) -> Model:
        """`coefficients` has a row for every tree and then the intercepts, in the user's units."""
        outputs = np.flatnonzero(genome.gates)
        fields: dict[str, Any] = self.targets.fields | {
            "error": error,
            "train_error": train_error,
            "n_rows": len(self.rows),
        }
        if coefficients is not None:
            fields |= {"coefficients": coefficients[outputs], "intercepts": coefficients[-1]}
        readable = self._in_user_units(genome) if self.engine.settings["rescaled"] else genome
        if self.template:
            model = Model.of_formula(self.template.formula(genome), fields["targets"])
            model.error = error
            model.train_error = train_error
            model.n_rows = len(self.rows)
            model.primitives = self.engine.space.primitives
        else:
            if self.targets.loss.link in _INVERSE_LINKS and coefficients is not None:
                readable = _unlinked(readable, coefficients[:, 0], self.targets.loss.link)
                outputs = np.array([self.engine.n_trees])
                fields |= {"coefficients": np.ones((1, 1)), "intercepts": np.zeros(1)}
            model = Model(
                readable, self.rows.inputs, outputs=outputs, primitives=self.engine.space.primitives, **fields
            )
        model.predictions = partial(self._predictions, genome, coefficients)
        return model

    def results(self, genome: Genome, coefficients: np.ndarray | None) -> np.ndarray:
        """A model's values or class scores on the training rows, in the user's order."""
        weights = _each_open_tree(genome) if coefficients is None else coefficients
        return self.in_user_order(self.sums([genome], weights[None], len(self.rows))[0])

    def outputs(self, genome: Genome, n_rows: int) -> np.ndarray:
        """A column for each open tree, with its values on the table's first rows."""
        return self.sums([genome], _each_open_tree(genome)[None], n_rows)[0, :, :n_rows].T

    def sums(self, genomes: Sequence[Genome], weights: np.ndarray, n_rows: int) -> np.ndarray:
        """By genome, sum and row of the table. `weights` are by genome, tree and sum, with the intercepts last."""
        sums = np.empty((len(genomes), weights.shape[2], padded(n_rows)))
        with self.first_rows(n_rows, in_order=True):
            self.engine.run(write_sums, genomes, len(genomes), np.array(weights, float, order="C"), sums)
        return sums

    def in_user_order(self, sums: np.ndarray) -> np.ndarray:
        """One genome's `sums` on all rows as its results."""
        results = sums.take(self.table.place, axis=1).T
        link = self.targets.loss.link
        return _INVERSE_LINKS[link][1](results) if link in _INVERSE_LINKS else results

    def _predictions(self, genome: Genome, coefficients: np.ndarray | None) -> np.ndarray:
        return self.targets.predictions(self.results(genome, coefficients))

    def _in_user_units(self, genome: Genome) -> Genome:
        nodes = nodes_of(genome).copy()
        leaves = np.flatnonzero(nodes["op"] == INPUT)
        nodes["weight"][leaves] /= self.table.spreads[nodes["index"][leaves]]
        nodes["offset"][leaves] -= nodes["weight"][leaves] * self.table.centres[nodes["index"][leaves]]
        return from_bytes(nodes.tobytes())


def _each_open_tree(genome: Genome) -> np.ndarray:
    """Weights that make a sum of each open tree alone."""
    gates = genome.gates
    return np.eye(len(gates) + 1)[:, np.flatnonzero(gates)]


def _unlinked(genome: Genome, coefficients: np.ndarray, link: str) -> Genome:
    """The genome with one more tree, the only open one: the inverse link of its linear model."""
    terms = [Tree("module", index=at, weight=coefficients[at]) for at in np.flatnonzero(genome.gates).tolist()]
    total = affine(balanced("add", terms) if terms else Tree("constant"), 1.0, coefficients[-1])
    return Genome([*genome.trees, Tree(_INVERSE_LINKS[link][0], (total,))], [False] * len(genome.gates) + [True])
