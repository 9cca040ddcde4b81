"""All that a problem on a table does differently for each kind of space."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from pymoo_trees.kernels.runtime.engine import Engine, Space
from pymoo_trees.kernels.runtime.workspace import BLOCK
from pymoo_trees.kernels.solve.neural_tuning import tune_neural
from pymoo_trees.kernels.solve.scoring import score_modular, score_neural
from pymoo_trees.kernels.solve.tuning import tune_modular
from pymoo_trees.problems import search_settings
from pymoo_trees.problems.base import Scores
from pymoo_trees.problems.complexity import formula_penalty, network_penalty
from pymoo_trees.problems.search_settings import SearchSettings
from pymoo_trees.statistics.scaling import standard_scale
from pymoo_trees.trees.genome import Genome
from pymoo_trees.trees.modular import ModularTrees

_PAPER_BATCH = 10_000
_UNBOUNDED = {"div", "pow", "sqrt", "exp", "log"}


def _score_sums(engine: Engine, genomes: Sequence[Genome], scores: Scores) -> Sequence[Any]:
    scores |= {name: np.zeros((len(genomes), engine.n_trees)) for name in ("importances", "signatures")}
    coefficients = np.zeros((len(genomes), engine.n_trees + 1, engine.settings["n_targets"]))
    engine.run(score_modular, genomes, len(genomes), *scores.values(), coefficients)
    return list(coefficients)


def _score_networks(engine: Engine, genomes: Sequence[Genome], scores: Scores) -> Sequence[Any]:
    engine.run(score_neural, genomes, len(genomes), *scores.values())
    return [None] * len(genomes)


def _standard(values: np.ndarray) -> tuple[float, float]:
    return values.mean(), values.std()


def _unit_range(values: np.ndarray) -> tuple[float, float]:
    return values.min(), np.ptp(values)


@dataclass(frozen=True)
class SpaceKind:
    """The defaults are the papers'."""

    score: Callable[[Engine, Sequence[Genome], Scores], Sequence[Any]]  # fills the scores; returns any coefficients
    scaling: Callable[[np.ndarray], tuple[float, float]] | None  # an input's centre and spread
    tuner: Any = None  # the kernel that tunes constants
    penalty: Callable[..., np.ndarray] | None = None  # of complexity, for survival
    alphas: Callable[[int, SearchSettings], Sequence[float]] = lambda n_rows, _: (
        (10, 100, 1000) if n_rows < 200 else (0.1, 1, 10)
    )
    batch_rows: int = _PAPER_BATCH
    most_cases: int = _PAPER_BATCH  # rows whose errors each individual keeps
    always_shuffles: bool = False
    minds_levels: bool = False  # whether batches keep rare rows, and a category's levels are drawn as one column
    is_guarded: bool = False  # whether interval arithmetic rules out poles
    finishes_dominated: bool = False  # whether the whole population is worth finishing, if the table is not large
    classifier_settings: SearchSettings = search_settings.DEFAULT


_TUNED: dict[str, Any] = {
    "alphas": lambda _, settings: settings.alphas,
    "batch_rows": BLOCK,
    "most_cases": 256,
    "always_shuffles": True,
    "minds_levels": True,
}
_PAPER_MODULAR = SpaceKind(_score_sums, _standard)
_PAPER_NEURAL = SpaceKind(_score_networks, _unit_range, finishes_dominated=True)
_TUNED_MODULAR = SpaceKind(
    _score_sums,
    None,
    tune_modular,
    formula_penalty,
    is_guarded=True,
    classifier_settings=search_settings.MODULAR_CLASSIFIER,
    **_TUNED,
)
_TUNED_NEURAL = SpaceKind(
    _score_networks,
    standard_scale,
    tune_neural,
    network_penalty,
    classifier_settings=search_settings.NEURAL_CLASSIFIER,
    **_TUNED,
)


def kind_of(space: Space) -> SpaceKind:
    if not isinstance(space, ModularTrees):
        return _TUNED_NEURAL if space.fit_weights else _PAPER_NEURAL
    if space.fit_constants:
        return _TUNED_MODULAR
    return replace(_PAPER_MODULAR, is_guarded=bool(space.primitives) or not _UNBOUNDED.isdisjoint(space.functions))
