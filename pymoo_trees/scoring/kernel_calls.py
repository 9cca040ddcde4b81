"""The calls that vary, tune and score genomes on a table, and the arrays that they fill."""

from __future__ import annotations

import copy
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from pymoo_trees.kernels.runtime.engine import Engine
from pymoo_trees.kernels.runtime.workspace import N_MEASURES
from pymoo_trees.kernels.search.breeding import NO_MATE, SKIPPED, breed_modular
from pymoo_trees.kernels.solve.neural_tuning import tune_neural
from pymoo_trees.kernels.solve.scoring import score_neural
from pymoo_trees.trees.genome import Genome


class Results(NamedTuple):
    """Each has a row for every genome. The last three have one for every tree, and only modular trees fill them."""

    measured: np.ndarray
    cases: np.ndarray
    importances: np.ndarray
    signatures: np.ndarray
    coefficients: np.ndarray  # the intercepts follow the trees

    @classmethod
    def blank(cls, count: int, n_cases: int = 0, n_trees: int = 0, n_targets: int = 0) -> Results:
        by_tree = np.zeros((count, n_trees)), np.zeros((count, n_trees)), np.zeros((count, n_trees + 1, n_targets))
        return cls(np.zeros((count, N_MEASURES)), np.empty((count, n_cases), np.float32), *by_tree)


_NO_RESULTS = Results.blank(0)


def copy_engine(engine: Engine, n_threads: int) -> Engine:
    """With workspaces and settings of its own, on the same table."""
    twin = copy.copy(engine)
    twin.settings = dict(engine.settings)
    twin.n_threads = n_threads
    return twin


def breed(
    engine: Engine,
    genomes: Sequence[Genome],
    random_state: np.random.Generator | None,
    parents: np.ndarray | None = None,
    *,
    n_trials: int = 0,
    turns: int = SKIPPED,
    tolerance: float = 0.0,
    n_attempts: int = 1,
    results: Results = _NO_RESULTS,
) -> list[Genome]:
    """A child for each row of `parents`, or else for each genome. `breed_modular` explains the stages."""
    if parents is None:
        parents = np.column_stack([np.arange(len(genomes)), np.full(len(genomes), NO_MATE)])
    seeds = random_state.bit_generator.random_raw(len(parents)) if random_state else np.empty(0, np.uint64)
    stages = int(n_trials), int(turns), float(tolerance), n_attempts, tuple(results)
    return engine.run(breed_modular, genomes, len(parents), seeds, np.ascontiguousarray(parents, np.int64), *stages)


def score_sums(engine: Engine, genomes: Sequence[Genome], results: Results) -> None:
    breed(engine, genomes, None, results=results)


def score_networks(engine: Engine, genomes: Sequence[Genome], results: Results) -> None:
    engine.run(score_neural, genomes, len(genomes), results.measured, results.cases)


def tune_sums(engine: Engine, genomes: Sequence[Genome], turns: int, tolerance: float, rng: Any) -> list[Genome]:
    return breed(engine, genomes, rng, turns=turns, tolerance=tolerance)


def tune_networks(engine: Engine, genomes: Sequence[Genome], turns: int, tolerance: float, rng: Any) -> list[Genome]:
    return engine.vary(tune_neural, genomes, len(genomes), rng, turns, tolerance, shared=True)
